"""Refuses a line that cannot keep the promise, with the arithmetic, and finds its limits."""

import math
from collections.abc import Callable, Iterator, Mapping

from sorter.config.budget import StationBudget, smallest_gap_mm, station_budget, with_rate
from sorter.config.geometry import line_of
from sorter.config.link_timing import cycle_ns, words_per_item
from sorter.config.station import Camera, Spectrometer, StationFile
from sorter.core.errors import Slip, mistake
from sorter.core.line import Line
from sorter.core.units import MS
from sorter.core.wire import MAX_TICKS


def impossibilities(path: object, file: StationFile, model_ms: Mapping[str, float]) -> list[str]:
    """`model_ms` holds each station that the recipe uses, with the time of its models."""
    return [mistake(path, *slip) for slip in _slips(file, model_ms)]


def highest_speed_m_s(file: StationFile, model_ms: Mapping[str, float]) -> float:
    """With the file's spacing of items kept."""

    def at(speed: float) -> StationFile:
        scale = speed / file.belt.max_speed_m_s
        speeds = {"max_speed_m_s": speed, "speed_m_s": file.belt.speed_m_s * scale}
        belt = file.belt.model_copy(update=speeds)
        return with_rate(file.model_copy(update={"belt": belt}), file.items.rate_per_s * scale)

    return _highest(lambda speed: not any(_slips(at(speed), model_ms)), 10.0)


def highest_rate_per_s(file: StationFile, model_ms: Mapping[str, float]) -> float:
    return _highest(lambda rate: not any(_slips(with_rate(file, rate), model_ms)), 10_000.0)


def _highest(works: Callable[[float], bool], ceiling: float) -> float:
    low, high = 0.0, ceiling
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if works(middle) else (low, middle)
    return low


def _slips(file: StationFile, model_ms: Mapping[str, float]) -> Iterator[Slip]:
    if math.isinf(cycle_ns(file)):
        yield _link_overrun(file)
        return
    line = line_of(file)
    yield from _rates(file, line)
    yield from _plc(file, line)
    yield from _jets(file, line)
    for key, sensor in file.sensors.items():
        if sensor.name in model_ms:
            yield from _station(key, file, line, sensor, model_ms[sensor.name])


def _link_overrun(file: StationFile) -> Slip:
    rate, words = file.items.rate_per_s, sum(words_per_item(file.lanes))
    most = _highest(lambda rate: cycle_ns(with_rate(file, rate)) < math.inf, rate)
    settings = f"{file.plc.baud} baud" if file.plc.serial else f"a {file.plc.poll_ms} ms poll"
    return "items.rate_per_s", rate, (
        f"the link cannot carry it: {rate:g} items/s x {words} registers = {rate * words:g} "
        f"registers/s, but {settings} and {file.plc.reply_us_per_byte:g} us a byte in the PLC "
        f"carry {most * words:.0f}, or {most:.1f} items/s"
    )  # fmt: skip


def _rates(file: StationFile, line: Line) -> Iterator[Slip]:
    rate, speed = file.items.rate_per_s, file.belt.speed_m_s * 1000
    length, gap = (line.min_length_mm + line.max_length_mm) / 2, smallest_gap_mm(line)
    if rate / line.lanes * (length + gap) > speed:
        yield "items.rate_per_s", rate, (
            f"the belt cannot carry it: {line.lanes} x {speed:g} mm/s / ({length:g} mm mean item + "
            f"{gap:.1f} mm smallest gap) = {line.lanes * speed / (length + gap):.1f} items/s"
        )  # fmt: skip
    usual = rate / line.lanes * line.clear_mm / speed
    most = math.ceil(min(1.5 * usual + 4, line.clear_mm / (line.min_length_mm + gap) + 2))
    if most > line.slots:
        yield "plc.slots", line.slots, (
            f"must hold the items in one lane: {rate / line.lanes:g} items/s x "
            f"{line.clear_mm:g} mm / {speed:g} mm/s = {usual:.0f}, and {most} in a burst"
        )  # fmt: skip


def _plc(file: StationFile, line: Line) -> Iterator[Slip]:
    reach = max(line.clear_mm, line.commit_mm) + line.max_length_mm
    reach = max(reach, line.travel_mm(100 * MS), line.merge_gap_mm)
    if reach * line.ticks_per_mm > MAX_TICKS:
        yield "belt.ticks_per_mm", line.ticks_per_mm, (
            f"{reach:g} mm of line would be {reach * line.ticks_per_mm:.0f} ticks, and the PLC "
            f"holds {MAX_TICKS}: at most {MAX_TICKS / reach:.2f}"
        )  # fmt: skip
    if line.min_length_mm * line.ticks_per_mm < line.ignore_ticks + 1:
        yield "belt.ticks_per_mm", line.ticks_per_mm, (
            f"too coarse to tell dust from an item: {line.min_length_mm:g} mm is "
            f"{line.min_length_mm * line.ticks_per_mm:.1f} ticks, under {line.ignore_ticks + 1}"
        )  # fmt: skip
    link_mm = line.travel_mm(line.verdict_ns + line.cycle_ns)
    needed = line.max_length_mm + line.follower_known_mm() + link_mm
    if line.commit_mm < needed:
        yield "plc.commit_mm", line.commit_mm, (
            f"must lie where the follower is known: {line.max_length_mm:g} mm item + "
            f"{line.follower_known_mm():.0f} mm follower + {link_mm:.0f} mm for three link cycles "
            f"of {line.cycle_ns / MS:.0f} ms at {file.items.rate_per_s:g} items/s = {needed:.0f} mm"
        )  # fmt: skip
    if line.heartbeat_ms < 4 * line.cycle_ns / MS:
        yield "plc.heartbeat_ms", line.heartbeat_ms, (
            f"must span four link cycles: 4 x {line.cycle_ns / MS:.0f} ms"
        )  # fmt: skip


def _jets(file: StationFile, line: Line) -> Iterator[Slip]:
    per_lane = file.items.rate_per_s / line.lanes
    for number, (exit_, jet) in enumerate(zip(file.exits, line.jets, strict=True), 1):
        key = f"exits[{number}]"
        early_ms = jet.lead_ms + jet.pulse_ms / 2 + file.plc.scan_ms
        earliest = line.commit_mm + line.travel_mm(early_ms * MS)
        if jet.offset_mm < earliest:
            yield f"{key}.offset_mm", jet.offset_mm, (
                f"the jet must follow the commit point: {line.commit_mm:g} mm + "
                f"{line.max_speed / 1000:g} m/s x ({jet.lead_ms} ms lead + {jet.pulse_ms / 2:g} ms "
                f"half pulse + {file.plc.scan_ms:g} ms scan) = at least {earliest:.0f} mm"
            )  # fmt: skip
        for other in line.jets[: number - 1]:
            if abs(jet.offset_mm - other.offset_mm) < (jet.width_mm + other.width_mm) / 2:
                yield f"{key}.offset_mm", jet.offset_mm, (
                    f"its air overlaps that of {other.name!r} at {other.offset_mm:g} mm: they must "
                    f"be ({jet.width_mm:g} + {other.width_mm:g}) / 2 mm apart"
                )  # fmt: skip
        following = line.max_length_mm * jet.pulse_percent / 100 / file.belt.speed_m_s
        pulse = min(max(jet.pulse_ms, following), jet.max_on_ms)
        if per_lane * (pulse + exit_.recovery_ms) > 1000:
            yield f"{key}.pulse_ms", jet.pulse_ms, (
                f"the valve cannot carry {per_lane:g} items/s: 1000 / ({pulse:.0f} ms pulse + "
                f"{exit_.recovery_ms} ms recovery) = {1000 / (pulse + exit_.recovery_ms):.1f}/s"
            )  # fmt: skip
        error = line.tracking_error_mm(jet.offset_mm) + line.ramp_error_mm(jet)
        covered = (jet.width_mm + line.min_speed * jet.pulse_ms / 1000) / 2
        if error > covered:
            yield f"{key}.width_mm", jet.width_mm, (
                f"the position is too uncertain to hit an item: {_error_terms(line, jet.offset_mm)}"
                f" + {line.ramp_error_mm(jet):.1f} mm on a ramp = {error:.1f} mm, but the air "
                f"reaches {covered:.1f} mm each way at the lowest speed"
            )  # fmt: skip


def _station(
    key: str, file: StationFile, line: Line, sensor: Camera | Spectrometer, model_ms: float
) -> Iterator[Slip]:
    budget = station_budget(line, sensor, model_ms)
    per_ms, doubt = line.max_speed / 1000, budget.uncertainty_mm
    edge = sensor.edge_tolerance_mm if isinstance(sensor, Camera) else 0.0
    if doubt + edge + per_ms * sensor.exposure_ms / 2 * bool(edge) >= line.min_length_mm / 2:
        timing = doubt - line.tracking_error_mm(sensor.offset_mm)
        yield f"{key}.offset_mm", sensor.offset_mm, (
            f"the position there is too uncertain to tell neighbours apart: "
            f"{_error_terms(line, sensor.offset_mm)} + {timing:.1f} mm timing + {edge:g} mm edge = "
            f"{doubt + edge:.1f} mm, and with any blur it must be under half of the smallest "
            f"item's {line.min_length_mm:g} mm"
        )  # fmt: skip
    elif isinstance(sensor, Camera):
        yield from _camera(key, file, line, sensor, budget)
    elif not budget.readings_on_smallest:
        yield f"{key}.readings_per_s", sensor.readings_per_s, (
            f"no whole spectrum is sure to lie on the smallest item: ({line.min_length_mm:g} mm - "
            f"{sensor.spot_mm:g} mm spot - 2 x {doubt:.1f} mm uncertainty) / {per_ms:g} m/s = "
            f"{budget.usable_mm / per_ms:.1f} ms, but that takes {sensor.period_ms:.1f} ms between "
            f"readings + {sensor.exposure_ms:g} ms integration"
        )  # fmt: skip
    if budget.spare_ms < 0:
        yield "plc.commit_mm", line.commit_mm, (
            f"leaves {budget.available_ms:.0f} ms after station {sensor.name!r} at {per_ms:g} m/s, "
            f"but a verdict takes {budget.device_ms:g} ms device + {budget.model_ms:.1f} ms models "
            f"+ {budget.link_ms:.0f} ms for four link cycles at {file.items.rate_per_s:g} items/s: "
            f"at least {line.commit_mm - budget.spare_ms * per_ms:.0f} mm"
        )  # fmt: skip


def _camera(
    key: str, file: StationFile, line: Line, camera: Camera, budget: StationBudget
) -> Iterator[Slip]:
    per_ms, doubt = line.max_speed / 1000, budget.uncertainty_mm
    if not budget.readings_on_smallest:
        wait_ms = camera.exposure_ms + camera.period_ms * (camera.trigger == "free")
        yield f"{key}.mm_per_px", camera.mm_per_px, (
            f"no frame is sure to hold a whole item: {camera.extent_mm:.0f} mm view - "
            f"{line.max_length_mm:g} mm item - 2 x {doubt:.1f} mm uncertainty = "
            f"{budget.usable_mm:.1f} mm, but the belt moves {per_ms * wait_ms:.1f} mm in the "
            f"{wait_ms:.1f} ms that a frame takes"
        )  # fmt: skip
    elif camera.trigger == "eye":
        half = camera.extent_mm / 2 - doubt
        low, high = line.max_length_mm - half, half - per_ms * camera.exposure_ms
        if not low <= camera.trigger_mm <= high:
            yield f"{key}.trigger_mm", camera.trigger_mm, (
                f"a {line.max_length_mm:g} mm item is wholly in the {camera.extent_mm:.0f} mm view "
                f"only from {low:.0f} to {high:.0f} mm"
            )  # fmt: skip
        lanes = max(len(device.lanes) for device in camera.served(line.lanes).values())
        triggers = file.items.rate_per_s * lanes / line.lanes
        if triggers > camera.frames_per_s:
            yield f"{key}.frames_per_s", camera.frames_per_s, (
                f"must be at least the {triggers:g} items/s that trigger it"
            )  # fmt: skip


def _error_terms(line: Line, offset_mm: float) -> str:
    return (
        f"{line.eye_tolerance_mm:g} mm eye + {1 / line.ticks_per_mm:.1f} mm tick + "
        f"{line.slip * offset_mm:.1f} mm slip"
    )
