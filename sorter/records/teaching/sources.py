"""Finds items' readings: among those kept, or else in the traces."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from sorter.core.errors import BadInputError
from sorter.records import kept, topics
from sorter.records.readings import unpack_readings
from sorter.records.rows import Row
from sorter.records.schema import connect
from sorter.records.topics import Topic
from sorter.records.trace_file import CutShortError, NotATraceError, read_trace
from sorter.records.trace_folder import READINGS_FOLLOW_WITHIN_NS, trace_files
from sorter.sensing.arrays import Pixels


def collected(state: Path) -> set[tuple[int, int]]:
    """The number and run of each item whose readings nothing deletes."""
    if not (path := state / kept.COLLECTED).exists():
        return set()
    try:
        with closing(connect(path, None, kept.FORMAT)) as database:
            return set(database.execute("SELECT item, run FROM kept"))
    except sqlite3.Error as error:
        raise BadInputError(f"{path}: cannot read it: {error}") from None


def readings_of(
    state: Path, rows: Iterable[Row], traced: bool = True
) -> Iterator[tuple[Row, dict[str, Pixels]]]:
    """Of those that have any. Each trace is read at most once."""
    sought = dict[int, Row]()
    for row in rows:
        if found := kept.find_kept(state, row.run, row.record.item, row.time_ns):
            yield row, found[1]
        elif traced and row.record.readings:
            sought[row.record.item] = row
    near_ns = READINGS_FOLLOW_WITHIN_NS
    spans = sorted({row.time_ns // near_ns * near_ns for row in sought.values()})
    folder = state / topics.FOLDER
    paths = {p for at in spans for p in trace_files(folder, at - near_ns, at + 2 * near_ns)}
    for path in sorted(paths):
        with suppress(CutShortError, NotATraceError, FileNotFoundError, ValueError):
            for _, item, time_ns, content in read_trace(path, {*Topic} - {Topic.READINGS}):
                # The time too, as a power cut can give two items one number.
                if item in sought and abs(time_ns - sought[item].time_ns) < near_ns:
                    yield sought.pop(item), unpack_readings(content)[1]
                if not sought:
                    return
