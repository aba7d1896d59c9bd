import asyncio
import queue
import time
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import pytest

from sorter.core.errors import BadInputError
from sorter.core.formats import FORMATS
from sorter.core.messages import MAX_MESSAGE_BYTES
from sorter.core.units import MS, SECOND
from sorter.daemon import sights
from sorter.devices.device import DeviceSpec, Frame, Shot
from sorter.devices.sight import MOST_PX, Look, Sight, Sighter, seen_in
from sorter.sensing import pixels
from sorter.sensing.references import Response
from sorter.sensing.scans import Scan
from sorter.sensing.view import BAYER_CELLS, View

LEFT, RIGHT = (200, 120, 40), (30, 60, 220)
PLAIN = SimpleNamespace(by_file=False, response=None, wavelengths_nm=None)


def spec_of(**more):
    return DeviceSpec(name="d", station="d", driver="", exposure_ns=MS, period_ns=MS, **more)


def camera(name, width=1320, height=96, **more):
    size = {"width_px": width, "height_px": height}
    view = View(
        **size, pixel_format=FORMATS[name].plain, mm_per_px=1, travel="right", lanes=(0,),
        belt_rgb=(), contrast=1, min_length_mm=1,
    )  # fmt: skip
    return spec_of(frame=Frame(**size, pixel_format=name), view=view, **more)


def picture(seen):
    return cv2.imdecode(np.frombuffer(seen["jpeg"], np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


@pytest.mark.parametrize("name", FORMATS)
def test_whole_frame_of_any_format_keeps_its_shape_and_colours(name):
    scene, plain = np.zeros((96, 1320, 3), np.uint8), FORMATS[name].plain
    scene[:, :660], scene[:, 660:] = LEFT, RIGHT
    raw = scene if plain == "RGB8" else scene[..., 1].copy()
    for (row, column), channel in zip(BAYER_CELLS.get(plain, ()), (0, 2), strict=False):
        raw[row::2, column::2] = scene[row::2, column::2, channel]
    small = picture(seen_in(camera(name), PLAIN, pixels.from_eight_bit(raw, name)))
    assert MOST_PX / 2 < small.shape[1] <= MOST_PX
    assert small.shape[1] / small.shape[0] == pytest.approx(1320 / 96, rel=0.02)
    for column, colour in (3, LEFT), (-3, RIGHT):
        wanted = [colour[1]] * 3 if plain == "Mono8" else colour
        assert small[5, column].tolist() == pytest.approx(wanted, abs=4)


def test_picture_of_noise_still_fits_a_message():
    noise = np.random.default_rng(0).integers(0, 2, (MOST_PX, MOST_PX, 3), np.uint8) * 255
    seen = seen_in(camera("RGB8", MOST_PX, MOST_PX), PLAIN, noise)
    assert seen["jpeg"] and len(msgspec.msgpack.encode(Sight(1, **seen))) < MAX_MESSAGE_BYTES


def test_watched_folder_shows_files_of_their_own_size():
    folder = SimpleNamespace(by_file=True, response=None)
    assert picture(seen_in(camera("RGB8"), folder, np.zeros((7, 9, 3), np.uint8))).shape[1] == 9
    seen = seen_in(spec_of(), folder, np.array([[400.0, 500.0], [np.nan, 3.0]]))
    assert (seen["nm"], seen["values"], seen["of_full_scale"]) == ([400, 500], [0, 3], False)


def test_one_saturated_pixel_of_a_spectrum_is_not_averaged_away():
    nm, counts = np.linspace(400, 900, 3648), np.full(3648, 100.0)
    counts[1001] = 1000
    device = SimpleNamespace(by_file=False, response=Response(1000), wavelengths_nm=nm)
    seen = seen_in(spec_of(), device, counts)
    assert sorted(set(seen["values"])) == [0.1, 1.0] and len(seen["nm"]) == len(seen["values"])


def test_line_camera_gives_its_profile_and_the_brightest_places_rising_spectrum():
    frame = Frame(width_px=8, height_px=3, pixel_format="Mono12p")
    counts = np.zeros((3, 8), np.uint16)
    counts[:, 5] = 4095, 819, 0
    spec = spec_of(frame=frame, scan=Scan(wavelengths_nm=(900, 800, 700)))
    seen = seen_in(spec, PLAIN, pixels.packed(counts, "Mono12p"))
    assert seen["across"] == [0, 0, 0, 0, 0, 0.4, 0, 0]
    assert (seen["nm"], seen["values"]) == ([700, 800, 900], [0, 0.2, 1])


def test_malformed_reading_shows_nothing_and_the_next_is_shown():
    shots = [np.array([[1.0, 2.0], [3.0, 4.0]]), np.zeros((3, 0))]
    told = queue.SimpleQueue()
    sighter = Sighter(spec_of(), PLAIN, lambda: (7, Shot(0, shots.pop())), told.put)
    for wanted in Sight(7), Sight(7, None, [1, 2], [3, 4]):
        sighter.ask(Look())
        assert told.get(timeout=30) == wanted


def looks(spec, answer, viewers=1, up=True, name="d"):
    """What each viewer is told, and how often the device was asked."""
    asked = []

    def send(look):
        asked.append(look)
        if answer:
            asyncio.get_running_loop().call_soon(shown.received, "d", answer)

    async def watch():
        return await asyncio.gather(*(shown.look(name, up) for _ in range(viewers)))

    shown = sights.Sights([spec], {"d": SimpleNamespace(send=send)})
    return [each["state"] for each in asyncio.run(watch())], len(asked)


def test_viewers_share_one_look_and_an_old_reading_is_never_called_live(monkeypatch):
    fresh = Sight(time.monotonic_ns() + 60 * SECOND, b"x")
    assert looks(spec_of(), fresh, 20) == (["live"] * 20, 1)
    assert looks(spec_of(trigger="eye"), fresh) == (["last"], 1)
    assert looks(spec_of(), Sight(time.monotonic_ns() - 2 * SECOND, b"x")) == (["last"], 1)
    assert looks(spec_of(), msgspec.structs.replace(fresh, by_file=True)) == (["last"], 1)
    assert looks(spec_of(), Sight()) == (["waiting"], 1)
    assert looks(spec_of(), fresh, up=False) == (["down"], 0)
    monkeypatch.setattr(sights, "ANSWER_WITHIN_S", 0.01)
    assert looks(spec_of(), None, 3) == (["silent"] * 3, 1)
    with pytest.raises(BadInputError, match="no device 'x'"):
        looks(spec_of(), fresh, name="x")
