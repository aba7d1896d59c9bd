"""What the controller publishes: one record for each item, gap, alarm and change of mode."""

from enum import StrEnum

from msgspec import Struct

from sorter.core.alarms import Alarm
from sorter.core.modes import Mode
from sorter.core.outputs import Output
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.units import HostNs, Mm


class Result(StrEnum):
    """The most that can truthfully be said of an item's end."""

    LEFT = "left"  # a confirming eye saw it in the exit's chute
    FIRED = "fired"  # the PLC fired the exit's jet at it
    PASSED = "passed"  # the PLC fired nothing, so it rode to the belt end
    UNKNOWN = "unknown"
    SENT = "sent"  # a mailbox link was given the verdict
    MEASURED = "measured"  # nothing was asked to act on the verdict


class ItemRecord(Struct, frozen=True, tag=True, kw_only=True, gc=False):
    now: HostNs
    item: int  # counts from 1 in each journal
    lane: int  # counts from 1
    tag: int
    boot: int | None  # of the PLC that gave the tag
    seen_ns: HostNs
    length_mm: Mm | None
    recipe: str  # digests
    models: dict[str, str]
    readings: dict[str, Reading]
    outputs: dict[str, Output]
    grade: str | None
    rule: str | None
    ordered: str | None  # the exit that this run chose
    result: Result
    exit: str | None  # the exit that the PLC reported
    reason: Reason | None
    latency_ms: dict[str, float]  # by station
    link_wait_ms: dict[str, float]  # for the tag and for the verdict
    lot: int = 0  # its number in the journal; 0 outside any lot
    reject: bool = False  # its grade is not good product
    source: str = ""  # the file that was the item
    lacking: dict[str, Reason] = {}  # stations that its recipe let it be judged without, and why
    process: dict[str, float] = {}  # the process inputs that its models were given
    spare_ms: float | None = None  # from its verdict until its deadline


class GapRecord(Struct, frozen=True, tag=True, gc=False):
    """Items that passed the eye in this span may have no record, and their exits are unknown."""

    now: HostNs
    from_ns: HostNs
    reason: Reason


class AlarmRecord(Struct, frozen=True, tag=True, gc=False):
    now: HostNs
    alarm: Alarm
    subject: str
    active: bool
    detail: str


class ModeRecord(Struct, frozen=True, tag=True, gc=False):
    now: HostNs
    mode: Mode


Record = ItemRecord | GapRecord | AlarmRecord | ModeRecord
