"""What a format's own tools say about a model: its inputs, and its outputs with no optimization.

Each tool is imported where it is used, since not all of them install on every machine.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bench.engines import Array, Arrays


def _litert(model: Path) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(str(model), experimental_op_resolver_type=kernels)


def _onnx_graph(model: Path) -> Any:
    import onnx

    if model.suffix != ".onnx":
        raise ValueError(f"no peer reads it, so it needs its answers in {model.stem}.npz")
    return onnx.load(model, load_external_data=False).graph


def _random_array(random: np.random.Generator, shape: Sequence[int], dtype: DTypeLike) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    if dtype in (np.int8, np.uint8, np.int16):
        limits = np.iinfo(dtype.name)
        return random.integers(limits.min, limits.max, shape).astype(dtype)
    # Wide integers are mostly indices and masks, for which one is a safe value.
    return np.ones(shape, dtype)


def random_inputs(model: Path) -> Arrays:
    """A dimension that the model leaves open is 1."""
    random = np.random.default_rng(0)
    if model.suffix == ".tflite":
        details = _litert(model).get_input_details()
        return [_random_array(random, each["shape"], each["dtype"]) for each in details]

    from onnx.helper import tensor_dtype_to_np_dtype

    graph = _onnx_graph(model)
    constants = {initializer.name for initializer in graph.initializer}
    tensors = [each.type.tensor_type for each in graph.input if each.name not in constants]
    return [
        _random_array(
            random,
            [max(dimension.dim_value, 1) for dimension in tensor.shape.dim],
            tensor_dtype_to_np_dtype(tensor.elem_type),
        )
        for tensor in tensors
    ]


def is_quantized(model: Path) -> bool:
    if model.suffix == ".tflite":
        tensors = _litert(model).get_tensor_details()
        return any(len(tensor["quantization_parameters"]["scales"]) for tensor in tensors)
    marks = ("Quantize", "QLinear", "Integer")
    return any(mark in node.op_type for node in _onnx_graph(model).node for mark in marks)


def is_int8(tflite_model: Path) -> bool:
    """Whether any of its activations are, which have a scale for the whole tensor and an offset."""
    return any(
        tensor["dtype"] == np.int8 and tensor["quantization"][1] != 0
        for tensor in _litert(tflite_model).get_tensor_details()
    )


def outputs(model: Path, inputs: Arrays) -> Arrays:
    if model.suffix == ".tflite":
        from bench.engines.litert import InterpreterSession

        session = InterpreterSession(_litert(model), inputs)
        session.run()
        return session.outputs()

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    plain = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in plain.get_inputs()]
    return list(plain.run(None, dict(zip(names, inputs, strict=True))))
