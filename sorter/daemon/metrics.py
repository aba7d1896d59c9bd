"""Makes Prometheus's metrics of a daemon's answers. The control process does none of this."""

import contextlib
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, chain, product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import psutil
from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from sorter.core.alarms import ALARMS, Alarm
from sorter.core.modes import MODES, Mode
from sorter.core.reasons import Reason
from sorter.core.units import SECOND
from sorter.daemon.meters import LATENCY_EDGES_MS, MARGIN_EDGES_MS, Histogram, Metered
from sorter.daemon.metric_table import METRICS
from sorter.records.reports.counts import FATES, fate
from sorter.records.valves import MISSES, wear_of

EFFECTS = {alarm: "stops" if row.stops_feeder else "warns" for alarm, row in ALARMS.items()}

Answer = dict[str, Any]
# Each is a name from the table, the values of its labels, and its own value: None for no series.
Samples = Iterator[tuple[Any, ...]]


class Heard(NamedTuple):
    status: Answer
    layout: Answer
    metered: Metered


def hear(ask: Callable[[str], Answer]) -> Heard:
    return Heard(ask("status"), ask("layout"), msgspec.convert(ask("meters"), Metered))


def exposition(line: str, state: Path, heard: Heard | None) -> bytes:
    """With nothing `heard`, only what this process can see for itself."""
    parts = (_line, _items, _valves, _alarms, _devices, _records, _measured) if heard else ()
    found = [part(heard) for part in parts if heard]
    return generate_latest(_Scrape(line, chain([("up", bool(heard))], *found, _host(state, heard))))


@dataclass(eq=False)
class _Scrape(Collector):
    line: str
    samples: Samples

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(f"sorter_{name.removesuffix('_total')}", row.meaning, row.kind)
            for name, row in METRICS.items()
        }
        for name, *given, value in self.samples:
            named = zip(METRICS[name].labels.split(), map(str, given), strict=True)
            labels, add = dict(named, line=self.line), families[name].add_sample
            if METRICS[name].kind == "histogram":
                for suffix, more, number in _buckets(*value):
                    add(f"sorter_{name}_{suffix}", labels | more, number)
            elif value is not None:
                add(f"sorter_{name}", labels, float(value))
        return [family for family in families.values() if family.samples]


def _buckets(edges_ms: tuple[float, ...], histogram: Histogram) -> Samples:
    edges = *(ms / 1000 for ms in edges_ms), float("inf")
    for edge, count in zip(edges, accumulate(histogram.counts), strict=True):
        yield "bucket", {"le": floatToGoString(edge)}, count  # type: ignore[no-untyped-call]
    yield "count", {}, sum(histogram.counts)
    yield "sum", {}, histogram.sum_ms / 1000


def _is_tracked(layout: Answer) -> bool:
    """Whether a PLC tells of its belt and of each blast."""
    return layout["tracking"] not in ("bench", "mailbox")


def _line(heard: Heard) -> Samples:
    status, layout, _ = heard
    yield "info", layout["tracking"], str(layout["simulated"]).lower(), 1
    yield "start_time_seconds", status["run"] / SECOND
    yield from (("mode", mode, mode == status["mode"]) for mode in Mode)
    yield "feeder_permit", MODES[Mode(status["mode"])].permit
    yield "recipe_info", status["recipe"]["name"], status["recipe"]["id"], 1
    unheard = any(each["alarm"] == Alarm.LINK_LOST for each in status["alarms"])
    if _is_tracked(layout) and not unheard:
        yield "belt_speed_meters_per_second", status["speed_m_s"]
    yield "items_in_flight", status["in_flight"]
    yield from (("input_value", *each) for each in status["process"].items())
    if mqtt := status["mqtt"]:
        yield "mqtt_connected", mqtt["connected"]
        yield from (("mqtt_sent_total", mqtt["sent"]), ("mqtt_skipped_total", mqtt["skipped"]))


def _items(heard: Heard) -> Samples:
    status, layout, metered = heard
    lanes = range(1, layout["lanes"] + 1)
    fates, rejects = _zeros(product(lanes, FATES)), _zeros(lanes)
    exits, reasons = _zeros(layout["exits"]), _zeros(Reason)
    for ending, count in metered.endings:
        fates[ending.lane, fate(ending)] += count
        rejects[ending.lane] += count * ending.reject
        exits[ending.went] += count
        reasons[ending.reason] += count
    del exits[None], reasons[None]
    yield from (("items_total", *key, count) for key, count in fates.items())
    yield from (("exit_items_total", *each) for each in exits.items())
    yield from (("grade_items_total", *each) for each in metered.grades.items())
    yield from (("reason_items_total", *each) for each in reasons.items())
    yield from (("reject_items_total", *each) for each in rejects.items())
    for station, latency in metered.latency.items():
        yield "latency_seconds", station, (LATENCY_EDGES_MS, latency)
    yield "margin_seconds", (MARGIN_EDGES_MS, metered.margin)
    if latest := status["latest"]:
        yield "last_item_time_seconds", datetime.fromisoformat(latest["time"]).timestamp()


def _zeros(keys: Any) -> Counter[Any]:
    return Counter(dict.fromkeys(keys, 0))


def _valves(heard: Heard) -> Samples:
    _, layout, metered = heard
    wear = Counter[Any]()
    for ending, count in metered.endings:
        exit_, kinds = wear_of(ending)
        wear.update({(ending.lane, exit_, kind): count for kind in kinds})
    jets = [jet["name"] for jet in layout["jets"] if layout["tracking"] != "bench"]
    for lane, jet in product(range(1, layout["lanes"] + 1), jets):
        yield "valve_cycles_total", lane, jet, wear[lane, jet, "cycles"]
        for miss in MISSES if _is_tracked(layout) else ():
            if miss is not Reason.UNCONFIRMED or jet in layout["confirming_eyes"]:
                yield "valve_misses_total", lane, jet, miss, wear[lane, jet, miss]


def _alarms(heard: Heard) -> Samples:
    standing = {(alarm, ""): 0 for alarm in Alarm}
    standing |= {(Alarm(each["alarm"]), each["subject"]): 1 for each in heard.status["alarms"]}
    for (alarm, subject), stands in standing.items():
        yield "alarm_standing", alarm, EFFECTS[alarm], subject, stands
    for alarm, count in heard.metered.raised.items():
        yield "alarms_raised_total", alarm, EFFECTS[alarm], count


def _devices(heard: Heard) -> Samples:
    for name, device in heard.status["devices"].items():
        yield "device_up", name, device["up"]
        yield "device_restarts_total", name, device["restarts"]
        if references := device["references"]:
            yield "reference_ok", name, not references["problem"]
            for shade, limit in ("dark", "max_dark_age_s"), ("white", "max_age_s"):
                yield "reference_due", name, shade, shade in references["due"]
                yield "reference_max_age_seconds", name, shade, references[limit]
                if (taken_s := references[f"{shade}_s"]) is not None:
                    yield "reference_age_seconds", name, shade, round(time.time() - taken_s, 1)


def _records(heard: Heard) -> Samples:
    yield "records_waiting", heard.status["waiting_records"]
    yield "records_dropped_total", heard.status["dropped_records"]
    for what in "events", "readings":
        yield "trace_lost_total", what, heard.status[f"lost_{what}"]


def _measured(heard: Heard) -> Samples:
    """On a belt, one item in hundreds would say nothing."""
    latest = heard.layout["tracking"] == "bench" and heard.status["latest"]
    for name, output in latest["outputs"].items() if latest else ():
        if output.get("unknown"):  # its numbers mean nothing
            continue
        yield "measured_value", name, latest["units"].get(name, ""), output.get("value")
        if "label" in output:
            yield "measured_class_info", name, output["label"], 1
        for part, percent in output.get("shares", {}).items():
            yield "measured_share_ratio", name, part, percent / 100


def _host(state: Path, heard: Heard | None) -> Samples:
    with contextlib.suppress(OSError):  # no daemon has made the folder yet
        size, _, free = shutil.disk_usage(state)
        yield from (("disk_free_bytes", free), ("disk_size_bytes", size))
    pids = {"screen": os.getpid()}
    if heard:
        pids |= heard.status["processes"] | {"control": heard.metered.pid}
        pids |= {name: part["pid"] for name in ("shadow", "mqtt") if (part := heard.status[name])}
    # Devices may share a process, which then goes by the first one's name.
    for pid, name in {pid: name for name, pid in reversed(pids.items()) if pid}.items():
        with contextlib.suppress(psutil.Error):  # it has just ended
            # Not the proportional size: reading that walks, and locks, the process's memory map.
            memory, times = (process := psutil.Process(pid)).memory_info(), process.cpu_times()
            yield "process_resident_memory_bytes", name, memory.rss
            yield "process_cpu_seconds_total", name, times.user + times.system
