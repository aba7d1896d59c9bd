"""Which items are which sample, and which results each sample has."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sorter.core.errors import BadInputError, mistake
from sorter.core.units import DAY_NS, HOUR_NS
from sorter.records import queries
from sorter.records.checks import batches
from sorter.records.entries import Lot
from sorter.records.laboratory.numbers import following, key_of, of_file
from sorter.records.lots import plain
from sorter.records.reports.local_time import iso
from sorter.records.rows import Row
from sorter.records.schema import reading
from sorter.records.teaching.labels import FEED_FAULTS

LAB = "lab"
SAME_WITHIN_NS = 12 * HOUR_NS
RECENT_DAYS = 90
RECENT_NS = RECENT_DAYS * DAY_NS
Value = float | str  # text, such as <0.1, is a result that gives no number


class Numbering(NamedTuple):
    """What one batch makes of its items."""

    batch: Lot
    options: dict[str, Any]
    numbers: list[tuple[str, list[Row] | None]]  # None for all of the batch, which is not read
    doubts: list[str]


@dataclass(eq=False)
class Sample:
    """One physical sample. Its number may have been another's before."""

    number: str
    parts: list[tuple[Lot, list[Row] | None]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)

    @property
    def batch(self) -> Lot:
        return self.parts[0][0]

    def within(self, from_ns: int, to_ns: int) -> bool:
        return any(from_ns <= batch.started_ns < to_ns for batch, _ in self.parts)

    def number_in(self, column: str) -> float | None:
        return None if isinstance(value := self.values.get(column), str) else value


def sample_batch(
    number: str, each: bool = False, by_file: bool = False, up_to: str = ""
) -> tuple[str, dict[str, Any]]:
    """The label and the options for a new batch. Without its options, no label can mismatch."""
    number = plain("lab sample", "NUMBER", number)
    if by_file:
        if number or each:
            raise BadInputError("lab sample: --by-file takes neither a NUMBER nor --each")
        return "by file name", {"by_file": True, "up_to": plain("lab sample", "--up-to", up_to)}
    if up_to:
        raise BadInputError(mistake("lab sample", "--up-to", up_to, "needs --by-file"))
    if not key_of(number):
        allowed = "must be the sample's number; or give --by-file"
        raise BadInputError(mistake("lab sample", "NUMBER", number, allowed))
    return (f"{number} onwards", {"first": following(number, 1)[0]}) if each else (number, {})


def numberings(database: sqlite3.Connection, lots: Sequence[Lot]) -> Iterator[Numbering]:
    options = {lot.id: batches.options_of(database, lot) for lot in lots}
    split = [lot for lot, said in options.items() if said.keys() & {"first", "by_file"}]
    items = batches.items_of(database, split)
    for lot in lots:
        said, rows = options[lot.id], items.get(lot.id, [])
        if said.get("discarded"):
            yield Numbering(lot, said, [], ["it was discarded"])
        elif "first" in said:
            doubts = list(_doubts(database, lot, rows, said.get("pieces")))
            numbers = following(said["first"], said.get("pieces") or max(len(rows), 1))
            own = [(n, [] if doubts else [rows[place]]) for place, n in enumerate(numbers)]
            yield Numbering(lot, said, [*own], doubts)
        elif said.get("by_file"):
            named = [(of_file(row.record.source, said["up_to"]), [row]) for row in rows]
            unnamed = sum(not key_of(number) for number, _ in named)
            doubts = [f"{unnamed} of its items have no file name"] * bool(unnamed)
            yield Numbering(lot, said, [each for each in named if key_of(each[0])], doubts)
        else:
            yield Numbering(lot, said, [(lot.label, None)], [])


def samples_in(database: sqlite3.Connection) -> list[Sample]:
    """Oldest first. A number that comes again soon, in the same lot, is the same sample."""
    results = defaultdict(list)
    for time_ns, change in queries.changes(database, "WHERE kind = ?", (LAB,)):
        results[key_of(change.subject)].append((time_ns, change.detail))
    samples, latest = list[Sample](), dict[str, Sample]()
    of_batch, during = dict[tuple[str, int], Sample](), dict[int, Lot | None]()
    for batch, options, numbers, doubts in numberings(
        database, queries.lots(database, "WHERE kind = 'sample' ORDER BY id")
    ):
        during[batch.id] = batches.interrupted(database, batch)
        for number, rows in numbers:
            sample, same = latest.get(key := key_of(number)), options.get("again")
            if sample and same is None:
                last = sample.parts[-1][0]
                answered = any(last.started_ns < t < batch.started_ns for t, _ in results[key])
                soon = 0 <= batch.started_ns - last.started_ns < SAME_WITHIN_NS
                same = soon and during[last.id] == during[batch.id] and not answered
            if not (sample and (same or (key, batch.id) in of_batch)):
                samples.append(sample := Sample(number))
            latest[key] = of_batch[key, batch.id] = sample
            sample.parts.append((batch, rows))
            sample.doubts += doubts if rows == [] else []
    for key, entries in results.items():
        for _, detail in entries:
            if sample := of_batch.get((key, detail["batch"])):
                sample.values |= detail["values"]
    return samples


def rows_by_sample(
    database: sqlite3.Connection, samples: Sequence[Sample]
) -> Iterator[tuple[Sample, list[Row]]]:
    """Without what may have been two pieces, a chip of one, or a neighbour."""
    unsure = batches.NOT_ONE_PIECE | FEED_FAULTS
    whole = {batch.id for sample in samples for batch, rows in sample.parts if rows is None}
    items = batches.items_of(database, sorted(whole))
    for sample in samples:
        every = [row for b, rows in sample.parts for row in (items[b.id] if rows is None else rows)]
        yield sample, [row for row in every if row.record.reason not in unsure]


def listed(database: sqlite3.Connection, samples: Sequence[Sample]) -> list[dict[str, Any]]:
    return [
        {
            "sample": sample.number,
            "time": iso(sample.batch.started_ns),
            "batches": sorted({batch.id for batch, _ in sample.parts}),
            "items": len(rows),
            "values": sample.values,
            "doubts": sample.doubts,
        }
        for sample, rows in rows_by_sample(database, samples)
    ]


def batch_report(path: Path, batch_id: int) -> dict[str, Any]:
    """What its items are taken to be. `again` and `reused` are its numbers that came before."""
    with reading(path) as database:
        (own,) = numberings(database, queries.lots(database, "WHERE id = ?", (batch_id,)))
        items, samples = batches.items_of(database, [batch_id])[batch_id], samples_in(database)
    here = [each for each in samples if any(batch.id == batch_id for batch, _ in each.parts)]
    before = {key_of(each.number) for each in samples if each.batch.id < batch_id}
    return {
        "batch": batch_id,
        "name": own.batch.name,
        "options": own.options,
        "items": len(items),
        "samples": [*dict.fromkeys(number for number, _ in own.numbers)],
        "doubts": own.doubts,
        "again": [each.number for each in here if each.batch.id < batch_id],
        "reused": [s.number for s in here if s.batch.id == batch_id and key_of(s.number) in before],
    }


def _doubts(
    database: sqlite3.Connection, batch: Lot, rows: Sequence[Row], pieces: int | None
) -> Iterator[str]:
    """One piece that is missed, or seen twice, gives all after it a neighbour's number."""
    if batch.ended_ns is None:
        yield "its batch is still open"
        return
    yield from batches.wrong_count(rows, pieces)
    yield from batches.breaks_in(database, rows)
    if len(lanes := sorted({row.record.lane for row in rows})) > 1:
        yield f"its items were in lanes {', '.join(map(str, lanes))}, which have no common order"
    faults = [row.record for row in rows if row.record.reason in batches.NOT_ONE_PIECE]
    for record in faults[:3]:
        yield f"item {record.item} may not be one of the pieces ({record.reason})"
