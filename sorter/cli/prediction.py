"""The command that runs a model on a data set."""

import sys

from sorter.cli.options import DataPath, ModelPath


def predict(model: ModelPath, data: DataPath) -> None:
    """Print a CSV of the model's prediction for each row or photo, in input order."""
    from sorter.inference.model import Model
    from sorter.inference.predictions import (
        far_from_training,
        judge_rows,
        read_for,
        write_predictions,
    )

    opened = Model(model)
    rows = read_for(opened, data, labelled=False)
    outputs = list(judge_rows(opened, rows))
    write_predictions(rows.ids, outputs, sys.stdout)
    if warning := far_from_training(opened.card, [output.value for output in outputs]):
        print(warning, file=sys.stderr)
