"""A run in real time whose referee works as it goes, in a process of its own at idle priority.

The line hands over each item that has left it, so neither grows with the run. It is for a run with
no faults and one recipe: the referee's copy of the line follows only what can happen in that.
"""

import multiprocessing
import os
import signal
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from multiprocessing.connection import Connection
from pathlib import Path

import cv2

from sorter.core.record import ItemRecord
from sorter.core.units import SECOND
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.simulator.daemon_process import DaemonFailedError
from sorter.simulator.eras import Eras
from sorter.simulator.feeder import Body
from sorter.simulator.instruments import Instrument
from sorter.simulator.realtime import RealtimeRun, Watcher
from sorter.simulator.referee import Referee
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario
from sorter.simulator.senses import Pictured
from sorter.simulator.world import KEPT_HISTORY, World

EVERY_NS = SECOND
BEHIND_NS = 5 * SECOND  # what befalls the line just after an item has left can still explain it
KEPT_SPANS = 2000
ROWS_AT_ONCE = 2000  # a reader that waits for a core must not hold the journal's log open

Spans = list[tuple[int, int]]


@dataclass
class Taken:
    """By one device, since the last news."""

    triggers_ns: list[int]
    dropped: set[int]
    held_up: Spans  # the latest, whether new or not


@dataclass
class News:
    now: int
    gone: list[Body]
    devices: dict[str, Taken]
    spans: dict[str, Spans]
    covers: dict[str, list[tuple[int, bool]]]
    final: bool


class JudgedApart(RealtimeRun):
    def __init__(self, scenario: Scenario, state: Path) -> None:
        """It forks, so make it before any thread starts. It must be closed."""
        super().__init__(scenario, state)
        self.judged = 0
        self._turns = dict.fromkeys(self.world.instruments, 0)  # the first trigger not yet told
        self._due_ns = 0
        cv2.setNumThreads(0)  # a fork would wait for ever for its pool
        context = multiprocessing.get_context("fork")
        self._channel, theirs = context.Pipe()
        given = scenario, self.world, state / FILE_NAME, theirs, self._channel
        self._referee = context.Process(target=_referee, args=given)
        self._referee.start()
        theirs.close()
        self._sender = ThreadPoolExecutor(1)  # a referee that falls behind must hold nothing up

    def run(self, watch: Watcher | None = None) -> Report:
        def watched(run: RealtimeRun) -> None:
            if (now := time.monotonic_ns()) >= self._due_ns:
                self._due_ns = now + EVERY_NS
                self._hand_over(final=False)
                while self._channel.poll():
                    self._hear()
            if watch:
                watch(run)

        return super().run(watched)

    def close(self) -> None:
        self._referee.kill()
        self._referee.join()
        self._sender.shutdown(cancel_futures=True)
        self._channel.close()

    def _judge(self, costs: Report) -> Report:
        self._hand_over(final=True)
        while not (found := self._hear()):
            pass
        world = self.world
        amiss = found["phantom_records"] or world.air.over_limit or self.judged != world.feeder.fed
        return costs | found | {"fed": world.feeder.fed, "clean": found["clean"] and not amiss}

    def _hear(self) -> Report | None:
        try:
            heard: tuple[int, Report | None] = self._channel.recv()
        except (EOFError, ConnectionError):
            raise DaemonFailedError("the referee's process ended") from None
        self.judged, found = heard
        return found

    def _hand_over(self, final: bool) -> None:
        world = self.world
        with self.lock:
            devices = {name: self._taken(each) for name, each in world.instruments.items()}
            gone = world.forget() + [body for lane in world.lanes if final for body in lane]
            spans = {name: [*each] for name, each in [*world.troubles.spans.items()]}
            covers = {name: [*each] for name, each in world.covers.items()}
            news = News(world.now, gone, devices, spans, covers, final)
        self._sender.submit(self._channel.send, news)

    def _taken(self, instrument: Instrument) -> Taken:
        name, triggers = instrument.spec.name, []
        if instrument.spec.triggered:
            starts = map(instrument.start_ns, count(self._turns[name]))
            triggers = [start for start in takewhile(bool, starts) if start]
            self._turns[name] += len(triggers)
        return Taken(triggers, set(instrument.dropped), instrument.held_up[-KEPT_HISTORY:])


def continued(known: Spans, latest: Spans) -> Spans:
    """On a busy PC, the line's own latest do not reach back to the items that are being judged."""
    earlier = [span for span in known if not latest or span[1] <= latest[0][0]]
    return [*earlier, *latest][-KEPT_SPANS:]


class _Follower:
    """Keeps a copy of the line up to date, and gives the referee the records of its items."""

    def __init__(self, scenario: Scenario, world: World, journal: Path) -> None:
        assert scenario.stock
        senses = Pictured(scenario.setup, world, scenario.stock)
        self.referee = Referee(Eras(scenario.setup), world, senses, False, True, lambda *_: None)
        self._world, self._journal, self._place = world, journal, 0
        self._early = deque[ItemRecord]()  # read, but maybe of items not yet handed over

    def follow(self, news: News) -> None:
        world = self._world
        for body in news.gone:
            world.lanes[body.lane].append(body)
        for name, taken in news.devices.items():
            instrument = world.instruments[name]
            for time_ns in taken.triggers_ns:
                instrument.trigger(time_ns)
            instrument.dropped |= taken.dropped
            instrument.held_up = continued(instrument.held_up, taken.held_up)
        for name, latest in news.spans.items():
            world.troubles.spans[name] = continued(world.troubles.spans[name], latest)
        world.covers.update(news.covers)
        world.now = news.now - BEHIND_NS
        gone_mm = world.motion.at(news.now) - world.end_mm - 2 * world.line.max_length_mm
        while self._early or self._read():
            if not news.final and world.motion.at(self._early[0].seen_ns) > gone_mm:
                break
            self.referee.receive(self._early.popleft())
        self.referee.review(news.final)

    def report(self) -> Report:
        referee = self.referee
        return {
            **referee.counts,
            "clean": referee.clean,
            "phantom_records": referee.phantoms(),
            "reasons": dict(referee.reasons.most_common()),
            "examples": referee.examples,
        }

    def _read(self) -> bool:
        with reading(self._journal) as database:
            clause = "WHERE place > ? ORDER BY place LIMIT ?"
            for row in select(database, clause, (self._place, ROWS_AT_ONCE)):
                self._place = row.place
                self._early.append(row.record)
        return bool(self._early)


def _referee(
    scenario: Scenario, world: World, journal: Path, channel: Connection, other_end: Connection
) -> None:
    other_end.close()  # so that this ends with the line, however that does
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    follower = _Follower(scenario, world, journal)
    with suppress(EOFError, ConnectionError):
        while news := channel.recv():
            follower.follow(news)
            judged = sum(follower.referee.counts.values())
            channel.send((judged, follower.report() if news.final else None))
