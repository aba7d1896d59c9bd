"""Reads the process inputs, each in a thread of its own: a link or a share can block."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sorter.config.process import ProcessInput
from sorter.core.errors import BadInputError
from sorter.core.events import Gauged
from sorter.core.units import SECOND
from sorter.devices.gauge import Gauge, require_valid, scaled

LOOK_EVERY_S = 0.1
FIRST_WITHIN_S = 5.0
SILENT = "reading it does not return"


class Gauges:
    def __init__(
        self, entries: Sequence[ProcessInput], folder: Path, emit: Callable[[Gauged], None]
    ) -> None:
        self._gauges = [(entry, entry.gauge(folder)) for entry in entries]
        self._emit = emit
        self._told: dict[str, Gauged] = {}
        self._failures: dict[str, str] = {}  # of the last try, while an older value still holds

    def values(self) -> dict[str, float | None]:
        told = {name: event.value for name, event in self._told.items()}
        return {entry.name: told.get(entry.name) for entry, _ in self._gauges}

    async def first_read(self) -> None:
        """Until each has a value, or an alarm that says why not."""
        while len(self._told) < len(self._gauges):  # noqa: ASYNC110 - only at the start
            await asyncio.sleep(LOOK_EVERY_S / 4)

    async def run(self) -> None:
        loop, stop = asyncio.get_running_loop(), threading.Event()
        first_ns = time.monotonic_ns() + FIRST_WITHIN_S * SECOND
        for entry, gauge in self._gauges:
            # Not the loop's own threads, which would hold up the exit if one of them hung.
            arguments = entry, gauge, loop, stop
            threading.Thread(target=self._poll, args=arguments, daemon=True).start()
        try:
            while True:
                await asyncio.sleep(LOOK_EVERY_S)
                for name, value in self.values().items():
                    last = self._told.get(name)
                    until_ns = last.good_until_ns if last else first_ns
                    if (value is not None or not last) and time.monotonic_ns() > until_ns:
                        self._tell(Gauged(0, name, None, why=self._failures.get(name, SILENT)))
        finally:
            stop.set()

    def _poll(
        self,
        entry: ProcessInput,
        gauge: Gauge,
        loop: asyncio.AbstractEventLoop,
        stop: threading.Event,
    ) -> None:
        while not stop.is_set():
            asked_ns, tell = time.monotonic_ns(), self._tell
            try:
                require_valid(entry, sample := scaled(entry, gauge))
                until_ns = asked_ns + int((entry.max_age_s - sample.age_s) * SECOND)
                event = Gauged(0, entry.name, sample.value, until_ns)
            except Exception as error:  # whatever a driver raises, the next read may do better
                event = Gauged(0, entry.name, None, why=str(error)[:500] or repr(error))
                tell = self._tell if isinstance(error, BadInputError) else self._missed
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(tell, event)
            stop.wait(entry.every_s - (time.monotonic_ns() - asked_ns) / SECOND)

    def _missed(self, event: Gauged) -> None:
        """One lost reply costs no item: the last value holds until it is too old."""
        if self.values()[event.name] is None:
            self._tell(event)
        self._failures[event.name] = event.why

    def _tell(self, event: Gauged) -> None:
        self._told[event.name] = event
        self._failures.pop(event.name, None)
        self._emit(replace(event, now=time.monotonic_ns()))
