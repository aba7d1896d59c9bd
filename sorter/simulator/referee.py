"""Compares where each item truly went with what it deserved and what the controller wrote.

It works from the world's truth and the records alone, and shares no tracking code.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from itertools import product

from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord, Record, Result
from sorter.core.rules import Verdict, decide
from sorter.core.units import MS
from sorter.core.views import numbered, station_of, views_of
from sorter.daemon.setup import Setup
from sorter.simulator.circumstances import EXPLAINS, Circumstances
from sorter.simulator.eras import Eras
from sorter.simulator.feeder import Body
from sorter.simulator.rounding import near
from sorter.simulator.senses import Senses
from sorter.simulator.world import World

COUNTS = ("unaccounted", "uncontrolled", "as_decided", "failsafe", "missorted")
CLEAN_SHARE = 0.999
RECORD_WITHIN_ITEMS = 500  # of one lane, so well before its tag comes round again
KEPT_EXAMPLES = 10
HELD_UP_MS = 50  # a verdict with less to spare can be made late by a busy PC


class Referee:
    def __init__(
        self,
        eras: Eras,
        world: World,
        senses: Senses,
        overloaded: bool,
        realtime: bool,
        score: Callable[[Body, ItemRecord], None],
    ) -> None:
        self.counts = dict.fromkeys(COUNTS, 0)
        self.exits: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.judged_without: Counter[str] = Counter()  # by station
        self.untouched = self.untouched_as_decided = 0
        self.examples: list[str] = []
        self._eras, self._line, self._world, self._senses = eras, world.line, world, senses
        self._realtime, self._score = realtime, score
        self._circumstances = Circumstances(world, overloaded)
        # A device with no clock, or a software trigger, loses a reading to any pause of the PC.
        self._hurried = {
            each.spec.station
            for each in world.instruments.values()
            if realtime and (each.clock_offset_ns is None or each.spec.trigger == "software")
        }
        self._names = world.line.exit_names
        self._length_error_mm = world.line.longest_mm() - world.line.max_length_mm
        self._records: dict[Hashable, list[ItemRecord]] = {}
        self._gaps: list[GapRecord] = []

    @property
    def clean(self) -> bool:
        faultless = not (self.counts["unaccounted"] or self.counts["missorted"])
        return faultless and self.untouched_as_decided >= CLEAN_SHARE * self.untouched

    def receive(self, record: Record) -> None:
        if isinstance(record, ItemRecord):
            tagged = self._world.cabinet.tags_items
            key = (record.lane - 1, (record.boot, record.tag)) if tagged else self._seen(record)
            self._records.setdefault(key, []).append(record)
        elif isinstance(record, GapRecord):
            self._gaps.append(record)

    def review(self, final: bool = False) -> None:
        """Judge and forget the items that have left the line."""
        gone_mm = self._world.motion.at(self._world.now) - self._world.end_mm
        for bodies in self._world.lanes:
            done, heirs = 0, _heirs(bodies) if final else {}
            for body in bodies:
                key = (body.lane, body.tag) if self._world.cabinet.tags_items else body
                records = self._records.get(key)
                awaited = not records and len(bodies) - done < RECORD_WITHIN_ITEMS
                if not final and (body.trail > gone_mm or awaited):
                    break
                heir = heirs.get(body)
                theirs = records and heir and records[0].now > self._world.motion.reach(heir.lead)
                self._judge(body, records.pop(0) if records and not theirs else None)
                if not records:
                    self._records.pop(key, None)
                done += 1
            del bodies[:done]

    def phantoms(self) -> int:
        """After the final review: records of items that never were."""
        return sum(map(len, self._records.values()))

    def _seen(self, record: ItemRecord) -> Body | None:
        """Where tags are the PC's own: the first item with no record that was not yet past."""
        at_mm = self._world.motion.at(record.seen_ns) - self._line.min_length_mm / 2
        bodies = self._world.between(record.lane - 1, at_mm, float("inf"))
        # A soft PLC that starts afresh tags the rest of an item that is in the eye.
        soft = self._world.station.soft_plc
        eye_mm = at_mm + self._line.min_length_mm / 2 if soft else float("inf")
        near = (b for b in bodies if b.lead >= at_mm or b.trail >= eye_mm)
        return next((b for b in near if b not in self._records), None)

    def _judge(self, body: Body, record: ItemRecord | None) -> None:
        circumstances = self._circumstances.of(body, recorded=bool(record))
        count = self._classify(body, record, circumstances)
        went = self._names[body.exit] if body.exit >= 0 else "astray"
        self.counts[count] += 1
        self.exits[went] += 1
        touched = self._circumstances.excuses(circumstances)
        if not touched:
            self.untouched += 1
            self.untouched_as_decided += count == "as_decided"
        if record:
            self._score(body, record)
            if record.rule is not None and record.lacking:
                self.judged_without.update(list(record.lacking))
            if record.reason:
                self.reasons[record.reason] += 1
        wrong = count in ("unaccounted", "missorted")
        room = KEPT_EXAMPLES // (1 if wrong else 2)  # so that lesser ones cannot hide those
        if (wrong or (count != "as_decided" and not touched)) and len(self.examples) < room:
            told = record and f"{record.result} {record.exit or ''} {record.reason or ''}".strip()
            self.examples.append(
                f"item {body.number + 1}, lane {body.lane + 1}: {count}; went {went}; journal: "
                f"{told or 'nothing'}; circumstances: {', '.join(circumstances) or 'none'}"
            )

    def _classify(self, body: Body, record: ItemRecord | None, circumstances: list[str]) -> str:
        def borne_out(reason: Reason | None) -> bool:
            return any(reason in EXPLAINS[each] for each in circumstances)

        safe = body.exit == self._line.failsafe_exit
        if record is None:
            entered = self._world.motion.reach(body.lead)
            gaps = [gap for gap in self._gaps if gap.from_ns <= entered <= gap.now]
            return "uncontrolled" if any(borne_out(g.reason) for g in gaps) else "unaccounted"
        if not (setup := self._eras.named_by(record, *self._born(body, record))):
            return "missorted"  # its recipe or a model was not the one in force
        if record.result is Result.UNKNOWN:
            return "uncontrolled" if borne_out(record.reason) else "missorted"
        if record.result is not Result.SENT and not self._tells_what_happened(body, record):
            return "unaccounted"
        if body.slid_mm and body.aimed_at_by not in (None, self._line.failsafe_exit):
            return "missorted"  # a jet fired at where it no longer was
        if record.reason is Reason.EARLIER_RUN and borne_out(record.reason):
            if safe:
                return "failsafe"
            could = (self._could_deserve(s, body) for s in self._eras.during(*self._open(body)))
            return "as_decided" if any(could) else "missorted"
        turns = {view: self._own_turns(body, r) for view, r in record.readings.items()}
        if not all(turns.values()):
            return "missorted"  # it was given a reading of something else
        if len({(r.device, r.sequences) for r in record.readings.values()}) < len(turns):
            return "missorted"  # one frame passed for two views
        # A real PC's pause can cost any reading.
        for why in record.lacking.values() if record.rule is not None else ():
            if not (borne_out(why) or (self._realtime and why is Reason.NO_READING)):
                return "missorted"  # it was judged without a sensor that was sound
        verdict = self._deserved(setup, body, record, turns)
        if verdict:
            from_ns, until_ns = self._open(body)
            until_ns = record.now if "link silent" in circumstances else until_ns
            allowed = self._world.bins.allowed(setup.plan, verdict, from_ns, until_ns)
            taken = [(self._names[v.exit], v.reason) for v in allowed if v.exit == body.exit]
            if (record.ordered, record.reason) in taken:
                return "as_decided"
            if len(taken) == len(allowed):
                return "missorted"  # it went as it should, and the record tells another story
        elif record.rule is not None:
            return "missorted"
        # A real PC can be held up at any time. That is no excuse, but it is no lie either.
        held_up = self._realtime and record.reason in EXPLAINS["overload"]
        held_up = held_up and len(record.outputs) < len(setup.plan.models)
        if self._realtime and record.reason is Reason.VERDICT_LATE:  # the simulated PLC's too
            held_up = record.spare_ms is not None and record.spare_ms < HELD_UP_MS
        unread = [s for s in self._hurried if s not in record.readings]
        held_up = held_up or (bool(unread) and record.reason is Reason.NO_READING)
        held_up = held_up or (record.result is Result.SENT and "answer held up" in circumstances)
        return "failsafe" if safe and (borne_out(record.reason) or held_up) else "missorted"

    def _born(self, body: Body, record: ItemRecord) -> tuple[int, int]:
        """Between these times the PC heard of it."""
        reach, wait_ms = self._world.motion.reach, record.link_wait_ms.get("tag")
        if wait_ms is None:
            return reach(body.lead), record.now
        cleared_mm = body.trail + self._line.merge_gap_mm + self._length_error_mm
        return reach(body.lead), reach(cleared_mm) + int(wait_ms * MS)

    def _open(self, body: Body) -> tuple[int, int]:
        reach = self._world.motion.reach
        return reach(body.lead), reach(body.lead + self._line.commit_mm)

    def _tells_what_happened(self, body: Body, record: ItemRecord) -> bool:
        if record.result is Result.LEFT:
            return body.exit > 0 and record.exit == self._names[body.exit]
        result = Result.FIRED if body.aimed_at_by else Result.PASSED
        return (record.result, record.exit) == (result, self._names[body.aimed_at_by or 0])

    def _own_turns(self, body: Body, reading: Reading) -> list[int]:
        """The device's turns behind a reading; none unless each was truly of this item."""
        instrument = self._world.instruments[reading.device]
        if body.lane not in instrument.spec.lanes:
            return []
        turns = []
        for number in reading.sequences:
            turns.append(turn := instrument.turn_of(number, reading.start_ns))
            if (start_ns := instrument.start_ns(turn)) is None:
                return []
            if reading.edges_mm is None:
                low, high = instrument.spot(start_ns)
                if not (body.lead <= low and high <= body.trail):
                    return []
        if reading.edges_mm is None:
            return turns
        middle = instrument.middle(turns[0])
        return turns if body.lead < middle - sum(reading.edges_mm) / 2 < body.trail else []

    def _deserved(
        self, setup: Setup, body: Body, record: ItemRecord, turns: dict[str, list[int]]
    ) -> Verdict | None:
        """None unless the record holds just what the item's own readings give."""
        plan, length = setup.plan, body.trail - body.lead
        lacking = [view for view in record.lacking if station_of(view) in plan.optional]
        if record.rule is None or {*turns, *lacking} != _view_names(*plan.views.items()):
            return None
        if abs((record.length_mm or length) - length) > self._length_error_mm:
            return None
        if (own := self._senses.own_data(setup, body, turns)) is None:
            return None
        outputs, measures = own[0], own[1] | {"length_mm": record.length_mm or length}
        for use in plan.models if setup.station.inference.gpu else ():
            theirs = record.outputs.get(use.output)
            if theirs and near(theirs, outputs[use.output], setup.models[use.name].card):
                outputs[use.output] = theirs
        verdict = decide(plan, outputs, measures, self._line.failsafe_exit)
        told = record.outputs, record.grade, record.rule
        return verdict if told == (outputs, verdict.grade, verdict.rule) else None

    def _could_deserve(self, setup: Setup, body: Body) -> bool:
        """The run that judged it died, so any unbroken run of its own readings may have served."""
        choices = {}
        for name, station in views_of(self._line, setup.plan).items():
            instrument = self._world.instruments[station.devices[body.lane]]
            turns, ends = instrument.turns_on(body), range(len(instrument.turns_on(body)))
            runs = [turns[first : last + 1] for first in ends for last in ends[first:]]
            choices[name] = [[t] for t in turns] if instrument.spec.view else runs
        error = self._length_error_mm
        for chosen in product(*choices.values()):
            if own := self._senses.own_data(setup, body, dict(zip(choices, chosen, strict=True))):
                for wrong_mm in (0, -error, error):
                    measures = own[1] | {"length_mm": body.trail - body.lead + wrong_mm}
                    verdict = decide(setup.plan, own[0], measures, self._line.failsafe_exit)
                    allowed = self._world.bins.allowed(setup.plan, verdict, *self._open(body))
                    if any(each.exit == body.exit for each in allowed):
                        return True
        return False


@cache
def _view_names(*counts: tuple[str, int]) -> set[str]:
    return {numbered(station, n) for station, views in counts for n in range(views)}


def _heirs(bodies: list[Body]) -> dict[Body, Body]:
    """The next to have each one's tag, whose record must not stand in for a missing one."""
    heirs, last = {}, dict[Hashable, Body]()
    for body in bodies:
        if body.tag and body.tag in last:
            heirs[last[body.tag]] = body
        last[body.tag] = body
    return heirs
