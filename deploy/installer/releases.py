"""Builds a release beside the others, and removes those that are no longer needed.

A release is never changed or moved. Its `sorter` names the release's own Python, with which the
daemon starts its workers, so they keep to the daemon's version wherever `current` points.
"""

import contextlib
import hashlib
import json
import os
import shutil
import time
from pathlib import Path

from installer import wheel_folder
from installer.choices import EXTRAS, FILE_NAME, Choices
from installer.layout import CURRENT, DRIVERS, LINKS, PREVIOUS, PYTHON, RELEASES, kit_files, linked
from installer.running import PATH, FailedError, as_service, attempt, last_words, run, say

DIGEST = "digest"  # of all that went into it; written last, so only a whole release has one
MODULES = "sorter.cli.main", "sorter.daemon.control", "cv2", "onnxruntime"


def prepare(folder: Path, choices: Choices) -> Path:
    """A new one, unless the same is there and sound."""
    wheel, drivers = wheel_folder.only(folder, "sorter"), sorted(DRIVERS.glob("*.whl"))
    digest = hashlib.sha256(f"{choices.text}{wheel_folder.this_pc()}".encode())
    for path in wheel, *drivers, *kit_files(folder):
        digest.update(path.read_bytes())
    for release in filter(None, map(linked, (CURRENT, PREVIOUS))):
        if (release / DIGEST).read_text() == digest.hexdigest() and not flaw(release):
            return release
    release = RELEASES / f"{wheel.name.split('-')[1]}-{time.strftime('%Y%m%d-%H%M%S')}"
    say(f"Building {release}")
    release.mkdir()
    run(PYTHON, "-I", "-m", "venv", "--without-pip", release)
    _install(release, folder, choices, *choices.requirements(wheel))
    # Or pip would bring the other onnxruntime, which sorter's wheel asks for.
    _install(release, folder, choices, "--no-deps", wheel, *drivers)
    wheel_folder.copy_kit(folder, release)
    (release / FILE_NAME).write_text(choices.text)
    # The service cannot write bytecode. Libraries' own tests are left out; some do not compile.
    attempt(release / "bin/python", "-Im", "compileall", "-qqj0", "-x/tests/", release / "lib")
    if why := flaw(release):
        raise FailedError(f"the new release does not start:\n{why}")
    (release / DIGEST).write_text(digest.hexdigest())
    run("sync", "--file-system", release)
    return release


def flaw(release: Path) -> str:
    extras = json.loads((release / FILE_NAME).read_bytes())["extras"]
    modules = ", ".join([*MODULES, *(EXTRAS[name] for name in extras if name in EXTRAS)])
    done = attempt(release / "bin/python", "-c", f"import {modules}", **as_service({}))
    return last_words(done) if done.returncode else ""


def prune() -> None:
    kept = [*map(linked, LINKS)]
    for release in RELEASES.glob("*"):
        if release.resolve() in kept:
            continue
        if users := _users(release):
            say(f"{release} stays while process {users[0]} uses it")
        else:
            shutil.rmtree(release)


def _users(release: Path) -> list[str]:
    marks, found = {os.fsencode(f"{each}/") for each in (release, release.resolve())}, []
    for process in Path("/proc").glob("[0-9]*"):
        for name in "cmdline", "maps":
            with contextlib.suppress(OSError):
                text = (process / name).read_bytes()
                if any(mark in text for mark in marks) and int(process.name) != os.getpid():
                    found.append(process.name)
    return found


def _install(release: Path, folder: Path, choices: Choices, *wanted: str | Path) -> None:
    """With the folder's own pip and no settings, which could name a server."""
    done = attempt(
        *(release / "bin/python", "-I", wheel_folder.only(folder, "pip") / "pip", "install"),
        *("--quiet", "--no-index", "--no-compile", "--no-cache-dir", "--find-links", folder),
        *("--constraint", folder / "deploy/constraints.txt", *wanted),
        env={"PATH": PATH, "PIP_CONFIG_FILE": os.devnull, "TMPDIR": str(release)},
    )
    if done.returncode:
        make = f"{wheel_folder.MAKE}{choices.flags}"
        raise FailedError(
            f"cannot install from {folder}:\n{last_words(done)}\n"
            f"if a wheel is missing or damaged, make the folder again: {make}"
        )
