"""Matches a data set to a model, and runs it one item at a time as the line does."""

import csv
import functools
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TextIO

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.inference.card import MARKS, Card
from sorter.inference.model import Model, ModelFailedError
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.datasets import DataSet, read_data_set
from sorter.sensing.scaling import widest_gap
from sorter.sensing.tables import is_number

Readings = tuple[Pixels | None, tuple[Floats, Floats] | None, list[float]]
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_COARSEST_ROUNDING = 0.25  # of the spread between rows; beyond it, different rows look alike


def read_for(model: Model, path: Path, *, labelled: bool, target: str | None = None) -> DataSet:
    """Read a data set as this model sees it, or say why the two do not fit."""
    card = model.card
    read = functools.partial(
        read_data_set,
        path,
        target or card.target,
        classes=bool(card.classes),
        inputs=card.inputs,
        process=card.process,
    )
    # The wrong kind of data lacks the labels too, which is the lesser thing to be told.
    data = read(labelled=False)
    mistakes = []
    if not (any if card.either_sensor else all)(kind in data.inputs for kind in card.inputs):
        allowed = f"{model.path} needs a {' and a '.join(card.inputs)} for each item"
        mistakes.append(mistake(path, "readings", " and ".join(data.inputs), allowed))
    if (nm := data.wavelengths_nm) is not None and (why := missing_bands(model, nm)):
        mistakes.append(mistake(path, "wavelengths_nm", (float(nm[0]), float(nm[-1])), why))
    if labelled and (strange := set(data.classes or []) - set(card.classes or [])):
        allowed = f"{model.path} knows only {', '.join(card.classes or [])}"
        mistakes.append(mistake(path, str(data.target), sorted(strange), allowed))
    if mistakes:
        raise BadInputError(*mistakes)
    if labelled and data.labels is None:
        data = read(labelled=True)
    return data.only(*card.inputs)


def missing_bands(model: Model, wavelengths_nm: Floats) -> str | None:
    """Why spectra at these rising wavelengths cannot feed the model, if they cannot."""
    need, name = model.wavelengths_nm, model.path.name
    if not len(need):
        return None
    if why := model.uncovered(float(wavelengths_nm[0]), float(wavelengths_nm[-1])):
        return why
    if gap := widest_gap(wavelengths_nm, need):
        lost = np.count_nonzero((gap[0] < need) & (need < gap[1]))
        return f"has no band between {gap[0]:g} and {gap[1]:g} nm, where {name} reads {lost}"
    return None


def marks_of(data: DataSet, model_nm: Sequence[float] | None) -> list[list[float]]:
    """For `Card.marks`, with no more digits than the table had."""
    if not model_nm or data.spectra is None or data.wavelengths_nm is None:
        return []
    marked_nm = np.array(model_nm)[np.linspace(0, len(model_nm) - 1, MARKS, dtype=int)]
    bands = np.abs(data.wavelengths_nm - marked_nm[:, None]).argmin(axis=1)
    return [[float(str(x)) for x in row] for row in data.spectra[:, bands].astype(np.float32)]


def trained_rows(card: Card, data: DataSet) -> set[int]:
    """The rows that shaped the model: exact copies, and spectra that differ only by rounding."""
    known, data = set(card.trained_on), data.only(*card.inputs)
    rows = {row for row in range(len(data)) if data.fingerprint(row) in known}
    if not card.marks:
        return rows
    stored = np.array(sorted(card.marks))
    firsts, stored_error = stored[:, 0].copy(), np.array([_rounding(marks) for marks in stored])
    most = _COARSEST_ROUNDING * stored.std(axis=0).mean()
    for row, marks in enumerate(marks_of(data, card.wavelengths_nm)):
        if row not in rows:
            near = slice(*np.searchsorted(firsts, [marks[0] - most, marks[0] + most]))
            allowed = np.maximum(stored_error[near], _rounding(marks)).clip(max=most)
            if (np.abs(stored[near] - marks) < allowed).all(axis=1).any():
                rows.add(row)
    return rows


def _rounding(values: Iterable[float]) -> list[float]:
    """Half of each value's last digit, and what float32 loses."""
    return [
        0.5 * 10.0 ** int(Decimal(str(x)).normalize().as_tuple().exponent) + 3e-7 * abs(x)
        for x in values
    ]


def far_from_training(card: Card, values: Sequence[float | None]) -> str | None:
    """A warning, if predictions miss the training range by more than its own width."""
    if not card.quantiles:
        return None
    low, high = card.quantiles[0], card.quantiles[-1]
    far = [x for x in values if x is not None and not 2 * low - high <= x <= 2 * high - low]
    if not far:
        return None
    return (
        f"warning: {len(far)} of {len(values)} predictions, such as {far[0]:.4g}, lie far outside "
        f"the {low:.4g} to {high:.4g} seen in training; are the readings on the same scale?"
    )


def readings(data: DataSet, row: int) -> Readings:
    photo = data.photo(row) if data.has_photos else None
    spectrum = None if data.spectra is None else data.spectrum(row)
    return photo, spectrum, [float(values[row]) for values in data.process.values()]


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
