"""The system's packages."""

import os
from pathlib import Path

from installer.choices import Choices
from installer.running import BadInputError, attempt, run, say

BY_EXTRA = {"ocean": "libusb-1.0-0"}


def needed(choices: Choices) -> list[str]:
    return [BY_EXTRA[extra] for extra in choices.extras if extra in BY_EXTRA]


def require(*names: str) -> None:
    if not (missing := _missing(*names)):
        return
    if os.geteuid():
        raise BadInputError(f"first run: sudo apt install {' '.join(missing)}")
    say(f"Installing {', '.join(missing)}")
    run("apt-get", "update", "-qq")
    unasked = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    run("apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing, env=unasked)


def fetch(folder: Path, choices: Choices) -> None:
    for name in needed(choices):
        run("apt-get", "download", "-qq", name, cwd=folder)


def require_from(folder: Path, choices: Choices) -> None:
    for name in _missing(*needed(choices)):
        if not (files := [*folder.glob(f"{name}_*.deb")]):
            raise BadInputError(f"{folder}: lacks {name}; make it with{choices.flags}")
        say(f"Installing {name}")
        run("dpkg", "--install", *files)


def _missing(*names: str) -> list[str]:
    query = "dpkg-query", "--show", "--showformat", "${db:Status-Status}\n"
    return [name for name in names if "installed" not in attempt(*query, name).stdout.split()]
