"""The files that retention may delete: only those that the recorder named, and no link."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sorter.core.alarms import Alarm
from sorter.core.errors import BadInputError
from sorter.core.units import HOUR_NS
from sorter.records import kept
from sorter.records.rolling import FILE_EVERY_NS
from sorter.records.topics import FOLDER, SAVED, Topic
from sorter.records.trace_file import CutShortError, NotATraceError, read_trace
from sorter.records.trace_folder import STAMP, named_files, unstamp

BESIDE = "-wal", "-shm", "-journal"

_FLIGHT = re.compile(rf"{STAMP}-(?:{'|'.join(Alarm)})\.mcap", re.ASCII)
_DRAFT = re.compile(rf"\.{_FLIGHT.pattern}\.part", re.ASCII)


class Holding(NamedTuple):
    kind: Literal["trace", "pictures", "flight", "draft"]
    to_ns: int  # nothing in it is later
    size: int
    path: Path


def holdings(state: Path) -> list[Holding]:
    """The oldest of each kind first."""
    found = []
    for _, from_ns, path in named_files(state / FOLDER):
        with suppress(FileNotFoundError):
            stat = path.lstat()
            to_ns = min(max(stat.st_mtime_ns, from_ns), from_ns + 2 * FILE_EVERY_NS)
            found.append(Holding("trace", to_ns, stat.st_size, path))
    hours, sizes = [], {name: stat.st_size for name, stat in _files(state / kept.FOLDER)}
    for name in filter(None, map(kept.NAME.fullmatch, sizes)):
        with suppress(ValueError):
            hours.append((unstamp(name[1]) + HOUR_NS, int(name[2] or 1), name[0]))
    for to_ns, _, each in sorted(hours):
        size = sum(sizes.get(each + end, 0) for end in ("", *BESIDE))
        found.append(Holding("pictures", to_ns, size, state / kept.FOLDER / each))
    saved = state / FOLDER / SAVED
    for each, stat in [] if saved.is_symlink() else sorted(_files(saved)):
        if (draft := _DRAFT.fullmatch(each)) or _FLIGHT.fullmatch(each):
            about = stat.st_mtime_ns, stat.st_size, saved / each
            found.append(Holding("draft" if draft else "flight", *about))
    return found


def delete(holding: Holding) -> bool:
    """Not one that cannot be, nor one of a format that this version does not know."""
    try:
        if not _is_known(holding):
            return False
        holding.path.unlink()
        for end in BESIDE if holding.kind == "pictures" else ():
            Path(f"{holding.path}{end}").unlink(missing_ok=True)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _is_known(holding: Holding) -> bool:
    if holding.kind == "pictures":
        with holding.path.open("rb") as file:  # to connect would need room on the disk
            return int.from_bytes(file.read(64)[60:]) <= kept.FORMAT  # user_version
    try:
        next(read_trace(holding.path, {*Topic} - {Topic.OPENING}), None)
    except (CutShortError, NotATraceError):
        pass
    except BadInputError:
        return False
    return True


def _files(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_file(follow_symlinks=False):
                    yield entry.name, entry.stat(follow_symlinks=False)
