"""jit functions with open axes, and ONNX models with open or computed sizes inside jit."""

import math
import pickle

import numpy as np
import pytest

import frit
from harness import noise, parse

BATCH = {0: {0: "batch"}}


@pytest.fixture(autouse=True)
def default_device(device, monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", device)


@pytest.fixture
def counted(capsys):
    """Makes a jit function, and another that tells how often it was traced since the last time."""

    def make(function, open_axes=BATCH):
        def noisy(*args):
            print("traced")  # unlike a counter, this does not keep the trace from being replayed
            return function(*args)

        return frit.jit(noisy, open_axes=open_axes), lambda: capsys.readouterr().out.count("traced")

    return make


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=2e-5, atol=2e-6)


def plainly(function, *arrays):
    return function(*(frit.tensor(array, device="reference") for array in arrays))


def masked(x):
    x = x + 0
    x[x > 0] = 7
    return x


def written(x):
    x = x + 0
    x[1:, 0] = x[:-1, 1]
    x[::2, 3:] += 1
    x[-1] = 5
    x[:, 1:] = x[:, :-1]
    x[frit.argsort(x[:, 2]), x.argmax(1)] = 9
    return x


def definite(x):
    return x @ x.T + 9 * frit.eye(x.shape[0], device=x.device)


def flat(*parts):
    return frit.concat(parts, axis=None)


def prefix_sums(x):
    return frit.scan(lambda c, row: (c + row, c + row), frit.zeros(6, device=x.device), x)[1]


def gradient(function):
    return lambda x: frit.grad(lambda: (function(x) ** 2).sum(), x)


STAY_OPEN = {
    "layers": lambda x: frit.softmax(frit.layer_norm(x) @ x.T) @ x / math.sqrt(x.shape[1]),
    "reshapes": lambda x: x.reshape(x.shape[0] * 2, -1).flatten().reshape(-1, x.shape[0], 2),
    "numbers": lambda x: x.sum(axis=0) / x.shape[0] + frit.maximum(x.mean(), 2 * x.size - 1),
    "creation": lambda x: frit.ones_like(x) * frit.arange(x.shape[0], device=x.device)[:, None],
    "steps": lambda x: frit.arange(x.shape[0], -1, -2, frit.i32, x.device),
    "slices": lambda x: frit.concatenate([x[1:, ::2], x[::-1, 3:], x[: x.shape[0] // 2, :3]]),
    "picks": lambda x: x[-1] + x[0, 2] + x[..., None, [5, 0]].sum() + x[x.shape[0] - 1],
    "takes": lambda x: x[x[:, 0].argmax()] + x[frit.argsort(x[:, 1])],
    "moves": lambda x: frit.roll(x, 2, 0) + frit.flip(frit.pad(x, ((1, 0), (0, 0)))[:-1], 0),
    "views": lambda x: frit.tile(frit.repeat(frit.expand_dims(x, 1).squeeze(1), 2, 0), (2, 1)),
    "triangles": lambda x: frit.tril(x @ x.T) + frit.eye(x.shape[0], device=x.device),
    "extremes": lambda x: x.max(axis=0) + x.argmax() + x.cumsum(0) + x.var(0),
    "random": lambda x: x + frit.random_uniform(x.shape, 7, device=x.device),
    "attention": lambda x: frit.attention(x, x, x, causal=True),
    "mask": masked,
    "ddof": lambda x: frit.concat([x, -x]).std(0, ddof=1),
    "arrays": lambda x: x[frit.arange(x.shape[0], device=x.device), x.argmax(1)],
    "write": written,
    "under a mask": lambda x: flat(x[x > 0], x[x[:, 0] > 0, 1:], *frit.nonzero(x > 1)),
    "unique": lambda x: flat(*frit.unique_all(frit.round(x * 2))),
    "search": lambda x: frit.searchsorted(frit.sort(x[:, 0]), x) + frit.isin(x, x[::2]),
    "counts": lambda x: frit.repeat(x, (x[:, 0] * 3).astype(frit.i32) % 3, 0),
    "totals": lambda x: frit.diff(frit.cumulative_sum(x, axis=0, include_initial=True), axis=0),
    "products": lambda x: frit.tensordot(x, x, ([0], [0])) + frit.vecdot(x, x, axis=0),
    "grids": lambda x: frit.stack(frit.meshgrid(x[:, 0], x[0])) + frit.logsumexp(x),
    "labels": lambda x: frit.one_hot(x.argmax(0), x.shape[0]),
    "add at": lambda x: frit.scatter_add(x, frit.argsort(x, 1) // 2, x, 1),
    "resize": lambda x: frit.interpolate(x.T[None], scale_factor=2, mode="cubic"),
    "spectra": frit.rfft,
    "solve": lambda x: frit.linalg.solve(definite(x), x) + frit.linalg.inv(definite(x)) @ x,
    "factors": lambda x: frit.linalg.cholesky(definite(x)) + frit.linalg.det(definite(x) / 12),
    "qr": lambda x: flat(*frit.linalg.qr(x), frit.linalg.svdvals(x), frit.linalg.norm(x)),
    "scan": prefix_sums,
    "length": lambda x: frit.scan(lambda c, _: (c + 1, c), x[:, 0], length=x.shape[0] + 1)[1],
    "gradient": gradient(lambda x: frit.tanh(x[1:] @ x.T).mean(axis=0)),
    "gradient of a scan": gradient(prefix_sums),
}


@pytest.mark.parametrize("function", STAY_OPEN.values(), ids=STAY_OPEN)
def test_one_trace_and_one_plan_serve_every_size(function, counted):
    compiled, traces = counted(function)
    for rows in 3, 1, 2, 37:
        x = noise(rows, 6)
        assert_same(compiled(frit.tensor(x)), plainly(function, x))
    assert traces() == 1
    plan = frit.load(compiled.to_bytes())
    assert plan.inputs[0].shape == ("batch", 6)
    assert_same(plan(noise(20, 6))["output0"], plainly(function, noise(20, 6)))


TAKE_THE_VALUE = {
    "len": lambda x: x * len(x),
    "float": lambda x: x * x.shape[0] ** -0.5,
    "loop": lambda x: sum(x[i] * i for i in range(x.shape[0])),
    "key": lambda x: x * {2: 5.0, 3: 7.0}[x.shape[0]],
    "text": lambda x: x * int(f"{x.shape[0]}0"),
    "numpy": lambda x: x * np.ones(x.shape, "f4") * int(np.prod(x.shape)),
    "narrow": lambda x: x.astype(frit.i8) + x.shape[0],
    "tensor": lambda x: frit.tensor(x.shape, device=x.device),
}


@pytest.mark.parametrize("function", TAKE_THE_VALUE.values(), ids=TAKE_THE_VALUE)
def test_a_size_that_is_read_as_a_number_gets_a_trace_for_each_value(function, counted):
    compiled, traces = counted(function)
    for rows in 3, 2, 3:
        x = noise(rows, 6)
        assert_same(compiled(frit.tensor(x)), plainly(function, x))
    assert traces() == 2


def test_a_comparison_gets_a_trace_for_each_outcome_and_a_plan_refuses_the_other(counted):
    compiled, traces = counted(lambda x: x.sum() if x.shape[0] > 4 else -x.sum())
    assert [compiled(frit.ones(n)).item() for n in (0, 5, 4, 9)] == [0, 5, -4, 9]
    assert traces() == 2
    plan = frit.load(compiled.to_bytes())
    assert plan(frit.ones(6))["output0"].item() == 6
    with pytest.raises(frit.InputError, match="batch is 3"):
        plan(frit.ones(3))


def test_a_trace_that_assumes_sizes_is_tested_and_tuned_on_no_others():
    weights = frit.tensor(noise(6, 9))
    function = frit.jit(lambda x: x.reshape(3000, 6) @ weights, open_axes=BATCH, tune=True)
    x = noise(1500, 2, 6)
    expected = plainly(lambda x: x.reshape(-1, 6) @ weights.numpy(), x)
    assert_same(function(frit.tensor(x)), expected)
    assert_same(frit.load(function.to_bytes(self_test=True))(x)["output0"], expected)


def test_indices_of_an_open_size_of_one_broadcast():
    picked = frit.jit(frit.take_along_axis, open_axes={"x": 0, "indices": 0})
    x = np.arange(6).reshape(3, 2)
    for indices in [[1], [0], [1]], [[1]]:
        expected = np.take_along_axis(x, np.array(indices), -1)
        assert picked(frit.tensor(x), frit.tensor(indices)).tolist() == expected.tolist()


def test_strided_arrays_have_open_axes(counted):
    compiled, traces = counted(lambda x: x * 2)
    whole = noise(9, 8)
    for rows in 4, 9:
        assert compiled(whole[:rows, ::2]).tolist() == (whole[:rows, ::2] * 2).tolist()
    assert traces() == 1


def test_a_returned_size_is_an_int_and_a_kept_one_is_refused():
    shape_of = frit.jit(lambda x: x.shape, open_axes=BATCH)
    assert [repr(shape_of(frit.ones((n, 2)))) for n in (3, 4)] == ["(3, 2)", "(4, 2)"]
    kept = []
    frit.jit(lambda x: kept.extend(x.shape), open_axes=BATCH)(frit.ones(3))
    with pytest.raises(frit.InputError, match="kept outside"):
        int(kept[0])
    with pytest.raises(frit.InputError, match="kept outside"):
        frit.jit(lambda x: x * kept[0], open_axes=BATCH)(frit.ones(4))


def test_axes_of_one_name_must_agree_and_others_may_broadcast(counted):
    named, _ = counted(lambda a, b: a + b, {0: {0: "n"}, 1: {-1: "n"}})
    assert named(frit.ones(2), frit.ones(2)).tolist() == [2, 2]
    with pytest.raises(frit.InputError, match="'n' is 3 in the parameter 1, but 2 elsewhere"):
        named(frit.ones(2), frit.ones(3))
    apart, traces = counted(lambda a, b: a + b, {0: 0, 1: 0})
    traces()
    for a, b in (2, 2), (5, 5), (3, 1), (4, 1), (1, 3):
        assert apart(frit.arange(a), frit.arange(b)).tolist() == list(np.arange(a) + np.arange(b))
    assert traces() == 3
    with pytest.raises(frit.InputError, match="cannot broadcast"):
        apart(frit.arange(2), frit.arange(3))


def total_of(parts, *, gain):
    print("traced")
    return sum(part.sum() for part in parts.values()) * gain.sum()


def test_keywords_containers_methods_and_pickles_have_open_axes(capsys):
    compiled = pickle.loads(pickle.dumps(frit.jit(total_of, open_axes={"parts": 0, "gain": 0})))
    for n in 2, 3:
        parts = {"a": frit.ones(n), "b": frit.ones(n + 1)}
        assert compiled(gain=frit.ones(n), parts=parts).item() == (2 * n + 1) * n

    class Layer:
        @frit.jit(open_axes={"x": [0, 1]})
        def apply(self, x):
            print("traced")
            return x.sum()

    layer = Layer()
    assert [layer.apply(frit.ones((n, n + 1))).item() for n in (2, 3)] == [6, 12]
    assert capsys.readouterr().out.count("traced") == 2


def test_wrong_open_axes_are_refused():
    for axes in {"y": 0}, {1: 0}, {"x": {0: 5}}, ["x"]:
        with pytest.raises(TypeError, match="open"):
            frit.jit(lambda x: x, open_axes=axes)
    for axes, message in (2, "the rank 1"), ([0, -1], "twice"), ({0: "#0"}, "cannot begin"):
        with pytest.raises(frit.InputError, match=message):
            frit.jit(lambda x: x, open_axes={"x": axes})(frit.ones(2))
    largest = frit.jit(lambda x: x.max(), open_axes=BATCH)
    assert largest(frit.arange(3)).item() == 2
    with pytest.raises(frit.InputError, match="is empty"):
        largest(frit.arange(0))


def test_an_argument_of_open_size_can_be_written(counted):
    same, traces = counted(lambda x, out: out.assign(x * 2), {0: {0: "n"}, 1: {0: "n"}})
    for n in 2, 5:
        out = frit.zeros(n)
        same(frit.ones(n), out)
        assert out.tolist() == [2] * n
    assert traces() == 1
    assert frit.load(same.to_bytes())(frit.ones(3))["output1"].tolist() == [2] * 3
    apart, _ = counted(lambda x, out: out.assign(x.sum()), {1: 0})
    apart(frit.ones(2), out)
    with pytest.raises(frit.InputError, match="only in an argument that the function writes"):
        apart.to_bytes()


def test_a_training_step_is_traced_once_for_every_batch(counted):
    def trainer(device):
        parameters = frit.nn.Parameters(seed=1, device=device)
        conv = frit.nn.Conv(parameters["conv"], 2, 4, (3,), padding=1)
        batch_norm = frit.nn.BatchNorm(parameters["batch_norm"], 4)
        attention = frit.nn.Attention(parameters["attention"], 4, 2)
        norm = frit.nn.LayerNorm(parameters["norm"], 4)
        dropout = frit.nn.Dropout(parameters["dropout"], 0.25)
        optimizer = frit.nn.SGD(parameters.trainable(), learning_rate=0.1)

        def step(x, labels):
            def loss():
                tokens = batch_norm(conv(x), training=True).mT
                logits = dropout(norm(attention(tokens)), training=True).mean(axis=1)
                return frit.nn.cross_entropy(logits, labels)

            value, gradients = frit.value_and_grad(loss, parameters.trainable())
            optimizer.step(gradients)
            return value

        return step, parameters

    (step, parameters), (plain, expected) = trainer(None), trainer("reference")
    compiled, traces = counted(step, {0: {0: "batch"}, 1: {0: "batch"}})
    for batch in 3, 1, 6:
        arrays = noise(batch, 2, 5), np.arange(batch) % 4
        assert_same(compiled(*map(frit.tensor, arrays)), plainly(plain, *arrays))
    assert traces() == 1
    assert_same(
        parameters.all()["batch_norm.running_var"], expected.all()["batch_norm.running_var"]
    )


def load(graph, **options):
    return frit.load(parse(graph).SerializeToString(), **options)


POSITIVE = """main (float[n] x) => (float[m] y) {
  zero = Constant <value = float {0}> ()
  mask = Greater(x, zero)
  y = Compress(x, mask)
}"""


@pytest.mark.parametrize("open_axes", [{}, {0: 0, 1: 0}])
def test_a_model_with_computed_sizes_is_a_part_of_a_jit_function(open_axes, counted):
    model = load(POSITIVE)

    def both(a, b):
        first, second = model(a)["y"], model(b)["y"]
        return frit.concatenate([first, second * 10]), first.sum() / first.shape[0]

    compiled, traces = counted(both, open_axes)
    calls = [([1.0, -2, 3], [-1.0, 2]), ([4.0, 5, 6], [-1.0, -2])]
    results = [compiled(*map(frit.tensor, call)) for call in calls]
    assert [(a.tolist(), b.item()) for a, b in results] == [([1, 3, 20], 2), ([4, 5, 6], 5)]
    assert traces() == 1
    assert frit.load(compiled.to_bytes())([-1.0, 7, 0], [1.0, 2])["output0"].tolist() == [7, 10, 20]


def test_a_computed_size_cannot_be_read_and_must_fit_its_use():
    model, x = load(POSITIVE), frit.tensor([1.0, -2, 3])
    for use in len, lambda y: y.shape[0] > 1:
        with pytest.raises(frit.InputError, match="depends on the values"):
            frit.jit(lambda x, use=use: use(model(x)["y"]))(x)
    added = frit.jit(lambda x: model(x)["y"] + frit.tensor([10.0, 20]))
    assert added(x).tolist() == [11, 23]
    for function in added, frit.load(added.to_bytes()):
        with pytest.raises(frit.InputError, match="sizes do not fit"):
            function(abs(x))


def test_a_model_with_computed_sizes_runs_in_a_loop():
    model, rows = load(POSITIVE), frit.tensor([[1.0, -2, 3], [-1, -1, -1], [2, 2, 2]])
    assert frit.scan(lambda c, x: (c, model(x)["y"].sum()), None, rows)[1].tolist() == [4, 0, 6]
    with pytest.raises(frit.InputError, match="change from trip to trip"):
        frit.scan(lambda c, x: (c, model(x)["y"]), None, rows)


def test_a_model_s_loops_branches_and_requirements_hold_inside_jit(counted):
    model = load("""main (float[n] x, int64 trips, int64[2] shape) => (float[a, b] y) {
      doubled = Loop (trips, "", x) <
        body = step (int64 i, bool go, float[k] v) => (bool on, float[l] w) {
        on = Identity(go)
        w = Concat <axis = 0> (v, v)
      }>
      one = Constant <value = int64 {1}> ()
      is_many = Greater(trips, one)
      signed = If (is_many) <then_branch = yes () => (float[p] r) { r = Neg(doubled) },
                             else_branch = no () => (float[q] s) { s = Identity(doubled) }>
      y = Reshape(signed, shape)
    }""")
    compiled, traces = counted(lambda *inputs: model(*inputs)["y"].sum(axis=1))

    def call(x, trips, shape):
        return compiled(frit.tensor(x), frit.tensor(trips), frit.tensor(shape)).tolist()

    assert call([1.0, 2], 1, [2, 2]) == [3, 3]
    assert call([1.0, 2, 3], 2, [2, 6]) == [-12, -12]
    with pytest.raises(frit.InputError, match="Reshape"):
        call([1.0, 2], 1, [3, 2])
    assert traces() == 1


def test_a_model_checks_its_declared_sizes_against_open_ones(counted):
    model = load("main (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }", dims={"n": (1, 4)})
    compiled, traces = counted(lambda x: model(x)["y"], {0: [0, 1]})
    assert [compiled(frit.ones((n, 2))).sum().item() for n in (1, 4)] == [-2, -8]
    assert traces() == 1
    for shape, message in ((5, 2), "outside its range"), ((2, 3), "must have the size 2"):
        with pytest.raises(frit.InputError, match=message):
            compiled(frit.ones(shape))
