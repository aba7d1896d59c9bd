"""Items from the journal, with their kept pictures and their labels, as a page shows them."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sorter.config.station import StationFile
from sorter.core.outputs import Output
from sorter.records import queries
from sorter.records.entries import Shadowed
from sorter.records.kept import find_kept
from sorter.records.rows import Row
from sorter.records.summary import went
from sorter.records.teaching.labels import Labels
from sorter.screen.pictures import PHOTO_PX, shown


def cards_of(
    state: Path,
    station: StationFile,
    database: sqlite3.Connection,
    rows: Sequence[Row],
    shadow: str | None = None,
    photo_px: int = PHOTO_PX,
) -> list[dict[str, Any]]:
    labels = Labels(database, [row.record.item for row in rows])
    lines, cards = dict[tuple[object, ...], dict[str, Any]](), []
    for row in rows:
        r = row.record
        if (key := (row.run, r.recipe, *r.models.values())) not in lines:
            lines[key] = _line_of(database, station, row)
        _, views = find_kept(state, row.run, r.item, row.time_ns) or ("", {})
        card = {name: getattr(r, name) for name in ("item", "lane", "length_mm", "grade", "rule")}
        card |= {
            "time_ms": row.seen_time_ns // 10**6,
            "exit": went(r),
            "reason": r.reason,
            "outputs": _small(r.outputs),
            "lot": next((lot.name for lot in queries.lots(database, "WHERE id = ?", [r.lot])), ""),
            "label": labels.of(row),
            "own_label": (r.item, row.run) in labels.of_item,  # if empty, it is left out
            "can_label": bool(views) and labels.is_whole(r),
            "shadow": _shadowed(database, shadow, row) if shadow else None,
            "line": lines[key],
        }
        cards.append(card | shown(views, photo_px))
    return cards


def _line_of(database: sqlite3.Connection, station: StationFile, row: Row) -> dict[str, Any]:
    """As it was then, and known without the daemon."""
    run = next((each.record for each in queries.runs(database, "AND run = ?", [row.run])), None)
    product = queries.product_of(database, row.record.recipe, [*row.record.models.values()])
    uses = product.plan.models if product else ()
    return {
        "exits": run.exits if run else station.exit_names,
        "failsafe": run and run.failsafe,
        "lanes": max(station.lanes, row.record.lane),
        "units": {u.output: product.models[u.name].card.get("unit", "") for u in uses if product},
    }


def _shadowed(database: sqlite3.Connection, product: str, row: Row) -> dict[str, Any] | None:
    query = "SELECT record FROM shadow WHERE product = ? AND item = ? AND run = ?"
    for (text,) in database.execute(query, (product, row.record.item, row.run)):
        own = msgspec.json.decode(text, type=Shadowed)
        told = {"exit": own.exit, "grade": own.grade, "rule": own.rule, "reason": own.reason}
        return told | {"outputs": _small(own.outputs)}
    return None


def _small(outputs: dict[str, Output]) -> Any:
    return msgspec.to_builtins({name: replace(each, map=()) for name, each in outputs.items()})
