"""Runs the AArch64 inner loops, as GCC and Clang compile them, through llvm-mca's processor models.

Run as `make arm-model`, on any machine. docs/performance.md has the method.
"""

import argparse
import math
import os
import re
import subprocess
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

_SOURCES = Path(__file__).resolve().parent.parent / "src"
_KERNELS = _SOURCES / "backends/cpu/kernels"
_COMPILERS = {"GCC": ["aarch64-linux-gnu-gcc"], "Clang": ["clang", "--target=aarch64-linux-gnu"]}
_ARCHITECTURES = {
    "neon": "armv8-a",
    "dotprod": "armv8.2-a+dotprod",
    "fp16": "armv8.2-a+fp16",
    "i8mm": "armv8.2-a+dotprod+i8mm",
}
_TURNS = 100
_LONGEST_LOOP = 350


@dataclass(frozen=True)
class Multiply:
    """An instruction, with the multiply-adds in it and two processors that have it."""

    name: str
    operands: str
    products: int
    models: tuple[str, str] = ("cortex-a55", "neoverse-n1")
    sum_lanes: str = "4s"


_FMLA = Multiply("fmla", "v30.4s, v31.s[0]", 4)
_FMLA_HALVES = Multiply("fmla", "v30.8h, v15.h[0]", 8, sum_lanes="8h")
_SMLAL = Multiply("smlal", "v30.4h, v15.h[0]", 4)
_SDOT = Multiply("sdot", "v30.16b, v31.4b[0]", 16)
_SMMLA = Multiply("smmla", "v30.16b, v31.16b", 32, ("cortex-a510", "neoverse-n2"))


@dataclass(frozen=True)
class Loop:
    """A loop is known by its function, its multiplies and the vectors of data that it loads."""

    title: str
    isa: str
    file: str
    function: str
    multiply: Multiply
    multiplies: int
    loads: int
    useful: float = 1  # The share of its products that are not of a padding's zeros.
    optional_loads: int = 0  # Compilers differ in how they fetch scales.


def _depthwise(taps: int, stride: int) -> Loop:
    title = f"Depthwise {taps}x{taps}, stride {stride}"
    vectors = 2 if taps == 3 else 1
    loads = vectors * (7 * stride + 2 * taps)
    return Loop(title, "neon", "generic/depthwise", "depthwise", _FMLA, vectors * 8 * taps, loads)


def _depthwise_bytes(taps: int, stride: int) -> Loop:
    title = f"Depthwise {taps}x{taps}, stride {stride}, int8, `dotprod`"
    loads = 4 * (7 * stride + taps) + 2 * taps
    useful = taps / (4 * math.ceil(taps / 4))
    file = "neon/depthwise_i8"
    return Loop(title, "dotprod", file, "depthwise", _SDOT, 16 * taps, loads, useful)


def _gemm(title: str, isa: str, file: str, tile: str, multiply: Multiply, *counts: int) -> Loop:
    return Loop(f"GEMM {title}", isa, f"neon/gemm_{file}", tile, multiply, *counts)


def _gemm_of_blocks(isa: str, multiply: Multiply) -> Loop:
    title = f"GEMM int8 by int4 blocks, `{isa}`"
    multiplies = 4 * 16 * 32 // multiply.products
    file = f"neon/gemm_q8_{isa}"
    return Loop(title, isa, file, "run_panel", multiply, multiplies, 64, optional_loads=12)


_LOOPS = (
    _gemm("float32", "neon", "f32", "tile_6x4", _FMLA, 96, 22),
    _gemm("float32, narrow loads", "neon", "f32", "narrow_tile_6x4", _FMLA, 96, 28),
    _gemm("float16", "fp16", "f16", "tile_6x4", _FMLA_HALVES, 96, 22),
    _gemm("int16 by int8", "neon", "i16_i8", "tile_5x4", _SMLAL, 160, 13),
    _gemm("int16", "neon", "i16", "tile_5x4", _SMLAL, 160, 21),
    _gemm("int8, `dotprod`", "dotprod", "dotprod", "tile_6x4", _SDOT, 96, 22),
    _gemm("int8, `dotprod`, narrow loads", "dotprod", "dotprod", "narrow_tile_6x4", _SDOT, 96, 28),
    _gemm("int8, `i8mm`", "i8mm", "i8mm", "tile_4x6", _SMMLA, 48, 32),
    _gemm_of_blocks("dotprod", _SDOT),
    _gemm_of_blocks("i8mm", _SMMLA),
    *(_depthwise(*shape) for shape in ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1))),
    *(_depthwise_bytes(*shape) for shape in ((3, 1), (3, 2), (5, 1), (5, 2))),
)


def _output(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def _compile(compiler: str, isa: str, file: str) -> str:
    flags = ["-std=c11", "-O2", "-fPIC", "-ffp-contract=off", f"-march={_ARCHITECTURES[isa]}"]
    folders = [f"-I{path}" for path in (_SOURCES.parent / "include", _SOURCES, _KERNELS / "neon")]
    names = [f"-DULNA_ISA={isa}", "-DULNA_BASE_ISA=neon"]
    source = f"{_KERNELS}/{file}.c"
    return _output([*_COMPILERS[compiler], *flags, *folders, *names, "-S", "-o-", source])


def _function(assembly: str, name: str) -> list[str]:
    """Its labels and instructions, without comments or directives."""
    start = assembly.index(f"\n{name}:")
    text = assembly[start : assembly.index("\t.size", start)]
    lines = (" ".join(line.split("//")[0].split()) for line in text.splitlines())
    return [line for line in lines if line.endswith(":") or line[:1].isalpha()]


def _vectors_moved(line: str, on_stack: bool) -> int:
    is_move = line[:2] in ("ld", "st") and ("[sp" in line) == on_stack
    return len(re.findall(r"\b[dqv]\d+", line)) if is_move else 0


def _successors(lines: list[str]) -> list[list[int]]:
    """Where each line may lead. An inner loop neither calls nor stores results, so those end."""
    labels = {line[:-1]: index for index, line in enumerate(lines) if line.endswith(":")}
    successors: list[list[int]] = []
    for index, line in enumerate(lines):
        ends = re.match(r"(ret|bl|br|b)\b(?!\.)|st(?!.*\[sp)", line) or index + 1 == len(lines)
        target = labels.get(line.split()[-1])
        successors.append(([] if ends else [index + 1]) + ([] if target is None else [target]))
    return successors


def _turns(lines: list[str], loop: Loop) -> Iterator[list[str]]:
    """For each target of a backward branch, the shortest way round that does the loop's work."""
    successors = _successors(lines)
    work = [(line.startswith(loop.multiply.name), _vectors_moved(line, False)) for line in lines]
    most_loads = loop.loads + loop.optional_loads
    for head in {to for index, targets in enumerate(successors) for to in targets if to < index}:
        paths = deque([([head], 0, 0)])
        seen = set()
        while paths:
            path, multiplies, loads = paths.popleft()
            multiplies += work[path[-1]][0]
            loads += work[path[-1]][1]
            if multiplies > loop.multiplies or loads > most_loads or len(path) > _LONGEST_LOOP:
                continue
            for to in successors[path[-1]]:
                if to == head and multiplies == loop.multiplies and loads >= loop.loads:
                    yield [lines[index] for index in path if not lines[index].endswith(":")]
                elif (to, multiplies, loads) not in seen and to not in path:
                    seen.add((to, multiplies, loads))
                    paths.append(([*path, to], multiplies, loads))


def find_loop(assembly: str, loop: Loop) -> list[str]:
    body = min(_turns(_function(assembly, loop.function), loop), key=len, default=None)
    if not body:
        raise SystemExit(f"{loop.title}: {loop.function} has no loop of the expected form")
    return body


def _cycles_per_turn(mca: str, model: str, body: list[str]) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={model}", f"-iterations={_TURNS}"]
    report = _output(command, "\n".join(body))
    return int(report.split("Total Cycles:")[1].split()[0]) / _TURNS


def _rate(mca: str, model: str, loop: Loop, body: list[str]) -> str:
    multiply = loop.multiply
    sums = [f"v{i}.{multiply.sum_lanes}" for i in range(15)] * 8
    alone = [f"{multiply.name} {register}, {multiply.operands}" for register in sums]
    peak = len(alone) * multiply.products / _cycles_per_turn(mca, model, alone)
    rate = loop.useful * loop.multiplies * multiply.products / _cycles_per_turn(mca, model, body)
    return f"{model}: {rate:.1f} of {peak:.0f}, {rate / peak:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mca", default="llvm-mca-19", help="llvm-mca, of version 18 or later")
    mca = parser.parse_args().mca

    units = {(compiler, loop.isa, loop.file) for compiler in _COMPILERS for loop in _LOOPS}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assembly = {unit: pool.submit(_compile, *unit) for unit in units}

    print("| Loop | Compiler | In order | Out of order | Spills |\n|---|---|---|---|---|")
    for loop in _LOOPS:
        for compiler in _COMPILERS:
            body = find_loop(assembly[compiler, loop.isa, loop.file].result(), loop)
            rates = " | ".join(_rate(mca, model, loop, body) for model in loop.multiply.models)
            spills = sum(_vectors_moved(line, on_stack=True) for line in body)
            print(f"| {loop.title} | {compiler} | {rates} | {spills} |")


if __name__ == "__main__":
    main()
