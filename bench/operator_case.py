"""One row of the survey of operators, and the arrays that rows are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

RANDOM = np.random.default_rng(0)
Function = Callable[..., Any]


@dataclass
class Constant:
    """An input that is a part of the model, as weights and axes are."""

    value: Any


@dataclass
class Case:
    """frit runs `own`, or else the ONNX node. Its peer on a CPU is `numpy`, or else that node."""

    name: str  # an operator or a function, and then any words that tell its rows apart
    inputs: Callable[[int], Sequence[Any]]  # for a scale of 1 or 10; None leaves one out
    torch: Function | None = None  # takes the arrays, constant or not, that are not lists
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 24
    own: Function | None = None
    numpy: Function | None = None
    operator: str = ""  # if the name does not begin with it
    compared: bool = True  # random numbers differ, and so may the rounding of a quantised result

    def model(self, inputs: Sequence[Any]) -> bytes:
        """Its inputs are x0, x1 and so on, by their places in `inputs`."""
        domain, _, operator = (self.operator or self.name.split()[0]).rpartition(".")
        names = ["" if value is None else f"x{place}" for place, value in enumerate(inputs)]
        results = [f"y{place}" for place in range(self.outputs)]
        node = onnx.helper.make_node(operator, names, results, domain=domain, **self.attributes)
        graph = onnx.helper.make_graph([node], "case", [], [])
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
        for name, value in zip(names, inputs, strict=True):
            if isinstance(value, np.ndarray):
                element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(onnx.helper.make_tensor_value_info(name, element, value.shape))
            elif value is not None:
                array = value.value if isinstance(value, Constant) else np.array(value)
                graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        versions = {"": self.opset} | (
            {domain: 2 if domain == "ai.onnx.ml" else 1} if domain else {}
        )
        opsets = [onnx.helper.make_opsetid(*entry) for entry in versions.items()]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def unit(*shape: int) -> Any:
    """From 0.01 to 0.99, which nearly every function takes."""
    return RANDOM.random(shape, np.float32) * np.float32(0.98) + np.float32(0.01)


def whole(end: int, *shape: int, dtype: Any = np.int64) -> Any:
    return RANDOM.integers(0, end, shape, dtype)


def truths(*shape: int) -> Any:
    return unit(*shape) < 0.5


def octets(*shape: int) -> Any:
    return whole(256, *shape, dtype=np.uint8)


def weight(*shape: int) -> Constant:
    return Constant(normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5))


def signed_weight(*shape: int) -> Constant:
    """Small enough that no peer's pairs of products saturate."""
    return Constant(RANDOM.integers(-64, 64, shape, np.int8))
