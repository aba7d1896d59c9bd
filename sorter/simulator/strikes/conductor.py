"""Has faults strike together on a line that is sorting, and waits for it to come right."""

import time
from contextlib import ExitStack, closing

from sorter.core.alarms import Alarm
from sorter.core.modes import MODES, Mode
from sorter.simulator.kills import MAY_LOSE_NS
from sorter.simulator.strikes import clock_steps, failing_models, outsiders, plant, processes
from sorter.simulator.strikes.cues import CUES
from sorter.simulator.strikes.harms import HARMS, KILLS, NO_RECOVERY
from sorter.simulator.strikes.rounds import Round
from sorter.simulator.strikes.scene import Scene, Steps, Strike, pause, until, within

ACTS = CUES | processes.ACTS | plant.ACTS | outsiders.ACTS | clock_steps.ACTS | failing_models.ACTS
LASTING_S = 5.0  # more, once a fault that goes on has first struck
GIVE_UP_S = 90.0
CLEAR_WITHIN_S = 15.0
UNWELL = {alarm for alarm in Alarm if alarm.endswith("_down")} | {
    Alarm.NO_READINGS, Alarm.READINGS_CONTRADICT, Alarm.BIN_OVERFLOWING,
}  # fmt: skip


def conduct(scene: Scene, round_: Round) -> Steps:
    yield from within(GIVE_UP_S, _play(scene, round_))
    if round_.well_ns:
        yield from within(CLEAR_WITHIN_S, until(lambda: scene.status and not scene.standing()))
        round_.standing = sorted(scene.standing())


def _play(scene: Scene, round_: Round) -> Steps:
    world, recovers = scene.world, NO_RECOVERY.isdisjoint(round_.faults)
    yield from until(lambda: world.feeder.fed)
    round_.begun_ns = time.monotonic_ns()
    yield from until(lambda: scene.at_mm > world.first_lead_mm + world.line.clear_mm)
    yield from until(lambda: _well(scene) or not recovers)
    yield from _strike(scene, round_.strikes)
    if recovers:
        yield from until(lambda: _well(scene))
        round_.well_ns = time.monotonic_ns()
    yield from pause(LASTING_S * any(HARMS[fault].lasting for fault in round_.faults))
    yield from scene.items_fed()


def _strike(scene: Scene, strikes: list[Strike]) -> Steps:
    """Each is set off as soon as the one before it has struck."""
    waiting, running = strikes.copy(), list[Steps]()
    with ExitStack() as stack:
        while waiting or running:
            if waiting and all(each.start_ns for each in strikes[: -len(waiting)]):
                strike = waiting.pop(0)
                running.append(stack.enter_context(closing(ACTS[strike.fault](scene, strike))))
            running = [steps for steps in running if not next(steps, True)]
            yield
    if strikes[-1].fault in KILLS and HARMS[strikes[0].fault].signs == (Alarm.JOURNAL_DOWN,):
        # What was waiting for the journal died with the daemon. A gap record must cover it.
        span = strikes[0].start_ns - MAY_LOSE_NS, strikes[-1].end_ns
        scene.world.troubles.spans["all-killed"].append(span)


def _well(scene: Scene) -> bool:
    status = scene.status
    if not (status and scene.world.permit and MODES[Mode(status["mode"])].permit):
        return False
    parts = [*status["processes"], *(part for part in ("mqtt", "shadow") if status[part])]
    return all(processes.working(status, p) for p in parts) and not UNWELL & scene.standing()
