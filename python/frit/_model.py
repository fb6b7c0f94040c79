from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _core, _interchange
from ._arguments import Path, integers, path_text
from ._creation import share_for_call, tensor, tensor_for
from ._device import DeviceLike, native_device, wrap_device
from ._dtypes import BY_NUMBER, DType, DTypeLike, precision_and_tf32
from ._errors import InputError
from ._jit import plan_options
from ._tensor import Tensor, TensorLike, is_nameless_view, is_tensor, references

_NAMELESS = references({"": object()}.values())[0]


class Port(NamedTuple):
    """An input or output as the model declares it. float8 and sub-byte types appear as u8 or i8."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None  # an open dimension is its name, or None
    sequence: bool  # its tensors are named "NAME[0]", "NAME[1]", ...
    optional: bool


def _port(row: tuple[Any, ...]) -> Port:
    name, dtype, dimensions, sequence, optional, _ = row
    sizes = (size if size >= 0 else label or None for size, label in dimensions or ())
    shape = None if dimensions is None else tuple(sizes)
    return Port(name, None if dtype is None else BY_NUMBER[dtype], shape, sequence, optional)


class Model:
    """An ONNX model or a plan, from `frit.load`. Calls without state may run side by side."""

    def __init__(self, native: _core.Model) -> None:
        self._native = native
        self.device = wrap_device(native.device())
        self.inputs = tuple(map(_port, native.inputs()))
        self.inputs_with_defaults = tuple(map(_port, native.inputs_with_defaults()))
        self.outputs = tuple(map(_port, native.outputs()))
        self.metadata = native.metadata()
        self._dtypes = {port.name: port.dtype for port in self.inputs + self.inputs_with_defaults}
        self._on_host = {row[0] for row in native.inputs() if row[-1]}

    def __call__(self, /, *args: Any, **kwargs: TensorLike) -> dict[str, Tensor]:
        """Queues one run. The inputs are one dict, or are given in order or by name."""
        if len(args) == 1 and isinstance(args[0], Mapping):
            given = dict(args[0])
        elif len(args) > len(self.inputs):
            raise TypeError(f"the model has {len(self.inputs)} inputs, but got {len(args)}")
        else:
            given = dict(zip(self._dtypes, args, strict=False))
        if repeated := [name for name in kwargs if name in given]:
            raise TypeError(f"the input {min(repeated)!r} is given twice")
        given.update(kwargs)
        results = self._native.call(self._as_inputs(given))
        declared = [port.name for port in self.outputs if port.name in results]
        return {name: results[name] for name in declared} | results

    def run(self, inputs: Mapping[str, TensorLike], outputs: Mapping[str, Any]) -> None:
        """Queues one run, and assigns the outputs to the given tensors or host arrays."""
        for name, count in zip(outputs, references(outputs.values()), strict=True):
            if is_nameless_view(outputs[name], count, _NAMELESS):
                raise InputError(
                    f"the output {name!r} is a temporary slice or view of another tensor, which "
                    "the write would not change. Assign the result, as in x[0] = model(...)[name]"
                )
        targets = {
            name: target if is_tensor(target) else share_for_call(target, self.device, copy=False)
            for name, target in outputs.items()
        }
        self._native.run(self._as_inputs(inputs), targets)

    def save(
        self,
        path: Path,
        *,
        target: str = "",
        threads: int = 0,
        self_test: bool = False,
        input_names: Sequence[str] = (),
        output_names: Sequence[str] = (),
    ) -> None:
        """Compiles a plan, which runs with no compiler. Open dimensions stay open."""
        options = plan_options(target, threads, self_test, input_names, output_names)
        self._native.save(path_text(path), options)

    def to_bytes(self, **options: Any) -> bytes:
        """The plan that `save` writes, with the same options."""
        return self._native.to_bytes(plan_options(**options))

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<frit.Model from {inputs} to {outputs} on {self.device.name}>"

    def _as_inputs(self, given: Mapping[str, Any]) -> dict[str, Tensor]:
        # A decoder has scores of inputs, and a Python call for each would outlast its launches.
        if type(given) is dict and set(map(type, given.values())) == {Tensor}:
            return given
        return {name: self._as_input(name, value) for name, value in given.items()}

    def _as_input(self, name: str, value: Any) -> Tensor:
        if is_tensor(value):
            return value
        device = "cpu" if name in self._on_host else self.device
        if isinstance(value, (np.ndarray, np.generic)) or _interchange.is_foreign(value):
            return share_for_call(value, device)
        if (dtype := self._dtypes.get(name)) is None:
            return tensor(value, device=device)
        return tensor_for(f"the input {name!r}", value, dtype, device)


def load(
    source: Path | bytes,
    device: DeviceLike = None,
    *,
    precision: DTypeLike | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    fast_math: bool = False,
    tune: bool = False,
    winograd: bool = True,
    images: bool = False,
    mapped: bool = False,
    weights: Literal["int8", "int4"] | None = None,
) -> Model:
    """Loads an ONNX model or a plan, from a path or from its bytes.

    One compilation serves every size; `dims` narrows an open dimension to a size, or to a range
    with both ends included. With `mapped`, weights are read in place from the files, which must
    then not change. `weights` quantises the large float weights of an ONNX model.
    """
    ranges = {name: tuple(integers(bounds, 2)) for name, bounds in (dims or {}).items()}
    native = _core.load(
        bytes(source) if isinstance(source, (bytes, bytearray, memoryview)) else path_text(source),
        native_device(device),
        *precision_and_tf32(precision),
        ranges,
        *map(bool, (fast_math, tune, winograd, images, mapped)),
        weights or "",
    )
    return Model(native)
