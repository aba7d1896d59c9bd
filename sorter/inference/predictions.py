"""Runs a model over a data set, one item at a time as the line does."""

import csv
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.inference.model import Model, ModelFailedError
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.datasets import DataSet, read_data_set
from sorter.sensing.scaling import covers
from sorter.sensing.tables import is_number

Readings = tuple[Pixels | None, tuple[Floats, Floats] | None]
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def read_for(model: Model, path: Path, *, labelled: bool, target: str | None = None) -> DataSet:
    """Read a data set as this model sees it, or say why the two do not fit."""
    card = model.card
    read = functools.partial(read_data_set, path, target or card.target, classes=bool(card.classes))
    # The wrong kind of data lacks the labels too, which is the lesser thing to be told.
    data = read(labelled=False)
    mistakes = []
    if not set(card.inputs) <= set(data.inputs):
        allowed = f"{model.path} needs a {' and a '.join(card.inputs)} for each item"
        mistakes.append(mistake(path, "readings", " and ".join(data.inputs), allowed))
    if card.wavelengths_nm and data.wavelengths_nm is not None:
        have = float(data.wavelengths_nm[0]), float(data.wavelengths_nm[-1])
        if not covers(have, model.wavelengths_nm):
            need = f"{card.wavelengths_nm[0]:g} to {card.wavelengths_nm[-1]:g} nm"
            mistakes.append(mistake(path, "wavelengths_nm", have, f"{model.path} needs {need}"))
    if labelled and (strange := set(data.classes or []) - set(card.classes or [])):
        allowed = f"{model.path} knows only {', '.join(card.classes or [])}"
        mistakes.append(mistake(path, str(data.target), sorted(strange), allowed))
    if mistakes:
        raise BadInputError(*mistakes)
    if labelled and data.labels is None:
        data = read(labelled=True)
    return data.only(*card.inputs)


def readings(data: DataSet, row: int) -> Readings:
    photo = data.photo(row) if data.has_photos else None
    return photo, None if data.spectra is None else data.spectrum(row)


def judge_row(model: Model, name: str, given: Readings) -> Output:
    try:
        return model.judge(*given)
    except ModelFailedError as error:
        raise BadInputError(f"{model.path}: cannot judge {name}: {error}") from None


def judge_rows(model: Model, data: DataSet) -> Iterator[Output]:
    return (judge_row(model, name, readings(data, row)) for row, name in enumerate(data.ids))


def write_predictions(ids: Sequence[str], outputs: Sequence[Output], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    classes = outputs[0].label is not None
    writer.writerow(["id", "prediction", "confidence"] if classes else ["id", "prediction"])
    for name, output in zip(ids, outputs, strict=True):
        if output.label is None:
            writer.writerow([_as_text(name), f"{output.value:.7g}"])
        else:
            writer.writerow([_as_text(name), _as_text(output.label), f"{output.confidence:.4f}"])


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if cell.startswith(_STARTS_A_FORMULA) and not is_number(cell) else cell
