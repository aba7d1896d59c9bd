"""The command that makes a model."""

from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.data_options import Belt, Column, TilePx, reading
from sorter.cli.options import AsJson, DataPath, needing, show
from sorter.cli.progress import Progress, ProgressFd
from sorter.core.errors import BadInputError, mistake


def train(
    data: DataPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")],
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What to predict: `label`, or the only other column."),
    ] = None,
    arch: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="In place of trying several. Photos: mobilenet, resnet18, tiny-cnn, vit, resvit, "
            "tr-vgg16, ga-bp. Spectra: kernel-ridge, ridge, pls, svm, cnn-cbam, lrtr-scae-plsr, "
            "attention-unetpp. Pairs: coal-fusion, or one of each joined by +.",
        ),
    ] = None,
    budget_ms: Annotated[float, typer.Option(help="The model's time an item, one thread.")] = 2.0,
    process: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A number known beside each photo. Repeatable."),
    ] = None,
    tile_px: TilePx = None,
    column: Column = None,
    belt_reflectance: Belt = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes splits and training.")] = 0,
    weights: Annotated[
        Path | None,
        typer.Option(help="Pretrained weights (a file, or a folder) in place of the model hub's."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Of a network, in place of its own.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="A paper's whole training, which wants a GPU.")
    ] = False,
    progress_fd: ProgressFd = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on photos, spectra, cubes, or pairs of a photo and a spectrum."""
    from sorter.config.plugins import load
    from sorter.inference.predictions import tell
    from sorter.inference.tile_sets import tiled
    from sorter.sensing.columns import plain_name
    from sorter.sensing.datasets import read_data_set

    if not budget_ms > 0:
        raise BadInputError(mistake("train", "--budget-ms", budget_ms, "must be above 0"))
    progress = Progress("train", progress_fd)
    progress.advance("reading")
    how = reading("train", column, belt_reflectance)
    how |= {"masks": True, "inputs": ["photo"]} if tile_px else {"pixels": True}
    gauges = [*dict.fromkeys(map(plain_name, process or []))]
    rows = read_data_set(data, target, process=gauges, **how)
    rows = tiled(rows, tile_px) if tile_px else rows
    tell(rows.notes)
    options = {"budget_ms": budget_ms, "seed": seed, "weights": weights, "epochs": epochs}
    with needing(rows.has_photos):
        try:
            learn = load("training", "train")
            report = learn(rows, out, arch=arch, full=full, listener=progress, **options)
        except ModuleNotFoundError:
            progress({"trouble": "not_installed"})
            raise
    show(report, as_json)
