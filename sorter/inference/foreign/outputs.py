"""Turns what a graph gives into probabilities, or a value."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sorter.config.toml_file import one_of, repeated
from sorter.inference.foreign.inputs import FLOATS
from sorter.inference.foreign.lineage import Lineage
from sorter.inference.foreign.queries import Queries
from sorter.sensing.arrays import Floats

Results = dict[str, Any]  # by output: a row for each item
_LABEL_TYPES = ("tensor(string)", "tensor(int64)", "tensor(int32)")
_ROUNDING = 5e-3  # of a probability in float16
_LEAST = 1e-9


class Outputs:
    """Picks the outputs; `settle` then reads their meaning from a few results."""

    def __init__(self, outputs: Sequence[Any], lineage: Lineage, queries: Queries) -> None:
        self._queries, said = queries, queries.said
        labelling = [each.name for each in outputs if each.type in _LABEL_TYPES]
        maps = [each.name for each in outputs if each.type.startswith("seq(map(")]
        numeric = [each.name for each in outputs if each.type in FLOATS] + maps
        self._label = next(filter(lineage.labels, labelling), "")
        self._scores = said.output or (numeric[0] if len(numeric) == 1 else "")
        if not (numeric or self._label):
            queries.unusable.append("it gives no scores, value or class label")
        elif said.output and said.output not in numeric:
            queries.wrong["output"] = one_of(numeric) if numeric else "remove it: it gives a label"
        elif not (self._scores or self._label):
            queries.require("output", '"NAME"', f"which {one_of(numeric)}")
        self._mapped = self._scores in maps
        self._labels = lineage.labels(self._label or self._scores * self._mapped)
        self._places = {label: place for place, label in enumerate(self._labels)}
        self._sigmoid = lineage.operation(self._scores) == "Sigmoid"
        # A label that is worked out in some other way can still contradict the scores.
        self._witness = labelling[0] if labelling and not (self._label or said.output) else ""
        usable = self._scores in numeric or (self._label and not said.output)
        self.names = [name for name in (self._label, self._scores) if name and usable]
        self.probed = self.names + [self._witness] * bool(self.names and self._witness)
        self.classes: list[str] | None = None
        self.gives_confidence, self._logits = True, said.scores == "logits"

    def settle(self, results: Results) -> None:
        queries, said = self._queries, self._queries.said
        scores = self._table(results) if self._scores else np.zeros((1, 0))
        width = scores.shape[1]
        if self._labels:
            self.classes = self._named()
        elif width == 1 and said.classes is None:
            meaning = "the name of the number that it gives; or two `classes`, if that is a score"
            queries.require("target", '"sugar_brix"', meaning)
            queries.forbid("it is for a model with `classes`", "scores")
            return
        else:
            meaning = f"with all {width}, in the order of its scores"
            queries.require("classes", '["first", "second"]', meaning)
            self.classes = said.classes
            if said.classes and len(said.classes) != max(width, 2):
                allowed = f"{width} scores, so write {width} classes, in their order"
                allowed = allowed if width > 1 else "one score, so write 2 classes, its own last"
                queries.wrong["classes"] = f"the graph gives {allowed}"
        queries.forbid("the model gives classes", "unit")
        if twice := repeated(said.classes or []):
            queries.wrong["classes"] = f"names {twice[0]!r} twice"
        finite = np.isfinite(scores).all(axis=1)
        if self._witness and width > 1:
            told = results[self._witness].reshape(len(scores), -1)[finite].tolist()
            if told != scores[finite].argmax(axis=1)[:, None].tolist():
                why = f"if the highest score should win; its {self._witness!r} says otherwise"
                queries.require("output", json.dumps(self._scores), why)
        self._settle_scores(scores[finite])

    def _named(self) -> list[str]:
        queries, own = self._queries, [str(label) for label in self._labels]
        given = queries.said.classes
        if len(set(own)) < max(len(own), 2):
            queries.unusable.append("it needs two or more labels, all different")
        if given is None or sorted(given) == sorted(own):
            return own
        renumbered = all(re.fullmatch(r"-?\d+", name) for name in given)
        if isinstance(self._labels[0], str) or renumbered:
            queries.wrong["classes"] = f"remove it: the graph has its own, {own}"
        elif len(given) != len(own):
            queries.wrong["classes"] = f"needs a name for each of the labels {self._labels}"
        return given

    def _settle_scores(self, scores: Floats) -> None:
        queries, stated = self._queries, self._queries.said.scores
        width = scores.shape[1]
        fits = bool(width and _are_probabilities(scores).all())
        # One score between 0 and 1 could be either.
        proven = fits and (self._sigmoid if width == 1 else len(scores) > 0)
        if self._label and (width != len(self._labels) or not (proven or stated)):
            queries.forbid("the graph gives no score for each class", "scores")
            self._scores, self.names, self.gives_confidence = "", [self._label], False
        elif self._sigmoid and width > 1 and not proven:
            queries.unusable.append(
                "it ends in a sigmoid for each class, so they are not probabilities of one "
                "choice; export it without that"
            )
        elif proven and stated == "logits":
            queries.wrong["scores"] = "remove it: the graph gives probabilities"
        elif not fits and stated == "probabilities":
            seen = scores[~_are_probabilities(scores)][0, :4].round(3).tolist()
            queries.wrong["scores"] = f'it gives such as {seen}; if those are logits, say "logits"'
        elif not proven:
            other = 'or "probabilities"' if fits else "as its scores are not probabilities"
            queries.require("scores", '"logits"', other)

    def numbers(self, results: Results) -> Floats:
        """Rows x classes, or x 1. A row that makes no sense is NaN."""
        if not self._scores:
            return np.asarray(self._chosen(results), np.float64)
        scores = self._table(results)
        if self.classes is None:
            return scores
        if scores.shape[1] == 1:
            scores = np.hstack([0 * scores if self._logits else 1 - scores, scores])
        if self._logits:
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        scores = np.where(_are_probabilities(scores)[:, None], scores.clip(0, 1), np.nan)
        if not self._label:
            return scores
        # An SVM's label is not always its likeliest class, and the label is what it predicts.
        chosen = self._chosen(results)
        own = np.maximum(scores[chosen], 2 * _LEAST)[:, None]
        return np.asarray(np.where(chosen, own, np.minimum(scores, own - _LEAST)))

    def _chosen(self, results: Results) -> Any:
        places = [self._places[label] for label in results[self._label].ravel().tolist()]
        return np.array(places)[:, None] == np.arange(len(self._labels))

    def _table(self, results: Results) -> Floats:
        given = results[self._scores]
        if self._mapped:
            given = [[row[label] for label in self._labels] for row in given]
        return np.asarray(given, np.float64).reshape(len(given), -1)


def _are_probabilities(scores: Floats) -> Any:
    """By row."""
    within = (np.abs(scores - 0.5) <= 0.5 + _ROUNDING).all(axis=1)
    return within & ((scores.shape[1] == 1) | (np.abs(scores.sum(axis=1) - 1) <= _ROUNDING))
