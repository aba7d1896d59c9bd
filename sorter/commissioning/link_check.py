"""Examines the link to any kind of PLC. It only reads."""

import asyncio
import contextlib
import errno
from collections.abc import Iterator
from dataclasses import dataclass, field

from sorter.commissioning import serial_port
from sorter.commissioning.findings import Finding
from sorter.commissioning.link_measure import LINK, PATIENT_MS, Trips, judged, measure
from sorter.commissioning.link_reads import BUILT, STAGED, reads
from sorter.commissioning.plc_search import Setting, search
from sorter.commissioning.plc_status import RELOAD, program_finding, status_findings
from sorter.commissioning.probe import Heard, Probe, cause_of
from sorter.commissioning.site import Site
from sorter.config import plugins
from sorter.config.station import FRAME_LINK, Plc
from sorter.core.errors import BadInputError
from sorter.core.wire import STRAY_BYTES
from sorter.plc.requests import Request
from sorter.plc.status import Status

TRIES = 2


@dataclass
class Examined:
    findings: list[Finding] = field(default_factory=list)
    trips: list[Trips] = field(default_factory=list)

    def add(self, text: str, remedy: str) -> None:
        self.findings.append(Finding(LINK, "failed", text, remedy))


def probe_of(plc: Plc) -> Probe:
    probe: Probe = plugins.load("probes", plc.link)()
    return probe


def hindered(site: Site | None, plc: Plc) -> Finding | None:
    """Why the link must not or cannot be tried."""
    if site and site.station.bench:
        raise BadInputError(f"{site.path}: a station with [bench] has no PLC")
    if plc.link not in plugins.installed("probes"):
        text = f"the link {plc.link!r} cannot be tried"
        return Finding(LINK, "warning", text, "register a probe for it under `sorter.probes`")
    return serial_port.held(plc.port or "") if plc.serial else None


def lost(plc: Plc, error: OSError, probe: Probe) -> Finding:
    if plc.serial:
        return serial_port.unopened(plc.port or "", error, probe)
    place = f"{plc.host}:{plc.tcp_port}"
    if error.errno == errno.ECONNREFUSED:
        remedy = "check plc.tcp_port, that the PLC is in RUN, and that it has a connection to spare"
        return Finding(LINK, "failed", f"{place} refuses the connection", remedy)
    remedy = "check plc.host, the PLC's supply and cable, and that the PC is in its subnet"
    return Finding(LINK, "failed", f"no connection to {place} ({cause_of(error)})", remedy)


def examine_link(site: Site, seconds: float) -> Examined:
    """`seconds` is for timing it."""
    plc, found = site.station.plc, Examined()
    if hindrance := hindered(site, plc):
        return Examined([hindrance])

    async def examining() -> None:
        with contextlib.closing(probe := probe_of(plc)):
            try:
                await _examine(site, probe, seconds, found)
            except OSError as error:
                found.findings.append(lost(plc, error, probe))

    asyncio.run(examining())
    return found


async def _examine(site: Site, probe: Probe, seconds: float, found: Examined) -> None:
    station, plc, requests = site.station, site.station.plc, reads(site.station, site.line)
    await probe.open(plc)
    if plc.serial:
        found.findings += serial_port.adapter(plc.port or "", probe)
    first = next(iter(requests.values()))
    if plc.link == FRAME_LINK:
        return await _listen(plc, probe, first, found)
    heard = await _ask(plc, probe, first)
    if heard.words is None and not heard.refused:
        return await _why_silent(plc, probe, first, heard, found)
    found.findings.append(Finding(LINK, "ok", f"a reply at {Setting.of(plc).in_words(plc)}"))
    if plc.program == "sorter":
        built, staged = await _ask(plc, probe, BUILT), await _ask(plc, probe, STAGED)
        if heard.words is None or built.refused:
            return found.add("the PLC does not run the sorter's program: it lacks its map", RELOAD)
        if built.words:
            status = Status._make(heard.words)
            found.findings.append(
                program_finding(site.line, status, built.words, staged.words or [])
            )
    else:
        for key, request in list(requests.items()):
            if (heard := await _ask(plc, probe, request)).refused:
                found.add(heard.why.partition(": ")[0], f"check {key} against the PLC or module")
                del requests[key]
    if requests:
        found.trips = await measure(probe, station, list(requests.values()), seconds)
        found.findings += judged(station, found.trips)
    if plc.program == "sorter":
        found.findings += status_findings([h.words for h in found.trips[0].heard if h.words])
    return None


async def _ask(plc: Plc, probe: Probe, request: Request) -> Heard:
    patient = plc.model_copy(update={"timeout_ms": max(plc.timeout_ms, PATIENT_MS)})
    for _ in range(TRIES):
        heard = await probe.read(patient, request)
        if heard.words is not None or heard.refused:
            break
    return heard


async def _why_silent(
    plc: Plc, probe: Probe, request: Request, heard: Heard, found: Examined
) -> None:
    cause, _, remedy = heard.why.partition(": ")
    if heard.jammed:
        return found.add(cause, remedy)
    setting, strangers = await search(probe, plc, request)
    if setting == Setting.of(plc):
        return found.add(f"the PLC replies only at times ({cause})", remedy)
    if setting:
        return found.findings.extend(_misset(plc, setting))
    further = "`sorter commission find-plc` tries every address"
    if heard.stray > STRAY_BYTES:
        return found.add(f"only damaged replies come ({cause})", remedy)
    text = "the PLC is silent at its own and at all usual settings: in STOP, off or not connected"
    text += "; only the adapter's echo comes back" * heard.echoed
    text += "".join(f"; another device replies at {s.in_words(plc)}" for s in strangers[:1])
    wires = " and the cable, and try wires A and B the other way round" * plc.serial
    return found.add(text, f"switch it to RUN, check its supply{wires}; {further}")


async def _listen(plc: Plc, probe: Probe, request: Request, found: Examined) -> None:
    heard, own = await probe.read(plc, request), Setting.of(plc)
    if heard.words is not None:
        found.findings.append(Finding(LINK, "ok", f"trigger frames come at {own.in_words(plc)}"))
    elif not heard.stray:
        text = "the port opens, but serial frames have no reply and no trigger came, so the PLC "
        remedy = "with mailbox.trigger = 'number', feed items meanwhile; else run the bench test"
        found.findings.append(Finding(LINK, "warning", text + "is untried", remedy))
    elif (setting := (await search(probe, plc, request)).found) and setting != own:
        found.findings += _misset(plc, setting)
    else:
        found.add(heard.why, "check plc.baud, plc.parity, the wires and the PLC's rungs")


def _misset(plc: Plc, setting: Setting) -> Iterator[Finding]:
    for (_, key), value in setting.changes(plc).items():
        text = f"wrong {key}: the PLC has {value}, the station file {getattr(plc, str(key))}"
        remedy = f"set plc.{key} = {value!r}, as `sorter commission find-plc` offers to"
        yield Finding(LINK, "failed", text, remedy)
