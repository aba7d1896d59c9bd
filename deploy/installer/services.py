"""The lines' units, as systemd sees them. While an image is being built, none runs."""

import shlex
import time
from pathlib import Path
from typing import NamedTuple

from installer.layout import UNITS
from installer.running import attempt, run, say

PATTERNS = "sorter@*.service", "sorter-screen@*.service"
STEADY_S = 3.0  # for which a unit must stay ready


class Unit(NamedTuple):
    state: str
    start: str  # systemd's id of this start of it

    @property
    def ready(self) -> bool:
        return self.state in ("active", "reloading")

    @property
    def running(self) -> bool:
        """Perhaps still waiting, as for its PLC."""
        return self.ready or self.state == "activating"


def booted() -> bool:
    return Path("/run/systemd/system").is_dir()


def daemon_of(line: str) -> str:
    return f"sorter@{line}.service"


def reload() -> None:
    if booted():
        run("systemctl", "daemon-reload")


def running() -> dict[str, Unit]:
    return {name: unit for name, unit in _units().items() if unit.running}


def environment_of(line: str) -> dict[str, str]:
    """A drop-in may say where CUDA or a camera's producer lies."""
    if not booted():
        return {}
    text = attempt("systemctl", "show", "--value", "-p", "Environment", daemon_of(line)).stdout
    return dict(word.partition("=")[::2] for word in shlex.split(text))


def restart(units: dict[str, Unit], within_s: float) -> list[str]:
    """Gives those that were ready and are not so at their first try. Others are not awaited."""
    if not units:
        return []
    say(f"Restarting {', '.join(units)}; each line first finishes its belt")
    earlier = {name: unit.start for name, unit in _units().items()}
    run("systemctl", "restart", "--no-block", *units)
    awaited = {name for name, unit in units.items() if unit.ready}
    first_start, ready_since = dict[str, str](), dict[str, float]()
    deadline, missing = time.monotonic() + within_s + STEADY_S, awaited
    while missing and (now := time.monotonic()) < deadline:
        missing = set(awaited)
        for name, unit in _units().items():
            if name in awaited and unit.start not in ("", earlier.get(name)):
                if not unit.running or unit.start != first_start.setdefault(name, unit.start):
                    return [name]
                if unit.ready and now - ready_since.setdefault(name, now) >= STEADY_S:
                    missing.remove(name)
        time.sleep(0.25)
    return sorted(missing)


def log_of(name: str) -> str:
    lines = attempt("journalctl", "--quiet", "--output=cat", "--lines=15", "--unit", name).stdout
    return "".join(f"\n    {line}" for line in lines.splitlines())


def stop_for_good() -> None:
    if booted():
        run("systemctl", "stop", *PATTERNS)
    for pattern in PATTERNS:
        for link in UNITS.glob(f"*.wants/{pattern}"):
            link.unlink()


def _units() -> dict[str, Unit]:
    if not booted():
        return {}
    text = run("systemctl", "show", "-p", "Id,ActiveState,InvocationID", *PATTERNS)
    blocks = (block.splitlines() for block in text.split("\n\n") if block.strip())
    told = [dict(line.partition("=")[::2] for line in block) for block in blocks]
    return {each["Id"]: Unit(each["ActiveState"], each["InvocationID"]) for each in told}
