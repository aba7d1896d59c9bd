import pytest

from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.core.rules import decide
from sorter.daemon.setup import load
from tests.lines import edited, preset


def verdict(plan, photo, sugar, **measures):
    return decide(plan, {"defects": photo, "sugar": Output(value=sugar)}, measures, 0)


@pytest.mark.parametrize(
    ("label", "sugar", "grade", "rule"),
    [
        ("sound", 7.0, "first", "defects"),
        ("sound", 3.0, "third", "sugar"),
        ("rot", 7.0, "fourth", "defects"),
        ("rain_spot", 1.0, "fourth", "sugar"),
    ],
)
def test_worse_of_two_grades_wins(label, sugar, grade, rule):
    given = verdict(preset("plums").plan, Output(label), sugar)
    assert (given.grade, given.rule) == (grade, rule)


def test_edges_fall_as_stated(tmp_path):
    plan = load(edited(tmp_path, recipe=[("below = 4.0", "up_to = 4.0")])).plan
    grades = [verdict(plan, Output("sound"), x).grade for x in (1.999, 2.0, 4.0, 4.001, 6.0)]
    assert grades == ["fourth", "third", "third", "second", "first"]


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (Output("sound", 0.39), Reason.LOW_CONFIDENCE),
        (Output("sound", unknown=True), Reason.UNKNOWN_OBJECT),
        (Output("pear"), Reason.NO_RULE),
    ],
)
def test_doubt_takes_the_failsafe_exit_by_default(output, reason):
    given = verdict(preset("plums").plan, output, 1.0)
    assert (given.exit, given.reason) == (0, reason)


def test_recipe_can_route_doubt(tmp_path):
    routed = 'min_confidence = 0.4\ndoubtful = "second"\nunknown = "fourth"'
    plan = load(edited(tmp_path, recipe=[("min_confidence = 0.4", routed)])).plan
    outputs = Output("sound", 0.2), Output("sound", unknown=True)
    assert [verdict(plan, output, 9.0).grade for output in outputs] == ["second", "fourth"]
