"""The demo's view in a terminal: the belt, the counts for each exit and the latency."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from sorter.daemon.setup import Setup
from sorter.simulator.realtime import RealtimeRun, Watcher
from sorter.simulator.visit import ENDLESS, Visit
from sorter.simulator.world import World

COLOURS = ("white", "green", "cyan", "yellow", "red", "magenta", "blue")
MARGIN = 8
BAR = 30
PLAIN_EVERY_S = 2.0


@contextlib.contextmanager
def live_view(visit: Visit) -> Iterator[Watcher]:
    console = Console(stderr=True, highlight=False, markup=False)
    if not console.is_terminal:
        yield _plain(console, visit.scenario.setup)
        return
    picture: list[Group | Text] = [Text("starting the daemon...")]
    with Live(picture[0], console=console, auto_refresh=False) as live:
        live.refresh()

        def watch(run: RealtimeRun) -> None:
            picture[:] = _picture(run, visit.scenario.setup, console.width), Text()
            visit.say(visit.news)

        visit.say = lambda news: live.update(Group(*picture, Text(news, "bold")), refresh=True)
        yield watch


def _plain(console: Console, setup: Setup) -> Watcher:
    """Where the cursor cannot be moved: the same picture, now and then."""
    due = 0.0

    def watch(run: RealtimeRun) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + PLAIN_EVERY_S
            console.print(_picture(run, setup, console.width), "")

    return watch


def _picture(run: RealtimeRun, setup: Setup, width: int) -> Group:
    status, world = run.status(), run.world
    columns = max(min(width, 140) - MARGIN - 1, 20)
    fed = f"fed {world.feeder.fed}" + f" of {world.items}" * (
        world.feeder.fed <= world.items < ENDLESS
    )
    title = Text.assemble(
        (f"{status['line']}  ", "bold"),
        f"{status['mode']}   {status['speed_m_s']:.2f} m/s   {fed}",
        ("   simulated line, rendered items", "dim"),
    )
    with run.lock:
        lanes = [_lane(world, lane, columns) for lane in range(setup.line.lanes)]
    return Group(title, *_ruler(setup, world, columns), *lanes, Text(), _counts(setup, status))


def _ruler(setup: Setup, world: World, columns: int) -> list[Text]:
    line = setup.line
    places = [(0.0, "eye", "v"), (line.commit_mm, "commit", "v")]
    places += [(station.offset_mm, station.name, "v") for station in line.stations]
    places += [(jet.offset_mm, "", f"{n:X}") for n, jet in enumerate(line.jets, 1)]
    names, marks = Text(no_wrap=True, style="dim"), Text(no_wrap=True)
    for offset, name, mark in sorted(places):
        column = MARGIN + int(offset / world.end_mm * columns)
        if name:
            names.append(" " * (column - names.cell_len) + name + " ")
        style = "dim" if name else f"bold {_colour(int(mark, 16))}"
        marks.append(" " * (column - marks.cell_len) + mark, style)
    return [names, marks]


def _lane(world: World, lane: int, columns: int) -> Text:
    """An item is `o` until the PLC holds its verdict, then the number of its jet."""
    travel = world.motion.at(world.now)
    cells = [(".", "dim")] * columns
    for body in world.between(lane, travel - world.end_mm, travel):
        column = int((travel - (body.lead + body.trail) / 2) / world.end_mm * columns)
        if body.blown_by is None and 0 <= column < columns:
            bound = body.tag and world.cabinet.bound_for(lane, body.tag[1])
            cells[column] = (
                (f"{bound:X}", f"bold reverse {_colour(bound)}") if bound else ("o", "bold")
            )
    return Text.assemble(f"lane {lane + 1:<{MARGIN - 5}}", *cells, no_wrap=True)


def _counts(setup: Setup, status: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    most = max([1, *status["exits"].values()])
    for number, name in enumerate(setup.line.exit_names):
        count = status["exits"].get(name, 0)
        label = f"{number:X} {name}" if number else f"  {name}"
        bar = Text("#" * round(BAR * count / most), _colour(number))
        table.add_row(Text(label, _colour(number)), f"{count:5}", bar)
    for name, marks in status["latency_ms"].items():
        latency = f"ms latency (recent median; p99 {marks['p99']:.2f})"
        table.add_row(Text(f"  {name}"), f"{marks['p50']:5.2f}", latency)
    return table


def _colour(exit_: int) -> str:
    return COLOURS[exit_ and 1 + (exit_ - 1) % (len(COLOURS) - 1)]
