"""Suits a line to `--plc` and `--rate`, so that a run tests the link and the PLC alone."""

import math
from collections.abc import Iterator
from typing import Any

from sorter.config.budget import TAG_TO_COMMIT_CYCLES
from sorter.config.camera import Camera
from sorter.config.geometry import line_of
from sorter.config.jet_limits import earliest_jet_mm
from sorter.config.limits import of_time, slips
from sorter.config.link_timing import cycle_ns
from sorter.config.station import StationFile
from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, Slip, mistake
from sorter.core.line import MAX_IN_FLIGHT
from sorter.core.units import SECOND

CPUS = {"s7-200": "224XP", "s7-200-smart": "ST40"}  # where the station file names none such
LEAST_PITCH_MM = 31.25  # 64 items/s at 2 m/s
SHARES = 0.55, 0.6  # of the pitch, for the shortest and the longest item
BEND_MM = 0.3
MODEL_MS = 3.0


def with_cpu(station: StationFile, name: str | None, faults: frozenset[str]) -> StationFile:
    plc, update = station.plc, dict[str, Any]()
    if name is not None and name not in CPUS:
        raise BadInputError(mistake("simulate", "--plc", name, one_of(CPUS)))
    if name and plc.program == "soft":
        raise BadInputError(mistake("simulate", "--plc", name, "this line has a soft PLC"))
    if name == "s7-200" and not plc.serial:
        raise BadInputError(mistake("simulate", "--plc", name, "a classic CPU has no Modbus TCP"))
    wanted = name or ("s7-200" if plc.program == "mailbox" and not plc.model else None)
    if wanted and not (plc.model and plc.model.smart == wanted.endswith("smart")):
        update = {"cpu": CPUS[wanted if plc.serial else "s7-200-smart"], "reply_us_per_byte": 0.0}
    if "slow-plc" in faults:
        update["time_factor"] = 2 * plc.time_factor
    return station.model_copy(update={"plc": plc.model_copy(update=update)})


def fit(station: StationFile, movable: bool) -> tuple[StationFile, dict[str, float]]:
    """The line, and the keys changed. Only a preset's commit point and jets are ever moved."""
    fitted = station
    if math.isinf(cycle_ns(station)):
        return station, {}
    if not all(map(of_time, _slips(station))):
        fitted = _resized(station)
    if movable and any(_slips(fitted)):
        fitted = _lengthened(fitted)
    if any(key == "plc.slots" for key, _, _ in _slips(fitted)):
        plc = fitted.plc.model_copy(update={"slots": MAX_IN_FLIGHT})
        fitted = fitted.model_copy(update={"plc": plc})
    if movable and any(_slips(fitted)):
        why = (
            f"a link cycle would take {cycle_ns(fitted) / 1e6:.0f} ms on this CPU; try a lower one"
        )
        raise BadInputError(mistake("simulate", "--rate", station.items.rate_per_s, why))
    before, after = dict(_numbers(station.model_dump())), dict(_numbers(fitted.model_dump()))
    return fitted, {key: value for key, value in after.items() if value != before[key]}


def only_too_slow(station: StationFile) -> Slip | None:
    """The first of `check`'s refusals, if all are for the time that the link and the PLC take."""
    found = _slips(station)
    return found[0] if found and all(map(of_time, found)) else None


def _slips(station: StationFile) -> list[Slip]:
    return list(slips(station, dict.fromkeys(station.stations, MODEL_MS)))


def _resized(station: StationFile) -> StationFile:
    """Items that fit the pitch, an exact eye, sharp jets, quick devices, and a steady belt."""
    data, belt, per_lane = (
        station.model_dump(),
        station.belt,
        station.items.rate_per_s / station.lanes,
    )
    speed = max(belt.speed_m_s, round(per_lane * LEAST_PITCH_MM / 1000, 3))
    pitch_mm = 1000 * speed / per_lane
    bend_limit = 8 * BEND_MM / (cycle_ns(station) / SECOND) ** 2 / 1000
    data["belt"] |= {
        "speed_m_s": speed,
        "max_speed_m_s": round(belt.max_speed_m_s + speed - belt.speed_m_s, 3),
        "max_acceleration_m_s2": min(belt.max_acceleration_m_s2, float(f"{bend_limit:.2g}")),
        "slip_percent": min(belt.slip_percent, 0.01),
    }
    for key, share in zip(("min_length_mm", "max_length_mm"), SHARES, strict=True):
        data["items"][key] = min(data["items"][key], round(share * pitch_mm, 1))
    data["eye"]["tolerance_mm"] = min(station.eye.tolerance_mm, 0.25)
    for exit_ in data["exits"]:
        exit_ |= {"width_mm": min(exit_["width_mm"], 8.0), "pulse_ms": min(exit_["pulse_ms"], 4)}
    for each in data["spectrometers"] + data["line_cameras"]:
        each |= {"spot_mm": 1.0, "integration_ms": 0.3, "readings_per_s": 1000.0}
    for each, camera in zip(data["cameras"], station.cameras, strict=True):
        each["frames_per_s"] = _frames_per_s(camera, per_lane * station.lanes)
    return _rebuilt(station, data)


def _frames_per_s(camera: Camera, rate: float) -> float:
    """Two items can come much closer together than the mean."""
    return max(camera.frames_per_s, 2 * rate) if camera.triggered else camera.frames_per_s


def _rebuilt(station: StationFile, data: dict[str, Any]) -> StationFile:
    """Unchecked, as a doubled time factor may lie beyond what a station file can state."""
    factor, data["plc"]["time_factor"] = station.plc.time_factor, 1.0
    built = StationFile.model_validate(data)
    return built.model_copy(update={"plc": built.plc.model_copy(update={"time_factor": factor})})


def _lengthened(station: StationFile) -> StationFile:
    line, data = line_of(station), station.model_dump()
    last_mm = max([s.offset_mm + s.extent_mm for s in line.stations], default=0.0)
    needed_mm = (
        last_mm + line.follower_known_mm() + line.travel_mm(TAG_TO_COMMIT_CYCLES * line.cycle_ns)
    )
    data["plc"]["commit_mm"] = max(line.commit_mm, math.ceil(needed_mm / 50) * 50.0)
    data["plc"]["heartbeat_ms"] = max(line.heartbeat_ms, math.ceil(line.cycle_ns / 1e8) * 400)
    line = line_of(_rebuilt(station, data))
    short_mm = max(earliest_jet_mm(line, jet) - jet.offset_mm for jet in line.jets)
    for exit_ in data["exits"]:
        exit_["offset_mm"] += max(math.ceil(short_mm / 50) * 50, 0)
    return _rebuilt(station, data)


def _numbers(data: Any, key: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _numbers(value, f"{key}.{name}".lstrip("."))
    elif isinstance(data, list):
        for number, value in enumerate(data, 1):
            yield from _numbers(value, f"{key}[{number}]")
    elif isinstance(data, int | float):
        yield key, data
