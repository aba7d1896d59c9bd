"""What several readers ask of the journal."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from sorter.core.errors import BadInputError
from sorter.records.entries import Change, Lot, Product, Run
from sorter.records.rows import Row, select

PUT_IN_FORCE = "run", "recipe", "rollback", "shadow-swap"  # kinds of change


class RunRow(NamedTuple):
    run: int  # its start, in nanoseconds since 1970
    alive_ns: int  # the last that is known of it
    ended: bool  # as opposed to killed, or still running
    record: Run


def runs(
    database: sqlite3.Connection, clause: str = "", values: Sequence[Any] = ()
) -> list[RunRow]:
    query = f"SELECT run, alive_ns, ended, record FROM runs WHERE record NOT NULL {clause}"
    return [
        RunRow(run, alive_ns, bool(ended), msgspec.json.decode(text, type=Run))
        for run, alive_ns, ended, text in database.execute(query, values)
    ]


def last_run(database: sqlite3.Connection) -> RunRow | None:
    return next(iter(runs(database, "ORDER BY run DESC LIMIT 1")), None)


def lots(database: sqlite3.Connection, clause: str = "", values: Sequence[Any] = ()) -> list[Lot]:
    found = database.execute(f"SELECT * FROM lots {clause}", values)
    return [Lot(**dict(zip(Lot.__struct_fields__, row, strict=True))) for row in found]


def item_row(database: sqlite3.Connection, item: int) -> Row:
    clause = "WHERE item = ? ORDER BY place DESC"
    if row := next(select(database, clause, (min(max(item, 0), 2**62),)), None):
        return row
    first, last = (
        database.execute(f"SELECT {end}(item) FROM items").fetchone()[0] for end in ("min", "max")
    )
    held = f"its items are from {first} to {last}" if last else "it has no items"
    raise BadInputError(f"item {item} is not in the journal; {held}")


def product_of(database: sqlite3.Connection, recipe: str, models: Sequence[str]) -> Product | None:
    """By the digests that an item's record holds."""
    for (text,) in database.execute("SELECT record FROM products WHERE recipe = ?", (recipe,)):
        product = msgspec.json.decode(text, type=Product)
        if product.plan.key == (recipe, *models):
            return product
    return None


def product_by_id(database: sqlite3.Connection, product: str) -> Product | None:
    found = database.execute("SELECT record FROM products WHERE id = ?", (product,)).fetchone()
    return msgspec.json.decode(found[0], type=Product) if found else None


def product_in_force(database: sqlite3.Connection) -> Product | None:
    query = f"SELECT subject FROM changes WHERE kind IN {PUT_IN_FORCE} ORDER BY id DESC LIMIT 1"
    found = database.execute(query).fetchone()
    return product_by_id(database, found[0]) if found else None


def changes(
    database: sqlite3.Connection, clause: str = "", values: Sequence[Any] = ()
) -> Iterator[tuple[int, Change]]:
    """Each with its time, oldest first."""
    query = f"SELECT time_ns, who, kind, subject, detail FROM changes {clause} ORDER BY id"
    for time_ns, who, kind, subject, detail in database.execute(query, values):
        yield time_ns, Change(who, kind, subject, msgspec.json.decode(detail))
