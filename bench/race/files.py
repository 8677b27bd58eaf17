"""Writes a layer as a model file, with its inputs and its right answer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from onnx import ValueInfoProto, helper, numpy_helper

from bench import cases, reference
from bench.engines import Array, Arrays
from bench.models import tflite_file
from bench.race.layer import Layer, Operand, given

_IR_VERSION = 11
_LINE_BYTES = 64

# The L2 norm of the error that is allowed, over the answer's. Plain integers must be equal.
_TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-9}
_QUANTIZED_TOLERANCE = 0.02


class _OnnxGraph:
    def __init__(self) -> None:
        self.inputs: dict[str, Array] = {}
        self._random = np.random.default_rng(0)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def serialize(self, layer: Layer) -> bytes:
        outputs = [ValueInfoProto(name=name) for name in self._add_layer(layer)]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        graph = helper.make_graph(self._nodes, "layer", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", layer.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _add_tensor(self, operand: Operand) -> str:
        name = f"x{len(self.inputs) + len(self._constants)}"
        if operand.is_constant:
            self._constants.append(numpy_helper.from_array(operand.draw(self._random), name))
        else:
            self.inputs[name] = operand.draw(self._random)
        return name

    def _add_node(self, kind: str, inputs: list[str], count: int, /, **fields: Any) -> list[str]:
        domain, _, kind = kind.rpartition(".")
        outputs = [f"y{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **fields))
        return outputs

    def _convert(self, kind: str, name: str, like: Operand) -> str:
        """Quantizes or dequantizes, if `like` is quantized."""
        if like.scale is None:
            return name
        parameters = given(like.scale, "float32"), given(like.zero_point, like.dtype)
        return self._add_node(kind, [name, *map(self._add_tensor, parameters)], 1)[0]

    def _add_operand(self, x: Operand | Layer | None) -> str:
        if isinstance(x, Layer):
            return self._convert("DequantizeLinear", self._add_layer(x)[0], x.results[0])
        return self._convert("DequantizeLinear", self._add_tensor(x), x) if x else ""

    def _add_layer(self, layer: Layer) -> list[str]:
        inputs = [self._add_operand(x) for x in layer.operands]
        outputs = self._add_node(layer.kind, inputs, len(layer.results), **layer.attributes)
        pairs = zip(outputs, layer.results, strict=True)
        return [self._convert("QuantizeLinear", *pair) for pair in pairs]


class _TfliteGraph:
    def __init__(self, layer: Layer) -> None:
        self._random = np.random.default_rng(0)
        self._count = 0
        self.operators: list[tflite_file.Operator] = []
        self.inputs: Arrays = []
        self._add_layer(layer)

    def _tensor(self, like: Operand, values: Array, is_constant: bool) -> tflite_file.Tensor:
        self._count += 1
        quantization = None
        if like.scale is not None:
            scales = np.array([like.scale], np.float32)
            quantization = tflite_file.Quantization(scales, like.zero_point)
        name = f"t{self._count}"
        return tflite_file.Tensor(name, values, is_constant, quantization, has_samples=False)

    def _add_operand(self, x: Operand | Layer | None) -> tflite_file.Tensor:
        if isinstance(x, Layer):
            return self._add_layer(x)
        assert x, "the TFLite writer has no absent operands"
        tensor = self._tensor(x, x.draw(self._random), x.is_constant)
        if not x.is_constant:
            self.inputs.append(tensor.values)
        return tensor

    def _add_layer(self, layer: Layer) -> tflite_file.Tensor:
        inputs = [self._add_operand(x) for x in layer.operands]
        first, *more = (self._tensor(x, np.empty(x.shape, x.dtype), False) for x in layer.results)
        operator = tflite_file.Operator(layer.kind, inputs, first, more_outputs=tuple(more))
        if layer.options_table:
            operator = replace(
                operator, options_table=layer.options_table, options=layer.attributes
            )
        elif layer.attributes:
            operator = replace(operator, custom_options=bytes(flexbuffers.Dumps(layer.attributes)))
        self.operators.append(operator)
        return first


def write(layer: Layer, folder: Path) -> tuple[Path, Arrays]:
    """Returns the file and its inputs."""
    path = folder / f"layer{layer.suffix}"
    # A file is replaced, not rewritten, since an engine may still have the last one mapped.
    path.unlink(missing_ok=True)
    if layer.suffix == ".onnx":
        graph = _OnnxGraph()
        path.write_bytes(graph.serialize(layer))
        return path, list(graph.inputs.values())
    lite_graph = _TfliteGraph(layer)
    path.write_bytes(tflite_file.serialize_operators(lite_graph.operators))
    return path, lite_graph.inputs


def _answer(layer: Layer, result: Operand, values: Array) -> cases.Answer:
    usual = _QUANTIZED_TOLERANCE if result.scale else _TOLERANCES.get(values.dtype.name, 0)
    signal = values[np.isfinite(values)].astype(np.float64) - result.zero_point
    limit = (layer.tolerance or usual) * float(np.linalg.norm(signal))
    return cases.Answer(values, values.shape, {"norm": limit} if limit else {})


def aligned_copy(values: Array) -> Array:
    """LiteRT copies its inputs to the start of a cache line, and the others read them in place."""
    room = np.empty(values.nbytes + _LINE_BYTES, np.uint8)
    copy = np.ndarray(values.shape, values.dtype, room, -room.ctypes.data % _LINE_BYTES)
    copy[...] = values
    return copy


def solve(layer: Layer, folder: Path) -> cases.Case:
    """The answers come from the plain kernels of the format's own runtime."""
    path, inputs = write(layer, folder)
    pairs = list(zip(layer.results, reference.outputs(path, inputs), strict=True))
    if layer.suffix == ".tflite":
        # XNNPACK goes by the stored shapes of results, which are known only now.
        write(layer.giving(*(result(*values.shape) for result, values in pairs)), folder)
    return cases.Case(path, inputs, [_answer(layer, *pair) for pair in pairs])
