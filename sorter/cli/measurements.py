"""The demo's view of a station with no belt: each measurement as the daemon publishes it."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.text import Text

from sorter.cli.live import COLOURS
from sorter.cli.status_text import said
from sorter.config.toml_file import printable

MARKS = "#.o+x*=%@"
MOST_ROWS, MOST_COLUMNS = 16, 32


def bench_view() -> Callable[[dict[str, Any]], None]:
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    console.print("starting the daemon, with simulated devices and rendered specimens...")
    shown: dict[str, Any] = {"item": None, "problems": set()}

    def watch(status: dict[str, Any]) -> None:
        problems, latest = {*status["references"].values()} - {"ok"}, status["latest"]
        for problem in sorted(problems - shown["problems"]):
            console.print(f"{problem}, so the simulator takes one", style="dim")
        shown["problems"] = problems
        if latest and latest["item"] != shown["item"]:
            shown["item"] = latest["item"]
            console.print(*measurement_lines(latest), sep="\n")

    return watch


def measurement_lines(latest: dict[str, Any]) -> Iterator[Text]:
    outputs, when = latest["outputs"], datetime.fromisoformat(latest["time"]).astimezone()
    found = [
        f"{name} {said(output, latest['units'].get(name, ''))}" for name, output in outputs.items()
    ]
    found += [f"at {name} {value:.4g}" for name, value in latest["process"].items()]
    verdict = latest["grade"] or f"{latest['ordered']} ({latest['reason']})"
    yield Text.assemble(
        (f"{when:%H:%M:%S} {latest['item']:3}  ", "dim"),
        printable("  ".join(filter(None, [latest["source"], *found]))),
        (f"  -> {printable(verdict)}", "bold"),
    )
    for output in outputs.values():
        yield from _map(output.get("map", []), output.get("shares", {}))


def _map(tiles: list[list[int]], shares: dict[str, float]) -> Iterator[Text]:
    """A large one is thinned out. The key stands beside it."""
    step = max(-(-len(tiles) // MOST_ROWS), -(-len(tiles[0]) // MOST_COLUMNS)) if tiles else 1
    key = [Text.assemble("   ", _mark(n), f" {printable(name)}") for n, name in enumerate(shares)]
    rows = tiles[::step]
    for number, row in enumerate(rows):
        last = number + 1 if number + 1 < len(rows) else len(key)
        yield Text.assemble(" " * 14, *map(_mark, row[::step]), *key[number:last])


def _mark(number: int) -> Text:
    return Text(MARKS[number % len(MARKS)] * 2, COLOURS[(number + 1) % len(COLOURS)])
