"""LiteRT's interpreter, which hands what it can to XNNPACK by default."""

from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter

from bench.engines import Arrays, Session


class InterpreterSession:
    def __init__(self, interpreter: Any, inputs: Arrays) -> None:
        self._interpreter = interpreter
        pairs = list(zip(interpreter.get_input_details(), inputs, strict=True))
        for detail, values in pairs:
            if tuple(detail["shape"]) != values.shape:
                interpreter.resize_tensor_input(detail["index"], values.shape)
        interpreter.allocate_tensors()
        for detail, values in pairs:
            interpreter.set_tensor(detail["index"], values)

    def run(self) -> None:
        self._interpreter.invoke()

    def outputs(self) -> Arrays:
        details = self._interpreter.get_output_details()
        return [self._interpreter.get_tensor(detail["index"]) for detail in details]


def load(model: Path, inputs: Arrays, threads: int) -> Session:
    return InterpreterSession(Interpreter(str(model), num_threads=threads), inputs)
