"""The FFT beside NumPy's, and NonMaxSuppression beside ONNX Runtime's."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import frit
from harness import noise, one_node, parse, relative_error

# One stage, two, three; two short transforms; a prime radix;
# Bluestein's algorithm alone and after a stage.
LENGTHS = [1, 48, 400, 4096, 6000, 2 * 131, 257, 3 * 263]


@pytest.mark.parametrize("length", LENGTHS)
def test_a_transform_of_any_length(length, device):
    inverse, parts = length % 3 == 0, 1 if length in (400, 257) else 2
    x = noise(3, length, parts).astype(float)
    model = frit.load(one_node("DFT", {"x": x}, inverse=inverse).SerializeToString(), device)
    signal = x[..., 0] + (1j * x[..., 1] if parts == 2 else 0)
    expected = (np.fft.ifft if inverse else np.fft.fft)(signal)
    actual = model({"x": x})["out0"].numpy()
    assert relative_error(actual, np.stack([expected.real, expected.imag], -1)) < 1e-13


@pytest.mark.parametrize("length", [70, 200, 20_011])
def test_a_transform_crops_or_pads_a_batch_of_any_size(length):
    text = f"""main (float[n, 100, 1] x) => (y) <int64 length = {{{length}}}> {{
        y = DFT<onesided = 1>(x, length) }}"""
    model = frit.load(parse(text).SerializeToString(), "cpu")
    for x in noise(1, 100, 1), noise(5, 100, 1):
        expected = np.fft.rfft(x[..., 0].astype(float), length)
        actual = model({"x": x})["y"].numpy().astype(float)
        assert relative_error(actual, np.stack([expected.real, expected.imag], -1)) < 1e-7


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_is_greedy_across_chunks(centred, device):
    source = parse(f"""main (float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most,
        float[1] overlap, float[1] least) => (y) {{
        y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, overlap, least)
        }}""")
    model = frit.load(source.SerializeToString(), device)
    peer = onnxruntime.InferenceSession(source.SerializeToString())
    random = np.random.default_rng(centred)
    for shape, most, overlap, least in [
        ((2, 3, 300), 2**62, 0.3, 0.2),
        ((1, 2, 300), 70, 0.5, -1),
        ((1, 1, 64), 64, 1, -1),
        ((1, 1, 200), 5, 0, 0.5),
        ((1, 2, 9), 0, 0.5, 0),
        ((1, 2, 9), 3, 0.5, 2),
    ]:
        corners, sides = random.random((2, shape[0], shape[2], 2), np.float32)
        boxes = np.concatenate([corners * 4, sides if centred else corners * 4 - sides], 2)
        inputs = {"boxes": boxes, "scores": random.random(shape, np.float32).round(2)}
        inputs |= {"most": np.array([most]), "overlap": np.float32([overlap])}
        inputs |= {"least": np.float32([least])}
        assert_array_equal(model(inputs)["y"].numpy(), peer.run(None, inputs)[0], strict=True)
