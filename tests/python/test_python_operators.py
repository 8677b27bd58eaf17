"""Custom operators that are written in Python."""

import gc

import numpy as np
import onnx
import pytest
import ulna
from numpy.testing import assert_array_equal
from python_models import floats, onnx_model

from tests.tflite.tflite_writer import Model


def custom(shape, **attributes):
    model = onnx_model("Mine", {"x": shape}, None, domain="my", **attributes)
    model.graph.output[0].ClearField("type")
    return model.SerializeToString()


def test_a_plain_function_is_an_operator_that_keeps_the_shape():
    session = ulna.load(custom(["n"]), operators={"Mine": lambda x: x.cumsum()}).clone()
    gc.collect()
    assert_array_equal(session.run(floats(1, 2, 3))[0], floats(1, 3, 6), strict=True)
    assert session.run(floats())[0].shape == (0,)


def test_an_operator_may_have_a_shape_rule_a_type_and_attributes():
    def times(options):
        return onnx.NodeProto.FromString(options).attribute[0].i

    repeat = ulna.Operator(
        lambda x, options: x.repeat(times(options)) > 0,
        shapes=lambda shape, options: [[shape[0] * times(options)]],
        dtype=bool,
        takes_options=True,
    )
    (y,) = ulna.load(custom(["n"], times=2), operators={"Mine": repeat}).run(floats(1, -1))
    assert_array_equal(y, np.array([True, True, False, False]), strict=True)


def test_a_tflite_operator_may_have_several_inputs_and_outputs():
    model = Model()
    inputs = [model.main.input(floats(0, 0)), model.main.constant(floats(2, 4))]
    model.main.add("DivMod", inputs, [np.float32, np.float32])
    session = ulna.load(bytes(model), operators={"DivMod": np.divmod})
    assert_array_equal(session.run(floats(7, 9)), [[3, 2], [1, 1]])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 / 0, "Mine: ZeroDivisionError"),
        (lambda x: x[:1], r"the shape \(1,\) in place of \(2,\)"),
        (lambda x: (x, x), "2 outputs, and the layer has 1"),
    ],
)
def test_a_fault_in_the_function_fails_the_run(function, message):
    session = ulna.load(custom([2]), operators={"Mine": function})
    with pytest.raises(ulna.RunError, match=message):
        session.run(floats(1, 2))


def test_a_fault_in_the_shape_rule_fails_the_load():
    with pytest.raises(ulna.Error, match=r"Mine: .*negative size -2"):
        ulna.load(custom([2]), operators={"Mine": ulna.Operator(abs, lambda shape: [[-2]])})
