"""ONNX models in which a shortcut would give a wrong result."""

import itertools

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from harness import noise, one_node, parse, peer, run, save


@pytest.fixture(params=["compiled", "reference"])
def anywhere(request, device):
    return device if request.param == "compiled" else "reference"


def output_of(op, inputs, device, **attributes):
    model = frit.load(one_node(op, inputs, **attributes).SerializeToString(), device)
    return model({name: x for name, x in inputs.items() if x is not None})["out0"].numpy()


@pytest.mark.parametrize(
    ("queries", "length", "expected"), [(1, 2, [2]), (2, 2, [1, 2]), (2, 1, [0, 1])]
)
def test_a_causal_mask_ends_at_the_last_filled_key(queries, length, expected, anywhere):
    keys, values = np.zeros((1, 1, 3, 1), np.float32), np.float32([1, 3, 99]).reshape(1, 1, 3, 1)
    keys[..., length:, :] = values[..., length:, :] = np.nan
    inputs = {"q": np.zeros((1, 1, queries, 1), np.float32), "k": keys, "v": values}
    inputs |= {"mask": None, "past_k": None, "past_v": None, "length": np.array([length])}
    result = output_of("Attention", inputs, anywhere, opset=24, is_causal=1)
    assert result.ravel().tolist() == expected


@pytest.mark.parametrize(("spoilt", "last", "window"), [(1, 0, -1), (0, 1, 1)])
def test_a_slot_of_the_cache_that_is_not_read_may_hold_anything(spoilt, last, window, anywhere):
    token, cache = np.ones((1, 1, 16), np.float32), np.ones((1, 1, 2, 16), np.float32)
    cache[:, :, spoilt] = np.nan
    inputs = {"q": token, "k": token, "v": token, "past_k": cache, "past_v": cache}
    inputs |= {"last": np.int32([last]), "total": np.array(last + 1, np.int32)}
    heads = {"num_heads": 1, "kv_num_heads": 1, "local_window_size": window}
    result = output_of("com.microsoft.GroupQueryAttention", inputs, anywhere, **heads)
    assert_array_equal(result, token)


def test_half_scores_past_the_largest_half(anywhere):
    big, ones = np.full((1, 1, 2, 4), 150, np.float16), np.ones((1, 1, 2, 4), np.float16)
    result = output_of("Attention", {"q": big, "k": big, "v": ones}, anywhere, opset=23)
    assert_array_equal(result, ones)


def test_folding_does_not_overflow_a_half_on_the_way(anywhere):
    model = parse("main (float16[1] x) => (y) { s = Mul(c, c) q = Div(s, c) y = Add(x, q) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float16([300]), "c"))
    assert frit.load(model.SerializeToString(), anywhere)([1])["y"].tolist() == [301]


@pytest.mark.parametrize(
    ("base", "exponent", "expected"),
    [
        (np.float32([-1, -1]), np.int64([16_777_217, 16_777_218]), [-1, 1]),
        (np.float16([-1, -2]), np.int32([2049, 3]), [-1, -8]),
        (np.int32([0, -1, 3]), np.int64([1 << 32, (1 << 32) + 1, 2]), [0, -1, 9]),
    ],
)
def test_an_integer_exponent_is_not_rounded(base, exponent, expected, anywhere):
    assert output_of("Pow", {"x": base, "y": exponent}, anywhere).tolist() == expected


def test_a_transposed_convolution_reads_what_its_definition_does(tmp_path):
    for taps, stride, dilation, groups in itertools.product(
        (1, 3, 4), (1, 2, 3, 4), (1, 2, 3), (1, 2)
    ):
        inputs = {"x": noise(1, 2, 4, 3), "w": noise(2, 3, taps, 2)}
        inputs["x"][0, 1, 2, 1] = np.nan
        window = {"strides": [stride, 2], "dilations": [dilation, 3], "group": groups}
        path = save(one_node("ConvTranspose", inputs, pads=[0, 1, 1, 0], **window), tmp_path)
        result = frit.load(path, "reference")(inputs)["out0"].numpy()
        assert_allclose(result, peer(path, inputs)["out0"], 1e-5, 1e-6)


def test_an_input_with_an_initializer_may_be_fed(device, tmp_path):
    source = parse("main (float[1] k, float[2] x) => (y) <float[1] k = {2}> { y = Mul(x, k) }")
    path, x, k = save(source, tmp_path), np.float32([1, 2]), np.float32([5])
    model = frit.load(path, device)
    assert [port.name for port in model.inputs] == ["x"]
    for _ in range(2):
        assert model(x)["y"].tolist() == [2, 4]
        assert model(x, k=[5])["y"].tolist() == [5, 10]
    inside = frit.jit(lambda k: model([1, 2], k=k)["y"])
    assert inside(frit.tensor(k, device=device)).tolist() == [5, 10]
    assert frit.load(model.to_bytes(), device)(x)["y"].tolist() == [2, 4]
    session = frit.InferenceSession(path, device=device)
    assert [port.name for port in session.get_overridable_initializers()] == ["k"]
    assert session.run(None, {"x": x, "k": k})[0].tolist() == [5, 10]
    assert run(path, {"x": x, "k": k}, tmp_path, "--device", device)["y"].tolist() == [5, 10]
    with pytest.raises(frit.InputError, match=r"'k' must be f32\[1\]"):
        model(x, k=x)
