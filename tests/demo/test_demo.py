"""The demo's pictures and its model, judged by Pillow, LiteRT and the data set's labels."""

import io

import numpy as np
from PIL import Image

from bench import reference
from demo import classify, fashion_mnist


def test_pillow_reads_the_demos_png():
    picture = Image.open(io.BytesIO(classify.encode_png([b"\0\1\2", b"\xfd\xfe\xff"])))
    assert np.asarray(picture).tolist() == [[0, 1, 2], [253, 254, 255]]


def test_the_model_names_nine_test_pictures_in_ten():
    count = 1000
    pixels = np.frombuffer(fashion_mnist.read_pixels("t10k"), np.uint8).reshape(-1, 1, 28, 28, 1)
    stored = (pixels[:count].astype(int) - 128).astype(np.int8)
    guesses = [reference.outputs(fashion_mnist.MODEL, [each])[0].argmax() for each in stored]
    assert np.mean(np.equal(guesses, list(fashion_mnist.read_classes("t10k")[:count]))) > 0.9
