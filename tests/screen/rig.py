"""A real daemon on a simulated line that goes on until it is told, with its screen."""

import contextlib
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from playwright.sync_api import expect, sync_playwright

from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.scenario import prepare
from sorter.simulator.screen_process import screen_process
from tests.lines import edited

SIZES = {"1024x768": (1024, 768), "1920x1080": (1920, 1080)}
PATIENCE_S = 30
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"


def wait(condition, within_s=PATIENCE_S):
    """Gives the condition's first true value."""
    end = time.monotonic() + within_s
    while not (value := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.05)
    return value


def small_plums(folder, station=(), recipe=()):
    """The plum line, with a camera and a belt that cost a test little time."""
    smaller = [
        ("width_px = 2592", "width_px = 648"),
        ("height_px = 2048", "height_px = 512"),
        ("mm_per_px = 0.05", "mm_per_px = 0.2"),
        ("[[cameras]]", '[plant]\nbin_switches = ["bin-1", "bin-2"]\n\n[[cameras]]'),
        ('cpu = "224XP"', 'cpu = "226"'),
    ]
    return edited(folder, "plums", [*smaller, *station], recipe)


class Rig:
    def __init__(self, run, address, pid):
        self.run, self.world, self.state, self.status = run, run.world, run.state, run.status
        self.address, self.screen_pid = address, pid
        self.http = httpx.Client(base_url=address, timeout=PATIENCE_S, trust_env=False)


@contextlib.contextmanager
def running(config, state, **options):
    """Fails at the end if the referee finds an item missorted or unrecorded."""
    run = RealtimeRun(prepare(config, items=10**6, state=state, **options), state)
    with ThreadPoolExecutor(1) as pool:
        sorting = pool.submit(run.run)
        try:
            wait(lambda: sorting.done() or (run.folder / "log").exists(), 60)
            assert not sorting.done(), sorting.result()
            with screen_process(run.folder, state) as screen:
                wait(lambda: sorting.done() or run.world.feeder.fed, 60)
                assert not sorting.done(), sorting.result()
                rig = Rig(run, screen.wait(), screen.pid)
                with contextlib.closing(rig.http):
                    yield rig
        finally:
            run.finish()
        rig.result = sorting.result()
    assert not (rig.result["missorted"] or rig.result["unaccounted"]), rig.result


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "the screen's tests need Chromium: apt install chromium"
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET.split())
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def opened(browser, address, size=(1024, 768), locale="en"):
    """A touch panel. Fails on any console error that the test has not taken from `page.errors`."""
    viewport = dict(zip(("width", "height"), size, strict=True))
    context = browser.new_context(
        viewport=viewport, has_touch=True, locale=locale, base_url=address
    )
    with contextlib.closing(context):
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE_S)
        page.errors = errors = []
        page.on("console", lambda said: errors.append(said.text) if said.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
        assert errors == []


def visit(page, name):
    page.goto(f"/#{name}")
    expect(page.locator(f"body:not(.lost) .page-{name}")).to_be_visible()


def refused(page, status):
    """Chromium logs each refused request as an error."""
    found = [each for each in page.errors if f"status of {status}" in each]
    assert found, page.errors
    page.errors[:] = [each for each in page.errors if each not in found]


def assert_fits(page):
    """Nothing sticks out sideways, and each control is large enough for a finger."""
    small = """[...document.querySelectorAll("button, a, select, input")].filter((each) => {
        const box = each.getBoundingClientRect();
        return box.width && Math.min(box.width, box.height) < 44;
    }).map((each) => each.outerHTML.slice(0, 200))"""
    wide = """[...document.querySelectorAll("body, .top, .page, dialog")]
        .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.className)"""
    assert page.evaluate(small) == []
    assert page.evaluate(wide) == []
