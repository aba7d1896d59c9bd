import numpy as np
import pytest
from PIL import Image

from sorter.core.errors import BadInputError
from sorter.sensing import cubes
from sorter.sensing.datasets import read_data_set
from tests.lines import ROOT
from tests.sensing.cubes import (
    DARK,
    LIGHT,
    NM,
    ROT,
    SOUND,
    save,
    save_counts,
    save_references,
    scene,
)

CORN = ROOT.parent / "shared/data/envi-corn-kernel"


def mean(path, **how):
    (spectrum,) = read_data_set(path, labelled=False, **how).spectra
    return pytest.approx(spectrum, abs=1e-3)


@pytest.fixture
def fruit(tmp_path):
    save_references(tmp_path / "fruit")
    save_counts(tmp_path / "fruit/rot/dark_plum.hdr", scene(ROT))
    save_counts(tmp_path / "fruit/sound/a.hdr", scene())
    return tmp_path / "fruit"


def test_class_folders_give_the_items_pixels_with_the_cube_as_the_group(fruit):
    data = read_data_set(fruit, pixels=True)
    assert data.labels == ["rot"] * 200 + ["sound"] * 200
    assert set(data.groups) == {"rot/dark_plum.hdr", "sound/a.hdr"} and data.grouped
    assert np.allclose(data.spectra, np.repeat([ROT, SOUND], 200, axis=0), atol=1e-3)


def test_sample_of_a_large_cube_is_bounded_and_the_same_each_time(fruit):
    noise = np.random.default_rng(0).uniform(0, 0.02, (40, 3, 40))
    save_counts(fruit / "sound/a.hdr", scene(lines=40) + noise)
    first, again = (read_data_set(fruit, pixels=True) for _ in range(2))
    assert first.labels.count("sound") == 256 and np.array_equal(first.spectra, again.spectra)


def test_table_of_numbers_gives_each_cubes_mean_and_names_those_left_out(fruit):
    (fruit / "labels.csv").write_text("file,sugar_brix\nSound/A.raw,12\n")
    data = read_data_set(fruit, pixels=True)
    assert data.labels == [12] and np.allclose(data.spectra, [SOUND], atol=1e-3)
    assert data.notes[-1].endswith("does not list them: 'rot/dark_plum.hdr'")


@pytest.mark.parametrize(
    "names", ["WHITEREF_a DARKREF_a", "a_white a_dark", "whiteReference darkReference"]
)
def test_nearest_references_are_taken(fruit, names):
    save_references(fruit / "sound", *names.split(), lamp=0.5)
    assert mean(save_counts(fruit / "sound/a.hdr", scene(), lamp=0.5)) == SOUND
    assert len(read_data_set(fruit)) == 2


def test_cube_of_reflectance_needs_no_references_and_ignores_those_of_counts(fruit):
    masked = np.where(scene() < 0.1, np.nan, scene())
    assert mean(save(fruit / "b.hdr", masked, "<f4")) == SOUND
    scaled = save(fruit / "c.hdr", 1e4 * scene(), "<i2", "reflectance scale factor = 10000")
    assert mean(scaled) == SOUND
    assert mean(save(fruit / "d.hdr", scene()[:, ::-1], "<f4", nm=NM[::-1])) == SOUND


def test_counts_of_any_type_are_calibrated(tmp_path):
    for name, shares in {"white": 1, "dark": 0, "a": scene()}.items():
        save(tmp_path / f"{name}.hdr", DARK + LIGHT * shares, "<f4")
    assert mean(tmp_path) == SOUND


def test_saturated_pixels_and_a_bright_belt_are_left_out(fruit):
    assert mean(save_counts(fruit / "b.hdr", scene(spot=np.array([0.5, 0.5, 2])))) == SOUND
    bright = save_counts(fruit / "c.hdr", scene(belt=0.9))
    assert mean(bright, belt_reflectance=(0.8, 1)) == SOUND


def test_mask_labels_a_cubes_pixels(fruit):
    save_counts(fruit / "sound/a.hdr", scene(spot=ROT))
    Image.fromarray(np.digitize(scene(spot=ROT)[:, 0], [0.1, 0.4]).astype("u1")).save(
        fruit / "m.png"
    )
    (fruit / "labels.csv").write_text("file,mask\nsound/a.hdr,m.png\n")
    (fruit / "classes.txt").write_text("background\nrot\nsound\n")
    data = read_data_set(fruit, pixels=True)
    assert data.labels == ["rot"] * 20 + ["sound"] * 128
    assert np.allclose(data.spectra, [ROT] * 20 + [SOUND] * 128, atol=1e-3)


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda f: (f / "white.hdr").unlink(), "a.hdr: holds counts, so needs white.hdr"),
        (lambda f: save_references(f, lamp=0), "white.hdr: the white reference is under"),
        (lambda f: save_references(f, "whiteref"), "may each be its white"),
        (lambda f: save(f / "dark.hdr", DARK[..., :30]), "must have the bands"),
        (lambda f: save_counts(f / "sound/a.hdr", scene() * 0), "a.hdr: no item stands out"),
        (lambda f: save_counts(f / "sound/a.hdr", np.roll(scene(), 20, 2)), "several objects"),
        (lambda f: save(f / "sound/a.hdr", scene() * 100, "<f4"), "scale factor = 100"),
        (lambda f: (f / "sound/a.raw").write_bytes(b"cut"), "cut short"),
    ],
)
def test_cube_that_gives_no_sound_spectrum_is_named(fruit, spoil, says):
    spoil(fruit)
    with pytest.raises(BadInputError, match=says):
        read_data_set(fruit, pixels=True)


def test_cube_past_the_limit_is_refused(fruit, monkeypatch):
    monkeypatch.setattr(cubes, "MAX_CUBE_VALUES", 1000)
    with pytest.raises(BadInputError, match="at most 1,000 values"):
        read_data_set(fruit)


@pytest.mark.skipif(not CORN.exists(), reason="needs ../shared/data/envi-corn-kernel")
def test_real_kernel_has_the_published_reflectances():
    data = read_data_set(CORN, labelled=False)
    assert data.ids == ["kernel.hdr"]
    expected = np.loadtxt(CORN / "expected.csv", delimiter=",", skiprows=1)
    line, sample, band = expected[:, :3].astype(int).T
    spectra, _ = cubes.Scanned(data.cubes[0]).at(np.c_[line, sample])
    assert spectra[range(len(band)), band] == pytest.approx(expected[:, -1], abs=2e-6)
