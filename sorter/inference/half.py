"""Turns a network's convolutions and matrix products to fp16, with the layers between them.

The scaling before the first convolution, all after the last product, and any branch with no
convolution stay in fp32: there fp16 would gain no time, and lose precision.
"""

import onnx
from onnx import NodeProto, TensorProto, helper

_HEAVY = {"Conv", "MatMul", "Gemm"}
# Those whose floating inputs and outputs all have one type, and which sum no squares in it.
_HALVED = _HEAVY | {
    "Add", "Sub", "Mul", "Div", "Relu", "Clip", "Gelu", "Erf", "HardSwish", "HardSigmoid",
    "Sigmoid", "Softmax", "LayerNormalization", "BatchNormalization", "MaxPool", "AveragePool",
    "GlobalAveragePool", "Reshape", "Transpose", "Concat", "Split", "Slice", "Squeeze", "Unsqueeze",
    "Gather", "Flatten", "Identity", "Expand", "Shape",
}  # fmt: skip


def halved(content: bytes) -> bytes:
    """It takes and gives what it did. The runtime folds the casts of the weights as it opens it."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content))
    graph = model.graph
    values = *graph.input, *graph.value_info, *graph.output
    types = {each.name: each.type.tensor_type.elem_type for each in values}
    types |= {each.name: each.data_type for each in graph.initializer}
    chosen = {
        number
        for number in _span(list(graph.node))
        if (node := graph.node[number]).op_type in _HALVED
        and all(types.get(name) for name in (*node.input, *node.output) if name)
    }
    whole = {each.name for each in graph.output}  # still wanted in fp32
    whole |= {name for n, node in enumerate(graph.node) if n not in chosen for name in node.input}
    nodes, made = list[NodeProto](), set[str]()
    for number, node in enumerate(graph.node):
        own = NodeProto()
        own.CopyFrom(node)
        if number not in chosen:
            nodes.append(own)
            continue
        floats = {
            name for name in (*node.input, *node.output) if types.get(name) == TensorProto.FLOAT
        }
        own.input[:], own.output[:] = (
            [_half(name) if name in floats else name for name in names]
            for names in (node.input, node.output)
        )
        given = sorted(floats.intersection(node.output))
        lacking = sorted(floats.intersection(node.input) - made)
        nodes += [_cast(name, _half(name), TensorProto.FLOAT16) for name in lacking]
        nodes += [own, *(_cast(_half(x), x, TensorProto.FLOAT) for x in given if x in whole)]
        made |= floats
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _span(nodes: list[NodeProto]) -> set[int]:
    """Those from a convolution on, that lead to a heavy node. A graph's nodes are in order."""
    after, before, reached, needed = set[int](), set[int](), set[str](), set[str]()
    for number, node in enumerate(nodes):
        if node.op_type == "Conv" or not reached.isdisjoint(node.input):
            after.add(number)
            reached.update(filter(None, node.output))
    for number, node in reversed(list(enumerate(nodes))):
        if node.op_type in _HEAVY or not needed.isdisjoint(node.output):
            before.add(number)
            needed.update(filter(None, node.input))
    return after & before


def _half(name: str) -> str:
    return f"{name} in fp16"


def _cast(source: str, target: str, to: int) -> NodeProto:
    return helper.make_node("Cast", [source], [target], to=to)
