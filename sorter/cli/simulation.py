"""The commands that sort on a simulated line."""

import json
import math
import sys
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.line import PRESET_NAMES
from sorter.cli.options import AsJson, Data, Models, Rate
from sorter.core.errors import BadInputError, mistake

MAX_ITEMS = 100_000_000
MAX_RATE = 10_000
BELT_ITEMS, BENCH_ITEMS = 1000, 20
FOR_A_TRACE = {"config", "trace", "speed", "model", "state", "as_json"}

KeptState = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keep the journal, traces and pictures there.")
]


def _list_faults(wanted: bool) -> None:
    if wanted:
        from sorter.simulator.faults import described

        print("\n".join(f"{name:17}{meaning}" for name, meaning in described().items()))
        raise typer.Exit


def simulate(
    context: typer.Context,
    config: Annotated[
        str | None,
        typer.Argument(
            metavar="CONFIG",
            help="A station file, or the name of a preset. Not needed with --trace.",
        ),
    ] = None,
    data: Data = None,
    model: Models = None,
    rate: Rate = None,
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
    screen: Annotated[
        bool,
        typer.Option(
            "--screen",
            help="With --realtime: serve the operator's screen, until Ctrl-C or --items.",
        ),
    ] = False,
    state: KeptState = None,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole run as one MCAP trace.")
    ] = None,
    lot: Annotated[
        str | None, typer.Option(metavar="NAME", help="Count the run's items as this lot.")
    ] = None,
    raw_frames: Annotated[
        bool, typer.Option("--raw-frames", help="Put the cameras' whole frames in the trace.")
    ] = False,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Feed this recording to the real daemon.")
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", help="With --trace: times its own pace. Default: 1."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Sort on a simulated line, with a referee. Exit status 1 if the run is not clean."""
    from sorter.cli.visits import run_with_screen
    from sorter.simulator.bench_run import BenchRun
    from sorter.simulator.bench_scenario import has_bench, prepare_bench
    from sorter.simulator.faults import chosen
    from sorter.simulator.keeping import Keeping
    from sorter.simulator.realtime import RealtimeRun
    from sorter.simulator.scenario import prepare
    from sorter.simulator.virtual import VirtualRun

    def say(text: str) -> None:
        print(text, file=sys.stderr if as_json else sys.stdout, flush=True)

    if trace:
        _refuse_all_but(FOR_A_TRACE, context)
        _play(trace, config, model or [], 1.0 if speed is None else speed, state, say, as_json)
        return
    if config is None:
        raise BadInputError("simulate: give a station file or a preset, or --trace FILE")
    if speed is not None:
        raise BadInputError("simulate: --speed needs --trace")
    keeping = Keeping(state, record, lot, raw_frames)
    keeping.check()
    shared: dict[str, Any] = {"data": data or (), "models": model or (), "seed": seed}
    shared |= {"emulate": emulate, "state": state, "say": say}
    if has_bench(config):
        belts = {"--rate": rate, "--fault": fault, "--plc": plc, "--program": program}
        if given := [key for key, value in belts.items() if value is not None]:
            raise BadInputError(
                *(f"simulate: {key} needs a belt; {config} has none" for key in given)
            )
        scenario = prepare_bench(config, items=items or BENCH_ITEMS, **shared)
        with keeping.around(scenario) as (scenario, state):
            shown = partial(run_with_screen, scenario, state, endless=not items)
            report = in_real_time(shown if screen else BenchRun(scenario, state=state).run)
        _conclude(report, as_json)
        return
    require_rate("simulate", rate)
    if (emulate or screen) and not realtime:
        raise BadInputError(f"simulate: {'--emulate' if emulate else '--screen'} needs --realtime")
    scenario = prepare(
        config,
        items=items or BELT_ITEMS,
        rate=rate,
        faults=chosen(fault or (), realtime),
        plc=plc,
        program=program,
        symbolic=not (realtime or data or model or state or record),
        **shared,
    )
    with keeping.around(scenario) as kept:
        if screen:
            report = in_real_time(partial(run_with_screen, *kept, endless=not items))
        else:
            report = in_real_time(RealtimeRun(*kept).run) if realtime else VirtualRun(*kept).run()
    _conclude(report, as_json)


def require_rate(command: str, rate: float | None) -> None:
    if rate is not None and not 0.001 <= rate <= MAX_RATE:
        raise BadInputError(mistake(command, "--rate", rate, f"must be 0.001 to {MAX_RATE}"))


def given_options(context: typer.Context, but: Collection[str] = ()) -> list[str]:
    return [
        each.opts[0]
        for each in context.command.params
        if each.name
        and each.name not in but
        and (source := context.get_parameter_source(each.name))
        and source.name == "COMMANDLINE"
    ]


def _refuse_all_but(names: set[str], context: typer.Context) -> None:
    if given := given_options(context, names):
        why = "has no meaning with --trace, which plays what was recorded"
        raise BadInputError(*(f"simulate: {option} {why}" for option in given))


def _play(
    trace: Path,
    config: str | None,
    models: list[Path],
    speed: float,
    state: Path | None,
    say: Callable[[str], None],
    as_json: bool,
) -> None:
    from sorter.cli.playback_text import playback_text
    from sorter.simulator.playback import play
    from sorter.simulator.state_folder import require_no_real_line

    if not 0 < speed < math.inf:
        raise BadInputError(mistake("simulate", "--speed", speed, "must be a number above 0"))
    if state:
        require_no_real_line(state)
    report = in_real_time(lambda: play(trace, config, models, speed, state, say))
    print(json.dumps(report, indent=2) if as_json else playback_text(report))
    raise typer.Exit(not report["clean"])


def demo(
    preset: Annotated[str, typer.Argument(help=PRESET_NAMES)] = "plums",
    seconds: Annotated[
        int, typer.Option(min=1, max=3600, help="How long to feed, if nobody opens the screen.")
    ] = 10,
    state: KeptState = None,
    as_json: AsJson = False,
) -> None:
    """Watch the real daemon sort or measure rendered items, here and on the operator's screen."""
    from sorter.cli.visits import run_demo

    _conclude(in_real_time(lambda: run_demo(preset, seconds, state)), as_json)


def in_real_time(run: Callable[[], dict[str, Any]]) -> dict[str, Any]:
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
