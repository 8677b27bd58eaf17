"""A model with its inputs and its right answer, and the .npz file that can hold those beside it.

The file has `input_K`, and may have `output_K`, `index_K` (the flat positions that `output_K`
samples) and `rule`: JSON with the number of runs, and each output's shape and limit. A limit is
`{}` for equality, `{abs, rel}` for each value, or `{norm}` for the L2 norm of the error.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import reference
from bench.engines import Array, Arrays

# The error allowed to an answer that comes with no limit, as a share of the answer's own norm.
# Engines round quantized layers differently, and a deep network amplifies the difference.
_FLOAT_TOLERANCE = 1e-3
_QUANTIZED_TOLERANCE = 0.25


@dataclass(frozen=True)
class Answer:
    """What one output should be."""

    values: Array
    shape: tuple[int, ...]
    limit: dict[str, float]
    positions: Array | None = None

    def accepts(self, output: Array) -> bool:
        if output.shape != self.shape:
            return False
        sampled = output.ravel() if self.positions is None else output.ravel()[self.positions]
        got, wanted = sampled.astype(np.float64), self.values.ravel().astype(np.float64)
        if "norm" not in self.limit:
            relative, absolute = self.limit.get("rel", 0), self.limit.get("abs", 0)
            return np.allclose(got, wanted, relative, absolute, equal_nan=True)
        finite = np.isfinite(wanted)
        is_near = np.linalg.norm(got[finite] - wanted[finite]) <= self.limit["norm"]
        return bool(is_near) and np.array_equal(got[~finite], wanted[~finite], equal_nan=True)


@dataclass(frozen=True)
class Case:
    """`answers` hold after `runs` runs, which matters to a model with state."""

    model: Path
    inputs: Arrays
    answers: list[Answer]
    runs: int = 1

    def accepts(self, outputs: Arrays) -> bool:
        return len(outputs) == len(self.answers) and all(map(Answer.accepts, self.answers, outputs))


def solve(model: Path, inputs: Arrays) -> Case:
    """Makes a case whose answers come from the plain kernels of the format's own runtime."""
    tolerance = _QUANTIZED_TOLERANCE if reference.is_quantized(model) else _FLOAT_TOLERANCE
    answers = []
    for output in reference.outputs(model, inputs):
        signal = output[np.isfinite(output)].astype(np.float64)
        if output.dtype in (np.int8, np.uint8) and signal.size > 1:
            # Stored integers sit on a zero point, which is no part of the signal.
            signal -= np.median(signal)
        limit = {"norm": tolerance * float(np.linalg.norm(signal))}
        answers.append(Answer(output, output.shape, limit))
    return Case(model, inputs, answers)


def load(model: Path) -> Case:
    """Reads the .npz file beside a model, and makes up whatever is missing."""
    path = model.with_suffix(".npz")
    if not path.exists():
        return solve(model, reference.random_inputs(model))
    with np.load(path) as file:
        input_count = sum(name.startswith("input_") for name in file)
        inputs = [file[f"input_{index}"] for index in range(input_count)]
        if "rule" not in file:
            return solve(model, inputs)
        rule = json.loads(str(file["rule"]))
        answers = [
            Answer(file[f"output_{k}"], tuple(each["shape"]), each["limit"], file.get(f"index_{k}"))
            for k, each in enumerate(rule["outputs"])
        ]
    return Case(model, inputs, answers, rule["runs"])


def save(case: Case) -> None:
    """Writes the .npz file beside the case's model."""
    outputs = [{"shape": answer.shape, "limit": answer.limit} for answer in case.answers]
    rule = {"runs": case.runs, "inputs": len(case.inputs), "outputs": outputs}
    arrays: dict[str, Any] = {"rule": json.dumps(rule)}
    arrays |= {f"input_{index}": values for index, values in enumerate(case.inputs)}
    for index, answer in enumerate(case.answers):
        arrays[f"output_{index}"] = answer.values
        if answer.positions is not None:
            arrays[f"index_{index}"] = answer.positions
    np.savez(case.model.with_suffix(".npz"), **arrays)
