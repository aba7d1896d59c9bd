"""Finds a spoilt first or last wavelength in a table's header, which would cost a band unseen."""

import re
import unicodedata
from collections.abc import Container, Iterator

import numpy as np

from sorter.core.errors import mistake
from sorter.sensing.arrays import Floats
from sorter.sensing.tables import Table, is_number

# Such as 9OO, 900.5., l100 and 1100 mm, or what a spreadsheet made of one. Not d50 or 100 seeds.
_NEARLY = re.compile(r"[\W_]*[a-z]?[\W_]*[oil]?\d[\doil.,' ]{2,}[\W_]*[a-z]{0,3}[\W_]*|#\S*")
_ROWS = 50  # that are looked at
_LEAST_ROWS, _LEAST_BANDS = 5, 8  # below which a likeness may be chance
_FAR_GAPS = 20


def nearly_wavelength(name: str) -> bool:
    plain = unicodedata.normalize("NFKC", name).casefold()
    return len(plain) < 30 and plain != "#" and bool(_NEARLY.fullmatch(plain))


def spoilt_ends(table: Table, bands: dict[float, int], known: Container[int | None]) -> list[str]:
    """`bands` has each wavelength's column. `known` columns have another use for certain."""
    wrong = dict(_far_ends(bands))
    places = sorted(bands.values())
    for own, outwards in ((places[:4], -1), (places[:-5:-1], 1)) if bands else ():
        column = own[0] + outwards
        if column in known or not 0 <= column < len(table.header):
            continue
        if (values := _numbers(table, [column])) is None:
            continue
        name = table.header[column]
        is_unnamed = not name and bool((values % 1).any())  # row numbers are whole
        goes_on = len(bands) >= _LEAST_BANDS and _goes_on(values[:, 0], _numbers(table, own))
        if is_unnamed or nearly_wavelength(name) or goes_on:
            wrong[column] = (
                "looks like a band whose wavelength is spoilt: write that as in 900.5, or "
                "if this is no band, name it with --target or move it away from them"
            )
    return [mistake(table.path, f"column {n + 1}", table.header[n], wrong[n]) for n in wrong]


def _far_ends(bands: dict[float, int]) -> Iterator[tuple[int, str]]:
    """A digit too many or too few still leaves a number."""
    nm = sorted(bands)
    if len(nm) >= 2 * _LEAST_BANDS:
        widest = np.diff(nm[1:-1]).max()
        for end, near in (nm[:2], nm[:-3:-1]):
            if abs(end - near) > _FAR_GAPS * widest:
                yield bands[end], f"lies far from the next wavelength, {near:g}: mend or delete it"


def _numbers(table: Table, columns: list[int]) -> Floats | None:
    """Of the first rows. None unless most of them hold numbers."""
    rows = [[row[column] for column in columns] for row in table.rows[:_ROWS]]
    sound = [row for row in rows if all(map(is_number, row))]
    if 2 * len(sound) <= len(rows):
        return None
    numbers = [[float(c.replace(",", ".").replace("−", "-")) for c in row] for row in sound]
    return np.array(numbers).clip(-1e15, 1e15)


def _goes_on(values: Floats, inwards: Floats | None) -> bool:
    """Whether the values lie as near to the last band as its neighbours do, and vary with it."""
    if inwards is None or not _LEAST_ROWS <= len(values) == len(inwards):
        return False
    edge, steps = inwards[:, 0], np.diff(inwards)
    is_near = np.median(np.abs(values - edge)) <= 4 * np.median(np.abs(steps), axis=0).max()
    return bool(is_near and np.std(values - edge) < max(edge.std() / 2, 3 * steps.std(0).max()))
