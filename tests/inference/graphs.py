"""Small ONNX files made to order."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def spectrum_model(path, weights, wavelengths=(500.0, 600.0, 700.0), **card):
    """A spectrum times `weights`, under whatever card is given."""
    weights = np.array(weights, np.float32)
    output = "probabilities" if card.get("classes") else "value"
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["spectrum", "weights"], [output])],
        "test",
        [helper.make_tensor_value_info("spectrum", TensorProto.FLOAT, ["N", len(weights)])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["N", weights.shape[1]])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    card = {"format": 1, "target": "ash", "wavelengths_nm": list(wavelengths)} | card
    if card["format"]:
        helper.set_model_props(model, {"sorter": json.dumps(card)})
    onnx.save(model, path)
    return path
