"""A person at a terminal, for commands that must keep working while they wait for a line."""

import os
import select
import termios
from collections import deque

LONGEST_LINE = 4096


class Terminal:
    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        self._begun = b""

    def say(self, text: str) -> None:
        print(text, flush=True)

    def ask(self, text: str) -> None:
        if os.isatty(0):  # or a key pressed twice would put each later answer one behind
            termios.tcflush(0, termios.TCIFLUSH)
            self._lines.clear()
        self.say(text)

    def answer(self, wait_s: float = 0.0) -> str | None:
        """The next line, if there is one by then. Raises `EOFError` after the last."""
        if not self._lines and select.select([0], [], [], wait_s)[0]:
            data = os.read(0, LONGEST_LINE)
            if not (data or self._begun):
                raise EOFError
            *lines, self._begun = (self._begun[:LONGEST_LINE] + (data or b"\n")).split(b"\n")
            self._lines += lines
        return self._lines.popleft().decode(errors="replace") if self._lines else None
