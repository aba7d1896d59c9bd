import csv

import numpy as np
import pytest

from sorter.core.reasons import Reason
from sorter.sensing.envi import read_cube
from sorter.sensing.pixels import packed
from sorter.sensing.references import Correction, Response
from sorter.sensing.scans import MAX_SPECTRA, Scan, Strip
from tests.lines import ROOT

CORN = ROOT.parent / "shared/data/envi-corn-kernel"
BANDS, WIDTH = 40, 120
DRAW = np.random.default_rng(0)
DARK = DRAW.uniform(90, 110, (BANDS, WIDTH)).round()
LIGHT = np.outer(np.linspace(1500, 2400, BANDS), DRAW.uniform(0.7, 1, WIDTH)).round()
RED, GREEN = np.linspace(0.2, 0.7, BANDS), np.linspace(0.6, 0.3, BANDS)
SCAN = Scan(wavelengths_nm=tuple(range(BANDS)), lanes=(0, 1), min_length_mm=30)


def line(*patches):
    shares = np.full((BANDS, WIDTH), 0.03)
    for left, right, spectrum in patches:
        shares[:, left:right] = np.reshape(spectrum, (-1, 1))
    return np.minimum(DARK + LIGHT * shares, 4095).round().astype(np.uint16)


def spectrum(lines, lane=0, name="Mono12", dark=DARK):
    strip = Strip(SCAN, name, Correction(Response(4095), dark, dark + LIGHT), lane)
    return strip.spectrum([packed(each, name) for each in lines])


@pytest.mark.parametrize("name", ["Mono12", "Mono12Packed", "Mono12p"])
def test_items_side_by_side_each_get_their_own_spectrum(name):
    lines = [line((10 + n, 50 - n, RED), (64, 110, GREEN)) for n in range(5)]
    assert np.allclose(spectrum(lines, 0, name), RED, atol=1e-3)
    assert np.allclose(spectrum(lines, 1, name), GREEN, atol=1e-3)


def test_glare_mixed_edges_and_dirt_are_left_out():
    glare = (20, 23, 1.6), (30, 32, np.where(np.arange(BANDS) == 7, 9, RED))
    lines = [line((9, 51, RED / 2), (10, 50, RED), (2, 6, GREEN), *glare)] * 3
    assert np.allclose(spectrum(lines), RED, atol=1e-3)


def test_hot_pixel_costs_only_itself():
    dark, lines = DARK.copy(), [line((10, 50, RED))]
    dark[5, 10:45] = lines[0][5, 10:45] = 4095
    assert np.allclose(spectrum(lines, dark=dark), RED, atol=1e-3)


@pytest.mark.parametrize(
    ("patches", "reason"),
    [
        ((), Reason.DOUBTFUL_MATCH),
        (((5, 25, RED), (30, 55, GREEN)), Reason.TWO_OBJECTS),
        (((10, 50, RED), (12, 40, 3.0)), Reason.SATURATED),
    ],
)
def test_no_spectrum_is_made_of_nothing_of_two_or_of_glare(patches, reason):
    assert spectrum([line(*patches)] * 3) is reason


@pytest.mark.skipif(not CORN.exists(), reason="needs ../shared/data/envi-corn-kernel")
def test_corn_kernel_has_the_published_reflectances():
    kernel, white, dark = (read_cube(CORN / f"{n}.hdr")[0] for n in ("kernel", "white", "dark"))
    correction = Correction(Response(4095), dark.mean(0), white.mean(0))
    with (CORN / "expected.csv").open() as file:
        for row in csv.DictReader(file):
            shares = correction.spectra(kernel[int(row["line"])])
            wanted = pytest.approx(float(row["reflectance"]), abs=2e-6)
            assert shares[int(row["band"]), int(row["sample"])] == wanted


def test_dead_columns_do_not_cut_an_item_in_two():
    light = LIGHT.copy()
    light[:, 28:30] = 0
    strip = Strip(SCAN, "Mono12", Correction(Response(4095), DARK, DARK + light), 0)
    assert np.allclose(strip.spectrum([line((10, 50, RED), (28, 30, 0.0))]), RED, atol=1e-3)


def pixels(lines):
    return Strip(SCAN, "Mono12", Correction(Response(4095), DARK, DARK + LIGHT), 0).pixels(lines)


def share_like(rows, wanted):
    return np.isclose(rows, wanted, atol=0.02).all(axis=1).mean()


def test_pixels_keep_a_spot_that_is_as_dark_as_the_belt_and_leave_out_glare():
    rows = pixels([line((9, 51, RED)), line((9, 51, RED), (20, 30, 0.03), (40, 45, 1.6))])
    assert len(rows) == 75
    assert share_like(rows, 0.03) == pytest.approx(10 / 75)


@pytest.mark.parametrize("lines", [30, 200, 1500])
def test_spot_at_one_side_of_a_large_item_keeps_its_share(lines):
    rows = pixels([line((9, 51, RED), (40, 51, GREEN))] * lines)
    assert len(rows) <= MAX_SPECTRA
    assert np.mean(rows[:, 0]) == pytest.approx(0.75 * RED[0] + 0.25 * GREEN[0], abs=0.005)
