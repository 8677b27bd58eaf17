"""`ulna.quantize`. The command's tests cover the quantizer itself."""

import numpy as np
import pytest
import ulna

WEIGHTS = np.random.default_rng(0).normal(size=(128, 64)).astype(np.float32)


def rows(seed):
    return np.random.default_rng(seed).normal(size=(16, 128)).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    network = ulna.Network()
    total = network.add("add", network.input("a", [None, 128]), network.input("b", [None, 128]))
    network.output("y", network.add("fully_connected", total, network.constant(WEIGHTS)))
    network.compile().save(tmp_path / "float.ulna")
    return tmp_path / "float.ulna"


def test_a_generator_of_tuples_or_mappings_calibrates(model, tmp_path):
    samples = (
        (rows(i), rows(i + 50)) if i % 2 else {"b": rows(i + 50), "a": rows(i)} for i in range(12)
    )
    stages = set()
    report = ulna.quantize(
        model, samples, tmp_path / "out.ulna", progress=lambda stage, *_: stages.add(stage)
    )
    (y,) = ulna.load(tmp_path / "out.ulna").run(rows(98), rows(99))
    wanted = (rows(98) + rows(99)) @ WEIGHTS
    error = np.linalg.norm(y - wanted) / np.linalg.norm(wanted)
    assert 0.001 < error < 0.03
    assert report.outputs[0].error == pytest.approx(error, rel=0.3)
    assert (report.held_out, report.layers[-1].precision) == (3, "int8")
    assert "Calibrating" in stages


@pytest.mark.parametrize("place", range(4))
def test_one_rare_sample_counts_wherever_it_is(place, tmp_path):
    """The others saturate the sigmoid, and so show no error at all."""
    network = ulna.Network()
    weights = np.abs(WEIGHTS)
    sums = network.add("fully_connected", network.input("x", [16, 128]), network.constant(weights))
    network.output("y", network.add("sigmoid", sums))
    network.compile().save(tmp_path / "float.ulna")
    samples = [100 * np.abs(rows(i)) for i in range(12)]
    samples[place] = rows(place) / 10
    with pytest.raises(ulna.Error, match="no layer can be quantized"):
        ulna.quantize(tmp_path / "float.ulna", samples, tmp_path / "out.ulna", max_error=0.05)


def test_a_model_with_variables_keeps_its_state(tmp_path):
    network = ulna.Network()
    sums = network.add("fully_connected", network.input("x", [16, 128]), network.constant(WEIGHTS))
    variable = network.variable(np.zeros((16, WEIGHTS.shape[1]), np.float32))
    total = network.add("add", network.add("read_variable", variable=variable), sums)
    network.add_many("write_variable", total, variable=variable)
    network.output("y", total)
    network.compile().save(tmp_path / "float.ulna")
    ulna.quantize(tmp_path / "float.ulna", map(rows, range(12)), tmp_path / "out.ulna")
    session = ulna.load(tmp_path / "out.ulna")
    session.run(rows(20))
    wanted = (rows(20) + rows(21)) @ WEIGHTS
    assert np.linalg.norm(session.run(rows(21))[0] - wanted) < 0.05 * np.linalg.norm(wanted)


def test_weights_alone_need_no_samples(model, tmp_path):
    report = ulna.quantize(model, output=tmp_path / "out.ulna", weights="int4")
    assert report.bytes_after == WEIGHTS.size * 5 / 8
    assert (report.seconds_after, report.outputs[0].error) == (None, None)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([], "there are no samples"),
        ([(rows(0), rows(1)), rows(2)], "sample 1: input 1 'b' was not given"),
        ([(rows(0), rows(1)), (rows(2), rows(3) * np.nan)], "sample 1: input 'b': it holds NaN"),
        ([(rows(0), rows(1)), (rows(2), rows(3)[:, :5])], r"sample 1: input 'b': it is \[16,5\]"),
    ],
)
def test_a_bad_sample_is_named(model, tmp_path, samples, cause):
    with pytest.raises(ulna.InvalidArgumentError, match=cause):
        ulna.quantize(model, samples, tmp_path / "out.ulna")
    assert not (tmp_path / "out.ulna").exists()


def test_an_exception_in_progress_ends_the_work(model, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Calibrating":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ulna.quantize(model, [(rows(0), rows(1))] * 4, tmp_path / "out.ulna", progress=interrupt)
    assert not (tmp_path / "out.ulna").exists()
