"""The journal's process. A slow disk stalls this and nothing else."""

from pathlib import Path

import msgspec

from sorter.config.worker_end import WorkerEnd, work
from sorter.core.messages import ALIVE_EVERY_S, Ready, Stored
from sorter.records.journal import Journal, Numbered


class JournalSetup(msgspec.Struct):
    path: str


def serve(end: WorkerEnd, setup: JournalSetup) -> None:
    journal = Journal(Path(setup.path))
    end.ready(Ready())
    decoder = msgspec.msgpack.Decoder(list[Numbered])
    while True:
        end.alive()
        batch = end.receive(decoder, ALIVE_EVERY_S)
        if batch:
            journal.append(batch)
            end.send(Stored(batch[-1].number))


if __name__ == "__main__":
    work(JournalSetup, serve)
