"""The papers' pipelines, as the benchmark runs them. Their ViT is cut down to one block."""

from functools import partial

import numpy as np
import pytest
import timm

from sorter.inference.fastest import fastest
from sorter.inference.session import CPU, Gpu
from sorter_peers import papers
from sorter_peers.turns import Job


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    def create(made, name, **settings):
        return made(name, **settings, **{"depth": 1, "embed_dim": 48} if "vit" in name else {})

    monkeypatch.setattr(timm, "create_model", partial(create, timm.create_model))
    for setting in "set_num_threads", "set_flush_denormal":  # they would outlast the test
        monkeypatch.setattr(papers.torch, setting, lambda value: None)


@pytest.mark.parametrize("paper", [papers.plum, papers.coal])
def test_pipeline_takes_a_raw_frame_to_a_class(paper):
    step = paper(Job("", "", {"belt_rgb": [20, 20, 20], "contrast": 12}), 1)
    frame = np.full((200, 300), 20, np.uint8)
    with pytest.raises(ValueError, match="empty"):
        step(frame)
    frame[50:150, 100:200] = 200
    assert step(frame) in range(papers.CLASSES)


def test_vit_is_a_model_of_ours_that_runs_in_fp16_batches(tmp_path):
    papers.write_vit(path := tmp_path / "vit.onnx")
    fastest(path, Gpu(CPU, fp16=True, batch=4), {}, notes := [])
    assert notes == ["vit.onnx runs on CPU, fp16, in batches of up to 4"]
