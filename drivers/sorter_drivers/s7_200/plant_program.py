"""An ordinary shift-register program, such as a plant would have, for trying a mailbox.

It shares no tracking with the sorter's own program. It knows only each item's leading edge, so it
aims at the middle of an item of average length.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sorter.config.cpus import CpuModel
from sorter.config.station import FRAME_LINK, Exit, StationFile
from sorter.core.errors import BadInputError, Slip, mistake
from sorter.core.signals import RUNNING, Kind, Signal
from sorter.core.wire import frame_bytes
from sorter_drivers.s7_200.build import FIRST_BLOCK, Build
from sorter_drivers.s7_200.listing import blocks_of, rendered
from sorter_drivers.s7_200.stl.operands import point_name
from sorter_drivers.s7_200.stl.system_block import SystemBlock
from sorter_drivers.s7_200.symbols import Symbol, allocate

WHERE = "the simulated plant's program"
EYE_INPUT, RUNNING_INPUT = "I0.0", "I0.4"  # a classic CPU has one filter for each four inputs
STAGE_MM, USUAL_CLOCK_MS, LONGEST_CLOCK_MS = 2.0, 10, 255
MOST_STAGES = 1024
CLOCK_STEPS, JET_STEPS = 6, 9  # of the clock's interrupt, in additions' worth of time
CLOCK_SHARE = 0.2  # of the CPU's time, at most
RAMP_MARGIN = 4  # a drive may start much more gently than it can


class Blast(NamedTuple):
    stage: int
    pulses: int


class Layout(NamedTuple):
    clock_ms: int
    filter_ms: float
    late_ms: float  # the most that Modbus and a scan hold up a look at the eye, or the hand-over
    hand_over: int
    jets: list[Blast]


def plant_program(station: StationFile, rungs: Build) -> Build:
    plc, model, belt = station.plc, rungs.model, station.belt
    filter_us = min(model.filters_us, key=lambda us: abs(us - 1000 * station.mailbox.filter_ms))
    layout = _layout(station, model, filter_us / 1000)
    if slips := [*_slips(station, model, layout)]:
        raise BadInputError(*(mistake(WHERE, *slip) for slip in slips))
    values: dict[str, object] = {
        **layout._asdict(),
        "plc": plc,
        "smart": model.smart,
        "parity": ("none", "odd", "even").index(plc.parity),
        "numbered": station.mailbox.trigger == "number",
        "registers": _registers(station),
        "blocks": {block.name: block.address for block in rungs.blocks},
        "first_byte": rungs.symbols["End"].byte,
        "stages": 1 << max(jet.stage for jet in layout.jets).bit_length(),
        "merge_ms": min(math.ceil(station.eye.merge_gap_mm / belt.speed_m_s) + 1, 32767),
        "ramp_tenths": math.ceil(10 * RAMP_MARGIN * belt.speed_m_s / belt.max_acceleration_m_s2),
    }
    valves = {n: point_name("Q", n - 1) for n in range(1, len(station.exits) + 1)}
    symbols = rungs.symbols | allocate(rendered(["plant/memory"], values))
    symbols |= {"Eye": Symbol(EYE_INPUT, ""), "Running": Symbol(RUNNING_INPUT, "")}
    symbols |= {f"Valve{n}": Symbol(point, "") for n, point in valves.items()}
    values["stages_at"] = symbols["Stages"].byte
    blocks = blocks_of(rendered(["plant/program"], values), symbols, FIRST_BLOCK)
    points = {Signal(Kind.EYE): EYE_INPUT, RUNNING: RUNNING_INPUT}
    points |= {Signal(Kind.VALVE, 0, n): point for n, point in valves.items()}
    settings = SystemBlock({EYE_INPUT: filter_us})
    return Build(model, [*blocks, *rungs.blocks], symbols, points, settings)


def _registers(station: StationFile) -> int:
    if station.plc.link == FRAME_LINK:
        return 0
    mailbox = station.mailbox
    return max((mailbox.number_register or 0) + 1, (mailbox.answer_register or 0) + 2)


def _layout(station: StationFile, model: CpuModel, filter_ms: float) -> Layout:
    """A speed in m/s is one in mm/ms."""
    plc, items, speed = station.plc, station.items, station.belt.speed_m_s
    times = model.timings.scaled(plc.time_factor)
    clock_us = times.interrupt_us + (CLOCK_STEPS + JET_STEPS * len(station.exits)) * times.math_us
    reach_mm = max(exit_.offset_mm for exit_ in station.exits) + items.max_length_mm
    clock_ms = max(
        int(min(STAGE_MM / speed, USUAL_CLOCK_MS)),
        math.ceil(clock_us / 1000 / CLOCK_SHARE),
        math.ceil(reach_mm / speed / (MOST_STAGES - 2)),
    )
    byte_us = times.modbus_byte_us if plc.serial else times.tcp_byte_us
    stall_ms = sum(frame_bytes(True, 2)) * byte_us / 1000 * (plc.link != FRAME_LINK)
    late_ms = stall_ms / (1 - CLOCK_SHARE) + plc.scan_ms
    length_mm = (items.min_length_mm + items.max_length_mm) / 2

    def blast(exit_: Exit) -> Blast:
        wanted_ms = max(exit_.pulse_ms, exit_.pulse_percent / 100 * length_mm / speed)
        pulses = min(max(round(wanted_ms / clock_ms), 1), exit_.max_on_ms // clock_ms)
        middle_ms = (exit_.offset_mm + length_mm / 2) / speed - filter_ms - late_ms / 4
        # On average an item enters half a pulse before the first shift.
        return Blast(round((middle_ms - exit_.lead_ms) / clock_ms - pulses / 2 + 0.5), pulses)

    shifts = (plc.commit_mm / speed - filter_ms) / clock_ms
    # A numbered answer may come until the last moment. One with no number is timed to be waiting.
    hand_over = math.ceil(shifts) + 1 if station.mailbox.trigger == "number" else round(shifts)
    return Layout(clock_ms, filter_ms, late_ms, hand_over, [*map(blast, station.exits)])


def _slips(station: StationFile, model: CpuModel, layout: Layout) -> Iterator[Slip]:
    items, speed, clock_ms = station.items, station.belt.speed_m_s, layout.clock_ms
    if len(station.exits) > model.outputs:
        yield "plc.cpu", model.name, f"has {model.outputs} outputs for {len(station.exits)} valves"
    if clock_ms > LONGEST_CLOCK_MS:
        yield "belt.speed_m_s", speed, (
            f"{MOST_STAGES} stages of at most {LONGEST_CLOCK_MS} ms do not reach the last jet"
        )  # fmt: skip
        return
    if abs(layout.filter_ms - station.mailbox.filter_ms) * speed > station.eye.tolerance_mm:
        yield "mailbox.filter_ms", station.mailbox.filter_ms, (
            f"the nearest input filter of CPU {model.name} is {layout.filter_ms:g} ms, which moves "
            f"each edge by more than eye.tolerance_mm"
        )  # fmt: skip
    for number, (exit_, jet) in enumerate(zip(station.exits, layout.jets, strict=True), 1):
        key, reach_mm = f"exits[{number}]", (exit_.width_mm + jet.pulses * clock_ms * speed) / 2
        sizes_mm = (items.max_length_mm - items.min_length_mm) / 4
        timing_mm = (clock_ms + layout.late_ms / 2) * speed
        slip_mm = exit_.offset_mm * station.belt.slip_percent / 100
        short_ms = layout.late_ms + (layout.hand_over + 1 - jet.stage) * clock_ms
        if not jet.pulses:
            yield f"{key}.max_on_ms", exit_.max_on_ms, f"is under one {clock_ms} ms clock pulse"
        elif short_ms > 0:
            yield f"{key}.offset_mm", exit_.offset_mm, (
                f"its valve would open before the hand-over at plc.commit_mm is done: move it "
                f"{math.ceil(short_ms * speed)} mm further"
            )  # fmt: skip
        elif sizes_mm + timing_mm + slip_mm > reach_mm:
            yield f"{key}.width_mm", exit_.width_mm, (
                f"aimed from the leading edge, a blast can be {sizes_mm:.1f} mm for the sizes + "
                f"{timing_mm:.1f} mm timing + {slip_mm:.1f} mm slip from an item's middle, and it "
                f"reaches {reach_mm:.1f} mm"
            )  # fmt: skip
