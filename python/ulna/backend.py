"""Ulna as an `onnx.backend`, which ONNX's test runner can drive. It needs the package `onnx`."""

from typing import Any

import onnx
from onnx.backend import base

from ulna._session import Session, load


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [info.name for info in session.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a mapping from names, or one array. Outputs go by position or by name."""
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        return self._outputs(*self.session.run(*values))


class Backend(base.Backend):
    """Runs whole models on the device "CPU"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compiles the model. `options` is a dictionary of those of `ulna.load`."""
        if not cls.supports_device(device):
            raise ValueError(f"the device must be CPU, not {device}")
        return BackendRep(load(model.SerializeToString(), **kwargs.get("options", {})))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
supports_device = Backend.supports_device
