"""Matches a data set to a model, and runs it one item at a time as the line does."""

import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.inference.card import MARKS, Card
from sorter.inference.model import Model, ModelFailedError
from sorter.inference.tile_sets import tiled
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.datasets import DataSet, read_data_set
from sorter.sensing.rows import sources_of
from sorter.sensing.scaling import widest_gap
from sorter.sensing.tables import refuse
from sorter.sensing.wanted import Bands

Readings = tuple[Pixels | None, tuple[Floats, Floats] | None, list[float]]
_COARSEST_ROUNDING = 0.25  # of the spread between rows; beyond it, different rows look alike


@contextmanager
def read_for(
    model: Model, path: Path, *, labelled: bool, check_pixels: bool = False, **how: Any
) -> Iterator[DataSet]:
    """Read a data set as this model sees it, or say why the two do not fit.

    If `labelled`, the rows are as in training: tiles for a model of tiles, and a cube's pixels for
    a model of classes. Whatever was left out or assumed is told on stderr.

    So that a photo is decoded only once, its damage may show only as it is used, in the block.
    A caller that writes as it goes sets `check_pixels`.
    """
    try:
        data = _fitted_to(model, path, labelled, check_pixels=check_pixels, **how)
        tell(data.notes)
        yield data
    except BadInputError:
        if model.card.photo_px and not check_pixels:  # to name every bad photo, and its line
            _fitted_to(model, path, labelled, **how)
        raise


def _fitted_to(
    model: Model, path: Path, labelled: bool, target: str | None = None, **how: Any
) -> DataSet:
    card = model.card
    bands = Bands(model.wavelengths_nm, functools.partial(missing_bands, model))
    read = functools.partial(
        read_data_set,
        path,
        target or card.target,
        classes=bool(card.classes),
        inputs=card.inputs,
        process=card.process,
        bands=bands if card.wavelengths_nm else None,
        **how,
    )
    tile_px = card.tile_px if labelled else None
    try:
        data = read(labelled=labelled, masks=bool(tile_px), pixels=labelled and bool(card.classes))
    except BadInputError:
        # The wrong kind of data lacks the labels too, which is the lesser thing to be told.
        misfits = list[str]()
        with suppress(BadInputError):
            misfits = _misfits(model, path, read(labelled=False)) if labelled else []
        refuse(misfits)
        raise
    refuse(_misfits(model, path, data))
    data = (tiled(data, tile_px) if tile_px else data).only(*card.inputs)
    if labelled and (strange := set(data.classes or []) - set(card.classes or [])):
        allowed = f"{model.path} knows only {', '.join(card.classes or [])}"
        raise BadInputError(mistake(path, str(data.target), sorted(strange), allowed))
    if data.inputs != card.inputs:
        data = data.noting(
            f"{model.path.name} goes by the {data.inputs[0]} alone, as that is all there is"
        )
    return data


def _misfits(model: Model, path: Path, data: DataSet) -> list[str]:
    card, mistakes = model.card, []
    if not (any if card.either_sensor else all)(kind in data.inputs for kind in card.inputs):
        allowed = f"{model.path} needs a {' and a '.join(card.inputs)} for each item"
        mistakes.append(mistake(path, "readings", " and ".join(data.inputs), allowed))
    if (nm := data.wavelengths_nm) is not None and (why := missing_bands(model, nm)):
        mistakes.append(mistake(path, "wavelengths_nm", (float(nm[0]), float(nm[-1])), why))
    return mistakes


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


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
    """For `Card.marks`, with no more digits than the table had. A cube's digest needs none."""
    if not model_nm or data.spectra is None or data.wavelengths_nm is None or data.origins:
        return []
    marked_nm = np.array(model_nm)[np.linspace(0, len(model_nm) - 1, MARKS, dtype=int)]
    bands = np.abs(data.wavelengths_nm - marked_nm[:, None]).argmin(axis=1)
    return [[float(str(x)) for x in row] for row in data.spectra[:, bands].astype(np.float32)]


def trained_rows(card: Card, data: DataSet) -> set[int]:
    """The rows that shaped the model: exact copies, and spectra that differ only by rounding.

    Either reading of a pair counts, and so does any part of a picture or a cube.
    """
    known = {source for each in card.trained_on for source in sources_of(each)}
    data = data.only(*card.inputs)
    rows = {
        row for row in range(len(data)) if known.intersection(sources_of(data.fingerprint(row)))
    }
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


def doubts(card: Card, outputs: Sequence[Output]) -> Iterator[str]:
    if unknown := sum(output.unknown for output in outputs):
        yield f"warning: {unknown} of {len(outputs)} are unlike the training data: see `unknown`"
    if warning := far_from_training(card, [output.value for output in outputs]):
        yield warning


def readings(data: DataSet, row: int) -> Readings:
    photo = data.photo(row) if data.has_photos else None
    spectrum = None if data.spectra is None else data.spectrum(row)
    return photo, spectrum, [float(values[row]) for values in data.process.values()]


@contextmanager
def judging(model: Model, name: str) -> Iterator[None]:
    try:
        yield
    except ModelFailedError as error:
        raise BadInputError(f"{model.path}: cannot judge {name}: {error}") from None


def judge_row(model: Model, name: str, given: Readings) -> Output:
    with judging(model, name):
        return model.judge(*given)


def judge_rows(model: Model, data: DataSet) -> Iterator[Output]:
    return (judge_row(model, name, readings(data, row)) for row, name in enumerate(data.ids))
