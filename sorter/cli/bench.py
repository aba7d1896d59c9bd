"""The benchmarks."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.bench_commands import commands
from sorter.cli.bench_overall import overall
from sorter.cli.options import AsJson, BeltLine, Data, Models, Rate

app = typer.Typer(rich_markup_mode=None, subcommand_metavar="[COMMAND]")
app.callback(invoke_without_command=True)(overall)
app.command()(commands)


@app.command()
def push_broom(
    seconds: Annotated[int, typer.Option(min=1, max=3600, help="For each pixel format.")] = 10,
    as_json: AsJson = False,
) -> None:
    """CPU for 1024 pixels x 224 bands at 330 lines/s. Exit status 1 if a target is missed."""
    from sorter.bench.push_broom import TARGETS, measure

    rows = [measure(name, seconds) for name in TARGETS]
    lines = [
        f"{row['pixel_format']:13}{row['share_of_a_core']:.0%} of a core "
        f"(target {row['target']:.0%}); "
        f"{row['spectra']} spectra of {row['items']} items from {row['lines_used_per_s']} lines/s, "
        f"within {row['largest_error']:g} of the truth; memory grew {row['memory_growth_mb']:g} MB"
        for row in rows
    ]
    print(json.dumps(rows, indent=2) if as_json else "\n".join(lines))
    raise typer.Exit(not all(row["met"] for row in rows))


@app.command()
def records(
    seconds: Annotated[int, typer.Option(min=1, max=3600, help="For each of two runs.")] = 25,
    stored: Annotated[
        int, typer.Option(min=1, max=10**9, help="Items in the journal that is reported on.")
    ] = 1_000_000,
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="On the disk to try. Nothing is left in it.")
    ] = Path("/tmp"),
    as_json: AsJson = False,
) -> None:
    """The cost of journal and trace, and the speed of reports and replay. Status 1 on a miss."""
    from sorter.bench.records import measure
    from sorter.cli.bench_texts import records_text
    from sorter.cli.simulation import in_real_time

    report = in_real_time(lambda: measure(seconds, stored, folder, partial(print, file=sys.stderr)))
    print(json.dumps(report, indent=2) if as_json else records_text(report))
    raise typer.Exit(not report["met"])


@app.command()
def screen(
    preset: BeltLine = "ten-lane",
    rate: Rate = None,
    seconds: Annotated[int, typer.Option(min=6, max=3600, help="Of feeding, in six steps.")] = 120,
    as_json: AsJson = False,
) -> None:
    """Three browsers and a broker that fails, beside a line. Status 1 if a target is missed."""
    from sorter.bench.screen import measure
    from sorter.cli.bench_texts import screen_text
    from sorter.cli.simulation import in_real_time, require_rate

    require_rate("bench", rate)
    report = in_real_time(lambda: measure(preset, rate, seconds, partial(print, file=sys.stderr)))
    print(json.dumps(report, indent=2) if as_json else screen_text(report))
    raise typer.Exit(not report["met"])


@app.command()
def soak(
    preset: BeltLine = "ten-lane",
    seconds: Annotated[
        int, typer.Option(min=5, max=7 * 86400, help="Of feeding, in ten periods.")
    ] = 1800,
    rate: Rate = None,
    data: Data = None,
    model: Models = None,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Use the real drivers, on emulated hardware.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """A long run with records, screen and MQTT. Status 1 unless it is clean and stays flat."""
    from sorter.bench.soak import measure
    from sorter.cli.simulation import in_real_time, require_rate
    from sorter.cli.soak_text import PeriodTable, refereed_text, sampled_text
    from sorter.simulator.scenario import prepare
    from sorter.simulator.visit import ENDLESS

    require_rate("bench", rate)
    say, periods = partial(print, file=sys.stderr if as_json else None, flush=True), PeriodTable()
    scenario = prepare(
        preset, items=ENDLESS, rate=rate, data=data or (), models=model or (), emulate=emulate,
        say=say,
    )  # fmt: skip
    report = in_real_time(
        lambda: measure(
            scenario, seconds, say,
            lambda period: say(periods.row(period)), lambda found: say(sampled_text(found)),
        )
    )  # fmt: skip
    print(json.dumps(report, indent=2) if as_json else refereed_text(report))
    raise typer.Exit(not report["met"])


@app.command()
def faults(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FAULT]...", help="Each alone, or two as A+B. Default: all."),
    ] = None,
    pairs: Annotated[
        int | None,
        typer.Option(min=0, max=10_000, help="Random pairs of them. Default: 20, or 0 if named."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Fixes the pairs, and each line's luck.")
    ] = 0,
    jobs: Annotated[int, typer.Option(min=1, max=64, help="Lines that run side by side.")] = 4,
    as_json: AsJson = False,
) -> None:
    """Strike the real daemon with each fault, and with pairs. Status 1 unless all are clean."""
    from sorter.bench.faults import cases, measure
    from sorter.cli.faults_text import matrix_text, run_text
    from sorter.cli.simulation import in_real_time

    chosen = cases(names or (), pairs, seed)
    print(f"{len(chosen)} runs, in real time.", file=sys.stderr)
    report = in_real_time(
        lambda: measure(chosen, seed, jobs, lambda row: print(run_text(row), file=sys.stderr))
    )
    print(json.dumps(report, indent=2) if as_json else matrix_text(report))
    raise typer.Exit(not report["clean"])
