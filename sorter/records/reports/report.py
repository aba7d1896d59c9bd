"""Gathers the report of a lot, a shift or a period: the figures that every form of it shows."""

import sqlite3
import time
from collections.abc import Iterable
from typing import Any

from sorter.core.units import DAY_NS, MINUTE_NS
from sorter.records import queries, tallies
from sorter.records.checks.checks import checks_of
from sorter.records.entries import BATCHES, Lot, Product
from sorter.records.reports import history
from sorter.records.reports.counts import Counts
from sorter.records.reports.distributions import distributions, rate
from sorter.records.reports.local_time import iso, worded
from sorter.records.reports.selection import EVERYTHING, Selection, counted_lots, last_lots, of_lots
from sorter.records.reports.spans import on_record, spans_of_lots, without
from sorter.records.reports.timeline import Timeline
from sorter.records.summary import END_OF_TIME, Summary

FORMAT = 1
SIMULATED = "These records are of a simulated line. No real item was sorted."


def latest(database: sqlite3.Connection) -> Selection:
    """The last lot, unless items have run in no lot since it ended."""
    last = database.execute("SELECT lot, time_ns FROM items ORDER BY place DESC LIMIT 1").fetchone()
    if (lots := last_lots(database)) and not (last and lots[-1].ended_ns and not last[0]):
        return of_lots(database, lots)
    if not last:
        return EVERYTHING
    from_ns = max(last[1] - DAY_NS, 0) // MINUTE_NS * MINUTE_NS
    return Selection(None, from_ns, END_OF_TIME, f"last day of records, from {worded(from_ns)}")


def report_of(
    database: sqlite3.Connection, selection: Selection, now_ns: int | None = None
) -> dict[str, Any]:
    now_ns, times = now_ns or time.time_ns(), selection[1:3]
    lots = {lot.id: lot for lot in queries.lots(database, "ORDER BY id")}
    counted = set(counted_lots(database, selection))
    own = [lots[number] for number in selection.lots or ()]
    asked, wanted, batches = [(selection.from_ns, selection.to_ns)], None, list[Lot]()
    if own:
        asked, (reruns, batches) = spans_of_lots(database, own), _beside(own, lots.values())
        wanted = [lot.id for lot in (*own, *reruns, *batches)]
    spans = on_record(database, without(asked, batches), now_ns)
    apart = tallies.summaries(database, wanted, *times, lambda lot: 0 if lot in counted else lot)
    summary = apart.pop(0, Summary())
    last_ns = max(summary.to_ns, spans[-1][1] - 1) if spans else now_ns
    found = queries.runs(database, "AND run <= ? ORDER BY run DESC LIMIT 1", (last_ns,))
    run = found[0] if found else queries.last_run(database)
    exits = run.record.exits if run else ()
    products = products_of(database, summary)
    plans = [product.plan for product in products.values() if product]
    grades = {grade.name: grade.name in plan.rejects for plan in plans for grade in plan.grades}
    models = {m.digest: m for each in products.values() if each for m in each.models.values()}
    counts, timeline = Counts(summary, exits, grades), Timeline(database, spans)
    spent = timeline.time()
    rated = spans if own else without(spans, [lots[n] for n in apart if n in lots])
    sorting_s = (spent if rated == spans else Timeline(database, rated).time())["sorting_s"]
    changes, unlisted = history.changes(database, asked, selection.lots or ())
    report = {
        "report": "sorter totals",
        "format": FORMAT,
        "title": selection.title,
        "line": run and run.record.name,
        "simulated": bool(run and run.record.simulated),
        "made": iso(now_ns),
        "from": iso(spans[0][0]) if spans else None,
        "to": iso(spans[-1][1]) if spans else None,
        "notes": [],
        "items": counts.items,
        **counts.totals(),
        "inexact_items": summary.inexact,
        "failsafe_exit": run and run.record.failsafe,
        "lots": [
            _lot(number, lots.get(number), summary)
            for number in sorted({*(selection.lots or ()), *(lot for lot, _ in summary.lots)})
        ],
        "apart": [
            _lot(number, lots.get(number), each) | {"exits": Counts(each, exits, {}).exits()}
            for number, each in sorted(apart.items())
        ],
        "recipes": [_recipe(key, each, summary.recipes[key]) for key, each in products.items()],
        "exits": counts.exits(),
        "grades": counts.grades(),
        "lanes": counts.lanes(),
        "classes": counts.classes(models),
        "distributions": distributions(summary, models, counts),
        "rate": rate(summary, spans, sorting_s),
        "overflows": counts.overflows(),
        "failsafes": counts.reasons("failsafe"),
        "unknown_exits": counts.reasons("unknown"),
        "reported_later": counts.completed(),
        "rejects": counts.rejects(),
        "time": spent,
        "alarms": timeline.alarms(),
        "gaps": history.gaps(database, spans),
        "lost": history.lost(database, asked),
        "changes": changes,
        "earlier_changes": unlisted,
        **checks_of(database, selection.lots, *times),
    }
    still_open = any(lot.ended_ns is None for lot in own) or now_ns < selection.to_ns < END_OF_TIME
    return report | {"notes": _notes(report, own, still_open)}


def products_of(
    database: sqlite3.Connection, summary: Summary
) -> dict[tuple[str, ...], Product | None]:
    return {key: queries.product_of(database, key[0], key[1:]) for key in summary.recipes}


def _beside(own: list[Lot], lots: Iterable[Lot]) -> tuple[list[Lot], list[Lot]]:
    """A lot's reruns, and the batches that interrupted it."""
    others = [lot for lot in lots if lot.kind != "product" and own[0].kind not in BATCHES]
    reruns = [lot for lot in others if (lot.kind, lot.name) == ("rerun", own[0].name)]
    batches = [
        lot
        for lot in others
        if lot.kind in BATCHES
        if any(each.started_ns <= lot.started_ns < (each.ended_ns or END_OF_TIME) for each in own)
    ]
    return reruns * (own[0].kind == "product"), batches


def about_lot(number: int, lot: Lot | None) -> dict[str, Any]:
    """Number 0 is for the items in no lot."""
    texts = {key: lot and getattr(lot, key) for key in ("name", "kind", "supplier", "variety")}
    ended = iso(lot.ended_ns) if lot and lot.ended_ns else None
    return {"number": number, **texts, "started": lot and iso(lot.started_ns), "ended": ended}


def _lot(number: int, lot: Lot | None, summary: Summary) -> dict[str, Any]:
    good, rejects = summary.lots[number, False], summary.lots[number, True]
    return about_lot(number, lot) | {"items": good + rejects, "rejects": rejects}


def _recipe(digests: tuple[str, ...], product: Product | None, items: int) -> dict[str, Any]:
    models: list[dict[str, str | None]] = [
        {"model": name, "file": each.file, "digest": each.digest}
        for name, each in (product.models.items() if product else ())
    ] or [{"model": None, "file": None, "digest": digest} for digest in digests[1:]]
    name = product and product.plan.name
    return {"recipe": name, "digest": digests[0], "items": items, "models": models}


def _notes(report: dict[str, Any], own: list[Lot], still_open: bool) -> list[str]:
    dropped = any(each["alarm"] == "records_dropped" for each in report["alarms"])
    lost = f"{report['lost']['records']:,}" if report["lost"]["records"] else "Some"
    notes = {
        SIMULATED: report["simulated"],
        "It is not over yet: these are the figures so far.": still_open,
        "No item was recorded in it.": not report["items"],
        "These items count in no total of a shift or period.": own and own[0].kind != "product",
        "Items may have passed unrecorded: see the gaps.": report["gaps"],
        f"{lost} records could not be stored, so the counts are too low.": (
            dropped or report["lost"]["records"]
        ),
        f"The rows at an end of this period have been deleted, so up to "
        f"{report['inexact_items']:,} items may be counted on the wrong side of it.": (
            report["inexact_items"]
        ),
    }
    return [note for note, applies in notes.items() if applies]
