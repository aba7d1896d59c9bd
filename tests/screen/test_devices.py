import os
import signal
import time

from playwright.sync_api import expect

from sorter.core.signals import Kind, Signal
from sorter.core.units import SECOND
from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.records.queries import changes
from sorter.records.schema import FILE_NAME, reading
from tests.screen.rig import assert_fits, visit, wait


def journalled(line, kind, since_ns):
    with reading(line.state / FILE_NAME) as database:
        clause = "WHERE kind = ? AND time_ns > ?"
        return [change for _, change in changes(database, clause, (kind, since_ns))]


def press(place, name):
    place.get_by_role("button", name=name, exact=True).tap()


def test_live_view_shows_a_frame_with_its_age_and_a_spectrum(page, line):
    visit(page, "devices")
    for part, health in {"link": "Connected", "models": "Working", "records": "saved"}.items():
        expect(page.locator(f"[data-part={part}]")).to_contain_text(health)
    page.locator("[data-device=camera]").tap()
    expect(page.locator(".view img")).to_have_js_property("naturalWidth", 324)
    expect(page.locator(".age")).to_contain_text("Last reading")
    expect(page.locator(".references")).to_be_hidden()
    page.locator("[data-device=nir]").tap()
    for chart in "Light across the belt", "Spectrum at the brightest place":
        expect(page.get_by_role("img", name=chart)).to_be_visible()
    expect(page.locator(".age")).to_have_text("Live")
    expect(page.locator("[data-shade=white]")).to_contain_text(" left")
    assert_fits(page)


def test_hung_device_shows_no_old_picture_and_its_restart_is_counted(page, line):
    visit(page, "devices")
    page.locator("[data-device=camera]").tap()
    expect(page.locator(".view img")).to_be_visible()
    before, now = line.status(), time.monotonic_ns()
    gone = line.world.troubles.spans["device camera"]  # for the referee
    gone.append((now, now + 90 * SECOND))
    os.kill(pid := before["processes"]["camera"], signal.SIGSTOP)
    expect(page.locator(".view")).to_contain_text("nothing to see")
    expect(page.locator(".age")).to_be_empty()
    restarts = before["devices"]["camera"]["restarts"] + 1
    expect(page.locator(".detail header")).to_contain_text(f"Restarts: {restarts}")
    expect(page.locator(".view img")).to_be_visible()
    assert line.status()["processes"]["camera"] != pid
    gone[-1] = now, time.monotonic_ns()
    wait(lambda: not any(each["subject"] == "camera" for each in line.status()["alarms"]))
    for each in line.status()["cleared_alarms"]:
        ask(line.state / SOCKET_NAME, "acknowledge", alarm=each["alarm"], subject=each["subject"])


def test_jets_are_tested_and_a_white_is_taken_by_hand_only_on_a_stopped_line(page, line):
    """Together, as each must wait for an empty belt."""
    since_ns, blown, tile = time.time_ns(), [], line.world.covers["tile"]
    for path, body in ("jets/test", {}), ("references", {"shade": "white"}):
        assert "Stop the line" in line.http.post(f"/api/{path}", json=body).json()["error"]
    visit(page, "devices")
    press(page, "Valves")
    expect(page.locator(".jet-test")).to_contain_text("Stop the line before")
    expect(page.get_by_role("button", name="Test all jets")).to_be_disabled()

    press(page, "Health and live view")
    page.locator("[data-device=nir]").tap()
    press(page.locator("[data-shade=white]"), "Take a new one")
    press(dialog := page.locator("dialog"), "Stop the line")
    expect(dialog.locator("[aria-current]")).to_contain_text("Lay the clean white tile")
    tile.append((time.monotonic_ns(), True))
    try:
        time.sleep(line.world.line.plant.move_ms / 1000)
        press(dialog, "It is in place: take it")
        expect(dialog.locator(".outcomes")).to_have_text("nir Taken.")
        assert_fits(page)
        assert not line.world.permit
    finally:
        tile.append((time.monotonic_ns(), False))
    press(dialog, "I have taken it away")
    press(dialog, "Close")
    wait(lambda: line.status()["devices"]["nir"]["references"]["white_s"] > since_ns / 1e9)

    line.world.air.heard = lambda valve, on_ns, bodies: blown.append((valve, bodies))
    try:
        press(page, "Valves")
        press(page, "Test all jets")
        expect(dialog).to_contain_text("Compressed air")
        press(dialog, "All clear: blow")
        (end,) = wait(lambda: journalled(line, "jets-tested", since_ns))
        expect(page.locator(".jet-test")).to_contain_text("the PLC opened 4 of 4")
    finally:
        line.world.air.heard = None
    assert blown == [(Signal(Kind.VALVE, 0, exit_), []) for exit_ in (1, 2, 3, 4)]
    assert (end.subject, end.detail) == ("done", {"opened": 4})
    expect(page.locator("[data-exit=bin-4]")).to_contain_text("Opened")

    busiest = max(line.http.get("/api/valves").json()["valves"], key=lambda each: each["cycles"])
    row = page.locator(f"[data-exit={busiest['exit']}]")
    expect(row.locator("[data-count=cycles]")).not_to_have_text("0")
    expect(row.locator("[data-count=unconfirmed]")).to_have_text("No eye")
    press(row, "New valve")
    press(dialog, "Yes, it is new")
    expect(row.locator("[data-count=cycles]")).to_have_text("0")
    assert journalled(line, "valve-replaced", since_ns)[0].detail["cycles"] >= busiest["cycles"]
    assert_fits(page)

    assert "no such jet" in line.http.post("/api/jets/test", json={"lane": 2}).json()["error"]
    line.http.post("/api/jets/test", json={}).raise_for_status()
    line.http.post("/api/mode", json={"wish": "clean"}).raise_for_status()
    jets = line.http.get("/api/jets").json()
    assert (jets["obstacle"], jets["test"]["ended"]) == ("not_stopped", "stopped")
