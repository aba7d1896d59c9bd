"""Finds the highest rate that this PC carries on a line."""

import os
from collections.abc import Callable

from sorter.bench.metered import Metered, missed_deadlines
from sorter.core.errors import BadInputError
from sorter.simulator.daemon_process import DaemonFailedError
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario

STEP = 1.15  # up or down, until a rate on each side is known
CLOSE = 1.03
MOST_TRIES = 12
LEAST_PER_S = 5
# A short run could hide a queue that grows, since deadlines are half a second away.
MOST_P99_MS = 100


def shortfall(run: Report) -> str:
    if missed := missed_deadlines(run):
        return f"{missed} deadlines missed"
    if not run["clean"] or run["as_decided"] < run["fed"]:
        return f"{run['fed'] - run['as_decided']} not as decided"
    p99_ms = run["latency_ms"]["p99"]
    return f"a queue of {p99_ms:.0f} ms" if p99_ms > MOST_P99_MS else ""


class Ceiling:
    def __init__(self, line_at: Callable[[int], Scenario], first: int) -> None:
        self.carried, self.run, self.beyond = 0, dict[str, float](), ""
        self._line_at, self._next = line_at, max(first, LEAST_PER_S)
        self._failed = self._tries = 0

    @property
    def found(self) -> bool:
        close = 0 < self._failed <= max(self.carried * CLOSE, self.carried + 1, LEAST_PER_S)
        return close or self._tries >= MOST_TRIES

    @property
    def per_s(self) -> float:
        """A feeder's gaps are random, so it may have given a little less than it was asked for."""
        return min(self.carried, self.run.get("per_s", 0))

    def step(self) -> None:
        rate, self._tries, run = self._next, self._tries + 1, None
        try:
            why = shortfall(run := Metered(self._line_at(rate)).run())
        except (BadInputError, DaemonFailedError, ProcessLookupError) as error:
            if self._tries == 1 and isinstance(error, BadInputError):
                raise
            why = f"the line was refused, or failed: {str(error).splitlines()[0]}"
        if why:
            self._failed, self.beyond = rate, f"at {rate}: {why}"
        elif run:
            self.carried, self.run = rate, run["latency_ms"] | {"per_s": run["items_per_s"]}
        if self.carried and self._failed:
            self._next = round((self.carried * self._failed) ** 0.5)
        elif why:
            self._next = max(round(rate / STEP**self._tries), LEAST_PER_S)
        else:
            self._next = round(max(rate * STEP, min(_by_cpu(run), 3 * rate)))


def _by_cpu(run: Report | None) -> float:
    """The rate that would nearly fill the cores, or the one that the simulator's process has."""
    if not (run and (busy := run["busy"])):
        return 0.0
    whole_ms = (sum(busy["cpu_ms"].values()) + busy["simulator_ms"]) / len(os.sched_getaffinity(0))
    return float(850 * busy["items"] / max(whole_ms, busy["simulator_ms"]))
