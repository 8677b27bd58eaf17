"""The common use of LiteRT's Python interface."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ulna._errors import InvalidArgumentError
from ulna._session import Option, Path, Session, load
from ulna._tensors import Array, TensorInfo, as_array


def _signature(info: TensorInfo) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in info.shape or ()]


def _first_shape(info: TensorInfo) -> list[int]:
    return [1 if size < 0 else size for size in _signature(info)]


def _details(info: TensorInfo, index: int, shape: Sequence[int]) -> dict[str, Any]:
    is_per_tensor = len(info.scales) == 1
    return {
        "name": info.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(_signature(info), np.int32),
        "dtype": info.dtype.type,
        "quantization": (info.scales[0], info.zero_points[0]) if is_per_tensor else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(info.scales, np.float32),
            "zero_points": np.array(info.zero_points, np.int32),
            "quantized_dimension": info.scale_axis,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }


class SignatureRunner:
    """Runs one entry point, with inputs and outputs by name."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        names = [info.name for info in self.session.outputs]
        return dict(zip(names, self.session.run(**inputs), strict=True))

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        """Each input's details, by name."""
        inputs = enumerate(self.session.inputs)
        return {info.name: _details(info, index, _first_shape(info)) for index, info in inputs}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        """Each output's details, by name."""
        outputs = enumerate(self.session.outputs, len(self.session.inputs))
        return {info.name: _details(info, index, _first_shape(info)) for index, info in outputs}


class Interpreter:
    """Stands in for LiteRT's `Interpreter`. `session` is the `ulna.Session` beneath.

    Only inputs and outputs have tensor indexes, which are not the file's: take them from the
    details. The other options are those of `ulna.load`.
    """

    def __init__(
        self,
        model_path: Path | None = None,
        model_content: bytes | None = None,
        *,
        num_threads: int | None = None,
        **options: Option,
    ) -> None:
        source = model_path or model_content
        if source is None or (model_path and model_content):
            raise InvalidArgumentError("give either model_path or model_content")
        threads = None if num_threads is None or num_threads < 0 else max(num_threads, 1)
        settings: dict[str, Any] = {"threads": threads, **options}
        self.session = load(source, **settings)
        self._infos = self.session.inputs + self.session.outputs
        self._tensors = [np.zeros(_first_shape(info), info.dtype) for info in self._infos]
        self._input_count = len(self.session.inputs)
        self._runners: dict[str, SignatureRunner] = {}

    def allocate_tensors(self) -> None:
        """Does nothing, as tensors are always ready."""

    def get_input_details(self) -> list[dict[str, Any]]:
        """Each input's name, index, shape, type and quantization."""
        return self._all_details()[: self._input_count]

    def get_output_details(self) -> list[dict[str, Any]]:
        """The same for the outputs. A dynamic shape is that of the last `invoke`."""
        return self._all_details()[self._input_count :]

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int], strict: bool = False
    ) -> None:
        """Gives an input a new shape. `invoke` refuses one that changes a size the model fixes."""
        self._check_index(input_index, self._input_count)
        self._tensors[input_index] = np.zeros(tensor_size, self._infos[input_index].dtype)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies `value` into an input, whose type and shape it must have."""
        self._check_index(tensor_index, self._input_count)
        tensor, name = self._tensors[tensor_index], self._infos[tensor_index].name
        array = as_array(value, tensor.dtype, name)
        if array.shape != tensor.shape:
            raise InvalidArgumentError(
                f"input '{name}' has shape {tensor.shape}, not {array.shape}"
            )
        tensor[...] = array

    def get_tensor(self, tensor_index: int) -> Array:
        """A copy of an input or an output."""
        return self.tensor(tensor_index)().copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor's present array itself."""
        self._check_index(tensor_index, len(self._tensors))
        return lambda: self._tensors[tensor_index]

    def invoke(self) -> None:
        """Runs the model on the inputs as they are."""
        self._tensors[self._input_count :] = self.session.run(*self._tensors[: self._input_count])

    def reset_all_variables(self) -> None:
        """Returns recurrent state and variables to their first values."""
        self.session.reset()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each entry point's inputs and outputs. It compiles them all."""
        runners = {name: self.get_signature_runner(name) for name in self.session.signatures}
        return {
            name: {
                "inputs": sorted(runner.get_input_details()),
                "outputs": sorted(runner.get_output_details()),
            }
            for name, runner in runners.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A callable for the entry point of that name, or for the only one."""
        names = self.session.signatures
        if len(names) <= 1 and signature_key in (None, *names):
            return SignatureRunner(self.session)
        if signature_key is None:
            raise InvalidArgumentError(f"name one of the signatures: {', '.join(names)}")
        if signature_key not in self._runners:
            session = self.session.for_signature(signature_key)
            self._runners[signature_key] = SignatureRunner(session)
        return self._runners[signature_key]

    def _all_details(self) -> list[dict[str, Any]]:
        infos = enumerate(self._infos)
        return [_details(info, index, self._tensors[index].shape) for index, info in infos]

    @staticmethod
    def _check_index(index: int, count: int) -> None:
        if not 0 <= index < count:
            raise InvalidArgumentError(f"no such tensor: {index}; take indexes from the details")
