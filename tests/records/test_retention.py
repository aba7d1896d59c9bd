import json
import os
import shutil
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from sorter.core.record import ItemRecord
from sorter.core.units import DAY_NS
from sorter.records import retention as retention_module
from sorter.records import tallies
from sorter.records import writing as writing_module
from sorter.records.calendar import Calendar
from sorter.records.entries import Change, Lot, Numbered, RunEnded
from sorter.records.holdings import holdings
from sorter.records.journal import Journal
from sorter.records.kept import file_for
from sorter.records.pruning import Pruner
from sorter.records.retention import Retention
from sorter.records.trace_folder import next_file, stamp
from sorter.records.writing import Writing
from tests.lines import ROOT, virtual
from tests.records.batches import Feed, keeping, sequences, traces

MB = 1 << 20
Disk = namedtuple("Disk", "total used free")


def made(state, kind, days, size=0):
    time_ns = time.time_ns() - int(days * DAY_NS)
    path = {
        "trace": next_file(state / "traces", time_ns),
        "pictures": file_for(state, time_ns),
    }.get(kind, state / "traces/saved" / f"{stamp(time_ns)}-{kind}.mcap")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    os.utime(path, ns=(time_ns, time_ns))
    return path


def test_only_the_recorders_own_old_files_go(tmp_path):
    old = [made(tmp_path, "trace", 15), made(tmp_path, "pictures", 91)]
    old.append(Path(f"{old[1]}-wal"))
    newer, link = made(tmp_path, "pictures", 300), made(tmp_path, "trace", 99)
    newer.write_bytes(bytes(60) + (2).to_bytes(4))
    others = "collected.sqlite", "traces/mine.mcap", "pictures/2020-01-01T00Z.sqlite.copy"
    kept = [newer, link, *(tmp_path / name for name in others)]
    kept += [made(tmp_path, *each) for each in (("trace", 13), ("pictures", 89), ("low_air", 999))]
    link.unlink()
    link.symlink_to(kept[2])
    for path in old[2], *kept[2:5]:
        path.touch()
    Retention(tmp_path, keeping()).sweep()
    assert [path for path in old + kept if path.exists()] == kept


def test_room_is_made_from_traces_then_pictures_then_flights(tmp_path, monkeypatch):
    ages = ("trace", 2), ("trace", 1), ("pictures", 9), ("pictures", 8), ("trace", 0)
    files = [made(tmp_path, *each, 5000) for each in ages]
    files += [made(tmp_path, "low_air", 30, 100)]
    mine, gone = made(tmp_path, "by-hand", 40, 5000), []
    for total in range(60_000, 0, -100):
        monkeypatch.setattr(retention_module.shutil, "disk_usage", lambda _, t=total: Disk(t, 0, t))
        Retention(tmp_path, keeping()).sweep()
        gone += [path for path in files if path not in gone and not path.exists()]
    assert gone[:2] == files[:2] and gone[-1] == files[-1] and mine.exists()
    assert gone.index(files[2]) < gone.index(files[3])


def test_flights_of_a_flapping_alarm_cannot_push_out_the_rest(tmp_path, monkeypatch):
    rest = [made(tmp_path, kind, 3, 10_000) for kind in ("trace", "pictures")]
    flights = [made(tmp_path, "overload", 2 - n / 10, 10_000) for n in range(20)]
    monkeypatch.setattr(retention_module.shutil, "disk_usage", lambda _: Disk(200_000, 0, 200_000))
    Retention(tmp_path, keeping()).sweep()
    assert [path for path in rest + flights if path.exists()] == rest + flights[-6:]


def test_no_trace_days_keeps_the_flights_minutes_and_those_of_one_that_waits(tmp_path):
    files = [made(tmp_path, "trace", minutes / 1440) for minutes in (12, 8, 4)]
    retention = Retention(tmp_path, keeping(trace_days=0))
    for minutes, left in (9, 2), (0, 1):
        retention.hold_ns = minutes * DAY_NS // 1440
        retention.sweep()
        assert [path for path in files if path.exists()] == files[-left:]


def test_clock_that_jumps_years_ahead_is_believed_only_slowly(tmp_path, monkeypatch):
    files, now = [made(tmp_path, "trace", 1), made(tmp_path, "pictures", 1)], time.time_ns()
    (running := Retention(tmp_path, keeping())).sweep()
    monkeypatch.setattr(time, "time_ns", lambda: now + 3000 * DAY_NS)
    for retention in running, Retention(tmp_path, keeping()):
        retention.sweep()
    assert all(path.exists() for path in files)
    calendar, later = Calendar(tmp_path), time.monotonic_ns() + DAY_NS
    monkeypatch.setattr(time, "monotonic_ns", lambda: later)
    assert (calendar.now_ns() - now) / DAY_NS == pytest.approx(24, abs=0.1)


def test_old_rows_go_by_blocks_but_not_the_last_item_a_batch_or_a_labelled_one(tmp_path):
    run, records = virtual("coal", items=1), []
    run.listeners.append(records.append)
    run.run()
    (record,) = (each for each in records if isinstance(each, ItemRecord))
    items = [replace(record, item=n, lot=int(n == 3)) for n in range(1, 9)]
    entries = [Numbered(1, n, n * DAY_NS, r) for n, r in enumerate([*items, RunEnded()], 1)]
    labels = [Change("", "label", item, {"label": text}) for item, text in ("2a", "4a", ("4", ""))]
    with closing(Journal(tmp_path / "j")) as journal:
        journal.append(entries)
        journal.note([Lot(id=1, name="", kind="teach", started_ns=0), *labels])
        with journal.database as database:
            database.execute("INSERT INTO products (id) VALUES ('p')")
            database.execute(
                "INSERT INTO shadow (product, item, run) SELECT 'p', item, 1 FROM items"
            )
        for days, left in (5.5, [2, 3, 6, 7, 8]), (99, [2, 3, 8]):
            pruner = Pruner(tmp_path / "j")
            while pruner.step(int(days * DAY_NS)):
                pass
            for table in "items", "shadow":
                assert [n for (n,) in database.execute(f"SELECT item FROM {table}")] == left
        assert sum(each.endings.total() for each in tallies.summaries(database).values()) == 8


def on_a_small_disk(state):
    """Runs in a namespace of its own, where `state` is 16 MB."""
    writing_module.ASK_EVERY_S = writing_module.RETRY_S = 0
    feed, filler, seen = Feed(writing := Writing(state, 1, 14), 3), state / "filler", {}
    retention = Retention(state, keeping(), lambda: {writing.trace.path, writing.keeper.path})

    def go(name, steps, sweeping=True):
        most = 0
        for _ in range(steps):
            if sweeping:
                retention.sweep()
            writing.trace.most_bytes = writing.keeper.most_bytes = retention.file_bytes
            written = feed.step(low_disk=retention.low_disk)
            most = max(most, sum(each.size for each in holdings(state)))
        free = shutil.disk_usage(state).free
        seen[name] = most / MB, free / MB, written.trouble, written.low_disk, feed.lost_events

    go("share", 300)
    with filler.open("wb", buffering=0) as file:
        file.write(bytes(16 * MB))
    first, files = feed.events, len(traces(state))
    go("full", 20, sweeping=False)
    seen["new files"] = len([*state.glob("traces/*")]) - files
    filler.unlink()
    go("freed", 5, sweeping=False)
    seen["missing"] = len({*range(first, feed.events)} - {*sequences(traces(state))})
    for size in 8, 11, 13, 15:
        go("between", 3)
        with filler.open("wb", buffering=0) as file:
            file.write(bytes(size * MB))
    go("low", 5)
    filler.unlink()
    go("again", 5)
    writing.close()
    subprocess.run(["mount", "-o", "remount,ro", state], check=True)
    go("read-only", 3)
    subprocess.run(["mount", "-o", "remount,rw", state], check=True)
    go("writable", 3)
    print(json.dumps(seen))


def test_small_disk_keeps_its_share_and_reserve_and_a_full_one_has_each_loss_counted(tmp_path):
    code = "from tests.records.test_retention import *; on_a_small_disk(Path(sys.argv[1]))"
    mount = 'mount -t tmpfs -o size=16m none "$0" && exec "$1" -c "$2" "$0"'
    command = ["unshare", "-rm", "sh", "-c", mount, tmp_path, sys.executable, code]
    seen = json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)
    assert 6 < seen["share"][0] <= 8 and seen["share"][2:] == ["", "", 0]
    assert "No space left" in seen["full"][2] and seen["new files"] <= 0
    assert seen["freed"][2] == "" and seen["freed"][4] == seen["missing"] > 0
    assert "kept for the journal" in seen["low"][3] and seen["low"][2]
    assert "Read-only" in seen["read-only"][2]
    assert seen["again"][2:4] == seen["writable"][2:4] == ["", ""]
