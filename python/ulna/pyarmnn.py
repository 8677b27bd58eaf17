"""PyArmNN's calls for running a model: `import ulna.pyarmnn as ann`.

As there, every failure of the engine is a RuntimeError. To build a network, use `ulna.Network`.
"""

# ruff: noqa: N802, N803, N815

from __future__ import annotations

import json
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ulna import _aliases, _native
from ulna._armnn_tensors import (
    DATA_TYPES,
    Binding,
    ConstTensor,
    Tensor,
    TensorInfo,
    TensorShape,
    dequantize,
    info_of,
    make_input_tensors,
    make_output_tensors,
    quantize,
    workload_tensors_to_ndarray,
)
from ulna._errors import Error
from ulna._session import Model, Option, Path, Session, Source, Step, load, make_options

__all__ = [
    "BackendId",
    "BackendOption",
    "BackendOptions",
    "ConstTensor",
    "CreationOptions",
    "IDeserializer",
    "INetworkProperties",
    "IOnnxParser",
    "IRuntime",
    "ITfLiteParser",
    "Optimize",
    "OptimizerOptions",
    "Tensor",
    "TensorInfo",
    "TensorShape",
    "TfLiteParserOptions",
    "dequantize",
    "get_profiling_data",
    "install",
    "make_input_tensors",
    "make_output_tensors",
    "quantize",
    "workload_tensors_to_ndarray",
]

__version__ = ARMNN_VERSION = "33.0.0"

_CONSTANTS = {
    **{f"DataType_{name}": code for code, name in enumerate(DATA_TYPES)},
    **{"DataLayout_NCHW": 1, "DataLayout_NHWC": 2, "DataLayout_NDHWC": 3, "DataLayout_NCDHW": 4},
    **{"ShapeInferenceMethod_ValidateOnly": 0, "ShapeInferenceMethod_InferAndValidate": 1},
    **{"MemorySource_Undefined": 0, "MemorySource_Malloc": 1},
    **{"ProfilingDetailsMethod_Undefined": 0, "ProfilingDetailsMethod_DetailsWithEvents": 1},
    "ProfilingDetailsMethod_DetailsOnly": 2,
}
__all__ += list(_CONSTANTS)
_BACKENDS = {"cpu": "CpuAcc", "gpu": "GpuAcc", "ref": "CpuRef"}


def __getattr__(name: str) -> int:
    if name not in _CONSTANTS:
        raise AttributeError(f"ulna.pyarmnn has no {name}: it runs models, and builds none")
    return _CONSTANTS[name]


def install() -> None:
    """Makes `import pyarmnn` give this module."""
    _aliases.register("pyarmnn", sys.modules[__name__])


def GetVersion() -> str:
    return ARMNN_VERSION


@contextmanager
def _as_runtime_error() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise RuntimeError(str(error)) from error


class BackendId(str):
    """A back end's name, as "CpuAcc"."""

    def Get(self) -> str:
        return str(self)

    def IsCpuRef(self) -> bool:
        return self == "CpuRef"


class BackendOption(NamedTuple):
    name: str
    value: Any


class BackendOptions(list[BackendOption]):
    """Settings for one back end. Those for the back end "Ulna" are the options of `ulna.load`."""

    def __init__(self, backend: str) -> None:
        self.backend = BackendId(backend)

    def AddOption(self, option: BackendOption) -> None:
        self.append(option)

    def GetBackendId(self) -> BackendId:
        return self.backend

    def GetOptionCount(self) -> int:
        return len(self)


@dataclass
class OptimizerOptions:
    """Only float16 and the back ends' options have an effect. Debugging is refused."""

    m_ReduceFp32ToFp16: bool = False
    m_Debug: bool = False
    m_ReduceFp32ToBf16: bool = False
    m_shapeInferenceMethod: int = 0
    m_ImportEnabled: bool = False
    m_ModelOptions: Sequence[BackendOptions] = ()
    m_ExportEnabled: bool = False


class _Settings:
    """It takes any attribute. None of Arm NN's changes a result."""


class TfLiteParserOptions(_Settings):
    pass


class CreationOptions(_Settings):
    def __init__(self) -> None:
        self.m_ProfilingOptions = _Settings()


class INetworkProperties:
    def __init__(self, *flags: int) -> None:
        self.m_ProfilingEnabled = any(flags[3:4])


class _Port(NamedTuple):
    name: str
    binding: int
    info: TensorInfo
    shape: tuple[int, ...]  # The model's, in which a scalar has no axis.


@dataclass(frozen=True)
class _Network:
    model: Model
    inputs: list[_Port]
    outputs: list[_Port]


class _Parser:
    _FORMAT: str
    _network: _Network | None = None

    def _parse(self, source: Source, shapes: Mapping[str, Iterable[int]]) -> _Network:
        """Plans the model as it stands, which packs nothing. A dynamic size is 1."""
        self._network = None
        with _as_runtime_error():
            session = load(source, backends="ref", optimize=False, threads=1)
            if session.format not in (self._FORMAT, "Ulna"):
                raise RuntimeError(f"the model is {session.format}, not {self._FORMAT}")
            inputs, outputs = _native.model_file_ports(session._model.handle)
            given = [
                tuple(shapes.get(name, _settle(each.shape)))
                for (name, _), each in zip(inputs, session.inputs, strict=True)
            ]
            planned = [each.shape for each in session.outputs]
            if any(each.fixed_shape is None for each in session.outputs):
                zeros = map(np.zeros, given, (each.dtype for each in session.inputs))
                planned = session.output_shapes(*zeros)
        # Arm NN packs a TFLite tensor's index with that of its subgraph, which is 0.
        shift = 8 if session.format == "TFLite" else 0
        sides = (
            zip(inputs, session.inputs, given, strict=True),
            zip(outputs, session.outputs, map(_settle, planned), strict=True),
        )
        ports = (
            [
                _Port(name, id << shift, info_of(each, shape), shape)
                for (name, id), each, shape in side
            ]
            for side in sides
        )
        self._network = _Network(session._model, *ports)
        return self._network

    def _ports(self, of_inputs: bool, subgraph: int) -> list[_Port]:
        if not self._network or subgraph != 0:
            raise RuntimeError(f"no subgraph {subgraph} has been parsed")
        return self._network.inputs if of_inputs else self._network.outputs

    def _binding(self, of_input: bool, subgraph: int, name: str) -> Binding:
        ports = self._ports(of_input, subgraph)
        for port in ports:
            if port.name == name:
                return port.binding, TensorInfo(port.info)
        raise RuntimeError(f"'{name}' is none of {[port.name for port in ports]}")


def _settle(shape: Sequence[int | str | None] | None) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) and size >= 0 else 1 for size in shape or ())


class ITfLiteParser(_Parser):
    """Its one subgraph is the model's first signature."""

    _FORMAT = "TFLite"

    def __init__(self, options: TfLiteParserOptions | None = None) -> None:
        pass

    def CreateNetworkFromBinaryFile(self, graphFile: Path) -> _Network:
        return self._parse(graphFile, {})

    def GetSubgraphCount(self) -> int:
        return 1 if self._network else 0

    def GetSubgraphInputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        return tuple(port.name for port in self._ports(True, subgraphId))

    def GetSubgraphOutputTensorNames(self, subgraphId: int) -> tuple[str, ...]:
        return tuple(port.name for port in self._ports(False, subgraphId))

    def GetNetworkInputBindingInfo(self, subgraphId: int, name: str) -> Binding:
        return self._binding(True, subgraphId, name)

    def GetNetworkOutputBindingInfo(self, subgraphId: int, name: str) -> Binding:
        return self._binding(False, subgraphId, name)


class IOnnxParser(_Parser):
    _FORMAT = "ONNX"

    def CreateNetworkFromBinaryFile(
        self, graphFile: Path, inputShapes: Mapping[str, Iterable[int]] | None = None
    ) -> _Network:
        return self._parse(graphFile, inputShapes or {})

    def GetNetworkInputBindingInfo(self, name: str) -> Binding:
        return self._binding(True, 0, name)

    def GetNetworkOutputBindingInfo(self, name: str) -> Binding:
        return self._binding(False, 0, name)


class IDeserializer(_Parser):
    _FORMAT = "Arm NN"

    def CreateNetworkFromBinary(self, graphFile: Path) -> _Network:
        return self._parse(graphFile, {})

    def GetNetworkInputBindingInfo(self, layerId: int, name: str) -> Binding:
        return self._binding(True, 0, name)

    def GetNetworkOutputBindingInfo(self, layerId: int, name: str) -> Binding:
        return self._binding(False, 0, name)


class IDeviceSpec:
    def GetSupportedBackends(self) -> tuple[BackendId, ...]:
        names = ("CpuAcc", "CpuRef", "GpuAcc") if _native.device_kinds() else ("CpuAcc", "CpuRef")
        return tuple(map(BackendId, names))

    def __str__(self) -> str:
        return f"IDeviceSpec {{ supportedBackends: [{', '.join(self.GetSupportedBackends())}]}}"


@dataclass
class IProfiler:
    """Times a network's runs, and each of their steps."""

    _is_enabled: bool = False
    _runs: list[tuple[float, list[Step]]] = field(default_factory=list)

    def EnableProfiling(self, enableProfiling: bool) -> None:
        self._is_enabled = enableProfiling

    def IsProfilingEnabled(self) -> bool:
        return self._is_enabled

    def event_log(self) -> str:
        """Each step's mean time."""
        steps = get_profiling_data(self).per_workload_execution_data.items()
        return "".join(f"{name} {np.mean(each['execution_time']):.1f} us\n" for name, each in steps)

    def as_json(self) -> str:
        """Every time, in the structure of Arm NN's JSON."""

        def event(index: int, times: dict[str, Any]) -> dict[str, Any]:
            measurement = {"type": "Measurement", "raw": times["execution_time"], "unit": "us"}
            return {"type": "Event", f"Wall clock time_#{index}": measurement}

        whole, steps = get_profiling_data(self)
        events = {name: event(i, each) for i, (name, each) in enumerate(steps.items(), 3)}
        runs = {**event(1, whole), "Execute_#2": event(2, whole) | events}
        return json.dumps({"ArmNN": {"inference_measurements_#1": runs}})


class ProfilerData(NamedTuple):
    inference_data: dict[str, Any]
    per_workload_execution_data: dict[str, dict[str, Any]]


def get_profiling_data(profiler: IProfiler) -> ProfilerData:
    """The times of the profiled runs and of their steps, in microseconds."""
    workloads: dict[str, dict[str, Any]] = {}
    for _, steps in profiler._runs:
        for index, step in enumerate(steps, 3):
            backend = _BACKENDS.get(step.backend, "CpuAcc")
            fresh = {"time_unit": "us", "execution_time": [], "backend": backend}
            times = workloads.setdefault(f"{step.operators}_Execute_#{index}", fresh)
            times["execution_time"].append(step.seconds * 1e6)
    whole = [seconds * 1e6 for seconds, _ in profiler._runs]
    return ProfilerData({"time_unit": "us", "execution_time": whole}, workloads)


@dataclass(frozen=True)
class _Optimized:
    network: _Network
    session: Session
    profiler: IProfiler = field(default_factory=IProfiler)


def _settings(groups: Iterable[BackendOptions]) -> Iterator[tuple[str, Option]]:
    """Like Arm NN, it passes over the options that it does not know."""
    for group in groups:
        for name, value in group:
            if group.backend == "Ulna":
                yield name, value
            elif name == "NumberOfThreads":
                yield "threads", value
            elif name == "TuningLevel":
                yield "tune", value > 0
            elif name in ("TuningFile", "CachedNetworkFilePath") and value:
                yield "cache", f"{os.fspath(value)}.ulna-cache"


def Optimize(
    network: _Network,
    backendPreferences: Sequence[str],
    deviceSpec: IDeviceSpec,
    options: OptimizerOptions | None = None,
) -> tuple[_Optimized, tuple[str, ...]]:
    """Compiles the network. Returns it with its warnings, of which there are never any."""
    options = options or OptimizerOptions()
    if options.m_Debug:
        raise RuntimeError("m_Debug is not supported: use 'ulna compare'")
    if not backendPreferences:
        raise RuntimeError("Optimize needs at least one back end")
    with _as_runtime_error():
        handle = make_options(
            {
                "backends": list(backendPreferences),
                "fp16": options.m_ReduceFp32ToFp16,
                **dict(_settings(options.m_ModelOptions)),
            }
        )
        return _Optimized(network, replace(network.model, options=handle).open()), ()


class IRuntime:
    """Threads may share it. Runs of one network take turns."""

    def __init__(self, options: CreationOptions | None = None) -> None:
        self._networks: list[_Optimized | None] = []

    def GetDeviceSpec(self) -> IDeviceSpec:
        return IDeviceSpec()

    def LoadNetwork(
        self, network: _Optimized, networkProperties: INetworkProperties | None = None
    ) -> tuple[int, str]:
        """Returns the network's id, and an empty message."""
        profiler = IProfiler(bool(networkProperties and networkProperties.m_ProfilingEnabled))
        loaded = _Optimized(network.network, network.session.clone(), profiler)
        self._networks.append(loaded)
        return next(i for i, each in enumerate(self._networks) if each is loaded), ""

    def UnloadNetwork(self, networkId: int) -> None:
        self._find(networkId)
        self._networks[networkId] = None

    def GetInputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        ports = self._find(networkId).network.inputs
        return TensorInfo(_bound({port.binding: port for port in ports}, layerId).info)

    def GetOutputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        ports = self._find(networkId).network.outputs
        return TensorInfo(_bound({port.binding: port for port in ports}, layerId).info)

    def GetProfiler(self, networkId: int) -> IProfiler:
        return self._find(networkId).profiler

    def EnqueueWorkload(
        self,
        networkId: int,
        inputTensors: Sequence[tuple[int, ConstTensor]],
        outputTensors: Sequence[tuple[int, Tensor]],
    ) -> int:
        """Runs the network, and fills the output tensors. Returns 0, for success."""
        loaded = self._find(networkId)
        session, network = loaded.session, loaded.network
        if len(inputTensors) != len(network.inputs):
            raise RuntimeError(f"{len(inputTensors)} inputs were given, of {len(network.inputs)}")
        inputs = [
            _shaped(_bound(dict(inputTensors), port.binding), port) for port in network.inputs
        ]
        targets = [_bound(dict(reversed(outputTensors)), port.binding) for port in network.outputs]
        is_profiled = loaded.profiler.IsProfilingEnabled()
        with _as_runtime_error(), session._turn():
            _native.session_set_profiling(session._handle, is_profiled)
            start = time.perf_counter()
            results = session.run(*inputs)
            if is_profiled:
                loaded.profiler._runs.append((time.perf_counter() - start, session._read_steps()))
        for target, result in zip(targets, results, strict=True):
            target.fill(result)
        return 0

    def _find(self, network_id: int) -> _Optimized:
        loaded = self._networks[network_id] if 0 <= network_id < len(self._networks) else None
        if not loaded:
            raise RuntimeError(f"no network is loaded as {network_id}")
        return loaded


def _bound(items: Mapping[int, Any], binding: int) -> Any:
    if binding not in items:
        raise RuntimeError(f"the binding id {binding} is not among {list(items)}")
    return items[binding]


def _shaped(tensor: ConstTensor, port: _Port) -> Any:
    """Arm NN reads only the values. Another count of them is for a dynamic model."""
    is_usual = tensor.GetNumElements() == math.prod(port.shape)
    return tensor.get_memory_area().reshape(port.shape if is_usual else tuple(tensor.GetShape()))
