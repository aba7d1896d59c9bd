"""What is kept of a simulated run: its state folder, its lot, and its trace as one file."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sorter.core.errors import UNDECODABLE, BadInputError, mistake
from sorter.daemon.control_socket import user_name
from sorter.daemon.lot_requests import End, Start, carry_out
from sorter.daemon.places import lock
from sorter.records import queries
from sorter.records.journal import Journal
from sorter.records.lots import Lots, plain
from sorter.records.schema import FILE_NAME
from sorter.records.topics import FOLDER, Opening, Topic
from sorter.records.trace_file import CutShortError, read_trace
from sorter.records.trace_folder import join_traces, trace_files
from sorter.simulator.scenario import Scenario
from sorter.simulator.stand import SHORT_PATHS
from sorter.simulator.state_folder import claim

FOR_EVER_DAYS = 36_500.0


class Keeping(NamedTuple):
    state: Path | None = None
    record: Path | None = None
    lot: str | None = None
    raw_frames: bool = False

    def check(self) -> None:
        """Before any long work."""
        for option, given in ("--lot", self.lot is not None), ("--raw-frames", self.raw_frames):
            if given and not (self.state or self.record):
                raise BadInputError(f"simulate: {option} needs --state or --record")
        if self.lot is not None and not plain("simulate", "--lot", self.lot):
            raise BadInputError(mistake("simulate", "--lot", self.lot, "must not be empty"))
        if self.record:
            with _draft_for(self.record):
                pass

    @contextlib.contextmanager
    def around(self, scenario: Scenario) -> Iterator[tuple[Scenario, Path | None]]:
        """Gives what to run, and in which state folder. An interrupted run is kept too."""
        with contextlib.ExitStack() as stack:
            state = self.state
            if self.record and not state:
                folder = tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS)
                state = Path(stack.enter_context(folder))
            if state:
                claim(state, scenario.setup)
                if self.record:
                    stack.callback(_join, state, trace_files(state / FOLDER), self.record)
                if self.lot:
                    stack.enter_context(_as_lot(state, plain("simulate", "--lot", self.lot)))
            yield self._set_for(scenario), state

    def _set_for(self, scenario: Scenario) -> Scenario:
        station = scenario.setup.station
        wanted = {"raw_frames": True} if self.raw_frames else {}
        whole = {"trace_days": FOR_EVER_DAYS} if self.record else {}
        records = station.records.model_copy(update=wanted | whole)
        station = station.model_copy(update={"records": records})
        return dataclasses.replace(
            scenario, setup=dataclasses.replace(scenario.setup, station=station)
        )


@contextlib.contextmanager
def _as_lot(state: Path, name: str) -> Iterator[None]:
    """A name that has run before gets more items."""
    who = user_name(os.getuid())
    with _journal(state) as journal:
        again = bool(queries.lots(journal.database, "WHERE name = ? AND kind = 'product'", [name]))
        start = Start("lot-start", who, name, resume=again)
        changed, change = carry_out(Lots(journal.database), start)
        journal.note([*changed, change])
        before = queries.last_run(journal.database)
    try:
        yield
    finally:
        with _journal(state) as journal:
            lots = Lots(journal.database)
            if changed[-1].id in (lot.id for lot in lots.open):  # a user may have started another
                (lot,), change = carry_out(lots, End("lot-end", who))
                clause, since = "AND run > ? ORDER BY run", before.run if before else 0
                if ran := queries.runs(journal.database, clause, [since]):  # in their own time
                    first_ns = min(lot.started_ns, ran[0].run)
                    lot = replace(lot, started_ns=first_ns, ended_ns=ran[-1].alive_ns)
                journal.note([lot, change])


@contextlib.contextmanager
def _journal(state: Path) -> Iterator[Journal]:
    with lock(state), contextlib.closing(Journal(state / FILE_NAME)) as journal:
        yield journal


def _join(state: Path, earlier: list[Path], record: Path) -> None:
    if files := [path for path in trace_files(state / FOLDER) if path not in earlier]:
        with _draft_for(record) as draft:
            join_traces(files, draft)
            draft.replace(record)


@contextlib.contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    def refusal(allowed: str) -> BadInputError:
        return BadInputError(mistake("simulate", "--record", str(path), allowed))

    try:
        if path.is_symlink() or (path.exists() and not _is_simulated_trace(path)):
            raise refusal("exists, and is no trace of a simulated run; choose another name")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".part", ".sorter-", path.parent) as folder:
            yield Path(folder, path.name)
    except OSError as error:
        raise refusal(f"must be a place to write to ({error.strerror})") from None


def _is_simulated_trace(path: Path) -> bool:
    """Or an empty file, such as mktemp leaves. A real line's trace cannot be made again."""
    if not path.is_file():
        return False
    with contextlib.suppress(BadInputError, CutShortError, *UNDECODABLE):
        for *_, content in read_trace(path, {*Topic} - {Topic.OPENING}):
            return msgspec.json.decode(content, type=Opening).about.simulated
    return not path.stat().st_size
