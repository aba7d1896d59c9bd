import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.inference.graphs import spectrum_model
from tests.lines import ROOT, WITH_A_BELT, edited, report, sorter


@pytest.mark.parametrize("name", WITH_A_BELT)
def test_initialised_line_passes_check_and_sorts(tmp_path, name):
    assert sorter("init", tmp_path / "line", "--preset", name).returncode == 0
    assert "highest safe rate" in sorter("check", tmp_path / "line" / "station.toml").stdout
    assert report("simulate", tmp_path / "line", "--items", 50)["as_decided"] == 50


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "recipe.toml").write_text("mine")
    assert sorter("init", tmp_path).returncode == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("command", ["check", "run", "simulate"])
def test_impossible_line_is_refused_with_the_arithmetic(tmp_path, command):
    done = sorter(command, edited(tmp_path, station=[("= 2350.0", "= 1500.0")]))
    assert done.returncode == 2
    assert "2000 mm + 1.6 m/s x (5 ms lead + 4 ms half pulse + 136 ms for the PLC" in done.stderr
    assert "= at least 2233 mm\n" in done.stderr


def test_run_refuses_a_model_whose_outputs_the_recipe_does_not_name(tmp_path):
    config = edited(tmp_path)
    spectrum_model(tmp_path / "sugar.onnx", [[1, 0]] * 3, classes=["a", "b"])
    done = sorter("run", config)
    assert done.returncode == 2
    assert "gives classes, so the rule takes `classes`" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("check", "pears"), "nor one of the presets"),
        (("simulate", "plums", "--emulate"), "--emulate needs --realtime"),
        (("simulate", "plums", "--fault", "fire"), "--fault = 'fire'"),
        (("simulate", "plums", "--rate", "nan"), "--rate = nan"),
        (("simulate", "plums", "--rate", "50"), "--rate = 50.0: the belt cannot carry it"),
        (("simulate", "plums", "--data", "nowhere"), "nowhere"),
        (("simulate", "plums", "--model", ROOT / "README.md"), "not a usable ONNX model"),
    ],
)
def test_bad_input_gets_status_2_and_no_traceback(arguments, words):
    done = sorter(*arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert words in done.stderr


def test_run_that_is_not_clean_gets_status_1():
    done = sorter("simulate", "plums", "--items", 20, "--fault", "jet-offset")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "NOT CLEAN")


def test_output_that_cannot_be_written_gets_a_message():
    command = [sys.executable, "-m", "sorter", "check", "plums"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: [Errno 28] No space left on device\n")


def test_chinese_names_print_in_any_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert "青梅" in sorter("check", edited(tmp_path, station=[('"plums"', '"青梅"')])).stdout


def test_simulate_refuses_a_range_that_check_refuses(tmp_path):
    config = edited(tmp_path, station=[("[400.0, 1000.0]", "[900.0, 1700.0]")])
    assert "covers 900 to 1700 nm" in sorter("simulate", config).stderr


def test_help_loads_no_heavy_library():
    code = "import sys, sorter.cli.main; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_wheel_in_a_new_environment_shows_the_real_daemon_in_a_terminal(tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    run = subprocess.check_call
    run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT])
    run([sys.executable, "-m", "venv", tmp_path / "venv"])
    run([python, "-m", "pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl")])
    ours, theirs = pty.openpty()
    demo = subprocess.Popen(
        [python.with_name("sorter"), "demo", "--seconds", "2"],
        cwd=tmp_path, stdout=subprocess.PIPE, stderr=theirs, text=True,
        env=os.environ | {"TERM": "xterm"},
    )  # fmt: skip
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while True:  # until the demo lets go of the terminal
            shown += terminal.read(4096)
    assert all(words in shown for words in (b"lane 1", b"bin-4", b"ms latency", b"\x1b[2K")), shown
    counts = dict(line.split() for line in demo.communicate()[0].splitlines()[-7:-1])
    assert (counts["fed"], counts["missorted"], counts["unaccounted"]) == ("40", "0", "0")


def test_check_names_the_rate_that_would_work(tmp_path):
    done = sorter("check", edited(tmp_path, station=[("rate_per_s = 20.0", "rate_per_s = 31")]))
    assert done.returncode == 2
    assert "its highest safe rate is 2" in done.stderr
    assert "the link and the PLC alone carry" in done.stderr


def test_check_warns_of_a_program_that_would_not_fit(tmp_path):
    (warning,) = report("check", edited(tmp_path, "ten-lane", [('"ST60"', '"ST40"')]))["warnings"]
    assert "it fits ST60" in warning


def test_daemon_refuses_a_simulated_device_outside_the_simulator(tmp_path):
    edits = [('"pylon"', '"simulated"'), ('"socket"', '"simulated"')]
    done = sorter("run", edited(tmp_path, station=edits), "--state", tmp_path)
    assert (done.returncode, "cameras[1].driver = 'simulated'" in done.stderr) == (2, True)
