import numpy as np
import pytest

from sorter.core.commands import Infer
from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.inference.model import Model
from sorter.inference.worker import run_job
from tests.inference.graphs import spectrum_model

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
        ({"wavelengths": (1, 2)}, "the graph must take these"),
        ({"wavelengths": (3, 2, 1)}, "must rise"),
        ({"photo_px": 10**6}, "<= 1024"),
    ],
)
def test_model_that_misdescribes_itself_is_refused(tmp_path, card, words):
    with pytest.raises(BadInputError, match=f"m.onnx: .*{words}"):
        Model(spectrum_model(tmp_path / "m.onnx", [[1], [1], [1]], **card))
