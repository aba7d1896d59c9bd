import contextlib
import json
import os
import pty
import signal
import socket
import subprocess
import sys
import threading

import pytest

from sorter.cli import watching
from sorter.cli.main import main
from sorter.core.alarms import ALARMS, Alarm
from sorter.core.outputs import Output
from sorter.core.record import AlarmRecord, Result
from tests.screen.scraping import HOSTILE, Idle

HURRIED = "from sorter.cli import main, watching; watching.EVERY_S = 0.1; main.main()"
HEAVY = {"numpy", "onnxruntime", "cv2", "asyncio", "rich", "fastapi", "prometheus_client"}


@pytest.fixture
def idle(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home := tmp_path_factory.mktemp("s")))
    idle = Idle("coal", home / "sorter/coal")
    idle.changes["mode"] = "sorting"
    return idle


@pytest.fixture
def status(capsys, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sorter", "status", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capsys.readouterr().out

    return run


@contextlib.contextmanager
def watched(*options, **how):
    """Killed in the end, so that no test reads for ever."""
    command = [sys.executable, "-c", HURRIED, "status", "--watch", *options]
    with subprocess.Popen(command, **how) as watch:
        (limit := threading.Timer(30, watch.kill)).start()
        try:
            yield watch
        finally:
            limit.cancel()
            watch.kill()


def test_line_is_found_by_config_by_state_or_alone_and_its_exit_status_says_how_it_is(idle, status):
    with idle.serving():
        for place in ["coal"], ["--line", "coal"], ["--state", idle.state], []:
            code, text = status(*place)
            assert (code, text.splitlines()[0]) == (0, "coal: sorting")
        idle.changes["mode"] = "starting"
        assert status()[0] == 0
        idle.take(AlarmRecord(0, Alarm.LINK_LOST, "", True, "no such port"))
        for mode, code in ("starting", 1), ("fault", 1), ("degraded", 0), ("ready", 0):
            idle.changes["mode"] = mode
            ended, text = status("--json")
            assert (ended, json.loads(text)["mode"]) == (code, mode)
        text = status()[1]
    assert all(words in text for words in (*ALARMS[Alarm.LINK_LOST][1:], "no such port"))
    assert "m/s" not in text


def test_json_is_printed_with_no_daemon_and_for_bad_input(tmp_path_factory, status):
    (file := (folder := tmp_path_factory.mktemp("s")) / "file").touch()
    for arguments, code, says in (
        (["--state", folder], 1, "no daemon is running"),
        (["--state", file], 2, "Not a directory"),
        (["--state", folder / ("x" * 120)], 2, "too long"),
        ([folder / "none.toml"], 2, "none.toml"),
        (["coal", "--line", "wool"], 2, "both"),
    ):
        ended, text = status(*arguments, "--json")
        assert (ended, json.loads(text)["mode"]) == (code, None)
        assert says in json.loads(text)["error"]


def test_frozen_daemon_is_not_well(tmp_path_factory):
    with socket.socket(socket.AF_UNIX) as frozen:
        frozen.bind(str((state := tmp_path_factory.mktemp("s")) / "control.sock"))
        frozen.listen()
        seen = watching.look(state, 0.05)
    assert not seen.well and "does not answer" in seen.status["error"]


def test_bench_shows_its_latest_measurement(tmp_path_factory, status):
    bench = Idle("tailings", tmp_path_factory.mktemp("s"))
    with bench.serving():
        assert "nothing measured yet" in status("--state", bench.state)[1]
        outputs = {"ash": Output(value=61.25)}
        bench.item(result=Result.MEASURED, grade="normal", ordered="normal", outputs=outputs)
        text = status("--state", bench.state)[1]
    assert "ash 61.25" in text and "1 100.0%  normal" in text and "m/s" not in text


def test_watch_survives_a_restart_with_no_old_figure_and_ends_with_its_pipe(idle):
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with (
        (idle.state / "log").open("w+") as log,
        watched("--json", stdout=subprocess.PIPE, stderr=log, env=timed) as watch,
    ):
        looks = map(json.loads, watch.stdout)
        with idle.serving():
            next(each for each in looks if each["mode"])
        assert next(each for each in looks if not each["mode"]).keys() == {"time", "mode", "error"}
        idle.item(exit="end")
        with idle.serving():
            assert next(each for each in looks if each.get("items"))["exits"] == {"end": 1}
        watch.stdout.close()
        assert watch.wait(60) == 0
        log.seek(0)
        told = log.read().splitlines()
    assert all(each.startswith("import time") for each in told)
    assert not HEAVY & {each.split()[-1] for each in told}


def test_piped_watch_prints_a_plain_line_for_each_look(idle):
    idle.take(AlarmRecord(0, Alarm.DEVICE_DOWN, "a\n\x1b[2J", True, ""))
    with idle.serving(), watched(stdout=subprocess.PIPE, text=True) as watch:
        told = next(each for each in watch.stdout if "sorting" in each)
        watch.terminate()
        assert watch.wait() == 0
    assert told.endswith("coal: sorting  0.0 items/s  0 items  alarms: device_down a\\n\\x1b[2J\n")


def test_watch_in_a_terminal_keeps_names_as_text_and_puts_the_screen_back(idle):
    idle.take(AlarmRecord(0, Alarm.DEVICE_DOWN, HOSTILE, True, "\x1b]0;title\x07"))
    ours, theirs = pty.openpty()
    terminal, shown = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"}, b""
    with idle.serving(), watched(stdout=theirs, env=terminal) as watch:
        os.close(theirs)
        with contextlib.suppress(OSError):  # until it has closed the terminal
            while b"MQTT" not in shown:
                shown += os.read(ours, 1 << 16)
            watch.send_signal(signal.SIGINT)
            while True:
                shown += os.read(ours, 1 << 16)
        assert watch.wait() == 0
    os.close(ours)
    assert HOSTILE.encode() in shown and rb"\x1b]0;title\x07" in shown and b"\x07" not in shown
    assert shown.rindex(b"\x1b[?1049l") > shown.rindex(b"MQTT")
