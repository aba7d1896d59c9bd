"""Lines and commands that many tests start from."""

import functools
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec

from sorter.config.geometry import line_of
from sorter.config.presets import PRESETS, STATION_FILE, copy_preset, preset_names
from sorter.config.station_reader import read_station
from sorter.daemon.setup import load
from sorter.daemon.vetting import Order, vet
from sorter.simulator.faults import chosen
from sorter.simulator.referee import COUNTS
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "docs/examples"
POINT = "point-spectrometer"  # the ordinary line: the plum preset, with no references to take
preset = functools.cache(load)
WITH_A_BELT = [
    name
    for name in preset_names()
    if "bench" not in tomllib.loads((PRESETS / name / STATION_FILE).read_text(encoding="utf-8"))
]
WITH_A_PLC = [name for name in WITH_A_BELT if name != "small-rig"]


def plum_line(**changes):
    """The ordinary line, with a commit point at 1600 mm and jets from 2000 mm."""
    line, replace = line_of(read_station(EXAMPLES / f"{POINT}.toml")), msgspec.structs.replace
    jets = tuple(replace(jet, offset_mm=2000.0 + 300 * n) for n, jet in enumerate(line.jets))
    return replace(line, **{"commit_mm": 1600.0, "jets": jets} | changes)


def edited(folder, name=POINT, station=(), recipe=()):
    """A copy of a line with (old, new) replacements made in its two files.

    `name` is a preset's, or that of one of the manual's station files, which gets the plum recipe.
    """
    copy_preset(name if name in preset_names() else "plums", folder)
    if name not in preset_names():
        shutil.copyfile(EXAMPLES / f"{name}.toml", folder / STATION_FILE)
    for file, edits in (("station.toml", station), ("recipe.toml", recipe)):
        text = (folder / file).read_text()
        for old, new in edits:
            assert old in text, old
            text = text.replace(old, new, 1)
        (folder / file).write_text(text)
    return str(folder / "station.toml")


def altered_model(source, path, poisoned=False):
    """A copy with another digest; or one that opens, but gives NaN."""
    import onnx

    model = onnx.load(source)
    model.doc_string = path.name
    for tensor in model.graph.initializer if poisoned else ():
        if (weights := onnx.numpy_helper.to_array(tensor)).dtype.kind == "f":
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights * float("nan"), tensor.name))
    onnx.save(model, path)
    return path


def vetted_again(setup, state):
    """The plan that a running line would make of its recipe file as it is now."""
    station = setup.station.model_dump_json(exclude_unset=True)
    paths = {"path": str(setup.path), "state": str(state), "recipe": str(setup.own_recipe)}
    return vet(Order(station=station, first=setup.plan, **paths)).product.plan


def virtual(config, *faults, items=300, symbolic=True, state=None, **options):
    faults = chosen(faults, realtime=False)
    scenario = prepare(
        config, items=items, faults=faults, symbolic=symbolic, state=state, **options
    )
    return VirtualRun(scenario, state)


def example(folder, name, *edits):
    return edited(folder, name, edits)


def clean(run):
    report = run.run()
    assert report["clean"], report["examples"]
    assert sum(report[count] for count in COUNTS) == report["fed"]
    return report


def sound(result):
    """Not `clean`, which a busy test machine could spoil with one honest fail-safe."""
    assert (result["unaccounted"], result["missorted"]) == (0, 0), result["examples"]
    assert not result["phantom_records"]
    return result


def sorter(*arguments):
    command = [sys.executable, "-m", "sorter", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def report(*arguments):
    done = sorter(*arguments, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


# Edits to the ordinary line, for `edited`.
FIXED_SPEED = [
    ("ticks_per_mm = 2.0", 'counting = "fixed"'),
    ("speed_m_s = 1.5", "speed_m_s = 1.0"),
    ("min_speed_m_s = 0.15", "min_speed_m_s = 1.0"),
    ("max_speed_m_s = 1.6", "max_speed_m_s = 1.0"),
    ("rate_per_s = 20.0", "rate_per_s = 12.0"),
]
CUP_CHAIN = [
    ("ticks_per_mm = 2.0", 'counting = "cups"\ncup_pitch_mm = 50.8'),
    ("speed_m_s = 1.5", "speed_m_s = 0.8"),
    ("min_speed_m_s = 0.15", "min_speed_m_s = 0.7"),
    ("max_speed_m_s = 1.6", "max_speed_m_s = 0.85"),
    ("max_acceleration_m_s2 = 2.0", "max_acceleration_m_s2 = 0.2"),
    ("rate_per_s = 20.0", "rate_per_s = 10.0"),
    ("width_mm = 13.0", "width_mm = 15.0"),
] + [("width_mm = 13.0", "width_mm = 15.0")] * 3
PLANT = [
    (
        "[plc]",
        """[plant]
air_switch = true
bin_switches = ["bin-1", "end"]
confirming_eyes = ["bin-1", "bin-2", "bin-3", "bin-4"]
confirm_ms = [60, 72]
second_eye_mm = 1850.0
[plc]""",
    ),
    ('trigger = "eye"', 'trigger = "plc"'),
    ("offset_mm = 400.0", "offset_mm = 600.0"),
    ("rate_per_s = 20.0", "rate_per_s = 8.0"),
    ('cpu = "224XP"', 'cpu = "226"'),
    ("speed_m_s = 1.5", "speed_m_s = 1.0"),
    ("max_speed_m_s = 1.6", "max_speed_m_s = 1.1"),
]
