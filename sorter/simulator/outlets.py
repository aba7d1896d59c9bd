"""Delivers each simulated device's readings in real time."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from sorter.core.units import MS, SECOND
from sorter.sensing.arrays import Pixels
from sorter.simulator import bus
from sorter.simulator.instruments import Exposure, Instrument
from sorter.simulator.signals import Painter, Spectra

SPARE_NS = SECOND // 4  # of readings that a driver may fall behind by before it loses one
SPARE_FRAMES = 8
IDLE_NS = 10 * MS
HELD_UP_NS = 50 * MS
AHEAD_NS = 40 * MS  # for a spectrometer with no clock, whose feed holds each back until its time

_order = msgspec.msgpack.Decoder(bus.Order).decode


class Outlet:
    def __init__(self, path: Path, instrument: Instrument, source: Painter | Spectra) -> None:
        self._instrument, self._source, spec = instrument, source, instrument.spec
        self._spec = spec
        # Is given each reading as drawn, with its start. It says whether to cut it short.
        self.spoil: Callable[[Pixels, int], bool] | None = None
        self._spare = SPARE_FRAMES if spec.view else max(SPARE_NS // spec.period_ns, SPARE_FRAMES)
        self._ahead_ns = AHEAD_NS * (instrument.clock_offset_ns is None and not spec.view)
        spectra = source if isinstance(source, Spectra) and not spec.frame else None
        self._greeting = bus.Greeting(
            (spec.keep + 1 + self._spare, *source.blank.shape),
            source.blank.dtype.name,
            spectra.wavelengths_nm.tolist() if spectra else None,
            instrument.drift,
            instrument.clock_offset_ns,
            spectra.response if spectra else None,
        )
        self._memory = os.memfd_create(f"simulated-{spec.name}")
        os.ftruncate(self._memory, self._greeting.size)
        self._taken, self._buffers = bus.attach(self._memory, self._greeting)
        self._buffers[:] = source.blank
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._listener.bind(str(path))
        self._listener.listen()
        self._driver: socket.socket | None = None
        self._sent = self._turn = self._absent_ns = 0
        self._next: Exposure | None = None
        self._blow: bytes | None = None

    @property
    def full_scale(self) -> float | None:
        response = self._source.response if isinstance(self._source, Spectra) else None
        return response.full_scale if response else None

    def strike(self, last_words: bytes, until_ns: int) -> None:
        """Unplug it, or with `bus.HANG` or `bus.CRASH` do that to its driver."""
        self._absent_ns, self._blow = until_ns, last_words

    def deliver(self, now: int) -> int:
        """Send what is due. Returns when to come back."""
        self._listen()
        if self._driver is None and not self._accept(now):
            return now + 2 * IDLE_NS
        self._next = self._next or self._instrument.exposure(self._turn)
        if self._next and self._next.arrival_ns - self._ahead_ns <= now:
            for _ in range(self._next.copies):
                self._send(self._next)
            self._turn += 1
            self._next = self._instrument.exposure(self._turn)
        idle_ns = now + IDLE_NS // (4 if self._spec.trigger == "software" else 1)
        return min(self._next.arrival_ns - self._ahead_ns, idle_ns) if self._next else idle_ns

    def close(self) -> None:
        self._listener.close()
        self._drop()
        os.close(self._memory)

    def _drop(self) -> None:
        if self._driver:
            self._driver.close()
        self._driver = None

    def _listen(self) -> None:
        if self._driver is None:
            self._blow = None
            return
        try:
            if (blow := self._blow) is not None:
                self._driver.send(blow or bus.NOTHING)
            while message := self._driver.recv(256):
                order = _order(message)
                if isinstance(order, bus.Triggered):
                    self._instrument.trigger(order.at_ns)
                elif isinstance(order, bus.Shuttered):
                    self._instrument.covers["shutter"].append((order.at_ns, order.closed))
        except BlockingIOError:
            if blow is None:
                return
        except ConnectionError:
            pass
        self._drop()

    def _accept(self, now: int) -> bool:
        try:
            driver, _ = self._listener.accept()
        except BlockingIOError:
            return False
        try:
            driver.settimeout(1)
            settings = _order(driver.recv(256))
            if now < self._absent_ns or not isinstance(settings, bus.Settings):
                raise ConnectionError
            self._taken[0] = self._sent
            socket.send_fds(driver, [msgspec.msgpack.encode(self._greeting)], [self._memory])
        except (OSError, msgspec.DecodeError):
            driver.close()
            return False
        driver.setblocking(False)
        spec, instrument = self._spec, self._instrument
        gain_db = settings.gain_db - ((spec.frame and spec.frame.gain_db) or 0.0)
        self._source.brightness = settings.exposure_ns / spec.exposure_ns * 10 ** (gain_db / 20)
        instrument.set_up(msgspec.structs.replace(spec, trigger=settings.trigger))
        self._driver, self._next = driver, None
        self._turn = instrument.turn_at(time.monotonic_ns())
        return True

    def _send(self, exposure: Exposure) -> None:
        instrument = self._instrument
        if self._driver is None:
            return
        unread_ns = int(self._sent - self._taken[0] - 1) * self._spec.period_ns - self._ahead_ns
        if (now := time.monotonic_ns()) - (
            due := min(exposure.arrival_ns, now - unread_ns)
        ) > HELD_UP_NS:
            instrument.hold_up(due, now)
        # Like a camera with no free buffer, it loses a reading rather than overwrite one in use.
        room = self._sent - self._taken[0] < self._spare
        if room:
            buffer, spoil = self._buffers[self._sent % len(self._buffers)], self.spoil
            self._source.draw(buffer, exposure.turn)
            started = instrument.clock_ns(exposure.start_ns)
            sequence, stamp = instrument.sequence(exposure.turn), -1 if started is None else started
            with contextlib.suppress(BlockingIOError, ConnectionError):
                if spoil and spoil(buffer, exposure.start_ns):
                    self._driver.send(bus.SHORT)
                self._driver.send(bus.NOTICE.pack(self._sent, sequence, stamp, exposure.arrival_ns))
                self._sent += 1
                return
        instrument.dropped.add(exposure.turn)


def deliver_all(outlets: list[Outlet], stop: threading.Event) -> None:
    due = [0] * len(outlets)
    while outlets and not stop.is_set():
        soonest = due.index(min(due))
        if (wait_ns := due[soonest] - time.monotonic_ns()) > 0:
            time.sleep(wait_ns / SECOND)
        else:
            due[soonest] = outlets[soonest].deliver(time.monotonic_ns())
