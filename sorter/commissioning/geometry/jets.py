"""Finds one jet by trial blasts, each placed by a geometry of its own. No I/O."""

import math

from msgspec.structs import replace

from sorter.commissioning.geometry.aiming import MOST_PIECES, Aiming
from sorter.commissioning.geometry.rig import Result, Rig, UntrustedError
from sorter.config.budget import TAG_TO_COMMIT_CYCLES
from sorter.config.jet_limits import earliest_jet_mm
from sorter.core.events import Born
from sorter.core.line import Jet, Line
from sorter.core.reasons import Reason
from sorter.core.units import Mm
from sorter.plc.requests import Script

LONGEST_SHARE = 0.8  # of a valve's longest on-time
CONFIRM_SPARE_MS = 200
VOID_IN_A_ROW = 5
ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "r": None}
FAILURES = {
    None: "the PC's verdict reached the PLC too late",
    Reason.PLC_LATE: "the blast was too near the eye for the PLC to time it",
    Reason.LOW_AIR: "the air's pressure is low",
    Reason.SLIPPED: "the second eye did not find the piece",
}


class _VoidError(Exception):
    """A trial that says nothing of the jet."""


def measure_jet(rig: Rig, exit_: int, ask: bool = False) -> Script[Result]:
    """With `ask`, even a jet that has a confirming eye is judged by the person."""
    line, jet = rig.line, rig.line.jets[exit_ - 1]
    by_eye = exit_ in line.plant.chute_eyes and not ask
    rig.person.say(
        f"Jet {jet.name}: up to {MOST_PIECES} pieces, one at a time in lane {rig.lane + 1}, "
        f"judged by {'its confirming eye' if by_eye else 'you'}. It will blow: keep clear of it."
    )
    yield from rig.use(line)
    aiming, pieces = Aiming(jet, 1 + rig.two_speeds), 0
    soonest = replace(line, commit_mm=_least_commit_mm(line))
    earliest_mm = earliest_jet_mm(soonest, replace(jet, lead_ms=0, pulse_ms=0))
    for second in (False, True)[: 1 + rig.two_speeds]:
        speed = yield from rig.set_speed(second)
        pulses, void = _pulses(line, jet, speed), 0
        aiming.start(speed, list(pulses), earliest_mm, _jitter_mm(rig))
        while blast := aiming.next_blast():
            on_ms = blast.swept_mm / speed * 1000
            yield from rig.use(_aimed(line, exit_, blast.middle_mm, pulses[blast.swept_mm], on_ms))
            pieces += 1
            try:
                aiming.learn(blast, (yield from _trial(rig, exit_, pieces, by_eye)))
                void = 0
            except _VoidError as error:
                rig.person.say(f"That piece does not count: {error}.")
                if (void := void + 1) == VOID_IN_A_ROW:
                    raise UntrustedError(f"{void} pieces in a row were lost: {error}") from None
    result = aiming.result()
    return result._replace(notes=[f"from {pieces} pieces", *result.notes])


def _trial(rig: Rig, exit_: int, number: int, by_eye: bool) -> Script[bool]:
    name, piece, report = rig.line.exit_names[exit_], None, None
    rig.person.say(f"Send one piece (number {number}).")
    while report is None:
        for entry in (yield from rig.poll()):
            if not isinstance(entry, Born):
                report = entry if piece and entry.tag == piece.tag else report
            elif piece:  # either could end in the bin, or pass the confirming eye
                raise _VoidError("another followed it before it had reached the jet")
            elif entry.too_long or entry.edges_mm is None:
                raise _VoidError("it is longer than items.max_length_mm")
            else:
                piece = entry
                rig.begin()
                rig.send(entry.tag, exit_)
        if piece and rig.upset:
            raise _VoidError(rig.upset)
    if report.exit != exit_ and report.reason is not Reason.UNCONFIRMED:
        raise _VoidError(FAILURES.get(report.reason, f"the PLC reports {report.reason}"))
    if by_eye:
        rig.person.say("It was hit." if report.confirmed else "It was missed.")
        return report.confirmed
    answer = yield from rig.ask(f"Did it land in {name}? [y/n, or r if you did not see]", ANSWERS)
    if (hit := ANSWERS[answer]) is None:
        raise _VoidError("it was not seen")
    return hit


def _pulses(line: Line, jet: Jet, speed: float) -> dict[Mm, int]:
    """`pulse_ms` by what it sweeps: the usual blast first, then longer ones to search with."""
    # A blast that ends by position is at least as long as its pulse at the highest speed.
    per_ms = (line.max_speed if jet.pulse_percent else speed) / 1000
    following_mm = (line.min_length_mm + line.max_length_mm) / 2 * jet.pulse_percent / 100
    longest = max(int(LONGEST_SHARE * jet.max_on_ms * speed / 1000 / per_ms), 1)
    usual = max(jet.pulse_ms, round(following_mm / per_ms))
    usual = min(usual, longest if jet.pulse_percent else jet.max_on_ms)
    longer = [ms for ms in (longest // 2, longest) if ms > 2 * usual]
    return {ms * per_ms: ms for ms in (usual, *longer)}


def _aimed(line: Line, exit_: int, at_mm: Mm, pulse_ms: int, on_ms: float) -> Line:
    """A PLC's program is made for whether a blast follows the length, so that has to stay."""
    jet, (first, last) = line.jets[exit_ - 1], line.plant.confirm_ms
    percent = min(jet.pulse_percent, 1)
    jet = replace(jet, offset_mm=at_mm, lead_ms=0, pulse_ms=pulse_ms, pulse_percent=percent)
    # The piece is alone, and may meet the air at any time in a long blast.
    confirm_ms = first // 2, last + round(on_ms) + CONFIRM_SPARE_MS
    plant = replace(line.plant, confirm_ms=confirm_ms) if line.plant.chute_eyes else line.plant
    line = replace(line, jets=(*line.jets[: exit_ - 1], jet, *line.jets[exit_:]), plant=plant)
    commit_mm = max(min(line.commit_mm, at_mm - line.horizon_mm), _least_commit_mm(line))
    return replace(line, commit_mm=commit_mm)


def _least_commit_mm(line: Line) -> Mm:
    """A trial's verdict needs no reading, so a jet is found even if it is too near the commit."""
    link_mm = line.travel_mm(TAG_TO_COMMIT_CYCLES * line.cycle_ns)
    second_mm = line.plant.second_eye_mm + line.second_window_mm()
    return min(line.longest_mm() + line.merge_gap_mm + max(link_mm, second_mm), line.commit_mm)


def _jitter_mm(rig: Rig) -> Mm:
    """The standard deviation of a blast's place, from the PLC's looks and counts."""
    look_mm, tick_mm = rig.speed * rig.look_ms / 1000, 1 / rig.line.ticks_per_mm
    return math.sqrt((look_mm**2 + tick_mm**2) / 6 + (rig.line.eye_tolerance_mm / 4) ** 2)
