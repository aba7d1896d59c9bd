"""Reads a table's target column as classes or as numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sorter.sensing.tables import Table, is_number, refuse

Labels = list[str] | list[float]

_CLASS_COLUMNS = {"label", "class", "category", "grade", "type"}
_MAX_CODES = 20
_UNITS = {
    "percent": "%", "pct": "%", "brix": "°Bx", "g_per_l": "g/L", "mg_per_l": "mg/L",
    "g_per_kg": "g/kg", "mg_per_kg": "mg/kg", "mj_per_kg": "MJ/kg", "ppm": "ppm",
    "um": "µm", "mm": "mm", "cm": "cm", "mg": "mg", "g": "g", "kg": "kg",
    "bx": "°Bx", "μm": "µm",
}  # fmt: skip
_MEASURE = re.compile(r"(.*\d)\s*(\D+)")
_ANY_MEASURE = re.compile(r"([-+−]?[\d.,]++(?:[eE][-+]?\d+)?+)\s*((?:[^\W\d_]|[%‰°℃]).*)")


def unit_of(target: str) -> str:
    """The unit that a column's name ends in, if it plainly does."""
    words = _words(target)
    return _UNITS.get("_".join(words[-3:] if words[-2:-1] == ["per"] else words[-1:]), "")


def unit_in(cells: Sequence[str]) -> str:
    """The unit that most cells end in, as 10% and 12.5 g do."""
    counts = Counter(_measure(cell)[1] for cell in cells if cell)
    return next((unit for unit, count in counts.items() if 2 * count > counts.total()), "")


def read_labels(table: Table, column: int, classes: bool | None) -> Labels:
    """`classes` says which kind is wanted; None leaves that to the column's name and content."""
    cells = table.texts(column)
    if classes is None:
        classes = _holds_classes(table.header[column], [cell for cell in cells if cell])
    if not classes:
        return _read_numbers(table, column)
    names = [_code(cell) or _unmarked(cell) for cell in cells]
    wrong = misspelt(names) | {"": "every row needs a class"}
    refuse([table.mistake(row, column, wrong[n]) for row, n in enumerate(names) if n in wrong])
    return names


def marked(name: str) -> str:
    """A class as a cell. After a ', neither we nor a spreadsheet see a number or a formula."""
    return f"'{name}" if _needs_mark(name) else name


def _unmarked(cell: str) -> str:
    return cell.removeprefix("'") if _needs_mark(cell) else cell


def _needs_mark(text: str) -> bool:
    """Not 'Gala', so a cultivar keeps its quotes."""
    bare = text.lstrip("'")
    formula = unicodedata.normalize("NFKC", bare).startswith(tuple("=+-@"))
    return bool(formula or is_number(bare) or _code(bare) or _measure(bare)[1])


def misspelt(classes: Sequence[str]) -> dict[str, str]:
    """What to say of each class that is an earlier one spelt differently."""
    spellings = dict[str, str]()
    return {
        name: f"is nearly the class {first!r}; spell each class one way"
        for name in classes
        if name and (first := spellings.setdefault(_folded(name), name)) != name
    }


def _read_numbers(table: Table, column: int) -> list[float]:
    cells = table.texts(column)
    if unit := unit_in(cells):
        # Among percentages, a bare 0.5 may be a half or half a percent.
        measures, allowed = list(map(_measure, cells)), f"must be a number in {unit}, like the rest"
        odd = [row for row, (_, own) in enumerate(measures) if own != unit]
        refuse([table.mistake(row, column, allowed) for row in odd])
        cells = [number for number, _ in measures]
    return _as_numbers(table, column, cells)


def read_process(table: Table, column: int) -> list[float]:
    """A process input may be in any unit, such as °C or kg/m3, if that is the same throughout."""
    cells = table.texts(column)
    matches = [_ANY_MEASURE.fullmatch(cell) for cell in cells]
    units = [match[2] if match else "" for match in matches]
    unit = Counter(units).most_common(1)[0][0]
    allowed = f"must be a number {f'in {unit}' if unit else 'with no unit'}, like the rest"
    wrong = {row: allowed for row, own in enumerate(units) if own != unit}
    wrong |= {row: "every row needs this process input" for row, c in enumerate(cells) if not c}
    refuse([table.mistake(row, column, wrong[row]) for row in sorted(wrong)])
    bare = [match[1] if match else cell for match, cell in zip(matches, cells, strict=True)]
    return _as_numbers(table, column, bare)


def _as_numbers(table: Table, column: int, cells: list[str]) -> list[float]:
    alone = replace(table, header=[table.header[column]], rows=[[cell] for cell in cells])
    numbers: list[float] = alone.numbers([0])[:, 0].tolist()
    return numbers


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold()
    return re.findall(r"[^\W_]+", plain.replace("%", " percent ").replace("/", " per "))


def _measure(cell: str) -> tuple[str, str]:
    """The number and the unit of a cell such as 10%. Any other cell has no unit."""
    match = _MEASURE.fullmatch(cell)
    if match and is_number(match[1]):
        return match[1], _UNITS.get("_".join(_words(match[2])), "")
    return cell, ""


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _code(cell: str) -> str | None:
    """A whole number without the .0 that a spreadsheet may have added."""
    whole, _, fraction = cell.replace(",", ".").partition(".")
    is_whole = whole.removeprefix("-").isdecimal() and len(whole) < 16 and not fraction.strip("0")
    return whole if is_whole and len(fraction) != 3 else None  # 1,000 may be a thousand


def _holds_classes(name: str, cells: list[str]) -> bool:
    if unit_of(name):
        return False
    if unit_in(cells):  # a grade may well be called 10 mm
        return name.lower() in _CLASS_COLUMNS and len(set(cells)) <= _MAX_CODES
    # A few words among numbers are mistakes to report, not a reason to call it all classes.
    numbers = [cell for cell in cells if is_number(cell) or _measure(cell)[1]]
    if 2 * len(numbers) <= len(cells):
        return True
    codes = {_code(cell) for cell in numbers}
    if None in codes or len(codes) > _MAX_CODES:
        return False
    counted = {int(code) for code in codes if code} <= set(range(len(codes) + 1))
    return name.lower() in _CLASS_COLUMNS or (counted and len(cells) >= 2 * len(codes))
