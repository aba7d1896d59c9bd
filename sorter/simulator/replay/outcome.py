"""What a replay finds, and the counting of it."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct

from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.records.reports.selection import Selection
from sorter.records.summary import END_OF_TIME, went
from sorter.simulator.replay.reading import Gap

FIRST_CHANGES = 10
Exit = str | None  # None where it is unknown


class Fate(Struct, frozen=True, gc=False):
    """An item whose fate differs has changed. The rest of its record counts apart."""

    exit: Exit
    ordered: str | None
    grade: str | None
    rule: str | None
    reason: Reason | None


def fate_of(record: ItemRecord) -> Fate:
    return Fate(went(record), record.ordered, record.grade, record.rule, record.reason)


class Changed(Struct, frozen=True, gc=False):
    item: int
    lot_number: int
    lane: int
    time_ns: int  # at the eye, since 1970
    before: Fate | None  # None where that side has no record of it
    after: Fate | None


class Yield(Struct, frozen=True):
    exit: Exit
    before: int
    after: int
    before_percent: float
    after_percent: float


class Move(Struct, frozen=True, rename={"from_": "from"}):
    from_: Exit
    to: Exit
    items: int


class Recomputed(Struct):
    compared: int = 0  # outputs
    differing: int = 0
    largest_difference: float = 0.0  # in a value, a confidence or a share


class Trialled(Struct, kw_only=True):
    """`with_readings`, `physical` and `lacking` share out the items between them."""

    with_readings: int = 0
    physical: int = 0  # they keep their fate, which no verdict decided
    lacking: dict[str, int] = {}
    models_run: int = 0  # items for which recorded outputs were not enough
    regraded: int = 0  # another grade, by the same exit
    yields_with_readings: list[Yield] = []
    recomputed: Recomputed | None = None


class Outcome(Struct, kw_only=True):
    passed: bool = True
    items: int = 0
    changed: int = 0
    other_differences: dict[str, int] = {}  # by field of an item's record, or by kind of record
    part: str | None = None
    journalled: int | None = None
    from_ns: int | None = None
    to_ns: int | None = None
    runs: int = 0
    events: int = 0
    recorded_by: list[str] = []  # versions of sorter
    simulated: bool = False
    traced_s: float = 0.0
    took_s: float = 0.0
    times_real_time: float = 0.0
    trial: Trialled | None = None
    yields: list[Yield] = []
    moves: list[Move] = []
    gaps: list[Gap] = []
    notes: list[str] = []
    first_changes: list[Changed] = []


class Counts:
    def __init__(self, part: Selection, each_change: Callable[[Changed], object] | None) -> None:
        self.outcome, self.part = Outcome(), part
        self.moves: Counter[tuple[Exit, Exit]] = Counter()
        self.exits: dict[Exit, None] = {}  # in the station's order
        self._each_change = each_change

    def wants(self, time_ns: int, lot: int | None = None) -> bool:
        """By the time of its record, as a report does."""
        lots, from_ns, to_ns, _ = self.part
        return from_ns <= time_ns < to_ns and (lots is None or lot is None or lot in lots)

    def stays(self, record: ItemRecord) -> None:
        exit_ = went(record)
        self.moves[exit_, exit_] += 1

    def changes(
        self, record: ItemRecord, time_ns: int, before: Fate | None, after: Fate | None
    ) -> None:
        self.moves[before.exit if before else None, after.exit if after else None] += 1
        seen_ns = min(max(time_ns - (record.now - record.seen_ns), 0), END_OF_TIME)
        change = Changed(record.item, record.lot, record.lane, seen_ns, before, after)
        self.outcome.changed += 1
        if len(self.outcome.first_changes) < FIRST_CHANGES:
            self.outcome.first_changes.append(change)
        if self._each_change:
            self._each_change(change)

    def differs(self, what: Iterable[str]) -> None:
        found = self.outcome.other_differences
        for each in what:
            found[each] = found.get(each, 0) + 1

    def note(self, text: str) -> None:
        if text not in self.outcome.notes:
            self.outcome.notes.append(text)

    def yields(self, moves: Counter[tuple[Exit, Exit]]) -> list[Yield]:
        before, after, total = Counter[Exit](), Counter[Exit](), moves.total() or 1
        for (old, new), count in moves.items():
            before[old] += count
            after[new] += count
        counts = [(e, before[e], after[e]) for e in {**self.exits, **before, **after}]
        return [
            Yield(exit_, old, new, round(100 * old / total, 3), round(100 * new / total, 3))
            for exit_, old, new in counts
        ]

    def finish(self) -> Outcome:
        outcome = self.outcome
        outcome.items, outcome.yields = self.moves.total(), self.yields(self.moves)
        order = [each.exit for each in outcome.yields].index
        pairs = sorted(self.moves, key=lambda pair: (order(pair[0]), order(pair[1])))
        outcome.moves = [Move(*pair, self.moves[pair]) for pair in pairs]
        return outcome
