"""Samples a soft PLC's eyes and encoder that are wired to the PC, in a thread."""

import contextlib
import os
import threading
from collections.abc import Iterator
from time import monotonic_ns

from sorter.config import plugins
from sorter.config.link_timing import EYE_POLL_NS
from sorter.config.station import StationFile
from sorter.core.units import SECOND
from sorter.daemon.pc_eye import REOPEN_S
from sorter.devices.eye import Encoder, Eye
from sorter.plc.soft_inputs import PcInputs, Sample


@contextlib.contextmanager
def sampling(station: StationFile, pc: PcInputs | None) -> Iterator[None]:
    if pc is None:
        yield
        return
    stop = threading.Event()
    thread = threading.Thread(target=_Sampler(station, pc, stop).run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(1)  # a driver that hangs must not keep the process alive


class _Sampler:
    def __init__(self, station: StationFile, pc: PcInputs, stop: threading.Event) -> None:
        assert station.soft_plc
        self._soft, self._pc, self._stop = station.soft_plc, pc, stop
        self._quadrature = station.belt.counting == "quadrature"
        self._failures = 0

    def run(self) -> None:
        pc, process = self._pc, os.getpid()
        # The daemon's real-time priority is not passed on, and each of its cycles waits for this.
        os.sched_setscheduler(0, os.sched_getscheduler(process), os.sched_getparam(process))
        while not self._stop.is_set():
            try:
                with contextlib.ExitStack() as opened:
                    self._sample(*self._open(opened))
            except Exception as error:  # whatever a driver raises, the operator must hear of it
                pc.failure, pc.latest = f"{pc.asking}: {error}", None
                self._failures += 1
                self._stop.wait(REOPEN_S)

    def _open(self, opened: contextlib.ExitStack) -> tuple[dict[str, Eye], dict[str, Encoder]]:
        eyes, encoders = dict[str, Eye](), dict[str, Encoder]()
        for key, wired in self._soft.pc_inputs.items():
            self._pc.asking = key
            if wired is self._soft.encoder:
                encoder = plugins.load("encoders", wired.driver)(wired.options, self._quadrature)
                encoders[key] = opened.enter_context(contextlib.closing(encoder))
            else:
                eye = plugins.load("eyes", wired.driver)(wired.options)
                eyes[key] = opened.enter_context(contextlib.closing(eye))
        return eyes, encoders

    def _sample(self, eyes: dict[str, Eye], encoders: dict[str, Encoder]) -> None:
        pc = self._pc
        while not self._stop.wait(EYE_POLL_NS / SECOND):
            taken_ns, blocked, count = monotonic_ns(), [], 0
            for key, eye in eyes.items():
                pc.asking = key
                blocked.append(eye.blocked())
            for key, encoder in encoders.items():
                pc.asking = key
                count = encoder.count()
            pc.latest = Sample(taken_ns, monotonic_ns(), tuple(blocked), count, self._failures)
            pc.asking = ""
