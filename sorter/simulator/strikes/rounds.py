"""Faults that strike together, and what the journal says of them and of the recovery."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sorter.core.reasons import amiss
from sorter.core.record import AlarmRecord, GapRecord, ItemRecord, Record, Result
from sorter.core.units import MS, SECOND
from sorter.simulator.report import Report
from sorter.simulator.strikes.harms import HARMS, NO_RECOVERY, expected
from sorter.simulator.strikes.scene import Strike


@dataclass
class Round:
    strikes: list[Strike]
    begun_ns: int = 0  # when the line was first well; what it said before is no fault's doing
    well_ns: int = 0  # when the daemon next showed every part at work, and gave the permit
    standing: list[str] = field(default_factory=list)  # alarms that never cleared

    @property
    def faults(self) -> list[str]:
        return [strike.fault for strike in self.strikes]

    def report(self, records: Iterable[Record]) -> Report:
        """With `failures`, any of which makes the run not clean."""
        records = [*records]
        signs = [*dict.fromkeys(filter(None, map(self._sign, records)))]
        failures = [f"{each.fault}: {why}" for each in self.strikes for why in each.failures]
        for each in self.strikes:
            wanted = expected(each.fault, self.faults)
            if not each.start_ns:
                failures.append(f"{each.fault} never struck")
            elif wanted and {*signs}.isdisjoint(wanted):
                failures.append(f"{each.fault} raised no {' or '.join(wanted)}")
        end_ns = max(each.end_ns for each in self.strikes)
        items = (r for r in records if isinstance(r, ItemRecord) and r.seen_ns > end_ns)
        sorted_ns = min((_judged_ns(r) for r in items if _is_sorted(r)), default=0)
        recovered = bool(self.well_ns and sorted_ns)
        struck = all(each.start_ns for each in self.strikes)
        if struck and not recovered and NO_RECOVERY.isdisjoint(self.faults):
            failures.append("the line did not recover")
        timed = recovered and not all(HARMS[fault].lasting for fault in self.faults)
        recover_s = round((max(sorted_ns, self.well_ns) - end_ns) / SECOND, 1)
        return {
            "signs": signs,
            "recover_s": recover_s if timed else None,
            "failures": failures + [f"{alarm} never cleared" for alarm in self.standing],
        }

    def _sign(self, record: Record) -> str | None:
        if isinstance(record, AlarmRecord) and record.active and record.now > self.begun_ns:
            return record.alarm
        return record.reason if isinstance(record, GapRecord) else None


def _is_sorted(record: ItemRecord) -> bool:
    """If it is not truly as decided, the referee will not call the run clean."""
    known = record.result is not Result.UNKNOWN
    return known and record.rule is not None and not amiss(record.reason)


def _judged_ns(record: ItemRecord) -> int:
    waits = record.latency_ms.items()
    times = (record.readings[view].arrived_ns + int(ms * MS) for view, ms in waits)
    return max(times, default=record.seen_ns)
