"""`sorter doctor`: every check of a line in one pass, past any failure. It changes nothing."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from sorter.commissioning import host_check
from sorter.commissioning.apart import Job, Lost, run_apart
from sorter.commissioning.broker_check import BROKER, REMEDY, broker_findings
from sorter.commissioning.device_check import (
    REPLUG,
    Examined,
    examine_device,
    examine_input,
    examine_process,
)
from sorter.commissioning.device_light import blur_findings
from sorter.commissioning.device_sample import longest_s
from sorter.commissioning.findings import Finding
from sorter.commissioning.link_check import examine_link
from sorter.commissioning.recipe_check import MEND, Ranges, recipe_findings
from sorter.commissioning.service_check import examine_service
from sorter.commissioning.site import Site
from sorter.config import installed
from sorter.config.camera import Camera
from sorter.config.station import StationFile
from sorter.config.writing import scrubber_of
from sorter.core.errors import BadInputError
from sorter.daemon.specs import device_specs
from sorter.devices.device import DeviceSpec

LINK_S = 0.3
OPEN_S = 20.0  # for a device to open and close, beyond the time for its readings


def examine(site: Site) -> Iterator[Finding]:
    scrub = scrubber_of(site.station).text  # a driver may repeat its options
    for each in _examine(site):
        yield each._replace(text=scrub(each.text), remedy=scrub(each.remedy))


def _examine(site: Site) -> Iterator[Finding]:
    """Link, devices and models take turns, so that none is timed under another's load."""
    station, specs, ranges_nm, told = site.station, list[DeviceSpec](), Ranges(), set[str]()
    yield from host_check.state_findings(site.state)
    priority = run_apart({"": Job(host_check.priority_finding, OPEN_S)})[""]
    yield from [priority] if isinstance(priority, Finding) else []
    line = installed.line_of(site.state) or installed.line_of(site.path)
    of_service, started = examine_service(line, site.path) if line else ([], False)
    yield from of_service
    for key, sensor in station.sensors.items():
        try:
            specs += device_specs(site.path, site.line, sensor, site.state)
        except BadInputError as error:
            told.update(error.mistakes)
            yield from (Finding(sensor.name, "failed", each, MEND) for each in error.mistakes)
        if isinstance(sensor, Camera) and not station.bench:
            yield from blur_findings(sensor, key, site.line)
    with host_check.claimed(site, started) as holder:
        if not holder:
            yield from [] if station.bench else examine_link(site, LINK_S).findings
            yield from _devices(site, specs, ranges_nm)
        else:
            os.nice(19)  # the line's items go first
            yield from host_check.daemon_findings(site.state, holder)
    if station.mqtt:
        found = run_apart({"": Job(partial(broker_findings, station.mqtt), OPEN_S)})[""]
        if isinstance(found, Lost):
            found = [Finding(BROKER, "failed", f"the attempt to connect {found.why}", REMEDY)]
        yield from found if isinstance(found, list) else []
    if holder and station.inference.gpu:
        text = "the models were not tried, as the running line has the GPU"
        yield Finding("recipe", "warning", text, host_check.STOP_IT)
        return
    yield from (each for each in recipe_findings(site, ranges_nm) if each.text not in told)


def _devices(site: Site, specs: list[DeviceSpec], ranges_nm: Ranges) -> Iterator[Finding]:
    jobs = {s.name: Job(partial(examine_device, site, s), OPEN_S + 2 * longest_s(s)) for s in specs}
    jobs |= {each[0]: Job(partial(examine_input, *each), OPEN_S) for each in _inputs(site.station)}
    jobs["process inputs"] = Job(
        partial(examine_process, site), OPEN_S + 5 * len(site.station.process)
    )
    stations = {spec.name: spec.station for spec in specs}
    for name, found in run_apart(jobs).items():
        if isinstance(found, Lost):
            remedy = "switch it off and on; " * found.hung + REPLUG
            yield Finding(name, "failed", f"its driver {found.why}", remedy)
        elif isinstance(found, Examined):
            yield from found.findings
            if found.range_nm:
                ranges_nm[stations[name], name] = found.range_nm


def _inputs(station: StationFile) -> Iterator[tuple[Any, ...]]:
    """Those wired to the PC: each one's name, its group of entry points, its driver and options."""
    mailbox, bench, soft = station.mailbox, station.bench, station.soft_plc
    if station.plc.program == "mailbox" and mailbox.trigger == "eye":
        yield "mailbox.eye", "eyes", mailbox.eye_driver, mailbox.eye_options
    if bench and bench.trigger == "switch":
        yield "bench.switch", "eyes", bench.switch_driver, bench.switch_options
    for key, wired in soft.pc_inputs.items() if soft else ():
        if soft and wired is soft.encoder:
            quadrature = station.belt.counting == "quadrature"
            yield key, "encoders", wired.driver, wired.options, quadrature
        else:
            yield key, "eyes", wired.driver, wired.options
