import itertools
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sorter.commissioning.apart import Job, Lost, run_apart
from sorter.commissioning.link_check import examine_link
from sorter.commissioning.plc_search import settings
from sorter.commissioning.site import Site
from sorter.core.units import MS
from sorter.core.wire import STATUS_WORDS
from sorter.daemon.places import lock
from sorter.plc import registers as reg
from sorter.plc.geometry import Geometry
from sorter.plc.mailbox_talk import TRIGGER_START, frame
from sorter.plc.status import Status
from sorter_drivers.frame_link import FramePort
from tests.commissioning.far_end import FarEnd, change, serving
from tests.lines import edited, example, preset, report, sorter


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def find_plc(*arguments, answer=""):
    command = [sys.executable, "-m", "sorter", "commission", "find-plc", *arguments]
    return subprocess.run(command, input=answer, capture_output=True, text=True, timeout=300)


def troubles(config):
    found = examine_link(Site(config), 0.1).findings
    return [each for each in found if each.state == "failed"]


def test_search_covers_each_setting_once_and_begins_nearest_to_the_file():
    tried = settings(preset("plums").station.plc, thorough=True)
    assert len(tried) == len(set(tried)) == 5 * 3 * 247
    assert tried[:3] == [(115200, "none", 1), (115200, "even", 1), (115200, "odd", 1)]
    assert tried.index((9600, "even", 2)) < 60


def test_found_settings_are_written_only_on_a_yes(tmp_path):
    config = edited(tmp_path)
    change(config, plc={"timeout_ms": 200})
    with FarEnd((9600, "none")).named_in(config):
        before = Path(config).read_text()
        declined = find_plc(config, answer="n\n")
        assert "plc.baud: 115200 -> 9600" in declined.stdout
        assert Path(config).read_text() == before
        assert find_plc(config, answer="y\n").returncode == 0
    assert Path(config).read_text() == before.replace("115200", "9600")
    assert [backup.read_text() for backup in tmp_path.glob("*.bak")] == [before]


def test_plc_that_is_slower_than_the_sweep_is_found_by_its_late_reply(tmp_path):
    config = edited(tmp_path)
    with FarEnd(address=5, late_ms=lambda _: 70).named_in(config):
        found = report("commission", "find-plc", config, "--yes")
    assert found["changes"] == ["plc.address: 1 -> 5"]
    assert Site(config).station.plc.address == 5


def test_port_alone_needs_no_station_file():
    far = FarEnd((115200, "odd"))
    with serving(far.slave):
        found = report("commission", "find-plc", "--port", far.slave.settings["port"])
    assert found["found"] == {"baud": 115200, "parity": "odd", "address": 1}


def test_another_device_is_not_taken_for_the_plc(tmp_path):
    config, drive = edited(tmp_path, "ten-lane"), FarEnd(address=2, tcp=True)
    drive.words = lambda request: None
    with drive.named_in(config):
        done = find_plc(config, "--quick", "--yes")
    assert done.returncode == 1
    assert "a device replies at address 2, but not as" in done.stdout
    assert not list(tmp_path.glob("*.bak"))


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ([], 2, "name a station file or --port"),
        (["ten-lane", "--port", "/dev/null"], 2, "has no use for --port"),
        (["--port", "/dev/null/none"], 1, "cannot be used: Not a directory"),
        (["--port", __file__], 1, "it is not a serial port"),
    ],
)
def test_search_with_nowhere_to_look_says_why(arguments, status, says):
    done = find_plc(*arguments)
    assert (done.returncode, says in done.stdout + done.stderr) == (status, True), done


@pytest.mark.parametrize("command", ["find-plc", "link"])
def test_running_line_is_left_alone(tmp_path, command):
    config = edited(tmp_path)
    with FarEnd().named_in(config) as far, lock(tmp_path / "held"):
        done = sorter("commission", command, config, "--state", tmp_path / "held")
    assert (done.returncode, far.served) == (2, [])


def test_keys_that_link_names_make_the_budget_fit_a_slow_plc(tmp_path):
    config = edited(tmp_path)
    with FarEnd(late_ms=lambda request: 45 + 1.8 * request.size).named_in(config):
        found = report("commission", "link", config, "--seconds", 1)
        (slow,) = [each for each in found["findings"] if each["state"] == "failed"]
        keys = {key: float(n) for key, n in re.findall(r"plc\.(\w+) = ([\d.]+)", slow["remedy"])}
        assert keys["time_factor"] > 1
        change(config, plc=keys)
        assert troubles(config) == []
    for read in found["reads"]:
        times = read["round_trip_ms"]
        assert read["assumed_ms"] < times["p50"] <= times["p99"] <= times["max"]
        assert read["failures"] == 0


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        (lambda turn: {"clock": 5}, "clock stands still"),
        (lambda turn: {"boot": turn}, "The PLC restarted"),
        (lambda turn: {"version": 0x140}, "pressure switch"),
        (lambda turn: {"echo": turn}, "another master"),
        (lambda turn: {"echo": 9}, "refused this line's geometry"),
    ],
)
def test_status_shows_what_is_wrong_with_a_plc_that_replies(tmp_path, fields, says):
    config, far = edited(tmp_path), FarEnd()
    change(config, plc={"scan_ms": 100.0})
    staged, own = Geometry.of(Site(config).line).words(), far.words

    def words(request):
        if request.address == reg.GEOMETRY.address:
            return staged[: request.size] if "geometry" in says else None
        if request.address != reg.STATUS.address:
            return own(request)
        status = Status._make((found := own(request))[:STATUS_WORDS])
        return [*status._replace(**fields(len(far.served))), *found[STATUS_WORDS:]]

    far.words = words
    with far.named_in(config):
        (cause,) = troubles(config)
    assert says in cause.text


def test_damaged_replies_are_counted(tmp_path):
    config, far = edited(tmp_path), FarEnd()
    change(config, plc={"scan_ms": 100.0})
    words = far.words

    def damaging(request):
        far.fault = "bad-crc" if len(far.served) % 4 == 3 else None
        return words(request)

    far.words = damaging
    with far.named_in(config):
        (cause,) = troubles(config)
    assert re.match(r"\d+ of \d+ requests failed", cause.text)


@pytest.mark.parametrize(
    ("uart", "causes"),
    [
        ((115200, "none"), []),
        ((19200, "none"), ["wrong baud: the PLC has 19200, the station file 115200"]),
    ],
)
def test_serial_frames_are_only_listened_to(tmp_path, uart, causes):
    config, received, turns = example(tmp_path, "mailbox"), [], itertools.count()
    text = re.sub(r"\w+_register = .*\n", "", Path(config).read_text())
    Path(config).write_text(text)

    def swap(now, data):
        received.extend(data)
        return frame(TRIGGER_START, now // MS % 256, 0) * (next(turns) % 20 == 0)

    port = FramePort(swap, uart)
    change(config, plc={"link": "serial-frame", "port": port.settings["port"]})
    with serving(port):
        assert [each.text for each in troubles(config)] == causes
    assert received == []


def test_hang_crash_and_error_each_cost_only_their_own_job():
    jobs = {"hang": lambda: time.sleep(600), "crash": lambda: os.kill(os.getpid(), 9)}
    jobs |= {"error": lambda: 1 / 0, "good": lambda: 7}
    found = run_apart({name: Job(job, 1 if name == "hang" else 60) for name, job in jobs.items()})
    assert found == {
        "hang": Lost("hung for 1 s", hung=True),
        "crash": Lost("crashed (Killed)"),
        "error": Lost("failed (ZeroDivisionError: division by zero)"),
        "good": 7,
    }


def test_devices_lists_each_driver_and_the_install_command_of_a_missing_library(tmp_path):
    (tmp_path / "seabreeze.py").write_text("raise ImportError('not here')")
    command = ["unshare", "-rn", sys.executable, "-m", "sorter", "commission", "devices", "--json"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PYLON_CAMEMU": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    found = json.loads(done.stdout)
    assert 'pip install ".[ocean]"' in found["drivers"]["seabreeze"]["remedy"]
    assert "0815-0000" in found["drivers"]["pylon"]["devices"][0].values()
    assert "serial_ports" in found
