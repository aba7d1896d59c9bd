"""The camera commands, over a camera whose frames follow its exposure and gain."""

import json
import time
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from sorter.cli.main import app
from sorter.commissioning import frames, sightings
from sorter.commissioning.site import Site
from sorter.core.errors import BadInputError
from sorter.daemon.places import lock
from sorter.devices.device import Device, DeviceError, Shot
from sorter.sensing.photos import read_photo
from sorter.sensing.pixels import from_eight_bit
from tests.lines import edited
from tests.scenes import quantised
from tests.sensing.test_crops import mosaic

BELT, FRUIT = (20, 120, 90), (200, 60, 30)  # at 0.2 ms
SMALL = [
    ("width_px = 2592", "width_px = 480"),
    ("height_px = 2048", "height_px = 320"),
    ("mm_per_px = 0.05", "mm_per_px = 0.25"),
    ("BayerRG8", "BayerRG12p"),
]
NOISE = np.random.default_rng(0).normal(0, 1.5, (7, 320, 480, 3)).astype(np.float32)


class Bench:
    """`things` are (x, y, length, width, colour, pixels moved each frame, degrees askew)."""

    def __init__(self, folder, monkeypatch, station=()):
        self.things, self.light, self.automatic, self.open = [], 1.0, False, 0
        self.folder, self.config = folder, Path(edited(folder, station=[*SMALL, *station]))
        self.before = self.config.read_text()
        monkeypatch.setattr(frames, "open_device", lambda spec: Camera(spec, self))
        monkeypatch.setattr(sightings, "LINGER_S", 0.1)
        monkeypatch.chdir(folder)

    def lay(self, x=240, y=160, length=140, width=100, colour=FRUIT, speed=0, skew=0):
        self.things.append((x, y, length, width, colour, speed, skew))

    def run(self, command, *options, answer=None):
        arguments = ["commission", command, self.config, *options, "--state", self.folder / "state"]
        runner = CliRunner()
        done = runner.invoke(app, list(map(str, arguments)), answer, catch_exceptions=False)
        assert self.open == 0
        return done

    def report(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def refusal(self, *arguments):
        done = self.run(*arguments, "--yes")
        assert done.exit_code == 1, done.output
        assert self.config.read_text() == self.before
        assert not list(self.folder.glob("*-background-*"))
        return done.stderr

    @property
    def camera(self):
        return tomllib.loads(self.config.read_text())["cameras"][0]


class Camera(Device):
    def __init__(self, spec, bench):
        super().__init__(spec)
        self.bench, self.count = bench, 0
        bench.open += 1

    def read(self, timeout_s):
        spec, bench = self.spec, self.bench
        if spec.triggered:
            return time.sleep(timeout_s)
        self.count += 1
        scene = np.full((320, 480, 3), BELT, np.float32)
        for x, y, length, width, colour, speed, skew in bench.things:
            corners = cv2.boxPoints(((x + speed * self.count, y), (length - 1, width - 1), skew))
            cv2.fillPoly(scene, [corners.round().astype(np.int32)], colour)
        gain = spec.exposure_ns / 200_000 * 10 ** ((spec.frame.gain_db or 0) / 20)
        rgb = quantised(
            scene * bench.light * (1 if bench.automatic else gain) + NOISE[self.count % 7]
        )
        return Shot(self.count, from_eight_bit(mosaic(rgb, "RG"), spec.frame.pixel_format))

    def close(self):
        self.bench.open -= 1


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return Bench(tmp_path, monkeypatch)


def test_snap_waits_for_a_whole_item_and_measures_it_by_the_recipes_colours(bench):
    with (bench.folder / "recipe.toml").open("a") as recipe:
        recipe.write("\n[colours.red]\nhue_deg = [340, 20]\n")
    bench.lay(x=-200, speed=40)
    assert bench.report("snap", "--mask")["items"] == []
    (item,) = bench.report("snap", "--mask", "--wait", 60, "--out", "seen.png")["items"]
    assert (item["length_mm"], item["width_mm"]) == pytest.approx((35, 25), abs=1)
    assert item["whole"] and item["red_percent"] > 95
    assert (read_photo(bench.folder / "seen.png") == (255, 0, 255)).all(axis=2).sum() > 200


def test_plain_snap_is_the_developed_frame(bench):
    bench.lay()
    bench.report("snap")
    picture = read_photo(bench.folder / "snap.png")
    assert picture[130:190, 200:280].mean(axis=(0, 1)) == pytest.approx(FRUIT, abs=1)


@pytest.mark.parametrize(("light", "needs_gain"), [(12, False), (0.95, False), (0.2, True)])
def test_exposure_leaves_the_product_just_unsaturated_sharp_and_findable(bench, light, needs_gain):
    bench.light = light
    bench.lay(length=100, width=60)
    assert 210 <= bench.report("exposure", "--seconds", 0, "--yes")["peak"] <= 245
    assert bench.camera["exposure_ms"] * 1.6 <= 0.5  # two pixels of blur
    assert ("gain_db" in bench.camera) == needs_gain
    (item,) = bench.report("snap", "--mask")["items"]
    assert item["length_mm"] == pytest.approx(25, abs=1)
    assert 0.8 < item["brightness"] < 0.96


def test_exposure_that_began_too_long_ends_without_gain(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch, [("exposure_ms = 0.2", "exposure_ms = 1.5")])
    bench.lay()
    assert bench.report("exposure", "--seconds", 0)["gain_db"] is None


def test_exposure_ignores_a_glint_and_what_shines_outside_the_lanes(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch, [("contrast = 20", "lane_edges_px = [[60, 320]]")])
    bench.lay(colour=(170, 60, 30))
    bench.lay(length=6, width=6, colour=(900, 900, 900))
    bench.lay(y=20, length=480, width=40, colour=(900, 900, 900))
    assert bench.report("exposure", "--seconds", 0)["exposure_ms"] == pytest.approx(0.27, abs=0.02)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"light": 0.01}, "add light"),
        ({"light": 80}, "close the iris"),
        ({"automatic": True, "light": 0.5}, "automatic exposure"),
        ({"things": []}, "nothing stood out"),
    ],
)
def test_exposure_that_cannot_be_found_says_why(bench, state, words):
    bench.lay()
    vars(bench).update(state)
    assert words in bench.refusal("exposure", "--seconds", 0)


def test_change_is_shown_and_written_only_on_a_yes_with_comments_and_a_backup(bench):
    bench.lay()
    declined = bench.run("exposure", "--ms", 0.4, "--seconds", 0, answer="n\n").stdout
    for words in "cameras[1].exposure_ms: 0.2 -> 0.4", "saturated", "blurred":
        assert words in declined
    bench.report("exposure", "--ms", 0.4, "--seconds", 0)
    assert bench.config.read_text() == bench.before
    bench.run("exposure", "--ms", 0.4, "--seconds", 0, answer="y\n")
    assert bench.camera["exposure_ms"] == 0.4
    assert "# the middle of its view" in bench.config.read_text()
    assert [path.read_text() for path in bench.folder.glob("*.bak")] == [bench.before]


@pytest.mark.parametrize(
    "how",
    [{}, {"skew": 20}, {"skew": -20}, {"x": -150, "speed": 13}, {"length": 200, "width": 260}],
)
def test_scale_comes_from_an_object_at_rest_askew_or_passing(bench, how):
    bench.lay(**{"length": 200, "width": 50} | how)
    bench.report("scale", "--length-mm", 80, "--yes")
    assert bench.camera["mm_per_px"] == pytest.approx(0.4, rel=0.02)


def test_scale_refuses_a_cut_off_object_and_two_of_different_lengths(bench):
    bench.lay(x=20, y=60, width=50)
    assert "no whole object" in bench.refusal("scale", "--length-mm", 80, "--seconds", 0.1)
    bench.lay(y=160, width=50)
    bench.lay(y=260, width=50, length=200)
    assert "only the object of known length" in bench.refusal("scale", "--length-mm", 80)


def test_lanes_are_found_from_items_that_pass_one_after_the_other(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch, [("lanes = 1", "lanes = 2"), *_per_lane(2)])
    bench.lay(x=-100, y=90, width=60, speed=50)
    assert "but it has 2 lanes" in bench.refusal("lanes", "--seconds", 0.3)
    bench.lay(x=-700, y=210, width=60, speed=50)
    bench.report("lanes", "--yes")
    assert np.array(bench.camera["lane_edges_px"]) == pytest.approx(
        np.array([[30, 150], [150, 270]]), abs=2
    )


def _per_lane(lanes):
    devices = ", ".join(f"{{ lanes = [{lane + 1}] }}" for lane in range(lanes))
    return [("spot_mm = 3.0", f"spot_mm = 3.0\ndevices = [{devices}]")]


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        ("10-400", "only 320 pixels"),
        ("200-100", "from, to"),
        ("0-100,100-200", "each of its 1 lanes"),
        ("0-100,90-200", "overlap"),
        ("10:20", "must be like"),
    ],
)
def test_mistaken_lane_edges_are_refused(bench, edges, words):
    with pytest.raises(BadInputError, match=words):
        bench.run("lanes", "--edges", edges, "--yes")


def test_background_finds_what_the_belt_colour_missed_until_the_exposure_changes(bench):
    bench.run("background", "--seconds", 0, answer="n\n")
    assert not list(bench.folder.glob("*-background-*"))
    bench.report("background", "--seconds", 0, "--yes")
    assert bench.camera["contrast"] < 8
    bench.lay(colour=(32, 120, 90))
    (item,) = bench.report("snap", "--mask")["items"]
    assert item["area_mm2"] == pytest.approx(35 * 25, rel=0.05)
    done = bench.run("exposure", "--ms", 0.25, "--seconds", 0, "--yes")
    assert "take the background again" in done.stdout
    with pytest.raises(BadInputError, match=r"exposure_ms = 0.2 \(now 0.25\)"):
        bench.run("snap", "--mask")
    bench.things.clear()
    bench.report("background", "--seconds", 0, "--yes")
    assert bench.report("snap", "--mask")["items"] == []
    assert len(list(bench.folder.glob("*-background-*"))) == 2  # the backups name the first


def test_background_is_refused_if_an_item_passed(bench):
    bench.lay(x=-200, speed=90)
    assert "an item passed" in bench.refusal("background", "--seconds", 0)


def test_each_device_of_a_station_gets_keys_of_its_own(tmp_path, monkeypatch):
    devices = "\n[[cameras.devices]]\nlanes = [1]\n[[cameras.devices]]\nlanes = [2]\n"
    edits = [("lanes = 1", "lanes = 2"), ("contrast = 20", devices), *_per_lane(2)]
    bench = Bench(tmp_path, monkeypatch, edits)
    with pytest.raises(BadInputError, match=r"one of 'camera.1', 'camera.2'"):
        bench.run("snap")
    bench.report("background", "camera.2", "--seconds", 0, "--yes")
    bench.report("lanes", "camera.2", "--edges", "40-300", "--yes")
    first, second = (Site(str(bench.config)).device(f"camera.{n}").view for n in (1, 2))
    assert (first.background, first.contrast, first.lane_edges_px) == ("", 20, ())
    assert Path(second.background).is_file() and second.lane_edges_px == ((40, 300),)


@pytest.mark.parametrize("how", [{}, {"x": -100, "speed": 60}, {"length": 900, "width": 900}])
def test_white_balance_makes_the_card_neutral(bench, how):
    bench.lay(colour=(120, 180, 100), **how)
    bench.report("white-balance", "--yes")
    assert bench.camera["white_balance"] == pytest.approx([1.5, 1, 1.8], abs=0.02)
    bench.things.clear()
    bench.lay(colour=(60, 90, 50))
    assert bench.report("snap", "--mask")["items"][0]["saturation"] < 0.03


@pytest.mark.parametrize(
    ("colour", "words"),
    [
        ((170, 270, 150), "saturated"),
        ((20, 30, 20), "too dark"),
        (FRUIT, "no plain grey"),
        (BELT, "no card"),
    ],
)
def test_white_balance_refuses_what_is_no_usable_card(bench, colour, words):
    bench.lay(colour=colour)
    assert words in bench.refusal("white-balance", "--seconds", 0.1)


def test_white_balance_refuses_a_mottled_thing(bench):
    bench.lay(colour=(150, 180, 110))
    bench.lay(length=50, width=50, colour=(150, 100, 80))
    assert "no plain grey" in bench.refusal("white-balance")


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (DeviceError("it was unplugged", "plug it in"), "camera: it was unplugged; plug it in"),
        (ConnectionError("it has gone"), "it has gone; check that it is plugged in"),
        (None, "no frame came"),
    ],
)
def test_failing_camera_is_a_message_and_status_1(bench, monkeypatch, trouble, words):
    def read(self, timeout_s):
        if trouble:
            raise trouble

    monkeypatch.setattr(Camera, "read", read)
    monkeypatch.setattr(frames, "SILENT_S", 0.05)
    assert words in bench.refusal("background")


def test_camera_is_left_alone_while_the_line_runs(bench):
    with lock(bench.folder / "state"), pytest.raises(BadInputError, match="another sorter"):
        bench.run("snap")


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ([("contrast = 20", "lane_edges_px = [[0, 90], [90, 200]]")], "one pair for each"),
        (
            [("contrast = 20", "white_balance = [1, 1, 2]"), ("BayerRG12p", "Mono8")],
            "colour camera",
        ),
        ([("belt_rgb = [20, 120, 90]", "")], "belt_rgb"),
        (
            [
                ("lanes = 1", "lanes = 2"),
                ("contrast = 20", 'background = "b.png"\ndevices = [{lanes = [1]}, {lanes = [2]}]'),
                *_per_lane(2),
            ],
            "one of its own",
        ),
    ],
)
def test_mistaken_camera_keys_are_named(tmp_path, monkeypatch, edits, words):
    with pytest.raises(BadInputError, match=words):
        Bench(tmp_path, monkeypatch, edits).run("snap", "--mask")
