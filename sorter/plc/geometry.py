"""The line's geometry in the PLC's own units."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sorter.core.line import Line
from sorter.plc.registers import GEOMETRY_WORDS, JET_FIELDS, LINE_FIELDS


class JetGeometry(NamedTuple):
    offset: int
    lead: int
    pulse: int
    percent: int
    max_on: int


class Geometry(NamedTuple):
    """Fields stand in the order of `LINE_FIELDS`, whose `jets` is the length of `valves`."""

    lanes: int
    jets: int
    failsafe: int
    slots: int
    commit: int
    longest: int
    merge: int
    ignore: int
    slowest: int
    fastest: int
    heartbeat: int
    valves: tuple[JetGeometry, ...]

    def words(self) -> list[int]:
        used = [getattr(self, field.name) for field in LINE_FIELDS]
        used += [value for valve in self.valves for value in valve]
        return used + [0] * (GEOMETRY_WORDS - len(used))

    @classmethod
    def from_words(cls, words: Sequence[int]) -> "Geometry":
        named = {field.name: value for field, value in zip(LINE_FIELDS, words, strict=False)}
        size = len(JET_FIELDS)
        starts = range(len(LINE_FIELDS), GEOMETRY_WORDS, size)[: named["jets"]]
        return cls(**named, valves=tuple(JetGeometry(*words[i : i + size]) for i in starts))

    @classmethod
    def of(cls, line: Line) -> "Geometry":
        def ticks(mm: float) -> int:
            return round(mm * line.ticks_per_mm)

        return cls(
            lanes=line.lanes,
            jets=len(line.jets),
            failsafe=line.failsafe_exit,
            slots=line.slots,
            commit=ticks(line.commit_mm),
            longest=math.ceil((line.max_length_mm + 2 * line.eye_tolerance_mm) * line.ticks_per_mm),
            merge=ticks(line.merge_gap_mm),
            ignore=line.ignore_ticks,
            slowest=ticks(line.min_speed / 10),
            fastest=math.ceil(line.max_speed / 10 * line.ticks_per_mm),
            heartbeat=line.heartbeat_ms,
            valves=tuple(
                JetGeometry(ticks(j.offset_mm), j.lead_ms, j.pulse_ms, j.pulse_percent, j.max_on_ms)
                for j in line.jets
            ),
        )
