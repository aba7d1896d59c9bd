"""Mistakes are planted a few at a time, each in another part, as a first day's would be."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from sorter.core.units import MS
from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.plc import registers as reg
from sorter.plc.geometry import Geometry
from sorter.simulator import bus
from tests.commissioning.patient import LINES, UNPRIVILEGED, patient
from tests.lines import edited, sorter


class Mistake(NamedTuple):
    visit: int
    plant: Callable
    subject: str
    cause: str  # a pattern
    remedy: str
    state: str = "failed"


def in_file(**tables):
    return lambda line: line.change(**tables)


def camera(**keys):
    return in_file(cameras=keys)


def nir(**keys):
    return in_file(spectrometers=keys)


def on_the_wire(fault):
    return lambda line: setattr(line, "fault", fault)


def first(*python):
    return lambda line: line.prelude.extend(python)


def unprivileged(line):
    line.wrapper = ["unshare", "-r", *UNPRIVILEGED]


def port_of(line):
    return Path(line.station.plc.port).resolve()


def slow_adapter(line):
    line.system_says(f"class/tty/{port_of(line).name}/device/latency_timer", 16)


def barred_port(line):
    unprivileged(line)
    port_of(line).chmod(0o060)


def terminal_left_open(line):
    descriptor = os.open(port_of(line), os.O_RDWR | os.O_NOCTTY)
    holder = line.planted.enter_context(subprocess.Popen(["sleep", "600"], stdin=descriptor))
    line.planted.callback(holder.kill)
    os.close(descriptor)


def stopped(line):
    line.world.cabinet.switch(time.monotonic_ns(), False, False)


def other_protocol(line):
    def reply(request, words, due_ns):
        return [0x0700, *words[1:]] if request.address == reg.STATUS.address else words, due_ns

    line.reply = reply


def other_wiring(line):
    plc, geometry = line.world.cabinet.plc, Geometry.of(line.setup.line)
    plc.write(reg.GEOMETRY.address, geometry._replace(slots=4).words())
    plc.write(reg.COMMAND.address, [plc.boot, 1, 0, reg.APPLY_GEOMETRY])


def slow_plc(line):
    line.reply = lambda request, words, due_ns: (words, due_ns + 50 * MS)


def nothing_listens(line):
    unused = line.planted.enter_context(socket.socket())
    unused.bind(("127.0.0.1", 0))
    line.change(plc={"tcp_port": unused.getsockname()[1]})


def jumbo_packets(line):
    line.system_says("class/net/lo/mtu", 1500)
    line.change(cameras={"options": {"features": {"GevSCPSPacketSize": 8000}}})


def dazzled(line):
    line.outlets["nir"]._source._lamp *= 100


def struck(name, last_words):
    """At its first reading. With no last words, it only falls silent."""

    def plant(line):
        outlet = line.outlets[name]
        outlet._send = lambda exposure: last_words and outlet.strike(last_words, 0)

    return plant


def hang(line):
    line.prelude.append("from sorter.commissioning import doctor; doctor.OPEN_S = 3")
    struck("camera", bus.HANG)(line)


def read_only_state(line):
    unprivileged(line)
    line.state.chmod(0o500)
    line.planted.callback(line.state.chmod, 0o700)


def full_disk(line):
    line.state.mkdir()
    mount = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    line.wrapper = ["unshare", "-rm", "sh", "-c", mount, line.state]


def slow_model(line):
    """As on a PC that takes over a second for each item."""
    line.prelude += [
        "from sorter.inference.model import Model",
        "Model.bare_ms = lambda *_: 1250.0",
    ]


NO_RULE = first(
    "from sorter_drivers.emulations.ocean_usb import Spectrometer",
    "Spectrometer.permitted = property(lambda _: False, lambda *_: None)",
)
KINDS = {11: "soft", 12: "soft", 13: "mailbox"}
MISTAKES = {
    "baud": Mistake(1, in_file(plc={"baud": 57600}), "link", "wrong baud.* has 115200", "= 115200"),
    "latency timer": Mistake(1, slow_adapter, "link", "FTDI.*latency timer.*16 ms", "echo 1 >"),
    "mtu": Mistake(1, jumbo_packets, "camera", "the MTU of lo is 1500", "ip link set lo mtu"),
    "udev rule": Mistake(1, NO_RULE, "nir", "no permission to use", "/etc/udev/rules.d"),
    "gpu": Mistake(1, in_file(inference={"gpu": True}), "recipe", "asks for a GPU", "mend that"),
    "parity": Mistake(2, in_file(plc={"parity": "even"}), "link", "parity.* has none", "'none'"),
    "producer": Mistake(
        2, camera(options={"producer": "mvs.cti"}), "camera", "mvs.cti is missing", "install"
    ),
    "no references": Mistake(
        2,
        lambda line: (line.state / "references/nir.npz").unlink(),
        "nir",
        "no dark reference",
        "commission reference",
    ),
    "state folder": Mistake(2, read_only_state, "state folder", "no permission", "--state"),
    "priority": Mistake(2, unprivileged, "priority", "not allowed", "CAP_SYS_NICE", "warning"),
    "address": Mistake(3, in_file(plc={"address": 9}), "link", "address.* has 1,", "address = 1"),
    "saturated frames": Mistake(3, camera(gain_db=12.0), "camera", "saturation", "exposure"),
    "stale references": Mistake(
        3, lambda line: line.take_references(9 * 3600), "nir", "stale", "commission reference"
    ),
    "model missing": Mistake(
        3,
        lambda line: (line.config.parent / "sugar.onnx").unlink(),
        "recipe",
        "cannot read the model",
        "mend that",
    ),
    "echo": Mistake(4, on_the_wire("echo"), "link", "adapter echoes", "echo off", "warning"),
    "wiring": Mistake(4, other_wiring, "PLC", "other wiring: slots is 4, not 128", "plc-program"),
    "blur": Mistake(4, camera(exposure_ms=8.4, gain_db=-12.0), "camera", "blur: at 0.1", "or less"),
    "references at other settings": Mistake(
        4, nir(integration_ms=39.0), "nir", "integration_ms = 40, not 39", "commission reference"
    ),
    "budget": Mistake(4, in_file(plc={"commit_mm": 280.0}), "budget", "commit_mm", "mend that"),
    "bias": Mistake(5, on_the_wire("stray-byte"), "link", "stray bytes", "bias", "warning"),
    "protocol": Mistake(5, other_protocol, "PLC", "speaks protocol 7", "plc-program"),
    "dark frames": Mistake(5, camera(exposure_ms=0.1), "camera", "too dark", "lens cap"),
    "saturated spectra": Mistake(5, dazzled, "nir", "saturation", "commission integration"),
    "port missing": Mistake(
        6, in_file(plc={"port": "/dev/sorter-none"}), "link", "does not exist", "plc.port"
    ),
    "belt colour": Mistake(
        6, camera(belt_rgb=[90, 90, 140]), "camera", "not match belt_rgb", "background"
    ),
    "range": Mistake(
        6, nir(range_nm=[400.0, 1700.0]), "nir", "wrong range.*to 100. nm", "range_nm"
    ),
    "port's group": Mistake(7, barred_port, "link", "no permission to open", "group"),
    "serial number": Mistake(
        7, camera(options={"serial": "X7"}), "camera", "serial number X7; attached: EMU", "`serial`"
    ),
    "library": Mistake(
        7, first("sys.modules['seabreeze'] = None"), "nir", "cannot be imported", ".[ocean]"
    ),
    "port held": Mistake(8, terminal_left_open, "link", "another program.*sleep", "end that"),
    "feature": Mistake(
        8, camera(options={"features": {"GevSCPD": -5}}), "camera", "GevSCPD.*-5", ""
    ),
    "crash": Mistake(8, struck("nir", bus.CRASH), "nir", "crashed .Segmentation", "cable"),
    "stop": Mistake(9, stopped, "link", "silent.*STOP", "RUN"),
    "slow plc": Mistake(10, slow_plc, "link", "slower than assumed", "plc.scan_ms"),
    "rate": Mistake(10, camera(frames_per_s=50.0), "camera", "wrong rate.* says 50", "_s = 25"),
    "refused": Mistake(11, nothing_listens, "link", "refuses the connection", "plc.tcp_port"),
    "delay": Mistake(11, camera(delay_ms=1.0), "camera", "late readings", "delay_ms = "),
    "disk": Mistake(11, full_disk, "state folder", "only 1 MB free", "make room"),
    "coils": Mistake(
        12, in_file(soft_plc={"first_coil": 16}), "link", "refused.*coils from 16", "first_coil"
    ),
    "hang": Mistake(12, hang, "camera", "hung for", "off and on"),
    "stray socket": Mistake(
        11, nir(options={"path": "recipe.toml"}), "nir", "is no socket", "another path"
    ),
    "slow model": Mistake(9, slow_model, "budget", "carry 0.8 items/s here", "--budget-ms"),
    "late model": Mistake(9, slow_model, "budget", "commit_mm.* 1250", "mend that"),
    "uneven timing": Mistake(
        10, nir(timing_tolerance_ms=0.0001), "nir", "uneven timing|cannot keep to", "set "
    ),
    "register": Mistake(
        13,
        lambda line: setattr(
            line, "reply", lambda r, words, ns: (words if r.address else None, ns)
        ),
        "link",
        "refused to read 1 holding",
        "mailbox.number_register",
    ),
    "no readings": Mistake(13, struck("camera", b""), "camera", "no readings come", "cable"),
}


def names(mistake, finding):
    return (finding["subject"], finding["state"]) == (mistake.subject, mistake.state) and re.search(
        mistake.cause, finding["text"]
    )


def visit(number):
    planted = [each for each in MISTAKES.values() if each.visit == number]
    with patient(KINDS.get(number, "shipped")) as line:
        for mistake in planted:
            mistake.plant(line)
        findings = line.findings()
    assert all(request.values is None for request in line.requests)
    return planted, findings


@pytest.fixture(scope="module")
def visits(request):
    """Side by side, since each is mostly waiting. Only those of the tests that are to run."""
    tests = [test for test in request.session.items if "visits" in test.fixturenames]
    numbers = dict.fromkeys(MISTAKES[test.callspec.params["name"]].visit for test in tests)
    with ThreadPoolExecutor(3) as pool:
        return {number: pool.submit(visit, number) for number in numbers}


@pytest.mark.parametrize("name", MISTAKES)
def test_planted_mistake_is_named_and_nothing_else_is_blamed(visits, name):
    mistake = MISTAKES[name]
    planted, findings = visits[mistake.visit].result()
    named = [each for each in findings if names(mistake, each)]
    assert named, findings
    assert all(each["remedy"] and mistake.remedy in each["remedy"] for each in named)
    failed = [each for each in findings if each["state"] == "failed"]
    assert [f for f in failed if not any(names(each, f) for each in planted)] == []


@pytest.mark.parametrize("kind", LINES)
def test_healthy_line_has_no_failure_and_is_left_as_it_was(kind):
    def files():
        found = (each for each in line.config.parent.rglob("*") if each.is_file())
        return {each: each.read_bytes() for each in found if each.suffix != ".lock"}

    with patient(kind) as line:
        before, findings = files(), line.findings()
        assert files() == before
    assert [each for each in findings if each["state"] == "failed"] == []
    subjects = {each["subject"] for each in findings if each["state"] == "ok"}
    assert subjects >= {"state folder", "link", "camera", "nir", "sugar", "budget"}
    assert line.requests
    assert all(request.values is None for request in line.requests)


def test_running_daemon_is_left_alone_and_its_alarms_are_reported():
    with patient("shipped") as line:
        stopped(line)
        command = [sys.executable, "-m", "sorter", "run", line.config, "--state", line.state]
        daemon = line.planted.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        line.planted.callback(daemon.kill)
        until = time.monotonic() + 120
        while "link_lost" not in str(_status(line)) and time.monotonic() < until:
            time.sleep(0.1)
        done = line.doctor()
    assert done.returncode == 1
    assert "so the link and the devices were left alone" in done.stdout
    assert "alarm link_lost" in done.stdout
    assert not re.search(r"^\w+ +link:|^ok +(camera|nir):", done.stdout, re.MULTILINE)


def _status(line):
    try:
        return ask(line.state / SOCKET_NAME, "status")
    except OSError:
        return None


def test_station_file_that_cannot_be_read_is_bad_input(tmp_path):
    done = sorter("doctor", edited(tmp_path, station=[("lanes = 1", "lanes = 0")]))
    assert (done.returncode, done.stdout) == (2, "")
    assert "lanes = 0" in done.stderr


def test_eye_on_the_pc_is_tried_and_a_camera_with_no_picture_of_its_belt_is_named():
    with patient("mailbox") as line:
        eye = {"trigger": "eye", "eye_options": {"port": "/dev/sorter-none"}}
        line.config.write_text(re.sub(r"number_register.*\n", "", line.config.read_text()))
        line.change(mailbox=eye, cameras={"background": "belt.png"})
        failed = {each["subject"]: each for each in line.findings() if each["state"] == "failed"}
    assert "/dev/sorter-none" in failed["mailbox.eye"]["text"]
    assert "belt.png" in failed["camera"]["text"]
    assert "commission background" in failed["camera"]["remedy"]
