"""The default for photos: cross-validates a few candidates, and keeps their best blend."""

import copy
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options, Tried, Unseen
from sorter_models.network_model import NetworkModel
from sorter_models.novelty import Guard, guard_of
from sorter_models.photos import plain
from sorter_models.photos.colours import Lamp
from sorter_models.photos.ensemble import Ensemble
from sorter_models.photos.linear import Linear, ridge
from sorter_models.photos.members import Member, Tail
from sorter_models.photos.neighbours import Neighbours
from sorter_models.photos.sizing import plan_within
from sorter_models.photos.steps import BATCH, fit, refuse_too_many
from sorter_models.photos.teacher import likeness, softened
from sorter_models.photos.views import LOOKED_AT, effort, views_of
from sorter_models.progress import advance, quietly, say
from sorter_models.splits import Rows, folds, linked_groups
from sorter_models.targets import Target
from sorter_models.torch_parts import DEVICE

_FOLDS = 3
_TRIAL_SHARE = 0.6  # of the epochs, in cross-validation
_LEAST_STEPS = 60
_LEARNING_RATE = 1.3e-3
_BLEND_STEPS = 5
_COLOUR_MARGIN = 2.0  # this guard is for wild colours and process inputs, and adds few flags


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        refuse_too_many(data)
        torch.manual_seed(options.seed)
        size_px, members, took_ms = plan_within(options, target.width, alone=arch == "mobilenet")
        names = ", ".join(member.backbone.name for member in members)
        say(f"{names} at {size_px} px: {took_ms:.2f} ms of the {options.budget_ms:g} ms budget")
        if took_ms <= options.budget_ms:
            return _blended(data, target, members, size_px, options)
        if arch == "mobilenet" or data.process:
            allowed = f"{names} takes {took_ms:.3f} ms here even at {size_px} px; allow more"
            raise BadInputError(mistake("train", "--budget-ms", options.budget_ms, allowed))
        fitted = plain.learner("tiny-cnn", replace(options, weights=None))(data, target)
        fitted.tried = [Tried(f"{names} at {size_px} px", None, took_ms, "over the budget")]
        return fitted

    return learn


def _blended(
    data: DataSet, target: Target, members: list[Member], size_px: int, options: Options
) -> NetworkModel:
    seed, rng, every = options.seed, np.random.default_rng(options.seed), np.arange(len(data))
    encoded, groups, splits = target.encode(data), linked_groups(data), folds(data, seed, _FOLDS)
    photos = len({data.fingerprint(row) for row in range(len(data))})
    views = views_of(data, members, size_px, photos, rng)
    kernel = likeness(data, options.weights) if target.classes else None

    def tuned(index: int, rows: Rows, share: float) -> Tail:
        epochs = options.epochs or effort(members[index].backbone.epochs, photos, len(data))
        steps = max(int(share * epochs * len(rows) / BATCH), 2 if options.epochs else _LEAST_STEPS)
        wanted = softened(kernel, encoded, groups, rows, target, seed)
        return _tuned(members[index].tail, views.maps[index], wanted, rows, steps, rng)

    learnt = np.zeros(encoded.shape)
    for number, (train, test) in enumerate(splits, 1):
        say(f"cross-validating the fine-tuning: fold {number} of {len(splits)}")
        advance("testing", number - 1, len(splits))
        with quietly():
            learnt[test] = _raw(tuned(0, train, _TRIAL_SHARE), views.maps[0][test, 0])
    sharpness = target.sharpness(learnt, encoded, most=4)
    features = np.concatenate([views.known, views.textures.numpy()], axis=2)
    linears = [ridge(each, encoded, splits, target) for each in (views.known, features)]
    unseen = np.array([sharpness * learnt, *(each.unseen for each in linears)])
    shares = blend(unseen, encoded, target)
    mix = np.zeros(encoded.shape)
    for train, test in splits:  # each with the blend that the other folds choose
        own = blend(unseen[:, train], encoded[train], target)
        mix[test] = np.tensordot(own, unseen[:, test], 1)
    factor = target.sharpness(mix, encoded, most=3)

    tails = []
    for index, member in enumerate(members if shares[0] else []):
        say(f"fine-tuning {member.backbone.name} on all rows")
        tails.append(tuned(index, every, 1.0))
    advance("finishing")
    labels = list(data.labels or [])
    trunks, looks = [m.trunk for m in members[: max(len(tails), 1)]], members[0].looks
    linear, neighbours = _joined(linears, shares[1:]), Neighbours(views.looks, groups, labels)
    weight, lamp = float(shares[0] * sharpness), Lamp(views.known[0], labels)
    module = Ensemble(trunks, tails, weight, linear, looks, neighbours, lamp)
    guard = _colour_guard(np.concatenate(views.known), data, seed)

    errors = [_error(raw, data, target) for raw in (*unseen, mix)]
    parts, tried = _told(members[: len(trunks)], shares, errors)
    description = f"{parts}, at {size_px} px"
    model = NetworkModel(module.eval(), description, data.subset([0, 1]), size_px, guard, factor)
    method = f"{len(splits)} folds of a shorter training, each with the others' blend"
    model.tried = tried
    model.unseen = Unseen(every, factor * mix, method, kept_out=False)
    return model


def _told(members: list[Member], shares: Floats, errors: list[float]) -> tuple[str, list[Tried]]:
    first, *others = (member.backbone.name for member in members)
    names = [f"{first} fine-tuned", "ridge on colours", "ridge on colours and textures"]
    notes = [*(f"share {share:.2g}" for share in shares), "taken"]
    rows = zip([*names, "their blend"], errors, notes, strict=True)
    tried = [Tried(name, error, note=note) for name, error, note in rows]
    if others:
        names[0] = f"the mean of {first}, {' and '.join(others)}, fine-tuned"
        tried += [Tried(name, None, note=f"averaged with {first}, untested") for name in others]
    parts = [f"{share:.2g} x {name}" for share, name in zip(shares, names, strict=True) if share]
    return " + ".join(parts), tried


def blend(unseen: Floats, encoded: Floats, target: Target) -> Floats:
    """Each candidate's share, in coarse steps so that luck in a small set counts for little."""
    grid = np.indices([_BLEND_STEPS + 1] * len(unseen)).reshape(len(unseen), -1).T
    shares = grid[grid.sum(axis=1) == _BLEND_STEPS] / _BLEND_STEPS
    losses = [target.losses(np.tensordot(each, unseen, 1), encoded).mean() for each in shares]
    return np.asarray(shares[np.argmin(losses)])


def _colour_guard(known: Floats, data: DataSet, seed: int) -> Guard:
    # Process inputs are brought to the colours' spread, or their unit would outweigh those.
    unit, colours = np.ones(known.shape[1]), known.shape[1] - len(data.process)
    spreads = known[:, colours:].std(axis=0) + 0.01 * np.abs(known[:, colours:]).mean(axis=0)
    unit[colours:] = known[:, :colours].std(axis=0).mean() / np.maximum(spreads, 1e-30)
    guard = guard_of(known * unit, np.tile(linked_groups(data), LOOKED_AT), seed, data.labels)
    weights = guard.extra / _COLOUR_MARGIN, guard.rest / _COLOUR_MARGIN
    return Guard(guard.centre / unit, guard.scale * unit, guard.axes, *weights)


def _tuned(
    start: Tail, maps: torch.Tensor, wanted: Floats, rows: Rows, steps: int, rng: Generator
) -> Tail:
    def inputs(batch: Rows, varied: bool) -> torch.Tensor:
        views = rng.integers(maps.shape[1] if varied else 1, size=len(batch))
        return maps[batch, views].float().permute(0, 3, 1, 2)

    tail = copy.deepcopy(start)
    fit(tail, inputs, wanted, rows, steps, _LEARNING_RATE, rng)
    return tail


@torch.no_grad()
def _raw(tail: Tail, maps: torch.Tensor) -> Floats:
    raws = [
        tail(batch.to(DEVICE).float().permute(0, 3, 1, 2))[0] for batch in torch.split(maps, 64)
    ]
    return torch.cat(raws).cpu().numpy()


def _joined(linears: list[Linear], shares: Floats) -> nn.Linear:
    """The second's features begin with the first's."""
    layer = nn.Linear(*linears[bool(shares[1])].weights.shape).requires_grad_(False)
    layer.weight.zero_(), layer.bias.zero_()
    for share, each in zip(shares, linears, strict=True):
        if share:
            layer.weight[:, : len(each.weights)] += torch.tensor(share * each.weights.T)
            layer.bias.add_(torch.tensor(share * each.offset))
    return layer


def _error(raw: Floats, data: DataSet, target: Target) -> float:
    scores = target.score(raw, data)
    return float(1 - scores["accuracy"] if target.classes else scores["rmse"])
