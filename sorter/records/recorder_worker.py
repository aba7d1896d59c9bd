"""The recorder's process."""

from pathlib import Path
from typing import Any

import msgspec

from sorter.config.records import Records
from sorter.config.worker_end import WorkerEnd, work
from sorter.core.messages import ALIVE_EVERY_S, Ready, Stored
from sorter.records.recorder import Recorder
from sorter.records.topics import Batch, Finish
from sorter.sensing.slots import Slots


class RecorderSetup(msgspec.Struct):
    state: str
    run: int
    settings: dict[str, Any]
    slots: dict[str, int]  # descriptors, by device


def serve(end: WorkerEnd, setup: RecorderSetup) -> None:
    slots = {device: Slots(descriptor) for device, descriptor in setup.slots.items()}
    settings = Records(**setup.settings)
    recorder = Recorder(Path(setup.state), setup.run, settings, lambda d, n: slots[d].get(n))
    end.ready(Ready())
    decoder = msgspec.msgpack.Decoder(Batch | Finish)
    try:
        while True:
            end.alive()
            if isinstance(order := end.receive(decoder, ALIVE_EVERY_S), Batch):
                recorder.take(order)
            elif order:
                recorder.close()
                end.send(Stored(0))
    finally:
        recorder.close()


if __name__ == "__main__":
    work(RecorderSetup, serve)
