"""Post-training quantization."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

from ulna import _native
from ulna._errors import InvalidArgumentError
from ulna._operators import Operator
from ulna._session import Option, Path, Session, Source, load_model
from ulna._tensors import as_array, to_storage

# The values of ulna_quantize_scheme, by `weights` and `dynamic`.
_SCHEMES = {
    (None, False): 0,
    (None, True): 1,
    ("int8", True): 1,
    ("float16", False): 2,
    ("int8", False): 3,
    ("int4", False): 4,
}


@dataclass(frozen=True, slots=True)
class QuantizedOutput:
    """How far an output is from the float model's, on the held-out samples."""

    name: str
    error: float | None  # As `max_error` defines it; None without samples.
    agreement: float | None  # For a vector of scores: the share with the same top class.


@dataclass(frozen=True, slots=True)
class QuantizedLayer:
    """What became of one layer."""

    id: int
    name: str
    operator: str
    precision: str
    reason: str | None  # Why it was kept in float.
    error: float | None  # The outputs' largest with only this layer quantized, if it was measured.


@dataclass(frozen=True, slots=True)
class QuantizeReport:
    """What `quantize` gained, and what that cost. The times are None without samples."""

    bytes_before: int
    bytes_after: int
    seconds_before: float | None
    seconds_after: float | None
    held_out: int
    outputs: tuple[QuantizedOutput, ...]
    layers: tuple[QuantizedLayer, ...]


class _Spool:
    """Keeps samples in a file, since the quantizer reads them out of order, and some twice."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.samples: list[list[tuple[tuple[int, ...], int, int]]] = []

    def add(self, session: Session, sample: Any) -> None:
        is_several = isinstance(sample, tuple) or (
            isinstance(sample, list) and len(session.inputs) > 1
        )
        entries = []
        for index, value in sorted(
            session._arrange(tuple(sample) if is_several else (sample,), {})
        ):
            declared = session.inputs[index]
            array = as_array(value, declared.dtype, declared.name)
            offset = self._file.tell()
            entries.append((array.shape, offset, self._file.write(to_storage(array).tobytes())))
        self.samples.append(entries)

    def read(self, index: int) -> tuple[tuple[tuple[int, ...], bytes], ...]:
        inputs = []
        for shape, offset, size in self.samples[index]:
            self._file.seek(offset)
            inputs.append((shape, self._file.read(size)))
        return tuple(inputs)


def _measured(fields: Sequence[Any]) -> list[Any]:
    return [None if isinstance(each, float) and math.isnan(each) else each for each in fields]


def quantize(
    source: Source,
    samples: Iterable[Any] | None = None,
    /,
    output: Path | None = None,
    *,
    max_error: float | None = None,
    all_layers: bool = False,
    weights: Literal["float16", "int8", "int4"] | None = None,
    block_size: int | None = None,
    dynamic: bool = False,
    int8_inputs: bool = False,
    int8_outputs: bool = False,
    progress: Callable[[str, int, int], object] | None = None,
    operators: Mapping[str, Operator | Callable[..., Any]] | None = None,
    **options: Option,
) -> QuantizeReport:
    """Quantizes a float model, and saves it as the .ulna file `output`.

    Each of `samples` is what `Session.run` takes: an array, a tuple of them, or a mapping from
    names. They are iterated over once, and kept in a temporary file. `weights` and `dynamic` need
    none. `max_error`, 0.1 by default, limits each output's relative L2 error; if no layer can be
    quantized within it, this raises `LimitError`. `progress` is called with a stage's name, and how
    many of how many parts are done. The other settings are the flags of `ulna quantize`, and the
    options of `load`.
    """
    if output is None:
        raise InvalidArgumentError("quantize needs `output`, the path of the .ulna file to write")
    if (weights, dynamic) not in _SCHEMES:
        allowed = "'int8' with `dynamic`" if dynamic else "'float16', 'int8' or 'int4'"
        raise InvalidArgumentError(f"`weights` must be {allowed}, not {weights!r}")
    if max_error is not None and (all_layers or samples is None):
        raise InvalidArgumentError("`max_error` needs samples, and does not go with `all_layers`")
    if isinstance(source, str | os.PathLike) and os.path.realpath(source) == os.path.realpath(
        output
    ):
        raise InvalidArgumentError(f"{output} is the float model, and would be lost")
    model = load_model(source, operators, options)
    scheme = _SCHEMES[weights, dynamic]
    with tempfile.TemporaryFile() as file:
        spool = _Spool(file)
        if samples is not None:
            _spool_all(samples, model.open(), spool)
        *totals, outputs, layers = _native.model_quantize(
            model.handle,
            os.fsencode(output),
            model.options,
            (scheme, max_error, block_size or 0, all_layers, int8_inputs, int8_outputs),
            len(spool.samples),
            spool.read,
            progress or (lambda *_: None),
        )
    fields = _measured(totals)
    fields.append(tuple(QuantizedOutput(*_measured(each)) for each in outputs))
    fields.append(tuple(QuantizedLayer(*_measured(each)) for each in layers))
    return QuantizeReport(*fields)


def _spool_all(samples: Iterable[Any], session: Session, spool: _Spool) -> None:
    for index, sample in enumerate(samples):
        try:
            spool.add(session, sample)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"sample {index}: {error}") from None
    if not spool.samples:
        raise InvalidArgumentError("there are no samples")
