"""Chooses a jet's trial blasts, and works out its offset and lag from what came of them."""

import math
from collections.abc import Sequence

import numpy as np

from sorter.commissioning.geometry.rig import SOUGHT_MM, Result, UntrustedError, Value
from sorter.commissioning.geometry.window import Blast, Window
from sorter.core.line import Jet
from sorter.core.units import Mm

MOST_PIECES = 40
FIRST_SPEED_PIECES = 21, 28  # as planned, and if a mistake has to be undone
MOST_MISTAKES = 2
MOST_FAILED_TESTS = 1
LAGS_MS = -8, 100  # beyond the file's own
USUAL_LAG_MS = 25
CLOSE_MM = 1.5
TRUSTED_MM = 3.0
SURENESS = 0.99


class Aiming:
    """For each speed: `start`, then `next_blast` and `learn` until there is no next."""

    def __init__(self, jet: Jet, speeds: int) -> None:
        self._jet, self._speeds = jet, speeds
        self._windows: list[tuple[float, Window]] = []  # each with its speed, in mm/ms
        self._sweeps: Sequence[Mm] = ()
        self._earliest_mm = 0.0
        # Answers that follow a search are consistent whatever they are, so each edge is then
        # tested from both sides, where the answer is foretold.
        self._tests: list[tuple[bool, bool]] = []
        self._testing = False
        self._failed = 0

    @property
    def answers(self) -> int:
        return sum(len(window.answers) for _, window in self._windows)

    def start(self, speed: float, sweeps_mm: Sequence[Mm], earliest_mm: Mm, jitter_mm: Mm) -> None:
        """The first of `sweeps_mm` is the jet's usual one."""
        jet, per_ms = self._jet, speed / 1000
        lags = np.linspace(LAGS_MS[0], LAGS_MS[1] + jet.lead_ms, 200)
        likely = np.exp(-np.maximum(lags - jet.lead_ms, -4 * lags).clip(0) / USUAL_LAG_MS)
        if self._windows:
            before, first = self._windows[0]
            origin_mm, reach_mm, shifts = first.middle_mm, TRUSTED_MM, (before - per_ms) * lags
        else:
            origin_mm, reach_mm, shifts = jet.offset_mm, SOUGHT_MM, -per_ms * lags
        low, high = origin_mm + shifts.min() - reach_mm, origin_mm + shifts.max() + reach_mm
        window = Window(low, high, jet.width_mm, sweeps_mm[0], jitter_mm)
        middles = np.linspace(low, high, 500)
        window.expect(middles, (abs(middles[:, None] - origin_mm - shifts) <= reach_mm) @ likely)
        if self._windows:
            window.resemble(first)
        self._windows.append((per_ms, window))
        self._sweeps, self._earliest_mm = sweeps_mm, earliest_mm
        self._tests = [(False, True), (True, False), (True, True), (False, False)]

    def next_blast(self) -> Blast | None:
        window, used = self._windows[-1][1], self.answers
        last = len(self._windows) == self._speeds
        planned, most = (MOST_PIECES, MOST_PIECES) if last else FIRST_SPEED_PIECES
        within_mm, trusted_mm = window.within_mm(SURENESS), self._trusted_mm(window)
        located = within_mm <= trusted_mm
        enough = within_mm <= CLOSE_MM or (located and used >= planned)
        if self._failed > MOST_FAILED_TESTS or used >= most or (enough and not self._tests):
            self._require_trust(window, located)
            return None
        # An outvoted answer lingers in the far tails, and the tests are what clears those.
        ready = window.within_mm(0.8) <= trusted_mm / 2 or used + len(self._tests) >= most
        self._testing = bool(self._tests) and ready
        if self._testing:
            return window.test(*self._tests[0])
        return window.most_telling(self._sweeps, self._earliest_mm)

    def learn(self, blast: Blast, hit: bool) -> None:
        self._windows[-1][1].learn(blast, hit)
        if self._testing and hit == self._tests[0][1]:
            del self._tests[0]
        elif self._testing:
            self._failed += 1

    def result(self) -> Result:
        """A window's middle is at the jet's offset, less the belt's travel during the lag."""
        jet, (fast, first), (slow, last) = self._jet, self._windows[0], self._windows[-1]
        lead_ms, values, within_mm = jet.lead_ms, {}, first.within_mm()
        if first is not last:
            apart = fast - slow
            lead_ms = min(max(round((last.middle_mm - first.middle_mm) / apart), 0), 250)
            values["lead_ms"] = Value(lead_ms, math.hypot(within_mm, last.within_mm()) / apart)
            within_mm = math.hypot(slow * within_mm, fast * last.within_mm()) / apart
        offsets = [window.middle_mm + per_ms * lead_ms for per_ms, window in self._windows]
        if max(offsets) - min(offsets) > TRUSTED_MM:
            raise UntrustedError("the blasts at the two speeds fit no valve lag from 0 to 250 ms")
        notes = [
            f"at {per_ms:.2f} m/s the blast is placed to within {window.within_mm():.1f} mm, and "
            f"the air takes pieces over {window.width_mm:.0f} mm"
            for per_ms, window in self._windows
        ]
        if not 2 / 3 < first.width_mm / jet.width_mm < 3 / 2:
            notes.append(f"width_mm is {jet.width_mm:g}: look at the nozzle, or correct that")
        if mistakes := self._mistakes():
            notes.append(f"{mistakes} of {self.answers} answers disagreed, and were outvoted")
        offset = Value(round(sum(offsets) / len(offsets), 1), within_mm)
        return Result({"offset_mm": offset} | values, notes)

    def _trusted_mm(self, window: Window) -> Mm:
        return max(TRUSTED_MM, window.width_mm / 5)

    def _mistakes(self) -> int:
        return max(sum(window.contradictions() for _, window in self._windows), self._failed)

    def _require_trust(self, window: Window, located: bool) -> None:
        if not any(hit for _, hit in window.answers):
            raise UntrustedError(
                f"no piece was seen to be blown within {SOUGHT_MM:g} mm of its offset_mm; measure "
                "that with a tape, and check its air, its valve and any confirming eye"
            )
        if self._tests or not located or self._mistakes() > MOST_MISTAKES:
            raise UntrustedError(
                "the hits and misses contradict each other; use pieces that are alike and do not "
                "roll, and check the air's pressure"
            )
