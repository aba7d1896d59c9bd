"""A run in virtual time: the real core, protocol and queue, with modelled delays between them."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import psutil

from sorter.core import events
from sorter.core.agenda import Agenda
from sorter.core.clock import ClockFit
from sorter.core.commands import Infer, SendVerdicts, SetOutputs
from sorter.core.controller import Controller
from sorter.core.readings import Window
from sorter.core.record import ItemRecord, Record
from sorter.core.units import MS, SECOND
from sorter.core.wire import MAX_REGISTERS
from sorter.daemon.links import talk_of
from sorter.daemon.state import resumed
from sorter.devices.reduction import reading_done
from sorter.devices.ring import Answer, Ring, trigger_time
from sorter.inference.jobs import outcome
from sorter.inference.queue import Queue
from sorter.simulator.eras import Eras
from sorter.simulator.instruments import LONGEST_STALL_NS
from sorter.simulator.long_run import Tenths
from sorter.simulator.referee import Referee
from sorter.simulator.report import Figures, Report
from sorter.simulator.scenario import SATURATED, Scenario
from sorter.simulator.senses import Pictured, Senses, Symbolic
from sorter.simulator.virtual_link import HOP_NS, VirtualLink
from sorter.simulator.virtual_records import VirtualRecords
from sorter.simulator.world import Happening, World

CROP_NS = MS
PHOTO_MODEL_NS, SPECTRUM_MODEL_NS = 2 * MS, MS // 5
SLOW_MODEL_NS = 5 * MS


class VirtualRun:
    def __init__(self, scenario: Scenario, state: Path | None = None) -> None:
        setup = scenario.setup
        self.world = World(scenario)
        self.now = 0
        self.listeners: list[Callable[[Record], None]] = []
        self._scenario = scenario
        self._link = VirtualLink(self.world, self.at, self.tell, scenario.seed + 3)
        self._talk = talk_of(setup.station, setup.line, boot=0)
        self._last_items: deque[ItemRecord] = deque(maxlen=MAX_REGISTERS)
        self._agenda: Agenda[Happening] = Agenda()
        self._costs = _model_costs(scenario)
        self._queue, self._inferring = Queue(self._costs), False
        self._clocks = {name: ClockFit() for name in self.world.instruments}
        raw = bool(state) and setup.station.records.raw_frames
        self._senses: Senses = (
            Pictured(setup, self.world, scenario.stock, raw)
            if scenario.stock
            else Symbolic(setup, self.world, scenario.seed)
        )
        self._records = VirtualRecords(scenario, state, self._senses) if state else None
        last_item = self._records.last_item if self._records else 0
        self.core = Controller(setup.line, setup.plan, last_item=last_item)
        per_item_ns = sum(self._costs[use.digest] for use in setup.plan.models)
        self._capacity = SECOND / per_item_ns if per_item_ns else None
        overloaded = setup.station.items.rate_per_s * per_item_ns > SATURATED * SECOND
        self._figures = Figures(scenario)
        self.referee = Referee(
            Eras(setup), self.world, self._senses, overloaded, False, self._figures.add
        )
        self._tenths = Tenths(scenario.items)
        self._running = True

    def run(self) -> Report:
        started, wall_started = time.process_time(), time.perf_counter()
        with _seldom_collecting(), closing(self._records) if self._records else nullcontext():
            self._sort()
        self.referee.review(final=True)
        fed = max(self.world.feeder.fed, 1)
        costs: Report = {
            "time": "virtual",
            "inference_capacity_per_s": self._capacity and round(self._capacity, 1),
            "simulated_items_per_s": round(fed / (time.perf_counter() - wall_started)),
            "cpu_ms_per_item": round(1000 * (time.process_time() - started) / fed, 3),
            "memory_mb": round(psutil.Process().memory_full_info().pss / 1e6),
        }
        costs |= {"tenths": self._tenths.rows} if self._tenths.rows else {}
        return self._figures.report(self.world, self.referee, costs)

    def at(self, time_ns: int, happen: Callable[..., None], *arguments: Any) -> None:
        self._agenda.add(time_ns, (time_ns, happen, arguments))

    def tell(self, event: events.Event) -> None:
        if self._records:
            self._records.tracer.event(event)
        for command in self.core.handle(event):
            # Exact types, as an `isinstance` that fails is slow for a `Struct`.
            if type(command) is Window:
                self._look(command)
            elif type(command) is Infer:
                self._queue.add(command)
                if not self._inferring:
                    self._infer()
            elif type(command) is SendVerdicts:
                self._talk.submit(command)
            elif type(command) is SetOutputs:
                self._talk.submit(command)
                self.world.invited = command.permit
            elif isinstance(command, Record):
                if isinstance(command, ItemRecord):
                    self._last_items.append(command)
                if self._records:
                    self._records.publish(self.now, command)
                self.referee.receive(command)
                self._figures.note(command)
                for listener in self.listeners:
                    listener(command)

    def _sort(self) -> None:
        mortal = "pc-killed" in self._scenario.faults
        self._start()
        while self._running:
            self.now, happen, arguments = self._agenda.pop()
            if mortal and self.world.pc_dead(self.now):
                self._start_again()
            else:
                happen(*arguments)
        self.tell(events.ShutdownAsked(self.now, final=True))
        if self._records:
            self._records.end(self.now)

    def _start(self, *first: events.Event) -> None:
        if self._records:
            self.tell(self._records.begin(self.now, self.core))
            self._records.note_gap(self.now)
        for event in first:
            self.tell(event)
        for part in sorted(self.core.health.down):
            self.tell(events.PartChanged(self.now, part, True))
        self._link.start(self.now, self._talk)
        self._tick()

    def _start_again(self) -> None:
        """All that the PC was doing is lost, but for what it had given the journal."""
        setup, last = self._scenario.setup, list(self._last_items)
        self.now = self.world.troubles.spans["pc-killed"][-1][1]
        self.world.invited = False
        self.world.advance(self.now)
        self._agenda, self._queue, self._inferring = Agenda(), Queue(self._costs), False
        if self._records:
            self._records.killed()
        self.core = Controller(setup.line, setup.plan, last_item=self.core.last_item)
        self._talk = talk_of(setup.station, setup.line, boot=self.now // MS)
        self._start(resumed(self.now, last[-1].now if last else 0, last))

    def _tick(self) -> None:
        world = self.world
        self.tell(events.Tick(self.now))
        for name, instrument in world.instruments.items():
            if (latched := instrument.clock_ns(self.now + HOP_NS // 2)) is not None:
                self._clocks[name].observe(latched, self.now, self.now + HOP_NS)
        if self._records:
            self._records.flush()
        self.referee.review()
        self._figures.jet_errors.extend(world.air.errors_mm)
        del world.air.errors_mm[:]
        self._tenths.look(world.feeder.fed)
        self._running = not (world.stuck or (world.finished and not self.core.in_flight))
        # Seldom, to save time, unless a mailbox's sensor may be given up on a tick.
        self.at(
            self.now + events.TICK_NS * (1 if self._scenario.setup.plan.optional else 5), self._tick
        )

    def _look(self, window: Window) -> None:
        """Play a device's ring over just the readings that matter to one window."""
        instrument = self.world.instruments[window.device]
        if instrument.spec.trigger == "software" and self.now < window.end_ns:
            if self.now < (due_ns := trigger_time(instrument.spec, window)):
                self.at(due_ns, self._look, window)
                return
            instrument.trigger(self.now)
        if instrument.by_plc:
            # Its triggers are not known ahead of their time.
            self.world.advance(self.now)
            due = instrument.start_ns(instrument.turn_at(window.start_ns)) is None
            if due and self.now < min(window.end_ns, window.give_up_ns):
                self.at(self.now + 2 * MS, self._look, window)
                return
        spec, asked = instrument.spec, self.now + HOP_NS
        ring: Ring[int] = Ring(spec, self._clocks[window.device])
        answers: list[Answer[int]] = []
        now, waiting = asked, False
        # With no clock, a reading from long before may arrive in the window and seem to belong.
        warm_up_ns = spec.period_ns + LONGEST_STALL_NS * (instrument.clock_offset_ns is None)
        last_ns = window.give_up_ns if window.give_up_ns > asked else asked
        turn = instrument.turn_at(window.start_ns - warm_up_ns)
        while not answers and (exposure := instrument.exposure(turn)):
            arrival = exposure.arrival_ns
            if arrival > asked and not waiting:
                answers, waiting = ring.ask(window, asked), True
            if answers or arrival > last_ns:
                break
            sequence, started = instrument.sequence(turn), instrument.clock_ns(exposure.start_ns)
            for _ in range(exposure.copies):
                answers += ring.add(sequence, started, arrival, turn)
            now, turn = arrival if arrival > now else now, turn + 1
        if not waiting:
            answers = ring.ask(window, asked)
        if not answers:
            now = max(now, min(ring.held_until_ns, window.give_up_ns))
            answers = ring.answers(now)
        if not answers:
            now = max(now, window.give_up_ns)
            answers = ring.answers(now)
        now += HOP_NS + CROP_NS * bool(spec.view)
        self.at(now, self.tell, reading_done(now, window, self._senses.reduce(*answers[0])))

    def _infer(self) -> None:
        self._inferring = bool(self._queue)
        if not self._inferring:
            return
        done = self.now + HOP_NS // 10
        jobs, shed = self._queue.take(done)
        for job in jobs:
            done += self._costs[job.model] * (shed is None)
            result = shed or self._senses.infer(job)
            self.at(done + HOP_NS, self.tell, outcome(done + HOP_NS, job, result))
        self.at(done, self._infer)


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A run makes next to no cycles, so looking for them is time lost."""
    usual = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _model_costs(scenario: Scenario) -> dict[str, int]:
    """Fixed, so that a seed repeats a run. Only a slow model is given its measured time."""
    setup, costs = scenario.setup, dict[str, int]()
    for use in setup.plan.models:
        measured = int(setup.bare_ms[use.name] * MS)
        usual = PHOTO_MODEL_NS if use.photo_px else SPECTRUM_MODEL_NS
        cost = measured if measured > SLOW_MODEL_NS else usual
        costs[use.digest] = max(cost, costs.get(use.digest, 0))  # it may also run on pixels
    if "slow-inference" in scenario.faults and costs:
        per_item_ns = sum(costs[use.digest] for use in setup.plan.models)
        scale = 2 * SECOND / setup.station.items.rate_per_s / per_item_ns
        costs = {digest: int(cost * scale) for digest, cost in costs.items()}
    return costs
