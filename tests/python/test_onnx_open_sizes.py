"""A model compiles once, whatever its sizes, trip counts and branches turn out to be."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

import frit
import harness
from harness import noise, one_node, parse, peer, relative_error, save

I64 = np.int64
COMPILING = "=== after import"


def with_weights(graph, **weights):
    model = parse(graph)
    model.graph.initializer.extend(numpy_helper.from_array(a, key) for key, a in weights.items())
    return model


def run_and_save(path, calls, device, monkeypatch, capfd):
    """The results of calls, of which only the first compiles, and a plan saved before any."""
    model = frit.load(path, device)
    firsts = [results(model, calls[0])]
    with monkeypatch.context() as patch:
        patch.setenv("FRIT_DEBUG", "3")
        firsts += [results(model, inputs) for inputs in calls[1:]]
        assert COMPILING not in capfd.readouterr().err
        saved = frit.load(path, device).to_bytes()
        assert COMPILING in capfd.readouterr().err
    return firsts, frit.load(saved, device)


def boxes(count):
    corners = np.abs(noise(1, count, 2)) * 3
    return {"boxes": np.concatenate([corners, corners + 1], 2), "scores": noise(1, 2, count)}


def recurrence(op, gates, hidden, **attributes):
    """Both ways, with a length for each sequence of the batch."""
    inputs = {"x": noise(1, 1, 5), "w": noise(2, gates * hidden, 5)}
    inputs |= {"r": noise(2, gates * hidden, hidden) / hidden, "b": noise(2, 2 * gates * hidden)}
    attributes |= {"direction": "bidirectional", "hidden_size": hidden}
    model = one_node(op, inputs | {"n": np.int32([1])}, 3 if gates == 4 else 2, **attributes)
    x, *_, n = model.graph.input
    model.graph.initializer.extend(numpy_helper.from_array(inputs[key], key) for key in "wrb")
    del model.graph.input[1:4]
    for port, names in (x, ("length", "batch")), (n, ("batch",)):
        for dimension, name in zip(port.type.tensor_type.shape.dim, names, strict=False):
            dimension.dim_param = name
    calls = [
        {"x": noise(length, batch, 5), "n": np.int32(length - np.arange(batch) % length)}
        for length, batch in [(3, 2), (1, 1), (1030, 1), (5, 45), (4, 3000)]
    ]
    return model, calls


COUNTED = """main (float[n] x, int64 trips) => (y, rows) <bool go = {1}> {
    y, rows = Loop(trips, go, x) <body = step (int64 i, bool c, float[n] v) => (d, w, row) {
        d = Identity(c) f = Cast<to = 1>(i) s = Sin(v) w = Add(s, f) row = Neg(w) }> }"""

MODELS = {
    "attention": lambda: (
        with_weights(
            """main (float[batch, length, 16] x) => (y) {
                q = MatMul(x, w) k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(q, k)
                p = Softmax(s) v = MatMul(p, x) y = LayerNormalization(v, g) }""",
            w=noise(16, 16) / 4,
            g=noise(16),
        ),
        [{"x": noise(*sizes, 16)} for sizes in [(2, 5), (1, 1), (3, 70), (40, 60), (1, 300)]],
    ),
    "convolutions": lambda: (
        with_weights(
            """main (float[n, 3, h, w] x) => (y) {
                a = Conv<pads = [1, 1, 1, 1]>(x, first) b = Relu(a)
                c = Conv<pads = [1, 1, 1, 1]>(b, second)
                d = Conv<pads = [1, 1, 1, 1], strides = [2, 2], group = 32>(c, third)
                y = MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(d) }""",
            first=noise(32, 3, 3, 3),
            second=noise(32, 32, 3, 3),
            third=noise(32, 1, 3, 3),
        ),
        [{"x": noise(n, 3, h, w)} for n, h, w in [(1, 9, 14), (1, 1, 1), (3, 2, 33), (1, 75, 60)]],
    ),
    "unnamed sizes": lambda: (
        parse("""main (float[?, 3] x, float[?, ?] z) => (y) <int64 zero = {0}> {
            s = Add(x, z) y = CumSum(s, zero) }"""),
        [{"x": noise(n, 3), "z": noise(n, 3)} for n in (4, 9, 700)],
    ),
    "counts": lambda: (
        parse("""main (float[n] x) => (y, z, places, kinds) <float zero = {0}, float one = {1}> {
            kept = Greater(x, zero) few = Compress(x, kept) same = Compress(x, kept)
            y = Mul(few, same) end = ReduceMax<keepdims = 0>(x) z = Range(zero, end, one)
            places = NonZero(kept) whole = Floor(x) kinds = Unique(whole) }"""),
        [{"x": x} for x in (noise(9) * 3, -np.abs(noise(4)), noise(1), noise(1500) * 90)],
    ),
    "many counts in a row": lambda: (
        parse(
            "main (float[n] x) => (y) {"
            + "".join(
                f" t{i} = Constant<value_float = {i / 10 - 1:.1f}>() m{i} = Less(t{i}, x)"
                f" p{i} = Compress(x, m{i})"
                for i in range(21)
            )
            + f" y = Concat<axis = 0>({', '.join(f'p{i}' for i in range(21))}) }}"
        ),
        [{"x": noise(n)} for n in (30, 1, 200)],
    ),
    "expanded durations": lambda: (
        parse("""main (int64[n] durations, float[1, 4] x) => (y) <int64[1] four = {4}> {
            total = ReduceSum(durations) shape = Concat<axis = 0>(total, four)
            wide = Expand(x, shape) y = Softmax<axis = 0>(wide) }"""),
        [{"durations": I64(d), "x": noise(1, 4)} for d in ([2, 3], [1], [40, 0, 900])],
    ),
    "suppression": lambda: (
        parse("""main (float[1, n, 4] boxes, float[1, 2, n] scores) => (y)
            <int64[1] most = {40}, float[1] overlap = {0.3}, float[1] least = {0.1}> {
            y = NonMaxSuppression(boxes, scores, most, overlap, least) }"""),
        [boxes(count) for count in (20, 1, 300, 3)],
    ),
    "a sort": lambda: (
        parse("main (float[2, n] x, int64[1] k) => (v, i) { v, i = TopK(x, k) }"),
        [{"x": noise(2, n).round(1), "k": I64([k])} for n, k in [(9, 3), (2, 0), (1100, 1100)]],
    ),
    "a counted loop": lambda: (
        parse(COUNTED),
        [{"x": noise(n), "trips": I64(trips)} for n, trips in [(3, 4), (70, 1), (2, 2500)]],
    ),
    "a loop that grows until a test fails": lambda: (
        parse("""main (float[n] x, float limit) => (y, z) <bool go = {1}, float zero = {0}> {
            y = Loop("", go, x) <body = step (int64 i, bool c, float[m] v) => (d, w) {
                a = Abs(v) w = Concat<axis = 0>(v, a) s = ReduceL1<keepdims = 0>(w)
                d = Less(s, limit) }>
            top = ReduceSum<keepdims = 0>(x) up = Greater(top, zero)
            z = If(up) <then_branch = a () => (p) { p = Neg(y) },
                        else_branch = b () => (q) { q = Concat<axis = 0>(x, x) }> }"""),
        [
            {"x": x, "limit": np.float32(n)}
            for x, n in [(noise(3), 50), (-noise(3), 0), (noise(8), 900)]
        ],
    ),
    "a scan with a norm": lambda: (
        with_weights(
            """main (float[t, b, 96] x, float[b, 96] h) => (last, all) {
                last, all = Scan<num_scan_inputs = 1, body = step (s, v) => (next, shown) {
                    m = MatMul(s, w) a = Add(m, v) next = LayerNormalization(a, g)
                    shown = Tanh(next) }>(h, x) }""",
            w=noise(96, 96) / 30,
            g=noise(96) / 2,
        ),
        [{"x": noise(t, b, 96), "h": noise(b, 96)} for t, b in [(5, 2), (1, 1), (40, 3)]],
    ),
    "lists that a loop appends to": lambda: (
        parse("""main (float[n, 3] x, int64[n] times) => (y, z)
            <bool go = {1}, int64[1] three = {3}> {
            size = Shape(times) trips = Squeeze(size)
            ones = ConstantOfShape<value = int64[1] {1}>(size)
            rows = SplitToSequence(x, ones) counts = SplitToSequence(times, ones)
            none = SequenceEmpty() first = SequenceConstruct(x)
            repeated = Loop(trips, go, first) <body = a (int64 i, bool c, list) => (d, more) {
                d = Identity(c) row = SequenceAt(rows, i) count = SequenceAt(counts, i)
                shape = Concat<axis = 0>(count, three) wide = Expand(row, shape)
                more = SequenceInsert(list, wide) }>
            y = ConcatFromSequence<axis = 0>(repeated)
            pairs = Loop(trips, go, none) <body = b (int64 i, bool c, list) => (d, more) {
                d = Identity(c) back = Neg(i) row = SequenceAt(rows, back) other = Neg(row)
                some = SequenceInsert(list, row) more = SequenceInsert(some, other) }>
            z = ConcatFromSequence<axis = -1, new_axis = 1>(pairs) }"""),
        [{"x": noise(len(d), 3), "times": I64(d)} for d in ([2, 3, 1], [1], [4, 0, 9, 2, 70])],
    ),
    "a crop by half a difference": lambda: (
        parse("""main (float[1, 1, n] x) => (y) <int64[1] two = {2}, int64[2] none = {0, 0}> {
            low = MaxPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x)
            up = Concat<axis = 2>(low, low) a = Shape<start = 2>(x) b = Shape<start = 2>(up)
            d = Sub(a, b) left = Div(d, two) right = Sub(d, left)
            pads = Concat<axis = 0>(none, left, none, right) fitted = Pad(up, pads)
            y = Concat<axis = 1>(x, fitted) }"""),
        [{"x": noise(1, 1, n)} for n in (8, 9, 2, 13)],
    ),
    "RNN": lambda: recurrence("RNN", 1, 100),
    "GRU": lambda: recurrence("GRU", 3, 7),
    "LSTM": lambda: recurrence("LSTM", 4, 64),
}


def results(model, inputs):
    return {name: value.numpy() for name, value in model(inputs).items()}


@pytest.mark.parametrize("name", MODELS)
def test_only_the_first_call_compiles(name, device, tmp_path, monkeypatch, capfd):
    source, calls = MODELS[name]()
    calls = [{key: np.asarray(value) for key, value in inputs.items()} for inputs in calls]
    path = save(source, tmp_path)
    firsts, plan = run_and_save(path, calls, device, monkeypatch, capfd)
    # The plan meets the sizes in another order.
    for inputs, first in reversed(list(zip(calls, firsts, strict=True))):
        again = results(plan, inputs)
        for key, expected in peer(path, inputs).items():
            assert relative_error(first[key], expected) <= 1e-5, key
            assert_array_equal(again[key], first[key], strict=True)


def test_a_loop_has_the_same_kernels_for_any_trip_count(device, tmp_path):
    kernels = []
    for trips in 10, 100_000:
        text = COUNTED.replace(", int64 trips)", ")").replace(
            "<bool", f"<int64 trips = {{{trips}}}, bool"
        )
        path = save(parse(text), tmp_path)
        report = harness.frit("inspect", path, "--device", device, "--dim", "n=3", "--json")
        found = json.loads(report.stdout)["kernels"]
        assert len(found) < 10
        # The copies of the results have no nodes, and share a kernel if they are tiny.
        kernels.append([(kernel["name"], kernel["nodes"]) for kernel in found if kernel["nodes"]])
    assert kernels[0] == kernels[1]
    assert sum("s" in nodes for _, nodes in kernels[0]) == 1
    harness.assert_matches_peer(path, {"x": noise(3)}, tmp_path, "--device", device)


def test_a_counter_that_is_declared_as_a_list(device):
    source = parse("""main (int64[1] x) => (y) <int64 trips = {3}, bool go = {1}> {
        y = Loop(trips, go, x) <body = step (int64[1] i, bool c, int64[n] v) => (d, w) {
            d = Identity(c) w = Concat<axis = 0>(v, i) }> }""")
    model = frit.load(source.SerializeToString(), device)
    assert results(model, {"x": I64([7])})["y"].tolist() == [7, 0, 1, 2]


def test_a_sum_of_open_length_keeps_its_accuracy(device):
    source = parse("main (float[n] x) => (y) { y = ReduceSum<keepdims = 0>(x) }")
    model, x = frit.load(source.SerializeToString(), device), np.full(30_000_000, 0.1, np.float32)
    assert results(model, {"x": x[:3]})["y"] == pytest.approx(0.3)
    assert results(model, {"x": x})["y"] == pytest.approx(x.sum(dtype=np.float64), rel=1e-5)


def test_indices_widen_when_they_must(device):
    source = parse("""main (int64 n) => (y) <int64 zero = {0}, int64 step = {100000}> {
        end = Mul(n, step) all = Range(zero, end, step) y = ReduceMax<keepdims = 0>(all) }""")
    model = frit.load(source.SerializeToString(), device)
    for n in 5, 3_000_000, 7:
        assert results(model, {"n": np.asarray(n)})["y"] == (n - 1) * 100_000


@pytest.mark.parametrize("name", ["expanded durations", "a counted loop"])
@pytest.mark.parametrize("absurd", [2**44, 2**62])
def test_an_absurd_number_leaves_the_model_usable(name, absurd, device, tmp_path):
    source, (inputs, *_) = MODELS[name]()
    inputs = {key: np.asarray(value) for key, value in inputs.items()}
    path = save(source, tmp_path)
    model, key = frit.load(path, device), "trips" if "trips" in inputs else "durations"
    with pytest.raises(MemoryError):
        results(model, inputs | {key: np.full_like(inputs[key], absurd // 2)})
    assert relative_error(results(model, inputs)["y"], peer(path, inputs)["y"]) <= 1e-5


def test_a_long_running_total_is_right_or_refused(device):
    """Lavapipe before Mesa 25 would end the loop early."""
    source = parse("main (int32[n] x) => (y) <int64 zero = {0}> { y = CumSum(x, zero) }")
    model = frit.load(source.SerializeToString(), device)
    for n in 5, 40_000_000, 1000:
        try:
            y = results(model, {"x": np.ones(n, np.int32)})["y"]
        except frit.InputError as error:
            assert n > 1000 and device.startswith("vulkan") and "lavapipe" in str(error)
        else:
            assert_array_equal(y, np.arange(1, n + 1))


@pytest.mark.parametrize("target", ["sm_90", "opencl"])
def test_a_gpu_runs_each_direction_of_a_recurrence_in_one_kernel(target, tmp_path):
    source = one_node(
        "LSTM",
        {"x": noise(9, 2, 5), "w": noise(2, 256, 5), "r": noise(2, 256, 64)},
        direction="bidirectional",
        hidden_size=64,
    )
    report = harness.frit("inspect", save(source, tmp_path), "--target", target, "--json")
    names = [kernel["name"] for kernel in json.loads(report.stdout)["kernels"]]
    assert sum(name.startswith("recurrence") for name in names) == 2


def test_sizes_that_do_not_fit_are_given_as_numbers(device):
    source = parse("main (float[n] x, int64[1] k) => (v, i) { v, i = TopK(x, k) }")
    model = frit.load(source.SerializeToString(), device)
    with pytest.raises(frit.InputError, match=r"\(TopK\).* needs 7 to be at most 3, where n is 3$"):
        results(model, {"x": noise(3), "k": I64([7])})


@pytest.mark.parametrize(("limit", "step"), [(1, 0), (np.nan, 1)])
def test_a_range_without_an_end_is_refused(limit, step, device):
    source = parse("main (float a, float b, float c) => (y) { y = Range(a, b, c) }")
    inputs = {key: np.array(n, np.float32) for key, n in zip("abc", (0, limit, step), strict=True)}
    with pytest.raises(frit.InputError, match="Range"):
        results(frit.load(source.SerializeToString(), device), inputs)
