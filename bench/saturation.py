"""Finds the engines whose int8 sums saturate on this processor.

Without VNNI, x86's one product of bytes adds each two neighbours in 16 bits. An engine that uses it
is wrong on full-range weights, though a network's last layer may hide that.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np

from bench import cases, reference
from bench.engines import Engine
from bench.worker import EngineError, Worker

_CHANNELS = 64


def _write_probe(model: Path) -> cases.Case:
    """A convolution of the largest weights with inputs that reach the top of their range."""
    from bench.models import tflite_file, tflite_quantize
    from bench.models.tflite_builder import Builder

    ramp = np.linspace(0, 1, 16, dtype=np.float32).reshape(1, 4, 4, 1)
    builder = Builder(ramp.repeat(_CHANNELS, axis=3))
    weights = np.ones((_CHANNELS, 1, 1, _CHANNELS), np.float32)
    builder.conv(builder.graph.input, weights, np.zeros(_CHANNELS, np.float32))
    graph = tflite_quantize.quantize(builder.graph)
    model.write_bytes(tflite_file.serialize(graph))
    answer = cases.Answer(graph.output.values, graph.output.shape, {"abs": 1})
    return cases.Case(model, [graph.input.values], [answer])


@functools.cache
def _saturates(engine: Engine) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        probe = _write_probe(Path(folder) / "probe.tflite")
        try:
            worker = Worker(engine, probe, 1)
        except EngineError:
            return False
        worker.close()
    return not probe.accepts(worker.start.outputs)


def is_exposed(engine: Engine, model: Path) -> bool:
    """Whether the model is an int8 TFLite one, and the engine saturates."""
    return model.suffix == ".tflite" and _saturates(engine) and reference.is_int8(model)
