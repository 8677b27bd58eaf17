"""Recurrent operators give LiteRT's answers, with their state carried through several runs."""

import numpy as np
import pytest
from tflite_writer import scaled, table

NONE, RELU, TANH = 0, 1, 4
BATCH, STEPS, DEPTH, UNITS = 3, 5, 7, 19
RUNS = 3


def sequence(graph, random, time_major, depth=DEPTH):
    return graph.input(random.floats(*((STEPS, BATCH) if time_major else (BATCH, STEPS)), depth))


def matrix(graph, random, *shape, hybrid=False):
    if hybrid:
        return graph.constant(
            random.integers(*shape), scaled(0.003 + random.floats(1, spread=0.001))
        )
    return graph.constant(random.floats(*shape, spread=0.4))


def rnn_inputs(graph, random, hybrid=False):
    weights = [matrix(graph, random, UNITS, size, hybrid=hybrid) for size in (DEPTH, UNITS)]
    return [*weights, graph.constant(random.floats(UNITS)), graph.state((BATCH, UNITS))]


def gates(make, features, count=4):
    return [None if gate == 0 and "coupled" in features else make() for gate in range(count)]


def width_of(features):
    return 6 if "projection" in features else UNITS


def lstm_weights(graph, random, features):
    def weights(*shape):
        return lambda: matrix(graph, random, *shape, hybrid="hybrid" in features)

    width = width_of(features)
    projection = [weights(width, UNITS)(), graph.constant(random.floats(width))]
    return [
        *gates(weights(UNITS, DEPTH), features),
        *gates(weights(UNITS, width), features),
        *(gates(weights(UNITS), features, 3) if "peepholes" in features else [None] * 3),
        *gates(lambda: graph.constant(random.floats(UNITS)), features),
        *(projection if "projection" in features else [None] * 2),
    ]


def lstm_state(graph, features):
    return [graph.state((BATCH, width_of(features))), graph.state((BATCH, UNITS))]


@pytest.mark.parametrize("activation", [NONE, RELU, TANH])
def test_rnn(run, model, graph, random, activation):
    inputs = [graph.input(random.floats(BATCH, DEPTH)), *rnn_inputs(graph, random)]
    graph.add("RNN", inputs, options=table("RNNOptions", fusedActivationFunction=activation))
    run.agrees(model, RUNS)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("hybrid", [False, True])
def test_sequence_rnn(run, model, graph, random, time_major, hybrid):
    inputs = [sequence(graph, random, time_major), *rnn_inputs(graph, random, hybrid)]
    options = table("SequenceRNNOptions", timeMajor=time_major, fusedActivationFunction=TANH)
    graph.add("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, options=options)
    run.agrees(model, RUNS, 0.03 if hybrid else 1e-5)


# LiteRT reads a backward input only if time is major.
@pytest.mark.parametrize(
    ("auxiliary", "time_major", "merge"),
    [
        ("none", False, True),
        ("none", True, False),
        ("weighted", False, False),
        ("backward input", True, True),
    ],
)
def test_bidirectional_rnn(run, model, graph, random, auxiliary, time_major, merge):
    inputs = [
        sequence(graph, random, time_major),
        *rnn_inputs(graph, random),
        *rnn_inputs(graph, random),
    ]
    inputs.append(None if auxiliary == "none" else sequence(graph, random, time_major))
    inputs += [
        matrix(graph, random, UNITS, DEPTH) if auxiliary == "weighted" else None for _ in range(2)
    ]
    options = table(
        "BidirectionalSequenceRNNOptions",
        timeMajor=time_major,
        mergeOutputs=merge,
        fusedActivationFunction=TANH,
    )
    graph.add("BIDIRECTIONAL_SEQUENCE_RNN", inputs, [np.float32] * (2 - merge), options)
    run.agrees(model, RUNS)


@pytest.mark.parametrize(
    "features",
    [
        "",
        "coupled peepholes",
        "projection norm relu",
        "hybrid",
        "hybrid coupled peepholes projection",
    ],
)
@pytest.mark.parametrize("time_major", [False, True])
def test_sequence_lstm(run, model, graph, random, features, time_major):
    inputs = [sequence(graph, random, time_major), *lstm_weights(graph, random, features)]
    inputs += lstm_state(graph, features)
    if "norm" in features:
        inputs += gates(lambda: graph.constant(random.floats(UNITS)), features)
    options = table(
        "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=RELU if "relu" in features else TANH,
        cellClip=0.9,
        projClip=0.8,
        timeMajor=time_major,
    )
    graph.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, options=options)
    run.agrees(model, RUNS, 0.02 if "hybrid" in features else 1e-5)


@pytest.mark.parametrize("features", ["", "coupled peepholes projection", "auxiliary", "hybrid"])
# LiteRT misplaces the state of merged outputs unless time is major.
@pytest.mark.parametrize(("time_major", "merge"), [(False, False), (True, True)])
def test_bidirectional_lstm(run, model, graph, random, features, time_major, merge):
    inputs = [sequence(graph, random, time_major)]
    inputs += lstm_weights(graph, random, features) + lstm_weights(graph, random, features)
    inputs += lstm_state(graph, features) + lstm_state(graph, features)
    if features == "auxiliary":
        inputs.append(sequence(graph, random, time_major))
        inputs += [matrix(graph, random, UNITS, DEPTH) for _ in range(8)]
    else:
        inputs += [None] * 9
    options = table(
        "BidirectionalSequenceLSTMOptions",
        fusedActivationFunction=TANH,
        mergeOutputs=merge,
        timeMajor=time_major,
    )
    graph.add("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [np.float32] * (2 - merge), options)
    run.agrees(model, RUNS, 0.02 if features == "hybrid" else 1e-5)


@pytest.mark.parametrize("features", ["", "coupled", "peepholes", "projection", "norm projection"])
def test_fully_quantized_lstm(run, model, graph, random, features):
    def words(scale):
        return lambda: graph.constant(
            random.integers(UNITS, low=-9999, high=9999, dtype=np.int16), scaled(scale)
        )

    def bias(count):
        return graph.constant(random.integers(count, low=-9999, high=9999, dtype=np.int32))

    hidden = scaled(1 / 128, -2)
    inputs = [graph.input(random.integers(BATCH, STEPS, DEPTH), scaled(0.01, 9))]
    inputs += lstm_weights(graph, random, f"{features} hybrid")
    if "peepholes" in features:
        inputs[9:12] = gates(words(2**-15), features, 3)
    inputs[12:16] = gates(lambda: bias(UNITS), features)
    if "projection" in features:
        inputs[17] = bias(width_of(features))
    inputs.append(graph.state((BATCH, width_of(features)), np.int8, hidden))
    inputs.append(graph.state((BATCH, UNITS), np.int16, scaled(2**-11)))
    inputs += gates(words(2**-14), features) if "norm" in features else [None] * 4
    inner = [graph.tensor(np.int16, quantization=scaled(2**-12)) for _ in range(4)]
    inner.append(graph.tensor(np.int8, quantization=hidden))
    options = table("UnidirectionalSequenceLSTMOptions", fusedActivationFunction=TANH, cellClip=10)
    output = graph.tensor(np.int8, quantization=hidden)
    graph.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [output], options, intermediates=inner)
    run.agrees(model, RUNS, tolerance=3)


@pytest.mark.parametrize(("rank", "hybrid"), [(1, False), (2, False), (2, True)])
def test_svdf(run, model, graph, random, rank, hybrid):
    filters, memory = 4 * rank, 3
    inputs = [
        graph.input(random.floats(BATCH, DEPTH)),
        matrix(graph, random, filters, DEPTH, hybrid=hybrid),
        matrix(graph, random, filters, memory, hybrid=hybrid),
        graph.constant(random.floats(4)),
        graph.state((BATCH, filters * memory)),
    ]
    graph.add("SVDF", inputs, options=table("SVDFOptions", rank=rank, fusedActivationFunction=RELU))
    run.agrees(model, 2, 0.01 if hybrid else 1e-5)


def test_fully_quantized_svdf(run, model, graph, random):
    filters, memory = 8, 4
    inputs = [
        graph.input(random.integers(BATCH, DEPTH), scaled(0.01, 7)),
        graph.constant(random.integers(filters, DEPTH), scaled(0.004)),
        graph.constant(
            random.integers(filters, memory, low=-9999, high=9999, dtype=np.int16), scaled(1e-4)
        ),
        graph.constant(random.integers(4, low=-(10**6), high=10**6, dtype=np.int32), scaled(1e-7)),
        graph.state((BATCH, filters * memory), np.int16, scaled(1e-3)),
    ]
    output = graph.tensor(np.int8, quantization=scaled(0.03, -5))
    graph.add("SVDF", inputs, [output], table("SVDFOptions", rank=2, fusedActivationFunction=RELU))
    run.agrees(model, RUNS, tolerance=1)
