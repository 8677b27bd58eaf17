"""Ulna's Python package, from the build that `Engine.start` has put on the path."""

import functools
from pathlib import Path

import ulna
from ulna import _native

from bench.engines import Arrays


class UlnaSession:
    """Each run takes the inputs and returns new arrays, as ONNX Runtime's does."""

    def __init__(self, session: ulna.Session, inputs: Arrays) -> None:
        self.session = session
        self._run = functools.partial(session.run, *inputs)
        self._outputs: Arrays = []

    def run(self) -> None:
        # The last outputs go first, so that the new ones may take their place in the cache.
        self._outputs = []
        self._outputs = self._run()

    def outputs(self) -> Arrays:
        return [output.copy() for output in self._outputs]


class BoundSession:
    """The inputs are set once, and the outputs stay in the session, as with LiteRT's `invoke`."""

    def __init__(self, session: ulna.Session, inputs: Arrays) -> None:
        self.session = session
        session._set_inputs(enumerate(inputs))
        self._handle = session._handle

    def run(self) -> None:
        _native.session_run(self._handle)

    def outputs(self) -> Arrays:
        return [self.session._unpack_output(k).copy() for k in range(len(self.session.outputs))]


def load(model: Path, inputs: Arrays, threads: int) -> UlnaSession | BoundSession:
    """Ulna does the same work in a run as the format's home engine."""
    kind = BoundSession if model.suffix == ".tflite" else UlnaSession
    return kind(ulna.load(model, threads=threads), inputs)
