"""`ulna quantize`, judged by NumPy on inputs that it has not seen."""

import platform
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.cli.cli_models import node, save_onnx, save_picture, value
from tests.cli.quantizing import (
    SHAPE,
    cnn,
    conv,
    dense,
    distance,
    error_on,
    filters,
    kept,
    normal,
    quantize,
    samples,
    steps,
)
from tests.python.python_models import DEMO


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_cnn_runs_in_int8_between_float_inputs_and_outputs(ulna, dtype):
    report = quantize(ulna, cnn(dtype), samples(lambda seed: normal(seed, *SHAPE).astype(dtype)))
    assert not kept(report)
    assert report["bytes_after"] < 1.2 * report["bytes_before"] / np.dtype(dtype).itemsize
    assert 0.001 < error_on(ulna, normal(0, *SHAPE).astype(dtype)) < 0.04
    assert 0.001 < report["outputs"][0]["error"] < 0.04
    assert report["outputs"][0]["agreement"] >= 0.75
    assert np.load("out/output_0.npy").dtype == dtype


def test_joined_and_pooled_tensors_share_a_scale_and_are_not_requantized(ulna):
    quantize(ulna, cnn(), samples())
    assert sum(step["operators"].split("+").count("convert") for step in steps(ulna)) == 1


def test_the_same_samples_give_the_same_file_on_any_threads(ulna):
    quantize(ulna, cnn(), samples())
    ulna("quantize", "model.onnx", "samples", "-o", "again.ulna", "-t", 2)
    assert Path("out.ulna").read_bytes() == Path("again.ulna").read_bytes()


def test_the_layer_that_harms_is_kept_in_float_and_named(ulna):
    """The second branch reads the input with a large offset, which it then takes off."""
    nodes = [
        conv("x", "a", "benign"),
        node("Add", ["x", "offsets"], "shifted"),
        conv("shifted", "b", "harmful"),
        node("Add", ["benign", "harmful"], "y"),
    ]
    offsets = np.zeros(SHAPE, np.float32)
    offsets[0, :, ::2] = 300
    second = filters(2, 32, 8)
    second -= second.mean(axis=1, keepdims=True)
    constants = {"a": filters(1, 32, 8), "b": second, "offsets": offsets}
    model = save_onnx(nodes, [value("x", shape=SHAPE)], [value("y")], constants)
    quantize(ulna, model, samples(), "--all-layers")
    assert error_on(ulna, normal(0, *SHAPE)) > 0.1
    report = quantize(ulna, model, "samples", "--max-error", 0.03)
    assert error_on(ulna, normal(0, *SHAPE)) < 0.03
    assert "error" in kept(report)["harmful"]
    assert "benign" not in kept(report)
    text = ulna("quantize", model, "samples", "--max-error", 0.03, "-o", "out.ulna").stdout
    assert "too much error" in text
    assert "harmful" in text


def test_the_error_limit_is_not_spent_on_a_small_gain(ulna):
    """The one layer that gets faster saves about 1% of the time, for an error of about 1%."""
    nodes = [conv("x", "w", "t0"), node("Relu", ["x"], "u0")]
    nodes += [node("Sin", [f"u{i}"], f"u{i + 1}") for i in range(2000)]
    outputs = [value("t0"), value("u2000")]
    model = save_onnx(nodes, [value("x", shape=SHAPE)], outputs, {"w": filters(1, 32, 8)})
    assert "t0" not in kept(quantize(ulna, model, samples(), "--max-error", 1))
    assert "error" in kept(quantize(ulna, model, "samples", "--max-error", 0.02))["t0"]


def test_a_layer_that_would_not_get_faster_stays_in_float(ulna):
    nodes = [conv("x", "w", "y", group=8)]
    model = save_onnx(nodes, [value("x", shape=SHAPE)], [value("y")], {"w": filters(1, 8, 1)})
    assert kept(quantize(ulna, model, samples())) == {"y": "it would not be faster"}
    assert error_on(ulna, normal(0, *SHAPE)) == 0


def test_a_range_does_not_follow_an_outlier_that_the_output_ignores(ulna):
    weights = normal(1, 256, 64)
    weights[0] = 0

    def make(seed):
        x = normal(seed, 8, 256)
        x[0, 0] = 2000 if seed == 101 else 0
        return x

    quantize(ulna, dense(weights, [8, 256]), samples(make), "--all-layers")
    assert error_on(ulna, make(0)) < 0.05  # The whole range would round every input to 0.


@pytest.mark.parametrize(
    ("scale", "offset", "most"),
    [(1, 0, 1e-5), (1 / 255, 0, 1e-5), (1, -128, 1e-5), (2 / 255, -1, 0.004)],
)
def test_an_input_that_was_made_from_bytes_keeps_its_levels(ulna, scale, offset, most):
    """The layer takes differences of neighbouring levels, so any other scale is 20% off or more."""

    def make(seed):
        levels = np.random.default_rng(seed).integers(0, 255, (4096, 1)) + np.arange(2)
        return (levels * scale + offset).astype(np.float32)

    weights = np.float32([[-1], [1]]) * np.ones(16, np.float32)
    quantize(ulna, dense(weights, [4096, 2]), samples(make), "--all-layers")
    np.save("x.npy", make(0))
    assert np.quantile(abs(ulna.output("out.ulna", "x.npy") / scale - 1), 0.99) < most + 1e-4


def test_a_deep_window_is_calibrated_in_float16(ulna):
    """Calibration runs the model unoptimized, so that Winograd has to store float16."""
    shape = (1, 64, 24, 24)
    inputs, outputs = [value("x", np.float16, shape)], [value("y", np.float16)]
    model = save_onnx([conv("x", "w", "y")], inputs, outputs, {"w": np.float16(filters(1, 64, 64))})
    assert not kept(quantize(ulna, model, samples(lambda seed: np.float16(normal(seed, *shape)))))
    assert 0.001 < error_on(ulna, np.float16(normal(0, *shape))) < 0.03


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs AVX2")
def test_a_depthwise_result_far_beyond_its_range_saturates(ulna):
    shape = (1, 32, 12, 12)
    nodes = [conv("x", "a", "t", group=32), node("Conv", ["t", "b"], "y")]
    constants = {"a": np.abs(filters(1, 32, 1)), "b": filters(2, 256, 32, 1)}
    model = save_onnx(nodes, [value("x", shape=shape)], [value("y")], constants)
    report = quantize(ulna, model, samples(lambda seed: normal(seed, *shape)), "-O", "isa=avx2")
    assert list(kept(report)) == ["t"]
    np.save("x.npy", np.full(shape, 1e20, np.float32))
    wanted = ulna.output("out.ulna", "x.npy", "-b", "ref")
    assert np.array_equal(ulna.output("out.ulna", "x.npy"), wanted)


def test_the_bias_takes_back_the_shift_that_rounding_the_weights_causes(ulna):
    """Each small weight rounds to 0, and together they are half of the result."""
    weights = np.full((334, 16), 0.003, np.float32)
    weights[0] = 1
    quantize(
        ulna,
        dense(weights, [4, 334]),
        samples(lambda seed: 1 + normal(seed, 4, 334, scale=0.05)),
        "--all-layers",
    )
    assert error_on(ulna, 1 + normal(0, 4, 334, scale=0.05)) < 0.01


def test_tokens_are_quantized_as_they_come_at_any_length(ulna):
    model = dense(normal(1, 128, 256), [1, "tokens", 128], normal(2, 256))
    report = quantize(ulna, model, samples(lambda seed: normal(seed, 1, 8 + seed % 5, 128)))
    assert [layer["precision"] for layer in report["layers"]] == ["dynamic int8"]
    assert error_on(ulna, normal(0, 1, 3, 128, scale=1000)) < 0.02


def test_a_dynamic_batch_stays_dynamic(ulna):
    quantize(ulna, cnn(shape=["batch", *SHAPE[1:]]), samples())
    assert error_on(ulna, normal(0, 3, *SHAPE[1:])) < 0.04


def test_a_branch_that_no_sample_takes_stays_in_float(ulna):
    def branch(name):
        weights = [numpy_helper.from_array(normal(len(name), 128, 256), f"{name}_w")]
        nodes = [node("MatMul", ["x", f"{name}_w"], name)]
        return helper.make_graph(nodes, name, [], [value(name)], weights)

    nodes = [
        node("ReduceMax", ["x"], "top", keepdims=0),
        node("Less", ["top", "limit"], "is_small"),
        node("If", ["is_small"], "y", then_branch=branch("usual"), else_branch=branch("rare")),
    ]
    constants = {"limit": np.array(100, np.float32)}
    model = save_onnx(nodes, [value("x", shape=[1, 8, 128])], [value("y")], constants)
    report = quantize(ulna, model, samples(lambda seed: normal(seed, 1, 8, 128)))
    assert kept(report)["rare"] == "no sample reaches it"
    assert 0.001 < error_on(ulna, normal(0, 1, 8, 128)) < 0.02


def test_inputs_and_outputs_become_int8_when_asked(ulna):
    quantize(ulna, cnn(), samples(), "--int8-inputs", "--int8-outputs")
    info = ulna.json("info", "out.ulna")
    (x,), (y,) = info["inputs"], info["outputs"]
    assert (x["name"], x["dtype"], y["name"], y["dtype"]) == ("x", "int8", "y", "int8")
    real = normal(0, *SHAPE)
    np.save("x.npy", real)
    stored = np.rint(real / x["scale"]) + x["zero_point"]
    np.save("stored.npy", stored.clip(-128, 127).astype(np.int8))
    result = (ulna.output("out.ulna", "stored.npy") - float(y["zero_point"])) * y["scale"]
    assert distance(result, ulna.output("model.onnx", "x.npy")) < 0.05


@pytest.mark.parametrize(
    ("flags", "precision", "bits", "least", "most"),
    [
        (["--weights", "float16"], "float16 weights", 16, 1e-5, 1e-3),
        (["--weights", "int8"], "int8 weights", 8, 1e-3, 0.01),
        (["--weights", "int8", "--block-size", 32], "int8 weights", 9, 1e-3, 0.007),
        (["--dynamic"], "dynamic int8", 8, 1e-3, 0.02),
        (["--weights", "int4"], "int4 weights", 5, 0.03, 0.09),
        (["--weights", "int4", "--block-size", 128], "int4 weights", 4.25, 0.03, 0.12),
    ],
)
def test_weights_are_quantized_without_samples(ulna, flags, precision, bits, least, most):
    weights = normal(1, 272, 128)  # The last block is not full.
    report = quantize(ulna, dense(weights, [1, 4, 272]), *flags)
    assert [layer["precision"] for layer in report["layers"]] == [precision]
    assert report["bytes_after"] == pytest.approx(weights.size * bits / 8, rel=0.06)
    assert report["outputs"][0]["error"] is None
    x = normal(0, 1, 4, 272)
    np.save("x.npy", x)
    assert least < distance(ulna.output("out.ulna", "x.npy"), x @ weights) < most


@pytest.mark.parametrize(("stored", "turned"), [("table", "columns"), ("columns", "table")])
def test_a_tied_embedding_is_stored_once_in_int8(ulna, stored, turned):
    table = normal(1, 1024, 32)
    nodes = [
        node("Transpose", [stored], turned),
        node("Gather", ["table", "ids"], "rows"),
        node("MatMul", ["rows", "columns"], "y"),
    ]
    constants = {stored: table if stored == "table" else table.T}
    model = save_onnx(nodes, [value("ids", np.int64, [1, 3])], [value("y")], constants)
    assert quantize(ulna, model, "--weights", "int4")["bytes_after"] < 1.4 * table.size
    assert Path("out.ulna").stat().st_size < 1.4 * table.size
    assert error_on(ulna, np.array([[5, 0, 1023]])) < 0.02


def test_the_tables_of_a_rope_are_not_taken_for_embeddings(ulna):
    angles = normal(1, 256, 16)
    nodes = [
        node("MatMul", ["x", "w"], "queries"),
        node("RotaryEmbedding", ["queries", "cosines", "sines", "positions"], "y", num_heads=2),
    ]
    constants = {"w": normal(2, 64, 64), "cosines": np.cos(angles), "sines": np.sin(angles)}
    inputs = [value("x", shape=[1, 3, 64]), value("positions", np.int64, [1, 3])]
    model = onnx.load(save_onnx(nodes, inputs, [value("y")], constants))
    model.opset_import[0].version = 23
    onnx.save(model, "model.onnx")
    report = quantize(ulna, "model.onnx", "--weights", "int4")
    assert [layer["precision"] for layer in report["layers"]].count("int8 weights") == 0
    assert any(layer["precision"] == "int4 weights" for layer in report["layers"])


def test_shallow_layers_are_not_worth_quantizing_without_dot_products(ulna):
    nodes = [node("Conv", [f"t{i}", f"w{i}"], f"t{i + 1}") for i in range(8)]
    constants = {f"w{i}": filters(i, 12, 12, 1) for i in range(8)}
    shape = (1, 12, 64, 64)
    model = save_onnx(nodes, [value("t0", shape=shape)], [value("t8")], constants)
    report = quantize(ulna, model, samples(lambda seed: normal(seed, *shape)), "-O", "isa=portable")
    assert list(kept(report).values()) == ["it would not be faster"] * 8


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs AVX2")
@pytest.mark.parametrize(("inputs", "size"), [(3, 3), (64, 1)])
def test_weights_for_avx2_suit_its_products_of_bytes(ulna, inputs, size):
    shape = (1, inputs, 12, 12)
    constants = {"w": np.abs(filters(1, 32, inputs, size))}
    model = save_onnx([conv("x", "w", "y")], [value("x", shape=shape)], [value("y")], constants)
    folder = samples(lambda seed: normal(seed, *shape))
    quantize(ulna, model, folder, "--all-layers", "-O", "isa=avx2")
    assert "u8xi8 pairs" in ulna("info", "out.ulna", "-O", "isa=avx2").stdout
    assert error_on(ulna, normal(0, *shape)) < 0.03
    np.save("x.npy", np.full(shape, 100, np.float32))
    wanted = ulna.output("out.ulna", "x.npy", "-b", "ref")
    assert np.array_equal(ulna.output("out.ulna", "x.npy", "-O", "isa=avx2"), wanted)


def test_a_product_dequantizes_its_own_results_before_they_are_moved(ulna):
    nodes = [conv("x", "w", "deep"), node("DepthToSpace", ["deep"], "y", blocksize=2)]
    model = save_onnx(nodes, [value("x", shape=SHAPE)], [value("y")], {"w": filters(1, 16, 8, 1)})
    quantize(ulna, model, samples(), "--all-layers")
    assert sum(step["kernel"].startswith("convert") for step in steps(ulna)) == 1


def test_a_model_with_several_inputs_takes_a_folder_for_each_sample(ulna):
    nodes = [conv("x", "w", "product"), node("Mul", ["product", "gain"], "y")]
    inputs = [value("x", shape=SHAPE), value("gain", shape=[1])]
    model = save_onnx(nodes, inputs, [value("y")], {"w": filters(1, 32, 8)})
    for index in range(4):
        Path(f"samples/{index}").mkdir(parents=True)
        np.save(f"samples/{index}/input_0.npy", normal(index, *SHAPE))
        Path(f"samples/{index}/gain.txt").write_text("2")
    assert 0 < quantize(ulna, model, "samples")["outputs"][0]["error"] < 0.03
    Path("samples/2/gain.txt").unlink()
    message = ulna("quantize", model, "samples", "-o", "out.ulna", status=1).stderr
    assert "samples/2: input 'gain' needs one file" in message


def test_pictures_are_found_in_class_folders_and_prepared_as_for_run(ulna):
    shape = [1, 3, 16, 16]
    model = save_onnx(
        [conv("x", "w", "y")], [value("x", shape=shape)], [value("y")], {"w": filters(1, 32, 3)}
    )
    for index in range(4):
        Path(f"samples/{index % 2}").mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(index).integers(0, 256, (16, 16, 3))
        save_picture(pixels, f"samples/{index % 2}/{index}.png")
    Path("samples/labels.txt").write_text("cat\ndog\n")
    assert "--pixels" in ulna("quantize", model, "samples", "-o", "out.ulna", status=1).stderr
    assert quantize(ulna, model, "samples", "--pixels", "imagenet")["samples"] == 4
    flags = ["--pixels", "imagenet", "--tolerance", 0.05, "--against-model", model]
    ulna("compare", "out.ulna", "-i", "samples/0/0.png", *flags)


def spoil_with_nan():
    np.save("samples/13.npy", np.full(SHAPE, np.nan, np.float32))


def spoil_weights():
    model = onnx.load("model.onnx")
    model.graph.ClearField("node")
    model.graph.node.append(node("Relu", ["x"], "y"))
    onnx.save(model, "model.onnx")


@pytest.mark.parametrize(
    ("spoil", "flags", "cause"),
    [
        (spoil_with_nan, [], "samples/13.npy: input 'x': it holds NaN"),
        (lambda: Path("samples/7.npy").write_bytes(b"\x93NUMPY"), [], "samples/7.npy: "),
        (lambda: np.save("samples/7.npy", normal(0, 3)), [], "samples/7.npy: "),
        (lambda: [path.unlink() for path in Path("samples").iterdir()], [], "has no samples"),
        (lambda: [path.unlink() for path in Path().glob("samples/[!0]*")], [], "at least 2"),
        (spoil_weights, [], "model.onnx: no convolution, matmul or embedding"),
        (lambda: None, ["--max-error", "1e-6"], "no layer can be quantized within a max error of"),
        (lambda: None, ["--max-error", "0"], "no layer can be quantized within a max error of"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_the_earlier_file(ulna, spoil, flags, cause):
    cnn(), samples(), spoil()
    Path("out.ulna").write_bytes(b"earlier")
    done = ulna("quantize", "model.onnx", "samples", "-o", "out.ulna", *flags, status=1)
    assert cause in done.stderr.splitlines()[-1]
    assert Path("out.ulna").read_bytes() == b"earlier"


def test_a_quantized_model_is_refused(ulna):
    message = ulna.refusal("quantize", DEMO, "--weights", "int8", "-o", "out.ulna")
    assert "already quantized" in message
    assert not Path("out.ulna").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "expected a folder of samples"),
        (["--weights", "int4", "--dynamic"], "--dynamic has int8 weights"),
        (["--weights", "int4", "--max-error", "0.1"], "--max-error needs samples"),
        (["--dynamic", "-o", "model.ulna"], "would be lost"),
    ],
)
def test_flags_that_cannot_be_honoured_are_bad_usage(ulna, flags, cause):
    ulna("compile", cnn(), "-o", "model.ulna")
    assert cause in ulna.refusal("quantize", "model.ulna", "-o", "out.ulna", *flags, status=2)


def test_a_channel_that_seldom_fires_keeps_room_to_be_as_strong_as_the_others(ulna):
    first = np.zeros((32, 8, 3, 3), np.float32)
    first[:, 1:] = filters(1, 32, 7)
    first[:16] = 0
    first[:16, 0, 1, 1] = 1
    nodes = [
        conv("x", "a", "uneven"),
        node("Relu", ["uneven"], "relu"),
        conv("relu", "b", "even", group=32),
        conv("even", "c", "y"),
    ]
    constants = {"a": first, "b": filters(2, 32, 1), "c": filters(3, 16, 32)}
    model = save_onnx(nodes, [value("x", shape=SHAPE)], [value("y")], constants)

    def make(seed):
        x = normal(seed, *SHAPE)
        x[0, 0] *= 0.1 if seed % 8 == 1 else 0
        return x

    quantize(ulna, model, samples(make), "--all-layers")
    assert error_on(ulna, normal(0, *SHAPE)) < 0.05
