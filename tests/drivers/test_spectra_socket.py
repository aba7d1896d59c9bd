import contextlib
import json
import socket
import stat
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

from sorter.commissioning.conformance import assert_conforms
from sorter.core.units import MS
from sorter.devices.device import DeviceError
from sorter.devices.opening import open_device
from sorter.sensing.references import Response
from sorter_drivers import spectra_socket
from sorter_drivers.spectra_socket import path_of
from tests.drivers.fed import Fed, shots, spectrometer
from tests.lines import ROOT

HELLO = {"protocol": 1, "wavelengths_nm": [900, 1300, 1700]}
TIMED = HELLO | {"timed": True}


@pytest.fixture
def spec():
    with tempfile.TemporaryDirectory(dir="/tmp") as state:
        yield spectrometer("socket", state=state, period_ns=20 * MS, exposure_ns=20 * MS)


@contextlib.contextmanager
def example(spec):
    command = [sys.executable, ROOT / "docs/examples/send_spectra.py", path_of(spec)]
    with subprocess.Popen(command) as sender:
        try:
            yield sender
        finally:
            sender.kill()


def lines(*messages):
    return b"".join(m if isinstance(m, bytes) else json.dumps(m).encode() + b"\n" for m in messages)


@contextlib.contextmanager
def sending(spec, *messages):
    def send():
        while sender.connect_ex(str(path_of(spec))):
            time.sleep(0.005)
        with contextlib.suppress(OSError):
            sender.sendall(lines(*messages))

    with socket.socket(socket.AF_UNIX) as sender:
        threading.Thread(target=send, daemon=True).start()
        with contextlib.closing(open_device(spec)) as device:
            yield device, sender


def test_the_example_sender_outlives_the_sorter_and_the_sorter_outlives_it(spec):
    with example(spec) as sender:
        assert_conforms(spec, unplug=sender.kill)
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(open_device, spec)
        with example(spec), contextlib.closing(opening.result()) as device:
            assert shots(device, 1)[0].data.tolist() == pytest.approx([0.31, 0.52, 0.44])
            assert device.response is None


def test_the_simulators_spectra_and_times_come_through_exactly():
    with Fed(spectrometer("socket")) as fed, contextlib.closing(open_device(fed.spec)) as device:
        for shot in shots(device, 5):
            assert np.array_equal(shot.data, fed.data(shot.sequence))
            assert shot.started_ns == fed.started[shot.sequence]


def test_a_sender_may_give_raw_counts_and_settings(spec):
    counts = {"full_scale": 4095, "dark_pixels": [0], "nonlinearity": [0.9, 1e-5]}
    hello = HELLO | {"counts": counts, "settings": {"灯": "on"}}
    with sending(spec, hello, {"values": [1, 2, 3]}) as (device, _):
        assert device.response == Response(4095, (0,), (0.9, 1e-5))
        assert device.settings == {"灯": "on"} and device.clock_ns() is None
        assert shots(device, 1)[0].started_ns is None


def test_a_line_may_come_in_pieces_with_a_bom_and_crlf(spec):
    with sending(spec, b"\xef\xbb\xbf", HELLO, b'{"values": [1,') as (device, sender):
        assert device.read(0.01) is None
        sender.sendall(b" null, 1e99]}\r\n")
        assert np.array_equal(shots(device, 1)[0].data, [1, np.nan, np.inf], equal_nan=True)


def test_a_backlog_is_delivered_only_if_it_is_timed(spec):
    backlog = [{"values": [n, 0, 0]} for n in range(3)]
    with sending(spec, HELLO, *backlog) as (device, _):
        assert shots(device, 1)[0].data[0] == 2
    backlog = [each | {"started_ns": time.monotonic_ns()} for each in backlog]
    with sending(spec, TIMED, *backlog) as (device, _):
        assert [shot.started_ns for shot in shots(device, 3)] == [m["started_ns"] for m in backlog]


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([{"protocol": 2, "new": 1}], "line 1 .* protocol 2"),
        ([{"values": [1, 2, 3]}], "line 1 .* `protocol`"),
        ([b"\xff\xfe{\0\n"], "line 1 .* decode"),
        ([b'{"protocol": 1, "a": ' + b"[" * 100_000 + b"\n"], "line 1"),
        ([HELLO | {"wavelengths_nm": [903, 902, 901]}], "must rise"),
        ([HELLO | {"wavelengths_nm": list(range(100, 16485))}], "<= 16384"),
        ([HELLO | {"count": {}}], "unknown field `count`"),
        ([HELLO | {"counts": {"full_scale": 9, "dark_pixels": [3]}}], "under 3"),
        ([HELLO, {"values": [1, 2]}], "line 2 .* 2 values for 3 wavelengths"),
        ([HELLO, {"values": [1, 2, "3"]}], r"line 2 .* `\$.values\[2\]`"),
        ([HELLO, b'{"values": [1, 2, NaN]}\n'], "line 2 .* malformed"),
        ([HELLO, b"1" * (3 << 20)], "line 2 .* limit of 1048576 bytes"),
        ([HELLO, {"values": [1, 2, 3], "started_ns": 5}], "go together"),
        ([TIMED, {"values": [1, 2, 3]}], "go together"),
        ([TIMED, {"values": [1, 2, 3], "started_ns": time.time_ns()}], "CLOCK_MONOTONIC"),
    ],
)
def test_malformed_input_is_named(spec, messages, words):
    with pytest.raises(DeviceError, match=words), sending(spec, *messages) as (device, _):
        shots(device, 1)


@pytest.mark.parametrize(("options", "mode"), [({}, 0o600), ({"group_access": True}, 0o660)])
def test_the_socket_is_private_and_serves_one_sender_and_one_device(spec, options, mode):
    spec = replace(spec, options=options)
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind(str(path_of(spec)))
    modes, listen = [], socket.socket.listen

    def noting(self, backlog):
        modes.append(stat.S_IMODE(path_of(spec).stat().st_mode))
        listen(self, backlog)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "listen", noting)
        with sending(spec, HELLO), socket.socket(socket.AF_UNIX) as second:
            assert modes == [mode] and second.connect_ex(str(path_of(spec)))
            with pytest.raises(DeviceError, match="another device listens"):
                open_device(spec)


def test_no_sender_and_a_bad_path_are_named_and_no_file_is_lost(spec, tmp_path, monkeypatch):
    monkeypatch.setattr(spectra_socket, "WAIT_S", 0.01)
    (tmp_path / "notes").write_text("mine")
    for path, words in (("s", "no sender"), ("notes", "is no socket"), ("x" * 120, "too long")):
        with pytest.raises(DeviceError, match=words):
            open_device(replace(spec, folder=str(tmp_path), options={"path": path}))
    assert (tmp_path / "notes").read_text() == "mine"
