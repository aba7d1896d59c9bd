"""The names that --arch takes. A new one is a row here and a module with `learner`."""

import importlib
from typing import NamedTuple

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.datasets import DataSet
from sorter_models.fusion import fuse
from sorter_models.learners import Learner, Options

AUTO = "auto"
PHOTO, SPECTRUM, BOTH = ("photo",), ("spectrum",), ("photo", "spectrum")


class Architecture(NamedTuple):
    inputs: tuple[str, ...]
    module: str  # imported on use, so that spectra need no torch
    process: bool = False  # whether it takes process inputs


ARCHITECTURES = {
    "mobilenet": Architecture(PHOTO, "photos.choice"),
    "resnet18": Architecture(PHOTO, "photos.plain"),
    "tiny-cnn": Architecture(PHOTO, "photos.plain"),
    "kernel-ridge": Architecture(SPECTRUM, "spectra.choice"),
    "ridge": Architecture(SPECTRUM, "spectra.choice"),
    "pls": Architecture(SPECTRUM, "spectra.baselines"),
    "svm": Architecture(SPECTRUM, "spectra.baselines"),
    "cnn-cbam": Architecture(SPECTRUM, "papers.cnn_cbam"),
    "resvit": Architecture(PHOTO, "papers.resvit"),
    "coal-fusion": Architecture(BOTH, "papers.coal_fusion"),
    "vit": Architecture(PHOTO, "papers.vit"),
    "lrtr-scae-plsr": Architecture(SPECTRUM, "papers.lrtr_scae_plsr"),
    "attention-unetpp": Architecture(SPECTRUM, "papers.attention_unetpp"),
    "tr-vgg16": Architecture(PHOTO, "papers.tr_vgg16"),
    "ga-bp": Architecture(PHOTO, "papers.ga_bp", process=True),
}
_AUTO = {
    "photo": Architecture(PHOTO, "photos.choice", process=True),
    "spectrum": Architecture(SPECTRUM, "spectra.choice"),
}


def choose(arch: str | None, data: DataSet, options: Options) -> tuple[str, DataSet, Learner]:
    """The full name, the data that it reads, and the learner.

    Of pairs, one sensor's architecture reads that sensor alone; `auto` leaves a sensor's open.
    """
    fitting = {n: row for n, row in ARCHITECTURES.items() if set(row.inputs) <= set(data.inputs)}
    named = (arch if arch is not None else AUTO).lower().split("+")
    rows = {name: fitting[name] for name in named if name in fitting}
    taken = [sensor for row in rows.values() for sensor in row.inputs]
    left = [sensor for sensor in data.inputs if sensor not in taken and AUTO in named]
    if len(rows) + named.count(AUTO) != len(named) or len(set(taken)) != len(taken):
        allowed = f"for this data set, one of {AUTO}, {', '.join(fitting)}"
        if len(data.inputs) > 1:
            allowed += ", or one for each sensor joined by +"
        raise BadInputError(mistake(data.name, "--arch", arch, allowed))
    chosen = sorted([*rows.items(), *((AUTO, _AUTO[s]) for s in left)], key=lambda c: c[1].inputs)
    data = data.only(*taken, *left)
    if options.weights and not data.has_photos:
        allowed = "only a photo model starts from pretrained weights"
        raise BadInputError(mistake(data.name, "--weights", str(options.weights), allowed))
    modules = [row.module for _, row in chosen]
    if options.epochs and all(module.startswith("spectra.") for module in modules):
        raise BadInputError(mistake(data.name, "--epochs", options.epochs, "only for a network"))
    if options.full and "resnet18" not in rows and not any("papers." in each for each in modules):
        raise BadInputError(
            mistake(data.name, "--full", True, "only for a paper's --arch, or resnet18")
        )
    if data.process and not (len(chosen) == 1 and chosen[0][1].process):
        allowed = "only a model of photos alone takes these: the default, or --arch ga-bp"
        raise BadInputError(mistake(data.name, "--process", list(data.process), allowed))
    learners: dict[str, Learner] = {
        row.inputs[0]: importlib.import_module(f"sorter_models.{row.module}").learner(name, options)
        for name, row in chosen
    }
    learner = fuse(learners, options.seed) if len(learners) > 1 else learners[data.inputs[0]]
    return "+".join(dict.fromkeys(name for name, _ in chosen)), data, learner
