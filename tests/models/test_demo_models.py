from pathlib import Path

import cv2
import numpy as np
import pytest

from sorter import presets
from sorter.inference.model import Model
from sorter.inference.predictions import readings
from sorter.simulator.rendered import render
from sorter_models.demo_models import DEMO_MODELS
from sorter_models.scores import score

SHIPPED = [
    (product, index, file)
    for product, models in DEMO_MODELS.items()
    for index, (file, _) in enumerate(models)
]


def through_a_camera(photo, rng):
    large = cv2.resize(photo, None, fx=2.5, fy=2.5)
    mosaic = large[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = large[::2, ::2, 0], large[1::2, 1::2, 2]
    rgb = cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2RGB)
    top, bottom, left, right = 1 + (rng.uniform(0, 0.03, 4) * len(rgb)).astype(int)
    return rgb[top:-bottom, left:-right]


@pytest.mark.parametrize(("product", "index", "file"), SHIPPED)
def test_shipped_model_is_small_and_judges_fresh_items_seen_through_a_camera(product, index, file):
    path = Path(presets.__file__).parent / product / file
    rows = 30 if product == "tailings" else 200  # its median filter is slow
    model, data, rng = Model(path), render(product, rows, seed=5)[index], np.random.default_rng(0)
    predictions, flagged = [], 0
    for row in range(len(data)):
        photo, *rest = readings(data, row)
        output = model.judge(None if photo is None else through_a_camera(photo, rng), *rest)
        flagged += output.unknown
        predictions.append(output.label or output.value)
    assert (
        score(data.labels, predictions, data.classes)["accuracy" if data.classes else "r2"] > 0.95
    )
    assert flagged <= 0.02 * rows
    assert path.stat().st_size < 170_000
    assert model.card.data.startswith("rendered-")
