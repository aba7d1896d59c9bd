"""A report's figures as one tidy table, and its items as another."""

import sqlite3
from collections.abc import Iterator
from typing import Any, TextIO

from sorter.records import queries, tallies
from sorter.records.reports.local_time import iso
from sorter.records.reports.selection import Selection, counted_lots
from sorter.records.summary import Summary, went
from sorter.sensing.csv_text import UTF8_MARK, write_csv

FIGURES = "section", "name", "part", "subpart", "measure", "value"
ITEMS = (
    "item", "seen", "lot_number", "lot", "lane", "grade", "reject", "rule", "ordered", "result",
    "exit", "reason", "length_mm", "source", "recipe", "models", "simulated",
)  # fmt: skip
# The fields that tell a list's rows apart. The rows of any other list are numbered.
_NAMED_BY = {
    "exits": "exit", "grades": "grade", "lanes": "lane", "lots": "number", "apart": "number",
    "classes": "output digest class", "distributions": "name unit", "models": "model",
    "failsafes": "reason", "unknown_exits": "reason", "reported_later": "exit", "steps": "from",
    "causes": "reason exit", "downtime": "cause subject", "alarms": "alarm subject",
    "readings": "view", "pictures": "view", "spectra": "view", "outputs": "output", "rules": "rule",
    "overflows": "grade exit",
}  # fmt: skip


def write_figures(file: TextIO, report: dict[str, Any]) -> None:
    """A row for each value of the JSON form."""
    file.write(UTF8_MARK)
    write_csv(file, [FIGURES, *_flat(report, (), ())])


def _flat(figures: dict[str, Any], path: tuple[str, ...], names: tuple[str, ...]) -> Iterator[Any]:
    place = ".".join(path) or "report", *(*names, "", "", "")[:3]
    for key, value in figures.items():
        if isinstance(value, dict):
            yield from _flat(value, (*path, key), names)
            continue
        if not isinstance(value, list | tuple):
            yield from [(*place, key, _cell(value))] * (key != "data_url")
            continue
        for number, each in enumerate(value, 1):
            if not isinstance(each, dict):
                yield from _flat({key: each}, path, (*names, str(number)))
                continue
            fields = [each[field] for field in _NAMED_BY.get(key, "").split() if field in each]
            name = " ".join("(none)" if field is None else str(field) for field in fields)
            yield from _flat(each, (*path, key), (*names, name.strip() or str(number)))


def write_items(file: TextIO, database: sqlite3.Connection, selection: Selection) -> int:
    """A row for each item of the totals, as of now. Gives the number whose rows were deleted.

    This ends the reader's transaction: for as long as one lasts, the journal's log only grows.
    """
    counted, times = counted_lots(database, selection), selection[1:3]
    summary = tallies.summaries(database, counted, *times, lambda _: 0).get(0, Summary())
    lots = {lot.id: lot.name for lot in queries.lots(database)}
    simulated = int(bool((run := queries.last_run(database)) and run.record.simulated))
    (newest,) = database.execute("SELECT coalesce(max(place), 0) FROM items").fetchone()
    database.commit()
    fields = _output_fields(summary)
    parts = sorted({(name, part) for name, digest, part in summary.spreads if digest and part})
    sizes = sorted((name, size) for name, digest, size in summary.spreads if name and not digest)
    more = [f"{name}.{field}" for name, field in (*fields, *sizes)]
    missing = summary.endings.total()

    def rows() -> Iterator[list[object]]:
        nonlocal missing
        yield [*ITEMS, *more, *(f"{name}.{part}_percent" for name, part in parts)]
        for row in tallies.rows_of(
            database, counted, *times, f"completes IS NULL AND place <= {newest}"
        ):
            missing -= 1
            r, outputs, readings = row.record, row.record.outputs, row.record.readings
            yield [
                r.item, iso(row.seen_time_ns, "milliseconds"), r.lot, lots.get(r.lot), r.lane,
                r.grade, int(r.reject), r.rule, r.ordered, r.result, went(r), r.reason, r.length_mm,
                r.source, r.recipe, " ".join(r.models.values()), simulated,
                *(_cell(getattr(outputs.get(name), field, None)) for name, field in fields),
                *(readings[at].measures.get(s) if at in readings else None for at, s in sizes),
                *(outputs[name].shares.get(p) if name in outputs else None for name, p in parts),
            ]  # fmt: skip

    file.write(UTF8_MARK)
    write_csv(file, rows())
    return max(missing, 0)


def _output_fields(summary: Summary) -> list[tuple[str, str]]:
    labelled = {name for name, _, label, _ in summary.classes if label is not None}
    numbers = {name for name, digest, part in summary.spreads if digest and not part}
    return [
        (name, field)
        for name in sorted({*numbers, *(name for name, *_ in summary.classes)})
        for field in ("label", "confidence") * (name in labelled)
        + ("value", "raw") * (name in numbers)
        + ("unknown",)
    ]


def _cell(value: object) -> object:
    return int(value) if isinstance(value, bool) else value
