"""The faults, overload and crowding that truly touched an item, and what each can explain."""

from sorter.config.budget import smallest_gap_mm
from sorter.core.reasons import Reason
from sorter.core.units import MS, SECOND
from sorter.simulator.feeder import Body
from sorter.simulator.instruments import Instrument
from sorter.simulator.world import World

RESTART_NS = 3 * SECOND  # of a process, or of the link after a PLC's or the PC's
DEVICE_BACK_NS = 5 * SECOND
SPEED_LAG_NS = 80 * MS  # a PLC knows the speed only as it was over its last few samples
LINK_FAULTS = {"link-drops", "unplugged", "bad-crc", "late-reply", "plc-stop", "power-cycle"}
STALLS = {"stops", "roll-back", "belt-stalled"}
UNEVEN = {"ramps", *STALLS}

_READING = {Reason.NO_READING, Reason.DOUBTFUL_MATCH, Reason.LATE}
_WORKER = {Reason.DEVICE_DOWN, Reason.INFERENCE_DOWN}
_LINK = {Reason.LINK_LOST, Reason.VERDICT_LATE, Reason.REPORT_LOST, *_READING}
# For each true circumstance, the reasons that it bears out.
EXPLAINS: dict[str, set[Reason]] = {
    "pair": {Reason.TOO_LONG, Reason.TWO_OBJECTS, Reason.NOT_CLEARED, Reason.SLIPPED, *_READING},
    "crowded": {Reason.CROWDED, Reason.CUT_SHORT},
    "valve at its limit": {Reason.CUT_SHORT},
    "reading lost or late": {Reason.OVERLOAD, *_READING},  # a burst of them is an overload
    "PC too busy for a reading": _READING,
    "camera misplaced": {Reason.TWO_OBJECTS, *_READING},
    "belt too slow": {Reason.TOO_SLOW},
    "stood under a line camera": {Reason.NO_READING},  # which keeps only so many lines
    "belt stopped, with no encoder": {Reason.BELT_UNSTEADY, Reason.TOO_SLOW, *_READING},
    "low air": {Reason.LOW_AIR},
    "blast without air": {Reason.UNCONFIRMED},
    "link silent": _LINK,
    "PLC down": {Reason.PLC_RESTARTED, Reason.TOO_SHORT, Reason.BELT_UNSTEADY, *_LINK},
    # The next run can have its link before it has its workers.
    "PC down": {Reason.EARLIER_RUN, Reason.SHUT_DOWN, Reason.BELT_UNSTEADY, *_WORKER, *_LINK},
    "record died": {Reason.KILLED},
    "answer held up": set(),
    "crash": {*_WORKER, *_READING},
    "device gone": {Reason.DEVICE_DOWN, *_READING},
    "inference gone": {Reason.INFERENCE_DOWN, Reason.OVERLOAD, Reason.LATE},
    "model failing": {Reason.MODEL_FAILED},
    "short-frames": {Reason.BAD_READING, Reason.NO_READING},
    "saturated": {Reason.SATURATED},
    "slid": {Reason.SLIPPED},
    "PC frozen": {Reason.OVERLOAD, *_LINK},
    "cores hogged": {Reason.OVERLOAD, *_LINK},
    "reference taken": {Reason.NO_REFERENCE, Reason.BAD_READING, *_READING},
    "overload": {Reason.OVERLOAD, Reason.LATE},
    "bypass": {Reason.BYPASS},
}


def left_ns(world: World, body: Body) -> int:
    """When it was blown off, or was beyond every jet."""
    jet, line = body.blown_by, world.line
    at_mm = body.centre + line.jets[jet - 1].offset_mm if jet else body.trail + line.clear_mm
    return world.motion.reach(at_mm)


class Circumstances:
    def __init__(self, world: World, overloaded: bool) -> None:
        self._world, self._overloaded = world, overloaded
        self._gap_mm = smallest_gap_mm(world.line)

    def of(self, body: Body, recorded: bool = True) -> list[str]:
        world = self._world
        own, crowded = world.instruments_on[body.lane], body.nearest_mm < self._gap_mm - 1e-6
        spoiled, held_up = body.unseen, False
        for each in own:
            spoiled = spoiled or each.spoiled(body)
            held_up = held_up or (bool(each.held_up) and each.was_held_up(body))
        found = {
            "pair": len(body.pieces) > 1,
            "crowded": crowded,
            "reading lost or late": spoiled,
            "PC too busy for a reading": held_up,
            "camera misplaced": "camera-offset" in world.faults,
            "blast without air": body.no_air,
            "slid": bool(body.slid_mm),
            "overload": self._overloaded,
        }
        if (jet := body.aimed_at_by or body.clipped_by) is not None:
            limit_ms = world.line.jets[jet - 1].max_on_ms
            uneven = crowded or not world.faults.isdisjoint(UNEVEN)
            found["valve at its limit"] = uneven and body.blown_ns >= (limit_ms - 1) * MS
            found["belt too slow"] = bool(world.faults) and self._too_slow(body, jet)
        if stalls := not world.faults.isdisjoint(STALLS):
            found["stood under a line camera"] = any(self._stood(body, e) for e in own)
        if any(world.covers.values()):
            found["reference taken"] = self._covered(body)
        if world.troubles.spans or stalls:
            found |= self._in_time(body)
        if not recorded and "all-killed" in world.troubles.spans:
            found["record died"] = self._record_died(body)
        return list(filter(found.get, found))

    def excuses(self, circumstances: list[str]) -> bool:
        """The PC's own pause explains a fail-safe or a soft PLC's restart, but is no excuse."""
        if not circumstances:
            return False
        own = set() if self._world.faults & LINK_FAULTS else {"link silent", "PLC down"}
        return not {*own, "PC too busy for a reading"}.issuperset(circumstances)

    def _record_died(self, body: Body) -> bool:
        """The PLC can have reported it before a kill, and it had not left a second before."""
        world, jet = self._world, body.aimed_at_by
        reported_mm = world.line.jets[jet - 1].offset_mm if jet else world.line.commit_mm
        reported = world.motion.reach(body.lead + reported_mm) - SPEED_LAG_NS
        return world.troubles.struck("all-killed", reported, left_ns(world, body))

    def _covered(self, body: Body) -> bool:
        world = self._world
        slack_ns = world.line.verdict_ns + world.line.plant.move_ms * MS
        return any(
            abs(time_ns - world.motion.reach(body.centre + each.offset_mm)) < 2 * slack_ns
            for each in world.instruments.values()
            for changes in world.covers.values()
            for time_ns, _ in changes
            if not each.spec.view
        )

    def _stood(self, body: Body, instrument: Instrument) -> bool:
        motion, line = self._world.motion, self._world.line
        first, last = (motion.reach(mm + instrument.offset_mm) for mm in (body.lead, body.trail))
        slowest_ns = SECOND * line.max_length_mm / line.min_speed
        return bool(instrument.spec.scan) and last - first > slowest_ns

    def _too_slow(self, body: Body, jet: int) -> bool:
        line, motion = self._world.line, self._world.motion
        centre = body.centre + line.jets[jet - 1].offset_mm
        fired_by = motion.reach(centre + (body.trail - body.lead) / 2)
        fired_from = motion.reach(centre - line.min_speed * SPEED_LAG_NS / SECOND) - SPEED_LAG_NS
        return motion.slowest(fired_from, fired_by) < line.min_speed

    def _in_time(self, body: Body) -> dict[str, bool]:
        world, line, motion = self._world, self._world.line, self._world.motion
        struck, entered = world.troubles.struck, motion.reach(body.lead)
        committed = motion.reach(body.lead + line.commit_mm)
        # Its report must still be made, and read.
        reported = motion.reach(body.trail + line.clear_mm) + line.verdict_ns + SECOND // 2
        reported += line.plant.confirm_ms[1] * MS
        early, soft = entered - line.verdict_ns, world.station.plc.program == "soft"
        settle_ns = int(line.settle_s() * SECOND)
        broken = ("silence", "failure", "unplugged")
        outages = ("plc-stop", "power-cycle", *broken * soft)  # a soft PLC is down with its link
        return {
            "bypass": struck("bypass", early, committed),
            "link silent": any(struck(name, early, committed) for name in broken),
            "crash": struck("crash", early - RESTART_NS, committed),
            "device gone": any(
                struck(f"device {name}", early - DEVICE_BACK_NS, committed)
                for name, each in world.instruments.items()
                if body.lane in each.spec.lanes
            ),
            "inference gone": struck("inference gone", entered, committed),
            "model failing": struck("model failing", early, committed),
            "short-frames": struck("short-frames", entered, committed),
            "saturated": struck("saturated", entered, committed),
            "PC frozen": struck("pc-frozen", early, committed),
            "cores hogged": struck("cores-hogged", early, committed),
            "PLC down": any(struck(n, early - RESTART_NS - settle_ns, reported) for n in outages),
            "PC down": struck("pc-killed", early - RESTART_NS - settle_ns, reported),
            "low air": struck("low-air", committed - SPEED_LAG_NS, reported),
            "answer held up": struck("late-verdicts", entered, committed),
            "belt stopped, with no encoder": bool(settle_ns)
            and motion.slowest(entered - settle_ns, reported) < line.min_speed,
        }
