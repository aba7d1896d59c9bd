"""Everything that a line needs to start, read and checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sorter.config.camera import Camera
from sorter.config.geometry import line_of
from sorter.config.limits import impossibilities
from sorter.config.presets import locate
from sorter.config.recipe import Recipe, read_recipe
from sorter.config.station import StationFile
from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError, mistake
from sorter.core.events import TICK_NS
from sorter.core.judge import DO_WITHOUT_NS
from sorter.core.line import Line
from sorter.core.rules import ModelUse, Plan
from sorter.core.units import MS
from sorter.daemon.drivers import driver_slips
from sorter.daemon.recipe_limits import recipe_slips
from sorter.daemon.room import MAX_LINE_MEMORY_BYTES, beyond_memory
from sorter.daemon.specs import device_specs
from sorter.devices.device import DeviceSpec
from sorter.inference.binding import bind, open_models
from sorter.inference.model import Model
from sorter.inference.parts import tile_grid
from sorter.inference.substitution import substituted
from sorter.sensing.background import limits_of
from sorter.sensing.scans import MAX_SPECTRA


@dataclass(frozen=True)
class Setup:
    path: Path
    station: StationFile
    recipe: Recipe
    models: dict[str, Model]
    plan: Plan
    state: Path = Path()
    own_refused: str = ""  # why the station file's recipe could not be used in place of this one

    @cached_property
    def line(self) -> Line:
        return line_of(self.station)

    @cached_property
    def bare_ms(self) -> dict[str, float]:
        """By model, for one view of one item."""
        return {use.name: self._bare_ms(use) for use in self.plan.models if use.output == use.name}

    @property
    def item_ms(self) -> float:
        return sum(self.bare_ms[use.name] for use in self.plan.models)

    def _bare_ms(self, use: ModelUse) -> float:
        model, sensor = self.models[use.name], self.station.stations[use.stations[0]]
        if use.tile_px and isinstance(sensor, Camera):
            tiles = tile_grid(sensor.height_px, sensor.width_px, use.tile_px)
            return model.bare_ms(20) * math.prod(tiles)
        return model.bare_ms(20, rows=MAX_SPECTRA) if use.pixels else model.bare_ms(20)

    @property
    def station_model_ms(self) -> dict[str, float]:
        """With the time that an optional station loses, by being given up before the deadline."""
        early_ms = (DO_WITHOUT_NS + TICK_NS * (self.station.plc.program == "mailbox")) / MS
        return {
            name: sum(self.bare_ms[use.name] for use in self.plan.models if name in use.stations)
            + early_ms * (name in self.plan.optional)
            for name in self.plan.stations
        }

    @cached_property
    def devices(self) -> list[DeviceSpec]:
        """Those that the recipe looks at."""
        sensors = [self.station.stations[name] for name in self.plan.stations]
        return [
            spec
            for sensor in sensors
            for spec in device_specs(self.path, self.line, sensor, self.state)
        ]

    @property
    def own_recipe(self) -> Path:
        """The one that the station file names, which need not be this one."""
        return self.path.parent / self.station.recipe

    def require_possible(self) -> None:
        problems = impossibilities(self.path, self.station, self.station_model_ms)
        problems += [mistake(self.path, *slip) for slip in driver_slips(self.station)]
        slips = recipe_slips(self.recipe, self.station, self.line, self.bare_ms)
        problems += [mistake(self.station.recipe, *slip) for slip in slips]
        if problems:
            raise BadInputError(*problems)
        for why in beyond_memory(self, MAX_LINE_MEMORY_BYTES, "the limit for a line is"):
            raise BadInputError(f"{self.path}: {why}")
        for spec in self.devices:  # reads the files that they name
            if spec.view and spec.view.background:
                limits_of(spec.view)

    def require_simulator_for_simulated(self) -> None:
        """Or a daemon could drive a real PLC and never see an item."""
        loose = {s.station for s in self.devices if s.driver == "simulated" and not s.simulator}
        allowed = "name a real driver, or try the line with `sorter simulate --realtime`"
        keys = [key for key, sensor in self.station.sensors.items() if sensor.name in loose]
        if keys:
            raise BadInputError(
                *(mistake(self.path, f"{k}.driver", "simulated", allowed) for k in keys)
            )


def with_recipe(
    path: Path, station: StationFile, recipe_path: Path, in_place: Sequence[str] = ()
) -> Setup:
    """`in_place` are models, each FILE or NAME=FILE, that replace the recipe's own."""
    recipe, _ = substituted(read_recipe(recipe_path), station, in_place)
    models = open_models(recipe_path, recipe, station, station.inference.gpu)
    return Setup(path, station, recipe, models, bind(recipe_path, recipe, station, models))


def load(config: str) -> Setup:
    path = locate(config)
    station = read_station(path)
    try:
        return with_recipe(path, station, path.parent / station.recipe)
    except BadInputError as error:
        raise BadInputError(*error.mistakes, *impossibilities(path, station, {})) from None
