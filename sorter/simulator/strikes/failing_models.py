"""Swaps in a model that passes the daemon's trial item, and then fails on every other real one."""

import struct
import time
from collections.abc import Iterator
from functools import partial

from sorter.config.writing import as_toml
from sorter.inference.model import Model
from sorter.inference.model_file import ModelFile
from sorter.inference.protobuf import fields
from sorter.simulator.strikes.scene import Act, Scene, Steps, Strike
from sorter.simulator.swaps import field, recipe_with

TRIAL_MEANS = {"photo": 128.0, "spectrum": 0.5}
# From onnx.proto.
_GRAPH, _NODE, _INITIALIZER, _INPUT, _OUTPUT = 7, 1, 5, 1, 2
_FLOAT, _INT64 = 1, 7


def failing(model: Model, raises: bool) -> bytes:
    """Whether it fails hangs on the last digits of its input's mean. If not, it is as it was."""
    output, source = "probabilities" if model.card.classes else "value", model.card.inputs[0]
    constants = {"trial": TRIAL_MEANS[source], "wide": 9973.0, "most": 0.1, "zero": 0.0}
    nodes = [
        _node("Cast", [source], "~float", to=_FLOAT),
        _node("ReduceMean", ["~float"], "~mean", keepdims=0),
        _node("Sub", ["~mean", "~trial"], "~off"),
        _node("Mul", ["~off", "~wide"], "~angle"),
        _node("Sin", ["~angle"], "~luck"),
    ]
    if raises:
        nodes += [
            _node("Greater", ["~luck", "~most"], "~fails"),
            _node("Cast", ["~fails"], "~index", to=_INT64),
            _node("Gather", ["~zero", "~index"], "~added"),  # which has no second element
        ]
    else:
        nodes += [
            _node("Sub", ["~most", "~luck"], "~room"),
            _node("Sqrt", ["~room"], "~root"),
            _node("Mul", ["~root", "~zero"], "~added"),
        ]
    nodes.append(_node("Add", ["~sound", "~added"], output))
    added = b"".join([*nodes, *(_constant(f"~{k}", v) for k, v in constants.items())])
    return b"".join(
        field(number, b"".join(_renamed(value, output)) + added) if number == _GRAPH else whole
        for number, value, whole in fields(memoryview(ModelFile(model.path).content))
    )


def _renamed(graph: memoryview, output: str) -> Iterator[bytes | memoryview]:
    for number, node, whole in fields(graph):
        parts = (
            field(n, b"~sound") if n in (_INPUT, _OUTPUT) and name == output.encode() else part
            for n, name, part in fields(node)
        )
        yield field(number, b"".join(parts)) if number == _NODE else whole


def _node(operator: str, inputs: list[str], output: str, **integers: int) -> bytes:
    parts = [*(field(_INPUT, name.encode()) for name in inputs), field(_OUTPUT, output.encode())]
    parts.append(field(4, operator.encode()))
    for name, value in integers.items():  # its value, and that its type is an integer
        parts.append(field(5, field(1, name.encode()) + bytes([0x18, value, 0xA0, 0x01, 2])))
    return field(_NODE, b"".join(parts))


def _constant(name: str, value: float) -> bytes:
    shape_and_type = bytes([0x08, 1, 0x10, _FLOAT])
    named = field(8, name.encode()) + field(9, struct.pack("<f", value))
    return field(_INITIALIZER, shape_and_type + named)


def _swapped_in(raises: bool, scene: Scene, strike: Strike) -> Steps:
    setup, path = scene.setup, scene.folder / f"{strike.fault}.toml"
    name = next(name for name, model in setup.models.items() if not model.foreign)
    recipe = recipe_with(
        setup, name, path.with_suffix(".onnx"), failing(setup.models[name], raises)
    )
    path.write_text(as_toml(recipe), encoding="utf-8")
    asked_ns = time.monotonic_ns()
    answer = yield from scene.asked("recipe", file=str(path))
    if "error" in answer:
        strike.failures.append(f"its model was refused: {answer['error']}")
        return
    with strike.lasting():
        for _ in range(2):
            yield from scene.items_fed()
        yield from scene.asked("rollback", based_on=answer["recipe"]["id"])
    scene.confess("model failing", asked_ns)


ACTS: dict[str, Act] = {
    "model-raises": partial(_swapped_in, True),
    "model-nan": partial(_swapped_in, False),
}
