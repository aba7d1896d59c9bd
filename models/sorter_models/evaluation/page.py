"""Renders a report as one HTML page, which needs no other file and no script."""

from typing import Any

import numpy as np
from PIL import Image

from sorter.records.reports import drawing
from sorter.records.reports.pages import environment
from sorter_models.evaluation import thresholds
from sorter_models.evaluation.findings import group_errors, worst_rows
from sorter_models.evaluation.judged import Judged
from sorter_models.evaluation.robustness import Trial

_MOST_DOTS, _WORST_DOTS = 1500, 50
_MOST_CONFUSIONS = 12
_MOST_STEPS = 300


def render(report: dict[str, Any], judged: Judged, trial: Trial | None, warnings: list[str]) -> str:
    templates = environment("sorter_models.evaluation")
    templates.globals |= {
        "heat_map": _heat_map,
        "confusions": _confusions,
        "card": judged.model.card,
        "MARGINS": thresholds.MARGINS,
    }
    return templates.get_template("page.html").render(
        report=report,
        details=report["details"],
        scores=report[report["examined"]],
        judged=judged,
        warnings=[warning.removeprefix("warning: ") for warning in warnings],
        dots=None if judged.classes else _dots(judged),
        ranked=_ranked(judged),
        exhibits=_exhibits(judged),
        samples=_samples(trial) if trial else None,
    )


def _dots(judged: Judged) -> list[tuple[float, float, bool]]:
    """A sample of many rows, which keeps those furthest out."""
    order = np.argsort(-np.abs(judged.errors))
    rest = np.random.default_rng(0).permutation(order[_WORST_DOTS:])
    rows = [*order[:_WORST_DOTS], *rest][:_MOST_DOTS]
    return [(judged.true[row], judged.given[row], judged.unknown[row]) for row in rows]


def _ranked(judged: Judged) -> dict[str, Any]:
    """Every group's error as steps, the worst first."""
    errors = np.sort(group_errors(judged))[::-1]
    edges = np.linspace(0, len(errors), min(len(errors), _MOST_STEPS) + 1).round().astype(int)
    chart = drawing.Chart(edges, [0, 1 if judged.classes else errors[0]], 420, 300)
    outline = chart.line(edges.repeat(2), [0, *errors[edges[:-1]].repeat(2), 0])
    return {"chart": chart, "outline": outline, "faultless": np.count_nonzero(errors == 0)}


def _heat_map(confusion: list[list[int]]) -> str:
    """A pixel for each cell of a matrix too large for a table."""
    counts = np.asarray(confusion)
    depth = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[..., None]
    inks = np.where(np.eye(len(counts), dtype=bool)[..., None], (15, 118, 110), (194, 65, 12))
    return drawing.embedded(Image.fromarray((255 + depth * (inks - 255)).astype(np.uint8)), "png")


def _confusions(confusion: list[list[int]]) -> list[tuple[int, int, int]]:
    """The commonest: (true class, predicted class, rows)."""
    wrong = np.array(confusion)
    np.fill_diagonal(wrong, 0)
    cells = (divmod(int(cell), len(wrong)) for cell in np.argsort(-wrong, None)[:_MOST_CONFUSIONS])
    return [(true, given, int(wrong[true, given])) for true, given in cells if wrong[true, given]]


def _exhibits(judged: Judged) -> list[dict[str, Any]]:
    """Each mistake's photo, and its spectrum beside the means that it should and does resemble."""
    data, exhibits = judged.data, []
    for row in worst_rows(judged):
        exhibit: dict[str, Any] = {"photo": None, "spectra": None}
        if data.has_photos:
            exhibit["photo"] = drawing.thumbnail(data.photo(row))
        if data.spectra is not None and data.wavelengths_nm is not None:
            kin = [judged.true == side[row] for side in (judged.true, judged.given)]
            kin = kin if judged.classes else [np.ones(len(data), bool)]
            means = [data.spectra.mean(axis=0, where=own[:, None]) for own in kin if own.any()]
            lines = [data.spectra[row], *means]
            exhibit["spectra"] = drawing.spectra_chart(data.wavelengths_nm, lines, 240, 140)
        exhibits.append(exhibit)
    return exhibits


def _samples(trial: Trial) -> dict[str, Any]:
    """One row as it is, then in each run, so that a reader can judge the simulation."""
    data, runs = trial.judged.data, trial.readings(0)
    photos = [photo for photo, _, _ in runs if photo is not None]
    spectra = [spectrum[1] for _, spectrum, _ in runs if spectrum is not None]
    samples: dict[str, Any] = {"id": data.ids[0], "photos": None, "spectra": None}
    if photos:
        samples["photos"] = list(map(drawing.thumbnail, [data.photo(0), *photos]))
    if spectra:
        nm, values = data.spectrum(0)
        samples["spectra"] = drawing.spectra_chart(nm, [values, *spectra], 460, 280)
    return samples
