"""Expands JCAMP-DX's compressed tables, in which a letter stands for a sign and a first digit."""

import re
from pathlib import Path

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import MAX_BANDS


def _digits(rising: str, falling: str) -> dict[str, str]:
    negative = {letter: f"-{n}" for n, letter in enumerate(falling, 1)}
    return {letter: str(n) for n, letter in enumerate(rising)} | negative


_VALUES = _digits("@ABCDEFGHI", "abcdefghi")  # the standard's SQZ
_STEPS = _digits("%JKLMNOPQR", "jklmnopqr")  # DIF: from the value before
_COUNTS = {letter: str(n) for n, letter in enumerate("STUVWXYZs", 1)}  # DUP: of the entry before
_ENTRY = re.compile(r"[^\s,;][\d.]{0,20}")
_EXPONENT = re.compile(r"(?<=[\d.])[eE][-+]\d|(?<=\.)\d*[eE]\d+(?=\s|$)")


def is_compressed(table: str) -> bool:
    return bool(re.search(r"[@%A-Za-s]", _EXPONENT.sub("", table)))


def expanded(path: Path, table: str) -> list[list[float]]:
    """For each line its X, and then its Ys."""
    rows, count, check = list[list[float]](), 0, None
    for line in filter(str.strip, table.splitlines()):
        row, ends_in_step = _line(path, line)
        # After a line that ends in a step, the next begins with that value again, as a check.
        if check is not None and not (len(row) > 1 and abs(row.pop(1) - check) < 1e-3):
            raise BadInputError(mistake(path, "line", line, "must repeat the last value before it"))
        check = row[-1] if ends_in_step else None
        rows.append(row)
        if (count := count + len(row) - 1) > MAX_BANDS:
            raise BadInputError(f"{path}: too many points: at most {MAX_BANDS:,}")
    return rows


def _line(path: Path, line: str) -> tuple[list[float], bool]:
    row, step = list[float](), None
    try:
        for entry in _ENTRY.findall(line):
            letter, rest = entry[0], entry[1:]
            if letter not in _STEPS | _COUNTS:
                row.append(float(_VALUES.get(letter, letter) + rest))
                step = None
                continue
            if letter in _STEPS:
                step = float(_STEPS[letter] + rest)
            times = int(_COUNTS[letter] + rest) - 1 if letter in _COUNTS else 1
            if len(row) < 2 or len(row) + times > MAX_BANDS + 2:
                raise ValueError
            row += [row[-1] + (step or 0) * (n + 1) for n in range(times)]
    except ValueError:
        allowed = f"must be an X and then up to {MAX_BANDS:,} numbers, plain or compressed"
        raise BadInputError(mistake(path, "line", line, allowed)) from None
    return row, step is not None
