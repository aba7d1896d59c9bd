"""What a trace holds, and what the recorder is sent."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

from sorter.core.line import Line
from sorter.core.units import HostNs
from sorter.records.entries import Run

FORMAT = 1
METADATA = "sorter"  # the MCAP metadata record, ahead of all messages, that gives `format`
FOLDER, SAVED = "traces", "saved"
MAX_RESERVE_BYTES = 5 * 10**9
MAX_RAW_S = 600

Why = Literal["collected", "reject", "doubt", "shadow", "sample"]


def reserve_of(disk_bytes: int) -> int:
    """The free space that traces and pictures leave to the journal."""
    return min(disk_bytes // 10, MAX_RESERVE_BYTES)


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


class Keeping(Struct, frozen=True):
    """Of the station file's `[records]`, so that the recorder need not load pydantic."""

    readings_gb_per_hour: float
    flight_min: float
    trace_days: float
    picture_days: float
    journal_days: float | None
    max_disk_percent: float


class RecorderSetup(Struct):
    state: str
    run: int
    settings: Keeping
    slots: dict[str, int]  # descriptors, by device


class Wanted(Struct, frozen=True, array_like=True, gc=False):
    """An item whose readings still wait in their slots."""

    item: int
    now: HostNs
    time_ns: int
    why: Why | None  # to keep them beside the journal
    traced: bool
    slots: list[tuple[str, str, int]]  # view, device, generation
    events: int = 0  # that came before its record


class Batch(Struct, frozen=True, tag=True):
    epoch_ns: int  # added to a message's monotonic time, it gives the time since 1970
    messages: list[Message]
    wanted: list[Wanted]
    after_loss: bool = False  # batches before it were dropped
    raw_until_ns: HostNs = 0
    hold_ns: int = 0  # how far back a flight that is still to be saved reaches


class Written(Struct, frozen=True, tag=True, omit_defaults=True):
    """The answer to each batch."""

    lost_events: int = 0
    lost_readings: int = 0
    trouble: str = ""
    untraced: bool = False  # the trouble is not only with pictures
    low_disk: str = ""
    wants_checkpoint: bool = False


class Finish(Struct, frozen=True, tag=True):
    """Close the files, and answer `Stored`."""
