"""Ulna's C interface, through ctypes. Its handles are never freed: they last as the worker does."""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from bench.engines import Array, Arrays, Session


class _Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 2044))


_DEVICE_BUFFER = (c_size_t, c_void_p, c_size_t, c_size_t)

# The result and the parameters of each function, as the headers of include/ulna declare them.
_PROTOTYPES: dict[str, tuple[type, ...]] = {
    "ulna_options_create": (c_int, c_void_p, c_void_p),
    "ulna_options_set": (c_int, c_void_p, c_char_p, c_char_p, c_void_p),
    "ulna_model_load": (c_int, c_char_p, c_void_p, c_void_p, c_void_p),
    "ulna_compile": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "ulna_compiled_input": (c_void_p, c_void_p, c_size_t),
    "ulna_compiled_output_count": (c_size_t, c_void_p),
    "ulna_session_create": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "ulna_session_resize_input": (c_int, c_void_p, c_size_t, c_void_p, c_int, c_void_p),
    "ulna_session_set_input": (c_int, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p),
    "ulna_session_set_device_input": (c_int, c_void_p, *_DEVICE_BUFFER, c_void_p),
    "ulna_session_set_device_output": (c_int, c_void_p, *_DEVICE_BUFFER, c_void_p),
    "ulna_session_opencl_context": (c_void_p, c_void_p),
    "ulna_session_output": (c_void_p, c_void_p, c_size_t),
    "ulna_dtype_name": (c_char_p, c_int),
    "ulna_tensor_dtype": (c_int, c_void_p),
    "ulna_tensor_rank": (c_int, c_void_p),
    "ulna_tensor_dims": (POINTER(c_int64), c_void_p),
    "ulna_tensor_bytes": (c_size_t, c_void_p),
    "ulna_tensor_data": (c_void_p, c_void_p),
}


def _open_library() -> ctypes.CDLL:
    built = Path(__file__).parents[2] / "build" / "libulna.so"
    library = ctypes.CDLL(os.environ.get("ULNA_LIBRARY", str(built)))
    for name, (result, *parameters) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


LIBRARY = _open_library()


def _dtype_name(tensor: int) -> str:
    return str(LIBRARY.ulna_dtype_name(LIBRARY.ulna_tensor_dtype(tensor)).decode())


def _shape(tensor: int) -> tuple[int, ...] | None:
    rank = LIBRARY.ulna_tensor_rank(tensor)
    return tuple(LIBRARY.ulna_tensor_dims(tensor)[:rank]) if rank >= 0 else None


def _copy(tensor: int) -> Array:
    data = ctypes.string_at(LIBRARY.ulna_tensor_data(tensor), LIBRARY.ulna_tensor_bytes(tensor))
    return np.frombuffer(data, _dtype_name(tensor)).reshape(_shape(tensor))


class UlnaSession:
    def __init__(self, path: Path, inputs: Arrays, settings: dict[str, str]) -> None:
        self._error = _Error()
        self._error_pointer = ctypes.byref(self._error)
        options = self._create("ulna_options_create")
        for name, value in settings.items():
            self._call("ulna_options_set", options, name.encode(), os.fsencode(value))
        model = self._create("ulna_model_load", os.fsencode(path), options)
        self._compiled = self._create("ulna_compile", model, options)
        self._session = self._create("ulna_session_create", self._compiled, options)
        # Every run reads these arrays in place.
        self._inputs = [np.asarray(values, order="C") for values in inputs]
        for index, values in enumerate(self._inputs):
            self._set_input(index, values)

    def run(self) -> None:
        # It has no prototype: checking these two C values against one would take 0.3 us.
        if LIBRARY.ulna_session_run(self._session, self._error_pointer):
            raise self._failure()

    def outputs(self) -> Arrays:
        count = LIBRARY.ulna_compiled_output_count(self._compiled)
        return [_copy(LIBRARY.ulna_session_output(self._session, k)) for k in range(count)]

    def _set_input(self, index: int, values: Array) -> None:
        declared = LIBRARY.ulna_compiled_input(self._compiled, index)
        # A dtype's `name` and an array's `ctypes` are Python, whose first use would be timed too.
        if not declared or values.dtype != _dtype_name(declared):
            raise ValueError(f"the model has no input {index} of type {values.dtype.name}")
        if _shape(declared) != values.shape:
            dims = (c_int64 * values.ndim)(*values.shape)
            self._call("ulna_session_resize_input", self._session, index, dims, values.ndim)
        data = values.__array_interface__["data"][0]
        self._call("ulna_session_set_input", self._session, index, data, values.nbytes)

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(LIBRARY, function)(*arguments, self._error_pointer):
            raise self._failure()

    def _create(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self._call(function, *arguments, ctypes.byref(handle))
        return handle

    def _failure(self) -> RuntimeError:
        return RuntimeError(self._error.message.decode(errors="replace"))


def load(model: Path, inputs: Arrays, threads: int) -> Session:
    return UlnaSession(model, inputs, {"threads": str(threads)})
