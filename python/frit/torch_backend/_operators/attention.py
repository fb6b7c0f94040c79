"""The forms that PyTorch chooses for scaled_dot_product_attention, and its fused layers."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

import frit
from frit import Tensor

from .._specs import spec_of
from .norms import layer_norm
from .reductions import softmax_or_zeros
from .rules import Call, argument, overloads, pull_back, rule, widen

aten = torch.ops.aten

_FORMS = "flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention"
_OPERANDS = "query", "key", "value", "mask", "is_causal", "scale"


def _named(schema: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The forms have the same parameters in different orders."""
    named = {each.name: each.default_value for each in schema.arguments}
    named |= dict(zip(named, args, strict=False)) | kwargs
    return {"mask": named.get("attn_mask", named.get("attn_bias"))} | named


def _obstacle(node: Node) -> str | None:
    if argument(node, "dropout_p"):
        return "it has dropout"
    if any(user.args[1] > 0 and user.users for user in node.users):
        return "its logsumexp is used"
    lengths = {spec_of(argument(node, name)).shape[-2] for name in ("query", "key")}
    is_flash = node.target is aten._scaled_dot_product_flash_attention.default
    if is_flash and argument(node, "is_causal") and len(lengths) > 1:
        return "its causal mask is aligned with the last key"
    return None


@rule(" ".join(f"_scaled_dot_product_{form}" for form in _FORMS), obstacle=_obstacle)
def _attention(call: Call, *args: Any, **kwargs: Any) -> tuple[Tensor]:
    given = _named(call.node.target._schema, args, kwargs)
    query, key, value, mask, causal, scale = (given[name] for name in _OPERANDS)
    is_added = mask is not None and mask.dtype != frit.boolean and not causal
    if not is_added or repr(query.shape[:-2]) != repr(key.shape[:-2]):
        return (frit.attention(query, key, value, mask=mask, causal=causal, scale=scale),)
    # Unlike frit.attention, PyTorch lets a masked NaN through, which saves a copy of the values.
    products = widen(query @ key.mT)
    factor = frit.rsqrt(call.cast(query.shape[-1], products.dtype)) if scale is None else scale
    return (softmax_or_zeros(products * factor + widen(mask), -1).astype(value.dtype) @ value,)


# Unlike PyTorch's operators, this needs nothing from the forward pass but its inputs.
@torch.library.custom_op(
    "frit::attention_backward",
    mutates_args=(),
    schema="(Tensor gradient, Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, "
    "float? scale) -> (Tensor, Tensor, Tensor)",
)
def _backward_operator(*arguments: Any) -> Any:
    raise frit.Error("frit::attention_backward runs only in a graph that frit has compiled")


@_backward_operator.register_fake
def _backward_results(gradient: Any, *arguments: Any) -> tuple[Any, ...]:
    return tuple(map(torch.empty_like, arguments[:3]))


@rule("frit::attention_backward")
def _backward(
    call: Call,
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
) -> Any:
    def attend(*inputs: Tensor) -> Tensor:
        return frit.attention(*inputs, mask=mask, causal=causal, scale=scale)

    return pull_back(attend, [query, key, value], gradient)


def _decomposition(operator: Any) -> Callable[..., Any]:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        given = _named(operator._schema, args, kwargs)
        needs_mask_gradient = given.get("grad_input_mask", [False])[-1]
        is_flash = operator is aten._scaled_dot_product_flash_attention_backward.default
        is_shifted = is_flash and given["query"].shape[-2] != given["key"].shape[-2]
        if given["dropout_p"] or needs_mask_gradient or (given["is_causal"] and is_shifted):
            return NotImplemented
        gradients = _backward_operator(args[0], *(given[name] for name in _OPERANDS))
        return (*gradients, None)[: len(operator._schema.returns)]

    return decompose


GRADIENT_DECOMPOSITIONS = {
    operator: _decomposition(operator)
    for operator in overloads(" ".join(f"_scaled_dot_product_{form}_backward" for form in _FORMS))
}


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return x @ weight.mT + bias


@rule("_native_multi_head_attention")
def _multi_head(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, ...]:
    if query is key is value:
        projected = frit.split(_linear(query, in_weight, in_bias), 3, -1)
    else:
        layers = (query, key, value), frit.split(in_weight, 3), frit.split(in_bias, 3)
        projected = list(map(_linear, *layers))
    q, k, v = (x.reshape(*x.shape[:2], heads, width // heads).swapaxes(1, 2) for x in projected)
    # Whatever is not zero hides a key. The type 1 has a row for each item of the batch.
    seen = None if mask is None else (mask[:, None, None] if mask_type == 1 else mask) == 0
    joined = frit.attention(q, k, v, mask=seen).swapaxes(1, 2).reshape(query.shape)

    def weights() -> Tensor:
        scores = widen(q @ k.mT) / math.sqrt(width // heads)
        chances = frit.softmax(scores if seen is None else frit.where(seen, scores, -frit.inf))
        return chances.mean(1) if average_attn_weights else chances

    return _linear(joined, out_weight, out_bias), weights


@rule("_transformer_encoder_layer_fwd")
def _encoder_layer(call: Call, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    given = _named(call.node.target._schema, (x, *args), kwargs)

    def layer(name: str, suffix: str = "") -> tuple[Tensor, Tensor]:
        return given[f"{name}_weight{suffix}"], given[f"{name}_bias{suffix}"]

    def attend(y: Tensor) -> Tensor:
        sizes = given["embed_dim"], given["num_heads"]
        masks = {"mask": given["mask"], "mask_type": given["mask_type"]}
        return _multi_head(call, y, y, y, *sizes, *layer("qkv"), *layer("proj"), **masks)[0]

    def feed(y: Tensor) -> Tensor:
        activation = frit.gelu if given["use_gelu"] else frit.relu
        return _linear(activation(_linear(y, *layer("ffn", "_1"))), *layer("ffn", "_2"))

    def norm(y: Tensor, suffix: str) -> Tensor:
        result = layer_norm(call, y, y.shape[-1:], *layer("norm", suffix), given["eps"])[0]
        return result.astype(y.dtype)

    for block, suffix in (attend, "_1"), (feed, "_2"):
        x = x + block(norm(x, suffix)) if given["norm_first"] else norm(x + block(x), suffix)
    return x
