"""The real daemon at a station with no belt."""

import asyncio
import contextlib
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from sorter.config.bench import Bench
from sorter.core import events
from sorter.core.commands import SetOutputs
from sorter.core.record import ItemRecord
from sorter.daemon import bench
from sorter.daemon.asking import ask
from sorter.inference.model import Model
from sorter.records.journal import read_records
from sorter.records.schema import FILE_NAME
from sorter.simulator.rendered import render
from tests.lines import ROOT, edited, sorter

RECIPE = """format = 1
name = "r"
grades = [{ name = "good", exit = "good" }, { name = "bad", exit = "reject" }]
"""
SUGAR = """[models.sugar]
file = "sugar.onnx"
stations = ["nir"]
[[rules]]
name = "sugar"
model = "sugar"
bands = [{ below = 5.0, grade = "bad" }, { grade = "good" }]
"""
ROT = """[models.defects]
file = "defects.onnx"
stations = ["camera"]
[[rules]]
name = "defects"
model = "defects"
classes = { sound = "good", rain_spot = "good", scar = "good", crack = "good", rot = "bad" }
"""
TEXT = (ROOT / "docs/examples/bench.toml").read_text()
HEAD = TEXT[: TEXT.index("[[spectrometers]]")]
PHOTOS, SPECTRA = render("plums", 40, 5)


@pytest.fixture
def line(tmp_path_factory):
    folder = tmp_path_factory.mktemp("b")
    edited(folder)
    (folder / "exports").mkdir()
    return folder


def write(line, station, rules):
    (line / "station.toml").write_text(station)
    (line / "recipe.toml").write_text(RECIPE + rules)


def wait(condition):
    until = time.monotonic() + 60
    while time.monotonic() < until:
        with contextlib.suppress(OSError):
            if condition():
                return
        time.sleep(0.05)
    raise TimeoutError


@contextlib.contextmanager
def running(line):
    with subprocess.Popen([sys.executable, "-m", "sorter", "run", line, "--state", line]) as daemon:
        try:
            wait(lambda: ask(line / "control.sock", "status")["mode"] == "sorting")
            yield
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


def items(line):
    return [each for each in read_records(line / FILE_NAME) if isinstance(each, ItemRecord)]


def export(line, rows):
    for row in rows:
        np.savetxt(line / f"exports/{row}.csv", np.transpose(SPECTRA.spectrum(row)), delimiter=",")


def test_each_export_is_measured_once_through_a_stop_and_a_restart(line):
    write(line, TEXT, SUGAR)
    assert "no belt" in sorter("check", line).stdout
    with running(line):
        export(line, range(20))
        short = np.transpose(SPECTRA.spectrum(0))[:60]
        np.savetxt(line / "exports/short.csv", short, delimiter=",")
        ask(line / "control.sock", "stop")
        export(line, range(20, 30))
        ask(line / "control.sock", "start")
        wait(lambda: len(items(line)) >= 30)
    export(line, range(30, 40))
    with running(line):
        wait(lambda: len([each for each in items(line) if each.grade]) >= 40)
    model, graded = Model(line / "sugar.onnx"), [each for each in items(line) if each.grade]
    assert sorted(each.source for each in graded) == sorted(f"{row}.csv" for row in range(40))
    for each in graded:
        wanted = model.judge(spectrum=SPECTRA.spectrum(int(Path(each.source).stem))).value
        assert each.outputs["sugar"].value == pytest.approx(wanted, abs=0.01)
        assert (each.result, each.ordered) == ("measured", "reject" if wanted < 5 else "good")


def test_whole_photo_is_the_item_under_a_microscope(line):
    camera = '[[cameras]]\nname = "camera"\ndriver = "folder"\noptions = { path = "exports" }'
    area = '[[rules]]\nname = "a"\nmeasure = "camera.area_mm2"\nbands = [{ grade = "good" }]'
    write(line, HEAD + camera, area)
    assert "needs belt_rgb or background" in sorter("check", line).stderr
    write(line, HEAD + camera, ROT)
    with running(line):
        for row in range(10):
            cv2.imwrite(str(line / f"exports/{row}.png"), PHOTOS.photo(row)[..., ::-1])
        wait(lambda: len(items(line)) >= 10)
    found = {each.source: each.outputs["defects"].label for each in items(line)}
    assert found == {f"{row}.png": PHOTOS.labels[row] for row in range(10)}


def test_timer_measures_a_video(line):
    frame = np.full((240, 320, 3), (90, 120, 20), np.uint8)
    cv2.circle(frame, (160, 120), 50, (40, 40, 200), -1)
    video = cv2.VideoWriter(str(line / "v.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 20, (320, 240))
    for _ in range(200):
        video.write(frame)
    video.release()
    camera = """[[cameras]]
name = "camera"
driver = "opencv"
options = { file = "v.avi" }
frames_per_s = 20.0
exposure_ms = 1.0
width_px = 320
height_px = 240
pixel_format = "BGR8"
mm_per_px = 0.5
belt_rgb = [20, 120, 90]
"""
    size = '[[rules]]\nname = "size"\nmeasure = "camera.width_mm"\n'
    bands = 'bands = [{ below = 47.0, grade = "bad" }, { below = 53.0, grade = "good" }, '
    bands += '{ grade = "bad" }]'
    write(line, HEAD.replace('"file"', '"timer"\nevery_s = 0.3') + camera, size + bands)
    with running(line):
        wait(lambda: [each.grade for each in items(line)].count("good") >= 3)


def test_bouncing_switch_is_one_item_and_a_broken_one_an_alarm(monkeypatch):
    levels, told = iter([0, 0, 1, 0, 1, 0, *[1] * 6, 0, *[1] * 6, *[0] * 6, *[1] * 6]), []

    class Switch:
        def __init__(self, options):
            pass

        def blocked(self):
            if (level := next(levels, None)) is None:
                raise OSError("unplugged")
            return bool(level)

        def close(self):
            pass

    async def run():
        link = bench.BenchLink(Bench(trigger="switch"), lambda: True)
        link.submit(SetOutputs(True))
        task = asyncio.create_task(link.run(told.append))
        while not (told and getattr(told[-1], "up", True) is False):
            await asyncio.wait([task], timeout=0.02)
        task.cancel()

    monkeypatch.setattr(bench.plugins, "load", lambda *_: Switch)
    asyncio.run(run())
    assert sum(isinstance(each, events.Triggered) for each in told) == 2
    assert told[-1].detail == "unplugged"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[bench]", "lanes = 2\n[bench]", "lanes = 2: means nothing with [bench]"),
        ('"file"', '"timer"\nlasts = 1', "bench.lasts = 1: unknown key; allowed here: trigger"),
        ('"folder"', '"seabreeze"', "a watched folder goes with bench.trigger = 'file'"),
        ("path =", "paht =", "this driver's options: path"),
    ],
)
def test_mistakes_are_named(line, old, new, words):
    write(line, TEXT.replace(old, new), SUGAR)
    done = sorter("check", line)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
