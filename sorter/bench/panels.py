"""Browsers that stand in for a line's panels."""

import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from sorter.core.errors import BadInputError
from sorter.daemon.percentiles import percentiles

if TYPE_CHECKING:
    from playwright.sync_api import Browser

NICE = 10  # a real panel has a processor of its own
SIZES = (1920, 1080), (1024, 768), (1024, 768)
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
OPEN_WITHIN_MS = 60_000


def chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


class Panel:
    def __init__(self, browser: "Browser", width: int, height: int) -> None:
        self.name = f"{width}x{height}"
        self._page = browser.new_page(viewport={"width": width, "height": height}, has_touch=True)
        self._page.set_default_timeout(OPEN_WITHIN_MS)
        found = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        self._pid = next(each["id"] for each in found if each["type"] == "browser")
        self._group = os.getpgid(self._pid)  # its own, as playwright starts it
        assert self._group != os.getpgrp()
        os.setpriority(os.PRIO_PGRP, self._group, max(NICE, os.nice(0)))
        with suppress(OSError):  # where the kernel shares its time out by session first
            Path(f"/proc/{self._pid}/autogroup").write_text(str(NICE))

    def open(self, address: str) -> None:
        self._page.goto(address)
        self._page.wait_for_selector("body:not(.lost) .belt canvas")

    def family(self) -> list[psutil.Process]:
        browser = psutil.Process(self._pid)
        return [browser, *browser.children(recursive=True)]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        os.killpg(self._group, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self._group, signal.SIGCONT)

    @contextmanager
    def hung(self) -> Iterator[None]:
        """Its script alone, as by an endless loop that costs no core."""
        session = self._page.context.new_cdp_session(self._page)
        session.send("Debugger.enable")
        session.send("Debugger.pause")
        yield
        session.detach()

    def measure(self) -> None:
        self._page.evaluate(Path(__file__).with_name("panel.js").read_text(encoding="utf-8"))

    def lost_ms(self) -> list[float]:
        """Each time since 1970 at which it showed that it had no contact."""
        return list(self._page.evaluate("probe.lostMs"))

    @property
    def live(self) -> bool:
        """Not once its browser has crashed, which must not end a long run."""
        from playwright.sync_api import Error

        try:
            return not self._page.locator("body.lost").count()
        except Error:
            return False

    def figures(self, items: range) -> dict[str, Any]:
        probe = self._page.evaluate("probe")
        waits = [ms for item, ms in probe["waitsMs"].items() if int(item) in items]
        return {
            "items": len(items),
            "never_drawn": len(items) - len(waits),
            "verdict_to_frame_ms": percentiles(waits),
            "frames": len(probe["intervalsMs"]),
            "between_frames_ms": percentiles(probe["intervalsMs"]),
            "long_tasks": len(probe["longTasksMs"]),
            "longest_task_ms": max(probe["longTasksMs"], default=0),
            "lost_contact": len(probe["lostMs"]),
        }


@contextmanager
def panels(sizes: Sequence[tuple[int, int]]) -> Iterator[list[Panel]]:
    from playwright.sync_api import Error, sync_playwright

    try:
        with sync_playwright() as playwright, ExitStack() as stack:

            def launch() -> "Browser":
                started = playwright.chromium.launch(executable_path=chromium(), args=QUIET.split())
                return stack.enter_context(closing(started))

            yield [Panel(launch(), *size) for size in sizes]
    except Error as error:
        raise BadInputError(f"bench: a browser failed: {error.message}") from None
