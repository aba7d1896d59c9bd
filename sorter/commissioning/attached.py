"""Lists what each installed driver can find, and the serial ports."""

import os
from functools import partial
from typing import Any

from sorter.commissioning.apart import Job, Lost, run_apart
from sorter.commissioning.site import Site
from sorter.config import plugins
from sorter.devices.device import DeviceError
from sorter.devices.opening import SIMULATED

LIMIT_S = 30.0


def attached(site: Site | None, limit_s: float = LIMIT_S) -> dict[str, Any]:
    """A driver searches with the options of the station file's first device that names it."""
    specs = list(site.devices.values()) if site else []
    options = {spec.driver: spec.options for spec in reversed(specs)}
    folder = specs[0].folder if specs else "."
    jobs = {
        name: Job(partial(_found, name, options.get(name, {}), folder), limit_s)
        for name in plugins.installed("devices")
        if name != SIMULATED
    }
    drivers = {
        name: _problem(f"its search {found.why}", "replug its devices, and try again")
        if isinstance(found, Lost)
        else found
        for name, found in run_apart(jobs).items()
    }
    return {"drivers": drivers, "serial_ports": plugins.load("probes", "modbus-rtu")().ports()}


def _found(driver: str, options: dict[str, Any], folder: str) -> dict[str, Any]:
    os.chdir(folder)  # where the options' paths start; this is a process of its own
    try:
        return {"devices": plugins.load("devices", driver).attached(options)}
    except DeviceError as error:
        return _problem(error.cause, error.remedy)


def _problem(cause: str, remedy: str) -> dict[str, Any]:
    return {"devices": [], "cause": cause, "remedy": remedy}
