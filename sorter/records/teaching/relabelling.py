"""Gives items or a whole batch another label, drops them, or takes either back."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from sorter.core.errors import BadInputError, mistake
from sorter.records import journal, queries
from sorter.records.entries import Change
from sorter.records.kept import COLLECTED, Keeper, Kept
from sorter.records.lots import plain
from sorter.records.readings import pack_readings
from sorter.records.reports.selection import lots_called
from sorter.records.rows import Row, select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.teaching.labels import BATCH, ITEM, Labels
from sorter.records.teaching.sources import readings_of

MAX_ITEMS = 20_000
DROP: dict[str, Any] = {"label": "", "dropped": True}
WITHDRAW: dict[str, Any] = {"label": ""}
NOT_WHOLE = "not confirmed as one whole item"
NOT_KEPT = "no readings were kept"
GONE = f"{NOT_KEPT}, and no trace holds them"


class Relabelled(NamedTuple):
    items: list[int]
    left_out: dict[str, list[int]]  # by why


def label_as(text: str) -> dict[str, Any]:
    if not (label := plain("teach", "label", text)):
        raise BadInputError(mistake("teach", "label", text, "must say what the items are"))
    return {"label": label}


def relabel_items(
    state: Path, who: str, items: Sequence[str], to: dict[str, Any], traced: bool = True
) -> Relabelled:
    """Each of `items` is a number or FIRST-LAST. `to` is `label_as(...)`, `DROP` or `WITHDRAW`.

    Unless `traced`, readings are not looked for in the traces, which can take many seconds.
    """
    with reading(state / FILE_NAME) as database:
        rows = _rows(database, items)
        labels, left_out = Labels(database, rows), dict[str, list[int]]()

        def keep(fit: set[int], why: str) -> None:
            for item in sorted(rows.keys() - fit):
                left_out.setdefault(why, []).append(rows.pop(item).record.item)

        if to == WITHDRAW:
            said = {n for n, row in rows.items() if (n, row.run) in labels.of_item}
            keep(said, "neither relabelled nor dropped")
        elif to == DROP:
            keep({n for n, row in rows.items() if labels.of(row)}, "no label to drop")
        else:
            keep({n for n, row in rows.items() if labels.is_whole(row.record)}, NOT_WHOLE)
    if to["label"]:
        keep(_collect(state, [*rows.values()], traced), GONE if traced else NOT_KEPT)
    if not rows:
        raise BadInputError(*told(left_out))
    changes = (Change(who, ITEM, str(n), to | {"run": row.run}) for n, row in rows.items())
    journal.note(state / FILE_NAME, *changes)
    return Relabelled(sorted(rows), left_out)


def relabel_batch(state: Path, who: str, batch: str, to: dict[str, Any]) -> tuple[int, str]:
    """Its number, and its label from now on. Items with labels of their own keep them."""
    with reading(state / FILE_NAME) as database:
        number = int(batch) if batch.isdecimal() and len(batch) < 19 else 0
        numbered = queries.lots(database, "WHERE id = ?", (number,))
        lot, *alike = numbered or lots_called(database, batch)
    if lot.kind != "teach" or alike:
        allowed = "must be one teaching batch: give its number, from `sorter teach list`"
        raise BadInputError(mistake("teach", "--batch", batch, allowed))
    journal.note(state / FILE_NAME, Change(who, BATCH, str(lot.id), to))
    return lot.id, lot.label if to == WITHDRAW else to["label"]


def told(left_out: dict[str, list[int]]) -> list[str]:
    return [
        f"item{'s' * (len(items) > 1)} {', '.join(map(str, items[:10]))}"
        + f" and {len(items) - 10} more" * (len(items) > 10)
        + f": {why}"
        for why, items in left_out.items()
    ]


def _rows(database: sqlite3.Connection, items: Sequence[str]) -> dict[int, Row]:
    numbers = set[int]()
    for text in items:
        ends = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", text)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not span or len(numbers) + len(span) > MAX_ITEMS:
            allowed = f"must be a number or FIRST-LAST, and at most {MAX_ITEMS:,} items in all"
            raise BadInputError(mistake("teach", "item", text, allowed))
        for end in span[0], span[-1]:
            queries.item_row(database, end)
        numbers.update(span)
    clause = "WHERE item = ? ORDER BY place"  # the last wins, as in `item_row`
    return {n: row for n in sorted(numbers) for row in select(database, clause, (n,))}


def _collect(state: Path, rows: list[Row], traced: bool) -> set[int]:
    """Copies their readings to where retention does not reach."""
    found = set()
    try:
        with closing(Keeper(state)) as keeper:
            for row, views in readings_of(state, rows, traced):
                found.add(item := row.record.item)
                packed = pack_readings(item, views)
                # One at a time, so that the line's recorder never waits long for this file.
                keeper.keep([Kept(item, row.run, row.time_ns, "collected", packed)])
    except (sqlite3.Error, OSError) as error:
        raise BadInputError(f"{state / COLLECTED}: cannot keep the readings: {error}") from None
    return found
