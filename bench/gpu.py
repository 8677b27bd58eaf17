"""Times Ulna's GPU back end beside PyTorch with cuDNN, on one NVIDIA GPU.

Run as `python -m bench.gpu`. docs/gpu.md has what it needs, and the method.
"""

import argparse
import ctypes
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from ctypes import c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

from bench.engines import Array
from bench.engines.ulna import LIBRARY, UlnaSession

_NETWORKS = ("mobilenet_v2", "resnet50")
_BATCHES = (1, 32)
_CL_MEM_READ_WRITE_COPY = 1 << 0 | 1 << 5


@dataclass(frozen=True)
class _Row:
    """Times are in milliseconds."""

    name: str
    eager: float
    graph: float
    ulna: float
    with_copies: float
    without_ptx: float
    error: float


def _milliseconds(run: Callable[[], object], seconds: float) -> float:
    """The median time of `run`, which must wait for the device, after a warm-up."""
    run()
    times: list[float] = []
    for span in (seconds / 3, seconds):
        times.clear()
        end = time.perf_counter() + span
        while (start := time.perf_counter()) < end:
            run()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _make_network(name: str) -> Any:
    """Random weights, with batch norms that are fitted to them and then folded."""
    torch.manual_seed(0)
    network = getattr(torchvision.models, name)().cuda()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
        if hasattr(module, "bn3"):
            # As training leaves it: a residual branch is smaller than its shortcut.
            torch.nn.init.constant_(module.bn3.weight, 0.25)
    network(torch.randn(16, 3, 224, 224, device="cuda"))
    return fuse(network.eval())


def _time_pytorch(network: Any, x: Any, seconds: float) -> tuple[float, float]:
    """Eager and as a CUDA graph, each in whichever memory layout is faster."""

    def in_layout(layout: Any) -> tuple[float, float]:
        model, data = network.to(memory_format=layout), x.contiguous(memory_format=layout)
        eager = _milliseconds(lambda: (model(data), torch.cuda.synchronize()), seconds)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(data)
        return eager, _milliseconds(lambda: (graph.replay(), torch.cuda.synchronize()), seconds)

    first, last = in_layout(torch.contiguous_format), in_layout(torch.channels_last)
    return min(first[0], last[0]), min(first[1], last[1])


class _DeviceSession(UlnaSession):
    def keep_on_device(self, x: Array, y: Array) -> None:
        """Moves the input and the output to OpenCL buffers, which last as the process does."""
        create = ctypes.CDLL("libOpenCL.so.1").clCreateBuffer
        create.restype = c_void_p
        create.argtypes = (c_void_p, c_uint64, c_size_t, c_void_p, c_void_p)
        context = LIBRARY.ulna_session_opencl_context(self._session)
        for role, values in (("input", x), ("output", y)):
            size = values.nbytes
            buffer = create(context, _CL_MEM_READ_WRITE_COPY, size, values.ctypes.data, None)
            self._call(f"ulna_session_set_device_{role}", self._session, 0, buffer, 0, size)


def _time_ulna(
    model: Path, x: Array, options: dict[str, str], seconds: float
) -> tuple[float, float, Array]:
    """On the device, and with the copies; and the answer."""
    session = _DeviceSession(model, [x], {"backends": "gpu", **options})
    with_copies = _milliseconds(session.run, seconds)
    answer = session.outputs()[0]
    session.keep_on_device(x, answer)
    return _milliseconds(session.run, seconds), with_copies, answer


def _compare(name: str, batch: int, folder: Path, arguments: argparse.Namespace) -> list[_Row]:
    network = _make_network(name)
    x = torch.randn(batch, 3, 224, 224, device="cuda")
    expected = network(x).cpu().numpy()
    model = folder / f"{name}_{batch}.onnx"
    torch.onnx.export(network, (x,), model, opset_version=17, dynamo=False)
    rows = []
    for dtype in ("float32", "float16"):
        precision = getattr(torch, dtype)
        eager, graph = _time_pytorch(network.to(precision), x.to(precision), arguments.seconds)
        options = {"fp16": str(dtype == "float16").lower(), "tune": str(arguments.tune).lower()}
        options["cache"] = str(folder / "cache")
        ulna, with_copies, answer = _time_ulna(model, x.cpu().numpy(), options, arguments.seconds)
        plain = _time_ulna(model, x.cpu().numpy(), {**options, "ptx": "false"}, arguments.seconds)
        error = max(np.linalg.norm(y - expected) for y in (answer, plain[2]))
        relative = float(error / np.linalg.norm(expected))
        label = f"{name} | {batch} | {dtype}"
        rows.append(_Row(label, eager, graph, ulna, with_copies, plain[0], relative))
    return rows


def _print(rows: list[_Row]) -> None:
    device = torch.cuda.get_device_name()
    print(f"Milliseconds per batch on {device}, PyTorch {torch.__version__}\n")
    print(
        "| Model | Batch | Type | Eager | CUDA graph | Ulna | Graph / Ulna | With copies "
        "| Without PTX | Error |"
    )
    print("|---" * 10 + "|")
    for row in rows:
        print(
            f"| {row.name} | {row.eager:.2f} | {row.graph:.2f} | {row.ulna:.2f} "
            f"| {row.graph / row.ulna:.2f} | {row.with_copies:.2f} | {row.without_ptx:.2f} "
            f"| {row.error:.0e} |"
        )
    mean = math.prod(row.graph / row.ulna for row in rows) ** (1 / len(rows))
    print(f"\nGeometric mean of the CUDA graph's time over Ulna's: {mean:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure")
    parser.add_argument("--tune", action="store_true", help="let Ulna tune its kernels first")
    parser.add_argument("--keep", type=Path, help="a folder for the models and Ulna's cache")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        cases = [(name, batch) for name in _NETWORKS for batch in _BATCHES]
        _print([row for name, batch in cases for row in _compare(name, batch, folder, arguments)])


if __name__ == "__main__":
    main()
