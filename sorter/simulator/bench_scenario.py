"""Puts a station with no belt, the user's data and models, and the options together as one run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sorter.config.camera import Camera
from sorter.config.presets import PRESETS, locate
from sorter.config.process import ProcessInput
from sorter.config.spectrometer import Spectrometer
from sorter.config.station import StationFile, limits_reference_age
from sorter.config.station_reader import read_station
from sorter.daemon.setup import Setup
from sorter.inference.binding import bind
from sorter.simulator.cabinet import PythonCabinet
from sorter.simulator.devices import each_station, for_data, simulated
from sorter.simulator.scenario import Scenario, stock_for, taking_over, with_models

INBOX = "inbox"  # these three are in the run's own folder
LOG = "process.csv"
EDGES = "edges"
HURRIED_S = 0.05
REFERENCES_S = 3.0  # for a dark and a white
CHANGE_S = 0.4  # that a timer leaves for the next specimen to be put in place


def has_bench(config: str) -> bool:
    return read_station(locate(config)).bench is not None


def specimens_in(scenario: Scenario, seconds: float, pace_s: float) -> int:
    """About how many a run of that length has."""
    bench = scenario.setup.station.bench
    assert bench
    seconds -= REFERENCES_S * any(map(limits_reference_age, scenario.setup.station.spectrometers))
    pressed_s = max(bench.lasts_ms / 1000 + 2 * HURRIED_S, pace_s)
    own_s = {"timer": bench.every_s, "switch": pressed_s, "file": pace_s}
    return max(round(seconds / own_s[bench.trigger]), 1)


def prepare_bench(
    config: str,
    *,
    items: int,
    data: Sequence[Path] = (),
    models: Sequence[Path] = (),
    seed: int = 0,
    emulate: bool = False,
    state: Path | None = None,
    say: Callable[[str], None] = lambda text: None,
) -> Scenario:
    path = locate(config)
    station = _hurried(path, read_station(path), emulate, say)
    station, recipe, opened = with_models(path, station, bool(data), models, say)
    names = [each.name for each in station.process]
    if PRESETS in path.parents:  # it gains those that the user's model takes
        names += [name for model in opened.values() for name in model.card.process]
    station = station.model_copy(update={"process": [*map(_logged, dict.fromkeys(names))]})
    plan = bind(path.parent / station.recipe, recipe, station, opened)
    setup = Setup(path, station, recipe, opened, plan)
    setup.require_possible()
    setup = taking_over(setup, state, say)
    stock = stock_for(setup, data, seed, say)
    setup = replace(setup, station=for_data(station, stock))
    return Scenario(setup, stock, items, frozenset(), seed, "none", PythonCabinet, {}, recipe)


def _hurried(
    path: Path, station: StationFile, emulate: bool, say: Callable[[str], None]
) -> StationFile:
    assert station.bench
    if station.bench.trigger == "file":
        return each_station(station, partial(_watching, path.absolute().parent))
    every_s = station.bench.lasts_ms / 1000 + CHANGE_S
    bench = station.bench.model_copy(update={"every_s": every_s, "switch_driver": "simulated"})
    return simulated(station.model_copy(update={"bench": bench}), emulate, say)


def _watching(folder: Path, sensor: Camera | Spectrometer) -> dict[str, Any]:
    """The real driver. It polls, which the plain install can do."""
    options = {"path": INBOX, "poll_s": HURRIED_S, "settle_s": HURRIED_S}
    ours: dict[str, Any] = {"driver": "folder", "options": options, "devices": []}
    if isinstance(sensor, Camera) and sensor.background:
        ours["background"] = str(folder / sensor.background)
    return ours


def _logged(name: str) -> ProcessInput:
    """It takes the data's values as they are, whatever its own source, scale and range."""
    options = {"path": LOG, "column": name}
    return ProcessInput(name=name, driver="csv", options=options, every_s=HURRIED_S, max_age_s=600)
