import itertools

import numpy as np
import pytest

from sorter_models.evaluation.conditions import (
    Condition,
    changing_photo,
    changing_spectrum,
    guess_scale,
    white_of,
)
from sorter_models.evaluation.robustness import RUNS, range_analysis

NM = np.linspace(900, 1700, 81)
FLAT = np.full(81, 0.5)
DIPPED = 0.6 - 0.2 * np.exp(-(((NM - 1450) / 60) ** 2))


def spectrum(values, condition, scale="reflectance"):
    white = white_of(scale, values)
    return changing_spectrum(NM, values, white, np.random.default_rng(0))(condition)


def test_each_pair_of_levels_meets_once_and_the_third_run_is_the_papers_dirtiest():
    for one, other in itertools.combinations(range(3), 2):
        assert len({(run[one], run[other]) for run in RUNS}) == len(RUNS) == 9
    assert RUNS[2] == (2000, 0.15, 0.24)


def test_range_analysis_recovers_each_factors_effect_and_orders_them():
    factors = range_analysis([1 - run.dust_g - run.water_ml / 4 for run in RUNS])
    ranges = [(each["factor"], round(each["range"], 6)) for each in factors]
    assert ranges == [("dust_g", 0.1), ("water_ml", 0.04), ("light_lx", 0)]
    assert factors[0]["means"] == [0.91, 0.86, 0.81]


def test_one_surface_changes_alike_in_reflectance_percent_and_absorbance():
    for run in RUNS:
        changed = spectrum(DIPPED, run)
        assert spectrum(100 * DIPPED, run, "percent") == pytest.approx(100 * changed, rel=1e-5)
        assert 10 ** -spectrum(-np.log10(DIPPED), run, "absorbance") == pytest.approx(changed, 1e-5)


def test_light_scales_dust_flattens_and_water_absorbs_in_its_band():
    assert spectrum(FLAT, Condition()) == pytest.approx(FLAT)
    assert spectrum(FLAT, Condition(light_lx=2000)) == pytest.approx(FLAT * 2 / 3)
    assert spectrum(DIPPED, Condition(dust_g=9)) == pytest.approx(0.04, abs=1e-4)
    wet = spectrum(FLAT, Condition(water_ml=0.24))
    assert (NM[wet.argmin()], wet.max() < 0.45) == (1450, True)


def test_photo_is_lit_in_linear_light_and_its_dirt_follows_the_seed():
    photo = np.full((16, 24, 3), 200, np.uint8)
    first, again, other = (changing_photo(photo, np.random.default_rng(n)) for n in (0, 0, 1))
    assert (first(Condition()) == photo).all()
    assert (first(Condition(light_lx=1500)) == 146).all()
    assert (first(Condition(light_lx=9000)) == 255).all()
    assert first(RUNS[0]).mean() > first(RUNS[1]).mean() > first(RUNS[2]).mean()
    assert (first(RUNS[4]) == again(RUNS[4])).all()
    assert (first(RUNS[4]) != other(RUNS[4])).any()


def test_scale_is_guessed_from_the_level_and_the_way_that_the_bands_point():
    forms = [DIPPED, 100 * DIPPED, 30_000 * DIPPED, -np.log10(DIPPED)]
    guesses = [guess_scale(NM, values[None]) for values in forms]
    assert guesses == ["reflectance", "percent", "counts", "absorbance"]
