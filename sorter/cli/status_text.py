"""A line's status in words. Alarms come first, as a small terminal cuts off the end."""

import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from sorter.core.alarms import ALARMS
from sorter.core.modes import MODES
from sorter.core.units import SECOND
from sorter.records.reports.document import visible

INDENT = 9
MOST_REASONS = MOST_DEVICES = 4
SPANS = ("days", 86_400), ("h", 3600), ("min", 60)

Answer = dict[str, Any]


def picture(status: Answer, layout: Answer) -> list[str]:
    if not status["mode"]:
        return [one_line(status)]
    name, mode = status["line"] + " (simulated)" * layout["simulated"], status["mode"]
    lines = [f"{name}: {mode}" + f". {MODES[mode].meaning}" * (mode != "sorting")]
    for label, texts in _rows(status, layout):
        lines += [f"{label * (not n):{INDENT}}{text}" for n, text in enumerate(texts)]
    return [*map(visible, lines)]


def one_line(status: Answer) -> str:
    if not status["mode"]:
        return visible(status["error"])
    parts = [f"{status['line']}: {status['mode']}", f"{status['items_per_s']:.1f} items/s"]
    parts.append(f"{status['items']:,} items")
    if status["spare_ms"] and status["items_per_s"]:
        parts.append(f"margin {status['spare_ms']['least']:,.0f} ms")
    if status["lot"]:
        parts.append(f"lot {status['lot']['name']}")
    if status["alarms"]:
        parts.append(f"alarms: {', '.join(map(_named, status['alarms']))}")
    return visible("  ".join(parts))


def said(output: Answer, unit: str) -> str:
    """A model's answer."""
    if shares := output.get("shares"):
        words = ", ".join(f"{name} {share:.0f}%" for name, share in shares.items())
    elif output.get("value") is None:
        words = f"{output['label']} ({output.get('confidence', 1):.0%} sure)"
    else:
        words = f"{output['value']:.4g} {unit}".strip()
    return f"unfamiliar; nearest is {words}" if output.get("unknown") else words


def _rows(status: Answer, layout: Answer) -> Iterator[tuple[str, Iterable[str]]]:
    for alarm in sorted(status["alarms"], key=lambda each: not each["stops_feeder"]):
        yield "alarm", _alarm(alarm)
    if passed := status["cleared_alarms"]:
        yield "earlier", [f"{', '.join(map(_named, passed))}: over, but not acknowledged"]
    lot, recipe = status["lot"], status["recipe"]
    kind = f" ({lot['kind']})" if lot and lot["kind"] != "product" else ""
    yield "lot", [f"{lot['name']}{kind}, for {_since(lot['started_ns'])}" if lot else "none"]
    yield "recipe", [f"{recipe['name']} ({recipe['id']})"]
    if layout["tracking"] == "bench":
        yield "latest", _latest(status["latest"])
    else:
        yield from _pace(status, layout)
    yield "exits", _exits(status, layout)
    reasons = sorted(status["reasons"].items(), key=lambda each: -each[1])
    commonest = _few([f"{name} {count:,}" for name, count in reasons], MOST_REASONS)
    yield "reasons", [f"{text}, since the start" for text in commonest]
    inputs = status["process"].items()
    yield "inputs", [f"{name} {'unread' if v is None else format(v, '.4g')}" for name, v in inputs]
    yield "devices", _devices(status["devices"])
    lost = {"records": status["dropped_records"], "traced events": status["lost_events"]}
    lost["kept readings"] = status["lost_readings"]
    yield "lost", _few([f"{count:,} {what}" for what, count in lost.items() if count], len(lost))
    yield "MQTT", [_mqtt(status["mqtt"])]


def _named(alarm: Answer) -> str:
    return f"{alarm['alarm']} {alarm['subject']}".strip()


def _alarm(alarm: Answer) -> Iterator[str]:
    row, seen = ALARMS[alarm["alarm"]], alarm["acknowledged_by"]
    told = [_named(alarm), f"for {_since(alarm['since_ns'])}"]
    told += ["stops the feeder"] * row.stops_feeder + [f"acknowledged by {seen}"] * bool(seen)
    yield ", ".join(told)
    yield from (f"  {text}" for text in (row.cause, alarm["detail"], row.remedy) if text)


def _pace(status: Answer, layout: Answer) -> Iterator[tuple[str, list[str]]]:
    unheard = any(each["alarm"] == "link_lost" for each in status["alarms"])
    belt = f", belt at {status['speed_m_s']:.2f} m/s"
    known = layout["tracking"] != "mailbox" and not unheard
    yield "rate", [f"{status['items_per_s']:.1f} items/s{belt * known}"]
    if (ms := status["spare_ms"]) and status["items_per_s"]:
        yield "margin", [f"{ms['p50']:,.0f} ms to the deadline, {ms['least']:,.0f} ms at the least"]


def _latest(latest: Answer | None) -> Iterator[str]:
    if not latest:
        yield "nothing measured yet"
        return
    ago = _span(time.time() - datetime.fromisoformat(latest["time"]).timestamp())
    verdict = latest["grade"] or f"{latest['ordered']} ({latest['reason']})"
    yield ", ".join(filter(None, [latest["source"], f"{ago} ago: {verdict}"]))
    for name, output in latest["outputs"].items():
        yield f"  {name} {said(output, latest['units'].get(name, ''))}"


def _exits(status: Answer, layout: Answer) -> Iterator[str]:
    counts = status["lot_counts"] or status
    total, exits = counts["items"], dict.fromkeys(layout["exits"], 0) | counts["exits"]
    span = (
        "in this lot" if status["lot_counts"] else f"since the start, {_since(status['run'])} ago"
    )
    yield f"{total:,} items {span}"
    rows = [(n, name + " (fail-safe)" * (name == layout["failsafe"])) for name, n in exits.items()]
    for count, name in rows + [(counts["unknown"], "exit unknown")] * bool(counts["unknown"]):
        yield f"{count:{len(f'{total:,}')},} {count / max(total, 1):6.1%}  {name}"


def _devices(devices: dict[str, Answer]) -> Iterator[str]:
    plain = []
    for name, device in devices.items():
        told = ["up" if device["up"] else "DOWN"]
        if restarts := device["restarts"]:
            told.append(f"{restarts} restart{'s' * (restarts > 1)}")
        if references := device["references"]:
            taken = ((shade, references[f"{shade}_s"]) for shade in ("dark", "white"))
            told += [f"{shade} {_since(at_s * SECOND)} old" for shade, at_s in taken if at_s]
            told += filter(None, [references["problem"] or "renew soon" * bool(references["due"])])
        if told == ["up"]:
            plain.append(name)
        else:
            yield f"{name}: {', '.join(told)}"
    yield from (f"{names}: up" for names in _few(plain, MOST_DEVICES))


def _mqtt(mqtt: Answer | None) -> str:
    if not mqtt:
        return "off"
    told = ["connected" if mqtt["connected"] else "NOT CONNECTED", mqtt["why"]]
    told += [f"{mqtt['sent']:,} sent", f"{mqtt['skipped']:,} items skipped" * bool(mqtt["skipped"])]
    return ", ".join(filter(None, told))


def _few(texts: list[str], most: int) -> list[str]:
    """One line, or none."""
    more = f" and {len(texts) - most} more" * (len(texts) > most)
    return [", ".join(texts[:most]) + more] * bool(texts)


def _since(time_ns: int) -> str:
    return _span(time.time() - time_ns / SECOND)


def _span(seconds: float) -> str:
    unit, length = next(((u, s) for u, s in SPANS if seconds >= 2 * s), ("s", 1))
    return f"{max(seconds, 0) // length:.0f} {unit}"
