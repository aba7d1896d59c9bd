"""A report, or an item's story, as one page."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from PIL import Image

from sorter.records.reports import drawing, report_words, story_words
from sorter.records.reports.document import Document
from sorter.records.reports.pages import environment
from sorter.records.reports.wording import clock
from sorter.records.rows import Row
from sorter.sensing.arrays import Pixels

MOST_ROWS = 400
_PICTURE_PX = 800
_INKS = "0f766e", "c2410c", "2563eb", "9333ea", "a16207", "db2777", "4d7c0f", "475569"


def report_page(
    report: dict[str, Any], rejects: Sequence[tuple[Row, dict[str, Pixels]]] = ()
) -> str:
    examples = [{"record": row.record, **_shown(views, 200, (180, 140))} for row, views in rejects]
    return _page(
        "totals.html",
        report_words.document_of(report),
        report=report,
        histograms=[_histogram(each) for each in report["distributions"]],
        rate=_rate(report["rate"]) if len(report["rate"]["steps"]) > 1 else None,
        examples=examples,
    )


def story_page(story: dict[str, Any], views: dict[str, Pixels]) -> str:
    maps = [_map(output) for output in story["outputs"] if output["map"]]
    shown = _shown(views, _PICTURE_PX, (460, 300))
    return _page("story.html", story_words.document_of(story), maps=maps, **shown)


def _page(template: str, document: Document, **values: Any) -> str:
    templates = environment()
    templates.filters |= {"clock": clock, "with_unit": report_words.with_unit}
    templates.globals |= {"MOST_ROWS": MOST_ROWS, "figure": report_words.figure}
    return templates.get_template(template).render(document=document, **values)


def _shown(views: dict[str, Pixels], photo_px: int, size: tuple[int, int]) -> dict[str, Any]:
    photos = {view: data for view, data in views.items() if data.ndim == 3}
    spectra = {
        view: data[:2, np.isfinite(data[1])] for view, data in views.items() if data.ndim == 2
    }
    return {
        "photos": {view: drawing.thumbnail(data, photo_px) for view, data in photos.items()},
        "spectra": {
            view: drawing.spectra_chart(nm, [values], *size)
            for view, (nm, values) in spectra.items()
            if len(nm)
        },
    }


def _map(output: dict[str, Any]) -> dict[str, Any]:
    inks = [_INKS[n % len(_INKS)] for n in range(len(output["shares"]))]
    tiles = np.array([list(bytes.fromhex(ink)) for ink in inks], np.uint8)[np.array(output["map"])]
    key = [
        (name, share, ink)
        for (name, share), ink in zip(output["shares"].items(), inks, strict=True)
    ]
    return {
        "name": output["output"],
        "image": drawing.embedded(Image.fromarray(tiles), "png"),
        "key": key,
    }


def _bars(chart: drawing.Chart, edges: Sequence[float], heights: Sequence[float]) -> str:
    """As one path."""
    return "".join(
        f"M{chart.x(left)} {chart.y(0)}V{chart.y(height)}H{chart.x(right - gap)}V{chart.y(0)}"
        for left, right, height in zip(edges, edges[1:], heights, strict=False)
        for gap in [0.1 * (right - left)]
        if height
    )


def _histogram(row: dict[str, Any]) -> dict[str, Any]:
    bars = [bar for bar in row["histogram"] if None not in bar.values()]
    edges, counts = [bars[0]["from"], *(bar["to"] for bar in bars)], [bar["items"] for bar in bars]
    chart = drawing.Chart(edges, [0, *counts], 330, 190)
    chart.x = drawing.Axis(edges, 50, chart.width - 12, 6)
    chart.y.ticks = [tick for tick in chart.y.ticks if tick == int(tick)]
    beyond = row["items"] - sum(counts)
    return {"row": row, "chart": chart, "bars": _bars(chart, edges, counts), "beyond": beyond}


def _rate(rate: dict[str, Any]) -> dict[str, Any]:
    steps, minutes = rate["steps"], rate["step_min"]
    edges, heights = range(len(steps) + 1), [step["per_min"] for step in steps]
    chart = drawing.Chart(edges, [0, *heights], 1000, 240)
    every = next(n for n in (1, 2, 3, 6, 12) if len(steps) <= 10 * n)
    style = "%H:%M" if minutes * len(steps) <= 1440 else "%m-%d %H:%M"
    style = "%Y-%m-%d" if timedelta(minutes=minutes * every) >= timedelta(1) else style
    starts = [datetime.fromisoformat(step["from"]) for step in steps]
    # Labels fall on round times.
    first = -((starts[0].hour * 60 + starts[0].minute) // minutes) % every
    return {
        "chart": chart,
        "labels": {n: f"{starts[n]:{style}}" for n in range(first, len(steps), every)},
        "items": _bars(chart, edges, heights),
        "rejects": _bars(chart, edges, [step["rejects"] / minutes for step in steps]),
    }
