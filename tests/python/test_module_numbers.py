"""Outside jit a number is an argument of the kernel, so another value compiles nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from harness import noise

DTYPES = [dtype for dtype in frit.DType if dtype is not frit.boolean]


@pytest.fixture
def compiled(monkeypatch, capfd):
    """Gives a tensor's elements, and how many programs were compiled to make it."""

    def run(function, *arguments):
        capfd.readouterr()
        with monkeypatch.context() as patch:
            patch.setenv("FRIT_DEBUG", "3")
            result = function(*arguments).numpy()
        return result, capfd.readouterr().err.count("=== after import")

    return run


def assigned(x, key, value):
    copy = (x + 0).copy()
    copy[key] = value
    return copy


def decayed(x, i):
    for step in range(100):
        x = x * 0.99 + i / 7 + (step % 3) / 11
    return x


CASES = {
    "scale": lambda x, i: x - x * (0.1 * i),
    "add": lambda x, i: x + i,
    "divide": lambda x, i: (i + 1) / (x * x + 1) + x / (i + 1),
    "where": lambda x, i: frit.where(x > i / 9, x, 0.5 * i),
    "where of two numbers": lambda x, i: frit.where(x > 0, i, -0.5 * i),
    "clip": lambda x, i: x.clip(-i / 9, i / 7),
    "full": lambda x, i: frit.full((2, 3), i, device=x.device).astype(frit.f32),
    "NumPy scalar": lambda x, i: x * np.float32(i),
    "power": lambda x, i: abs(x) ** (0.3 + i / 8) + (i + 1.5) ** x,
    "integers": lambda x, i: ((x * 99).astype(frit.i32) << i) // (i + 2) % (i + 5),
    "arange": lambda x, i: frit.arange(i + 1, i + 6, device=x.device),
    "row": lambda x, i: x[i],
    "element": lambda x, i: x[i, 1 + i % 4],
    "row of a lazy tensor": lambda x, i: (x * 2)[i + 1],
    "rows": lambda x, i: x[i + 1 : i + 4],
    "take": lambda x, i: frit.take(x, frit.full((), i, device=x.device), 0),
    "assign a row": lambda x, i: assigned(x, i, i),
    "assign an element": lambda x, i: assigned(x, (i + 1, 1 + i % 4), i / 3),
    "assign under a mask": lambda x, i: assigned(x, x > 0, i),
    "before a product": lambda x, i: (x - i * 0.1) @ x.T,
    "gradient": lambda x, i: frit.grad(lambda: (frit.tanh(x * (i / 9)) * i).sum(), [x])[0],
    "more numbers than a kernel takes": lambda x, i: decayed(x, i + 0.5),
}


@pytest.mark.parametrize("name", CASES)
def test_another_value_compiles_nothing(name, device, compiled):
    array = noise(40, 5)
    x, interpreted = frit.tensor(array, device=device), frit.tensor(array, device="reference")
    CASES[name](x, 3).numpy()
    for i in 0, 1, 2, 7:
        result, programs = compiled(CASES[name], x, i)
        expected = CASES[name](interpreted, i).numpy()
        assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)
        assert programs == 0


def test_another_form_does_compile(compiled):
    x = frit.tensor(noise(3, 41), device="cpu")
    assert compiled(lambda: frit.erf(x) * 3 - 2)[1] == 1


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_number_keeps_every_bit(dtype, device):
    if dtype.kind == "f":
        numbers = [0.1, -0.0, 1e-7, -65504.0, float("nan"), float("-inf")]
    else:
        limits = np.iinfo(dtype.dtype)
        numbers = [limits.min, limits.max, limits.max // 2 + 1, 1]
    for number in numbers:
        results = [
            frit.where(frit.tensor([True, False], device=home), number, frit.ones(2, dtype, home))
            for home in (device, "reference")
        ]
        # A number beside an 8-bit float makes it f32.
        assert results[0].dtype is (frit.f32 if dtype in (frit.f8_e4m3, frit.f8_e5m2) else dtype)
        assert_array_equal(results[0].numpy(), results[1].numpy())
        assert np.signbit(results[0].numpy()[0]) == np.signbit(float(number))


def test_what_rests_on_a_literal_keeps_its_meaning(device):
    array = np.array([-np.inf, -3, -0.0, 0.1, 7], np.float32)
    x = frit.tensor(array, device=device)
    assert_array_equal((x**2).numpy(), array * array)
    assert np.isnan((x**0.5).numpy()[0])  # a square root, as in NumPy
    assert (frit.tensor([-1.0], device=device) ** (2**24 + 1)).item() == -1
    assert (frit.tensor([100], frit.i8, device) / 1000).item() == pytest.approx(0.1)
    # At a tie, a number takes all of the gradient.
    assert frit.grad(lambda: frit.maximum(x, 7).sum(), [x])[0].tolist()[-1] == 0
    with pytest.raises(frit.InputError, match="add: 300 does not fit in u8"):
        frit.ones(2, frit.u8, device) + 300
    with pytest.raises(IndexError):
        frit.take(x, frit.full((), 5, device=device))
    assert frit.take(x, frit.full((), -1, device=device)).item() == 7
    assert frit.take(x, frit.full((), 2**40, device=device), mode="fill").item() == 0


def test_what_rests_on_a_literal_keeps_its_code(monkeypatch, capfd):
    def passes_of(tensor):
        with monkeypatch.context() as patch:
            patch.setenv("FRIT_DEBUG", "3")
            tensor.numpy()
        return capfd.readouterr().err

    many = frit.tensor(np.arange(5003), device="cpu")
    assert "#" not in passes_of(many // 7).split("=== after simplify")[0]
    assert "#" in passes_of(many * 7).split("=== after simplify")[0]
    q = frit.tensor(noise(2, 37, 16), device="cpu")
    causal = frit.arange(37, device="cpu")[:, None] + 1 > frit.arange(37, device="cpu")
    shown = passes_of(frit.softmax(frit.where(causal, q @ q.mT * 0.375, -np.inf), -1) @ q)
    assert "function attention" in shown and "0.375" in shown


def test_a_result_does_not_depend_on_earlier_calls(device):
    x = frit.tensor(noise(43), device=device)
    first = (x * 1.0 + x * 0.3).numpy()
    for gain in 0.3, 2.0, 0.0:
        (x * gain + x * 0.3).numpy()
    assert_array_equal((x * 1.0 + x * 0.3).numpy(), first)
