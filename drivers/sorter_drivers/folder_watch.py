"""What is in a watched folder, and which of its files a program is still writing.

The listing is the truth. The kernel's events only say when to look, so losing them loses no file.
"""

import fcntl
import os
import re
import signal
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sorter.devices.device import DeviceError, library

MAX_FILES = 200_000
_TEMPORARY = re.compile(
    r"^[.~]|^#.*#$|~$|\.(tmp|temp|part|partial|filepart|crdownload|swp|bak|lock|lck)$",
    re.IGNORECASE,
)


class Stamp(NamedTuple):
    size: int
    written_ns: int
    touched_ns: int  # the inode's last change, which no program can set back
    inode: int


def stamp_of(status: os.stat_result) -> Stamp:
    # A share's inode numbers can be too large for SQLite.
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino % 2**63)


def list_files(root: Path, wanted: Callable[[str], bool], skipped: Path | None) -> dict[str, Stamp]:
    """By their paths from `root`. A subfolder that cannot be listed stands as a bad file."""
    found, folders = dict[str, Stamp](), [""]
    for folder in folders:
        try:
            with os.scandir(root / folder) as listing:
                entries = [entry for entry in listing if not _TEMPORARY.search(entry.name)]
        except OSError as error:
            if not folder:
                raise
            if not isinstance(error, FileNotFoundError):
                found[folder] = Stamp(0, 0, 0, 0)
            continue
        for entry in entries:
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders += [f"{folder}{entry.name}/"] * (Path(entry.path) != skipped)
                elif wanted(entry.name) and entry.is_file():
                    found[folder + entry.name] = stamp_of(entry.stat())
            except FileNotFoundError:
                continue
            except OSError:
                found[folder + entry.name] = Stamp(0, 0, 0, 0)
        if len(found) + len(folders) > MAX_FILES:
            cause = f"{root} holds more than {MAX_FILES:,} files"
            raise DeviceError(cause, "move the old ones elsewhere")
    return found


def open_for_writing(path: Path) -> bool | None:
    """The kernel grants a read lease only if not. None if we may not ask: it is not our file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            # A writer that came just now would raise SIGIO, which kills; SIGURG is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        finally:
            os.close(descriptor)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


class Watch:
    """Follows the kernel's events, for when to look and for writers that are other users."""

    def __init__(self, root: Path, changed: threading.Event) -> None:
        self.writing = set[str]()
        self._changed, self._opens = changed, Counter[str]()
        self._observer = library("watchdog.observers", "folder").Observer()
        self._observer.schedule(self, str(root), recursive=True)
        try:
            self._observer.start()
        except OSError as error:
            remedy = "raise the sysctl limits under fs.inotify, or set the option poll_s = 1"
            raise DeviceError(f"{root} cannot be watched: {error.strerror}", remedy) from None

    def dispatch(self, event: Any) -> None:
        path, kind = event.src_path, event.event_type
        if event.is_directory:
            pass
        elif kind == "opened":
            self._opens[path] += 1
        elif kind == "modified" and path in self._opens:  # or only its times were set
            self.writing.add(path)
        elif kind == "closed_no_write" and self._opens[path] > 1:
            self._opens[path] -= 1
        elif kind == "closed_no_write":
            self._opens.pop(path, 0)
        elif kind in ("closed", "deleted", "moved"):
            if kind == "moved" and path in self.writing:
                self._opens[event.dest_path] = 1
                self.writing.add(event.dest_path)
            self._opens.pop(path, 0)
            self.writing.discard(path)
        if kind not in ("opened", "closed_no_write"):
            self._changed.set()

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
