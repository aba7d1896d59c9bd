"""The pylon driver on pylon's emulator."""

import gc
import sys
import threading

import cv2
import numpy as np
import psutil
import pytest

from sorter_drivers.emulations.pylon_camera import emulator
from sorter_drivers.pylon import PylonCamera
from tests.drivers.cameras.rig import WAIT_S, photos, refusal, spec


class Camera(PylonCamera):
    """Looks for emulated cameras alone, so that it broadcasts nothing."""

    count = 1

    def _transport(self):
        return emulator(self.count)


def serving(folder, pictures):
    for n, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"{n}.png"), picture)
    files = {"TestImageSelector": "Off", "ImageFileMode": "On", "ImageFilename": str(folder)}
    return {"features": files}


def take(camera):
    camera._camera.WaitForFrameTriggerReady(1000 * WAIT_S)
    camera.trigger()
    return camera.read(WAIT_S)


def mosaic(bgr):
    raw = bgr[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = bgr[::2, ::2, 2], bgr[1::2, 1::2, 0]
    return raw


@pytest.mark.parametrize(
    ("form", "sent"), [("BGR8", np.copy), ("RGB8", lambda p: p[..., ::-1]), ("BayerRG8", mosaic)]
)
def test_photos_come_bit_exact_and_outlive_the_camera(closed_later, tmp_path, form, sent):
    pictures = photos(4, (320, 240))
    camera = closed_later(Camera(spec(serving(tmp_path, pictures), "software", (320, 240), form)))
    assert camera.read(0.05) is None
    shots = [take(camera) for _ in pictures]
    assert camera.clock_ns() is None and shots[0].started_ns is None
    camera.close()
    assert [shot.sequence for shot in shots] == [0, 1, 2, 3]
    assert np.array_equal([shot.data for shot in shots], [sent(picture) for picture in pictures])


def test_frame_stays_whole_until_keep_more_are_read(closed_later):
    camera = closed_later(Camera(spec(trigger="free", keep=6, period_ns=2_000_000)))
    first = camera.read(WAIT_S).data
    copy = first.copy()
    assert all([not np.array_equal(camera.read(WAIT_S).data, copy) for _ in range(6)])  # noqa: C419
    assert np.array_equal(first, copy)


def test_removed_camera_is_noticed_and_every_opening_restores_its_trigger(closed_later):
    seen = []
    for _ in range(3):
        frame = {"left_px": 8, "top_px": 2, "gain_db": 6.0}
        camera = closed_later(Camera(spec({"features": {"Gamma": 0.5}}, frame=frame)))
        seen.append(camera.settings)
        assert camera.features.get("TriggerSource") == "Line1"
        assert camera.read(0.05) is None
        camera.features.execute("FirePnPCallback")
        assert "has gone" in refusal(camera.read, 600).cause
        camera.close()
    assert seen == [seen[0]] * 3
    assert (seen[0]["serial"], seen[0]["OffsetX"], seen[0]["Gamma"]) == ("0815-0000", "8", "0.5")
    assert float(seen[0]["Gain"]) == pytest.approx(6, abs=0.2)


def test_incomplete_frames_are_never_delivered(closed_later):
    camera = closed_later(Camera(spec(trigger="free")))
    camera.features.set("ForceFailedBufferCount", 1)
    camera.features.execute("ForceFailedBuffer")
    numbers = [camera.read(WAIT_S).sequence for _ in range(2 * camera.spare)]
    assert numbers[-1] == len(numbers)  # one is missing
    (doubt,) = camera.doubts()
    assert doubt.cause == f"1 of {len(numbers) + 1} frames came incomplete"


@pytest.mark.parametrize(
    ("named", "said"),
    [
        ({"size": (5000, 48)}, "Width was to be 5000 but is 1024; the camera allows 1 to 4096"),
        ({"form": "Mono12p"}, "allows Mono8, Mono10"),
        ({"options": {"features": {"Gama": 1}}}, "it has Gamma"),
        ({"options": {"features": {"DigitalShift": 2**70}}}, "allows 0 to 4"),
        ({"options": {"features": {"ChunkModeActive": True}}}, "does not start"),
        ({"options": {"debounce_us": 50}}, "no feature LineDebouncerTime"),
        ({"options": {"serial": "7"}}, "attached: 0815-0000 (Emulation)"),
    ],
)
def test_what_the_camera_cannot_do_is_explained(named, said):
    assert said in refusal(Camera, spec(**named)).cause


def test_one_of_several_cameras_must_be_named(closed_later, monkeypatch):
    monkeypatch.setattr(Camera, "count", 2)
    assert "0815-0000 (Emulation), 0815-0001" in refusal(Camera, spec()).cause
    assert closed_later(Camera(spec({"serial": "0815-0001"}))).settings["serial"] == "0815-0001"


def test_other_threads_run_while_it_waits(closed_later, monkeypatch):
    monkeypatch.setattr("sorter_drivers.genicam.camera.PROBE_EVERY_S", 2 * WAIT_S)
    camera = closed_later(Camera(spec(trigger="software")))
    threading.Timer(0.1, camera.trigger).start()
    assert camera.read(WAIT_S)


def test_memory_does_not_grow_with_frames(closed_later):
    camera = closed_later(Camera(spec({}, "free", (512, 512), period_ns=2_000_000)))
    camera.features.write("ExposureTimeAbs", 100)  # which alone the emulator waits for

    def soak(frames):
        assert all(camera.read(WAIT_S) for _ in range(frames))
        gc.collect()
        return psutil.Process().memory_info().rss

    before = soak(camera.spare + 10)
    assert soak(300) - before < 4 << 20


def test_missing_library_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypylon.pylon", None)
    assert 'pip install ".[basler]"' in refusal(Camera, spec()).remedy
