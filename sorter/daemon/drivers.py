"""Checks each station of a station file against what its driver can do."""

from collections.abc import Iterator

import msgspec

from sorter.config import plugins
from sorter.config.camera import Camera
from sorter.config.secrecy import masked, without_secrets
from sorter.config.spectrometer import LineCamera
from sorter.config.station import StationFile
from sorter.config.toml_file import one_of
from sorter.core.errors import Slip
from sorter.devices.device import Device


def driver_slips(station: StationFile) -> Iterator[Slip]:
    by_file = bool(station.bench and station.bench.trigger == "file")
    for key, sensor in station.sensors.items():
        driver: type[Device] = plugins.load("devices", sensor.driver)
        kind = "camera" if isinstance(sensor, Camera) else "spectrometer"
        kind = "line_camera" if isinstance(sensor, LineCamera) else kind
        if kind not in driver.kinds:
            tables = " and ".join(f"[[{each}s]]" for each in driver.kinds)
            yield f"{key}.driver", sensor.driver, f"serves only {tables}"
        elif isinstance(sensor, Camera) and sensor.trigger not in driver.triggers:
            yield f"{key}.trigger", sensor.trigger, f"with this driver, {one_of(driver.triggers)}"
        if driver.by_file != by_file:
            allowed = "a watched folder goes with bench.trigger = 'file', and nothing else does"
            yield f"{key}.driver", sensor.driver, allowed
        for number, device in enumerate(sensor.served(station.lanes).values(), 1):
            if device.simulator:
                continue  # its emulation has options of its own
            options = sensor.options | device.options
            try:
                msgspec.convert(options, driver.takes)
            except msgspec.ValidationError as error:
                where = f"{key}.devices[{number}]" if device.options else key
                known = ", ".join(driver.takes.__struct_fields__) or "none"
                why = str(error).replace("$.", "").replace("Object ", "")
                allowed = f"{without_secrets(why, options)}; this driver's options: {known}"
                yield f"{where}.options", masked(options), allowed
                break
