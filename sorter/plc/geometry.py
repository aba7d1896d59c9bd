"""The line's geometry in the PLC's own units."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sorter.core.line import MARGIN_MS, SPEED_MS, TICKS_PER_CUP, Jet, Line, Plant
from sorter.core.signals import Signal, inputs_of
from sorter.core.units import unwrap
from sorter.core.wire import MAX_TICKS
from sorter.plc.registers import COUNTINGS, JET_FIELDS, LINE_FIELDS, WORD, Fitted

JAM_LENGTHS = 10


def travelled(speed: int, eighths: int) -> int:
    """Ticks, from ticks in `SPEED_MS` and eighths of a millisecond: a PLC just drops a byte."""
    return speed * eighths >> 8


class JetGeometry(NamedTuple):
    offset: int
    extra: int
    pulse: int
    share: int
    max_on: int


class Geometry(NamedTuple):
    """Fields stand in the order of `LINE_FIELDS`, whose `jets` is the length of `valves`."""

    lanes: int
    jets: int
    failsafe: int
    slots: int
    counting: int
    fitted: int
    following: int
    chutes: int
    bins: int
    commit: int
    longest: int
    jam: int
    merge: int
    ignore: int
    back: int
    slowest: int
    fastest: int
    heartbeat: int
    eye_lag: int
    advance: int
    horizon: int
    margin: int
    cup: int
    settle: int
    second_eye: int
    window: int
    trigger: int
    confirm_from: int
    confirm_until: int
    valves: tuple[JetGeometry, ...]

    def words(self) -> list[int]:
        return [*self[:-1], *(value & WORD for valve in self.valves for value in valve)]

    def inputs(self) -> list[Signal]:
        plant = Plant(
            air_switch=bool(self.fitted & Fitted.AIR_SWITCH),
            bin_switches=_exits(self.bins),
            chute_eyes=_exits(self.chutes),
            second_eye_mm=float(bool(self.fitted & Fitted.SECOND_EYE)),
        )
        return inputs_of(self.lanes, COUNTINGS[self.counting % len(COUNTINGS)], plant)

    @classmethod
    def from_words(cls, words: Sequence[int]) -> "Geometry":
        named = {field.name: value for field, value in zip(LINE_FIELDS, words, strict=False)}
        size, signed = len(JET_FIELDS), [unwrap(value, 0, 16) for value in words]
        starts = range(len(LINE_FIELDS), len(words), size)[: named["jets"]]
        return cls(**named, valves=tuple(JetGeometry(*signed[i : i + size]) for i in starts))

    @classmethod
    def of(cls, line: Line) -> "Geometry":
        def ticks(mm: float) -> int:
            return round(mm * line.ticks_per_mm)

        def valve(jet: Jet) -> JetGeometry:
            least = max(ticks(line.max_speed * jet.pulse_ms / 1000), 1)
            return JetGeometry(
                ticks(jet.offset_mm),
                round(8 * (jet.early_ms - line.shared_early_ms)),
                least if jet.pulse_percent else jet.pulse_ms,
                jet.pulse_percent * 256 // 100,
                jet.max_on_ms,
            )

        plant, timing = line.plant, line.timing
        longest = math.ceil(line.longest_mm() * line.ticks_per_mm)
        # A period can be a tick too long or too short, and each of its two counts a little out.
        unsure_mm = line.count_error_mm + 1 / line.ticks_per_mm
        slowest_mm = line.min_speed * (SPEED_MS - timing.tick_ms) / 1000 - unsure_mm
        fastest_mm = line.max_speed * (SPEED_MS + timing.tick_ms) / 1000 + unsure_mm
        cup_mm = TICKS_PER_CUP / line.ticks_per_mm
        return cls(
            lanes=line.lanes,
            jets=len(line.jets),
            failsafe=line.failsafe_exit,
            slots=line.slots,
            counting=COUNTINGS.index(line.counting),
            fitted=Fitted.AIR_SWITCH.value * plant.air_switch
            | Fitted.SECOND_EYE.value * bool(plant.second_eye_mm)
            | Fitted.TRIGGER.value * bool(plant.trigger_mm)
            | Fitted.SHUTTER.value * plant.shutter
            | Fitted.TILE.value * plant.tile,
            following=_mask(n for n, jet in enumerate(line.jets, 1) if jet.pulse_percent),
            chutes=_mask(plant.chute_eyes),
            bins=_mask(plant.bin_switches),
            commit=ticks(line.commit_mm),
            longest=longest,
            jam=max(min(JAM_LENGTHS * longest, MAX_TICKS // 2), longest),
            merge=ticks(line.merge_gap_mm),
            ignore=line.ignore_ticks,
            back=min(ticks(line.max_roll_back_mm) + 1, MAX_TICKS // 2),
            slowest=max(math.ceil(slowest_mm * line.ticks_per_mm), 1),
            fastest=math.ceil(fastest_mm * line.ticks_per_mm),
            heartbeat=line.heartbeat_ms,
            eye_lag=round(8 * timing.input_lag_ms),
            advance=round(8 * (line.shared_early_ms + timing.output_lag_ms)),
            horizon=math.ceil(line.horizon_mm * line.ticks_per_mm) + 2,
            margin=ticks(line.max_speed * MARGIN_MS / 1000),
            cup=math.ceil(1000 * cup_mm / line.min_speed + timing.tick_ms)
            * (line.counting == "cups"),
            settle=math.ceil(1000 * line.settle_s() / SPEED_MS),
            second_eye=ticks(plant.second_eye_mm),
            window=math.ceil(line.second_window_mm() * line.ticks_per_mm),
            trigger=ticks(plant.trigger_mm),
            confirm_from=plant.confirm_ms[0],
            confirm_until=plant.confirm_ms[1],
            valves=tuple(map(valve, line.jets)),
        )


def _mask(exits: Iterable[int]) -> int:
    return sum(1 << exit_ for exit_ in exits)


def _exits(mask: int) -> tuple[int, ...]:
    return tuple(n for n in range(mask.bit_length()) if mask >> n & 1)
