"""A simulated line that stands in real time, for the commands of another terminal to work on."""

import contextlib
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2

from sorter.config.station_reader import read_station
from sorter.core.errors import BadInputError
from sorter.simulator.hands import Hands
from sorter.simulator.practice_files import compared, misplaced, require_free, write_files
from sorter.simulator.scenario import Scenario
from sorter.simulator.stand import SHORT_PATHS, Stand

LOOK_EVERY_S = 0.05

Say = Callable[[str], None]
Typed = Callable[[float], str | None]  # the next line, if one comes in so many seconds


def practise(scenario: Scenario, out: Path, misplace: bool, say: Say, typed: Typed) -> None:
    """Until `quit`, the end of standard input, or a signal."""
    setup = scenario.setup
    require_free(out, setup)
    cv2.setNumThreads(0)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    stand = Stand(scenario)
    hands = Hands(stand.world)
    with (
        tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as folder,
        stand.running(Path(folder)) as wired,
    ):
        path = write_files(out, setup, misplaced(wired, scenario.seed) if misplace else wired)
        with contextlib.suppress(KeyboardInterrupt, EOFError):
            say(f"wrote {path}")
            say(
                f"The line stands, with its belt at {setup.station.belt.speed_m_s:g} m/s. "
                "Use that file in another terminal. Here, type `help`."
            )
            _attend(stand, hands, say, typed)
    if misplace:
        say("\n".join(compared(setup.station, read_station(path))))


def _attend(stand: Stand, hands: Hands, say: Say, typed: Typed) -> None:
    while (text := typed(LOOK_EVERY_S) or "").strip().lower() != "quit":
        stand.keep_up()
        with stand.lock:
            try:
                reply = hands.act(time.monotonic_ns(), text)
            except BadInputError as error:
                reply = f"error: {error.mistakes[0]}"
            sights = hands.look()
        for line in filter(None, (*sights, reply)):
            say(line)
