"""Models with encoded weights, against ONNX Runtime, and the option --weights."""

import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import frit as module
from harness import (
    Arrays,
    assert_matches_peer,
    frit,
    noise,
    one_node,
    parse,
    peer,
    refusal,
    relative_error,
    run,
    save,
)
from simulators import with_weights


def codes(low: int, high: int, dtype: Any, *shape: int) -> Any:
    return np.random.default_rng(sum(shape)).integers(low, high, shape).astype(dtype)


def levels(dtype: Any, *shape: int) -> Any:
    """From the whole range of the type."""
    limits = ml_dtypes.iinfo(dtype)
    return codes(limits.min, limits.max + 1, dtype, *shape)


def with_constants(op: str, inputs: Arrays, given: str, **attributes: Any) -> onnx.ModelProto:
    """One node, all of whose inputs but `given` are initializers."""
    model = one_node(op, inputs, opset=21, **attributes)
    (port,) = (port for port in model.graph.input if port.name == given)
    del model.graph.input[:]
    model.graph.input.append(port)
    return with_weights(
        model, **{key: value for key, value in inputs.items() if key != given and value is not None}
    )


def assert_plan_stays_small(path: Path, inputs: Arrays, device: str) -> None:
    """Also that it holds the weights exactly."""
    plan = path.with_suffix(".frit")
    frit("compile", path, "-o", plan, "--device", device)
    assert plan.stat().st_size < 1.3 * path.stat().st_size + (30_000 if device == "cpu" else 10**5)
    direct, stored = (
        run(file, inputs, path.parent, "--device", "reference") for file in (path, plan)
    )
    np.testing.assert_equal(stored, direct)


def n_bits(bits: int, block: int, depth: int, zeros: str, rows: int = 3) -> tuple[Any, Any]:
    columns, blocks = 250, -(-depth // block)
    inputs = {
        "a": noise(1, rows, depth),
        "b": codes(0, 256, np.uint8, columns, blocks, block * bits // 8),
        "scales": noise(columns, blocks),
        "zeros": {
            "none": None,
            "packed": codes(0, 256, np.uint8, columns, -(-blocks * bits // 8)),
            "float": noise(columns * blocks) + 8,
        }[zeros],
    }
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block}


@pytest.mark.parametrize(
    ("bits", "block", "depth", "zeros", "rows"),
    [(4, 32, 992, "none", 1), (4, 16, 1000, "packed", 3), (4, 128, 1000, "float", 21),
     (2, 64, 1984, "packed", 2), (2, 32, 2048, "none", 9), (8, 32, 480, "packed", 1),
     (8, 256, 500, "none", 40)],
)  # fmt: skip
def test_matmul_n_bits(
    bits: int, block: int, depth: int, zeros: str, rows: int, device: str, tmp_path: Path
) -> None:
    inputs, attributes = n_bits(bits, block, depth, zeros, rows)
    inputs |= {"groups": None, "bias": noise(250)}
    path = save(with_constants("com.microsoft.MatMulNBits", inputs, "a", **attributes), tmp_path)
    assert_matches_peer(path, {"a": inputs["a"]}, tmp_path, "--device", device)
    assert_plan_stays_small(path, {"a": inputs["a"]}, device)


@pytest.mark.parametrize(("zeros", "rows"), [("packed", 1), ("float", 2), ("none", 30)])
def test_a_group_index(zeros: str, rows: int, device: str, tmp_path: Path) -> None:
    inputs, attributes = n_bits(4, 32, 1024, zeros, rows)
    inputs["groups"] = np.random.default_rng(0).permutation(1024).astype(np.int32) // 32
    plain = dict(inputs)
    if zeros == "packed":
        # Beside a group index, ONNX Runtime ignores packed zero points, so it gets floats.
        nibbles = np.stack([inputs["zeros"] & 15, inputs["zeros"] >> 4], axis=-1)
        plain["zeros"] = nibbles.astype(np.float32).ravel()
    path = save(with_constants("com.microsoft.MatMulNBits", plain, "a", **attributes), tmp_path)
    (expected,) = peer(path, {"a": inputs["a"]}).values()
    path = save(with_constants("com.microsoft.MatMulNBits", inputs, "a", **attributes), tmp_path)
    (actual,) = run(path, {"a": inputs["a"]}, tmp_path, "--device", device).values()
    assert relative_error(actual, expected) < 1e-5
    assert_plan_stays_small(path, {"a": inputs["a"]}, device)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"scales": noise(250, 3)}, "scales must have the shape [250, 2] for N=250, K=64, block_"),
        ({"scales": noise(2, 250)}, "scales must have the shape [250, 2]"),
        ({"zeros": codes(0, 9, np.uint8, 250, 2)}, "zero_points must have the shape [250, 1]"),
        ({"zeros": noise(250, 1)}, "zero_points must have the shape [250, 2]"),
        ({"block_size": 64}, "B must have the shape [250, 1, 32] for N=250, K=64, block_size=64"),
        ({"block_size": 33}, "the block_size 33 does not fill whole bytes"),
        ({"K": 60}, "A must be rows of K=60 floats"),
        ({"bits": 3}, "bits must be 2, 4 or 8"),
        ({"weight_prepacked": 1}, "weight_prepacked=0"),
        ({"groups": codes(0, 2, np.int32, 60)}, "g_idx must have K=64 elements"),
        ({"groups": codes(0, 3, np.int32, 64)}, "g_idx 2 is out of range"),
        ({"groups": None, "bias": noise(5)}, "bias must have N=250 elements"),
    ],
)
def test_what_does_not_fit_matmul_n_bits(
    changed: dict[str, Any], message: str, tmp_path: Path
) -> None:
    inputs, attributes = n_bits(4, 32, 64, "packed")
    for key, value in changed.items():
        (attributes if isinstance(value, int) else inputs)[key] = value
    model = with_constants("com.microsoft.MatMulNBits", inputs, "a", **attributes)
    assert message in refusal("run", save(model, tmp_path))


GATHER = "com.microsoft.GatherBlockQuantized"
TOKENS = np.array([[3, 999, 0], [-1, 500, 3]])
INT4, UINT4, FP8 = ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn
TRANSPOSED = {"gather_axis": 1, "quantize_axis": 0}
TABLES = [
    (levels(INT4, 1000, 201), noise(1000, 7), None, {}),
    (levels(UINT4, 1000, 200), noise(1000, 7), levels(UINT4, 1000, 7), {}),
    (levels(UINT4, 200, 1000), noise(7, 1000), None, TRANSPOSED),
    (levels(np.uint8, 1000, 112), noise(1000, 7), levels(np.uint8, 1000, 4), {}),
    (levels(np.uint8, 1000, 96), noise(1000, 3), None, {"bits": 8}),
]


@pytest.mark.parametrize("table", range(len(TABLES)))
def test_gather_block_quantized(table: int, device: str, tmp_path: Path) -> None:
    data, scales, zeros, attributes = TABLES[table]
    inputs = {"data": data, "tokens": TOKENS, "scales": scales, "zeros": zeros}
    path = save(with_constants(GATHER, inputs, "tokens", block_size=32, **attributes), tmp_path)
    assert_matches_peer(path, {"tokens": TOKENS}, tmp_path, "--device", device)
    assert_plan_stays_small(path, {"tokens": TOKENS}, device)


def test_what_does_not_fit_gather_block_quantized(tmp_path: Path) -> None:
    data, scales, zeros, _ = TABLES[1]
    for block, given, message in [
        (
            64,
            zeros,
            "scales must have the shape [1000, 4] for data of shape [1000, 200] and",
        ),
        (32, zeros[:, :6], "zero_points must have the shape [1000, 7]"),
        (32, zeros.astype(np.uint8), "zero_points must have the type of data"),
    ]:
        inputs = {"data": data, "tokens": TOKENS, "scales": scales, "zeros": given}
        model = with_constants(GATHER, inputs, "tokens", block_size=block)
        assert message in refusal("run", save(model, tmp_path))


MATMUL, GEMM = "MatMul(x, w)", "Gemm<transB = 1>(x, w)"
ROWS, COLUMNS = "axis = 0", "axis = 1"
DEQUANTISED = [
    (MATMUL, noise(1, 600), levels(INT4, 600, 401), noise(19, 401), None,
     "axis = 0, block_size = 32"),
    (MATMUL, noise(7, 640), levels(UINT4, 640, 400), noise(10, 400), levels(UINT4, 10, 400),
     "axis = 0, block_size = 64"),
    (MATMUL, noise(2, 601), levels(INT4, 601, 400), noise(400), levels(INT4, 400), COLUMNS),
    (GEMM, noise(3, 400), levels(np.int8, 300, 400), noise(300), None, ROWS),
    (GEMM, noise(30, 400), levels(np.uint8, 300, 400), noise(), codes(99, 150, np.uint8), ROWS),
    (GEMM, noise(1, 400), noise(300, 400).astype(FP8), noise(300), None, ROWS),
    (MATMUL, noise(2, 4, 300), levels(np.int8, 2, 300, 200), noise(300), None, COLUMNS),
    ("MatMul(w, x)", noise(400, 5), levels(np.int8, 300, 400), noise(300), None, ROWS),
    ("Conv<pads = [1, 1, 1, 1]>(x, w)", noise(1, 100, 9, 7), levels(np.int8, 130, 100, 3, 3),
     noise(130), None, ROWS),
    ("Conv<group = 2>(x, w)", noise(1, 200, 3, 4), levels(np.uint8, 140, 100, 3, 3), noise(140),
     codes(99, 150, np.uint8, 140), ROWS),
    ("Gather(w, x)", TOKENS, levels(np.int8, 1000, 120), noise(1000), None, ROWS),
]  # fmt: skip


@pytest.mark.parametrize("case", range(len(DEQUANTISED)))
def test_dequantised_weights(case: int, device: str, tmp_path: Path) -> None:
    use, x, stored, scale, zero, attributes = DEQUANTISED[case]
    weights = {"q": stored, "scale": np.asarray(scale)} | ({} if zero is None else {"zero": zero})
    graph = f"""main ({"int64" if x is TOKENS else "float"}{list(x.shape)} x) => (y)
        {{ w = DequantizeLinear<{attributes}>({", ".join(weights)}) y = {use} }}"""
    model = with_weights(parse(graph, 21), **weights)
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    path = save(model, tmp_path)
    assert relative_error(run(path, {"x": x}, tmp_path, "--device", device)["y"], expected) < 2e-6
    assert_plan_stays_small(path, {"x": x}, device)


def float_model(folder: Path) -> Path:
    graph = """main (int64[1, 16] tokens) => (y) <int64[4] square = {1, 4, 4, 128}> {
        a = Gather(table, tokens) b = MatMul(a, first) c = Reshape(b, square)
        d = Transpose<perm = [0, 3, 1, 2]>(c) e = Conv(d, filters) f = Flatten(e)
        g = Gemm<transB = 1>(f, second, bias) head = Transpose(table) y = MatMul(g, head) }"""
    shapes = {"table": (900, 96), "first": (96, 128), "filters": (256, 128, 3, 3)}
    shapes |= {"second": (96, 1024), "bias": (96,)}
    weights = {name: noise(*shape) for name, shape in shapes.items()}
    return save(with_weights(parse(graph), **weights), folder)


@pytest.mark.parametrize(("weights", "least", "most"), [("int8", 3e-3, 3e-2), ("int4", 3e-2, 0.2)])
def test_compile_reports_the_error_of_quantising(
    weights: str, least: float, most: float, tmp_path: Path
) -> None:
    path, plan = float_model(tmp_path), tmp_path / "plan.frit"
    inputs = {"tokens": codes(0, 900, np.int64, 1, 16)}
    np.savez(tmp_path / "given.npz", **inputs)
    options = ["--weights", weights, "--device", "cpu", "-i", tmp_path / "given.npz"]
    report = frit("compile", path, "-o", plan, *options).stdout
    assert report.startswith("4 weights of ") and plan.stat().st_size < 0.3 * path.stat().st_size
    actual = run(plan, inputs, tmp_path, "--device", "cpu")["y"]
    error = relative_error(actual, peer(path, inputs)["y"])
    (reported,) = re.findall(r"y has a relative L2 error of (\S+)", report)
    assert least < error < most and float(reported) == pytest.approx(error, rel=0.01)
    loaded = module.load(path, "cpu", weights=weights)  # type: ignore[arg-type]
    assert relative_error(loaded(inputs)["y"].numpy(), actual) < 1e-5
    assert "already compiled" in refusal("run", plan, "--weights", weights)
    assert "int8 or int4, not 'int3'" in refusal("run", path, "--weights", "int3")
