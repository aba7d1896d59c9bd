"""`python -m sorter_models.comparison DATA WORK PAGE`"""

import re
from pathlib import Path
from typing import Annotated

import typer

from sorter.core.errors import BadInputError
from sorter.sensing.datasets import read_data_set
from sorter_models.comparison import tables
from sorter_models.comparison.contests import CONTESTS
from sorter_models.comparison.trials import trial

_TABLES = {
    "scores": ("Set | Method | Score | 95% interval | ms | Bare | Training, s", tables.score_rows),
    "standing": (
        "Set | Ours | Lead on the best rival | Error, against the baseline",
        tables.standing_rows,
    ),
    "doubt": (
        "Set | Ours | Proper flagged | Others flagged | The least | Confidence, for accuracy",
        tables.doubt_rows,
    ),
    "fusion": ("Sensors | The fused model | A model of that sensor alone", tables.fusion_rows),
}  # fmt: skip


def compare(
    data: Annotated[Path, typer.Argument(help="The folder that holds the public sets.")],
    work: Annotated[Path, typer.Argument(help="Keeps the models. Empty it to train afresh.")],
    page: Annotated[Path, typer.Argument(exists=True, help="The page whose tables to rewrite.")],
) -> None:
    """Train the papers' methods, the baselines and the default on each set, and score them."""
    try:
        sets = {name: read_data_set(data / name) for name in CONTESTS}
        results = {n: [trial(sets[n], method, work) for method in CONTESTS[n]] for n in CONTESTS}
    except BadInputError as error:
        raise typer.BadParameter(str(error)) from None
    text = page.read_text(encoding="utf-8")
    for name, (header, rows) in _TABLES.items():
        marked = f"(?<=<!-- measured: {name} -->\n).*?(?=<!-- end of table -->)"
        text = re.sub(
            marked, tables.table(header, rows(results)) + "\n", text, count=1, flags=re.DOTALL
        )
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    typer.run(compare)
