"""What a watcher of the belt is sent. Travel is the belt's own count, in mm."""

from typing import Any

from msgspec import Struct

from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import Result


class Born(Struct, gc=False):
    item: int
    lane: int
    lead_mm: float  # the travel at which its leading edge passed the eye
    length_mm: float


class Decided(Struct, gc=False):
    """Sent again if the verdict is withheld after all."""

    item: int
    lane: int
    time_ms: float  # since 1970
    exit: str | None
    grade: str | None
    rule: str | None
    reason: Reason | None
    reject: bool
    length_mm: float | None
    outputs: dict[str, Output]
    slots: dict[str, tuple[str, int]]  # by view: the device, and the generation


class Ended(Struct, gc=False):
    item: int
    exit: str | None  # None: unknown
    result: Result
    reason: Reason | None


class Glimpse(Struct, gc=False):
    """All that has happened since the last one."""

    belt_mm: float
    speed_m_s: float
    born: list[Born]
    decided: list[Decided]
    ended: list[Ended]
    whole: bool = False  # `born` and `decided` cover every item on the belt
    status: dict[str, Any] | None = None
