"""What ONNX's own tests leave out: old opsets, repeated calls, open sizes and fused operators."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from harness import (
    assert_calls_match_peer,
    assert_matches_peer,
    noise,
    one_node,
    parse,
    refusal,
    run,
    save,
)


def floats(*values: float) -> Any:
    return np.array(values, np.float32)


def whole(low: int, high: int, dtype: type, *shape: int) -> Any:
    return np.random.default_rng(high).integers(low, high, shape).astype(dtype)


def test_division_truncates(device: str, tmp_path: Path) -> None:
    graph = """main (int64[2] a, int64[2] b) => (y, z)
        <int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64 four = {4}, int64 end = {8}>
        { y = Div(a, b) i = Range(zero, end, one) j = Sub(i, three) z = Div(j, four) }"""
    inputs = {"a": np.array([-9, 9]), "b": np.array([4, -4])}
    outputs = run(save(parse(graph), tmp_path), inputs, tmp_path, "--device", device)
    assert outputs["y"].tolist() == [-2, -2] and outputs["z"].tolist() == [0] * 7 + [1]


def test_a_window_never_starts_in_the_padding(device: str, tmp_path: Path) -> None:
    inputs = {"x": floats(1, 2, 3, 4, 5).reshape(1, 1, 5)}
    model = one_node("MaxPool", inputs, kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    outputs = run(save(model, tmp_path), inputs, tmp_path, "--device", device)
    assert outputs["out0"].ravel().tolist() == [1, 3, 5]


@pytest.mark.parametrize("opset, share", [(11, 1 / 6), (13, 1 / 3)])
def test_softmax_follows_its_opset(opset: int, share: float, device: str, tmp_path: Path) -> None:
    inputs = {"x": np.zeros((1, 2, 3), np.float32)}
    model = save(one_node("Softmax", inputs, opset=opset), tmp_path)
    np.testing.assert_allclose(run(model, inputs, tmp_path, "--device", device)["out0"], share)


def recurrent(gates: int, **more: Any) -> dict[str, Any]:
    weights = {"w": noise(2, 4 * gates, 5), "r": noise(2, 4 * gates, 4), "b": noise(2, 8 * gates)}
    lengths = np.array([6, 2, 4], np.int32)
    return {"x": noise(6, 3, 5), **weights, "lengths": lengths, "h": noise(2, 3, 4), **more}


IMAGE = {"x": noise(2, 4, 7, 9)}
TOKENS = noise(2, 5, 32)
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], np.int32)
PROJECTION = {"x": TOKENS, "w": noise(32, 96) / 6, "b": noise(96)}
BYTES = {"a": whole(0, 256, np.uint8, 5, 32), "b": whole(-60, 60, np.int8, 32, 8)}
NORM = {"x": TOKENS, "skip": TOKENS[::-1], "scale": noise(32)}
BOTH_WAYS: dict[str, Any] = {"direction": "bidirectional", "hidden_size": 4}


def quantized(name: str, data: Any = None) -> dict[str, Any]:
    parameters = {f"{name}_scale": np.float32(0.013 * len(name)), f"{name}_zero": np.uint8(120)}
    given = {} if data is None else {name: data}
    return given | {key: np.asarray(value) for key, value in parameters.items()}


def grouped(tokens: int, past: int, total: int) -> dict[str, Any]:
    return {
        "q": noise(1, tokens, 64),
        "k": noise(1, tokens, 32),
        "v": noise(1, tokens, 32)[..., ::-1],
        "past_k": noise(1, 2, past, 16),
        "past_v": -noise(1, 2, past, 16),
        "last": np.array([total - 1], np.int32),
        "total": np.array(total, np.int32),
        "cos": np.cos(noise(20, 8)),
        "sin": np.sin(noise(20, 8)),
    }


GROUPS = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2}
CASES: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("Clip", IMAGE, {"opset": 7, "min": -0.5, "max": 0.25}),
    ("Pad", IMAGE, {"opset": 7, "pads": [0, 0, 1, -2, 0, 0, 2, 1], "value": 3.0}),
    ("Slice", IMAGE, {"opset": 9, "starts": [1, -4], "ends": [3, 99], "axes": [1, 3]}),
    ("Split", IMAGE, {"opset": 11, "outputs": 2, "axis": 2, "split": [3, 4]}),
    ("TopK", IMAGE, {"opset": 9, "outputs": 2, "k": 3, "axis": 2}),
    ("ReduceSum", IMAGE, {"opset": 11, "axes": [0, -1], "keepdims": 0}),
    ("LogSoftmax", IMAGE, {"opset": 11, "axis": 2}),
    ("Hardmax", IMAGE, {"opset": 11}),
    ("Upsample", IMAGE, {"opset": 7, "scales": [1.0, 1.0, 1.5, 2.0], "mode": "linear"}),
    ("Resize", IMAGE | {"s": floats(1, 1, 0.6, 1.7)}, {"opset": 10}),
    ("Resize", IMAGE | {"r": None, "s": floats(1, 1, 2, 3)}, {}),
    ("Resize", {"x": noise(1, 1, 12, 20), "s": floats(1, 1, 1 / 3, 0.2)}, {"opset": 10}),
    (
        "Resize",
        {"x": noise(1, 1, 12, 20), "r": None, "s": floats(1, 1, 1 / 3, 0.2)},
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    ),
    ("Pad", IMAGE | {"p": np.array([0, 0, 2, -3, 0, 0, -1, 2])}, {"opset": 19, "mode": "wrap"}),
    ("Hardmax", {"x": noise(2, 0)}, {}),
    ("LRN", IMAGE, {"size": 3, "alpha": 0.3}),
    ("GlobalLpPool", IMAGE, {"p": 3}),
    ("AveragePool", IMAGE, {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ("MaxPool", IMAGE, {"outputs": 2, "kernel_shape": [2, 3], "storage_order": 1}),
    (
        "ConvTranspose",
        IMAGE | {"w": noise(4, 3, 3, 2), "b": noise(6)},
        {"group": 2, "strides": [2, 3], "dilations": [2, 2], "output_padding": [1, 0]},
    ),
    ("GroupNormalization", IMAGE | {"s": noise(2), "b": noise(2)}, {"num_groups": 2}),
    ("RNN", recurrent(1), {"outputs": 2, "activations": ["Relu", "Tanh"], **BOTH_WAYS}),
    ("GRU", recurrent(3), {"outputs": 2, "linear_before_reset": 1, **BOTH_WAYS}),
    (
        "LSTM",
        recurrent(4, c=noise(2, 3, 4), p=noise(2, 12)),
        {"outputs": 3, "clip": 2.0, **BOTH_WAYS},
    ),
    (
        "RoiAlign",
        IMAGE | {"r": floats(0, 0, 8, 6, 2, 1, 3, 12).reshape(2, 4), "i": np.array([1, 0])},
        {"output_height": 2, "output_width": 3},
    ),
    (
        "NonMaxSuppression",
        {"b": noise(2, 700, 4), "s": noise(2, 3, 700), "m": np.array([50]), "o": floats(0.2)},
        {},
    ),
    ("Unique", {"x": whole(0, 3, np.int64, 40, 2)}, {"outputs": 4, "axis": 0, "sorted": 0}),
    ("com.microsoft.BiasGelu", {"x": TOKENS, "b": noise(32)}, {}),
    ("com.microsoft.FastGelu", {"x": TOKENS, "b": noise(32)}, {}),
    ("com.microsoft.QuickGelu", {"x": TOKENS}, {}),
    ("com.microsoft.FusedMatMul", {"a": TOKENS, "b": TOKENS}, {"transB": 1, "alpha": 0.5}),
    ("com.microsoft.SkipLayerNormalization", NORM | {"shift": noise(32), "b": -noise(32)}, {}),
    ("com.microsoft.SkipSimplifiedLayerNormalization", NORM | {"b": -noise(32)}, {}),
    ("SimplifiedLayerNormalization", {"x": TOKENS, "scale": noise(32)}, {}),
    (
        "com.microsoft.EmbedLayerNormalization",
        {"ids": whole(0, 9, np.int32, 2, 5), "segments": MASK, "words": noise(9, 32)}
        | {
            "places": noise(7, 32),
            "kinds": noise(2, 32),
            "s": noise(32),
            "b": noise(32),
            "m": MASK,
        },
        {"outputs": 2},
    ),
    ("com.microsoft.Attention", PROJECTION | {"m": MASK}, {"num_heads": 4}),
    ("com.microsoft.Attention", PROJECTION | {"m": MASK.sum(1, np.int32)}, {"num_heads": 2}),
    (
        "com.microsoft.Attention",
        PROJECTION | {"m": None, "past": noise(2, 2, 4, 3, 8)},
        {"outputs": 2, "num_heads": 4, "unidirectional": 1},
    ),
    (
        "com.microsoft.MultiHeadAttention",
        {"q": noise(2, 3, 32), "k": TOKENS, "v": TOKENS[::-1], "b": noise(96), "m": MASK}
        | {"extra": noise(1, 4, 3, 5)},
        {"num_heads": 4},
    ),
    ("com.microsoft.GroupQueryAttention", grouped(5, 0, 5), {"do_rotary": 1, **GROUPS}),
    ("com.microsoft.GroupQueryAttention", grouped(1, 6, 7), {"do_rotary": 1, **GROUPS}),
    ("com.microsoft.GroupQueryAttention", grouped(6, 0, 6), {"local_window_size": 2, **GROUPS}),
    (
        "com.microsoft.RotaryEmbedding",
        {"x": TOKENS, "at": whole(0, 9, np.int64, 2, 5), "cos": noise(9, 4), "sin": -noise(9, 4)},
        {"interleaved": 1},
    ),
    (
        "com.microsoft.MatMulNBits",
        {"a": TOKENS, "b": whole(0, 256, np.uint8, 6, 2, 8), "s": noise(6, 2)}
        | {"z": whole(0, 255, np.uint8, 6, 1)},
        {"K": 32, "N": 6, "bits": 4, "block_size": 16},
    ),
    ("com.microsoft.DynamicQuantizeMatMul", {"a": TOKENS, "b": BYTES["b"], "s": noise(8)}, {}),
    ("com.microsoft.MatMulIntegerToFloat", BYTES | {"r": floats(0.1), "s": noise(8)}, {}),
    (
        "com.microsoft.QAttention",
        {"x": whole(0, 256, np.uint8, 2, 5, 32), "w": whole(-60, 60, np.int8, 32, 96)}
        | {"b": noise(96), "r": floats(0.01), "s": floats(0.005), "m": MASK},
        {"num_heads": 4},
    ),
    (
        "com.microsoft.QGemm",
        quantized("a", BYTES["a"]) | quantized("bb", BYTES["a"][::-1]),
        {"transB": 1, "alpha": 0.5},
    ),
    (
        "com.microsoft.QLinearAdd",
        quantized("a", BYTES["a"]) | quantized("bb", BYTES["a"][0]) | quantized("ccc"),
        {},
    ),
    (
        "com.microsoft.QLinearMul",
        quantized("a", BYTES["a"]) | quantized("bb", BYTES["a"][0]) | quantized("ccc"),
        {},
    ),
    ("com.microsoft.QLinearSigmoid", quantized("aa", BYTES["a"]) | quantized("b"), {}),
    (
        "com.microsoft.QLinearGlobalAveragePool",
        quantized("aa", whole(0, 256, np.uint8, 2, 3, 5, 5)) | quantized("b"),
        {"channels_last": 0},
    ),
]


@pytest.mark.parametrize("op, inputs, settings", CASES, ids=[case[0] for case in CASES])
def test_operator(op: str, inputs: dict, settings: dict, device: str, tmp_path: Path) -> None:
    model = save(one_node(op, inputs, **settings), tmp_path)
    assert_matches_peer(model, inputs, tmp_path, "--device", device)


@pytest.mark.parametrize(
    "window",
    [{"dilations": [5, 9], "pads": [11, 0, 2, 13]}, {"strides": [7, 9], "pads": [3, 0, 0, 4]}],
)
def test_constant_taps_that_meet_only_padding(window: dict, tmp_path: Path) -> None:
    weights = noise(3, 4, 4, 3) if "dilations" in window else noise(3, 4, 9, 11)
    model = one_node("Conv", IMAGE | {"w": weights}, **window)
    model.graph.input.pop()
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    assert_matches_peer(save(model, tmp_path), IMAGE, tmp_path)


def test_functions_take_attributes_and_defaults(tmp_path: Path) -> None:
    function = """<domain: "local", opset_import: ["" : 18]>
        leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"""
    graph = "main (float[2] x) => (y) { t = local.leak(x) y = local.leak<slope = 0.25>(t) }"
    model = save(parse(graph, functions=function), tmp_path)
    assert run(model, {"x": floats(-8, 3)}, tmp_path)["y"].tolist() == [-1, 3]


def test_nodes_in_any_order(tmp_path: Path) -> None:
    graph = """main (float[3] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (float[3] t) { t = Exp(late) },
                   else_branch = b () => (float[3] e) { e = Neg(x) }>
        late = Mul(early, early) early = Neg(x) }"""
    assert_matches_peer(
        save(parse(graph), tmp_path), {"x": noise(3), "c": np.array(True)}, tmp_path
    )


def test_unpooling_to_an_odd_size(tmp_path: Path) -> None:
    graph = """main (float[2, 4, 7, 9] x) => (y) {
        peaks, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) size = Shape(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(peaks, at, size) }"""
    assert_matches_peer(save(parse(graph), tmp_path), IMAGE, tmp_path)


def test_weights_that_are_listed_as_inputs(tmp_path: Path) -> None:
    model = parse("main (float[2] x, float[2] w) => (y) { y = Mul(x, w) }", 7)
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(2, 3), "w"))
    assert run(save(model, tmp_path), {"x": floats(1, 2)}, tmp_path)["y"].tolist() == [2, 6]


BRANCHES_AND_LOOPS = """main (float[3] x) => (float[3] y, float[n] totals, int64[1, m] found)
    <float limit = {100}, bool go = {1}> {
      start = Abs(x)
      grown, totals = Loop("", go, start) <body = step (int64 i, bool c, float[3] v)
          => (bool more, float[3] w, float total) {
        w = Add(v, v) total = ReduceSum<keepdims = 0>(w) more = Less(total, limit) }>
      lowest = ReduceMin<keepdims = 0>(x)
      signed = Cast<to = 9>(lowest)
      y = If(signed) <then_branch = a () => (float[3] t) { t = Add(grown, start) },
                      else_branch = b () => (float[3] e) { e = Neg(grown) }>
      found = NonZero(x) }"""


def test_each_call_takes_its_own_branch_and_trip_count(device: str, tmp_path: Path) -> None:
    calls = [floats(1, 2, 3), floats(0, 0, 90), floats(1, 2, 3.5), floats(0, 1, 0), floats(1, 2, 3)]
    # More paths than the model keeps.
    calls += [floats(0, 1, 1) / 2**power for power in range(20)]
    assert_calls_match_peer(
        parse(BRANCHES_AND_LOOPS), [{"x": x} for x in calls], tmp_path, "--device", device
    )


@pytest.mark.parametrize("ranged", [True, False])
def test_open_sizes(ranged: bool, device: str, tmp_path: Path) -> None:
    graph = """main (float[batch, 2, side, 6] x) => (float[a, b] y, float[c, d, e, f] z)
        <float[2, 2, 3, 3] w, float[4] scales = {1, 1, 2, 2}, int64[1] rest = {-1},
         int64 zero = {0}, int64 one = {1}> {
          c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)
          z = Resize<mode = "linear">(c, "", scales)
          first = Shape<end = 1>(c)
          shape = Concat<axis = 0>(first, rest)
          flat = Reshape(c, shape)
          sizes = Shape(flat)
          length = Gather(sizes, one)
          steps = Range(zero, length, one)
          ramp = Cast<to = 1>(steps)
          y = Add(flat, ramp) }"""
    model = parse(graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(abs(noise(2, 2, 3, 3)), "w"))
    calls = [
        {"x": abs(noise(batch, 2, side, 6))} for batch, side in ((1, 3), (4, 20), (2, 7), (1, 3))
    ]
    ranges = ("--dim", "batch=1..4", "--dim", "side=3..20") if ranged else ()
    options = ("--device", device, *ranges)
    shown = assert_calls_match_peer(model, calls, tmp_path, *options, env={"FRIT_DEBUG": "3"})
    before, _, after_the_first_kernel = shown.partition("GFLOP/s")
    assert "=== after import" in before and "=== after import" not in after_the_first_kernel


def test_related_ranges_compile_once(device: str, tmp_path: Path) -> None:
    graph = """main (float[past] cache, float[new] x, float[total] mask) => (float[n] y)
        { all = Concat<axis = 0>(cache, x) y = Mul(all, mask) }"""
    sizes = [(0, 5, 5), (5, 1, 6), (300, 7, 307), (2, 2, 1), (4, 4, 8)]
    calls = [{"cache": noise(a), "x": noise(b), "mask": noise(c)} for a, b, c in sizes]
    ranges = ("--dim", "past=0..999", "--dim", "new=1..99", "--dim", "total=1..999")
    options = ("--device", device, *ranges)
    shown = assert_calls_match_peer(
        parse(graph), calls, tmp_path, *options, env={"FRIT_DEBUG": "3"}
    )
    # The mask of one element broadcasts, which is another graph.
    assert shown.count("=== after import") == 2
    np.savez(tmp_path / "in.npz", cache=noise(2), x=noise(2), mask=noise(3))
    assert "broadcast" in refusal(
        "run", tmp_path / "model.onnx", "-i", tmp_path / "in.npz", *options
    )


def test_a_recurrence_over_a_range_of_lengths(tmp_path: Path) -> None:
    inputs = {key: value for key, value in recurrent(4).items() if key in "xwrb"}
    model = one_node("LSTM", inputs, outputs=3, **BOTH_WAYS)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    assert_matches_peer(save(model, tmp_path), inputs, tmp_path, "--dim", "steps=1..9")


def test_a_long_chain(tmp_path: Path) -> None:
    model = parse("main (int32[1] v0) => (v100000) <int32 one = {1}> {}")
    model.graph.node.extend(
        onnx.helper.make_node("Add", [f"v{step}", "one"], [f"v{step + 1}"])
        for step in range(100000)
    )
    inputs = {"v0": np.array([5], np.int32)}
    assert run(save(model, tmp_path), inputs, tmp_path, "--device", "cpu")["v100000"] == [100005]
