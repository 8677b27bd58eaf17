"""Ulna as an `onnx.backend`, which ONNX's test runner can drive. It needs the package `onnx`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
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
    """Runs models and single nodes on the device "CPU"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compiles the model. `options` is a dictionary of those of `ulna.load`."""
        if not cls.supports_device(device):
            raise ValueError(f"the device must be CPU, not {device}")
        return BackendRep(load(model.SerializeToString(), **kwargs.get("options", {})))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes a value for each input that the node names, in a list or a mapping.

        `opset_version` defaults to the newest. Ulna infers the outputs' types and shapes itself.
        """
        names = list(filter(None, node.input))
        values = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in values.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        version: Any = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], "node", declared, outputs),
            opset_imports=[helper.make_opsetid("", version)],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
