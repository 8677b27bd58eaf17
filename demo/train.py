"""Trains the demo's network on Fashion-MNIST and writes it as an int8 TFLite file."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from bench.models import tflite_builder, tflite_file, tflite_quantize
from demo import fashion_mnist

CHANNELS = (1, 24, 48, 64)
POOLED_LAYERS = 2
HIDDEN_UNITS = 40
EPOCHS = 8
BATCH = 100
PEAK_RATE = 4e-3
WEIGHT_DECAY = 0.05
CALIBRATION_PICTURES = 500

# Each layer's weights, with the output channel first as TFLite stores them, and its bias.
Layers = list[tuple[jax.Array, jax.Array]]


def load(split: fashion_mnist.Split) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Returns the pictures, scaled to 0..1, and their classes."""
    side = fashion_mnist.SIDE
    pixels = np.frombuffer(fashion_mnist.read_pixels(split), np.uint8).reshape(-1, side, side, 1)
    classes = np.frombuffer(fashion_mnist.read_classes(split), np.uint8)
    return (pixels / 255).astype(np.float32), classes


def initial_layers(random: np.random.Generator) -> Layers:
    features = (fashion_mnist.SIDE >> POOLED_LAYERS) ** 2 * CHANNELS[-1]
    shapes: list[tuple[int, ...]] = [
        *((outputs, 3, 3, inputs) for inputs, outputs in itertools.pairwise(CHANNELS)),
        (HIDDEN_UNITS, features),
        (len(fashion_mnist.LABELS), HIDDEN_UNITS),
    ]
    weights = [random.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape) for shape in shapes]
    return [(jnp.asarray(each, jnp.float32), jnp.zeros(len(each))) for each in weights]


def logits(layers: Layers, x: jax.Array) -> jax.Array:
    *convolutions, hidden, last = layers
    for index, (weights, bias) in enumerate(convolutions):
        x = jax.lax.conv_general_dilated(
            x, weights, (1, 1), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC")
        )
        if index < POOLED_LAYERS:
            batch, height, width, channels = x.shape
            x = x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
        x = jax.nn.relu(x + bias)
    x = jax.nn.relu(x.reshape(len(x), -1) @ hidden[0].T + hidden[1])
    return x @ last[0].T + last[1]


def cross_entropy(layers: Layers, pictures: jax.Array, classes: jax.Array) -> jax.Array:
    targets = jax.nn.one_hot(classes, len(fashion_mnist.LABELS))
    return -(targets * jax.nn.log_softmax(logits(layers, pictures))).sum(axis=1).mean()


def adamw_step(
    state: tuple[Layers, Layers, Layers], pictures: jax.Array, classes: jax.Array, rate: float
) -> tuple[tuple[Layers, Layers, Layers], jax.Array]:
    """Takes one step. The rate's warm-up stands in for Adam's correction of the early moments."""
    layers, means, squares = state
    loss, gradients = jax.value_and_grad(cross_entropy)(layers, pictures, classes)
    means = jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, means, gradients)
    squares = jax.tree.map(lambda square, g: 0.99 * square + 0.01 * g * g, squares, gradients)
    layers = jax.tree.map(
        lambda w, mean, square: w - rate * (mean / (jnp.sqrt(square) + 1e-8) + WEIGHT_DECAY * w),
        layers,
        means,
        squares,
    )
    return (layers, means, squares), loss


def train(pictures: NDArray[np.float32], classes: NDArray[np.uint8]) -> Layers:
    random = np.random.default_rng(0)
    layers = initial_layers(random)
    zeros = jax.tree.map(jnp.zeros_like, layers)
    state = (layers, zeros, zeros)
    step = jax.jit(adamw_step)
    for epoch in range(EPOCHS):
        batches = random.permutation(len(pictures)).reshape(-1, BATCH)
        losses = []
        for index, batch in enumerate(batches):
            progress = (epoch + index / len(batches)) / EPOCHS
            rate = float(np.interp(progress, (0, 0.15, 1), (0, PEAK_RATE, 0)))
            state, loss = step(state, pictures[batch], classes[batch], rate)
            losses.append(float(loss))
        print(f"epoch {epoch + 1} of {EPOCHS}: loss {np.mean(losses):.3f}", flush=True)
    return state[0]


def export(layers: Layers, samples: NDArray[np.float32]) -> bytes:
    """The samples span 0..1, so the int8 input is a pixel less 128."""
    *convolutions, hidden, last = [(np.asarray(w), np.asarray(bias)) for w, bias in layers]
    builder = tflite_builder.Builder(samples)
    x = builder.graph.input
    for index, (weights, bias) in enumerate(convolutions):
        x = builder.conv(x, weights, bias, clamp="RELU")
        if index < POOLED_LAYERS:
            x = builder.max_pool(x, 2, 2)
    x = builder.dense(builder.flatten(x), *hidden, clamp="RELU")
    builder.softmax(builder.dense(x, *last))
    return tflite_file.serialize(tflite_quantize.quantize(builder.graph))


def litert_accuracy(model: bytes) -> float:
    pictures, classes = load("t10k")
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    (source,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    guesses = []
    for picture in (np.rint(pictures * 255) - 128).astype(np.int8):
        interpreter.set_tensor(source["index"], picture[None])
        interpreter.invoke()
        guesses.append(interpreter.get_tensor(scores["index"]).argmax())
    return float(np.mean(guesses == classes))


def main() -> None:
    pictures, classes = load("train")
    model = export(train(pictures, classes), pictures[:CALIBRATION_PICTURES])
    fashion_mnist.MODEL.write_bytes(model)
    print(f"{fashion_mnist.MODEL}: {len(model)} bytes, {litert_accuracy(model):.2%} right")


if __name__ == "__main__":
    main()
