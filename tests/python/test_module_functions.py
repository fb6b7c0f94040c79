"""The functions that the array API standard lacks, hard arguments, and gradients."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import frit
from frit import linalg
from harness import noise, one_node, peer, save


@pytest.fixture
def on(device):
    return lambda array: frit.tensor(array, device=device)


def assert_near(tensor, expected, error=1e-5):
    assert_allclose(tensor.numpy(), np.asarray(expected), error, error, strict=True)


def test_activations_and_logsumexp(on):
    x = noise(5, 7) * np.float32(60)
    assert_near(frit.silu(on(x)), x * scipy.special.expit(x))
    assert_near(frit.rsqrt(on(abs(x))), abs(x) ** np.float32(-0.5))
    x[0], x[1, 0] = -np.inf, np.inf
    for axis in 0, 1, None:
        assert_near(frit.logsumexp(on(x), axis), scipy.special.logsumexp(x, axis))
    assert frit.logsumexp(on(x[:0]), 0, keepdims=True).tolist() == [[-np.inf] * 7]


@pytest.mark.parametrize(("dtype", "lowest", "highest"), [("f4", -149, 127), ("f8", -1074, 1023)])
def test_logarithms_are_exact_at_the_powers_of_their_base(dtype, lowest, highest):
    twos, tens = np.arange(lowest, highest + 1), np.arange(11 if dtype == "f4" else 23)
    for device in "reference", "cpu":
        assert_array_equal(frit.log2(frit.tensor(np.ldexp(1.0, twos), dtype, device)).numpy(), twos)
        assert_array_equal(frit.log10(frit.tensor(10.0**tens, dtype, device)).numpy(), tens)


def test_every_f16_has_its_neighbours_and_its_sign():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    own = frit.tensor(x, device="cpu")
    assert_array_equal(frit.signbit(own).numpy(), np.signbit(x))
    for towards in np.inf, -np.inf, 0.0:
        with np.errstate(all="ignore"):
            expected = np.nextafter(x, np.float16(towards))
        assert_array_equal(frit.nextafter(own, towards).numpy(), expected, strict=True)
    assert frit.finfo(frit.f16).max == np.finfo("f2").max


def test_one_hot(on):
    labels = np.array([[2, 0], [1, 2]], np.uint8)
    assert_near(frit.one_hot(on(labels), 4), np.eye(4, dtype="f4")[labels])
    assert_near(frit.one_hot(on(1), 2, frit.boolean), [False, True])
    for label in 3, -1:
        with pytest.raises(frit.IndexError, match=f"one_hot: label {label} is out of range"):
            frit.one_hot(on([0, label]), 3).tolist()


@pytest.mark.parametrize(
    ("mode", "align_corners", "positions"),
    [
        ("nearest", False, "asymmetric"),
        ("linear", False, "half_pixel"),
        ("linear", True, "align_corners"),
        ("cubic", False, "half_pixel"),
        ("cubic", True, "align_corners"),
    ],
)
def test_interpolate_agrees_with_onnx_runtime(mode, align_corners, positions, on, tmp_path):
    x = noise(2, 3, 6, 7)
    for size in (12, 14), (4, 16), (6, 2):
        inputs = {"x": x, "roi": None, "scales": None, "sizes": np.array([2, 3, *size])}
        attributes = {"coordinate_transformation_mode": positions, "nearest_mode": "floor"}
        model = one_node("Resize", inputs, mode=mode, **attributes)
        given = {name: array for name, array in inputs.items() if array is not None}
        expected = peer(save(model, tmp_path), given)["out0"]
        assert_near(frit.interpolate(on(x), size, mode=mode, align_corners=align_corners), expected)


@pytest.mark.full
def test_interpolate_and_scatter_add_agree_with_pytorch():
    import torch

    random = np.random.default_rng(0)
    names = {"linear": ["linear", "bilinear", "trilinear"], "nearest": ["nearest"] * 3}
    for trial in range(200):
        axes = 1 + trial % 3
        mode = random.choice(["linear", "nearest", "cubic"][: 3 if axes == 2 else 2])
        x = random.normal(size=(1, 2, *random.integers(1, 8, axes)))
        size, corners = random.integers(1, 12, axes).tolist(), mode != "nearest" and trial % 2 == 0
        expected = torch.nn.functional.interpolate(
            torch.tensor(x),
            size,
            mode="bicubic" if mode == "cubic" else names[mode][axes - 1],
            align_corners=corners or None,
        )
        own = frit.tensor(x, device="reference")
        assert_near(frit.interpolate(own, size, mode=mode, align_corners=corners), expected, 1e-12)
        at = random.integers(x.shape[-1], size=random.integers(1, np.array(x.shape) + 1))
        expected = torch.tensor(x).scatter_add(-1, torch.tensor(at), torch.tensor(x))
        assert_near(frit.scatter_add(own, at, own, -1), expected, 1e-12)


def test_scatter_add_counts_repeats_and_broadcasts_no_index(on):
    x, at, values = noise(3, 5), np.array([[4, 0, 4, -1]]), noise(2, 6)
    expected = x.copy()
    np.add.at(expected[0], at[0], values[0, :4])
    assert_near(frit.scatter_add(on(x), on(at), on(values), 1), expected)
    with pytest.raises(frit.IndexError, match="scatter_add: index 5"):
        frit.scatter_add(on(x), on(at + 1), 1.0, 1).tolist()


@pytest.mark.parametrize("combine", ["add", "multiply", "minimum", "maximum"])
def test_scatter_combines_as_a_ufuncs_at_does(combine, on):
    x = noise(4, 5, 3)
    keys = np.s_[[0, 3, 0], 1:4], np.s_[[[1], [1]], ::-2, [2, 0, 2]], np.s_[..., 1], x[..., 0] > 0
    for key in keys:
        expected, values = x.copy(), noise(*x[key].shape)
        getattr(np, combine).at(expected, key, values)
        assert_near(frit.scatter(on(x), key, values, combine), expected)


@pytest.mark.parametrize("form", [frit.tensor, np.array])
def test_gather_and_scatter_can_fill(form):
    x, rows = frit.arange(1, 7).reshape(2, 3), form([0, 2, -1])
    assert frit.gather(x, (rows, [1, 1, 2]), mode="fill").tolist() == [2, 0, 6]
    assert frit.gather(x, (rows, 0), mode="fill").tolist() == [1, 0, 4]
    assert frit.scatter(x, (rows, [1, 1, 2]), 0, mode="fill").tolist() == [[1, 0, 3], [4, 5, 0]]
    with pytest.raises(frit.IndexError, match="index 2 is out of range for axis 0 of size 2"):
        frit.scatter(x, (rows, [1, 1, 2]), 0).tolist()


def test_indexing_a_captured_tensor_leaves_its_jit_function_traced(capsys):
    x = frit.ones((40, 3))
    total = frit.jit(lambda: print("traced") or x.sum())
    for _ in range(2):
        assert (total().item(), x[1:, 0].size, x[[0]].size, x[x > 0].size) == (120, 39, 3, 120)
    assert capsys.readouterr().out == "traced\n"


@pytest.mark.parametrize(
    ("length", "n"), [(1, None), (8, None), (9, 5), (9, 16), (263, None), (1000, None)]
)
def test_rfft(length, n):
    for dtype, error in ("f4", 1e-5), ("f8", 1e-11):
        x = noise(2, length, 3).astype(dtype)
        expected = np.fft.rfft(x.astype("f8"), n, 1)
        pairs = np.stack([expected.real, expected.imag], -1).astype(dtype)
        assert_near(frit.rfft(frit.tensor(x, device="cpu"), n, 1), pairs, error)


@pytest.mark.parametrize(
    "options", [{}, {"equal_nan": True}, {"rtol": 0.5}, {"rtol": 0, "atol": 0}]
)
def test_isclose_and_allclose(options):
    floats = np.array([0, 1e-9, 1, 1 + 5e-6, 1.8, -1, np.inf, -np.inf, np.nan, 3e38, -3e38], "f4")
    for x in floats, np.array([0, 1, 255], "u1"), np.array([2**30, 2**30 + 1, -(2**31)], "i4"):
        with np.errstate(all="ignore"):
            expected = np.isclose(x[:, None], x, **options)
        assert_near(frit.isclose(frit.tensor(x)[:, None], x, **options), expected)
        assert frit.allclose(x, x, **options) is np.allclose(x, x, **options)
    assert frit.allclose(frit.ones(3), 1) and not frit.allclose(2.0, frit.ones(3))


def test_isin_inverts_and_takes_floats(on):
    x, candidates = np.array([[0, 1.5], [np.nan, -3]], "f4"), np.array([np.nan, -0.0, 7, -3], "f4")
    for invert in False, True:
        assert_near(
            frit.isin(on(x), on(candidates), invert=invert), np.isin(x, candidates) ^ invert
        )


def test_norm_is_numpys():
    x = noise(3, 4, 5)
    own = frit.tensor(x, device="reference")
    cases = [
        (None, None),
        (None, 1),
        (3, -1),
        (np.inf, 0),
        (None, (0, 2)),
        (1, (2, 0)),
        (2, (1, 2)),
    ]
    for order, axis in [*cases, ("nuc", (2, 1)), (-np.inf, (0, 1))]:
        for keep in False, True:
            assert_near(linalg.norm(own, order, axis, keep), np.linalg.norm(x, order, axis, keep))
    assert_near(linalg.norm(own[0], 2), np.linalg.norm(x[0], 2))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_factorisations_are_backward_stable_on_hard_matrices(dtype):
    size, random = 96, np.random.default_rng(1)
    epsilon = size * np.finfo(dtype).eps
    left, right = (np.linalg.qr(random.normal(size=(size, size))).Q for _ in range(2))
    values = np.geomspace(1, 1e-5 if dtype == "f4" else 1e-13, size)
    a, b = (left * values @ right).astype(dtype), random.normal(size=(size, 3)).astype(dtype)
    own = frit.tensor(a, device="cpu")
    x = linalg.solve(own, b).numpy()
    assert np.linalg.norm(a.astype("f8") @ x - b) < epsilon * np.linalg.norm(x)
    q, r = (part.numpy().astype("f8") for part in linalg.qr(own))
    assert abs(q @ r - a).max() < epsilon and abs(q.T @ q - np.eye(size)).max() < epsilon
    assert abs(linalg.svdvals(own).numpy() - values).max() < epsilon
    definite = (left * values @ left.T).astype(dtype)
    lower = linalg.cholesky(frit.tensor(definite, device="cpu")).numpy().astype("f8")
    assert abs(lower @ lower.T - definite).max() < epsilon


def test_factorisations_take_zeros_extremes_and_other_dtypes(on):
    flat = np.array([[0, 1, 2], [0, 2, 4], [0, 0, 0]], "f4")
    for x in (
        flat,
        flat.T,
        np.eye(3, dtype="f4"),
        np.triu(noise(3, 3)),
        flat * 0,
        np.ones((3, 3), "f4"),
    ):
        assert_near(linalg.det(on(x)), np.linalg.det(x))
        assert_near(linalg.svdvals(on(x)), np.linalg.svdvals(x))
        q, r = linalg.qr(on(x))
        assert_near(q @ r, x)
        assert_near(q.T @ q, np.eye(3, dtype="f4"))
    assert_near(linalg.qr(on(np.triu(flat + 1))).R, np.linalg.qr(np.triu(flat + 1)).R)
    for scale in np.float32(1e30), np.float32(1e-30):
        x = noise(4, 3)
        assert_near(linalg.qr(on(x * scale)).R / scale, np.linalg.qr(x).R)
        assert_near(linalg.svdvals(on(x * scale)) / scale, np.linalg.svdvals(x))
    assert_near(linalg.inv(on([[0, 2], [4, 0]])), np.array([[0, 0.25], [0.5, 0]], "f4"))
    assert_near(linalg.det(on(np.array([[1, 2], [3, 4]], "f2"))), np.float16(-2))
    assert np.isnan(linalg.solve(on([[np.nan, 1], [1, 1]]), on([1.0, 1])).numpy()).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [(linalg.inv, "inv: the matrix is singular$"), (linalg.cholesky, "not positive definite$")],
)
def test_a_matrix_with_no_factors_is_refused_in_jit_and_in_plans_too(function, message, on, device):
    good, bad = on([[[4.0, 0], [0, 4]]] * 2), on([[[4.0, 0], [0, 4]], [[1, 1], [1, 1]]])
    compiled = frit.jit(function)
    expected = compiled(good).tolist()
    plan = frit.load(compiled.to_bytes(), device)
    for route in function, compiled, lambda x: plan(x)["output0"]:
        with pytest.raises(frit.InputError, match=message):
            route(bad).tolist()
        assert route(good).tolist() == expected


DIFFERENTIATED = {
    "asinh": lambda x: frit.asinh(frit.concat([x, x * 1e200, x - SQUARE])),
    "inverse hyperbolic": lambda x: frit.acosh(2 + x * x) + frit.atanh(x / 9),
    "logarithms": lambda x: frit.log2(x * x) + frit.log10(abs(x) * 99),
    "roots": lambda x: frit.rsqrt(x * x + 1) + frit.hypot(x, x.T) + frit.silu(x),
    "logaddexp": lambda x: frit.logaddexp(x, x.T) + frit.logaddexp(x - SQUARE, 0),
    "copysign": lambda x: frit.copysign(x, -x.T) + frit.reciprocal(x) + frit.square(x),
    "reductions": lambda x: frit.logsumexp(x, 0) + x.std(1, correction=1) + frit.diff(x).sum(1),
    "mask": lambda x: x[x > 0],
    "gather": lambda x: x[[0, 0, 2], [1, 1, 3]],
    "scatter": lambda x: frit.scatter(frit.scatter(x, np.s_[::2, 1], x[0, :2]), [1, 1], x[2:]),
    "block": lambda x: frit.scatter(x, np.s_[1:, :3], x[:3, 1:] ** 2),
    "interpolate": lambda x: frit.interpolate(x[None, None], (7, 3), mode="cubic"),
    "rfft": frit.rfft,
    "solve": lambda x: linalg.solve(x, x.T[:, :2] ** 2),
    "inv": linalg.inv,
    "det": lambda x: linalg.det(x) + linalg.slogdet(x).logabsdet,
    "cholesky": lambda x: linalg.cholesky(x @ x.T + frit.eye(4)),
    "qr": lambda x: frit.concat(
        [*linalg.qr(x[:, :3]), *linalg.qr(x), *linalg.qr(x[:2])], axis=None
    ),
    "norms": lambda x: linalg.norm(x, 3, 0) + linalg.norm(x) + linalg.svdvals(x),
}
SQUARE = np.random.default_rng(2).normal(size=(4, 4))


@pytest.mark.parametrize("function", DIFFERENTIATED.values(), ids=DIFFERENTIATED)
def test_a_gradient_agrees_with_finite_differences(function, monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "cpu")

    def loss(x):
        y = function(x).flatten()
        return (y * frit.cos(frit.arange(y.size))).sum()

    x, compiled = frit.tensor(SQUARE), frit.jit(loss)
    steps = np.eye(16).reshape(16, 4, 4) * 1e-6
    slopes = [(compiled(SQUARE + step) - compiled(SQUARE - step)).item() / 2e-6 for step in steps]
    assert_near(frit.grad(lambda: loss(x), x), np.reshape(slopes, (4, 4)), 1e-6)


def test_a_numpy_argument_joins_the_device_of_a_functions_tensors(monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "cpu")
    device = frit.Device("cpu", 1)
    weights = frit.ones((3, 2), device=device)
    for function in frit.jit(lambda x: x @ weights), frit.jit(lambda x, w=weights: x @ w):
        for _ in range(2):
            y = function(np.ones((1, 3), np.float32))
            assert (y.tolist(), y.device) == ([[3, 3]], device)
    layer, out = frit.nn.Linear(frit.nn.Parameters(seed=0, device=device), 3, 2), np.zeros(2, "f4")
    frit.jit(lambda x, y: y.assign(layer(x.to(device) + frit.zeros(3))))(np.ones(3, "f4"), out)
    assert_near(layer(frit.ones(3, device=device)), out)
    for other in frit.ones(3, device="reference"), frit.ones(3, device=frit.Device("cpu", 3)):
        with pytest.raises(frit.InputError, match="different devices"):
            frit.jit(lambda x, other=other: (x + other) @ weights)(np.ones(3, np.float32))
    given = frit.jit(lambda x, w: x @ w)
    assert given(np.ones((1, 3), np.float32), weights).tolist() == [[3, 3]]


BAD = [
    ("frit.interpolate(x[None], 4, scale_factor=2)", "either"),
    ("frit.interpolate(x[None], scale_factor=0.5)", "not whole"),
    ("frit.interpolate(x[None], (2, 2))", "a size for each axis"),
    ("frit.interpolate(x[None], 0)", "empty"),
    ("frit.interpolate(x[None], 4, align_corners=True)", "not for nearest"),
    ("frit.interpolate(x[None], 4, mode='area')", "nearest, linear, cubic"),
    ("frit.one_hot(x, 3)", "integer"),
    ("frit.one_hot([0], -1)", "negative"),
    ("frit.rfft(x, 0)", "length 0"),
    ("frit.rfft(x, 2**40)", "length"),
    ("frit.repeat(x, [1, -1], 0)", "negative"),
    ("frit.jit(lambda n: frit.repeat(x, n, 0))(x[:, 0].astype('i8') * 0 - 1)", "negative"),
    ("frit.repeat(x, [2**62, 2**62], 0)", "2\\^48"),
    ("frit.repeat(x, [0.5, 1], 0)", "integers"),
    ("frit.searchsorted(x, 1)", "rank 1"),
    ("frit.scatter_add(x, [[0, 0]], x[:1, :0], 1)", "broadcast"),
    ("frit.var(x, ddof=1, correction=1)", "only one"),
    ("frit.arange(0, np.inf)", "cannot count"),
    ("frit.arange(-(2**63) + 1, 2**63 - 1)", "2\\^48"),
    ("frit.linspace(0, 300, 2, dtype='u8')", "u8 cannot hold 300"),
    ("frit.linalg.norm(x[0], 'fro')", "none of the order"),
    ("frit.linalg.qr(x[0])", "matrices"),
    ("x[2**70]", "out of range"),
    ("x[np.array([2**64 - 1], 'uint64')]", "out of range"),
    ("x[x]", "integers or bools"),
]


@pytest.mark.parametrize(("source", "message"), BAD, ids=[case[0] for case in BAD])
def test_bad_input_gets_a_clear_error(source, message):
    with pytest.raises(frit.InputError, match=message):
        eval(source, {"frit": frit, "np": np, "x": frit.tensor(noise(2, 3), device="reference")})
