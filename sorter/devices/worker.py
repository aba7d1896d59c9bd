"""A device process: reads its devices, and answers the core's windows."""

import threading
import time
from typing import Any

import cv2
import msgspec
import numpy as np

from sorter.config import plugins
from sorter.config.worker_end import WorkerEnd, work
from sorter.core.clock import ClockFit
from sorter.core.messages import ALIVE_EVERY_S, Ready
from sorter.core.readings import Window
from sorter.core.units import SECOND
from sorter.devices.device import Device, DeviceSpec
from sorter.devices.reduction import reading_done, reduce
from sorter.devices.ring import Answer, Ring
from sorter.sensing.arrays import MAX_BANDS
from sorter.sensing.slots import Slots

READ_TIMEOUT_S = 0.25
LATCH_EVERY_NS = SECOND // 10
HUNG_AFTER_NS = 2 * SECOND
SILENT_PERIODS = 5


class DeviceSetup(msgspec.Struct):
    specs: list[DeviceSpec]
    slots: dict[str, int]  # descriptors, by device


class Reader:
    """One device. Whichever thread completes a window answers it, so nothing is handed over."""

    def __init__(self, end: WorkerEnd, spec: DeviceSpec, slots: Slots) -> None:
        self.spec = spec
        self._end, self._slots = end, slots
        self._device: Device = plugins.load("devices", spec.driver)(spec)
        self.wavelengths_nm = self._device.wavelengths_nm
        if spec.view is None and (
            self.wavelengths_nm is None or not np.all(np.diff(self.wavelengths_nm) > 0)
        ):
            raise ValueError(f"{spec.name} must give rising wavelengths")
        if self.wavelengths_nm is not None and len(self.wavelengths_nm) > MAX_BANDS:
            raise ValueError(f"{spec.name} has more than the limit of {MAX_BANDS} bands")
        self._ring: Ring[Any] = Ring(spec, ClockFit())
        self._lock = threading.Lock()
        self._turned_ns = self._shot_ns = time.monotonic_ns()
        for _ in range(3):
            self._latch()
        threading.Thread(target=self._read, name=spec.name, daemon=True).start()

    def ask(self, window: Window) -> None:
        with self._lock:
            self._answer(self._ring.ask(window, time.monotonic_ns()))

    def review(self, now: int) -> int:
        """Give up on overdue windows. Returns when to do so again."""
        spec = self.spec
        if now - self._turned_ns > HUNG_AFTER_NS:
            raise TimeoutError(f"{spec.name} hangs in its driver")
        if (
            not spec.triggered
            and now - self._shot_ns > HUNG_AFTER_NS + SILENT_PERIODS * spec.period_ns
        ):
            raise TimeoutError(f"{spec.name} has stopped delivering readings")
        if not self._ring.waiting:
            return now + SECOND
        with self._lock:
            self._answer(self._ring.answers(now))
            return min((window.give_up_ns for window in self._ring.waiting), default=now + SECOND)

    def _read(self) -> None:
        try:
            while True:
                held_s = (self._ring.held_until_ns - self._turned_ns) / SECOND
                shot = self._device.read(
                    min(held_s, READ_TIMEOUT_S) if held_s > 0 else READ_TIMEOUT_S
                )
                now = self._turned_ns = time.monotonic_ns()
                if shot is not None:
                    self._shot_ns = now
                    with self._lock:
                        self._answer(self._ring.add(shot.sequence, shot.started_ns, now, shot.data))
                elif held_s > 0:
                    with self._lock:
                        self._answer(self._ring.answers(now))
                if now - self._latched_ns > LATCH_EVERY_NS:
                    self._latch()
        except Exception as error:
            self._end.fail(error)

    def _latch(self) -> None:
        self._latched_ns = time.monotonic_ns()
        if (device_ns := self._device.clock_ns()) is not None:
            self._ring.clock.observe(device_ns, self._latched_ns, time.monotonic_ns())

    def _answer(self, answers: list[Answer[Any]]) -> None:
        for window, readings in answers:
            result = reduce(self.spec, self.wavelengths_nm, window, readings, self._slots.put)
            self._end.send(reading_done(time.monotonic_ns(), window, result))


def serve(end: WorkerEnd, setup: DeviceSetup) -> None:
    cv2.setNumThreads(0)  # a pool costs more than it gains on one crop, and its threads spin
    readers = {s.name: Reader(end, s, Slots(setup.slots[s.name])) for s in setup.specs}
    ranges = {
        name: (float(reader.wavelengths_nm[0]), float(reader.wavelengths_nm[-1]))
        for name, reader in readers.items()
        if reader.wavelengths_nm is not None
    }
    end.ready(Ready(ranges))
    decoder = msgspec.msgpack.Decoder(Window)
    review_ns = 0
    while True:
        if (now := time.monotonic_ns()) >= review_ns:
            review_ns = now + int(ALIVE_EVERY_S * SECOND)
            review_ns = min(review_ns, *[reader.review(now) for reader in readers.values()])
            end.alive()
        if window := end.receive(decoder, (review_ns - now) / SECOND):
            readers[window.device].ask(window)
            review_ns = min(review_ns, window.give_up_ns)


if __name__ == "__main__":
    work(DeviceSetup, serve)
