"""The figures of a simulated run."""

from collections import defaultdict
from typing import Any

from sorter.core.alarms import Alarm
from sorter.core.record import AlarmRecord, GapRecord, ItemRecord, ModeRecord, Record
from sorter.core.units import MS, SECOND
from sorter.daemon.percentiles import Histogram
from sorter.simulator.feeder import Body
from sorter.simulator.referee import Referee
from sorter.simulator.scenario import Scenario
from sorter.simulator.scores import Score, unscorable
from sorter.simulator.stock import Stock
from sorter.simulator.world import World

Report = dict[str, Any]
OUTAGES = ("link-drops", "unplugged", "plc-stop", "power-cycle", "pc-killed")


class Figures:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.jet_errors = Histogram()  # those that the world has been rid of
        self._latencies: dict[str, Histogram] = defaultdict(Histogram)
        self._waits: dict[str, Histogram] = defaultdict(Histogram)
        self._alarms: set[Alarm] = set()
        self._standing: dict[Alarm, str] = {}
        self._gaps = 0
        self._down_ns: list[int] = []
        self._linked_ns: list[int] = []  # each time that the link came up
        stock, models = scenario.stock, scenario.setup.models
        self._scores = {
            name: Score(model, stock)
            for name, model in models.items()
            if stock and not unscorable(model, stock)
        }

    def note(self, record: Record) -> None:
        if isinstance(record, AlarmRecord):
            self._alarms.add(record.alarm)
            self._standing.pop(record.alarm, None)
            if record.active:
                self._standing[record.alarm] = record.detail
            if record.alarm is Alarm.LINK_LOST:
                (self._down_ns if record.active else self._linked_ns).append(record.now)
        elif isinstance(record, ModeRecord) and Alarm.LINK_LOST not in self._standing:
            self._linked_ns.append(record.now)  # a new run's first mode says that it is linked
        self._gaps += isinstance(record, GapRecord)

    def add(self, body: Body, record: ItemRecord) -> None:
        if record.rule is not None:
            for station, latency in record.latency_ms.items():
                self._latencies[station].append(latency)
        for kind, wait in record.link_wait_ms.items():
            self._waits[kind].append(wait)
        for name, score in self._scores.items():
            if (output := record.outputs.get(name)) and record.models[name] == score.digest:
                score.add(body, output.label, output.value)

    def report(self, world: World, referee: Referee, costs: Report) -> Report:
        scenario, fed = self._scenario, world.feeder.fed
        feeding_ns = world.motion.reach(world.last_lead_mm) - world.motion.reach(
            world.first_lead_mm
        )
        stations = {name: values.percentiles() for name, values in self._latencies.items()}
        errors = Histogram(world.air.errors_mm)
        errors.counts += self.jet_errors.counts
        phantoms = referee.phantoms()
        cabinet = {"kind": scenario.plc, **world.cabinet.figures()}
        mishaps = phantoms or world.air.over_limit or cabinet.get("lost_interrupts")
        mishaps = mishaps or costs.get("failures")
        rate = (fed - 1) * SECOND / feeding_ns if feeding_ns else 0.0
        return {
            "line": scenario.setup.station.name,
            "recipe": scenario.setup.plan.name,
            "readings": _sources(scenario.stock),
            "faults": sorted(scenario.faults),
            "fed": fed,
            **referee.counts,
            "clean": referee.clean and not mishaps and fed == scenario.items,
            "untouched": referee.untouched,
            "untouched_as_decided": referee.untouched_as_decided,
            "phantom_records": phantoms,
            "gave_up": self._why_no_permit(world) if fed < scenario.items else None,
            "gap_records": self._gaps,
            "alarms": sorted(self._alarms),
            "plc": cabinet,
            "fitted": scenario.fitted,
            "jet_error_mm": errors.percentiles() if errors.counts else None,
            "valves": {
                "blasts": world.air.blasts,
                "measured": errors.counts.total(),
                "longest_on_ms": round(world.air.longest_on_ns / MS, 1),
                "over_limit": world.air.over_limit,
            },
            "link_back_s": self._link_back_s(world),
            "exits": dict(sorted(referee.exits.items())),
            "reasons": dict(referee.reasons.most_common()),
            "judged_without": dict(referee.judged_without),
            "examples": referee.examples,
            "items_per_s": round(rate, 2),
            "as_decided_per_s": round(rate * referee.counts["as_decided"] / max(fed, 1), 2),
            "latency_ms": max(
                stations.values(), key=lambda s: s["p50"], default=Histogram().percentiles()
            ),
            "station_latency_ms": stations,
            "link_wait_ms": {kind: values.percentiles() for kind, values in self._waits.items()},
            "scores": {name: score.report() for name, score in self._scores.items()},
            **costs,
        }

    def _why_no_permit(self, world: World) -> str:
        causes = [f"{alarm} ({why})" if why else alarm for alarm, why in self._standing.items()]
        why = ", ".join(filter(None, [world.cabinet.complaint, *causes]))
        return f"the feeder had no permit for a minute: {why or 'the PLC withholds it'}"

    def _link_back_s(self, world: World) -> float | None:
        """The longest from an outage's end until the link was up again."""
        waits = []
        for name in OUTAGES:
            for start_ns, end_ns in world.troubles.spans.get(name, ()):
                # The alarm can come a little after a short outage, and a new run raises none.
                down = [t for t in self._down_ns if start_ns <= t <= end_ns + SECOND]
                if down or name == "pc-killed":
                    ups = [t for t in self._linked_ns if t >= max(end_ns, *down[-1:], 0)]
                    waits.append(min(ups, default=world.now) - end_ns)
                else:
                    waits.append(0)
        return round(max(waits) / SECOND, 2) if waits else None


def _sources(stock: Stock | None) -> dict[str, str] | str:
    return {kind: s.data.name for kind, s in stock.supplies.items()} if stock else "symbolic"
