import json
import shutil
import tomllib
import warnings

import numpy as np
import onnx
import pytest
import tomlkit
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sorter.commissioning.contents import contents
from sorter.config.recipe import ModelEntry
from sorter.config.writing import as_toml
from sorter.core.commands import Infer
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.daemon.setup import load
from sorter.daemon.shelf import fingerprint
from sorter.inference import model_file
from sorter.inference.jobs import run_job
from sorter.inference.model import Model
from sorter.inference.opening import open_model
from tests.inference.graphs import spectrum_model
from tests.lines import clean, edited, vetted_again, virtual

NM = np.linspace(500, 900, 12)
KINDS = np.arange(60) % 3
NOISE = np.random.default_rng(0).normal(0, 0.03, (60, 12))
SPECTRA = (0.3 + NOISE + 0.02 * KINDS[:, None] * np.sin(np.arange(12))).astype(np.float32)
WORDS = np.array(["pp", "abs", "聚酯"])[KINDS]
RANGE = {"range_nm": [500, 900]}
RGB = {"classes": ["r", "g", "b"], "scores": "logits", "colour_order": "RGB"}
PHOTO = RGB | {"mean": [0.0], "std": [1.0]}
WHOLE = Infer(1, 1, "", (), 0)


def described(file, **keys):
    recipe = file.parent / "try.toml"
    recipe.write_text(tomlkit.dumps({"models": {"m": {"file": file.name, **keys}}}), "utf-8")
    return open_model(recipe)


def from_sklearn(folder, estimator, labels, kind=np.float32, spectra=SPECTRA, **options):
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(spectra.astype(kind), labels)
        graph = to_onnx(estimator, spectra[:1].astype(kind), options=options or None)
    onnx.save(graph, folder / "m.onnx")
    return folder / "m.onnx"


def colour_model(
    folder, shape=("N", 3, 8, 8), kind="float32", last="Identity", weights=None, **how
):
    """Each channel's mean, times `weights`."""
    planar = shape[1] in (1, 3)
    weights = np.eye(3, dtype=np.float32) if weights is None else np.array(weights, np.float32)
    nodes = [
        helper.make_node("Cast", ["x"], ["levels"], to=onnx.TensorProto.FLOAT),
        helper.make_node(
            "ReduceMean", ["levels"], ["means"], axes=[2, 3] if planar else [1, 2], keepdims=0
        ),
        helper.make_node("MatMul", ["means", "weights"], ["raw"]),
        helper.make_node(last, ["raw"], ["y"], **{"axis": 0} if last == "LogSoftmax" else {}),
    ]
    given = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", given, shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [shape[0], weights.shape[1]])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "m.onnx", size_threshold=0, **how)
    return folder / "m.onnx"


def with_side_file(folder, **where):
    file = colour_model(folder, save_as_external_data=True, location="m.data")
    model = onnx.load(file, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = where.get(entry.key, entry.value)
    file.write_bytes(model.SerializeToString())
    return file


def flat(*rgb, side=8):
    return np.full((side, side, 3), rgb, np.uint8)


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def test_timm_export_with_its_side_file_gives_what_timm_gives(tmp_path):
    import timm
    import torch
    from PIL import Image

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=3, zero_init_last=False).eval()
    file = tmp_path / "m.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.zeros(1, 3, 56, 56),), file, dynamo=False)
    # As the default exporter leaves it, which takes far longer.
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="m.onnx.data")
    scale = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    model = described(file, **RGB, **scale, crop=0.875)
    assert (model.side_files, model.card.photo_px) == (["m.onnx.data"], 64)
    coarse = np.random.default_rng(1).integers(0, 256, (5, 2, 2, 3), np.uint8)
    photos = coarse.repeat(32, axis=1).repeat(32, axis=2)
    prepared = timm.data.create_transform(56, crop_pct=0.875, **scale)
    with torch.no_grad():
        batch = torch.stack([prepared(Image.fromarray(photo)) for photo in photos])
        wanted = network(batch).softmax(1).numpy()
    assert np.ptp(wanted, axis=0).max() > 0.01
    assert model.answers({"photo": photos})[0] == pytest.approx(wanted, abs=1e-4)
    output = run_job(model, WHOLE, [photos[0]])
    assert output.label == "rgb"[wanted[0].argmax()]
    assert output.confidence == pytest.approx(wanted[0].max(), abs=1e-4)


@pytest.mark.parametrize(
    ("estimator", "labels", "options"),
    [
        (make_pipeline(StandardScaler(), PCA(5), LogisticRegression()), WORDS, {}),
        (RandomForestClassifier(5, random_state=0), np.array([500, -1, 7])[KINDS], {}),
        (KNeighborsClassifier(), np.array([3, -1, 3])[KINDS], {"zipmap": False}),
        (KNeighborsClassifier(), WORDS, {"zipmap": False}),
        (LogisticRegression(C=100), WORDS, {"kind": np.float64, "zipmap": False}),
        (make_pipeline(StandardScaler(), SVC()), WORDS, {}),
        (SVC(), KINDS > 0, {}),
    ],
)
def test_sklearn_classifier_gives_its_own_labels_and_probabilities(
    tmp_path, estimator, labels, options
):
    model = described(from_sklearn(tmp_path, estimator, labels, **options), **RANGE)
    outputs = [run_job(model, WHOLE, [np.array([NM, row], np.float32)]) for row in SPECTRA]
    wanted = estimator.predict(SPECTRA)
    wanted = wanted.astype(int) if wanted.dtype == bool else wanted
    assert [output.label for output in outputs] == list(map(str, wanted))
    assert model.gives_confidence == hasattr(estimator, "predict_proba")
    sure = estimator.predict_proba(SPECTRA).max(axis=1) if model.gives_confidence else [1] * 60
    assert [output.confidence for output in outputs] == pytest.approx(sure, abs=1e-4)


def test_pixels_are_counted_by_the_label_even_where_another_class_is_likelier(tmp_path):
    svc = SVC(probability=True, C=0.3, random_state=0)
    labels = np.random.default_rng(3).permutation(KINDS)
    model = described(from_sklearn(tmp_path, svc, labels), **RANGE, classes=["a", "b", "c"])
    wanted = svc.predict(SPECTRA)
    assert (wanted != svc.predict_proba(SPECTRA).argmax(axis=1)).any()
    assert model.answers({"spectrum": SPECTRA})[0].argmax(axis=1).tolist() == wanted.tolist()
    rows = np.vstack([NM, SPECTRA[0], SPECTRA], dtype=np.float32)
    shares = run_job(model, Infer(1, 1, "", (), 0, pixels=True), [rows]).shares
    assert list(shares.values()) == pytest.approx(np.bincount(wanted) / 0.6, abs=1e-3)


@pytest.mark.parametrize("falling", [False, True])
def test_regressor_takes_its_wavelengths_as_a_list_a_range_or_a_file(tmp_path, falling):
    order, pls = slice(None, None, -1 if falling else 1), PLSRegression(3)
    file = from_sklearn(tmp_path, pls, KINDS + NOISE[:, 0], np.float64, SPECTRA[:, order])
    nm = NM[order].tolist()
    (tmp_path / "bands.txt").write_text("\n".join(["nm", *map(str, nm)]))
    (tmp_path / "train.csv").write_text(f"brix,{','.join(map(str, nm))}\n101{',0.5' * 12}\n")
    for keys in (
        {"wavelengths_nm": nm},
        {"range_nm": [nm[0], nm[-1]]},
        {"wavelengths_file": "bands.txt"},
        {"wavelengths_file": "train.csv"},
    ):
        model = described(file, target="brix", unit="°Bx", **keys)
        wanted = pls.predict(SPECTRA[:1, order]).item()
        assert model.judge(None, (NM, SPECTRA[0])).value == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("batch", ["N", 1, 3])
@pytest.mark.parametrize(
    ("shape", "kind", "keys", "means"),
    [
        ((3, 8, 8), "float32", {"mean": [0.5, 0.2, 0], "std": [0.5, 1, 0.1]}, [1, 0, 4]),
        ((8, 16, 3), "float16", {"mean": [0], "std": [1], "colour_order": "BGR"}, [0.4, 0.2, 1]),
        ((3, "H", "W"), "float64", {"mean": [0], "std": [1], "photo_px": 12}, [1, 0.2, 0.4]),
        ((8, 8, 3), "uint8", {}, [255, 51, 102]),
    ],
)
def test_photo_reaches_the_graph_in_its_layout_order_and_scale(
    tmp_path, batch, shape, kind, keys, means
):
    shrink = 0.01 if kind == "uint8" else 1
    file = colour_model(tmp_path, (batch, *shape), kind, weights=shrink * np.eye(3))
    model = described(file, **RGB | keys)
    side = model.card.photo_px
    got = model.answers(
        {"photo": np.stack([flat(0, 0, 0, side=side)] * 3 + [flat(255, 51, 102, side=side)])}
    )[0]
    assert got.shape == (4, 3)
    assert got[3] == pytest.approx(softmax(shrink * np.array(means)), abs=1e-3)


def test_grey_graph_with_one_score_gives_the_second_class_its_probability(tmp_path):
    keys = {"classes": ["dark", "light"], "mean": [0.5], "std": [0.25]}
    for last, more in ("Sigmoid", {}), ("Identity", {"scores": "logits"}):
        model = described(
            colour_model(tmp_path, (1, 1, 8, 8), last=last, weights=[[1]]), **keys | more
        )
        for level, label in (0, "dark"), (255, "light"):
            output = model.judge(flat(level, level, level))
            assert (output.label, output.confidence) == (label, pytest.approx(1 / (1 + np.exp(-2))))


@pytest.mark.parametrize("graph", [{"shape": (1, 3, 8, 8)}, {"shape": (3, 3, 8, 8)}])
def test_tiles_are_mapped_in_order_by_a_graph_of_fixed_batch(tmp_path, graph):
    model = described(colour_model(tmp_path, **graph), **PHOTO, tile_px=16)
    places = np.array([[0, 1, 2], [2, 2, 0]])
    picture = (255 * np.eye(3, dtype=np.uint8))[places].repeat(16, axis=0).repeat(16, axis=1)
    output = run_job(model, Infer(1, 1, "", (), 0, tile_px=model.card.tile_px), [picture])
    assert output.map == ((0, 1, 2), (2, 2, 0))


def test_graph_that_mixes_the_rows_of_a_batch_is_run_a_row_at_a_time(tmp_path):
    model = described(colour_model(tmp_path, last="LogSoftmax"), **PHOTO)
    photos = np.stack([flat(255, 0, 0), flat(0, 255, 0)])
    alone = model.answers({"photo": photos[:1]})[0][0]
    assert model.answers({"photo": photos})[0][0] == pytest.approx(alone)


def test_scores_that_stop_being_probabilities_give_no_verdict(tmp_path):
    file = colour_model(tmp_path, weights=[[1], [0], [0]])
    keys = {"classes": ["a", "b"], "scores": "probabilities", "std": [0.9]}
    model = described(file, **PHOTO | keys)
    assert model.judge(flat(200, 0, 0)).label == "b"
    assert run_job(model, WHOLE, [flat(255, 0, 0)]) is Reason.MODEL_FAILED


@pytest.mark.parametrize(
    ("graph", "keys", "words"),
    [
        *(({}, {key: None}, f"m.{key} is missing.* `{key} = ") for key in PHOTO),
        ({}, {"classes": ["a", "b"]}, "gives 3 scores, so write 3 classes"),
        ({}, {"classes": ["a", "b", "a"]}, "names 'a' twice"),
        ({}, {"scores": "probabilities"}, 'if those are logits, say "logits"'),
        ({"last": "Softmax"}, {}, "scores = 'logits': remove it"),
        ({"last": "Sigmoid"}, {}, "a sigmoid for each class"),
        ({}, {"mean": [127.5]}, r"so write \[0.5\]"),
        ({}, {"std": [0.5, 0.5]}, "one for each colour"),
        ({"kind": "uint8"}, {}, "mean = .*the graph takes bytes"),
        ({}, {"photo_px": 224}, "the graph takes 8 x 8 px"),
        ({"shape": (1, 3, "H", "W")}, {}, "photo_px is missing"),
        ({"shape": (1, 3, 5000, 5000)}, {}, "8 to 1024 px"),
        ({"shape": (10**6, 3, 8, 8)}, {}, "at most 64"),
        ({}, RANGE, "range_nm = .*takes a photo"),
        ({}, {"output": "z"}, "must be one of 'y'"),
        ({}, {"color_order": "RGB"}, "unknown key.*colour_order"),
        ({"weights": [[1]] * 3}, {"classes": None, "scores": None}, "target is missing"),
    ],
)
def test_photo_model_is_refused_until_it_is_rightly_described(tmp_path, graph, keys, words):
    keys = {key: value for key, value in (PHOTO | keys).items() if value}
    with pytest.raises(BadInputError, match=f"try.toml: .*{words}"):
        described(colour_model(tmp_path, **graph), **keys)


@pytest.mark.parametrize(
    ("labels", "keys", "words"),
    [
        (WORDS, {}, "wavelengths_file is missing.*12 evenly spaced"),
        (WORDS, {"wavelengths_nm": [500, 900]}, "takes 12; the first and last alone go in"),
        (WORDS, {"wavelengths_nm": [*NM[1:], 500]}, "must rise or fall"),
        (WORDS, RANGE | {"wavelengths_nm": list(NM)}, "gives the wavelengths already"),
        (WORDS, {"wavelengths_file": "none.csv"}, "none.csv"),
        (WORDS, RANGE | {"classes": ["a", "b", "c"]}, "the graph has its own"),
        (KINDS + 1, RANGE | {"classes": ["0", "1", "2"]}, "the graph has its own"),
        (KINDS + 1, RANGE | {"classes": ["a", "b"]}, r"each of the labels \[1, 2, 3\]"),
    ],
)
def test_spectrum_model_is_refused_until_it_is_rightly_described(tmp_path, labels, keys, words):
    with pytest.raises(BadInputError, match=words):
        described(from_sklearn(tmp_path, SVC(), labels), **keys)


def test_the_graphs_own_labels_in_another_order_change_nothing(tmp_path):
    file = from_sklearn(tmp_path, SVC(), WORDS)
    assert described(file, **RANGE, classes=["pp", "聚酯", "abs"]).card.classes == sorted(
        set(WORDS)
    )


def test_export_that_onnxruntime_refuses_for_its_doubles_is_told_the_cure(tmp_path):
    with pytest.raises(BadInputError, match=r"X.astype\(np.float32\)"):
        described(from_sklearn(tmp_path, SVC(), WORDS, np.float64), **RANGE)


def test_digest_covers_the_description_and_the_side_file_but_not_the_folder(tmp_path):
    (first := tmp_path / "first").mkdir()
    file = with_side_file(first)
    model = described(file, **PHOTO)
    shutil.copytree(first, tmp_path / "second")
    assert described(tmp_path / "second/m.onnx", **PHOTO).digest == model.digest
    assert Model(file, described=model.described).digest == model.digest
    changes = {"classes": ["g", "r", "b"]}, {"mean": [0.1]}, {"colour_order": "BGR"}, {"crop": 0.5}
    digests = {described(file, **PHOTO | change).digest for change in changes}
    with (first / "m.data").open("r+b") as weights:
        weights.write(np.float32(-1).tobytes())
    assert len({model.digest, *digests, described(file, **PHOTO).digest}) == 6
    assert model.judge(flat(255, 9, 0)).label == "r"  # by the weights that its digest names


def test_digest_covers_what_a_file_of_wavelengths_says(tmp_path):
    file, digests = from_sklearn(tmp_path, SVC(), WORDS), []
    for name, nm in ("a.txt", NM), ("b.txt", NM), ("a.txt", NM[::-1]):
        np.savetxt(tmp_path / name, nm, "%.3f")
        digests.append(described(file, wavelengths_file=name).digest)
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ({"location": "../other.data"}, "only from beside the model"),
        ({"location": "ABSOLUTE"}, "only from beside the model"),
        ({"location": "link.data"}, "a link out of the model's folder"),
        ({"location": "other.data"}, "must lie beside it"),
        ({"offset": "4"}, "cut short"),
        ({"length": "-1"}, "not a usable ONNX model"),
    ],
)
def test_weights_are_read_only_from_beside_the_model(tmp_path, monkeypatch, where, words):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "models").mkdir()
    (other := tmp_path / "other.data").write_bytes(bytes(36))
    (folder / "link.data").symlink_to(other)
    where = {key: value.replace("ABSOLUTE", str(other)) for key, value in where.items()}
    with pytest.raises(BadInputError, match=words):
        described(with_side_file(folder, **where), **PHOTO)


def test_side_file_counts_towards_the_limit_on_size(tmp_path, monkeypatch):
    file = with_side_file(tmp_path)
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", file.stat().st_size + 35)
    with pytest.raises(BadInputError, match="with any side files"):
        described(file, **PHOTO)


def test_bare_file_leads_to_inspect_whose_entry_guesses_nothing(tmp_path):
    file = colour_model(tmp_path, (1, 3, 8, 8))
    with pytest.raises(BadInputError, match=r"`sorter inspect`.*RECIPE.toml#m "):
        open_model(file)
    report = json.loads(json.dumps(contents(file)))
    assert (report["inputs"], report["outputs"]) == (["x: float [1, 3, 8, 8]"], ["y: float [1, 3]"])
    entry, recipe = report["recipe_entry"], tmp_path / "r.toml"
    assert tomllib.loads(entry) == {"models": {"m": {"file": "m.onnx", "stations": ["camera"]}}}
    for key in PHOTO:
        entry = entry.replace(f"# {key} =", f"{key} =")
    recipe.write_text(entry.replace('"second"', '"second", "third"'))
    assert open_model(recipe).judge(flat(0, 0, 255)).label == "third"


def test_argument_names_one_of_a_recipes_models(tmp_path):
    edited(tmp_path)
    assert open_model(tmp_path / "recipe.toml#sugar").path == tmp_path / "sugar.onnx"
    for name in "recipe.toml", "recipe.toml#salt":
        with pytest.raises(BadInputError, match="#NAME, where NAME must be one of 'defects'"):
            open_model(tmp_path / name)


def test_description_of_a_model_that_has_a_card_is_refused(tmp_path):
    with pytest.raises(BadInputError, match=r"range_nm = .*describes itself"):
        described(spectrum_model(tmp_path / "m.onnx", [[1], [1], [1]]), **RANGE)


def test_entry_given_another_file_drops_the_old_description(tmp_path):
    entry = ModelEntry(file="old.onnx", stations=["camera"], views=2, **PHOTO)
    other = entry.for_file(tmp_path, RANGE)
    assert (other.file, other.views, other.stated) == (str(tmp_path), 2, RANGE)


def test_highest_score_does_not_overrule_a_label_that_means_otherwise(tmp_path):
    file = from_sklearn(tmp_path, KMeans(3, n_init=1, random_state=0), None)  # gives distances
    with pytest.raises(BadInputError, match="its 'label' says otherwise"):
        described(file, **RANGE, classes=["a", "b", "c"], scores="logits")


def line(folder, models, rules):
    config = edited(folder, "plums")
    grades = [{"name": name, "exit": f"bin-{n}"} for n, name in enumerate("abc", 1)]
    rules = [{"name": f"rule-{n}", **rule} for n, rule in enumerate(rules)]
    recipe = {"format": 1, "name": "x", "grades": grades, "models": models, "rules": rules}
    (folder / "recipe.toml").write_text(tomlkit.dumps(recipe), "utf-8")
    return config


def test_line_sorts_by_two_descriptions_of_one_file(tmp_path):
    with_side_file(tmp_path)
    entry = {"file": "m.onnx", "stations": ["camera"], **PHOTO}
    models = {"one": entry, "two": entry | {"classes": ["g", "r", "b"]}}
    rules = [{"model": name, "classes": {"r": "c", "g": "a", "b": "a"}} for name in models]
    run = virtual(line(tmp_path, models, rules), items=6, symbolic=False)
    assert len({use.digest for use in load(str(tmp_path)).plan.models}) == 2
    report = clean(run)
    assert report["exits"] == {"bin-3": 6}


def test_recipe_copied_to_another_folder_finds_its_wavelengths(tmp_path):
    (first := tmp_path / "first").mkdir()
    file = from_sklearn(first, SVC(), KINDS)
    np.savetxt(first / "bands.txt", NM, "%.3f")
    entry = {"file": str(file), "stations": ["nir"], "wavelengths_file": "bands.txt"}
    rules = [{"model": "m", "classes": dict(zip("012", "abc", strict=True))}]
    setup, copy = load(line(first, {"m": entry}, rules)), edited(tmp_path / "second")
    (tmp_path / "second/recipe.toml").write_text(as_toml(setup.recipe))
    assert load(copy).plan == setup.plan == vetted_again(setup, tmp_path)
    before = fingerprint(setup.own_recipe)
    np.savetxt(first / "bands.txt", NM + 0.5, "%.3f")
    assert fingerprint(setup.own_recipe) not in (before, "")  # or a restart would ignore the change


@pytest.mark.parametrize(
    ("keys", "rule", "words"),
    [
        ({}, {"min_confidence": 0.6}, "min_confidence = 0.6: m.onnx gives no probabilities"),
        ({}, {"unknown": "c"}, "unknown = 'c': .*flags nothing"),
        ({"pixels": True}, {"share": "unknown"}, "share = 'unknown': .*flags nothing"),
    ],
)
def test_safeguard_that_the_model_cannot_give_is_refused(tmp_path, keys, rule, words):
    from_sklearn(tmp_path, SVC(), KINDS)
    entry = {"file": "m.onnx", "stations": ["nir"], **RANGE, **keys}
    rule = {"model": "m", "classes": dict(zip("012", "abc", strict=True)), **rule}
    with pytest.raises(BadInputError, match=words):
        load(line(tmp_path, {"m": entry}, [rule]))
