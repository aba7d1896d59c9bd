"""The presets with no belt, on the real daemon with simulated devices."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from sorter.cli.measurements import measurement_lines
from sorter.config.presets import PRESETS
from sorter.config.station_reader import read_station
from sorter.config.writing import as_toml
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.daemon.setup import load
from sorter.daemon.survey import survey
from sorter.simulator.bench_check import BenchCheck
from sorter.simulator.bench_run import BenchRun
from sorter.simulator.bench_scenario import prepare_bench
from sorter.simulator.scenario import prepare
from tests.inference.graphs import spectrum_model
from tests.lines import ROOT, edited, sorter, sound

WOOL_SEED = 2  # its first specimen is leather


def measured(config, items, **options):
    scenario, latest = prepare_bench(config, items=items, **options), {}
    run = BenchRun(scenario)
    report = sound(run.run(lambda status: latest.update(status["latest"] or {})))
    assert report["as_decided"] + report["failsafe"] == report["fed"] == items
    records = [each for each in run.records if isinstance(each, ItemRecord)]
    return scenario.setup, run, records, latest


@pytest.fixture(scope="module")
def macerals():
    return measured("macerals", 2)


@pytest.mark.parametrize(
    ("name", "trigger"), [("wool", "switch"), ("macerals", "file"), ("tailings", "timer")]
)
def test_initialised_bench_passes_check(tmp_path, name, trigger):
    assert survey(load(edited(tmp_path, name)))["bench"] == trigger


def test_micrograph_gets_a_map_and_shares_which_are_published(macerals):
    _, _, records, latest = macerals
    output = records[-1].outputs["macerals"]
    assert [len(row) for row in output.map] == [9] * 9
    vitrinite = 100 * sum(row.count(2) for row in output.map) / 81
    assert output.shares["vitrinite"] == pytest.approx(vitrinite, abs=0.01)
    shown = [line.plain for line in measurement_lines(latest)]
    assert (len(shown), f"vitrinite {vitrinite:.0f}%" in shown[0]) == (10, True)


@pytest.mark.parametrize(
    ("spoil", "count"),
    [
        (lambda a, b: [a], "unaccounted"),
        (lambda a, b: [a, b, b], "phantom_records"),
        (lambda a, b: [a, replace(b, outputs=a.outputs)], "missorted"),
        (lambda a, b: [a, replace(b, ordered="end")], "missorted"),
        (lambda a, b: [a, replace(b, rule=None, ordered="end", reason="bad_reading")], "missorted"),
        (lambda a, b: [a, replace(b, rule=None, ordered="end", reason=Reason.LATE)], "failsafe"),
    ],
)
def test_check_finds_a_spoiled_journal(macerals, spoil, count):
    setup, run, records, _ = macerals
    report = BenchCheck(setup, run.stage, spoil(*records)).report()
    assert (report[count], report["clean"]) == (1, False)


def test_wool_averages_its_scans_flags_leather_and_refuses_an_old_white(tmp_path):
    config = edited(tmp_path, "wool", [("max_age_min = 10.0", "max_age_min = 0.05")])
    stock = prepare_bench(config, items=1, seed=WOOL_SEED).stock
    leather = [stock.row("spectrum", number) % 5 == 0 for number in range(3)]
    assert sum(leather) == 1
    _, run, records, _ = measured(config, 3, seed=WOOL_SEED)
    assert any("is stale" in e.detail for e in run.records if isinstance(e, AlarmRecord))
    for record, strange in zip(records, leather, strict=True):
        if record.grade:
            assert record.outputs["wool"].unknown == strange == (record.ordered == "laboratory")
            assert 1 < len(record.readings["nir"].sequences) <= 26


def test_age_of_a_reference_that_cannot_be_known_is_refused(tmp_path_factory):
    line = tmp_path_factory.mktemp("w")
    edited(line, "wool")
    command = [sys.executable, ROOT / "docs/examples/send_spectra.py", line / "nir.spectra"]
    with subprocess.Popen(command) as sender:
        try:
            done = sorter("run", line, "--state", line)
        finally:
            sender.kill()
    assert (done.returncode, "gives calibrated spectra" in done.stderr) == (2, True), done.stderr


def test_demo_shows_each_ash_with_its_unit_and_concentration():
    done = sorter("demo", "tailings", "--seconds", 2, "--json")
    report = sound(json.loads(done.stdout))
    shown = [line for line in done.stderr.splitlines() if " %  at concentration_g_per_l " in line]
    assert len(shown) >= report["as_decided"] > 0
    assert report["scores"]["ash"]["rmse"] < 5


def test_users_model_gets_a_starter_recipe_and_a_bin_for_each_class(tmp_path):
    model, said = spectrum_model(tmp_path / "m.onnx", [[1] * 5] * 3, classes=[*"abcde"]), []
    setup = prepare_bench("wool", items=1, models=[model], say=said.append).setup
    assert [grade.exit for grade in setup.recipe.grades] == [f"bin-{n}" for n in range(1, 6)]
    assert "Bins: bin-1" in said[0]
    (tmp_path / "station.toml").write_text(as_toml(setup.station))
    assert read_station(tmp_path / "station.toml") == setup.station


def test_belt_with_a_process_input_is_refused_by_the_simulator():
    with pytest.raises(BadInputError, match="simulated only at a station with no belt"):
        prepare("plums", items=1, models=[PRESETS / "tailings/ash.onnx"])


def test_belts_options_are_refused():
    done = sorter("simulate", "wool", "--rate", 3)
    assert (done.returncode, "--rate needs a belt" in done.stderr) == (2, True)


def test_unfamiliar_number_is_not_shown_as_sound():
    output = {"value": 41.0, "unknown": True}
    latest = {"time": "2026-01-01T00:00:00+00:00", "item": 1, "source": "\x1b[2Jx", "process": {}}
    latest |= {"outputs": {"ash": output}, "units": {"ash": "%"}, "grade": None}
    (line,) = measurement_lines(latest | {"ordered": "end", "reason": "unknown_object"})
    assert line.plain.endswith(" [2Jx  ash unfamiliar; nearest is 41 %  -> end (unknown_object)")
