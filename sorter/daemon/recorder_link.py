"""The control process's end of the recorder: hands over the trace, and never waits for it."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.errors import BadInputError
from sorter.core.messages import Ready, Stored
from sorter.core.units import MS, SECOND
from sorter.daemon.backlog import Backlog
from sorter.daemon.control_socket import Handlers, Request
from sorter.daemon.flights import Flights
from sorter.daemon.setup import Setup
from sorter.daemon.supervision import START_WITHIN_S, Worker
from sorter.records.entries import Change, Entry, Lost
from sorter.records.saving import MAX_MINUTES
from sorter.records.topics import MAX_RAW_S, Batch, Finish, Keeping, RecorderSetup, Written
from sorter.records.tracer import Tracer
from sorter.sensing.raw import FOREVER_NS

HUNG_AFTER_S = 15.0
STALLED_AFTER_NS = 2500 * MS
STALLED = f"nothing has been written for {STALLED_AFTER_NS / SECOND:g} s"
COUNTED = "the status counts them, as lost_events and lost_readings"
WARN_EVERY_NS, NOTE_EVERY_NS = 2 * SECOND, 10 * SECOND  # while losses go on
FINISH_WITHIN_S, FLIGHT_WITHIN_S = 5.0, 15.0


class SaveTrace(Request):
    minutes: Annotated[float, msgspec.Meta(gt=0, le=MAX_MINUTES)] | None = None


class RecordRaw(Request):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=MAX_RAW_S)] = 10.0


class RecorderLink:
    def __init__(
        self,
        setup: Setup,
        run: int,
        slots: dict[str, int],
        tracer: Tracer,
        tell: Callable[[events.Event], None],
        publish: Callable[[Entry], object],
    ) -> None:
        self._tracer, self._tell, self._publish = tracer, tell, publish
        settings = setup.station.records
        keeping = msgspec.convert(settings, Keeping, from_attributes=True)
        self.worker = Worker(
            "sorter.records.recorder_worker", RecorderSetup(str(setup.state), run, keeping, slots),
            Written | Stored, [*slots.values()], HUNG_AFTER_S, START_WITHIN_S,
            self._received, self._died,
        )  # fmt: skip
        self._backlog = Backlog(self.worker.send)
        self._flights = Flights(setup.state.absolute(), settings.flight_min)
        tracer.on_alarm = self._flights.alarm
        self._raw_until_ns = FOREVER_NS * settings.raw_frames
        self._events = self._progress_ns = self._warned_ns = self._noted_ns = 0
        self._warned, self._noted = self._backlog.lost.copy(), self._backlog.lost.copy()
        self._alarms = {Alarm.RECORDER_DOWN: "", Alarm.LOW_DISK: ""}  # as the core has them
        self._trouble = self._low_disk = ""
        self._untraced = False
        self._finishing, self._finished = False, asyncio.Event()

    @property
    def handlers(self) -> Handlers:
        return {"trace-save": (SaveTrace, self._save), "trace-raw": (RecordRaw, self._raw)}

    def status(self) -> dict[str, Any]:
        return {
            "lost_events": self._backlog.lost["events"],
            "lost_readings": self._backlog.lost["readings"],
            "raw_frames": time.monotonic_ns() < self._raw_until_ns,
            "saved_flights": self._flights.saved,
        }

    def flush(self) -> None:
        if self._finishing:
            return
        backlog, now = self._backlog, time.monotonic_ns()
        if not backlog:
            self._progress_ns = now
        after_loss, before, self._events = backlog.dropping, self._events, self._tracer.events
        (messages, wanted), hold_ns = self._tracer.take(), self._flights.hold_ns(now)
        epoch_ns = time.time_ns() - now
        batch = Batch(epoch_ns, messages, wanted, after_loss, self._raw_until_ns, hold_ns)
        backlog.add(batch, self._events - before)
        if after_loss and not backlog.dropping:
            self._tracer.start_anew()
        # Not at once, as the core may be in the middle of an event.
        asyncio.get_running_loop().call_soon(self._review)

    async def finish(self) -> None:
        self.flush()
        self._finishing = True
        if self._backlog.ready:
            self.worker.send(Finish())
        try:
            await asyncio.wait_for(self._finished.wait(), FINISH_WITHIN_S)
        except TimeoutError:
            self._backlog.write_off()
        self._note_losses()
        if self._finished.is_set() and not self._untraced:
            await self._flights.finish(FLIGHT_WITHIN_S)

    async def _save(self, request: SaveTrace) -> dict[str, Any]:
        self.flush()
        saved = await self._flights.save(request.minutes)
        self._publish(Change(request.by, "trace-save", saved.file, {"minutes": request.minutes}))
        return msgspec.structs.asdict(saved)

    async def _raw(self, request: RecordRaw) -> dict[str, Any]:
        if self._raw_until_ns == FOREVER_NS:
            raise BadInputError("records.raw_frames is set, so raw frames are always recorded")
        self._raw_until_ns = time.monotonic_ns() + int(request.seconds * SECOND)
        self._publish(Change(request.by, "trace-raw", detail={"seconds": request.seconds}))
        self.flush()
        return {"seconds": request.seconds}

    def _review(self) -> None:
        now, backlog = time.monotonic_ns(), self._backlog
        if self._finishing:
            return
        stalled = backlog.ready and now - self._progress_ns > STALLED_AFTER_NS
        down = self._trouble or STALLED * stalled
        for alarm, why in (Alarm.LOW_DISK, self._low_disk), (Alarm.RECORDER_DOWN, down):
            if bool(why) != bool(self._alarms[alarm]):
                self._alarms[alarm] = why
                self._tell(events.Warned(now, alarm, why))
        if backlog.lost != self._noted and (
            now > self._noted_ns + (NOTE_EVERY_NS if down else WARN_EVERY_NS)
        ):
            self._noted_ns = now
            self._note_losses()
        if backlog.lost != self._warned and now > self._warned_ns + WARN_EVERY_NS:
            self._warned, self._warned_ns = backlog.lost.copy(), now
            self._tell(events.Warned(now, Alarm.TRACE_LOST, COUNTED, passing=True))
        if not (stalled or self._untraced):
            self._flights.review(now)

    def _note_losses(self) -> None:
        for what, count in (self._backlog.lost - self._noted).items():
            self._publish(Lost(what, count))
        self._noted = self._backlog.lost.copy()

    def _received(self, message: Ready | Written | Stored) -> None:
        self._progress_ns = time.monotonic_ns()
        if isinstance(message, Ready):
            self._backlog.started()
            if self._finishing:
                self.worker.send(Finish())
        elif isinstance(message, Stored):
            self._finished.set()
        elif self._backlog:
            self._backlog.answered(message)
            self._trouble, self._low_disk = message.trouble, message.low_disk
            self._untraced = message.untraced
            if message.wants_checkpoint:
                self._tracer.start_anew()

    def _died(self, why: str) -> None:
        self._trouble, self._untraced = why, True
        if self._backlog.ready:
            self._backlog.write_off()
            self._tracer.start_anew()
        self._review()
