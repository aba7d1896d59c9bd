"""Turns a station file into the core's picture of the line."""

import math

from sorter.config import plc_load
from sorter.config.camera import Camera
from sorter.config.link_timing import (
    EYE_POLL_NS,
    HOST_TURNAROUND_NS,
    cycle_ns,
    most_registers,
    scan_halves_ms,
)
from sorter.config.spectrometer import Spectrometer
from sorter.config.station import Exit, StationFile
from sorter.core.line import (
    SPEED_MS,
    TICKS_PER_CUP,
    AlarmLimits,
    Jet,
    Line,
    Plant,
    PlcTiming,
    Station,
)
from sorter.core.units import MS, SECOND
from sorter.core.wire import WATCHDOG_SLACK, byte_ns

INPUT_FILTER_MS = 0.2  # on an S7-200's eyes
# In additions' worth of time: what opening two valves adds to its interrupt.
TWO_VALVES = 28


def line_of(file: StationFile) -> Line:
    belt, cycle = file.belt, int(min(cycle_ns(file), 10 * SECOND))
    timing, slip = _timing(file, cycle / MS), belt.slip_percent / 100
    if belt.counting == "fixed":
        spread = max(belt.max_speed_m_s - belt.speed_m_s, belt.speed_m_s - belt.min_speed_m_s)
        slip += spread / belt.speed_m_s
    # With no encoder, a tick is a share of a cup, or a millisecond.
    estimated = TICKS_PER_CUP / belt.cup_pitch_mm if belt.cup_pitch_mm else 1 / belt.speed_m_s
    return Line(
        lanes=file.lanes,
        stations=tuple(_station(sensor, file.lanes) for sensor in file.sensors.values()),
        jets=tuple(_jet(file, exit_, timing) for exit_ in file.exits),
        failsafe_exit=file.exit_names.index(file.failsafe.exit),
        commit_mm=file.plc.commit_mm,
        counting=belt.counting,
        ticks_per_mm=belt.ticks_per_mm or estimated,
        count_error_mm=_count_error_mm(file, timing),
        min_speed=belt.min_speed_m_s * 1000,
        max_speed=belt.max_speed_m_s * 1000,
        max_acceleration=belt.max_acceleration_m_s2 * 1000,
        slip=slip,
        max_roll_back_mm=belt.max_roll_back_mm,
        min_length_mm=file.items.min_length_mm,
        max_length_mm=file.items.max_length_mm,
        merge_gap_mm=file.eye.merge_gap_mm,
        ignore_below_mm=file.eye.ignore_below_mm,
        eye_tolerance_mm=file.eye.tolerance_mm,
        clock_tolerance_ns=int(plc_load.clock_tolerance_ms(file) * MS),
        cycle_ns=cycle,
        heartbeat_ms=file.plc.heartbeat_ms,
        slots=1 << (file.plc.slots - 1).bit_length(),
        plant=_plant(file),
        timing=timing,
        alarms=AlarmLimits(
            failsafe_run=file.alarms.failsafe_run,
            failsafe_stop=file.alarms.failsafe_stop,
            stall_ns=int(file.alarms.stall_s * SECOND),
        ),
    )


def _timing(file: StationFile, cycle_ms: float) -> PlcTiming:
    plc = file.plc
    if file.soft_plc:
        # From one look at the inputs until the outputs that follow from the next are set.
        tick_ms = 2 * cycle_ms + file.soft_plc.jitter_ms
        return PlcTiming(tick_ms=tick_ms, input_lag_ms=tick_ms / 2, output_lag_ms=tick_ms / 2)
    if plc.program == "mailbox":
        # How closely the moment of a trigger is known.
        if file.mailbox.trigger == "eye":
            return PlcTiming(tick_ms=(EYE_POLL_NS + 2 * HOST_TURNAROUND_NS) / MS)
        return PlcTiming(tick_ms=cycle_ms + 2 * plc.scan_ms + 2 * HOST_TURNAROUND_NS / MS)
    scan_ms, times = sum(scan_halves_ms(file)), plc_load.timings(plc)
    if times is None:
        return PlcTiming(scan_ms=scan_ms)
    tick_us = plc_load.tick_us(file, times)
    output_ms = (tick_us + times.output_on_us) / 1000  # after its look at the count
    return PlcTiming(
        tick_ms=max((tick_us + TWO_VALVES * times.math_us) / 1000, 1.0),
        input_lag_ms=0.5 + INPUT_FILTER_MS,
        output_lag_ms=0.5 + output_ms,
        scan_ms=scan_ms,
        most_registers=most_registers(file),
        byte_ns=byte_ns(plc.baud) * (10 + (plc.parity != "none")) // 11 * plc.serial,
    )


def _count_error_mm(file: StationFile, timing: PlcTiming) -> float:
    """A change of speed goes unnoticed for a while, and a stop until the speed is next measured."""
    belt, unnoticed_ms = file.belt, SPEED_MS + timing.tick_ms
    if file.plc.program == "mailbox" or belt.ticks_per_mm:
        return 0.0
    if belt.cup_pitch_mm is None:
        return belt.max_acceleration_m_s2 * unnoticed_ms**2 / 2000
    cup_ms = belt.cup_pitch_mm / belt.min_speed_m_s
    drift = belt.max_acceleration_m_s2 * (cup_ms + unnoticed_ms) * cup_ms / 1000
    return min(drift, belt.cup_pitch_mm) + 2 * belt.max_speed_m_s * timing.tick_ms


def _jet(file: StationFile, exit_: Exit, timing: PlcTiming) -> Jet:
    max_on_ms = exit_.max_on_ms
    if file.soft_plc:
        # Leave the module's watchdog its time, for a PC that dies at a blast's very end.
        # Its proof shows no more than that it trips within a tenth, and a cycle, of that time.
        cycle_ms = (timing.tick_ms - file.soft_plc.jitter_ms) / 2
        proved_ms = WATCHDOG_SLACK * file.soft_plc.watchdog_ms + cycle_ms
        max_on_ms -= math.ceil(round(proved_ms + timing.tick_ms, 3))
    return Jet(
        exit_.name, exit_.offset_mm, exit_.width_mm,
        exit_.lead_ms, exit_.pulse_ms, exit_.pulse_percent, max_on_ms,
    )  # fmt: skip


def _plant(file: StationFile) -> Plant:
    def numbers(names: list[str]) -> tuple[int, ...]:
        return tuple(sorted({file.exit_names.index(name) for name in names}))

    plant = file.plant
    triggers = [each.offset_mm + each.trigger_mm for each in file.cameras if each.trigger == "plc"]
    earliest, latest = plant.confirm_ms if plant.confirming_eyes else (0, 0)
    return Plant(
        air_switch=plant.air_switch,
        bin_switches=numbers(plant.bin_switches),
        chute_eyes=numbers(plant.confirming_eyes),
        confirm_ms=(earliest, latest),
        second_eye_mm=plant.second_eye_mm or 0.0,
        trigger_mm=max(triggers, default=0.0),
        shutter=plant.shutter,
        tile=plant.tile,
        move_ms=plant.move_ms,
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
