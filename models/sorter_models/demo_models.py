"""Rebuilds the presets' models from rendered items: `python -m sorter_models.demo_models`."""

import shutil
from pathlib import Path

from sorter import presets
from sorter.simulator.rendered import render
from sorter_models.training import train

# For each product, (file, arch) in the order of its rendered data sets.
DEMO_MODELS = {
    "plums": [("defects.onnx", "tiny-cnn"), ("sugar.onnx", "ridge")],
    "coal": [("lumps.onnx", "tiny-cnn+ridge")],
    "ten-lane": [("looks.onnx", "tiny-cnn"), ("moisture.onnx", "ridge")],
}
_ITEMS = 1200
_SEED = 7_000_001  # far from the seeds that people give the simulator, so its items are fresh


def rebuild(folder: Path) -> None:
    for product, models in DEMO_MODELS.items():
        for (file, arch), data in zip(models, render(product, _ITEMS, _SEED), strict=True):
            scores = train(data, folder / product / file, arch=arch, list_rows=False)["scores"]
            headline = "accuracy" if data.classes else "r2"
            print(f"{product}/{file}: {headline} {scores[headline]}")
    shutil.copyfile(folder / "plums" / "sugar.onnx", folder / "small-rig" / "sugar.onnx")


if __name__ == "__main__":
    rebuild(Path(presets.__file__).parent)
