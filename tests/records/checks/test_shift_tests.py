import time

import pytest

from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, Result
from sorter.records.checks.batches import all_recorded, items_of
from sorter.records.checks.checks import checks_of
from sorter.records.schema import reading
from sorter.records.summary import END_OF_TIME
from sorter.records.tallies import summaries
from tests.records.checks.made_up import MadeUp

AT_END = {"result": Result.PASSED, "exit": "end", "ordered": "end", "grade": None}


@pytest.fixture
def line(tmp_path_factory):
    line = MadeUp(tmp_path_factory.mktemp("s"), "coal")
    line("lot", "start", "A")
    return line


def begin(line, expect="bin-1", pieces=3):
    line("shift-test", "start", "--expect", expect, "--pieces", pieces)


@pytest.mark.parametrize("expect", ["bin-1", "Coal", "grade:coal"])
def test_a_pass_is_in_the_lots_report_and_its_pieces_are_not_in_its_counts(line, expect):
    line.feed(5)
    begin(line, expect)
    line.feed(2)
    line.feed(1, result=Result.LEFT)
    said = line.said("shift-test", "end", "--by", "Li")
    assert said == "pass: 2 fired at bin-1 with no eye to confirm, 1 left by bin-1\n"
    line.feed(2)
    with reading(line.path) as database:
        (test,) = checks_of(database, [1], 0, END_OF_TIME)["shift_tests"]
        assert summaries(database, [1])[1].endings.total() == 7
    assert test["passed"] and test["who"].startswith("Li (")
    assert "no shift test" in line.refuses("shift-test", "end")


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"grade": "gangue"}, "fired at bin-2; the rule 'r' graded it 'gangue'"),
        ({"result": Result.PASSED, "exit": "end"}, "it was ordered to bin-1"),
        ({"result": Result.UNKNOWN, "exit": None, "reason": Reason.UNCONFIRMED}, "unconfirmed"),
    ],
)
def test_one_wrong_item_fails_it_and_is_named(line, fields, why):
    begin(line)
    line.feed(2)
    line.feed(1, **fields)
    failure = line("shift-test", "end", status=1)["failures"][-1]
    assert failure["item"] == 3 and why in failure["why"]


@pytest.mark.parametrize("seen", [0, 2, 4])
def test_another_number_of_items_fails_it(line, seen):
    begin(line)
    line.feed(seen)
    assert f"{seen} items were seen, not 3" in line.said("shift-test", "end", status=1)


def test_the_right_count_is_no_pass_if_items_could_go_unrecorded(line):
    begin(line)
    line.feed(2)
    line.add(GapRecord(now := time.monotonic_ns(), now - 1, Reason.LINK_LOST))
    line.feed(1)
    assert "could pass unrecorded" in line.said("shift-test", "end", status=1)


@pytest.mark.parametrize(
    ("reason", "status"), [(Reason.UNKNOWN_OBJECT, 0), (Reason.DEVICE_DOWN, 1)]
)
def test_the_failsafe_exit_passes_by_a_rule_and_not_by_a_fault(line, reason, status):
    begin(line, "end", 1)
    line.feed(1, reason=reason, **AT_END)
    assert line("shift-test", "end", status=status)["passed"] == (not status)


def test_a_test_that_cannot_be_judged_does_not_start(line):
    assert "'bin-2'" in line.refuses("shift-test", "start", "--expect", "bin-9", "--pieces", 1)
    assert "no daemon" in line.refuses("shift-test", "--expect", "bin-1", "--pieces", 1)
    begin(line)
    assert "under way" in line.refuses("lab", "sample", 1)


def test_a_batch_is_awaited_until_the_item_with_the_longest_way_has_left(line):
    line.feed(1)
    begin(line)
    first, second, third = line.items(3)
    line("shift-test", "end", status=1)
    for record, complete in (
        (second, False),
        (line.items()[0], False),
        (third, False),
        (first, True),
    ):
        line.add(record)
        with reading(line.path) as database:
            assert all_recorded(database, items_of(database, [2])[2]) == complete


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ("grade:coal", "pass: 1 fired at bin-2 with no eye to confirm (by overflow)"),
        ("bin-1", "bin was full"),
        ("bin-2", "bin was full"),
    ],
)
def test_an_overflowed_piece_proves_its_grade_but_no_exit(line, expect, said):
    begin(line, expect, 1)
    line.feed(1, "coal", ordered="bin-2", exit="bin-2", reason=Reason.OVERFLOW)
    assert said in line.said("shift-test", "end", status=int(expect != "grade:coal"))
