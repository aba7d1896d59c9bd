from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from sklearn.svm import SVC

from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows
from sorter_models.learners import Options
from sorter_models.spectra import choice, members, relevance, svm, views
from sorter_models.targets import Target
from sorter_models.training import train


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def quick(monkeypatch):
    """Fewer views and settings, where their number is beside the point."""
    monkeypatch.setattr(views, "_VARIED", views._VARIED[::5])
    monkeypatch.setattr(views, "_USUAL", views._USUAL[1:2])
    monkeypatch.setattr(svm, "_FINALISTS", 1)
    monkeypatch.setattr(svm, "_GAMMAS", (0.01,))
    monkeypatch.setattr(svm, "_SCOUTS", svm._SCOUTS[:1])


def fit(data, arch="auto", **options):
    return choice.learner(arch, Options(**{"budget_ms": 1e3, **options}))(data, Target.of(data))


def rmse(model, trained, fresh):
    return Target.of(trained).score(model.raw(fresh), fresh)["rmse"]


@pytest.mark.parametrize("arch", ["auto", "pls", "svm"])
@pytest.mark.parametrize("classes", [0, 3])
def test_exported_model_judges_fresh_items(specimens, quick, out, arch, classes):
    train(specimens(30, classes=classes), out, arch=arch)
    fresh = specimens(100, seed=1, classes=classes)
    outputs = list(judge_rows(Model(out), fresh))
    if classes:
        # PLS-DA loses a class that lies between two others.
        assert np.mean(np.equal([each.label for each in outputs], fresh.labels)) > (
            0.6 if arch == "pls" else 0.75
        )
    else:
        assert np.std(np.subtract([each.value for each in outputs], fresh.labels)) < 0.06


def test_default_beats_a_straight_fit_on_a_curve_and_says_what_it_tried(specimens, capsys):
    def curved(data):
        return replace(data, labels=np.sin(5 * np.array(data.labels)).tolist())

    data, fresh = curved(specimens(40)), curved(specimens(200, seed=1))
    model = fit(data)
    assert "pretreatment 1 of" in capsys.readouterr().err
    errors = {each.name: each.error for each in model.tried}
    assert [each.error for each in model.tried if each.note == "chosen"] == [min(errors.values())]
    assert rmse(model, data, fresh) < 0.5 * errors["ridge"]


def test_confidence_is_the_share_that_is_right(specimens, quick):
    data, fresh = (specimens(n, n, classes=2, noise=0.03) for n in (120, 2000))
    target = Target.of(data)
    given = target.output(fit(data).raw(fresh))
    right = given.argmax(axis=1) == target.encode(fresh).argmax(axis=1)
    assert 0.7 < right.mean() < 0.9
    assert given.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.05)


def test_repeat_scans_with_random_labels_do_not_flatter_the_score(specimens, quick):
    data = specimens(20, scans=3)
    labels = np.repeat(np.random.default_rng(0).normal(size=20), 3)
    unseen = fit(replace(data, labels=labels.tolist())).unseen
    assert np.corrcoef(unseen.raw[:, 0], labels)[0, 1] < 0.3


@pytest.mark.parametrize(("budget_ms", "most"), [(5, 4), (0.1, 1)])
def test_what_is_too_slow_gives_way(specimens, quick, monkeypatch, budget_ms, most):
    monkeypatch.setattr(choice, "_ms", lambda model, _: len(model.members))
    monkeypatch.setattr(choice, "_DEFAULT", choice._DEFAULT[:1])
    model = fit(specimens(15), budget_ms=budget_ms)
    assert len(model.members) == most
    assert (model.tried[0].note, model.tried[-1].note) == ("too slow", "chosen")


def test_same_seed_gives_the_same_model_of_more_rows_than_landmarks(specimens, quick, monkeypatch):
    monkeypatch.setattr(members, "_LANDMARKS", (20, 20))
    data, fresh = specimens(50), specimens(50, seed=1)
    first, second = (fit(data, seed=3) for _ in range(2))
    assert np.array_equal(first.raw(fresh), second.raw(fresh))
    assert rmse(first, data, fresh) < 0.03


def test_wild_training_row_does_not_spoil_the_default(specimens, quick):
    data = specimens(40)
    data.spectra[5] *= 1e6
    assert rmse(fit(data), data, specimens(100, seed=1)) < 0.05


@pytest.mark.parametrize("arch", ["auto", "pls", "svm"])
def test_two_bands_and_a_class_of_one_specimen_are_enough_to_train(specimens, quick, out, arch):
    data = replace(specimens(3, bands=2, scans=2), labels=list("aabbbb"))
    train(data, out, arch=arch)
    assert np.isfinite([output.confidence for output in judge_rows(Model(out), data)]).all()


def test_relevance_goes_to_the_bands_that_matter_down_a_true_gradient(monkeypatch):
    def checked(cost, place, **options):
        near = place + 0.3
        slopes = approx_fprime(near, lambda each: cost(each)[0], 1e-6)
        assert cost(near)[1] == pytest.approx(slopes, abs=1e-2)
        return minimize(cost, place, **options)

    monkeypatch.setattr(relevance, "minimize", checked)
    rows = np.random.default_rng(0).normal(size=(50, 24)) / np.sqrt(24)
    scale = relevance.relevance_of(rows, np.sin(5 * rows[:, 10:11])).scale
    assert scale[10] > 5 * scale[[0, 20]].max()


@pytest.mark.parametrize("present", [[0, 1], [1, 3], [0, 2, 3]])
def test_svm_gives_the_classes_that_scikit_learn_does(present):
    rng = np.random.default_rng(0)
    labels = rng.choice(present, 150, p=rng.dirichlet([5] * len(present)))
    rows = rng.normal(size=(150, 2)) + labels[:, None]
    machine = svm._fit(rows, np.eye(4)[labels], svm._Setting(None, 1.0, 0.5), "rbf")
    near = np.exp(-0.5 * ((rows[:, None] - rows[machine.support]) ** 2).sum(axis=2))
    theirs = SVC(gamma=0.5).fit(rows, labels).predict(rows)
    assert np.mean(machine.raw(near).argmax(axis=1) == theirs) > 0.98
