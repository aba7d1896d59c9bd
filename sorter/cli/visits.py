"""The simulated runs that serve the operator's screen: the demo, and `simulate --screen`."""

import shlex
import signal
import sys
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from sorter.cli.live import live_view
from sorter.cli.measurements import bench_view
from sorter.simulator.bench_run import BenchRun
from sorter.simulator.bench_scenario import has_bench, prepare_bench, specimens_in
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario, prepare
from sorter.simulator.visit import Visit

PACE_S = 1.0  # so that each measurement can be read
AMPLE_S = 60


def run_demo(preset: str, seconds: int, state: Path | None) -> Report:
    if has_bench(preset):
        scenario = prepare_bench(preset, items=1, state=state)
        visit = _visit(replace(scenario, items=specimens_in(scenario, seconds, PACE_S)))
        report = BenchRun(visit.scenario, PACE_S, state, visit).run(bench_view())
    else:
        scenario = prepare(preset, items=1, state=state)
        items = max(round(seconds * scenario.setup.station.items.rate_per_s), 1)
        visit = _visit(replace(scenario, items=items))
        with live_view(visit) as watch:
            report = RealtimeRun(visit.scenario, state, visit).run(watch)
    if visit.seen_s is None and not visit.ending and seconds < AMPLE_S:
        again = shlex.join(["sorter", "demo", preset, "--seconds", str(AMPLE_S)])
        print(f"Nobody opened the screen. For more time to do so: {again}\n", file=sys.stderr)
    return report


def run_with_screen(scenario: Scenario, state: Path | None, endless: bool) -> Report:
    visit = _visit(scenario, endless)
    if scenario.setup.station.bench:
        return BenchRun(visit.scenario, PACE_S, state, visit).run()
    return RealtimeRun(visit.scenario, state, visit).run()


def _visit(scenario: Scenario, endless: bool = False) -> Visit:
    """Ctrl-C ends it with its report, unless there is nothing to report or it is ending already."""
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    visit = Visit(scenario, endless, lambda news: console.print(f"\n{news}\n", style="bold"))

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if not visit.begun:
            raise KeyboardInterrupt
        visit.end()

    signal.signal(signal.SIGINT, interrupt)
    return visit
