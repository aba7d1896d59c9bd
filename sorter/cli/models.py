"""The commands that make, use and score models."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.core.errors import BadInputError, mistake

_SPECTRA_EXTRA = {"matplotlib", "onnx", "scipy", "sklearn", "threadpoolctl"}
_TRAIN_EXTRA = {"onnxscript", "timm", "torch", "torchvision"}

DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="Class folders, a folder with labels.csv, or a table of spectra."
    ),
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file from `train`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]


def train(
    data: DataPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")],
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What to predict: `label`, or the only other column."),
    ] = None,
    arch: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For photos mobilenet (default) or tiny-cnn; for spectra kernel-ridge (default) "
            "or ridge; for pairs one of each, joined by +.",
        ),
    ] = None,
    budget_ms: Annotated[float, typer.Option(help="The network's time an item, one thread.")] = 2.0,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes splits and training.")] = 0,
    weights: Annotated[
        Path | None,
        typer.Option(
            help="Pretrained weights (a file, or its folder) in place of the model hub's."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on photos, spectra or pairs of both."""
    from sorter.config.plugins import load
    from sorter.sensing.datasets import read_data_set

    if not budget_ms > 0:
        raise BadInputError(mistake("train", "--budget-ms", budget_ms, "must be above 0"))
    rows = read_data_set(data, target)
    with _needing("train" if rows.has_photos else "spectra"):
        run = load("training", "train")
        report = run(rows, out, arch=arch, budget_ms=budget_ms, seed=seed, weights=weights)
    _show(report, as_json)


def predict(model: ModelPath, data: DataPath) -> None:
    """Print a CSV of the model's prediction for each row or photo, in input order."""
    from sorter.inference.model import Model
    from sorter.inference.predictions import (
        far_from_training,
        judge_rows,
        read_for,
        write_predictions,
    )

    opened = Model(model)
    rows = read_for(opened, data, labelled=False)
    outputs = list(judge_rows(opened, rows))
    write_predictions(rows.ids, outputs, sys.stdout)
    if warning := far_from_training(opened.card, [output.value for output in outputs]):
        print(warning, file=sys.stderr)


def evaluate(
    model: ModelPath,
    data: DataPath,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The true values, if not named as in training."),
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write PNG plots into this folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, and time it."""
    from sorter.config.plugins import load
    from sorter.inference.model import Model
    from sorter.inference.predictions import read_for

    opened = Model(model)
    rows = read_for(opened, data, labelled=True, target=target)
    with _needing("spectra"):
        report = load("training", "evaluate")(opened, rows, plots=plots)
    _show(report, as_json)


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in _SPECTRA_EXTRA | _TRAIN_EXTRA:
            raise
        raise BadInputError(
            f"this needs {missing}, which comes with the extra `{extra}`: run  "
            f'pip install ".[{extra}]"  in the sorter checkout, or  '
            f'pip install "FILE.whl[{extra}]"  with the wheel that you installed'
        ) from None


def _show(report: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(report, indent=2) if as_json else "\n".join(_outline(report)))


def _outline(report: dict[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in report.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _outline(value, indent + "  ")
        elif key == "confusion":
            yield f"{indent}{key} (a row for each true class, a column for each predicted):"
            yield from (indent + "".join(f"{count:7}" for count in row) for row in value)
        elif value not in (None, "", []):
            yield f"{indent}{key}: {', '.join(value) if isinstance(value, list) else value}"
