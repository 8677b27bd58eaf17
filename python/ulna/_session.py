"""Loading a model and running it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ulna import _native
from ulna._errors import InvalidArgumentError, RunError
from ulna._forks import Turns
from ulna._native import session_run_arrays as _run_arrays
from ulna._operators import Bridge, Operator
from ulna._tensors import (
    Array,
    TensorInfo,
    as_array,
    describe,
    from_storage,
    to_storage,
)

Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | bytes | bytearray | memoryview
Option: TypeAlias = Path | float | Sequence[Path] | None

_signature_turns = Turns()  # For changing a model's options, and compiling with them.


@dataclass(frozen=True, slots=True)
class Step:
    """One kernel's part of a run: a layer, or several that were fused."""

    operators: str
    backend: str
    kernel: str
    fallback_reason: str | None  # Why the back ends that were preferred declined it.
    layers: tuple[str | None, ...]  # Their names in the source model.
    operations: float  # A multiply-add counts as two.
    bytes: float
    seconds: float  # In the last profiled run.


@dataclass(frozen=True, slots=True)
class Rewrite:
    """One time that a rule of the optimizer fired."""

    rule: str
    operator: str | None  # Of the node that it fired on; None if it took a whole graph.
    layers: tuple[str | None, ...]  # That node's, by their names in the source model.


@dataclass(slots=True)
class Model:
    """A loaded model, with its options and whatever the library borrows."""

    handle: _native.Handle
    options: _native.Handle  # All that is made with these shares one `max_memory`.
    content: bytes | None = None
    bridges: tuple[Bridge, ...] = ()

    def open(self) -> Session:
        return Session(self, _native.compile(self.handle, self.options))


def make_options(settings: Mapping[str, Option]) -> _native.Handle:
    options = _native.options_create()
    for name, value in settings.items():
        if value is not None:
            _native.options_set(options, name, _option_text(name, value))
    return options


def _option_text(name: str, value: Option) -> bytes:
    if name == "cache" and isinstance(value, bool):  # Else it would be a folder named "false".
        raise InvalidArgumentError(f"option 'cache' takes a folder, or '' for none, not {value}")
    # The first test against an abstract class takes a tenth of a small model's load.
    if isinstance(value, int):
        return str(value).lower().encode()
    if isinstance(value, float) and value.is_integer():
        return b"%d" % value
    if isinstance(value, str | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, Sequence):
        return b",".join(map(os.fsencode, value))
    return str(value).lower().encode()


def load(
    source: Source,
    /,
    *,
    backends: str | Sequence[Path] | None = None,
    threads: int | None = None,
    operators: Mapping[str, Operator | Callable[..., Any]] | None = None,
    **options: Option,
) -> Session:
    """Loads and compiles a TFLite, ONNX, Arm NN or .ulna model, from its path or its bytes.

    `backends` lists "gpu", "cpu", "ref" or plug-ins by preference; the default is "cpu,ref".
    `threads` defaults to the cores that the process may use. `operators` has an `Operator`, or just
    its function, for each custom layer's name. The other options are those of the C interface, as
    `fp16=True`, `signature="decode"` or `max_memory="2G"`.
    """
    settings = {"backends": backends, "threads": threads, **options}
    return load_model(source, operators, settings).open()


def load_model(
    source: Source,
    operators: Mapping[str, Operator | Callable[..., Any]] | None,
    settings: Mapping[str, Option],
) -> Model:
    handle = make_options(settings)
    bridges = []
    for name, custom in (operators or {}).items():
        bridges.append(Bridge(custom if isinstance(custom, Operator) else Operator(custom)))
        bridges[-1].register(handle, name)
    if isinstance(source, bytes | bytearray | memoryview):
        content = bytes(source)
        model = _native.model_load_memory(content, handle)
    else:
        content, model = None, _native.model_load(os.fsencode(source), handle)
    return Model(model, handle, content, tuple(bridges))


class Session:
    """A compiled model and the state of its runs. `load` and `Network.compile` make one.

    Threads may share a session, and then take turns. To run at once, each takes a `clone`.
    """

    def __init__(self, model: Model, compiled: _native.Handle) -> None:
        self._handle = _native.session_create(compiled)
        self._compiled = compiled
        self._model = model
        # The sessions that share this one's variables also share its lock.
        self._turns = Turns()
        self._sharers: weakref.WeakSet[Session] | None = None
        self._interface: list[tuple[TensorInfo, ...]] = []
        self._input_indexes: dict[str, int] = {}
        self._tied_inputs: dict[int, int] = {}  # Each with its output.
        self._plain_dtypes, self._results = _native.compiled_arrays(compiled)
        # The library points into these.
        self._lent_inputs: list[Array | None] = [None] * len(self._plain_dtypes)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The inputs' names, types and shapes, in order."""
        return self._describe()[0]

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """The same for the outputs."""
        return self._describe()[1]

    @property
    def signatures(self) -> tuple[str, ...]:
        """The names of the model's entry points."""
        return tuple(filter(None, _native.model_signatures(self._model.handle)))

    @property
    def format(self) -> str | None:
        """The model's format: "TFLite", "ONNX", "Arm NN" or "Ulna"; None if it was built."""
        return _native.model_format(self._model.handle)

    @property
    def threads(self) -> int:
        """How many threads a run may use."""
        return _native.session_threads(self._handle)

    @property
    def metadata(self) -> dict[str, bytes]:
        """The texts and files that came with the model, such as its labels."""
        return dict(_native.model_metadata(self._model.handle))

    def input_index(self, name: str) -> int:
        """The position of an input, by the signature's name for it or the tensor's own."""
        if name not in self._input_indexes:
            self._input_indexes[name] = _native.compiled_find(self._compiled, name, False)
        return self._input_indexes[name]

    def output_index(self, name: str) -> int:
        """The position of an output, by the signature's name for it or the tensor's own."""
        return _native.compiled_find(self._compiled, name, True)

    def run(self, /, *inputs: Any, **named: Any) -> list[Array]:
        """Runs the model, without the GIL, and returns its outputs as new arrays.

        Give the inputs in order, by name, or as one mapping from names. Each is a NumPy array or
        a DLPack tensor of the input's type, or else a list or a number. Dense ones are read in
        place, so they must not change during the run.
        """
        with self._turns.lock:
            if self._turns.was_cut_short:
                self._recover_from_fork()
            dtypes, lent = self._plain_dtypes, self._lent_inputs
            outputs = None
            if not named and len(inputs) == len(dtypes):
                outputs = _run_arrays(self._handle, self._results, inputs, dtypes, lent)
            if outputs is None:
                self._set_inputs(self._arrange(inputs, named))
                outputs = _run_arrays(self._handle, self._results, (), (), lent) or []
            return outputs

    def profile(self, /, *inputs: Any, **named: Any) -> list[Step]:
        """Runs the model once, as `run` does, and returns its steps with their times."""
        with self._turn():
            _native.session_set_profiling(self._handle, True)
            try:
                self.run(*inputs, **named)
            finally:
                _native.session_set_profiling(self._handle, False)
            return self._read_steps()

    def steps(self) -> list[Step]:
        """The steps of the next run, without running. Dynamic inputs have their last shapes."""
        with self._turn():
            _native.session_plan(self._handle)
            return self._read_steps()

    def output_shapes(self, /, *inputs: Array) -> list[tuple[int | str | None, ...] | None]:
        """The shapes that a run on these inputs would give, with None for what only a run tells."""
        with self._turn():
            self._set_inputs(enumerate(inputs))
            _native.session_plan(self._handle)
            return [_native.session_output(self._handle, i)[0] for i in range(len(self.outputs))]

    def rewrites(self) -> list[Rewrite]:
        """What the optimizer did, in order, to a model that was loaded with `trace_rules=True`."""
        events = _native.compiled_events(self._compiled)
        return [Rewrite(rule, operator, layers) for rule, operator, layers in events if rule]

    def reset(self) -> None:
        """Returns variables to their first values, empties KV caches, zeroes other tied state."""
        with self._turn(needs_state=False):
            _native.session_reset(self._handle)

    def cancel(self) -> None:
        """Makes the run in progress, or else the next, raise `CancelledError`."""
        _native.session_cancel(self._handle)

    def tie(self, output: str, input: str) -> None:
        """Has each run hand `output` to the next as `input`, as for a decoder's cache.

        Runs no longer return that output. Give the input to the first run, and to start afresh.
        """
        source, target = self.output_index(output), self.input_index(input)
        with self._turn():
            _native.session_set_output(self._handle, source, None)
            _native.session_tie(self._handle, source, target)
            self._tied_inputs[target] = source
            self._results = tuple(result for result in self._results if result[0] != source)

    def clone(self) -> Session:
        """A fresh session that shares this one's weights, for another thread."""
        return Session(self._model, self._compiled)

    def for_signature(self, name: str) -> Session:
        """A session for another entry point, which shares this one's variables."""
        with _signature_turns.lock:
            _native.options_set(self._model.options, "signature", name.encode())
            session = self._model.open()
        with self._turn():
            _native.session_share_state(session._handle, self._handle)
            self._sharers = self._sharers or weakref.WeakSet([self])
            session._turns, session._sharers = self._turns, self._sharers
            self._sharers.add(session)
        return session

    def save(self, path: Path, /, **options: Option) -> None:
        """Writes the model as a .ulna file, with options such as `pack=True`, but no state."""
        _native.model_save(self._model.handle, os.fsencode(path), make_options(options))

    def _describe(self) -> list[tuple[TensorInfo, ...]]:
        """Made on first use, since it takes a tenth of a small model's load."""
        if not self._interface:
            sides = _native.compiled_interface(self._compiled)
            self._interface = [tuple(map(describe, side)) for side in sides]
        return self._interface

    @contextmanager
    def _turn(self, needs_state: bool = True) -> Iterator[None]:
        with self._turns.lock:
            if self._turns.was_cut_short:
                self._recover_from_fork(needs_state)
            yield

    def _recover_from_fork(self, needs_state: bool = True) -> None:
        """Replaces the library's sessions, which a thread of the parent left in mid-run."""
        sessions = list(self._sharers or [self])
        has_ties = any(session._tied_inputs for session in sessions)
        if needs_state and (has_ties or _native.model_variable_count(self._model.handle)):
            raise RunError(
                "the process forked during another thread's run, which left the model's state "
                "half changed: call reset() first"
            )
        for session in sessions:
            session._handle = _native.session_create(session._compiled)
            _native.session_share_state(session._handle, sessions[0]._handle)
            for target, source in session._tied_inputs.items():
                _native.session_tie(session._handle, source, target)
        self._turns.was_cut_short = False

    def _set_inputs(self, values: Iterable[tuple[int, Any]]) -> None:
        dtypes, lent = self._plain_dtypes, self._lent_inputs
        for index, value in values:
            if _native.session_set_array(self._handle, index, value, dtypes, lent):
                continue
            declared = self.inputs[index]
            array = as_array(value, declared.dtype, declared.name)
            data = to_storage(array)
            _native.session_set_input(self._handle, index, array.shape, data)
            lent[index] = data

    def _arrange(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> Iterable[tuple[int, Any]]:
        """The values with their indexes: one for each input, except perhaps those that are tied."""
        if len(inputs) == 1 and type(inputs[0]) is not np.ndarray and hasattr(inputs[0], "keys"):
            named = {**inputs[0], **named}
            inputs = ()
        count = len(self._plain_dtypes)
        if len(inputs) > count:
            raise InvalidArgumentError(f"too many inputs: {len(inputs)}, for a model with {count}")
        values = dict(enumerate(inputs))
        for name, value in named.items():
            index = self.input_index(name)
            if index in values:
                raise InvalidArgumentError(f"input '{name}' was given twice")
            values[index] = value
        if len(values) < count:
            for index, declared in enumerate(self.inputs):
                if index not in values and index not in self._tied_inputs:
                    raise InvalidArgumentError(f"input {index} '{declared.name}' was not given")
        return values.items()

    def _unpack_output(self, index: int) -> Array:
        shape, data = _native.session_output(self._handle, index)
        return from_storage(data, shape, self.outputs[index].dtype)

    def _read_steps(self) -> list[Step]:
        return [Step(*fields) for fields in _native.session_steps(self._handle)]
