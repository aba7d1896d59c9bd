"""The register map: its one definition. Addresses count holding registers from zero."""

from enum import IntEnum
from typing import NamedTuple

from sorter.core.line import MAX_EXITS, TAG_BITS, TAGS
from sorter.core.wire import COMMAND_WORDS, MAX_REGISTERS, STATUS_WORDS

VERSION = 1


class Field(NamedTuple):
    name: str
    meaning: str


class Block(NamedTuple):
    address: int
    fields: tuple[Field, ...]


STATUS = Block(
    0,
    (
        Field("version", "High byte: protocol version. Low byte: flags."),
        Field("boot", "Changes at every start of the PLC."),
        Field("echo", "The sequence number of the last command taken."),
        Field("clock", "Milliseconds, latched together with the count."),
        Field("count_high", "Belt count, 32 bits, high word."),
        Field("count_low", "Belt count, low word."),
        Field("position", "How many stream words have been acknowledged."),
        Field("waiting", "Stream words not yet acknowledged. The first of them follow the status."),
        Field("overflow", "Entries dropped because the stream was full."),
    ),
)
COMMAND = Block(
    128,
    (
        Field("boot", "The boot count that this command is meant for. Any other is ignored."),
        Field("sequence", "A new number makes a new command, and is the PC's heartbeat."),
        Field("acknowledge", "The stream position up to which the PC has read."),
        Field("control", "Bit 15: feeder permit. Bit 14: apply geometry. Low byte: verdict words."),
    ),
)
LINE_FIELDS = (
    Field("lanes", "Lanes in use."),
    Field("jets", "Jets in each lane."),
    Field("failsafe", "The exit that a new item is bound for; 0 is the belt end."),
    Field("slots", "Items that each lane can hold."),
    Field("commit", "Ticks from a leading edge until its verdict is refused."),
    Field("longest", "Ticks: a longer item is announced as too long."),
    Field("merge", "Ticks: a gap no longer than this does not end an item."),
    Field("ignore", "Ticks: a blip of fewer is no item."),
    Field("slowest", "Ticks in 100 ms, below which a blast's effect is unknown."),
    Field("fastest", "Ticks in 100 ms, above which blasts are withheld."),
    Field("heartbeat", "Milliseconds without a command until the permit drops."),
)
JET_FIELDS = (
    Field("offset", "Ticks from the eye."),
    Field("lead", "Milliseconds from the output to the air."),
    Field("pulse", "Milliseconds of air."),
    Field("percent", "Share of the item's length to cover, where that takes longer."),
    Field("max_on", "Milliseconds that the output may ever stay on."),
)
GEOMETRY = Block(256, LINE_FIELDS)  # as the PC writes it
ACTIVE_GEOMETRY = Block(384, LINE_FIELDS)  # as the PLC uses it
GEOMETRY_WORDS = len(LINE_FIELDS) + MAX_EXITS * len(JET_FIELDS)
STREAM_WINDOW = MAX_REGISTERS - STATUS_WORDS
VERDICT_WINDOW = MAX_REGISTERS - COMMAND_WORDS

PERMIT = 0x8000
APPLY_GEOMETRY = 0x4000
WORD = 0xFFFF

# Stream words and verdict words share a shape: kind (2 bits), detail (4 bits), tag (10 bits).
TAG_MASK = TAGS - 1
DETAIL_SHIFT = TAG_BITS
KIND_SHIFT = TAG_BITS + 4


class StreamKind(IntEnum):
    NOTICE = 0  # the detail is a `Notice`
    FIRED = 1  # the detail is the exit; 2 and 3 are kept for a confirming eye's two answers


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
    Notice.CUT_SHORT: "The valve's longest on-time ended the blast early.",
    Notice.NOT_CLEARED: "The fail-safe jet fired at an item too long to be sure of.",
}


def word(kind: int, detail: int, tag: int) -> int:
    return kind << KIND_SHIFT | detail << DETAIL_SHIFT | tag


def split(value: int) -> tuple[int, int, int]:
    """Kind, detail and tag."""
    return value >> KIND_SHIFT, value >> DETAIL_SHIFT & 15, value & TAG_MASK
