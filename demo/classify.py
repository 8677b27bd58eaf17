"""Saves a few test pictures as PNG files and has `ulna run` name each. Needs no packages."""

import argparse
import os
import shlex
import struct
import subprocess
import sys
import zlib
from pathlib import Path

from demo import fashion_mnist

_PICTURE_COUNT = 4
_SHADES = " .:-=+*#%@"


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def encode_png(rows: list[bytes]) -> bytes:
    """Encodes rows of 8-bit grey pixels."""
    header = struct.pack(">IIB4x", len(rows[0]), len(rows), 8)
    unfiltered = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = _chunk(b"IHDR", header) + _chunk(b"IDAT", unfiltered) + _chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def _sketch(rows: list[bytes]) -> str:
    """Takes every second row, since a character is twice as tall as it is wide."""
    lines = ("".join(_SHADES[pixel * len(_SHADES) // 256] for pixel in row) for row in rows[::2])
    return "\n".join(f"    {line.rstrip()}" for line in lines if line.strip())


def _run(*command: str | Path) -> None:
    print(f"$ {shlex.join(map(str, command))}", flush=True)
    subprocess.run(command, check=True)


def _classify_pictures(ulna: str, folder: Path) -> None:
    model, labels = (os.path.relpath(p) for p in (fashion_mnist.MODEL, fashion_mnist.LABELS_FILE))
    pixels, classes = fashion_mnist.read_pixels("t10k"), fashion_mnist.read_classes("t10k")
    side = fashion_mnist.SIDE
    folder.mkdir(parents=True, exist_ok=True)
    # The first picture of each of the first few classes to appear.
    for class_index in list(dict.fromkeys(classes))[:_PICTURE_COUNT]:
        index = classes.index(class_index)
        starts = range(index * side * side, (index + 1) * side * side, side)
        rows = [pixels[start : start + side] for start in starts]
        picture = folder / f"picture_{index}.png"
        picture.write_bytes(encode_png(rows))
        print(f"\n{_sketch(rows)}\n\nTrue label: {fashion_mnist.LABELS[class_index]}")
        _run(ulna, "run", model, "-i", picture, "--labels", labels)
    print("\nThe time for one picture:")
    _run(ulna, "bench", model, "--seconds", "0.5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ulna", help="the ulna command")
    parser.add_argument("folder", type=Path, help="where the pictures go")
    arguments = parser.parse_args()
    if not fashion_mnist.FOLDER.is_dir():
        sys.exit(f"demo: {fashion_mnist.FOLDER} is missing: install dataset-fashion-mnist")
    try:
        _classify_pictures(arguments.ulna, arguments.folder)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
