"""Writes a model's outputs for a data set as CSV."""

from collections.abc import Sequence
from typing import TextIO

from sorter.core.outputs import Output
from sorter.sensing.csv_text import write_csv


def write_predictions(
    ids: Sequence[str], outputs: Sequence[Output], flags_unknown: bool, file: TextIO
) -> None:
    write_csv(file, [[name for name, _ in _cells("", outputs[0], flags_unknown)]], "\n")
    rows = (_cells(*each, flags_unknown) for each in zip(ids, outputs, strict=True))
    write_csv(file, ([cell for _, cell in row] for row in rows), "\n")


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
