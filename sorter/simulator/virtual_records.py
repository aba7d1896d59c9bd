"""Writes a run in virtual time into a state folder, as the daemon would."""

import dataclasses
import os
import time
from pathlib import Path

from sorter.core import events
from sorter.core.controller import Controller
from sorter.core.units import SECOND
from sorter.daemon.control_socket import user_name
from sorter.daemon.products import begin_with
from sorter.daemon.recording import began, entering, run_of
from sorter.daemon.state import State, killed_gap
from sorter.records.entries import BATCHES, Entry, Numbered, RunEnded
from sorter.records.journal import Journal
from sorter.records.queries import last_run
from sorter.records.recorder import Recorder
from sorter.records.topics import Batch
from sorter.records.tracer import Tracer
from sorter.simulator.scenario import Scenario
from sorter.simulator.senses import Senses
from sorter.simulator.state_folder import claim, owning

STORED_AT_ONCE = 1000


class VirtualRecords:
    def __init__(self, scenario: Scenario, folder: Path, senses: Senses) -> None:
        self._setup = setup = scenario.setup
        self._folder, self._senses = folder, senses
        claim(folder, setup)
        self._state = state = State(folder)
        self.last_item, self._journal = state.last_item, Journal(state.journal)
        with owning(setup, scenario.own_recipe) as own:
            self._product = begin_with(dataclasses.replace(own, state=folder))[0].product
        # So that the run ends at about the present, after any that the folder holds, in its lot.
        lasts_ns = int(scenario.items / setup.station.items.rate_per_s * SECOND)
        last = last_run(self._journal.database)
        after_ns = max(last.run, last.alive_ns) + SECOND if last else 0
        lot_ns = state.lots.current.started_ns if state.lots.current else 0
        self._epoch_ns = max(time.time_ns() - lasts_ns, after_ns, lot_ns)
        self._killed_ns = last.alive_ns - self._epoch_ns if last and not last.ended else None
        self._entries: list[Numbered] = []
        self._recorder: Recorder | None = None
        self._run = self._number = self._now = 0

    def begin(self, now: int, core: Controller) -> events.LotChanged:
        """Gives the core's first event."""
        setup, product, lot = self._setup, self._product, self._state.lots.current
        about = run_of(setup, simulated=True)
        self._run, self._number = now + self._epoch_ns, 0
        self.tracer = Tracer(core, self._run, about, setup.station.records)
        self._recorder = Recorder(self._folder, self._run, setup.station.records, self._senses.slot)
        self.tracer.product(product)
        if lot and lot.kind in BATCHES:
            self.tracer.collected.add(lot.id)
        for entry in about, product, began(product, user_name(os.getuid())):
            self.publish(now, entry)
        return entering(now, lot)

    def note_gap(self, now: int) -> None:
        """Once the trace has begun, so that it holds this too."""
        if self._killed_ns is not None:
            self.publish(now, killed_gap(now, self._killed_ns, self._setup.line))

    def publish(self, now: int, record: Entry) -> None:
        self._number, self._now = self._number + 1, now
        self._entries.append(Numbered(self._run, self._number, now + self._epoch_ns, record))
        self.tracer.record(self._entries[-1])

    def flush(self) -> None:
        assert self._recorder
        self._recorder.take(Batch(self._epoch_ns, *self.tracer.take()), self._senses.raw())
        if len(self._entries) > STORED_AT_ONCE:
            self._store()

    def killed(self) -> None:
        """The control process alone, so its workers write all that they were given."""
        if self._recorder:
            self.flush()
            self._recorder.close()
        self._store()
        self._recorder, self._killed_ns = None, self._now

    def end(self, now: int) -> None:
        self.publish(now, RunEnded())

    def close(self) -> None:
        """Without `end`, the next run takes this one for killed."""
        with self._state.lock:
            try:
                self.killed()
            finally:
                self._journal.close()

    def _store(self) -> None:
        self._journal.append(self._entries)
        self._entries = []
