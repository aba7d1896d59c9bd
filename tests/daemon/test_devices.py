"""The real daemon, through the vendors' libraries over emulated hardware."""

import pytest

from sorter.core import signals
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.scenario import prepare
from tests.lines import clean, edited, example, preset, sorter, sound, virtual

FAULTS = frozenset({"device-unplugged", "device-hung", "device-crashed"})


def emulated(config, items, watch=None, **options):
    return sound(RealtimeRun(prepare(config, items=items, emulate=True, **options)).run(watch))


@pytest.mark.parametrize(
    ("name", "items", "drivers"),
    [
        ("plums", 40, {"camera": "pylon", "nir": "genicam"}),
        ("small-rig", 5, {"camera": "opencv", "nir": "seabreeze"}),
    ],
)
def test_preset_sorts_through_its_own_drivers(name, items, drivers):
    result = emulated(name, items)
    assert result["emulated"] == drivers and result["as_decided"] > items / 2


def test_software_trigger_and_streamed_spectra_sort(tmp_path):
    config = edited(tmp_path, station=[('"eye" ', '"software" '), ('"pylon"', '"genicam"')])
    result = emulated(config, 40)
    assert result["emulated"] == {"camera": "genicam", "nir": "socket"}
    assert result["as_decided"] > 20
    assert clean(virtual(config))["as_decided"] == 300


def test_push_broom_line_renews_its_references_as_it_sorts(tmp_path):
    config = example(tmp_path, "push-broom", ("max_age_min = 30.0", "max_age_min = 0.15"))
    modes = []
    result = emulated(config, 120, lambda run: modes.append(run.status()["mode"]))
    assert "sorting" in modes[modes.index("referencing") :] and result["as_decided"] > 100


def test_each_device_comes_back_while_the_others_go_on(tmp_path):
    config, seen, struck_at = example(tmp_path, "push-broom"), [], [-1]

    def watch(run):
        seen.append((status := run.status())["processes"])
        struck = len(run.mishaps.report()) == 6
        if struck and status["mode"] == "sorting" and status["processes"] != seen[struck_at[0]]:
            run.world.items = run.world.feeder.fed
        struck_at[0] += not struck

    result = emulated(config, 2000, watch, faults=FAULTS)
    rows = result["device_faults"][:6]
    assert {(row["fault"], row["device"]) for row in rows} == {
        (fault, device) for fault in FAULTS for device in ("camera", "nir")
    }
    assert all(row["alarm"] and row["back_s"] for row in rows), rows
    starts = {part: len({each[part] for each in seen} - {None}) for part in seen[0]}
    assert (starts["inference"], starts["journal"]) == (1, 1)
    assert result["reasons"]["device_down"] and result["as_decided"] > 50


def test_small_rigs_wiring_sheet_is_true():
    setup = preset("small-rig")
    sheet = (setup.path.parent / "wiring.md").read_text()
    for kind, wired in (("input", signals.inputs), ("coil", signals.outputs)):
        rows = [
            f"| {kind} {n} | {signals.described(setup.line, s)}"
            for n, s in enumerate(wired(setup.line))
        ]
        assert all(row in sheet for row in rows) and sheet.count(f"| {kind} ") == len(rows)


def test_gpu_that_is_asked_for_and_absent_is_refused(tmp_path):
    done = sorter(
        "check", edited(tmp_path, station=[("[belt]", "[inference]\ngpu = true\n[belt]")])
    )
    assert (done.returncode, "asks for a GPU" in done.stderr) == (2, True)
