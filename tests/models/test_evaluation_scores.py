import numpy as np
import pytest

from sorter_models.scores import interval, score

CLASSES = ["a", "b"]


def test_number_scores_tell_an_offset_from_scatter():
    scores = score([1, 2, 3], [3, 4, 5], None)
    assert [scores[key] for key in ("r", "rmse", "bias", "rpd")] == [1, 2, 2, 0.5]


def test_class_that_is_never_predicted_has_no_precision():
    scores = score(list("aab"), list("aaa"), CLASSES)
    assert (scores["recall"], scores["precision"]) == ({"a": 1, "b": 0}, {"a": 0.66667})


@pytest.mark.parametrize("classes", [CLASSES, None])
def test_repeat_readings_of_a_group_do_not_narrow_the_interval(classes):
    labels, given = (["a"] * 40, list("aaab") * 10) if classes else ([0] * 40, [*range(40)])
    once = interval(labels, given, range(40), classes)
    assert interval(labels * 9, given * 9, [*range(40)] * 9, classes) == pytest.approx(once, 0.02)
    as_rows = interval(labels * 9, given * 9, range(360), classes)
    assert as_rows["standard_error"] == pytest.approx(once["standard_error"] / 3, rel=0.1)


def test_faultless_rows_prove_no_more_than_their_number_of_groups():
    faultless = interval(["a"] * 100, ["a"] * 100, np.arange(100) % 10, CLASSES)
    assert (faultless["low"], faultless["high"]) == (pytest.approx(0.7225, abs=1e-3), 1)
    assert faultless["standard_error"] > 0
    one_wrong = interval(["a"] * 100, ["b"] + ["a"] * 99, np.arange(100) % 10, CLASSES)
    assert one_wrong["low"] < faultless["low"]


def test_one_group_gives_no_interval():
    assert interval([1, 2], [2, 2], ["g", "g"], None) is None


def test_thousands_of_groups_keep_their_standard_error():
    given = np.random.default_rng(0).choice(CLASSES, 10_000).tolist()
    found = interval(["a"] * 10_000, given, range(10_000), CLASSES)
    assert found["standard_error"] == pytest.approx(0.005, rel=0.1)


def test_intervals_mostly_hold_the_truth():
    rng, groups, held = np.random.default_rng(0), np.repeat(range(30), 4), []
    for _ in range(150):
        errors = 0.8 * rng.normal(size=30)[groups] + 0.6 * rng.normal(size=120)
        rmse = interval(np.zeros(120), errors, groups, None)
        accuracy = interval(["a"] * 120, np.where(errors < 1, "a", "b"), groups, CLASSES)
        held.append([rmse["low"] < 1 < rmse["high"], accuracy["low"] < 0.8413 < accuracy["high"]])
    assert (np.mean(held, axis=0) > 0.88).all()
