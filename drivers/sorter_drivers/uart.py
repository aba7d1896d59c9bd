"""A simulated device's serial port, with settings of its own, at the far end of a pty."""

import termios
from typing import NamedTuple

BAUDS = {getattr(termios, f"B{baud}"): baud for baud in (9600, 19200, 38400, 57600, 115200)}


class Uart(NamedTuple):
    baud: int
    parity: str

    @classmethod
    def of(cls, pty: int) -> "Uart":
        """As the PC has set it. A pty keeps the speed and PARODD, but drops PARENB.

        So INPCK, which asks for parity to be checked, stands in for that.
        """
        inputs, _, control, _, speed, *_ = termios.tcgetattr(pty)
        parity = "odd" if control & termios.PARODD else "even"
        return cls(BAUDS.get(speed, 300), parity if inputs & termios.INPCK else "none")

    def hears(self, data: bytes, sender: "Uart") -> bytes:
        """Samples the sender's bits at its own pace. A byte that fails a check reads as 0."""
        if sender == self:
            return data
        levels = [level for byte in data for level in sender._levels(byte)]
        step, size = sender.baud / self.baud, len(self._levels(0))
        heard, edge = bytearray(), 0
        while edge < len(levels):
            if levels[edge] or (edge and not levels[edge - 1]):
                edge += 1
                continue
            places = [int(edge + (n + 0.5) * step) for n in range(size)]
            bits = [levels[place] if place < len(levels) else 1 for place in places]
            byte = sum(bit << n for n, bit in enumerate(bits[1:9]))
            heard.append(byte if bits == self._levels(byte) else 0)
            edge = places[-1] + 1
        return bytes(heard)

    def _levels(self, byte: int) -> list[int]:
        parity = [(byte.bit_count() + (self.parity == "odd")) % 2] * (self.parity != "none")
        return [0, *(byte >> n & 1 for n in range(8)), *parity, 1]


def admit_parity(pty: int) -> None:
    """The C library refuses a parity that a pty drops, unless something else changes with it.

    This sets a flag that whoever opens the port next will clear.
    """
    inputs, *rest = termios.tcgetattr(pty)
    if not inputs & termios.IGNBRK:
        termios.tcsetattr(pty, termios.TCSANOW, [inputs | termios.IGNBRK, *rest])
