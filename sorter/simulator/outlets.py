"""Delivers each simulated device's readings in real time."""

import contextlib
import os
import socket
import threading
import time
from pathlib import Path

import msgspec

from sorter.core.units import MS, SECOND
from sorter.simulator.bus import NOTHING, NOTICE, Greeting, attach
from sorter.simulator.instruments import Exposure, Instrument
from sorter.simulator.signals import Painter, Spectra

SPARE_NS = SECOND // 4  # of readings that a driver may fall behind by before it loses one
SPARE_FRAMES = 8
IDLE_NS = 10 * MS


class Outlet:
    def __init__(self, path: Path, instrument: Instrument, source: Painter | Spectra) -> None:
        self._instrument, self._source, spec = instrument, source, instrument.spec
        self._spare = SPARE_FRAMES if spec.view else max(SPARE_NS // spec.period_ns, SPARE_FRAMES)
        self._greeting = Greeting(
            (spec.keep + 1 + self._spare, *source.blank.shape),
            source.blank.dtype.name,
            source.wavelengths_nm.tolist() if isinstance(source, Spectra) else None,
            instrument.drift,
            instrument.clock_offset_ns,
        )
        self._memory = os.memfd_create(f"simulated-{spec.name}")
        os.ftruncate(self._memory, self._greeting.size)
        self._taken, self._buffers = attach(self._memory, self._greeting)
        self._buffers[:] = source.blank
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._listener.bind(str(path))
        self._listener.listen()
        self._driver: socket.socket | None = None
        self._sent = self._turn = 0
        self._next: Exposure | None = None

    def deliver(self, now: int) -> int:
        """Send what is due. Returns when to come back."""
        if self._driver is None and not self._accept(now):
            return now + 5 * IDLE_NS
        self._next = self._next or self._instrument.exposure(self._turn)
        if self._next is None:
            return now + IDLE_NS
        if self._next.arrival_ns > now:
            return self._next.arrival_ns
        for _ in range(self._next.copies):
            self._send(self._next)
        self._turn += 1
        self._next = self._instrument.exposure(self._turn)
        return self._next.arrival_ns if self._next else now

    def close(self) -> None:
        self._listener.close()
        if self._driver:
            self._driver.close()
        os.close(self._memory)

    def _accept(self, now: int) -> bool:
        try:
            driver, _ = self._listener.accept()
            self._taken[0] = self._sent
            socket.send_fds(driver, [msgspec.msgpack.encode(self._greeting)], [self._memory])
        except OSError:
            return False
        driver.setblocking(False)
        self._driver, self._turn, self._next = driver, self._instrument.turn_at(now), None
        return True

    def _send(self, exposure: Exposure) -> None:
        instrument = self._instrument
        if self._driver is None:
            return
        # Like a camera with no free buffer, it loses a reading rather than overwrite one in use.
        room = self._sent - self._taken[0] < self._spare
        if room:
            self._source.draw(self._buffers[self._sent % len(self._buffers)], exposure.turn)
        started = instrument.clock_ns(exposure.start_ns)
        notice = (
            self._sent,
            instrument.sequence(exposure.turn),
            -1 if started is None else started,
            exposure.arrival_ns,
        )
        try:
            with contextlib.suppress(BlockingIOError):
                # An empty notice keeps a driver that has died from going unnoticed.
                self._driver.send(NOTICE.pack(*notice) if room else NOTHING)
                if room:
                    self._sent += 1
                    return
        except ConnectionError:
            self._driver.close()
            self._driver = None
        instrument.dropped.add(exposure.turn)


def deliver_all(outlets: list[Outlet], stop: threading.Event) -> None:
    due = [0] * len(outlets)
    while outlets and not stop.is_set():
        soonest = due.index(min(due))
        if (wait_ns := due[soonest] - time.monotonic_ns()) > 0:
            time.sleep(min(wait_ns, 10 * IDLE_NS) / SECOND)
        else:
            due[soonest] = outlets[soonest].deliver(time.monotonic_ns())
