"""`sorter bench` with no further command."""

import json
import sys
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sorter.cli.options import AsJson, Data, Models
from sorter.core.errors import BadInputError

if TYPE_CHECKING:
    from sorter.bench.figures import Figure

PARTS = "ten-lane, coal, plums, ceiling, flat, virtual, help, gpu, peers or papers"


def overall(
    context: typer.Context,
    only: Annotated[
        list[str] | None, typer.Option(metavar="PART", help=f"One of {PARTS}; repeatable.")
    ] = None,
    seconds: Annotated[int, typer.Option(min=2, max=3600, help="Of feeding each line.")] = 20,
    data: Data = None,
    model: Models = None,
    peers: Annotated[
        bool, typer.Option("--peers", help="Also run a plain script, and the papers' pipelines.")
    ] = False,
    pipeline: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A venv with streamvision, to run InferencePipeline too."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What this PC can carry, and where each item's time goes. Status 1 if a target is missed."""
    from sorter.cli.simulation import given_options, in_real_time

    if context.invoked_subcommand:
        for option in given_options(context):
            raise BadInputError(f"bench: {option} does not go before {context.invoked_subcommand}")
        return
    import msgspec

    from sorter.bench.figures import Figure
    from sorter.bench.overall import machine, parts
    from sorter.bench.trials import Trials
    from sorter.simulator.daemon_process import DaemonFailedError

    say = partial(print, file=sys.stderr if as_json else None, flush=True)
    chosen = parts(only or (), peers or bool(pipeline and not only), pipeline)
    trials = Trials(data or (), model or (), seconds, cache(say))
    report: dict[str, Any] = {"machine": machine(), "parts": {}, "missed": []}

    def take(name: str, figure: Figure) -> None:
        say(figure_text(figure))
        report["parts"].setdefault(name, []).append(msgspec.to_builtins(figure))
        report["missed"] += [name] * (figure.missed and name not in report["missed"])

    def measure() -> dict[str, Any]:
        say(f"{report['machine']}. The lines are simulated on the same cores.")
        for name, part in chosen.items():
            say(f"\n{name}")
            try:
                for figure in part(trials):
                    take(name, figure)
            except (BadInputError, DaemonFailedError, ProcessLookupError) as error:
                if not report["parts"]:  # nothing is lost, and the others may well fail alike
                    raise
                take(name, Figure("failures", 1, note=str(error), at_most=0))
        return report

    missed = in_real_time(measure)["missed"]
    verdict = f"MISSED: {', '.join(missed)}" if missed else "all measured targets met"
    print(json.dumps(report | {"met": not missed}, indent=2) if as_json else f"\n{verdict}")
    raise typer.Exit(bool(missed))


def figure_text(figure: "Figure") -> str:
    if figure.value is None:
        return f"  {figure.name:30} not measured: {figure.note}"
    bounds = {"at most": figure.at_most, "at least": figure.at_least}
    told = [f"{words} {_number(bound)}" for words, bound in bounds.items() if bound is not None]
    target = "".join(f"{'MISSED' if figure.missed else 'target'}: {each}" for each in told)
    remarks = "; ".join(filter(None, [target, figure.note]))
    return f"  {figure.name:30} {_number(figure.value):>6} {figure.unit:11} {remarks}".rstrip()


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
