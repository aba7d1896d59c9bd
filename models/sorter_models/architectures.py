"""The names that --arch takes. A new one is a row here and a module with `learner`."""

import importlib

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.datasets import DataSet
from sorter_models.fusion import fuse
from sorter_models.learners import Learner, Options

# Name: (the sensor it reads, its module). Imported on use, so that spectra need no torch.
ARCHITECTURES = {
    "mobilenet": ("photo", "sorter_models.finetuning"),
    "tiny-cnn": ("photo", "sorter_models.finetuning"),
    "kernel-ridge": ("spectrum", "sorter_models.ridge"),
    "ridge": ("spectrum", "sorter_models.ridge"),
}
_DEFAULTS = {"photo": "mobilenet", "spectrum": "kernel-ridge"}


def choose(arch: str | None, data: DataSet, options: Options) -> tuple[str, Learner]:
    """The full name and the learner. A sensor for which `arch` names nothing gets its default."""
    fitting = {name: row[0] for name, row in ARCHITECTURES.items() if row[0] in data.inputs}
    named = arch.lower().split("+") if arch is not None else []
    asked = {fitting[name]: name for name in named if name in fitting}
    if len(asked) != len(named):
        allowed = f"for this data set, one of {', '.join(fitting)}"
        if len(data.inputs) > 1:
            allowed += ", or one for each sensor joined by +"
        raise BadInputError(mistake(data.name, "--arch", arch, allowed))
    if options.weights and not data.has_photos:
        allowed = "only a photo model starts from pretrained weights"
        raise BadInputError(mistake(data.name, "--weights", str(options.weights), allowed))
    names = {sensor: asked.get(sensor, _DEFAULTS[sensor]) for sensor in data.inputs}
    learners: dict[str, Learner] = {
        sensor: importlib.import_module(ARCHITECTURES[name][1]).learner(name, options)
        for sensor, name in names.items()
    }
    learner = fuse(learners, options.seed) if len(learners) > 1 else learners[data.inputs[0]]
    return "+".join(names.values()), learner
