"""Every function of the array API standard against array-api-strict, and two of its clients.

The long lists run on `reference`, which compiles nothing. FRIT_TEST_SEEDS=1..500 tries others.
"""

import inspect
import operator
import os
import subprocess
import sys
import warnings
import zlib

import array_api_strict as strict
import numpy as np
import pytest

import frit
from standard_calls import ALL, CALLS, Draw

FIRST, LAST = map(int, os.environ.get("FRIT_TEST_SEEDS", "1..40").split(".."))
STRICT_ARRAY = type(strict.asarray(0))
NOT_OF_THE_STANDARD = {
    "Device", "ArrayAPIStrictFlags", "get_array_api_strict_flags", "reset_array_api_strict_flags",
    "set_array_api_strict_flags", "__version__",
}  # fmt: skip
OF_COMPLEX_NUMBERS = {"complex64", "complex128", "fft"}
# Their results are sums, whose rounding goes with the size of the terms and their number.
SUMS = """arange cumulative_prod cumulative_sum diff linalg. matmul mean prod std sum tensordot var
    vecdot""".split()  # noqa: SIM905
# The standard does not say which of two zeros these give. array-api-strict's `sort` is not stable
# when it descends, but its `argsort` is.
ANY_ZERO = "clip", "max", "min", "sort", "unique_"


def function_of(library, name):
    return operator.attrgetter(name)(library)


def converted(value, library, device):
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return [converted(item, library, device) for item in value]
    if isinstance(value, tuple):
        return tuple(converted(item, library, device) for item in value)
    if isinstance(value, np.dtype):
        return getattr(library, value.name)
    if isinstance(value, np.ndarray | np.generic):
        return library.asarray(np.array(value), device=device)
    return value


def plain(result):
    """A result of either library in NumPy's terms."""
    if isinstance(result, frit.Tensor):
        return result.numpy()
    if isinstance(result, STRICT_ARRAY):
        return np.from_dlpack(result)
    if isinstance(result, frit.DType):
        return result.dtype
    if isinstance(result, type(strict.int8)):
        return np.from_dlpack(strict.zeros(1, dtype=result)).dtype
    if fields := getattr(result, "_fields", None) or getattr(result, "__dataclass_fields__", None):
        return {field: plain(getattr(result, field)) for field in fields}
    return tuple(map(plain, result)) if isinstance(result, tuple) else result


def outcome(function, library, args, kwargs, device=None):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            options = {key: converted(item, library, device) for key, item in kwargs.items()}
            return plain(function(*converted(args, library, device), **options))
        except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError) as error:
            return error


def assert_same(name, actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = tuple(actual.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for own, other in zip(actual, expected, strict=True):
            assert_same(name, own, other)
    elif not isinstance(expected, np.ndarray):
        assert actual == expected
    elif name.startswith("empty"):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    elif expected.dtype.kind != "f" or name == "nextafter":
        np.testing.assert_array_equal(actual, expected, strict=True)
    elif name.startswith(tuple(SUMS)):
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        error = 64 * float(np.finfo(expected.dtype).eps)
        np.testing.assert_allclose(actual, expected, error, error * scale, strict=True)
    else:
        info = np.finfo(expected.dtype)
        # logaddexp adds a term of up to log(2), which may cancel the other.
        last_place = float(info.eps if name == "logaddexp" else info.smallest_subnormal)
        np.testing.assert_allclose(actual, expected, 8 * float(info.eps), last_place, strict=True)
        if not name.startswith(ANY_ZERO):
            assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def compare(name, own, other, call, device):
    """Whether the call gave a result. If the standard refuses it, frit must too."""
    expected = outcome(other, strict, *call)
    actual = outcome(own, frit, *call, device)
    try:
        if isinstance(expected, Exception):
            assert isinstance(actual, Exception), f"it must be refused: {expected!r}"
            if type(expected) in (ValueError, IndexError, np.linalg.LinAlgError):
                assert isinstance(actual, frit.InputError)
            return False
        if name == "unique_values":  # whose order is open
            expected = np.sort(expected)
        assert_same(name, actual, expected)
    except AssertionError as error:
        raise AssertionError(f"{name}{call} gave {actual!r}") from error
    return True


def draw_for(name, seed):
    return Draw([zlib.crc32(name.encode()), seed])


def check_function(name, seeds, device):
    own, other = function_of(frit, name), function_of(strict, name)
    return [compare(name, own, other, CALLS[name](draw_for(name, seed)), device) for seed in seeds]


def test_frit_has_every_name_and_each_function_has_calls():
    names = set(strict.__all__) - NOT_OF_THE_STANDARD - OF_COMPLEX_NUMBERS
    assert {name for name in names if not hasattr(frit, name)} == set()
    functions = {name for name in names if inspect.isfunction(getattr(strict, name))}
    # The standard's `imag` takes only complex numbers.
    assert functions - set(CALLS) == {"__array_namespace_info__", "imag"}
    assert frit.imag(frit.ones(2)).tolist() == [0, 0]
    for name in "e", "inf", "nan", "pi", "newaxis", "__array_api_version__":
        assert repr(getattr(frit, name)) == repr(getattr(strict, name))


@pytest.mark.parametrize("name", CALLS)
def test_a_function_takes_the_standards_keywords(name):
    own, other = (inspect.signature(function_of(each, name)).parameters for each in (frit, strict))
    for parameter in other.values():
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            assert parameter.name in own or name == "asarray" and parameter.name == "obj"


@pytest.mark.parametrize("name", CALLS)
def test_a_function_gives_the_standards_values_types_shapes_and_errors(name, monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "reference")
    results = check_function(name, range(FIRST, LAST + 1), "reference")
    assert sum(results) > len(results) / 8


def test_compiled_functions_give_them_too(device, monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", device)
    for name in CALLS:
        # DLPack has no name for the memory of some devices.
        home = "cpu" if name == "from_dlpack" and device != "cuda" else device
        check_function(name, range(FIRST, FIRST + (10 if device == "cpu" else 1)), home)


OPERATORS = {
    "abs": "abs", "add": "add", "and_": "bitwise_and", "eq": "equal", "floordiv": "floor_divide",
    "ge": "greater_equal", "gt": "greater", "invert": "bitwise_invert", "le": "less_equal",
    "lshift": "bitwise_left_shift", "lt": "less", "matmul": "matmul", "mod": "remainder",
    "mul": "multiply", "ne": "not_equal", "neg": "negative", "or_": "bitwise_or", "pos": "positive",
    "pow": "pow", "rshift": "bitwise_right_shift", "sub": "subtract", "truediv": "divide",
    "xor": "bitwise_xor",
}  # fmt: skip


@pytest.mark.parametrize("symbol", OPERATORS)
def test_an_operator_gives_them_too(symbol):
    name, apply = OPERATORS[symbol], getattr(operator, symbol)
    calls = [CALLS[name](draw_for(symbol, seed)) for seed in range(FIRST, LAST + 1)]
    assert sum(compare(name, apply, apply, call, "reference") for call in calls) > len(calls) / 8


def test_a_tensor_has_the_standards_members():
    # Python has a name for the buffer protocol only from 3.12 on.
    own = {"__buffer__", "__dict__"}
    members = {name for name in dir(STRICT_ARRAY) if name[0] != "_" or name.startswith("__")}
    assert members - set(dir(frit.Tensor)) - own == set()
    x = frit.asarray([[1.5]], device="reference")
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is frit
    with pytest.raises(ValueError, match="2020.10"):
        x.__array_namespace__(api_version="2020.10")
    assert x.to_device("cpu").device == "cpu" and complex(x[0, 0]) == 1.5
    assert frit.astype(x, x.dtype, copy=False) is x is not frit.astype(x, x.dtype)
    assert frit.astype(x, frit.i8, device="cpu").device == frit.ones_like(x, device="cpu").device
    copied = frit.reshape(x, (1,), copy=True)
    copied[0] = 2
    assert (copied.item(), x.item()) == (2, 1.5)


def test_the_namespace_describes_itself():
    own, other = frit.__array_namespace_info__(), strict.__array_namespace_info__()
    assert own.capabilities() == other.capabilities() | {"max dimensions": 16}
    for kind in None, "integral", "real floating", ("bool", "unsigned integer"):
        expected = {name: plain(dtype) for name, dtype in other.dtypes(kind=kind).items()}
        assert own.dtypes(kind=kind) == {name: expected[name] for name in expected if name in ALL}
    defaults = own.default_dtypes()
    assert defaults.keys() == other.default_dtypes().keys()
    assert frit.asarray(0.5).dtype is frit.linspace(0, 1, 2, dtype=None).dtype
    assert frit.asarray(0.5).dtype is defaults["real floating"] is frit.eye(1, dtype=None).dtype
    assert frit.asarray(1).dtype is defaults["integral"]
    assert frit.argmax(frit.ones(1)).dtype is defaults["indexing"]
    assert frit.ones(1).device == own.default_device() and own.default_device() in own.devices()


@pytest.mark.parametrize("library", ["scipy", "sklearn"])
def test_a_library_runs_its_routines_on_tensors(library):
    # SciPy reads the variable as it is imported.
    settings = {"SCIPY_ARRAY_API": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    program = os.path.join(os.path.dirname(__file__), "../programs/array_api_clients.py")
    subprocess.run([sys.executable, program, library], env=os.environ | settings, check=True)
