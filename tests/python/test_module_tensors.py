"""The Python module's tensors and operations against NumPy.

Long lists run on `reference`, which compiles nothing: the C++ tests compare the devices with it.
"""

import ast
import copy
import operator
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from harness import ROOT, noise

NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"


def interpreted(array):
    return frit.tensor(array, device="reference")


def assert_same(tensor, expected, rtol=0.0):
    expected = np.asarray(expected)
    assert_allclose(tensor.numpy(), expected, rtol=rtol, atol=rtol, strict=True)


@pytest.mark.parametrize("name", NUMPY_TYPES.split())
def test_each_dtype_goes_there_and_back(name):
    array = (np.arange(24).reshape(2, 3, 4) % 5).astype(name).transpose(2, 0, 1)[::-1]
    tensor = frit.tensor(array)
    assert tensor.dtype == name and tensor.dtype == array.dtype and array.dtype == tensor.dtype
    assert tensor.dtype != np.complex64 and tensor.dtype.itemsize == array.itemsize
    assert (tensor.shape, tensor.ndim, tensor.size, len(tensor)) == ((4, 2, 3), 3, 24, 4)
    assert_same(tensor, array)
    assert_same(pickle.loads(pickle.dumps(tensor)), array)
    assert_same(frit.tensor(array.astype(array.dtype.newbyteorder())), array)


def test_pickles_name_no_private_module():
    x = interpreted([1.0])
    for value in x, frit.topk(x, 1), frit.Launch(1, 1), frit.Port("x", frit.f32, (), False, False):
        assert b"frit._" not in pickle.dumps(value)


def test_bf16():
    array = np.array([1.5, -300.0, 1e30], ml_dtypes.bfloat16)
    for tensor in frit.tensor(array), interpreted([1.5, -300.0, 1e30]).astype("bfloat16"):
        assert tensor.dtype is frit.bf16
        assert_array_equal(np.asarray(tensor), array.astype(np.float32), strict=True)
    assert pickle.loads(pickle.dumps(frit.tensor(array))).dtype is frit.bf16


def test_python_values_get_the_documented_types():
    for value, dtype in [(1.0, "f32"), ([1, 2.5], "f32"), ([], "f32"), ([[1]], "i64"),
                         (True, "boolean"), (np.float64(1), "f64"), (range(3), "i64")]:  # fmt: skip
        assert frit.tensor(value).dtype is frit.DType[dtype]
    assert frit.tensor(0.1, frit.f64).item() == 0.1
    assert frit.tensor([2**64 - 1], frit.u64).tolist() == [2**64 - 1]
    half = interpreted(np.ones(2, np.float16))
    assert [(half * 2.5).dtype, (half * np.float32(2)).dtype] == [frit.f16, frit.f32]
    assert_same(frit.tensor([half, half]), np.ones((2, 2), np.float16))


@pytest.mark.parametrize(
    "source",
    [
        "x * [0.1]",
        "[0.1] - x",
        "x @ [0.1]",
        "m.stack([x[0], 0.1])",
        "m.where(x < 0, x, [0.1])",
        "m.maximum([0.1], -x)",
        "m.concatenate([x.astype('float32'), [0.1], np.ones(1)])",
    ],
)
def test_python_floats_keep_their_digits_beside_f64(source):
    actual = eval(source, {"m": frit, "np": np, "x": interpreted(np.ones(1))})
    assert_same(actual, eval(source, {"m": np, "np": np, "x": np.ones(1)}))


def test_numpy_works_in_place_on_its_own_arrays_and_never_on_a_tensor():
    x, array = interpreted(np.ones(2)), np.ones(2)
    alias = array
    alias += x
    alias *= x + 2
    assert alias is array and array.tolist() == [6, 6]
    assert type(np.exp(x)) is np.ndarray and np.add.reduce(x) == 2
    for write in lambda: np.add(array, 1, out=x), lambda: np.add.at(x, [0], 1):
        with pytest.raises((TypeError, ValueError), match="read-only|cannot write"):
            write()
    assert x.tolist() == [1, 1] and (x == range(2)).tolist() == [False, True]


def test_creation():
    on = {"device": "reference"}
    assert_same(frit.zeros((2, 0), **on), np.zeros((2, 0), np.float32))
    assert_same(frit.ones(3, np.int16, **on), np.ones(3, np.int16))
    assert_same(frit.full((2, 2), 7, **on), np.full((2, 2), 7))
    assert_same(frit.full((2, 2), [1, 2], **on), np.full((2, 2), [1, 2]))
    assert_same(frit.zeros_like(interpreted([[1, 2]])), [[0, 0]])
    for bounds in (5,), (2, 9, 3), (5, -4, -2), (3, 1):
        assert_same(frit.arange(*bounds, **on), np.arange(*bounds))
    assert_same(frit.arange(0, 1, 0.1, **on), np.arange(0, 1, 0.1).astype(np.float32))
    assert_same(frit.linspace(0, 1, 7, **on), np.linspace(0, 1, 7, dtype=np.float32))
    assert_same(frit.eye(2, **on), np.eye(2, dtype=np.float32))
    assert_same(frit.eye(2, 4, 1, bool, **on), np.eye(2, 4, 1, bool))
    draws = frit.random_normal(4000, 1, **on).numpy()
    assert abs(draws.mean()) < 0.05 and abs(draws.std() - 1) < 0.05


FLOAT_OPERATORS = "add sub mul truediv floordiv mod pow lt le gt ge eq ne"


@pytest.mark.parametrize(
    "name", [*FLOAT_OPERATORS.split(), "and_", "or_", "xor", "lshift", "rshift"]
)
def test_operators(name):
    apply = getattr(operator, name)
    dtype = np.float32 if name in FLOAT_OPERATORS.split() else np.int32
    a, b = np.array([[9, 2, 3], [4, 5, 7]], dtype), np.array([2, 2, 5], dtype)
    for left, right in (interpreted(a), interpreted(b)), (interpreted(a), b), (a, interpreted(b)):
        assert_same(apply(left, right), apply(a, b), 1e-6)
    assert_same(apply(interpreted(a), 3), apply(a, 3), 1e-6)
    assert_same(apply(3, interpreted(a)), apply(3, a), 1e-6)
    assert_same(apply(dtype(3), interpreted(a)), apply(dtype(3), a), 1e-6)
    if in_place := getattr(operator, f"i{name.rstrip('_')}", None):
        tensor = interpreted(a)
        earlier = tensor + 0
        assert in_place(tensor, b) is tensor
        assert_same(tensor, apply(a, b), 1e-6)
        assert_same(earlier, a)


UNARY = """abs sign floor ceil round trunc isnan isinf sqrt exp expm1 log log1p sin cos tan
isfinite asin acos atan sinh cosh tanh"""


@pytest.mark.parametrize("name", UNARY.split())
def test_elementwise_functions(name):
    array = np.array([-0.75, 0, 0.5, 2.5, np.inf, np.nan], np.float32)
    with np.errstate(all="ignore"):
        assert_same(getattr(frit, name)(interpreted(array)), getattr(np, name)(array), 1e-6)


SAME_IN_BOTH = """
-x; +x; abs(x); ~(x > 0); x.T; x.mT; x.flatten(); x.reshape(4, -1); x.reshape((-1,))
x.swapaxes(0, 2); x.transpose(); x.transpose(1, 0, 2); x.transpose((2, 0, 1)); x.astype("int32")
x @ x.mT; x.clip(0, 1); m.clip(x, None, 0.5); m.where(x > 0, x, 0); m.minimum(x, 0); m.maximum(0, x)
m.atan2(x, x[0]); m.floor_divide(x, 0.5); m.remainder(x, 0.5); m.pow(x, 2)
m.broadcast_to(x[0], (5, 3, 4)); m.expand_dims(x, (0, -1)); m.squeeze(x[:1, :, :1])
m.squeeze(x[:1, :, :1], -1); m.flip(x); m.flip(x, (0, 2)); m.roll(x, 5); m.roll(x, (1, -2), (1, 2))
m.roll(x, 1, (0, 1)); m.tile(x, 2); m.tile(x, (2, 1, 1, 2)); m.concatenate([x, x[:, :1]], 1)
m.stack([x, x], -1); m.split(x, 2, 2)[1]; m.split(x, [1, 9], 1)[1]; m.pad(x, 1)
m.pad(x, (1, 0), "edge"); m.pad(x, [(0, 0), (2, 1), (1, 3)], "reflect"); m.pad(x, 2, "wrap")
m.pad(x, 1, constant_values=7); m.take(x, [5, -1]); m.take(x, [[1], [0]], 1); m.take(x, 1, 2)
m.take_along_axis(x, m.argsort(x, 1), 1); m.sort(x); m.einsum("abc,adc->bd", x, x)
m.matmul(x, x[0, 0]); x.sum(); x.sum(1); x.sum((0, -1), keepdims=True); x.sum(()); x.prod(0)
x.min(1); x.max(); x.mean(axis=2); x.var(1); x.var((0, 1), ddof=1); x.std(); (x > 1).any(0)
(x > -9).all(); (x > 0).sum(); x.argmin(); x.argmax(1, keepdims=True); x.cumsum(); x.cumsum(1)
x.cumprod(-1); m.full_like(x, 3); m.ones_like(x, "int8"); m.moveaxis(x, 0, -1); m.tril(x)
m.moveaxis(x, (2, 0), (1, 2)); m.repeat(x, 2); m.repeat(x, 3, -2); m.repeat(x, 0, 0); m.triu(x, 1)
m.sort(x, axis=None); m.argsort(x, None); m.diff(x, 2, 1, prepend=x[0, 0, 0])
m.tril(x > 0, -1); m.triu(x.astype("int8"))
"""


@pytest.mark.parametrize("source", SAME_IN_BOTH.strip().replace("\n", "; ").split("; "))
def test_an_expression_means_what_it_does_in_numpy(source):
    array = noise(2, 3, 4)
    actual = eval(source, {"m": frit, "x": interpreted(array)})
    assert_same(actual, eval(source, {"m": np, "x": array}), 1e-5)


def test_operations_that_numpy_names_otherwise():
    array = noise(3, 5)
    x = interpreted(array)
    assert_same(frit.cummax(x, 1), np.maximum.accumulate(array, 1))
    assert_same(frit.cummin(x, 0), np.minimum.accumulate(array, 0))
    assert_same(frit.bitcast(x, frit.u32), array.view(np.uint32))
    assert_same(frit.topk(x, 2).values, np.sort(array)[:, :-3:-1])
    assert_same(frit.topk(x, 2, 0, largest=False).indices, np.argsort(array, 0)[:2])
    assert_same(frit.softmax(x, 0), np.exp(array) / np.exp(array).sum(0), 1e-6)
    added = array.copy()
    added[:, 1] += 4
    assert_same(frit.put_along_axis(x, [[1, 1]], 2.0, 1, "add"), added, 1e-6)


def random_item(random, size, is_plain):
    bound = lambda: None if random.random() < 0.3 else int(random.integers(-size - 2, size + 3))  # noqa: E731
    kind = random.integers(3 if is_plain else 6)
    if kind == 0 and size:
        return int(random.integers(-size, size))
    if kind == 3 and size:
        return random.integers(-size, size, [(2,), (2, 1), (), (1,)][random.integers(4)])
    if kind == 4:
        return np.arange(size) < 2
    return slice(bound(), bound(), [None, None, 2, -1, -3][random.integers(5)])


def random_key(random, shape):
    is_plain = random.random() < 0.5
    items = [random_item(random, size, is_plain) for size in shape]
    start, stop = sorted(random.integers(len(items) + 1, size=2))
    items[start:stop] = [...] if random.random() < 0.4 else items[start:stop]
    if random.random() < 0.3:
        items.insert(random.integers(len(items) + 1), None if random.random() < 0.8 else True)
    return tuple(items[: random.integers(len(items) + 1)] if random.random() < 0.3 else items)


def check_key(array, key, device, traced):
    """Gets and sets with NumPy's index arrays, or in a trace with tensors of them."""
    x = frit.tensor(array, device=device)
    own = key
    if traced:
        is_index = lambda item: isinstance(item, np.ndarray) and item.dtype != bool  # noqa: E731
        own = tuple(frit.tensor(item, device=device) if is_index(item) else item for item in key)
    run = (lambda function: frit.jit(function)()) if traced else (lambda function: function())
    assert_array_equal(run(lambda: x[own]).numpy(), array[key], strict=True, err_msg=str(key))
    expected = array.copy()
    expected[key] = values = -1 - np.arange(array[key].size).reshape(array[key].shape)
    run(lambda: x.__setitem__(own, values))
    assert_array_equal(x.numpy(), expected, strict=True, err_msg=str(key))


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("where", "rounds"), [("reference", 1500), ("cpu", 12)])
def test_random_keys_get_and_set_as_in_numpy(where, rounds, traced):
    random = np.random.default_rng(rounds)
    for _ in range(rounds):
        shape = tuple(
            random.choice(
                [0, 1, 3, 4, 5, 40], random.integers(4), p=[0.03, 0.07, 0.3, 0.2, 0.2, 0.2]
            )
        )
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        key = random_key(random, shape)
        try:
            array[key]
        except IndexError:
            with pytest.raises(IndexError):
                interpreted(array)[key]
        else:
            check_key(array, key, where, traced)


def test_masks():
    array = noise(3, 4, 2)
    x = interpreted(array)
    assert_same(x[x > 0], array[array > 0])
    assert_same(x[x[..., 0] > 0, 1], array[array[..., 0] > 0, 1])
    frit.jit(lambda: x.__setitem__(x < 0, 0))()
    assert_same(x, np.maximum(array, 0))
    positive = frit.jit(lambda: x[x > 0])
    assert_same(positive(), array[array > 0])
    x[0] = 1
    assert positive().size == 8 + (array[1:] > 0).sum()
    with pytest.raises(frit.InputError, match="depends on the values"):
        frit.jit(lambda: len(x[x > 0]))()


def test_an_index_tensor_out_of_range_is_an_error_and_writes_nothing():
    x = interpreted(np.arange(1, 7).reshape(2, 3))
    rows, columns = interpreted([0, 1, -1]), interpreted([2, 3, -1])
    with pytest.raises(IndexError, match="index 3 is out of range for axis 1 of size 3") as raised:
        x[rows, columns].tolist()
    assert isinstance(raised.value, frit.InputError)
    with pytest.raises(IndexError, match="index 2 is out of range for axis 0 of size 2"):
        frit.jit(lambda row: x[[row, row - 1], 0])(np.int32(2)).tolist()
    for key in (rows, columns), (slice(None), columns), (0, columns), columns:
        with pytest.raises(IndexError):
            x[key] = 9
    assert x.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, at: x[at],
        lambda x, at: x[at].sum(),
        lambda x, at: x[at, at],
        lambda x, at: x.reshape(2, 1, 2, 0)[0, :, at],
        lambda x, at: x.__setitem__(at, 1) or x,
    ],
)
def test_an_index_is_checked_though_it_picks_no_elements(use, traced, device):
    x, use = frit.zeros((2, 2, 0), device=device), frit.jit(use) if traced else use
    use(x, frit.tensor([1], device=device)).tolist()
    with pytest.raises(IndexError, match="index 5 is out of range"):
        use(x, frit.tensor([5], device=device)).tolist()


@pytest.mark.parametrize("form", [interpreted, np.array, list])
def test_with_fill_an_index_out_of_range_reads_zero_or_is_dropped(form):
    x, at = interpreted([1, 2, 3]), form([3, -1, -4])
    for pick in frit.take, frit.take_along_axis:
        assert pick(x, at, mode="fill").tolist() == [0, 3, 0]
        with pytest.raises(frit.IndexError):
            pick(x, at).tolist()
    assert frit.put_along_axis(x, at, 9, 0, mode="fill").tolist() == [1, 2, 9]
    with pytest.raises(frit.InputError, match="choose from raise, fill"):
        frit.take(x, at, mode="clip")


def test_assigning_through_a_view_is_refused():
    x = interpreted(np.zeros((2, 2), int))
    for view in x[0], x.T, x.reshape(4)[1:]:
        with pytest.raises(frit.InputError, match=r"x\[i, j\]"):
            view[0] = 1
        with pytest.raises(frit.InputError, match=r"x\[i\] = value"):
            view.assign(1)
    x[0] += 2
    row = x[0].copy()
    row[1] = 5
    fresh = frit.arange(4, device="reference").reshape(2, 2)
    fresh[0] = 7
    assert (x.tolist(), row.tolist(), fresh.tolist()) == (
        [[2, 2], [0, 0]],
        [2, 5],
        [[7, 7], [2, 3]],
    )


def test_python_protocols():
    x = interpreted([[1.5, 2], [3, 4]])
    assert repr(x) == "Tensor([[1.5, 2. ],\n        [3. , 4. ]], dtype=f32, device='reference')"
    assert repr(frit.ones((65536, 65536), device="cpu")).startswith("Tensor(shape=(65536, 65536)")
    assert (f"{x[0, 0]:.2f}", float(x[0, 0]), int(x[1, 1]), bool(x[0, 0])) == ("1.50", 1.5, 4, True)
    assert [row.tolist() for row in x] == x.tolist() and 3 in x and 5 not in x
    assert "abc"[interpreted(1)] == "b" and x != None  # noqa: E711
    assert np.sum(x) == 10.5 and np.allclose(np.exp(x), frit.exp(x))
    with pytest.raises(ValueError, match="read-only"):
        np.copyto(x, 0)
    twin = copy.deepcopy({"x": x})["x"]
    x.assign(0)
    assert twin.tolist() == [[1.5, 2], [3, 4]]


BAD = [
    ("x + x.T", frit.InputError, r"\[2, 3\].*\[3, 2\]"),
    ("x + frit.tensor([1.0], device='cpu')", frit.InputError, "Tensor.to"),
    ("x + 'a'", TypeError, "str"),
    ("x + 2**70", OverflowError, "64 bits"),
    ("x.astype('u8') + 300", ValueError, "300"),
    ("x.astype('i32').__iadd__(0.5)", TypeError, "f32"),
    ("x.astype('i32') ** -1", ValueError, "power -1"),
    ("frit.pad(x.astype('u8'), 1, constant_values=300)", ValueError, "300"),
    ("frit.layer_norm(x, 3)", TypeError, "positional"),
    ("x + np.ma.masked_equal([1, 2, 3], 2)", ValueError, "masked"),
    ("frit.asarray(np.ma.masked_equal([1, 2, 3], 2))", ValueError, "masked"),
    ("setattr(frit.nn.SGD(x), 'lr', 0.1)", AttributeError, "lr"),
    ("setattr(frit.nn.LayerNorm(frit.nn.Parameters(), 3), 'weight', x)", AttributeError, "weight"),
    ("frit.eye(-1)", ValueError, "-1"),
    ("frit.repeat(x, -1)", ValueError, "-1"),
    ("frit.tril(x[0])", ValueError, "matrices"),
    ("x.astype(None)", TypeError, "None"),
    ("frit.attention(x, x, x, mask=[[1, 0], [1, 1]])", ValueError, "bools"),
    ("x.reshape(4, 2)", ValueError, "reshape"),
    ("x.reshape(2.5)", TypeError, "float"),
    ("x.transpose(0, 1)", ValueError, "swapaxes"),
    ("frit.pad(x.astype('i64'), 1, constant_values=2**60 + 1)", ValueError, "exactly"),
    ("frit.load_arrays('\\udcff')", ValueError, "UTF-8"),
    ("x.sum(2)", ValueError, "axis 2"),
    ("x.squeeze(0)", ValueError, "size 1"),
    ("x[2]", IndexError, "index 2"),
    ("x[0, 0, 0]", IndexError, "too many"),
    ("x[[0, 5]]", IndexError, "index 5"),
    ("x[0.5]", IndexError, "float"),
    ("x[..., ...]", IndexError, "ellipsis"),
    ("x[[True]]", IndexError, "mask"),
    ("x[::0]", ValueError, "zero"),
    ("x.__setitem__(0, [1, 2])", ValueError, "broadcast"),
    ("bool(x)", ValueError, "any"),
    ("x.item()", ValueError, "one number"),
    ("len(x[0, 0])", TypeError, "rank 0"),
    ("hash(x)", TypeError, "unhashable"),
    ("frit.Tensor([1])", TypeError, "frit.tensor"),
    ("frit.Tensor.__new__(frit.Tensor).shape", TypeError, "incompatible"),
    ("frit.tensor([1j])", TypeError, "complex"),
    ("frit.tensor(['a'])", TypeError, "no dtype"),
    ("frit.tensor(None)", TypeError, "object"),
    ("frit.tensor([[1], [2, 3]])", ValueError, "inhomogeneous"),
    ("frit.zeros(-1)", ValueError, "-1"),
    ("frit.zeros([1] * 17)", ValueError, "16"),
    ("frit.zeros(3, device='tpu')", frit.InputError, "no device 'tpu'"),
    ("frit.random_bits(3, -1)", ValueError, "seed"),
    ("frit.pad(x, 1, 'mirror')", ValueError, "reflect"),
    ("frit.concatenate([])", ValueError, "at least one|no "),
    ("frit.load_arrays('/no/such.npz')", frit.InputError, "such.npz"),
    ("frit.eval(frit.arange(2**45, device='cpu'))", MemoryError, "bytes"),
]


@pytest.mark.parametrize(("source", "error", "message"), BAD, ids=[case[0] for case in BAD])
def test_bad_input_gets_a_clear_error(source, error, message):
    with pytest.raises(error, match=message):
        eval(source, {"frit": frit, "np": np, "x": interpreted(noise(2, 3))})


def test_arrays_go_to_files_and_back(tmp_path):
    arrays = {"a": noise(2, 3), "b": np.arange(3)}
    frit.save_arrays(tmp_path / "arrays.npz", arrays)
    frit.save_arrays(tmp_path / "arrays.safetensors", dict(np.load(tmp_path / "arrays.npz")))
    loaded = frit.load_arrays(tmp_path / "arrays.safetensors")
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_same(loaded[name], array)


def test_the_stub_lists_what_the_extension_defines():
    def names(body):
        nodes = [node for node in body if not isinstance(node, (ast.ImportFrom, ast.Expr))]
        return {getattr(node, "name", None) or node.target.id: node for node in nodes}

    def public(listed):
        return {name for name in listed if not name.startswith("_")}

    declared = names(ast.parse((ROOT / "python/frit/_core.pyi").read_text()).body)
    assert public(declared) == public(vars(frit._core))
    for name in public(declared):
        if isinstance(declared[name], ast.ClassDef):
            assert public(names(declared[name].body)) == public(vars(getattr(frit._core, name)))
    assert set(frit.__all__) == public(vars(frit)) - {"backend", "bool", "IndexError"}


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_long_integers_of_every_size_divide_exactly(dtype, device):
    generator = np.random.default_rng(0)
    bits = generator.integers(0, 2**64, (2, 20000), np.uint64).view(dtype)
    a, b = bits >> generator.integers(0, 64, bits.shape).astype(dtype)
    b[(b == 0) | (b + 1 == 0)] = 1
    a[:5000] = a[:5000] // b[:5000] * b[:5000] - np.arange(5000).astype(dtype) % 2
    a[-2:] = np.iinfo(dtype).min, np.iinfo(dtype).max
    x, y = frit.tensor(a, device=device), frit.tensor(b, device=device)
    np.testing.assert_array_equal((x // y).numpy(), a // b, strict=True)
    np.testing.assert_array_equal((x % y).numpy(), a % b, strict=True)
