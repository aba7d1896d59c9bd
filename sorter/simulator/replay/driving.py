"""Drives the core through a trace."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, get_args

from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.record import ItemRecord, Record
from sorter.core.units import SECOND
from sorter.records.entries import Numbered, Product
from sorter.records.reports.selection import EVERYTHING
from sorter.records.summary import END_OF_TIME
from sorter.simulator.replay.comparison import Comparison
from sorter.simulator.replay.cursor import NONSENSE, Start
from sorter.simulator.replay.outcome import Changed, Counts, Outcome
from sorter.simulator.replay.reading import Gap, Stretch, read_stretches
from sorter.simulator.replay.sources import Source

if TYPE_CHECKING:
    from sorter.simulator.replay.candidate import Candidate

RECORDS = frozenset(get_args(Record))
REFUSED = "events that the core could not take"


class Examiner(Protocol):
    astray: bool

    def begin(self, start: Start, core: Controller) -> None:
        """With a core that has just been restored."""

    def product(self, product: Product) -> None: ...

    def made(self, record: Record) -> None:
        """By the core, now."""

    def told(self, record: Record, time_ns: int) -> None:
        """By the trace."""

    def settle(self, cut_at: int | None = None) -> None:
        """At each checkpoint, and at the end of a stretch."""


def replay(
    source: Source,
    candidate: "Candidate | None" = None,
    each_change: Callable[[Changed], object] | None = None,
) -> Outcome:
    """So that memory stays flat, all but the first changes go only to `each_change`."""
    started, counts = time.perf_counter(), Counts(source.part, each_change)
    if candidate:
        from sorter.simulator.replay.overruling import Overruling  # brings numpy and the rest

        _Driver(counts, trial := Overruling(counts, candidate, source.files)).run(source)
        outcome = counts.finish()
        trial.finish()
    else:
        _Driver(counts, Comparison(counts)).run(source)
        outcome = counts.finish()
        unread = not outcome.items and any(gap.cause == "damaged" for gap in outcome.gaps)
        outcome.passed = not (outcome.changed or unread) and _excused(outcome)
    if source.part is not EVERYTHING and not outcome.runs:
        raise BadInputError(f"the trace holds nothing of {source.part.title}")
    outcome.journalled = source.journalled
    outcome.part = None if source.part is EVERYTHING else source.part.title
    took_s = time.perf_counter() - started
    outcome.times_real_time = round(outcome.traced_s / took_s, 1)
    outcome.traced_s, outcome.took_s = round(outcome.traced_s, 3), round(took_s, 3)
    return outcome


def _excused(outcome: Outcome) -> bool:
    """Only another version of the core may differ in small ways."""
    if not outcome.other_differences:
        return True
    from importlib.metadata import version

    return REFUSED not in outcome.other_differences and outcome.recorded_by != [version("sorter")]


class _Driver:
    def __init__(self, counts: Counts, examiner: Examiner) -> None:
        self._counts, self._examiner = counts, examiner
        self._runs: set[int] = set()
        self._recorded = self._born = 0  # by the items' own numbers, at the last stretch's end

    def run(self, source: Source) -> None:
        gap: Gap | None = None
        outcome, (_, from_ns, to_ns, _) = self._counts.outcome, source.part
        for each in read_stretches(source.files, readings=False):
            if isinstance(each, Gap):
                gap = each
                if each.from_ns is not None:
                    each.on_belt = self._born - self._recorded
                if (each.from_ns or 0) < to_ns - 1 and (each.to_ns or to_ns) > from_ns:
                    outcome.gaps.append(each)
                continue
            core = each.start.core()
            if gap:
                # A new run forgets the belt, and gives new numbers to the items still on it.
                known = self._born if gap.events is None else self._recorded
                gap.items = max(core.last_item - core.in_flight - known, 0)
            if each.start.time_ns >= to_ns or not self._stretch(each, core):
                break
        outcome.runs = len(self._runs)

    def _stretch(self, stretch: Stretch, core: Controller) -> bool:
        """Whether any of the wanted part may follow."""
        examiner, start, to_ns = self._examiner, stretch.start, self._counts.part.to_ns
        self._recorded = core.last_item - core.in_flight
        examiner.begin(start, core)
        handle: Any = core.handle
        last: Any = start
        step: Any
        events, more, made, told = 0, True, examiner.made, examiner.told
        for step in stretch.steps:
            kind = type(step)
            if kind is Numbered:
                if (kind := type(step.record)) in RECORDS:
                    self._recorded += kind is ItemRecord
                    told(step.record, step.time_ns)
            elif kind is Product:
                examiner.product(step)
            elif kind is Start:
                if not (more := step.time_ns < to_ns):
                    break
                examiner.settle()
                if examiner.astray or not handle:
                    # Or one difference would be followed by nothing but its echoes.
                    examiner.begin(step, core := step.core())
                    handle = core.handle
            elif handle:
                events, last = events + 1, step
                try:
                    commands = handle(step)
                except NONSENSE as error:
                    handle, commands = None, ()
                    self._counts.differs([REFUSED])
                    self._counts.note(f"the core failed on a {kind.__name__}: {error!r:.100}")
                for command in commands:
                    if type(command) in RECORDS:
                        made(command)
        examiner.settle(last.now)
        self._born = max(core.last_item, self._recorded)
        self._spanned(start, min(max(last.now - start.now, 0), END_OF_TIME), events)
        return more

    def _spanned(self, start: Start, length_ns: int, events: int) -> None:
        outcome, about = self._counts.outcome, start.opening.about
        outcome.events += events
        outcome.traced_s += length_ns / SECOND
        if start.time_ns + length_ns < self._counts.part.from_ns:
            return
        self._runs.add(start.opening.run)
        self._counts.exits |= dict.fromkeys(start.opening.line.exit_names)
        outcome.from_ns = outcome.from_ns or max(start.time_ns, self._counts.part.from_ns)
        outcome.to_ns = min(start.time_ns + length_ns, self._counts.part.to_ns)
        outcome.recorded_by = sorted({*outcome.recorded_by, about.version})
        outcome.simulated |= about.simulated
