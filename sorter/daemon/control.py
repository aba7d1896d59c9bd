"""The control process: carries events to the core, and its commands to the link and workers."""

import asyncio
import gc
import logging
import os
import signal
import time
from functools import partial
from typing import Any

import msgspec

from sorter.config import plugins
from sorter.config.station import limits_reference_age
from sorter.core import events
from sorter.core.alarms import ALARMS, Alarm
from sorter.core.commands import SHADES, DeviceCommand, Infer, SendVerdicts, SetOutputs, Shade
from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.health import INFERENCE, JOURNAL
from sorter.core.messages import Journalled, Ready, Stored
from sorter.core.modes import Wish
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord, ModeRecord, Record
from sorter.core.units import MS, SECOND
from sorter.daemon.bench import BenchLink
from sorter.daemon.control_socket import ControlSocket, Handler
from sorter.daemon.gauges import Gauges
from sorter.daemon.links import Talk, mailbox_with_eye, talk_of
from sorter.daemon.pc_eye import watch_eye
from sorter.daemon.pc_inputs import sampling
from sorter.daemon.setup import Setup
from sorter.daemon.state import State
from sorter.daemon.stream import Stream
from sorter.daemon.tally import Tally
from sorter.daemon.workers import make_workers
from sorter.devices.link import Link
from sorter.inference.uses import needed_process
from sorter.plc.soft import SoftPlc

TICK_S = events.TICK_NS / SECOND
FINISH_WITHIN_S = 10.0
QUIET_S = 0.5  # with nothing in flight, for items that had left the feeder but not reached the eye
STORE_WITHIN_S = 3.0
PRIORITY = 10
UNREFERENCED = (
    "gives calibrated spectra, whose reference has no known age: have it give raw counts, or "
    "remove references.max_age_min"
)

log = logging.getLogger("sorter")


class Daemon:
    def __init__(self, setup: Setup, state: State) -> None:
        self._setup, self._state = setup, state
        self._core = Controller(setup.line, setup.plan, state.wish())
        plc = setup.station.plc
        self._talk: Talk | BenchLink
        self._link: Link
        if bench := setup.station.bench:
            self._talk = self._link = BenchLink(bench, self._able, int(setup.item_ms * MS))
        else:
            self._talk = talk_of(setup.station, setup.line, boot=int(time.time()))
            self._link = plugins.load("links", plc.link)(plc, self._talk)
        self._workers = make_workers(setup, state.journal, self._received, self._died)
        self._stream = Stream(self._workers[JOURNAL].send)
        uses = setup.plan.models
        self._tally = Tally({use.output: setup.models[use.name].card.unit for use in uses})
        self._gauges = Gauges(needed_process(setup.station, uses), setup.path.parent, self._tell)
        self._stop = asyncio.Event()
        self._wishing = asyncio.Lock()
        self._referencing = asyncio.Lock()
        self._error: BaseException | None = None
        self._behind = False, 0
        self._closed = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._stop.set)
        loop.set_exception_handler(lambda _, context: self._crashed(context))
        gc.freeze()
        _raise_priority()
        handlers: dict[str, Handler] = {"status": self._status, "recipe": self._reload}
        handlers |= {wish.value: partial(self._wish, wish) for wish in Wish}
        handlers |= {shade: partial(self._reference, shade) for shade in SHADES}
        jobs = [worker.run() for worker in self._workers.values()]
        if not isinstance(self._talk, BenchLink) and (mailbox := mailbox_with_eye(self._talk)):
            setup = self._setup
            jobs.append(watch_eye(setup.station.mailbox, setup.line, mailbox, self._tell))
        if (earlier := self._state.earlier_run) and not self._setup.station.bench:
            self._tell(earlier)
        jobs += self._gauges.run(), self._run_link(), self._tick()
        tasks = [asyncio.create_task(job) for job in jobs]
        for task in tasks:
            task.add_done_callback(self._ended)
        pc = self._talk.pc if isinstance(self._talk, SoftPlc) else None
        try:
            with sampling(self._setup.station, pc):
                async with ControlSocket(handlers, self._stream).serving(self._state.socket):
                    await self._stop.wait()
                    await self._finish()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if self._error:
            raise self._error

    async def _run_link(self) -> None:
        await self._gauges.first_read()  # no link, no permit; so no item comes before them
        await self._link.run(self._tell)

    def _tell(self, event: events.Event) -> None:
        if self._closed:
            return
        for command in self._core.handle(event):
            if isinstance(command, DeviceCommand):
                self._workers[command.device].send(command)
            elif isinstance(command, Infer):
                self._workers[INFERENCE].send(command)
            elif isinstance(command, (SendVerdicts, SetOutputs)):
                self._talk.submit(command)
            else:
                self._publish(command)
        self._stream.flush()  # before the link can acknowledge a report, so a kill loses none

    def _publish(self, record: Record) -> None:
        self._stream.publish(record)
        if isinstance(record, ItemRecord):
            self._tally.add(record)
            if record.source and record.reason is not Reason.SHUT_DOWN:
                self._stream.flush()
                self._workers[self._setup.devices[0].name].send(Journalled(record.seen_ns))
        elif isinstance(record, ModeRecord):
            log.info("mode: %s", record.mode)
        elif isinstance(record, GapRecord):
            span_s = (record.now - record.from_ns) / SECOND
            log.warning(
                "gap: items of the last %.1f s may have no record (%s)", span_s, record.reason
            )
        elif record.active:
            row = ALARMS[record.alarm]
            parts = record.alarm, record.subject, f"({record.detail})" * bool(record.detail)
            log.warning("alarm: %s. %s %s", " ".join(filter(None, parts)), row.cause, row.remedy)
        else:
            log.info("cleared: %s %s", record.alarm, record.subject)

    def _received(self, part: str, message: Any) -> None:
        now = time.monotonic_ns()
        if isinstance(message, Stored):
            self._stream.journal_at(message.number)
        elif isinstance(message, Ready):
            why = self._uncovered(part, *message.range_nm) if message.range_nm else ""
            why = why or self._unreferenced(part)
            if why and not self._core.health.situation.warm:
                raise BadInputError(f"{self._setup.path}: device {part!r} {why}")
            if part == JOURNAL:
                self._stream.journal_started()
            self._tell(events.PartChanged(now, part, not why, why))
        elif isinstance(message, events.Triggered) and isinstance(self._link, BenchLink):
            self._link.offer(message)
        else:
            self._tell(msgspec.structs.replace(message, now=now))

    def _able(self) -> bool:
        health = self._core.health
        return not (health.down or any(a is Alarm.NO_PROCESS_VALUE for a, _ in health.alarms))

    def _died(self, part: str, why: str) -> None:
        if isinstance(self._link, BenchLink) and part not in (INFERENCE, JOURNAL):
            self._link.forget()
        self._tell(events.PartChanged(time.monotonic_ns(), part, False, why))

    def _uncovered(self, device: str, low_nm: float, high_nm: float) -> str:
        setup = self._setup
        station = next(spec.station for spec in setup.devices if spec.name == device)
        models = [setup.models[use.name] for use in setup.plan.models if station in use.stations]
        return next(filter(None, (model.uncovered(low_nm, high_nm) for model in models)), "")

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
            if (behind := (self._stream.far_behind, self._stream.dropped)) != self._behind:
                self._behind = behind
                self._tell(events.JournalBehind(time.monotonic_ns(), *behind))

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
        for _ in range(int(STORE_WITHIN_S / TICK_S)):
            if self._stream.stored_all:
                return
            await asyncio.sleep(TICK_S)
        raise OSError(f"{self._state.journal} did not take the last records")

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._crashed({"exception": task.exception(), "message": "a task ended"})

    def _crashed(self, context: dict[str, Any]) -> None:
        """Stop on anything unforeseen: without verdicts, the PLC fails safe."""
        self._error = self._error or context.get("exception") or RuntimeError(context["message"])
        self._stop.set()

    async def _wish(self, wish: Wish) -> dict[str, Any]:
        async with self._wishing:
            self._tell(events.OperatorAsked(time.monotonic_ns(), wish))
            await asyncio.to_thread(self._state.remember, wish)
        return await self._status()

    async def _reference(self, shade: Shade) -> dict[str, Any]:
        renewal = self._core.renewal
        if not renewal.states:
            raise BadInputError("no device that needs references is running")
        async with self._referencing:
            for asked in (False, True):  # the line may be at one of its own
                if asked:
                    self._tell(events.ReferenceAsked(time.monotonic_ns(), (shade,)))
                while renewal.busy:  # noqa: ASYNC110 - the core has no events to wait for
                    await asyncio.sleep(TICK_S)
            return {
                "taken": sorted(renewal.states.keys() - renewal.refused),
                "refused": renewal.refused,
            }

    async def _reload(self) -> dict[str, Any]:
        plan = await asyncio.to_thread(self._setup.reread_rules)
        self._tell(events.RecipeChanged(time.monotonic_ns(), plan))
        log.info("recipe: %s (%s)", plan.name, plan.digest)
        return await self._status()

    async def _status(self) -> dict[str, Any]:
        core = self._core
        return {
            "line": self._setup.station.name,
            "mode": core.health.mode,
            "recipe": {"name": core.plan.name, "digest": core.plan.digest},
            "alarms": [
                {"alarm": alarm, "subject": subject, "detail": detail}
                for (alarm, subject), detail in core.health.alarms.items()
            ],
            "speed_m_s": round(core.tracker.belt.speed * 1e6, 3),
            "references": {name: s.problem or "ok" for name, s in core.renewal.states.items()},
            "process": self._gauges.values(),
            "switch": self._link.switch if isinstance(self._link, BenchLink) else None,
            "in_flight": core.in_flight,
            "dropped_records": self._stream.dropped,
            "processes": {part: worker.pid for part, worker in self._workers.items()},
            **self._tally.status(),
        }


def _raise_priority() -> None:
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(PRIORITY))
    except PermissionError:
        log.info("running at normal priority; CAP_SYS_NICE would allow real-time priority")
