"""Writes a run in virtual time into a state folder, as the daemon would."""

import os
import time
from pathlib import Path

from sorter.core import events
from sorter.core.controller import Controller
from sorter.core.units import SECOND
from sorter.daemon.control_socket import user_name
from sorter.daemon.products import product_of
from sorter.daemon.recording import run_of
from sorter.daemon.state import State
from sorter.records.entries import BATCHES, Change, Entry, Numbered, RunEnded
from sorter.records.journal import Journal
from sorter.records.recorder import Fetch, Recorder
from sorter.records.topics import Batch
from sorter.records.tracer import Tracer
from sorter.simulator.scenario import Scenario


class VirtualRecords:
    def __init__(self, scenario: Scenario, folder: Path, fetch: Fetch) -> None:
        self._setup = setup = scenario.setup
        self._folder, self._fetch = folder, fetch
        self._state = state = State(folder)
        state.require_same_kind(simulated=True)
        self.last_item, self._journal = state.last_item, Journal(state.journal)
        # So that the run ends at about the present, and after any that the folder holds.
        lasts_ns = int(scenario.items / setup.station.items.rate_per_s * SECOND)
        latest = self._journal.database.execute("SELECT max(alive_ns) FROM runs").fetchone()[0]
        self._epoch_ns = max(time.time_ns() - lasts_ns, (latest or 0) + SECOND)
        self._entries: list[Numbered] = []
        self._run = self._number = 0

    def begin(self, now: int, core: Controller) -> events.LotChanged:
        """Gives the core's first event."""
        setup, lot = self._setup, self._state.lots.current
        about, product = run_of(setup, simulated=True), product_of(setup)
        self._run, self._number = now + self._epoch_ns, 0
        self.tracer = Tracer(core, self._run, about, setup.station.records)
        self._recorder = Recorder(self._folder, self._run, setup.station.records, self._fetch)
        self.tracer.product(product)
        if lot and lot.kind in BATCHES:
            self.tracer.collected.add(lot.id)
        began = Change(user_name(os.getuid()), "run", product.id, {"recipe": product.plan.name})
        for entry in about, product, began:
            self.publish(now, entry)
        return events.LotChanged(now, lot.id if lot else 0)

    def publish(self, now: int, record: Entry) -> None:
        self._number += 1
        self._entries.append(Numbered(self._run, self._number, now + self._epoch_ns, record))
        self.tracer.record(self._entries[-1])

    def flush(self) -> None:
        self._recorder.take(Batch(self._epoch_ns, *self.tracer.take()))
        if len(self._entries) > 1000:
            self._store()

    def killed(self) -> None:
        self.flush()
        self._store()
        self._recorder.close()

    def end(self, now: int) -> None:
        self.publish(now, RunEnded())
        self.killed()
        self._journal.close()
        self._state.lock.close()

    def _store(self) -> None:
        self._journal.append(self._entries)
        self._entries = []
