"""The finder on outside footage. With -s, these print the figures in docs/finding-items.md."""

import csv

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from sorter.core.readings import Colour
from sorter.sensing.crops import find_item, measured, shapes_in
from sorter.sensing.photos import read_photo
from tests.lines import ROOT
from tests.scenes import DARK, commissioned, dark_frame, surveyed

DATA = ROOT.parent / "shared" / "data"
CLIP = replace(DARK, height_px=270, pixel_format="RGB8", mm_per_px=1.0)


def data_set(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"the outside data set {name} is not beside the project")
    return DATA / name


def clip(name):
    return [read_photo(path) for path in sorted(data_set("conveyor-clips").glob(f"*/{name}-*"))]


def test_bolt_is_the_only_object_on_its_unevenly_lit_belt(tmp_path):
    frames, view = clip("bolt"), replace(CLIP, min_length_mm=40)
    assert "an item passed" in surveyed(frames, view)[1].refusal
    view = commissioned([frames[0], *frames[24:]], view, tmp_path / "belt.png")
    assert [len(shapes_in(frame, view, 0)) for frame in frames] == [0] + [1] * 23 + [0] * 13
    bolts = [find_item(frame, view, 0, None) for frame in frames[3:22]]
    widths = [bolt.measures["width_mm"] for bolt in bolts]
    print("bolt", view.contrast, min(widths), max(widths))
    assert 220 <= min(widths) <= max(widths) <= 260
    assert np.all(np.diff([bolt.edges_mm[1] for bolt in bolts]) > 0)


def test_produce_is_told_apart_by_size_and_colour(tmp_path):
    frames, view = clip("produce"), replace(CLIP, min_length_mm=55, travel="left")
    assert "an item passed" in surveyed(frames, view)[1].refusal
    view = commissioned([frames[n] for n in (0, 52, 53)], view, tmp_path / "belt.png")
    shapes = [shapes_in(frame, view, 0) for frame in frames]
    counts = [0] + [1] * 14 + [2] * 19 + [1] * 18 + [0] * 2 + [1] * 22 + [2] * 13 + [1] * 12
    assert [len(each) for each in shapes] == counts
    colours = Colour("orange", (10, 45), (0.4, 1)), Colour("green", (60, 130), (0.3, 1))
    for name, shown, lengths, orange, green in [
        ("apple", range(4, 15), (56, 70), (0, 5), (60, 100)),
        ("broccoli", range(34, 42), (145, 170), (0, 5), (5, 40)),
        ("cauliflower", range(62, 76), (100, 120), (0, 5), (0, 10)),
        ("orange", range(89, 101), (68, 84), (70, 100), (0, 1)),
    ]:
        found = [measured(shapes[n][0], view, 0, colours).measures for n in shown]
        for key, span in (
            ("length_mm", lengths),
            ("orange_percent", orange),
            ("green_percent", green),
        ):
            values = [each[key] for each in found]
            print(name, view.contrast, key, round(min(values)), round(max(values)))
            assert span[0] <= min(values) <= max(values) <= span[1]


@pytest.mark.parametrize(
    ("median", "least_overlap"),
    [(50, 0.9), (20, 0.85), (30, 0.5)],
    ids=["lighter", "darker", "same"],
)
def test_real_lumps_are_found_on_a_black_belt(tmp_path, median, least_overlap):
    """The photos show no empty scene, so each lump is cut out and laid on the rendered belt."""
    folder, rng = data_set("coal-gangue-photos"), np.random.default_rng(0)
    view = replace(DARK, min_length_mm=15)
    view = commissioned([dark_frame(rng) for _ in range(20)], view, tmp_path / "belt.png")
    with (folder / "labels.csv").open() as file:
        # The finder's constants were chosen on the odd-numbered lumps.
        rows = [row for row in csv.DictReader(file) if int(row["group"][-2:]) % 2 == 0]
    overlaps, single = [], 0
    for row in rows:
        photo, mask = (
            np.pad(cv2.imread(str(folder / row[key]), 0), ((40, 40), (27, 27)))
            for key in ("file", "mask")
        )
        mask = mask > 0
        shapes = shapes_in(
            dark_frame(rng, (mask, photo * (median / np.median(photo[mask])))), view, 0
        )
        largest = sorted((shape.outline_px for shape in shapes), key=cv2.contourArea)[-1:]
        found = cv2.fillPoly(np.zeros(mask.shape, np.uint8), largest, 1) > 0
        overlaps.append((found & mask).sum() / (found | mask).sum())
        single += len(shapes) == 1
    print(median, len(rows), single, np.quantile(overlaps, (0.1, 0.5)).round(2))
    assert np.median(overlaps) >= least_overlap
