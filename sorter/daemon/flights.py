"""The flight recorder: has the last minutes of the trace saved, after an alarm or on demand."""

import asyncio
import contextlib
import logging
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import msgspec

from sorter.core.alarms import Alarm
from sorter.core.errors import BadInputError
from sorter.core.units import MINUTE_NS, SECOND, HostNs
from sorter.records.saving import BY_HAND, Saved

AFTERMATH_NS = 5 * SECOND
RETRY_NS = 30 * SECOND
GIVE_UP_NS = 600 * SECOND
OWN = Alarm.RECORDER_DOWN, Alarm.TRACE_LOST, Alarm.LOW_DISK

log = logging.getLogger("sorter")


class Flights:
    """At most one in each `flight_min`. Alarms in between wait, and share the next, longer one."""

    def __init__(self, state: Path, flight_min: float) -> None:
        self.saved = 0
        self._state, self._span_ns = state, int(flight_min * MINUTE_NS)
        self._waiting: tuple[HostNs, Alarm] | None = None  # the first that no flight holds
        self._reach: HostNs | None = None  # the start of the save under way
        self._not_before_ns = 0
        self._task: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()

    def alarm(self, now: HostNs, alarm: Alarm) -> None:
        if self._span_ns and alarm not in OWN:
            self._waiting = self._waiting or (now, alarm)

    def hold_ns(self, now: HostNs) -> int:
        """How far back the trace is still needed."""
        return now - (self._reach or (self._waiting[0] - self._span_ns if self._waiting else now))

    def review(self, now: HostNs) -> None:
        """To be called only while the trace is being written."""
        due = self._waiting and now >= max(self._waiting[0] + AFTERMATH_NS, self._not_before_ns)
        if due and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._save_waiting(now))

    async def finish(self, within_s: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                if self._task:
                    await self._task
                if self._waiting:
                    await self._save_waiting(time.monotonic_ns())

    async def save(self, minutes: float | None, why: str = BY_HAND) -> Saved:
        """In a process of its own, at low priority, which can hold up nothing."""
        command = "-P", "-m", "sorter.records.saving", self._state, str(minutes or 0), why
        async with self._turn:
            process = await asyncio.create_subprocess_exec(
                sys.executable, *command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, process_group=0
            )
            try:
                answer, complaint = await process.communicate()
            except asyncio.CancelledError:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                raise
        if process.returncode:
            raise BadInputError(complaint.decode(errors="replace").strip() or "it was killed")
        return msgspec.json.decode(answer, type=Saved)

    async def _save_waiting(self, now: HostNs) -> None:
        assert self._waiting
        first_ns, alarm = waiting = self._waiting
        self._reach, self._waiting = (
            max(first_ns, now - GIVE_UP_NS - self._span_ns) - self._span_ns,
            None,
        )
        try:
            # The trace grows while the process starts.
            saved = await self.save((now - self._reach + AFTERMATH_NS) / MINUTE_NS, alarm)
        except (BadInputError, OSError) as error:
            log.warning("the flight for %s could not be saved: %s", alarm, error)
            self._waiting = waiting if now - first_ns < GIVE_UP_NS else self._waiting
            self._not_before_ns = now + RETRY_NS
        else:
            log.info("saved the flight for %s as %s", alarm, saved.file)
            self.saved += 1
            self._not_before_ns = now + max(self._span_ns, RETRY_NS)
        finally:
            self._reach = None
