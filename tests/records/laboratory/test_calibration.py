"""From rendered plums on the simulated line, by way of a made-up laboratory, back to the line."""

import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

from sorter.commissioning.lab_apply import _edited, apply_fit
from sorter.commissioning.lab_fit import fit_line
from sorter.config.recipe import read_recipe
from sorter.core.errors import BadInputError
from sorter.daemon.products import begin_with, in_force
from sorter.daemon.recording import run_of
from sorter.daemon.setup import load
from sorter.records import journal
from sorter.records.checks.checks import checks_of
from sorter.records.entries import Change, Numbered
from sorter.records.schema import reading
from sorter.records.summary import END_OF_TIME
from sorter.sensing.datasets import read_data_set
from sorter.simulator.scenario import prepare
from sorter.simulator.virtual import VirtualRun
from tests.lines import clean, edited
from tests.records.checks.made_up import Commands
from tests.running import scripted, until

SLOPE, BIAS, COUNT = 1.25, -3.0, 20


def lab_value(scenario, number):
    truth = scenario.stock.supplies["spectrum"].data.labels[scenario.stock.row("spectrum", number)]
    return SLOPE * truth + BIAS


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    line, scenario = Commands(tmp_path_factory.mktemp("s")), prepare("plums", items=COUNT)
    line("lab", "sample", "001", "--each", "--pieces", COUNT)
    clean(VirtualRun(scenario, line.state))
    line("lab", "end")
    noise = np.random.default_rng(0).normal(0, 0.1, COUNT)
    values = [round(lab_value(scenario, n) + noise[n], 2) for n in range(COUNT)]
    table = tmp_path_factory.mktemp("t") / "lab.csv"
    table.write_text("Sample,SSC\n" + "".join(f"{n},{v}\n" for n, v in enumerate(values, 1)))
    line("lab", "import", table)
    return line.state, values


@pytest.fixture
def line(sampled, tmp_path_factory):
    line = Commands(shutil.copytree(sampled[0], tmp_path_factory.mktemp("s"), dirs_exist_ok=True))
    line.config = edited(tmp_path_factory.mktemp("l"), "plums")
    line.recipe = Path(line.config).with_name("recipe.toml")
    return line


def start(line):
    """As much of a daemon's start as the journal and the shelf see."""
    setup = in_force(load(line.config), line.state)
    product, run = begin_with(setup)[0].product, time.time_ns() + 10**10
    records = run_of(setup, simulated=True), product, Change("x", "run", product.id)
    store = journal.Journal(line.path)
    store.append([Numbered(run, n, run, record) for n, record in enumerate(records, 1)])
    store.close()
    return setup


def test_a_planted_slope_and_bias_are_found_and_the_line_sorts_by_them(line):
    before = line.recipe.read_text()
    report = line("lab", "fit", "--apply", "--line", line.config)
    (fit,) = report["fits"]
    assert fit["slope"]["low"] < SLOPE < fit["slope"]["high"] < SLOPE + 0.1
    assert fit["bias"]["low"] < BIAS < fit["bias"]["high"]
    assert set(before.splitlines()) < set(line.recipe.read_text().splitlines())
    assert Path(report["applied"]["backup"]).read_text() == before
    scenario, records = prepare(line.config, items=40, seed=1), []
    run = VirtualRun(scenario, line.state)
    run.listeners.append(records.append)
    clean(run)
    items = sorted((r for r in records if hasattr(r, "item")), key=lambda r: r.item)
    sugars = [record.outputs["sugar"] for record in items]
    assert [s.value for s in sugars] == pytest.approx(
        [lab_value(scenario, n) for n in range(40)], abs=0.4
    )
    moved = [
        r
        for r, s in zip(items, sugars, strict=True)
        if r.rule == "sugar" and 4 < s.value < 6 < s.raw
    ]
    assert moved and {record.exit for record in moved} == {"bin-2"}
    (again,) = line("lab", "fit", status=1)["fits"]
    assert "does not help" in again["refused"] and again["slope"] == fit["slope"]


def test_the_data_set_has_each_samples_reading_beside_its_result(line, sampled, tmp_path):
    line("lab", "export", tmp_path / "set")
    data, sugar = read_data_set(tmp_path / "set", "ssc"), load("plums").models["sugar"]
    assert data.labels == pytest.approx(sampled[1]) and len(set(data.groups)) == COUNT
    judged = [sugar.judge(spectrum=data.spectrum(row)).value for row in range(COUNT)]
    assert np.corrcoef(judged, data.labels)[0, 1] > 0.99


def test_samples_are_judged_again_by_a_model_that_came_after_them(line):
    first = line("lab", "fit")
    model = onnx.load(file := line.recipe.with_name("sugar.onnx"))
    model.doc_string = "another digest"
    onnx.save(model, file)
    assert "is not what the line last" in line.refuses(
        "lab", "fit", "--apply", "--line", line.config
    )
    start(line)
    second = line("lab", "fit")
    assert (first["recomputed"], second["recomputed"]) == (0, COUNT)
    assert second["digest"] != first["digest"] and second["fits"] == first["fits"]


def test_a_swapped_in_recipe_is_corrected_and_the_stations_own_is_left_alone(line):
    before, other = line.recipe.read_text(), line.recipe.with_name("other.toml")
    other.write_text(before.replace("below = 2.0", "below = 2.5"))
    line("recipe", "use", other, "--line", line.config)
    start(line)
    assert "not the recipe in force" in line.refuses(
        "lab", "fit", "--apply", "--line", line.config, "--recipe", line.recipe
    )
    assert "swapped in" in line.said("lab", "fit", "--apply", "--line", line.config)
    plan = start(line).plan
    assert plan.rules[1].edges[0] == 2.5 and plan.models[1].corrections
    assert line.recipe.read_text() == before


def test_samples_of_another_product_are_left_out(line):
    line.recipe.write_text(line.recipe.read_text().replace("green-plums", "apricots"))
    start(line)
    assert "20 items run under another recipe" in line.said("lab", "fit", status=1)
    assert line("lab", "fit", "--any-recipe")["fits"][0]["samples"] == COUNT


def test_a_recipe_that_the_line_refuses_is_put_back(line):
    def refuse(file):
        assert read_recipe(file).models["sugar"].corrections
        raise BadInputError("no")

    before = line.recipe.read_bytes()
    with pytest.raises(BadInputError, match="no"):
        apply_fit(line.state, *fit_line(line.state), line.recipe, refuse, "x")
    assert line.recipe.read_bytes() == before


@pytest.mark.parametrize(
    "models",
    [
        '[models.a]\r\nfile = "a"\r\n[[models.a.corrections]]\r\nbias = 9\r\n[models.b]\r\n',
        'models = { a = { file = "a" } }\n',
        '[models]\na.file = "a"\nb.file = "b"\na.views = 1\n',
    ],
)
def test_corrections_are_written_into_any_layout_of_toml(models):
    corrections = [{"bias": 1.0, "lanes": [1]}, {"bias": 2.0, "lanes": [2]}]
    expected = tomllib.loads(models)
    expected["models"]["a"]["corrections"] = corrections
    assert tomllib.loads(_edited(models.encode(), "a", corrections).decode()) == expected


def test_real_daemon_takes_up_a_fit_and_a_shift_test_never_outlives_its_command(line):
    def command(*words):
        arguments = [sys.executable, "-m", "sorter", *words, "--state", line.state]
        return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def script(run):
        feeder = run.world.feeder
        feeder.switched_on = False
        own = run.status()["recipe"]["id"]
        fit = command("lab", "fit", "--apply")
        for pieces in "9", "2":
            with command("shift-test", "--expect", "bin-1", "--pieces", pieces) as test:
                assert b"send the" in test.stderr.readline()
                if pieces == "9":
                    test.send_signal(signal.SIGINT)
                else:
                    feeder.by_hand[0].extend([None] * 2)
                yield from until(lambda test=test: test.poll() is not None)
            assert run.status()["lot"] is None
        with fit:
            assert fit.wait() == 0, fit.stderr.read()
        assert "fitted_for" in (run.folder / "recipe.toml").read_text()
        assert run.status()["recipe"]["id"] != own
        raise Done

    class Done(Exception):
        """The referee is for whole runs."""

    with pytest.raises(Done):
        scripted(script, items=10**4, state=line.state)
    with reading(line.path) as database:
        stopped, waited = checks_of(database, None, 0, END_OF_TIME)["shift_tests"]
    assert not stopped["passed"] and "interrupted" in stopped["summary"]
    assert waited["seen"] >= 2 and "had not come" not in waited["summary"]
