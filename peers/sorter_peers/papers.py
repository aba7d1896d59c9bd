"""The plum and the coal paper's pipelines, in torch. Random weights take as long as trained ones.

Run as a module, it writes ViT-B/16 as a model file of sorter's, for the GPU's benchmark.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from torch import Tensor, nn

from sorter.inference.card import CARD_FORMAT, CARD_KEY
from sorter_models.graphs import Graph
from sorter_models.learners import Options
from sorter_models.papers import cnn_cbam, resvit
from sorter_models.papers.coal_fusion import Joined
from sorter_models.papers.transfer import TwoParts
from sorter_models.torch_parts import IMAGENET, FromPixels, exported
from sorter_peers.script import cropped
from sorter_peers.turns import Job, Pixels, Step

SIDE, CLASSES, BANDS = 224, 5, 2048


def plum(job: Job, threads: int) -> Step:
    return _pipeline(job, threads, _vit().eval())


def coal(job: Job, threads: int) -> Step:
    spectra = np.random.default_rng(0).random((2, BANDS), np.float32)
    early, transformer = resvit.around(timm.create_model("resnet18", num_classes=0))
    branch = cnn_cbam.spectrum_branch(spectra, Options(full=True))
    network = TwoParts(early, Joined(transformer, branch, CLASSES)).eval()
    return _pipeline(job, threads, lambda photo: network(photo, torch.from_numpy(spectra[:1]))[0])


def _vit() -> nn.Module:
    vit = timm.create_model("vit_base_patch16_224", num_classes=CLASSES)
    return nn.Sequential(FromPixels(*IMAGENET), vit, nn.Softmax(dim=1))


def _pipeline(job: Job, threads: int, network: Callable[[Tensor], Tensor]) -> Step:
    """Items are found as by the script, which is quicker than the papers' own filters."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # random weights can make them, and they are slow

    @torch.inference_mode()
    def step(frame: Pixels) -> int:
        photo = cropped(frame, job, SIDE)
        return int(network(torch.from_numpy(photo)[None]).argmax())

    return step


def write_vit(path: Path) -> None:
    network, graph = exported(_vit().eval(), torch.zeros((2, SIDE, SIDE, 3)).byte()), Graph()
    (given,) = graph.embed(network, graph.input("photo", onnx.TensorProto.UINT8, SIDE, SIDE, 3))
    graph.output(given, "probabilities", CLASSES)
    model = graph.finish()
    card = {"format": CARD_FORMAT, "target": "label", "photo_px": SIDE}
    card |= {"classes": [str(number) for number in range(CLASSES)]}
    onnx.helper.set_model_props(model, {CARD_KEY: json.dumps(card)})
    path.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    write_vit(Path(sys.argv[1]))
