"""A photo-eye or a single-pulse encoder on a serial port's modem line, through an optocoupler."""

import contextlib
import fcntl
import struct
import termios
from typing import Any

import serial

LINES = ("cts", "dsr", "ri", "cd")  # in the order of the kernel's counters
COUNTERS = struct.Struct("20I")  # serial_icounter_struct


class ModemEye:
    def __init__(self, options: dict[str, Any]) -> None:
        self._line, self._inverted = options.get("line", "cts"), options.get("inverted", False)
        known = options.keys() <= {"port", "line", "inverted"} and isinstance(self._inverted, bool)
        if not known or not isinstance(options.get("port"), str) or self._line not in LINES:
            raise ValueError(
                f"modem-line takes a port, a line (one of {', '.join(LINES)}) and "
                f"inverted (true or false), not {options!r}"
            )
        self.port = serial.serial_for_url(options["port"])
        # An FTDI adapter otherwise reports its lines only every 16 ms. Most others lack the mode.
        with contextlib.suppress(ValueError, AttributeError):
            self.port.set_low_latency_mode(True)

    def blocked(self) -> bool:
        return bool(getattr(self.port, self._line) != self._inverted)

    def close(self) -> None:
        self.port.close()


class ModemEncoder(ModemEye):
    """The kernel counts a line's changes, so a PC that is late loses none."""

    def __init__(self, options: dict[str, Any], quadrature: bool) -> None:
        if quadrature or options.get("line") == "ri":  # ports differ in which edges of RI count
            raise ValueError("modem-line counts single pulses, on cts, dsr or cd")
        super().__init__(options)
        self._last: int | None = None
        self._changes = 0

    def count(self) -> int:
        try:
            counters = fcntl.ioctl(self.port.fileno(), termios.TIOCGICOUNT, bytes(COUNTERS.size))
        except OSError as error:
            why = f"{self.port.port} is unplugged, or cannot count pulses ({error})"
            raise OSError(why) from None
        changes: int = COUNTERS.unpack(counters)[LINES.index(self._line)]
        self._changes += 0 if self._last is None else (changes - self._last) % 2**32
        self._last = changes
        return self._changes // 2
