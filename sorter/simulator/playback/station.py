"""The station that a recording is played on: the trace's own, naming no file and no device."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sorter.config.camera import Camera
from sorter.config.geometry import line_of
from sorter.config.records import Records
from sorter.config.spectrometer import LineCamera, Spectrometer
from sorter.config.station import Inference, StationFile
from sorter.core.line import Line
from sorter.core.rules import Plan
from sorter.devices.opening import SIMULATED
from sorter.simulator.devices import each_station

RECIPE_FILE = "recipe.toml"


def unplugged(station: StationFile) -> StationFile:
    """Nor may a trace say what is deleted from a state folder, ask for a GPU, or name a broker."""
    by_file = station.bench and station.bench.trigger == "file"

    def update(sensor: Camera | Spectrometer) -> dict[str, Any]:
        both: dict[str, Any] = {} if by_file else {"options": {}}
        if isinstance(sensor, Camera):
            both["background"] = None
        devices = [each.model_copy(update=both | {"simulator": None}) for each in sensor.devices]
        own = both | {"devices": devices} | ({} if by_file else {"driver": SIMULATED})
        if isinstance(sensor, LineCamera) and isinstance(sensor.wavelengths, str):
            low, high = sensor.range_nm  # each recorded spectrum brings its own
            own["wavelengths"] = np.linspace(low, high, sensor.bands).tolist()
        return own

    records = Records(shifts=station.records.shifts)
    ours = {"recipe": RECIPE_FILE, "records": records, "inference": Inference(), "mqtt": None}
    return each_station(station, update).model_copy(update=ours)


def on_pc_of(
    station: StationFile, path: Path, own: StationFile, say: Callable[[str], None]
) -> StationFile:
    """With what another station file says that a recording has not already settled."""
    ours, theirs = line_of(own), line_of(station)
    if keys := [k for k in Line.__struct_fields__ if getattr(ours, k) != getattr(theirs, k)]:
        say(f"The recording's geometry is used. That of {path} differs in: {', '.join(keys)}.")
    records = own.records.model_copy(update={"raw_frames": False})
    update = {"recipe": own.recipe, "records": records, "inference": own.inference}
    return station.model_copy(update=update | {"mqtt": own.mqtt})


def unrecorded(recorded: Plan, plan: Plan) -> Iterator[str]:
    """What a recipe needs of every item, and the recording's did not take."""
    for station, views in plan.views.items():
        if station not in recorded.views:
            if station not in plan.optional:
                yield f"readings of station {station!r}"
        elif views not in (1, recorded.views[station]):
            yield f"series of {views} views by station {station!r}"
        elif plan.whole(station) > recorded.whole(station):
            yield f"whole pictures, or each pixel's spectrum, of station {station!r}"
        for colour in set(plan.colours(station)) - set(recorded.colours(station)):
            yield f"share of the colour {colour.name!r}, as this recipe defines it"
    read = {name for use in recorded.models for name in use.process}
    for name in sorted({name for use in plan.models for name in use.process} - read):
        yield f"values of the process input {name!r}"
