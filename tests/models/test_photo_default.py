from dataclasses import replace

import numpy as np
import pytest
import torch

from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows
from sorter.simulator.rendered import BELT_RGB, render
from sorter_models.photos import choice, sizing, teacher
from sorter_models.photos.neighbours import Neighbours
from sorter_models.targets import Target
from sorter_models.training import train


@pytest.fixture(scope="module")
def beans(tmp_path_factory):
    """The default, at a small size, with one teacher, and a process input."""
    out, data = tmp_path_factory.mktemp("beans") / "beans.onnx", with_load(80, seed=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizing, "_PLANS", [(96, (sizing.SMALL,))])
        patch.setattr(teacher, "TEACHERS", {"facebook/dinov2-small": 56})
        return train(data, out, budget_ms=1000, epochs=12), Model(out)


def with_load(count, seed):
    load = np.random.default_rng(seed).uniform(1e4, 2e4, count).astype(np.float32)
    return replace(render("ten-lane", count, seed)[0], process={"load": load})


def test_default_says_what_it_tried_and_judges_fresh_items(beans):
    (report, model), fresh = beans, with_load(100, seed=1)
    *candidates, blend = report["tried"]
    assert len(candidates) == 3
    assert report["scores"]["accuracy"] == pytest.approx(1 - blend["error"], abs=1e-3)
    outputs = list(judge_rows(model, fresh))
    assert np.mean([o.label == label for o, label in zip(outputs, fresh.labels, strict=True)]) > 0.9
    assert sum(output.unknown for output in outputs) <= 2


def test_default_flags_a_stone_an_empty_belt_a_failing_lamp_and_a_wild_process_input(beans):
    (_, model), fresh = beans, with_load(20, seed=1)
    stones = replace(render("coal", 20, 0)[0].only("photo"), process=fresh.process)
    dim = replace(fresh, photos=[photo // 2 for photo in fresh.photos])
    empty = replace(fresh, photos=[np.full_like(photo, BELT_RGB) for photo in fresh.photos])
    for data in stones, dim, empty, replace(fresh, process={"load": fresh.process["load"] * 30}):
        assert all(output.unknown for output in judge_rows(model, data))


def test_limit_on_strangeness_is_not_set_by_near_copies():
    torch.manual_seed(0)
    specimens, fresh = 1 + torch.randn(60, 30), 1 + torch.randn(200, 30)
    shots = specimens.repeat(5, 1) + 0.01 * torch.randn(2, 300, 30)
    guard = Neighbours([shots], np.tile(np.arange(60), 5), [0.0] * 300)
    assert (guard([fresh]) > 1).float().mean() <= 0.02
    assert (guard([-fresh]) > 1).all()


def test_rare_class_that_was_trained_on_is_not_flagged():
    torch.manual_seed(0)
    rare = torch.arange(3000) < 15
    looks = 1 + 0.3 * torch.randn(2, 3000, 30) + 2 * rare[:, None] * torch.randn(30)
    labels = ["rare" if each else "common" for each in rare]
    guard = Neighbours([looks], np.arange(3000), labels)
    fresh = looks[0, :15].mean(0) + 0.3 * torch.randn(100, 30)
    assert (guard([fresh]) > 1).float().mean() < 0.1
    assert (guard([-fresh]) > 1).all()


def test_teacher_softens_a_wrong_label_and_never_sees_the_held_out_rows():
    rng, target = np.random.default_rng(0), Target(["a", "b"])
    truth = np.eye(2)[np.arange(60) % 2]
    features = truth + rng.normal(0, 0.1, truth.shape)
    labels, rows = truth.copy(), np.arange(50)
    labels[0] = labels[0, ::-1].copy()

    def softened(given):
        return teacher.softened(1 + features @ features.T, given, np.arange(60), rows, target, 0)

    assert softened(labels)[0] == pytest.approx([0.5, 0.5], abs=0.1)
    assert softened(np.r_[labels[:50], 1 - labels[50:]])[rows] == pytest.approx(
        softened(labels)[rows]
    )


def test_blend_drops_a_useless_candidate_and_mixes_equal_ones():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(400, 1))
    unseen = np.array([truth + rng.normal(0, noise, truth.shape) for noise in (0.5, 0.5, 5)])
    first, second, useless = choice.blend(unseen, truth, Target(None))
    assert (useless, min(first, second)) == (0, 0.4)


@pytest.mark.parametrize(("budget_ms", "size_px", "count"), [(2, 160, 1), (1, 96, 1), (15, 192, 3)])
def test_budget_chooses_the_networks_and_the_size(monkeypatch, budget_ms, size_px, count):
    slowness = {sizing.SMALL: 1, sizing.LARGE: 3, sizing.FOURTH: 2}
    monkeypatch.setattr(sizing, "member_of", lambda backbone, *_: backbone)
    monkeypatch.setattr(sizing, "_graph", lambda member: slowness[member])
    monkeypatch.setattr(
        sizing, "quickest_ms", lambda slow, feed: slow * feed["photo"].size / 60_000
    )
    size, members, took_ms = sizing.plan_within(choice.Options(budget_ms), 2, alone=False)
    assert (size, len(members)) == (size_px, count)
    assert took_ms <= budget_ms
