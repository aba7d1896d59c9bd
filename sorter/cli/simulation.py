"""The commands that sort on a simulated line."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.line import PRESET_NAMES, Config
from sorter.cli.options import AsJson
from sorter.core.errors import BadInputError, mistake

MAX_ITEMS = 100_000_000
MAX_RATE = 10_000
BELT_ITEMS, BENCH_ITEMS = 1000, 20
DEMO_PACE_S = 1.0  # so that each measurement can be read


def _list_faults(wanted: bool) -> None:
    if wanted:
        from sorter.simulator.faults import described

        print("\n".join(f"{name:17}{meaning}" for name, meaning in described().items()))
        raise typer.Exit


def simulate(
    config: Config,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Photos or spectra to use; repeatable."),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="In place of the recipe's; repeatable."),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="Items/s over all lanes. Default: the station file's.")
    ] = None,
    items: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_ITEMS, help=f"Default: {BELT_ITEMS}, or {BENCH_ITEMS} with no belt."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes the line's luck.")] = 0,
    fault: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Inject a fault; repeatable.")
    ] = None,
    list_faults: Annotated[
        bool, typer.Option("--list-faults", callback=_list_faults, is_eager=True, help="List them.")
    ] = False,
    plc: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run the STL program: s7-200 or s7-200-smart."),
    ] = None,
    program: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="With --plc: your own .awl file, or a folder of blocks."),
    ] = None,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Run the real daemon, over Modbus, at true speed.")
    ] = False,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="With --realtime: through the vendors' libraries.")
    ] = False,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the journal, traces and pictures there."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Sort on a simulated line, with a referee. Exit status 1 if the run is not clean."""
    from sorter.simulator.bench_run import BenchRun
    from sorter.simulator.bench_scenario import has_bench, prepare_bench
    from sorter.simulator.faults import chosen
    from sorter.simulator.realtime import RealtimeRun
    from sorter.simulator.scenario import prepare
    from sorter.simulator.virtual import VirtualRun

    def say(text: str) -> None:
        print(text, file=sys.stderr if as_json else sys.stdout, flush=True)

    shared: dict[str, Any] = {"data": data or (), "models": model or (), "seed": seed}
    if has_bench(config):
        belts = {"--rate": rate, "--fault": fault, "--plc": plc, "--program": program}
        if given := [key for key, value in belts.items() if value is not None]:
            raise BadInputError(
                *(f"simulate: {key} needs a belt; {config} has none" for key in given)
            )
        scenario = prepare_bench(
            config, items=items or BENCH_ITEMS, emulate=emulate, say=say, **shared
        )
        _conclude(_in_real_time(BenchRun(scenario).run), as_json)
        return
    if rate is not None and not 0.001 <= rate <= MAX_RATE:
        raise BadInputError(mistake("simulate", "--rate", rate, f"must be 0.001 to {MAX_RATE}"))
    if emulate and not realtime:
        raise BadInputError("simulate: --emulate needs --realtime")
    scenario = prepare(
        config,
        items=items or BELT_ITEMS,
        rate=rate,
        faults=chosen(fault or (), realtime),
        plc=plc,
        program=program,
        symbolic=not (realtime or data or model or state),
        emulate=emulate,
        say=say,
        **shared,
    )
    if realtime:
        _conclude(_in_real_time(RealtimeRun(scenario, state).run), as_json)
    else:
        _conclude(VirtualRun(scenario, state).run(), as_json)


def demo(
    preset: Annotated[str, typer.Argument(help=PRESET_NAMES)] = "plums",
    seconds: Annotated[int, typer.Option(min=1, max=3600, help="How long to feed.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Watch the real daemon sort or measure rendered items, with simulated devices."""
    from sorter.simulator.bench_scenario import has_bench

    _conclude((_bench_demo if has_bench(preset) else _belt_demo)(preset, seconds), as_json)


def _bench_demo(preset: str, seconds: int) -> dict[str, Any]:
    import dataclasses

    from sorter.cli.measurements import bench_view
    from sorter.simulator.bench_run import BenchRun
    from sorter.simulator.bench_scenario import prepare_bench, specimens_in

    scenario = prepare_bench(preset, items=1)
    scenario = dataclasses.replace(scenario, items=specimens_in(scenario, seconds, DEMO_PACE_S))
    return _in_real_time(lambda: BenchRun(scenario, DEMO_PACE_S).run(bench_view()))


def _belt_demo(preset: str, seconds: int) -> dict[str, Any]:
    import dataclasses

    from sorter.cli.live import live_view
    from sorter.simulator.realtime import RealtimeRun
    from sorter.simulator.scenario import prepare

    scenario = prepare(preset, items=1)
    items = max(round(seconds * scenario.setup.station.items.rate_per_s), 1)
    with live_view(scenario.setup, items) as watch:
        run = RealtimeRun(dataclasses.replace(scenario, items=items))
        return _in_real_time(lambda: run.run(watch))


def _in_real_time(run: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    import signal

    from sorter.simulator.daemon_process import DaemonFailedError

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemon is stopped too
    try:
        return run()
    except DaemonFailedError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


def _conclude(report: dict[str, Any], as_json: bool) -> None:
    from sorter.cli.texts import run_text

    print(json.dumps(report, indent=2) if as_json else run_text(report))
    if not report["clean"]:
        raise typer.Exit(1)
