"""Reads Fashion-MNIST from Debian's dataset-fashion-mnist, with the standard library alone."""

import gzip
from pathlib import Path
from typing import Literal

FOLDER = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
MODEL = Path(__file__).with_name("fashion_mnist_i8.tflite")
LABELS_FILE = Path(__file__).with_name("labels.txt")
LABELS = LABELS_FILE.read_text().splitlines()

Split = Literal["train", "t10k"]

# An IDX file opens with four bytes of type and rank, then four for each dimension.
_PIXELS_HEADER_BYTES = 16
_CLASSES_HEADER_BYTES = 8


def read_pixels(split: Split) -> bytes:
    """Returns every picture in turn, as SIDE rows of SIDE grey bytes."""
    packed = (FOLDER / f"{split}-images-idx3-ubyte.gz").read_bytes()
    return gzip.decompress(packed)[_PIXELS_HEADER_BYTES:]


def read_classes(split: Split) -> bytes:
    """Returns each picture's index into LABELS."""
    packed = (FOLDER / f"{split}-labels-idx1-ubyte.gz").read_bytes()
    return gzip.decompress(packed)[_CLASSES_HEADER_BYTES:]
