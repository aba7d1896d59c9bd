"""Rebuilds the presets' models from rendered items.

`python -m sorter_models.demo_models [PRODUCT...]`; with no name, all of them.
"""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from sorter import presets
from sorter.simulator.rendered import render
from sorter_models.training import train

# For each product, (file, arch) in the order of its rendered data sets.
DEMO_MODELS = {
    "plums": [("defects.onnx", "tiny-cnn"), ("sugar.onnx", "ridge")],
    "coal": [("lumps.onnx", "tiny-cnn+ridge")],
    "ten-lane": [("looks.onnx", "tiny-cnn"), ("moisture.onnx", "ridge")],
    "wool": [("wool.onnx", "ridge")],
    "macerals": [("macerals.onnx", "tiny-cnn")],
    "tailings": [("ash.onnx", "ga-bp")],
}
_ITEMS = 1200
_SEED = 7_000_001  # far from the seeds that people give the simulator, so its items are fresh


def rebuild(folder: Path, products: Sequence[str]) -> None:
    for product in products:
        models = DEMO_MODELS[product]
        for (file, arch), data in zip(models, render(product, _ITEMS, _SEED), strict=True):
            scores = train(data, folder / product / file, arch=arch, list_rows=False)["scores"]
            headline = "accuracy" if data.classes else "r2"
            print(f"{product}/{file}: {headline} {scores[headline]}")
    if "plums" in products:
        shutil.copyfile(folder / "plums" / "sugar.onnx", folder / "small-rig" / "sugar.onnx")


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= DEMO_MODELS.keys():
        sys.exit(f"each product must be one of {', '.join(DEMO_MODELS)}")
    rebuild(Path(presets.__file__).parent, sys.argv[1:] or list(DEMO_MODELS))
