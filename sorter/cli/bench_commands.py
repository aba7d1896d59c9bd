"""The benchmark of the other commands."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.options import AsJson

_LINE = "{:20}{:>18}{:>9}{:>9}{:>9}{:>14}"


def commands(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[COMMAND]...",
            help="train, predict, evaluate, replay, report, inspect or screen. Default: all.",
        ),
    ] = None,
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="Holds the inputs meanwhile. Nothing is left in it.")
    ] = Path("/tmp"),
    as_json: AsJson = False,
) -> None:
    """Time the other commands on small, usual and ten times larger inputs. Status 1 on a miss."""
    from sorter.bench.commands import TIMES, measure
    from sorter.cli.simulation import in_real_time

    heading = [_LINE.format("", "size", "wall s", "CPU s", "peak MB", "bare model s")]

    def tell(row: dict[str, Any]) -> None:
        print(*heading, *_lines(row), sep="\n", file=sys.stderr if as_json else None, flush=True)
        heading.clear()

    report = in_real_time(lambda: measure(names or (), folder, tell))
    missed = [row["name"] for row in report["rows"] if not row.get("met", True)]
    verdict = f"MISSED: {', '.join(missed)}" if missed else "all targets met"
    target = f"target: {TIMES} times the size takes at most {report['target']} times as much"
    print(json.dumps(report, indent=2) if as_json else f"{target}\n{verdict}")
    raise typer.Exit(not report["met"])


def _lines(row: dict[str, Any]) -> list[str]:
    if "skipped" in row:
        return [f"{row['name']:20}skipped: {row['skipped']}"]
    cells: list[tuple[str, ...]] = [
        (
            f"{run['size']:,} {row['unit']}",
            *(f"{run['wall_s']:.2f}", f"{run['cpu_s']:.2f}", f"{run['peak_mb']:.0f}"),
            f"{run['bare_model_s']:.3f}" if "bare_model_s" in run else "",
        )
        for run in row["runs"]
    ]
    growth = (f"x{times:.1f}" for times in row["growth"].values())
    cells.append(("growth", *growth, "" if row["met"] else "MISSED"))
    return [_LINE.format("" if n else row["name"], *each).rstrip() for n, each in enumerate(cells)]
