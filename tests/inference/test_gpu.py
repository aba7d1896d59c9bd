"""The ways to run a model on a GPU. The CPU's provider stands in, except where a test has one."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from onnx import TensorProto, helper, numpy_helper

from sorter.config.presets import PRESETS
from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.inference import fastest as module
from sorter.inference.batches import Batches, batch_sizes
from sorter.inference.card import Card
from sorter.inference.fastest import KEPT_ENGINES, fastest
from sorter.inference.half import halved
from sorter.inference.model import Model
from sorter.inference.session import CPU, CUDA, Gpu, _tensor_rt, has_cuda
from sorter.simulator.rendered import render
from sorter.simulator.rounding import near
from sorter.simulator.senses import Symbolic
from tests.inference.graphs import spectrum_model
from tests.lines import edited, virtual

WISH = Gpu(CPU, fp16=True, batch=6)


def network(path, gain=1.0, across_rows=False):
    """A convolution and a product. `gain` is given by the first, and taken back by the second."""
    draw, node = np.random.default_rng(0), helper.make_node
    weights = {"scale": 1 / 255, "w": gain * draw.normal(size=(4, 3, 3, 3))}
    weights |= {"head": draw.normal(size=(4, 2)) / gain}
    nodes = [
        node("Cast", ["photo"], ["floats"], to=TensorProto.FLOAT),
        node("Mul", ["floats", "scale"], ["scaled"], "scaling"),
        node("Transpose", ["scaled"], ["planes"], perm=[0, 3, 1, 2]),
        node("Conv", ["planes", "w"], ["maps"]),
        node("Relu", ["maps"], ["active"]),
        node("GlobalAveragePool", ["active"], ["pooled"]),
        node("Flatten", ["pooled"], ["features"]),
        node("MatMul", ["features", "head"], ["raw"]),
        node("Softmax", ["raw"], ["probabilities"], axis=0 if across_rows else 1),
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("photo", TensorProto.UINT8, ["N", 16, 16, 3])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["N", 2])],
        [numpy_helper.from_array(np.float32(each), name) for name, each in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    card = {"format": 1, "target": "label", "photo_px": 16, "classes": ["a", "b"]}
    helper.set_model_props(model, {"sorter": json.dumps(card)})
    onnx.save(model, path)
    return path


def chosen(path, wish=WISH):
    model = fastest(path, wish, {}, notes := [])
    return model, [note.removeprefix(f"{path.name} ") for note in notes]


def test_only_the_span_from_convolution_to_product_is_halved(tmp_path):
    half = onnx.load_from_string(halved(network(tmp_path / "m.onnx").read_bytes()))
    onnx.checker.check_model(half, full_check=True)
    values = onnx.shape_inference.infer_shapes(half).graph.value_info
    halves = {v.name for v in values if v.type.tensor_type.elem_type == TensorProto.FLOAT16}
    ops = [n.op_type for n in half.graph.node if n.op_type != "Cast" and n.output[0] in halves]
    assert ops == ["Conv", "Relu", "GlobalAveragePool", "Flatten", "MatMul"]


def test_network_that_fp16_suits_runs_so_under_its_own_digest(tmp_path):
    model, notes = chosen(path := network(tmp_path / "m.onnx"))
    assert notes == ["runs on CPU, fp16, in batches of up to 6"]
    assert (model.batch, model.digest) == (6, Model(path).digest)


def test_network_that_overflows_fp16_stays_in_fp32(tmp_path):
    _, notes = chosen(network(tmp_path / "m.onnx", gain=1e6))
    assert notes[0].startswith("does not run on CPU, fp16")
    assert notes[1:] == ["runs on CPU, fp32, in batches of up to 6"]


def test_graph_that_mixes_its_rows_gets_no_batches(tmp_path):
    model, notes = chosen(network(tmp_path / "m.onnx", across_rows=True))
    assert (model.batch, notes[-1]) == (1, "runs on CPU, fp32")


def test_spectra_stay_in_fp32(tmp_path):
    _, notes = chosen(spectrum_model(tmp_path / "m.onnx", [[1], [2], [3]]))
    assert notes == ["runs on CPU, fp32, in batches of up to 6"]


def test_tensor_rt_that_does_not_open_is_passed_over_and_old_engines_go(tmp_path, monkeypatch):
    monkeypatch.setattr(module.ctypes.util, "find_library", lambda name: name)
    for age in range(2 * KEPT_ENGINES):
        (old := tmp_path / "engines" / str(age)).mkdir(parents=True)
        os.utime(old, (0, 1000 - age))
    wish = Gpu(CPU, batch=2, engines=str(tmp_path / "engines"))
    model, notes = chosen(network(tmp_path / "m.onnx"), wish)
    assert "on Tensorrt" in notes[0] and notes[-1].startswith("runs on")
    kept = {each.name.partition("-")[0] for each in Path(wish.engines).iterdir()}
    assert kept == {model.digest, *map(str, range(KEPT_ENGINES - 1))}


def test_session_sees_only_the_warmed_sizes(tmp_path):
    class Noting(Batches):
        def _bind(self, names, feed):
            seen.append(len(feed["spectrum"]))
            return super()._bind(names, feed)

    seen, model = [], Model(spectrum_model(tmp_path / "m.onnx", [[1], [0], [0]]))
    session, earlier = Noting(model._session, "cpu", 12), []
    for rows in [*range(1, 20), 3, 1]:
        spectra = np.random.default_rng(rows).random((rows, 3), np.float32)
        earlier.append((session.run(["value"], {"spectrum": spectra})[0], spectra[:, :1]))
    assert all(np.array_equal(*pair) for pair in earlier)
    assert seen == batch_sizes(12) == [1, 2, 4, 8, 12]


@pytest.mark.parametrize("provider", [CPU, CUDA])
def test_presets_model_gives_the_cpus_answers_in_fp16_batches(provider):
    path = PRESETS / "plums/defects.onnx"
    if provider == CUDA and not has_cuda():
        with pytest.raises(BadInputError, match="asks for a GPU"):
            chosen(path, Gpu(fp16=True, batch=8))
        return
    (model, notes), plain = chosen(path, Gpu(provider, fp16=True, batch=8)), Model(path)
    assert "fp16" in notes[-1]
    photos = [*map(render("plums", 7, seed=1)[0].photo, range(7))]
    together = model.judge_all([model.feed(photo, None, ()) for photo in photos])
    for got, wanted in zip(together, map(plain.judge, photos), strict=True):
        assert (got.label, got.confidence) == (wanted.label, pytest.approx(wanted.confidence, 0.02))


@pytest.mark.parametrize(
    ("gpu", "error", "clean"), [(True, 0.005, True), (True, 0.1, False), (False, 0.005, False)]
)
def test_referee_allows_a_gpu_its_rounding_and_no_more(tmp_path, monkeypatch, gpu, error, clean):
    def infer(senses, job):
        output = exact(senses, job)
        if output.value is None:
            return replace(output, confidence=output.confidence - error)
        return replace(output, value=output.value + 10 * error)

    exact, station = Symbolic.infer, [("[belt]", "[inference]\ngpu = true\n[belt]")] * gpu
    monkeypatch.setattr(Symbolic, "infer", infer)
    assert virtual(edited(tmp_path, "plums", station), items=50).run()["clean"] == clean


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Output("a", 0.9, unknown=True), Output("a", 0.9)),
        (Output("a", 0.9), Output("b", 0.9)),
        (Output("a", 0.6, shares={"b": 40, "c": 0}), Output("a", 0.6, shares={"b": 0, "c": 40})),
        (Output(value=100.0), Output(value=100.5)),
    ],
)
def test_other_answers_are_not_near(one, other):
    card = Card(format=1, target="x", quantiles=[95, 105])
    assert near(one, one, card) and not near(one, other, card)


def test_error_is_seen_though_every_trial_item_saturates(tmp_path):
    class Skewed(Model):
        def numbers(self, feed):
            return [np.tile([1 - self.rest, self.rest], (len(feed["photo"]), 1))]

    model, reference = (Skewed(network(tmp_path / "m.onnx")) for _ in "ab")
    model.rest = reference.rest = 1e-3
    module._require_same(model, reference)
    model.rest = 2e-3
    with pytest.raises(module.ModelFailedError, match="out by"):
        module._require_same(model, reference)


def test_tensor_rt_is_given_no_empty_path():
    assert "" not in _tensor_rt(Gpu()).values()
    assert "kept" in _tensor_rt(Gpu(engines="kept")).values()
