"""Which lot new items belong to. A batch of known items interrupts a lot, which then goes on."""

import sqlite3
import time
import unicodedata
from collections import defaultdict

from msgspec.structs import replace

from sorter.config.toml_file import printable
from sorter.core.errors import BadInputError, mistake
from sorter.records import queries
from sorter.records.entries import BATCHES, Lot, LotKind

MAX_TEXT = 100


def plain(command: str, key: str, text: str) -> str:
    """A user's name for something, in the one form that it is stored and looked for in."""
    if len(text) > MAX_TEXT or printable(text) != text:
        allowed = f"must be at most {MAX_TEXT} printable characters"
        raise BadInputError(mistake(command, key, text, allowed))
    return unicodedata.normalize("NFC", text).strip()


def _ended(lot: Lot, now_ns: int) -> Lot:
    """Never before its start, even if the clock was put back meanwhile."""
    return replace(lot, ended_ns=max(now_ns, lot.started_ns))


class Lots:
    """Each change returns the entries that record it."""

    def __init__(self, database: sqlite3.Connection, not_before_ns: int = 0) -> None:
        self._not_before_ns = not_before_ns
        self.open = queries.lots(database, "WHERE ended_ns IS NULL ORDER BY id")
        self._last_id = database.execute("SELECT coalesce(max(id), 0) FROM lots").fetchone()[0]
        # Every name is held, so that the control process never has to ask the disk.
        self._products: dict[str, dict[int, Lot]] = defaultdict(dict)
        self._latest = ""
        self._remembered(queries.lots(database, "WHERE kind = 'product' ORDER BY id"))

    @property
    def current(self) -> Lot | None:
        return self.open[-1] if self.open else None

    def start(
        self,
        name: str = "",
        kind: LotKind = "product",
        supplier: str = "",
        variety: str = "",
        label: str = "",
        resume: bool = False,
    ) -> list[Lot]:
        """Ends any batch, and any lot too unless this is a batch."""
        given = {"name": name, "supplier": supplier, "variety": variety, "label": label}
        texts = {key: plain("lot", key, text) for key, text in given.items()}
        if kind in ("teach", "sample") and not texts["label"]:
            raise BadInputError(mistake("lot", "label", label, "must say what the items are"))
        number, now = self._last_id + 1, self._now_ns()
        texts["name"] = name = texts["name"] or self._name_for(kind, number, texts["label"])
        same = self._products.get(name, {}) if kind not in BATCHES else {}
        earlier = same[max(same)] if same else None
        if resume and not (earlier and kind == "product"):
            raise BadInputError(mistake("lot", "name", name, "names no lot that could be resumed"))
        if earlier and kind == "product" and not resume:
            allowed = "has run before: resume it for more of it (--resume), or rerun it (--rerun)"
            raise BadInputError(mistake("lot", "name", name, allowed))
        for key in ("supplier", "variety") if earlier else ():
            texts[key] = texts[key] or getattr(earlier, key)
        kept = [lot for lot in self.open if kind in BATCHES and lot.kind not in BATCHES]
        ended = [_ended(lot, now) for lot in self.open if lot not in kept]
        lot = Lot(id=number, kind=kind, started_ns=now, **texts)  # type: ignore[arg-type]
        self._last_id, self.open = number, [*kept, lot]
        return self._remembered([*ended, lot])

    def name(self, name: str = "", supplier: str = "", variety: str = "") -> list[Lot]:
        """Of the open lot. What is left empty stays as it is."""
        lot = self._open(None)
        given = {"name": name, "supplier": supplier, "variety": variety}
        texts = {key: plain("lot", key, text) or getattr(lot, key) for key, text in given.items()}
        if lot.kind == "product" and texts["name"] != lot.name:
            if self._products.get(texts["name"]):
                raise BadInputError(mistake("lot", "name", name, "is another lot's"))
            del self._products[lot.name][lot.id]
        self.open[0] = replace(lot, **texts)
        return self._remembered(self.open[:1])

    def end(self, batch: LotKind | None = None) -> list[Lot]:
        """The open lot, or the open batch of that kind."""
        self.open.remove(lot := self._open(batch))
        return self._remembered([_ended(lot, self._now_ns())])

    def _now_ns(self) -> int:
        return max(time.time_ns(), self._not_before_ns)

    def _open(self, batch: LotKind | None) -> Lot:
        for lot in self.open:
            if lot.kind == batch or not (batch or lot.kind in BATCHES):
                return lot
        raise BadInputError(f"no {f'{batch} batch' if batch else 'lot'} is open")

    def _name_for(self, kind: LotKind, number: int, label: str) -> str:
        if kind in BATCHES:
            return f"{kind} {label or number}"[:MAX_TEXT]
        if kind == "rerun" and self._latest:
            return self._latest
        return f"{time.strftime('%Y-%m-%d')}-{number}"

    def _remembered(self, lots: list[Lot]) -> list[Lot]:
        for lot in lots:
            if lot.kind == "product":
                self._products[lot.name][lot.id], self._latest = lot, lot.name
        return lots
