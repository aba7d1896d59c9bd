"""Several views of each item, and a fused model with one sensor failing."""

import pytest

from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.core.record import ItemRecord
from sorter.core.rules import decide
from sorter.daemon.setup import load
from tests.lines import clean, edited, vetted_again, virtual

FREE = [('trigger = "eye"', 'trigger = "free"'), ("frames_per_s = 60.0", "frames_per_s = 100.0")]
VIEWS = [('stations = ["camera"]', 'stations = ["camera"]\nviews = 3')]
EITHER = [
    ('stations = ["camera", "nir"]', 'stations = ["camera", "nir"]\nmay_lack = ["camera", "nir"]')
]


def records_of(run):
    records, receive = [], run.referee.receive
    run.referee.receive = lambda record: (records.append(record), receive(record))
    report = clean(run)
    return report, [record for record in records if isinstance(record, ItemRecord)]


@pytest.mark.parametrize(("faults", "symbolic", "items"), [(["rough"], True, 600), ([], False, 15)])
def test_each_view_is_a_frame_of_its_own(tmp_path, faults, symbolic, items):
    config = edited(tmp_path, station=FREE, recipe=VIEWS)
    report, records = records_of(virtual(config, *faults, items=items, symbolic=symbolic))
    judged = [record for record in records if record.rule]
    assert report["as_decided"] > 0.7 * items
    for record in judged:
        frames = {record.readings[view].sequences for view in ("camera", "camera#2", "camera#3")}
        assert len(frames) == 3
        assert set(record.outputs) == {"defects", "defects#2", "defects#3", "sugar"}


@pytest.mark.parametrize("rotten", ["defects", "defects#2", "defects#3"])
def test_worst_view_wins(tmp_path, rotten):
    plan = load(edited(tmp_path, station=FREE, recipe=VIEWS)).plan
    outputs = {use.output: Output("sound") for use in plan.models} | {"sugar": Output(value=8.0)}
    assert decide(plan, outputs, {}, 0).grade == "first"
    assert decide(plan, outputs | {rotten: Output("rot")}, {}, 0).grade == "fourth"


@pytest.mark.parametrize(
    ("station", "recipe", "says"),
    [
        ([], VIEWS, 'must have trigger = "free"'),
        (FREE[:1], VIEWS, r"each view takes 2\d\.\d mm"),
        ([], [('stations = ["nir"]', 'stations = ["nir"]\nviews = 2')], "only a camera"),
        (
            [],
            [('stations = ["nir"]', 'stations = ["nir"]\nmay_lack = ["nir"]')],
            "needs all of its",
        ),
        ([], [('stations = ["nir"]', 'stations = ["nir"]\npixels = true')], "line cameras"),
        ([], [('model = "defects"', 'model = "defects"\nshare = "rot"')], "pixels = true"),
    ],
)
def test_use_that_the_line_cannot_give_is_refused(tmp_path, station, recipe, says):
    with pytest.raises(BadInputError, match=says):
        load(edited(tmp_path, station=station, recipe=recipe)).require_possible()


def test_fused_model_sorts_the_items_whose_reading_was_lost(tmp_path):
    config = edited(tmp_path, "coal", recipe=EITHER)
    strict = clean(virtual("coal", "lost-readings", items=1000))
    report = clean(virtual(config, "lost-readings", items=1000))
    assert sum(report["judged_without"].values()) > 0.8 * strict["failsafe"] > 3
    assert report["failsafe"] < 0.2 * strict["failsafe"]
    assert clean(virtual(config, "rough", items=3000, seed=1))["judged_without"]


def test_optional_station_needs_room_to_be_given_up(tmp_path):
    late = [("offset_mm = 900.0", "offset_mm = 1290.0"), ("delay_ms = 1.0", "delay_ms = 80.0")]
    load(edited(tmp_path / "needed", "coal", late)).require_possible()
    with pytest.raises(BadInputError, match="commit_mm"):
        load(edited(tmp_path / "optional", "coal", late, EITHER)).require_possible()


def test_reloaded_recipe_meets_the_checks_of_a_start(tmp_path):
    setup = load(edited(tmp_path, "macerals"))
    grade = setup.recipe.grades[0].name
    with (tmp_path / "recipe.toml").open("a") as file:
        file.write(
            f'[[rules]]\nname = "long"\nmeasure = "length_mm"\nbands = [{{grade = "{grade}"}}]\n'
        )
    with pytest.raises(BadInputError, match="no eye measures it"):
        vetted_again(setup, tmp_path)
