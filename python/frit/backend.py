"""frit as an `onnx.backend`. Give this module, or its class Backend, to ONNX's test runner."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._device import Device
from ._errors import InputError
from ._session import InferenceSession

__all__ = ["Backend", "BackendRep", "prepare", "run_model", "run_node", "supports_device"]


def _is_small(dtype: np.dtype[Any]) -> bool:
    """Whether a dtype is a float8 or sub-byte type of ml_dtypes, which frit holds in one byte."""
    return dtype.itemsize == 1 and dtype.name not in ("bool", "int8", "uint8")


def _stored(value: Any) -> Any:
    if isinstance(value, list):
        return [_stored(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if not isinstance(value, (np.ndarray, np.generic)) or not _is_small(value.dtype):
        return value
    if value.dtype.name.startswith("float"):
        return np.asarray(value).view(np.uint8)
    return value.astype(np.uint8 if value.dtype.name.startswith("u") else np.int8)


def _declared(value: Any, output: onnx.ValueInfoProto) -> Any:
    element = output.type.tensor_type.elem_type
    if not element or not isinstance(value, np.ndarray):
        return value
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
    if _is_small(dtype) and dtype.name.startswith("float"):
        return value.view(dtype)
    return value.astype(dtype, copy=False)


def _opset_of(node: onnx.NodeProto) -> int:
    """The oldest opset in which a node means what it does in the installed onnx's newest."""
    known = not node.domain and onnx.defs.has(node.op_type)
    nested = (_opset_of(inner) for attribute in node.attribute for inner in attribute.g.node)
    return max([onnx.defs.get_schema(node.op_type).since_version if known else 1, *nested])


class BackendRep(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, device: Device, **options: Any) -> None:
        self._session = InferenceSession(model.SerializeToString(), device=device, **options)
        self._outputs = list(model.graph.output)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list in the order of the model's inputs, or a dict."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self._session.get_inputs()]
            values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
            if len(values) > len(names):
                raise InputError(f"the model has {len(names)} inputs, but got {len(values)}")
            inputs = dict(zip(names, values, strict=False))
        results = self._session.run(None, {name: _stored(item) for name, item in inputs.items()})
        outputs = base.namedtupledict("Outputs", [output.name for output in self._outputs])
        return outputs(*map(_declared, results, self._outputs))


class Backend(base.Backend):
    """frit's ONNX backend. A device is "CPU", "CUDA", "CUDA:1", or another of frit's names."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            Device(device.lower())
        except InputError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Loads a model for running. Further options are those of `frit.load`."""
        # ONNX's runner passes its tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(model, Device(device.lower()), **options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        ports = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        version = kwargs.pop("opset_version", _opset_of(node))
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", ports, results),
            opset_imports=[onnx.helper.make_opsetid(node.domain, 1 if node.domain else version)],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
