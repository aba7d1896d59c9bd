"""The process that tries a product in shadow, on what the line leaves of the cores."""

import os

import msgspec

from sorter.config.worker_end import WorkerEnd, work
from sorter.core.messages import ALIVE_EVERY_S, Ready
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan, verdict_on
from sorter.inference.trial import Trial
from sorter.inference.worker import InferenceSetup, open_all
from sorter.records.entries import Shadowed
from sorter.sensing.slots import Slots


class ShadowSetup(msgspec.Struct):
    product: str
    plan: Plan
    inference: InferenceSetup
    exits: tuple[str, ...]
    failsafe_exit: int


class Try(msgspec.Struct):
    record: ItemRecord
    plan: Plan  # that it had


class Tried(msgspec.Struct, tag=True):
    item: int
    result: Shadowed | None  # None if its readings were gone, or lacking


def serve(end: WorkerEnd, setup: ShadowSetup) -> None:
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    trial = Trial(setup.plan, open_all(setup.inference), setup.failsafe_exit)
    slots = {device: Slots(descriptor) for device, descriptor in setup.inference.slots.items()}
    end.ready(Ready())
    decoder = msgspec.msgpack.Decoder(Try)
    while True:
        end.alive()
        if order := end.receive(decoder, ALIVE_EVERY_S):
            end.send(Tried(order.record.item, _try(setup, trial, slots, order.record, order.plan)))


def _try(
    setup: ShadowSetup, trial: Trial, slots: dict[str, Slots], record: ItemRecord, own: Plan
) -> Shadowed | None:
    taken = record.readings
    views = {view: slots[each.device].get(each.slot) for view, each in taken.items()}
    if (tried := trial.judge(record, own, views.get)) is None:
        return None
    live = verdict_on(own, record.outputs, taken, record.length_mm, setup.failsafe_exit)
    verdict = tried.verdict
    return Shadowed(
        item=record.item,
        product=setup.product,
        outputs=tried.outputs,
        grade=verdict.grade,
        rule=verdict.rule,
        reason=verdict.reason,
        exit=setup.exits[verdict.exit],
        live_exit=setup.exits[live.exit],
    )


if __name__ == "__main__":
    work(ShadowSetup, serve)
