"""The benchmark's parts that run a line, each against its targets."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

from sorter.bench.ceiling import Ceiling
from sorter.bench.figures import Figure
from sorter.bench.metered import Metered, missed_deadlines
from sorter.bench.trials import LANE_PER_S, Trials
from sorter.config.limits import highest_rate_per_s
from sorter.daemon.setup import Setup
from sorter.simulator.report import Report
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun

P50_MS, P999_MS, OVER_BARE_MS = 4.6, 10.0, 1.5
IDLE_PERCENT, START_S, HELP_S = 5.0, 3.0, 0.3
FLAT_PERCENT, VIRTUAL_PER_S = 25.0, 5000
FED = 0.95  # of a feeder's rate, which its random gaps may fall short of
IDLE_S, MOST_SHORT_S = 3.0, 15
FLAT_PER_S = 20  # over all lanes, as one lane carries no more
SHAPES = {
    "1 lane": (1, 1),
    "10 lanes": (10, 1),
    "40 lanes": (40, 1),
    "10 times in flight": (10, 10),
}


def line(name: str, trials: Trials) -> Iterator[Figure]:
    run = Metered(scenario := trials.preset(name), IDLE_S).run()
    yield from _sorting(run, scenario.setup)
    yield from _latency(run, *(P50_MS, P999_MS) * (name != "coal"))
    yield from _cpu(run, OVER_BARE_MS if name == "ten-lane" else None)


def ceiling(trials: Trials) -> Iterator[Figure]:
    seconds = min(trials.seconds, MOST_SHORT_S)
    search = Ceiling(lambda rate: trials.ten_lane(rate, seconds), 200)
    while not search.found:
        search.step()
    note = f"`ten-lane`, with a lane for each {LANE_PER_S} items/s beyond 250; {search.beyond}"
    yield Figure("this PC carries", search.per_s, "items/s", note)
    if search.run:
        yield Figure(
            "  latency there, p50", search.run["p50"], "ms", f"p99 {search.run['p99']:.0f}"
        )
    setup = prepare("ten-lane", items=1, symbolic=True).setup
    most = highest_rate_per_s(setup.station, setup.station_model_ms)
    yield Figure("ten lanes' belt holds", most, "items/s", "by `sorter check`")


def flat(trials: Trials) -> Iterator[Figure]:
    """A wider line has more devices, which deliver whether or not there are items."""
    seconds, found = min(trials.seconds, MOST_SHORT_S), {}
    for name, (lanes, longer) in SHAPES.items():
        line = trials.ten_lane(FLAT_PER_S, seconds + longer, lanes, longer)
        run = Metered(line, seconds / 2).run()
        busy, idle = run["busy"], _share(run["idle"])
        found[name] = 1000 * (_share(busy) - idle) * busy["seconds"] / busy["items"]
        whole_ms = sum(busy["cpu_ms"].values()) / busy["items"]
        note = f"{whole_ms:.1f} with the {idle:.0%} of a core that it takes while empty"
        note += f"; {run['as_decided']} of {run['fed']} as decided"
        yield Figure(f"CPU, {name}", found[name], "ms", note)
    yield _spread(found)
    for name, (lanes, longer) in SHAPES.items():
        line = replace(trials.ten_lane(FLAT_PER_S, 20 * seconds, lanes, longer), stock=None)
        found[name] = VirtualRun(line).run()["cpu_ms_per_item"]
        yield Figure(f"logic, {name}", found[name], "ms", "core, link and PLC in virtual time")
    yield _spread(found)


def _spread(costs_ms: dict[str, float]) -> Figure:
    """Noise can leave a difference of two costs below zero, which must not pass for flat."""
    least, most = max(min(costs_ms.values()), 1e-3), max(costs_ms.values())
    percent = 100 * abs(most / least - 1)
    return Figure("the most over the least", percent, "%", at_most=FLAT_PERCENT)


def virtual(trials: Trials) -> Iterator[Figure]:
    run = VirtualRun(prepare("ten-lane", items=2000 * min(trials.seconds, 25), symbolic=True)).run()
    per_s = run["simulated_items_per_s"] * run["clean"]
    yield Figure("`ten-lane`, symbolic", per_s, "items/s", at_least=VIRTUAL_PER_S)


def help_text(trials: Trials) -> Iterator[Figure]:
    def timed() -> float:
        began = time.perf_counter()
        command = [sys.executable, "-P", "-m", "sorter", "--help"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    yield Figure("sorter --help", statistics.median(timed() for _ in range(5)), "s", at_most=HELP_S)


def _sorting(run: Report, setup: Setup) -> Iterator[Figure]:
    readings = ", ".join(dict.fromkeys(run["readings"].values()))
    note, least = f"{run['fed']} items of {readings}", FED * setup.station.items.rate_per_s
    yield Figure("fed", run["items_per_s"], "items/s", note, at_least=least)
    wrong = max(run["fed"] - run["as_decided"], not run["clean"])
    reasons = ", ".join(f"{name} {count}" for name, count in run["reasons"].items())
    yield Figure(
        "not as decided", wrong, note="; ".join([reasons, *run["examples"][:1]]), at_most=0
    )
    yield Figure("deadlines missed", missed_deadlines(run), at_most=0)
    yield Figure("records and events lost", sum(run["lost"].values()), at_most=0)
    for name, model in setup.models.items():
        own = run["scores"].get(name, {}).get("unseen", {})
        how = f"on this belt, {own.get('rows')} rows that it was not trained on"
        if not own.get("rows"):
            own = model.card.scores
            how = f"as `train` found on {own.get('rows')} held-out rows of {model.card.data}"
        if "accuracy" in own:
            yield Figure(f"accuracy of {name}", 100 * own["accuracy"], "%", how)
        elif "rmse" in own:
            yield Figure(f"RMSE of {name}", own["rmse"], model.card.unit, how)


def _latency(
    run: Report, p50_ms: float | None = None, p999_ms: float | None = None
) -> Iterator[Figure]:
    for name, marks in run["station_latency_ms"].items():
        reduced_ms = run["reduced_ms"].get(name)
        note = f"its crop or mean is ready at {reduced_ms:.2f}" if reduced_ms else ""
        yield Figure(f"latency of {name}, p50", marks["p50"], "ms", note, p50_ms)
        yield Figure("  p99.9", marks["p999"], "ms", f"p99 {marks['p99']:.1f}", p999_ms)
    for kind, marks in run["link_wait_ms"].items():
        yield Figure(f"link's wait for a {kind}, p50", marks["p50"], "ms", "outside the latency")


def _cpu(run: Report, over_bare_ms: float | None = None) -> Iterator[Figure]:
    bare_ms = sum(run["bare_model_ms"].values())
    each = ", ".join(f"{name} {ms:.2f}" for name, ms in run["bare_model_ms"].items())
    yield Figure("bare models", bare_ms, "ms", each)
    if busy := run["busy"]:
        parts = {name: ms / busy["items"] for name, ms in busy["cpu_ms"].items()}
        yield Figure(
            "CPU an item",
            sum(parts.values()),
            "ms",
            "all processes",
            over_bare_ms and bare_ms + over_bare_ms,
        )
        yield from (Figure(f"  {name}", ms, "ms") for name, ms in parts.items())
        yield Figure("  and the simulator", busy["simulator_ms"] / busy["items"], "ms")
    idle = run["idle"]
    each = ", ".join(f"{k} {ms / 10 / idle['seconds']:.1f}" for k, ms in idle["cpu_ms"].items())
    yield Figure("belt running empty", 100 * _share(idle), "% of a core", each, IDLE_PERCENT)
    if run["took_references"]:  # once in a line's life, and at an operator's pace
        yield Figure("start to sorting", run["start_s"], "s", "with its first references")
    else:
        yield Figure("start to sorting", run["start_s"], "s", at_most=START_S)


def _share(span: Report) -> float:
    return float(sum(span["cpu_ms"].values()) / 1000 / span["seconds"])
