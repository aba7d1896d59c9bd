"""Puts a release in force, and the one before back if a line does not come ready."""

import signal
from pathlib import Path

from installer import host, lines, services
from installer.layout import CURRENT, PREVIOUS, linked
from installer.running import FailedError, say

INTERRUPTIONS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def switch(new: Path, within_s: float) -> None:
    old, older = linked(CURRENT), linked(PREVIOUS)
    lines.require_all_start(new, old)
    for each in INTERRUPTIONS:  # from here on it is seen through, one way or the other
        signal.signal(each, signal.SIG_IGN)
    units = services.running()
    try:
        _put_in_force(new, old, old)
        if units:
            say(f"Restarting {', '.join(units)}; each line first finishes its belt")
        if missing := services.restart(units, within_s):
            why = (f"{name} did not come ready:{services.log_of(name)}" for name in missing)
            raise FailedError("\n".join(why))
    except (FailedError, OSError) as error:
        if not old:
            raise
        say(f"Going back to {old.name}")
        _put_in_force(old, new, older)
        still = services.restart(units, within_s)
        outcome = f"but {', '.join(still)} is not ready with it either" if still else "as before"
        raise FailedError(f"{error}\n{old.name} is in force, {outcome}") from None
    for name in (name for name, unit in units.items() if not unit.ready):
        say(f"warning: {name} was not ready before, so it was not waited for")


def _put_in_force(release: Path, replaced: Path | None, previous: Path | None) -> None:
    host.point(CURRENT, release)
    host.point(PREVIOUS, previous)
    host.place_files(release, replaced)
