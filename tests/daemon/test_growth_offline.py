"""What a line that runs for months must not pile up, and what its small rings must still hold."""

import asyncio
import subprocess
import sys

import psutil
import pytest
from msgspec.structs import replace

from sorter.config.camera import Camera
from sorter.core import events
from sorter.core.messages import Stored
from sorter.core.watch import PREDICTED
from sorter.daemon import specs, supervision
from sorter.daemon.products import product_of
from sorter.daemon.supervision import MAX_UNDEAD, Worker
from sorter.daemon.tally import MOST_LOTS, Tally
from sorter.devices.ring import Ring
from sorter.simulator.feeder import Feeder
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun
from tests.core.rig import Rig
from tests.daemon.test_lookout_offline import last_record
from tests.lines import preset


class Failing(Worker):
    """Each of its processes closes its channel and stays. A kill ends it unless it is `stuck`."""

    def __init__(self, stuck):
        self.whys, self.started, self._stuck = [], [], stuck
        super().__init__("", None, Stored, [], 60, 60, print, self.whys.append)

    def _spawn(self, channel):
        process = subprocess.Popen(["sh", "-c", "exec sleep 100 <&-"], stdin=channel.fileno())
        if self._stuck:
            process.kill = lambda: None
        self.started.append(process)
        return process


async def until(met):
    async with asyncio.timeout(60):
        while not met():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture
def prompt(monkeypatch):
    monkeypatch.setattr(supervision, "RESTART_AFTER_S", (0.005,))


def test_restarts_leave_no_descriptor_thread_or_zombie(prompt):
    worker, ours = Failing(stuck=False), psutil.Process()

    def held():
        return ours.num_fds(), ours.num_threads(), len(ours.children())

    async def run():
        before, task = held(), asyncio.create_task(worker.run())
        await until(lambda: len(worker.started) > 20)
        task.cancel()
        await until(lambda: all(now <= was for now, was in zip(held(), before, strict=True)))

    asyncio.run(run())


def test_processes_that_cannot_be_killed_do_not_pile_up(prompt):
    worker = Failing(stuck=True)

    async def run():
        task = asyncio.create_task(worker.run())
        await until(lambda: len(worker.whys) > MAX_UNDEAD)
        await asyncio.sleep(0.1)
        assert len(worker.started) == MAX_UNDEAD
        assert "cannot be killed" in worker.whys[-1]
        worker.started[0].terminate()
        await until(lambda: len(worker.started) > MAX_UNDEAD)
        task.cancel()

    try:
        asyncio.run(run())
    finally:
        for process in worker.started:
            process.terminate()


def test_lots_are_forgotten_on_a_line_that_nobody_watches():
    rig, tally = Rig(), Tally(product_of(preset("plums")), {})
    rig.poll(events.Reported(0, 7, 1))
    for lot in range(1, 2 * MOST_LOTS):
        tally.add(replace(last_record(rig), lot=lot))
    assert len(tally._lots) == MOST_LOTS
    assert tally.status([lot])["lot_counts"]["items"] == 1


def test_control_process_loads_no_model_runtime_or_vendors_library(tmp_path):
    script = f"""
import sys, pathlib, sorter.daemon.control
from sorter.daemon.preflight import checked_apart
from sorter.daemon.products import begin_with
assert begin_with(checked_apart("plums", pathlib.Path({str(tmp_path)!r})))[0].item_ms > 0
print(sorted({{"onnxruntime", "cv2", "pypylon", "harvesters"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize("line", ["plums", "coal"])
def test_cameras_ring_holds_every_second_try_of_the_closest_row(line, monkeypatch):
    ask, place, keep = Ring.ask, Feeder.place, specs._keep

    def mispredicted(ring, window, now):
        first_photo = window.attempt == PREDICTED and window.track
        return [(window, [])] if first_photo else ask(ring, window, now)

    def shortest(feeder, lane, *where):
        feeder.by_hand[lane].append(feeder._items.min_length_mm)
        return place(feeder, lane, *where)

    def unread():
        report = VirtualRun(prepare(line, items=100, symbolic=True)).run()
        return report["reasons"].get("no_reading", 0)

    monkeypatch.setattr(Ring, "ask", mispredicted)
    monkeypatch.setattr(Feeder, "place", shortest)
    monkeypatch.setattr(Feeder, "gap", lambda feeder: feeder._resolved_mm + 0.1)
    assert not unread()
    monkeypatch.setattr(
        specs, "_keep", lambda *given: 1 if isinstance(given[1], Camera) else keep(*given)
    )
    assert unread()
