"""The gradient of every differentiable operator against PyTorch's.

A case is one expression for frit and one for PyTorch, whose variables are the inputs. The result is
weighted at random and summed, so that each of its elements counts differently.
"""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit

pytestmark = pytest.mark.full


def inputs():
    random = np.random.default_rng(0)
    normal = lambda *shape: random.standard_normal(shape)  # noqa: E731
    return {
        "x": normal(3, 4, 5),
        "y": normal(4, 1),
        "z": normal(3, 4, 5),
        "positive": random.uniform(0.5, 2, (3, 4, 5)),
        "unit": random.uniform(-0.9, 0.9, (3, 4, 5)),
        "ties": random.integers(-1, 2, (3, 4, 5)) * 1.0,
        "other_ties": random.integers(-1, 2, (3, 4, 5)) * 1.0,
        "zeros": np.array([[2, 0, 3, 1.5], [0, 2, 0, 4], [1, 2, 3, 4], [0, 0, 0, 2]]),
        "matrix": normal(5, 6),
        "square": normal(5, 5),
        "vector": normal(5),
        "line": normal(2, 4, 11),
        "image": normal(2, 4, 7, 8),
        "volume": normal(1, 2, 4, 5, 4),
        "w1": normal(6, 4, 3),
        "w2": normal(6, 4, 3, 2),
        "w3": normal(3, 2, 2, 3, 2),
        "tall": normal(70, 33),
        "wide": normal(33, 50),
        "deep": normal(3, 16, 12, 12),
        "w4": normal(24, 16, 3, 3),
        "grouped": normal(4, 2, 3, 3),
        "depthwise": normal(4, 1, 3, 3),
        "query": normal(2, 3, 6, 8),
        "key": normal(2, 3, 7, 8),
        "value": normal(2, 3, 7, 4),
        "bias": normal(6, 7),
    }


def constants():
    random = np.random.default_rng(1)
    return {
        "picks": np.array([[3, 0], [3, 1]]),
        "repeats": random.integers(0, 4, (3, 4, 5)),
        "order": np.argsort(random.random((3, 4, 5)), 1),
        "labels": random.integers(0, 5, (3, 4)),
        "keep": np.tri(6, 7, 1, bool),
        "keep_no_first": np.tri(6, 7, -1, bool),
        "hide_first": np.where(np.tri(6, 7, -1, bool), 0, -np.inf),
    }


def table(text):
    rows = [line.split(" | ") for line in text.strip().replace("\n  ", " ").splitlines()]
    return [pytest.param(row[0], row[-1], id=row[0]) for row in rows]


# `m` is frit or torch, and F is torch.nn.functional.
CASES = table("""
-x
x + y
x - y
x * y
x * x
x / positive
2 / positive
x // positive | m.floor(x / positive)
x % positive
m.remainder(x, -positive)
m.floor_divide(x, 0.3) * x | m.floor(x / 0.3) * x
positive ** x
m.pow(x, 3) + x ** 2 + x ** 1 + x ** 0
positive ** -0.5 + positive ** 0.5 + positive ** -1
2 ** x
m.atan2(x, y)
m.minimum(x, y)
m.maximum(x, y)
m.maximum(ties, other_ties) + m.minimum(ties, other_ties) * 3
m.clip(x, -0.5, 0.7)
m.clip(x, -positive, positive)
m.clip(ties, other_ties - 1, other_ties)
m.clip(ties, -1, 0) + m.clip(ties, 0, None) * 3 + m.clip(ties, None, 0) * 5
m.where(x > 0, x, y)
m.abs(x) + m.abs(ties)
m.sign(x) * x
m.floor(x) * x + m.ceil(x) + m.round(x) + m.trunc(x)
m.sqrt(positive)
m.exp(x)
m.expm1(x)
m.log(positive)
m.log1p(positive)
m.sin(x)
m.cos(x)
m.tan(unit)
m.asin(unit)
m.acos(unit)
m.atan(x * 3)
m.sinh(x * 3) + m.sinh(ties)
m.cosh(x * 3) + m.cosh(ties)
m.tanh(x)
m.erf(x)
m.relu(x) + m.relu(ties)
m.sigmoid(x) + m.sigmoid(ties) + m.sigmoid(z * 500)
m.gelu(x) + m.gelu(ties) | F.gelu(x) + F.gelu(ties)
m.astype(x, "float64") ** 2 | x.double() ** 2
m.astype(x * 4, "int32") * x | (x * 4).int() * x
m.stop_gradient(x) * x | x.detach() * x
m.reshape(x, (6, 10))
m.reshape(m.swapaxes(x, 0, 2), (6, 10))[1::2, 3:]
m.transpose(x, (1, 2, 0)) | x.permute(1, 2, 0)
m.broadcast_to(y, (2, 4, 3))
m.expand_dims(x, 1) | x.unsqueeze(1)
m.squeeze(y, 1)
x[1:, ::2, None, -1]
x[:, 3:0:-2] | x.flip(1)[:, :3:2]
x[:, picks]
x[picks % 3, :, picks]
m.flip(x, (0, 2))
m.roll(x, (1, -7), (1, 2))
m.tile(y, (2, 1, 3))
m.repeat(x, 2, 1) | m.repeat_interleave(x, 2, 1)
m.moveaxis(x, 0, 2)
m.tril(x) + m.triu(z, 1)
m.concatenate([x, z, x[:, :1]], 1)
m.stack([x, z, x], -1)
m.split(x, 2, 1)[1]
m.pad(x, [(0, 0), (1, 2), (3, -1)], constant_values=2) | F.pad(x, (3, -1, 1, 2), value=2)
m.pad(x, [(0, 0), (1, 2), (3, 0)], "edge") | F.pad(x, (3, 0, 1, 2), "replicate")
m.pad(x, [(0, 0), (1, 2), (3, 4)], "reflect") | F.pad(x, (3, 4, 1, 2), "reflect")
m.pad(x, [(0, 0), (0, 0), (3, 5)], "wrap") | F.pad(x, (3, 5), "circular")
m.sum(x) * m.sum(x, 1)
m.mean(x, (0, 2))
m.prod(x, 1)
m.prod(zeros, 1)
m.min(x) + m.max(x)
m.min(ties, 1) + m.max(ties, 1) * 3 | m.amin(ties, 1) + m.amax(ties, 1) * 3
m.var(x, (0, 1)) | m.var(x, (0, 1), correction=0)
m.std(x, 2, ddof=1) | m.std(x, 2)
m.cumsum(x, 1)
m.cumprod(x, 2)
m.cumprod(zeros, 1)
m.cummin(x, 1) + m.cummin(ties, 2) | m.cummin(x, 1).values + m.cummin(ties, 2).values
m.cummax(x, 1) + m.cummax(ties, 2) | m.cummax(x, 1).values + m.cummax(ties, 2).values
m.sort(x, 1, descending=True) | m.sort(x, 1, descending=True).values
m.sort(ties) | m.sort(ties, stable=True).values
m.topk(x, 2, 1).values
m.take(x, picks)
m.take_along_axis(x, repeats, 1) | m.gather(x, 1, repeats)
m.put_along_axis(x, order[:, :2], z[:, :2], 1) | m.scatter(x, 1, order[:, :2], z[:, :2])
m.put_along_axis(x, repeats, z, 1, "add") | m.scatter_add(x, 1, repeats, z)
m.put_along_axis(x, repeats, z, 1, "multiply") | m.scatter_reduce(x, 1, repeats, z, "prod")
m.put_along_axis(x, repeats, z, 1, "minimum") | m.scatter_reduce(x, 1, repeats, z, "amin")
m.put_along_axis(ties, repeats, other_ties, 1, "maximum")
  | m.scatter_reduce(ties, 1, repeats, other_ties, "amax")
assigned(x, (slice(1, None), slice(0, 2)), z[:2, 2:] * 2)
assigned(x, (0, slice(None, None, 2), 1), y[:2, 0])
m.matmul(x, matrix)
x @ z.mT
square @ square
tall @ wide
vector @ matrix + (x @ vector).sum() + vector @ vector
m.einsum("abc,dbc,ce->ade", x, z, matrix)
m.einsum("ii,i->i", square, vector)
m.softmax(x * 3, 1)
m.log_softmax(x * 3, 1)
m.layer_norm(x) | F.layer_norm(x, (5,))
m.conv(line, w1, strides=2, padding=3, dilations=2) | F.conv1d(line, w1, None, 2, 3, 2)
m.conv(image, w2) | F.conv2d(image, w2)
m.conv(image, w2, strides=(2, 3), padding=(1, 2)) | F.conv2d(image, w2, None, (2, 3), (1, 2))
m.conv(image, grouped, padding=1, groups=2) | F.conv2d(image, grouped, None, 1, 1, 1, 2)
m.conv(image, depthwise, strides=2, groups=4) | F.conv2d(image, depthwise, None, 2, 0, 1, 4)
m.conv(deep, w4, padding=1) | F.conv2d(deep, w4, padding=1)
m.conv(volume, w3, padding=1, strides=2) | F.conv3d(volume, w3, None, 2, 1)
m.conv_transpose(image, grouped, strides=2, padding=1)
  | F.conv_transpose2d(image, grouped, None, 2, 1)
m.conv_transpose(image, grouped, dilations=2, groups=2)
  | F.conv_transpose2d(image, grouped, groups=2, dilation=2)
m.max_pool(image, 2) | F.max_pool2d(image, 2)
m.max_pool(image, 3, strides=2, padding=1, ceil_mode=True) | F.max_pool2d(image, 3, 2, 1, 1, True)
m.max_pool(ties, 2, strides=1) | F.max_pool1d(ties, 2, 1)
m.max_pool(m.clip(image, -9, 0.1), 3, strides=2, padding=1)
  | F.max_pool2d(image.clip(-9, 0.1), 3, 2, 1)
m.max_pool(m.stack([ties, other_ties]), 2) | F.max_pool2d(m.stack([ties, other_ties]), 2)
m.avg_pool(image, (2, 3)) | F.avg_pool2d(image, (2, 3))
m.avg_pool(image, 3, strides=2, padding=1, ceil_mode=True)
  | F.avg_pool2d(image, 3, 2, 1, True, False)
m.attention(query, key, value) | attend(query, key, value)
m.attention(query, key, value, causal=True, scale=0.7)
  | attend(query, key, value, is_causal=True, scale=0.7)
m.attention(query, key, value, mask=keep) | attend(query, key, value, keep)
m.attention(query, key, value, mask=keep_no_first) | attend(query, key, value, keep_no_first)
m.attention(query, key, value, mask=bias) | attend(query, key, value, bias)
m.attention(query, key, value, mask=hide_first) | attend(query, key, value, hide_first)
m.nn.cross_entropy(x, labels) | F.cross_entropy(x.reshape(12, 5), labels.flatten())
m.nn.mse_loss(x, z) | F.mse_loss(x, z)
m.acosh(positive + 1) + m.asinh(x) + m.atanh(unit)
m.subtract(m.add(x, y), m.multiply(m.negative(z), m.divide(m.positive(x), positive)))
m.real(m.conj(x)) * m.square(z) + m.reciprocal(positive) + m.rsqrt(positive)
m.log2(positive) * m.log10(positive) + m.logaddexp(x, y) + m.hypot(x, z) * m.copysign(x, z)
m.logsumexp(x, axis=1) | m.logsumexp(x, 1)
m.silu(x) | F.silu(x)
m.concat([x, z * x], axis=1) | m.concat([x, z * x], 1)
m.broadcast_arrays(x, y)[1] * x | m.broadcast_tensors(x, y)[1] * x
m.meshgrid(vector, vector * vector, indexing="ij")[1]
m.cumulative_sum(x, axis=1) * m.cumulative_prod(z, axis=2) | x.cumsum(1) * z.cumprod(2)
m.diff(x * z, axis=1) | m.diff(x * z, dim=1)
m.matrix_transpose(m.permute_dims(x * z, (2, 0, 1))) | (x * z).permute(2, 0, 1).mT
m.unstack(x * z, axis=1)[2] | (x * z).unbind(1)[2]
m.tensordot(x, matrix, axes=1) | m.tensordot(x, matrix, 1)
m.vecdot(x, z) | m.linalg.vecdot(x, z)
m.rfft(x) | m.view_as_real(m.fft.rfft(x))
m.scatter_add(x, repeats, z * z, axis=1) | m.scatter_add(x, 1, repeats, z * z)
m.interpolate(image, (9, 5), mode="linear") | F.interpolate(image, (9, 5), mode="bilinear")
m.gather(x * z, (..., picks)) | (x * z)[..., picks]
m.scatter(x, 1, y * z[0], "add") | x + m.stack([0 * z[0], y * z[0], 0 * z[0]])
m.recompute(lambda a: m.tanh(a @ matrix), x) | m.tanh(x @ matrix)
""")

# Points at which PyTorch has no second derivative: it gives NaN, or refuses.
CORNERS = table("""
zeros ** (zeros + 2)
zeros ** 0.5
m.sqrt(zeros) + m.log(zeros)
m.asin(ties) + m.atan2(ties, other_ties)
m.acos(ties)
m.std(m.broadcast_to(y, (4, 2)), 1) | m.std(m.broadcast_to(y, (4, 2)), 1, correction=0)
m.put_along_axis(ties, repeats, other_ties, 1, "multiply")
  | m.scatter_reduce(ties, 1, repeats, other_ties, "prod")
""")

NOT_DIFFERENTIABLE = """all any argmax argmin argsort bitcast isfinite isinf isnan eye linspace
arange asarray constant from_blob from_dlpack full full_like ones ones_like random_bits
random_normal random_uniform tensor zeros zeros_like
devices eval grad jit load load_arrays load_kernel save_arrays value_and_grad
allclose bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
broadcast_shapes can_cast count_nonzero empty empty_like equal finfo greater greater_equal iinfo
imag isclose isdtype isin less less_equal logical_and logical_not logical_or logical_xor nextafter
nonzero not_equal one_hot result_type searchsorted signbit unique_all unique_counts unique_inverse
unique_values quantize dequantize
get_all_providers get_available_providers get_device set_default_logger_severity"""
# These have tests of their own.
ELSEWHERE = "cond scan while_loop quantized_matmul"


def test_every_operator_has_a_case():
    functions = {name for name in frit.__all__ if callable(getattr(frit, name)) and name.islower()}
    tested = set(re.findall(r"\bm\.(\w+)", " ".join(case.values[0] for case in CASES)))
    assert functions - tested == {*NOT_DIFFERENTIABLE.split(), *ELSEWHERE.split()}


def assigned(target, key, values):
    result = target * 1
    result[key] = values
    return result


def weights_for(shape, order):
    return np.random.default_rng(order + 10).uniform(0.5, 1.5, shape)


def frit_gradients(source, arrays, dtype, device, order):
    def on_device(array):
        return frit.tensor(array, dtype if array.dtype.kind == "f" else None, device)

    variables = {name: on_device(array) for name, array in arrays.items()}
    names = {name: on_device(array) for name, array in constants().items()}
    names |= {"m": frit, "assigned": assigned, **variables}

    def results(order):
        if order == 0:
            return [eval(source, names)]

        def total():
            parts = results(order - 1)
            return sum((part * on_device(weights_for(part.shape, order))).sum() for part in parts)

        return frit.grad(total, list(variables.values()))

    return [gradient.numpy() for gradient in results(order)]


def torch_gradients(source, arrays, order):
    """Always in f64."""
    import torch

    functional = torch.nn.functional
    variables = {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}
    names = {name: torch.tensor(array) for name, array in constants().items()}
    names |= {"m": torch, "F": functional, "assigned": assigned, **variables}
    names["attend"] = functional.scaled_dot_product_attention
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        parts = [eval(source, names)]
    for level in range(1, order + 1):
        total = sum((part * torch.tensor(weights_for(part.shape, level))).sum() for part in parts)
        if not total.requires_grad:
            return [np.zeros_like(array) for array in arrays.values()]
        parts = torch.autograd.grad(
            total, list(variables.values()), create_graph=True, materialize_grads=True
        )
    return [part.numpy(force=True) for part in parts]


def compare(own, peer, arrays, dtype, device, order=1, spreads_nan_to=None):
    # Both sides start from values that f32 holds exactly.
    arrays = {name: array.astype(np.float32).astype(np.float64) for name, array in arrays.items()}
    expected = torch_gradients(peer, arrays, order)
    actual = frit_gradients(own, arrays, dtype, device, order)
    tolerance = 1e-10 if dtype is frit.f64 else 2e-5
    for name, got, wanted in zip(arrays, actual, expected, strict=True):
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        assert got.shape == wanted.shape and got.dtype == dtype
        if name == spreads_nan_to:
            assert np.isnan(got).mean() < 0.5
            wanted = np.where(np.isnan(got), np.nan, wanted)
        assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, err_msg=name)


def used_by(source):
    return {name: array for name, array in inputs().items() if re.search(rf"\b{name}\b", source)}


@pytest.mark.parametrize(("own", "peer"), CASES + CORNERS)
@pytest.mark.parametrize(("dtype", "where"), [(frit.f64, "reference"), (frit.f32, "cpu")], ids=str)
def test_first_order(own, peer, dtype, where):
    compare(own, peer, used_by(own), dtype, where)


@pytest.mark.parametrize(("own", "peer"), CASES)
def test_second_order(own, peer):
    compare(own, peer, used_by(own), frit.f64, "reference", order=2)


CONTRACTIONS = table("""
x @ matrix
x[:, 1:, ::2] @ matrix[:3]
m.pad(x, 1)[..., 2:] @ matrix | F.pad(x, (1,) * 6)[..., 2:] @ matrix
m.einsum("ii,i->i", square, vector)
m.conv(line, w1) | F.conv1d(line, w1)
m.conv(line, w1, strides=4) | F.conv1d(line, w1, None, 4)
m.conv(image, w2, strides=2, dilations=2) | F.conv2d(image, w2, None, 2, 0, 2)
m.conv(image, depthwise, groups=4) | F.conv2d(image, depthwise, groups=4)
m.conv_transpose(image, grouped, strides=2) | F.conv_transpose2d(image, grouped, None, 2)
""")


@pytest.mark.parametrize(("own", "peer"), CONTRACTIONS)
@pytest.mark.parametrize("operand", [0, 1])
@pytest.mark.parametrize("where", ["reference", "cpu"])
def test_an_infinite_operand(own, peer, operand, where):
    """It reaches only the gradients that depend on it, but for the documented case of `conv`."""
    for position in 0, 0.55, -1:
        arrays = used_by(own)
        array = list(arrays.values())[operand]
        array.flat[int(position * array.size) if position > 0 else position] = math.inf
        spoiled = next(iter(arrays)) if own.startswith("m.conv(") and operand == 1 else None
        compare(own, peer, arrays, frit.f32, where, spreads_nan_to=spoiled)
