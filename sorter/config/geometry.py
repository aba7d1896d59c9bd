"""Turns a station file into the core's picture of the line."""

from sorter.config.link_timing import cycle_ns
from sorter.config.station import Camera, Spectrometer, StationFile
from sorter.core.line import Jet, Line, Station
from sorter.core.units import MS, SECOND


def line_of(file: StationFile) -> Line:
    return Line(
        lanes=file.lanes,
        stations=tuple(_station(sensor, file.lanes) for sensor in file.sensors.values()),
        jets=tuple(
            Jet(
                e.name, e.offset_mm, e.width_mm, e.lead_ms, e.pulse_ms, e.pulse_percent, e.max_on_ms
            )
            for e in file.exits
        ),
        failsafe_exit=file.exit_names.index(file.failsafe.exit),
        commit_mm=file.plc.commit_mm,
        ticks_per_mm=file.belt.ticks_per_mm,
        min_speed=file.belt.min_speed_m_s * 1000,
        max_speed=file.belt.max_speed_m_s * 1000,
        max_acceleration=file.belt.max_acceleration_m_s2 * 1000,
        slip=file.belt.slip_percent / 100,
        min_length_mm=file.items.min_length_mm,
        max_length_mm=file.items.max_length_mm,
        merge_gap_mm=file.eye.merge_gap_mm,
        ignore_below_mm=file.eye.ignore_below_mm,
        eye_tolerance_mm=file.eye.tolerance_mm,
        clock_tolerance_ns=int(file.plc.clock_tolerance_ms * MS),
        cycle_ns=int(min(cycle_ns(file), 10 * SECOND)),
        heartbeat_ms=file.plc.heartbeat_ms,
        slots=file.plc.slots,
    )


def _station(sensor: Camera | Spectrometer, lanes: int) -> Station:
    by_lane = {lane: name for name, each in sensor.served(lanes).items() for lane in each.lanes}
    devices = tuple(by_lane[lane] for lane in sorted(by_lane))
    if isinstance(sensor, Camera):
        tolerance = sensor.edge_tolerance_mm
        return Station(
            sensor.name, "camera", sensor.offset_mm, sensor.extent_mm, devices, tolerance
        )
    return Station(sensor.name, "spectrometer", sensor.offset_mm, sensor.extent_mm, devices)
