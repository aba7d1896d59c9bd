"""Finds GenTL producers, and the cameras behind them, through harvesters."""

import contextlib
import ctypes
import os
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sorter.devices.device import DeviceError, library
from sorter_drivers.genicam.features import Errors, said

PATH_VARIABLE = "GENICAM_GENTL64_PATH"
DISCOVERY_MS = 500  # on each interface
GET_ONE = (
    "install the camera maker's GenTL producer (Hikrobot's MVS, Daheng's Galaxy), and give its "
    f".cti file in the option `producer` or its folder in {PATH_VARIABLE}"
)

# A producer can be opened once in a process, and `Harvester.update` closes its open cameras.
_harvesters: dict[Path, Any] = {}
_users: Counter[Path] = Counter()
_lock = threading.Lock()


def errors() -> Errors:
    """What genicam raises. The last stands in for any whose text, the producer's, is not UTF-8."""
    modules = library("genicam.gentl", "genicam"), library("genicam.genapi", "genicam")
    return *(module.GenericException for module in modules), UnicodeDecodeError


def producers(named: str | None, folder: str) -> list[Path]:
    if named is not None:
        if not os.path.isfile(path := Path(folder, named)):  # noqa: PTH113 (no error if too long)
            raise DeviceError(f"the GenTL producer {path} is missing", GET_ONE)
        return [path.absolute()]
    folders = filter(None, os.environ.get(PATH_VARIABLE, "").split(os.pathsep))
    found = [path.absolute() for each in folders for path in sorted(Path(each).glob("*.cti"))]
    if not found:
        raise DeviceError(f"no GenTL producer is named, and {PATH_VARIABLE} leads to none", GET_ONE)
    return found


def cameras(paths: list[Path], closing: contextlib.ExitStack) -> dict[str, tuple[str, Any]]:
    """By serial number, each one's model, and its producer and `DeviceInfo`."""
    found: dict[str, tuple[str, Any]] = {}
    unloadable: Errors = (OSError, *errors())
    failures = []
    for path in paths:
        try:
            for info in closing.enter_context(_listing(path)):
                found.setdefault(info.serial_number, (info.model, (path, info)))
        except unloadable as error:
            failures.append(f"the GenTL producer {path} cannot be loaded ({said(error)})")
    # An SDK brings producers for frame grabbers too, which need not work.
    if failures and not found:
        raise DeviceError(failures[0], f"check that it suits this PC, or {GET_ONE}")
    return found


@contextlib.contextmanager
def _listing(path: Path) -> Iterator[list[Any]]:
    file = path.resolve()
    try:
        with _lock:
            _users[file] += 1
            infos = _relisted(_harvesters[file]) if file in _harvesters else _listed(path)
        yield infos
    finally:
        with _lock:
            _users[file] -= 1
            # Some producers see a replugged camera only once they have been closed altogether.
            if not _users[file] and file in _harvesters:
                with contextlib.suppress(*errors()):
                    _harvesters.pop(file).reset()


def _listed(path: Path) -> list[Any]:
    core = library("harvesters.core", "genicam")
    if not hasattr(ctypes.CDLL(str(path)), "GCInitLib"):  # harvesters would only log a failure
        raise OSError("it is some other library")
    harvester = _harvesters[path.resolve()] = core.Harvester()
    harvester.timeout_for_update = DISCOVERY_MS
    harvester.add_file(str(path))
    harvester.update()
    return list(harvester.device_info_list)


def _relisted(harvester: Any) -> list[Any]:
    infos: list[Any] = []
    for interface in harvester._ifaces:
        interface.module.update_device_info_list(DISCOVERY_MS)
        infos += interface.module.device_info_list
    return infos
