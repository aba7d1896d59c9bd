"""Review and Teach in Chromium, on the real line."""

import json
import os
import re
import sqlite3
from contextlib import closing, suppress

import numpy as np
import onnx
import psutil
import pytest
from onnx import helper, numpy_helper
from playwright.sync_api import expect

from sorter.daemon.asking import request
from sorter.daemon.shelf import Shelf
from sorter.inference.card import CARD_KEY
from tests.lines import PRESETS
from tests.screen.rig import assert_fits, visit, wait

NEW = "--x <img src=x onerror=alert(1)> 霉 {name}"
KNOWN = "__proto__"
SLOW_MS = 240_000  # for what runs at idle priority, beside other tests that do
RECIPE = f"""
format = 1
name = "ripeness"
grades = [
    {{ name = "first", exit = "bin-1" }},
    {{ name = "second", exit = "bin-2" }},
    {{ name = "fourth", exit = "bin-4" }},
]
models.defects = {{ file = "{PRESETS / "plums/defects.onnx"}", stations = ["camera"] }}
models.ripeness = {{ file = "ripeness.onnx", stations = ["nir"] }}

[[rules]]
name = "defects"
model = "defects"
classes = {{sound = "first", rain_spot = "first", scar = "first", crack = "first", rot = "fourth"}}

[[rules]]
name = "ripeness"
model = "ripeness"
classes = {{ unripe = "second", {KNOWN} = "first" }}
"""


def calls_all_unripe(path):
    """A model of spectra, since its successor is then trained in a second, and without torch."""
    sugar = onnx.load(PRESETS / "plums/sugar.onnx")
    (text,) = (each.value for each in sugar.metadata_props if each.key == CARD_KEY)
    nm = json.loads(text)["wavelengths_nm"]
    card = {"format": 1, "target": "ripeness", "wavelengths_nm": nm, "classes": ["unripe", KNOWN]}
    weights = {"w": np.zeros((len(nm), 2), np.float32), "b": np.float32([0.9, 0.1])}
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["spectrum", "w", "b"], ["probabilities"])],
        "ripeness",
        [helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, ["N", len(nm)])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["N", 2])],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=sugar.opset_import, ir_version=sugar.ir_version)
    helper.set_model_props(model, {CARD_KEY: json.dumps(card)})
    onnx.save(model, path)


@pytest.fixture(scope="module")
def ripeness(shared_line, tmp_path_factory):
    """The id of the recipe that these tests run under."""
    folder, state = tmp_path_factory.mktemp("r"), shared_line.state
    calls_all_unripe(folder / "ripeness.onnx")
    (folder / "recipe.toml").write_text(RECIPE)
    before, kept = shared_line.status()["recipe"]["id"], Shelf(state).choice().kept
    yield request(state, "recipe", 240, file=str(folder / "recipe.toml"))["recipe"]["id"]
    if shared_line.status()["shadow"]:
        request(state, "shadow-stop")
    while shared_line.status()["recipe"]["id"] != before:
        request(state, "rollback", 240)
    for each in Shelf(state).choice().kept - kept:
        request(state, "recipe-forget", product=each)


def press(scope, name, exact=True):
    scope.get_by_role("button", name=name, exact=exact).first.tap()


def dialog(page):
    return page.locator("dialog[open]").last


def step(page, number):
    page.locator(".steps .button").nth(number - 1).tap()


def last_change(line):
    with closing(sqlite3.connect(line.state / "journal.sqlite")) as database:
        return database.execute("SELECT max(id) FROM changes").fetchone()[0]


def changes_since(line, first):
    with closing(sqlite3.connect(line.state / "journal.sqlite")) as database:
        return database.execute("SELECT kind, who FROM changes WHERE id > ?", (first,)).fetchall()


def collect(page, line, label, typed=False):
    press(page, "Start a batch")
    if typed:
        press(dialog(page), "Something else")
        dialog(page).get_by_role("textbox").fill(label)
    press(dialog(page), "Use this name" if typed else label)
    expect(page.locator(".collecting .name")).to_have_text(label)
    expect(page.locator(".collecting .count b")).to_have_text(re.compile(r"^[1-9]"))
    wait(lambda: line.http.get("/api/teaching/collected").json()["batches"][0]["items"] >= 10)
    assert_fits(page)
    batch = line.status()["lot"]["id"]
    press(page, "End batch")
    return batch


def frozen_job(line):
    """So that it is still there to be cancelled, however quick the machine."""

    def freeze():
        for child in psutil.Process(line.screen_pid).children():
            with suppress(psutil.Error):
                if child.cmdline()[1:4] == ["-P", "-m", "sorter"]:
                    child.suspend()
                    return child
        return None

    return wait(freeze, 120)


def test_line_is_taught_a_new_class_from_batches_to_swap_and_back(page, line, ripeness):
    for earlier in line.http.get("/api/teaching/collected").json()["batches"]:
        line.http.post("/api/teaching/batch/label", json={"batch": earlier["id"], "do": "drop"})
    first = last_change(line)
    visit(page, "teach")
    batches = [collect(page, line, KNOWN), collect(page, line, NEW, typed=True)]
    row = page.locator(f'[data-batch="{batches[0]}"]')
    for action, name in ("Leave out", "Left out"), ("Relabel", "unripe"), ("Take back", KNOWN):
        press(row, "Edit")
        press(dialog(page), action)
        if action == "Relabel":
            press(page.locator("dialog.picking"), name)
        expect(row.locator("b")).to_have_text(name)

    step(page, 2)
    press(page, "ripeness")
    press(page, "Quick")
    expect(page.locator(".label-row", has_text=NEW)).to_contain_text("new class")
    expect(page.locator(".training-form")).to_contain_text("does not know unripe")
    assert_fits(page)
    press(page, "Start training")
    job = frozen_job(line)
    assert os.sched_getscheduler(job.pid) == os.SCHED_IDLE
    expect(page.locator(".stages .now")).to_be_visible()
    press(page, "Cancel the training")
    press(dialog(page), "Cancel the training")
    expect(page.locator(".outcome")).to_have_text("The last training was cancelled.")
    assert not job.is_running()

    press(page, "Start training")
    expect(page.locator(".headline")).to_contain_text("held back as a test", timeout=SLOW_MS)
    taught = line.http.get("/api/teaching").json()["models"][0]
    expect(page.locator(".headline > b")).to_have_text(
        f"{int(100 * taught['scores']['accuracy'] + 1e-6)}%"
    )
    expect(page.locator(".class-rows b.clip")).to_have_text([NEW, KNOWN])
    expect(page.locator(".scored")).to_contain_text("came from one batch each")
    assert_fits(page)

    def try_it():
        step(page, 3)
        press(page, "Try it beside the line")
        expect(dialog(page)).to_contain_text(f"does not know {NEW} yet")
        press(dialog(page), "fourth", exact=False)
        expect(page.locator(".tally")).to_contain_text(f"Model {taught['number']} is on trial")

    try_it()
    press(page, "Stop the trial")
    expect(page.locator(".advice")).to_contain_text("No model is on trial")
    assert line.status()["shadow"] is None
    try_it()
    card = page.locator(".kept-cards .item").first
    expect(card.locator("img")).to_be_visible(timeout=SLOW_MS)
    assert card.locator(".verdict b").first.inner_text() != card.locator(".other b").inner_text()
    assert line.status()["recipe"]["id"] == ripeness
    item = int(card.get_attribute("data-item"))
    line.http.post("/api/review/labels", json={"items": [item], "label": KNOWN}).raise_for_status()
    expect(page.locator(".tally")).to_contain_text(re.compile(r"Of 1 labelled.* the line on 0"))
    assert_fits(page)
    line.http.post("/api/review/labels", json={"items": [item], "do": "withdraw"})

    step(page, 5)
    press(page, "Use the new model")
    expect(dialog(page)).to_contain_text("does not know unripe")
    press(dialog(page), "Use it now")
    expect(page.locator(".now table")).to_contain_text(f"Model {taught['number']}")
    assert line.status()["recipe"]["models"]["ripeness"].startswith(taught["file"])
    assert line.status()["shadow"] is None
    assert_fits(page)
    press(page, "Go back")
    way_back = dialog(page).locator(".how", has_text="Not trained here")
    expect(way_back).to_contain_text(f"Model {taught['number']}")
    press(dialog(page), "Go back now")
    expect(page.locator(".now table")).not_to_contain_text("Model")
    assert line.status()["recipe"]["id"] == ripeness

    said = changes_since(line, first)
    done = "lot-start lot-end batch-label train train-cancel teach-export train-end shadow"
    assert {*done.split(), "shadow-stop", "shadow-swap", "rollback"} <= {kind for kind, _ in said}
    assert len({who for kind, who in said if kind in done.split()}) == 1


def test_items_are_filtered_labelled_by_touch_and_found_by_number(page, line, ripeness):
    def kept(**query):
        return line.http.get("/api/review/items", params={"count": 48, **query}).json()["items"]

    def shown():
        expect(page.locator(".kept-cards:not([aria-busy]) .item").first).to_be_visible()
        return [int(each.get_attribute("data-item")) for each in cards.all()]

    batches = line.http.get("/api/teaching/collected").json()["batches"]
    if not batches or batches[0]["first_label"] not in (NEW, "unripe"):  # else there is one to use
        line.http.post("/api/teaching/batch/start", json={"label": "unripe"}).raise_for_status()
        lot = line.status()["lot"]["id"]
        wait(lambda: len(kept(lot=lot)) > 30)
        batches = [line.http.post("/api/lot/end", json={"batch": "teach"}).json()["changed"]]
    visit(page, "review")
    cards = page.locator(".kept-cards .item")
    newest = shown()
    assert_fits(page)
    press(page, "Older")
    assert not set(shown()) & set(newest)
    press(page, "Only some items' pictures are kept")
    expect(dialog(page)).to_contain_text("2% of all others")
    press(dialog(page), "Dismiss")

    page.locator(".by-lot").tap()
    press(dialog(page), "Teaching batch", exact=False)
    expect(page.locator(".by-lot")).to_have_attribute("aria-pressed", "true")
    for key, name in ("exit", "bin-2"), ("class", "unripe"):
        page.locator(f".by-{key}").tap()
        press(dialog(page), name, exact=False)
        expect(page.locator(f".by-{key} b")).to_have_text(name)
    wanted = kept(lot=batches[0]["id"], exit="bin-2", **{"class": "unripe"})
    listed = shown()
    assert listed == [each["item"] for each in wanted][: len(listed)]

    for at in 0, 1:
        cards.nth(at).tap()
    assert_fits(page)
    press(page, "Give a label")
    press(dialog(page), "scar")
    expect(page.locator(".given.own")).to_have_text(["scar", "scar"])
    cards.nth(1).tap()
    press(page, "Leave out")
    expect(page.locator(".given.own")).to_have_text(["scar", "Left out"])
    press(page, "Labelled")
    expect(cards).to_have_count(2)
    assert shown() == listed[:2]
    press(page, "Choose all")
    press(page, "Take back")
    expect(page.locator(".given.own")).to_have_count(0)
    press(page, "Doubtful")
    expect(page.locator(".kept-cards")).to_have_text("No kept picture matches.")

    press(page, "Find item")
    for key in (*str(listed[0]), "Find"):
        press(dialog(page), key)
    expect(page.locator("dialog.kept h2")).to_have_text(f"Item {listed[0]}")
    expect(page.locator("dialog.kept img")).to_be_visible()
    assert_fits(page)
    press(dialog(page), "Dismiss")
    assert shown() == listed[:1]
    cards.first.tap()
    press(page, "Details")
    expect(page.locator("dialog.kept .spectrum")).to_be_visible()
