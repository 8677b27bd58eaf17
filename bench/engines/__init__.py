"""The engines that can be timed.

Each has a module here with `load(model, inputs, threads) -> Session`. Importing the module does
the engine's start-up, so that `load` is the cost of one model and nothing else.
"""

import importlib.util
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = list[Array]


class Session(Protocol):
    """A model that is ready to run, with its inputs in place."""

    def run(self) -> object:
        """Runs once, by the engine's call that has the least Python around it."""

    def outputs(self) -> Arrays:
        """Returns copies of the last run's outputs, in the model's order."""


@dataclass(frozen=True)
class Engine:
    """`module` names a peer's Python module, and its package."""

    name: str
    title: str
    suffixes: tuple[str, ...]
    module: str | None = None

    @property
    def is_installed(self) -> bool:
        return self.module is None or importlib.util.find_spec(self.module) is not None


ULNA = Engine("ulna", "Ulna", (".tflite", ".onnx", ".armnn"))
ENGINES = (
    ULNA,
    Engine("litert", "LiteRT", (".tflite",), "ai_edge_litert"),
    Engine("onnxruntime", "ONNX Runtime", (".onnx",), "onnxruntime"),
    Engine("openvino", "OpenVINO", (".tflite", ".onnx"), "openvino"),
)
