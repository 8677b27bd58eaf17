"""OpenVINO's CPU plug-in, set for latency."""

from pathlib import Path

import openvino
import openvino.frontend

from bench.engines import Arrays, Session

# The plug-in and the file readers are libraries that would otherwise load with the first model.
_CORE = openvino.Core()
_CORE.get_property("CPU", "FULL_DEVICE_NAME")
_READERS = [openvino.frontend.FrontEndManager().load_by_framework(f) for f in ("tflite", "onnx")]


class _Session:
    def __init__(self, model: Path, inputs: Arrays, threads: int) -> None:
        graph = _CORE.read_model(model)
        if graph.is_dynamic():
            graph.reshape({index: list(values.shape) for index, values in enumerate(inputs)})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Without this it takes fewer threads than asked where two share a core.
            "ENABLE_HYPER_THREADING": True,
            # The default is bfloat16 or float16 on processors that have them.
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._request = _CORE.compile_model(graph, "CPU", settings).create_infer_request()
        for index, values in enumerate(inputs):
            self._request.set_input_tensor(index, openvino.Tensor(values))

    def run(self) -> None:
        self._request.infer(share_outputs=True)

    def outputs(self) -> Arrays:
        return [tensor.data.copy() for tensor in self._request.output_tensors]


def load(model: Path, inputs: Arrays, threads: int) -> Session:
    return _Session(model, inputs, threads)
