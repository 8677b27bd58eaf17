"""The same calls go to a peer and to the class that stands in for it."""

import numpy as np
import onnx
import onnxruntime
import pytest
import ulna
import ulna.backend
from ai_edge_litert import interpreter as litert
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from python_models import DEMO, difference, floats, onnx_model

from tests.tflite.tflite_writer import Model, table


def use_onnxruntime(module):
    options = module.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = module.InferenceSession(
        difference(["batch", 2]), options, providers=["CPUExecutionProvider"]
    )
    described = [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]
    feed = {"a": floats([5, 7], [1, 1]), "b:0": floats([1, 2], [3, 4])}
    return described, session.run(None, feed), session.run(["y"], feed)


def test_an_inference_session_answers_as_onnx_runtimes():
    assert_equal(use_onnxruntime(ulna), use_onnxruntime(onnxruntime))


def use_litert(module):
    interpreter = module.Interpreter(model_path=str(DEMO), num_threads=1)
    interpreter.allocate_tensors()
    (picture,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    pixels = np.random.default_rng(0).integers(-128, 128, picture["shape"], picture["dtype"])
    interpreter.set_tensor(picture["index"], pixels)
    pixels[:] = 0
    interpreter.invoke()
    values = interpreter.get_tensor(scores["index"])
    return [details | {"index": None} for details in (picture, scores)], values


def test_an_interpreter_answers_as_literts():
    (details, values), (expected_details, expected) = use_litert(ulna), use_litert(litert)
    assert_equal(details, expected_details)
    assert_allclose(values.astype(int), expected, atol=1)


def with_signatures():
    model = Model()
    model.table.signatureDefs = []
    for graph, kind in (model.main, "NEG"), (model.graph(), "SQUARE"):
        x = graph.input(floats(0), shapeSignature=[-1])
        y = graph.add(kind, [x], [graph.tensor(np.float32, [1], shapeSignature=[-1])])
        signature = table("SignatureDef", signatureKey=kind, subgraphIndex=graph.index)
        signature.inputs = [table("TensorMap", name="x", tensorIndex=x)]
        signature.outputs = [table("TensorMap", name="y", tensorIndex=y)]
        model.table.signatureDefs.append(signature)
    return bytes(model)


@pytest.mark.parametrize("module", [ulna, litert])
def test_an_interpreter_runs_signatures_by_name(module):
    interpreter = module.Interpreter(model_content=with_signatures())
    sides = {"inputs": ["x"], "outputs": ["y"]}
    assert interpreter.get_signature_list() == {"NEG": sides, "SQUARE": sides}
    assert_equal(interpreter.get_signature_runner("SQUARE")(x=floats(2, 3)), {"y": floats(4, 9)})
    assert_equal(interpreter.get_signature_runner("NEG")(x=floats(2)), {"y": floats(-2)})


@pytest.mark.parametrize("module", [ulna, litert])
def test_an_interpreter_needs_a_resize_before_a_new_shape(module):
    interpreter = module.Interpreter(model_content=with_signatures())
    interpreter.allocate_tensors()
    index = interpreter.get_input_details()[0]["index"]
    with pytest.raises(ValueError, match="3"):
        interpreter.set_tensor(index, floats(1, 2, 3))
    interpreter.resize_tensor_input(index, [3])
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, floats(1, 2, 3))
    interpreter.invoke()
    (output,) = interpreter.get_output_details()
    assert_array_equal(output["shape"], [3])
    assert_array_equal(interpreter.get_tensor(output["index"]), [-1, -2, -3])


def test_the_onnx_backend_gives_outputs_by_position_and_by_name():
    model = onnx_model("Sub", {"a": [2], "b": [2]}, [2])
    outputs = ulna.backend.run_model(model, [floats(5, 7), floats(1, 2)])
    assert_array_equal([outputs[0], outputs["y"]], [[4, 5], [4, 5]])
    assert not ulna.backend.supports_device("CUDA")


def test_the_onnx_backend_runs_a_node_by_the_opset_that_is_given():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"], axis=0)
    x = np.zeros((2, 2), np.float32)
    assert_array_equal(ulna.backend.run_node(node, [x])["y"], x + 0.5)
    assert_array_equal(ulna.backend.run_node(node, [x], opset_version=11)[0], x + 0.25)


def test_a_node_may_skip_an_optional_input():
    node = onnx.helper.make_node("Clip", ["x", "", "max"], ["y"])
    assert_array_equal(ulna.backend.run_node(node, [floats(-5, 5), np.float32(2)]), [[-5, 2]])
