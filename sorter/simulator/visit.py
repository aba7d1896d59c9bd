"""A real-time run with its screen on: it goes on for as long as somebody looks."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from sorter.core.modes import Wish
from sorter.core.units import MS, SECOND
from sorter.simulator.offered_recipes import offer_recipes
from sorter.simulator.scenario import Scenario
from sorter.simulator.screen_process import ScreenProcess, screen_process
from sorter.simulator.world import World

PORT = 8490
ENDLESS = sys.maxsize  # items
LINGER_S = 6.0  # after the last page has closed, so that a reload ends nothing
DRAWN_AHEAD_NS = 60 * MS
RECENT = 64  # items of a lane
COVERS = {"dark": "shutter", "white": "tile"}


def is_held(status: dict[str, Any]) -> bool:
    """By its operator, for however long they like."""
    return status["wish"] in (Wish.STOP, Wish.CLEAN)


def serving(visit: "Visit | None", folder: Path, state: Path) -> AbstractContextManager[None]:
    return visit.serving(folder, state) if visit else nullcontext()


class Visit:
    def __init__(self, scenario: Scenario, endless: bool, say: Callable[[str], None]) -> None:
        """An `endless` one waits for `end`, whether or not a page is open."""
        setup = scenario.setup
        plain = setup.station.screen.model_copy(update={"certificate": None, "key": None})
        station = setup.station.model_copy(update={"screen": plain})
        self.scenario = replace(scenario, setup=replace(setup, station=station))
        self.items = ENDLESS if endless else scenario.items  # to be fed, as things stand
        self.begun = self.ending = False
        self.seen_s: float | None = None  # when a page was last open
        self.news = ""
        self._endless, self.say = endless, say
        self._screen: ScreenProcess | None = None
        self._cover: str | None = None
        self._label: str | None = None  # of the teaching batch that is open

    @contextmanager
    def serving(self, folder: Path, state: Path) -> Iterator[None]:
        """`folder` has the daemon's station file."""
        offer_recipes(self.scenario, folder)
        # Never the real screen's, or a panel at the line could show this one and stop nothing.
        port = PORT + (self.scenario.setup.station.screen.port == PORT)
        with screen_process(folder, state, port) as self._screen:
            yield
        self.say("The screen has closed, and the referee is judging.")

    def end(self) -> None:
        """May be called by a signal's handler."""
        self.ending = True

    def look(self, held: bool) -> None:
        """Call this often."""
        screen = self._screen
        assert screen
        screen.look()
        now_s = time.monotonic()
        if screen.viewers:
            self.seen_s = now_s
        watched = self.seen_s is not None and now_s < self.seen_s + LINGER_S
        if screen.ended if self._endless else held and self.seen_s and not watched:
            self.end()
        self.items = ENDLESS if watched or self._endless else self.scenario.items
        if self.ending:
            self.items = 0
        if (news := self._news(screen, watched)) != self.news:
            self.news = news
            self.say(news)

    def lend_a_hand(self, world: World, status: dict[str, Any], clear: bool) -> None:
        """Covers a `clear` station for a visitor's reference, if the line has nothing to move."""
        cover = COVERS.get(status["reference_asked"])
        if not self._cover and cover and clear and not getattr(world.line.plant, cover):
            self._cover, world.feeder.switched_on = cover, False
            world.covers[cover].append((time.monotonic_ns(), True))
        elif self._cover and cover != self._cover:
            world.covers[self._cover].append((time.monotonic_ns(), False))
            time.sleep(world.line.plant.move_ms * MS / SECOND * (cover is None))
            self._cover, world.feeder.switched_on = None, True

    def feed_batch(self, world: World, status: dict[str, Any]) -> None:
        """Only items of the class that a visitor is collecting, as an operator would."""
        lot = status["lot"]
        label = lot["label"] if lot and lot["kind"] == "teach" else None
        if label != self._label and self.scenario.stock:
            # The first of the batch may be past the eye by now.
            line, now_ns = world.line, time.monotonic_ns()
            unseen_mm = min((s.offset_mm - s.extent_mm for s in line.stations), default=0.0)
            after_mm = world.motion.at(now_ns + DRAWN_AHEAD_NS) - unseen_mm
            recent = (b for lane in world.lanes for b in lane[-RECENT:] if b.lead > after_mm)
            coming = [body.number for body in recent] if self._label is None else []
            self.scenario.stock.feed_only(label, min(coming, default=world.feeder.fed))
            self._label = label

    @property
    def covering(self) -> bool:
        return bool(self._cover)

    def _news(self, screen: ScreenProcess, watched: bool) -> str:
        if screen.ended:
            return "The screen has ended."
        if self.ending:
            return "Ending, once the last item is out. Ctrl-C gives up the report."
        if not screen.address:
            return ""
        if self._endless:
            lasts = "The line runs until Ctrl-C."
        elif watched:
            lasts = "A page is open, so feeding goes on. Close it, or press Ctrl-C, to end."
        elif self.seen_s:
            lasts = "No page is open any more."
        else:
            lasts = "Open it now, and the line runs for as long as you look."
        return f"The operator's screen: {screen.address}\n{lasts}"
