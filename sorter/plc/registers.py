"""The register map: its one definition. Addresses count holding registers from zero."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

from sorter.core.line import MAX_EXITS, SPEED_MS, TAG_BITS, TAGS
from sorter.core.wire import MAX_REGISTERS, STATUS_WORDS

VERSION = 1
COUNT_BITS = 30  # so that a PLC can add to a count without overflow


class Field(NamedTuple):
    name: str
    meaning: str


class Block(NamedTuple):
    address: int
    fields: tuple[Field, ...]


COMMAND = Block(
    0,
    (
        Field("boot", "The boot count that this command is meant for. Any other is ignored."),
        Field("sequence", "A new number makes a command and a heartbeat. A daemon skips 0."),
        Field("acknowledge", "The stream position up to which the PC has read."),
        Field(
            "control",
            "Bit 15: feeder permit. Bit 14: apply geometry. Bit 13: alarm lamp. "
            "Bit 12: shutter. Bit 11: tile. Low byte: verdict words.",
        ),
    ),
)
# A PLC program is made for these, and refuses a geometry that differs in any of them.
BUILT_FIELDS = (
    Field("lanes", "Lanes in use."),
    Field("jets", "Jets in each lane."),
    Field("failsafe", "The exit that a new item is bound for; 0 is the belt end."),
    Field("slots", "A power of two. Each lane holds one item fewer."),
    Field("counting", "0 quadrature encoder, 1 single pulses, 2 cups, 3 fixed speed."),
    Field("fitted", "Bits 0 to 4: air switch, second eye, camera trigger, shutter, tile."),
    Field("following", "Bit n: the blast of exit n ends by position, not by time."),
    Field("chutes", "Bit n: exit n has a confirming eye."),
    Field("bins", "Bit n: exit n has a level switch."),
)
LINE_FIELDS = (
    *BUILT_FIELDS,
    Field("commit", "Ticks from a leading edge until its verdict is refused."),
    Field("longest", "Ticks: a longer item is announced as too long."),
    Field("jam", "Ticks: an eye that is blocked for longer is jammed."),
    Field("merge", "Ticks: a gap no longer than this does not end an item."),
    Field("ignore", "Ticks: a blip of fewer is no item."),
    Field("back", "Ticks: a belt that runs further backwards restarts the tracking."),
    Field("slowest", f"Ticks in {SPEED_MS} ms, below which a blast's effect is unknown."),
    Field("fastest", f"Ticks in {SPEED_MS} ms, above which blasts are withheld."),
    Field("heartbeat", "Milliseconds without a command until the permit drops."),
    Field("eye_lag", "Eighths of a millisecond by which edges are seen late."),
    Field("advance", "Eighths of a millisecond by which everything queued is done early."),
    Field("horizon", "Ticks short of its jet at which an item's blast is queued."),
    Field("margin", "Ticks: a blast that is due sooner than this is too late to queue."),
    Field("cup", "Milliseconds without a cup, after which the chain has stopped."),
    Field("settle", f"Periods of {SPEED_MS} ms for which blasts are withheld after a stop."),
    Field("second_eye", "Ticks from the eye to the second eye."),
    Field("window", "Ticks by which the second eye may correct an item's place."),
    Field("trigger", "Ticks from a leading edge until the camera is triggered."),
    Field("confirm_from", "Milliseconds from a blast until its item can be at the confirming eye."),
    Field("confirm_until", "Milliseconds from a blast until it must have been there."),
)
JET_FIELDS = (
    Field("offset", "Ticks from the eye."),
    Field("extra", "Eighths of a millisecond, signed: this jet's earliness beyond `advance`."),
    Field("pulse", "Milliseconds of air; for a blast that ends by position, its least ticks."),
    Field("share", "256ths of the item's length that such a blast covers."),
    Field("max_on", "Milliseconds that the output may ever stay on."),
)
GEOMETRY = Block(128, LINE_FIELDS)  # as the PC writes it
ACTIVE_GEOMETRY = Block(256, LINE_FIELDS)  # as the PLC uses it
# Apart from the command, so that asking for one can never disturb a PC that is sorting.
PULSE = Block(
    120,
    (
        Field("boot", "The boot count that this request is meant for. Any other is ignored."),
        Field("after", "`requests` as last read. Any other is ignored, so a repeat does nothing."),
        Field("valve", "16 times the lane, which counts from 0, plus the exit."),
        Field("ms", "How long to open it for."),
        Field("go", "1. The PLC clears it."),
    ),
)
WATCH = Block(
    360,
    (
        Field("requests", "Test pulses asked for since the start, done or not. Wraps at 16384."),
        Field("result", "What came of the last one."),
        Field("levels", "From here on, a bit for each input in the wiring list, low bit first."),
    ),
)
# Last, so that a PLC can keep the whole stream right behind it and copy nothing for a poll.
STATUS = Block(
    384,
    (
        Field("version", "High byte: protocol version. Low byte: flags."),
        Field("boot", "Changes at every start of the PLC, unless it has lost its memory."),
        Field("echo", "The sequence number of the last command taken."),
        Field("clock", "Milliseconds, latched together with the count."),
        Field("count_high", f"Belt count, high word. Only the low {COUNT_BITS} bits of it count."),
        Field("count_low", "Belt count, low word."),
        Field("position", "How many stream words have been acknowledged."),
        Field("waiting", "Stream words not yet acknowledged. The first of them follow the status."),
        Field("overflow", "Entries dropped because the stream was full."),
        Field("full", "Bit n: the bin of exit n is full."),
        Field("answered", "The clock as the last reply began to be sent; 0 if that is not known."),
    ),
)
GEOMETRY_WORDS = len(LINE_FIELDS) + MAX_EXITS * len(JET_FIELDS)
WATCH_WORDS = STATUS.address - WATCH.address
REQUESTS_MASK = 0x3FFF
STREAM_WINDOW = MAX_REGISTERS - STATUS_WORDS
COUNTINGS = ("quadrature", "pulses", "cups", "fixed")

PERMIT = 0x8000
APPLY_GEOMETRY = 0x4000
LAMP = 0x2000
SHUTTER = 0x1000
TILE = 0x0800
WORD = 0xFFFF

# Stream words and verdict words share a shape: kind (2 bits), detail (4 bits), tag (10 bits).
TAG_MASK = TAGS - 1
DETAIL_SHIFT = TAG_BITS
KIND_SHIFT = TAG_BITS + 4


class Fitted(IntFlag):
    AIR_SWITCH = 1
    SECOND_EYE = 2
    TRIGGER = 4
    SHUTTER = 8
    TILE = 16


class PulseResult(IntEnum):
    NONE = 1  # so that a program that lacks these registers reads differently
    DONE = 2
    PERMIT_ON = 3
    NOT_EMPTY = 4
    UNFIT = 5


class StreamKind(IntEnum):
    NOTICE = 0  # the detail is a `Notice`; in the other kinds it is the exit
    FIRED = 1
    UNCONFIRMED = 2
    CONFIRMED = 3


class Notice(IntEnum):
    LANE = 0
    BORN = 1
    BORN_TOO_LONG = 2
    TAIL = 3
    PASSED = 4
    REGISTER_FULL = 5
    TOO_FAST = 6
    TOO_SLOW = 7
    NOT_CLEARED = 8
    CUT_SHORT = 9
    TOO_LATE = 10
    LOW_AIR = 11
    UNSTEADY = 12
    UNSEEN = 13


class VerdictKind(IntEnum):
    ALONE = 0
    CHAINED = 1  # taken only if the verdict before it was
    LANE = 2  # the tag field holds the lane of the verdicts that follow


NOTICES = {
    Notice.LANE: "The tag field holds the next entry's lane. Only where there are several lanes.",
    Notice.BORN: "A new item. Two words follow: the low count at its leading and trailing edge.",
    Notice.BORN_TOO_LONG: "The same, but the eye is still blocked. A TAIL comes when it clears.",
    Notice.TAIL: "One word follows: the low count at a too-long item's true trailing edge.",
    Notice.PASSED: "Committed to the belt end; no jet will fire.",
    Notice.REGISTER_FULL: "Not tracked for lack of a slot; no jet will fire.",
    Notice.TOO_FAST: "The blast was withheld because the belt was too fast.",
    Notice.TOO_SLOW: "The jet fired with the belt too slow to be sure of the item.",
    Notice.NOT_CLEARED: "The fail-safe jet fired at an item too long to be sure of.",
    Notice.CUT_SHORT: "The blast ended early, as at the valve's longest on-time.",
    Notice.TOO_LATE: "The blast could not be queued in time; no jet will fire.",
    Notice.LOW_AIR: "The blast was withheld for lack of air.",
    Notice.UNSTEADY: "The blast was withheld because a belt with no encoder had stopped.",
    Notice.UNSEEN: "The second eye did not find the item; no jet will fire.",
}

PULSE_RESULTS = {
    PulseResult.NONE: "None has been asked for.",
    PulseResult.DONE: "The valve was opened.",
    PulseResult.PERMIT_ON: "Refused: a PC is permitting the feeder.",
    PulseResult.NOT_EMPTY: "Refused: an item is being tracked, or is in an eye.",
    PulseResult.UNFIT: "Refused: no such valve, longer than its `max_on`, or it is still open.",
}


def word(kind: int, detail: int, tag: int) -> int:
    return kind << KIND_SHIFT | detail << DETAIL_SHIFT | tag


def split(value: int) -> tuple[int, int, int]:
    """Kind, detail and tag."""
    return value >> KIND_SHIFT, value >> DETAIL_SHIFT & 15, value & TAG_MASK
