"""The 8-bit floats, against ml_dtypes and PyTorch."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt
import pytest
from onnx.numpy_helper import from_array
from onnx.reference import ReferenceEvaluator

import frit
from harness import frit as command
from harness import parse, save

Array = npt.NDArray[Any]
each_type = pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])


def every_value(name: str) -> Array:
    return np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))


def seeded(name: str, *shape: int) -> Array:
    return np.random.default_rng(sum(shape)).normal(0, 20, shape).astype(getattr(ml_dtypes, name))


def bits(x: frit.Tensor) -> Array:
    return frit.bitcast(x, frit.u8).numpy()


def assert_same(actual: Array, expected: Array) -> None:
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@each_type
def test_conversions_are_those_of_ml_dtypes(name: str, device: str) -> None:
    values = every_value(name)
    wide = values.astype(np.float32)
    sizes = np.sort(wide[np.isfinite(wide) & (wide >= 0)])
    ties = (sizes + np.append(sizes[1:], 2 * sizes[-1] - sizes[-2])) / 2
    near = [ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-40, 1e30, np.inf, np.nan]]
    given = np.concatenate([sizes, *near], dtype=np.float32)
    given = np.concatenate([given, -given])
    with np.errstate(invalid="ignore", over="ignore"):
        expected = given.astype(values.dtype).view(np.uint8)
        integers = np.arange(-70001, 70001, 7, dtype=np.int32)
        from_integers = integers.astype(np.float32).astype(values.dtype).view(np.uint8)
    for place in (device, "reference"):
        x = frit.tensor(values, device=place)
        assert x.dtype == values.dtype == frit.zeros(1, name, place).dtype
        assert_same(x.astype(frit.f32).numpy(), wide)
        assert_same(x.astype(frit.f16).numpy(), wide.astype(np.float16))
        assert_same(x.numpy(), wide)
        narrow = frit.tensor(given, device=place).astype(name)
        assert_same(narrow.astype(frit.f32).numpy(), expected.view(values.dtype).astype(np.float32))
        np.testing.assert_array_equal(bits(narrow), expected)
        np.testing.assert_array_equal(
            bits(frit.tensor(integers, device=place).astype(name)), from_integers
        )


COMPUTING: list[Callable[[frit.Tensor], frit.Tensor]] = [
    lambda x: x * 1000.5 + x,
    lambda x: -x,
    lambda x: x / 3,
    lambda x: x**2,
    lambda x: x % 7,
    lambda x: x // 0.3,
    lambda x: frit.where(x > 0, x, -np.inf),
    lambda x: frit.clip(x, -0.3, 1000),
    lambda x: frit.exp(x * 0.01),
    frit.abs,
    frit.floor,
    frit.sign,
    frit.relu,
    frit.gelu,
    frit.sigmoid,
    frit.softmax,
    frit.layer_norm,
    frit.sum,
    frit.mean,
    frit.var,
    frit.max,
    lambda x: frit.cumsum(x, 1),
    lambda x: frit.cummax(x, 1),
    lambda x: x @ x.T,
    lambda x: frit.einsum("ij,kj->ik", x, x),
    lambda x: frit.conv(x[None], frit.repeat(x[:2, None, :3], 6, 1), padding=1),
    lambda x: frit.conv_transpose(x[None], x[:, None, :3], strides=2),
    lambda x: frit.max_pool(x[None], 3, padding=1),
    lambda x: frit.avg_pool(x[None], 3),
    lambda x: frit.attention(x[None], x[None], x[None]),
]
CHOOSING: list[Callable[[frit.Tensor], frit.Tensor]] = [
    lambda x: x.T[::2, ::-1],
    lambda x: frit.concatenate([x, x[:1]]),
    lambda x: frit.pad(x, 2),
    lambda x: frit.tril(x),
    lambda x: x[[4, 0, 0]],
    lambda x: frit.where(x > 0, x, x[::-1]),
    lambda x: frit.sort(frit.repeat(x.reshape(-1), 9, 0), descending=True),
    lambda x: frit.topk(x, 3).values,
]


@each_type
def test_arithmetic_gives_f32_and_choosing_keeps_the_type(name: str, device: str) -> None:
    x = frit.tensor(seeded(name, 6, 21), device=device)
    wide = frit.tensor(x.numpy(), device="reference")
    for number, function in enumerate(COMPUTING + CHOOSING):
        result = function(x)
        assert result.dtype == (frit.f32 if function in COMPUTING else x.dtype), number
        expected = function(wide).numpy()
        np.testing.assert_allclose(result.numpy(), expected, 1e-4, 1e-5, err_msg=str(number))
    for function in (frit.isfinite, frit.argmax, lambda x: x < 1e6):
        np.testing.assert_array_equal(function(x).numpy(), function(wide).numpy())


def test_promotion() -> None:
    def promoted(a: frit.DType, b: frit.DType) -> frit.DType:
        return frit.concatenate([frit.ones(1, a, "reference"), frit.ones(1, b, "reference")]).dtype

    for wider in (frit.f16, frit.bf16, frit.f32, frit.f64):
        assert promoted(frit.f8_e4m3, wider) is promoted(wider, frit.f8_e5m2) is wider
    assert promoted(frit.f8_e4m3, frit.f8_e5m2) is promoted(frit.i8, frit.f8_e4m3) is frit.f32
    assert (frit.f8_e4m3.itemsize, frit.f8_e5m2.kind) == (1, "f")


@each_type
def test_assignment_rounds_and_refuses_what_overflows(name: str, device: str) -> None:
    x = frit.zeros(4, name, device)
    x[1] = 0.3
    x[2:] = frit.tensor([1.1, -100.0], device=device)
    expected = np.array([0, 0.3, 1.1, -100], np.float32).astype(getattr(ml_dtypes, name))
    np.testing.assert_array_equal(bits(x), expected.view(np.uint8))
    with pytest.raises(frit.InputError, match="cannot hold 70000"):
        x[0] = 70000.0
    assert frit.random_uniform((4000,), 1, name, device).numpy().max() < 1


@each_type
def test_gradients_pass_through(name: str, device: str) -> None:
    w = frit.tensor(seeded(name, 5, 3), device=device)
    x = frit.ones((2, 5), device=device)

    def loss(x: frit.Tensor) -> frit.Tensor:
        narrow = x.astype(name)
        return (narrow @ w).sum() + frit.where(x > 0, narrow, narrow[::-1]).sum()

    sums = w.numpy().sum(1).astype(getattr(ml_dtypes, name)).astype(np.float32)
    expected = (sums + 1).astype(getattr(ml_dtypes, name)).astype(np.float32)
    np.testing.assert_array_equal(frit.grad(lambda: loss(x), x).numpy(), np.stack([expected] * 2))


@each_type
def test_interchange_and_files(name: str, tmp_path: Path) -> None:
    torch = pytest.importorskip("torch")
    safetensors = pytest.importorskip("safetensors.torch")
    values = seeded(name, 3, 5)
    theirs = torch.from_numpy(values.view(np.uint8)).view(getattr(torch, name))
    x = frit.from_dlpack(theirs)
    assert x.dtype == name and torch.from_dlpack(x).dtype is theirs.dtype
    assert torch.from_dlpack(x).data_ptr() == theirs.data_ptr()
    assert str(x.dtype) in repr(x)
    safetensors.save_file({"x": theirs}, tmp_path / "theirs.safetensors")
    frit.save_arrays(tmp_path / "ours.safetensors", {"x": x})
    frit.save_arrays(tmp_path / "ours.npz", {"x": x})
    loaded = frit.load_arrays(tmp_path / "theirs.safetensors")["x"]
    saved = frit.from_dlpack(safetensors.load_file(tmp_path / "ours.safetensors")["x"])
    for copy in (loaded, saved, pickle.loads(pickle.dumps(x))):
        assert copy.dtype is x.dtype
        np.testing.assert_array_equal(bits(copy), values.view(np.uint8))
    np.testing.assert_array_equal(np.load(tmp_path / "ours.npz")["x"], values.astype(np.float32))


@each_type
def test_plans_run_and_a_gpus_keeps_a_byte_for_each_weight(
    name: str, device: str, tmp_path: Path
) -> None:
    weights, left = seeded(name, 512, 384), seeded(name, 40, 512)
    w = frit.constant(frit.tensor(weights, device=device))
    x = frit.tensor(left, device=device)
    product = frit.jit(lambda x: x.astype(frit.f32) @ w.astype(frit.f32), precision=frit.f32)
    product(x)
    product.save(tmp_path / "product.frit")
    product.save(tmp_path / "vulkan.frit", target="vulkan")
    assert (tmp_path / "vulkan.frit").stat().st_size < 1.5 * weights.size
    (result,) = frit.load(tmp_path / "product.frit", device=device)(x).values()
    expected = left.astype(np.float64) @ weights.astype(np.float64)
    assert np.linalg.norm(result.numpy() - expected) < 2e-4 * np.linalg.norm(expected)


@each_type
def test_a_dequantised_product_of_a_model_takes_the_8_bit_path(
    name: str, device: str, tmp_path: Path
) -> None:
    element = name.replace("_", "")
    model = parse(
        f"""main (float[40, 96] x) => (y) <float step = {{0.37}}, {element} zero = {{0}}> {{
            levels = QuantizeLinear(x, step, zero)
            left = DequantizeLinear(levels, step, zero)
            right = DequantizeLinear<axis = 1>(w, scales)
            y = MatMul(left, right)
        }}""",
        opset=21,
    )
    weights, scales = seeded(name, 96, 24), np.linspace(0.5, 2, 24, dtype=np.float32)
    model.graph.initializer.extend([from_array(weights, "w"), from_array(scales, "scales")])
    path = save(model, tmp_path)
    x = np.random.default_rng(0).normal(0, 100, (40, 96)).astype(np.float32)
    x[0, 0] = 1e9  # which saturates
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    actual = frit.load(path, device=device)(x)["y"].numpy()
    np.testing.assert_allclose(actual, expected, 1e-3, 1e-3 * np.abs(expected[1:]).max())
    kind = name.split("_")[1][:4]
    assert (
        f"k32.f32.{kind}.{kind}" in command("inspect", path, "--target", "sm_90", "--source").stdout
    )
