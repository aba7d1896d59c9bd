import os
import signal

from playwright.sync_api import expect

from sorter.core.alarms import ALARMS, Alarm
from sorter.records import journal
from sorter.records.entries import Change
from tests.screen.rig import assert_fits, visit, wait

HOSTILE = "<img src=x onerror=alert(1)> {name} 青梅"


def touch(within, name):
    within.get_by_role("button", name=name, exact=True).tap()


def test_operator_reads_and_acknowledges_alarms_and_finds_them_in_the_history(line, page):
    visit(page, "alarms")
    full, passed = (page.locator(f".alarm[data-alarm={a}]") for a in ("bin_full", "recorder_down"))
    line.world.bins.fill("bin-1")
    try:
        for text in "A bin is full · bin-1", "Empty or change the bin", "The feeder is stopped":
            expect(full).to_contain_text(text)
        touch(full, "Details")
        expect(page.locator("dialog")).to_contain_text(ALARMS[Alarm.BIN_FULL].remedy)
        touch(page, "Dismiss")
        earlier = {"alarm": "bin_full", "subject": "bin-1", "since_ns": 1}
        answer = line.http.post("/api/alarms/acknowledge", json={"alarms": [earlier]}).json()
        assert "come again" in answer["left"][0]["why"]
        touch(full, "Acknowledge")
        expect(full).to_contain_text("Acknowledged by the panel")
        os.kill(line.status()["processes"]["recorder"], signal.SIGKILL)
        expect(passed).to_contain_text("Over since")
        assert_fits(page)
    finally:
        line.world.bins.empty("bin-1")
    expect(full).to_have_count(0)
    expect(passed.get_by_role("button", name="Acknowledge")).to_be_enabled()
    passed.scroll_into_view_if_needed()
    touch(page, "Acknowledge all on show")
    expect(passed).to_have_count(0)

    def journalled():
        rows = line.http.get("/api/alarms/history").json()["alarms"]
        return next((r["acknowledged_by"] for r in rows if r["alarm"] == "recorder_down"), None)

    wait(journalled)
    touch(page, "History")
    row = page.locator(".entry[data-alarm=bin_full]").first
    expect(row).to_contain_text("Over at")
    expect(row).to_contain_text("the panel")
    assert_fits(page)

    notes = Change(HOSTILE, "lot-start", "0", {"name": HOSTILE}), Change("a", "__proto__", HOSTILE)
    journal.note(line.state / "journal.sqlite", *notes)
    touch(page, "Changes")
    for text in f"Started lot {HOSTILE}", f"Another change: __proto__ {HOSTILE}":
        expect(page.locator(".changes")).to_contain_text(text)
    expect(page.locator(".changes")).to_contain_text("Acknowledged: A bin is full · bin-1")
    assert_fits(page)

    # The recorder's death also costs some of the trace, whose alarm would greet the next test.
    wait(lambda: all(each["alarm"] != "trace_lost" for each in line.status()["alarms"]))
    line.http.post("/api/alarms/acknowledge", json={"alarms": [{"alarm": "trace_lost"}]})


def test_acknowledging_all_leaves_alarms_that_are_out_of_sight_or_have_just_come(line, page):
    """The page is given a stand-in for the line's feed, and its request is not passed on."""
    page.route_web_socket("**/api/live", lambda socket: None)
    asked = []
    page.route(
        "**/api/alarms/acknowledge",
        lambda route: (
            asked.extend(route.request.post_data_json["alarms"]),
            route.fulfill(json={"left": []}),
        ),
    )
    page.goto("/#alarms")
    expect(page.locator(".calm")).to_contain_text("not known")
    page.evaluate(
        """async (status) => {
            const { live } = await import("/static/live.js");
            const alarm = (n) =>
                ({ alarm: "bin_full", subject: `${n}`, stops_feeder: true, since_ns: n });
            const alarms = Array.from({ length: 15 }, (_, n) => alarm(n + 1));
            const tell = () => {
                live.status = { ...status, alarms, cleared_alarms: [] };
                live.dispatchEvent(new Event("status"));
            };
            tell();
            await new Promise((resume) => setTimeout(resume, 750));
            alarms.push(alarm(16));
            tell();
            document.querySelector(".all button").click();
        }""",
        line.status(),
    )
    wait(lambda: page.wait_for_timeout(20) or asked)
    subjects = [int(each["subject"]) for each in asked]
    assert subjects == [*range(15, 15 - len(subjects), -1)] and len(subjects) < 8
