"""What has reached a broker, against what the journal holds."""

import asyncio
import contextlib
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import aiomqtt

from sorter.core.record import AlarmRecord
from sorter.records import queries
from sorter.records.journal import read_records
from sorter.records.schema import reading
from sorter.records.tallies import summaries
from sorter.simulator.mosquitto import HOST, Mosquitto

TOPICS = "sorter/+/events/lot", "sorter/+/events/alarm"
QUIET_S = 0.5


class Broker(Mosquitto):
    """It keeps lots and alarms for a subscriber that is away, whose reading would disturb a run."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._events: dict[str, dict[str, Any]] = {}  # by id, as one may come twice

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
