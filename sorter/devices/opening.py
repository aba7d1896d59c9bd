"""Opens a device through its driver, or through that driver's emulation."""

from contextlib import closing

from msgspec.structs import replace

from sorter.config import plugins
from sorter.devices.device import Device, DeviceSpec

SIMULATED = "simulated"


def driver_of(spec: DeviceSpec) -> type[Device]:
    emulated = spec.simulator is not None and spec.driver != SIMULATED
    driver: type[Device] = plugins.load("emulations" if emulated else "devices", spec.driver)
    return driver


def open_device(spec: DeviceSpec) -> Device:
    return driver_of(spec)(spec)


def on_trial(spec: DeviceSpec) -> closing[Device]:
    """Outside the daemon. With no state folder, a watched folder counts no file as measured."""
    return closing(open_device(replace(spec, state="") if driver_of(spec).by_file else spec))
