"""Words the figures of `report.report_of`."""

from typing import Any

from sorter.core.line import BELT_END_NAME
from sorter.records.reports.document import Document, Section, Table, trimmed
from sorter.records.reports.trouble_words import trouble
from sorter.records.reports.wording import clock, counted, duration, number, percent

Report = dict[str, Any]
_RESULTS = {
    "left": ("Seen leaving", "a confirming eye saw it in the chute"),
    "fired": ("Fired", "the jet fired at it, with no confirming eye to see it leave"),
    "passed": ("Passed", "no jet fired, so it rode to the belt end"),
    "sent": ("Sent", "the PLC was given this exit, and does not say what it did"),
    "measured": ("Measured", "the recipe names this exit, and nothing was asked to move it"),
}
_KINDS = {"teach": "teaching batch", "sample": "lab sample", "test": "shift test"}
_SPREAD = {"mean": "Mean", "sd": "SD", "min": "Least", "p5": "5%", "p25": "25%", "p50": "Median"}
_SPREAD |= {"p75": "75%", "p95": "95%", "max": "Most"}


def document_of(report: Report) -> Document:
    times = f"{clock(report['from'])} to {clock(report['to'])} (UTC{(report['to'] or '')[19:]})"
    about = [report["line"] and f"Line {report['line']}", report["to"] and times]
    sections = [_lots(report)]
    if report["items"]:
        sections += [
            _exits(report), _grades(report), *[_overflows(report)] * bool(report["overflowed"]),
            _classes(report), _distributions(report), _rate(report), _lanes(report),
        ]  # fmt: skip
    sections += [*trouble(report), _apart(report), _recipes(report), _changes(report)]
    title = report["title"][0].upper() + report["title"][1:]
    subtitle = " · ".join(filter(None, about))
    return Document(title, subtitle, report["notes"], _headlines(report), sections)


def _headlines(report: Report) -> list[tuple[str, str, str]]:
    items, rate, time = report["items"], report["rate"]["per_min_while_sorting"], report["time"]

    def part(label: str, count: int) -> tuple[str, str, str]:
        return label, f"{count:,}", f"{percent(count / items, 2)} of all" if items else ""

    return [
        ("Items", f"{items:,}", f"{_per_min(rate)} a minute" if rate else ""),
        part("As graded", report["as_graded"]),
        *[part("Overflowed", report["overflowed"])] * bool(report["overflowed"]),
        part("Rejects", report["rejects"]["items"]),
        part("Fail-safe", report["failsafe"]),
        part("Exit unknown", report["unknown"]),
        *[part("Across a restart", report["earlier_run"])] * bool(report["earlier_run"]),
        ("Availability", percent(time["availability"]), f"sorted {duration(time['sorting_s'])}"),
    ]


def _lot_table(lots: list[Report]) -> Table:
    head = "<Lot", "Number", "Items", "Rejects", "<Kind", "<Supplier", "<Variety", "<Started"
    rows = [
        [
            lot["name"] or "(no lot)", str(lot["number"] or ""), f"{lot['items']:,}",
            f"{lot['rejects']:,}", _KINDS.get(lot["kind"], "rerun" * (lot["kind"] == "rerun")),
            lot["supplier"] or "", lot["variety"] or "", clock(lot["started"]),
            clock(lot["ended"]) or "open" * bool(lot["started"]),
        ]
        for lot in lots
    ]  # fmt: skip
    return trimmed(Table((*head, "<Ended"), rows), 4)


def _lots(report: Report) -> Section:
    lots = report["lots"] if any(lot["number"] for lot in report["lots"]) else []
    return Section("lots", "Lot" if len(lots) == 1 else "Lots", [_lot_table(lots)])


def _apart(report: Report) -> Section:
    table = _lot_table(lots := report["apart"])
    rows = [(*row, _exits_of(lot)) for row, lot in zip(table.rows, lots, strict=True)]
    why = "These are in none of the figures above, so that nothing counts twice." * bool(rows)
    return Section("apart", "Reruns and batches", [why, Table((*table.head, "<Exits"), rows)])


def _exits_of(row: Report) -> str:
    used = (each for each in row["exits"] if each["items"])
    return " · ".join(f"{each['exit'] or '(unknown)'}: {each['items']:,}" for each in used)


def _shares(head: tuple[str, ...], rows: list[tuple[Report, list[str]]], title: str = "") -> Table:
    """The first column, then each row's items and share, then the other columns."""
    cells = [[own[0], f"{row['items']:,}", percent(row["share"], 2), *own[1:]] for row, own in rows]
    bars = [row["share"] for row, _ in rows]
    return trimmed(Table((head[0], "Items", "Share", *head[1:]), cells, bars, title), 3)


def _exits(report: Report) -> Section:
    keys, exits = [*_RESULTS, "failsafe"], report["exits"]
    if any(row["measured"] for row in exits):  # there is no belt to have an end
        exits = [row for row in exits if row["items"] or row["exit"] != BELT_END_NAME]
    rows = [(row, [row["exit"], *(f"{row[key]:,}" for key in keys)]) for row in exits]
    if unknown := report["unknown"]:
        rows += [({"items": unknown, "share": unknown / report["items"]}, ["(unknown)", *[""] * 6])]
    head = "<Exit", *(label for label, _ in _RESULTS.values()), "Of which fail-safe"
    used = [each for key, each in _RESULTS.items() if any(row[key] for row in exits)]
    key = " ".join(f"{label}: {meaning}." for label, meaning in used)
    earlier = f"{counted(report['earlier_run'], 'item')} had passed the eye before a restart, "
    earlier += "and only their exits are known."
    return Section(
        "exits", "Exits", [_shares(head, rows), key, earlier * bool(report["earlier_run"])]
    )


def _grades(report: Report) -> Section:
    rows = [
        (row, [(row["grade"] or "(no grade)") + " (reject)" * row["reject"], f"{astray:,}"])
        for row in report["grades"]
        for astray in [row["items"] - row["as_graded"] - row["overflowed"]]
    ]
    return Section("grades", "Grades", [_shares(("<Grade", "Fail-safe or unknown"), rows)])


def _overflows(report: Report) -> Section:
    rows = [(row, [row["grade"], row["exit"]]) for row in report["overflows"]]
    told = "Items that took their grade's overflow exit, as its own bin was full."
    return Section("overflows", "Overflows", [told, _shares(("<Grade", "<Went to"), rows)])


def _lanes(report: Report) -> Section:
    rows = [
        (row, [str(row["lane"]), *(f"{row[key]:,}" for key in ("rejects", "failsafe", "unknown"))])
        for row in report["lanes"]
        if len(report["lanes"]) > 1 or row["lane"] > 1
    ]
    head = "<Lane", "Rejects", "Fail-safe", "Exit unknown"
    return Section("lanes", "Lanes", [_shares(head, rows)])


def _classes(report: Report) -> Section:
    tables = [
        _shares(
            ("<Class", "<Exits"),
            [
                (row, [row["class"] or "(unknown object)", _exits_of(row)])
                for row in each["classes"]
            ],
            f"Model {each['output']} ({each['digest']}), on {counted(each['items'], 'item')}",
        )
        for each in report["classes"]
    ]
    return Section("classes", "Classes", tables)


def with_unit(row: Report) -> str:
    return f"{row['name']} ({row['unit']})" if row["unit"] else str(row["name"])


def figure(value: float | None, row: Report) -> str:
    """With as many digits as it takes to see that distribution's spread."""
    ratio = abs(value or 0) / row["sd"] if row["sd"] else 100
    return number(
        value and round(value, 6), min(3 + (len(str(int(ratio))) if ratio >= 3 else 0), 7)
    )


def _distributions(report: Report) -> Section:
    rows = [
        [with_unit(row), f"{row['items']:,}", *(figure(row[key], row) for key in _SPREAD)]
        for row in report["distributions"]
    ]
    table = Table(("<", "Items", *_SPREAD.values()), rows)
    return Section("distributions", "Sizes and values", [table])


def _per_min(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else number(rate)


def _rate(report: Report) -> Section:
    mean, most = report["rate"]["per_min_while_sorting"], report["rate"]["busiest_minute"]
    told = [f"{_per_min(mean)} items a minute while sorting."] if mean else []
    told += [f"The busiest minute had {most:,}."] * (len(report["rate"]["steps"]) > 2)
    return Section("rate", "Rate", [" ".join(told)])


def _recipes(report: Report) -> Section:
    rows = [
        [row["recipe"] or "", row["digest"], f"{row['items']:,}", "; ".join(models)]
        for row in report["recipes"]
        for models in [[" ".join(filter(None, each.values())) for each in row["models"]]]
    ]
    table = Table(("<Recipe", "<Hash", "Items", "<Models, their files and hashes"), rows)
    return Section("recipes", "Recipes and models", [trimmed(table, 3)])


def _changes(report: Report) -> Section:
    rows = [[clock(row["time"]), row["who"], row["what"]] for row in report["changes"][::-1]]
    more = f"{counted(report['earlier_changes'], 'earlier change')} are not listed."
    parts = Table(("<Time", "<Who", "<What"), rows), more * bool(report["earlier_changes"])
    return Section("changes", "Who changed what, the latest first", parts)
