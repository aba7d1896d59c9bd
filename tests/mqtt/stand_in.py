"""The real link, worker and control socket, around a journal written by hand and no belt."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

from sorter.config.mqtt import Mqtt
from sorter.config.presets import locate
from sorter.config.station_reader import read_station
from sorter.daemon.broker_link import BrokerLink
from sorter.daemon.control_socket import ControlSocket, Request
from sorter.daemon.places import SOCKET_NAME

ROOT = "sorter/plums"
STATION = read_station(locate("plums"))
IDLE = {
    "mode": "sorting", "wish": "start", "recipe": {"name": "fruit", "id": "r1"}, "lot": None,
    "items": 0, "exits": {}, "unknown": 0, "reasons": {}, "items_per_s": 0, "lot_counts": None,
    "alarms": [], "cleared_alarms": [], "lots_in_flight": [],
}  # fmt: skip


class Control:
    def __init__(self, ledger, port, simulated=False, **keys):
        self.status, self.events, self.notes, self._ledger = dict(IDLE), [], [], ledger
        station = STATION.model_copy(update={"mqtt": Mqtt(host="127.0.0.1", port=port, **keys)})
        setup = SimpleNamespace(station=station, state=ledger.folder)
        recording = SimpleNamespace(run=ledger.run, note=self.notes.append)
        self.link = BrokerLink(setup, simulated, recording, self._spawn, self.events.append)
        self._tasks, self._stop = [], threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    @property
    def why(self):
        return self.link.status()["why"]

    def _spawn(self, job):
        self._tasks.append(asyncio.create_task(job))

    async def _run(self):
        async def status(_):
            return {"run": self._ledger.run, "published": self._ledger.number} | self.status

        socket = ControlSocket({"status": (Request, status)}, dict, {}, {})
        async with socket.serving(self._ledger.folder / SOCKET_NAME):
            self.link.start()
            await asyncio.to_thread(self._stop.wait)
            await self.link.finish()
        for task in self._tasks:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
