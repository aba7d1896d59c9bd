"""All that a run writes down: the stream of entries, its journal, its trace and its lots."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from sorter.config.writing import as_toml
from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.controller import Controller
from sorter.core.health import JOURNAL
from sorter.core.messages import Ready, Stored, Troubled
from sorter.core.units import SECOND
from sorter.daemon.control_socket import Handlers, Request
from sorter.daemon.lot_requests import LOT_REQUESTS, End, carry_out
from sorter.daemon.recorder_link import RecorderLink
from sorter.daemon.setup import Setup
from sorter.daemon.state import State, killed_gap
from sorter.daemon.stream import Stream
from sorter.daemon.supervision import START_WITHIN_S, Worker
from sorter.records.entries import BATCHES, Change, Entry, Lot, Numbered, Product, Run, RunEnded
from sorter.records.tracer import Tracer
from sorter.records.worker import COMMIT_EVERY_S, JournalSetup

JOURNAL_HUNG_AFTER_S = 15.0
STALLED_AFTER_NS = 3 * SECOND
STALLED = f"nothing has been stored for {STALLED_AFTER_NS // SECOND} s"
TICKS_A_BATCH = 2  # each costs the recorder a waking and a commit
MAX_BATCH_ITEMS, LONG_BATCH_NS = 50_000, 3600 * SECOND
STORE_WITHIN_S = 3.0
ANSWER_WITHIN_S = 1.0
SIMULATED = "SORTER_SIMULATED"  # set by the simulator, whose watched folder has the real driver


def run_of(setup: Setup, simulated: bool = False) -> Run:
    station, names = setup.station, setup.line.exit_names
    return Run(
        version=version("sorter"),
        name=station.name,
        station=as_toml(station, secrets=False),
        exits=names,
        failsafe=names[setup.line.failsafe_exit],
        shifts=station.records.shifts,
        simulated=simulated
        or SIMULATED in os.environ
        or any(spec.simulator for spec in setup.devices),
    )


def began(product: Product, who: str) -> Change:
    return Change(who, "run", product.id, {"recipe": product.plan.name})


def entering(now: int, lot: Lot | None) -> events.LotChanged:
    return events.LotChanged(now, lot.id if lot else 0, not lot or lot.kind == "product")


class Recording:
    def __init__(
        self,
        setup: Setup,
        state: State,
        core: Controller,
        slots: dict[str, int],
        tell: Callable[[events.Event], None],
        about: Run,
    ) -> None:
        run, self._about, self._line = state.run, about, setup.line
        self.run = run
        self.lots, self._state, self._tell, self._core = state.lots, state, tell, core
        # A watched file waits for its record to be stored, and the next one waits for it.
        own = JournalSetup(str(state.journal), 0.0 if setup.station.bench else COMMIT_EVERY_S)
        self.journal = Worker(
            "sorter.records.worker", own, Stored | Troubled, [state.lock.fileno()],
            JOURNAL_HUNG_AFTER_S, START_WITHIN_S, self._received, self._died,
        )  # fmt: skip
        self.stream = Stream(self.journal.send, run)
        self.tracer = Tracer(core, run, about, setup.station.records)
        self.recorder = RecorderLink(setup, run, slots, self.tracer, tell, self.publish)
        self._when_stored: deque[tuple[int, Callable[[], None]]] = deque()
        self._behind = False, 0
        self._up, self._progress_ns, self._ticks = False, 0, 0

    @property
    def handlers(self) -> Handlers:
        own: Handlers = {name: (kind, self._lot) for name, (kind, _) in LOT_REQUESTS.items()}
        return own | self.recorder.handlers

    def begin(self, product: Product, who: str) -> None:
        self.publish(self._about)
        self.product(product)
        self._enter_lot()
        self.note(began(product, who))
        if gap := self._state.gap:
            self.publish(killed_gap(time.monotonic_ns(), gap.from_ns, self._line))

    def publish(self, record: Entry) -> Numbered:
        entry = self.stream.publish(record)
        self.tracer.record(entry)
        return entry

    def product(self, product: Product) -> None:
        self.tracer.product(product)
        self.publish(product)

    def note(self, change: Change) -> None:
        self.publish(change)
        self.stream.flush()

    def when_stored(self, callback: Callable[[], None]) -> None:
        """All that has been published so far."""
        self._when_stored.append((self.stream.number, callback))

    def tick(self, now: int) -> None:
        stream = self.stream
        self._ticks += 1
        if self._ticks % TICKS_A_BATCH == 0:
            self.recorder.flush()
        if (behind := (stream.far_behind, stream.dropped)) != self._behind:
            self._behind = behind
            self._tell(events.JournalBehind(now, *behind))
        self._watch_batch(now)
        if not stream.waiting:
            self._progress_ns = now
        elif self._up and now - self._progress_ns > STALLED_AFTER_NS:
            self._set(STALLED)

    def status(self) -> dict[str, Any]:
        return {
            "lot": self.lots.current,
            "open_lots": self.lots.open,
            "lots_in_flight": sorted({item.lot for item in self._core.items}),
            "published": self.stream.number,
            "waiting_records": self.stream.waiting,
            "dropped_records": self.stream.dropped,
            **self.recorder.status(),
        }

    async def finish(self) -> None:
        await self.recorder.finish()
        self.stream.publish(RunEnded())
        self.stream.flush()
        if not await self.stored(STORE_WITHIN_S):
            lost = self.stream.waiting - 1 + self.stream.dropped
            raise OSError(f"{self._state.journal} did not take the last {lost} records")

    async def _lot(self, request: Request) -> dict[str, Any]:
        changed = self._change_lot(request)
        await self.stored(ANSWER_WITHIN_S)
        return {"changed": changed, "lot": self.lots.current}

    def _watch_batch(self, now: int) -> None:
        """One that is forgotten would keep product out of every total, and fill the disk."""
        lot, why = self.lots.current, ""
        if lot and lot.kind in BATCHES:
            if self._core.last_item - self._before_lot >= MAX_BATCH_ITEMS:
                self._change_lot(End("lot-end", "sorter", lot.kind))
                ended = f"{lot.name} was ended at its limit of {MAX_BATCH_ITEMS} items"
                self._tell(events.Warned(now, Alarm.BATCH_ENDED, ended, passing=True))
            elif time.time_ns() - lot.started_ns > LONG_BATCH_NS:
                why = lot.name
        if bool(why) != ((Alarm.BATCH_OPEN, "") in self._core.health.alarms):
            self._tell(events.Warned(now, Alarm.BATCH_OPEN, why))

    def _change_lot(self, request: Request) -> Lot:
        changed, change = carry_out(self.lots, request)
        for lot in changed:
            self.publish(lot)
        self.note(change)
        self._enter_lot()
        return changed[-1]

    def _enter_lot(self) -> None:
        lot, self._before_lot = self.lots.current, self._core.last_item
        if lot and lot.kind in BATCHES:
            self.tracer.collected.add(lot.id)
        self._tell(entering(time.monotonic_ns(), lot))

    async def stored(self, within_s: float) -> bool:
        number, until = self.stream.number, time.monotonic() + within_s
        while self.stream.stored < number and time.monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return self.stream.stored >= number

    def _received(self, message: Ready | Stored | Troubled) -> None:
        if isinstance(message, Troubled):
            self._set(message.why)
            return
        self._progress_ns = time.monotonic_ns()
        if isinstance(message, Ready):
            self.stream.journal_started()
        else:
            self.stream.journal_at(message.number)
            while self._when_stored and self._when_stored[0][0] <= message.number:
                self._when_stored.popleft()[1]()
        if not self._up:
            self._set("")

    def _died(self, why: str) -> None:
        self.stream.journal_died()
        self._set(why)

    def _set(self, trouble: str) -> None:
        self._up = not trouble
        self._tell(events.PartChanged(time.monotonic_ns(), JOURNAL, self._up, trouble))
