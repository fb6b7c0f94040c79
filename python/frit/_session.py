"""A model behind the interface of ONNX Runtime's InferenceSession."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arguments import Path
from ._device import Device, DeviceLike, as_device, devices, is_host
from ._dtypes import DType
from ._errors import InputError
from ._model import Port, load
from ._tensor import Tensor

_PROVIDERS = {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": "cuda"}
_ONNX_NAMES = {DType.f32: "float", DType.f64: "double", DType.bf16: "bfloat16"}

Provider = str | tuple[str, Mapping[str, Any]]


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port) -> NodeArg:
    element = "undefined" if port.dtype is None else _ONNX_NAMES.get(port.dtype) or port.dtype.dtype
    kind = f"seq(tensor({element}))" if port.sequence else f"tensor({element})"
    kind = f"optional({kind})" if port.optional else kind
    return NodeArg(port.name, kind, [] if port.sequence else list(port.shape or ()))


def _device_for(providers: Sequence[Provider], settings: Sequence[Mapping[str, Any]]) -> Device:
    """The device of the first execution provider that this machine has."""
    for provider, setting in itertools.zip_longest(providers, settings[: len(providers)]):
        name, options = (provider, setting or {}) if isinstance(provider, str) else provider
        kind = _PROVIDERS.get(name)
        if kind == "cpu":
            return Device("cpu")
        if any(status.available and status.name == kind for status in devices()):
            return Device(f"{kind}:{options.get('device_id', 0)}")
    raise InputError(f"none of the providers {providers} is available; frit has {[*_PROVIDERS]}")


def _to_numpy(tensor: Tensor) -> Any:
    # An output is new, so the array can have its memory.
    return np.asarray(tensor) if is_host(tensor.device) else tensor.numpy()


class InferenceSession:
    """Runs a model on NumPy arrays. Further options are those of `frit.load`.

    Of `sess_options`, only `intra_op_num_threads` is used.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: DeviceLike = None,
        **options: Any,
    ) -> None:
        if device is None and providers:
            device = _device_for(providers, provider_options or ())
        home = as_device(device)
        if (threads := getattr(sess_options, "intra_op_num_threads", 0)) and home.name == "cpu":
            home = Device("cpu", threads)
        self._model = load(path_or_bytes, home, **options)
        self._outputs = {port.name: port for port in self._model.outputs}
        self._sequences = {port.name: port for port in self._model.inputs if port.sequence}

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        ports = self._model.inputs_with_defaults
        return [_node_arg(port._replace(optional=False)) for port in ports]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(dict(self._model.metadata))

    def get_providers(self) -> list[str]:
        kind = self._model.device.name.partition(":")[0]
        return [f"{kind.upper()}ExecutionProvider"]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs, or all. A sequence is a list, and an absent optional value is None."""
        names = output_names or [port.name for port in self._model.outputs]
        if unknown := [name for name in names if name not in self._outputs]:
            raise InputError(f"the model has no output {unknown[0]!r}; it has {[*self._outputs]}")
        # To the model, a sequence of which nothing is given is an empty one.
        for name, port in self._sequences.items():
            if input_feed.get(name) is None and not port.optional:
                raise InputError(f"the input {name!r} is missing")
        inputs: dict[str, Any] = {}
        for name, value in input_feed.items():
            if value is not None and name in self._sequences:
                inputs |= {f"{name}[{position}]": item for position, item in enumerate(value)}
            elif value is not None:
                inputs[name] = value
        results = self._model(inputs)
        return [self._output(self._outputs[name], results) for name in names]

    @staticmethod
    def _output(port: Port, results: Mapping[str, Tensor]) -> Any:
        if port.name in results:
            return _to_numpy(results[port.name])
        members = (f"{port.name}[{position}]" for position in itertools.count())
        items = [
            _to_numpy(results[name]) for name in itertools.takewhile(results.__contains__, members)
        ]
        return None if port.optional and not items else items
