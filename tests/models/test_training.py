import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sorter.core.errors import BadInputError
from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows
from sorter.sensing.datasets import DataSet, read_data_set
from sorter.simulator.rendered import render
from sorter_models import pretrained
from sorter_models.evaluation import evaluate
from sorter_models.export import ExportMismatchError
from sorter_models.spectra import blend
from sorter_models.training import train

ROOT = Path(__file__).parents[2]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.onnx"


def sugar(count=40, seed=0):
    return render("plums", count, seed)[1]


def noise(labels, groups=None, bands=40):
    ids = [str(row) for row in range(len(labels))]
    spectra = np.random.default_rng(0).normal(size=(len(labels), bands)).astype(np.float32)
    return DataSet("noise", ids, groups or ids, "label", labels, 900.0 + np.arange(bands), spectra)


def test_spectrum_model_predicts_a_number_for_fresh_items_and_describes_itself(out):
    data = sugar()
    train(data, out)
    model = Model(out)
    report = evaluate(model, sugar(seed=1))
    assert report["unseen"]["r2"] > 0.95
    assert report["trained_on"] == 0
    assert (model.card.target, model.card.unit) == ("ssc_percent", "%")
    assert len(model.card.quantiles) == 101
    assert model.card.quantiles[50] == pytest.approx(np.median(data.labels))


@pytest.mark.parametrize("form", ["%.6f", "%.3f", "%.4g"])
def test_rounded_training_rows_are_recognised_but_new_rows_with_their_ids_are_not(out, form):
    def rounded(data):
        return replace(data, spectra=np.char.mod(form, data.spectra).astype(np.float32))

    train(sugar(20), out, arch="ridge")
    assert evaluate(Model(out), rounded(sugar(20)))["trained_on"] == 20
    fresh = replace(sugar(20, seed=1), ids=sugar(20).ids)
    assert evaluate(Model(out), rounded(fresh))["trained_on"] == 0
    train(rounded(sugar(20)), out, arch="ridge")
    assert evaluate(Model(out), sugar(20))["trained_on"] == 20


@pytest.mark.parametrize("labels", [["a", "b"] * 15, [0.0, 1.0] * 15])
def test_unseen_score_far_above_the_training_score_is_doubted(out, capsys, labels):
    data = noise(labels, bands=200)
    data = replace(data, spectra=data.spectra + 0.1 * (np.arange(30) % 2)[:, None])
    train(data, out, arch="pls", list_rows=False)
    evaluate(Model(out), data)
    assert "under half the error" in capsys.readouterr().err
    evaluate(Model(out), replace(data, spectra=data.spectra[::-1]))
    assert "under half the error" not in capsys.readouterr().err


def test_same_seed_gives_the_same_file(tmp_path):
    for name in ("a.onnx", "b.onnx"):
        train(sugar(20), tmp_path / name, arch="ridge", seed=4)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_score_is_not_flattered_by_the_choice_of_model_or_by_repeat_scans(out):
    specimens = noise(["a", "b"] * 20).subset(np.repeat(range(40), 3))
    jitter = np.random.default_rng(1).normal(0, 0.01, specimens.spectra.shape)
    report = train(replace(specimens, spectra=specimens.spectra + jitter), out)
    assert report["scores"]["accuracy"] < 0.7


def test_classes_of_one_group_each_are_not_all_doubtful(out, capsys):
    labels = list("abc") * 10
    data = noise(labels, groups=labels)
    data = replace(data, spectra=data.spectra + 5 * np.eye(40, dtype=np.float32)[np.arange(30) % 3])
    train(data, out, arch="ridge")
    assert "nothing tests or calibrates" in capsys.readouterr().err
    assert min(output.confidence for output in judge_rows(Model(out), data)) > 0.6


def test_spectra_that_share_a_photo_stay_together_without_it(out):
    specimens = noise(["a", "b"] * 20).subset(np.repeat(range(40), 3))
    jitter = np.random.default_rng(1).normal(0, 0.01, specimens.spectra.shape)
    photos = [np.full((8, 8, 3), row // 3, np.uint8) for row in range(120)]
    rows = list(map(str, range(120)))
    pairs = replace(specimens, groups=rows, spectra=specimens.spectra + jitter, photos=photos)
    assert train(pairs, out, arch="ridge")["scores"]["accuracy"] < 0.7


def test_kernel_learns_what_no_straight_line_can(out):
    data = noise(["?"] * 120, bands=2)
    rings = ["inner" if radius < 1.15 else "outer" for radius in np.hypot(*data.spectra.T)]
    assert train(replace(data, labels=rings), out)["scores"]["accuracy"] > 0.9


@pytest.mark.parametrize("scale", [0, 1e-6, 1e9])
def test_flat_tiny_or_huge_spectra_give_finite_predictions(out, scale):
    data = sugar(12)
    spectra = data.spectra * scale if scale else np.arange(12.0)[:, None] * np.ones(119)
    data = replace(data, spectra=spectra.astype(np.float32))
    train(data, out)
    assert np.isfinite([output.value for output in judge_rows(Model(out), data)]).all()


def test_plain_network_reads_a_number_and_its_file_names_no_path(out):
    shades = np.linspace(40, 220, 40).round()
    photos = [np.full((30, 40, 3), shade, np.uint8) for shade in shades]
    ids, groups = [str(row) for row in range(40)], [str(row % 20) for row in range(40)]
    data = DataSet("shades", ids, groups, "shade", shades.tolist(), photos=photos)
    trained = train(data, out, arch="tiny-cnn", epochs=40)
    assert (trained["scores"]["rows"], trained["trained_on"]) == (8, 40)
    assert trained["scores"]["r2"] > 0.9
    for private in (ROOT, out.parent, sys.prefix, "site-packages"):
        assert str(private).encode() not in out.read_bytes()


def test_fused_model_is_as_good_as_its_better_sensor_and_outlives_either(out):
    data, fresh = (render("coal", 60, seed)[0] for seed in (0, 2))
    blind = replace(data, photos=render("coal", 60, seed=1)[0].photos)
    scores = train(blind, out, arch="tiny-cnn+ridge", epochs=8)["scores"]
    fused = Model(out)
    assert fused.card.inputs == ("photo", "spectrum")
    assert scores["accuracy"] == scores["alone"]["spectrum"]["accuracy"] == 1
    train(blind, alone := out.with_name("alone.onnx"), arch="ridge")
    spectra = fresh.only("spectrum")
    for got, wanted in zip(*(judge_rows(m, spectra) for m in (fused, Model(alone))), strict=True):
        assert (got.label, got.unknown) == (wanted.label, wanted.unknown)
        assert got.confidence == pytest.approx(wanted.confidence, abs=1e-4)
    # The photo has no say beside the spectrum, and all of it without.
    outputs = list(judge_rows(fused, fresh.only("photo")))
    assert len({output.confidence for output in outputs}) > 30
    assert sum(output.unknown for output in outputs) < 6
    assert fused.judge(np.full((64, 64, 3), 255, np.uint8), fresh.spectrum(0)).unknown


def test_budget_that_no_size_meets_is_refused_with_the_time(out):
    with pytest.raises(BadInputError, match=r"--budget-ms.*tiny-cnn takes .* even at 32 px"):
        train(render("plums", 20, 0)[0], out, arch="tiny-cnn", budget_ms=1e-6)


@pytest.mark.parametrize(("own", "spins"), [({}, False), ({"OMP_WAIT_POLICY": "ACTIVE"}, True)])
def test_waiting_threads_of_torch_sleep_unless_the_user_says_otherwise(own, spins):
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    told = subprocess.check_output(
        [sys.executable, "-c", "import sorter_models.torch_parts"],
        env=plain | own | {"OMP_DISPLAY_ENV": "VERBOSE"},
        stderr=subprocess.STDOUT,
    )
    assert (b"GOMP_SPINCOUNT = '0'" not in told) == spins


def test_unreachable_hub_points_to_local_weights(out, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    with pytest.raises(BadInputError, match=r"no route.*--weights"):
        train(render("plums", 20, 0)[0], out)


def test_pretrained_weights_are_found_in_a_folder_by_their_layers(tmp_path):
    from safetensors.torch import save_file

    source = pretrained.timm.create_model("mobilenetv3_small_100")
    deeper = source.state_dict() | {"blocks.6.0.conv.weight": source.conv_head.weight.clone()}
    save_file(deeper, tmp_path / "another.safetensors")
    name = "timm/mobilenetv3_small_100.lamb_in1k"
    with pytest.raises(BadInputError, match=rf"--weights.*{name}"):
        pretrained.pretrained(name, tmp_path)
    (tmp_path / "small").mkdir()
    save_file(source.state_dict(), tmp_path / "small" / "model.safetensors")
    assert pretrained.pretrained(name, tmp_path).conv_stem.weight.equal(source.conv_stem.weight)
    with pytest.raises(BadInputError, match=r"--weights.*No such file"):
        pretrained.pretrained(name, tmp_path / "gone")


def test_export_that_differs_from_training_leaves_the_old_model_in_place(out, monkeypatch):
    out.write_text("old")
    monkeypatch.setattr(blend.Blend, "raw", lambda _, data: np.zeros((len(data), 1)))
    with pytest.raises(ExportMismatchError):
        train(sugar(12), out, arch="ridge")
    assert [path.read_text() for path in out.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("data", "options", "says"),
    [
        (noise(["a"] * 6), {}, "two different values"),
        (noise(["a", "b"] * 3, ["g", "h"] * 3), {}, "groups = 2"),
        (noise(list("abcdef")), {}, "6 classes"),
        (noise(["a", "b"] * 3), {"arch": "tiny-cnn"}, "one of auto, kernel-ridge, ridge"),
        (noise(["a", "b"] * 3), {"epochs": 3}, "only for a network"),
        (noise(["a", "b"] * 3), {"full": True}, "only for a paper"),
        (noise(["a", "b"] * 3), {"weights": Path("weights")}, "only a photo model"),
    ],
)
def test_data_that_cannot_be_trained_on_is_refused(out, data, options, says):
    with pytest.raises(BadInputError, match=says):
        train(data, out, **options)
    assert not list(out.parent.iterdir())


def test_unwritable_out_is_refused_before_training(out, capsys):
    out.touch()
    with pytest.raises(BadInputError, match="--out"):
        train(sugar(), out / "below-a-file.onnx")
    assert "training" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "measure", "least"), [("textile-nirscan", "accuracy", 0.95), ("plum-brix", "r2", 0.5)]
)
def test_default_spectrum_model_learns_real_spectra(out, name, measure, least):
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.is_dir():
        pytest.skip(f"the public data set {name} is not in ../shared/data")
    assert train(read_data_set(folder), out)["scores"][measure] > least
