"""Notices a lane whose items keep taking the fail-safe exit, or an unknown one."""

from sorter.core.alarms import Alarm
from sorter.core.health import Health
from sorter.core.line import Line
from sorter.core.reasons import Reason, amiss
from sorter.core.record import ItemRecord
from sorter.core.units import HostNs

# Of how this run sorts.
NO_EVIDENCE = Reason.BYPASS, Reason.EARLIER_RUN, Reason.PLC_RESTARTED, Reason.SHUT_DOWN


class Streaks:
    def __init__(self, line: Line, health: Health) -> None:
        self._limits, self._health = line.alarms, health
        self._runs: dict[int, int] = {}  # fail-safes in a row, by lane

    def recorded(self, record: ItemRecord) -> None:
        now, lane, limits = record.now, record.lane, self._limits
        if record.reason in NO_EVIDENCE:
            return
        if not amiss(record.reason):
            if self._runs.pop(lane, 0) >= limits.failsafe_run:
                others = any(run >= limits.failsafe_run for run in self._runs.values())
                self._health.set(now, Alarm.FAILSAFE_RUN, others)
            return
        run = self._runs[lane] = self._runs.get(lane, 0) + 1
        why = f"{run} in a row on lane {lane}, the last for {record.reason}"
        if run == limits.failsafe_run:
            self._health.set(now, Alarm.FAILSAFE_RUN, True, why=why)
        if run == limits.failsafe_stop:
            self._health.set(now, Alarm.FAILSAFE_STOP, True, why=why)

    def started(self, now: HostNs) -> None:
        """With the feeder stopped no item can end a run, so the operator's word does."""
        self._runs.clear()
        for alarm in Alarm.FAILSAFE_RUN, Alarm.FAILSAFE_STOP:
            self._health.set(now, alarm, False)
