import os
import re
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from playwright.sync_api import expect

from sorter.core.errors import BadInputError
from sorter.daemon.asking import borrow, request
from sorter.records.queries import changes, item_row
from sorter.records.schema import reading
from sorter.screen.users import Right, changing_users, new_user
from tests.screen.rig import assert_fits, opened, refused, visit, wait

HOSTILE = "<img src=x onerror=alert(1)> {name} 梅"
BELT = "async () => [...(await import('/static/items.js')).onBelt.values()]"
COUNT_LOSSES = """async () => {
    const { live } = await import("/static/live.js");
    window.losses = 0;
    live.addEventListener("status", () => (window.losses += live.why === "connecting" && !live.status));
}"""  # noqa: E501
COLOURS = """() => {
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const found = new Set();
    for (let at = 0; at < data.length; at += 4) found.add(data.slice(at, at + 4).join(", "));
    return [...found];
}"""


def noted(line, kind):
    with reading(line.state / "journal.sqlite") as database:
        return [change for _, change in changes(database, "WHERE kind = ?", (kind,))]


def recorded(line, item):
    with reading(line.state / "journal.sqlite") as database:
        found = database.execute("SELECT 1 FROM items WHERE item = ?", (item,)).fetchone()
        return found and item_row(database, item).record


def tap(page, name, within="body"):
    page.locator(within).last.get_by_role("button", name=name, exact=True).tap()


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_line_shows_each_item_with_the_verdict_that_the_journal_gets(page, line):
    visit(page, "line")
    expect(page.locator(".state")).to_contain_text("Sorting")
    for figure in "#items", "#rate", "#spare", "#speed":
        expect(page.locator(f"{figure} b")).to_have_text(re.compile(r"[1-9]"))
    expect(page.locator("#speed b")).to_have_text(re.compile(r"1\.(4[5-9]|5)"))
    decided = wait(lambda: [each for each in page.evaluate(BELT) if each.get("decided")])
    expect(page.locator(".item img").first).to_be_visible()
    tap(page, "Hold")
    card = page.locator(".item:has(img):has(polyline)").first
    item, words = int(card.get_attribute("data-item")), card.inner_text()
    mark = card.locator(".mark").evaluate("(mark) => getComputedStyle(mark).backgroundColor")
    wait(lambda: f"{mark[4:-1]}, 255" in page.evaluate(COLOURS))
    assert_fits(page)
    card.tap()
    record = wait(lambda: recorded(line, item))
    expect(page.locator("dialog")).to_contain_text(f"Item {item}")
    expect(page.locator("dialog")).to_contain_text(record.grade)
    assert record.outputs["defects"].label in words and record.spare_ms > 0
    assert_fits(page)
    for each in decided:
        assert wait(lambda each=each: recorded(line, each["item"])).ordered == each["exit"]


def test_operator_runs_a_lot_and_the_page_never_shows_a_lost_line_as_live(page, line):
    name = f"{HOSTILE} {page.viewport_size['width']}"
    visit(page, "line")
    page.locator("#lot").tap()
    page.get_by_label("Lot name").fill(name)
    page.get_by_label("Supplier").fill("=1+1")
    tap(page, "Start lot")
    expect(page.locator("#lot b")).to_have_text(name)
    expect(page.locator("#items")).to_contain_text(re.compile(r"Items in this lot[1-9]"))
    stop = page.locator(".stop").bounding_box()
    page.locator("#lot").tap()  # Stop must work through a dialog
    page.touchscreen.tap(stop["x"] + 20, stop["y"] + 20)
    expect(page.locator(".state")).to_contain_text("Stopped")
    tap(page, "Dismiss")
    wait(lambda: not (line.world.permit or line.status()["in_flight"]))
    counts = line.status()["lot_counts"]
    for exit_, count in counts["exits"].items():
        expect(page.locator(f'[data-exit="{exit_}"] .count b')).to_have_text(str(count))
    assert_fits(page)

    control = psutil.Process(line.status()["processes"]["journal"]).ppid()
    for pid, words in (control, "program is not answering"), (line.screen_pid, "cannot reach"):
        with frozen(pid):
            expect(page.locator(".banner")).to_contain_text(words)
            expect(page.locator(".state")).to_contain_text("No contact")
            shown = page.locator(".top, main").all_inner_texts()
            assert not re.search(r"\d", re.sub(r"\d\n+bin-\d", "", "".join(shown))), shown
            expect(page.locator("canvas")).to_be_hidden()
        expect(page.locator("#items b")).to_have_text(str(counts["items"]))
        expect(page.locator("#items b")).to_be_visible()

    page.locator("#lot").tap()
    tap(page, "End lot")
    expect(page.locator("#lot b")).to_have_text("None open")
    page.locator("#lot").tap()
    page.get_by_label("Lot name").fill(name)
    page.keyboard.press("Enter")
    tap(page, "More of the lot")
    refused(page, 400)
    expect(page.locator("#lot b")).to_have_text(name)
    page.locator("#lot").tap()
    expect(page.locator("dialog")).to_contain_text("End lot")
    line.http.post("/api/lot/start", json={}).raise_for_status()
    expect(page.locator("dialog")).to_have_count(0)  # or it would end that one
    tap(page, "Other modes")
    tap(page, "Clean")
    expect(page.locator(".state")).to_contain_text("Cleaning")
    tap(page, "Start")
    wait(lambda: line.world.permit)
    wait(lambda: [each.subject for each in noted(line, "wish")][-3:] == ["stop", "clean", "start"])
    started = noted(line, "lot-start")[-3]
    assert started.who.startswith("panel (") and started.detail["name"] == name


def test_panel_asks_for_a_password_before_a_change_and_speaks_chinese(page, line):
    visit(page, "line")
    tap(page, "中文")
    expect(page.locator(".state")).to_contain_text("分选")
    with changing_users(line.state) as users:  # of which the page has yet to learn
        users["操作员-1"] = new_user(Right.OPERATE, "password-1")
    try:
        tap(page, "停止")
        page.get_by_label("用户名").fill("操作员-1")
        page.get_by_label("密码").fill("wrong")
        tap(page, "登录", "dialog")
        expect(page.locator(".refusal")).to_have_text("用户名或密码错误。")
        refused(page, 401)
        assert line.status()["wish"] == "start"
        assert_fits(page)
        page.evaluate(COUNT_LOSSES)
        page.get_by_label("密码").fill("password-1")
        tap(page, "登录", "dialog")
        expect(page.locator(".state")).to_contain_text("已停止")
        wait(lambda: noted(line, "wish")[-1].who.startswith("操作员-1 ("))
        tap(page, "操作员-1")
        tap(page, "退出登录", "dialog")
        expect(page.locator("body")).to_have_attribute("data-right", "view")
        assert page.evaluate("losses") == 0
    finally:
        (line.state / "users.json").unlink()


ATTEMPTS = """async (screen) => {
    const outcome = (element) => new Promise((done) => {
        element.onload = element.onmessage = element.onopen = () => done("read");
        element.onerror = () => done("refused");
    });
    const added = (tag, path) =>
        outcome(document.body.appendChild(Object.assign(document.createElement(tag), {src: screen + path})));
    const body = '{"wish": "stop"}';
    await fetch(screen + "api/mode", {method: "POST", mode: "no-cors", body: new Blob([body])}).catch(() => {});
    await fetch(screen + "api/lot/end", {method: "POST", mode: "no-cors"}).catch(() => {});
    await added("iframe", "");
    const asJson = {method: "POST", headers: {"content-type": "application/json"}, body};
    return Promise.all([
        ...[["api/status"], ["api/mode", asJson]].map(([path, how]) =>
            fetch(screen + path, how).then(() => "read", () => "refused")),
        outcome(new WebSocket(screen.replace("http", "ws") + "api/live")),
        added("img", "static/icon.svg"),
        added("script", "api/status"),
    ]);
}"""  # noqa: E501


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<body>")


def test_another_site_in_the_same_browser_can_neither_read_nor_change(browser, line):
    line.http.post("/api/lot/start", json={}).raise_for_status()
    with HTTPServer(("127.0.0.1", 0), OtherSite) as other, opened(browser, line.address) as page:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        visit(page, "line")
        expect(page.locator("body")).to_have_attribute("data-right", "engineer")
        visitor = page.context.new_page()
        for host in "127.0.0.1", "localhost":
            visitor.goto(f"http://{host}:{other.server_port}/")
            assert visitor.evaluate(ATTEMPTS, line.address) == ["refused"] * 5
            assert visitor.frames[1].locator(".top").count() == 0
        visitor.close()
        other.shutdown()
    assert line.status()["wish"] == "start" and line.status()["lot"]


def test_card_names_a_rule_of_size_or_colour_that_decided(browser, line):
    card = """async (rule) => {
        const outputs = { a: { value: 1 }, b: { value: 2 }, c: { value: 3 } };
        const { itemCard } = await import("/static/verdicts.js");
        return itemCard({ exit: "bin-1", rule, outputs }).querySelector(".deciding").textContent;
    }"""
    with opened(browser, line.address) as page:
        visit(page, "line")
        assert [page.evaluate(card, rule) for rule in ("size", "c")] == ["Rulesize", "c3.00"]


def test_page_that_could_not_start_does_so_by_itself_later(browser, line):
    with opened(browser, line.address) as page:
        (line.state / "users.json").write_text("{")
        try:
            page.goto("/")
            expect(page.get_by_role("alert")).to_contain_text("users.json")
            assert str(line.state) not in page.get_by_role("alert").inner_text()
        finally:
            (line.state / "users.json").unlink()
        expect(page.locator("body:not(.lost) .page-line")).to_be_visible()
        refused(page, 400)


def test_start_is_refused_when_heard_late_or_from_afar_during_cleaning(line):
    assert request(line.state, "clean")["wish"] == "clean"
    for given, why in ({"before_ns": 1}, "too late"), ({"remote": True}, "being cleaned"):
        with pytest.raises(BadInputError, match=why):
            request(line.state, "start", **given)
    assert request(line.state, "stop", remote=True)["wish"] == "clean"
    assert request(line.state, "start")["wish"] == "start"


def test_slots_are_lent_for_reading_alone(line):
    descriptor = borrow(line.state / "control.sock", "camera")
    try:
        assert any(os.pread(descriptor, 8, 0))
        with pytest.raises(OSError, match="Bad file descriptor"):
            os.pwrite(descriptor, b"x", 100)
    finally:
        os.close(descriptor)
