"""Adds a line, and checks the lines that are there."""

import re
import subprocess
import tempfile
from pathlib import Path

from installer import host, services
from installer.layout import CONFIG, CURRENT, INSTALLER, STATE, USER
from installer.running import BadInputError, FailedError, as_service, attempt, last_words, run, say

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"  # as a unit's name takes it, with no escapes
STATION_FILE = "station.toml"
CHECK_WITHIN_S = 300


def names() -> list[str]:
    found = (path.parent.name for path in CONFIG.glob(f"*/{STATION_FILE}"))
    return sorted(name for name in found if not name.startswith("."))


def require_name(name: str) -> None:
    if not re.fullmatch(NAME, name):
        allowed = "1 to 40 of the letters A to Z, digits, - and _, and begin with a letter or digit"
        raise BadInputError(f"a line's name must be {allowed}: {name!r} is not")


def add(name: str, preset: str) -> None:
    if (folder := CONFIG / name).exists():
        say(f"{folder} is there already, and stays as it is")
        return
    with tempfile.TemporaryDirectory(dir=CONFIG, prefix=".") as drafts:
        draft = Path(drafts, name)
        if (done := attempt(CURRENT / "bin/sorter", "init", draft, "--preset", preset)).returncode:
            raise BadInputError(f"the line {name} was not added:\n{last_words(done)}")
        run("chmod", "--recursive", "u=rwX,g=rX,o=", draft)
        host.own(draft, "root", 0o2750)
        draft.rename(folder)
    host.own(STATE / name, USER, 0o700)
    say(f"Added the line {name}, from the preset {preset}")


def require_all_start(new: Path, old: Path | None) -> None:
    """A stopped line that did not start before either, as while it is set up, is no obstacle."""
    running, refusals = services.running(), []
    for name in names():
        say(f"Checking the line {name} with {new.name}")
        if why := _obstacle(new, name):
            if services.daemon_of(name) in running or (old and not _obstacle(old, name)):
                refusals.append(f"the line {name} would not start with {new.name}:\n{why}")
            else:
                say(f"warning: the line {name} cannot start, with or without this change:\n{why}")
    if refusals:
        raise FailedError("\n".join([*refusals, "nothing was changed"]))


def next_steps() -> str:
    running = services.running()
    steps = [
        f"The line {name} is not running. To set it up (docs/commissioning.md) and start it:\n"
        f"    sudoedit {CONFIG / name / STATION_FILE}\n"
        f"    sudo sorter doctor {name}\n"
        f"    sudo systemctl enable --now sorter@{name} sorter-screen@{name}\n"
        f"    sudo sorter status {name}"
        for name in names()
        if services.daemon_of(name) not in running
    ]
    first = (
        "To add a line, or to restore one from its backup:\n"
        f"    sudo {INSTALLER} add-line NAME --preset plums\n"
        "    sudo sorter restore FILE"
    )
    return "\n".join(steps) if names() else first


def _obstacle(release: Path, name: str) -> str:
    command = "preflight", CONFIG / name / STATION_FILE, "--state", STATE / name
    options = as_service(services.environment_of(name))
    try:
        done = attempt(release / "bin/sorter", *command, timeout=CHECK_WITHIN_S, **options)
    except (subprocess.TimeoutExpired, OSError) as error:
        return f"    {error}"
    return last_words(done) if done.returncode else ""
