import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.sensing import background
from sorter.sensing.crops import find_item, shapes_in
from tests.scenes import DARK, commissioned, dark_frame, grain, oval, quantised, surveyed

RNG = np.random.default_rng
SETTINGS = ("left_px", 8), ("exposure_ms", 0.2)


@pytest.fixture(scope="module")
def empty():
    return [dark_frame(RNG(n)) for n in range(20)]


@pytest.fixture(scope="module")
def view(empty, tmp_path_factory):
    path = tmp_path_factory.mktemp("belt") / "belt.png"
    return commissioned(empty, replace(DARK, settings=SETTINGS), path)


def surface(kind, rng):
    if kind == "speckled":  # on average just as dark as the belt
        return 30 + 16 * grain(rng, 1.0)
    if kind == "cracked":  # with a seam of the belt's own shade from side to side
        return np.where(np.arange(480) % 50 < 8, 30.0, 14.0) * np.ones((320, 1))
    return {"darker": 18.0, "lighter": 43.0}[kind]


@pytest.mark.parametrize("kind", ["darker", "lighter", "speckled", "cracked"])
@pytest.mark.parametrize(
    ("x", "length", "width"), [(130, 110, 80), (250, 170, 130), (345, 140, 96)]
)
def test_black_lump_on_a_black_belt_is_found_whole(view, kind, x, length, width):
    rng = RNG(x)
    frame = dark_frame(rng, (oval(x, 170, length, width), surface(kind, rng)))
    found = find_item(frame, view, 0, ((x - 240) / 4, length / 4))
    assert found.measures["length_mm"] == pytest.approx(length / 4, abs=2)
    assert found.measures["width_mm"] == pytest.approx(width / 4, abs=2)
    assert found.measures["area_mm2"] == pytest.approx(np.pi * length * width / 64, rel=0.1)


def test_one_belt_colour_cannot_do_that():
    frame = dark_frame(RNG(0), (oval(240, 170, 120, 90), 18.0))
    for contrast in range(2, 20):
        plain = replace(DARK, belt_rgb=(27, 27, 27), contrast=contrast)
        found = find_item(frame, plain, 0, (0.0, 30.0))
        assert isinstance(found, Reason)


@pytest.mark.parametrize("lamp", [0.95, 1.0, 1.05])
def test_rails_texture_and_a_drifting_lamp_are_no_objects(view, lamp):
    frames = [quantised(lamp * dark_frame(RNG(100 + n))) for n in range(15)]
    assert [shapes_in(frame, view, 0) for frame in frames] == [[]] * 15


def test_smoothing_swells_a_bright_item_by_one_sample_at_most(view):
    block = np.zeros((320, 480), bool)
    block[100:200, 150:290] = True
    measures = find_item(dark_frame(RNG(1), (block, 220.0)), view, 0, None).measures
    assert (measures["length_mm"], measures["width_mm"]) == pytest.approx((35.5, 25.5), abs=0.51)


def test_item_measures_the_same_wherever_it_was_sought(view):
    for seed in range(6):
        rng = RNG(seed)
        levels = surface("speckled", rng)
        levels[:, 274:284] = 30  # a crack, which must not pass for its end
        frame = dark_frame(rng, (oval(240, 160, 120, 100), levels))
        places = [None, *((centre, 30.0) for centre in np.arange(-13, 13, 0.5))]
        first, *others = [find_item(frame, view, 0, place) for place in places]
        assert not isinstance(first, Reason)
        assert others == [first] * len(others)


def test_neighbours_a_fifth_of_a_length_apart_stay_apart(view):
    lumps = [(oval(x, 160, 96, 90), 15.0) for x in (180, 296)]
    found = find_item(dark_frame(RNG(2), *lumps), view, 0, (-15.0, 24.0))
    assert found.edges_mm == pytest.approx((-27, -3), abs=1.5)


def test_failed_lamp_matches_no_item(view):
    frame = dark_frame(RNG(3), (oval(240, 160, 120, 90), 18.0)) // 3
    found = find_item(frame, view, 0, (0.0, 30.0))
    assert found.edges_mm == pytest.approx((-60, 60))  # which the core refuses: the eye saw 30 mm


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"settings": (("left_px", 16), ("exposure_ms", 0.2))}, r"left_px = 8 \(now 16\);"),
        ({"settings": (("left_px", 8), ("exposure_ms", 0.4))}, r"exposure_ms = 0.2 \(now 0.4\)"),
        ({"width_px": 400}, "does not fit a frame of 400 x 320"),
        ({"background": "gone.png"}, "gone.png: no such"),
    ],
)
def test_background_of_other_settings_is_refused(view, change, words):
    with pytest.raises(BadInputError, match=f"{words}.*commission background"):
        background.limits_of(replace(view, **change))


def test_background_too_coarse_for_a_new_scale_is_refused(tmp_path):
    large = replace(DARK, width_px=640, height_px=640, mm_per_px=0.08)
    taken = commissioned([np.full((640, 640), 30, np.uint8)] * 3, large, tmp_path / "belt.png")
    assert background.limits_of(replace(taken, mm_per_px=0.1)).step == 6
    with pytest.raises(BadInputError, match="another mm_per_px"):
        background.limits_of(replace(taken, mm_per_px=0.25))


def test_edited_cut_or_newer_background_is_refused(view, empty, tmp_path, monkeypatch):
    with Image.open(view.background) as image:
        image.save(tmp_path / "edited.png")
    monkeypatch.setattr(background, "FORMAT", 2)
    commissioned(empty[:5], view, tmp_path / "newer.png")
    monkeypatch.undo()
    (tmp_path / "cut.png").write_bytes((tmp_path / "newer.png").read_bytes()[:2000])
    for name, words in ("edited", "not a background"), ("newer", "format 2"), ("cut", "truncated"):
        with pytest.raises(BadInputError, match=words):
            background.limits_of(replace(view, background=str(tmp_path / f"{name}.png")))


@pytest.mark.parametrize("level", [19.0, 200.0])
def test_belt_is_not_empty_if_one_frame_shows_an_item(empty, level):
    frames = [*empty, dark_frame(RNG(4), (oval(200, 160, 96, 70), level))]
    assert surveyed(frames, DARK)[1].refusal == "an item passed, in frame 21"


def test_belt_is_not_empty_if_items_fill_most_frames():
    frames = [
        dark_frame(
            RNG(n), *[(oval(x + 7 * n, 160, 110, 200), 60.0 + 9 * n) for x in range(-240, 600, 120)]
        )
        for n in range(20)
    ]
    assert surveyed(frames, DARK)[1].refusal


def test_items_in_every_other_frame_do_not_pass_for_the_belts_spread():
    item = oval(240, 160, 120, 100), 200.0
    frames = [dark_frame(RNG(n), *[item] * (n % 2)) for n in range(20)]
    assert "never kept still" in surveyed(frames, DARK)[1].refusal


def test_mark_on_the_belt_raises_the_contrast_until_it_is_no_object(empty, view, tmp_path):
    stained = dark_frame(RNG(5), (oval(200, 160, 40, 30), 48.0))
    assert shapes_in(stained, view, 0)
    assert not shapes_in(stained, commissioned([*empty, stained], DARK, tmp_path / "b.png"), 0)


def test_what_moves_outside_the_lanes_does_not_spoil_a_background(empty):
    frames = [*empty, dark_frame(RNG(4), (oval(200, 260, 96, 70), 200.0))]
    assert not surveyed(frames, replace(DARK, lane_edges_px=((20, 200),)))[1].refusal
