"""Draws an evaluation: predictions against the truth, and the time an item."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from sorter.core.errors import BadInputError, mistake
from sorter.inference.card import Card


def write_plots(
    folder: Path,
    card: Card,
    title: str,
    labels: list[Any],
    predictions: list[Any],
    times_ms: list[float],
) -> list[str]:
    # Class names are users' text: a $ in one is no formula, and a missing glyph no error.
    with (
        matplotlib.rc_context({"text.parse_math": False}),
        warnings.catch_warnings(action="ignore"),
    ):
        figures = {
            folder / "predictions.png": _predictions(card, title, labels, predictions),
            folder / "latency.png": _latency(times_ms),
        }
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for path, figure in figures.items():
                figure.savefig(path, dpi=120)
        except OSError as error:
            allowed = f"must be a folder to write to ({error.strerror})"
            raise BadInputError(mistake("evaluate", "--plots", str(folder), allowed)) from None
    return [str(path) for path in figures]


def _predictions(card: Card, title: str, labels: list[Any], predictions: list[Any]) -> Figure:
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    if card.classes:
        ConfusionMatrixDisplay.from_predictions(
            labels, predictions, labels=card.classes, ax=axes, cmap="Blues", colorbar=False
        )
        axes.tick_params("x", rotation=45)
    else:
        axes.scatter(labels, predictions, s=14)
        axes.axline((labels[0], labels[0]), slope=1, color="grey", linewidth=1)
        axes.set(xlabel=f"true {card.target}", ylabel=f"predicted {card.target}")
    axes.set_title(title)
    return figure


def _latency(times_ms: list[float]) -> Figure:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.ecdf(times_ms)
    axes.set(xlabel="ms from reading to output, on one thread", ylabel="share of items")
    return figure
