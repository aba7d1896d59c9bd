import pytest
from playwright.sync_api import expect

from sorter.daemon.asking import request
from sorter.records.schema import FILE_NAME, reading
from tests.screen.rig import assert_fits, small_plums, visit, wait

OVERFLOW = [('exit = "bin-1"', 'exit = "bin-1", overflow = "bin-3"')]


@pytest.fixture(scope="module")
def overflowing(shared_line, tmp_path_factory):
    small_plums(folder := tmp_path_factory.mktemp("overflow"), recipe=OVERFLOW)
    request(shared_line.state, "recipe", 120, file=str(folder / "recipe.toml"), by="engineer-1")
    yield
    request(shared_line.state, "rollback", 120, by="engineer-1")


def overflowed(line):
    query = "SELECT grade, exit FROM items WHERE reason = 'overflow'"
    with reading(line.state / FILE_NAME) as database:
        return [*map(tuple, database.execute(query))]


def bin_alarms(line):
    return [each["alarm"] for each in line.status()["alarms"] if each["subject"] == "bin-1"]


def test_full_bin_is_shown_and_the_line_sorts_on_into_its_overflow(overflowing, line, page):
    visit(page, "line")
    tile, before = page.locator('.exit[data-exit="bin-1"]'), len(overflowed(line))
    line.world.bins.fill("bin-1")
    try:
        expect(tile).to_contain_text("FULL")
        fed = line.world.feeder.fed
        expect(page.locator(".item", has_text="Its bin was full").first).to_be_visible()
        wait(lambda: len(overflowed(line)) > before and line.world.feeder.fed > fed + 5)
        assert set(overflowed(line)) == {("first", "bin-3")}
        assert bin_alarms(line) == ["bin_overflowing"]
        assert_fits(page)
    finally:
        line.world.bins.empty("bin-1")
        wait(lambda: not bin_alarms(line))
    expect(tile).not_to_contain_text("FULL")
