"""One archive of an installed line, which may be running, and the line again from that."""

import io
import os
import re
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path, PurePosixPath

import msgspec

from sorter.commissioning.redaction import values_of
from sorter.config import installed
from sorter.config.presets import STATION_FILE
from sorter.core.errors import BadInputError
from sorter.records import kept, topics
from sorter.records.schema import FILE_NAME

FORMAT = 1
SUFFIX, NOTES = ".tar.gz", "backup.json"
MAX_NOTES_BYTES = 1 << 20
ROLLING = kept.FOLDER, topics.FOLDER  # large, and deleted by age anyway
SPARE_BYTES = 100 << 20  # that are left on a disk, for any line that is running from it
PASSING = re.compile(r"\..*|(.*\.)?lock|.*\.sqlite-(wal|shm|journal)")
# Besides its own errors, tarfile lets these through from a header, as does a name or a date in it.
_DAMAGED = EOFError, OSError, ValueError, OverflowError, IndexError, RecursionError


class Notes(msgspec.Struct):
    format: int
    left_out: list[str] = []  # folders in the config folder


def back_up(line: str, out: Path) -> tuple[int, list[str]]:
    """Gives the number of files, and the folders left out. No file is ever replaced."""
    if not out.name.endswith(SUFFIX) or os.path.lexists(out):
        raise BadInputError(f"{out}: must name a new {SUFFIX} file")
    if installed.line_of(out):
        raise BadInputError(f"{out}: a backup belongs outside the line's own folders")
    if not out.parent.is_dir():
        raise BadInputError(f"{out.parent}: no such folder")
    own, left_out = _config_files(installed.CONFIG / line)
    notes, first = msgspec.json.encode(Notes(FORMAT, left_out)), tarfile.TarInfo(f"{line}/{NOTES}")
    first.size = len(notes)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".sorter-") as scratch:
        with (draft := Path(scratch, out.name)).open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
                archive.addfile(first, io.BytesIO(notes))
                for name, path in chain(own, _state_files(installed.STATE / line)):
                    with suppress(FileNotFoundError):  # the line has just tidied it away
                        _add(archive, f"{line}/{name}", path, Path(scratch, "snapshot"))
                count = len(archive.getmembers()) - 1
            file.flush()
            os.fsync(file.fileno())
        draft.rename(out)
    return count, left_out


def restore(backup: Path, line: str | None) -> tuple[str, list[str]]:
    """Gives the line's name, and the folders left out. A damaged archive leaves nothing."""
    with (
        tempfile.TemporaryDirectory(dir=installed.CONFIG, prefix=".") as config,
        tempfile.TemporaryDirectory(dir=installed.STATE, prefix=".") as state,
    ):
        drafts = {"config": Path(config, "line"), "state": Path(state, "line")}
        drafts["config"].mkdir(0o750)
        drafts["state"].mkdir(0o700)
        try:
            own, notes = _unpack(backup, drafts)
        except (tarfile.TarError, zlib.error, msgspec.DecodeError, *_DAMAGED) as error:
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
    return line, notes.left_out


def _config_files(config: Path) -> tuple[list[tuple[str, Path]], list[str]]:
    """A copy of a watched folder would be measured anew, and one of a linked share go stale."""
    watched = {os.path.normpath(config / each) for each in values_of(config / STATION_FILE, "path")}
    files, left_out = list[tuple[str, Path]](), list[str]()
    for folder, inner, names in os.walk(config):
        for path in [Path(folder, name) for name in inner]:
            if path.is_symlink() or str(path) in watched:
                inner.remove(path.name)
                left_out.append(os.fsencode(path.relative_to(config)).decode(errors="replace"))
        paths = (Path(folder, name) for name in names)
        files += [(f"config/{path.relative_to(config)}", path) for path in paths if path.is_file()]
    return files, sorted(left_out)


def _state_files(state: Path) -> Iterator[tuple[str, Path]]:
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


def _unpack(backup: Path, drafts: dict[str, Path]) -> tuple[str, Notes]:
    line, notes = "", None
    with tarfile.open(backup, "r:gz") as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts
            if parts[1:] == (NOTES,) and member.isfile() and (said := archive.extractfile(member)):
                notes = _notes(said.read(MAX_NOTES_BYTES))
                continue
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
    if notes is None:
        raise tarfile.TarError(f"it holds no {NOTES}, so `sorter backup` did not write it")
    return line, notes


def _notes(content: bytes) -> Notes:
    if (found := msgspec.json.decode(content, type=dict[str, object]).get("format")) != FORMAT:
        raise tarfile.TarError(f"it has format {found!r:.20}, and this sorter reads {FORMAT}")
    return msgspec.json.decode(content, type=Notes)
