"""Fills a journal quickly: SQL copies one block of a real run's rows over and over."""

import copy
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace

from sorter.core.modes import Mode
from sorter.core.record import ModeRecord
from sorter.core.units import MINUTE_NS
from sorter.records import queries, tallies
from sorter.records.entries import Entry, Lot, Numbered, RunEnded
from sorter.records.journal import Journal
from sorter.records.rows import INSERT, Row, columns_of, select
from sorter.records.schema import reading
from sorter.records.summary import Summary
from sorter.records.tallies import MOST_ITEMS, SLOT_NS

LARGEST_LOT = "lot-1"
LARGEST_SHARE = 0.4
OTHER_BLOCKS = 1, 3, 10, 30, 100  # of the other lots, in turn
SHIFTED = {"place": ":items", "item": ":items", "number": ":items", "lot": ":lot"}
SHIFTED |= {"time_ns": ":ns", "seen_time_ns": ":ns"}


def fill(path: Path, source: Path, items: int) -> dict[str, int]:
    """With at least `items` like those in `source`, a block in each slot up to the present.

    Gives each lot's size.
    """
    blocks = -(-items // MOST_ITEMS)
    run = (time.time_ns() // SLOT_NS - blocks) * SLOT_NS
    with reading(source) as database:
        records = [row.record for row in select(database, "LIMIT ?", [MOST_ITEMS])]
        about = queries.runs(database)[0].record
        product = queries.product_of(database, records[0].recipe, [*records[0].models.values()])
    assert product
    rows = [
        Row(n, run, n, run + n * SLOT_NS // (MOST_ITEMS + 1), replace(record, item=n, lot=0))
        for n, record in enumerate(islice(cycle(records), MOST_ITEMS), 1)
    ]
    lots = [
        Lot(id=n, name=f"lot-{n}", started_ns=run + first * SLOT_NS, ended_ns=run + end * SLOT_NS)
        for n, (first, end) in enumerate(_spans(blocks), 1)
    ]
    opening: list[Entry] = [about, product, ModeRecord(0, Mode.SORTING), *lots]
    with closing(Journal(path)) as journal:
        journal.append([Numbered(run, n, run, entry) for n, entry in enumerate(opening, 1)])
        _copy(journal, rows, blocks)
    with closing(Journal(path)) as journal:
        journal.append([Numbered(run, blocks * MOST_ITEMS + 1, run + blocks * SLOT_NS, RunEnded())])
    return {f"lot-{n}": (b - a) * MOST_ITEMS for n, (a, b) in enumerate(_spans(blocks), 1)}


def _spans(blocks: int) -> Iterator[tuple[int, int]]:
    first, size, others = 0, max(round(LARGEST_SHARE * blocks), 1), cycle(OTHER_BLOCKS)
    while first < blocks:
        yield first, min(first + size, blocks)
        first, size = first + size, next(others)


def _copy(journal: Journal, rows: list[Row], blocks: int) -> None:
    database, summary = journal.database, Summary()
    database.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY;"
        "CREATE TEMP TABLE block AS SELECT * FROM items"
    )
    for row in rows:
        database.execute(INSERT.replace("items", "block"), columns_of(row))
        summary.add(row)
    summary.pack()  # which bins its numbers
    names = [name for name, *_ in database.execute("SELECT * FROM block").description]
    columns = ", ".join(f"{name} + {SHIFTED[name]}" if name in SHIFTED else name for name in names)
    with database:
        for lot, span in enumerate(_spans(blocks), 1):
            for block in range(*span):
                items, ns = block * MOST_ITEMS, block * SLOT_NS
                shifts = {"items": items, "ns": ns, "lot": lot}
                database.execute(f"INSERT INTO items SELECT {columns} FROM block", shifts)
                tallies.store(
                    database, items + 1, items + MOST_ITEMS, lot, _moved(summary, lot, ns)
                )


def _moved(summary: Summary, lot: int, by_ns: int) -> Summary:
    moved = copy.copy(summary)
    moved.from_ns, moved.to_ns = summary.from_ns + by_ns, summary.to_ns + by_ns
    moved.lots = Counter({(lot, reject): n for (_, reject), n in summary.lots.items()})
    moved.minutes, moved.reject_minutes = (
        Counter({minute + by_ns // MINUTE_NS: n for minute, n in each.items()})
        for each in (summary.minutes, summary.reject_minutes)
    )
    return moved
