"""The Recipe page's previews and its list, on state folders that no daemon has."""

import os
import random
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from sorter.config.presets import preset_names
from sorter.config.recipe import read_recipe
from sorter.config.recipe_changes import Setting, differences, edited
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result
from sorter.daemon.choosing import choose_for_next_start
from sorter.daemon.products import begin_with, in_force, product_of
from sorter.daemon.recording import began, run_of
from sorter.daemon.setup import load
from sorter.daemon.shelf import REMEMBERED, TUNINGS, Choice, Shelf
from sorter.inference.trial import Trial
from sorter.records.entries import Change, Lot, Numbered
from sorter.records.journal import Journal
from sorter.records.schema import FILE_NAME, reading
from sorter.screen.tuning.catalogue import Catalogue, in_force_since
from sorter.screen.tuning.sheet import Sheets
from tests import lines
from tests.lines import altered_model, preset, virtual

EDGE = Setting("edge", "sugar", "3")


def record_of(setup, number, **given):
    """With random outputs and measures, in whole numbers so that some lie on an edge."""
    chance, plan = random.Random(number), setup.plan

    def output(use):
        if not (classes := setup.models[use.name].card.classes):
            return Output(value=float(chance.randrange(60)), unknown=chance.random() < 0.02)
        shares = {each: float(chance.randrange(100)) for each in classes if use.tile_px}
        return Output(chance.choice(classes), chance.uniform(0.3, 1), shares=shares)

    def read(view):
        own = [each.partition(".")[2] for each in plan.measures if each.startswith(f"{view}.")]
        return Reading(view, 0, (), 0, 0, 0, measures={m: chance.uniform(0, 99) for m in own})

    fields = {
        "now": 0, "item": number, "lane": 1, "tag": 0, "boot": 0, "seen_ns": 0,
        "length_mm": float(chance.randrange(20, 50)), "recipe": plan.digest,
        "models": {use.name: use.digest for use in plan.models},
        "readings": {view: read(view) for view in plan.views},
        "outputs": {use.output: output(use) for use in plan.models},
        "grade": None, "rule": plan.rules[0].name, "ordered": None, "result": Result.MEASURED,
        "exit": None, "reason": None, "latency_ms": {}, "link_wait_ms": {},
    }  # fmt: skip
    return ItemRecord(**fields | given)


def sheet_of(folder, setup, records):
    product, run = product_of(setup), time.time_ns()
    entries = run_of(setup, simulated=True), product, began(product, "x"), *records
    with closing(Journal(folder / FILE_NAME)) as journal:
        journal.append([Numbered(run, n, run, each) for n, each in enumerate(entries, 1)])
    return Sheets(folder / FILE_NAME).of(None)


def column(rows, key):
    return {row["name"]: row[key] for row in rows if row[key]}


def assert_agrees_with_a_trial(sheet, setup, records, edit):
    def verdicts(plan):
        trial = Trial(plan, {}, setup.line.failsafe_exit)
        return [trial.judge(each, setup.plan, lambda view: None).verdict for each in records]

    now, would = verdicts(setup.plan), verdicts(sheet.bound(edit)[1])
    changed = sum((a.grade, a.exit) != (b.grade, b.exit) for a, b in zip(now, would, strict=True))
    for rule in setup.recipe.rules[:3]:
        preview = sheet.preview(edit, rule.name)
        assert preview["changed"] == changed > 0
        assert sum(map(sum, preview["chart"]["bars"])) == preview["judged"] == len(records)
    for key, each in ("now", now), ("would", would):
        grades, exits = [v.grade for v in each], [setup.line.exit_names[v.exit] for v in each]
        assert column(preview["grades"], key) == {name: grades.count(name) for name in grades}
        assert column(preview["exits"], key) == {name: exits.count(name) for name in exits}


def test_preview_foretells_how_the_line_sorts_the_same_items(tmp_path):
    def sorted_by(config, state):
        virtual(config, items=80, state=state).run()
        with reading(state / FILE_NAME) as database:
            return dict(database.execute("SELECT exit, count(*) FROM items GROUP BY exit"))

    before = sorted_by("plums", tmp_path / "a")
    moved = [("below = 6.0", "below = 8.0"), ('scar = "third"', 'scar = "fourth"')]
    after = sorted_by(lines.edited(tmp_path / "l", "plums", recipe=moved), tmp_path / "b")
    edit = {EDGE: 8.0, Setting("class", "defects", "scar"): "fourth"}
    exits = Sheets(tmp_path / "a" / FILE_NAME).of(None).preview(edit, None)["exits"]
    assert column(exits, "now") == before != after == column(exits, "would")


@pytest.mark.parametrize("name", preset_names())
def test_every_presets_limits_can_be_moved(tmp_path, name):
    records = [record_of(setup := preset(name), number) for number in range(1, 151)]
    sheet = sheet_of(tmp_path, setup, records)
    settings = {Setting(*each[:3]): each[3] for each in sheet.described()["settings"]}
    edit = {key: 3 * value for key, value in settings.items() if key.what == "edge"}
    edit |= {Setting("min_confidence", r.name): 0.9 for r in setup.recipe.rules if r.classes}
    assert_agrees_with_a_trial(sheet, setup, records, edit)


def test_an_item_of_several_views_counts_once_by_its_worst(tmp_path):
    views = [('stations = ["camera"]', 'stations = ["camera"]\nviews = 3')]
    setup = load(lines.edited(tmp_path, "plums", recipe=views))
    records = [record_of(setup, number) for number in range(1, 101)]
    sheet = sheet_of(tmp_path, setup, records)
    assert_agrees_with_a_trial(sheet, setup, records, {Setting("min_confidence", "defects"): 0.6})
    rotten = sum(any(o.label == "rot" for o in each.outputs.values()) for each in records)
    counts = sheet.preview({Setting("min_confidence", "defects"): 0.0}, "defects")["classes"]
    assert sum(counts) == 100 and counts[-1] == rotten


def test_a_move_among_256_rules_judges_only_that_rule_again(tmp_path, monkeypatch):
    bands = 'bands = [{ below = 21.0, grade = "third" }, { grade = "first" }]'
    more = "".join(
        f'[[rules]]\nname = "r{n}"\nmeasure = "length_mm"\n{bands}\n' for n in range(254)
    )
    setup = load(lines.edited(tmp_path, "plums", recipe=[("[[rules]]", f"{more}[[rules]]")]))
    records = [record_of(setup, number) for number in range(1, 101)]
    monkeypatch.setattr("sorter.screen.tuning.sheet.FRESH_S", 600)
    sheet, calls = sheet_of(tmp_path, setup, records), []
    assert_agrees_with_a_trial(sheet, setup, records, {Setting("edge", "r200", "1"): 40.0})
    monkeypatch.setattr("sorter.core.rules._grade", lambda *given: calls.append(given) or (0, None))
    sheet.preview({Setting("edge", "r200", "1"): 41.0}, "r200")
    assert len(calls) == len(records)


def test_preview_says_what_it_rests_on_and_leaves_batches_out(tmp_path):
    setup = preset("plums")
    altered_model(setup.models["sugar"].path, tmp_path / "other.onnx")
    other = load(lines.edited(tmp_path, "plums", recipe=[('"sugar.onnx"', '"other.onnx"')]))
    unread = {"rule": None, "outputs": {}, "reason": Reason.NO_READING}
    records = [product_of(other), *(record_of(setup, n) for n in range(1, 1001))]
    records += [record_of(other, n) for n in range(1001, 1031)]
    records += [record_of(setup, n, **unread) for n in range(1031, 1036)]
    for lot, kind in enumerate(["teach", "test", "sample"], 1):
        records += [Lot(id=lot, name=kind, kind=kind, started_ns=0)]
        records += [record_of(setup, 1100 + lot, lot=lot, **unread)]
    preview = sheet_of(tmp_path, setup, records).preview({}, None)
    counts = [preview[key] for key in ("items", "judged", "other_model", "no_verdict")]
    assert counts == [1000, 965, 30, 5]


@pytest.mark.parametrize("values", [[], [0.0], [1e300, -1e300], [float("nan")], [4.0] * 9])
def test_slider_reaches_every_edge_whatever_the_items_are(tmp_path, values):
    setup, sound = preset("plums"), Output("sound")
    outputs = [{"defects": sound, "sugar": Output(value=each)} for each in values]
    records = [record_of(setup, n, outputs=each) for n, each in enumerate(outputs, 1)]
    chart = sheet_of(tmp_path, setup, records).preview({EDGE: 500.0}, "sugar")["chart"]
    assert chart["low"] < 2 and chart["high"] > 500 and chart["step"] > 0
    assert len(chart["bars"]) < 70


def test_edit_that_the_line_would_refuse_is_told_and_not_previewed(tmp_path):
    sheet = sheet_of(tmp_path, preset("plums"), [])
    for edit, why in [
        ({EDGE: 4.0}, "the edges must rise"),
        ({EDGE: None}, "needs either"),
        ({EDGE: "six"}, "valid number"),
        ({Setting("edge", "sugar", "4"): 9.0}, "no such setting"),
        ({Setting("overflow", "first"): "bin-2"}, "needs a level switch"),
    ]:
        assert why in sheet.preview(edit, "sugar")["problems"][0]
        with pytest.raises(BadInputError, match=why):
            sheet.bound(edit)


def test_only_exits_that_the_line_allows_are_offered(tmp_path):
    switches = [("[[cameras]]", '[plant]\nbin_switches = ["bin-1", "bin-4"]\n[[cameras]]')]
    sheet = sheet_of(tmp_path, load(lines.edited(tmp_path, "plums", switches)), [])
    overflows = {g: sheet.exit_choices({}, g)["overflows"] for g in ("first", "second", "fourth")}
    assert overflows["second"] == [] and overflows["fourth"] == ["end"]
    assert "bin-2" in overflows["first"] and "bin-1" not in overflows["first"]
    exits = sheet.exit_choices({Setting("overflow", "first"): "bin-2"}, "first")["exits"]
    assert {"exit": "bin-1", "overflow": "bin-2"} in exits
    assert {"exit": "bin-3", "overflow": None} in exits


def test_edge_keeps_its_kind_and_every_difference_is_named():
    beans = preset("ten-lane").recipe
    moved = edited(beans, {Setting("edge", "moisture", "1"): 12.5})
    assert (moved.rules[1].bands[0].up_to, moved.rules[1].bands[0].below) == (12.5, None)
    other = moved.model_copy(update={"rules": moved.rules[1:], "crop_px": 99})
    assert [*map(str, differences(beans, other, ["looks"]))] == [
        "moisture edge 1 from 13.0 to 12.5",
        "other changed",
        "looks rule removed",
        "looks file from looks.onnx to looks.onnx",
    ]


class Stopped:
    """A line whose recipe is changed between its runs."""

    def __init__(self, folder):
        self.config, self.state = Path(lines.edited(folder, "plums")), folder / "state"
        self.own, self.shelf = folder / "recipe.toml", Shelf(self.state)
        self.start()
        self.use(self.own)

    def start(self):
        return begin_with(in_force(load(str(self.config)), self.state))[0].product

    def use(self, file):
        return choose_for_next_start(str(self.config), self.state, "x (y)", str(file), [])["id"]

    def tune(self, edit):
        copy = read_recipe(self.shelf.recipe(self.shelf.choice().history[-1]))
        with self.shelf.draft(as_toml(edited(copy, edit)).encode()) as draft:
            return self.use(draft)

    def catalogue(self):
        return Catalogue(self.config, self.own, self.state)

    def versions(self, name="green-plums"):
        with reading(self.state / FILE_NAME) as database:
            return self.catalogue().versions(database, name)


def test_tuning_survives_restarts_and_any_number_of_other_recipes(tmp_path):
    line = Stopped(tmp_path)
    tuned = line.tune({EDGE: 7.5})
    (line.shelf.recipe("").parent / ".killed.draft").touch()
    assert line.start().id == tuned
    assert not list(line.state.rglob("*.draft"))
    choice = line.shelf.choice()
    for number in range(2 * REMEMBERED):
        choice = choice.then(f"{number:016}", "")
    line.shelf.choose(choice)
    (tmp_path / "other.toml").write_text(line.own.read_text().replace("green-plums", "other"))
    line.use(tmp_path / "other.toml")
    line.start()
    first, written = line.versions()
    assert (first["id"], first["tuned"], first["who"]) == (tuned, True, "x")
    assert "sugar edge 3 from 6.0 to 7.5" in map(str, first["changes"])
    assert written["file"] == "recipe.toml"
    assert line.use(line.catalogue().find(tuned).path) == tuned


def test_tuning_that_is_come_back_to_outlasts_those_that_are_undone():
    choice = Choice().then("good", "", "plums")
    for number in range(3 * TUNINGS):
        choice = choice.then(f"try {number}", "", "plums")
        choice = replace(choice, history=choice.history[:-1]).then("good", "")
    assert choice.tuned["plums"][-1] == "good" and len(choice.tuned["plums"]) == TUNINGS


def test_list_has_each_recipe_once_whatever_else_lies_in_the_folder(tmp_path):
    line, more = Stopped(tmp_path), tmp_path / "recipes"
    (more / "folder.toml").mkdir(parents=True)
    os.mkfifo(more / "pipe.toml")
    shutil.copy(line.config, tmp_path / "second-station.toml")
    (more / os.fsdecode(b"binary\xff.toml")).write_bytes(b"\xff\0")
    (more / "newer.toml").write_text(line.own.read_text().replace("format = 1", "format = 2"))
    text = line.own.read_text().replace('file = "', 'file = "../').replace("green-", "autumn-")
    (more / "autumn.toml").write_text(text)
    catalogue = line.catalogue()
    assert catalogue.names() == ["autumn-plums", "green-plums"]
    assert catalogue.unusable == ["binary.toml", "newer.toml"]
    assert [(each["file"], each["in_force"]) for each in line.versions()] == [("recipe.toml", True)]
    (autumn,) = line.versions("autumn-plums")
    assert [each.what for each in autumn["changes"]] == ["name"]
    (more / "autumn.toml").write_text(text.replace("6.0", "6.25"))
    assert line.catalogue().find(autumn["id"]) is None


def test_file_that_was_edited_comes_before_its_old_copy(tmp_path):
    line = Stopped(tmp_path)
    altered_model(tmp_path / "sugar.onnx", tmp_path / "sugar.onnx")
    new, old = line.versions()
    assert (new["file"], [each.what for each in new["changes"]]) == ("recipe.toml", ["file"])
    assert old["in_force"] and not (old["tuned"] or old["file"])


def test_restart_with_the_same_recipe_is_no_change_of_it(tmp_path):
    made = [("run", "a"), ("recipe", "b"), ("rollback", "a"), ("run", "a"), ("run", "a")]
    with closing(Journal(tmp_path / "journal.sqlite")) as journal:
        journal.note(Change("engineer-1", *each) for each in made)
        use = in_force_since(journal.database, "a")
    assert (use.number, use.who) == (3, "engineer-1")
