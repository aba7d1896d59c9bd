"""Where a graph's outputs come from: their last operation, and any class labels."""

import numpy as np

from sorter.inference.protobuf import each, integers, text, texts

Labels = list[str] | list[int]
_PASSING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_LOOKING_UP = {"ArrayFeatureExtractor", "Gather"}
_RAW_TYPES = {6: "<i4", 7: "<i8"}
# From onnx.proto, the numbers of the fields of a model, a graph and a node;
_GRAPH, _NODE, _INITIALIZER, _INPUT, _OUTPUT, _OP_TYPE, _ATTRIBUTE = 7, 1, 5, 1, 2, 4, 5
# and of an attribute and a tensor.
_NAME, _INTS, _STRINGS = 1, 8, 9
_DATA_TYPE, _INT32_DATA, _STRING_DATA, _INT64_DATA, _TENSOR_NAME, _RAW_DATA = 2, 5, 6, 7, 8, 9


class Lineage:
    def __init__(self, content: bytes) -> None:
        graphs = list(each(memoryview(content), _GRAPH))
        nodes = (node for graph in graphs for node in each(graph, _NODE))
        self._makers = {name: node for node in nodes for name in texts(node, _OUTPUT)}
        self._constants = [tensor for graph in graphs for tensor in each(graph, _INITIALIZER)]

    def operation(self, output: str) -> str:
        return text(self._maker(output), _OP_TYPE)

    def labels(self, output: str) -> Labels:
        """Those that a label output or a ZipMap can give, in the order of the scores."""
        node = self._maker(output)
        for attribute in each(node, _ATTRIBUTE):
            if text(attribute, _NAME).startswith("classlabels_"):
                return list(texts(attribute, _STRINGS)) or list(integers(attribute, _INTS))
        if text(node, _OP_TYPE) in _LOOKING_UP:
            for tensor in self._constants:
                if text(tensor, _TENSOR_NAME) == text(node, _INPUT):
                    return _values(tensor)
        return list[str]()

    def _maker(self, name: str) -> memoryview:
        # This ends, as onnxruntime has refused any graph with a cycle.
        while text(node := self._makers.get(name, memoryview(b"")), _OP_TYPE) in _PASSING:
            name = text(node, _INPUT)
        return node


def _values(tensor: memoryview) -> Labels:
    numbers = [*integers(tensor, _INT32_DATA), *integers(tensor, _INT64_DATA)]
    if kind := _RAW_TYPES.get(next(integers(tensor, _DATA_TYPE), 0)):
        for raw in each(tensor, _RAW_DATA):
            numbers += np.frombuffer(raw, kind).tolist()
    return list(texts(tensor, _STRING_DATA)) or numbers
