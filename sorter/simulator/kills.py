"""Kills all of the daemon's processes at random moments, and examines the journal each time."""

import random
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord, Record
from sorter.core.units import MS, SECOND
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.summary import Summary
from sorter.records.tallies import summaries
from sorter.simulator.circumstances import left_ns
from sorter.simulator.feeder import Body
from sorter.simulator.world import World

MAY_LOSE_NS = SECOND
FEEDS_S = 2.5, 5.0  # before a kill; long enough for items to have left the belt
STARTS_S = 0.3, 2.0  # or this long after a restart, for some
STARTING_SHARE = 0.2
DOWN_S = 0.2, 1.0
AIM_NS = 100 * MS  # ahead of its moment, so that it keeps no step with the caller's looks


@dataclass
class Kill:
    at_ns: int
    up_ns: int  # since when that daemon had been sorting; `at_ns` if it never had
    held_ns: int = 0  # the time of the last item's record that the journal then held
    damage: str = ""


class Kills:
    def __init__(self, world: World, seed: int, state: Path, kill: Callable[[], int]) -> None:
        """`kill` gives the moment at which it struck."""
        self._world, self._path, self._kill = world, state / FILE_NAME, kill
        self._random = random.Random(seed + 5)
        self._kills: list[Kill] = []
        self._gaps: list[GapRecord] = []
        self._feeds_ns, self._early_ns = self._draw(FEEDS_S), 0
        self._up_ns = 0
        with reading(self._path) as database:
            self._place = database.execute("SELECT max(place) FROM items").fetchone()[0] or 0
            self._rows = Summary()  # all that should be in the tallies
            self._rows.endings = _endings(summaries(database).values())

    def look(self, now: int, sorting: bool, well_ns: int) -> None:
        """`well_ns` is how long the line has fed with nothing amiss."""
        self._up_ns = self._up_ns or now * sorting
        due_ns = self._early_ns or now - well_ns + self._feeds_ns
        if due_ns < now + AIM_NS and not self._world.troubles.on_cue:
            time.sleep(max(due_ns - time.monotonic_ns(), 0) / SECOND)
            self.strike()

    def note(self, record: Record) -> None:
        if isinstance(record, GapRecord) and record.reason is Reason.KILLED:
            self._gaps.append(record)

    def report(self, items: Iterable[tuple[Body, ItemRecord | None]]) -> dict[str, Any]:
        kills, ages = self._kills, [0] * len(self._kills)
        times = [kill.at_ns for kill in kills]
        for body, record in items:
            number = bisect_right(times, gone_ns := left_ns(self._world, body))
            # One that left while no daemon listened is for the referee to account for.
            kill = kills[number] if number < len(kills) else None
            if kill and gone_ns >= kill.up_ns and (not record or record.now > kill.held_ns):
                ages[number] = max(ages[number], kill.at_ns - gone_ns)
        failures = []
        for number, (kill, age_ns) in enumerate(zip(kills, ages, strict=True), 1):
            covered = any(gap.from_ns <= kill.at_ns <= gap.now for gap in self._gaps)
            found = (
                kill.damage,
                f"an item that left {age_ns / SECOND:.2f} s before was missing"
                * (age_ns > MAY_LOSE_NS),
                "no `killed` gap covers it" * (not covered),
            )
            failures += [f"kill {number}: {why}" for why in found if why]
        return {
            "kills": len(kills),
            "while_starting": sum(kill.up_ns == kill.at_ns for kill in kills),
            "oldest_missing_s": round(max(ages, default=0) / SECOND, 3),
            "failures": failures,
        }

    def strike(self) -> None:
        at_ns, spans = self._kill(), self._world.troubles.spans
        kill = Kill(at_ns, self._up_ns or at_ns)
        # A daemon that has only just started has only just heard of all since the last kill.
        fresh = self._kills and at_ns - kill.up_ns < MAY_LOSE_NS
        risk_ns = spans["all-killed"][-1][0] if fresh else at_ns - MAY_LOSE_NS
        spans["all-killed"].append((risk_ns, at_ns))
        self._kills.append(kill)
        try:
            self._examine(kill)
        except BadInputError as error:
            kill.damage = str(error)
        back_ns = time.monotonic_ns() + self._draw(DOWN_S)
        spans["pc-killed"].append((at_ns, back_ns))
        early = self._random.random() < STARTING_SHARE
        self._up_ns, self._feeds_ns = 0, self._draw(FEEDS_S)
        self._early_ns = (back_ns + self._draw(STARTS_S)) * early

    def _examine(self, kill: Kill) -> None:
        with reading(self._path) as database:
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            kill.held_ns = self._kills[-2].held_ns if len(self._kills) > 1 else 0
            for row in select(database, "WHERE place > ? ORDER BY place", [self._place]):
                self._rows.add(row)
                self._place, kill.held_ns = row.place, row.record.now
            tallied = _endings(summaries(database).values())
        if verdict != "ok":
            kill.damage = f"the journal is damaged: {verdict}"
        elif tallied != (rows := self._rows.endings):
            kill.damage = f"the tallies ({tallied.total()}) differ from the rows ({rows.total()})"

    def _draw(self, bounds_s: tuple[float, float]) -> int:
        return int(self._random.uniform(*bounds_s) * SECOND)


def _endings(parts: Iterable[Summary]) -> Counter[Any]:
    return sum((part.endings for part in parts), Counter())
