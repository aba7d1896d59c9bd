"""A GPIO chip beneath the gpiod library, which behaves as the kernel's does."""

import errno
import os
import threading
from collections import Counter, deque
from types import SimpleNamespace

import gpiod
from gpiod.line import Edge, Value

NAMES = {"GPIO17": 17}
# An edit to the soft PLC's example.
ON_THE_PC = (
    "counter_register = 0",
    'eyes = [{ driver = "gpiod", options = { chip = "/dev/gpiochip0", line = 17 } }]\n'
    'encoder = { driver = "gpiod", options = { chip = "/dev/gpiochip0", line = 5, line_b = 6 } } #',
)


class FakeChip:
    def __init__(self, monkeypatch):
        self.levels, self.requests, self.plugged = [False] * 32, [], True
        self.answering = threading.Event()
        self.answering.set()
        self._time_ns = 0
        ext = SimpleNamespace(Chip=self._open, LineConfig=_LineConfig)
        monkeypatch.setattr(gpiod.chip, "_ext", ext)
        convert = gpiod.chip._line_settings_to_ext  # which checks the settings' types
        monkeypatch.setattr(gpiod.chip, "_line_settings_to_ext", lambda s: convert(s) and s)

    def set(self, line, level, time_ns=None):
        self._time_ns += 1000
        self.levels[line] = level
        for request in self.requests:
            request.edge(line, level, time_ns or self._time_ns)

    def turn(self, ticks, a=5, b=6):
        """A quadrature encoder, whose phase A leads when it goes forwards."""
        for _ in range(abs(ticks)):
            line = a if (self.levels[a] == self.levels[b]) == (ticks > 0) else b
            self.set(line, not self.levels[line])

    def unplug(self):
        self.plugged = False
        for request in self.requests:
            request.gone = True
            os.eventfd_write(request.fd, 1)

    def _open(self, path):
        if path != "/dev/gpiochip0" or not self.plugged:
            raise _error(errno.ENOENT)
        return self

    def close(self):
        pass

    def get_info(self):
        return SimpleNamespace(num_lines=len(self.levels))

    def get_line_name(self, offset):
        return None

    def line_offset_from_id(self, name):
        if name not in NAMES:
            raise _error(errno.ENOENT)
        return NAMES[name]

    def request_lines(self, config, consumer, kept):
        if any(config.keys() & request.settings.keys() for request in self.requests):
            raise _error(errno.EBUSY)
        self.requests = [*self.requests, request := _Request(self, config, kept)]
        return request


class _LineConfig(dict):
    def add_line_settings(self, offsets, settings):
        self.update(dict.fromkeys(offsets, settings))


class _Request:
    chip_name = "gpiochip0"

    def __init__(self, chip, settings, kept):
        self._chip, self.settings, self.offsets, self.gone = chip, settings, list(settings), False
        self.fd = os.eventfd(0, os.EFD_SEMAPHORE)
        self._events, self._numbers = deque(maxlen=min(kept or 16, 1024)), Counter()

    def edge(self, line, level, time_ns):
        if line not in self.settings:
            return
        active = level != self.settings[line].active_low
        if self.settings[line].edge_detection in (
            Edge.BOTH,
            Edge.RISING if active else Edge.FALLING,
        ):
            self._numbers[line] += 1
            kind = gpiod.EdgeEvent.Type["RISING_EDGE" if active else "FALLING_EDGE"].value
            room = len(self._events) < self._events.maxlen  # or the oldest is dropped
            numbers = self._numbers.total(), self._numbers[line]
            self._events.append(gpiod.EdgeEvent(kind, time_ns, line, *numbers))
            if room:
                os.eventfd_write(self.fd, 1)

    def get_values(self, offsets, values):
        self._require_chip()
        levels = [self._chip.levels[line] != self.settings[line].active_low for line in offsets]
        values[:] = map(Value, map(int, levels))

    def read_edge_events(self, most):
        self._require_chip()
        count = min(most, len(self._events))
        return [os.eventfd_read(self.fd) and self._events.popleft() for _ in range(count)]

    def release(self):
        self._chip.requests = [each for each in self._chip.requests if each is not self]
        os.close(self.fd)

    def _require_chip(self):
        self._chip.answering.wait()
        if self.gone:
            raise _error(errno.ENODEV)


def _error(number):
    return OSError(number, os.strerror(number))
