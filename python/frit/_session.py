"""A model behind the interface of ONNX Runtime's InferenceSession."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arguments import Path
from ._device import Device, DeviceLike, as_device, is_host
from ._errors import InputError
from ._model import Model, Port, load
from ._session_options import Provider, SessionOptions, check_terminate, device_for, fixed_dims
from ._session_values import IOBinding, OrtValue, onnx_type
from ._tensor import Tensor

_NO_VERSION = 2**63 - 1  # what ONNX Runtime gives for a model that has none


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    custom_metadata_map: dict[str, str]
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int


def _load_with(
    source: Path | bytes, device: Device, fixed: dict[str, int], **options: Any
) -> Model:
    """As in ONNX Runtime, `fixed` may name dimensions that the model lacks."""
    if fixed:
        ports = load(source, "reference", mapped=True).inputs
        names = {size for port in ports for size in port.shape or ()}
        own = {name: size for name, size in fixed.items() if name in names}
        options["dims"] = own | dict(options.get("dims") or {})
    return load(source, device, **options)


def _to_numpy(tensor: Tensor) -> Any:
    # An output is new, so the array can have its memory.
    return np.asarray(tensor) if is_host(tensor.device) else tensor.numpy()


class InferenceSession:
    """Runs a model on NumPy arrays. Further options are those of `frit.load`.

    `sess_options` is a `frit.SessionOptions`. Of ONNX Runtime's own, only `intra_op_num_threads`
    can be read. `enable_fallback` and `disabled_optimizers` have no effect.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: DeviceLike = None,
        enable_fallback: object = None,
        disabled_optimizers: object = None,
        **options: Any,
    ) -> None:
        self._source, self._options = path_or_bytes, options  # for set_providers
        self._session_options = sess_options or SessionOptions()
        self._fixed = fixed_dims(self._session_options)
        if device is None and providers:
            device = device_for(providers, provider_options or ())
        self._open(as_device(device))

    def _open(self, device: Device) -> None:
        threads = getattr(self._session_options, "intra_op_num_threads", 0)
        if threads and device.name == "cpu":
            device = Device("cpu", threads)
        self._model = _load_with(self._source, device, self._fixed, **self._options)
        self._outputs = {port.name: port for port in self._model.outputs}
        self._sequences = {port.name: port for port in self._model.inputs if port.sequence}

    def _node_arg(self, port: Port) -> NodeArg:
        kind = f"seq({onnx_type(port.dtype)})" if port.sequence else onnx_type(port.dtype)
        sizes = () if port.sequence else port.shape or ()
        shape = [self._fixed.get(size, size) if isinstance(size, str) else size for size in sizes]
        return NodeArg(port.name, f"optional({kind})" if port.optional else kind, shape)

    def get_inputs(self) -> list[NodeArg]:
        return [self._node_arg(port) for port in self._model.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        ports = self._model.inputs_with_defaults
        return [self._node_arg(port._replace(optional=False)) for port in ports]

    def get_outputs(self) -> list[NodeArg]:
        return [self._node_arg(port) for port in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        header, custom = self._model._native.header(), dict(self._model.metadata)
        for key in header.keys() & {"producer_name", "producer_version", "doc_string"}:
            del custom[key]
        keys = "producer_name", "graph_name", "domain", "doc_string", "graph_doc_string"
        producer, graph, domain, about, about_graph = (header.get(key, "") for key in keys)
        version = int(header.get("model_version", _NO_VERSION))
        return ModelMetadata(custom, producer, graph, domain, about, about_graph, version)

    def get_session_options(self) -> Any:
        return self._session_options

    def get_providers(self) -> list[str]:
        kind = self._model.device.name.partition(":")[0]
        return [f"{kind.upper()}ExecutionProvider"]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        index = self._model.device.name.partition(":")[2]
        return {self.get_providers()[0]: {"device_id": index} if index else {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again, for the first of these that is available."""
        self._open(device_for(providers, provider_options or ()) if providers else Device())

    def disable_fallback(self) -> None:
        """Has no effect, since a run never moves to another device."""

    enable_fallback = disable_fallback

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs, or all. A sequence is a list, and an absent optional value is None."""
        ports = self._ports(output_names or self._outputs)
        results = self._run(input_feed, {}, run_options)
        return [self._output(port, results) for port in ports]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: Any = None,
    ) -> list[OrtValue]:
        """As `run`, for outputs that are tensors. They come to the CPU."""
        binding = self.io_binding()
        for name, value in input_dict_ort_values.items():
            binding.bind_ortvalue_input(name, value)
        for name in output_names or self._outputs:
            binding.bind_output(name)
        self.run_with_iobinding(binding, run_options)
        return [binding._results[name] for name in output_names or self._outputs]

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        """Memory of the session's device is used in place, and any other is copied."""
        device, places = self._model.device, iobinding._outputs
        if not places:
            raise InputError("no output is bound")
        if others := [port.name for port in self._ports(places) if port.sequence or port.optional]:
            raise InputError(f"the output {others[0]!r} is not a plain tensor; use run")
        in_place = {
            name: place._shared_with(device)
            for name, place in places.items()
            if isinstance(place, OrtValue) and place._is_on(device)
        }
        results = self._run(iobinding._inputs, in_place, run_options)
        device.wait()
        for name in places.keys() - in_place.keys():
            place, result = places[name], results[name]
            if isinstance(place, OrtValue):
                place.update_inplace(result)
            else:
                result = result if place.name == device.name else result.to(place)
                iobinding._results[name] = OrtValue(result)

    def _ports(self, names: Collection[str]) -> list[Port]:
        if unknown := [name for name in names if name not in self._outputs]:
            raise InputError(f"the model has no output {unknown[0]!r}; it has {[*self._outputs]}")
        return [self._outputs[name] for name in names]

    def _run(
        self, feed: Mapping[str, Any], bound: dict[str, Tensor], options: object
    ) -> dict[str, Tensor]:
        check_terminate(options)
        # To the model, a sequence of which nothing is given is an empty one.
        for name, port in self._sequences.items():
            if feed.get(name) is None and not port.optional:
                raise InputError(f"the input {name!r} is missing")
        inputs: dict[str, Any] = {}
        for name, value in feed.items():
            if isinstance(value, OrtValue):
                inputs[name] = value._as_input(self._model.device)
            elif value is not None and name in self._sequences:
                inputs |= {f"{name}[{position}]": item for position, item in enumerate(value)}
            elif value is not None:
                inputs[name] = value
        tensors = self._model._as_inputs(inputs)
        return self._model._native.run_bound(tensors, bound, lambda: check_terminate(options))

    @staticmethod
    def _output(port: Port, results: Mapping[str, Tensor]) -> Any:
        if port.name in results:
            return _to_numpy(results[port.name])
        members = (f"{port.name}[{position}]" for position in itertools.count())
        items = [
            _to_numpy(results[name]) for name in itertools.takewhile(results.__contains__, members)
        ]
        return None if port.optional and not items else items
