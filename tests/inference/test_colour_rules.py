from pathlib import Path

import pytest

from sorter.core.errors import BadInputError
from sorter.core.readings import Colour
from sorter.daemon.setup import load
from tests.lines import clean, edited, vetted_again, virtual

RECIPE = """format = 1
name = "by-eye"
grades = [{ name = "first", exit = "bin-1" }, { name = "second", exit = "bin-2" }]
[colours]
dark = { brightness = [0, 0.45] }
red = { hue_deg = [340, 20], saturation = [0.4, 1] }
[[rules]]
name = "blemish"
measure = "camera.dark_percent"
bands = [{ below = 8, grade = "first" }, { grade = "second" }]
[[rules]]
name = "size"
measure = "camera.length_mm"
bands = [{ below = 30, grade = "second" }, { grade = "first" }]
"""


def line(folder, old="", new="", station=()):
    config = edited(folder, station=station)
    Path(folder, "recipe.toml").write_text(RECIPE.replace(old, new))
    return config


def test_plan_asks_a_camera_only_for_the_colours_that_rules_measure(tmp_path):
    plan = load(line(tmp_path)).plan
    assert plan.colours("camera") == (Colour("dark", brightness=(0, 0.45)),)
    assert (plan.colours("nir"), plan.stations, plan.models) == ((), ("camera",), ())


def test_changed_colour_is_a_new_plan_for_a_running_line(tmp_path):
    setup = load(line(tmp_path))
    (tmp_path / "recipe.toml").write_text(RECIPE.replace("0.45", "0.3"))
    plan = vetted_again(setup, tmp_path)
    assert plan.digest != setup.plan.digest
    assert plan.colours("camera")[0].brightness == (0, 0.3)


@pytest.mark.parametrize("symbolic", [True, False])
def test_line_sorts_by_size_and_colour_with_no_model(tmp_path, symbolic):
    assert clean(virtual(line(tmp_path), items=30, symbolic=symbolic))["as_decided"] == 30


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("camera.dark_", "camera.blue_", "'camera.red_percent'"),
        ("camera.dark_", "nir.dark_", "must be one of"),
        ("[0, 0.45]", "[0.45, 0]", r"dark.brightness = .*\[lowest, highest\]"),
        ("[0, 0.45]", "[0, 45]", r"dark.brightness\[2\] = 45: must be less"),
        ("[340, 20]", "[340]", "red.hue_deg"),
        ("{ brightness = [0, 0.45] }", "{}", "takes in every pixel"),
        ("brightness =", "value =", "allowed here: hue_deg, saturation, brightness"),
        ("red =", '"a.b" =', "letters, digits"),
    ],
)
def test_mistaken_colour_is_named(tmp_path, old, new, words):
    with pytest.raises(BadInputError, match=words):
        load(line(tmp_path, old, new))


def test_grey_camera_measures_brightness_but_no_hue(tmp_path):
    grey = [("BayerRG8", "Mono8")]
    assert load(line(tmp_path / "a", station=grey)).plan.colours("camera")
    with pytest.raises(BadInputError, match="grey camera"):
        load(line(tmp_path / "b", "camera.dark", "camera.red", grey))
