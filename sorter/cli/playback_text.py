"""A playback's report as people read it."""

from typing import Any

from sorter.cli.texts import pairs
from sorter.config.toml_file import printable

MOST_SHOWN = 10
APART = {
    "incomplete": "on the belt where the recording begins or breaks off; not counted below",
    "without_readings": "to the fail-safe exit, as the trace lacks what the recipe needs",
    "recovered": "lost by the recorded PC, and sorted by this one",
    "beside_those": "changed only by lying close to such an item",
    "as_a_bin_changed": "changed only by being judged just as a bin filled or was emptied",
}
COUNTS = "fed", "as_decided", "failsafe", "uncontrolled", "missorted", "unaccounted"


def playback_text(report: dict[str, Any]) -> str:
    outputs, held_s = report["outputs"], report["held_s"]
    rows = {
        "line": f"{report['line']}, recipe {report['recipe']}, on a recording",
        "played": f"{report['recording_s']:g} s at {report['speed_reached']:g}x"
        f" ({report['speed']:g}x asked), {report['items_per_s']:g} items/s",
        "belt held": held_s and f"{held_s:g} s, while the control process fell behind",
        "gaps": ", ".join(gap["cause"].replace("_", " ") for gap in report["gaps"]),
        "left out": report["left_out"] and f"{report['left_out']} stretches of another geometry",
        "model outputs": f"{outputs['computed']} computed, {outputs['recorded']} as recorded",
        "models not found": ", ".join(report["missing_models"]),
        "exits": pairs(report["exits"]),
        "as recorded": pairs(report["recorded_exits"]),
        "reasons": pairs(report["reasons"]),
        "alarms": ", ".join(report["alarms"]),
    }
    for name, marks in report["station_latency_ms"].items():
        rows[f"latency {name}"] = f"{pairs(marks, '{:.2f}')} ms (without the device's process)"
    rows["cost"] = (
        f"{report['cpu_ms_per_item']:g} ms CPU an item, {report['memory_mb']} MB "
        "(with reading the trace, without the link and the devices)"
    )
    rows |= {
        key.replace("_", " "): report[key] and f"{report[key]} {why}" for key, why in APART.items()
    }
    counts = {key: report[key] for key in (*COUNTS, "changed", "missed_deadlines")}
    counts |= {key: report[key] for key in ("spoiled", "lost_records") if report[key]}
    width = max(map(len, rows | counts)) + 2
    lines = [
        *(f"{key:{width}}{value}" for key, value in rows.items() if value),
        *map(_change, (report["examples"] or report["changes"])[:MOST_SHOWN]),
        "",
        *(f"{key:{width}}{value}" for key, value in counts.items()),
        _conclusion(report),
    ]
    return "\n".join(map(printable, lines))


def _conclusion(report: dict[str, Any]) -> str:
    if report["stopped"]:
        return "NOT CLEAN: stopped before the end"
    if not report["judged"]:
        return "NOT CLEAN: no item was judged"
    return "clean" if report["clean"] else "NOT CLEAN"


def _change(change: dict[str, Any]) -> str:
    was, now = (
        f"{fate['ordered']} ({fate['reason'] or fate['grade']})"
        for fate in (change["before"], change["after"])
    )
    return f"item {change['item']}: {was}, now {now}"
