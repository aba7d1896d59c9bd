"""A product in shadow: what it may cost the line, and what is kept of it."""

import asyncio
import json
import os
import signal
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from sorter.cli.place import change_lot, request
from sorter.core.readings import Reading
from sorter.core.record import ItemRecord
from sorter.core.rules import Verdict
from sorter.daemon import shadow
from sorter.daemon.products import vetted
from sorter.daemon.setup import with_recipe
from sorter.daemon.shadow_trial import Tried, Try, second_slots, try_one
from sorter.daemon.shelf import Choice, Shelf
from sorter.daemon.stream import Stream
from sorter.records import queries
from sorter.records.entries import Numbered
from sorter.records.kept import find_kept
from sorter.records.schema import FILE_NAME, reading
from sorter.sensing.slots import Slots, create_slots
from tests.lines import altered_model, edited, preset, sorter, sound, virtual
from tests.running import scripted, until

# At its true priority, a busy test machine might never let it run.
NOT_QUITE_IDLE = "import os; os.SCHED_IDLE = os.SCHED_BATCH"


def record():
    run, records = virtual("coal", items=1), []
    run.listeners.append(records.append)
    run.run()
    return next(each for each in records if isinstance(each, ItemRecord))


class Rig:
    """A shadow whose process is the test."""

    def __init__(self, monkeypatch):
        self.setup, self.sent, self.pauses, self.wanted = preset("coal"), [], [], []
        stream, tracer = Stream(lambda _: None), SimpleNamespace(want=self._want)
        recording = SimpleNamespace(stream=stream, publish=stream.publish, tracer=tracer)
        monkeypatch.setattr(shadow, "Worker", self._worker)
        monkeypatch.setattr(shadow, "asyncio", SimpleNamespace(sleep=self._sleep))
        self.shadow = shadow.Shadow(self.setup, {}, recording, self._spawn, lambda _: None)
        self.shadow.start(vetted(self.setup, None))
        self.stream, self.record = stream, record()

    def offer(self, *items):
        for item in items:
            self.shadow.offer(
                Numbered(1, item, 0, replace(self.record, item=item)), self.setup.plan
            )

    def _worker(self, *arguments):
        self.received, self.died = arguments[-2:]
        return SimpleNamespace(pid=1, send=self.sent.append, run=lambda: asyncio.sleep(0))

    def _spawn(self, job):
        asyncio.run(job)
        return SimpleNamespace(cancel=lambda: None)

    async def _sleep(self, seconds):
        self.pauses.append(seconds)

    def _want(self, entry, why):
        self.wanted.append((why, {(r.device, r.slot) for r in entry.record.readings.values()}))


def test_shadow_that_hangs_costs_bounded_room_and_its_items_are_counted(monkeypatch):
    rig = Rig(monkeypatch)
    rig.received(shadow.Ready())
    rig.offer(*range(5000))
    assert (len(rig.sent), rig.stream.waiting) == (shadow.MOST_WAITING, shadow.MOST_UNSTORED)
    rig.received(Tried(0, Verdict(0), held={"camera": 7, "nir": 8}))
    assert rig.wanted == [("shadow", {("camera#shadow", 7), ("nir#shadow", 8)})]
    rig.died("no sign of life")
    status = rig.shadow.status()
    assert [status[key] for key in ("compared", "disagreed", "skipped")] == [1, 1, 4999]


def test_shadow_that_keeps_crashing_is_started_ever_more_seldom(monkeypatch):
    rig = Rig(monkeypatch)
    for _ in range(5):
        rig.received(shadow.Ready())
        rig.died("its process ended")
    assert rig.pauses == [0, 1, 10, 60, 600, 600]


def test_readings_of_a_disagreement_outlast_the_devices_slots():
    names = "camera", second_slots("camera")
    descriptors = [create_slots(name, 2, 48) for name in names]
    slots = dict(zip(names, map(Slots, descriptors), strict=True))
    crop = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    readings = {"camera": Reading("camera", slots["camera"].put(crop), (), 0, 0, 0)}

    def slowly(*_):
        for _ in range(2):
            slots["camera"].put(0 * crop)
        return SimpleNamespace(verdict=Verdict(2), outputs={})

    trial, order = SimpleNamespace(judge=slowly), Try(replace(record(), readings=readings), None, 1)
    assert (slots[names[1]].get(try_one(trial, slots, order).held["camera"]) == crop).all()
    assert try_one(trial, slots, order).verdict is None
    for each in descriptors:
        os.close(each)


def test_shadow_is_resumed_survives_a_crash_and_is_swapped_in(tmp_path_factory, monkeypatch):
    state, folder = tmp_path_factory.mktemp("s"), tmp_path_factory.mktemp("line")
    edited(folder, "coal", recipe=[('{ coal = "coal",', '{ coal = "gangue",')])
    altered_model(folder / "lumps.onnx", folder / "lumps.onnx")
    own = preset("coal")
    trial = vetted(with_recipe(own.path, own.station, folder / "recipe.toml"), Shelf(state)).product
    Shelf(state).choose(Choice(shadow=trial.id))
    (folder / "sitecustomize.py").write_text(NOT_QUITE_IDLE)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    counted = {}

    def script(run):
        def now(key):
            return (run.status()["shadow"] or {}).get(key, 0)

        yield from until(lambda: now("disagreed") >= 2)
        first, pid = run.status()["recipe"]["id"], now("pid")
        threads = os.scandir(f"/proc/{pid}/task")
        assert {os.sched_getscheduler(int(each.name)) for each in threads} == {os.SCHED_BATCH}
        os.kill(pid, signal.SIGKILL)
        yield from until(lambda: "shadow_down" in str(run.status()["alarms"]))
        assert run.world.permit
        change_lot(state, "lot-start", kind="teach", label="coal")
        before = now("compared")
        yield from until(lambda: now("compared") > before + 15)
        assert "shadow_down" not in str(run.status()["alarms"])
        counted.update(run.status()["shadow"])
        swapped = request(state, "shadow-swap", 120)
        assert (swapped["recipe"]["id"], swapped["shadow"]) == (trial.id, None)
        assert request(state, "rollback", 120)["recipe"]["id"] == first
        with run.lock:
            run.world.items = run.world.feeder.fed

    sound(scripted(script, "coal", items=3000, state=state))
    report = json.loads(sorter("shadow", "report", "--state", state, "--json").stdout)
    assert report["compared"] >= counted["compared"] and report["skipped"] >= counted["skipped"] > 0
    exits = {(each["live"], each["shadow"]) for each in report["exits"]}
    assert {pair for pair in exits if pair[0] != pair[1]} == {("bin-1", "bin-2")}
    model = report["models"]["lumps"]
    assert all(each["live"] == each["shadow"] for each in model["classes"])
    assert model["labelled"] > model["shadow_right"] == model["live_right"]
    with reading(state / FILE_NAME) as database:
        for each in report["disagreeing"]:
            row = queries.item_row(database, each["item"])
            assert find_kept(state, row.run, row.record.item, row.time_ns)[1].keys() == {
                "camera", "nir",
            }  # fmt: skip
