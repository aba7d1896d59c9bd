import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from sorter import presets
from sorter.cli.main import main
from sorter.inference.model import Model
from sorter.simulator.rendered import render

PLUMS = Path(presets.__file__).parent / "plums"


@pytest.fixture
def sorter(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)  # where `evaluate` leaves its report

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sorter", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def table():
    data = render("plums", 30, seed=2)[1]
    return pd.DataFrame(data.spectra, columns=data.wavelengths_nm).assign(ssc_percent=data.labels)


@pytest.fixture
def photos(tmp_path):
    data = render("plums", 12, seed=2)[0]
    for row, label in enumerate(data.labels):
        (tmp_path / "plums" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(data.photo(row)).save(tmp_path / "plums" / label / f"{row}.png")
    return tmp_path / "plums"


def saved(frame, tmp_path, name="spectra.csv"):
    frame.to_csv(tmp_path / name, index=False)
    return tmp_path / name


def without(modules, *arguments):
    code = f"""
import sys
class Uninstalled:
    def find_spec(self, name, *_):
        if name in {modules}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Uninstalled())
from sorter.cli.main import main
main()
"""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_evaluate_tells_training_rows_from_unseen_ones(sorter, table, tmp_path):
    model, some = tmp_path / "new" / "m.onnx", saved(table[:20], tmp_path, "some.csv")
    status, out, err = sorter("train", some, "--out", model, "--arch", "ridge", "--json")
    assert (status, json.loads(out)["trained_on"]) == (0, 20)
    assert "cross-validating pretreatment" in err
    _, out, _ = sorter("evaluate", model, saved(table, tmp_path), "--json")
    report = json.loads(out)
    assert (report["trained_on"], report["unseen"]["rows"], report["all"]["rows"]) == (20, 10, 30)
    assert report["latency_ms"].keys() == {"p50", "p99", "max", "bare_model"}


def test_evaluate_reports_classes_in_words(sorter, photos, tmp_path):
    status, out, _ = sorter("evaluate", PLUMS / "defects.onnx", photos)
    assert status == 0
    assert "accuracy: 1.0" in out
    assert (tmp_path / "defects-on-plums.html").is_file()


def test_predict_gives_what_the_line_gives_in_input_order_without_labels(sorter, table, tmp_path):
    spectra = table.drop(columns="ssc_percent")
    _, out, _ = sorter("predict", PLUMS / "sugar.onnx", saved(spectra, tmp_path))
    model, nm = Model(PLUMS / "sugar.onnx"), spectra.columns.to_numpy(float)
    line = [model.judge(spectrum=(nm, values)).value for values in spectra.to_numpy()]
    assert pd.read_csv(io.StringIO(out))["prediction"].tolist() == pytest.approx(line, rel=1e-6)


def test_predicted_names_cannot_run_as_formulas_but_numbers_stay_numbers(sorter, table, tmp_path):
    path = saved(table[:4].assign(id=["=1+1", "@sum", "-5", 'a,"b"']), tmp_path)
    _, out, _ = sorter("predict", PLUMS / "sugar.onnx", path)
    ids = [row["id"] for row in csv.DictReader(io.StringIO(out))]
    assert ids == ["'=1+1", "'@sum", "-5", 'a,"b"']


def test_predict_needs_no_training_library(photos):
    done = without(["torch", "sklearn", "scipy", "onnx"], "predict", PLUMS / "defects.onnx", photos)
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert len(rows) == 12
    assert all(row["id"].startswith(row["prediction"]) for row in rows)
    assert all(0.2 < float(row["confidence"]) <= 1 for row in rows)


def test_spectra_train_without_torch(table, tmp_path):
    path = saved(table, tmp_path)
    done = without(["torch", "timm"], "train", path, "--out", tmp_path / "m.onnx")
    assert done.returncode == 0, done.stderr


def test_missing_extra_gets_the_install_command(photos, tmp_path):
    done = without(["onnx"], "train", photos, "--out", tmp_path / "m.onnx")
    assert done.returncode == 2
    assert 'pip install ".[train]"' in done.stderr
    assert 'pip install "FILE.whl[train]"' in done.stderr


def test_gap_in_the_bands_is_refused_but_a_coarser_instrument_is_not(sorter, table, tmp_path):
    nm = table.columns[:-1]
    for kept, low, high in [([*nm[:30], *nm[60:]], nm[29], nm[60]), (nm[[0, -1]], nm[0], nm[-1])]:
        status, _, err = sorter("predict", PLUMS / "sugar.onnx", saved(table[kept], tmp_path))
        assert status == 2
        assert f"no band between {low:g} and {high:g} nm" in err
    coarse = saved(table[[*nm[:-1:4], nm[-1]]], tmp_path)
    assert sorter("predict", PLUMS / "sugar.onnx", coarse)[0] == 0


def test_gap_that_the_model_has_too_is_none(sorter, table, tmp_path):
    path, model = saved(table.drop(columns=table.columns[30:60]), tmp_path), tmp_path / "m.onnx"
    sorter("train", path, "--out", model, "--arch", "ridge")
    assert sorter("predict", model, path)[0] == 0


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_predictions_far_from_training_are_warned_of(sorter, table, tmp_path, command):
    assert "far outside" not in sorter(command, PLUMS / "sugar.onnx", saved(table, tmp_path))[2]
    table.iloc[:, 40:50] *= 100
    status, out, err = sorter(command, PLUMS / "sugar.onnx", saved(table, tmp_path))
    assert (status, "far outside" in err, "warning" in out) == (0, True, False)


@pytest.mark.parametrize(
    ("column", "by"), [("Group ID", "group"), ("Sample ID", "group"), ("Tree", "row")]
)
def test_train_says_what_it_ignores_and_how_it_splits(sorter, table, tmp_path, column, by):
    path = saved(table.assign(**{column: list("abcde") * 6}), tmp_path)
    options = "--out", tmp_path / "m.onnx", "--arch", "ridge", "--target", "ssc_percent"
    _, out, err = sorter("train", path, *options)
    assert f"choices, by {by}" in out
    assert ("no `group` column" in err) == ("ignoring the columns 'Tree'" in err) == (by == "row")


def test_names_of_spectrum_files_are_not_taken_for_photos(sorter, table, tmp_path):
    path = saved(table.assign(Filename=[f"s{row}.spc" for row in range(30)]), tmp_path)
    assert "\ns1.spc," in sorter("predict", PLUMS / "sugar.onnx", path)[1]
    status, _, err = sorter("train", path, "--out", tmp_path / "m.onnx")
    assert (status, err.count("rename it to `id`")) == (2, 1)


def test_data_that_does_not_fit_the_model_is_refused(sorter, table, photos, tmp_path):
    narrow = saved(table.iloc[:, 20:], tmp_path)
    (photos / "sound").rename(photos / "perfect")
    for command, model, data, says in [
        ("predict", "sugar.onnx", narrow, "needs 400 to 1000 nm"),
        ("predict", "defects.onnx", narrow, "needs a photo"),
        ("evaluate", "defects.onnx", narrow, "needs a photo"),
        ("evaluate", "sugar.onnx", photos, "needs a spectrum"),
        ("evaluate", "defects.onnx", photos, "['perfect']"),
    ]:
        status, out, err = sorter(command, PLUMS / model, data)
        assert (status, out) == (2, "")
        assert says in err


@pytest.mark.parametrize("budget", ["0", "nan"])
def test_budget_must_be_a_time(sorter, budget):
    status, _, err = sorter("train", "data", "--out", "m.onnx", "--budget-ms", budget)
    assert status == 2
    assert "must be above 0" in err
