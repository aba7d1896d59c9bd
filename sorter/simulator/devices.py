"""Puts simulated or emulated devices in the place of a station file's own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sorter.config import plugins
from sorter.config.camera import Camera
from sorter.config.spectrometer import LineCamera, Spectrometer
from sorter.config.station import STATION_TABLES, StationFile
from sorter.config.wiring import without_pc_inputs
from sorter.core.errors import BadInputError
from sorter.core.formats import FORMATS
from sorter.devices.device import DeviceError
from sorter.devices.opening import SIMULATED
from sorter.simulator.rendered import BELT_RGB
from sorter.simulator.stock import Stock

UNWIRED = "-"  # in place of the simulator's socket, until there is one
HEADROOM = 1.25  # of the white tile over the data's highest value
FOOTROOM = 0.125  # of the data's range: its lowest value stays well above the belt
FEWEST_PX = 12  # across the smallest item


def each_station(
    station: StationFile, update: Callable[[Camera | Spectrometer], dict[str, Any]]
) -> StationFile:
    tables = {
        table: [each.model_copy(update=update(each)) for each in getattr(station, table)]
        for table in STATION_TABLES
    }
    return station.model_copy(update=tables)


def simulated(station: StationFile, emulate: bool, say: Callable[[str], None]) -> StationFile:
    """Over a belt of a colour that no photo has, and in an even, white light."""
    emulations = plugins.installed("emulations") if emulate else []

    def update(sensor: Camera | Spectrometer) -> dict[str, Any]:
        if emulate and sensor.driver not in emulations:
            say(f"Driver {sensor.driver} has no emulation, so station {sensor.name} is simulated.")
        elif emulate:
            try:
                plugins.load("emulations", sensor.driver)
            except DeviceError as error:
                raise BadInputError(f"station {sensor.name}: {error}") from None
        ours: dict[str, Any] = {"options": {}}
        if isinstance(sensor, Camera):
            ours |= dict.fromkeys(("background", "white_balance", "contrast"))
        served = sensor.served(station.lanes).values()
        devices = [device.model_copy(update=ours | {"simulator": UNWIRED}) for device in served]
        if isinstance(sensor, Camera):
            whole = any(sensor.belt_slips(""))  # at a bench, its picture is the item
            ours |= {"belt_rgb": None if whole else list(BELT_RGB), "contrast": 12}
            if station.bench and sensor.trigger != "software":
                ours["trigger"] = "free"
        driver = sensor.driver if sensor.driver in emulations else SIMULATED
        return ours | {"driver": driver, "devices": devices}

    return each_station(without_pc_inputs(station), update)


def with_sockets(station: StationFile, sockets: dict[str, Path]) -> StationFile:
    """`sockets` are the simulator's, by device."""

    def update(sensor: Camera | Spectrometer) -> dict[str, Any]:
        devices = [
            device.model_copy(update={"simulator": str(sockets.get(name, UNWIRED))})
            for name, device in sensor.served(station.lanes).items()
        ]
        return {"devices": devices}

    return each_station(station, update)


def with_range(station: StationFile, *range_nm: float) -> StationFile:
    return each_station(
        station, lambda each: {} if isinstance(each, Camera) else {"range_nm": list(range_nm)}
    )


def for_data(station: StationFile, stock: Stock) -> StationFile:
    """Instruments take the data's wavelengths, and references on either side of all its values."""
    if "spectrum" not in stock.supplies:
        return station
    data = stock.supplies["spectrum"].data
    assert data.wavelengths_nm is not None and data.spectra is not None
    wavelengths = data.wavelengths_nm.tolist()
    least, most = float(np.min(data.spectra)), max(float(np.max(data.spectra)), 1e-6)
    dark = float(f"{min(least - FOOTROOM * (most - least), 0):.2g}")
    white = float(f"{dark + HEADROOM * (most - dark):.2g}")

    def update(sensor: Camera | Spectrometer) -> dict[str, Any]:
        if isinstance(sensor, Camera):
            return {}
        own = {"white_reflectance": white, "dark_reflectance": dark, "absorbance": False}
        found: dict[str, Any] = {"references": sensor.references.model_copy(update=own)}
        found["range_nm"] = [wavelengths[0], wavelengths[-1]]
        if isinstance(sensor, LineCamera):
            found |= _frame_for(sensor, wavelengths, station.items.min_length_mm)
            found |= {"belt_reflectance": [0.03, 0.05], "glare_above": 1.5}
        return found

    return each_station(station, update)


def _frame_for(camera: LineCamera, wavelengths: list[float], item_mm: float) -> dict[str, Any]:
    """A row for each of the data's bands. With more rows it has fewer columns, to keep its pace."""
    binned = min(len(wavelengths) / camera.bands, item_mm / FEWEST_PX / camera.mm_per_px)
    width_px = max(int(camera.width_px / binned) & ~3, 8) if binned > 1 else camera.width_px
    return {
        "wavelengths": wavelengths,
        "bands": len(wavelengths),
        "width_px": width_px,
        "mm_per_px": camera.mm_per_px * (camera.width_px / width_px),
        # A packed format stays, so that its unpacking is a part of the run.
        "pixel_format": camera.pixel_format if FORMATS[camera.pixel_format].packing else "Mono16",
    }
