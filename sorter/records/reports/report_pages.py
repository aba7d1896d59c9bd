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
_INKS = "0f766e", "c2410c", "2563eb", "9333ea", "a16207", "db2777", "4d7c0f", "475569"


def report_page(
    report: dict[str, Any], rejects: Sequence[tuple[Row, dict[str, Pixels]]] = ()
) -> str:
    examples = [_example(row, views) for row, views in rejects]
    return _page(
        "totals.html",
        report_words.document_of(report),
        report=report,
        histograms=[_histogram(each) for each in report["distributions"]],
        rate=_rate(report["rate"]) if len(report["rate"]["steps"]) > 1 else None,
        examples=examples,
    )


def story_page(story: dict[str, Any]) -> str:
    spectra = {
        e["view"]: drawing.spectra_chart(np.array(e["wavelengths_nm"]), [e["values"]], 460, 300)
        for e in story["evidence"]["spectra"]
    }
    maps = [_map(output) for output in story["outputs"] if output["map"]]
    shown = {"pictures": story["evidence"]["pictures"], "spectra": spectra, "maps": maps}
    return _page("story.html", story_words.document_of(story), **shown)


def _page(template: str, document: Document, **values: Any) -> str:
    templates = environment()
    templates.filters |= {"clock": clock, "with_unit": report_words.with_unit}
    templates.globals |= {"MOST_ROWS": MOST_ROWS, "figure": report_words.figure}
    return templates.get_template(template).render(document=document, **values)


def _example(row: Row, views: dict[str, Pixels]) -> dict[str, Any]:
    data = max(views.values(), key=np.ndim)
    if data.ndim == 3:
        return {"record": row.record, "photo": drawing.thumbnail(data, 200, 100)}
    chart = drawing.spectra_chart(data[0], [np.nan_to_num(data[1])], 180, 140)
    return {"record": row.record, "photo": None, "spectrum": chart}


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
    shares = [count / row["items"] for count in counts]
    chart = drawing.Chart(edges, [0, *shares], 330, 190)
    chart.x = drawing.Axis(edges, 40, chart.width - 12, 6)
    beyond = row["items"] - sum(counts)
    return {"row": row, "chart": chart, "bars": _bars(chart, edges, shares), "beyond": beyond}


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
