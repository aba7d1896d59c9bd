"""Faults of the belt, the items and the readings."""

import time
from collections.abc import Callable

import numpy as np

from sorter.sensing.arrays import Pixels
from sorter.simulator.strikes.scene import Act, Scene, Steps, Strike, reach, until

PAST_STALL_S = 1.0  # beyond `alarms.stall_s`
JAM_ITEMS = 30  # of the longest
SLID_WINDOWS = 2.5  # of the second eye's


def _belt_stalled(scene: Scene, strike: Strike) -> Steps:
    world = scene.world
    from_ns, until_ns = world.motion.stall(world.station.alarms.stall_s + PAST_STALL_S)
    yield from reach(from_ns)
    with strike.lasting():
        yield from reach(until_ns)


def _eye_blocked(scene: Scene, strike: Strike) -> Steps:
    world = scene.world
    with scene.lock:
        world.feeder.jam_mm, number = JAM_ITEMS * world.line.max_length_mm, world.feeder.fed
    yield from until(lambda: world.feeder.fed > number)
    with scene.lock:
        jam = next(body for lane in world.lanes for body in lane if body.number == number)
    yield from reach(world.motion.reach(jam.lead))
    with strike.lasting():
        yield from reach(world.motion.reach(jam.trail))


def _items_slide(scene: Scene, strike: Strike) -> Steps:
    feeder, line = scene.world.feeder, scene.world.line
    feeder.slide_mm = SLID_WINDOWS * line.second_window_mm()
    with strike.lasting():
        yield from scene.items_fed()
        feeder.slide_mm = 0.0


def _spoiling(
    scene: Scene, strike: Strike, device: str, spoil: Callable[[Pixels, int], bool]
) -> Steps:
    """`spoil` says whether it has."""
    outlet, first_ns, last_ns = scene.outlets[device], 0, 0

    def noted(reading: Pixels, start_ns: int) -> bool:
        nonlocal first_ns, last_ns
        if spoilt := spoil(reading, start_ns):
            first_ns, last_ns = first_ns or start_ns, start_ns
        return spoilt and strike.fault == "short-frames"

    outlet.spoil = noted
    try:
        yield from until(lambda: first_ns)
        with strike.lasting():
            yield from scene.items_fed()
    finally:
        outlet.spoil = None
        if first_ns:
            span = first_ns, max(last_ns, time.monotonic_ns())
            scene.world.troubles.spans[strike.fault].append(span)


def _short_frames(scene: Scene, strike: Strike) -> Steps:
    return _spoiling(scene, strike, scene.device(camera=True), lambda *_: True)


def _saturated(scene: Scene, strike: Strike) -> Steps:
    world, device = scene.world, scene.device(camera=False)
    instrument, full = world.instruments[device], scene.outlets[device].full_scale
    assert full

    def glare(reading: Pixels, start_ns: int) -> bool:
        spot = instrument.spot(start_ns)
        if shiny := any(world.between(lane, *spot) for lane in instrument.spec.lanes):
            reading[:] = min(full, np.iinfo(np.dtype(reading.dtype.name)).max)  # it may be packed
        return shiny

    return _spoiling(scene, strike, device, glare)


ACTS: dict[str, Act] = {
    "belt-stalled": _belt_stalled,
    "eye-blocked": _eye_blocked,
    "items-slide": _items_slide,
    "short-frames": _short_frames,
    "saturated": _saturated,
}
