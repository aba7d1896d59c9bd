"""The real daemon, with its workers, over Modbus on a pseudo-terminal or on loopback."""

import json
import os
import signal
import socket
import time

import psutil
import pytest

from sorter.core.errors import BadInputError
from sorter.core.modes import Wish
from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.daemon.state import State
from sorter.simulator.daemon_process import DaemonFailedError
from tests.lines import report, sorter, sound
from tests.running import scripted, until


@pytest.mark.parametrize("name", ["plums", "coal", "ten-lane"])
def test_demo_sorts_in_real_time(name):
    result = sound(report("demo", name, "--seconds", 3))
    assert result["as_decided"] > 0.9 * result["fed"]
    assert result["latency_ms"]["p50"] > 0
    assert result["memory_mb"] > 0


def test_rough_line_is_survived_in_real_time():
    faults = "--fault", "rough", "--fault", "link-drops"
    result = sound(report("simulate", "coal", "--realtime", "--items", 200, *faults))
    assert result["as_decided"] > 120


def test_killed_workers_come_back_and_no_record_is_lost():
    result = sound(report("simulate", "plums", "--realtime", "--items", 330, "--fault", "crashes"))
    assert {"device_down", "inference_down", "journal_down"} <= set(result["alarms"])
    assert result["as_decided"] > 150


def test_bad_line_is_survived_in_real_time_by_the_stl_program():
    faults = "--fault", "bad-line", "--plc", "s7-200-smart"
    result = sound(report("simulate", "coal", "--realtime", "--items", 700, *faults))
    assert {"link_lost", "plc_restarted"} <= set(result["alarms"])
    assert result["gap_records"] and "earlier_run" in result["reasons"]
    assert (result["valves"]["over_limit"], result["plc"]["lost_interrupts"]) == (0, 0)
    assert result["as_decided"] > 400


def test_frozen_worker_is_replaced():
    def script(run):
        frozen = run.status()["processes"]["camera"]
        run.world.troubles.spans["crash"].append(
            (time.monotonic_ns(), time.monotonic_ns() + 2 * 10**9)
        )
        os.kill(frozen, signal.SIGSTOP)
        yield from until(lambda: run.status()["mode"] == "degraded")
        yield from until(lambda: run.status()["mode"] == "sorting")
        assert not psutil.pid_exists(frozen)

    assert sound(scripted(script, items=140))["as_decided"] > 10


def test_operator_stops_starts_and_changes_the_recipe_over_the_socket():
    def script(run):
        path, recipe = run.folder / SOCKET_NAME, run.folder / "recipe.toml"
        assert path.stat().st_mode & 0o777 == 0o600
        assert ask(path, "stop")["mode"] == "ready"
        yield from until(lambda: not run.world.permit)
        text = recipe.read_text()
        recipe.write_text(text.replace("bin-1", "bin-9"))
        assert "must be one of" in ask(path, "recipe")["error"]
        recipe.write_text(text.replace("coal-and-gangue", "renamed"))
        assert ask(path, "recipe")["recipe"]["name"] == "renamed"
        assert "status, start, stop" in ask(path, "dance")["error"]
        second = sorter("run", run.folder / "station.toml", "--state", run.folder)
        assert (second.returncode, "another sorter" in second.stderr) == (3, True)
        with socket.socket(socket.AF_UNIX) as client, client.makefile() as lines:
            client.connect(str(path))
            client.settimeout(20)
            client.sendall(b'not json\n{"command": "subscribe"}\n')
            assert "error" in json.loads(lines.readline())
            assert json.loads(lines.readline()) == {"subscribed": True}
            ask(path, "start")
            records = (json.loads(line)["record"] for line in lines)
            assert next(r for r in records if r["type"] == "ModeRecord")["mode"] == "sorting"

    assert sound(scripted(script, "coal", items=40))["fed"] == 40


def test_killed_daemon_leaves_no_process_or_shared_memory():
    workers = []

    def script(run):
        workers.extend(psutil.Process(pid) for pid in set(run.status()["processes"].values()))
        assert not [m for w in workers for m in w.memory_maps() if m.path.startswith("/dev/shm")]
        workers[0].parent().kill()
        yield

    with pytest.raises(DaemonFailedError):
        scripted(script)
    _, alive = psutil.wait_procs(workers, timeout=10)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)


def test_operators_stop_survives_a_restart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    State(folder).remember(Wish.STOP)
    assert State(folder).wish() is Wish.STOP
    (folder / "wish").write_text("go")
    with pytest.raises(BadInputError, match="one of start, stop"):
        State(folder).wish()
