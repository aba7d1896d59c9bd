"""Assembles ONNX graphs from single operators and from exported networks."""

import time
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, compose, helper, numpy_helper

OPSET = 18
_IR_VERSION = 10  # the newest that the oldest supported onnxruntime reads


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="sorter")
        self._constants: dict[bytes, str] = {}

    def input(self, name: str, kind: int, *shape: int) -> str:
        if all(known.name != name for known in self._graph.input):
            self._graph.input.append(helper.make_tensor_value_info(name, kind, ["N", *shape]))
        return name

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Apply an operator to named results and to arrays, and name its result."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        result = f"n{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def embed(self, model: onnx.ModelProto, *given: str) -> list[str]:
        """Apply a whole network, and name its outputs."""
        part = compose.add_prefix(model, f"m{len(self._graph.node)}.").graph
        for name, own in zip(given, part.input, strict=True):
            self._graph.node.append(helper.make_node("Identity", [name], [own.name]))
        # Copied field by field: the exporter's notes hold paths on the training machine.
        for node in part.node:
            self._graph.node.add(
                op_type=node.op_type, input=node.input, output=node.output, attribute=node.attribute
            )
        for weights in part.initializer:
            array = numpy_helper.to_array(weights)
            self._graph.initializer.append(numpy_helper.from_array(array, weights.name))
        return [str(output.name) for output in part.output]

    def output(self, result: str, name: str, width: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [result], [name]))
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width])
        self._graph.output.append(output)

    def finish(self) -> onnx.ModelProto:
        return helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="sorter",
        )

    def _constant(self, value: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(value))
        if (content := tensor.SerializeToString()) not in self._constants:
            tensor.name = self._constants[content] = f"c{len(self._constants)}"
            self._graph.initializer.append(tensor)
        return self._constants[content]


def quickest_ms(model: onnx.ModelProto, feed: dict[str, Any]) -> float:
    """The quickest of many runs on one thread, which a busy machine hardly changes."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    times, stop = list[float](), time.thread_time() + 0.4
    while len(times) < 5 or (len(times) < 400 and time.thread_time() < stop):
        wall, cpu = time.perf_counter(), time.thread_time()
        session.run(None, feed)
        wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
        # A long run is seldom left alone, and some systems count CPU time only in coarse ticks.
        times.append(cpu if wall / 2 > cpu > 0.002 else wall)
    return 1e3 * min(times)
