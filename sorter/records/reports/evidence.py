"""Finds the pictures and spectra that a report shows."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sorter.core.errors import BadInputError
from sorter.core.units import MINUTE_NS
from sorter.records import tallies
from sorter.records.kept import find_kept
from sorter.records.reports.selection import Selection
from sorter.records.rows import Row
from sorter.records.teaching.sources import readings_of
from sorter.sensing.arrays import Pixels

MOST_EXAMPLES = 12
_KEPT = {
    "collected": "Kept because it was collected or labelled.",
    "reject": "Kept because it is a reject.",
    "doubt": "Kept because it was doubtful.",
    "shadow": "Kept because a model in shadow disagreed.",
    "sample": "Kept as one of a sample.",
}
_NONE = (
    "No picture or spectrum is held. Only rejects, doubtful items and a sample are kept, and "
    "traces hold others within a budget; both are deleted with age."
)


class Evidence(NamedTuple):
    source: str | None  # "kept" or "trace"
    why: str
    views: dict[str, Pixels]


def evidence_of(state: Path, row: Row) -> Evidence:
    """A damaged file costs the pictures, not the story."""
    if not row.record.readings:
        return Evidence(None, "No reading of it was taken, so it has no picture or spectrum.", {})
    try:
        if kept := find_kept(state, row.run, row.record.item, row.time_ns):
            return Evidence("kept", _KEPT.get(kept[0], "Kept."), kept[1])
        for _, views in readings_of(state, [row]):
            return Evidence("trace", "From the trace of its run.", views)
    except (BadInputError, OSError) as error:
        return Evidence(None, f"Its pictures and spectra cannot be read: {error}", {})
    return Evidence(None, _NONE, {})


def kept_rejects(
    state: Path, database: sqlite3.Connection, selection: Selection
) -> list[tuple[Row, dict[str, Pixels]]]:
    """A few of a lot's, from its start to its end."""
    found = tallies.summaries(database, *selection[:3], lambda _: 0)
    minutes = sorted(found[0].reject_minutes) if found else []
    chosen = {minutes[n * len(minutes) // MOST_EXAMPLES] for n in range(MOST_EXAMPLES) if minutes}
    examples = []
    for minute in sorted(chosen):
        times = minute * MINUTE_NS, (minute + 1) * MINUTE_NS
        rows = tallies.rows_of(database, selection.lots, *times, "reject")
        for _, row in zip(range(MOST_EXAMPLES // len(chosen)), rows, strict=False):
            with suppress(BadInputError, OSError):
                if kept := find_kept(state, row.run, row.record.item, row.time_ns):
                    examples.append((row, kept[1]))
    return examples
