"""Loads the delegate of the build under test into LiteRT."""

import os
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

BUILD = Path(os.environ.get("ULNA", Path(__file__).parents[2] / "build" / "ulna")).resolve().parent
DELEGATE = str(BUILD / "libulna_delegate.so")
WHOLE = {"disable-tflite-runtime-fallback": True}


def interpreter_for(model, options=None):
    """Without XNNPACK, so that every delegate's node is Ulna's. No options means no delegate."""
    delegates = [] if options is None else [load_delegate(DELEGATE, options)]
    return Interpreter(
        model_content=bytes(model),
        experimental_delegates=delegates,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )


def partitions(interpreter):
    """The tensors that each of the delegate's nodes in the first subgraph gives."""
    nodes = interpreter._get_ops_details()
    return [sorted(node["outputs"]) for node in nodes if node["op_name"] == "DELEGATE"]


def invoke(interpreter, *inputs, runs=1):
    details = interpreter.get_input_details()
    for detail, value in zip(details, inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    for _ in range(runs):
        for detail, value in zip(details, inputs, strict=True):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
