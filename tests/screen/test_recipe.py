"""The Recipe page, against the real daemon."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from sorter.daemon.asking import ask
from sorter.daemon.changeover import STALE
from sorter.daemon.shelf import Shelf
from sorter.records.queries import changes
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.screen.users import GUEST, Right, changing_users, new_user
from tests.screen.rig import assert_fits, visit, wait

HOSTILE = "<img src=x onerror=alert(1)> {name} 梅"


@pytest.fixture(autouse=True)
def first(line):
    """The product in force, which is put back with the list as it was."""
    product, kept = in_force(line), Shelf(line.state).choice().kept
    wait(lambda: line.http.get("/api/recipe/preview").json()["judged"] >= 12)
    yield product
    if in_force(line) != product:
        line.http.post("/api/recipes/choose", json={"id": product}).raise_for_status()
    for each in Shelf(line.state).choice().kept - kept:
        line.http.post("/api/recipes/forget", json={"id": each}).raise_for_status()
    assert not list(line.state.rglob("*.draft"))


def in_force(line):
    return line.status()["recipe"]["id"]


def edge(to):
    return {"what": "edge", "subject": "sugar", "part": "3", "to": to}


def apply(line, based_on, *edit):
    return line.http.post("/api/recipe/apply", json={"based_on": based_on, "edit": edit})


def noted(line, kind, subject):
    with reading(line.state / FILE_NAME) as database:
        found = changes(database, "WHERE kind = ? AND subject = ?", (kind, subject))
        return [change for _, change in found][-1:]


def tap(page, name, within="main"):
    page.locator(within).get_by_role("button", name=name, exact=True).tap()


def pick(page, name):
    page.locator("dialog .recipe-tile", has=page.get_by_text(name, exact=True)).last.tap()


def raise_sugar(page):
    """Gives the limit that it has set."""
    visit(page, "recipe")
    tap(page, "sugar")
    expect(page.get_by_role("slider")).to_be_enabled()
    page.locator(".edge").last.tap()
    tap(page, "Raise")
    expect(page.locator(".pending")).to_have_text("Changes not applied yet: 1")
    return float(page.locator(".reading > b").inner_text().split()[0])


def test_operator_cannot_undo_an_engineers_change_by_choosing_the_earlier_version(line, first):
    tuned = apply(line, first, edge(6.4)).json()["id"]
    with changing_users(line.state) as users:
        users["operator-1"] = new_user(Right.OPERATE, "password-1")
    try:
        choose, proof = "/api/recipes/choose", ("operator-1", "password-1")
        assert line.http.post(choose, json={"id": first}, auth=proof).status_code == 403
        assert line.http.post(choose, json={"id": tuned}, auth=proof).is_success
    finally:
        (line.state / "users.json").unlink()
    swap = {"based_on": first}
    assert ask(line.state / "control.sock", "shadow-swap", **swap)["error"] == STALE


def test_moving_a_limit_shows_the_split_and_leaves_the_line_alone(page, line, first):
    assert 6 < raise_sugar(page) <= 6.2
    box = page.get_by_role("slider").bounding_box()

    def slide(share):
        page.mouse.move(box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + share * box["width"], y, steps=4)
        page.mouse.up()

    slide(0.01)
    expect(page.locator(".edge").last).to_have_text(re.compile(r"^4\.(05|1|2)0?$"))
    slide(0.99)
    expect(page.locator(".split tr", has_text="first").locator(".would")).to_have_text(
        re.compile(r"^\d\.\d%")
    )
    expect(page.locator(".changed")).to_have_text(re.compile(r"^[1-9]"))
    assert page.locator(".column").count() > 3
    assert_fits(page)
    page.reload()
    expect(page.locator(".pending")).to_have_text("Changes not applied yet: 1")
    tap(page, "Discard")
    expect(page.locator(".would")).to_have_count(0)
    assert in_force(line) == first


def test_applied_changes_are_sorted_by_and_journalled_and_can_be_undone(page, line, first):
    limit = raise_sugar(page)
    tap(page, "defects")
    page.locator(".graded", has_text="scar").tap()
    pick(page, "fourth")
    assert_fits(page)
    tap(page, "Exits")
    row = page.locator(".exits-view tr", has_text="first")
    row.locator("[data-what=exit]").tap()
    pick(page, "bin-2")
    row.locator("[data-what=overflow]").tap()
    expect(page.locator("dialog .recipe-tile:disabled")).to_contain_text(["bin-2"])
    pick(page, "Belt end")
    expect(page.locator(".exits-view tr", has_text="third")).to_contain_text("no level switch")
    assert_fits(page)
    tap(page, "Apply")
    words = ["grade for scar", "between second and first", "Exit for first", "Overflow exit"]
    expect(page.locator("dialog li")).to_contain_text(words)
    tap(page, "Apply", "dialog")
    expect(page.locator("dialog")).to_have_count(0)
    new = line.status()["recipe"]
    (change,) = wait(lambda: noted(line, "recipe", new["id"]))
    assert change.who.startswith(f"{GUEST} (")
    assert [(each["from"], each["to"]) for each in change.detail["changes"]] == [
        ("third", "fourth"), (6.0, limit), ("bin-1", "bin-2"), (None, "end"),
    ]  # fmt: skip

    def firsts():
        with reading(line.state / FILE_NAME) as database:
            rows = select(database, "WHERE recipe = ? AND grade = 'first'", (new["digest"],))
            return {row.record.exit for row in rows if not row.record.reason}

    assert wait(firsts) == {"bin-2"}
    tap(page, "Undo last change")
    expect(page.locator("dialog li")).to_contain_text(words)
    tap(page, "Undo", "dialog")
    expect(row.locator("[data-what=exit]")).to_contain_text("bin-1")
    assert in_force(line) == first


def test_edit_and_tuning_both_outlast_a_change_of_recipe(page, line, first, request):
    text = (line.run.folder / "recipe.toml").read_text()
    text = text.replace('"green-plums"', json.dumps(HOSTILE)).replace('"third"', '"__proto__"')
    for name, content in ("other.toml", text), ("broken.toml", "rules = ["):
        (line.run.folder / name).write_text(content)
        request.addfinalizer((line.run.folder / name).unlink)
    raise_sugar(page)
    sure = {"what": "min_confidence", "subject": "defects", "to": 0.45}
    tuned = apply(line, first, sure).raise_for_status().json()["id"]
    expect(page.locator(".notice")).to_contain_text("changed while you were editing")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    tap(page, "Keep my changes")
    tap(page, "Apply")
    expect(page.locator("dialog li")).to_contain_text(["between second and first"])
    tap(page, "Cancel", "dialog")
    tap(page, "Discard")
    for name in HOSTILE, "green-plums":
        tap(page, "Choose recipe")
        expect(page.locator(".names :disabled")).to_contain_text("broken.toml")
        page.locator(".names button", has_text=name).tap()
        expect(page.locator(".detail")).to_contain_text("how sure it must be")
        assert_fits(page)
        tap(page, "Use this recipe", "dialog")
        expect(page.locator(".title h2")).to_have_text(name)
        expect(page.locator("dialog")).to_have_count(0)
    assert in_force(line) == tuned


def test_of_two_edits_of_one_recipe_only_one_is_applied_and_a_stale_undo_is_refused(line, first):
    name = {"what": "name", "to": HOSTILE}
    with ThreadPoolExecutor(2) as pool:
        answers = [*pool.map(lambda to: apply(line, first, edge(to), name), [7, 8])]
    assert sorted(each.status_code for each in answers) == [200, 409]
    assert line.http.get("/api/recipes").json()["names"] == [HOSTILE, "green-plums"]
    now, undo = in_force(line), "/api/recipe/undo"
    for path, body in [
        ("/api/recipe/apply", {"based_on": first, "edit": [edge(9)]}),
        ("/api/recipes/choose", {"based_on": first, "id": first}),
        (undo, {"based_on": first, "to": first}),
        (undo, {"based_on": now, "to": "0" * 16}),
    ]:
        assert line.http.post(path, json=body).status_code == 409
    assert line.http.post("/api/recipes/forget", json={"id": now}).status_code == 400
    assert in_force(line) == now
    assert line.http.post(undo, json={"based_on": now, "to": first}).json()["id"] == first


def test_bad_requests_are_refused_in_words(line, first):
    for edit in [], [edge(6.0)], [edge(1)], [edge(True)], [{"what": "name", "to": "\n"}]:
        assert apply(line, first, *edit).status_code == 400
    for query in (
        {"edit": "["},
        {"edit": "[" * 9000},
        {"edit": json.dumps([edge(float("nan"))])},
        {"edit": '[{"what": "name", "to": "\\ud800"}]'},
        {"rule": "__proto__"},
        {"based_on": "0" * 16},
    ):
        assert line.http.get("/api/recipe/preview", params=query).status_code == 400, query
    assert line.http.post("/api/recipes/choose", json={"id": "../station"}).status_code == 409
    assert in_force(line) == first
