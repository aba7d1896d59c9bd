"""The default for spectra: the best blend, by grouped cross-validation, that fits the budget.

Each fold is scored with the penalties, shares, candidate and calibration that the other folds
chose, so one round of fits serves both the choice and the score.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph, quickest_ms
from sorter_models.learners import Learner, Options, Tried, Unseen
from sorter_models.progress import advance, say
from sorter_models.spectra.blend import Blend, Entrant, best_of
from sorter_models.spectra.members import Method, gaussian_process, kernel_ridge, ridge
from sorter_models.spectra.trials import MOST_SHARPNESS
from sorter_models.spectra.views import varied_views
from sorter_models.splits import Rows, folds
from sorter_models.targets import Target

_METHODS: dict[Method, str] = {
    ridge: "ridge",
    kernel_ridge: "kernel ridge",
    gaussian_process: "Gaussian process",
}


class _Candidate(NamedTuple):
    name: str
    methods: tuple[Method, ...]
    most: int  # members


_RIDGE = _Candidate("ridge", (ridge,), 4)
_KERNEL_RIDGE = _Candidate("kernel ridge", (ridge, kernel_ridge), 8)
_NAMED = {"ridge": [_RIDGE], "kernel-ridge": [_KERNEL_RIDGE]}
_DEFAULT = [
    _Candidate("blend", tuple(_METHODS), 12),
    _Candidate("Gaussian processes", (gaussian_process,), 12),
    _KERNEL_RIDGE,
    _RIDGE,
]
# Cross-validation flatters few members, so these only stand in for what is too slow.
_SMALL, _LEAST = _Candidate("small blend", tuple(_METHODS), 4), _Candidate("one ridge", (ridge,), 1)
_SHARE_OF_BUDGET = 0.85  # the guard takes the rest


class _Mix(NamedTuple):
    shares: dict[Entrant, float]
    factor: float  # calibrates it
    unseen: Floats
    loss: float


@dataclass(frozen=True)
class _Contest:
    entrants: list[Entrant]
    encoded: Floats
    target: Target

    def mix(self, candidate: _Candidate, rows: Rows) -> _Mix:
        """As these rows alone would have it."""
        own = [entrant for entrant in self.entrants if entrant.method in candidate.methods]
        shares, encoded = best_of(own, candidate.most, rows), self.encoded[rows]
        unseen = np.tensordot(list(shares.values()), [each.unseen for each in shares], 1)
        factor = self.target.sharpness(unseen[rows], encoded, MOST_SHARPNESS)
        loss = float(self.target.losses(factor * unseen[rows], encoded).mean())
        return _Mix(shares, factor, factor * unseen, loss)

    def nested(self, candidates: list[_Candidate], splits: list[tuple[Rows, Rows]]) -> Floats:
        raw = np.zeros_like(self.encoded)
        for train, test in splits:
            mixes = [self.mix(candidate, train) for candidate in candidates]
            raw[test] = min(mixes, key=lambda mix: mix.loss).unseen[test]
        return raw

    def error(self, raw: Floats) -> float:
        if self.target.classes:
            return float(np.mean(raw.argmax(axis=1) != self.encoded.argmax(axis=1)))
        return float(np.sqrt(np.mean((raw - self.encoded) ** 2)) * self.target.spread)


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Blend:
        every = np.arange(len(data))
        splits = folds(data, options.seed) or [(every, every)]
        candidates = _NAMED.get(arch, _DEFAULT)
        with threadpool_limits(1):  # the matrices are too small to gain from threads
            contest = _contest(candidates, data, target, splits, options.seed)
            if arch in _NAMED:
                model = _blend(candidates[0], contest.mix(candidates[0], every))
            else:
                model, candidates = _within(options.budget_ms, contest, data)
        if len(splits) > 1:
            method = "cross-validation, each fold with the others' choices"
            model.unseen = Unseen(every, contest.nested(candidates, splits), method, kept_out=False)
        return model

    return learn


def _contest(
    candidates: list[_Candidate],
    data: DataSet,
    target: Target,
    splits: list[tuple[Rows, Rows]],
    seed: int,
) -> _Contest:
    assert data.spectra is not None
    methods = [m for m in _METHODS if any(m in candidate.methods for candidate in candidates)]
    views, encoded, entrants = varied_views(data.spectra), target.encode(data), []
    for number, view in enumerate(views, 1):
        say(f"cross-validating pretreatment {number} of {len(views)}: {view.name}")
        advance("learning", number - 1, len(views))
        rows = view.apply(data.spectra)
        # A seed for each view, so that they sample different rows of a large set.
        entrants += [Entrant(m, view, rows, encoded, splits, seed + number) for m in methods]
    advance("learning", len(views), len(views))
    return _Contest(entrants, encoded, target)


def _within(budget_ms: float, contest: _Contest, data: DataSet) -> tuple[Blend, list[_Candidate]]:
    """The best that fits, or else the least; and the candidates that were not ruled out."""
    every = np.arange(len(data))
    mixes = {each: contest.mix(each, every) for each in (*_DEFAULT, _SMALL, _LEAST)}

    def ranked(*candidates: _Candidate) -> list[_Candidate]:
        return sorted(candidates, key=lambda candidate: mixes[candidate].loss)

    best, *rest = ranked(*_DEFAULT)
    left, times = [best, *ranked(*rest, _SMALL), _LEAST], dict[_Candidate, float]()
    while True:
        model = _blend(left[0], mixes[left[0]])
        times[left[0]] = _ms(model, data)
        if times[left[0]] <= _SHARE_OF_BUDGET * budget_ms or len(left) == 1:
            break
        del left[0]
    notes = {**dict.fromkeys(times, "too slow"), left[0]: "chosen"}
    model.tried = [
        Tried(each.name, contest.error(mixes[each].unseen), times.get(each), notes.get(each, ""))
        for each in dict.fromkeys([*_DEFAULT, *times])
    ]
    return model, [each for each in left if each in (*_DEFAULT, left[0])]


def _blend(candidate: _Candidate, mix: _Mix) -> Blend:
    shares = mix.shares.items()
    members = [each.member.mixed(np.array([mix.factor * share])) for each, share in shares]
    first = next(iter(mix.shares))
    told = f"{_METHODS[first.method]} on: {first.view.name}"
    if len(members) > 1:
        told = f"{candidate.name}, the weighted mean of {len(members)} fits, led by {told}"
    return Blend(members, told)


def _ms(model: Blend, data: DataSet) -> float:
    assert data.spectra is not None
    graph = Graph()
    graph.output(model.build(graph).raw, "raw", model.members[0].offsets.shape[2])
    return quickest_ms(graph.finish(), {"spectrum": data.spectra[:1].astype(np.float32)})
