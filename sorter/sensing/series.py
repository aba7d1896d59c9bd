"""What the readers of spectrometers' files share: the wavelength axis, and which series to take."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import HIGHEST_NM, LOWEST_NM, MAX_BANDS, Floats
from sorter.sensing.columns import wavelength_in

EVERY = "*"
MIN_POINTS = 3
_WAVENUMBERS = re.compile(r"wave ?numbers?|cm\^?[-−]1|1/cm|波数")
_MICROMETRES = re.compile(r"\b[uμ]m\b|microns?\b|micromet|微米")
_NO_WAVELENGTHS = re.compile(r"raman|shift|pixel|hertz|\b[kmgt]?hz\b|\bev\b|second|\btime\b|像素")
_AXIS = re.compile(r"^w$|wave(?!form)|\bnm\b|lambda|λ|wellenl|longueur d|longitud de|波长")
_NOT_THE_ITEM = re.compile(r"^[dr]$|dark|\bref\b|reference|white|background|暗|参比|参考|背景")
# A spectrum that the program has worked out is better than the counts that it came from.
_PREFERRED = (
    re.compile(r"^p$|^%?abs\b|absor[bp]|reflect|transmi|radiance|processed|吸光|反射|透[过射]"),
    re.compile(r"^s$|sample|intensity|counts|scope|样品|强度"),
)


@dataclass(frozen=True, eq=False)
class Export:
    wavelengths_nm: Floats  # in file order
    spectra: Floats  # spectra x bands, unscaled
    names: list[str]  # of each spectrum: its column, block or row
    columns: list[str]  # those to choose from; none if each row is a spectrum
    ended: bool = True  # False if the text stops in its last row, which may be unfinished
    others: tuple[str, ...] = ()  # a table's columns that are no wavelengths

    def rising(self) -> tuple[Floats, Floats]:
        order = np.argsort(self.wavelengths_nm)
        return self.wavelengths_nm[order], self.spectra[:, order]


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def quantity_in(name: str) -> str:
    """What a column's name says that it holds; nothing, if it is named after its sample."""
    matches = (words.search(folded(name)) for words in _PREFERRED)
    return next((match[0] for match in matches if match), "")


def names_axis(header: str) -> bool:
    named = any(words.search(folded(header)) for words in (_AXIS, _WAVENUMBERS, _MICROMETRES))
    return named and wavelength_in(header) is None  # "900 nm" is a point on one


def is_steady(values: Floats) -> bool:
    """Whether they only rise or only fall."""
    steps = np.diff(values)
    return bool(np.all(steps > 0) or np.all(steps < 0))


def to_nm(path: Path, axis: Floats, label: str) -> Floats:
    """`label` is whatever the file says of the axis. Where it names no unit, that is nm."""
    words = folded(label)
    if _NO_WAVELENGTHS.search(words) and "wavelength" not in words:
        raise BadInputError(mistake(path, "axis", label, "export it with wavelengths in nm"))
    if not MIN_POINTS <= len(axis) <= MAX_BANDS:
        raise BadInputError(mistake(path, "points", len(axis), f"from {MIN_POINTS} to {MAX_BANDS}"))
    nm = axis
    if _WAVENUMBERS.search(words):
        nm = 1e7 / axis.clip(min=1e-9)
    elif _MICROMETRES.search(words):
        nm = (axis * 1000).round(9)
    if (outside := (nm < LOWEST_NM) | (nm > HIGHEST_NM)).any():
        allowed = f"must be from {LOWEST_NM} to {HIGHEST_NM} nm, unless the header names um or cm-1"
        raise BadInputError(mistake(path, "wavelength", float(axis[outside][0]), allowed))
    return nm


def check_order(path: Path, axis: Floats) -> None:
    if not is_steady(axis):
        steps = np.sign(np.diff(axis))
        point = int(np.argmax(steps != (1 if steps.sum() >= 0 else -1)))
        allowed = f"follows {axis[point]:g}, but wavelengths must only rise or only fall"
        raise BadInputError(mistake(path, "wavelength", float(axis[point + 1]), allowed))


def choose(path: Path, names: list[str], column: str | None) -> list[int]:
    """Which of a file's columns or blocks to read: those asked for, or the item's by its name."""
    plain, places = [folded(name) for name in names], range(len(names))
    if column == EVERY or (column is None and len(names) == 1):
        return list(places)
    listed = ", ".join(map(repr, names[:30]))
    if column is not None:
        wanted = folded(column)
        found = [place for place in places if plain[place] == wanted] or [
            place
            for place in places
            if re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", plain[place])
        ]
        if len(found) != 1:
            raise BadInputError(mistake(path, "column", column, f"must name just one of {listed}"))
        return found
    own = [place for place in places if not _NOT_THE_ITEM.search(plain[place])]
    ranks = [[place for place in own if words.search(plain[place])] for words in _PREFERRED]
    if len(best := next(filter(None, ranks), own)) != 1:
        raise BadInputError(
            f"{path}: cannot tell which of {listed} is the spectrum: name one with `--column`, "
            f"or `column` in a watched folder's options; '{EVERY}' takes each as a spectrum"
        )
    return best


def cut_short(path: Path, sign: str) -> BadInputError:
    return BadInputError(f"{path}: the file is cut short: {sign}")
