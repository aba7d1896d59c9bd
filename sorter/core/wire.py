"""Sizes and times of Modbus frames, which both the protocol and the budget rest on."""

from sorter.core.units import MS, SECOND

MAX_REGISTERS = 120  # in one request: the S7-200 library's limit
STATUS_WORDS = 11
COMMAND_WORDS = 4
LINE_WORDS, JET_WORDS = 29, 5  # of the geometry
SPARE_WORDS = 4  # read beyond what is known to wait, so that a new item needs no second read
FRAME_BYTES = 4  # of a mailbox's plain serial frame
STRAY_BYTES = 2  # an unbiased bus makes one each time that a driver takes it or lets it go
MAX_TICKS = 32767  # for any distance: the PLC compares signed words
WATCHDOG_SLACK = 1.1  # of an I/O module's watchdog, over its stated time


def frame_bytes(write: bool, registers: int) -> tuple[int, int]:
    """The RTU request's and reply's lengths."""
    return (9 + 2 * registers, 8) if write else (8, 5 + 2 * registers)


def byte_ns(baud: int) -> int:
    return 11 * SECOND // baud


def silence_ns(baud: int) -> int:
    """The gap that ends an RTU frame: 3.5 characters, or the standard's 1.75 ms above 19200."""
    return max(7 * byte_ns(baud) // 2, 7 * MS // 4)
