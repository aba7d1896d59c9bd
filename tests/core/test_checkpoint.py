"""A core restored from a checkpoint is the same core."""

import dataclasses
from collections import deque

import msgspec
import pytest

from sorter.core.agenda import Agenda
from sorter.core.checkpoint import can_checkpoint, checkpoint, restore
from tests.lines import PLANT, edited, virtual


def whole(thing, seen):
    """Everything that can be reached from it, so that state which a checkpoint forgets shows."""
    if isinstance(thing, Agenda):
        return whole(thing.in_order(), seen)
    if isinstance(thing, dict):
        return [(key, whole(value, seen)) for key, value in thing.items()]
    if isinstance(thing, (list, tuple, deque)):
        return [whole(each, seen) for each in thing]
    if callable(thing):
        return None
    if not type(thing).__module__.startswith("sorter") or isinstance(thing, (msgspec.Struct, str)):
        return thing
    if id(thing) in seen:
        return seen[id(thing)]
    seen[id(thing)] = len(seen)
    if dataclasses.is_dataclass(thing):
        return whole({f.name: getattr(thing, f.name) for f in dataclasses.fields(thing)}, seen)
    return whole({k: v for k, v in vars(thing).items() if k != "handle"}, seen)


@pytest.mark.parametrize(
    ("name", "edits", "faults"),
    [
        ("point-spectrometer", (), ("rough", "link-drops", "plc-stop")),
        ("point-spectrometer", PLANT, ("crowding", "low-air", "dead-blasts", "slow-inference")),
        ("point-spectrometer", PLANT, ("filling-bins",)),
        ("ten-lane", (), ("rough",)),
        ("mailbox", (), ("lost-readings", "late-verdicts")),
    ],
)
def test_restored_core_has_the_same_state_and_gives_the_same_commands(
    tmp_path, name, edits, faults
):
    run = virtual(edited(tmp_path, name, edits), *faults, items=200)
    core, handle, twins, told = run.core, run.core.handle, deque(maxlen=2), []

    def both(event):
        told.append(event)
        if len(told) % 97 == 0 and can_checkpoint(core):
            twins.append(restore(core.line, checkpoint(core)))
            assert whole(twins[-1], {}) == whole(core, {})
        commands = handle(event)
        assert all(twin.handle(event) == commands for twin in twins)
        return commands

    core.handle = both
    run.run()
    assert len(told) > 1000
