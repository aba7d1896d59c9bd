"""Frames and failures, through harvesters: on our own producer, and on genicam's."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import genicam
import numpy as np
import psutil
import pytest
from harvesters.core import Harvester

from sorter.sensing.pixels import counts
from sorter_drivers.emulations.gentl_camera import producer
from sorter_drivers.gentl import GenTlCamera
from tests.drivers.cameras.rig import DATA, WAIT_S, noise, refusal, spec
from tests.lines import ROOT

VIKY = str(Path(genicam.__file__).with_name("viky.cti"))


@pytest.mark.parametrize(
    "form", ["Mono8", "Mono12", "BayerRG8", "BayerGB12p", "Mono12Packed", "Mono10p", "RGB8"]
)
def test_frames_come_as_they_were_sent(fake, opened, form):
    fake.load(frames := noise(3, form=form))
    camera = opened(fake, trigger="software", form=form)
    assert camera.read(0.01) is None
    for n, frame in enumerate(frames):
        camera.trigger()
        shot = camera.read(WAIT_S)
        assert (shot.data.shape, shot.data.dtype.name) == camera.spec.frame.layout
        assert shot.sequence == n and np.array_equal(shot.data, frame)


def test_lines_of_a_real_cube_come_bit_exact(fake, opened):
    if not (file := DATA / "envi-corn-kernel" / "kernel.raw").exists():
        pytest.skip("needs the envi-corn-kernel data set")
    fake.load(cube := np.fromfile(file, "<u2").reshape(31, 580, 43))
    camera = opened(fake, trigger="free", size=(43, 580), form="Mono16", period_ns=10**9 // 330)
    seen = set()
    while len(seen) < len(cube):
        shot = camera.read(WAIT_S)
        assert np.array_equal(counts(shot.data, "Mono16"), cube[shot.sequence % len(cube)])
        seen.add(shot.sequence % len(cube))


def test_frame_stays_whole_until_keep_more_are_read_and_after_closing(fake, opened):
    camera, frames = opened(fake, keep=5), noise(100)
    shots = []
    for n in range(60):
        assert fake.push(frames[n])
        shots.append(camera.read(WAIT_S))
    while fake.push(frames[-1]):  # into every buffer that it may use
        pass
    camera.close()
    del camera
    gc.collect()
    assert np.array_equal([shot.data for shot in shots[-6:]], frames[54:60])


@pytest.mark.parametrize("fault", ["lose", "spoil", "cut"])
def test_lost_or_incomplete_frame_costs_only_itself(fake, opened, fault):
    fake.load(frames := noise(50))
    camera = opened(fake)
    setattr(fake.controls, fault, 40)  # more than it has buffers
    for _ in range(40):
        fake.pulse()
        assert camera.read(0) is None
    fake.pulse()
    shot = camera.read(WAIT_S)
    assert shot.sequence == 40 and np.array_equal(shot.data, frames[40])
    expected = [] if fault == "lose" else ["40 of 41 frames came incomplete"]
    assert [doubt.cause for doubt in camera.doubts()] == expected


def test_frames_wait_for_a_reader_that_is_held_up(fake, opened):
    camera = opened(fake)
    assert all(fake.push(frame) for frame in noise(25))
    assert [camera.read(WAIT_S).sequence for _ in range(25)] == list(range(25))


def test_padded_rows_are_refused_rather_than_sheared(fake, opened):
    camera = opened(fake)
    fake.controls.padding = 4
    fake.push(noise(1)[0])
    assert "4 bytes after each row" in refusal(camera.read, WAIT_S).cause


@pytest.mark.parametrize("garbled", [False, True])
def test_unplugged_camera_is_noticed_and_comes_back_set_up(fake, opened, garbled):
    fake.controls.garbled = garbled
    fake.load(noise(1))
    camera = opened(fake)
    first = camera.settings
    fake.unplug()
    assert "has gone" in refusal(camera.read, 600).cause
    assert "has gone" in refusal(camera.clock_ns).cause
    camera.close()
    error = refusal(opened, fake)
    assert "no camera" in error.cause and "udev" in error.remedy and "subnet" in error.remedy
    fake.replug()
    camera = opened(fake)
    assert fake.pulse() and camera.read(WAIT_S) and camera.settings == first


def test_camera_left_sending_by_a_crash_opens(fake, opened):
    fake["Acquiring"] = fake["TLParamsLocked"] = 1
    assert opened(fake).settings["Width"] == "64"


def test_camera_is_chosen_by_serial_and_never_by_chance(plug, opened):
    one, two = plug("A1"), plug("B2")
    assert "A1 (Emulated), B2 (Emulated)" in refusal(opened, one, {"serial": None}).cause
    assert "number C3; attached: A1" in refusal(opened, one, {"serial": "C3"}).cause
    assert opened(one, {"serial": "B2"}).settings["serial"] == "B2"
    assert (one["Acquiring"], two["Acquiring"]) == (0, 1)


def test_listing_opening_and_closing_others_leaves_an_open_camera_working(plug, opened):
    camera = opened(one := plug("A1"))
    two = plug("B2")
    assert [found["serial"] for found in GenTlCamera.attached(one.options)] == ["A1", "B2"]
    opened(two).close()
    assert one.push(noise(1)[0]) and camera.read(WAIT_S) and camera.clock_ns()


def test_busy_camera_says_so(fake, opened):
    fake.controls.busy = True
    error = refusal(opened, fake)
    assert "busy" in error.cause and "viewer" in error.remedy


def test_producer_whose_errors_are_not_utf8_fails_harvesters_but_not_the_driver(fake, opened):
    fake.controls.garbled = True
    with Harvester() as harvester:
        harvester.add_file(fake.options["producer"])
        harvester.update()
        with pytest.raises(UnicodeDecodeError):
            harvester.create(0)
    camera = opened(fake)
    assert camera.read(0.01) is None
    assert fake.push(noise(1)[0]) and camera.read(WAIT_S)


def test_producer_is_found_by_the_standard_variable(fake, opened, monkeypatch, tmp_path):
    monkeypatch.setenv("GENICAM_GENTL64_PATH", f"{tmp_path}/none::{tmp_path}")
    error = refusal(opened, fake, {"producer": None})
    assert "GENICAM_GENTL64_PATH" in error.cause and "`producer`" in error.remedy
    (tmp_path / "a-broken.cti").write_text("text")
    assert "a-broken.cti cannot be loaded" in refusal(opened, fake, {"producer": None}).cause
    (tmp_path / "good.cti").symlink_to(fake.options["producer"])
    assert opened(fake, {"producer": None}).settings["serial"] == "EMULATED"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("none.cti", "is missing"),
        ("", "is missing"),
        ("x" * 5000, "is missing"),
        (np._core._multiarray_umath.__file__, "some other library"),
    ],
    ids=range(4),
)
def test_bad_producer_is_named(name, said):
    assert said in refusal(GenTlCamera, spec({"producer": name})).cause


def test_missing_library_gets_its_install_command(fake, opened, monkeypatch):
    monkeypatch.setitem(sys.modules, "harvesters.core", None)
    assert 'pip install ".[genicam]"' in refusal(opened, fake).remedy


def test_opening_leaves_ctrl_c_alone(fake, opened):
    handler = signal.getsignal(signal.SIGINT)
    opened(fake)
    assert signal.getsignal(signal.SIGINT) is handler


def test_other_threads_run_while_it_waits(fake, opened, monkeypatch):
    monkeypatch.setattr("sorter_drivers.genicam.camera.PROBE_EVERY_S", 2 * WAIT_S)
    fake.load(noise(1))
    camera = opened(fake, trigger="software")
    threading.Timer(0.1, camera.trigger).start()
    assert camera.read(WAIT_S)


def test_triggering_while_another_thread_latches_does_not_deadlock():
    script = """
import sys, threading
from sorter_drivers.emulations.gentl_camera import FakeCamera
from sorter_drivers.gentl import GenTlCamera
from tests.drivers.cameras.rig import spec
fake = FakeCamera()
camera = GenTlCamera(spec(fake.options, "software"))
sys.setswitchinterval(1e-6)
other = threading.Thread(target=lambda: [camera.trigger() for _ in range(400)])
other.start()
while other.is_alive():
    camera.clock_ns()
print(fake.controls.software_triggers)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, timeout=60) == b"400\n"


def test_wait_ends_though_the_wall_clock_steps_back(fake, opened, monkeypatch):
    camera, falling = opened(fake), itertools.count(0, -3600)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: next(falling))
        assert camera.read(0.02) is None


def test_memory_does_not_grow_with_frames_or_with_opening(fake, opened):
    fake.load(noise(4, (256, 64)))
    process = psutil.Process()

    def soak(frames):
        camera = GenTlCamera(spec(fake.options, size=(256, 64), keep=200))
        for n in range(frames):
            fake.controls.spoil = n % 10 == 0
            fake.pulse()
            camera.read(0)
            if n % 20 == 0:
                camera.clock_ns()
        gc.collect()
        used = np.array([process.memory_info().rss, process.num_fds()])
        camera.close()
        return used

    soak(1000)
    before = soak(1000)
    grown, descriptors = np.max([soak(n) for n in (40_000, 300, 300, 300, 300)], 0) - before
    assert grown < 4 << 20 and descriptors <= 0


def test_genicams_own_producer_gives_frames(closed_later):
    found = GenTlCamera.attached({"producer": VIKY})
    assert len(found) == 3
    options = {"producer": VIKY, "serial": found[1]["serial"]}
    assert "no trigger" in refusal(GenTlCamera, spec(options, size=(200, 100))).cause
    camera = closed_later(GenTlCamera(spec(options, "free", (200, 100))))
    first, second = camera.read(WAIT_S), camera.read(WAIT_S)
    assert first.data.shape == (100, 200) and first.data.any()
    assert second.sequence > first.sequence and first.started_ns is None
    assert ["`exposure_ms` was not set" in doubt.cause for doubt in camera.doubts()] == [True]


def test_producer_is_built_once_by_several_at_a_time(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", os.devnull)
        assert "gcc" in refusal(producer).remedy
    built = []
    builders = [threading.Thread(target=lambda: built.append(producer())) for _ in range(3)]
    for builder in builders:
        builder.start()
    for builder in builders:
        builder.join()
    assert built == [*tmp_path.glob("sorter/emulated-*")] * 3
