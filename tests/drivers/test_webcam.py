import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from sorter.commissioning.conformance import assert_conforms
from sorter.core.units import MS, SECOND
from sorter.devices.device import DeviceError
from sorter.devices.opening import open_device
from sorter_drivers.emulations.webcam import Capture
from sorter_drivers.webcam import Webcam
from tests.drivers.fed import Fed, camera, shots
from tests.lines import ROOT

CLIPS = ROOT.parent / "shared/data/conveyor-clips/images"


def stand_in(stamp=time.monotonic_ns):
    return Capture(lambda timeout_s: (np.zeros((120, 160, 3), np.uint8), stamp()), 160, 120, 50)


def webcam(capture, spec=None, **options):
    driver = type("StoodIn", (Webcam,), {"capture_class": capture.open})
    return driver(spec or camera("opencv", options=options))


def filmed(path, frames, rate=50):
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate, frames[0].shape[1::-1]
    )
    for frame in frames:
        writer.write(frame)
    writer.release()
    size, options = frames[0].shape[1::-1], {"file": path.name}
    return camera(
        "opencv", size=size, period_ns=SECOND // rate, folder=str(path.parent), options=options
    )


def rendered():
    belt = np.full((120, 160, 3), 30, np.uint8)
    return [cv2.circle(belt.copy(), (20 + 12 * n, 60), 15, (40, 90, 200), -1) for n in range(10)]


def bolts():
    if not CLIPS.exists():
        pytest.skip("needs the conveyor-clips data set in ../shared")
    return [cv2.imread(str(path)) for path in sorted(CLIPS.glob("bolt-*"))[20:35]]


def beneath_real_opencv(path):
    spec = camera("opencv", options={"device": path, "focus": 40, "stamp_lag_ms": 1.5})
    with contextlib.closing(open_device(spec)) as device:
        assert list(device.settings.values())[1:] == ["1", "20", "0", "4600", "0", "40"]
        shots(device, 1)
        time.sleep(0.1)
        asked_ns, queued = time.monotonic_ns(), shots(device, 3)
    for shot in queued:
        assert shot.started_ns == np.frombuffer(shot.data, np.int64, 1)[0] - 3.5 * MS < asked_ns
    assert_conforms(spec, unplug=lambda: os.environ.update(UNPLUGGED="1"))


def test_real_opencv_locks_a_v4l2_camera_and_queued_frames_keep_their_time(tmp_path):
    library, path = tmp_path / "camera.so", tmp_path / "video"
    source = Path(__file__).with_name("v4l2_camera.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    path.symlink_to("/dev/null")  # OpenCV wants a character device
    code = f"from tests.drivers.test_webcam import *; beneath_real_opencv({str(path)!r})"
    environment = os.environ | {"LD_PRELOAD": str(library), "WEBCAM": str(path)}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=ROOT, check=True, timeout=120)


@pytest.mark.parametrize("pixel_format", ["BGR8", "RGB8", "Mono8"])
def test_the_simulators_frames_and_times_come_through_exactly(pixel_format):
    spec = camera("opencv", pixel_format, options={"stamp_lag_ms": 4})
    with Fed(spec) as fed, contextlib.closing(open_device(fed.spec)) as device:
        for shot in shots(device, 3):
            assert np.array_equal(shot.data, fed.data(shot.sequence))
            assert shot.started_ns == fed.started[shot.sequence]


@pytest.mark.parametrize(
    ("control", "words"),
    [
        (cv2.CAP_PROP_AUTO_EXPOSURE, "automatic exposure"),
        (cv2.CAP_PROP_EXPOSURE, "exposure, .* at 20: the camera holds 156"),
        (cv2.CAP_PROP_AUTO_WB, "automatic white balance"),
        (cv2.CAP_PROP_WB_TEMPERATURE, "white_balance_k"),
        (cv2.CAP_PROP_AUTOFOCUS, "automatic focus"),
        (cv2.CAP_PROP_FOCUS, "focus cannot"),
    ],
)
def test_a_camera_that_ignores_a_lock_is_refused_and_released(control, words):
    capture = stand_in()
    capture.values |= {cv2.CAP_PROP_AUTOFOCUS: 1, cv2.CAP_PROP_FOCUS: 5}
    capture.fixed.add(control)
    with pytest.raises(DeviceError, match=words):
        webcam(capture, focus=40)
    assert not capture.isOpened()


def test_a_fixed_focus_is_fine_and_an_unstated_one_is_a_doubt():
    capture = stand_in()
    assert webcam(capture).doubts() == []
    with pytest.raises(DeviceError, match="no such control"):
        webcam(capture, focus=40)
    capture.values[cv2.CAP_PROP_FOCUS] = 5
    assert [doubt.remedy for doubt in webcam(capture).doubts()] == ["set the option focus"]


def test_frames_from_before_the_lock_are_dropped():
    before_ns = time.monotonic_ns()
    assert webcam(stand_in(lambda: before_ns)).read(0.01) is None


def test_stamps_from_another_clock_are_refused():
    with pytest.raises(DeviceError, match="CLOCK_MONOTONIC"):
        webcam(stand_in(time.time_ns)).read(0.01)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (camera("opencv", size=(320, 240)), "gives 160 x 120 .* not 320 x 240"),
        (camera("opencv", period_ns=10 * MS), "at 50 frames a second, not .* at 100"),
        (camera("opencv", "BayerRG8"), "one of BGR8, RGB8, Mono8"),
        (camera("opencv", options={"device": 3}), "no free webcam is at /dev/video3"),
        (camera("opencv", frame=replace(camera("").frame, gain_db=3.0)), "gain_db"),
    ],
)
def test_a_wrong_set_up_is_named(spec, words):
    with pytest.raises(DeviceError, match=words):
        webcam(stand_in(), spec)


@pytest.mark.parametrize("source", [rendered, bolts])
def test_a_video_plays_at_its_own_rate_and_starts_again(source, tmp_path):
    frames = source()
    with contextlib.closing(open_device(filmed(tmp_path / "传送带.mkv", frames, 25))) as device:
        first_ns = device._source._origin_ns
        for shot in shots(device, len(frames) + 2):
            turn, rest = divmod(shot.started_ns - first_ns, 40 * MS)
            assert rest == 0 and np.array_equal(shot.data, frames[turn % len(frames)])
        assert turn > len(frames) and shot.started_ns < time.monotonic_ns()


def test_a_video_conforms(tmp_path):
    assert_conforms(filmed(tmp_path / "belt.mkv", rendered()))


@pytest.mark.parametrize(("content", "words"), [(None, "is no file"), (b"", "is no video")])
def test_a_missing_or_empty_video_is_named(content, words, tmp_path):
    if content is not None:
        (tmp_path / "belt.mp4").write_bytes(content)
    with pytest.raises(DeviceError, match=words):
        open_device(camera("opencv", options={"file": str(tmp_path / "belt.mp4")}))
