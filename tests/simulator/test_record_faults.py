"""The real daemon's records, through kills, swaps and a disk that fails."""

import json
import subprocess
import sys
from pathlib import Path

from sorter.core.record import ItemRecord
from sorter.core.units import SECOND
from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.daemon.shelf import Shelf
from sorter.records import queries
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME, reading
from sorter.simulator import disk_faults, kills, swaps
from sorter.simulator.bench_run import BenchRun
from sorter.simulator.bench_scenario import prepare_bench
from tests.lines import ROOT, edited, sound
from tests.running import scripted

SMALL_ROOM = """import sys
if "run" in sys.orig_argv:
    from sorter.daemon import stream
    stream.MAX_HELD_BYTES, stream.RESERVE = 10_000, 100
"""


def feeding(run, most, done):
    """The other items wait until `done`, however slow the machine."""
    while not done():
        run.world.feeder.switched_on = run.world.feeder.fed < most
        yield
    run.world.feeder.switched_on = True


def test_real_daemon_sorts_on_while_its_disk_is_full_read_only_or_stalled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    shim, source = folder / "shim.so", Path(__file__).with_name("bad_disk.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
    command = [
        "unshare",
        "-rm",
        sys.executable,
        "-m",
        "tests.simulator.bad_disk",
        folder / "d",
        shim,
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=200)
    assert done.stdout, done.stderr
    report = sound(json.loads(done.stdout))
    seen = report["seen"]
    assert "full" in seen["full"] and seen["read-only"]
    assert {"journal_down", "recorder_down"} <= seen["stalled"].keys()
    assert (seen["stopped"], seen["in_the_lot"], seen["integrity"]) == (
        ["ready", False],
        True,
        "ok",
    )
    assert report["lost"]["records"] == report["uncontrolled"] == 0
    assert report["lost"]["events"] and "trace_lost" in report["alarms"]
    assert report["as_decided"] > report["fed"] / 2


def test_real_daemon_counts_each_record_that_it_has_no_room_for(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SMALL_ROOM)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(disk_faults, "LASTS_NS", 3 * SECOND)
    report = scripted(lambda run: iter(()), "coal", 50, faults=frozenset({"disk-read-only"}))
    assert report["lost"]["records"] == report["unaccounted"] > 0
    assert {"journal_behind", "records_dropped"} <= set(report["alarms"])
    assert "journal_down" in report["disk_faults"][0]["alarms"]
    assert not (report["clean"] or report["missorted"])


def test_real_daemon_keeps_its_journal_through_kills_and_swaps(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(kills, "FEEDS_S", (2.0, 2.5))
    monkeypatch.setattr(kills, "DOWN_S", (0.1, 0.2))
    monkeypatch.setattr(swaps, "BETWEEN_NS", SECOND // 2)
    state, faults = tmp_path_factory.mktemp("s"), frozenset({"all-killed", "model-swaps"})

    def script(run):
        killed, user = run.world.troubles.spans["all-killed"], run._faults.swaps
        yield from feeding(run, 30, lambda: user._answered)
        yield from feeding(run, 90, lambda: len(killed) > 1 and user._figures["refusals"])

    report = sound(scripted(script, "coal", 100, state, faults=faults))
    assert not report["failures"]
    assert report["kills"]["kills"] >= 2 and report["swaps"]["swaps"] >= 2
    items = [r for r in read_records(state / FILE_NAME) if isinstance(r, ItemRecord) and r.rule]
    assert len({item.models["lumps"] for item in items}) == 2
    assert len(Shelf(state).choice().history) == 1


def test_real_daemon_at_a_bench_is_refereed_through_a_users_swap(tmp_path_factory, tmp_path):
    state = tmp_path_factory.mktemp("s")
    edited(tmp_path, "macerals", recipe=[('name = "', 'name = "other-')])

    def swap(status):
        if status["items"] == 1 and not status["recipe"]["name"].startswith("other"):
            ask(state / SOCKET_NAME, "recipe", 60, file=str(tmp_path / "recipe.toml"))

    run = BenchRun(prepare_bench("macerals", items=2, state=state), state=state)
    assert sound(run.run(swap))["fed"] == 2
    assert len({r.recipe for r in run.records if isinstance(r, ItemRecord)}) == 2
    with reading(state / FILE_NAME) as database:
        assert queries.last_run(database).record.simulated
