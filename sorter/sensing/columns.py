"""Says what each column of a data set's table is for."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import HIGHEST_NM, LOWEST_NM, MAX_BANDS
from sorter.sensing.band_ends import spoilt_ends
from sorter.sensing.tables import Table, refuse

HEADER_NEEDS = "a table needs a header with a column `file`, or a column for each wavelength in nm"
# Without spaces and punctuation. Where a table has several, the earliest here wins.
_FILE_NAMES = ("file", "filename")
_ID_ENDINGS = ("id", "", "name", "no", "nr", "number")
_ID_NAMES = ("id", *(stem + end for stem in ("sample", "specimen") for end in _ID_ENDINGS))
_GROUP_NAMES = ("group", "groups", *("group" + end for end in _ID_ENDINGS))
_SPREADSHEET_ERROR = re.compile(r"#(\S+[!?]|n/a)")
_THOUSANDS = re.compile(r"(?<![\d.,])([1-9]\d?)[., '](?=\d{3}(?![\de]))")
_WAVELENGTH = re.compile(r"(?:x|wl|nm)?[ _]?(\d+(?:[.,]\d+)?(?:e\+?\d+)?)[\s_]*[(\[]?(?:nm)?[)\]]?")


@dataclass(frozen=True)
class Columns:
    id: int | None
    group: int | None
    file: int | None
    bands: dict[float, int]  # by wavelength, rising
    others: dict[str, int]  # by `plain_name`: those that could be the target


def plain_name(header: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", header).casefold().replace("-", " ").split())


def is_header(row: list[str]) -> bool:
    if any(_letters(plain_name(cell)) in _FILE_NAMES for cell in row):
        return True
    numbers = [nm for cell in row if (nm := wavelength_in(cell)) is not None]
    return len(numbers) >= 2 and 2 * sum(nm >= LOWEST_NM for nm in numbers) > len(numbers)


def find_columns(table: Table, target: str | None = None, process: Sequence[str] = ()) -> Columns:
    """A column named as the `target`, or as a `process` input, is given no other use."""
    bands, named, mistakes = dict[float, int](), dict[str, int](), []
    for column, header in enumerate(table.header):
        key, nm = f"column {column + 1}", wavelength_in(header)
        if nm in bands or plain_name(header) in named:
            mistakes.append(mistake(table.path, key, header, "an earlier column has this name"))
        elif nm is None:
            if header and not header.startswith("Unnamed: "):  # a data frame's row numbers
                named[plain_name(header)] = column
            elif column and any(table.texts(column)):
                mistakes.append(mistake(table.path, key, header, "holds values, so needs a name"))
        elif LOWEST_NM <= nm <= HIGHEST_NM:
            bands[nm] = column
        else:
            allowed = f"a wavelength is in nm, from {LOWEST_NM} to {HIGHEST_NM}"
            mistakes.append(mistake(table.path, key, header, allowed))
    wanted = {plain_name(name) for name in (target or "label", *process)}

    def take(spellings: tuple[str, ...]) -> int | None:
        found = [name for spelling in spellings for name in named if _letters(name) == spelling]
        return next((named.pop(name) for name in found if name not in wanted), None)

    id_, group, file = take(_ID_NAMES), take(_GROUP_NAMES), take(_FILE_NAMES)
    among_bands = range(min(bands.values(), default=0), max(bands.values(), default=0))
    for name, column in named.items():
        if (column in among_bands and name not in wanted) or (
            bands and _SPREADSHEET_ERROR.fullmatch(name)
        ):
            allowed = "lies among the wavelengths, so must be one, such as 900.5"
            mistakes.append(
                mistake(table.path, f"column {column + 1}", table.header[column], allowed)
            )
    if len(bands) == 1 or len(bands) > MAX_BANDS:
        mistakes.append(mistake(table.path, "wavelengths", len(bands), f"from 2 to {MAX_BANDS}"))
    known = {id_, group, file, *(named.get(name) for name in wanted)}
    refuse(mistakes or spoilt_ends(table, bands, known))
    return Columns(id_, group, file, dict(sorted(bands.items())), named)


def find_target(table: Table, columns: Columns, target: str | None) -> int:
    others = columns.others
    if (name := plain_name(target or "label")) in others:
        return others[name]
    if target is None and len(others) == 1:
        return next(iter(others.values()))
    names = ", ".join(repr(table.header[column]) for column in list(others.values())[:30])
    if target is None and others:
        raise BadInputError(f"{table.path}: name the target with --target: one of {names}")
    allowed = f"must be one of the columns {names}" if others else "the table has no such column"
    raise BadInputError(mistake(table.path, "target", target or "label", allowed))


def take_process(table: Table, columns: Columns, name: str, target: str | None) -> int:
    """Takes the column out of those that could be the target."""
    if (key := plain_name(name)) not in columns.others or key == plain_name(target or "label"):
        names = ", ".join(repr(table.header[c]) for c in list(columns.others.values())[:30])
        allowed = (
            f"must be a column of numbers other than the target; the table has {names or 'none'}"
        )
        raise BadInputError(mistake(table.path, "process input", name, allowed))
    return columns.others.pop(key)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name))


def wavelength_in(header: str) -> float | None:
    # No wavelength is below 100 nm, so 1,100 and 1.100 can only mean 1100.
    plain = _THOUSANDS.sub(r"\1", unicodedata.normalize("NFKC", header).lower())
    match = _WAVELENGTH.fullmatch(plain)
    return float(match[1].replace(",", ".")) if match else None
