"""Notices a share of rejects that is far from its usual.

Each side keeps a cumulative sum of the rejects beyond its bound. That answers a large change within
tens of items and a small one within thousands, and chance alone does not reach its limit.
"""

from msgspec import Struct

from sorter.core.alarms import Alarm
from sorter.core.health import Health
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan
from sorter.core.units import HostNs

LEARN_FROM = 1000  # items, before anything is usual
REMEMBERED = 20_000
ODDS = 2.0  # far is this many times the usual odds, or as many times less
MARGIN = 0.02  # or a product with next to no rejects would alarm for a handful
LIMIT = 20.0  # rejects


class Excess(Struct):
    """Since it was last zero."""

    rejects_beyond: float = 0.0
    items: int = 0
    rejects: int = 0
    far: bool = False

    def add(self, beyond: float, reject: bool) -> None:
        self.rejects_beyond = min(self.rejects_beyond + beyond, LIMIT)
        if self.rejects_beyond <= 0:
            self.rejects_beyond, self.items, self.rejects, self.far = 0.0, 0, 0, False
        else:
            self.items, self.rejects = self.items + 1, self.rejects + reject
            self.far |= self.rejects_beyond == LIMIT


class RejectShare:
    def __init__(self, health: Health) -> None:
        self._health = health
        self._usual, self._seen = 0.0, 0
        self._above, self._below = Excess(), Excess()
        self._lot = 0  # the last of ordinary product

    def recorded(self, record: ItemRecord, plan: Plan) -> None:
        if record.grade is None or record.lot != self._lot or record.recipe != plan.digest:
            return
        reject, above, below = record.reject, self._above, self._below
        if bounds := plan.usual_rejects or self._learned():
            low, high = bounds
            above.add(reject - high, reject)
            below.add(low - reject, reject)
            far = above if above.far else below if below.far else None
            if bool(far) != ((Alarm.REJECT_SHARE, "") in self._health.alarms):
                why = self._described(far, plan) if far else ""
                self._health.restate(record.now, Alarm.REJECT_SHARE, "", why)
        if not (above.far or below.far):  # or a lasting fault would become the usual
            self._seen = min(self._seen + 1, REMEMBERED)
            self._usual += (reject - self._usual) / self._seen

    def lot_began(self, now: HostNs, lot: int) -> None:
        """A new lot is the plant's way to say that other product is now usual."""
        if lot not in (0, self._lot) and (self._above.far or self._below.far):
            self.forget(now)
        self._lot = lot

    def forget(self, now: HostNs) -> None:
        self._usual, self._seen = 0.0, 0
        self._above, self._below = Excess(), Excess()
        self._health.set(now, Alarm.REJECT_SHARE, False)

    def _learned(self) -> tuple[float, float] | None:
        if self._seen < LEARN_FROM:
            return None
        usual, rest = self._usual, 1 - self._usual
        low, high = usual / (usual + ODDS * rest), ODDS * usual / (ODDS * usual + rest)
        return min(low, 1 - MARGIN), max(high, MARGIN)

    def _described(self, far: Excess, plan: Plan) -> str:
        usual = " to ".join(f"{share:.1%}" for share in plan.usual_rejects or [self._usual])
        return f"{far.rejects / far.items:.1%} of the last {far.items} items; usually {usual}"
