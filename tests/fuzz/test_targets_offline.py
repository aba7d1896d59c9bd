"""A short run of every fuzz target, with no coverage to guide it. `make fuzz` is the long one."""

import random

import pytest

import tests.fuzz.targets  # noqa: F401
from tests.fuzz.target import TARGETS

INPUTS = 60


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_read_and_their_mutations_are_read_soundly_or_refused(name, tmp_path):
    target, dice = TARGETS[name], random.Random(name)
    inputs = [*target.seeds()]
    for seed in inputs:
        target.check(seed, tmp_path)
    for _ in range(INPUTS):
        data = target.mutate(dice.choice(inputs), dice)
        (tmp_path / "last input").write_bytes(data)
        inputs += [data] * target.accepts(data, tmp_path)
