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
# OpInfo wraps these in a call of manual_seed, which Dynamo cannot trace.
_UNWRAPPED = {
    "empty_strided": torch.empty_strided,
    "item": lambda x: torch.scalar_tensor(x.item()),
    "nn.functional.scaled_dot_product_attention": torch.nn.functional.scaled_dot_product_attention,
    "randn": torch.randn,
}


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


def _copy(tensor: Any) -> Any:
    """Of the whole storage, which keeps the strides and what lies between the elements."""
    copy = tensor.new_empty(0).set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )
    return copy.requires_grad_(tensor.requires_grad)


def _in_f64(tensor: Any) -> Any:
    wide = tensor.detach().double() if tensor.is_floating_point() else tensor.clone()
    return wide.requires_grad_(tensor.requires_grad)


def _results(function: Any, samples: Sequence[Any], copy: Any = _copy) -> list[list[Any]]:
    """For each sample: its outputs, its inputs afterwards, and their gradients."""
    calls = tree_map_only(torch.Tensor, copy, [((s.input, *s.args), s.kwargs) for s in samples])
    outputs = function(calls)
    generator = torch.Generator().manual_seed(0)
    roots = [each for each in tree_leaves(outputs) if getattr(each, "requires_grad", False)]
    seeds = [torch.randn(root.shape, generator=generator).to(root) for root in roots]
    torch.autograd.backward(roots, seeds)
    results = []
    for output, call in zip(outputs, calls, strict=True):
        given = [each for each in tree_leaves(call) if isinstance(each, torch.Tensor)]
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in given]
        results.append([*tree_leaves(output), *given, *gradients])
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
    for number, sample in enumerate(samples):
        for place, (got, wanted) in enumerate(zip(actual[number], expected[number], strict=True)):
            label = f"result {place} of {sample.summary()}"
            if isinstance(wanted, torch.Tensor):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), label
            if not has_values:
                continue
            try:
                _assert_close(got, wanted, label)
            except AssertionError:
                # The rounding may be eager mode's, as in the layer norm of one element.
                _assert_close(got, _results(apply, samples, _in_f64)[number][place].to(got), label)


def _assert_close(actual: Any, expected: Any, label: str) -> None:
    torch.testing.assert_close(
        actual,
        expected,
        **tolerance_for(expected),
        equal_nan=True,
        msg=lambda text: f"{label}\n{text}",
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
    trains: bool = True,
) -> set[str]:
    """Compares all samples, or a seeded choice. Gives the operators that ran in PyTorch."""
    info = infos()[name]
    operator = _UNWRAPPED.get(name, info.op)
    if dtype not in info.supported_dtypes(device):
        dtype = torch.int64
    has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    has_gradient &= trains and dtype.is_floating_point
    torch.manual_seed(0)
    samples = list(info.sample_inputs(device, dtype, requires_grad=has_gradient))
    samples = [sample for sample in samples if not sample.kwargs.get("dropout_p")]
    assert samples
    if most is not None and len(samples) > most:
        samples = random.Random(name).sample(samples, most)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FallbackWarning)
        for first in range(0, len(samples), _SAMPLES_IN_A_GRAPH):
            _compare(operator, samples[first : first + _SAMPLES_IN_A_GRAPH], dynamic, has_values)
    return {str(each.message).split()[0] for each in caught if each.category is FallbackWarning}
