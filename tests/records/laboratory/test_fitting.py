import numpy as np
import pytest
from scipy import stats

from sorter.config.recipe import read_recipe
from sorter.records.laboratory.fitting import Pair, fitted
from tests.lines import edited
from tests.records.checks.made_up import MadeUp


def pairs(slope=1.2, bias=0.8, spread=2.0, count=20, seed=0):
    rng = np.random.default_rng(seed)
    raw = rng.normal(10, spread, count)
    lab = slope * raw + bias + rng.normal(0, 0.3, count)
    return [Pair(str(n), x, x, y) for n, (x, y) in enumerate(zip(raw, lab, strict=True))]


def test_it_is_least_squares_and_its_error_leaves_each_sample_out():
    fit, (x, _, y) = fitted(pairs()), np.array([pair[1:] for pair in pairs()]).T
    line, t = stats.linregress(x, y), stats.t.ppf(0.975, 18)
    for key, value, error in ("slope", *line[::4]), ("bias", line[1], line.intercept_stderr):
        expected = {"value": value, "low": value - t * error, "high": value + t * error}
        assert fit[key] == pytest.approx(expected, abs=0.02 * error)
    others = [np.polyfit(np.delete(x, n), np.delete(y, n), 1) for n in range(20)]
    missed = y - [np.polyval(line, own) for line, own in zip(others, x, strict=True)]
    assert fit["error_after"] == pytest.approx(np.sqrt(np.mean(missed**2)), rel=1e-4)
    assert not (fit["refused"] or fit["outliers"])


def test_a_narrow_range_gives_a_bias_alone():
    fit = fitted(pairs(spread=0.1))
    assert fit["slope"]["value"] == 1 and "too narrow" in fit["bias_alone"]
    assert fit["bias"]["low"] < 2.8 < fit["bias"]["high"] and not fit["refused"]


def test_a_slope_that_the_models_noise_has_flattened_is_not_used():
    noise = np.random.default_rng(1).normal(0, 1, 200)
    noisy = [p._replace(raw=p.raw + e) for p, e in zip(pairs(1, 2, 0.7, 200), noise, strict=True)]
    fit = fitted(noisy)
    assert fit["line_slope"]["high"] < 0.5 and fit["slope"]["value"] == 1


def test_a_line_that_is_right_is_seldom_corrected():
    assert sum(not fitted(pairs(1, 0, seed=seed))["refused"] for seed in range(300)) <= 30


def test_an_outlier_is_named():
    spoilt = pairs()
    spoilt[4] = spoilt[4]._replace(lab=spoilt[4].lab + 2)
    assert [each["sample"] for each in fitted(spoilt)["outliers"]] == ["4"]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (pairs(count=14), "only 14 samples; it takes 15"),
        (pairs(slope=-1), "do not rise"),
        (pairs(slope=0), "do not rise"),
        (pairs(slope=10), "unit"),
        (pairs(spread=0), "same value"),
        ([pair._replace(now=1.2 * pair.raw + 0.8) for pair in pairs()], "does not help"),
    ],
)
def test_a_fit_that_would_not_help_is_refused(given, why):
    assert why in fitted(given, usual_error=0.3)["refused"]


def test_each_lanes_instrument_gets_its_own_and_the_others_keep_theirs(tmp_path_factory):
    old = 'stations = ["nir"]', 'stations = ["nir"]\ncorrections = [{ bias = 0.5 }]'
    folder = tmp_path_factory.mktemp("l")
    config = edited(folder, "ten-lane", recipe=[old])
    line, raws = MadeUp(tmp_path_factory.mktemp("s"), config), np.linspace(8, 14, 16).tolist()
    for lane, (slope, bias) in {2: (1.25, -1), 7: (1, 2)}.items():
        line("lab", "sample", 1, "--each", "--pieces", 16, "--again")
        line.add(*(line.items(value=(x - bias) / slope, lane=lane)[0] for x in raws))
    line("lab", "sample", 1)
    line.feed(1, value=99.0, lane=2, unknown=True)
    table = "sample,moisture\n" + "".join(f"{n},{x}\n" for n, x in enumerate(raws, 1))
    line("lab", "import", line.file(table))
    assert line("lab", "fit", "--lane", 2, "--without", 3)["fits"][0]["samples"] == 15
    report = line("lab", "fit", "--apply", "--line", config, status=1)
    assert report["left_out"] == {"items that the model flags as unknown": 1}
    written = read_recipe(folder / "recipe.toml").models["moisture"].corrections
    assert [(each.lanes, each.slope, round(each.bias, 6)) for each in written] == [
        ([1, 3, 4, 5, 6, 8, 9, 10], 1, 0.5), ([2], 1.25, -1), ([7], 1, 2),
    ]  # fmt: skip
