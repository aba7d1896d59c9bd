"""Models that ask for what they may not have. Each is a sound one, with a term added."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

from sorter.inference.confinement import MAX_MEMORY_BYTES
from sorter.inference.protobuf import heading
from tests.lines import EXAMPLES, POINT

PAST_THE_LIMIT_MIB = (MAX_MEMORY_BYTES >> 20) + 128
CARD = {"format": 1, "target": "ash", "wavelengths_nm": [500.0, 600.0, 700.0]}
OPSETS = [helper.make_opsetid("", 17)] + [
    helper.make_opsetid(domain, 1) for domain in ("own", "com.microsoft")
]
RECIPE = """
format = 1
name = "ash"
grades = [{ name = "any", exit = "bin-1" }]
models.ash = { file = "model.onnx", stations = ["nir"] }
rules = [{ name = "ash", model = "ash", bands = [{ grade = "any" }] }]
"""


def line(folder):
    """The ordinary line without its camera, which sorts by model.onnx."""
    text = (EXAMPLES / f"{POINT}.toml").read_text()
    text = text[: text.index("[[cameras]]")] + text[text.index("[[spectrometers]]") :]
    (folder / "station.toml").write_text(text.replace("/dev/ttyUSB0", str(folder / "no-port")))
    (folder / "recipe.toml").write_text(RECIPE)
    return folder / "station.toml"


def constant(name, value):
    value = np.asarray(value)
    value = value.astype(np.float32) if value.dtype.kind == "f" else value
    return node("Constant", [], [name], value=numpy_helper.from_array(value))


def floats(name, shape=None):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def write(path, nodes=None, functions=(), card=CARD, metadata=(), tail=b"", **graph):
    """The spectrum's sum, plus that of `term`, which `nodes` give. `tail` follows in the file."""
    nodes = [
        *([constant("term", 0.0)] if nodes is None else nodes),
        constant("ones", np.ones((3, 1))),
        node("MatMul", ["spectrum", "ones"], ["sum"]),
        node("ReduceSum", ["term"], ["added"], keepdims=0),
        node("Add", ["sum", "added"], ["value"]),
    ]
    ends = [floats("spectrum", ["N", 3])], [floats("value", ["N", 1])]
    graph = helper.make_graph(nodes, "test", *ends, **graph)
    model = helper.make_model(graph, opset_imports=OPSETS, ir_version=9, functions=functions)
    helper.set_model_props(model, dict(metadata) | ({"sorter": json.dumps(card)} if card else {}))
    path.write_bytes(model.SerializeToString() + tail)
    return path


def outside(location, name="term"):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[4])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(location))
    return tensor


def _field(number, content):
    return heading(number, len(content)) + content


def _sparse(tensor):
    return helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.arange(4)), [8])


def _either(nodes, **graph):
    branch = helper.make_graph(nodes, "branch", [], [floats("inner")], **graph)
    choice = node("If", ["yes"], ["term"], then_branch=branch, else_branch=branch)
    return {"nodes": [constant("yes", True), choice]}


def _called(nodes, **more):
    function = helper.make_function("own", "Term", [], ["inner"], nodes, OPSETS, **more)
    return {"nodes": [node("Term", [], ["term"], domain="own")], "functions": [function]}


def _by_default(tensor):
    taken = node("Constant", [], ["inner"])
    taken.attribute.add(name="value", ref_attr_name="given", type=onnx.AttributeProto.TENSOR)
    return _called([taken], attribute_protos=[helper.make_attribute("given", tensor)])


def in_two_parts(location):
    """Protobuf merges a field that comes twice: one half is marked, and one has the place."""
    marked = outside(location)
    placed = TensorProto(external_data=marked.external_data).SerializeToString()
    marked.ClearField("external_data")
    tensor = _sparse(marked).SerializeToString() + _field(1, placed)
    return {"nodes": [], "tail": _field(7, _field(15, tensor))}


def behind_a_wrapped_number(location):
    tensor = _sparse(outside(location)).SerializeToString()
    return {"nodes": [], "tail": _field(7, _field(2**29 + 15, tensor))}


# By each place that can hold a tensor: the arguments of `write`.
PLACES = {
    "initializer": lambda t: {"nodes": [], "initializer": [t]},
    "constant": lambda t: {"nodes": [node("Constant", [], ["term"], value=t)]},
    "sparse initializer": lambda t: {"nodes": [], "sparse_initializer": [_sparse(t)]},
    "sparse constant": lambda t: {
        "nodes": [node("Constant", [], ["term"], sparse_value=_sparse(t))]
    },
    "subgraph": lambda t: _either([node("Constant", [], ["inner"], value=t)]),
    "subgraph's initializer": lambda t: _either(
        [node("Identity", ["term"], ["inner"])], initializer=[t]
    ),
    "function": lambda t: _called([node("Constant", [], ["inner"], value=t)]),
    "function's default": _by_default,
}


def reading(path, location, **more):
    return write(path, **PLACES["initializer"](outside(location)), **more)


def _unless_blank(name, blank, other):
    """By whether the spectrum starts at 0.4, as that of the trial item does."""
    return [
        constant("zero", 0),
        constant("usual", 0.4),
        node("Gather", ["spectrum", "zero"], ["row"]),
        node("Gather", ["row", "zero"], ["first"]),
        node("Equal", ["first", "usual"], ["blank"]),
        constant("little", blank),
        constant("much", other),
        node("Where", ["blank", "little", "much"], [name]),
    ]


def greedy(path, mib, when="run", **more):
    """`when` is "open", "run", or "item": for any spectrum but the trial's."""
    size = [mib << 18]
    shape = _unless_blank("shape", [1] if when == "item" else size, size)
    shape = [constant("shape", size)] if when == "open" else shape
    return write(path, [*shape, node("ConstantOfShape", ["shape"], ["term"])], **more)


def endless(path, when="run", **more):
    if when == "open":  # each product is folded to a constant
        steps = [node("MatMul", [f"m{n}", "m0"], [f"m{n + 1}"]) for n in range(2000)]
        square = [constant("shape", [1000, 1000]), node("ConstantOfShape", ["shape"], ["m0"])]
        return write(path, [*square, *steps, node("Identity", ["m2000"], ["term"])], **more)
    count = helper.make_tensor_value_info("count", TensorProto.INT64, [])
    going, on = (helper.make_tensor_value_info(n, TensorProto.BOOL, []) for n in ("going", "on"))
    steps = [node("Identity", ["going"], ["on"]), node("Neg", ["before"], ["after"])]
    body = helper.make_graph(steps, "body", [count, going, floats("before")], [on, floats("after")])
    turns = _unless_blank("turns", 1 if when == "item" else 2**62, 2**62)
    loop = node("Loop", ["turns", "yes", "usual"], ["term"], body=body)
    return write(path, [*turns, constant("yes", True), loop], **more)


def calling(path, depth, calls):
    """Functions that each call the next so many times. With no depth, one calls itself."""
    functions = []
    for level in range(depth + 1):
        last = depth and level == depth
        kind, domain = ("Neg", "") if last else (f"F{min(level + 1, depth)}", "own")
        steps = [node(kind, [f"x{n}"], [f"x{n + 1}"], domain=domain) for n in range(calls)]
        ends = ["x0"], [f"x{calls}"]
        functions.append(helper.make_function("own", f"F{level}", *ends, steps, OPSETS))
    return write(path, [node("F0", ["spectrum"], ["term"], domain="own")], functions)
