"""The arguments, and the plain report, that several commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.core.errors import BadInputError

_SPECTRA_EXTRA = {"onnx", "scipy", "sklearn", "threadpoolctl"}
_TRAIN_EXTRA = {"huggingface_hub", "onnxscript", "safetensors", "timm", "torch", "torchvision"}

DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="Class folders, a folder with labels.csv, or a table of spectra."
    ),
]
ModelPath = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="An ONNX file from `train`, or RECIPE.toml#NAME."),
]
Data = Annotated[
    list[Path] | None, typer.Option(metavar="PATH", help="Photos or spectra to use; repeatable.")
]
Models = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="In place of the recipe's; repeatable.")
]
Rate = Annotated[
    float | None, typer.Option(help="Items/s over all lanes. Default: the station file's.")
]
BeltLine = Annotated[
    str, typer.Option(metavar="CONFIG", help="A preset with a belt, or a station file.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]


@contextmanager
def needing(photos: bool) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in _SPECTRA_EXTRA | _TRAIN_EXTRA:
            raise
        extra = "train" if photos or missing in _TRAIN_EXTRA else "spectra"
        raise BadInputError(
            f"this needs {missing}, which comes with the extra `{extra}`: run  "
            f'pip install ".[{extra}]"  in the sorter checkout, or  '
            f'pip install "FILE.whl[{extra}]"  with the wheel that you installed. '
            f"On a line's PC:  sudo deploy/install.sh --extras {extra}"
        ) from None


def show(report: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(report, indent=2) if as_json else "\n".join(_outline(report)))


def _outline(report: dict[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in report.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _outline(value, indent + "  ")
        elif key == "confusion":
            yield f"{indent}{key} (a row for each true class, a column for each predicted):"
            yield from (indent + "".join(f"{count:7}" for count in row) for row in value)
        elif key == "tried":
            yield from [f"{indent}{key}:"] * bool(value)
            for row in value:
                told = [f"{name} {row[name]}" for name in ("error", "ms") if name in row]
                told += [row["note"]] if "note" in row else []
                yield f"{indent}  {row['name']}: {', '.join(told)}"
        elif value not in (None, "", []):
            yield f"{indent}{key}: {', '.join(value) if isinstance(value, list) else value}"
