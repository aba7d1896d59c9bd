"""The control process: carries events to the core, and its commands to the link and workers."""

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import Coroutine
from functools import partial
from typing import Any

import msgspec

from sorter.config import plugins
from sorter.config.station import limits_reference_age
from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.commands import SHADES, DeviceCommand, Infer, SendVerdicts, SetOutputs, Shade
from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.health import INFERENCE, JOURNAL, RECORDER
from sorter.core.messages import Journalled, Ready
from sorter.core.modes import Wish
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Record
from sorter.core.rules import Plan
from sorter.core.units import MS, SECOND
from sorter.daemon.bench import BenchLink
from sorter.daemon.changeover import Changeover, described
from sorter.daemon.control_socket import ControlSocket, Handlers, Request, user_name
from sorter.daemon.gauges import Gauges
from sorter.daemon.inference_pool import InferencePool
from sorter.daemon.links import Talk, mailbox_with_eye, talk_of
from sorter.daemon.log import log_record
from sorter.daemon.pc_eye import watch_eye
from sorter.daemon.pc_inputs import sampling
from sorter.daemon.products import begin_with, uncovered_by
from sorter.daemon.recording import Recording, run_of
from sorter.daemon.setup import Setup
from sorter.daemon.shadow import Shadow
from sorter.daemon.state import State
from sorter.daemon.tally import Tally
from sorter.daemon.workers import device_workers, make_slots
from sorter.devices.link import Link
from sorter.inference.uses import needed_process
from sorter.plc.soft import SoftPlc
from sorter.records.entries import Change, Product

TICK_S = events.TICK_NS / SECOND
FINISH_WITHIN_S = 10.0
QUIET_S = 0.5  # with nothing in flight, for items that had left the feeder but not reached the eye
PRIORITY = 10
UNREFERENCED = (
    "gives calibrated spectra, whose reference has no known age: have it give raw counts, or "
    "remove references.max_age_min"
)

log = logging.getLogger("sorter")


class Daemon:
    def __init__(self, setup: Setup, state: State) -> None:
        self._setup, self._state = setup, state
        station, about = setup.station, run_of(setup)
        state.require_same_kind(about.simulated)
        self._core = Controller(setup.line, setup.plan, state.wish(), state.last_item)
        self._talk: Talk | BenchLink
        self._link: Link
        if station.bench:
            self._talk = self._link = BenchLink(station.bench, self._able, int(setup.item_ms * MS))
        else:
            self._talk = talk_of(station, setup.line, boot=int(time.time()))
            self._link = plugins.load("links", station.plc.link)(station.plc, self._talk)
        slots = make_slots(setup)
        self._devices = device_workers(setup, slots, self._from_device, self._device_died)
        changed = partial(self._part_changed, INFERENCE)
        self._pool = InferencePool(slots, station.inference.gpu, self._spawn, self._stamp, changed)
        self._recording = recording = Recording(setup, state, self._core, slots, self._tell, about)
        self._shadow = Shadow(setup, slots, recording, self._spawn, self._tell)
        first = begin_with(setup)
        self._products = Changeover(setup, first, self._pool, self._shadow, recording, self._apply)
        self._tally = Tally(first[0].product)
        self._plans = {_key(setup.plan): setup.plan}
        uses = setup.plan.models
        self._gauges = Gauges(needed_process(station, uses), setup.path.parent, self._tell)
        self._tasks: set[asyncio.Task[None]] = set()
        self._stop = asyncio.Event()
        self._wishing = asyncio.Lock()
        self._referencing = asyncio.Lock()
        self._error: BaseException | None = None
        self._closed = False

    async def run(self) -> None:
        loop, setup, recording = asyncio.get_running_loop(), self._setup, self._recording
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._stop.set)
        loop.set_exception_handler(lambda _, context: self._crashed(context))
        gc.freeze()
        _raise_priority()
        handlers: Handlers = {"status": (Request, self._nothing)}
        handlers |= {wish.value: (Request, partial(self._wish, wish)) for wish in Wish}
        handlers |= {shade: (Request, partial(self._reference, shade)) for shade in SHADES}
        handlers |= self._products.handlers | recording.handlers
        for worker in (*self._devices.values(), recording.journal, recording.recorder.worker):
            self._spawn(worker.run())
        self._pool.start(self._products.current)
        recording.begin(self._products.current.product, user_name(os.getuid()))
        if not isinstance(self._talk, BenchLink) and (mailbox := mailbox_with_eye(self._talk)):
            self._spawn(watch_eye(setup.station.mailbox, setup.line, mailbox, self._tell))
        if (earlier := self._state.earlier_run) and not setup.station.bench:
            self._tell(msgspec.structs.replace(earlier, now=time.monotonic_ns()))
        for job in self._gauges.run(), self._run_link(), self._tick(), self._resume_shadow():
            self._spawn(job)
        pc = self._talk.pc if isinstance(self._talk, SoftPlc) else None
        socket = ControlSocket(handlers, self._status, recording.stream)
        try:
            with sampling(setup.station, pc):
                async with socket.serving(self._state.socket):
                    await self._stop.wait()
                    await self._finish()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._error:
            raise self._error

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """For one that runs until it is cancelled."""
        task = asyncio.create_task(job)
        task.add_done_callback(self._ended)
        self._tasks.add(task)
        return task

    async def _run_link(self) -> None:
        await self._gauges.first_read()  # no link, no permit; so no item comes before them
        await self._link.run(self._tell)

    async def _resume_shadow(self) -> None:
        await self._products.resume_shadow()
        await asyncio.Future()

    def _tell(self, event: events.Event) -> None:
        if self._closed:
            return
        self._recording.tracer.event(event)
        for command in self._core.handle(event):
            if isinstance(command, DeviceCommand):
                self._devices[command.device].send(command)
            elif isinstance(command, Infer):
                self._pool.send(command)
            elif isinstance(command, (SendVerdicts, SetOutputs)):
                self._talk.submit(command)
            else:
                self._publish(command)
        # Before the link can acknowledge a report, so a kill loses none.
        self._recording.stream.flush()

    def _stamp(self, event: events.Event) -> None:
        self._tell(msgspec.structs.replace(event, now=time.monotonic_ns()))

    def _publish(self, record: Record) -> None:
        entry = self._recording.publish(record)
        if not isinstance(record, ItemRecord):
            log_record(record)
            return
        self._tally.add(record)
        if self._shadow.product:
            self._shadow.offer(entry, self._plans[record.recipe, *record.models.values()])
        if record.source and record.reason is not Reason.SHUT_DOWN:
            folder = self._devices[self._setup.devices[0].name]
            self._recording.when_stored(partial(folder.send, Journalled(record.seen_ns)))
            self._recording.recorder.flush()

    def _apply(self, product: Product) -> None:
        self._plans[_key(product.plan)] = product.plan
        self._tally.product(product)
        self._recording.product(product)
        self._tell(events.RecipeChanged(time.monotonic_ns(), product.plan))

    def _from_device(self, device: str, message: Any) -> None:
        if isinstance(message, Ready):
            why = self._uncovered(device, *message.range_nm) if message.range_nm else ""
            why = why or self._unreferenced(device)
            if why and not self._core.health.situation.warm:
                raise BadInputError(f"{self._setup.path}: device {device!r} {why}")
            self._part_changed(device, not why, why)
        elif isinstance(message, events.Triggered) and isinstance(self._link, BenchLink):
            self._link.offer(message)
        else:
            self._stamp(message)

    def _device_died(self, device: str, why: str) -> None:
        if isinstance(self._link, BenchLink):
            self._link.forget()
        self._part_changed(device, False, why)

    def _part_changed(self, part: str, up: bool, why: str) -> None:
        self._tell(events.PartChanged(time.monotonic_ns(), part, up, why))

    def _able(self) -> bool:
        health = self._core.health
        return not (health.down or any(a is Alarm.NO_PROCESS_VALUE for a, _ in health.alarms))

    def _uncovered(self, device: str, low_nm: float, high_nm: float) -> str:
        station = next(spec.station for spec in self._setup.devices if spec.name == device)
        self._products.ranges_nm[device] = station, low_nm, high_nm
        return uncovered_by(self._products.current.product, station, low_nm, high_nm)

    def _unreferenced(self, part: str) -> str:
        """A device that needs references says so before it is ready."""
        specs = (each for each in self._setup.devices if not each.simulator)
        sensor = {s.name: self._setup.station.stations[s.station] for s in specs}.get(part)
        return UNREFERENCED * (
            limits_reference_age(sensor) and part not in self._core.renewal.states
        )

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            self._tell(events.Tick(time.monotonic_ns()))
            self._recording.tick(time.monotonic_ns())
            self._pool.retire(lambda: self._core.items)

    async def _finish(self) -> None:
        """Drop the permit, see the belt's items out, and store their records."""
        self._stop.clear()
        self._tell(events.ShutdownAsked(time.monotonic_ns()))
        started = busy = time.monotonic()
        while not (self._stop.is_set() or self._error):
            now = time.monotonic()
            busy = now if self._core.in_flight else busy
            if now - busy > QUIET_S or now - started > FINISH_WITHIN_S:
                break
            await asyncio.sleep(TICK_S / 2)
        self._tell(events.ShutdownAsked(time.monotonic_ns(), final=True))
        self._closed = True
        await self._recording.finish()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._crashed({"exception": task.exception(), "message": "a task ended"})

    def _crashed(self, context: dict[str, Any]) -> None:
        """Stop on anything unforeseen: without verdicts, the PLC fails safe."""
        self._error = self._error or context.get("exception") or RuntimeError(context["message"])
        self._stop.set()

    async def _nothing(self, request: Request) -> None:
        pass

    async def _wish(self, wish: Wish, request: Request) -> None:
        self._tell(events.OperatorAsked(time.monotonic_ns(), wish))  # a slow disk delays no stop
        self._recording.note(Change(request.by, "wish", wish))
        async with self._wishing:
            await asyncio.to_thread(self._state.remember, self._core.health.situation.wish)

    async def _reference(self, shade: Shade, request: Request) -> dict[str, Any]:
        renewal = self._core.renewal
        if not renewal.states:
            raise BadInputError("no device that needs references is running")
        async with self._referencing:
            for asked in (False, True):  # the line may be at one of its own
                if asked:
                    self._tell(events.ReferenceAsked(time.monotonic_ns(), (shade,)))
                while renewal.busy:  # noqa: ASYNC110 - the core has no events to wait for
                    await asyncio.sleep(TICK_S)
            taken = sorted(renewal.states.keys() - renewal.refused)
            outcome = {"taken": taken, "refused": dict(renewal.refused)}
        self._recording.note(Change(request.by, "reference", shade, outcome))
        return outcome

    def _status(self) -> dict[str, Any]:
        core, recording = self._core, self._recording
        others = {
            INFERENCE: self._pool.pid,
            JOURNAL: recording.journal.pid,
            RECORDER: recording.recorder.worker.pid,
        }
        return {
            "line": self._setup.station.name,
            "mode": core.health.mode,
            "recipe": described(self._products.current.product),
            "shadow": self._shadow.status(),
            "alarms": [
                {"alarm": alarm, "subject": subject, "detail": detail}
                for (alarm, subject), detail in core.health.alarms.items()
            ],
            "speed_m_s": round(core.tracker.belt.speed * 1e6, 3),
            "references": {name: s.problem or "ok" for name, s in core.renewal.states.items()},
            "process": self._gauges.values(),
            "switch": self._link.switch if isinstance(self._link, BenchLink) else None,
            "in_flight": core.in_flight,
            "processes": {name: worker.pid for name, worker in self._devices.items()} | others,
            **recording.status(),
            **self._tally.status(),
        }


def _key(plan: Plan) -> tuple[str, ...]:
    """As an item's record names it."""
    return plan.digest, *{use.name: use.digest for use in plan.models}.values()


def _raise_priority() -> None:
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(PRIORITY))
    except PermissionError:
        log.info("running at normal priority; CAP_SYS_NICE would allow real-time priority")
