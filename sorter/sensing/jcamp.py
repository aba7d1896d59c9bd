"""Reads JCAMP-DX spectra."""

import re
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Floats
from sorter.sensing.jcamp_packing import expanded, is_compressed
from sorter.sensing.series import Export, check_order, choose, cut_short, to_nm
from sorter.sensing.tables import LARGEST_NUMBER, is_number

_LABEL = re.compile(r"^[ \t]*##([^=\n]*)=", re.MULTILINE)
_TABLES = ("XYPOINTS", "XYDATA")
_APART = r"[\s;]+|(?<=\d)(?=[-+])"  # a sign is a separator too


def is_jcamp(text: str) -> bool:
    return bool(re.search(r"(?i)##(jcamp.?dx|xypoints|xydata) *=", text[:65536]))


def read_jcamp(path: Path, text: str, column: str | None) -> Export:
    blocks = _blocks(path, text)
    names = [
        block.get("SAMPLEDESCRIPTION") or block["TITLE"] or f"block {place + 1}"
        for place, block in enumerate(blocks)
    ]
    chosen = choose(path, names, column)
    read = [_points(path, blocks[place]) for place in chosen]
    if not all(np.array_equal(nm, read[0][0]) for nm, _ in read):
        raise BadInputError(f"{path}: its blocks differ in their wavelengths: name one of {names}")
    spectra = np.array([values for _, values in read])
    return Export(read[0][0], spectra, [names[place] for place in chosen], names)


def _blocks(path: Path, text: str) -> list[dict[str, str]]:
    """Those that hold a spectrum. Each runs from TITLE to END, and one may enclose the others."""
    parts = _LABEL.split(re.sub(r"\$\$.*", "", "\n".join(text.splitlines())))
    unended, blocks = list[dict[str, str]](), []
    for label, value in zip(parts[1::2], parts[2::2], strict=True):
        key = re.sub(r"[\s/_-]", "", label).upper()
        if key == "TITLE":
            unended.append({})
        if unended and key == "END":
            blocks.append(unended.pop())
        elif unended:
            unended[-1][key] = value.strip()
    if unended:
        raise cut_short(path, "##END is missing")
    if not (spectra := [block for block in blocks if block.keys() & _TABLES]):
        raise BadInputError(f"{path}: no block from ##TITLE to ##END has ##XYPOINTS or ##XYDATA")
    return spectra


def _points(path: Path, block: dict[str, str]) -> tuple[Floats, Floats]:
    def stated(key: str, default: str = "") -> float:
        return _number(path, f"##{key}", block.get(key, default))

    form, _, table = next(block[key] for key in _TABLES if key in block).partition("\n")
    is_packed = "++" in form and is_compressed(table)
    rows = expanded(path, table) if is_packed else _written_out(path, table)
    if "++" in form:  # each line has one X, and then the Ys that follow from it
        values = np.array([value for row in rows for value in row[1:]])
        axis = np.linspace(stated("FIRSTX"), stated("LASTX"), len(values))
    else:
        numbers = np.array([value for row in rows for value in row])
        axis, values = numbers[::2] * stated("XFACTOR", "1"), numbers[1::2]
    if not stated("NPOINTS") == len(axis) == len(values):
        raise BadInputError(mistake(path, "##NPOINTS", block["NPOINTS"], f"found {len(values)}"))
    check_order(path, axis)
    values = values * stated("YFACTOR", "1")
    if (largest := float(np.abs(values).max(initial=0))) > LARGEST_NUMBER:
        allowed = f"must be within ±{LARGEST_NUMBER:g}, after ##YFACTOR"
        raise BadInputError(mistake(path, "point", largest, allowed))
    return to_nm(path, axis, block.get("XUNITS", "")), values


def _written_out(path: Path, table: str) -> list[list[float]]:
    # Where commas are decimal, something else has to part the numbers.
    decimal_commas = "." not in table and re.search(r"\d,\d+,?[ \t;]+[-+]?\d+,\d", table)
    apart = _APART + (r"|,(?!\d)" if decimal_commas else "|,")
    return [
        [_number(path, "point", cell) for cell in cells]
        for line in table.splitlines()
        if (cells := list(filter(None, re.split(apart, line))))
    ]


def _number(path: Path, key: str, cell: str) -> float:
    if is_number(cell) and abs(value := float(cell.replace(",", ".").replace("−", "-"))) < 1e30:
        return value
    raise BadInputError(mistake(path, key, cell, "must be a number"))
