"""The figures of a simulated run."""

import math
from array import array
from collections import defaultdict
from typing import Any

from sorter.core.record import ItemRecord
from sorter.core.units import SECOND
from sorter.daemon.tally import percentiles
from sorter.inference.model import Model
from sorter.simulator.feeder import Body
from sorter.simulator.referee import Referee
from sorter.simulator.scenario import Scenario
from sorter.simulator.stock import Stock
from sorter.simulator.world import World

Report = dict[str, Any]


class Score:
    """One model's outputs on the belt against the data's labels."""

    def __init__(self, model: Model, stock: Stock) -> None:
        self._card, self._stock = model.card, stock
        self._kind = model.card.inputs[0]
        self._data = stock.supplies[self._kind].data.only(*model.card.inputs)
        self._trained_on = set(model.card.trained_on)
        self._errors: dict[int, list[float]] = defaultdict(list)  # by row

    @property
    def applies(self) -> bool:
        """Not where the labels are of something else, or a pair was made up."""
        card, data = self._card, self._data
        if data.labels is None or (len(card.inputs) > 1 and not self._stock.paired):
            return False
        if card.classes:
            return bool(data.classes) and set(data.classes or ()) <= set(card.classes)
        return data.target == card.target and not data.classes

    def add(self, body: Body, label: str | None, value: float | None) -> None:
        assert self._data.labels
        row = self._stock.row(self._kind, body.number)
        truth = self._data.labels[row]
        self._errors[row].append(label != truth if value is None else (value - float(truth)) ** 2)

    def report(self) -> Report:
        unseen = [r for r in self._errors if self._data.fingerprint(r) not in self._trained_on]
        return {
            "data": self._data.name,
            **self._over(list(self._errors)),
            "unseen": self._over(unseen),
        }

    def _over(self, rows: list[int]) -> Report:
        errors = [error for row in rows for error in self._errors[row]]
        counts: Report = {"items": len(errors), "rows": len(rows)}
        if not errors:
            return counts
        mean = sum(errors) / len(errors)
        name, value = ("accuracy", 1 - mean) if self._card.classes else ("rmse", math.sqrt(mean))
        return counts | {name: float(f"{value:.4g}")}


class Figures:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._latencies: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self._waits: dict[str, array[float]] = defaultdict(lambda: array("f"))
        stock, models = scenario.stock, scenario.setup.models
        scores = {name: Score(model, stock) for name, model in models.items()} if stock else {}
        self._scores = {name: score for name, score in scores.items() if score.applies}

    def add(self, body: Body, record: ItemRecord) -> None:
        if record.rule is not None:
            for station, latency in record.latency_ms.items():
                self._latencies[station].append(latency)
        for kind, wait in record.link_wait_ms.items():
            self._waits[kind].append(wait)
        for name, score in self._scores.items():
            if output := record.outputs.get(name):
                score.add(body, output.label, output.value)

    def report(self, world: World, referee: Referee, costs: Report) -> Report:
        scenario, fed = self._scenario, world.feeder.fed
        feeding_ns = world.motion.reach(world.last_lead_mm) - world.motion.reach(
            world.first_lead_mm
        )
        stations = {name: percentiles(values) for name, values in self._latencies.items()}
        phantoms = referee.phantoms()
        return {
            "line": scenario.setup.station.name,
            "recipe": scenario.setup.plan.name,
            "readings": _sources(scenario.stock),
            "faults": sorted(scenario.faults),
            "fed": fed,
            **referee.counts,
            "clean": referee.clean and not phantoms and fed == scenario.items,
            "untouched": referee.untouched,
            "untouched_as_decided": referee.untouched_as_decided,
            "phantom_records": phantoms,
            "exits": dict(sorted(referee.exits.items())),
            "reasons": dict(referee.reasons.most_common()),
            "examples": referee.examples,
            "items_per_s": round((fed - 1) * SECOND / feeding_ns, 2) if feeding_ns else 0.0,
            "latency_ms": max(stations.values(), key=lambda s: s["p50"], default=percentiles([])),
            "station_latency_ms": stations,
            "link_wait_ms": {kind: percentiles(values) for kind, values in self._waits.items()},
            "scores": {name: score.report() for name, score in self._scores.items()},
            **costs,
        }


def _sources(stock: Stock | None) -> dict[str, str] | str:
    return {kind: s.data.name for kind, s in stock.supplies.items()} if stock else "symbolic"
