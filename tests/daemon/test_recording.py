"""What a run writes down, and what it must not."""

import asyncio
import shutil
import tomllib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

from sorter.config.station import Inference
from sorter.core.alarms import Alarm
from sorter.core.commands import Infer
from sorter.core.controller import Controller
from sorter.core.rules import ModelUse
from sorter.daemon import recording as recording_module
from sorter.daemon.control import Daemon
from sorter.daemon.inference_pool import InferencePool
from sorter.daemon.products import Vetted, in_force
from sorter.daemon.recording import Recording, run_of
from sorter.daemon.setup import load
from sorter.daemon.state import State
from sorter.inference.jobs import kind_of
from sorter.records.entries import Change, Numbered, RunEnded
from sorter.records.journal import Journal
from sorter.records.queries import changes
from sorter.records.schema import reading
from tests.lines import edited, preset


def test_drivers_secrets_stay_out_of_the_journal_and_the_trace():
    setup = preset("coal")
    options = {
        "serial": "0815",
        "source": "rtsp://admin:hunter2@camera/live?sig=hunter2",
        "login": {"Password": "hunter2", "api_key": ["hunter2"]},
    }
    camera = setup.station.cameras[0].model_copy(update={"options": options})
    station = setup.station.model_copy(update={"cameras": [camera]})
    text = run_of(SimpleNamespace(station=station, line=setup.line, devices=[])).station
    assert "hunter2" not in text
    kept = tomllib.loads(text)["cameras"][0]["options"]
    assert (kept["serial"], kept["source"]) == ("0815", "rtsp://***@camera/live?***")


def test_journal_file_alone_is_whole_once_its_run_has_ended(tmp_path):
    journal = Journal(tmp_path / "j")  # left open, as its process is killed
    journal.append([Numbered(1, 1, 0, Change("root", "wish")), Numbered(1, 2, 0, RunEnded())])
    with reading(shutil.copy(tmp_path / "j", tmp_path / "copy")) as database:
        assert [change.kind for _, change in changes(database)] == ["wish"]
    journal.close()


def test_forgotten_batch_raises_an_alarm_and_is_ended_at_its_limit(tmp_path_factory, monkeypatch):
    setup = in_force(preset("coal"), folder := tmp_path_factory.mktemp("s"))
    state, core = State(folder), Controller(setup.line, setup.plan)
    (lot,) = state.lots.start("A")
    state.lots.start(kind="teach", label="coal")
    recording = Recording(setup, state, core, {}, core.handle, run_of(setup))
    recording.recorder = Mock()
    recording._enter_lot()

    def alarms():
        recording.tick(0)
        return [alarm for alarm, _ in core.health.alarms]

    assert alarms() == []
    monkeypatch.setattr(recording_module, "LONG_BATCH_NS", 0)
    assert alarms() == [Alarm.BATCH_OPEN]
    core.last_item += recording_module.MAX_BATCH_ITEMS
    assert (alarms(), core.lot) == ([Alarm.BATCH_ENDED], lot.id)


def test_old_inference_process_stays_until_it_has_answered_its_items():
    def product(*digests):
        return Vetted(Mock(), {}, {kind_of(each, 0, False): 1 for each in digests}, 1)

    def spawn(job):
        job.close()
        return tasks.append(Mock()) or tasks[-1]

    tasks, use = [], ModelUse(name="a", output="a", digest="a", stations=(), views=())
    pool = InferencePool({}, Inference(), Path(), spawn, Mock(), Mock())
    pool.start(product("a"))
    pool.send(Infer(7, 1, "a", (), 0))
    pool.adopt(pool._new(product("a", "b")))
    for number, ended in (7, False), (8, True):
        pool.retire(lambda n=number: [SimpleNamespace(number=n, plan=Mock(models=[use]))])
        assert tasks[0].cancel.called == ended


def test_link_ends_before_the_wait_for_the_disk_so_that_the_plc_keeps_its_reports(
    tmp_path, tmp_path_factory
):
    setup = in_force(load(edited(tmp_path, "coal")), folder := tmp_path_factory.mktemp("s"))
    daemon, linked = Daemon(setup, State(folder)), []
    daemon._recording.tracer = Mock()

    async def slow_disk():
        await asyncio.sleep(0)
        linked.append(not daemon._machine._linking.done())

    async def stop():
        daemon._machine._linking = asyncio.create_task(asyncio.sleep(60))
        daemon._recording.finish, daemon._halted = slow_disk, True
        await daemon._finish()

    asyncio.run(stop())
    assert linked == [False]
