"""A model file: its protobuf fields, its side files and its card."""

import functools
import json
from contextlib import suppress

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, helper, numpy_helper

from sorter.core.errors import BadInputError
from sorter.inference.foreign.lineage import Lineage
from sorter.inference.model import Model, ModelFailedError
from sorter.inference.model_file import ModelFile
from sorter.inference.protobuf import MalformedError, fields, heading
from tests.fuzz.mutation import NUMBERS, of_bytes, of_json
from tests.fuzz.target import saved, target
from tests.fuzz.targets.instruments import assert_wavelengths


def model_of(nodes, tensors=(), output="value"):
    given = helper.make_tensor_value_info("spectrum", TensorProto.FLOAT, ["N", 3])
    gives = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [given], [gives], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def outside(location="w.data"):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3, 1], data_location=1)
    for key, value in {"location": location, "offset": "4", "length": "12"}.items():
        tensor.external_data.add(key=key, value=value)
    return tensor


def _graphs():
    node, labels = helper.make_node, numpy_helper.from_array(np.array([3, -1]), "labels")
    models = [
        model_of([node("MatMul", ["spectrum", "w"], ["value"])], [outside()]),
        model_of([node("Constant", [], ["value"], value=outside("./w.data"))]),
        model_of([node("Gather", ["labels"], ["a"]), node("Cast", ["a"], ["value"])], [labels]),
        model_of([node("ZipMap", ["spectrum"], ["value"], classlabels_strings=["a", "b"])]),
    ]
    return [model.SerializeToString() for model in models]


def of_protobuf(data, dice):
    """One field at any depth, with the lengths around it put right."""
    with suppress(MalformedError, IndexError):
        parts = list(fields(memoryview(data)))
        at = dice.choices(range(len(parts)), [len(part.whole) for part in parts])[0]
        number, value, whole = parts[at].number, bytes(parts[at].value), bytes(parts[at].whole)
        inner = [bytes(each.whole) for each in fields(parts[at].value)] if whole[0] & 2 else []
        cut, way = dice.randrange(len(inner) + 1), dice.random()
        if not whole[0] & 7:  # a number, which is a heading's second half
            new = (
                whole[: -len(value)]
                + heading(0, dice.choice([*range(20), *NUMBERS[:14]]) % 2**64)[1:]
            )
        elif way < 0.1:
            new = dice.choice(
                [b"", whole * 2, bytes([whole[0] | 128, 128, 128, 128, 16]) + whole[1:]]
            )
        else:  # a message that comes in two parts is merged
            halves = [b"".join(inner[:cut]), b"".join(inner[cut:])]
            contents = halves if way < 0.2 else [of_protobuf(value, dice)]
            new = b"".join(heading(number, len(each)) + each for each in contents)
        return b"".join(new if n == at else part.whole for n, part in enumerate(parts))
    return of_bytes(data, dice)


def names_a_file(message):
    if isinstance(message, TensorProto):
        return message.data_location and any(e.key == "location" for e in message.external_data)
    return any(
        names_a_file(each)
        for field, value in message.ListFields()
        if field.message_type and field.name != "training_info"
        for each in ([value] if isinstance(value, Message) else value)
    )


@target(
    "sorter.inference.protobuf sorter.inference.model_file sorter.inference.foreign.lineage",
    _graphs,
    of_protobuf,
    (BadInputError, MalformedError),
)
def model_file(data, folder):
    """Google's parser, which onnxruntime uses, must find no file still to be read."""
    saved(folder, "w.data", bytes(16))
    file = ModelFile(saved(folder, "model.onnx", data))
    assert set(file.side_files) <= {"w.data"}
    with suppress(DecodeError):
        assert not names_a_file(onnx.ModelProto.FromString(file.content))
    lineage = Lineage(file.content)
    assert isinstance(lineage.operation("value"), str)
    assert all(isinstance(each, str) or abs(each) <= 2**63 for each in lineage.labels("value"))


def _cards():
    card = {"format": 1, "target": "ash", "wavelengths_nm": [500.0, 600.0, 700.0], "unit": "%"}
    more = {"tile_px": 64, "quantiles": [0.5] * 101, "marks": [[0.5] * 12], "scores": {"r2": 1}}
    unset = {"classes": None, "photo_px": None, "process": [], "either_sensor": False}
    return [json.dumps(each).encode() for each in (card | unset, card | more)]


@functools.cache
def _bare():
    weights = numpy_helper.from_array(np.ones((3, 1), np.float32), "w")
    model = model_of([helper.make_node("MatMul", ["spectrum", "w"], ["value"])], [weights])
    return model.SerializeToString()


@target("sorter.inference.model", _cards, of_json)
def model_card(data, folder):
    entry = heading(1, 6) + b"sorter" + heading(2, len(data)) + data
    model = Model(saved(folder, "model.onnx", _bare() + heading(14, len(entry)) + entry))
    assert_wavelengths(nm := model.wavelengths_nm)
    assert model.card.tile_px is None or model.card.tile_px > 0
    assert np.isfinite(model.judge(spectrum=(nm, np.ones(len(nm), np.float32))).value)


def _from_elsewhere():
    node, labels = helper.make_node, numpy_helper.from_array(np.array([3, -1, 7]), "labels")
    chooses = [
        node("ArgMax", ["spectrum"], ["a"], axis=1),
        node("Gather", ["labels", "a"], ["value"]),
    ]
    models = [model_of([node("Softmax", ["spectrum"], ["value"])]), model_of(chooses, [labels])]
    models[1].graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    return [model.SerializeToString() for model in models]


@target(
    "sorter.inference.foreign.graph sorter.inference.foreign.outputs",
    _from_elsewhere,
    of_protobuf,
    (BadInputError, ModelFailedError),
)
def foreign_model(data, folder):
    described = {"range_nm": [500.0, 700.0], "classes": ["a", "b", "c"]}
    model = Model(saved(folder, "model.onnx", data), described=described)
    output = model.judge(spectrum=(nm := model.wavelengths_nm, np.ones(len(nm), np.float32)))
    assert output.label in model.card.classes and 0 <= output.confidence <= 1
