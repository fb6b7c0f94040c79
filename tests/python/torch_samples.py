"""Runs PyTorch's own samples of an operator (OpInfo) through torch.compile, beside eager mode."""

import functools
import random
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from frit.torch_backend import FallbackWarning

_SAMPLES_IN_A_GRAPH = 12


@functools.cache
def infos() -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return {".".join(filter(None, (each.name, each.variant_test_name))): each for each in op_db}


def core_operators() -> set[str]:
    names = set()
    for name in torch._C._dispatch_get_all_op_names():
        space, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        if space == "aten":
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            if torch.Tag.core in operator.tags:
                names.add(packet)
    return names


def _results(function: Any, samples: Sequence[Any]) -> list[tuple[list[Any], list[Any]]]:
    """For each sample: its outputs and inputs afterwards, and the gradients of its inputs."""

    def fresh(tensor: Any) -> Any:
        # The whole storage is copied, which keeps the strides and what lies between the elements.
        copy = tensor.new_empty(0).set_(
            tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
        )
        return copy.requires_grad_(tensor.requires_grad)

    calls = tree_map_only(torch.Tensor, fresh, [((s.input, *s.args), s.kwargs) for s in samples])
    outputs = function(calls)
    generator = torch.Generator().manual_seed(0)
    roots = [each for each in tree_leaves(outputs) if getattr(each, "requires_grad", False)]
    seeds = [torch.randn(root.shape, generator=generator).to(root) for root in roots]
    torch.autograd.backward(roots, seeds)
    results = []
    for output, call in zip(outputs, calls, strict=True):
        given = [each for each in tree_leaves(call) if isinstance(each, torch.Tensor)]
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in given]
        results.append(([*tree_leaves(output), *given], gradients))
    return results


def _compare(operator: Any, samples: Sequence[Any], dynamic: bool, has_values: bool) -> None:
    def apply(calls: Any) -> list[Any]:
        return [operator(*args, **kwargs) for args, kwargs in calls]

    torch.compiler.reset()
    expected = _results(apply, samples)
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        compiled = torch.compile(apply, backend="frit", fullgraph=True, dynamic=dynamic)
        actual = _results(compiled, samples)
    for sample, ours, theirs in zip(samples, actual, expected, strict=True):
        for kind, first, second in zip(("value", "gradient"), ours, theirs, strict=True):
            for got, wanted in zip(first, second, strict=True):
                label = f"a {kind} of {sample.summary()}"
                if not has_values:
                    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), label
                    continue
                torch.testing.assert_close(
                    got,
                    wanted,
                    **tolerance_for(wanted),
                    equal_nan=True,
                    msg=lambda text, label=label: f"{label}\n{text}",
                )


def tolerance_for(expected: Any) -> dict[str, float]:
    """Sums in another order round in proportion to their terms, and so to the largest result."""
    if not isinstance(expected, torch.Tensor) or expected.dtype != torch.float32:
        return {}
    finite = expected.detach().nan_to_num(0, 0, 0).abs()
    return {"rtol": 1e-5, "atol": 1e-5 * max(1, float(finite.max()) if finite.numel() else 1)}


def check(
    name: str,
    device: str,
    most: int | None = None,
    *,
    dtype: Any = torch.float32,
    dynamic: bool = False,
    has_values: bool = True,
) -> set[str]:
    """Compares all samples, or a seeded choice. Gives the operators that ran in PyTorch."""
    info = infos()[name]
    if dtype not in info.supported_dtypes(device):
        dtype = torch.int64
    has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    has_gradient &= dtype.is_floating_point
    torch.manual_seed(0)
    samples = list(info.sample_inputs(device, dtype, requires_grad=has_gradient))
    assert samples
    if most is not None and len(samples) > most:
        samples = random.Random(name).sample(samples, most)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FallbackWarning)
        for first in range(0, len(samples), _SAMPLES_IN_A_GRAPH):
            _compare(info.op, samples[first : first + _SAMPLES_IN_A_GRAPH], dynamic, has_values)
    return {str(each.message).split()[0] for each in caught if each.category is FallbackWarning}
