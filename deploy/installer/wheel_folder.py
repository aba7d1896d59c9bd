"""A folder that holds all that an install needs. One with a network begins by making its own."""

import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from installer import packages
from installer.choices import FILE_NAME, Choices
from installer.layout import KIT, PYTHON, kit_files
from installer.running import BadInputError, run, say

MADE_FOR = "made-for.txt"
MAKE = "deploy/install.sh wheels DIR"


def this_pc() -> str:
    """What a wheel must suit."""
    return f"Python {sys.version_info.major}.{sys.version_info.minor} on {platform.machine()}"


def make(folder: Path, choices: Choices) -> None:
    if not (KIT / "pyproject.toml").is_file():
        raise BadInputError("run the install.sh of sorter's source, or give --wheels DIR")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInputError(f"{folder}: exists already; name a new or empty folder")
    packages.require("python3-venv")
    say("Fetching the wheels")
    folder.mkdir(parents=True, exist_ok=True)
    # Not in /tmp, which may be too small for them.
    with tempfile.TemporaryDirectory(dir=folder) as tools:
        python, fetched = Path(tools, "bin/python"), Path(tools, "fetched")
        pinned = "--only-binary", ":all:", "--constraint", KIT / "deploy/constraints.txt"
        run(PYTHON, "-I", "-m", "venv", tools)
        run(python, "-m", "pip", "install", "--quiet", "--no-compile", *pinned, "hatchling")
        run(python, "-m", "hatchling", "build", "-t", "wheel", "-d", fetched, cwd=KIT)
        wanted = choices.requirements(only(fetched, "sorter"))
        download = python, "-m", "pip", "download", "--quiet", "--dest", fetched, *pinned, "pip"
        run(*download, *wanted, env=os.environ | {"TMPDIR": tools})
        for wheel in fetched.iterdir():
            wheel.rename(folder / wheel.name)
    copy_kit(KIT, folder)
    (folder / FILE_NAME).write_text(choices.text)
    (folder / MADE_FOR).write_text(f"{this_pc()}\n")


def require_suitable(folder: Path) -> None:
    if not (folder / MADE_FOR).is_file():
        raise BadInputError(f"{folder}: not a whole folder of wheels; make one with `{MAKE}`")
    if (made_for := (folder / MADE_FOR).read_text(errors="replace").strip()) != this_pc():
        raise BadInputError(
            f"{folder}: its wheels are for {made_for}, and this PC has {this_pc()}; "
            "make the folder on a PC with the same system as this one"
        )


def only(folder: Path, name: str) -> Path:
    wheels = [*folder.glob(f"{name}-*.whl")]
    if len(wheels) != 1:
        raise BadInputError(f"{folder}: holds {len(wheels)} wheels of {name}, and must hold one")
    return wheels[0]


def copy_kit(source: Path, target: Path) -> None:
    """With modes of its own, which a memory stick does not keep."""
    for path in kit_files(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        copy.chmod(0o755 if copy.suffix in ("", ".sh") else 0o644)
