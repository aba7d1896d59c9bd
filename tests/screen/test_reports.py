import json
import time

from playwright.sync_api import expect

from tests.screen.rig import assert_fits, visit, wait


def touch(within, name):
    within.get_by_role("button", name=name, exact=True).tap()


def test_operator_finds_a_lot_and_downloads_its_report(line, page):
    name = f'--x <img src=x onerror=alert(1)> "青梅" {time.time_ns()}'
    line.http.post("/api/lot/start", json={"name": name}).raise_for_status()
    wait(lambda: line.status()["lot_counts"]["items"])
    line.http.post("/api/lot/end", json={}).raise_for_status()
    visit(page, "reports")
    page.get_by_label("Find by name").fill(name[4:])
    expect(page.locator(".choices .entry")).to_have_count(1)
    expect(page.locator(".sheet h2")).to_have_text(name)
    assert int(page.locator(".headline b").first.inner_text()) > 0
    assert_fits(page)
    with page.expect_download() as saving:
        page.get_by_role("button", name="Data file").tap()
    assert saving.value.suggested_filename.startswith("lot---x_img_src_x")
    assert json.loads(saving.value.path().read_bytes())["title"] == f"lot {name}"

    touch(page, "Shift")
    expect(page.locator(".sheet h2")).to_contain_text("shift")
    expect(page.locator(".exit-row")).not_to_have_count(0)
    touch(page, "Item")
    for key in "1", "Show":
        touch(page, key)
    expect(page.locator(".sheet .item-detail .verdict")).to_be_visible()
    assert_fits(page)
    for key in *"00000000", "Show":
        touch(page, key)
    expect(page.locator(".sheet")).to_contain_text("No item of that number")
