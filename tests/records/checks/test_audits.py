import functools
import time

import numpy as np
import pytest
from scipy import stats

from sorter.core.reasons import Reason
from sorter.core.record import Result
from sorter.records.checks.checks import checks_of
from sorter.records.checks.counts import typed_counts
from sorter.records.checks.shares import Bin, purity, share_in
from sorter.records.schema import reading
from sorter.records.summary import END_OF_TIME
from tests.lines import edited
from tests.records.checks.made_up import MadeUp

FOUND = "--found", "bin-1:coal=97,gangue=3", "--found", "bin-2:coal=5,gangue=45"
AT_END = {"result": Result.PASSED, "exit": "end", "ordered": "end", "reason": Reason.LATE}


@pytest.fixture
def line(tmp_path_factory):
    line = MadeUp(tmp_path_factory.mktemp("s"), "coal")
    line("lot", "start", "=1+1")
    line.feed(900, "coal")
    line.feed(100, "gangue")
    return line


def checks(line, lots=None, from_ns=0):
    with reading(line.path) as database:
        return checks_of(database, lots, from_ns, END_OF_TIME)["audits"]


def test_each_sample_is_weighed_by_what_its_bin_was_sent(line):
    audit = line("audit", *FOUND)
    assert [e["purity"]["value"] for e in audit["exits"][1:]] == [0.97, 0.9]
    coal, gangue = (each["recovery"]["value"] for each in audit["grades"])
    assert (coal, gangue) == pytest.approx((873 / 883, 90 / 117))
    assert audit["good_lost"]["value"] == pytest.approx(10 / 883)


def test_good_product_at_the_failsafe_exit_is_lost_and_unchecked_gives_only_bounds(line):
    line.feed(50, **AT_END)
    unchecked = line("audit", *FOUND)
    assert unchecked["good_lost"]["value"] is None and "end was not" in unchecked["notes"][0]
    for coal in 0, 50:
        lost = line("audit", *FOUND, "--found", f"end:coal={coal},other={50 - coal}")["good_lost"]
        assert lost["value"] == pytest.approx((10 + coal) / (883 + coal))
        assert unchecked["good_lost"]["low"] < lost["value"] < unchecked["good_lost"]["high"]


@pytest.mark.parametrize(("exit_", "lost"), [("bin-3", 0), ("bin-4", 0.1), ("end", 0.1)])
def test_overflow_is_in_place_in_a_spare_bin_and_lost_among_rejects(tmp_path, exit_, lost):
    spare = [('"third", exit = "bin-3"', '"third", exit = "bin-2"')]
    line = MadeUp(tmp_path, edited(tmp_path / "line", recipe=spare))
    line("lot", "start", "A")
    line.feed(90, "first")
    line.feed(10, "first", ordered=exit_, exit=exit_, reason=Reason.OVERFLOW)
    audit = line("audit", "--found", "bin-1:first=90", "--found", f"{exit_}:first=10")
    assert audit["good_lost"]["value"] == lost
    assert audit["grades"][0]["recovery"]["value"] == 1 - lost
    assert f"10 items graded first overflowed to {exit_}" in audit["notes"][-1]


def test_whole_bins_leave_no_doubt_but_for_items_of_unknown_exit(line):
    every = "--found", "bin-1:coal=900", "--found", "bin-2:coal=9,gangue=91"
    assert set(line("audit", *every)["good_lost"].values()) == {9 / 909}
    line.feed(10, result=Result.UNKNOWN, exit=None, reason=Reason.REPORT_LOST)
    assert line("audit", *every)["good_lost"] == {
        "value": 9 / 909,
        "low": 9 / 919,
        "high": 19 / 919,
    }
    assert set(line("audit", *every, "--found", "end:coal=10")["good_lost"].values()) == {19 / 919}


def test_more_than_was_sent_is_refused_unless_it_is_the_whole_bin(line):
    found = "--found", "bin-1:coal=100", "--found", "bin-2:gangue=120"
    assert "the journal sent 100 there" in line.refuses("audit", *found)
    assert not checks(line)
    assert "the 120 that were counted" in line.said("audit", *found, "--whole", "bin-2")


def test_grades_that_share_an_exit_are_pure_there_and_good_ones_are_not_lost(tmp_path_factory):
    edits = [('"bin-2"', '"bin-1"')]
    config = edited(tmp_path_factory.mktemp("l"), "plums", recipe=edits)
    line = MadeUp(tmp_path_factory.mktemp("s"), config)
    line.feed(10, "first")
    line.feed(10, "fourth")
    found = "--found", "bin-1:first=4,second=4,third=2", "--found", "bin-4:fourth=8,second=2"
    assert "no lot was ever started" in line.refuses("audit", *found)
    audit = line("audit", *found, "--from", "yesterday")
    assert (audit["exits"][1]["purity"]["value"], audit["good_lost"]["value"]) == (0.8, 2 / 12)
    line.use("plums")
    line.feed(1, "second")
    assert "differ on where 'second'" in line.refuses("audit", *found, "--from", "yesterday")


def test_a_report_gets_a_lots_latest_audit_with_who_made_it(line):
    line("audit", "--found", "bin-1:coal=1")
    line("lot", "start", "B")
    assert "replaces the audit" in line.said("audit", *FOUND, "--lot", "=1+1", "--by", "王")
    (audit,) = checks(line, [1])
    assert audit["who"].startswith("王 (") and audit["summary"].startswith("150 of 1000")
    assert checks(line) == [audit] and not checks(line, [2]) + checks(line, None, time.time_ns())


@pytest.mark.parametrize(
    "text",
    [
        "Hand check\n\nBin;Grade;Count\nBIN-1;Coal;90\n;gangue;3\nbin 1;coal;7\nbin-2;coal;5\n"
        "bin-2;gangue;45\nTotal;;150\n",
        "出口,等级,数量\nbin-1,coal,97\nbin-1,gangue,3\nbin-2,coal,5\nbin-2,gangue,45.0\n",
        "exit,coal,gangue,total,by\nbin-1,97,3,100,Li\nbin-2,5,45,50,Li\nend,,,,\n",
        ",bin-1,bin-2\r\ncoal,97,5\r\ngangue,3,45\r\nother,-,\r\nTotal,100,50\r\n",
    ],
)
def test_tables_in_either_form_say_what_the_command_line_does(line, text):
    assert line("audit", line.file(text))["good_lost"] == line("audit", *FOUND)["good_lost"]


def test_a_count_that_cannot_be_placed_is_refused(line):
    for text, why in {
        "exit,coal,wood\nbin-1,5,1\n": "'wood': holds counts",
        "exit,coal\nbin-9,5\n": "line 2: exit = 'bin-9'",
        "exit,coal\nbin-1,-5\n": "whole number",
        "exit,coal\nbin-1,1.000\n": "whole number",
    }.items():
        assert why in line.refuses("audit", line.file(text))
    for text in "bin-1", "bin-1:coal", "bin-1:coal=1.5", "bin-1:coal=-1", "bin-1:coal=1,000":
        assert "must be like" in line.refuses("audit", "--found", text)


def test_names_may_hold_the_marks_that_part_them():
    found = typed_counts(
        ["a:b:=1+1=2,5,5 mm=3,煤：好=4"], ["a", "a:b"], ["=1+1", "5,5 mm", "煤：好"]
    )
    assert found == {"a:b": {"=1+1": 2, "5,5 mm": 3, "煤：好": 4}}


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_purity_of_a_large_bin_has_the_exact_binomial_interval(hits):
    share = purity(Bin(10**7, {"a": hits, "b": 50 - hits}), ["a"])
    exact = stats.binomtest(hits, 50).proportion_ci()
    assert (share["low"], share["high"]) == pytest.approx(exact, abs=0.004)


# Each bin's size, its good items, and how many are checked. The first is the good product's.
PLANTS = {
    "usual": [(9000, 8700, 100), (1000, 100, 50), (200, 150, 20)],
    "mostly zero counts": [(9000, 8990, 100), (1000, 3, 50), (50, 0, 10)],
    "rare in a large bin": [(300, 280, 100), (50_000, 250, 30)],
    "small bins": [(40, 30, 30), (12, 2, 6)],
    "even": [(5000, 2500, 400), (5000, 2500, 400)],
    "one unchecked": [(2000, 1900, 100), (500, 20, 50), (30, 30, 0)],
}


def coverage(plant, audits, draws):
    """Of the first bin's purity, and of good product lost, which is 1 less its recovery."""
    sizes, good, checked = np.array(plant).T

    @functools.cache
    def covers(hits):
        bins = {
            str(n): Bin(int(sizes[n]), {"good": hit, "bad": int(checked[n]) - hit})
            for n, hit in enumerate(hits)
        }
        shares = purity(bins["0"], ["good"], draws), share_in(bins, ["good"], [*bins][1:], 0, draws)
        truths = good[0] / sizes[0], good[1:].sum() / good.sum()
        return [s["low"] <= truth <= s["high"] for s, truth in zip(shares, truths, strict=True)]

    drawn = np.random.default_rng(1).hypergeometric(
        good, sizes - good, checked, (audits, len(plant))
    )
    return np.mean([covers(tuple(hits)) for hits in drawn.tolist()], axis=0)


@pytest.mark.parametrize("name", PLANTS)
def test_intervals_cover_the_truth(name):
    assert coverage(PLANTS[name], 300, 1000).min() >= 0.93  # 0.95 less this trial's own error


if __name__ == "__main__":
    for name, plant in PLANTS.items():
        print(name, coverage(plant, 2000, 10_000))
