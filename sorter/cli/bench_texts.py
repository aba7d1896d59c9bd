"""The benchmarks' reports as people read them."""

from typing import Any

from sorter.cli.texts import pairs


def records_text(report: dict[str, Any]) -> str:
    cost, reports, sorting, replay = map(
        report.__getitem__, ("cost", "reports", "sorting", "replay")
    )
    rows = {
        "journal and trace": f"{cost['cpu_ms_per_item']:g} ms CPU an item "
        f"(target {cost['target']:g}), over {cost['items']} items at {cost['items_per_s']:g}/s",
        "  by process": pairs(cost["parts"], "{} ms"),
        "  beside": f"bare models {cost['bare_models_ms']:g} ms, "
        f"whole controller {cost['whole_controller_ms']:g} ms",
        "  bytes an item": pairs(cost["bytes_per_item"]),
        "  lost": pairs(cost["lost"]),
        "reports": f"{pairs(reports['seconds'], '{} s')} (target {reports['target']:g} s)",
        "  of": f"a lot of {reports['lot_items']} items, among {reports['stored']} in "
        f"{reports['lots']} lots, all copied from the first run's",
    }
    for key, name in ("without", "sorting alone"), ("with", f"beside {sorting['reports']} reports"):
        run = sorting[key]
        rows[name] = (
            f"{run['missed_deadlines']} deadlines missed{' (target 0)' * (key == 'with')}, "
            f"{run['as_decided']} of {run['fed']} as decided{', NOT CLEAN' * (not run['clean'])}; "
            f"latency {pairs(run['latency_ms'], '{:.2f}')} ms"
        )
    rows["replay"] = (
        f"{replay['times_real_time']:g} times real time (target {replay['target']:g}), "
        f"{replay['changed']} of {replay['items']} changed; with Python's start, "
        f"{replay['command_s']:g} s for {replay['traced_s']:g} s"
    )
    return table(rows, report)


def screen_text(report: dict[str, Any]) -> str:
    sorting, drawn, smooth, memory, broker, lost = map(
        report.__getitem__, ("sorting", "drawn", "smooth", "memory", "broker", "lost_daemon")
    )
    rows = {
        "line": f"{report['line']}, simulated, at {report['items_per_s']:g} items/s "
        f"with its stops, for {report['seconds']} s",
        "panels": f"three browsers on this PC, at nice {report['browsers_nice']}",
        "sorting": f"{sorting['missed_deadlines']} deadlines missed (target 0); "
        f"{counts_text(sorting)}",
    }
    if sorting["reasons"]:
        rows["  reasons"] = pairs(sorting["reasons"])
    rows |= {f"  example {n}": each for n, each in enumerate(sorting["examples"], 1)}
    for name, page in drawn["pages"].items():
        rows[f"drawn, {name}"] = (
            f"{_marks(page['verdict_to_frame_ms'])} after the verdict "
            f"(target: max {drawn['target']}); {page['never_drawn']} of {page['items']} never; "
            f"contact lost {page['lost_contact']} times"
        )
    for name, page in smooth["pages"].items():
        rows[f"smooth, {name}"] = (
            f"{_marks(page['between_frames_ms'])} between frames (target: p99 {smooth['target']}); "
            f"{page['long_tasks']} long tasks, of at most {page['longest_task_ms']:.0f} ms"
        )
    stalls = report["stalled"]["cut_off_and_back"]
    noticed = {k: "never" if ms is None else f"in {ms} ms" for k, ms in lost["noticed_ms"].items()}
    rows |= {
        "stalled browser": pairs(
            {k: "NOT " * (not v) + "cut off and back" for k, v in stalls.items()}
        ),
        "memory, early": f"{pairs(memory['early_mb'], '{:.0f}')} MB",
        "  growth": f"{pairs(memory['growth_mb'], '{:+.1f}')} MB (target {memory['target']:g})",
        "broker": f"{broker['lots_equal']} of {broker['lots']} lots' totals and "
        f"{broker['alarms_equal']} of {broker['alarms']} changes of alarms are as in the journal",
        "  alarms": ", ".join(broker["alarm_kinds"]),
        "lost daemon shown": f"{pairs(noticed)} (target {lost['target']})",
        "share of a core": pairs(report["share_of_a_core"], "{:.1%}"),
        "bare models": pairs(report["bare_model_ms"], "{:.2f} ms"),
    }
    return table(rows, report)


def counts_text(sorting: dict[str, Any]) -> str:
    counts = ("fed", "as_decided", "failsafe", "uncontrolled", "missorted", "unaccounted")
    return pairs({key: sorting[key] for key in counts}) + ", NOT CLEAN" * (not sorting["clean"])


def _marks(marks: dict[str, float]) -> str:
    return f"{pairs({key: marks[key] for key in ('p50', 'p99', 'max')}, '{:.0f}')} ms"


def table(rows: dict[str, str], report: dict[str, Any]) -> str:
    parts = {name: part for name, part in report.items() if isinstance(part, dict)}
    missed = [name for name, part in parts.items() if not part.get("met", True)]
    verdict = f"MISSED: {', '.join(missed)}" if missed else "all targets met"
    return "\n".join([*(f"{key:20}{value}" for key, value in rows.items()), verdict])
