"""Puts a release in force, and the one before back if a line does not come ready.

While the new one is on trial, the link FALLBACK names the old. Renaming that link decides the
trial at one stroke, so whenever the power fails, the next install.sh knows what to go back to.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from installer import host, lines, services
from installer.layout import CURRENT, FALLBACK, PREVIOUS, linked
from installer.running import FailedError, say

INTERRUPTIONS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def switch(new: Path, within_s: float) -> None:
    old = linked(CURRENT)
    lines.require_all_start(new, old)
    with _seen_through():
        units = services.running()
        try:
            if old:
                host.point(FALLBACK, old)
            host.point(CURRENT, new)
            host.place_files(new, old)
            if missing := services.restart(units, within_s):
                why = (f"{name} did not come ready:{services.log_of(name)}" for name in missing)
                raise FailedError("\n".join(why))
        except (FailedError, OSError) as error:
            outcome = _go_back(units, within_s) if linked(FALLBACK) else ""
            raise FailedError(f"{error}\n{outcome}".strip()) from None
        if old:
            host.rename(FALLBACK, PREVIOUS)
    for name in (name for name, unit in units.items() if not unit.ready):
        say(f"warning: {name} was not ready before, so it was not waited for")


def undo_unfinished(within_s: float) -> bool:
    if not linked(FALLBACK):
        return False
    say("The last change of release was cut off before its lines had come ready")
    with _seen_through():
        # They may be failing now, and are all waited for, or the next trial would not judge them.
        units = {name: unit._replace(state="active") for name, unit in services.running().items()}
        say(_go_back(units, within_s))
    return True


def _go_back(units: dict[str, services.Unit], within_s: float) -> str:
    old, new = FALLBACK.resolve(), linked(CURRENT)
    say(f"Going back to {old.name}")
    host.place_files(old, new)
    host.rename(FALLBACK, CURRENT)
    still = services.restart(units, within_s)
    outcome = f"but {', '.join(still)} is not ready with it either" if still else "as before"
    return f"{old.name} is in force, {outcome}"


@contextmanager
def _seen_through() -> Iterator[None]:
    usual = {each: signal.signal(each, signal.SIG_IGN) for each in INTERRUPTIONS}
    try:
        yield
    finally:
        for each, handler in usual.items():
            signal.signal(each, handler)
