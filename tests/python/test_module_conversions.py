"""Values from the host keep their worth in a dtype that the user did not name, or are refused."""

import numpy as np
import pytest

import frit
from harness import parse

NAMES = {"int32": "i32", "uint8": "u8", "int64": "i64", "uint64": "u64", "bool": "boolean",
         "float16": "f16", "bfloat16": "bf16", "float": "f32"}  # fmt: skip


@pytest.fixture(autouse=True)
def interpreter_by_default(monkeypatch):
    monkeypatch.setenv("FRIT_DEVICE", "reference")


def ways_in(element):
    """The functions that put one value into a tensor of this ONNX type."""
    source = parse(f"main ({element}[1] x) => (y) {{ y = Identity(x) }}").SerializeToString()
    model, session = frit.load(source), frit.InferenceSession(source)
    zero = lambda: frit.zeros(1, NAMES[element])  # noqa: E731

    def stored(value):
        x = zero()
        x[0] = value
        return x

    return [
        lambda value: model([value])["y"],
        lambda value: session.run(None, {"x": [value]})[0],
        lambda value: zero().assign([value]),
        lambda value: zero().assign(np.array([value])),
        stored,
        lambda value: frit.put_along_axis(zero(), [0], [value], 0),
        lambda value: frit.full_like(zero(), value),
    ]


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("int32", 1.7),
        ("int32", np.float32(-0.5)),
        ("int32", float("nan")),
        ("int32", float("inf")),
        ("int32", 2**31),
        ("int32", np.int64(2**40)),
        ("uint8", -1),
        ("uint8", 256.0),
        ("int64", 2.0**63),
        ("int64", np.uint64(2**63)),
        ("uint64", np.int8(-1)),
        ("bool", 2),
        ("bool", 0.5),
        ("float16", 65520),
        ("float16", -1e9),
        ("bfloat16", 3.4e38),
        ("float", 1e39),
    ],
)
def test_a_value_that_would_be_lost_is_refused(element, value):
    for way in ways_in(element):
        with pytest.raises(frit.InputError, match=f"{NAMES[element]}"):
            way(value)


@pytest.mark.parametrize(
    ("element", "value", "expected"),
    [
        ("int32", 2.0, 2),
        ("int32", -(2.0**31), -(2**31)),
        ("int32", True, 1),
        ("uint8", np.int64(255), 255),
        ("int64", 2**63 - 1, 2**63 - 1),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("bool", 1, True),
        ("float16", 65519, 65504),
        ("float16", float("-inf"), float("-inf")),
        ("float", 0.1, np.float32(0.1)),
        ("float", 2**24 + 1, 2**24),
    ],
)
def test_a_value_that_fits_arrives(element, value, expected):
    for way in ways_in(element):
        assert way(value).tolist() == [expected]


def test_the_refusal_names_the_input_and_the_value():
    with pytest.raises(frit.InputError, match="the input 'x': i32 cannot hold 1.7"):
        ways_in("int32")[0](1.7)
    with pytest.raises(TypeError, match="the input 'x': cannot store f32 in i32"):
        ways_in("int32")[0](frit.tensor(1.7))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("frit.tensor([1e39])", frit.InputError, "f32 cannot hold"),
        ("frit.full(2, 1e39)", frit.InputError, "f32 cannot hold"),
        ("frit.tensor([2**63, -1])", frit.InputError, "i64 cannot hold"),
        ("frit.tensor([None], 'f32')", TypeError, "None is not a real number"),
        ("frit.tensor([1.0, None])", TypeError, "None is not a real number"),
        ("frit.tensor(['1.5'], 'f32')", TypeError, "'1.5' is not a real number"),
        ("frit.tensor(np.array([1j]), 'f32')", TypeError, "1j is not a real number"),
        ("frit.tensor(np.array([np.nan]), 'i32')", frit.InputError, "i32 cannot hold nan"),
        ("frit.tensor(np.array([256.0]), 'u8')", frit.InputError, "u8 cannot hold 256"),
        ("frit.tensor([np.int64(300)], 'u8')", frit.InputError, "u8 cannot hold 300"),
        ("frit.tensor([np.ones(1), np.ma.masked_all(1)])", frit.InputError, "masked"),
        ("frit.arange(254, 258, dtype='u8')", frit.InputError, "u8 cannot hold 257"),
        ("frit.pad([1], 1, constant_values=1.5)", frit.InputError, "i64 cannot hold 1.5"),
    ],
)
def test_other_losses_are_refused(source, error, message):
    with pytest.raises(error, match=message):
        eval(source)


def test_a_dtype_that_is_named_is_a_cast():
    assert frit.tensor([1.7, -0.5, 255.9], "u8").tolist() == [1, 0, 255]
    assert frit.tensor(np.array([-1]), "u8").tolist() == [255]
    assert frit.tensor([0, 2], "boolean").tolist() == [False, True]
    assert frit.tensor([2**53 + 1, 1.0], "i64").tolist() == [2**53 + 1, 1]
    assert frit.tensor([2**60, 0.5]).tolist() == [2**60, 0.5]
