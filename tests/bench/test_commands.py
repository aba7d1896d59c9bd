"""`sorter bench commands`, on inputs too small to time."""

import json

import pytest
import typer
from typer.testing import CliRunner

from sorter.bench import commands
from sorter.bench.command_inputs import Inputs
from sorter.bench.command_runs import Cost, run, serving
from sorter.cli import bench_commands
from sorter.core.errors import BadInputError
from sorter.sensing.datasets import read_data_set

pytestmark = pytest.mark.computing


def bench(*arguments):
    (app := typer.Typer()).command()(bench_commands.commands)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _tiny(monkeypatch):
    cases = [case._replace(sizes=case.sizes._replace(small=1, usual=2)) for case in commands.CASES]
    monkeypatch.setattr(commands, "CASES", cases)
    monkeypatch.setattr(commands, "DISK_BYTES", 0)
    monkeypatch.setattr("signal.signal", lambda *_: None)


def test_a_named_command_runs_at_three_sizes_beside_its_bare_model(tmp_path):
    rows = json.loads(bench("predict", "--folder", tmp_path, "--json").stdout)["rows"]
    assert [row["name"] for row in rows] == ["predict photos", "predict spectra"]
    for row in rows:
        assert [each["size"] for each in row["runs"]] == [1, 2, 20]
        assert {*row["runs"][0]} == {"size", "wall_s", "cpu_s", "peak_mb", "bare_model_s"}
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("large", "status"),
    [(Cost(12, 12, 1200), 0), (Cost(13, 1, 100), 1), (Cost(1, 13, 100), 1), (Cost(1, 1, 1300), 1)],
)
def test_more_than_twelve_times_the_time_or_the_memory_is_a_miss(monkeypatch, large, status):
    row = commands.judged("replay", commands.TRACED, [Cost(1, 1, 100), Cost(1, 1, 100), large])
    monkeypatch.setattr(commands, "_rows", lambda *_: [row])
    result = bench()
    assert result.exit_code == status
    assert result.stdout.endswith("MISSED: replay\n" if status else "all targets met\n")


def test_training_is_skipped_with_the_reason_where_its_extra_is_missing(monkeypatch):
    monkeypatch.setattr(commands, "find_spec", lambda _: None)
    result = bench("train")
    assert result.exit_code == 0
    assert "train photos        skipped: the extra `train` is not installed" in result.stdout


def test_a_strange_name_and_a_command_that_fails_are_refused(tmp_path):
    with pytest.raises(BadInputError, match="must be one of 'train', 'predict'"):
        bench("sort")
    with pytest.raises(BadInputError, match=r"`sorter inspect` failed: .*no such file"):
        run("inspect", tmp_path / "none.csv")


def test_a_commands_peak_leaves_out_what_the_benchmark_holds():
    held = b"x" * 200_000_000
    assert 5 < run("--help").peak_mb < len(held) / 1e6


def test_inputs_that_are_rendered_in_parts_are_whole_and_labelled(tmp_path):
    for path in Inputs(tmp_path).photos(105), Inputs(tmp_path).spectra(105):
        data = read_data_set(path)
        assert len({*data.ids}) == len(data.labels) == 105


def test_every_page_opens_on_a_filled_journal(tmp_path):
    with serving(commands.PRESET, Inputs(tmp_path).state(5000)) as screen:
        assert all(screen.visit(paths).peak_mb for paths in commands.PAGES.values())
        with pytest.raises(BadInputError, match="there is no lot number 9"):
            screen.visit(["/api/reports/file?lot=9"])
