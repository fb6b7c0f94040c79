"""The operators of ai.onnx.ml against ONNX Runtime, and those that draw by their statistics."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import frit
from harness import noise, one_node, parse

TYPES = ["f4", "f8", "i4", "i8"]
X = noise(5, 3) * 10
KEYS = np.random.default_rng(0).permutation(300)[:100].tolist()
HUGE = 2**60


def ml_node(op, inputs, **attributes):
    model = one_node(f"ai.onnx.ml.{op}", inputs, **attributes)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 4))
    return model


def run(model, feed, device="cpu"):
    return frit.InferenceSession(model.SerializeToString(), device=device).run(None, feed)


def as_tensor(numbers, dtype):
    return onnx.numpy_helper.from_array(np.array(numbers, dtype))


def cases():
    for dtype in TYPES:
        x = X.astype(dtype)
        yield "Scaler", [x], {"offset": [1.0, -2.0, 0.5], "scale": [0.5, 2.0, 3.0]}
        yield "Normalizer", [np.vstack([x, 0 * x[:1], -abs(x[:1]) - 1])], {"norm": "MAX"}
        yield "FeatureVectorizer", [x, x[:, :2], x], {"inputdimensions": [3, 4, 1]}
    yield "Scaler", [X[0]], {"offset": [1.0], "scale": [2.0]}
    for norm in "L1", "L2":
        yield "Normalizer", [np.vstack([X, 0 * X[:1]])], {"norm": norm}
        yield "Normalizer", [X[0]], {"norm": norm}
    holes = np.where(X > 3, np.float32("nan"), X.round())
    yield (
        "Imputer",
        [holes],
        {"imputed_value_floats": [1.0, 2.0, 3.0], "replaced_value_float": np.nan},
    )
    yield "Imputer", [np.float32([[0, np.nan, 2]])], {"imputed_value_floats": [7.0]}
    large = np.array([[HUGE, HUGE + 1], [3, HUGE + 1]])
    yield (
        "Imputer",
        [large],
        {"imputed_value_int64s": [1, HUGE + 3], "replaced_value_int64": HUGE + 1},
    )
    yield "FeatureVectorizer", [X[0], X[1]], {"inputdimensions": [3, 2]}
    yield "FeatureVectorizer", [noise(2, 3, 2)], {"inputdimensions": [5]}
    for dtype in "i8", "f4":
        yield (
            "OneHotEncoder",
            [np.array([[4.7, -1], [9, 2]]).astype(dtype)],
            {"cats_int64s": [4, 2, -1]},
        )
    yield "OneHotEncoder", [np.array([2, 4])], {"cats_int64s": [4, 2], "zeros": 0}
    every = np.arange(-2, 302)
    yield "LabelEncoder", [every], {"keys_int64s": KEYS, "values_floats": noise(100).tolist()}
    yield "LabelEncoder", [large], {"keys_int64s": [HUGE + 1], "values_int64s": [HUGE + 5]}
    reals = {"keys_floats": [2.5, np.nan, -np.inf], "values_int64s": [1, 2, 3], "default_int64": 9}
    yield "LabelEncoder", [np.float32([np.nan, -np.inf, np.inf, 2.5, 0])], reals
    tensors = {"keys_tensor": as_tensor([0.1, 3], "f8"), "values_tensor": as_tensor([5, 6], "i8")}
    yield (
        "LabelEncoder",
        [np.array([3, 0.1, 1])],
        tensors | {"default_tensor": as_tensor([8], "i8")},
    )


@pytest.mark.parametrize(("op", "arrays", "attributes"), list(cases()))
def test_against_onnx_runtime(op, arrays, attributes):
    feed = {f"x{place}": np.ascontiguousarray(array) for place, array in enumerate(arrays)}
    model = ml_node(op, feed, **attributes)
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    results = run(model, feed)
    for port in model.graph.input:
        for dimension in port.type.tensor_type.shape.dim:
            dimension.Clear()
    for actual in results + run(model, feed):
        if expected.dtype.kind == "i":
            assert_array_equal(actual, expected, strict=True)
        else:
            assert_allclose(actual, expected, 1e-6, strict=True)


def test_a_scaler_by_hand(device):
    feed = {"x": np.float32([[3, 4]])}
    model = ml_node("Scaler", feed, offset=[1.0, 2.0], scale=[0.5, 2.0])
    assert run(model, feed, device)[0].tolist() == [[1, 4]]


def test_the_last_of_equal_keys_counts(device):
    feed = {"x": np.array([7, 1, 2])}
    model = ml_node("LabelEncoder", feed, keys_int64s=[7, 1, 7], values_int64s=[10, 20, 30])
    assert_array_equal(run(model, feed, device), ReferenceEvaluator(model).run(None, feed))


@pytest.mark.parametrize(
    ("op", "x", "attributes", "message"),
    [
        ("Scaler", X, {"offset": [1.0, 2.0], "scale": [1.0]}, "one offset, or one for each"),
        ("Normalizer", X, {"norm": "L3"}, "'L3' is not supported"),
        ("Imputer", X, {"imputed_value_int64s": [1]}, "'imputed_value_floats' is missing"),
        ("OneHotEncoder", np.array([5]), {"cats_int64s": [4, 2], "zeros": 0}, "not in the list"),
        ("LabelEncoder", X, {"keys_floats": [1.0], "values_strings": ["a"]}, "string"),
        ("LabelEncoder", X, {"keys_int64s": [1], "values_int64s": [1]}, "keys of its input's type"),
        ("LabelEncoder", X, {"keys_floats": [1.0], "values_int64s": [1, 2]}, "as many values"),
        ("FeatureVectorizer", X, {"inputdimensions": [1, 2]}, "for each input"),
    ],
)
def test_bad_nodes_are_refused(op, x, attributes, message):
    with pytest.raises(frit.InputError, match=message):
        run(ml_node(op, {"x": x}, **attributes), {"x": x})


def assert_near_chance(hits, chance):
    """Within five standard deviations."""
    assert abs(hits.mean() - chance) <= 5 * (chance * (1 - chance) / hits.size) ** 0.5


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_bernoulli(dtype, device):
    chances = np.array([0, 0.125, 0.75, 1], dtype)
    feed = {"p": np.tile(chances[:, None], 20000)}
    model = one_node("Bernoulli", feed, dtype=onnx.TensorProto.INT32).SerializeToString()
    session = frit.InferenceSession(model, device=device)
    (first,), (second,) = session.run(None, feed), session.run(None, feed)
    assert first.dtype == np.int32 and set(np.unique(first)) == {0, 1}
    for row, again, chance in zip(first, second, chances.tolist(), strict=True):
        assert_near_chance(row, chance)
        assert_near_chance(row & again, chance**2)


DROPOUT = """main (float[n] x, float ratio, bool training) => (float[n] y, bool[n] a, bool[n] b) {
               y, a = Dropout<seed = 5>(x, ratio, training)
               z, b = Dropout<seed = 5>(x, , training)
             }"""


def test_dropout_in_training(device):
    session = frit.InferenceSession(parse(DROPOUT).SerializeToString(), device=device)
    x = noise(40000)
    feed = {"x": x, "ratio": np.array(0.25, "f4"), "training": np.array(True)}
    y, kept, halved = session.run(None, feed)
    assert_allclose(y, x * kept / 0.75, 1e-6)
    assert_near_chance(kept, 0.75)
    assert_near_chance(kept & halved, 0.75 * 0.5)
    assert_near_chance(kept & session.run(None, feed)[1], 0.75**2)
    y, kept, _ = session.run(None, feed | {"training": np.array(False)})
    assert kept.all() and np.array_equal(y, x)
    with pytest.raises(frit.InputError, match="ratio of at least 0 and below 1"):
        session.run(None, feed | {"ratio": np.array(1, "f4")})


def test_a_default_can_turn_training_on():
    model = parse("""main (float[999] x, bool on) => (float[999] y) <bool on = {0}> {
                       y = Dropout(x, , on)
                     }""")
    x = np.ones(999, "f4")
    assert run(model, {"x": x})[0].all()
    assert set(run(model, {"x": x, "on": np.array(True)})[0]) == {0, 2}
