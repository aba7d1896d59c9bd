"""A recording in the place of a daemon's link, devices and gauges."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from msgspec.structs import replace

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.commands import DeviceCommand, Infer, LinkCommand, SendVerdicts
from sorter.core.controller import Controller
from sorter.core.health import INFERENCE, JOURNAL
from sorter.core.readings import Window
from sorter.core.record import ItemRecord
from sorter.daemon.machine import Inside
from sorter.daemon.products import Vetted
from sorter.daemon.shelf import Choice
from sorter.records.entries import Product
from sorter.simulator.playback.clock import Clock
from sorter.simulator.playback.devices import Devices
from sorter.simulator.playback.ledger import Ledger
from sorter.simulator.playback.models import Models
from sorter.simulator.playback.pairing import Pairing
from sorter.simulator.playback.plc import Plc
from sorter.simulator.playback.programme import Programme
from sorter.simulator.playback.scout import Scout
from sorter.simulator.replay.reading import Stretch

LOOK_EVERY_S = 0.01
BROKEN_OFF = "the recording breaks off here"
# What came from the line or its operator. All else is the live daemon's own to say.
AS_THEY_WERE = (
    events.Tick, events.PlcRestarted, events.Resumed, events.LinkChanged, events.Gauged,
    events.ReferenceState, events.ReferenceTaken, events.ReferenceAsked, events.OperatorAsked,
)  # fmt: skip


class Player:
    simulated = True

    def __init__(
        self, programme: Programme, speed: float, script: Callable[["Player"], Awaitable[None]]
    ) -> None:
        """`script` says what to play. The run ends with it."""
        self.slots = programme.make_slots(speed)
        self.clock, self.ledger = Clock(speed), Ledger(programme.setup.line)
        self._programme, self._script = programme, script
        self._process: dict[str, float | None] = {}
        self._playing = False

    def stamped(self, event: events.Event) -> events.Event:
        if isinstance(event, events.Inferred):
            self.models.inferred(event)
        elif isinstance(event, events.ShutdownAsked):
            self._pairing.break_off()
        return replace(event, now=self.clock.now())

    def first_product(self) -> tuple[Vetted, Choice]:
        return self._programme.first_product()

    @contextlib.contextmanager
    def running(self, inside: Inside) -> Iterator[None]:
        self.inside, clock, soon = inside, self.clock, self._soon
        self._pairing = pairing = Pairing(inside)
        self._devices = Devices(self.slots, pairing, inside.products, clock, soon)
        self._plc = Plc(inside.core, pairing, clock, soon)
        self.models = Models(inside.pool, pairing, clock, soon)
        inside.spawn(self._run())
        yield

    def tick(self) -> None:
        if not self._playing:  # the recording has its own, and what they set off must not move
            self.inside.tell(events.Tick(self.clock.now()))

    def submit(self, command: LinkCommand) -> None:
        if isinstance(command, SendVerdicts):
            self._plc.submit(command)

    def send(self, command: DeviceCommand) -> None:
        if isinstance(command, Window):
            self._devices.ask(command)

    def infer(self, job: Infer) -> None:
        self.models.infer(job)

    def recorded(self, record: ItemRecord) -> None:
        self.ledger.add(record, self._pairing.close(record))

    def hang_up(self) -> None:
        """A recording has no next run."""

    def status(self) -> dict[str, Any]:
        return {"process": self._process, "switch": None, "processes": {}}

    @property
    def stopped(self) -> bool:
        return self.inside.core.health.situation.shutting_down

    async def play(self, stretch: Stretch, scout: Scout) -> None:
        """Both are of the same stretch."""
        start, clock, recorded = stretch.start, self.clock, stretch.start.core()
        products = list(start.products)
        await self._programme.follow(self.inside, recorded.plan, products)
        self._pairing.begin(scout, recorded)
        self._playing = True
        clock.begin(start.now)
        for event in _standing(recorded, start.now):
            self._tell(event)
        for step in stretch.steps:
            if isinstance(step, Product):
                products.append(step)
            elif isinstance(step, events.Timed):
                await clock.reach(clock.moved_ns(step.now))
                if self.stopped:
                    break
                if isinstance(step, events.RecipeChanged):
                    await self._programme.follow(self.inside, step.plan, products)
                else:
                    self._tell(step)
        clock.run_on()
        await asyncio.sleep(0)
        while self.models.busy and not self.stopped:  # noqa: ASYNC110 - only at a stretch's end
            await asyncio.sleep(LOOK_EVERY_S)
        self._playing = False
        self._pairing.break_off()
        if not self.stopped:
            self.ledger.counts["unaccounted"] += scout.untaken()

    def break_off(self) -> None:
        """Between two stretches. The belt's count need not go on, so its items are given up."""
        now, tell = self.clock.now(), self.inside.tell
        self._plc.break_off()
        tell(events.LinkChanged(now, False, BROKEN_OFF))
        if self.inside.core.tracker.belt.sampled_ns:
            tell(events.PlcRestarted(now))

    async def _run(self) -> None:
        await self._script(self)
        self.inside.halt()
        await asyncio.Future()

    def _soon(self, event: events.Event) -> None:
        """The core is still giving the commands of another event."""
        asyncio.get_running_loop().call_soon(lambda: self.inside.tell(self.stamped(event)))

    def _tell(self, recorded: events.Event) -> None:
        self._pairing.now, event = recorded.now, self.clock.moved(recorded)
        live: events.Event | None = None
        if isinstance(event, events.PlcPolled):
            self._pairing.polled(event.full_bins)
            live = self._plc.polled(event)
        elif isinstance(event, events.ReadingDone):
            live = self._devices.answered(event)
        elif isinstance(event, events.Posted):
            live = self._plc.posted(event)
        elif isinstance(event, events.Triggered):
            if event.answer:
                self._plc.triggered(event.lane, event.tag, event.deadline_ns)
            live = event
        elif isinstance(event, events.PartChanged):
            live = None if event.part in (INFERENCE, JOURNAL) else event
        elif isinstance(event, AS_THEY_WERE):
            if isinstance(event, events.Gauged):
                self._process[event.name] = event.value
            live = event
        if live:
            self.inside.tell(live)
            self._pairing.catch_up()


def _standing(core: Controller, now: int) -> Iterator[events.Event]:
    """Tells a fresh core how things stood with this one."""
    health = core.health
    yield events.OperatorAsked(now, health.situation.wish)
    yield from (replace(each, now=now) for each in core.judge._gauges.values())
    yield from (replace(each, now=now) for each in core.renewal.states.values())
    for device in sorted(health._devices):
        why = health.alarms.get((Alarm.DEVICE_DOWN, device))
        if why is not None or device not in health.down:
            yield events.PartChanged(now, device, why is None, why or "")
    if health.situation.linked:
        why = health.alarms.get((Alarm.LINK_LOST, ""))
        yield events.LinkChanged(now, why is None, why or "", core._boot)
