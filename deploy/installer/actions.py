"""What each of install.sh's commands does."""

import contextlib
import fcntl
import os
import shlex
import shutil
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from installer import choices, host, layout, lines, packages, releases, services, wheel_folder
from installer.layout import CURRENT, KIT, PREVIOUS, RELEASES, linked
from installer.running import BadInputError, FailedError, say
from installer.switching import switch, undo_unfinished

FETCHED = RELEASES / "wheels"  # there, so that it is pruned however the install ends


def install(given: Namespace) -> None:
    if bool(given.line) != bool(given.preset):
        raise BadInputError("--line and --preset go together")
    if given.line:
        lines.require_name(given.line)
    folder = given.wheels or (KIT if (KIT / wheel_folder.MADE_FOR).exists() else None)
    if folder:
        wheel_folder.require_suitable(folder)
    with _alone():
        undo_unfinished(given.wait_s)
        chosen = choices.earlier(folder).changed(given.extras, given.without, given.gpu)
        host.make_user_and_folders()
        releases.prune()
        try:
            if folder:
                packages.require_from(folder, chosen)
            else:
                wheel_folder.make(FETCHED, chosen)
                packages.require(*packages.needed(chosen))
            release = releases.prepare(folder or FETCHED, chosen)
            if release == linked(CURRENT):
                host.place_files(release, None)
                say("This very release is installed already")
            else:
                switch(release, given.wait_s)
        finally:
            releases.prune()
        runtime, extras = "GPU" if chosen.gpu else "CPU", ", ".join(chosen.extras) or "none"
        say(f"sorter {release.name} is in force, for the {runtime}; extras: {extras}")
        if given.line:
            lines.add(given.line, given.preset)
        if steps := lines.next_steps():
            say(steps)


def add_line(given: Namespace) -> None:
    lines.require_name(given.line)
    with _alone():
        if not linked(CURRENT):
            raise BadInputError("sorter is not installed; install it with --line NAME")
        lines.add(given.line, given.preset)
        say(lines.next_steps())


def rollback(given: Namespace) -> None:
    with _alone():
        if undo_unfinished(given.wait_s):
            return
        if not (previous := linked(PREVIOUS)):
            raise BadInputError("there is no previous release to go back to")
        if why := releases.flaw(previous):
            raise FailedError(f"{previous.name} no longer starts, so nothing was changed:\n{why}")
        switch(previous, given.wait_s)
        say(f"sorter {previous.name} is in force; `rollback` again undoes this")


def uninstall(_: Namespace) -> None:
    with _alone():
        services.stop_for_good()
        host.place_files(None, linked(CURRENT))
        for link in layout.LINKS:
            link.unlink(missing_ok=True)
        releases.prune()
        shutil.rmtree(layout.CACHE, ignore_errors=True)
        for folder in RELEASES, layout.PROGRAM:
            with contextlib.suppress(OSError):
                folder.rmdir()
        kept = ", ".join(
            str(each) for each in (layout.CONFIG, layout.STATE, layout.DRIVERS) if each.exists()
        )
        say(
            "sorter is not installed now."
            + f" Kept: {kept}, and the user {layout.USER}." * bool(kept)
        )


def wheels(given: Namespace) -> None:
    folder: Path = given.folder
    chosen = choices.Choices().changed(given.extras, given.without, given.gpu)
    wheel_folder.make(folder, chosen)
    packages.fetch(folder, chosen)
    say(f"Take {folder} to the line's PC, which needs {wheel_folder.this_pc()}, and run there:")
    say(f"    sudo sh {shlex.quote(f'./{folder.name}/deploy/install.sh')}{chosen.flags}")


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    if os.geteuid():
        raise BadInputError("this needs root: run it with sudo")
    with open(layout.LOCK, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FailedError("another install.sh is at work on this PC; let it end") from None
        if services.running():
            os.nice(19)
        yield
