"""Feeds a recording to the real daemon, in the place of its link, devices and gauges."""

import asyncio
import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError, mistake
from sorter.daemon.control import Daemon
from sorter.daemon.state import State
from sorter.records.schema import reading
from sorter.simulator.playback.player import Player
from sorter.simulator.playback.programme import Programme, Wishes
from sorter.simulator.playback.session import Session
from sorter.simulator.replay.cursor import NONSENSE, Start
from sorter.simulator.replay.reading import Stretch, read_stretches
from sorter.simulator.replay.sources import files_of
from sorter.simulator.stand import SHORT_PATHS
from sorter.simulator.state_folder import require_no_real_line

SLOWEST, FASTEST = 0.01, 10_000

logging.getLogger("sorter").addHandler(logging.NullHandler())  # the report names the alarms


def play(
    trace: Path,
    config: str | None,
    models: Sequence[Path],
    speed: float,
    state: Path | None,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """The daemon runs in this process, so call it from the main thread."""
    if not SLOWEST <= speed <= FASTEST:
        allowed = f"must be {SLOWEST} to {FASTEST}"
        raise BadInputError(mistake("simulate", "--speed", speed, allowed))
    if state:
        require_no_real_line(state)
    files = files_of([trace])
    start = _first_start(trace, files)
    with tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as folder:
        wishes = Wishes(files, config, models, Path(folder), state or Path(folder), say)
        try:
            return {"trace": str(trace), **_run(start, wishes, speed)}
        except NONSENSE as error:
            raise BadInputError(f"{trace}: it holds what no line can give: {error!r}") from error


def _first_start(trace: Path, files: Sequence[Path]) -> Start:
    for part in read_stretches(files, events=False, readings=False):
        if isinstance(part, Stretch):
            return part.start
    raise BadInputError(f"{trace}: it ends before its first checkpoint, so nothing can be played")


def _run(start: Start, wishes: Wishes, speed: float) -> dict[str, Any]:
    programme, session = Programme(start, wishes), Session(wishes.traces, start.opening.line)
    setup, state = programme.setup, State(wishes.state)
    with state.lock:
        player = Player(programme, speed, session.script)
        daemon = Daemon(setup, state, player)
        wishes.say(f"Playing at {speed:g}x. Other commands reach it with --state {wishes.state}")
        asyncio.run(daemon.run())
    with reading(state.journal) as database:
        query = "SELECT count(*) FROM items WHERE item > ?"
        (stored,) = database.execute(query, (state.last_item,)).fetchone()
    player.ledger.counts["lost_records"] = player.ledger.counts["items"] - stored
    return {
        "line": setup.station.name,
        "recipe": setup.plan.name,
        "time": "real",
        "speed": speed,
        "missing_models": sorted(programme.missing.values()),
        **session.report(player),
    }
