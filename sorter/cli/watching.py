"""Looks at a line's status, once or for as long as someone watches."""

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sorter.cli.status_text import one_line, picture
from sorter.core.errors import BadInputError, UnansweredError
from sorter.core.modes import Mode
from sorter.daemon.asking import request

EVERY_S = 1.0
ANSWER_WITHIN_S = 5.0


class Seen(NamedTuple):
    status: dict[str, Any]
    layout: dict[str, Any]

    @property
    def well(self) -> bool:
        """A line whose PLC or device is missing from the first never gets as far as a fault."""
        if self.status["mode"] in (Mode.STARTING, Mode.WARMING_UP):
            return not self.status["alarms"]
        return self.status["mode"] not in (None, Mode.FAULT)


def unheard(why: str) -> Seen:
    return Seen({"mode": None, "error": why}, {})


def look(state: Path, within_s: float = ANSWER_WITHIN_S) -> Seen:
    try:
        layout = request(state, "layout", within_s)
        return Seen(request(state, "status", within_s), layout)
    except UnansweredError:
        return unheard(f"{state}: the daemon does not answer")
    except BadInputError as error:  # none is running, or it has too many clients
        return unheard(str(error))
    except OSError as error:
        raise BadInputError(f"{state}: cannot ask there: {error.strerror or error}") from None


def keep_watch(state: Path, as_json: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the terminal is put back
    redraws = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not as_json
    try:
        with _redrawn() if redraws else _printed(as_json) as show:
            while True:
                began = time.monotonic()
                show(look(state, EVERY_S))
                time.sleep(max(began + EVERY_S - time.monotonic(), 0))
    except KeyboardInterrupt:
        pass
    except BrokenPipeError:  # what is left unwritten would fail again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _printed(as_json: bool) -> Iterator[Callable[[Seen], None]]:
    def show(seen: Seen) -> None:
        now = datetime.now(UTC)
        if as_json:
            text = json.dumps({"time": now.isoformat(timespec="milliseconds"), **seen.status})
        else:
            text = f"{now.astimezone():%F %T}  {one_line(seen.status)}"
        print(text, flush=True)

    yield show


@contextlib.contextmanager
def _redrawn() -> Iterator[Callable[[Seen], None]]:
    """On the terminal's other screen, so that no old figure is left behind."""
    from rich.console import Console
    from rich.text import Text

    with Console(force_terminal=True).screen() as screen:

        def show(seen: Seen) -> None:
            head, *rest = picture(*seen)
            heading = Text(head, "bold" if seen.well else "bold red")
            clock = Text(f"{datetime.now():%T}  ", "dim")
            screen.update(Text.assemble(clock, heading, "\n", "\n".join(rest)))

        yield show
