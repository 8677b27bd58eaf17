"""The common use of ONNX Runtime's Python interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ulna._session import Option, Source, load
from ulna._tensors import Array, TensorInfo

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass
class SessionOptions:
    """Takes any of ONNX Runtime's settings as an attribute. Only this one has an effect."""

    intra_op_num_threads: int = 0


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as ONNX Runtime describes it."""

    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(info: TensorInfo) -> NodeArg:
    element = _ONNX_TYPE_NAMES.get(info.dtype.name, info.dtype.name)
    return NodeArg(info.name, f"tensor({element})", list(info.shape or ()))


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. `session` is the `ulna.Session` beneath.

    Providers are ignored. Choose with `backends`, or any other option of `ulna.load`.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **options: Option,
    ) -> None:
        threads = sess_options.intra_op_num_threads if sess_options else None
        settings: dict[str, Any] = {"threads": threads, **options}
        self.session = load(path_or_bytes, **settings)

    def get_inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input."""
        return [_node_arg(info) for info in self.session.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The name, type and shape of each output."""
        return [_node_arg(info) for info in self.session.outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Array]:
        """The outputs of those names, or all of them for None."""
        indexes = [self.session.output_index(name) for name in output_names or ()]
        outputs = self.session.run(input_feed)
        return [outputs[index] for index in indexes] if indexes else outputs
