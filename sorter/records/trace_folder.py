"""Names the files of a folder of traces, finds those of a period, and joins them into one."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from sorter.core.errors import BadInputError
from sorter.core.units import MS, SECOND
from sorter.records.topics import BULKY, Message, Topic
from sorter.records.trace_file import (
    CutShortError,
    NotATraceError,
    TraceWriter,
    last_time,
    read_trace,
)

END_OF_TIME = 1 << 63
READINGS_FOLLOW_WITHIN_NS = 5 * SECOND

STAMP = r"(\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z)"
# The number keeps them in order, and apart, whatever the wall clock does.
_NAME = re.compile(rf"(\d{{7}})-{STAMP}\.mcap", re.ASCII)


class Named(NamedTuple):
    number: int
    from_ns: int
    path: Path


def stamp(time_ns: int) -> str:
    when = datetime.fromtimestamp(time_ns // SECOND, UTC)
    return f"{when:%Y-%m-%dT%H%M%S}.{time_ns % SECOND // MS:03}Z"


def unstamp(text: str) -> int:
    return round(datetime.fromisoformat(text).timestamp() * 1000) * MS


def named_files(folder: Path) -> list[Named]:
    """Those that the recorder wrote, in the order that it did."""
    found = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if (name := _NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
                with suppress(ValueError):
                    found.append(Named(int(name[1]), unstamp(name[2]), Path(entry)))
    return sorted(found)


def next_file(folder: Path, time_ns: int) -> Path:
    number = max((each.number for each in named_files(folder)), default=0) + 1
    return folder / f"{number:07}-{stamp(time_ns)}.mcap"


def trace_files(folder: Path, from_ns: int = 0, to_ns: int = END_OF_TIME) -> list[Path]:
    """Those of `folder`, a state folder's `traces`, that hold some of that time, oldest first."""
    files, found = named_files(folder), []
    for (_, began_ns, path), later in zip(files, [*files[1:], None], strict=False):
        if began_ns > to_ns or (later and began_ns <= later.from_ns < from_ns):
            continue
        with suppress(FileNotFoundError):
            if last_time(path) >= max(from_ns, 1):
                found.append(path)
    return found


def join_traces(
    paths: Sequence[Path],
    out: Path,
    from_ns: int = 0,
    to_ns: int = END_OF_TIME,
    skip: Collection[Topic] = (),
    most_bytes: int = END_OF_TIME,
) -> int:
    """Writes a new, finished file, from the last checkpoint before `from_ns`. Counts its events.

    Raises `OverflowError` beyond `most_bytes`. A failure leaves no file.
    """
    passed, last_ns = -1, 0
    for _, _, time_ns, _ in _sound(paths, {*Topic} - {Topic.OPENING}):
        if not last_ns <= time_ns <= from_ns:  # the wall clock may have been set back
            break
        passed, last_ns = passed + 1, time_ns
    try:
        writer = TraceWriter(out)
    except FileExistsError:
        raise BadInputError(f"{out}: it exists; give another name") from None
    events = 0
    try:
        for message in _between(_sound(paths, skip), max(passed, 0), to_ns):
            writer.add(*message)
            events += message[0] is Topic.EVENT
            if writer.size > most_bytes:
                raise OverflowError
        if not events:
            raise BadInputError("no trace holds anything of that time")
        writer.close(durably=True)
    except BaseException:
        writer.abandon()
        out.unlink()
        raise
    return events


def _sound(paths: Sequence[Path], skip: Collection[Topic] = ()) -> Iterator[Message]:
    for path in paths:
        with suppress(CutShortError, NotATraceError, FileNotFoundError):  # retention may take one
            yield from read_trace(path, skip)


def _between(messages: Iterator[Message], passed: int, to_ns: int) -> Iterator[Message]:
    over = False
    for message in messages:
        topic, _, time_ns, _ = message
        passed -= topic is Topic.OPENING
        if passed >= 0:
            continue
        if time_ns > to_ns + READINGS_FOLLOW_WITHIN_NS:
            return
        over |= time_ns > to_ns and topic in (Topic.EVENT, Topic.OPENING)
        if not over or (topic in BULKY and time_ns <= to_ns):
            yield message
