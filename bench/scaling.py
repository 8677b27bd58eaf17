"""Measures how Ulna's time grows with the input, and when it is short of cores.

Run as `python -m bench.scaling`, after `bench/run` has made its environment and `make` the command.
"""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.models import catalog

_COMMAND = os.environ.get("ULNA", Path(__file__).parents[1] / "build" / "ulna")
# These have no size written into their layers.
_MODELS = (
    "mobilenet_v2_f32.tflite",
    "mobilenet_v2_i8.tflite",
    "resnet50_i8.tflite",
    "resnet18_f32.onnx",
)
_ROUNDS = 7
_SECONDS = 0.5


def _resize(model: Path, batch: int, height: int, width: int, folder: Path) -> Path:
    """Writes a model of pictures again with another input shape, and no others."""
    resized = folder / f"{batch}x{height}x{width}_{model.name}"
    if model.suffix == ".onnx":
        import onnx

        proto = onnx.load(model)
        dimensions = proto.graph.input[0].type.tensor_type.shape.dim
        for dimension, size in zip(dimensions, (batch, 3, height, width), strict=True):
            dimension.dim_value = size
        proto.graph.output[0].type.tensor_type.ClearField("shape")
        onnx.save(proto, resized)
        return resized

    from ai_edge_litert import schema_py_generated as schema

    contents = bytearray(model.read_bytes())
    graph = schema.Model.GetRootAs(contents).Subgraphs(0)
    graph.Tensors(graph.Inputs(0)).ShapeAsNumpy()[:] = (batch, height, width, 3)
    resized.write_bytes(contents)
    return resized


def _bench(model: Path, threads: int, processes: int = 1) -> dict[str, Any]:
    """The figures of the slowest of some processes that run at once."""
    flags = ["--threads", str(threads), "--seconds", str(_SECONDS * processes), "--json"]
    running = [
        subprocess.Popen([_COMMAND, "bench", model, *flags], stdout=subprocess.PIPE)
        for _ in range(processes)
    ]
    figures: list[dict[str, Any]] = [json.loads(each.communicate()[0]) for each in running]
    return max(figures, key=lambda each: each["mean_ms"])


def _median_ratio(rounds: Sequence[Sequence[dict[str, Any]]], column: int, key: str) -> float:
    """Each round's figure over its first, which was taken just before it."""
    return float(statistics.median(each[column][key] / each[0][key] for each in rounds))


def _growth_row(model: Path, folder: Path) -> str:
    sizes = [model, _resize(model, 10, 224, 224, folder), _resize(model, 1, 448, 1120, folder)]
    rounds = [[_bench(each, 1) for each in sizes] for _ in range(_ROUNDS)]
    keys = ("median_ms", "session_bytes")
    ratios = (f"{_median_ratio(rounds, column, key):.1f}" for column in (1, 2) for key in keys)
    return f"| {model.stem} | {' | '.join(ratios)} |"


def _crowding_row(model: Path) -> str:
    cores = len(os.sched_getaffinity(0))
    rounds = [
        [_bench(model, cores), _bench(model, 4 * cores), _bench(model, cores, processes=2)]
        for _ in range(_ROUNDS)
    ]
    crowded, shared = (_median_ratio(rounds, column, "mean_ms") for column in (1, 2))
    return f"| {model.stem} | {crowded:.2f} | {shared / 2:.2f} |"


def main() -> None:
    models = [catalog.FOLDER / name for name in _MODELS]
    for model in models:
        catalog.make(model)
    print("| Ten times | The batch: time | Memory | The pixels: time | Memory |")
    print("|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            print(_growth_row(model, Path(folder)), flush=True)
    print("\n| Time over its fair share | Four threads to a core | Two processes |")
    print("|---|---:|---:|")
    for model in models:
        print(_crowding_row(model), flush=True)


if __name__ == "__main__":
    main()
