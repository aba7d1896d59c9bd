"""How long the link takes, from its settings."""

import math

from sorter.config.station import Plc, StationFile
from sorter.core import wire
from sorter.core.units import MS

TCP_EXCHANGE_NS = MS // 2
HOST_TURNAROUND_NS = MS  # timers wake on whole milliseconds


def request_ns(plc: Plc, write: bool, registers: int) -> int:
    """From sending a request until the PLC can know that it is whole."""
    if not plc.serial:
        return 0
    return wire.frame_bytes(write, registers)[0] * wire.byte_ns(plc.baud) + wire.silence_ns(
        plc.baud
    )


def reply_ns(plc: Plc, write: bool, registers: int) -> int:
    """From then until the reply has arrived."""
    asked, answered = wire.frame_bytes(write, registers)
    thinking = int((asked + answered) * plc.reply_us_per_byte * 1000)
    return thinking + (answered * wire.byte_ns(plc.baud) if plc.serial else TCP_EXCHANGE_NS)


def gap_ns(plc: Plc) -> int:
    """The silence to keep after a reply."""
    return wire.silence_ns(plc.baud) if plc.serial else 0


def words_per_item(lanes: int) -> tuple[int, int]:
    """Registers read and written for one item: a birth and a report, then a verdict."""
    return (4, 1) if lanes == 1 else (6, 2)


def cycle_ns(station: StationFile) -> float:
    """One write and one read, which grow with the items that came during the last cycle."""
    plc = station.plc

    def exchange(write: bool, registers: int) -> int:
        return request_ns(plc, write, registers) + reply_ns(plc, write, registers) + gap_ns(plc)

    spare = min(wire.SPARE_WORDS * station.lanes, wire.MAX_REGISTERS - wire.STATUS_WORDS)
    fixed = exchange(True, wire.COMMAND_WORDS) + exchange(False, wire.STATUS_WORDS + spare)
    fixed += 2 * HOST_TURNAROUND_NS
    read, written = words_per_item(station.lanes)
    items_per_ns = station.items.rate_per_s / 1e9
    busy = items_per_ns * (read + written) * (exchange(False, 1) - exchange(False, 0))
    if busy >= 1:
        return math.inf
    cycle = max(fixed / (1 - busy), plc.poll_ms * MS)
    fits = items_per_ns * cycle * read <= wire.MAX_REGISTERS - wire.STATUS_WORDS
    return cycle if fits else math.inf
