"""Writes a model's outputs for a data set as CSV."""

import csv
from collections.abc import Sequence
from typing import TextIO

from sorter.core.outputs import Output
from sorter.sensing.tables import is_number

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_predictions(
    ids: Sequence[str], outputs: Sequence[Output], flags_unknown: bool, file: TextIO
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([_as_text(name) for name, _ in _cells("", outputs[0], flags_unknown)])
    for name, output in zip(ids, outputs, strict=True):
        writer.writerow([_as_text(cell) for _, cell in _cells(name, output, flags_unknown)])


def _cells(name: str, output: Output, flags_unknown: bool) -> list[tuple[str, str]]:
    if output.label is None:
        cells = [("prediction", f"{output.value:.7g}")]
    else:
        cells = [("prediction", output.label), ("confidence", f"{output.confidence:.4f}")]
    cells += [("unknown", str(int(output.unknown)))] * flags_unknown
    cells += [(f"{label}_percent", f"{share:g}") for label, share in output.shares.items()]
    if output.shares and flags_unknown:
        cells.append(("unknown_parts_percent", f"{output.unknown_percent:g}"))
    return [("id", name), *cells]


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if cell.startswith(_STARTS_A_FORMULA) and not is_number(cell) else cell
