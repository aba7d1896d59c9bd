"""Judges a recorded item again, by another recipe or other models."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from sorter.core.commands import Infer
from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.core.rules import ModelUse, Plan, Verdict, verdict_on
from sorter.core.views import station_of
from sorter.inference.jobs import run_job
from sorter.inference.model import Model
from sorter.sensing.arrays import Pixels

Fetch = Callable[[str], Pixels | None]  # an item's crop or spectrum, by view


class Tried(NamedTuple):
    verdict: Verdict
    outputs: dict[str, Output]
    ran: bool  # a model was run, as opposed to its recorded output being used


class Lack(StrEnum):
    """What keeps an item from being tried."""

    READINGS = "readings"  # they were taken, but are gone
    STATION = "station"  # its own recipe did not look there, or not so often
    PARTS = "parts"  # nor keep the whole picture, or each pixel's spectrum
    COLOUR = "colour"  # a share of colour is measured in the frame, which is gone
    MEASURE = "measure"
    PROCESS = "process"
    MODEL = "model"
    WAVELENGTHS = "wavelengths"


class Trial:
    def __init__(
        self, plan: Plan, models: Mapping[str, Model], failsafe_exit: int, recompute: bool = False
    ) -> None:
        """`models` are by digest. One that is missing serves only through its recorded outputs.

        So does one that the item had, unless told to `recompute`.
        """
        self.plan, self._models, self._failsafe_exit = plan, models, failsafe_exit
        self._recompute = recompute
        self._own: Plan | None = None
        self._same: dict[str, str] = {}

    def judge(self, record: ItemRecord, own: Plan, reading: Fetch) -> Tried | None:
        """`own` is the plan that the item had. None: it lacks something that the trial needs."""
        tried = self.attempt(record, own, reading)
        return None if isinstance(tried, Lack) else tried

    def attempt(self, record: ItemRecord, own: Plan, reading: Fetch) -> Tried | Lack:
        """The same, and says what is lacking."""
        plan, outputs, ran = self.plan, dict[str, Output](), False
        for view, reason in record.lacking.items():
            if station_of(view) in plan.views.keys() - plan.optional:
                return Tried(Verdict(self._failsafe_exit, reason=reason), outputs, ran)
        if any(c not in own.colours(name) for name, asked in plan.shares.items() for c in asked):
            return Lack.COLOUR
        same = self.same_work(own)
        for use in plan.models:
            output: Output | Reason | Lack | None = record.outputs.get(same.get(use.output, ""))
            if output is None or (self._recompute and use.digest in self._models):
                output, ran = self._run(use, record, own, reading), True
            if isinstance(output, Lack):
                return output
            if isinstance(output, Reason):
                return Tried(Verdict(self._failsafe_exit, reason=output), outputs, ran)
            outputs[use.output] = use.corrected(output, record.lane)
        verdict = verdict_on(plan, outputs, record.readings, record.length_mm, self._failsafe_exit)
        return Lack.MEASURE if verdict.rule is None else Tried(verdict, outputs, ran)

    def same_work(self, own: Plan) -> dict[str, str]:
        """The trial's outputs that `own` works out too, each with its name there."""
        if own is not self._own:
            names = {_work(use): use.output for use in own.models}
            works = {use.output: _work(use) for use in self.plan.models}
            self._own, self._same = own, {k: names[v] for k, v in works.items() if v in names}
        return self._same

    def runs(self, output: str) -> bool:
        """Whether that output's model is at hand."""
        return any(use.digest in self._models for use in self.plan.models if use.output == output)

    def _run(
        self, use: ModelUse, record: ItemRecord, own: Plan, reading: Fetch
    ) -> Output | Reason | Lack:
        views = [view for view in use.views if view not in record.lacking]
        if not views:
            return record.lacking[use.views[0]]
        if not record.readings.keys() >= set(views):
            return Lack.STATION
        if (use.tile_px or use.pixels) and not all(map(own.whole, use.stations)):
            return Lack.PARTS
        if not record.process.keys() >= set(use.process):
            return Lack.PROCESS
        if (model := self._models.get(use.digest)) is None:
            return Lack.MODEL
        inputs = [each for each in map(reading, views) if each is not None]
        if len(inputs) < len(views):
            return Lack.READINGS
        # The station file's range is only a claim, which a line checks for its own models alone.
        spectra = (rows[0] for rows in inputs if rows.ndim == 2)
        new = all(each.digest != use.digest for each in own.models)
        if new and any(model.uncovered(nm[0], nm[-1]) for nm in spectra):
            return Lack.WAVELENGTHS
        process = tuple(record.process[name] for name in use.process)
        job = Infer(record.item, 0, use.digest, (), 0, process, use.tile_px, use.pixels)
        output = run_job(model, job, inputs)
        return Lack.PARTS if output is Reason.NO_READING else output


def _work(use: ModelUse) -> ModelUse:
    """What its raw output depends on."""
    return replace(use, name="", output="", corrections=())
