"""The figures of a simulated run."""

from array import array
from collections import defaultdict
from typing import Any

from sorter.core.record import ItemRecord
from sorter.core.units import SECOND
from sorter.daemon.tally import percentiles
from sorter.simulator.feeder import Body
from sorter.simulator.referee import Referee
from sorter.simulator.scenario import Scenario
from sorter.simulator.scores import Score, unscorable
from sorter.simulator.stock import Stock
from sorter.simulator.world import World

Report = dict[str, Any]


class Figures:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._latencies: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self._waits: dict[str, array[float]] = defaultdict(lambda: array("f"))
        stock, models = scenario.stock, scenario.setup.models
        self._scores = {
            name: Score(model, stock)
            for name, model in models.items()
            if stock and not unscorable(model, stock)
        }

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
        rate = (fed - 1) * SECOND / feeding_ns if feeding_ns else 0.0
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
            "items_per_s": round(rate, 2),
            "as_decided_per_s": round(rate * referee.counts["as_decided"] / max(fed, 1), 2),
            "latency_ms": max(stations.values(), key=lambda s: s["p50"], default=percentiles([])),
            "station_latency_ms": stations,
            "link_wait_ms": {kind: percentiles(values) for kind, values in self._waits.items()},
            "scores": {name: score.report() for name, score in self._scores.items()},
            **costs,
        }


def _sources(stock: Stock | None) -> dict[str, str] | str:
    return {kind: s.data.name for kind, s in stock.supplies.items()} if stock else "symbolic"
