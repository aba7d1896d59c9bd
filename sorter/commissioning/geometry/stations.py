"""Finds the stations, all at once, from a train of pieces at each speed. No I/O."""

import math
import statistics
from collections.abc import Sequence

from msgspec.structs import replace

from sorter.commissioning.geometry.lookout import Lookout
from sorter.commissioning.geometry.pairing import Paired, pair
from sorter.commissioning.geometry.rig import SOUGHT_MM, Result, Rig, UntrustedError, Value
from sorter.config.budget import TAG_TO_COMMIT_CYCLES
from sorter.core.events import Born
from sorter.core.line import Line
from sorter.core.units import MS, Mm
from sorter.plc.requests import Script

PIECES = 12
TRIES = 3
SOUGHT_DELAY_MS = 250  # beyond the file's own
WRONG_SCALE = 0.2
TRUSTED_MM = 2.0


def measure_stations(rig: Rig, lookouts: Sequence[Lookout]) -> Script[dict[str, Result | str]]:
    """By each station's name: what was found, or why it cannot be trusted."""
    rig.person.say(f"Stations: {PIECES} pieces at each speed, in lane {rig.lane + 1}.")
    yield from rig.use(line := rig.line)
    runs: dict[Lookout, list[tuple[float, Paired]]] = {each: [] for each in lookouts}
    results: dict[str, Result | str] = {}
    for second in (False, True)[: 1 + rig.two_speeds]:
        speed = yield from rig.set_speed(second)
        by_plc = [each for each in lookouts if each.spec.trigger == "plc"]
        if by_plc and not second:
            line = yield from _find_trigger(rig, by_plc[0])
        yield from rig.use(line)
        prompt = f"Send {PIECES} pieces, with irregular gaps of two to seven times their length."
        pieces = yield from _train(rig, list(runs), PIECES, prompt)
        for lookout in list(runs):
            try:
                runs[lookout].append((speed / 1000, _paired(rig, lookout, pieces)))
            except UntrustedError as error:
                results[lookout.spec.station] = lookout.failure or str(error)
                del runs[lookout]
        if not runs:
            break
    for lookout, paired in runs.items():
        try:
            results[lookout.spec.station] = _solved(rig, lookout, paired)
        except UntrustedError as error:
            results[lookout.spec.station] = str(error)
    return results


def _train(
    rig: Rig, lookouts: Sequence[Lookout], count: int, prompt: str
) -> Script[list[tuple[Mm, Mm]]]:
    """The edges of so many pieces, once they are past the stations."""
    far_mm = max(_sought_mm(rig, each)[1] + _extent_mm(rig, each) for each in lookouts)
    # These may see a piece before the PC knows of it.
    known_mm = rig.line.longest_mm() + rig.line.travel_mm(TAG_TO_COMMIT_CYCLES * rig.line.cycle_ns)
    near = [each for each in lookouts if _sought_mm(rig, each)[0] + SOUGHT_MM < known_mm]
    for _ in range(TRIES):
        rig.person.say(prompt)
        pieces: list[tuple[Mm, Mm]] = []
        for lookout in lookouts:
            lookout.take()
        while not (pieces and rig.upset):
            for entry in (yield from rig.poll()):
                if not isinstance(entry, Born) or len(pieces) == count:
                    continue
                if entry.too_long:
                    rig.person.say("That was longer than items.max_length_mm: send another.")
                elif entry.edges_mm:
                    pieces.append(entry.edges_mm)
                    if len(pieces) == count > 1:
                        rig.person.say("That is enough.")
            if not pieces:
                rig.upset = ""
            under_way = bool(pieces) and rig.at_mm < pieces[-1][1] + far_mm
            for lookout in lookouts:
                lookout.recording = under_way or (lookout in near and len(pieces) < count)
            if len(pieces) == count and not (under_way or rig.upset):
                return pieces
        why = rig.upset
        rig.person.say(f"Those pieces do not count: {why}.")
        yield from rig.ask("Let the belt run empty at its speed, and press Enter.")
        rig.begin()
    raise UntrustedError(why)


def _find_trigger(rig: Rig, lookout: Lookout) -> Script[Line]:
    """A camera that the PLC triggers in the wrong place sees nothing, so try others."""
    line, camera = rig.line, rig.station.stations[lookout.spec.station]
    step_mm = max(0.8 * (camera.extent_mm - line.max_length_mm), line.min_length_mm / 2)
    steps = math.ceil(SOUGHT_MM / step_mm)

    def moved(by_mm: Mm) -> Line:
        at_mm = max(line.plant.trigger_mm + by_mm, line.longest_mm())
        return replace(line, plant=replace(line.plant, trigger_mm=at_mm))

    for number in sorted(range(-steps, steps + 1), key=abs):
        yield from rig.use(moved(number * step_mm))
        yield from _train(rig, [lookout], 1, f"Send one piece, for {camera.name} to look for.")
        if seen := lookout.take():
            front_mm = seen[0].along_mm + seen[0].length_mm / 2
            return moved(number * step_mm + lookout.spec.trigger_mm - front_mm)
    return line


def _extent_mm(rig: Rig, lookout: Lookout) -> Mm:
    return rig.station.stations[lookout.spec.station].extent_mm / 2


def _sought_mm(rig: Rig, lookout: Lookout) -> tuple[Mm, Mm]:
    sensor = rig.station.stations[lookout.spec.station]
    late_mm = rig.speed * (sensor.delay_ms + SOUGHT_DELAY_MS) / 1000
    return sensor.offset_mm - 2 * SOUGHT_MM, sensor.offset_mm + 2 * SOUGHT_MM + late_mm


def _paired(rig: Rig, lookout: Lookout, pieces: Sequence[tuple[Mm, Mm]]) -> Paired:
    sought_mm, tolerance_mm = _sought_mm(rig, lookout), rig.line.min_length_mm / 4
    paired = pair(pieces, lookout.take(), rig.track, sought_mm, tolerance_mm)
    if lookout.spec.view and abs(paired.scale - 1) > WRONG_SCALE:
        raise UntrustedError(
            f"pieces are {paired.scale:.2f} times as long in its frames as at the eye; set its "
            "mm_per_px and its background first, and check the belt's count"
        )
    return paired


def _solved(rig: Rig, lookout: Lookout, runs: Sequence[tuple[float, Paired]]) -> Result:
    """With no clock, each shift is the offset plus the belt's travel during the delay."""
    sensor = rig.station.stations[lookout.spec.station]
    (fast, first), (slow, last) = runs[0], runs[-1]
    # Averaging cannot take out a count's step, nor what the fit of the PLC's clock is out by.
    floor_mm = math.hypot(0.5 / rig.line.ticks_per_mm, fast * rig.look_ms / 2)
    within_mm, values = max(first.within_mm, last.within_mm), {}
    late_ms, notes = sensor.delay_ms, [f"from {sum(run.pieces for _, run in runs)} pieces"]
    if delays := [ns / MS for ns in lookout.delays_ns.copy()]:
        late_ms, delay_ms = 0.0, statistics.median(delays)
        spread_ms = 3 * statistics.median(abs(ms - delay_ms) for ms in delays)
        values["delay_ms"] = Value(_delay(delay_ms), spread_ms)
        notes.append("timed by its own clock")
    elif first is not last:
        apart, fast_mm = fast - slow, math.hypot(first.within_mm, floor_mm)
        late_ms = _delay((first.shift_mm - last.shift_mm) / apart)
        values["delay_ms"] = Value(late_ms, math.hypot(fast_mm, last.within_mm) / apart)
        within_mm = math.hypot(slow * first.within_mm, fast * last.within_mm) / apart
    offsets = [run.shift_mm - per_ms * late_ms for per_ms, run in runs]
    if (apart_mm := max(offsets) - min(offsets)) > rig.line.reading_error_mm(sensor.offset_mm):
        raise UntrustedError(
            f"its offsets at the two speeds are {apart_mm:.1f} mm apart, which no delay explains; "
            "look for pieces that slide or roll, a slow eye, or a wrong clock"
        )
    if within_mm > max(TRUSTED_MM, rig.line.min_length_mm / 12):
        raise UntrustedError(
            f"the pieces scatter so much that its offset is known only to {within_mm:.1f} mm; "
            "use pieces that do not roll, and take load off the PC"
        )
    if lookout.spec.trigger == "eye":
        fronts = [run.front_mm for _, run in runs]
        unsure_mm = math.hypot(first.within_mm, max(fronts) - min(fronts))
        values["trigger_mm"] = Value(round(statistics.mean(fronts), 1), unsure_mm)
    # In quarters, which add up exactly: cameras that the PLC triggers must agree on one place.
    offset = Value(round(4 * statistics.mean(offsets)) / 4, math.hypot(within_mm, floor_mm))
    return Result({"offset_mm": offset} | values, notes)


def _delay(ms: float) -> float:
    return round(min(max(ms, 0.0), 1000.0), 1)
