"""Joins a laboratory's results to the samples that were run, and journals them."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sorter.config.toml_file import printable
from sorter.core.errors import BadInputError
from sorter.records import journal
from sorter.records.checks.spelling import require_name, spelt
from sorter.records.entries import Change
from sorter.records.laboratory.numbers import key_of
from sorter.records.laboratory.samples import LAB, RECENT_DAYS, RECENT_NS, Sample, samples_in
from sorter.records.laboratory.sheets import Sheet, read_sheet
from sorter.records.reports.local_time import worded
from sorter.records.schema import reading
from sorter.records.summary import END_OF_TIME
from sorter.sensing.tables import refuse

_SAY_WHEN = "say when the table's samples were run, with --from and --to"


def import_results(
    path: Path,
    file: Path,
    who: str,
    period: tuple[int, int] | None = None,
    sample_column: str | None = None,
    columns: Sequence[str] = (),
    sheet: str | None = None,
) -> dict[str, Any]:
    """All or nothing. `period` is when the samples were run. A blank cell changes nothing."""
    with reading(path) as database:
        samples = samples_in(database)
    namesakes = defaultdict(list)
    for sample in samples:
        if period is None or sample.within(*period):
            namesakes[key_of(sample.number)].append(sample)
    held = {column for sample in samples for column in sample.values}
    table = read_sheet(file, namesakes.keys(), sample_column, columns, sheet, held)
    unknown = [number for key, number in table.numbers.items() if key not in namesakes]
    if not table.values:
        run = ", ".join(repr(each[-1].number) for each in [*namesakes.values()][-5:]) or "none"
        theirs = ", ".join(map(repr, [*table.numbers.values()][:5])) or "none"
        raise BadInputError(
            f"{file}: has no result for a sample that was run{' then' * bool(period)}. "
            f"Its {table.notes[0]} ({theirs}); the latest that were run are {run}"
        )
    joined = _joined(file, table, namesakes, period is not None)
    changes, report = [], {"new": 0, "unchanged": 0}
    changed, without = list[dict[str, Any]](), list[dict[str, Any]]()
    for key, sample in joined.items():
        values = table.values[key]
        for column, value in values.items():
            cell, was = {"sample": sample.number, "column": column}, sample.values.get(column)
            if was is None or was == value:
                report["new" if was is None else "unchanged"] += 1
            else:
                changed.append(cell | {"was": was, "now": value})
            without += [cell | {"text": value}] * isinstance(value, str)
        if (merged := sample.values | values) != sample.values:
            detail = {"batch": sample.batch.id, "values": merged, "file": printable(file.name)}
            changes.append(Change(who, LAB, sample.number, detail))
    journal.note(path, *changes)
    return {
        "samples": len(joined),
        **report,
        "changed": changed,
        "values": {sample.number: table.values[key] for key, sample in joined.items()},
        "without_number": without,
        "unknown": unknown,
        "unmatched": [s.number for s in joined.values() if all(r == [] for _, r in s.parts)],
        "notes": table.notes,
    }


def _joined(
    file: Path, table: Sheet, namesakes: dict[str, list[Sample]], dated: bool
) -> dict[str, Sample]:
    since = 0 if dated else time.time_ns() - RECENT_NS
    joined, mistakes, stale = {}, [], list[Sample]()
    for key, values in table.values.items():
        recent = [each for each in namesakes[key] if each.within(since, END_OF_TIME)]
        shown = recent or namesakes[key]
        runs = " and at ".join(worded(each.batch.started_ns) for each in shown[-3:])
        said = f"{file}: sample {table.numbers[key]!r} was run at {runs}"
        if len(recent) == 1:
            joined[key] = recent[0]
            older = (each for each in namesakes[key] if each is not recent[0])
            stale += [each for each in older if values.items() <= each.values.items()][:1]
        elif recent:
            mistakes.append(f"{said}, as different samples; {_SAY_WHEN}")
        else:
            mistakes.append(f"{said}, over {RECENT_DAYS} days ago, so may be another; {_SAY_WHEN}")
    refuse(mistakes)
    if 2 * len(stale) > len(joined):
        held = (
            f"the samples with these numbers that were run at {worded(stale[0].batch.started_ns)}"
        )
        raise BadInputError(f"{file}: these are the results of {held}; {_SAY_WHEN}")
    return joined


def column_among(samples: Sequence[Sample], asked: str | None, target: str = "") -> str:
    """The one that was asked for, or that a model predicts, or the only one."""
    names = sorted({c for s in samples for c in s.values if s.number_in(c) is not None})
    if not names:
        raise BadInputError("no sample has a lab result; see `sorter lab list` and `lab import`")
    if asked is not None:
        return require_name("lab", "--column", asked, names)
    if name := names[0] if len(names) == 1 else spelt(target, names):
        return name
    raise BadInputError(f"lab: choose the result with --column: {', '.join(map(repr, names))}")
