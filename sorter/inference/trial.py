"""Judges a recorded item again, by another recipe or other models."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from sorter.core.commands import Infer
from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.core.rules import ModelUse, Plan, Verdict, verdict_on
from sorter.core.views import station_of
from sorter.inference.model import Model
from sorter.inference.worker import run_job
from sorter.sensing.arrays import Pixels


class Tried(NamedTuple):
    verdict: Verdict
    outputs: dict[str, Output]
    ran: bool  # a model was run, as opposed to its recorded output being used


class Trial:
    def __init__(self, plan: Plan, models: Mapping[str, Model], failsafe_exit: int) -> None:
        """`models` are by digest. One that is missing serves only through its recorded outputs."""
        self.plan, self._models, self._failsafe_exit = plan, models, failsafe_exit

    def judge(
        self, record: ItemRecord, own: Plan, reading: Callable[[str], Pixels | None]
    ) -> Tried | None:
        """`own` is the plan that the item had. None: it lacks something that the trial needs."""
        outputs, ran = dict[str, Output](), False
        recorded = {_work(use): record.outputs.get(use.output) for use in own.models}
        for use in self.plan.models:
            output: Output | Reason | None = recorded.get(_work(use))
            if output is None:
                output, ran = self._run(use, record, reading), True
            if output is None:
                return None
            if isinstance(output, Reason):
                return Tried(Verdict(self._failsafe_exit, reason=output), outputs, ran)
            outputs[use.output] = use.corrected(output, record.lane)
        if any(
            c not in own.colours(name) for name, asked in self.plan.shares.items() for c in asked
        ):
            return None  # a share of colour is measured in the frame, which is gone
        facts = record.readings, record.length_mm, self._failsafe_exit
        verdict = verdict_on(self.plan, outputs, *facts)
        return None if verdict.rule is None else Tried(verdict, outputs, ran)

    def _run(
        self, use: ModelUse, record: ItemRecord, reading: Callable[[str], Pixels | None]
    ) -> Output | Reason | None:
        spared = {view for view in record.lacking if station_of(view) in self.plan.optional}
        inputs = [reading(view) for view in use.views if view not in spared]
        known = use.digest in self._models and set(use.process) <= record.process.keys()
        if not (known and inputs) or any(each is None for each in inputs):
            return None
        process = tuple(record.process[name] for name in use.process)
        job = Infer(record.item, 0, use.digest, (), 0, process, use.tile_px, use.pixels)
        output = run_job(self._models[use.digest], job, inputs)
        return None if output is Reason.NO_READING else output


def _work(use: ModelUse) -> ModelUse:
    """What its raw output depends on."""
    return replace(use, name="", output="", corrections=())
