"""What a trace holds, and what the recorder is sent."""

from enum import IntEnum

from msgspec import Struct

from sorter.core.line import Line
from sorter.core.units import HostNs
from sorter.records.entries import Run
from sorter.records.kept import Why

FORMAT = 1
METADATA = "sorter"  # the MCAP metadata record, ahead of all messages, that gives `format`
FOLDER = "traces"


class Topic(IntEnum):
    OPENING = 0  # before each checkpoint, followed by the products in use
    PRODUCT = 1
    CHECKPOINT = 2  # its sequence is that of the next event
    EVENT = 3  # numbered from 0 in each run, so that a gap shows
    RECORD = 4  # a `Numbered`
    READINGS = 5  # after its item's record
    RAW = 6


CHANNELS = {
    Topic.OPENING: ("/run", "json"),
    Topic.PRODUCT: ("/product", "json"),
    Topic.CHECKPOINT: ("/checkpoint", "msgpack"),
    Topic.EVENT: ("/events", "json"),
    Topic.RECORD: ("/records", "json"),
    Topic.READINGS: ("/readings", "msgpack"),
    Topic.RAW: ("/raw", "msgpack"),
}
BULKY = frozenset({Topic.READINGS, Topic.RAW})
Message = tuple[Topic, int, int, bytes]  # with its sequence and its time


class Opening(Struct, frozen=True, kw_only=True):
    run: int
    about: Run
    line: Line


class Wanted(Struct, frozen=True, array_like=True, gc=False):
    """An item whose readings still wait in their slots."""

    item: int
    now: HostNs
    time_ns: int
    why: Why | None  # to keep them beside the journal
    traced: bool
    slots: list[tuple[str, str, int]]  # view, device, generation


class Batch(Struct, frozen=True, tag=True):
    epoch_ns: int  # added to a message's monotonic time, it gives the time since 1970
    messages: list[Message]
    wanted: list[Wanted]


class Finish(Struct, frozen=True, tag=True):
    """Close the files, and answer `Stored`."""
