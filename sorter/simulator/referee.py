"""Compares where each item truly went with what it deserved and what the controller wrote.

It works from the world's truth and the records alone, and shares no tracking code.
"""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable

from sorter.config.budget import smallest_gap_mm
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result
from sorter.core.rules import Verdict, decide
from sorter.core.units import MS, SECOND
from sorter.daemon.setup import Setup
from sorter.simulator.feeder import Body
from sorter.simulator.senses import Senses
from sorter.simulator.world import World

COUNTS = ("unaccounted", "uncontrolled", "as_decided", "failsafe", "missorted")
CLEAN_SHARE = 0.999
RECORD_WITHIN_ITEMS = 500  # of one lane, so well before its tag comes round again
RESTART_NS = 3 * SECOND
SPEED_LAG_NS = 80 * MS  # a PLC knows the speed only as it was over its last few samples
KEPT_EXAMPLES = 10

_READING = {Reason.NO_READING, Reason.DOUBTFUL_MATCH, Reason.LATE}
# For each true circumstance, the reasons that it bears out.
EXPLAINS: dict[str, set[Reason]] = {
    "pair": {Reason.TOO_LONG, Reason.TWO_OBJECTS, Reason.NOT_CLEARED, *_READING},
    "crowded": {Reason.CROWDED, Reason.CUT_SHORT},
    "valve at its limit": {Reason.CUT_SHORT},
    "reading lost or late": {Reason.OVERLOAD, *_READING},  # a burst of them is an overload
    "camera misplaced": {Reason.TWO_OBJECTS, *_READING},
    "belt too slow": {Reason.TOO_SLOW},
    "link silent": {Reason.LINK_LOST, Reason.VERDICT_LATE, Reason.REPORT_LOST, *_READING},
    "crash": {Reason.DEVICE_DOWN, Reason.INFERENCE_DOWN, *_READING},
    "overload": {Reason.OVERLOAD, Reason.LATE},
}


class Referee:
    def __init__(
        self,
        setup: Setup,
        world: World,
        senses: Senses,
        overloaded: bool,
        realtime: bool,
        score: Callable[[Body, ItemRecord], None],
    ) -> None:
        self.counts = dict.fromkeys(COUNTS, 0)
        self.exits: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.untouched = self.untouched_as_decided = 0
        self.examples: list[str] = []
        self._plan, self._line, self._world, self._senses = setup.plan, setup.line, world, senses
        self._overloaded, self._realtime, self._score = overloaded, realtime, score
        self._names = setup.line.exit_names
        self._gap_mm = smallest_gap_mm(setup.line)
        self._records: dict[tuple[int, int], deque[ItemRecord]] = {}

    @property
    def clean(self) -> bool:
        faultless = not (self.counts["unaccounted"] or self.counts["missorted"])
        return faultless and self.untouched_as_decided >= CLEAN_SHARE * self.untouched

    def receive(self, record: ItemRecord) -> None:
        self._records.setdefault((record.lane - 1, record.tag), deque()).append(record)

    def review(self, final: bool = False) -> None:
        """Judge and forget the items that have left the line."""
        gone_mm = self._world.motion.at(self._world.now) - self._world.end_mm
        for bodies in self._world.lanes:
            done = 0
            for body in bodies:
                records = self._records.get((body.lane, -1 if body.tag is None else body.tag))
                awaited = not records and len(bodies) - done < RECORD_WITHIN_ITEMS
                if not final and (body.trail > gone_mm or awaited):
                    break
                self._judge(body, records.popleft() if records else None)
                done += 1
            del bodies[:done]

    def phantoms(self) -> int:
        """After the final review: records of items that never were."""
        return sum(map(len, self._records.values()))

    def _judge(self, body: Body, record: ItemRecord | None) -> None:
        circumstances = self._circumstances(body)
        count = self._classify(body, record, circumstances)
        self.counts[count] += 1
        self.exits[self._names[body.exit] if body.exit >= 0 else "astray"] += 1
        if circumstances == ["link silent"] and "link-drops" not in self._world.faults:
            circumstances = []  # the controller's own pause explains a fail-safe, but is no excuse
        if not circumstances:
            self.untouched += 1
            self.untouched_as_decided += count == "as_decided"
        if record:
            self._score(body, record)
            if record.reason:
                self.reasons[record.reason] += 1
        suspect = count in ("unaccounted", "missorted") or (
            count != "as_decided" and not circumstances
        )
        if suspect and len(self.examples) < KEPT_EXAMPLES:
            told = record and f"{record.result} {record.exit or ''} {record.reason or ''}".strip()
            went = self._names[body.exit] if body.exit >= 0 else "astray"
            self.examples.append(
                f"item {body.number + 1}, lane {body.lane + 1}: {count}; went {went}; journal: "
                f"{told or 'nothing'}; circumstances: {', '.join(circumstances) or 'none'}"
            )

    def _classify(self, body: Body, record: ItemRecord | None, circumstances: list[str]) -> str:
        if record is None:
            return "unaccounted"
        borne_out = any(record.reason in EXPLAINS[each] for each in circumstances)
        if record.result is Result.UNKNOWN:
            return "uncontrolled" if borne_out else "missorted"
        result = Result.FIRED if body.aimed_at_by else Result.PASSED
        if (record.result, record.exit) != (result, self._names[body.aimed_at_by or 0]):
            return "unaccounted"
        turns = {r.device: self._own_turns(body, r) for r in record.readings.values()}
        if not all(turns.values()):
            return "missorted"  # it was given a reading of something else
        verdict = self._deserved(body, record, turns)
        if verdict and verdict.exit == body.exit:
            truthful = (record.ordered, record.reason) == (record.exit, verdict.reason)
            return "as_decided" if truthful else "missorted"
        if record.rule is not None and not verdict:
            return "missorted"
        # A real PC can be held up at any time. That is no excuse, but it is no lie either.
        held_up = self._realtime and record.reason in EXPLAINS["overload"]
        held_up = held_up and len(record.outputs) < len(self._plan.models)
        safe = body.exit == self._line.failsafe_exit
        return "failsafe" if safe and (borne_out or held_up) else "missorted"

    def _own_turns(self, body: Body, reading: Reading) -> list[int]:
        """The device's turns behind a reading; none unless each was truly of this item."""
        instrument = self._world.instruments[reading.device]
        turns = [instrument.turn_of(number, reading.start_ns) for number in reading.sequences]
        starts = [instrument.start_ns(turn) for turn in turns]
        if body.lane not in instrument.spec.lanes or None in starts:
            return []
        if reading.edges_mm is None:
            spots = [instrument.spot(start or 0) for start in starts]
            return turns if all(body.lead <= a and b <= body.trail for a, b in spots) else []
        middle = instrument.middle(turns[0])
        return turns if body.lead < middle - sum(reading.edges_mm) / 2 < body.trail else []

    def _deserved(
        self, body: Body, record: ItemRecord, turns: dict[str, list[int]]
    ) -> Verdict | None:
        """None unless the record holds just what the item's own readings give."""
        if record.length_mm is None or len(turns) < len(self._plan.stations):
            return None
        if abs(record.length_mm - (body.trail - body.lead)) > 2 * self._line.tracking_error_mm(0):
            return None
        if record.rule is None or (own := self._senses.own_data(body, turns)) is None:
            return None
        outputs, measures = own[0], own[1] | {"length_mm": record.length_mm}
        verdict = decide(self._plan, outputs, measures, self._line.failsafe_exit)
        told = record.outputs, record.grade, record.rule
        return verdict if told == (outputs, verdict.grade, verdict.rule) else None

    def _circumstances(self, body: Body) -> list[str]:
        """The faults, overload and crowding that truly touched this item."""
        world, line, motion = self._world, self._line, self._world.motion
        found = []
        if len(body.pieces) > 1:
            found.append("pair")
        if body.nearest_mm < self._gap_mm - 1e-6:
            found.append("crowded")
        if body.unseen or any(
            body.lane in each.spec.lanes and each.spoiled(body)
            for each in world.instruments.values()
        ):
            found.append("reading lost or late")
        if "camera-offset" in world.faults:
            found.append("camera misplaced")
        if body.cut_short:
            found.append("valve at its limit")
        if self._overloaded:
            found.append("overload")
        if (jet := body.aimed_at_by or body.clipped_by) and world.faults:
            centre = (body.lead + body.trail) / 2 + line.jets[jet - 1].offset_mm
            fired_by = motion.reach(centre + (body.trail - body.lead) / 2)
            fired_from = (
                motion.reach(centre - line.min_speed * SPEED_LAG_NS / SECOND) - SPEED_LAG_NS
            )
            if motion.slowest(fired_from, fired_by) < line.min_speed:
                found.append("belt too slow")
        if world.silences or world.crashes:
            first, last = motion.reach(body.lead), motion.reach(body.lead + line.commit_mm)
            first -= line.verdict_ns
            latest = bisect_left(world.silences, (last, 0))
            if latest and world.silences[latest - 1][1] > first:
                found.append("link silent")
            if any(start < last and start + RESTART_NS > first for start in world.crashes):
                found.append("crash")
        return found
