"""Stands in the link's place at a station with no belt, and says when there is an item."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count

from msgspec.structs import replace

from sorter.config import plugins
from sorter.config.bench import Bench
from sorter.core.commands import LinkCommand, SetOutputs
from sorter.core.events import Event, LinkChanged, PartChanged, Triggered
from sorter.core.units import MS, SECOND

LOOK_EVERY_S = 0.01
STEADY_LOOKS = 3  # of a switch, which bounces
REOPEN_S = 0.25
JUDGE_WITHIN_NS = 30 * SECOND
SWITCH = "switch"


class BenchLink:
    attempts: int | None = None  # it may wait for a file or a timer for ever

    def __init__(self, bench: Bench, able: Callable[[], bool], models_ns: int = 0) -> None:
        """`able` tells whether the models, their process inputs and the journal are there."""
        self._within_ns = JUDGE_WITHIN_NS + 3 * models_ns
        self.switch: str | None = None  # "open" or "closed", while one is being watched
        self._bench, self._able = bench, able
        self._permit = False
        self._files: asyncio.Queue[Triggered] = asyncio.Queue()
        self._tags = count()

    def submit(self, command: LinkCommand) -> None:
        if isinstance(command, SetOutputs):
            self._permit = command.permit

    def offer(self, file: Triggered) -> None:
        self.forget()
        self._files.put_nowait(file)

    def forget(self) -> None:
        """A device that restarts offers its file again."""
        while not self._files.empty():
            self._files.get_nowait()

    async def run(self, emit: Callable[[Event], None]) -> None:
        emit(LinkChanged(time.monotonic_ns(), True))
        jobs = {"timer": self._timer, "switch": self._switch, "file": self._file}
        await jobs[self._bench.trigger](emit)

    async def _timer(self, emit: Callable[[Event], None]) -> None:
        due = time.monotonic()
        while True:
            self._measure(emit)
            due = max(due + (self._bench.every_s if self._permit else 0.1), time.monotonic())
            await asyncio.sleep(due - time.monotonic())

    async def _switch(self, emit: Callable[[Event], None]) -> None:
        driver = plugins.load("eyes", self._bench.switch_driver)
        while True:
            try:
                with closing(await asyncio.to_thread(driver, self._bench.switch_options)) as switch:
                    pressed, looks = await asyncio.to_thread(switch.blocked), 0
                    emit(PartChanged(time.monotonic_ns(), SWITCH, True))
                    while True:
                        self.switch = "closed" if pressed else "open"
                        await asyncio.sleep(LOOK_EVERY_S)
                        looks = (looks + 1) * (await asyncio.to_thread(switch.blocked) != pressed)
                        if looks == STEADY_LOOKS:
                            pressed, looks = not pressed, 0
                            if pressed:
                                self._measure(emit)
            except (OSError, ValueError) as error:
                self.switch = None
                emit(PartChanged(time.monotonic_ns(), SWITCH, False, str(error)))
                await asyncio.sleep(REOPEN_S)

    async def _file(self, emit: Callable[[Event], None]) -> None:
        while True:
            file = await self._files.get()
            if self._permit and self._able():
                now = time.monotonic_ns()
                emit(replace(file, now=now, deadline_ns=now + self._within_ns))
            else:  # a file can wait
                self._files.put_nowait(file)
                await asyncio.sleep(10 * LOOK_EVERY_S)

    def _measure(self, emit: Callable[[Event], None]) -> None:
        if self._permit:
            now = time.monotonic_ns()
            end = now + self._bench.lasts_ms * MS
            emit(Triggered(now, 0, next(self._tags), now, end, end + self._within_ns))
