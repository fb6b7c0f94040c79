"""Encoded weights in the module, against the gguf package and NumPy."""

from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import numpy.typing as npt
import pytest

import frit
from harness import noise, relative_error

Array = npt.NDArray[Any]

# Where each block has its f16 scales.
BLOCKS = {
    "q4_0": [0], "q4_1": [0, 2], "q5_0": [0], "q5_1": [0, 2], "q8_0": [0], "q4_k": [0, 2],
    "q5_k": [0, 2], "q6_k": [208], "iq4_nl": [0], "mxfp4": [],
}  # fmt: skip
FLOATS = {"f8_e4m3": ml_dtypes.float8_e4m3fn, "f8_e5m2": ml_dtypes.float8_e5m2}
INTEGERS = ["int8", "uint8", "int4", "uint4", "int2", "uint2"]
ENCODINGS = [*BLOCKS, *INTEGERS, *FLOATS]


def gguf_type(encoding: str) -> gguf.GGMLQuantizationType:
    return gguf.GGMLQuantizationType[encoding.upper()]


def random_blocks(encoding: str, rows: int, depth: int) -> tuple[frit.Quantized, Array]:
    generator = np.random.default_rng(rows + depth)
    elements, size = gguf.GGML_QUANT_SIZES[gguf_type(encoding)]
    blocks = generator.integers(0, 256, (rows * depth // elements, size), np.uint8)
    for offset in BLOCKS[encoding]:
        scales = generator.normal(0, 0.01, (len(blocks), 1)).astype(np.float16)
        blocks[:, offset : offset + 2] = scales.view(np.uint8)
    if encoding == "mxfp4":
        blocks[:, 0] = generator.integers(120, 126, len(blocks))
    data = blocks.reshape(rows, -1)
    return frit.Quantized(data, encoding), gguf.dequantize(data, gguf_type(encoding))


def levels_of(data: Array, encoding: str) -> Array:
    if encoding in FLOATS:
        return data.view(FLOATS[encoding]).astype(np.float32)
    bits = int(encoding[-1])
    codes = (data[..., None].astype(np.int32) >> np.arange(0, 8, bits)) % 2**bits
    if not encoding.startswith("u"):
        codes -= (codes >> bits - 1) << bits
    return codes.reshape(*data.shape[:-1], -1).astype(np.float32)


def random_weights(
    encoding: str, rows: int, depth: int, group: int = 32
) -> tuple[frit.Quantized, Array]:
    """Seeded bytes, and the numbers that they stand for."""
    if encoding in BLOCKS:
        return random_blocks(encoding, rows, depth)
    generator = np.random.default_rng(rows + depth)
    if encoding in FLOATS:
        data = generator.normal(0, 4, (rows, depth)).astype(FLOATS[encoding]).view(np.uint8)
    else:
        data = generator.integers(0, 256, (rows, depth * int(encoding[-1]) // 8), np.uint8)
    scales = generator.normal(0, 0.01, (rows, depth // group)).astype(np.float32)
    zeros = np.zeros(scales.shape, np.uint8)
    if encoding.startswith("u"):
        zeros = generator.integers(0, 2 ** int(encoding[-1]), scales.shape, np.uint8)
    real = (levels_of(data, encoding) - zeros.repeat(group, 1)) * scales.repeat(group, 1)
    return frit.Quantized(data, encoding, scales, zeros if zeros.any() else None), real


def placed(weights: frit.Quantized, make: Any, device: str) -> frit.Quantized:
    parts = (
        make(part, device=device) if isinstance(part, np.ndarray) else part for part in weights
    )
    return frit.Quantized._make(parts)


def assert_product(actual: frit.Tensor, x: Array, real: Array, tolerance: float = 2e-6) -> None:
    """Each result by itself, so that one wrong weight shows."""
    wide, transposed = x.astype(np.float64), real.swapaxes(-1, -2).astype(np.float64)
    assert actual.shape == (wide @ transposed).shape
    error = np.abs(actual.astype(frit.f32).numpy() - wide @ transposed)
    assert (error <= tolerance * (np.abs(wide) @ np.abs(transposed))).all()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_decoding_is_that_of_the_definition(encoding: str, device: str) -> None:
    weights, real = random_weights(encoding, 9, 512)
    for place in (device, "reference"):
        actual = frit.dequantize(placed(weights, frit.tensor, place)).numpy()
        np.testing.assert_array_equal(actual, real, strict=True)


def test_every_exponent_of_mxfp4() -> None:
    data = np.random.default_rng(0).integers(0, 256, (256, 17), np.uint8)
    data[:, 0] = np.arange(256)
    with np.errstate(over="ignore"):
        expected = gguf.dequantize(data, gguf_type("mxfp4"))
    for place in ("cpu", "reference"):
        actual = frit.dequantize(frit.Quantized(frit.tensor(data, device=place), "mxfp4"))
        np.testing.assert_array_equal(actual.numpy(), expected)


@pytest.mark.parametrize("encoding", ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"])
def test_blocks_are_written_as_gguf_writes_them(encoding: str) -> None:
    weights = noise(2, 5, 96)
    weights[0, 0, :32] = 0
    actual = frit.quantize(frit.tensor(weights, device="cpu"), encoding)
    assert actual[1:] == (encoding, None, None)
    expected = gguf.quantize(weights, gguf_type(encoding))
    np.testing.assert_array_equal(np.asarray(actual.data), expected, strict=True)


@pytest.mark.parametrize("encoding", [*INTEGERS, *FLOATS])
@pytest.mark.parametrize("group", [0, 16])
def test_quantising_takes_the_nearest_level(encoding: str, group: int, device: str) -> None:
    weights = noise(7, 48)
    weights[0] = 0
    quantized = frit.quantize(frit.tensor(weights, device=device), encoding, group_size=group)
    scales = np.asarray(quantized.scales).repeat(group or 48, 1)
    zeros = np.asarray(quantized.zero_points).repeat(group or 48, 1) if "u" in encoding else 0
    assert (quantized.zero_points is None) == ("u" not in encoding)
    every = levels_of(np.arange(256, dtype=np.uint8)[:, None], encoding)[:, :1, None]
    candidates = (every[np.isfinite(every)[:, 0, 0]] - zeros) * scales
    error = np.abs(frit.dequantize(quantized).numpy() - weights)
    assert (error <= np.abs(candidates - weights).min(0) + 1e-6).all()
    # The scale must not waste levels: 2 bits leave about a third of a normal variable, and so on.
    bound = {"2": 0.5, "4": 0.13, "8": 0.008}[encoding[-1]] if encoding in INTEGERS else 0.06
    assert np.linalg.norm(error) < bound * np.linalg.norm(weights)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_products_with_any_number_of_rows(encoding: str, device: str, tmp_path: Path) -> None:
    weights, real = random_weights(encoding, 203, 768)
    constants = placed(weights, frit.constant, device)
    product = frit.jit(lambda x: frit.quantized_matmul(x, constants), open_axes={0: {0: "rows"}})
    for rows in (1, 2, 3, 4, 5, 37, 150, 0):
        x = noise(rows, 768)
        assert_product(product(frit.tensor(x, device=device)), x, real)

    # The plan has the weights once, at their size, and gives them back bit for bit.
    product(frit.tensor(noise(2, 768), device=device))
    product.save(tmp_path / "plan.frit")
    stored = sum(part.nbytes for part in weights if isinstance(part, np.ndarray))
    if device == "cpu":
        assert (tmp_path / "plan.frit").stat().st_size < 1.15 * stored + 40_000
    again = frit.load(tmp_path / "plan.frit", "reference")(np.eye(768, dtype=np.float32)[::97])
    np.testing.assert_array_equal(again["output0"].numpy(), real.T[::97])


@pytest.mark.parametrize("encoding", ["q4_0", "q5_1", "q6_k", "uint4", "int8", "f8_e4m3"])
@pytest.mark.parametrize("rows", [1, 3, 20])
def test_weights_that_are_arguments(encoding: str, rows: int, device: str) -> None:
    weights, real = random_weights(encoding, 45, 256)
    x = noise(rows, 256)
    given = frit.tensor(x, device=device), placed(weights, frit.tensor, device)
    assert_product(frit.jit(frit.quantized_matmul)(*given), x, real)
    assert_product(frit.quantized_matmul(*given), x, real)


@pytest.mark.parametrize(
    ("encoding", "depth", "group"),
    [("uint4", 100, 100), ("uint4", 120, 24), ("int2", 144, 48), ("int8", 37, 37),
     ("uint8", 80, 16), ("uint4", 84, 4), ("int4", 1024, 128), ("f8_e5m2", 50, 25)],
)  # fmt: skip
def test_odd_depths_and_groups(encoding: str, depth: int, group: int, device: str) -> None:
    weights, real = random_weights(encoding, 71, depth, group)
    constants = placed(weights, frit.constant, device)
    for rows in (1, 3, 9):
        x = noise(2, rows, depth)[: 1 + rows // 9]
        product = frit.jit(lambda x: frit.quantized_matmul(x + 1, constants))
        assert_product(product(frit.tensor(x, device=device)), x + 1, real)


@pytest.mark.parametrize("encoding", ["q4_0", "q5_0", "q4_k", "q6_k", "q8_0", "mxfp4", "uint4"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 5e-4), (ml_dtypes.bfloat16, 4e-3)])
def test_rows_of_16_bits(encoding: str, dtype: Any, tolerance: float, device: str) -> None:
    weights, real = random_weights(encoding, 100, 512, 128)
    constants = placed(weights, frit.constant, device)
    for rows in (1, 13, 200):
        x = noise(rows, 512).astype(dtype)
        actual = frit.jit(lambda x: frit.quantized_matmul(x, constants))(
            frit.tensor(x, device=device)
        )
        assert actual.dtype == dtype
        assert_product(actual, x, real, tolerance)


@pytest.mark.parametrize("encoding", ["q4_0", "q4_1", "q8_0", "uint4"])
@pytest.mark.parametrize(("rows", "columns"), [(16, 15000), (7, 7500)])
def test_weights_wide_enough_for_a_whole_gpu(
    encoding: str, rows: int, columns: int, device: str
) -> None:
    weights, real = random_weights(encoding, columns, 640, 128)
    constants, x = placed(weights, frit.constant, device), noise(rows, 640).astype(np.float16)
    product = frit.jit(lambda x: frit.quantized_matmul(x, constants))
    assert_product(product(frit.tensor(x, device=device)), x, real, 5e-4)


@pytest.mark.parametrize("encoding", ["q4_k", "q8_0", "uint4"])
def test_a_tied_table_is_kept_once(encoding: str, device: str, tmp_path: Path) -> None:
    weights, real = random_weights(encoding, 1500, 256)
    table = placed(weights, frit.constant, device)

    @frit.jit
    def tied(tokens: frit.Tensor) -> tuple[frit.Tensor, frit.Tensor]:
        rows = frit.take(frit.dequantize(table), tokens, axis=0)
        return rows, frit.quantized_matmul(frit.layer_norm(rows), table)

    tokens = np.array([1499, 0, -7])
    rows, logits = tied(frit.tensor(tokens, device=device))
    np.testing.assert_array_equal(rows.numpy(), real[tokens])
    normal = frit.layer_norm(frit.tensor(real[tokens], device="reference")).numpy()
    assert relative_error(logits.numpy(), normal @ real.T) < 2e-6
    with pytest.raises(IndexError):
        tied(frit.tensor(tokens + 1, device=device))[0].numpy()
    tied.save(tmp_path / "plan.frit")
    stored = sum(part.nbytes for part in weights if isinstance(part, np.ndarray))
    assert (tmp_path / "plan.frit").stat().st_size < 1.5 * stored


@pytest.mark.parametrize("encoding", ["q4_0", "q4_k", "uint4"])
def test_experts_are_read_where_they_lie(encoding: str, device: str, tmp_path: Path) -> None:
    weights, real = random_weights(encoding, 5 * 300, 256)
    stacked = frit.Quantized._make(
        part.reshape(5, 300, -1) if isinstance(part, np.ndarray) else part for part in weights
    )
    experts = placed(stacked, frit.constant, device)

    @frit.jit
    def mixture(x: frit.Tensor, chosen: frit.Tensor) -> frit.Tensor:
        return x @ frit.take(frit.dequantize(experts), chosen, axis=0, mode="fill").mT

    x, chosen = noise(2, 1, 1, 256), np.array([[4, 0, 2], [1, 5, 4]])
    with_none = np.concatenate([real.reshape(5, 300, 256), np.zeros((1, 300, 256), np.float32)])
    actual = mixture(frit.tensor(x, device=device), frit.tensor(chosen, device=device))
    assert_product(actual, x, with_none[chosen])
    mixture.save(tmp_path / "plan.frit")
    stored = sum(part.nbytes for part in weights if isinstance(part, np.ndarray))
    assert (tmp_path / "plan.frit").stat().st_size < 1.5 * stored


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_weights_of_an_f32_product(dtype: Any, device: str, tmp_path: Path) -> None:
    real = noise(301, 500).astype(dtype)
    weights = frit.constant(real, device=device)
    product = frit.jit(lambda x: x @ weights.astype(frit.f32).T, open_axes={0: {0: "rows"}})
    for rows in (1, 4, 40):
        x = noise(rows, 500)
        assert_product(product(frit.tensor(x, device=device)), x, real)
    product.save(tmp_path / "plan.frit")
    assert (tmp_path / "plan.frit").stat().st_size < 1.6 * real.nbytes


BYTES = np.zeros((6, 16), np.uint8)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ((BYTES, "q3"), "there is no encoding 'q3'; the encodings are int8, "),
        ((BYTES, "q4_0"), r"rows of u8\[6, 16\] are not whole q4_0 blocks, which have 18 bytes"),
        ((noise(6, 16), "int4"), "must be rows of bytes"),
        ((BYTES, "int4", noise(6, 3)), r"the scales f32\[6, 3\] do not fit .* \[6, 32\]"),
        ((BYTES, "int4", noise(6)), r"the scales f32\[6\] do not fit"),
        ((BYTES, "int4", BYTES), "the scales must be floats"),
        ((BYTES, "uint4", noise(6, 2), BYTES[:4]), r"the zero points u8\[4, 16\] do not fit"),
        ((np.zeros((6, 18), np.uint8), "q4_0", noise(6, 1)), "q4_0 blocks hold their own scales"),
        ((BYTES, "int8"), r"cannot multiply f32\[2, 32\] by int8 weights of shape \[6, 16\]"),
    ],
)
def test_weights_that_do_not_fit_are_refused(weights: tuple[Any, ...], message: str) -> None:
    with pytest.raises(frit.InputError, match=f"^quantized_matmul: .*{message}"):
        frit.quantized_matmul(noise(2, 32), frit.Quantized(*weights))


@pytest.mark.parametrize(
    ("encoding", "group", "message"),
    [
        ("int4", 5, "the group size 5 does not divide"),
        ("q4_0", 0, "not whole q4_0 blocks, which have 32 elements"),
        ("q8_0", 16, "the group size of q8_0 is always 32"),
        ("q4_k", 0, "can read q4_k weights, but cannot write them"),
    ],
)
def test_what_cannot_be_quantised_is_refused(encoding: str, group: int, message: str) -> None:
    with pytest.raises(frit.InputError, match=message):
        frit.quantize(noise(3, 48), encoding, group_size=group)


def test_a_range_that_f32_cannot_hold() -> None:
    weights = np.float32([[-3e38, 3e38, 0]])
    actual = frit.dequantize(frit.quantize(weights, "uint8")).numpy()
    np.testing.assert_allclose(actual, weights, rtol=1 / 127)
