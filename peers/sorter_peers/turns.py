"""What every peer is given, and how its turn is paced and timed. It needs only numpy."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

Pixels = NDArray[Any]
Step = Callable[[Pixels], int]  # from a raw frame to a class's number
Write = Callable[[int], None]


class Job(NamedTuple):
    frames: str  # a .npy file of BayerRG8 frames, each with its item in the middle
    model: str
    view: dict[str, Any]  # the camera's


class Reel:
    """Gives frames at a rate, or with 0 as fast as they are taken."""

    def __init__(self, frames: Pixels, per_s: float, seconds: float) -> None:
        self.frames, self._per_s, self._seconds = frames, per_s, seconds
        self._began_s = self._ended_s = 0.0
        self._given_s: list[float] = []
        self._latencies_ms: list[float] = []
        self._verdicts: list[int] = []

    def next(self) -> Pixels | None:
        if not (number := len(self._given_s)):  # so that no peer is charged for its start
            self._began_s = time.perf_counter()
        if self._per_s:
            time.sleep(max(self._began_s + number / self._per_s - time.perf_counter(), 0))
        if (now := time.perf_counter()) > self._began_s + self._seconds and number:
            return None
        self._given_s.append(now)
        frame: Pixels = self.frames[number % len(self.frames)]
        return frame

    def judged(self, verdict: int) -> None:
        """In the order of the frames."""
        self._ended_s = time.perf_counter()
        self._latencies_ms.append(1000 * (self._ended_s - self._given_s[len(self._verdicts)]))
        self._verdicts.append(verdict)

    def measured(self) -> dict[str, Any]:
        return {
            "per_s": len(self._verdicts) / (self._ended_s - self._began_s),
            "latencies_ms": self._latencies_ms,
            "verdicts": self._verdicts[: len(self.frames)],
        }


def one_by_one(reel: Reel, step: Step, write: Write) -> None:
    while (frame := reel.next()) is not None:
        reel.judged(verdict := step(frame))
        write(verdict)
