"""What the journal and the trace cost a running line, and how quick reports and replay are."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import Any

from sorter.bench.control_share import control_ms_per_item
from sorter.bench.filling import LARGEST_LOT, fill
from sorter.bench.metered import missed_deadlines
from sorter.bench.usage import cpu_ms
from sorter.core.errors import BadInputError, mistake
from sorter.core.health import JOURNAL, RECORDER
from sorter.records import kept, topics
from sorter.records.schema import FILE_NAME
from sorter.records.trace_folder import trace_files
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.referee import COUNTS
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario, prepare

PRESET, RATE = "ten-lane", 200
CPU_MS, REPORT_S, TIMES_REAL_TIME = 0.3, 2.0, 50.0  # the targets
ROW_BYTES, SPARE_BYTES = 1000, 500 << 20  # of disk, ahead of any measurement


def measure(seconds: int, stored: int, folder: Path, say: Callable[[str], None]) -> Report:
    if not folder.is_dir():
        raise BadInputError(mistake("bench", "--folder", str(folder), "must be a folder"))
    if (needed := stored * ROW_BYTES + SPARE_BYTES) > shutil.disk_usage(folder).free:
        allowed = f"needs {needed / 1e9:.1f} GB free in {folder}; name another with --folder"
        raise BadInputError(mistake("bench", "--stored", stored, allowed))
    scenario = prepare(PRESET, items=seconds * RATE)
    with tempfile.TemporaryDirectory(prefix="sorter-", dir=folder) as name:
        empty, full = Path(name, "empty"), Path(name, "full")
        say(f"Sorting {scenario.items} items on {PRESET}, with an empty journal.")
        clocks = WorkerClocks()
        quiet = RealtimeRun(scenario, empty).run(clocks.look)
        cost, replay = _cost(scenario, empty, clocks, quiet), _replay(empty)
        say(f"Storing {stored} items, and timing reports on them.")
        full.mkdir()
        lots = fill(full / FILE_NAME, empty / FILE_NAME, stored)
        commands = _report_commands(full, sum(lots.values()) // 2)
        times_s = {key: round(_run(*command)[0], 2) for key, command in commands.items()}
        say("Sorting again on that journal, beside one report after another.")
        loaded, reports = _beside(RealtimeRun(scenario, full), [*commands.values()])
    sorting = {"without": sorting_of(quiet), "with": sorting_of(loaded)}
    parts = {
        "cost": cost,
        "reports": {
            "stored": sum(lots.values()),
            "lots": len(lots),
            "lot_items": lots[LARGEST_LOT],
            "seconds": times_s,
            "target": REPORT_S,
            "met": max(times_s.values()) < REPORT_S,
        },
        "sorting": {
            **sorting,
            "reports": reports,
            "met": loaded["clean"] and not sorting["with"]["missed_deadlines"],
        },
        "replay": replay,
    }
    return {**parts, "met": all(part["met"] for part in parts.values())}


class WorkerClocks:
    """The CPU time of whole processes, from the first item's record to the run's end."""

    def __init__(self) -> None:
        self._first: dict[str, float] = {}
        self._last: dict[str, float] = {}

    def look(self, run: RealtimeRun) -> None:
        status = run.status()
        pids = {name: status["processes"][name] for name in (JOURNAL, RECORDER)}
        if status["items"] and all(pids.values()):
            self._last = {name: cpu_ms(pid) for name, pid in pids.items()}
            self._last["items"] = status["items"]
            self._first = self._first or self._last

    def ms_per_item(self) -> dict[str, float]:
        spent = {key: self._last[key] - first for key, first in self._first.items()}
        items = max(spent.pop("items", 0), 1)
        return {name: ms / items for name, ms in spent.items()}


def _cost(scenario: Scenario, state: Path, clocks: WorkerClocks, run: Report) -> Report:
    files = trace_files(state / topics.FOLDER)
    parts = clocks.ms_per_item()
    parts["control"] = control_ms_per_item(files, scenario.setup.station.records)
    sizes = {
        "journal": [state / FILE_NAME],
        "trace": files,
        "pictures": (state / kept.FOLDER).glob("*"),
    }
    return {
        "items": run["fed"],
        "items_per_s": run["items_per_s"],
        "cpu_ms_per_item": round(sum(parts.values()), 3),
        "target": CPU_MS,
        "parts": {name: round(ms, 3) for name, ms in parts.items()},
        "bare_models_ms": round(sum(run["bare_model_ms"].values()), 3),
        "whole_controller_ms": run["cpu_ms_per_item"],
        "bytes_per_item": {
            name: sum(path.stat().st_size for path in paths) // run["fed"]
            for name, paths in sizes.items()
        },
        "lost": run["lost"],
        # An item with no readings costs less, so a run that limped proves nothing.
        "met": sum(parts.values()) < CPU_MS and run["clean"] and not any(run["lost"].values()),
    }


def _replay(state: Path) -> Report:
    took_s, text = _run("replay", *trace_files(state / topics.FOLDER), "--json")
    found = json.loads(text)
    return {
        **{key: found[key] for key in ("items", "changed", "traced_s", "times_real_time")},
        "command_s": round(took_s, 2),
        "target": TIMES_REAL_TIME,
        "met": found["times_real_time"] >= TIMES_REAL_TIME and not found["changed"],
    }


def _report_commands(state: Path, item: int) -> dict[str, list[object]]:
    report: list[object] = ["report", "--state", state]
    return {
        "lot as JSON": [*report, "--lot", LARGEST_LOT, "--json"],
        "lot as HTML": [*report, "--lot", LARGEST_LOT, "--html", state / "lot.html"],
        "item": [*report, "--item", item],
    }


def _beside(run: RealtimeRun, commands: list[list[object]]) -> tuple[Report, int]:
    """Also gives how many of the commands ran."""
    feeding, fed = threading.Event(), threading.Event()

    def repeat() -> int:
        feeding.wait()
        turns, count = cycle(commands), 0
        while not fed.is_set():
            _run(*next(turns))
            count += 1
        return count

    def watch(run: RealtimeRun) -> None:
        feeding.set()
        if run.world.finished:
            fed.set()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            report = run.run(watch)
        finally:
            fed.set()
            feeding.set()
    return report, repeating.result()


def sorting_of(run: Report) -> dict[str, Any]:
    return {
        **{key: run[key] for key in ("fed", *COUNTS, "clean", "reasons", "latency_ms")},
        "missed_deadlines": missed_deadlines(run),
    }


def _run(*arguments: object) -> tuple[float, str]:
    """A whole command of ours: how long it took, and what it printed."""
    command, began = [sys.executable, "-P", "-m", "sorter", *map(str, arguments)], time.monotonic()
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if not done.stdout:
        raise BadInputError(f"`sorter {arguments[0]}` failed: {done.stderr.strip()[-2000:]}")
    return time.monotonic() - began, done.stdout
