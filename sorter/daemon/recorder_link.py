"""The control process's end of the recorder: hands over the trace, and never waits for it."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.messages import Ready, Stored
from sorter.daemon.control_socket import Handlers
from sorter.daemon.setup import Setup
from sorter.daemon.supervision import START_WITHIN_S, Worker
from sorter.records.entries import Entry
from sorter.records.recorder_worker import RecorderSetup
from sorter.records.topics import Batch, Finish
from sorter.records.tracer import Tracer

HUNG_AFTER_S = 5.0
FINISH_WITHIN_S = 3.0


class RecorderLink:
    def __init__(
        self,
        setup: Setup,
        run: int,
        slots: dict[str, int],
        tracer: Tracer,
        tell: Callable[[events.Event], None],
        publish: Callable[[Entry], object],
    ) -> None:
        self._tracer, self._tell, self._publish = tracer, tell, publish
        own = RecorderSetup(str(setup.state), run, setup.station.records.model_dump(), slots)
        self.worker = Worker(
            "sorter.records.recorder_worker", own, Stored, [*slots.values()],
            HUNG_AFTER_S, START_WITHIN_S, self._received, self._died,
        )  # fmt: skip
        self._finished = asyncio.Event()

    @property
    def handlers(self) -> Handlers:
        return {}

    def status(self) -> dict[str, Any]:
        return {}

    def flush(self) -> None:
        self.worker.send(Batch(time.time_ns() - time.monotonic_ns(), *self._tracer.take()))

    async def finish(self) -> None:
        self.flush()
        self.worker.send(Finish())
        await asyncio.wait([asyncio.create_task(self._finished.wait())], timeout=FINISH_WITHIN_S)

    def _received(self, message: Ready | Stored) -> None:
        if isinstance(message, Stored):
            self._finished.set()
        else:
            self._tracer.start_anew()
            self._tell(events.Warned(time.monotonic_ns(), Alarm.RECORDER_DOWN))

    def _died(self, why: str) -> None:
        self._tell(events.Warned(time.monotonic_ns(), Alarm.RECORDER_DOWN, why))
