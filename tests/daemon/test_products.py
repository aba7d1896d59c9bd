"""Which recipe and models a line runs by, and what is refused in their place."""

import asyncio
import shutil
from pathlib import Path

import pytest

from sorter.config.presets import PRESETS
from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.daemon.choosing import choose_for_next_start
from sorter.daemon.products import begin_with, in_force
from sorter.daemon.setup import load
from sorter.daemon.shelf import Shelf
from sorter.daemon.vetting import Order, vet_apart
from sorter.inference.model import Model
from tests.lines import altered_model, edited, vetted_again


def start(line):
    """The digests that a run would begin with, from the files that its workers would open."""
    first, _ = begin_with(in_force(load(line), Path(line).parent / "state"))
    assert all(Model(Path(file)).digest == digest for digest, (file, _) in first.files.items())
    return first.product.plan.name, {name: m.digest for name, m in first.product.models.items()}


def choose(line, *models, file=""):
    return choose_for_next_start(line, Path(line).parent / "state", "", file, [*map(str, models)])


def test_swapped_model_stays_until_the_station_files_own_recipe_is_changed(tmp_path):
    line = edited(tmp_path, "coal")
    own, new = start(line), altered_model(tmp_path / "lumps.onnx", tmp_path / "new.onnx")
    digest = Model(new).digest
    choose(line, new)
    new.write_bytes(b"written over")
    (tmp_path / "recipe.toml").write_text((tmp_path / "recipe.toml").read_text() + "# a remark\n")
    assert start(line) == start(line) == (own[0], {"lumps": digest}) != own
    recipe = (tmp_path / "recipe.toml").read_text()
    (tmp_path / "recipe.toml").write_text(recipe.replace("coal-and-gangue", "edited"))
    assert start(line) == ("edited", own[1])


def test_swapped_recipe_that_no_longer_fits_says_how_to_go_back(tmp_path):
    line = edited(tmp_path, "plums")
    own, recipe = start(line), (tmp_path / "recipe.toml").read_text()
    (tmp_path / "other.toml").write_text(
        recipe.replace('name = "first"', 'name = "first", reject = false')
    )
    choose(line, file=str(tmp_path / "other.toml"))
    shelf = Shelf(tmp_path / "state")
    shelf.recipe(shelf.choice().history[-1]).write_text("damaged")
    with pytest.raises(BadInputError, match="was swapped in; to go back"):
        start(line)
    choose(line)
    assert start(line) == own


def test_tidying_the_shelf_leaves_a_users_own_files(tmp_path):
    line, folder = edited(tmp_path, "coal"), tmp_path / "state/recipes"
    (folder / "autumn").mkdir(parents=True)
    (folder / ("0" * 16)).mkdir()
    for name in "mine.toml", "0" * 16 + ".toml":
        shutil.copy(tmp_path / "recipe.toml", folder / name)
    start(line)
    assert {"autumn", "mine.toml"} <= (left := {path.name for path in folder.iterdir()})
    assert not [name for name in left if name.startswith("0000")]


def test_newer_choice_is_refused_untouched(tmp_path):
    line = edited(tmp_path, "coal")
    start(line)
    (choice := tmp_path / "state/recipes/choice.json").write_text(newer := '{"format": 2}')
    with pytest.raises(BadInputError, match="format = 2"):
        start(line)
    assert choice.read_text() == newer


@pytest.mark.parametrize(
    ("model", "why"),
    [
        ("cut", "not a usable ONNX model"),
        ("nan", "fails on a plain trial item"),
        ("other classes", "must name exactly the model's classes"),
        ("missing", "cannot read the model"),
    ],
)
def test_broken_model_is_refused_and_the_old_one_stays(tmp_path, model, why):
    line, new = edited(tmp_path, "plums"), tmp_path / "new.onnx"
    own, good = start(line), tmp_path / "defects.onnx"
    if model == "cut":
        new.write_bytes(good.read_bytes()[:5000])
    elif model == "nan":
        altered_model(tmp_path / "sugar.onnx", new, poisoned=True)
    elif model == "other classes":
        shutil.copy(PRESETS / "ten-lane/looks.onnx", new)
    with pytest.raises(BadInputError, match=why):
        choose(line, new)
    assert start(line) == own


def test_models_too_slow_for_the_feed_are_refused(tmp_path, monkeypatch):
    setup = load(edited(tmp_path, "ten-lane"))
    monkeypatch.setattr(Model, "bare_ms", lambda *_, **__: 3.0)
    with pytest.raises(BadInputError, match="167 items/s; the line has 200"):
        vetted_again(setup, tmp_path)


def test_library_that_prints_does_not_spoil_the_check_of_a_swap(tmp_path, monkeypatch):
    setup = load(edited(tmp_path, "coal"))
    banner = "import atexit; atexit.register(print, 'goodbye')"
    (tmp_path / "sitecustomize.py").write_text(banner)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    paths = {"path": str(setup.path), "state": str(tmp_path), "recipe": str(setup.own_recipe)}
    order = Order(station=setup.station.model_dump_json(exclude_unset=True), **paths)
    assert asyncio.run(vet_apart(order)).product.plan == setup.plan


def test_crops_that_the_running_line_has_no_room_for_take_a_restart(tmp_path):
    setup = load(edited(tmp_path, "coal"))
    recipe = (tmp_path / "recipe.toml").read_text()
    (tmp_path / "recipe.toml").write_text(f"crop_px = 448\n{recipe}")
    assert vetted_again(setup, tmp_path).photo_px("camera") == 448
    (tmp_path / "recipe.toml").write_text(f"crop_px = 449\n{recipe}")
    with pytest.raises(BadInputError, match="448 px at most; stop the daemon"):
        vetted_again(setup, tmp_path)


def test_correction_applies_to_its_own_lanes_and_model_alone(tmp_path):
    def line(name, entries):
        key = 'target = "moisture_percent"'
        return edited(
            tmp_path / name, "ten-lane", recipe=[(key, f"corrections = [{entries}]\n{key}")]
        )

    use = load(line("a", "{ slope = 2.0, bias = 1.0, lanes = [3] }")).plan.models[1]
    assert use.corrected(Output(value=5.0), 3) == (once := Output(value=11.0, raw=5.0))
    assert (use.corrected(once, 3), use.corrected(once, 4)) == (once, Output(value=5.0))
    with pytest.raises(BadInputError, match="can have one at most"):
        load(line("b", "{ bias = 1.0 }, { bias = 2.0, lanes = [1] }"))
    with pytest.raises(BadInputError, match="fit it again"):
        load(line("c", '{ bias = 1.0, fitted_for = "another" }'))
