"""A line that is being commissioned: its station file, and the devices that it names."""

import shutil
import weakref
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sorter.commissioning.editing import back_up, editable, edited
from sorter.config.geometry import line_of
from sorter.config.presets import locate
from sorter.config.station_reader import read_station
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.daemon.drivers import driver_slips
from sorter.daemon.places import lock, state_folder
from sorter.daemon.plc_claim import require_unclaimed
from sorter.daemon.specs import device_specs
from sorter.devices.device import DeviceSpec

Key = tuple[str | int, ...]  # such as ("cameras", 0, "exposure_ms")


class Site:
    """Needs no recipe or models, which come later."""

    def __init__(self, config: str, state: Path | None = None) -> None:
        self.path = locate(config)
        self.station = read_station(self.path)
        if slips := list(driver_slips(self.station)):
            raise BadInputError(*(mistake(self.path, *slip) for slip in slips))
        self.line = line_of(self.station)
        self.state = state_folder(state, self.path, self.station.name)

    def claim(self) -> None:
        """Refuses while a daemon runs the line, and keeps one from starting."""
        require_unclaimed(self.station)  # a daemon may have another state folder
        self._lock = lock(self.state)
        weakref.finalize(self, self._lock.close)

    @property
    def devices(self) -> dict[str, DeviceSpec]:
        return {
            spec.name: spec
            for sensor in self.station.sensors.values()
            for spec in device_specs(self.path, self.line, sensor, self.state)
        }

    def device(self, name: str) -> DeviceSpec:
        if name not in (devices := self.devices):
            raise BadInputError(mistake(self.path, "DEVICE", name, one_of(devices)))
        return devices[name]

    def key_of(self, station: str) -> Key:
        key = next(key for key, each in self.station.sensors.items() if each.name == station)
        table, _, number = key.rstrip("]").partition("[")
        return table, int(number) - 1

    def described(self, changes: Mapping[Key, Any]) -> list[str]:
        lines = []
        for key, value in changes.items():
            old: Any = self.station
            for part in key:
                old = old[part] if isinstance(part, int) else getattr(old, part)
            name = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in key)[1:]
            lines.append(f"{name}: {old} -> {value}")
        return lines

    def write(self, changes: Mapping[Key, Any]) -> Path:
        """Keeps the comments, and gives the backup. A file that would not read is not written."""
        path, draft = editable(self.path), self.path.with_name(f"{self.path.name}.new")
        draft.write_bytes(edited(path.read_bytes(), partial(_put, changes)))
        try:
            self.station = read_station(draft)
            backup = back_up(path)
            shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        self.line = line_of(self.station)
        return backup


def _put(changes: Mapping[Key, Any], document: Any) -> None:
    for (*tables, last), value in changes.items():
        table = document
        for part in tables:
            table = table[part] if isinstance(part, int) else table.setdefault(part, {})
        table[last] = value
