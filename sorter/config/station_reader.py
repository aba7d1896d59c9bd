"""Reads a station file, and checks that its keys agree with each other."""

import os
from collections.abc import Iterator
from pathlib import Path

from sorter.config import bench, plugins
from sorter.config.camera import Camera
from sorter.config.mqtt import inline_secrets
from sorter.config.recipe import read_recipe
from sorter.config.spectrometer import LineCamera, Spectrometer
from sorter.config.station import FAILSAFE_RISK, FORMAT, StationFile
from sorter.config.toml_file import one_of, parse_toml, printable, repeated, validated
from sorter.config.wiring import wiring_slips
from sorter.core.errors import BadInputError, Slip, mistake
from sorter.core.formats import group_px
from sorter.core.health import INFERENCE, JOURNAL, RECORDER, SHADOW
from sorter.core.line import BELT_END_NAME


def read_station(path: Path) -> StationFile:
    """If it has mistakes, those in the keys of its recipe are reported with them."""
    try:
        return _read(path)
    except BadInputError as error:
        mistakes = error.mistakes
    recipe = parse_toml(path).get("recipe")
    try:
        if isinstance(recipe, str) and printable(recipe) == recipe != "":
            read_recipe(path.parent / recipe)
    except BadInputError as error:
        mistakes += error.mistakes
    raise BadInputError(*mistakes)


def _read(path: Path) -> StationFile:
    data, slips = parse_toml(path), list[Slip]()
    if secrets := list(inline_secrets(data.get("mqtt"))):
        raise BadInputError(*(mistake(path, *slip) for slip in secrets))
    if "bench" in data:
        slips += bench.belt_slips(data)
        own = validated(path, {"bench": data["bench"]}, bench.BenchOnly, FORMAT).bench
        data = bench.completed({k: v for k, v in data.items() if k not in bench.BELT_TABLES}, own)
    station = validated(path, data, StationFile, FORMAT)
    slips += [*_ranges(station), *_sensors(path, station), *_exits(station)]
    slips += _process(path, station)
    slips += _bench(station, station.bench) if station.bench else wiring_slips(station)
    slips += station.mqtt.slips() if station.mqtt else ()
    if slips:
        raise BadInputError(*(mistake(path, *slip) for slip in slips))
    if station.mqtt:
        return station.model_copy(update={"mqtt": station.mqtt.beside(path.absolute().parent)})
    return station


def _ranges(station: StationFile) -> Iterator[Slip]:
    belt, items = station.belt, station.items
    if not belt.min_speed_m_s <= belt.speed_m_s <= belt.max_speed_m_s:
        bounds = f"min_speed_m_s ({belt.min_speed_m_s}) and max_speed_m_s ({belt.max_speed_m_s})"
        yield "belt.speed_m_s", belt.speed_m_s, f"must lie between {bounds}"
    if items.min_length_mm > items.max_length_mm:
        allowed = f"must be at most max_length_mm ({items.max_length_mm})"
        yield "items.min_length_mm", items.min_length_mm, allowed
    if station.eye.ignore_below_mm > items.min_length_mm / 2:
        allowed = f"must be at most half of items.min_length_mm ({items.min_length_mm})"
        yield "eye.ignore_below_mm", station.eye.ignore_below_mm, allowed


def _bench(station: StationFile, own: bench.Bench) -> Iterator[Slip]:
    if own.trigger == "file" and len(station.sensors) != 1:
        yield "bench.trigger", own.trigger, "needs exactly one station, the watched folder"
    if own.trigger == "switch" and own.switch_driver not in (eyes := plugins.installed("eyes")):
        yield "bench.switch_driver", own.switch_driver, one_of(eyes)
    for key, sensor in station.sensors.items():
        needs_ms = 2 * (sensor.period_ms + sensor.timing_tolerance_ms) + sensor.exposure_ms
        if own.trigger != "file" and own.lasts_ms < needs_ms:
            yield "bench.lasts_ms", own.lasts_ms, f"{key} needs {needs_ms:.0f} ms for a reading"


def _sensors(path: Path, station: StationFile) -> Iterator[Slip]:
    drivers = plugins.installed("devices")
    parts = INFERENCE, JOURNAL, RECORDER, SHADOW
    twice = repeated([*parts, *(each.name for each in station.sensors.values())])
    for key, sensor in station.sensors.items():
        if sensor.name in twice:
            allowed = f"must differ from every other station's, and from {', '.join(parts)}"
            yield f"{key}.name", sensor.name, allowed
        if sensor.driver not in drivers:
            yield f"{key}.driver", sensor.driver, one_of(drivers)
        served = [device.lanes for device in sensor.served(station.lanes).values()]
        if sorted(lane for lanes in served for lane in lanes) != [*range(1, station.lanes + 1)]:
            yield f"{key}.devices", served, f"must serve each of lanes 1 to {station.lanes} once"
        if isinstance(sensor, Spectrometer):
            if any(len(lanes) > 1 for lanes in served) and not isinstance(sensor, LineCamera):
                yield f"{key}.devices", served, "must list one spectrometer for each lane"
            if not 0 < sensor.range_nm[0] < sensor.range_nm[1]:
                yield f"{key}.range_nm", sensor.range_nm, "must be [shortest, longest]"
        else:
            yield from sensor.slips(key, path.parent)
            yield from () if station.bench else sensor.belt_slips(key)
        if isinstance(sensor, LineCamera) and not sensor.pixel_format.startswith("Mono"):
            yield f"{key}.pixel_format", sensor.pixel_format, "a line camera's must be Mono"
        if isinstance(sensor, Camera | LineCamera) and sensor.width_px % group_px(
            sensor.pixel_format
        ):
            allowed = f"must be a multiple of {group_px(sensor.pixel_format)} in this format"
            yield f"{key}.width_px", sensor.width_px, allowed
        if sensor.exposure_ms > sensor.period_ms:
            name = "integration_ms" if isinstance(sensor, Spectrometer) else "exposure_ms"
            allowed = f"must be at most the {sensor.period_ms:.3g} ms between readings"
            yield f"{key}.{name}", sensor.exposure_ms, allowed


def _process(path: Path, station: StationFile) -> Iterator[Slip]:
    twice, plc = repeated([each.name for each in station.process]), station.plc
    for number, entry in enumerate(station.process, 1):
        key, port = f"process[{number}]", entry.options.get("port")
        if entry.name in twice:
            yield f"{key}.name", entry.name, "must differ from every other process input's"
        yield from (slips := list(entry.slips(key, path.parent)))
        named = isinstance(port, str) and plc.serial and not slips
        if named and plc.port and os.path.realpath(str(port)) == os.path.realpath(plc.port):
            yield f"{key}.options.port", port, "is the PLC's link, which cannot be shared"


def _exits(station: StationFile) -> Iterator[Slip]:
    twice = repeated(station.exit_names)
    for number, exit_ in enumerate(station.exits, 1):
        key = f"exits[{number}]"
        if exit_.name in twice:
            allowed = f"must differ from every other exit's, and from {BELT_END_NAME!r}"
            yield f"{key}.name", exit_.name, allowed
        if exit_.pulse_ms > exit_.max_on_ms:
            yield (
                f"{key}.pulse_ms",
                exit_.pulse_ms,
                f"must be at most max_on_ms ({exit_.max_on_ms})",
            )
    failsafe = station.failsafe
    if failsafe.exit not in station.exit_names:
        yield "failsafe.exit", failsafe.exit, one_of(station.exit_names)
    elif failsafe.exit != BELT_END_NAME and failsafe.accept != FAILSAFE_RISK:
        allowed = f"a jet as the fail-safe exit needs accept = {FAILSAFE_RISK!r}"
        yield "failsafe.accept", failsafe.accept, allowed
