"""Descriptions of tensors, and conversions between NumPy's arrays and the library's bytes."""

from __future__ import annotations

import importlib
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ulna import _native
from ulna._errors import InvalidArgumentError

Array: TypeAlias = NDArray[Any]


def dtype_of(value: DTypeLike) -> np.dtype[Any]:
    """As `np.dtype`, which knows names such as "bfloat16" only once ml_dtypes is imported."""
    if isinstance(value, str) and value.startswith(("bfloat16", "float8", "int4", "uint4")):
        importlib.import_module("ml_dtypes")  # It takes most of a second, so few programs should.
    return np.dtype(value)


class _Dtypes(dict[str, np.dtype[Any]]):
    """By the library's names. NumPy takes a thirtieth of a small model's load to parse a name."""

    def __missing__(self, name: str) -> np.dtype[Any]:
        return self.setdefault(name, dtype_of(name))


_DTYPES = _Dtypes({name: np.dtype(name) for name in ("float32", "int8", "uint8", "int64")})


def is_packed(dtype: np.dtype[Any]) -> bool:
    """Whether the library packs two elements in a byte, where NumPy gives each its own."""
    return dtype.type.__name__ in ("int4", "uint4")


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """A tensor's name, type and shape.

    A dynamic size is its name, as "batch", or None; the shape is None if even the rank is dynamic.
    A quantized tensor stores integers q that stand for scale * (q - zero_point). It has one scale,
    or one for each index along `scale_axis`.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    scale_axis: int

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """The shape, if none of it is dynamic."""
        sizes = tuple(size for size in self.shape or () if isinstance(size, int))
        return sizes if sizes == self.shape else None


def describe(description: _native.Description) -> TensorInfo:
    name, dtype, shape, scales, zero_points, axis = description
    return TensorInfo(name or "", _DTYPES[dtype], shape, scales, zero_points, axis)


def as_array(value: Any, dtype: np.dtype[Any], name: str) -> Array:
    """The input `name` as a dense and aligned array, copied only if it is not one already.

    Python's own numbers and lists take the input's type. Anything with a type must have that one.
    """
    if type(value) is np.ndarray and value.dtype is dtype:
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    array = np.from_dlpack(value) if is_foreign else np.asarray(value)
    if type(value) in (bool, int, float, list, tuple) and _holds_kind(dtype, array):
        try:
            array = np.array(array.tolist(), dtype)
        except OverflowError as error:
            raise InvalidArgumentError(f"input '{name}': {error}") from None
    if array.dtype.name != dtype.name:
        raise InvalidArgumentError(f"input '{name}': the model takes {dtype}, not {array.dtype}")
    return np.require(array, dtype, ["C", "A"])


def _holds_kind(dtype: np.dtype[Any], array: Array) -> bool:
    kinds = "b" if dtype.kind == "b" else "biu" if "int" in dtype.name else "biuf"
    return array.size == 0 or array.dtype.kind in kinds


def to_storage(array: Array) -> Array:
    """A dense array's bytes as the library stores them."""
    if not is_packed(array.dtype):
        return array
    halves = np.pad(array.reshape(-1).view(np.uint8) & 15, (0, array.size % 2))
    return np.asarray(halves[0::2] | halves[1::2] << 4)


def from_storage(data: memoryview, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A new array from the library's bytes."""
    if not is_packed(dtype):
        return np.ndarray(shape, dtype, data).copy()
    pairs = np.frombuffer(data, np.uint8)
    halves = np.stack([pairs & 15, pairs >> 4], axis=1).reshape(-1)
    return halves[: math.prod(shape)].view(dtype).reshape(shape)


_native.set_numpy(np.ndarray, np.empty, _DTYPES["uint8"], _DTYPES, from_storage)
