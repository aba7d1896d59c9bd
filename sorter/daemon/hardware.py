"""The machine that the station file names: its link, its devices' processes and its gauges."""

import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from sorter.config import plugins
from sorter.config.station import limits_reference_age
from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.commands import SHADES, DeviceCommand, Infer, LinkCommand
from sorter.core.errors import BadInputError
from sorter.core.messages import Journalled, Ready
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.core.units import MS
from sorter.daemon.bench import BenchLink
from sorter.daemon.control_socket import Handlers, Request
from sorter.daemon.discretion import discreet
from sorter.daemon.gauges import Gauges
from sorter.daemon.links import Talk, mailbox_with_eye, talk_of
from sorter.daemon.machine import Inside
from sorter.daemon.pc_eye import watch_eye
from sorter.daemon.pc_inputs import sampling
from sorter.daemon.products import Vetted, begin_with, uncovered_by
from sorter.daemon.setup import Setup
from sorter.daemon.shelf import Choice
from sorter.daemon.sights import Looking, Sights
from sorter.daemon.workers import device_workers, make_slots
from sorter.devices.calibration import Ages
from sorter.devices.link import Link
from sorter.devices.optics import AcceptOptics
from sorter.devices.sight import Sight
from sorter.inference.uses import needed_process
from sorter.plc.soft import SoftPlc
from sorter.records.entries import Change

UNREFERENCED = (
    "gives calibrated spectra, whose reference has no known age: have it give raw counts, or "
    "remove references.max_age_min"
)


class Accepting(Request, kw_only=True):
    device: str


class Hardware:
    simulated = False
    _inside: Inside

    def __init__(self, setup: Setup, earlier_run: events.Resumed | None) -> None:
        self._setup, self._earlier_run, station = setup, earlier_run, setup.station
        self._talk: Talk | BenchLink
        self._link: Link
        if station.bench:
            self._talk = self._link = BenchLink(station.bench, self._able, int(setup.item_ms * MS))
        else:
            self._talk = talk_of(station, setup.line, boot=int(time.time()))
            self._link = plugins.load("links", station.plc.link)(station.plc, self._talk)
        self.slots = make_slots(setup)
        self._devices = device_workers(setup, self.slots, self._from_device, self._device_died)
        self._sights = Sights(setup.devices, self._devices)
        self._restarts = Counter[str]()
        self._ages: dict[str, Ages] = {}
        inputs = needed_process(station, setup.plan.models)
        self._gauges = Gauges(inputs, setup.path.parent, lambda event: self._inside.tell(event))

    @property
    def talk(self) -> Talk | BenchLink:
        return self._talk

    @property
    def link_attempts(self) -> int | None:
        return self._link.attempts

    @property
    def handlers(self) -> Handlers:
        return {"look": (Looking, self._look), "optics": (Accepting, self._accept_optics)}

    def stamped(self, event: events.Event) -> events.Event:
        return replace(event, now=time.monotonic_ns())

    def first_product(self) -> tuple[Vetted, Choice]:
        return begin_with(self._setup)

    @contextlib.contextmanager
    def running(self, inside: Inside) -> Iterator[None]:
        setup = self._setup
        inside = dataclasses.replace(inside, tell=discreet(setup.station, inside.tell))
        self._inside = inside
        for worker in self._devices.values():
            inside.spawn(worker.run())
        if not isinstance(self._talk, BenchLink) and (mailbox := mailbox_with_eye(self._talk)):
            inside.spawn(watch_eye(setup.station.mailbox, setup.line, mailbox, inside.tell))
        inside.spawn(self._gauges.run())
        self._linking = inside.spawn(self._run_link())
        with sampling(setup.station, self._talk.pc if isinstance(self._talk, SoftPlc) else None):
            yield

    def hang_up(self) -> None:
        self._linking.cancel()

    def tick(self) -> None:
        self._inside.tell(events.Tick(time.monotonic_ns()))

    def submit(self, command: LinkCommand) -> None:
        self._talk.submit(command)

    def send(self, command: DeviceCommand) -> None:
        self._devices[command.device].send(command)

    def infer(self, job: Infer) -> None:
        self._inside.pool.send(job)

    def recorded(self, record: ItemRecord) -> None:
        if record.source and record.reason is not Reason.SHUT_DOWN:
            folder, recording = self._devices[self._setup.devices[0].name], self._inside.recording
            recording.when_stored(partial(folder.send, Journalled(record.seen_ns)))
            recording.recorder.flush()

    def status(self) -> dict[str, Any]:
        return {
            "process": self._gauges.values(),
            "switch": self._link.switch if isinstance(self._link, BenchLink) else None,
            "processes": {name: worker.pid for name, worker in self._devices.items()},
            "devices": {name: self._status_of(name) for name in self._devices},
        }

    def _status_of(self, device: str) -> dict[str, Any]:
        """One that is down keeps the ages that it last gave."""
        core, plant, references = self._inside.core, self._setup.line.plant, None
        if ages := self._ages.get(device):
            state = core.renewal.states.get(device)
            moved = plant.shutter or (state and state.has_shutter), plant.tile
            references = asdict(ages) | {
                "problem": (state and state.problem) or None,
                "due": state.due if state else (),
                "by_hand": [shade for shade, own in zip(SHADES, moved, strict=True) if not own],
            }
        up = device not in core.health.down
        return {"up": up, "restarts": self._restarts[device], "references": references}

    async def _look(self, request: Looking) -> dict[str, Any]:
        up = request.device not in self._inside.core.health.down
        return await self._sights.look(request.device, up)

    async def _accept_optics(self, request: Accepting) -> dict[str, Any]:
        if (name := request.device) not in self._devices:
            raise BadInputError(f"there is no device {name!r}; one of {', '.join(self._devices)}")
        if name in self._inside.core.health.down:
            raise BadInputError(f"device {name!r} is down")
        self._devices[name].send(AcceptOptics())
        self._inside.recording.note(Change(request.by, "optics", name))
        return {"accepted": name}

    async def _run_link(self) -> None:
        if self._earlier_run and not self._setup.station.bench:
            self._inside.tell(self.stamped(self._earlier_run))
        await self._gauges.first_read()  # no link, no permit; so no item comes before them
        await self._link.run(self._inside.tell)

    def _from_device(self, device: str, message: Any) -> None:
        if isinstance(message, Ready):
            why = self._uncovered(device, *message.range_nm) if message.range_nm else ""
            why = why or self._unreferenced(device)
            if why and not self._inside.core.health.situation.warm:
                raise BadInputError(f"{self._setup.path}: device {device!r} {why}")
            self._inside.tell(events.PartChanged(time.monotonic_ns(), device, not why, why))
        elif isinstance(message, Sight):
            self._sights.received(device, message)
        elif isinstance(message, Ages):
            self._ages[device] = message
        elif isinstance(message, events.Triggered) and isinstance(self._link, BenchLink):
            self._link.offer(message)
        else:
            self._inside.tell(self.stamped(message))

    def _device_died(self, device: str, why: str) -> None:
        self._restarts[device] += 1
        self._sights.forget(device)
        if isinstance(self._link, BenchLink):
            self._link.forget()
        self._inside.tell(events.PartChanged(time.monotonic_ns(), device, False, why))

    def _able(self) -> bool:
        health = self._inside.core.health
        return not (health.down or any(a is Alarm.NO_PROCESS_VALUE for a, _ in health.alarms))

    def _uncovered(self, device: str, low_nm: float, high_nm: float) -> str:
        station = next(spec.station for spec in self._setup.devices if spec.name == device)
        products = self._inside.products
        products.ranges_nm[device] = station, low_nm, high_nm
        return uncovered_by(products.current.product, station, low_nm, high_nm)

    def _unreferenced(self, part: str) -> str:
        """A device that needs references says so before it is ready."""
        specs = (each for each in self._setup.devices if not each.simulator)
        sensor = {s.name: self._setup.station.stations[s.station] for s in specs}.get(part)
        return UNREFERENCED * (
            limits_reference_age(sensor) and part not in self._inside.core.renewal.states
        )
