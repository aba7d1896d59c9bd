"""A soak's periods and its report, as people read them."""

from collections import Counter
from typing import Any

from sorter.bench import flatness
from sorter.cli.bench_texts import counts_text, table
from sorter.cli.texts import pairs

MOST_ALARMS = 20  # that are told one by one


class PeriodTable:
    """Gives a row as each period ends, and the headings with the first."""

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def row(self, period: dict[str, Any]) -> str:
        cells, lines = _cells(period), []
        if not self._widths:
            self._widths = {head: max(len(head), 6) + 1 for head in cells}
            lines = [
                "By period: the controller's summed PSS, and each process's least private memory, "
                "in MB; latency in ms.",
                "".join(head.rjust(width) for head, width in self._widths.items()),
            ]
        row = (cells.get(head, "-").rjust(width) for head, width in self._widths.items())
        return "\n".join([*lines, "".join(row)])


def _cells(period: dict[str, Any]) -> dict[str, str]:
    latencies = {
        f"{station}:{mark}": f"{marks[mark]:.1f}" if marks["max"] else "-"
        for station, marks in period["latency_ms"].items()
        for mark in flatness.DRIFTS
    }
    memory: dict[str, float] = {}
    for name, mb in period["memory_mb"].items():  # a station's devices together
        station = name.partition(".")[0]
        memory[station] = memory.get(station, 0.0) + mb
    return {
        "s": f"{period['until_s']:.0f}",
        "fed": str(period["fed"]),
        "PSS": str(period["summed_pss_mb"]),
        **{name: f"{mb:.1f}" for name, mb in memory.items()},
        "files": f"{sum(period['descriptors'].values()):g}",
        "threads": f"{sum(period['threads'].values()):g}",
        **latencies,
        "CPU": f"{period['share_of_a_core']:.0%}",
        "judged": str(period["judged"]),
    }


def sampled_text(report: dict[str, Any]) -> str:
    return "\n".join(f"{key:20}{value}" for key, value in _sampled(report).items())


def refereed_text(report: dict[str, Any]) -> str:
    sorting = report["sorting"]
    rows = {"sorting": counts_text(sorting)}
    if sorting["phantom_records"]:
        rows["  phantom records"] = sorting["phantom_records"]
    if sorting["reasons"]:
        rows["  reasons"] = pairs(sorting["reasons"])
    rows |= {f"  example {n}": each for n, each in enumerate(sorting["examples"], 1)}
    return table(rows, report)


def _sampled(report: dict[str, Any]) -> dict[str, str]:
    size, memory, latency, broker = map(report.__getitem__, ("size", "memory", "latency", "broker"))
    ends = {name: f"{a:.1f} to {b:.1f}" for name, (a, b) in latency["early_and_late_ms"].items()}
    alarms, target = report["alarms"], f" (target: under {size['target']})" * bool(size["target"])
    rows = {
        "line": f"{report['line']}, simulated, at {report['rate_per_s']:g} items/s for "
        f"{report['seconds']} s, with records, a browser and MQTT",
        "bare models": pairs(report["bare_model_ms"], "{:.2f} ms"),
        "size": f"{size['alone_mb']} MB{target}, the screen aside; summed PSS, which leaves out "
        f"the simulator's share, at most {size['most_pss_mb']} MB",
        "memory": f"{_verdict(memory)}; most growth {_most(memory['growth'])} MB "
        f"(target {flatness.GROWTH_MB:g}), steepest climb {_most(memory['climb'])} MB "
        f"(target {flatness.CLIMB_MB:g})",
        **{
            key: f"{_verdict(report[key])}; most growth {_most(report[key]['growth'])}"
            for key in ("descriptors", "threads")
        },
        "latency": f"{_verdict(latency)}; {pairs(ends)} ms"
        + "".join(f"; NO READING of {name} for a period" for name in latency["silent"]),
        "restarted": ", ".join(report["restarts"]["of"]) or "none",
        "screen": f"live for at least {report['screen']['least_watched']:.0%} of each period",
        "broker": f"took {broker['sent']} messages; {broker['lots_equal']} of {broker['lots']} "
        "lots' totals are as in the journal",
        "trace": pairs(report["lost"]),
        "alarms": pairs(Counter(each["alarm"] for each in alarms), "x {}") or "none",
    }
    for number, each in enumerate(alarms[:MOST_ALARMS], 1):
        told = " ".join(filter(None, (each["alarm"], each["subject"], each["detail"])))
        rows[f"  alarm {number}"] = f"at {each['at_s']:g} s: {told}"
    return rows


def _verdict(part: dict[str, Any]) -> str:
    return f"RISING: {', '.join(part['rising'])}" if part["rising"] else "flat"


def _most(values: dict[str, float]) -> str:
    name = max(values, key=values.__getitem__)
    return f"{name} {values[name]:+g}" if values[name] > 0 else "0"
