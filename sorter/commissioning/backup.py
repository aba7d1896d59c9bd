"""One archive of an installed line, which may be running, and the line again from that."""

import os
import re
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from sorter.config import installed
from sorter.config.presets import STATION_FILE
from sorter.core.errors import BadInputError
from sorter.records import kept, topics
from sorter.records.schema import FILE_NAME

SUFFIX = ".tar.gz"
ROLLING = kept.FOLDER, topics.FOLDER  # large, and deleted by age anyway
SPARE_BYTES = 100 << 20  # that are left on a disk, for any line that is running from it
PASSING = re.compile(r"\..*|(.*\.)?lock|.*\.sqlite-(wal|shm|journal)")
# Besides its own errors, tarfile lets these through from a header, as does a name or a date in it.
_DAMAGED = EOFError, OSError, ValueError, OverflowError, IndexError, RecursionError


def back_up(line: str, out: Path) -> int:
    """Gives the number of files. No file is ever replaced."""
    if not out.name.endswith(SUFFIX) or os.path.lexists(out):
        raise BadInputError(f"{out}: must name a new {SUFFIX} file")
    if installed.line_of(out):
        raise BadInputError(f"{out}: a backup belongs outside the line's own folders")
    if not out.parent.is_dir():
        raise BadInputError(f"{out.parent}: no such folder")
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".sorter-") as scratch:
        with (draft := Path(scratch, out.name)).open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
                for name, path in _files(line):
                    with suppress(FileNotFoundError):  # the line has just tidied it away
                        _add(archive, f"{line}/{name}", path, Path(scratch, "snapshot"))
                count = len(archive.getmembers())
            file.flush()
            os.fsync(file.fileno())
        draft.rename(out)
    return count


def restore(backup: Path, line: str | None) -> str:
    """Gives the line's name. Nothing is ever replaced, and a damaged archive leaves nothing."""
    with (
        tempfile.TemporaryDirectory(dir=installed.CONFIG, prefix=".") as config,
        tempfile.TemporaryDirectory(dir=installed.STATE, prefix=".") as state,
    ):
        drafts = {"config": Path(config, "line"), "state": Path(state, "line")}
        drafts["config"].mkdir(0o750)
        drafts["state"].mkdir(0o700)
        try:
            own = _unpack(backup, drafts)
        except (tarfile.TarError, zlib.error, *_DAMAGED) as error:
            raise BadInputError(f"{backup}: cannot restore from it: {error}") from None
        if not re.fullmatch(installed.NAME, line := line or own):
            raise BadInputError(f"{line!r} cannot name a line: use letters, digits, - and _")
        places = installed.CONFIG / line, installed.STATE / line
        if taken := [each for each in places if each.exists()]:
            remedy = "stop the line and move that away, or give another name with --as"
            raise BadInputError(*(f"{each}: exists already; {remedy}" for each in taken))
        os.sync()
        drafts["state"].rename(places[1])
        drafts["config"].rename(places[0])
    return line


def _files(line: str) -> Iterator[tuple[str, Path]]:
    config, state = installed.CONFIG / line, installed.STATE / line
    for folder, _, names in os.walk(config, followlinks=True):
        for path in (Path(folder, name) for name in names):
            if path.is_file():
                yield f"config/{path.relative_to(config)}", path
    # Each comes before whatever it refers to, so that it never names what the archive lacks.
    if (choice := state / "recipes/choice.json").exists():
        yield "state/recipes/choice.json", choice
    for folder, inner, names in os.walk(state):
        inner[:] = [
            n for n in inner if n[0] != "." and not (Path(folder) == state and n in ROLLING)
        ]
        for path in (Path(folder, name) for name in names if not PASSING.fullmatch(name)):
            if path.is_file() and not path.is_symlink() and path not in (choice, state / FILE_NAME):
                yield f"state/{path.relative_to(state)}", path
    if (state / FILE_NAME).exists():
        yield f"state/{FILE_NAME}", state / FILE_NAME


def _add(archive: tarfile.TarFile, name: str, path: Path, snapshot: Path) -> None:
    _require_room(snapshot.parent, 2 * path.stat().st_size)
    if path.suffix == ".sqlite" and name.split("/")[1] == "state":
        snapshot.unlink(missing_ok=True)
        try:
            with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(snapshot)) as copy:
                live.backup(copy)  # in one reading, which holds up no writer
        except sqlite3.Error as error:
            raise BadInputError(f"{path}: cannot copy it: {error}") from None
        path = snapshot
    with path.open("rb") as file:
        member, status = tarfile.TarInfo(name), os.fstat(file.fileno())
        member.size, member.mtime, member.mode = status.st_size, int(status.st_mtime), 0o600
        archive.addfile(member, file)


def _require_room(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < (needed := size + SPARE_BYTES):
        raise OSError(f"it needs {needed >> 20} MB of that disk, which has {free >> 20} MB free")


def _unpack(backup: Path, drafts: dict[str, Path]) -> str:
    line = ""
    with tarfile.open(backup, "r:gz") as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts
            known = len(parts) > 2 and parts[1] in drafts and ".." not in parts
            known &= not member.issparse()  # a few bytes of which could fill the disk
            if not (known and member.isfile() and (content := archive.extractfile(member))):
                raise tarfile.TarError(f"`sorter backup` did not write {member.name[:80]!r}")
            line, path = parts[0], drafts[parts[1]].joinpath(*parts[2:])
            path.parent.mkdir(parents=True, exist_ok=True)
            _require_room(path.parent, member.size)
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
            os.utime(path, (member.mtime, member.mtime))
        while archive.fileobj and archive.fileobj.read(1 << 20):  # the checksum is at the very end
            pass
    if not (drafts["config"] / STATION_FILE).is_file():
        raise tarfile.TarError("it holds no station file")
    return line
