"""Saves part of a line's trace as one file. Run as a program, it is the flight recorder's."""

import os
import shutil
import sqlite3
import sys
import time
import tomllib
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from sorter.core.errors import UNDECODABLE, BadInputError
from sorter.core.units import MINUTE_NS, SECOND
from sorter.records.tallies import rows_of, summaries
from sorter.records.topics import BULKY, FOLDER, SAVED, Opening, Topic, reserve_of
from sorter.records.trace_file import CutShortError, NotATraceError, read_trace, times_of
from sorter.records.trace_folder import END_OF_TIME, join_traces, named_files, stamp, trace_files

BY_HAND = "by-hand"  # in the name of a file that retention leaves alone
PLAIN_MINUTES = 5.0  # where the flight recorder is off
MAX_MINUTES = 1440
NICENESS = 10


class Part(NamedTuple):
    paths: Sequence[Path]
    from_ns: int
    to_ns: int = END_OF_TIME


class Saved(msgspec.Struct):
    file: str
    events: int
    bytes: int
    readings: bool  # False: the disk had no room for them


def opening_of(path: Path) -> Opening | None:
    with suppress(CutShortError, NotATraceError, FileNotFoundError, *UNDECODABLE):
        for *_, content in read_trace(path, {*Topic} - {Topic.OPENING}):
            return msgspec.json.decode(content, type=Opening)
    return None


def last_minutes(state: Path, minutes: float | None = None) -> Part:
    """Up to the end of the newest file, whatever the wall clock did. By default, the flight's."""
    part, later, left_ns = Part([], 0), None, 0
    for _, from_ns, path in reversed(named_files(state / FOLDER)):
        if not (opening := opening_of(path)):
            continue
        to_ns = times_of(path)[1]
        if later is None:
            left_ns = int((minutes or _flight_min(opening)) * MINUTE_NS)
        elif opening.run != later[0]:
            left_ns -= max(later[1] - to_ns, 0)
        if left_ns <= 0 and later:
            break
        part, later = Part([path, *part.paths], to_ns - left_ns), (opening.run, from_ns)
        if (left_ns := left_ns - (to_ns - from_ns)) <= 0:
            break
    return part


def part_of(
    state: Path,
    database: sqlite3.Connection,
    lots: Collection[int] | None,
    from_ns: int,
    to_ns: int,
) -> Part:
    """That of a selection. A lot runs from its first item at the eye to its last one's record."""
    if lots is not None:
        if not (first := next(rows_of(database, lots), None)):
            raise BadInputError("the journal has no items of that lot")
        from_ns = first.seen_time_ns - SECOND  # in another lane, one may have been ahead of it
        to_ns = max(each.to_ns for each in summaries(database, lots).values()) + SECOND
    return Part(trace_files(state / FOLDER, from_ns, to_ns), from_ns, to_ns)


def save(state: Path, part: Part, out: Path | None = None, why: str = BY_HAND) -> Saved:
    """To a new file: `out`, or one under `traces/saved` that is named by the time and `why`."""
    if not part.paths:
        raise BadInputError(f"{state / FOLDER}: no trace holds anything of that time")
    path = draft = out or state / FOLDER / SAVED / f"{stamp(time.time_ns())}-{why}.mcap"
    if out and not out.parent.is_dir():
        raise BadInputError(f"{out}: there is no such folder")
    if not out:
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{path.name}.part")
    shared = path.parent.stat().st_dev == state.stat().st_dev
    total, _, free = shutil.disk_usage(path.parent)
    room = free - reserve_of(total) * shared
    try:
        events, readings = join_traces(part.paths, draft, *part[1:], most_bytes=room), True
    except OverflowError:
        try:
            events, readings = join_traces(part.paths, draft, *part[1:], BULKY, room), False
        except OverflowError:
            raise BadInputError(f"{path}: its disk has no room to spare for it") from None
    name = os.fsencode(path.absolute()).decode(errors="replace")
    return Saved(name, events, draft.rename(path).stat().st_size, readings)


def _flight_min(opening: Opening) -> float:
    with suppress(tomllib.TOMLDecodeError, KeyError):
        return float(tomllib.loads(opening.about.station)["records"]["flight_min"]) or PLAIN_MINUTES
    return PLAIN_MINUTES


def main(state: str, minutes: str, why: str) -> None:
    os.nice(NICENESS)
    try:
        saved = save(Path(state), last_minutes(Path(state), float(minutes)), why=why)
    except (BadInputError, OSError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(msgspec.json.encode(saved))


if __name__ == "__main__":
    main(*sys.argv[1:])
