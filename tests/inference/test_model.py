import numpy as np
import onnx
import pytest

from sorter.core.commands import Infer
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.daemon.products import vetted
from sorter.daemon.setup import load
from sorter.inference import model as module
from sorter.inference.jobs import run_job
from sorter.inference.model import Model
from sorter.inference.session import Gpu
from tests.inference.graphs import spectrum_model
from tests.lines import edited

JOB = Infer(1, 1, "", (), 0)
RAMP = np.array([[400.0, 800.0], [0.0, 4.0]], np.float32)


def test_spectrum_is_resampled_to_the_models_wavelengths(tmp_path):
    model = Model(spectrum_model(tmp_path / "m.onnx", [[1], [10], [100]]))
    assert run_job(model, JOB, [RAMP]).value == pytest.approx(321)


def test_model_that_gives_nan_or_lacks_its_input_gives_a_reason(tmp_path):
    model = Model(spectrum_model(tmp_path / "m.onnx", [[1], [np.nan], [1]]))
    assert run_job(model, JOB, [RAMP]) is Reason.MODEL_FAILED
    assert run_job(model, JOB, [None]) is Reason.NO_READING


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ({"format": None}, "metadata.sorter is missing"),
        ({"format": 2}, "metadata.sorter.format = 2: this version of sorter reads format 1"),
        ({"classes": ["a", "b"]}, "gives 1 numbers"),
        ({"wavelengths": (501, 502)}, "the graph must take these"),
        ({"wavelengths": (503, 502, 501)}, "must rise"),
        ({"photo_px": 10**6}, "<= 1024"),
        ({"either_sensor": True}, "needs both"),
        ({"classes": ["a", "a"]}, "must all differ"),
    ],
)
def test_model_that_misdescribes_itself_is_refused(tmp_path, card, words):
    with pytest.raises(BadInputError, match=f"m.onnx: .*{words}"):
        Model(spectrum_model(tmp_path / "m.onnx", [[1], [1], [1]], **card))


def test_gpu_line_opens_each_model_once_and_on_the_gpu(tmp_path, monkeypatch):
    config = edited(tmp_path, station=[("[belt]", "[inference]\ngpu = true\n[belt]")])
    asked, opens = [], module.open_session
    monkeypatch.setattr(
        module, "open_session", lambda *given: asked.append(given[2]) or opens(*given[:2], None)
    )
    assert len(load(config).models) == len(asked) == asked.count(Gpu()) > 0


def pixel_line(folder, batch):
    """One file judges the whole item, and its pixels."""
    config = edited(folder, "plums")
    file = spectrum_model(folder / "m.onnx", np.eye(3), classes=["a", "b", "c"])
    graph = onnx.load(file)
    if batch:
        graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(graph, file)
    (folder / "recipe.toml").write_text("""
        format = 1
        name = "both"
        grades = [{ name = "g", exit = "end" }]
        models.whole = { file = "m.onnx", stations = ["nir"] }
        models.parts = { file = "m.onnx", stations = ["nir"], pixels = true }
        rules = [
            { name = "whole", model = "whole", classes = { a = "g", b = "g", c = "g" } },
            { name = "parts", model = "parts", share = "a", bands = [{ grade = "g" }] },
        ]
    """)
    return config


def test_model_that_takes_no_batch_is_refused_for_pixels(tmp_path):
    with pytest.raises(BadInputError, match=r"models.parts.file = 'm.onnx': must take a batch"):
        load(pixel_line(tmp_path, 1))


def test_whole_item_and_its_pixels_are_costed_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "bare_ms", lambda model, runs, rows=1: rows)
    setup = vetted(load(pixel_line(tmp_path, None)), None)
    assert sorted(setup.costs_ns.values()) == [10**6, 1024 * 10**6]
