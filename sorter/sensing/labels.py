"""Reads a table's target column as classes or as numbers."""

import unicodedata

from sorter.sensing.tables import Table, is_number, refuse

Labels = list[str] | list[float]

_CLASS_COLUMNS = {"label", "class", "category", "grade", "type"}
_MAX_CODES = 20
_UNITS = {
    "percent": "%", "pct": "%", "brix": "°Bx", "g_per_l": "g/L", "mg_per_l": "mg/L",
    "g_per_kg": "g/kg", "mg_per_kg": "mg/kg", "mj_per_kg": "MJ/kg", "ppm": "ppm",
    "um": "µm", "mm": "mm", "cm": "cm", "mg": "mg", "g": "g", "kg": "kg",
}  # fmt: skip


def unit_of(target: str) -> str:
    """The unit that a column's name ends in, if it plainly does."""
    words = target.lower().split("_")
    return _UNITS.get("_".join(words[-3:] if words[-2:-1] == ["per"] else words[-1:]), "")


def read_labels(table: Table, column: int, classes: bool | None) -> Labels:
    """`classes` says which kind is wanted; None leaves that to the column's name and content."""
    cells = table.texts(column)
    if classes is None:
        classes = _holds_classes(table.header[column], [cell for cell in cells if cell])
    if not classes:
        numbers: list[float] = table.numbers([column])[:, 0].tolist()
        return numbers
    names = [_code(cell) or cell for cell in cells]
    spellings, mistakes = dict[str, str](), []
    for row, name in enumerate(names):
        if not name:
            mistakes.append(table.mistake(row, column, "every row needs a class"))
        elif (first := spellings.setdefault(_folded(name), name)) != name:
            allowed = f"is nearly the class {first!r}; spell each class one way"
            mistakes.append(table.mistake(row, column, allowed))
    refuse(mistakes)
    return names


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
    # A few words among numbers are mistakes to report, not a reason to call it all classes.
    numbers = [cell for cell in cells if is_number(cell)]
    if 2 * len(numbers) <= len(cells):
        return True
    codes = {_code(cell) for cell in numbers}
    if None in codes or len(codes) > _MAX_CODES:
        return False
    counted = {int(code) for code in codes if code} <= set(range(len(codes) + 1))
    return name.lower() in _CLASS_COLUMNS or (counted and len(cells) >= 2 * len(codes))
