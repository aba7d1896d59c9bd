"""Lines and commands that many tests start from."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import msgspec

from sorter.config.presets import copy_preset
from sorter.daemon.setup import load
from sorter.simulator.faults import chosen
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun

ROOT = Path(__file__).parent.parent
preset = functools.cache(load)


def plum_line(**changes):
    return msgspec.structs.replace(preset("plums").line, **changes)


def edited(folder, name="plums", station=(), recipe=()):
    """A copy of a preset with (old, new) replacements made in its two files."""
    copy_preset(name, folder)
    for file, edits in (("station.toml", station), ("recipe.toml", recipe)):
        text = (folder / file).read_text()
        for old, new in edits:
            assert old in text, old
            text = text.replace(old, new, 1)
        (folder / file).write_text(text)
    return str(folder / "station.toml")


def virtual(config, *faults, items=300, symbolic=True, **options):
    faults = chosen(faults, realtime=False)
    return VirtualRun(prepare(config, items=items, faults=faults, symbolic=symbolic, **options))


def sorter(*arguments):
    command = [sys.executable, "-m", "sorter", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def report(*arguments):
    done = sorter(*arguments, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
