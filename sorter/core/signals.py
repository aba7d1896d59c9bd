"""The wires between a line and its PLC: the one list that every PLC's wiring follows."""

from enum import StrEnum
from typing import NamedTuple

from sorter.core.line import Line, Plant


class Kind(StrEnum):
    EYE = "eye"
    SECOND_EYE = "second_eye"
    CHUTE_EYE = "chute_eye"
    CUP = "cup"
    RUNNING = "running"
    AIR = "air"
    BIN = "bin"
    VALVE = "valve"
    TRIGGER = "trigger"
    PERMIT = "permit"
    LAMP = "lamp"
    SHUTTER = "shutter"
    TILE = "tile"


# A broken wire reads as off, so off is always the safe or the faulty state.
MEANINGS = {
    Kind.EYE: "Photo-eye; on while an item blocks it",
    Kind.SECOND_EYE: "Second photo-eye; on while an item blocks it",
    Kind.CHUTE_EYE: "Confirming eye in the chute; on while an item blocks it",
    Kind.CUP: "Cup sensor; comes on once for each cup",
    Kind.RUNNING: "On while the belt's drive runs",
    Kind.AIR: "Pressure switch; on while there is enough air",
    Kind.BIN: "Level switch; on while the bin has room",
    Kind.VALVE: "Air valve",
    Kind.TRIGGER: "Camera trigger",
    Kind.PERMIT: "Feeder permit; in series with the feeder's own start circuit",
    Kind.LAMP: "Alarm lamp",
    Kind.SHUTTER: "Shutter; on darkens the spectral stations",
    Kind.TILE: "White tile; on moves it in front of the spectral stations",
}


class Signal(NamedTuple):
    kind: Kind
    lane: int = 0
    exit: int = 0


CUP, RUNNING, AIR = Signal(Kind.CUP), Signal(Kind.RUNNING), Signal(Kind.AIR)
PERMIT, LAMP = Signal(Kind.PERMIT), Signal(Kind.LAMP)
SHUTTER, TILE = Signal(Kind.SHUTTER), Signal(Kind.TILE)


def inputs(line: Line) -> list[Signal]:
    """All but an encoder's, which go to a counter."""
    return inputs_of(line.lanes, line.counting, line.plant)


def inputs_of(lane_count: int, counting: str, plant: Plant) -> list[Signal]:
    lanes = range(lane_count)
    return [
        *[CUP] * (counting == "cups"),
        *[RUNNING] * (counting == "fixed"),
        *(Signal(Kind.EYE, lane) for lane in lanes),
        *(Signal(Kind.SECOND_EYE, lane) for lane in lanes if plant.second_eye_mm),
        *(Signal(Kind.CHUTE_EYE, lane, exit_) for lane in lanes for exit_ in plant.chute_eyes),
        *[AIR] * plant.air_switch,
        *(Signal(Kind.BIN, 0, exit_) for exit_ in plant.bin_switches),
    ]


def outputs(line: Line) -> list[Signal]:
    lanes, exits = range(line.lanes), range(1, len(line.jets) + 1)
    return [
        *(Signal(Kind.VALVE, lane, exit_) for lane in lanes for exit_ in exits),
        *(Signal(Kind.TRIGGER, lane) for lane in lanes if line.plant.trigger_mm),
        PERMIT,
        LAMP,
        *[SHUTTER] * line.plant.shutter,
        *[TILE] * line.plant.tile,
    ]


def described(line: Line, signal: Signal) -> str:
    return MEANINGS[signal.kind] + _where(line, signal)


def named(line: Line, signal: Signal) -> str:
    return signal.kind.replace("_", " ") + _where(line, signal)


def _where(line: Line, signal: Signal) -> str:
    by_lane = (Kind.EYE, Kind.SECOND_EYE, Kind.CHUTE_EYE, Kind.VALVE, Kind.TRIGGER)
    where = [f"lane {signal.lane + 1}"] * (line.lanes > 1 and signal.kind in by_lane)
    where += [f"exit {line.exit_names[signal.exit]}"] * bool(signal.exit or signal.kind is Kind.BIN)
    return f" ({', '.join(where)})" * bool(where)
