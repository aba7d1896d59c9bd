import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from sorter.core.errors import BadInputError
from sorter.core.modes import Mode
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, ModeRecord
from sorter.daemon import stream as stream_module
from sorter.daemon.stream import Stream
from sorter.records.entries import Numbered, RunEnded
from sorter.records.journal import Journal, read_records
from sorter.records.rows import select
from sorter.records.tallies import summaries
from sorter.records.worker import JournalSetup
from tests.lines import virtual


def test_records_come_back_whole_and_once(tmp_path):
    run, records = virtual("plums", "touching", items=100), []
    run.listeners.append(records.append)
    run.run()
    entries = [Numbered(1, number, 0, record) for number, record in enumerate(records, 1)]
    with closing(Journal(tmp_path / "j")) as journal:
        journal.append(entries[:60])
        journal.append(entries[40:])
    assert list(read_records(tmp_path / "j")) == records


def test_item_that_two_runs_recorded_is_marked_so_that_it_counts_once(tmp_path):
    run, records = virtual("coal", items=3), []
    run.listeners.append(records.append)
    run.run()
    first, second, _ = (each for each in records if isinstance(each, ItemRecord))
    left = [replace(first, reason=Reason.SHUT_DOWN), second]
    found = [replace(each, item=each.item + 10, reason=Reason.EARLIER_RUN) for each in left]
    with closing(Journal(tmp_path / "j")) as journal:
        for run, records in enumerate((left, found), 1):
            journal.append([Numbered(run, n, 0, each) for n, each in enumerate(records, 1)])
        assert [row.completes for row in select(journal.database)] == [None, None, first.item, None]


def test_batch_that_fails_half_way_is_stored_whole_on_the_next_try(tmp_path):
    run, records = virtual("coal", items=200), []
    run.listeners.append(records.append)
    run.run()
    entries = [Numbered(1, n, n, each) for n, each in enumerate([*records, RunEnded()], 1)]
    with closing(Journal(tmp_path / "j")) as journal:
        journal.append(entries[:20])
        (pages,) = journal.database.execute("PRAGMA page_count").fetchone()
        journal.database.execute(f"PRAGMA max_page_count = {pages + 5}")
        with pytest.raises(sqlite3.OperationalError, match="full"):
            journal.append(entries)
        journal.database.execute("PRAGMA max_page_count = 100000")
        journal.append(entries)
        assert summaries(journal.database)[0].endings.total() == 200
    assert list(read_records(tmp_path / "j")) == records


def test_newer_journal_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "j")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (tmp_path / "j").read_bytes()
    with pytest.raises(BadInputError, match="user_version = 99"):
        Journal(tmp_path / "j")
    assert (tmp_path / "j").read_bytes() == before


def test_stream_holds_records_until_stored_and_counts_what_it_drops(monkeypatch):
    monkeypatch.setattr(stream_module, "MAX_HELD_BYTES", 500)
    batches = []
    stream = Stream(lambda batch: batches.append([msgspec.msgpack.decode(raw) for raw in batch]))
    for _ in range(10):
        stream.publish(ModeRecord(0, Mode.READY))
    for _ in range(2):  # the journal's process dies before it answers, and comes back
        stream.journal_started()
    assert batches[0] == batches[1]
    assert 0 < stream.dropped == 10 - len(batches[0])
    stream.journal_at(batches[1][-1]["number"])
    assert stream.waiting == 1  # the count of those lost


def test_journal_stores_what_a_killed_control_process_had_handed_over(tmp_path):
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs:
        worker = subprocess.Popen([sys.executable, "-m", "sorter.records.worker"], stdin=theirs)
        ours.send(msgspec.msgpack.encode(JournalSetup(str(tmp_path / "j"))))
        ours.recv(1000, socket.MSG_PEEK)  # it is ready, and this end dies with that unread
        for number in range(1, 31):
            ours.send(msgspec.msgpack.encode([Numbered(1, number, 0, ModeRecord(0, Mode.READY))]))
    worker.wait(20)
    assert len(list(read_records(tmp_path / "j"))) == 30
