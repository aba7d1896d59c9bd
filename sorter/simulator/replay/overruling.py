"""Puts a trial's verdicts through the core, which then decides what crowding makes of them."""

import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sorter.core.bins import routed
from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.item import Item
from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Record, Result
from sorter.core.rules import Verdict
from sorter.inference.trial import Lack, Trial, Tried
from sorter.records.entries import Product
from sorter.simulator.replay.candidate import Candidate
from sorter.simulator.replay.cursor import Start
from sorter.simulator.replay.lookahead import Lookahead
from sorter.simulator.replay.outcome import Counts, Exit, Fate, Recomputed, Trialled, fate_of
from sorter.simulator.replay.sources import LEAD_IN_NS

# With any other reason, an item's end owed nothing to its verdict.
BY_VERDICT = {
    None, Reason.LOW_CONFIDENCE, Reason.UNKNOWN_OBJECT, Reason.NO_RULE, Reason.CROWDED,
    Reason.OVERFLOW,
}  # fmt: skip
ROUNDING = 1e-4  # another processor sums in another order
UNSEEN = "verdict"  # the replay did not see it being given


class _Bound(NamedTuple):
    trial: Trial
    notes: list[str]


class Overruling:
    astray = False

    def __init__(self, counts: Counts, candidate: Candidate, files: Sequence[Path]) -> None:
        self._counts, self._candidate = counts, candidate
        self._lookahead = functools.cache(lambda: Lookahead(files))
        self._result = Trialled(recomputed=Recomputed() if candidate.recompute else None)
        self._moves: Counter[tuple[Exit, Exit]] = Counter()
        self._products: dict[tuple[str, ...], Product] = {}
        self._tried: dict[int, tuple[Item, Tried | Lack]] = {}
        self._bound = functools.lru_cache(4)(self._bind)  # each holds models

    def begin(self, start: Start, core: Controller) -> None:
        self._start, self._exits = start, start.opening.line.exit_names
        self._tried.clear()
        for product in start.products:
            self.product(product)
        core.judge.overrule = self._overrule
        for item in core.items:
            verdict, free = item.verdict, not (item.released_ns and (item.before or item.after))
            if (
                verdict
                and verdict.rule
                and verdict.reason in BY_VERDICT - {Reason.CROWDED}
                and free
            ):
                item.verdict = self._overrule(item, verdict)

    def product(self, product: Product) -> None:
        self._products[product.plan.key] = product

    def made(self, record: Record) -> None:
        """Of no use, as the PLC's reports answer the recorded orders."""

    def settle(self, cut_at: int | None = None) -> None:
        """Nothing waits."""

    def told(self, record: Record, time_ns: int) -> None:
        if not isinstance(record, ItemRecord):
            return
        counts, result, before = self._counts, self._result, fate_of(record)
        item, tried = self._tried.pop(record.item, (None, None))
        if not counts.wants(time_ns, record.lot):
            return
        bound = self._bound(self._start.opening.about.station, item.plan.key) if item else None
        if isinstance(bound, BadInputError):
            raise bound
        for note in bound.notes if bound else ():
            counts.note(note)
        if record.reason not in BY_VERDICT or before.exit != record.ordered:
            result.physical += 1
            counts.stays(record)
        elif not (item and item.verdict and bound and isinstance(tried, Tried)):
            self._lacks(tried if isinstance(tried, Lack) else UNSEEN)
            counts.stays(record)
        else:
            verdict, exit_ = item.verdict, self._exits[item.verdict.exit]
            result.with_readings += 1
            result.models_run += tried.ran
            self._moves[before.exit, exit_] += 1
            self._compare(bound.trial, item, tried)
            if exit_ == before.exit:
                result.regraded += verdict.grade != before.grade
                counts.stays(record)
            else:
                after = Fate(exit_, exit_, verdict.grade, verdict.rule, verdict.reason)
                counts.changes(record, time_ns, before, after)

    def finish(self) -> None:
        outcome, result = self._counts.outcome, self._result
        outcome.trial, result.yields_with_readings = result, self._counts.yields(self._moves)
        if again := result.recomputed:
            outcome.passed = again.compared > 0 and not again.differing

    def _bind(self, station: str, plan: tuple[str, ...]) -> _Bound | BadInputError:
        """A refusal waits until it matters: the product may be of the lot before."""
        try:
            if plan not in self._products:
                raise BadInputError("the trace does not hold the recipe that an item was judged by")
            return _Bound(*self._candidate.trial(self._start.opening, self._products[plan]))
        except BadInputError as error:
            return error

    def _overrule(self, item: Item, verdict: Verdict) -> Verdict:
        start = self._start
        if item.tagged_ns - start.now + start.time_ns < self._counts.part.from_ns - LEAD_IN_NS:
            return verdict
        tried: Tried | Lack = Lack.MODEL
        if isinstance(bound := self._bound(start.opening.about.station, item.plan.key), _Bound):
            record = item.record(0, start.opening.line, Result.UNKNOWN, None, None)
            views = functools.cache(lambda: self._lookahead().views(start, item))
            tried = bound.trial.attempt(record, item.plan, lambda view: views().get(view))
            if isinstance(tried, Tried):
                verdict = routed(bound.trial.plan, tried.verdict, item.full_bins)
        self._tried[item.number] = item, tried
        return verdict

    def _lacks(self, what: str) -> None:
        if what is Lack.WAVELENGTHS and not self._result.models_run:
            raise BadInputError("the trace's spectra do not cover the wavelengths of the new model")
        lacking = self._result.lacking
        lacking[str(what)] = lacking.get(what, 0) + 1

    def _compare(self, trial: Trial, item: Item, tried: Tried) -> None:
        if not (again := self._result.recomputed):
            return
        for name, own in trial.same_work(item.plan).items():
            if own in item.outputs and trial.runs(name):
                old, new = item.outputs[own], tried.outputs.get(name)
                apart = _apart(old, new) if new else 0.0
                same = new and (new.label, new.unknown) == (old.label, old.unknown)
                again.compared += 1
                again.differing += not same or apart > ROUNDING * max(1.0, abs(_raw(old)))
                again.largest_difference = max(again.largest_difference, apart)


def _raw(output: Output) -> float:
    return (output.value if output.raw is None else output.raw) or 0.0


def _apart(old: Output, new: Output) -> float:
    shares = [abs(share - old.shares.get(name, 0.0)) / 100 for name, share in new.shares.items()]
    return max(abs(_raw(old) - _raw(new)), abs(old.confidence - new.confidence), *shares)
