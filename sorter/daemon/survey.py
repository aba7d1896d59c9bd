"""What `sorter check` tells of a line."""

from dataclasses import asdict
from typing import Any

from sorter.config import budget, limits, plugins
from sorter.config.station import OTHER_CPU
from sorter.core.errors import BadInputError
from sorter.core.units import MS
from sorter.daemon.room import beyond_memory, memory_by_station
from sorter.daemon.setup import Setup
from sorter.inference.confinement import pc_bytes


def survey(setup: Setup) -> dict[str, Any]:
    report = _timing(setup)
    report["device_memory_mb"] = round(sum(memory_by_station(setup).values()) / 1e6)
    report["warnings"] += beyond_memory(setup, pc_bytes(), "this PC has")
    return report


def _timing(setup: Setup) -> dict[str, Any]:
    station, line, model_ms = setup.station, setup.line, setup.station_model_ms
    if station.bench:
        setup.require_possible()
        found = {"bench": station.bench.trigger, "model_ms": round(setup.item_ms, 2)}
        slow = station.bench.trigger == "timer" and setup.item_ms > 1000 * station.bench.every_s
        told = ["the models take longer than bench.every_s, so measurements will be lost"] * slow
        return {"line": station.name, "recipe": setup.plan.name, **found, "warnings": told}
    machine_rate = limits.highest_rate_per_s(station, model_ms)
    link_rate = None
    if station.plc.program == "sorter":
        link_rate = _down(limits.link_rate_per_s(station, model_ms), 10)
    try:
        setup.require_possible()
    except BadInputError as error:
        rates = {"its highest safe rate is": _down(machine_rate, 10)}
        rates["the link and the PLC alone carry"] = link_rate or 0
        hints = [f"{setup.path}: {words} {rate} items/s" for words, rate in rates.items() if rate]
        too_fast = machine_rate < station.items.rate_per_s
        raise BadInputError(*error.mistakes, *hints * too_fast) from None
    stations = {}
    for name, ms in model_ms.items():
        own = budget.station_budget(line, station.stations[name], ms)
        figures = asdict(own) | {"spare_ms": own.spare_ms}
        stations[name] = {key: round(value, 2) for key, value in figures.items()}
    per_item_ms = setup.item_ms
    inference_rate = 1000 / per_item_ms if per_item_ms else None
    warnings = []
    if inference_rate and inference_rate < station.items.rate_per_s:
        warnings.append(
            f"the models carry {inference_rate:.1f} items/s on this PC; the rest of the "
            f"{station.items.rate_per_s:g} will take the fail-safe exit"
        )
    if 2 * line.min_length_mm <= line.max_length_mm + 2 * line.tracking_error_mm(0):
        warnings.append(
            f"two touching {line.min_length_mm:g} mm items are no longer than one of "
            f"{line.max_length_mm:g} mm, so they are one item unless a camera sees a gap"
        )
    for camera in station.cameras:
        strip = camera.across_mm / max(len(d.lanes) for d in camera.served(line.lanes).values())
        if strip < line.max_length_mm:
            warnings.append(
                f"{camera.name} sees {strip:.0f} mm across a lane, so it cuts off any wider item"
            )
    if station.plc.model:
        try:
            plugins.load("programs", "s7-200")(setup.path, station)
        except BadInputError as error:
            warnings += [f"the shipped PLC program does not fit: {why}" for why in error.mistakes]
    jets = () if station.plc.program == "mailbox" else line.jets
    if not jets:
        warnings.append(
            "with a mailbox the plant's program tracks the items and times the jets: the journal "
            "says what was sent, not what happened, and the belt must keep its speed"
        )
    return {
        "line": station.name,
        "recipe": setup.plan.name,
        "max_speed_m_s": station.belt.max_speed_m_s,
        "rate_per_s": station.items.rate_per_s,
        "link_cycle_ms": round(line.cycle_ns / MS, 1),
        "stations": stations,
        "plc": _plc(setup),
        "jet_uncertainty_mm": {jet.name: round(line.aim_error_mm(jet), 2) for jet in jets},
        "smallest_gap_mm": round(budget.smallest_gap_mm(line), 1),
        "inference_capacity_per_s": inference_rate and round(inference_rate, 1),
        "highest_speed_m_s": _down(limits.highest_speed_m_s(station, model_ms), 100),
        "highest_rate_per_s": _down(min(machine_rate, inference_rate or machine_rate), 10),
        "link_rate_per_s": link_rate,
        "warnings": warnings,
    }


def _plc(setup: Setup) -> dict[str, Any]:
    station, line = setup.station, setup.line
    found: dict[str, Any] = {"program": station.plc.program}
    if station.plc.program == "sorter":
        return found | {"cpu": station.plc.cpu, "longest_scan_ms": round(line.timing.scan_ms, 1)}
    found["jitter_ms"] = round(line.timing.tick_ms, 1)
    found["jitter_mm"] = round(line.travel_mm(line.timing.tick_ms * MS), 1)
    if station.soft_plc:
        plc = station.plc.model_copy(update={"program": "sorter", "cpu": OTHER_CPU})
        timed = station.model_copy(update={"plc": plc, "soft_plc": None})
        speed = limits.highest_speed_m_s(timed, setup.station_model_ms)
        found["highest_speed_with_a_plc_m_s"] = _down(speed, 100)
    return found


def _down(limit: float, steps: int) -> float:
    return int(limit * steps) / steps
