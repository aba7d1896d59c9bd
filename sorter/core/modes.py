"""The table of the line's modes."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Mode(StrEnum):
    STOPPING = "stopping"
    STARTING = "starting"
    WARMING_UP = "warming_up"
    FAULT = "fault"
    REFERENCING = "referencing"
    CLEANING = "cleaning"
    BYPASS = "bypass"
    READY = "ready"
    DEGRADED = "degraded"
    SORTING = "sorting"


class Wish(StrEnum):
    """What the operator last asked for."""

    START = "start"
    STOP = "stop"
    CLEAN = "clean"
    BYPASS = "bypass"


@dataclass
class Situation:
    wish: Wish
    shutting_down: bool = False
    linked: bool = False  # this and `warm` stay true once reached; later failures are alarms
    warm: bool = False
    stopping_alarm: bool = False
    any_alarm: bool = False
    referencing: bool = False


class Row(NamedTuple):
    applies: Callable[[Situation], bool]
    permit: bool
    meaning: str


# The first row that applies is the mode.
MODES = {
    Mode.STOPPING: Row(
        lambda s: s.shutting_down, False, "Finishing the items on the belt before exiting."
    ),
    Mode.STARTING: Row(lambda s: not s.linked, False, "Waiting for the PLC to take the geometry."),
    Mode.WARMING_UP: Row(
        lambda s: not s.warm, False, "Waiting for the devices, the models and the journal."
    ),
    Mode.FAULT: Row(lambda s: s.stopping_alarm, False, "An alarm has stopped the feeder."),
    Mode.REFERENCING: Row(lambda s: s.referencing, False, "Paused to take references."),
    Mode.CLEANING: Row(lambda s: s.wish is Wish.CLEAN, False, "Stopped for cleaning."),
    Mode.BYPASS: Row(
        lambda s: s.wish is Wish.BYPASS, True, "Feeding; every item takes the fail-safe exit."
    ),
    Mode.READY: Row(lambda s: s.wish is Wish.STOP, False, "Stopped by the operator."),
    Mode.DEGRADED: Row(lambda s: s.any_alarm, True, "Sorting, with an alarm standing."),
    Mode.SORTING: Row(lambda s: True, True, "Sorting."),
}


def mode_of(situation: Situation) -> Mode:
    return next(mode for mode, row in MODES.items() if row.applies(situation))
