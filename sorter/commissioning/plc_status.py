"""What the shipped program's status and geometry show."""

from collections.abc import Iterator

from sorter.commissioning.findings import Finding
from sorter.commissioning.link_measure import LINK
from sorter.core.alarms import ALARMS, Alarm
from sorter.core.events import PlcFlag
from sorter.core.line import Line
from sorter.plc import registers as reg
from sorter.plc.geometry import Geometry
from sorter.plc.status import Status

PLC = "PLC"
RELOAD = "write the program with `sorter commission plc-program`, and download it to the PLC"
FLAGS = {
    PlcFlag.TOO_FAST: Alarm.TOO_FAST,
    PlcFlag.EYE_BLOCKED: Alarm.EYE_BLOCKED,
    PlcFlag.LOW_AIR: Alarm.LOW_AIR,
}


def program_finding(line: Line, status: Status, built: list[int], staged: list[int]) -> Finding:
    """`built` begins the geometry in use, and `staged` the one that a PC last wrote."""
    if why := status.why_foreign:
        return Finding(PLC, "failed", why, RELOAD)
    wanted, other = (
        Geometry.of(line).words()[: len(built)],
        "its program was built for other wiring",
    )
    if status.version & PlcFlag.CONFIGURED:
        pairs = zip(reg.BUILT_FIELDS, built, wanted, strict=True)
        if differ := [f"{f.name} is {has}, not {needs}" for f, has, needs in pairs if has != needs]:
            return Finding(PLC, "failed", f"{other}: {'; '.join(differ)}", RELOAD)
        return Finding(PLC, "ok", f"protocol {reg.VERSION}, built for this wiring")
    if status.echo and staged == wanted:  # a PC has commanded it since it started
        return Finding(PLC, "failed", f"{other}: it has refused this line's geometry", RELOAD)
    text = "it has no geometry yet, so its wiring shows at the first run"
    return Finding(PLC, "ok", f"protocol {reg.VERSION}; {text}")


def status_findings(replies: list[list[int]]) -> Iterator[Finding]:
    """From statuses that were read over some tenths of a second."""
    seen = [Status._make(words) for words in replies]
    if len(seen) < 2 or seen[-1].why_foreign:
        return
    if len({status.clock for status in seen}) == 1:
        text = "it replies, but its clock stands still: it is in STOP"
        yield Finding(PLC, "failed", text, "switch it to RUN")
    if len({status.boot for status in seen}) > 1:
        row = ALARMS[Alarm.PLC_RESTARTED]
        yield Finding(PLC, "failed", row.cause, row.remedy)
    elif len({status.echo for status in seen}) > 1:
        remedy = "stop it; if it is this line's daemon, give doctor its --state"
        yield Finding(LINK, "failed", "another master is commanding the PLC", remedy)
    for flag, alarm in FLAGS.items():
        if seen[-1].version & flag:
            yield Finding(PLC, "failed", ALARMS[alarm].cause, ALARMS[alarm].remedy)
