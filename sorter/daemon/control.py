"""The control process: carries events to the core, and its commands to the link and workers."""

import asyncio
import gc
import os
import signal
import time
from collections.abc import Coroutine
from typing import Any

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.commands import DeviceCommand, Infer, SendVerdicts, SetOutputs
from sorter.core.controller import Controller
from sorter.core.health import INFERENCE, JOURNAL, RECORDER
from sorter.core.record import ItemRecord, Record
from sorter.core.units import SECOND
from sorter.daemon.alarm_board import AlarmBoard
from sorter.daemon.broker_link import BrokerLink
from sorter.daemon.changeover import Changeover, described
from sorter.daemon.control_socket import ControlSocket, Feed, Handlers, Request, user_name
from sorter.daemon.finishing import Finishing
from sorter.daemon.hardware import Hardware
from sorter.daemon.inference_pool import InferencePool
from sorter.daemon.jet_tests import JetTests
from sorter.daemon.layout import layout_of
from sorter.daemon.log import log_record
from sorter.daemon.lookout import Lookout
from sorter.daemon.machine import Inside, Machine
from sorter.daemon.operating import Operating
from sorter.daemon.priority import raise_priority
from sorter.daemon.recording import Recording, run_of
from sorter.daemon.setup import Setup
from sorter.daemon.shadow import Shadow
from sorter.daemon.state import State
from sorter.daemon.systemd import Progress
from sorter.daemon.tally import Tally
from sorter.records.entries import Product

TICK_S = events.TICK_NS / SECOND


class Daemon:
    def __init__(self, setup: Setup, state: State, machine: Machine | None = None) -> None:
        """By default, on the hardware that the station file names."""
        self._setup, self._state = setup, state
        self._machine = machine = machine or Hardware(setup, state.earlier_run)
        about, slots, stamp = run_of(setup, machine.simulated), machine.slots, self._stamp
        state.require_same_kind(about.simulated)
        self._core = core = Controller(setup.line, setup.plan, state.wish(), state.last_item)
        self._pool = InferencePool(
            slots, setup.station.inference, setup.state, self._spawn, stamp, self._inference_changed
        )
        self._recording = recording = Recording(setup, state, core, slots, stamp, about)
        self._shadow = Shadow(setup, slots, recording, self._spawn, stamp)
        first = machine.first_product()
        self._products = Changeover(setup, first, self._pool, self._shadow, recording, self._apply)
        self._operating = Operating(core, state, stamp, recording.note)
        self._tally = Tally(first[0].product, state.lot_exits, state.left_open)
        self._alarms = AlarmBoard(recording.note)
        self._broker = BrokerLink(setup, about.simulated, recording, self._spawn, stamp)
        self._layout = layout_of(setup, about.simulated)
        played = lambda: core.tracker.belt.sampled_ns  # noqa: E731
        clock = played if machine.simulated else time.monotonic_ns
        self._lookout = Lookout(core, self._status, clock)
        self._hardware = hardware = machine if isinstance(machine, Hardware) else None
        self._jets = JetTests(core, hardware and hardware.talk, recording.note)
        self._plans = {setup.plan.key: setup.plan}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stop = asyncio.Event()
        self._error: BaseException | None = None
        self._halted = self._closed = False

    async def run(self, progress: Progress | None = None) -> None:
        loop, recording, products = asyncio.get_running_loop(), self._recording, self._products
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._stop.set)
        loop.set_exception_handler(lambda _, context: self._crashed(context))
        gc.freeze()
        if not self._machine.simulated:  # a recording played at speed could starve a real line
            raise_priority()
        feeds: dict[str, Feed] = {"subscribe": recording.stream.listeners, "watch": self._lookout}
        socket = ControlSocket(self._handlers(), self._status, feeds, self._machine.slots)
        parts = self._core, self._pool, products, recording
        try:
            with self._machine.running(Inside(*parts, self._tell, self._spawn, self._halt)):
                for worker in recording.journal, recording.recorder.worker:
                    self._spawn(worker.run())
                self._pool.start(products.current)
                recording.begin(products.current.product, user_name(os.getuid()))
                if why := self._setup.own_refused:
                    self._stamp(events.Warned(0, Alarm.RECIPE_REFUSED, why))
                self._spawn(self._tick(progress))
                self._spawn(self._lookout.run())
                self._spawn(self._resume_shadow())
                async with socket.serving(self._state.socket):
                    self._broker.start()
                    await self._stop.wait()
                    await self._finish()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._error:
            raise self._error

    def _handlers(self) -> Handlers:
        async def layout(request: Request) -> dict[str, Any]:
            return self._layout

        handlers: Handlers = {"layout": (Request, layout)}
        for part in self._operating, self._alarms, self._products, self._recording, self._tally:
            handlers |= part.handlers
        return handlers | self._jets.handlers | (self._hardware.handlers if self._hardware else {})

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """For one that runs until it is cancelled."""
        task = asyncio.create_task(job)
        task.add_done_callback(self._ended)
        self._tasks.add(task)
        return task

    async def _resume_shadow(self) -> None:
        await self._products.resume_shadow()
        await asyncio.Future()

    def _tell(self, event: events.Event) -> None:
        if self._closed:
            return
        self._recording.tracer.event(event)
        for command in self._core.handle(event):
            if isinstance(command, DeviceCommand):
                self._machine.send(command)
            elif isinstance(command, Infer):
                self._machine.infer(command)
            elif isinstance(command, (SendVerdicts, SetOutputs)):
                self._machine.submit(command)
            else:
                self._publish(command)
        # Before the link can acknowledge a report, so a kill loses none.
        self._recording.stream.flush()

    def _stamp(self, event: events.Event) -> None:
        """For every event but the machine's own: its clock need not be the host's."""
        if isinstance(event, events.OperatorAsked | events.ShutdownAsked):
            self._jets.interrupt()  # whatever the wish: Stop, too, must end the air
        self._tell(self._machine.stamped(event))

    def _publish(self, record: Record) -> None:
        entry = self._recording.publish(record)
        if not isinstance(record, ItemRecord):
            log_record(record)
            self._alarms.take(record)
            self._operating.note(record)
            self._tally.note(record)
            return
        self._tally.add(record)
        self._lookout.recorded(record)
        if self._shadow.product:
            self._shadow.offer(entry, self._plans[record.recipe, *record.models.values()])
        self._machine.recorded(record)

    def _apply(self, product: Product) -> None:
        self._plans[product.plan.key] = product.plan
        self._tally.product(product)
        self._recording.product(product)
        self._stamp(events.RecipeChanged(0, product.plan))
        if self._setup.own_refused:
            self._stamp(events.Warned(0, Alarm.RECIPE_REFUSED, ""))

    def _inference_changed(self, up: bool, why: str) -> None:
        self._stamp(events.PartChanged(0, INFERENCE, up, why))

    async def _tick(self, progress: Progress | None) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            self._machine.tick()
            self._recording.tick(time.monotonic_ns())
            self._pool.retire(lambda: self._core.items)
            if progress:
                linking = None if self._closed else self._hardware
                progress.ticked(self._core.health, linking.link_attempts if linking else None)

    async def _finish(self) -> None:
        """Drop the permit, see the belt's items out, and store their records."""
        self._stop.clear()
        self._stamp(events.ShutdownAsked(0))
        if self._error:  # no item is waited for, but the PLC should still hear of the permit
            await asyncio.sleep(self._setup.line.verdict_ns / SECOND)
        core = self._core
        finishing = Finishing(core.line, time.monotonic(), core.tracker.belt.at_mm, core.last_item)
        while not (self._stop.is_set() or self._halted):
            belt_mm = core.tracker.belt.at_mm
            if not finishing.waits(time.monotonic(), belt_mm, core.in_flight, core.last_item):
                break
            await asyncio.sleep(TICK_S / 2)
        self._stamp(events.ShutdownAsked(0, final=True))
        self._closed = True
        self._machine.hang_up()
        await self._recording.finish()
        await self._broker.finish()

    def _halt(self) -> None:
        self._halted = True
        self._stop.set()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._crashed({"exception": task.exception(), "message": "a task ended"})

    def _crashed(self, context: dict[str, Any]) -> None:
        """Stop on anything unforeseen: without verdicts, the PLC fails safe."""
        self._error = self._error or context.get("exception") or RuntimeError(context["message"])
        self._halt()

    def _status(self) -> dict[str, Any]:
        core, recording, machine = self._core, self._recording, self._machine.status()
        machine["processes"] |= {
            INFERENCE: self._pool.pid,
            JOURNAL: recording.journal.pid,
            RECORDER: recording.recorder.worker.pid,
        }
        exits = core.line.exit_names
        return {
            "run": self._state.run,
            "time_ns": time.time_ns(),  # ages go by this, as a panel's own clock may be wrong
            "line": self._setup.station.name,
            "station_file": str(self._setup.path.absolute()),
            "mode": core.health.mode,
            "wish": core.health.situation.wish,
            "recipe": described(self._products.current.product),
            "grades": [
                {"name": g.name, "exit": exits[g.exit], "reject": g.name in core.plan.rejects}
                for g in core.plan.grades
            ],
            "shadow": self._shadow.status(),
            **self._alarms.status(),
            "speed_m_s": round(core.tracker.belt.speed * 1e6, 3),
            "references": {name: s.problem or "ok" for name, s in core.renewal.states.items()},
            "mqtt": self._broker.status(),
            "reference_asked": self._operating.asked,
            "in_flight": core.in_flight,
            "devices": {},  # a recording has none
            **machine,
            **recording.status(),
            **self._tally.status([lot.id for lot in recording.lots.open]),
        }
