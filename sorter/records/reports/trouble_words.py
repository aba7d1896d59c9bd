"""Words what a report says of doubtful items, stops, alarms, gaps and checks."""

from typing import Any

from sorter.records.reports.document import Section, Table, trimmed
from sorter.records.reports.local_time import iso
from sorter.records.reports.wording import clock, counted, duration, percent

Report = dict[str, Any]
_REJECTS = {
    "left": "seen leaving by their exit",
    "fired": "fired at, with no confirming eye to see them leave",
    "passed": "let through to the belt end, which is their exit",
    "sent": "passed on to the PLC, which does not say what it did",
    "measured": "only measured",
}
_LOST = {
    "records": "{:,} records of the journal were lost.",
    "events": "{:,} events of the trace were lost, which matters only to a replay.",
    "readings": "The pictures or spectra of {:,} items were lost.",
}


def trouble(report: Report) -> list[Section]:
    of_items = [_rejects(report), _failsafes(report), _unknown(report)] if report["items"] else []
    return [*of_items, _downtime(report), _alarms(report), _gaps(report), _checks(report)]


def _rejects(report: Report) -> Section:
    rejects = report["rejects"]
    ways = [f"{rejects[key]:,} {how}" for key, how in _REJECTS.items() if rejects[key]]
    told = f"{counted(rejects['items'], 'reject')}{': ' * bool(ways)}{'; '.join(ways)}."
    rows = [
        [row["reason"] or "", f"{row['items']:,}", row["exit"] or "(unknown)", row["meaning"]]
        for row in rejects["causes"]
    ]
    astray = "Unconfirmed rejects, whose exit is unknown or was the fail-safe one: "
    astray += f"{rejects['unconfirmed']:,}.{' They may be among other product.' * bool(rows)}"
    table = Table(("<Cause", "Items", "<Exit", "<Meaning"), rows)
    return Section("rejects", "Rejects", [told, astray * bool(rejects["items"]), table])


def _reasons(rows: list[Report]) -> Table:
    cells = [
        [row["reason"] or "", f"{row['items']:,}", percent(row["share"], 2), row["meaning"]]
        for row in rows
    ]
    return Table(("<Reason", "Items", "Share", "<Meaning"), cells)


def _failsafes(report: Report) -> Section:
    told = (
        f"Items that could not go by their grade. The fail-safe exit is {report['failsafe_exit']}."
    )
    rows = report["failsafes"]
    return Section("failsafes", "Fail-safes", [told * bool(rows), _reasons(rows)])


def _unknown(report: Report) -> Section:
    later = ", ".join(f"{row['items']:,} to {row['exit']}" for row in report["reported_later"])
    told = f"After a restart, the PLC reported where some had gone: {later}." * bool(later)
    return Section("unknown", "Exit unknown", [_reasons(report["unknown_exits"]), told])


def _downtime(report: Report) -> Section:
    time = report["time"]
    told = (
        f"Of {duration(time['total_s'])}, the line was sorting for {duration(time['sorting_s'])}. "
        f"Planned stops, which availability leaves out, took {duration(time['planned_stops_s'])}; "
        f"others took {duration(time['unplanned_stops_s'])}."
    )
    rows = [
        [
            f"{row['cause']} {row['subject']}".strip(), duration(row["seconds"]),
            percent(row["share"]), f"{row['times']:,}", "planned" * row["planned"], row["meaning"],
        ]
        for row in time["downtime"]
    ]  # fmt: skip
    table = Table(("<Cause", "Time", "Share", "Stops", "<", "<Meaning"), rows)
    return Section("downtime", "Downtime", [told * bool(time["spans"]), trimmed(table, 4)])


def _alarms(report: Report) -> Section:
    rows = [
        [
            f"{row['alarm']} {row['subject']}".strip(), f"{row['times']:,}",
            duration(row["seconds"]), clock(row["first"]),
            row["meaning"] + f" ({row['detail']})" * bool(row["detail"]),
        ]
        for row in report["alarms"]
    ]  # fmt: skip
    table = Table(("<Alarm", "Times", "Stood for", "<First", "<Meaning"), rows)
    return Section("alarms", "Alarms", [table])


def _gaps(report: Report) -> Section:
    rows = [
        [clock(row["from"]), clock(row["to"]), duration(row["seconds"]), row["meaning"]]
        for row in report["gaps"]
    ]
    told = "Any item that passed the eye in a gap may have no record." * bool(rows)
    lost = [_LOST[what].format(count) for what, count in report["lost"].items() if count]
    table = Table(("<From", "<To", "Length", "<Cause"), rows)
    return Section("gaps", "Gaps and lost records", [told, table, *lost])


def _checks(report: Report) -> Section:
    tables = [
        Table(
            ("<Entered", "<By", "<Result"),
            [[clock(iso(row["time_ns"])), row["who"], row["summary"]] for row in report[key]],
            title=title,
        )
        for key, title in (("audits", "Audits"), ("shift_tests", "Shift tests"))
    ]
    return Section("checks", "Checks by hand", tables)
