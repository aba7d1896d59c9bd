"""A mosquitto that can be stopped and frozen, and what has reached it."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import aiomqtt

from sorter.core.errors import BadInputError
from sorter.core.record import AlarmRecord
from sorter.records import queries
from sorter.records.journal import read_records
from sorter.records.schema import reading
from sorter.records.tallies import summaries
from sorter.simulator.tied import tied

HOST = "127.0.0.1"
TOPICS = "sorter/+/events/lot", "sorter/+/events/alarm"
START_WITHIN_S, QUIET_S = 10.0, 0.5
SETTINGS = """\
listener {port} {host}
allow_anonymous true
user root
persistence true
persistence_location {folder}/
max_queued_messages 0
"""  # were root to become another user, the broker would no longer end with us


def mosquitto() -> str | None:
    return shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin")


class Broker:
    """It keeps lots and alarms for a subscriber that is away, whose reading would disturb a run."""

    def __init__(self, folder: Path) -> None:
        with socket.create_server((HOST, 0)) as free:
            self.port: int = free.getsockname()[1]
        self._settings = folder / "mosquitto.conf"
        self._settings.write_text(SETTINGS.format(port=self.port, host=HOST, folder=folder))
        self._process: subprocess.Popen[bytes] | None = None
        self._events: dict[str, dict[str, Any]] = {}  # by id, as one may come twice

    def run(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGCONT)
            return
        command = tied([str(mosquitto()), "-c", str(self._settings)], signal.SIGKILL)
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0)
        until_s = time.monotonic() + START_WITHIN_S
        while self._process.poll() is None and time.monotonic() < until_s:
            with contextlib.suppress(OSError), socket.create_connection((HOST, self.port)):
                return
            time.sleep(0.02)
        raise BadInputError(f"bench: mosquitto did not start on port {self.port}")

    def freeze(self) -> None:
        assert self._process
        self._process.send_signal(signal.SIGSTOP)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait()

    def events(self) -> list[dict[str, Any]]:
        """All since the first call, which subscribes."""
        with ThreadPoolExecutor(1) as pool:  # playwright has this thread's event loop
            pool.submit(asyncio.run, self._collect()).result()
        return [*self._events.values()]

    async def _collect(self) -> None:
        client = aiomqtt.Client(HOST, self.port, identifier="bench", clean_session=False)
        async with client:
            await client.subscribe([(topic, 1) for topic in TOPICS])
            with contextlib.suppress(TimeoutError):
                while message := await asyncio.wait_for(anext(client.messages), QUIET_S):
                    event = json.loads(message.payload)
                    self._events.setdefault(event["id"], event)


def compared(events: list[dict[str, Any]], journal: Path) -> dict[str, Any]:
    with reading(journal) as database:
        lots = [lot.id for lot in queries.lots(database, "WHERE ended_ns NOT NULL")]
        sums = summaries(database, lots)
    totals = {e["lot"]["id"]: e["totals"] for e in events if e.get("event") == "ended"}
    equal = sum(
        _same(totals[n], sums[n].exits if n in sums else Counter()) for n in {*lots} & {*totals}
    )
    records = (r for r in read_records(journal, last=0) if isinstance(r, AlarmRecord))
    alarms = Counter((r.alarm, r.subject, r.active, r.detail) for r in records)
    heard = Counter(
        (e["alarm"], e["subject"], e["active"], e["detail"]) for e in events if "alarm" in e
    )
    return {
        "lots": len(lots),
        "lots_equal": equal,
        "alarms": alarms.total(),
        "alarms_equal": (alarms & heard).total(),
        "alarm_kinds": sorted({alarm for alarm, *_ in alarms}),
        "met": 0 < len(lots) == equal == len(totals) and bool(alarms) and alarms == heard,
    }


def _same(totals: dict[str, Any], exits: Counter[str | None]) -> bool:
    told = Counter({**totals["exits"], None: totals["unknown"]})
    return told == exits and totals["items"] == exits.total()
