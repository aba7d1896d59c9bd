"""Which runs the matrix chooses, and that each of its checks can fail."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from sorter.bench import faults as matrix
from sorter.cli import bench
from sorter.core.alarms import Alarm
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord, Result
from sorter.core.units import SECOND
from sorter.simulator.faults import FAULTS
from sorter.simulator.scenario import prepare
from sorter.simulator.strikes.conductor import ACTS
from sorter.simulator.strikes.harms import HARMS
from sorter.simulator.strikes.rounds import Round
from sorter.simulator.strikes.run import LINE
from sorter.simulator.strikes.scene import Strike
from sorter.simulator.strikes.wall_clock import WallClock
from sorter.simulator.virtual import VirtualRun
from tests.lines import ROOT, clean

STALLED = frozenset({"belt-stalled"})
DOWN = AlarmRecord(11 * SECOND, Alarm.DEVICE_DOWN, "camera", True, "")


def item(seen_s, reason=None):
    empty = {key: {} for key in ("models", "readings", "outputs", "latency_ms", "link_wait_ms")}
    return ItemRecord(
        now=(seen_s + 2) * SECOND, item=1, lane=1, tag=0, boot=0, seen_ns=seen_s * SECOND,
        length_mm=30.0, recipe="", grade="first", rule=None if reason else "sugar", ordered="end",
        result=Result.PASSED, exit="end", reason=reason, **empty,
    )  # fmt: skip


def judged(*records, faults=("camera-killed",), struck_s=10, **round_):
    strikes = [Strike(name, struck_s * SECOND, struck_s * SECOND) for name in faults]
    return Round(strikes, **{"begun_ns": 5 * SECOND, "well_ns": 12 * SECOND} | round_).report(
        records
    )


def test_every_fault_can_be_acted_out_and_is_documented():
    assert ACTS.keys() == HARMS.keys()
    assert FAULTS.keys() - HARMS.keys() == {"slow-inference", "crashes", "jet-offset"}
    manual = (ROOT / "docs/faults.md").read_text()
    assert HARMS.keys() - FAULTS.keys() <= {*re.findall(r"`([\w-]+)`", manual)}


def test_default_is_every_fault_alone_and_pairs_that_the_seed_fixes():
    chosen = matrix.cases((), None, 3)
    assert chosen[: len(HARMS)] == [(fault,) for fault in HARMS]
    assert len({*chosen}) == len(HARMS) + matrix.PAIRS
    assert chosen == matrix.cases((), None, 3) != matrix.cases((), None, 4)


def test_named_faults_are_paired_only_with_each_other():
    names = ["unplugged+low-air", "echo", "saturated"]
    named = [("low-air", "unplugged"), ("echo",), ("saturated",)]
    assert matrix.cases(names, None, 0) == named
    assert matrix.cases(names, 5, 0) == [*named, ("echo", "saturated")]


@pytest.mark.parametrize("name", ["", "gremlins", "echo+echo", "echo+slip+stops", "echo+bad-crc"])
def test_fault_that_cannot_be_run_is_refused(name):
    with pytest.raises(BadInputError, match="FAULT"):
        matrix.cases([name], None, 0)


def test_recovery_lasts_until_a_later_item_is_sorted():
    found = judged(item(9), DOWN, item(11, Reason.DEVICE_DOWN), item(13), item(14))
    assert found == {"signs": ["device_down"], "recover_s": 3.0, "failures": []}


@pytest.mark.parametrize(
    ("records", "changes", "failure"),
    [
        ((DOWN, item(13)), {"struck_s": 0}, "camera-killed never struck"),
        ((item(13),), {}, "camera-killed raised no device_down"),
        ((DOWN, item(13)), {"begun_ns": 12 * SECOND}, "camera-killed raised no device_down"),
        ((DOWN, item(9), item(13, Reason.LATE)), {}, "the line did not recover"),
        ((DOWN, item(13)), {"well_ns": 0}, "the line did not recover"),
        ((DOWN, item(13)), {"standing": ["overload"]}, "overload never cleared"),
    ],
)
def test_run_fails_unless_it_struck_alarmed_and_recovered(records, changes, failure):
    assert judged(*records, **changes)["failures"] == [failure]


def test_dead_link_hides_low_air_but_not_the_other_way_round():
    found = judged(item(13), faults=("low-air", "unplugged"))
    assert found["failures"] == ["unplugged raised no link_lost"]


def test_referee_faults_a_jet_that_fires_at_an_item_that_slid():
    run = VirtualRun(prepare(str(LINE), items=20, symbolic=True))
    run.world.feeder.slide_mm = 0.01  # too little for the second eye to tell
    assert run.run()["missorted"] > 10


def test_item_that_stands_under_the_line_camera_takes_the_failsafe_exit():
    run = VirtualRun(prepare(str(LINE), items=300, faults=STALLED, symbolic=True))
    for _ in range(20):
        run.world.motion.stall(2.0)
    assert clean(run)["reasons"]["no_reading"]


def test_stepped_clock_is_the_wall_clock_of_the_given_process_alone(tmp_path):
    clock, code = WallClock(tmp_path), "import time; print([time.time(), time.monotonic()])"
    with clock.wrong_by(-7200):
        environment = os.environ | clock.environment
        told = subprocess.check_output([sys.executable, "-c", code], env=environment)
        wall_s, monotonic_s = json.loads(told)
        assert (time.time() - time.monotonic()) - (wall_s - monotonic_s) == pytest.approx(
            7200, abs=60
        )


def test_run_that_broke_off_is_in_the_table_and_fails_the_command(monkeypatch):
    row = {"faults": ["echo"], "failures": ["the daemon ended"], "clean": False}
    monkeypatch.setattr(matrix, "_side_by_side", lambda chosen, *_: dict.fromkeys(chosen, row))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    done = CliRunner().invoke(bench.app, ["faults", "echo"])
    assert done.exit_code == 1
    assert re.search(r"\| echo +(\| - +){3}\| none +\| - +\| NOT CLEAN", done.stdout)
