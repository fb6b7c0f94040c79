"""The survey's rows for ONNX's operators. In each, `s` is the scale: 1 for a usual size, or 10."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from numpy import int8, uint8
from torch.nn import functional as nn

from operator_case import (
    RANDOM,
    Case,
    Constant,
    Function,
    normal,
    octets,
    signed_weight,
    truths,
    unit,
    weight,
    whole,
)

# These touch no elements, or run other operators.
WITHOUT_WORK = """Constant Shape Size If Loop Scan Optional OptionalGetElement OptionalHasElement
    SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
    SequenceMap SplitToSequence ConcatFromSequence ai.onnx.preview.FlexAttention""".split()  # noqa: SIM905
MS = "com.microsoft."


def node(name: str, inputs: Function, peer: Function | None = None, **attributes: Any) -> Case:
    own = {
        key: attributes.pop(key) for key in ("outputs", "opset", "compared") if key in attributes
    }
    return Case(name, inputs, peer, attributes, **own)


def floats(*numbers: float) -> list[Any]:
    return [f32(number) for number in numbers]


def rows(s: int) -> tuple[int, int]:
    return 256 * s, 1024


def maps(s: int) -> tuple[int, int, int, int]:
    return s, 64, 56, 56


def elementwise() -> Iterator[Case]:
    same = "Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Log Neg"
    same += " Reciprocal Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh"
    for name in same.split():
        yield node(name, lambda s: [unit(*rows(s))], getattr(torch, name.lower()))
    yield node("Acosh", lambda s: [unit(*rows(s)) + 1], torch.acosh)
    activations = {name: getattr(nn, name.lower()) for name in ("Celu", "Elu", "Gelu", "Mish")}
    activations |= {name: getattr(nn, name.lower()) for name in ("Relu", "Selu", "HardSwish")}
    activations |= {
        "Softplus": nn.softplus,
        "Softsign": nn.softsign,
        "HardSigmoid": nn.hardsigmoid,
        "LeakyRelu": nn.leaky_relu,
        "Shrink": nn.hardshrink,
        "Swish": nn.silu,
        "ThresholdedRelu": lambda x: nn.threshold(x, 1, 0),
        "Dropout": torch.clone,
        "Identity": torch.clone,
        "ai.onnx.ml.Binarizer": lambda x: (x > 0).float(),
        MS + "Gelu": nn.gelu,
        MS + "FastGelu": partial(nn.gelu, approximate="tanh"),
        MS + "QuickGelu": lambda x: x * torch.sigmoid(1.702 * x),
    }
    for name, peer in activations.items():
        yield node(name, lambda s: [normal(*rows(s))], peer)
    pairs = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Pow": "pow", "Sum": "add"}
    pairs |= {"Max": "maximum", "Min": "minimum", "Mean": "add", "Equal": "eq", "Less": "lt"}
    pairs |= {"Greater": "gt", "GreaterOrEqual": "ge", "LessOrEqual": "le"}
    for name, peer in pairs.items():
        yield node(name, lambda s: [unit(*rows(s)), unit(*rows(s))], getattr(torch, peer))
    yield node("Mod floats", lambda s: [unit(*rows(s)), unit(*rows(s))], torch.fmod, fmod=1)
    for name, peer in ("Mod", torch.remainder), ("Div", partial(torch.div, rounding_mode="trunc")):
        yield node(f"{name} i64", lambda s: [whole(10**6, *rows(s)), whole(99, *rows(s)) + 1], peer)
    for name in "And", "Or", "Xor":
        peer = getattr(torch, f"bitwise_{name.lower()}")
        yield node(name, lambda s: [truths(*rows(s)), truths(*rows(s))], peer)
        yield node(f"Bitwise{name}", lambda s: [octets(*rows(s)), octets(*rows(s))], peer)
    yield node("Not", lambda s: [truths(*rows(s))], torch.logical_not)
    yield node("BitwiseNot", lambda s: [octets(*rows(s))], torch.bitwise_not)
    yield node(
        "BitShift",
        lambda s: [octets(*rows(s)), octets(*rows(s)) % 8],
        torch.bitwise_left_shift,
        direction="LEFT",
    )
    yield node("Where", lambda s: [truths(*rows(s)), unit(*rows(s)), unit(*rows(s))], torch.where)
    yield node("Clip", lambda s: [normal(*rows(s)), f32(0), f32(1)], lambda x: x.clip(0, 1))
    yield node("PRelu", lambda s: [normal(*rows(s)), weight(1024)], nn.prelu)
    yield node(MS + "BiasGelu", lambda s: [normal(*rows(s)), weight(1024)], torch.add)
    yield node("Add a bias", lambda s: [normal(*maps(s)), weight(64, 1, 1)], torch.add)
    for name, element in ("half", 10), ("long", 7), ("double", 11), ("bool", 9):
        peer = getattr(torch.Tensor, name)
        yield node(f"Cast to {name}", lambda s: [normal(*rows(s))], peer, to=element)
    yield node("CastLike", lambda s: [octets(*rows(s)), f32(0)], torch.Tensor.float)
    yield node("BitCast", lambda s: [normal(*rows(s))], torch.clone, to=6, opset=26)


def reductions() -> Iterator[Case]:
    peers = {"Sum": torch.sum, "Mean": torch.mean, "Max": torch.amax, "Min": torch.amin}
    peers |= {"Prod": torch.prod, "LogSumExp": torch.logsumexp, "LogSum": torch.sum}
    norm = torch.linalg.vector_norm
    peers |= {"L1": partial(norm, ord=1), "L2": norm, "SumSquare": norm}
    for axis, kind in (1, "of rows"), (0, "of columns"):
        for name, peer in peers.items():
            inputs = partial(lambda axis, s: [unit(*rows(s)) / 50 + 0.99, [axis]], axis)
            yield node(f"Reduce{name} {kind}", inputs, partial(peer, dim=axis))
        for name in "ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization":
            peer = {"Softmax": torch.softmax, "LogSoftmax": torch.log_softmax}.get(name)
            peer = nn.normalize if name == "LpNormalization" else peer or torch.argmax
            peer = partial(peer, dim=axis)
            yield node(f"{name} {kind}", lambda s: [normal(*rows(s))], peer, axis=axis)
        inputs = partial(lambda axis, s: [unit(*rows(s)) / 50 + 0.99, axis], axis)
        yield node(f"CumSum {kind}", inputs, partial(torch.cumsum, dim=axis))
        yield node(f"CumProd {kind}", inputs, partial(torch.cumprod, dim=axis), opset=26)
    yield node("ReduceSum of all", lambda s: [unit(*rows(s))], torch.sum)
    yield node("ReduceSum of triples", lambda s: [unit(10**5 * s, 3), [1]], lambda x: x.sum(1))
    yield node("ArgMax of a vocabulary", lambda s: [normal(128256 * s)], torch.argmax)
    yield node("Softmax of a vocabulary", lambda s: [normal(128256 * s)], lambda x: x.softmax(0))
    yield node("Softmax of fours", lambda s: [normal(10**5 * s, 4)], lambda x: x.softmax(1))
    yield node("CumSum of all", lambda s: [unit(2**18 * s), 0], lambda x: x.cumsum(0))
    yield node("CumSum i64", lambda s: [whole(9, 2**18 * s), 0], lambda x: x.cumsum(0))


def norms() -> Iterator[Case]:
    def tokens(s: int, vectors: int) -> list[Any]:
        return [normal(1, *rows(s)), *(weight(1024) for _ in range(vectors))]

    def channels(s: int, vectors: int) -> list[Any]:
        return [normal(*maps(s)), *(Constant(unit(64)) for _ in range(vectors))]

    def skipping(s: int) -> list[Any]:
        return [normal(1, *rows(s)), *tokens(s, 1)]

    yield node(
        "LayerNormalization", lambda s: tokens(s, 2), lambda x, *w: nn.layer_norm(x, [1024], *w)
    )
    for name, opset in ("RMSNormalization", 24), ("SimplifiedLayerNormalization", 17):
        yield node(
            name, lambda s: tokens(s, 1), lambda x, w: nn.rms_norm(x, [1024], w), opset=opset
        )
    yield node(
        MS + "SkipLayerNormalization", skipping, lambda x, y, w: nn.layer_norm(x + y, [1024], w)
    )
    yield node(
        MS + "SkipSimplifiedLayerNormalization",
        skipping,
        lambda x, y, w: nn.rms_norm(x + y, [1024], w),
    )
    yield node("BatchNormalization", lambda s: channels(s, 4), nn.batch_norm)
    yield node(
        "InstanceNormalization", lambda s: channels(s, 2), lambda x, *w: nn.group_norm(x, 64, *w)
    )
    yield node(
        "GroupNormalization",
        lambda s: channels(s, 2),
        lambda x, *w: nn.group_norm(x, 8, *w),
        num_groups=8,
    )
    yield node(
        "MeanVarianceNormalization",
        lambda s: channels(s, 0),
        lambda x: nn.batch_norm(x, None, None, training=True),
    )
    yield node("LRN", lambda s: channels(s, 0), lambda x: nn.local_response_norm(x, 5), size=5)
    for name, peer in (
        ("NegativeLogLikelihood", nn.nll_loss),
        ("SoftmaxCrossEntropy", nn.cross_entropy),
    ):
        yield node(f"{name}Loss", lambda s: [normal(*rows(s)), whole(1024, 256 * s)], peer)


def convolution(
    name: str, channels: int, side: int, filters: tuple[int, ...], stride: int = 1
) -> Case:
    groups, pad = channels // filters[1], filters[2] // 2
    return node(
        f"Conv {name}",
        lambda s: [normal(s, channels, side, side), weight(*filters)],
        partial(nn.conv2d, stride=stride, padding=pad, groups=groups),
        strides=[stride] * 2,
        pads=[pad] * 4,
        group=groups,
    )


def windows() -> Iterator[Case]:
    yield convolution("3x3", 64, 56, (64, 64, 3, 3))
    yield convolution("1x1", 64, 56, (256, 64, 1, 1))
    yield convolution("first", 3, 224, (64, 3, 7, 7), 2)
    yield convolution("first, 3x3", 3, 224, (32, 3, 3, 3), 2)
    yield convolution("last", 64, 128, (3, 64, 3, 3))
    yield convolution("in 32 groups", 128, 56, (128, 4, 3, 3))
    for side in 3, 5, 7:
        yield convolution(f"depthwise {side}x{side}", 96, 56, (96, 1, side, side))
    yield node("Conv 1-D", lambda s: [normal(1, 128, 1000 * s), weight(128, 128, 5)], nn.conv1d)
    yield node(
        "Conv 3-D", lambda s: [normal(s, 16, 16, 32, 32), weight(16, 16, 3, 3, 3)], nn.conv3d
    )
    yield node(
        "ConvTranspose",
        lambda s: [normal(*maps(s)), weight(64, 32, 4, 4)],
        partial(nn.conv_transpose2d, stride=2),
        strides=[2, 2],
    )
    yield node(
        "DeformConv", lambda s: [normal(s, 32, 30, 30), weight(32, 32, 3, 3), normal(s, 18, 28, 28)]
    )
    yield node(
        "CausalConvWithState",
        lambda s: [normal(1, 512, 512 * s), weight(512, 1, 4)],
        partial(nn.conv1d, padding=3, groups=512),
        outputs=2,
        opset=27,
    )
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    for name, peer in ("Max", nn.max_pool2d), ("Average", nn.avg_pool2d), ("Lp", nn.avg_pool2d):
        yield node(
            f"{name}Pool",
            lambda s: [normal(*maps(s))],
            partial(peer, kernel_size=3, stride=2),
            **window,
        )
        yield node(
            f"Global{name}Pool", lambda s: [normal(*maps(s))], lambda x: x.mean((2, 3)), opset=21
        )
    yield node(
        "MaxPool with indices",
        lambda s: [normal(*maps(s))],
        lambda x: nn.max_pool2d(x, 3, 2, return_indices=True),
        outputs=2,
        **window,
    )
    yield node(
        "MaxUnpool",
        lambda s: [normal(*maps(s)), np.arange(np.prod(maps(s))).reshape(maps(s)) * 4],
        lambda x, at: nn.max_unpool2d(x, at % 112**2, 2),
        kernel_shape=[2, 2],
        strides=[2, 2],
    )
    yield node(
        "Col2Im",
        lambda s: [normal(s, 16 * 9, 54 * 54), [56, 56], [3, 3]],
        lambda x: nn.fold(x, 56, 3),
    )
    for mode, theirs in ("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "bicubic"):
        doubled = partial(nn.interpolate, scale_factor=2, mode=theirs)
        yield node(
            f"Resize {mode}",
            lambda s: [normal(*maps(s)), None, floats(1, 1, 2, 2)],
            doubled,
            mode=mode,
        )
        yield node(
            f"GridSample {mode}",
            lambda s: [normal(s, 16, 64, 64), unit(s, 64, 64, 2) * 2 - 1],
            partial(nn.grid_sample, mode=theirs, align_corners=False),
            mode=mode,
        )
    for smooth in 0, 1:
        yield node(
            "Resize a photograph" + " smoothly" * smooth,
            lambda s: [normal(s, 3, 480, 640), None, None, [s, 3, 224, 224]],
            partial(nn.interpolate, size=224, mode="bilinear", antialias=bool(smooth)),
            mode="linear",
            antialias=smooth,
        )
    yield node(
        "Upsample",
        lambda s: [normal(*maps(s)), floats(1, 1, 2, 2)],
        partial(nn.interpolate, scale_factor=2),
        opset=9,
    )
    yield node(
        "AffineGrid",
        lambda s: [normal(s, 2, 3), [s, 3, 256, 256]],
        lambda x: nn.affine_grid(x, [len(x), 3, 256, 256], False),
    )
    yield node(
        "RoiAlign",
        lambda s: [normal(*maps(1)), boxes(50 * s) / 20, whole(1, 50 * s)],
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    )


def products() -> Iterator[Case]:
    attention = nn.scaled_dot_product_attention
    yield node("MatMul", lambda s: [normal(128 * s, 768), weight(768, 768)], torch.matmul)
    yield node(
        "MatMul of inputs",
        lambda s: [normal(12 * s, 128, 64), normal(12 * s, 64, 128)],
        torch.matmul,
    )
    yield node(
        "MatMul of a vector", lambda s: [normal(1, 1024), weight(1024, 1024 * s)], torch.matmul
    )
    yield node(
        "MatMul of small matrices",
        lambda s: [normal(10**4 * s, 4, 4), normal(10**4 * s, 4, 4)],
        torch.matmul,
    )
    yield node(
        "MatMul f64",
        lambda s: [normal(128 * s, 512).astype(float), normal(512, 512).astype(float)],
        torch.matmul,
    )
    yield node(
        "Gemm", lambda s: [normal(128 * s, 768), weight(768, 768), weight(768)], nn.linear, transB=1
    )
    yield node(
        MS + "FusedMatMul", lambda s: [normal(128 * s, 768), normal(128, 768)], nn.linear, transB=1
    )
    yield node(
        "Einsum",
        lambda s: [normal(s, 128, 12, 64), normal(s, 128, 12, 64)],
        partial(torch.einsum, "bqhd,bkhd->bhqk"),
        equation="bqhd,bkhd->bhqk",
    )
    yield node("Det", lambda s: [normal(5000 * s, 4, 4)], torch.det)
    yield node("Det of 32x32", lambda s: [normal(20 * s, 32, 32) / 3], torch.det)
    yield node("Attention", lambda s: [normal(s, 12, 256, 64) for _ in "qkv"], attention)
    yield node(
        "Attention causal",
        lambda s: [normal(s, 12, 256, 64) for _ in "qkv"],
        partial(attention, is_causal=True),
        is_causal=1,
    )
    yield node(
        MS + "MultiHeadAttention", lambda s: [normal(s, 256, 768) for _ in "qkv"], num_heads=12
    )
    yield node(
        MS + "Attention",
        lambda s: [normal(s, 128, 384), weight(384, 1152), weight(1152)],
        num_heads=6,
    )
    yield node(
        MS + "GroupQueryAttention",
        lambda s: [
            normal(s, 256, 768),
            normal(s, 256, 256),
            normal(s, 256, 256),
            None,
            None,
            np.full(s, 255, np.int32),
            np.int32(256),
        ],
        outputs=3,
        num_heads=12,
        kv_num_heads=4,
    )
    yield node(
        "LinearAttention",
        lambda s: [normal(1, 64 * s, 256) / 8 for _ in "qkv"],
        outputs=2,
        opset=27,
        q_num_heads=4,
        kv_num_heads=4,
        update_rule="linear",
    )
    yield node(
        "RotaryEmbedding",
        lambda s: [normal(s, 16, 256, 64), weight(256, 32), weight(256, 32), whole(256, s, 256)],
    )
    yield node(
        MS + "RotaryEmbedding",
        lambda s: [normal(s, 16, 256, 64), whole(256, s, 256), weight(256, 32), weight(256, 32)],
    )
    for name, gates in ("RNN", 1), ("GRU", 3), ("LSTM", 4):
        inputs = partial(
            lambda gates, s: [
                normal(50 * s, 1, 128),
                weight(1, gates * 256, 128),
                weight(1, gates * 256, 256),
            ],
            gates,
        )
        yield node(name, inputs, hidden_size=256)
    yield node(
        MS + "EmbedLayerNormalization",
        lambda s: [
            whole(9999, s, 256, dtype=np.int32),
            None,
            weight(9999, 768),
            weight(256, 768),
            None,
            weight(768),
            weight(768),
        ],
        outputs=2,
    )


def movements() -> Iterator[Case]:
    yield node("Reshape", lambda s: [normal(*rows(s)), [-1, 64]], torch.clone)
    yield node("Flatten", lambda s: [normal(*maps(s))], torch.clone)
    yield node("Squeeze", lambda s: [normal(1, *rows(s)), [0]], torch.clone)
    yield node("Unsqueeze", lambda s: [normal(*rows(s)), [0]], torch.clone)
    orders = {
        "a matrix": ((256, 1024), [0, 2, 1]),
        "to channels last": ((64, 56, 56), [0, 2, 3, 1]),
        "a picture to planes": ((224, 224, 3), [0, 3, 1, 2]),
        "planes to a picture": ((3, 224, 224), [0, 2, 3, 1]),
        "heads": ((256, 12, 64), [0, 2, 1, 3]),
        "a channel shuffle": ((2, 58, 28, 28), [0, 2, 1, 3, 4]),
    }
    for name, (shape, order) in orders.items():
        inputs = partial(lambda shape, s: [normal(s, *shape)], shape)
        yield node(
            f"Transpose {name}",
            inputs,
            partial(lambda order, x: x.permute(order).contiguous(), order),
            perm=order,
        )
    yield node(
        "Transpose bytes",
        lambda s: [octets(s, 480, 640, 3)],
        lambda x: x.permute(0, 3, 1, 2).contiguous(),
        perm=[0, 3, 1, 2],
    )
    yield node(
        "DepthToSpace", lambda s: [normal(*maps(s))], lambda x: nn.pixel_shuffle(x, 2), blocksize=2
    )
    yield node(
        "SpaceToDepth",
        lambda s: [normal(*maps(s))],
        lambda x: nn.pixel_unshuffle(x, 2),
        blocksize=2,
    )
    for axis in 0, 1:
        yield node(
            f"Concat along {axis}",
            lambda s: [normal(*rows(s)), normal(*rows(s))],
            partial(lambda axis, *parts: torch.cat(parts, axis), axis),
            axis=axis,
        )
    yield node(
        "Concat of 100",
        lambda s: [normal(32 * s, 80) for _ in range(100)],
        lambda *parts: torch.cat(parts, 1),
        axis=1,
    )
    yield node(
        "Split",
        lambda s: [normal(*rows(s))],
        lambda x: torch.split_copy(x, 256, 1),
        outputs=4,
        axis=1,
        num_outputs=4,
    )
    yield node(
        "Slice", lambda s: [normal(*rows(s)), [1], [900], [1]], lambda x: x[:, 1:900].clone()
    )
    yield node(
        "Slice by twos",
        lambda s: [normal(*rows(s)), [0], [1024], [1], [2]],
        lambda x: x[:, ::2].clone(),
    )
    yield node(
        "Slice backwards",
        lambda s: [normal(*rows(s)), [-1], [-2000], [1], [-1]],
        lambda x: x.flip(1),
    )
    for mode, peer in {
        "constant": "constant",
        "reflect": "reflect",
        "edge": "replicate",
        "wrap": "circular",
    }.items():
        yield node(
            f"Pad {mode}",
            lambda s: [normal(*maps(s)), [0, 0, 2, 2] * 2],
            partial(nn.pad, pad=[2] * 4, mode=peer),
            mode=mode,
        )
    yield node(
        "CenterCropPad",
        lambda s: [normal(*rows(s)), [200 * s, 1100]],
        lambda x: nn.pad(x, [38, 38]),
    )
    yield node("Tile", lambda s: [normal(64 * s, 256), [4, 4]], lambda x: x.tile(4, 4))
    yield node(
        "Expand",
        lambda s: [normal(256 * s, 1), [1, 1024]],
        lambda x: x.expand(-1, 1024).contiguous(),
    )
    yield node("Trilu", lambda s: [normal(s, 512, 512)], torch.triu)
    yield node(
        "ReverseSequence",
        lambda s: [normal(64, 16 * s, 256), whole(64, 16 * s) + 1],
        lambda x, _: x.flip(0),
    )
    yield node(
        "Gather rows", lambda s: [weight(9999, 768), whole(9999, 256 * s)], lambda x, at: x[at]
    )
    yield node(
        "Gather columns",
        lambda s: [normal(*rows(s)), whole(1024, 512)],
        lambda x, at: x[:, at],
        axis=1,
    )
    yield node(
        "ai.onnx.ml.ArrayFeatureExtractor",
        lambda s: [normal(*rows(s)), whole(1024, 512)],
        lambda x, at: x[:, at],
    )
    yield node(
        "GatherElements",
        lambda s: [normal(*rows(s)), whole(1024, *rows(s))],
        lambda x, at: x.gather(1, at),
        axis=1,
    )
    yield node(
        "GatherND",
        lambda s: [normal(256, 256, 4), whole(256, 50000 * s, 2)],
        lambda x, at: x[at[:, 0], at[:, 1]],
    )
    for name, opset in ("ScatterElements", 24), ("Scatter", 10):
        yield node(
            name,
            lambda s: [normal(*rows(s)), whole(1024, 256 * s, 256), normal(256 * s, 256)],
            lambda x, at, y: x.scatter(1, at, y),
            axis=1,
            opset=opset,
        )
    yield node(
        "ScatterElements a histogram",
        lambda s: [normal(1000), whole(1000, 2**18 * s), normal(2**18 * s)],
        lambda x, at, y: x.scatter_add(0, at, y),
        reduction="add",
    )
    yield node(
        "ScatterND",
        lambda s: [
            normal(4096 * s, 64),
            RANDOM.permutation(4096 * s)[: 2048 * s, None].copy(),
            normal(2048 * s, 64),
        ],
        lambda x, at, y: x.index_put((at[:, 0],), y),
    )
    yield node(
        "TensorScatter",
        lambda s: [normal(1, 8, 512 * s, 64), normal(1, 8, 16, 64), whole(99, 1)],
        lambda x, y, _: x.slice_scatter(y, 2, 0, 16),
    )
    yield node(
        "OneHot",
        lambda s: [whole(1024, 256 * s), 1024, floats(0, 1)],
        lambda at: nn.one_hot(at, 1024),
    )


def boxes(count: int) -> Any:
    corners = unit(count, 2) * 900
    return np.concatenate([corners, corners + unit(count, 2) * 100], 1)


def selections() -> Iterator[Case]:
    sizes = {
        "50 of a vocabulary": (1, 50257, 50),
        "5 in rows of 1,000": (256, 1000, 5),
        "2 in rows of 64": (4096, 64, 2),
        "1,000 of 100,000": (1, 100000, 1000),
    }
    for name, (count, length, k) in sizes.items():
        inputs = partial(
            lambda count, length, k, s: [
                normal(count * s, length) if count > 1 else normal(1, length * s),
                [k],
            ],
            count,
            length,
            k,
        )
        yield node(f"TopK {name}", inputs, partial(torch.topk, k=k), outputs=2)
    yield node(
        "TopK of rising numbers",
        lambda s: [np.sort(normal(50257 * s)), [50]],
        partial(torch.topk, k=50),
        outputs=2,
    )
    yield node("NonZero", lambda s: [truths(*rows(s))], torch.nonzero)
    yield node("NonZero of few", lambda s: [unit(*rows(s)) < 0.02], torch.nonzero)
    yield node("Compress", lambda s: [normal(2**18 * s), truths(2**18 * s)], torch.masked_select)
    yield node(
        "Unique",
        lambda s: [whole(5000, 50000 * s)],
        partial(torch.unique, return_inverse=True, return_counts=True),
        outputs=4,
    )
    yield node(
        "NonMaxSuppression 100 of 10,000",
        lambda s: [boxes(10000 * s)[None], unit(1, 1, 10000 * s), [100], [f32(0.5)]],
    )
    yield node(
        "NonMaxSuppression of 80 classes",
        lambda s: [
            boxes(2000 * s)[None],
            unit(1, 80, 2000 * s) ** 40,
            [100],
            [f32(0.5)],
            [f32(0.25)],
        ],
    )
    yield node(
        "NonMaxSuppression with no limit",
        lambda s: [boxes(1000 * s)[None], unit(1, 1, 1000 * s), [2**62], [f32(0.3)]],
    )


def signals() -> Iterator[Case]:
    def fft(x: Any) -> Any:
        return torch.fft.fft(torch.view_as_complex(x))

    yield node("DFT of 512", lambda s: [normal(100 * s, 512, 2)], fft)
    # ONNX Runtime loses its accuracy at long lengths that are no power of two.
    yield node("DFT of 8,192", lambda s: [normal(1, 8192 * s, 2)], fft, compared=False)
    yield node(
        "DFT of a prime", lambda s: [normal(1, {1: 4999, 10: 49999}[s], 2)], fft, compared=False
    )
    yield node(
        "DFT real",
        lambda s: [normal(100 * s, 1024, 1)],
        lambda x: torch.fft.rfft(x[..., 0]),
        onesided=1,
    )
    yield node(
        "STFT",
        lambda s: [normal(1, 48000 * s, 1), 160, Constant(unit(400))],
        lambda x, w: torch.stft(x[..., 0], 400, 160, window=w, center=False, return_complex=True),
    )
    for name in "Hann", "Hamming", "Blackman":
        yield node(f"{name}Window", lambda s: [np.array(4096 * s)])
    yield node("MelWeightMatrix", lambda s: [80, 512 * s, 16000, f32(0), f32(8000)])


def generators() -> Iterator[Case]:
    yield node("ConstantOfShape", lambda s: [np.array(rows(s))])
    yield node("Range", lambda s: [0, np.array(2**18 * s), 1])
    yield node(
        "EyeLike", lambda s: [normal(*rows(s))], lambda x: torch.eye(*x.shape, device=x.device)
    )
    yield node("RandomNormalLike", lambda s: [normal(*rows(s))], torch.randn_like, compared=False)
    yield node("RandomUniformLike", lambda s: [normal(*rows(s))], torch.rand_like, compared=False)
    yield node("Bernoulli", lambda s: [unit(*rows(s))], torch.bernoulli, opset=15, compared=False)
    yield node(
        "Dropout in training",
        lambda s: [normal(*rows(s)), f32(0.1), np.True_],
        lambda x, *_: nn.dropout(x, 0.1),
        compared=False,
    )
    for name in "RandomNormal", "RandomUniform":
        yield node(name, lambda s: [], shape=rows(1), compared=False)
    yield node(
        "Multinomial",
        lambda s: [normal(s, 50257)],
        lambda x: x.softmax(1).multinomial(1),
        compared=False,
    )


def preprocessing() -> Iterator[Case]:
    def features(s: int) -> list[Any]:
        return [normal(*rows(s))]

    ml, each = "ai.onnx.ml.", normal(1024).tolist()
    yield node(ml + "Scaler", features, offset=each, scale=each)
    yield node(ml + "Normalizer", features, nn.normalize, norm="L2")
    yield node(ml + "Imputer", features, imputed_value_floats=each)
    yield node(ml + "FeatureVectorizer", lambda s: features(s) * 2, inputdimensions=[1024, 1024])
    yield node(ml + "OneHotEncoder", lambda s: [whole(32, 8192 * s)], cats_int64s=[*range(32)])
    labels = {"keys_int64s": [*range(1024)], "values_floats": each}
    yield node(ml + "LabelEncoder", lambda s: [whole(1024, *rows(s))], None, **labels)


def quantised() -> Iterator[Case]:
    level, signed = [f32(0.02), uint8(128)], [f32(0.002), int8(0)]
    rounded = partial(node, compared=False)

    def product(s: int) -> list[Any]:
        return [octets(128 * s, 768), signed_weight(768, 768)]

    def layer(x: Any, w: Constant, *between: Any) -> list[Any]:
        return [x, *level, w, *signed, *between, *level]

    for domain in "", MS:
        yield node(domain + "QuantizeLinear", lambda s: [normal(*rows(s)), *level])
        yield node(domain + "DequantizeLinear", lambda s: [octets(*rows(s)), *level])
        yield rounded(
            domain + "QLinearConv", lambda s: layer(octets(*maps(s)), signed_weight(64, 64, 3, 3))
        )
    yield node("DynamicQuantizeLinear", lambda s: [normal(*rows(s))], outputs=3)
    yield node("MatMulInteger", product)
    yield node("ConvInteger", lambda s: [octets(*maps(s)), Constant(octets(64, 64, 3, 3) // 2)])
    yield rounded("QLinearMatMul", lambda s: layer(*product(s)))
    yield rounded(MS + "QGemm", lambda s: layer(*product(s), None))
    yield node(MS + "MatMulIntegerToFloat", lambda s: [*product(s), f32(0.02), f32(0.002)])
    yield node(
        MS + "DynamicQuantizeMatMul",
        lambda s: [normal(128 * s, 768), signed_weight(768, 768), f32(0.002)],
    )
    for count in 1, 64:
        yield node(
            f"{MS}MatMulNBits of {count}",
            partial(
                lambda count, s: [
                    normal(count * s, 1024),
                    Constant(octets(2048, 32, 16)),
                    weight(2048, 32),
                ],
                count,
            ),
            K=1024,
            N=2048,
            bits=4,
            block_size=32,
        )
    yield node(
        MS + "GatherBlockQuantized",
        lambda s: [Constant(octets(9999, 768)), whole(9999, 256 * s), weight(9999, 24)],
        bits=8,
        block_size=32,
    )
    for name in "Sigmoid", "LeakyRelu", "GlobalAveragePool":
        yield rounded(f"{MS}QLinear{name}", lambda s: [octets(*maps(s)), *level, *level])
    yield Case(
        MS + "QLinearSoftmax",
        lambda s: [octets(*rows(s)), *level, *level],
        None,
        {"opset": 13},
        compared=False,
    )
    yield rounded(
        MS + "QLinearAveragePool", lambda s: [octets(*maps(s)), *level, *level], kernel_shape=[3, 3]
    )
    for name in "Add", "Mul":
        yield rounded(
            f"{MS}QLinear{name}",
            lambda s: [octets(*maps(s)), *level, octets(*maps(s)), *level, *level],
        )
    yield rounded(
        MS + "QLinearConcat",
        lambda s: [*level, octets(*maps(s)), *level, octets(*maps(s)), f32(0.03), uint8(9)],
        axis=1,
    )
    yield rounded(
        MS + "QLinearWhere",
        lambda s: [truths(*rows(s)), octets(*rows(s)), *level, octets(*rows(s)), *level, *level],
    )
    yield rounded(
        MS + "QAttention",
        lambda s: [
            octets(s, 128, 384),
            signed_weight(384, 1152),
            weight(1152),
            f32(0.002),
            f32(0.002),
        ],
        num_heads=6,
    )
    yield rounded(
        MS + "DynamicQuantizeLSTM",
        lambda s: [
            normal(50 * s, 1, 128),
            signed_weight(1, 128, 1024),
            signed_weight(1, 256, 1024),
            *[None] * 5,
            *[[f32(0.002)], [int8(0)]] * 2,
        ],
        hidden_size=256,
    )
    yield rounded(
        MS + "QEmbedLayerNormalization",
        lambda s: [
            *(whole(9999, s, 256, dtype=np.int32), None, Constant(octets(9999, 768))),
            *(Constant(octets(256, 768)), None, Constant(octets(768)), Constant(octets(768)), None),
            *(value for part in level for value in (part, part, None, part, part)),
        ],
        outputs=2,
    )


def operator_cases() -> Iterator[Case]:
    groups = (elementwise, reductions, norms, windows, products, movements, selections, signals)
    for group in (*groups, generators, preprocessing, quantised):
        yield from group()
