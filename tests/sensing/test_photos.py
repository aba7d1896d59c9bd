import cv2
import numpy as np
import pytest
from PIL import Image

from sorter.core.errors import BadInputError
from sorter.sensing import photos
from sorter.sensing.photos import check_photo, read_photo


@pytest.mark.parametrize(
    ("stored", "rgb"),
    [
        (np.uint8([30, 20, 10]), [10, 20, 30]),
        (np.uint8([77]), [77, 77, 77]),
        (np.uint16([77 * 257]), [77, 77, 77]),
        (np.uint16([30, 20, 10]) * 257, [10, 20, 30]),
        (np.uint8([30, 20, 10, 255]), [10, 20, 30]),
        (np.uint8([30, 20, 10, 0]), [255, 255, 255]),
    ],
)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_any_depth_and_channels_read_as_8_bit_rgb(tmp_path, stored, rgb, suffix):
    path = tmp_path / f"李子 é{suffix}"
    path.write_bytes(cv2.imencode(suffix, np.tile(stored, (4, 6, 1)))[1].tobytes())
    photo = read_photo(path)
    assert (photo.shape, photo.dtype, photo[0, 0].tolist()) == ((4, 6, 3), np.uint8, rgb)


def test_photo_is_turned_as_its_exif_says(tmp_path):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif)
    photo = read_photo(tmp_path / "a.jpg")
    assert photo.shape == (32, 16, 3)
    assert photo[2, 8, 0] > 200 > photo[-2, 8, 0]


@pytest.mark.parametrize("shape", [(300, 500), (256, 512), (3, 70_000)])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp"])
def test_large_photo_keeps_every_pixel(tmp_path, name, shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(read_photo(tmp_path / name), pixels)


@pytest.mark.parametrize("kept", [0, 20, 2000])
@pytest.mark.parametrize("read", [read_photo, check_photo])
def test_cut_off_photo_is_named(tmp_path, read, kept):
    noise = np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8)
    (tmp_path / "cut.jpg").write_bytes(cv2.imencode(".jpg", noise)[1].tobytes()[:kept])
    with pytest.raises(BadInputError, match=r"cut\.jpg"):
        read(tmp_path / "cut.jpg")


@pytest.mark.parametrize("limit", ["MAX_PHOTO_PIXELS", "MAX_PHOTO_BYTES"])
def test_photo_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    monkeypatch.setattr(photos, limit, 10)
    with pytest.raises(BadInputError, match="at most 10"):
        read_photo(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("read", [read_photo, check_photo])
def test_12_bit_data_in_a_16_bit_file_is_refused(tmp_path, read, channels, name):
    cv2.imwrite(str(tmp_path / name), np.full((4, 6, channels), 4095, np.uint16))
    with pytest.raises(BadInputError, match="12-bit"):
        read(tmp_path / name)
