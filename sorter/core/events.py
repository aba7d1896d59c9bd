"""Everything that the core can be told. Each event carries the time at which it was handed in."""

from enum import IntFlag
from typing import Annotated

from msgspec import Meta, Struct

from sorter.core.alarms import Alarm
from sorter.core.commands import Shade
from sorter.core.line import TAGS
from sorter.core.modes import Wish
from sorter.core.outputs import Output
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.rules import Plan
from sorter.core.units import MS, HostNs, Mm

TICK_NS = 100 * MS  # between two `Tick`s

Tag = Annotated[int, Meta(ge=0, lt=TAGS)]  # checked as a trace is read


class PlcFlag(IntFlag):
    CONFIGURED = 1
    PERMIT = 2
    BELT_EMPTY = 4
    REGISTER_FULL = 8
    TOO_FAST = 16
    EYE_BLOCKED = 32
    LOW_AIR = 64
    UNSTEADY = 128


class Entry(Struct, frozen=True, tag=True, gc=False):
    """One thing that the PLC has to say about one item."""

    lane: int
    tag: Tag


class Born(Entry, frozen=True):
    edges_mm: tuple[Mm, Mm] | None  # None when the news is too old to place
    too_long: bool = False  # the eye was still blocked; a `Tail` follows


class Tail(Entry, frozen=True):
    trail_mm: Mm


class Reported(Entry, frozen=True):
    exit: int | None  # None when the PLC cannot tell
    reason: Reason | None = None
    confirmed: bool = False  # an eye saw it in that exit's chute


class Timed(Struct, frozen=True, tag=True, gc=False):
    now: HostNs


class Tick(Timed, frozen=True):
    pass


class PlcPolled(Timed, frozen=True):
    sampled_ns: HostNs
    belt_mm: Mm
    flags: int
    entries: tuple[Born | Tail | Reported, ...] = ()
    drained: bool = True  # the PLC had nothing more to say
    lost: int = 0  # entries that overflowed since the last poll
    delivered: tuple[tuple[int, int], ...] = ()  # (lane, tag) of verdicts that the PLC has read
    full_bins: int = 0  # a bit for each exit


class PlcRestarted(Timed, frozen=True):
    pass


class Resumed(Timed, frozen=True):
    """What the journal holds of the run before this one."""

    heard_ns: HostNs  # when that run last recorded an item
    boot: int | None
    recorded: tuple[tuple[int, int], ...]  # (lane, tag) of its last items whose end is known


class LinkChanged(Timed, frozen=True):
    up: bool
    detail: str = ""
    boot: int | None = None  # the PLC's boot count
    new_boot: bool = False  # it had taken no command, so it is new whatever that count says


class Triggered(Timed, frozen=True):
    """An item known only by time: from a mailbox link, or at a station with no belt.

    At a station, the span is when to look. From a mailbox, it holds the moment at which the
    leading edge passed the eye.
    """

    lane: int
    tag: int
    start_ns: HostNs
    end_ns: HostNs
    deadline_ns: HostNs
    answer: bool = False  # whether a PLC waits for the verdict
    length_mm: Mm | None = None
    source: str = ""  # the file that is the item


class Posted(Timed, frozen=True):
    """A mailbox link is done with a verdict."""

    lane: int
    tag: int
    failure: Reason | None = None  # why it cannot be said to have been sent in time


class ReadingDone(Timed, frozen=True):
    item: int
    station: str
    attempt: int
    result: Reading | None
    reason: Reason = Reason.NO_READING


class Inferred(Timed, frozen=True):
    item: int
    job: int
    output: Output | None
    reason: Reason = Reason.MODEL_FAILED


class Gauged(Timed, frozen=True):
    """A process input's latest value, or why there is none."""

    name: str
    value: float | None
    good_until_ns: HostNs = 0
    why: str = ""


class PartChanged(Timed, frozen=True):
    """A device, the inference process or the journal came up or went down."""

    part: str
    up: bool
    detail: str = ""


class ReferenceState(Timed, frozen=True):
    """From a device that needs references, at its start and at each change."""

    device: str
    problem: str  # why its spectra are refused, if they are
    due: tuple[Shade, ...]
    has_shutter: bool
    takes_ns: int  # to read a reference
    wait_ns: int  # until the last of those readings has arrived
    warning: str = ""


class ReferenceTaken(Timed, frozen=True):
    device: str
    why: str = ""  # it was refused


class ReferenceAsked(Timed, frozen=True):
    shades: tuple[Shade, ...]


class JournalBehind(Timed, frozen=True):
    """Sent when either of these changes."""

    far: bool  # records waiting for it fill much of the room that they have
    dropped: int


class Warned(Timed, frozen=True):
    """Of trouble that the core cannot see for itself. With no `why`, it is over."""

    alarm: Alarm
    why: str = ""
    passing: bool = False  # it has no end of its own
    subject: str = ""


class LotChanged(Timed, frozen=True):
    lot: int
    ordinary: bool = True  # its items are the day's product, not a batch or a rerun


class RecipeChanged(Timed, frozen=True):
    plan: Plan


class OperatorAsked(Timed, frozen=True):
    wish: Wish


class ShutdownAsked(Timed, frozen=True):
    final: bool = False  # no more events follow, so close every record


Event = (
    Tick
    | PlcPolled
    | PlcRestarted
    | Resumed
    | LinkChanged
    | Triggered
    | Posted
    | ReadingDone
    | Inferred
    | Gauged
    | PartChanged
    | ReferenceState
    | ReferenceTaken
    | ReferenceAsked
    | JournalBehind
    | Warned
    | LotChanged
    | RecipeChanged
    | OperatorAsked
    | ShutdownAsked
)
