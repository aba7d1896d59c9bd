"""The command that scores a model."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.data_options import Belt, Column, reading
from sorter.cli.options import AsJson, DataPath, ModelPath, show
from sorter.cli.report_file import check_place, default_path, write_page
from sorter.core.errors import BadInputError, mistake

Scale = StrEnum("Scale", ["reflectance", "percent", "absorbance", "counts"])


def evaluate(
    model: ModelPath,
    data: DataPath,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The true values, if not named as in training."),
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the report goes, if not MODEL-on-DATA.html."),
    ] = None,
    robustness: Annotated[
        bool, typer.Option("--robustness", help="Also score under simulated light, dust and water.")
    ] = False,
    spectra: Annotated[
        Scale | None, typer.Option(help="For --robustness: what the spectra's values are.")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="For --robustness: fixes the dust and water.")
    ] = 0,
    column: Column = None,
    belt_reflectance: Belt = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, time it, and write an HTML report."""
    from sorter.config.plugins import load
    from sorter.inference.opening import open_model
    from sorter.inference.predictions import read_for

    if spectra and not robustness:
        raise BadInputError(mistake("evaluate", "--spectra", str(spectra), "needs --robustness"))
    if html:
        check_place(html)
    opened = open_model(model)
    how = reading("evaluate", column, belt_reflectance)
    scale = spectra and str(spectra)
    with read_for(opened, data, labelled=True, target=target, **how) as rows:
        report = load("training", "evaluate")(
            opened, rows, page=True, robustness=robustness, scale=scale, seed=seed
        )
    path, written = html or default_path(opened.path, rows.name), None
    try:
        write_page(path, report.pop("page"))
        written = str(path)
    except BadInputError as error:
        if html:
            raise
        print(f"warning: no report was written: {error}", file=sys.stderr)
    finally:  # the scores outlive a full disk
        _print(report, written, as_json)


def _print(report: dict[str, Any], html: str | None, as_json: bool) -> None:
    if as_json:
        show(report | {"html": html}, as_json)
        return
    show(report | {"details": None, "robustness": None}, as_json)
    if report["robustness"]:
        print(*_trial(report["robustness"]), sep="\n")
    if html:
        print(f"html: {html}")


def _trial(trial: dict[str, Any]) -> Iterator[str]:
    def row(*cells: object) -> str:
        return "  " + "".join(f"{'-' if cell is None else cell:>14}" for cell in cells)

    key, factors = trial["score"], ("light_lx", "dust_g", "water_ml")
    yield f"robustness, simulated on {trial['rows']} rows by changing their reflectance R:"
    yield from (f"  {name}: {formula}" for name, formula in trial["simulated"].items())
    if spectra := trial["spectra"]:
        guess = " (a guess; set it with --spectra)" * spectra["guessed"]
        yield f"  spectra: taken as {spectra['scale']}{guess}"
    yield row("run", *factors, key, "unknown_share")
    for name, run in [("undisturbed", trial["undisturbed"]), *enumerate(trial["runs"], 1)]:
        yield row(name, *map(run.get, (*factors, key, "unknown_share")))
    yield f"  mean {key} at each level, the strongest factor first:"
    yield row("factor", "low", "middle", "high", "range")
    yield from (row(each["factor"], *each["means"], each["range"]) for each in trial["factors"])
