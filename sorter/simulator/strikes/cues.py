"""Sets off the faults that else bide their time, and waits for those that come by chance."""

import time
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from sorter.config.budget import smallest_gap_mm
from sorter.core.alarms import Alarm
from sorter.core.units import MS, SECOND
from sorter.simulator.faults import DISK
from sorter.simulator.feeder import Body
from sorter.simulator.instruments import Exposure
from sorter.simulator.mishaps import MISHAPS
from sorter.simulator.strikes.processes import working
from sorter.simulator.strikes.scene import Act, Scene, Steps, Strike, reach, until
from sorter.simulator.troubles import SPELLS, WIRE_SHARES

LEAD_IN_S = 12
WRAPS_S = 3, 4  # after the lead-in: the PLC's clock, and its count at 1 m/s
WRAPPED_TURNS = 50
OTHER_SPEED = 0.1  # of the usual

Struck = Callable[[Scene, int], object]  # since a time


def _spell(scene: Scene, strike: Strike) -> Steps:
    """Of its longest; but a killed daemon is started again at the soonest."""
    world, spell, kills = scene.world, SPELLS[strike.fault], strike.fault == "pc-killed"
    with scene.lock:
        world.strike(strike.fault, MS * (spell.shortest_ms if kills else spell.longest_ms))
    start_ns, end_ns = (yield from until(lambda: world.troubles.spans[strike.fault]))[-1]
    strike.start_ns, strike.end_ns = start_ns, start_ns if kills else end_ns
    yield from reach(end_ns)


def _mishap(scene: Scene, strike: Strike) -> Steps:
    devices = scene.world.instruments
    yield from until(lambda: all(working(scene.status, name) for name in devices))
    before = {name: working(scene.status, name) for name in devices}
    strike.land()
    for name in devices:
        strike.end_ns = scene.mishaps.strike(strike.start_ns, strike.fault, name)
    yield from until(
        lambda: all(working(scene.status, name) not in (None, pid) for name, pid in before.items())
    )


def _disk(scene: Scene, strike: Strike) -> Steps:
    with strike.lasting():
        scene.records.disk.begin(strike.fault, strike.start_ns)
        yield from until(lambda: not scene.records.disk.active)


def _all_killed(scene: Scene, strike: Strike) -> Steps:
    assert scene.records.kills
    yield from until(lambda: scene.status)
    strike.land()
    scene.records.kills.strike()
    yield


def _awaited(struck: Struck, scene: Scene, strike: Strike) -> Steps:
    since_ns = time.monotonic_ns()
    yield from until(lambda: struck(scene, since_ns))
    strike.land()


def _body(odd: Callable[[Scene, Body], bool], scene: Scene, _: int) -> bool:
    """That has passed the eye."""
    with scene.lock:
        passed = (b for lane in scene.world.lanes for b in lane if b.trail < scene.at_mm)
        return any(odd(scene, body) for body in passed)


def _reading(odd: Callable[[Exposure], bool], scene: Scene, since_ns: int) -> bool:
    now = time.monotonic_ns()
    return any(
        any(map(odd, takewhile(lambda each: each.start_ns < now, instrument.exposures(since_ns))))
        for instrument in scene.world.instruments.values()
    )


def _slowest(scene: Scene, since_ns: int) -> float:
    """As a share of the usual speed."""
    world = scene.world
    return world.motion.slowest(since_ns, time.monotonic_ns()) / world.station.belt.speed_m_s / 1000


def _wrapped(scene: Scene, _: int) -> bool:
    """With items on the belt."""
    world, now = scene.world, time.monotonic_ns()
    first_ns, last_ns = (world.cabinet.wires.start_ns + (LEAD_IN_S + s) * SECOND for s in WRAPS_S)
    frames = all(each.turn_at(now) > WRAPPED_TURNS for each in world.instruments.values())
    return frames and world.motion.reach(world.first_lead_mm) < first_ns and now > last_ns


def _on_the_wire(fault: str, scene: Scene, _: int) -> int:
    return scene.world.troubles.befallen[fault]


_STRUCK: dict[str, Struck] = {
    "ramps": lambda scene, since_ns: _slowest(scene, since_ns) < 1 - OTHER_SPEED,
    "stops": lambda scene, since_ns: _slowest(scene, since_ns) <= 0,
    "roll-back": lambda scene, since_ns: _slowest(scene, since_ns) < 0,
    # These touch every item.
    **dict.fromkeys(
        ("slip", "eye-bounce", "no-clocks", "slow-plc"), partial(_body, lambda *_: True)
    ),
    "camera-offset": lambda scene, _: Alarm.READINGS_CONTRADICT in scene.standing(),
    "touching": partial(_body, lambda _, body: len(body.pieces) > 1),
    "crowding": partial(_body, lambda s, b: b.nearest_mm < smallest_gap_mm(s.world.line) - 1e-6),
    "dead-blasts": partial(_body, lambda _, body: body.no_air),
    "counter-wrap": _wrapped,
    "lost-readings": partial(_reading, lambda each: each.copies == 0),
    "extra-readings": partial(_reading, lambda each: each.copies > 1),
    "late-readings": partial(_reading, lambda each: each.late),
    **{fault: partial(_on_the_wire, fault) for fault in WIRE_SHARES},
    "late-verdicts": lambda scene, _: scene.world.troubles.spans.get("late-verdicts"),
    "shadow": lambda scene, _: (scene.status.get("shadow") or {}).get("compared"),
    "model-swaps": lambda scene, _: scene.records.swaps and scene.records.swaps.tried_all,
}

CUES: dict[str, Act] = {
    **dict.fromkeys(SPELLS, _spell),
    **dict.fromkeys(MISHAPS, _mishap),
    **dict.fromkeys(DISK, _disk),
    "all-killed": _all_killed,
    **{fault: partial(_awaited, struck) for fault, struck in _STRUCK.items()},
}
