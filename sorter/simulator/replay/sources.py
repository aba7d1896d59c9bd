"""Finds the files that a user means by a trace, and the part of them that is wanted."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sorter.core.errors import BadInputError
from sorter.core.units import SECOND
from sorter.records import schema
from sorter.records.reports.selection import EVERYTHING, Selection, counted_lots, selected
from sorter.records.tallies import summaries
from sorter.records.topics import FOLDER
from sorter.records.trace_file import last_time
from sorter.records.trace_folder import trace_files

LEAD_IN_NS = 60 * SECOND  # an item is judged this long before it is recorded, at most


class Source(NamedTuple):
    files: list[Path]
    part: Selection = EVERYTHING
    journalled: int | None = None  # how many items a journal has of that part


def files_of(paths: Sequence[Path], part: Selection = EVERYTHING) -> list[Path]:
    """Each path is a file, a folder of them or a state folder."""
    files = [file for path in paths for file in _files(path, part)]
    if not files:
        what = "no trace" if part is EVERYTHING else f"no trace of {part.title}"
        raise BadInputError(f"{', '.join(map(str, paths))}: there is {what}")
    return [*dict.fromkeys(files)]


def source_of(
    paths: Sequence[Path],
    lot: str | None = None,
    shift: str | None = None,
    date: str | None = None,
    from_: str | None = None,
    to: str | None = None,
) -> Source:
    """A lot or a shift is looked up in the journal of the state folder that is among `paths`."""
    chosen = lot, shift, date, from_, to
    if all(each is None for each in chosen):
        return Source(files_of(paths))
    journals = [path / schema.FILE_NAME for path in paths if _is_state(path)]
    if len(journals) != 1:
        if lot is not None or shift is not None:
            raise BadInputError("--lot and --shift need a journal: give one state folder as TRACE")
        with closing(sqlite3.connect(":memory:")) as none:
            part = selected(none, *chosen)
        return Source(files_of(paths, part), part)
    with schema.reading(journals[0]) as database:
        part = selected(database, *chosen)
        lots = counted_lots(database, part)
        sums = summaries(database, lots, *part[1:3]).values()
    if part.lots is not None:
        if not sums:
            raise BadInputError(f"{journals[0]}: {part.title} has no items")
        from_ns, to_ns = min(s.from_ns for s in sums), max(s.to_ns for s in sums)
        part = part._replace(from_ns=from_ns, to_ns=to_ns + 1)
    part = part._replace(lots=lots)
    return Source(files_of(paths, part), part, sum(each.endings.total() for each in sums))


def _is_state(path: Path) -> bool:
    return (path / schema.FILE_NAME).is_file()


def _files(path: Path, part: Selection) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise BadInputError(f"{path}: there is no such file or folder")
    if not (_is_state(path) or (path / FOLDER).is_dir()):
        return sorted(each for each in path.glob("[!.]*.[mM][cC][aA][pP]") if each.is_file())
    files = sorted(each for each in path.glob("*/[!.]*.mcap") if each.is_file())
    if part is EVERYTHING:
        return files
    from_ns = part.from_ns - LEAD_IN_NS
    flights = [each for each in files if each.parent.name != FOLDER and last_time(each) >= from_ns]
    return trace_files(path / FOLDER, from_ns, part.to_ns) + flights
