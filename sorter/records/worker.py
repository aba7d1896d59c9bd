"""The journal's process. A slow disk stalls this and nothing else."""

import contextlib
import sqlite3
import time
from pathlib import Path

import msgspec

from sorter.config.worker_end import ControlGoneError, WorkerEnd, work
from sorter.core.messages import ALIVE_EVERY_S, Ready, Stored, Troubled
from sorter.records.entries import Numbered
from sorter.records.journal import Journal

COMMIT_EVERY_S = 0.2
NOTE_ALIVE_EVERY_S = 10.0
RETRY_S = 0.25


class JournalSetup(msgspec.Struct):
    path: str
    commit_every_s: float = COMMIT_EVERY_S


def serve(end: WorkerEnd, setup: JournalSetup) -> None:
    journal = Journal(Path(setup.path))
    end.ready(Ready())
    decoder = msgspec.msgpack.Decoder(list[Numbered])
    entries, trouble, run, stored_s = list[Numbered](), "", 0, 0.0
    while True:
        time.sleep(RETRY_S if trouble else setup.commit_every_s)
        try:
            while batch := end.receive(decoder, 0 if entries else ALIVE_EVERY_S):
                entries += batch
        except ControlGoneError:
            journal.append(entries)  # what a killed control process left in the channel
            return
        why, now_s = "", time.monotonic()
        try:
            if entries:
                journal.append(entries)
                run, stored_s = entries[-1].run, now_s
            elif now_s - stored_s > NOTE_ALIVE_EVERY_S:
                journal.alive(run, time.time_ns())
                stored_s = now_s
        except sqlite3.Error as error:
            why = str(error)
        with contextlib.suppress(ControlGoneError):
            end.alive()
            if entries and not why:
                number, entries = entries[-1].number, []
                end.send(Stored(number))
            if why != trouble:
                end.send(Troubled(trouble := why))


if __name__ == "__main__":
    work(JournalSetup, serve)
