"""The plum paper's system: its grade tables, its segmentation and its push-broom camera."""

import runpy
import sys

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.core.rules import decide
from sorter.sensing.crops import develop, find_item
from sorter.sensing.photos import read_photo
from sorter.sensing.scaling import fit_photo
from sorter.sensing.view import View
from sorter.simulator.signals import to_raw
from tests.inference.graphs import spectrum_model
from tests.lines import EXAMPLES, clean, edited, preset, virtual

THRESHOLD = ('# finder = "threshold"', 'finder = "threshold"')
DARK, GREEN = (25, 25, 30), (150, 180, 60)
VIEW = View(
    width_px=640, height_px=400, pixel_format="BayerRG8", mm_per_px=0.2, travel="right",
    lanes=(0,), belt_rgb=DARK, contrast=20, min_length_mm=26.0, by_threshold=True,
)  # fmt: skip


def plum(light=0):
    """30 by 26 mm, in a dark box whose light rises by so many levels from left to right."""
    scene = cv2.ellipse(
        np.full((400, 640, 3), DARK, np.uint8), (300, 200), (75, 65), 0, 0, 360, GREEN, -1
    )
    noise = np.random.default_rng(0).normal(0, 3, scene.shape)
    return (scene + noise + np.linspace(0, light, 640)[:, None]).clip(0, 255).astype(np.uint8)


def test_bin_is_the_worse_of_the_papers_two_grades():
    defects = {"sound": 1, "rain_spot": 2, "crack": 3, "scar": 3, "rot": 4}
    sugars = {9.0: 1, 6.0: 1, 5.99: 2, 4.0: 2, 3.99: 3, 2.0: 3, 1.99: 4}
    setup = preset("plums")
    for label, by_look in defects.items():
        for sugar, by_sugar in sugars.items():
            outputs = {"defects": Output(label), "sugar": Output(value=sugar)}
            exit_ = setup.line.exit_names[decide(setup.plan, outputs, {}, 0).exit]
            assert exit_ == f"bin-{max(by_look, by_sugar)}"


def test_threshold_finds_a_plum_in_light_too_uneven_for_the_belts_colour():
    frame = to_raw(plum(light=70), "BayerRG8")
    found = find_item(frame, VIEW, 0, None)
    assert found.box_px == pytest.approx((225, 135, 376, 266), abs=3)
    assert found.measures["area_mm2"] == pytest.approx(np.pi * 15 * 13, rel=0.05)
    by_colour = find_item(frame, replace(VIEW, by_threshold=False), 0, None)
    assert isinstance(by_colour, Reason) or by_colour.measures["length_mm"] > 60


def test_threshold_gives_one_crop_wherever_it_is_sought_and_keeps_a_blemish_at_the_rim():
    scene = cv2.line(plum(), (360, 145), (290, 205), DARK, 26)
    frame = to_raw(scene, "BayerRG8")
    found = find_item(frame, VIEW, 0, None)
    assert found.box_px == pytest.approx((225, 135, 376, 266), abs=3)
    assert found.measures["area_mm2"] == pytest.approx(np.pi * 15 * 13, rel=0.05)
    for wrong_mm in np.arange(-9, 9, 0.4):
        assert find_item(frame, VIEW, 0, (wrong_mm - 4, 30.0)) == found


def test_line_sorts_by_the_threshold(tmp_path):
    run = virtual(edited(tmp_path, "plums", [THRESHOLD]), items=40, symbolic=False)
    assert run.world.instruments["camera"].spec.view.by_threshold
    report = clean(run)
    assert report["scores"]["defects"]["accuracy"] > 0.9


def test_manuals_script_crops_a_training_photo_as_the_line_does(tmp_path, monkeypatch, capsys):
    small = [("= 2592", "= 640"), ("= 2048", "= 400"), ("= 0.05", "= 0.2")]
    config = edited(tmp_path, "plums", [THRESHOLD, *small])
    (frames := tmp_path / "frames/sound").mkdir(parents=True)
    for name, scene in {"a": plum(), "empty": np.zeros_like(plum()), "cut": plum()[:99]}.items():
        Image.fromarray(scene).save(frames / f"{name}.png")
    monkeypatch.setattr(sys, "argv", ["", config, "camera", frames.parent, tmp_path / "out"])
    runpy.run_path(str(EXAMPLES / "crop_photos.py"))
    said, frame = capsys.readouterr().out, to_raw(plum(), "BayerRG8")
    assert "empty.png: doubtful_match" in said and "cut.png: not a whole frame" in said
    on_the_line = develop(frame, VIEW, find_item(frame, VIEW, 0, None).box_px, 0)
    (crop,) = map(read_photo, (tmp_path / "out/sound").iterdir())
    assert crop.shape == pytest.approx(on_the_line.shape, abs=2)  # one sample
    assert cv2.absdiff(fit_photo(crop, 32), fit_photo(on_the_line, 32)).mean() < 5


@pytest.mark.parametrize(
    ("bands", "least", "most"),
    [(3, 0.0, 1.0), (8, 20, 3e4), (600, -1.1, 4.8), (2048, 0.61, 0.63), (125, -9, -7)],
)
def test_line_camera_gives_a_model_the_datas_own_spectrum(tmp_path, bands, least, most):
    draw = np.random.default_rng(bands)
    at_nm = 900 + np.cumsum(draw.integers(1, 9, bands))
    levels = np.array([[0.01], [0.05], [0.3], [1]]) * draw.random((4, bands))
    rows = np.vstack([at_nm, least + (most - least) * levels])
    np.savetxt(data := tmp_path / "spectra.csv", rows, "%.7g", ",")
    model = spectrum_model(tmp_path / "m.onnx", np.ones((bands, 1)), at_nm.tolist())
    run = virtual("plums", items=8, data=[data], models=[model], symbolic=False)
    assert clean(run)["as_decided"] == 8
    for given in run._senses._slots.values():
        assert np.array_equal(given[0], at_nm)
        assert np.abs(rows[1:] - given[1]).max(axis=1).min() < 1e-3 * (most - least)
    assert len(run._senses._slots) >= 8


SPOT_RECIPE = """format = 1
name = "spots"
grades = [{ name = "good", exit = "bin-1" }, { name = "bad", exit = "bin-2" }]
models.mean = { file = "rot.onnx", stations = ["nir"] }
models.parts = { file = "rot.onnx", stations = ["nir"], pixels = true }
[[rules]]
name = "mean"
model = "mean"
classes = { sound = "good", rot = "bad" }
[[rules]]
name = "spot"
model = "parts"
share = "rot"
bands = [{ below = 2.0, grade = "good" }, { grade = "bad" }]
"""


def test_pixels_find_the_rot_spots_that_a_mean_spectrum_hides(tmp_path):
    config, data = edited(tmp_path, "plums"), tmp_path / "spectra.csv"
    (tmp_path / "recipe.toml").write_text(SPOT_RECIPE)
    data.write_text("label,500,600,700\n" + "sound,0.7,0.5,0.3\n" * 3 + "rot,0.3,0.5,0.7\n")
    weights = [[1, 0], [0, 0], [0, 1]]
    spectrum_model(tmp_path / "rot.onnx", weights, classes=["sound", "rot"], target="label")
    run, records = virtual(config, items=80, data=[data], symbolic=False), []
    run.listeners.append(records.append)
    assert clean(run)["scores"]["mean"]["accuracy"] == 1
    items = [each for each in records if isinstance(each, ItemRecord)]
    sound = [each for each in items if each.outputs["mean"].label == "sound"]
    shares = [each.outputs["parts"].shares["rot"] for each in sound if each.exit == "bin-2"]
    assert len(sound) == 60 and 10 < len(shares) < 30
    assert 4 < min(shares) < 12 and 25 < max(shares) < 36
