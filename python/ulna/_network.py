"""Making a model layer by layer."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ulna import _native
from ulna._errors import InvalidArgumentError, UnsupportedError
from ulna._session import Model, Option, Session, make_options
from ulna._tensors import Array, TensorInfo, describe, dtype_of, to_storage


class _Kind(enum.IntEnum):
    """The values of `ulna_attribute_kind`."""

    INTEGERS = 1
    REALS = 2
    TEXT = 3
    TYPE = 4
    TENSOR = 5


@dataclass(frozen=True, slots=True)
class Quantized:
    """An integer type with one scale and zero point, or one for each index along `axis`."""

    dtype: DTypeLike
    scale: ArrayLike
    zero_point: ArrayLike = 0
    axis: int = 0


Type: TypeAlias = DTypeLike | Quantized


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """An input, a constant or a layer's output. `info` has its inferred type and shape."""

    info: TensorInfo
    _network: Network = field(repr=False)
    _handle: _native.Handle = field(repr=False)


class Network:
    """A model in the making, with the layers and attributes of the C builder.

    Each layer is checked as it is added. Once the library has refused one, the network is spent.
    """

    def __init__(self) -> None:
        self._handle = _native.network_create()
        self._model: _native.Handle | None = None

    def input(
        self, name: str | None, shape: Sequence[int | None] | None, dtype: Type = "float32"
    ) -> Tensor:
        """Adds an input. None stands for a dynamic size, or for a dynamic rank."""
        dims = None if shape is None else tuple(-1 if size is None else size for size in shape)
        return self._tensor(*_native.network_input(self._handle, name, self._type(dtype), dims))

    def constant(self, values: ArrayLike, dtype: Type | None = None) -> Tensor:
        """Adds a copy of `values`. For a quantized type they are the stored integers.

        Without `dtype` an array keeps its type, and Python's own floats become float32.
        """
        return self._tensor(*self._data(values, dtype, is_variable=False))

    def variable(self, values: ArrayLike, dtype: Type | None = None) -> int:
        """Adds state that starts as `values`, for "read_variable" and "write_variable"."""
        return int(self._data(values, dtype, is_variable=True))

    def add(self, layer: str, /, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        """Adds a layer with one output, as `add("softmax", x, axis=1)`, and returns that."""
        outputs = self.add_many(layer, *inputs, **attributes)
        if len(outputs) != 1:
            raise InvalidArgumentError(f"'{layer}' has {len(outputs)} outputs: use add_many")
        return outputs[0]

    def add_many(self, layer: str, /, *inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
        """Adds a layer with any number of outputs, and returns them all."""
        outputs = _native.network_add(
            self._handle,
            layer,
            [self._unwrap(tensor) for tensor in inputs],
            [self._attribute(*item) for item in attributes.items() if item[1] is not None],
        )
        return [self._tensor(*output) for output in outputs]

    def refusal(self, **options: Option) -> str | None:
        """Why the back ends that `options` list cannot run the last layer; None if they can."""
        try:
            _native.network_layer_supported(self._handle, make_options(options))
        except UnsupportedError as error:
            return str(error)
        return None

    def output(self, name: str | None, tensor: Tensor) -> None:
        """Makes the tensor the next output."""
        _native.network_output(self._handle, name, self._unwrap(tensor))

    def begin_body(self) -> None:
        """Until `end_body`, inputs, layers and outputs are those of a branch or a loop."""
        _native.network_begin_body(self._handle)

    def end_body(self) -> int:
        """Returns the body's index, which the layers "if" and "while" take."""
        return _native.network_end_body(self._handle)

    def compile(self, **options: Option) -> Session:
        """Compiles the network, with the options of `ulna.load`. It then takes no more layers."""
        handle = make_options(options)
        self._model = self._model or _native.network_finish(self._handle)
        return Model(self._model, handle).open()

    def _tensor(self, handle: _native.Handle, description: _native.Description) -> Tensor:
        return Tensor(describe(description), self, handle)

    def _unwrap(self, tensor: Tensor | None) -> _native.Handle | None:
        if tensor is None:
            return None
        if not isinstance(tensor, Tensor):
            kind = type(tensor).__name__
            raise InvalidArgumentError(f"expected a Tensor, not {kind}: `constant` makes one")
        if tensor._network is not self:
            raise InvalidArgumentError("the tensor is not of this network")
        return tensor._handle

    def _type(self, dtype: Type) -> _native.Handle:
        full = dtype if isinstance(dtype, Quantized) else Quantized(dtype, scale=())
        scales = np.asarray(full.scale, np.float32)
        zero_points = np.broadcast_to(_stored_values(full.zero_point, np.int32), scales.shape)
        name = dtype_of(full.dtype).name
        return _native.network_type(
            self._handle, name, scales.tobytes(), zero_points.tobytes(), full.axis
        )

    def _data(self, values: ArrayLike, dtype: Type | None, is_variable: bool) -> Any:
        array = _stored_values(values, dtype.dtype if isinstance(dtype, Quantized) else dtype)
        handle = self._type(array.dtype if dtype is None else dtype)
        return _native.network_data(
            self._handle, handle, array.shape, to_storage(array), is_variable
        )

    def _attribute(self, name: str, value: Any) -> _native.Attribute:
        if name == "output_type":
            return name, _Kind.TYPE, self._type(value), 1
        if isinstance(value, Tensor):
            return name, _Kind.TENSOR, self._unwrap(value), 1
        if isinstance(value, str):
            return name, _Kind.TEXT, value.encode(), 1
        numbers = np.asarray(value)
        if numbers.size == 0 or numbers.dtype.kind in "biu":
            return name, _Kind.INTEGERS, numbers.astype(np.int64).tobytes(), numbers.size
        return name, _Kind.REALS, numbers.astype(np.float64).tobytes(), numbers.size


def _stored_values(values: ArrayLike, dtype: DTypeLike | None) -> Array:
    """The values as a dense array. Floats may be rounded to fit, but integers must be exact."""
    given = np.asarray(values)
    if dtype is None:
        is_untyped_float = given.dtype == np.float64 and not hasattr(values, "dtype")
        dtype = np.float32 if is_untyped_float else given.dtype
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype_of(dtype).newbyteorder("="), order="C", copy=False)
    if "int" in array.dtype.name and (is_changed := np.not_equal(array, given)).any():
        raise InvalidArgumentError(f"{array.dtype} cannot hold {given[is_changed].flat[0]}")
    return array
