"""Reports as people read them."""

from collections.abc import Mapping
from typing import Any


def survey_text(report: dict[str, Any]) -> str:
    warnings = [f"warning: {warning}" for warning in report["warnings"]]
    if "bench" in report:
        works = (
            f"Station {report['line']} with recipe {report['recipe']} can work: it has no belt, "
            f"measures on a {report['bench']}, and its models take {report['model_ms']:g} ms."
        )
        return "\n".join([works, *warnings])
    lines = [
        f"Line {report['line']} with recipe {report['recipe']} can work: {report['rate_per_s']:g} "
        f"items/s at up to {report['max_speed_m_s']:g} m/s.",
        "",
    ]
    for name, s in report["stations"].items():
        lines += [
            f"station {name}",
            f"  latency budget        {s['available_ms']:.0f} ms = {s['device_ms']:g} device + "
            f"{s['model_ms']:.1f} models + {s['link_ms']:.0f} link + {s['spare_ms']:.0f} spare",
            f"  position uncertainty  {s['uncertainty_mm']:.1f} mm",
            f"  whole readings        at least {s['readings_on_smallest']} of any item",
        ]
    lines += [
        "jet uncertainty         "
        + (pairs(report["jet_uncertainty_mm"], "{:.1f} mm") or "left to the plant's program"),
        f"link cycle              {report['link_cycle_ms']:g} ms",
        *(f"{name:24}{text}" for name, text in _plc_rows(report["plc"]).items()),
        f"smallest gap            {report['smallest_gap_mm']:g} mm",
        f"highest safe speed      {report['highest_speed_m_s']:g} m/s, at this spacing",
        f"highest safe rate       {report['highest_rate_per_s']:g} items/s, at this speed",
        *[f"link and PLC alone      {report['link_rate_per_s']} items/s, over these distances"]
        * (report["link_rate_per_s"] is not None),
        f"devices' memory         {report['device_memory_mb']} MB at most",
        *warnings,
    ]
    return "\n".join(lines)


def _plc_rows(plc: dict[str, Any]) -> dict[str, str]:
    if plc["program"] == "soft":
        return {
            "soft PLC's jitter": f"{plc['jitter_ms']:g} ms at the eye and again at the valve, "
            f"which is {plc['jitter_mm']:g} mm each",
            "safe speed with a PLC": f"{plc['highest_speed_with_a_plc_m_s']:g} m/s; the jitter "
            "lowers it to the figure below",
        }
    if plc["program"] == "mailbox":
        return {"trigger known to": f"{plc['jitter_ms']:g} ms, which is {plc['jitter_mm']:g} mm"}
    assumed = f" (CPU {plc['cpu']}, by assumed timings)" * (plc["cpu"] != "other")
    return {"PLC's longest scan": f"{plc['longest_scan_ms']:g} ms{assumed}"}


def run_text(report: dict[str, Any]) -> str:
    real = report["time"] == "real"
    readings = report["readings"]
    rows = {
        "line": f"{report['line']}, recipe {report['recipe']}, in {report['time']} time",
        "readings": readings if isinstance(readings, str) else pairs(readings),
        "measures on": "bench" in report and f"a {report['bench']}, hurried",
        "PLC": pairs(report.get("plc", {})).removeprefix("kind "),
        "faults": ", ".join(report.get("faults", ())),
        "rate": f"{report['items_per_s']:g} items/s",
        "overload": "overload" in report["reasons"]
        and "bench" not in report
        and f"{report['as_decided_per_s']:g} items/s as decided, of the "
        f"{report['inference_capacity_per_s']:g} that inference can carry",
        "exits": pairs(report["exits"]),
        "reasons": pairs(report["reasons"]),
        "judged without": pairs(report.get("judged_without", {})),
        "alarms": ", ".join(report["alarms"]),
        "phantom records": report["phantom_records"],
        "gave up": report["gave_up"],
        "not judged": report.get("unjudged")
        and f"{report['unjudged']} items, fed before the {report['fed']} that are counted here",
        "between specimens": report.get("between_specimens"),
        "gap records": report.get("gap_records"),
        "jet error": report.get("jet_error_mm") and pairs(report["jet_error_mm"], "{:.1f}") + " mm",
        "valves": pairs(report.get("valves", {})),
        "link back": report.get("link_back_s")
        and f"within {report['link_back_s']:g} s of a fault's end",
    }
    for number, row in enumerate(report.get("device_faults", ()), 1):
        back = "not back by the end" if row["back_s"] is None else f"back in {row['back_s']:g} s"
        rows[f"device fault {number}"] = f"{row['device']} {row['fault']}: {back}; {row['alarm']}"
    rows |= _record_rows(report)
    rows["emulated"] = pairs(report.get("emulated", {}))
    for name, marks in report["station_latency_ms"].items():
        rows[f"latency {name}"] = pairs(marks, "{:.2f}") + " ms" + " (modelled)" * (not real)
    for name, marks in report.get("link_wait_ms", {}).items():
        rows[f"link wait, {name}"] = pairs(marks, "{:.0f}") + " ms"
    rows["bare model"] = pairs(report.get("bare_model_ms", {}), "{:.2f} ms")
    whose = "the controller's processes" if real else "simulator and controller"
    rows["cost"] = (
        f"{report['cpu_ms_per_item']:g} ms CPU an item, {report['memory_mb']} MB ({whose})"
    )
    for name, score in report["scores"].items():
        rows[f"score {name}"] = _score(score)
        rows[f"unseen {name}"] = _score(score["unseen"])
    counts = ("fed", "as_decided", "failsafe", "uncontrolled", "missorted", "unaccounted")
    width = max(map(len, rows)) + 2
    return "\n".join(
        [
            *(f"{key:{width}}{value}" for key, value in rows.items() if value),
            *report["examples"],
            *report.get("failures", ()),
            "",
            *(f"{key:{width}}{report[key]}" for key in counts),
            "clean" if report["clean"] else "NOT CLEAN",
        ]
    )


def _record_rows(report: dict[str, Any]) -> dict[str, str]:
    rows = {}
    for number, row in enumerate(report.get("disk_faults", ()), 1):
        back = "not back by the end" if row["back_s"] is None else f"back in {row['back_s']:g} s"
        alarms = row["alarms"] and f"{', '.join(row['alarms'])} after {row['alarm_s']:g} s; {back}"
        rows[f"disk fault {number}"] = f"{row['fault']}: {alarms or 'no alarm'}"
    if rows or any(report.get("lost", {}).values()):
        rows["lost"] = pairs(report["lost"])
    if kills := report.get("kills"):
        rows["kills"] = (
            f"{kills['kills']}, {kills['while_starting']} of them while starting; the oldest item "
            f"then missing had left {kills['oldest_missing_s']:g} s before"
        )
    if swaps := report.get("swaps"):
        if "model-swaps" in report["faults"]:
            rows["swaps"] = f"{swaps['swaps']}, and {swaps['refusals']} broken ones refused"
        rows["shadow"] = pairs(swaps.get("shadow", {}))
    return rows


def _score(score: dict[str, Any]) -> str:
    figure: dict[str, Any] = {key: score[key] for key in ("accuracy", "rmse") if key in score}
    return (
        f"{pairs(figure)} ({score['items']} items)"
        if figure
        else "no rows that it was not trained on"
    )


def pairs(values: Mapping[str, Any], form: str = "{}") -> str:
    return ", ".join(f"{name} {form.format(value)}" for name, value in values.items())
