"""Judges sorted items again from their slots, and holds the readings of those that differ."""

import msgspec

from sorter.config.worker_end import WorkerEnd
from sorter.core.messages import ALIVE_EVERY_S, Ready
from sorter.core.outputs import Output
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan, Verdict
from sorter.inference.confinement import confine_worker
from sorter.inference.trial import Trial
from sorter.inference.worker import InferenceSetup, open_all
from sorter.sensing.slots import Slots


class ShadowSetup(msgspec.Struct):
    plan: Plan
    inference: InferenceSetup
    failsafe_exit: int


class Try(msgspec.Struct):
    record: ItemRecord
    plan: Plan  # that it had
    live_exit: int


class Tried(msgspec.Struct, tag=True):
    item: int
    verdict: Verdict | None = None  # None if its readings were gone, or lacking
    outputs: dict[str, Output] = {}
    held: dict[str, int] = {}  # by view, where its readings now lie in the second slots


def second_slots(device: str) -> str:
    """The device's own may be written over by the time that an item is known to be wanted."""
    return f"{device}#shadow"


def serve(end: WorkerEnd, setup: ShadowSetup) -> None:
    confine_worker(gpu=False)
    trial = Trial(setup.plan, open_all(setup.inference, []), setup.failsafe_exit)
    slots = {device: Slots(descriptor) for device, descriptor in setup.inference.slots.items()}
    end.ready(Ready())
    decoder = msgspec.msgpack.Decoder(Try)
    while True:
        end.alive()
        if order := end.receive(decoder, ALIVE_EVERY_S):
            end.send(try_one(trial, slots, order))


def try_one(trial: Trial, slots: dict[str, Slots], order: Try) -> Tried:
    record = order.record
    copies = {view: slots[each.device].get(each.slot) for view, each in record.readings.items()}
    views = {view: data for view, data in copies.items() if data is not None}
    if len(views) < len(copies) or not (tried := trial.judge(record, order.plan, views.get)):
        return Tried(record.item)
    held = {
        view: slots[second_slots(record.readings[view].device)].put(data)
        for view, data in views.items()
        if tried.verdict.exit != order.live_exit
    }
    return Tried(record.item, tried.verdict, tried.outputs, held)
