from dataclasses import replace

import numpy as np
import pytest

from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows
from sorter_models.learners import Tried, Unseen
from sorter_models.spectra.blend import Blend
from sorter_models.spectra.guard import guarded
from sorter_models.training import train

PLACE = np.linspace(-1, 1, 48)


def hiss(spectra, level):
    return np.random.default_rng(0).normal(0, level, spectra.shape)


FAULTS = {
    "another material": lambda spectra: spectra[:, ::-1],
    "empty belt": lambda spectra: 0.04 + hiss(spectra, 0.002),
    "no light": np.zeros_like,
    "flat": lambda spectra: np.full_like(spectra, spectra.mean()),
    "dim lamp": lambda spectra: 0.7 * spectra,
    "tilted lamp": lambda spectra: spectra * (1 + 0.1 * PLACE),
    "noisy lamp": lambda spectra: spectra + hiss(spectra, 0.02),
    # Bins of two bands cannot see this.
    "odd and even bands apart": lambda spectra: spectra + 0.02 * (-1) ** np.arange(48),
}


def guard_on(data):
    return guarded(Blend([], "no model"), data, 0)


def flagged(guard, data, change=np.asarray):
    return np.mean(guard.strangeness(replace(data, spectra=change(data.spectra))) > 1)


@pytest.fixture(scope="module")
def model(specimens, tmp_path_factory):
    out = tmp_path_factory.mktemp("guard") / "model.onnx"
    train(specimens(40), out, arch="ridge")
    return Model(out)


@pytest.mark.parametrize("fault", FAULTS)
def test_exported_model_flags(model, specimens, fault):
    data = specimens(60, seed=1)
    data = replace(data, spectra=FAULTS[fault](data.spectra).astype(np.float32))
    assert np.mean([output.unknown for output in judge_rows(model, data)]) >= 0.95


def test_exported_model_passes_proper_items_read_on_a_line(model, specimens):
    data = specimens(200, seed=1)
    counts = np.round(1000 * (0.95 * data.spectra + hiss(data.spectra, 0.001)))
    data = replace(data, spectra=(counts / 1000).astype(np.float32))
    assert np.mean([output.unknown for output in judge_rows(model, data)]) <= 0.02


@pytest.mark.parametrize(("count", "scans"), [(40, 1), (12, 5)])
def test_few_specimens_do_not_make_new_ones_unknown(specimens, count, scans):
    fresh = specimens(500, seed=99)
    guards = [guard_on(specimens(count, seed, scans=scans)) for seed in range(5)]
    assert np.mean([flagged(guard, fresh) for guard in guards]) <= 0.01


def test_wild_training_rows_are_named_and_do_not_blind_it(specimens, capsys):
    data, fresh = specimens(40), specimens(100, seed=1)
    data.spectra[3] *= 1000
    data.spectra[[7, 8]] = 0.04 + hiss(data.spectra[:2], 0.002)
    guard = guard_on(data)
    named = capsys.readouterr().err.split(": ")[-1].strip()
    assert sorted(named.split(", ")) == ["scan3", "scan7", "scan8"]
    assert flagged(guard, fresh) <= 0.02
    assert min(flagged(guard, fresh, fault) for fault in FAULTS.values()) >= 0.95


def test_level_that_varies_widely_does_not_hide_a_small_new_band(specimens):
    def lifted(data):
        offsets = np.random.default_rng(0).uniform(0, 3, (len(data), 1))
        return replace(data, spectra=data.spectra + offsets)

    guard, fresh = guard_on(lifted(specimens(100))), lifted(specimens(100, seed=1))
    band = 0.1 * np.exp(-(((PLACE - 0.3) / 0.1) ** 2))
    assert flagged(guard, fresh) <= 0.02
    assert flagged(guard, fresh, lambda spectra: spectra - band) >= 0.95


def test_rare_class_is_not_taken_for_wild_rows(specimens):
    data = replace(specimens(80), labels=["rare"] * 4 + ["usual"] * 76)
    data.spectra[:4] = data.spectra[:4, ::-1]
    assert flagged(guard_on(data), specimens(50, seed=1), FAULTS["another material"]) <= 0.1


def test_what_the_model_says_of_itself_is_kept(specimens):
    fitted = Blend([], "a model")
    fitted.tried, fitted.unseen = [Tried("one", 0.1)], Unseen([0], [[0.0]], "a method", False)
    kept = guarded(fitted, specimens(10), 0)
    assert (kept.description, kept.tried, kept.unseen) == ("a model", fitted.tried, fitted.unseen)
