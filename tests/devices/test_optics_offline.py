"""What a camera's inspector warns of, and what it must not: on a belt with grain and marks."""

import queue
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from sorter.core.events import ReadingDone, Warned
from sorter.core.formats import FORMATS
from sorter.core.readings import Reading, Window
from sorter.core.units import MS, SECOND
from sorter.devices.device import Device, DeviceSpec, Frame, Shot
from sorter.devices.optics import AcceptOptics, Inspector, Warner
from sorter.devices.reader import Reader
from sorter.devices.reduction import reduce
from sorter.devices.reference_file import load, path_of, save
from sorter.devices.ring import Timed
from sorter.sensing.patches import Patches
from sorter.sensing.pixels import from_eight_bit
from sorter.sensing.signs import OpticsLimits
from sorter.sensing.view import View
from sorter.simulator import senses
from sorter.simulator.signals import to_raw
from tests.lines import WITH_A_BELT, virtual
from tests.scenes import grain, quantised
from tests.sensing.test_real_belts import CLIP, clip

LIMITS = OpticsLimits(20, 15, 60)
HEIGHT, WIDTH, ITEM = 128, 320, 40  # a pixel is a millimetre
VIEW = View(
    width_px=WIDTH, height_px=HEIGHT, pixel_format="Mono8", mm_per_px=1.0, travel="right",
    lanes=(0,), belt_rgb=(100,) * 3, contrast=60, min_length_mm=ITEM, settings=(("gain_db", 0),),
)  # fmt: skip
BELT = 100 + 5 * grain(np.random.default_rng(0), 2, (HEIGHT, 4000))
NOISE = np.random.default_rng(1).normal(0, 1, (HEIGHT, 4000))
SPOT = np.s_[48:96, 32:80]


def spotted(picture, share=0.7):
    picture[SPOT] *= share
    return picture


def hazy(picture):
    return cv2.GaussianBlur(picture, (0, 0), 4)


class Camera:
    """Each frame is of one item, between two others, and further along the belt."""

    def __init__(self, state, view=VIEW, pixel_format="Mono8"):
        frame = Frame(width_px=view.width_px, height_px=view.height_px, pixel_format=pixel_format)
        self.spec = DeviceSpec(
            name="camera", station="camera", driver="x", exposure_ns=MS, period_ns=MS, frame=frame,
            view=view, state=str(state), tolerance_ns=10 * SECOND, keep=1,
        )  # fmt: skip
        self.belt, self.gap, self.product, self.jitter = BELT, 200, 250, 0
        self.rng, self.now, self.standing, self.raised = np.random.default_rng(2), 0, {}, set()
        self.restart()

    def restart(self, read_back=None):
        self.inspector = Inspector(self.spec, read_back or {}, LIMITS, Warner("camera", self.hear))
        self.inspector.restore()

    def hear(self, warned):
        self.standing.pop(warned.alarm, None)
        if warned.why:
            self.standing[warned.alarm] = warned.why
            self.raised.add(warned.alarm)

    def frame(self, lens=None, centre=0):
        start, other = self.rng.integers(self.belt.shape[1] - WIDTH, size=2)
        picture = self.belt[:, start : start + WIDTH].copy()
        for n in range(-5, 6):
            left = (WIDTH - ITEM) // 2 + centre + n * (ITEM + self.gap)
            picture[8:-8, max(left, 0) : max(left + ITEM, 0)] = self.product
        seen = quantised((lens(picture) if lens else picture) + NOISE[:, other : other + WIDTH])
        view = self.spec.view
        rgb = cv2.cvtColor(seen if view.sideways else seen.T.copy(), cv2.COLOR_GRAY2RGB)
        return from_eight_bit(to_raw(rgb, view.pixel_format), self.spec.frame.pixel_format)

    def window(self, centre=0, end_ns=1):
        track, gaps = ((0, centre), (end_ns, centre)), (self.gap, self.gap)
        return Window(1, "camera", "camera", 0, 1, 0, end_ns, end_ns, track, ITEM, gaps_mm=gaps)

    def show(self, window, data, found=None):
        self.now += 6 * SECOND
        frame = Timed(0, 0, 0, self.now, data)
        found = found or reduce(self.spec, None, window, [frame], len)
        found = found if isinstance(found, Reading) else None
        self.inspector.examine(self.inspector.sample(window, frame, found))

    def run(self, items=24, lens=None):
        for _ in range(items):
            centre = int(self.rng.integers(-self.jitter, self.jitter + 1))
            self.show(self.window(centre), self.frame(lens, centre))
        return set(self.standing)


@pytest.fixture
def camera(tmp_path):
    camera = Camera(tmp_path)
    assert not camera.run() and path_of(tmp_path, "camera").exists()
    return camera


@pytest.mark.parametrize(
    ("lens", "alarm", "words"),
    [
        (spotted, "dirty_lens", "% darker"),
        (lambda picture: spotted(picture, 1.3), "dirty_lens", "% brighter"),
        (hazy, "dirty_lens", "hazy"),
        (lambda picture: 0.7 * picture, "light_fading", "30% darker"),
        (lambda picture: 1.3 * picture, "light_fading", "30% brighter"),
        (lambda picture: 0 * picture, "light_fading", "100% darker"),
    ],
)
def test_warning_outlives_a_restart_and_ends_with_its_cause(camera, lens, alarm, words):
    assert not camera.run(12, lens)
    assert camera.run(12, lens) == {alarm} and words in camera.standing[alarm]
    camera.restart()
    camera.standing.clear()
    assert camera.run(24, lens) == {alarm}
    camera.restart()  # the new process does not know what the last one told
    assert not camera.run() and camera.raised == {alarm}


def test_fade_is_seen_however_slow_and_however_often_the_line_restarts(camera):
    for percent in range(100, 76, -2):
        camera.restart()
        warned = camera.run(20, lambda picture, p=percent: picture * p / 100)
        assert percent == 80 or warned == ({"light_fading"} if percent < 80 else set())


def test_warning_comes_before_the_belt_passes_for_an_item(tmp_path):
    camera = Camera(tmp_path, replace(VIEW, contrast=24))
    camera.run()
    assert camera.run(24, lambda picture: 0.86 * picture) == {"light_fading"}


def test_yardstick_is_renewed_by_acceptance_or_other_settings(camera):
    def worn(picture):
        return 0.7 * spotted(picture)

    assert camera.run(40, worn) == {"dirty_lens", "light_fading"}
    camera.inspector.accept()
    assert not camera.standing
    camera.restart()
    assert not camera.run(60, worn)
    assert "light_fading" in camera.run()
    camera.restart({"Gamma": "0.5"})
    assert not camera.run(60)
    camera.spec = replace(camera.spec, view=replace(VIEW, settings=(("gain_db", -3),)))
    camera.restart({"Gamma": "0.5"})
    assert not camera.run(60, worn)


@pytest.mark.parametrize("clean_items", [0, 24])
def test_marks_product_and_feeding_are_no_dirt(tmp_path, clean_items):
    camera = Camera(tmp_path)
    camera.run(clean_items)
    camera.belt = BELT.copy()
    for left in range(0, 4000, 170):
        camera.belt[20:110, left : left + 45] *= 0.6
    camera.run(100)
    camera.belt = BELT.copy()
    camera.belt[40:90] *= 0.7  # a streak that the product left, all round the belt
    camera.run(40)
    camera.belt = BELT
    for camera.product, camera.gap, camera.jitter in (10, 200, 0), (250, 4, 0), (20, 44, 40):
        camera.run(80)
    camera.product, camera.gap, camera.jitter = 250, 200, 0
    camera.run(60, lambda picture: picture * camera.rng.uniform(0.75, 1.25))  # flicker
    assert not camera.raised and camera.run(24, spotted) == {"dirty_lens"}


def test_spot_is_seen_in_the_gaps_of_a_dense_feed(tmp_path):
    camera = Camera(tmp_path)
    camera.gap, camera.jitter = 60, 120
    assert not camera.run(240)
    assert camera.run(240, spotted) == {"dirty_lens"}
    assert not camera.run(120)


def test_camera_that_finds_no_item_takes_no_yardstick(tmp_path):
    Camera(tmp_path).run(40, lambda picture: 0 * picture)
    assert not path_of(tmp_path, "camera").exists()


@pytest.mark.parametrize("travel", ["right", "down"])
@pytest.mark.parametrize("name", FORMATS)
def test_spot_is_placed_in_any_format(tmp_path, name, travel):
    view = replace(VIEW, pixel_format=FORMATS[name].plain, travel=travel)
    view = view if view.sideways else replace(view, width_px=HEIGHT, height_px=WIDTH)
    patches = Patches(view, name, 0)
    levels = patches.measured(patches.copied(Camera(tmp_path, view, name).frame(spotted)))
    dark = [patches.pixel(*at) for at in np.argwhere(levels[..., :3].max(-1) < 80)]
    wanted = [(along, across) for across in (52, 68, 84) for along in (40, 56, 72)]
    assert dark == [each if view.sideways else each[::-1] for each in wanted]


class Feed(Device):
    kinds = ("camera",)

    def __init__(self, camera):
        self.camera, self.frames, self.told = camera, queue.Queue(), queue.Queue()
        limits = replace(LIMITS, optics_s=0)
        self.reader = Reader(camera.spec, self, len, self.hear, self.told.put, None, limits)

    def read(self, timeout_s):
        try:
            frame = self.frames.get(timeout=0.02)
            return Shot(now := time.monotonic_ns(), frame, now)
        except queue.Empty:
            return None

    def clock_ns(self):
        return time.monotonic_ns()

    def hear(self, message):
        (self.camera.hear if isinstance(message, Warned) else self.told.put)(message)

    def until(self, wanted):
        """Feeds items, each of which must get its reading."""
        for _ in range(2000):
            self.frames.put(self.camera.frame())
            self.reader.obey(self.camera.window(end_ns=1 << 62))
            answer = self.told.get(timeout=20)
            assert isinstance(answer, ReadingDone) and answer.result
            if wanted():
                return
            time.sleep(0.002)
        raise AssertionError(self.camera.standing)


def reshaped(change):
    def spoil(path):
        stored = load(path)
        stored.counts["belt"] = change(stored.counts["belt"])
        save(path, stored)

    return spoil


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:300]),
        reshaped(lambda belt: belt[1:]),
        reshaped(lambda belt: -belt),
        reshaped(lambda belt: belt.astype(str)),
    ],
)
def test_damaged_yardstick_warns_until_accepted_and_costs_no_item(camera, spoil):
    spoil(path := path_of(camera.spec.state, "camera"))
    with closing((feed := Feed(camera)).reader):
        feed.until(lambda: "camera.npz cannot be read" in camera.standing.get("light_fading", ""))
        feed.reader.obey(AcceptOptics())
        feed.until(lambda: not camera.standing and np.isfinite(load(path).counts["belt"]).any())


@pytest.mark.parametrize("step", ["copied", "measured"])
def test_error_in_the_inspector_warns_and_costs_no_item(camera, monkeypatch, step):
    monkeypatch.setattr(Patches, step, lambda *_: 1 / 0)
    with closing((feed := Feed(camera)).reader):
        for _ in range(3):
            feed.until(lambda: "not watched" in camera.standing.get("light_fading", ""))


def test_yardstick_is_saved_once_the_disk_has_room(tmp_path):
    (draft := path_of(tmp_path, "camera").with_suffix(".new")).mkdir(parents=True)
    camera = Camera(tmp_path)
    assert not camera.run() and camera.run(24, spotted)
    draft.rmdir()
    camera.run(4, spotted)
    camera.restart()
    assert camera.run(24, spotted)


@pytest.mark.parametrize("name", WITH_A_BELT)
def test_core_calls_bare_only_what_is_and_a_rough_run_warns_of_nothing(tmp_path, monkeypatch, name):
    run = virtual(name, "rough", items=300 if name == "ten-lane" else 70, symbolic=False)
    inspectors, told, gaps = {}, [], []

    def inspected(spec, spectral, window, frames, store):
        result = reduce(spec, spectral, window, frames, store)
        if spec.view and frames:
            if spec.name not in inspectors:
                own, warner = replace(spec, state=str(tmp_path)), Warner(spec.name, told.append)
                inspectors[spec.name] = Inspector(own, {}, replace(LIMITS, optics_s=0), warner)
            found = result if isinstance(result, Reading) else None
            if sample := inspectors[spec.name].sample(window, frames[0], found):
                inspectors[spec.name].examine(sample)
            if found:
                camera = run.world.instruments[spec.name]
                middle = camera.middle(camera.turn_of(frames[0].sequence, frames[0].start_ns))
                trail, lead = (middle - edge for edge in found.edges_mm)
                behind, ahead = (min(gap, 200) - 4 for gap in window.gaps_mm)
                gaps.append((behind, ahead))
                assert len(run.world.between(window.lane, lead - ahead, trail + behind)) == 1
        return result

    monkeypatch.setattr(senses, "reduce", inspected)
    monkeypatch.setattr(senses.Pictured, "own_data", lambda *_: None)  # the referee is not needed
    run.run()
    behind, ahead = np.median(gaps, 0)
    assert ahead > 5 and (behind > 5 or name == "small-rig")  # whose camera is close to the eye
    assert told and not any(each.why for each in told)


@pytest.mark.parametrize(("name", "empty"), [("bolt", range(24, 37)), ("produce", (0, 52, 53))])
def test_real_belt_warns_only_of_what_is_laid_over_it(tmp_path, name, empty):
    """Its empty frames, in a random order. The dirt and the dimming are rendered."""
    frames = np.array(clip(name), np.float32)[list(empty)]
    camera = Camera(tmp_path, replace(CLIP, min_length_mm=ITEM, background=__file__), "RGB8")
    found = Reading("camera", 0, (), 0, 0, 0, edges_mm=(-ITEM / 2, ITEM / 2))

    def run(lens=lambda picture: picture):
        for index in camera.rng.integers(len(frames), size=40):
            camera.show(camera.window(), quantised(lens(frames[index].copy())), found)
        print(name, camera.standing)
        return set(camera.standing)

    assert not (run() or run() or camera.raised)
    assert run(spotted) == {"dirty_lens"} and not run()
    assert run(lambda picture: 0.75 * picture) == {"light_fading"} and not run()
    assert run(hazy) == ({"dirty_lens"} if name == "bolt" else set())  # the other has no grain
