"""Examines one device. This runs in a process of its own."""

import contextlib
import time
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from sorter.commissioning.device_light import picture_findings, spectrum_findings
from sorter.commissioning.device_sample import sample_of, timing_findings
from sorter.commissioning.findings import Finding
from sorter.commissioning.site import Site
from sorter.config import plugins
from sorter.core.errors import BadInputError
from sorter.devices.calibration import Calibration
from sorter.devices.device import Device, DeviceError, DeviceSpec, DeviceWarning
from sorter.devices.gauge import require_valid, scaled
from sorter.devices.opening import driver_of, on_trial
from sorter.sensing.scaling import covers

REPLUG = "check its cable and supply, and that no other program has it open"


@dataclass
class Examined:
    findings: list[Finding] = field(default_factory=list)
    range_nm: tuple[float, float] | None = None


def examine_device(site: Site, spec: DeviceSpec) -> Examined:
    found = Examined()
    try:
        by_file = driver_of(spec).by_file
        # As the daemon opens it, for the trigger's settings; then running free, for readings.
        for trigger in dict.fromkeys([spec.trigger, "free"]):
            with on_trial(replace(spec, trigger=trigger)) as device:
                if by_file:
                    found.findings.append(Finding(spec.name, "ok", "it waits for files"))
                elif trigger == "free":
                    _try_out(site, spec, device, found)
                found.findings += [_finding(spec.name, each) for each in device.doubts()]
    except DeviceError as error:
        found.findings.append(_finding(spec.name, error))
    except BadInputError as error:
        cause, _, remedy = str(error).rpartition("; ")
        found.findings.append(Finding(spec.name, "failed", cause or remedy, remedy))
    except OSError as error:
        found.findings.append(Finding(spec.name, "failed", f"it has gone: {error}", REPLUG))
    found.findings = list(dict.fromkeys(found.findings))
    return found


def examine_input(name: str, group: str, driver: str, *arguments: object) -> Examined:
    """An eye, a switch or an encoder that is wired to the PC."""
    try:
        with contextlib.closing(plugins.load(group, driver)(*arguments)) as wired:
            reads = ("off", "on")[wired.blocked()] if group == "eyes" else wired.count()
            return Examined([Finding(name, "ok", f"it reads {reads}")])
    except DeviceError as error:
        return Examined([_finding(name, error)])
    except (OSError, ValueError) as error:
        remedy = "check its options and its wire, and that this user may open it"
        return Examined([Finding(name, "failed", str(error), remedy)])


def examine_process(site: Site) -> Examined:
    """One after another, as they may share a link."""
    found = Examined()
    for entry in site.station.process:
        reads = ""
        try:
            sample = scaled(entry, entry.gauge(site.path.parent))
            reads = f"it reads {sample.value:g}"
            require_valid(entry, sample)
            found.findings.append(Finding(entry.name, "ok", reads))
        except (OSError, BadInputError) as error:
            text = f"{reads}, but {error}" if reads else str(error)
            remedy = "check that instrument, and its [[process]] table"
            found.findings.append(Finding(entry.name, "failed", text, remedy))
    return found


def _finding(name: str, error: DeviceError) -> Finding:
    minor = isinstance(error, DeviceWarning)
    return Finding(name, "warning" if minor else "failed", error.cause, error.remedy)


def _try_out(site: Site, spec: DeviceSpec, device: Device, found: Examined) -> None:
    key = next(key for key, each in site.station.sensors.items() if each.name == spec.station)
    findings, calibration = found.findings, Calibration(spec, device)
    if (bands := spec.scan.wavelengths_nm if spec.scan else device.wavelengths_nm) is not None:
        found.range_nm = low, high = float(min(bands)), float(max(bands))
        if spec.range_nm and not covers((low, high), np.array(spec.range_nm)):
            text = f"wrong range: it covers {low:.0f} to {high:.0f} nm, not {list(spec.range_nm)}"
            remedy = f"check that it is the right device, or correct {key}.range_nm"
            findings.append(Finding(spec.name, "failed", text, remedy))
    if calibration.response:
        findings.append(_references(site, spec, calibration.problem(time.time())))
    sample = sample_of(spec, device)
    if not sample.data:
        findings.append(Finding(spec.name, "failed", "it opens, but no readings come", REPLUG))
        return
    if any(each.state != "ok" for each in timing_findings(spec, key, sample)):
        # The other devices' processes may still have been starting.
        again = sample_of(spec, device)
        sample = again if again.data else sample
    findings += timing_findings(spec, key, sample)
    last = sample.data[-1]
    if spec.frame and not spec.frame.fits(last):
        text = f"its frames are {last.shape} of {last.dtype}, not {spec.frame.layout}"
        findings.append(Finding(spec.name, "failed", text, f"correct {key}'s size or format"))
    elif spec.view:
        findings += picture_findings(spec, key, site.line, sample.data)
    elif calibration.response:
        findings += spectrum_findings(spec, calibration.response, sample.data)


def _references(site: Site, spec: DeviceSpec, problem: str | None) -> Finding:
    if not problem:
        return Finding(spec.name, "ok", "its dark and white references hold")
    if site.station.plant.tile:
        return Finding(spec.name, "ok", f"{problem}, but the line takes its own")
    return Finding(spec.name, "failed", problem, "run `sorter commission reference`")
