"""A folder into which an instrument's own program saves photos or spectra. It is only read."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import numpy as np
from msgspec import Meta

from sorter.devices.device import Device, DeviceError, DeviceSpec, Options, Shot, options_of
from sorter.sensing.photos import PHOTO_SUFFIXES, is_sidecar
from sorter_drivers.folder_arrivals import Arrival, Arrivals
from sorter_drivers.folder_files import Content, Reading, load, printable
from sorter_drivers.folder_ledger import Ledger, require_known_version
from sorter_drivers.folder_watch import Stamp, Watch, list_files, open_for_writing, stamp_of

TURN_S = 0.05
RELIST_S = 5.0
LONGEST_OPEN_S = 600.0
KNOWN_AT_FIRST = 10
_PHOTO_ENDINGS = tuple(PHOTO_SUFFIXES)
_NO_DATA = np.empty(0)

Seconds = Annotated[float, Meta(gt=0, le=3600)]


class FolderOptions(Options, frozen=True):
    path: Annotated[str, Meta(min_length=1)]
    pattern: str | list[str] = []
    column: str | None = None
    settle_s: Seconds = 1.0
    patience_s: Seconds = 30.0
    poll_s: Seconds | None = None


def _ledger_of(spec: DeviceSpec) -> Path:
    return Path(spec.state).resolve() / f"folder-{quote(spec.name, safe='')}.sqlite"


class WatchedFolder(Device):
    kinds = ("camera", "spectrometer")
    takes = FolderOptions
    by_file = True

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        self._options = options = options_of(spec, FolderOptions)
        self._root = Path(spec.folder, Path(options.path).expanduser()).resolve()
        self._state = Path(spec.state).resolve() if spec.state else None
        if self._state == self._root:
            raise DeviceError(f"{self._root} is the line's state folder too", "give each its own")
        given = [options.pattern] if isinstance(options.pattern, str) else options.pattern
        self._patterns = [pattern.casefold() for pattern in given]
        range_nm = None if spec.kind == "camera" else spec.range_nm
        if spec.kind != "camera":
            if range_nm is None:
                raise DeviceError(f"{spec.name} has no range_nm", "state what its files cover")
            self.wavelengths_nm = np.array(range_nm)
        self._load = partial(load, self._root, range_nm=range_nm, column=options.column)
        self._ready = deque[tuple[str, Reading | None, Callable[[], None]]]()
        self._acknowledge: Callable[[], None] | None = None
        self._loading: tuple[str, Arrival, Future[Content]] | None = None
        self._sequence, self._listed, self._rest_s = 0, float("-inf"), 0.0
        self._identity: tuple[int, int] | None = None
        listed = self._list()
        self._ledger = Ledger(_ledger_of(spec) if self._state else None, self._root)
        if self._ledger.is_new:
            self._ledger.begin(listed, self._known(listed))
        self._arrivals = Arrivals(self._ledger, options.settle_s)
        self._changed = threading.Event()
        self._watch = None if options.poll_s else Watch(self._root, self._changed)
        # A large file takes longer to decode than a read may last.
        self._loader = ThreadPoolExecutor(1, f"{spec.name} files")

    @classmethod
    def require_readable_state(cls, spec: DeviceSpec) -> None:
        require_known_version(_ledger_of(spec))

    def read(self, timeout_s: float) -> Shot | None:
        end = time.monotonic() + timeout_s
        if self._acknowledge:  # we are asked again only once the last shot is in the journal
            self._acknowledge()
            self._acknowledge = None
        while not self._ready:
            self._turn(end)
            if not self._ready and time.monotonic() >= end:
                return None
        source, reading, self._acknowledge = self._ready.popleft()
        self._sequence += 1
        return Shot(self._sequence, reading.data if reading else _NO_DATA, source=source)

    def close(self) -> None:
        self._loader.shutdown(wait=False)
        if self._watch:
            self._watch.close()
        self._ledger.close()

    def _turn(self, end: float) -> None:
        """Call with nothing ready or unacknowledged, so that the ledger is up to date."""
        if self._loading is None:
            self._relist()
            self._start_next()
        pause_s = min(max(end - time.monotonic(), 0), TURN_S)
        if self._loading:
            name, arrival, content = self._loading
            if wait([content], pause_s).done:
                self._loading = None
                self._take(name, arrival, content.result())
        elif not self._ready:
            time.sleep(pause_s)

    def _relist(self) -> None:
        now = time.monotonic()
        due = min(
            self._listed + (self._options.poll_s or RELIST_S), self._arrivals.next_to_settle()
        )
        if now < self._listed + self._rest_s or (now < due and not self._changed.is_set()):
            return
        self._changed.clear()
        for name in self._arrivals.update(self._list(), now):
            self._ready.append(
                (f"{printable(name)}: removed before it was read", None, lambda: None)
            )
        self._listed = time.monotonic()
        self._rest_s = max(TURN_S, 4 * (self._listed - now))  # a large folder is listed less often

    def _list(self) -> dict[str, Stamp]:
        try:
            status = self._root.stat()
            listed = list_files(self._root, self._wanted, self._state)
        except OSError as error:
            remedy = "create or mount it, and let sorter's user read it, or correct the option path"
            raise DeviceError(f"{self._root} cannot be listed: {error.strerror}", remedy) from None
        self._identity = self._identity or (status.st_dev, status.st_ino)
        if self._identity != (status.st_dev, status.st_ino):
            raise DeviceError(f"{self._root} was replaced or unmounted", "see that it is mounted")
        return listed

    def _wanted(self, name: str) -> bool:
        name, photos = name.casefold(), self.spec.kind == "camera"
        if self._patterns:
            return any(fnmatchcase(name, pattern) for pattern in self._patterns)
        return not is_sidecar(name, photos) and (photos or not name.endswith(_PHOTO_ENDINGS))

    def _known(self, listed: dict[str, Stamp]) -> dict[str, list[bytes]]:
        """A table that is there at first may gain rows, and only those are to be measured."""
        if self.spec.kind == "camera" or not self._state:
            return {}
        newest = sorted(listed, key=lambda name: listed[name].written_ns)[-KNOWN_AT_FIRST:]
        return {name: [one.digest for one in self._load(name).readings] for name in newest}

    def _start_next(self) -> None:
        now = time.monotonic()
        for name, arrival in self._arrivals.due(now):
            path, overdue = self._root / name, now - arrival.since > LONGEST_OPEN_S
            writing = open_for_writing(path) if self._watch else False
            if writing is None and self._watch:  # events can be lost, so they hold only so long
                writing = str(path) in self._watch.writing and not overdue
            if not writing:
                self._loading = name, arrival, self._loader.submit(self._load, name)
                return
            if overdue:
                self._refuse(name, arrival, "kept open for writing; on a share, set poll_s")
                return
            arrival.retry = now + self._options.settle_s

    def _take(self, name: str, arrival: Arrival, content: Content) -> None:
        try:
            changed = stamp_of((self._root / name).stat()) != arrival.stamp
        except OSError as error:
            changed = isinstance(error, FileNotFoundError)
        now, last_chance = time.monotonic(), arrival.since + self._options.patience_s
        if changed and arrival.stamp.written_ns:  # the next listing deals with it
            arrival.retry = now + self._options.settle_s
            self._changed.set()
        elif (content.fault or not content.ended) and now < last_chance:
            arrival.retry = last_chance  # its program may yet open it again and go on
        elif content.fault:
            self._refuse(name, arrival, content.fault)
        else:
            self._deliver(name, arrival, content.readings)

    def _refuse(self, name: str, arrival: Arrival, fault: str) -> None:
        del self._arrivals.waiting[name]
        finish = partial(self._ledger.finish, name, arrival.stamp, None)
        self._ready.append((f"{printable(name)}: {fault}", None, finish))

    def _deliver(self, name: str, arrival: Arrival, readings: list[Reading]) -> None:
        del self._arrivals.waiting[name]
        # A table that is saved by deleting it first still has its old rows.
        anew = name in self._arrivals.returned and len(readings) == 1
        known = set() if anew else self._ledger.digests(name)
        fresh = [reading for reading in readings if reading.digest not in known]
        finish = partial(self._ledger.finish, name, arrival.stamp, [r.digest for r in readings])
        for reading in fresh:
            noted = partial(self._ledger.measured, name, reading.digest)
            self._ready.append((reading.source, reading, finish if reading is fresh[-1] else noted))
        if not fresh:
            finish()
