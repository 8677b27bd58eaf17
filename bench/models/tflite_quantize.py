"""Post-training int8 quantization, by the rules of TFLite's quantization specification."""

import dataclasses

import numpy as np

from bench.models.tflite_file import Graph, Operator, Quantization, Tensor

_WEIGHT_CHANNEL_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}
_KEEP_INPUT_QUANTIZATION = {"MAX_POOL_2D", "PAD", "RESHAPE"}
_GIVE_PROBABILITIES = {"LOGISTIC", "SOFTMAX"}
_PROBABILITY_QUANTIZATION = Quantization(np.array([1 / 256], np.float32), -128)

# Keeps a scale above zero where every value is zero.
_SMALLEST_RANGE = 1e-6


def _store(
    tensor: Tensor, quantization: Quantization, dtype: type[np.signedinteger] = np.int8
) -> Tensor:
    trailing_axes = (1,) * (tensor.values.ndim - 1 - quantization.axis)
    scales = quantization.scales.astype(np.float64).reshape(-1, *trailing_axes)
    stored = np.rint(tensor.values / scales) + quantization.zero_point
    stored = stored.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return dataclasses.replace(
        tensor, values=stored.reshape(tensor.values.shape), quantization=quantization
    )


def _covering(tensor: Tensor) -> Quantization:
    """Spreads int8 over the tensor's values and zero, which must be exact for padding."""
    low, high = float(tensor.values.min(initial=0)), float(tensor.values.max(initial=0))
    scale = max(high - low, _SMALLEST_RANGE) / 255
    return Quantization(np.array([scale], np.float32), round(-128 - low / scale))


def _weights_and_bias(operator: Operator, input_quantization: Quantization) -> list[Tensor]:
    _, weights, bias = operator.inputs
    axis = _WEIGHT_CHANNEL_AXES[operator.kind]
    other_axes = tuple(other for other in range(weights.values.ndim) if other != axis)
    scales = np.abs(weights.values).max(axis=other_axes, initial=_SMALLEST_RANGE) / 127
    return [
        _store(weights, Quantization(scales, axis=axis)),
        _store(bias, Quantization(scales * input_quantization.scales), np.int32),
    ]


def _operand(constant: Tensor) -> Tensor:
    holds_indices = constant.values.dtype == np.int32
    return constant if holds_indices else _store(constant, _covering(constant))


def _output_quantization(operator: Operator, input_quantization: Quantization) -> Quantization:
    if operator.kind in _KEEP_INPUT_QUANTIZATION:
        return input_quantization
    if operator.kind in _GIVE_PROBABILITIES:
        return _PROBABILITY_QUANTIZATION
    return _covering(operator.output)


def quantize(graph: Graph) -> Graph:
    """Returns a float graph as int8 from input to output, calibrated on the samples that it holds.

    Each activation of the result holds the float run's values, rounded to its new type.
    """
    activations = {graph.input: _store(graph.input, _covering(graph.input))}
    operators = []
    for operator in graph.operators:
        first, *others = operator.inputs
        quantization = activations[first].quantization
        assert quantization is not None
        if operator.kind in _WEIGHT_CHANNEL_AXES:
            others = _weights_and_bias(operator, quantization)
        else:
            others = [_operand(each) if each.is_constant else activations[each] for each in others]
        output = _store(operator.output, _output_quantization(operator, quantization))
        activations[operator.output] = output
        inputs = [activations[first], *others]
        operators.append(dataclasses.replace(operator, inputs=inputs, output=output))
    return Graph(activations[graph.input], operators)
