"""One camera of a line that is being commissioned, and what a step finds out about it."""

from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

from sorter.commissioning.frames import frames
from sorter.commissioning.site import Key, Site
from sorter.config.camera import Camera, CameraDevice
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Pixels
from sorter.sensing.background import Background, limits_of, write_background
from sorter.sensing.view import View


class Outcome(NamedTuple):
    report: dict[str, Any]
    lines: list[str]
    changes: dict[Key, Any] = {}
    then: str = ""  # what is left to do once they are written
    picture: tuple[Path, Background] | None = None  # which one of the changes names


class CameraSite:
    def __init__(self, site: Site, name: str | None) -> None:
        cameras = {name: spec for name, spec in site.devices.items() if spec.view}
        if not cameras:
            raise BadInputError(f"{site.path}: it has no [[cameras]]")
        if name is None and len(cameras) == 1:
            (name,) = cameras
        if name not in cameras:
            raise BadInputError(mistake(site.path, "DEVICE", name or "not given", one_of(cameras)))
        self.site, self.spec = site, cameras[name]
        camera = site.station.stations[self.spec.station]
        assert isinstance(camera, Camera) and self.spec.view
        self.camera: Camera = camera
        self.view: View = self.spec.view
        self._number = list(camera.served(site.line.lanes)).index(name)

    def key(self, name: str) -> Key:
        """The device's own where it has one or shares its station, or else the station's."""
        devices, station = self.camera.devices, self.site.key_of(self.camera.name)
        own = devices and name in CameraDevice.model_fields
        if own and (len(devices) > 1 or getattr(devices[0], name)):
            return (*station, "devices", self._number, name)
        return (*station, name)

    @property
    def has_backgrounds(self) -> bool:
        """Whether any device of its station has one."""
        return bool(self.camera.background) or any(each.background for each in self.camera.devices)

    def watch(self, seconds: float) -> Generator[Pixels, None, None]:
        """Frames to find items in."""
        if self.view.background:
            limits_of(self.view)
        elif not self.view.belt_rgb:
            cause = f"{self.spec.name!r} has no `belt_rgb` or `background` to tell an item from"
            raise BadInputError(f"{self.site.path}: {cause}")
        return frames(self.spec, seconds)

    def write(self, outcome: Outcome) -> Path:
        """Gives the station file's backup."""
        if outcome.picture is None:
            return self.site.write(outcome.changes)
        path, background = outcome.picture
        try:
            write_background(path, background, self.view)
            return self.site.write(outcome.changes)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
