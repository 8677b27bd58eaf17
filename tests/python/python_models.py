"""Small models for the package's tests."""

from pathlib import Path

import numpy as np
from onnx import helper

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "demo" / "fashion_mnist_i8.tflite"


def onnx_model(operator, inputs, output_shape, dtype=np.float32, **attributes):
    """One operator, from `inputs`, a shape for each name, to "y"."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node(operator, list(inputs), ["y"], **attributes)],
        "main",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info("y", element, output_shape)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def difference(shape=(2,)):
    return onnx_model("Sub", {"a": shape, "b:0": shape}, shape).SerializeToString()


def identity(shape, dtype=np.float32):
    return onnx_model("Identity", {"x": shape}, shape, dtype).SerializeToString()


def floats(*values):
    return np.array(values, np.float32)
