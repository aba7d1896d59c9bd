"""A model's outputs on the belt against the data's labels."""

import math
from collections import defaultdict
from typing import Any

from sorter.inference.model import Model
from sorter.inference.predictions import trained_rows
from sorter.simulator.feeder import Body
from sorter.simulator.stock import Stock


def unscorable(model: Model, stock: Stock) -> str | None:
    card = model.card
    data = stock.supplies[card.inputs[0]].data
    if len(card.inputs) > 1 and not stock.paired:
        return "its photos and spectra are not true pairs"
    if data.labels is None:
        return f"{data.name} has no {card.target} for every row; `sorter evaluate` says why"
    if card.classes and not set(data.classes or [""]) <= set(card.classes):
        return f"{data.name} has other classes than {', '.join(card.classes)}"
    if not card.classes and (data.classes or data.target != card.target):
        return f"{data.name} has no numbers for {card.target}"
    return None


class Score:
    def __init__(self, model: Model, stock: Stock) -> None:
        self.digest, self._card, self._stock = model.digest, model.card, stock
        self._kind = model.card.inputs[0]
        self._data = stock.supplies[self._kind].data.only(*model.card.inputs)
        self._errors: dict[int, list[float]] = defaultdict(list)  # by row

    def add(self, body: Body, label: str | None, value: float | None) -> None:
        assert self._data.labels
        row = self._stock.row(self._kind, body.number)
        truth = self._data.labels[row]
        self._errors[row].append(label != truth if value is None else (value - float(truth)) ** 2)

    def report(self) -> dict[str, Any]:
        unseen = sorted(set(self._errors) - trained_rows(self._card, self._data))
        return {
            "data": self._data.name,
            **self._over(list(self._errors)),
            "unseen": self._over(unseen),
        }

    def _over(self, rows: list[int]) -> dict[str, Any]:
        errors = [error for row in rows for error in self._errors[row]]
        counts: dict[str, Any] = {"items": len(errors), "rows": len(rows)}
        if not errors:
            return counts
        mean = sum(errors) / len(errors)
        name, value = ("accuracy", 1 - mean) if self._card.classes else ("rmse", math.sqrt(mean))
        return counts | {name: float(f"{value:.4g}")}
