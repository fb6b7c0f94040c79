"""What onnxruntime.quantization writes, and the integer kernels that frit makes of it."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from harness import frit, noise, one_node, parse, peer, refusal, relative_error, run, save


def with_weights(graph, opset=18, **weights):
    model = parse(graph, opset)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def weight(*shape):
    return noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def network():
    """Its means are of odd numbers of levels, and so never halfway between two."""
    return with_weights(
        """main (float[N, 3, 18, 18] x) => (float[N, 40, 5, 5] features, float[N, 10] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, stem, b1)
            r = Relu(c)
            p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
            d = Conv<pads = [1, 1, 1, 1], group = 20>(p, depthwise, b2)
            e = Conv<pads = [1, 1, 1, 1]>(d, dense, b3)
            s = Add(e, p)
            l = LeakyRelu<alpha = 0.1>(s)
            g = Sigmoid(e)
            m = Mul(g, p)
            j = Concat<axis = 1>(l, m)
            features = AveragePool<
                kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], count_include_pad = 1
            >(j)
            a = GlobalAveragePool(features)
            f = Flatten(a)
            h = Gemm<transB = 1>(f, head, b4)
            y = Softmax(h) }""",
        stem=weight(20, 3, 3, 3),
        depthwise=weight(20, 1, 3, 3),
        dense=weight(20, 20, 3, 3),
        head=weight(10, 40),
        b1=noise(20),
        b2=noise(20) * 0.3,
        b3=noise(20) * -0.2,
        b4=noise(10),
    )


def calibrated(model, inputs, folder, **options):
    class Reader(quantization.CalibrationDataReader):
        samples = [inputs]  # noqa: RUF012

        def get_next(self):
            return self.samples.pop() if self.samples else None

    path = folder / "static.onnx"
    quantization.quantize_static(save(model, folder), path, Reader(), **options)
    return path


def defined(model, inputs):
    """Node by node, and without the instruction that saturates on AVX2."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_follows_definition(source, model, inputs, folder, device):
    """Only a value that is all but halfway between two levels may round the other way."""
    actual, expected = run(model, inputs, folder, "--device", device), defined(model, inputs)
    for name, exact in peer(source, inputs).items():
        rounding = relative_error(expected[name], exact)
        assert 0 < rounding < 0.2
        assert relative_error(actual[name], expected[name]) < rounding / 4, name


FORMS = [
    (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, True),
    (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt8, False),
    (QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt8, True),
    (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, False),
    (QuantFormat.QOperator, QuantType.QInt8, QuantType.QInt8, True),
]


@pytest.mark.parametrize("form, activations, weights, per_channel", FORMS)
def test_static_quantisation(form, activations, weights, per_channel, device, tmp_path):
    inputs = {"x": noise(3, 3, 18, 18)}
    model = calibrated(
        network(),
        inputs,
        tmp_path,
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
        # With all 8 bits, ONNX Runtime's signed convolutions saturate whatever it is told.
        reduce_range=weights == QuantType.QInt8 and form == QuantFormat.QOperator,
    )
    assert_follows_definition(tmp_path / "model.onnx", model, inputs, tmp_path, device)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_a_residual_block_passes_bytes_between_its_kernels(form, tmp_path):
    block = with_weights(
        """main (float[1, 32, 8, 8] x) => (float[1, 32, 8, 8] y) {
            a = Conv(x, w1, b)  r = Relu(a)  c = Conv<pads = [1, 1, 1, 1]>(r, w2, b)  s = Relu(c)
            d = Conv(s, w3, b)  t = Add(d, r)  y = Relu(t) }""",
        w1=weight(32, 32, 1, 1),
        w2=weight(32, 32, 3, 3),
        w3=-weight(32, 32, 1, 1),
        b=noise(32),
    )
    options = {"activation_type": QuantType.QUInt8, "per_channel": True, "quant_format": form}
    model = calibrated(block, {"x": noise(1, 32, 8, 8)}, tmp_path, **options)
    result = frit("inspect", model, "--target", "x86-64-v4-amx", "--json", env={"FRIT_DEBUG": "3"})
    scheduled = result.stderr.split("=== after schedule_contractions")[1].split("=== after")[0]
    assert scheduled.count("matrix_tile(") == 3
    report = json.loads(result.stdout)
    assert len(report["kernels"]) == 4 and report["arena_bytes"] <= 3 * 32 * 8 * 8


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic_quantisation(weights, per_channel, device, tmp_path):
    model = with_weights(
        """main (int64[T, 1] tokens) => (float[T, 1, 24] y, float[2, 1, 20] last) {
            x = Gather(table, tokens)
            all, last = LSTM<hidden_size = 20, direction = "bidirectional">(x, w, r, b)
            both = Reshape(all, shape)
            y = MatMul(both, head) }""",
        table=noise(50, 18),
        w=weight(2, 80, 18) * 6,
        r=weight(2, 80, 20) * 6,
        b=noise(2, 160),
        head=weight(40, 24),
        shape=np.array([-1, 1, 40]),
    )
    source, path = save(model, tmp_path), tmp_path / "dynamic.onnx"
    # Seven bits keep ONNX Runtime's LSTM from saturating on AVX2.
    options = {"weight_type": weights, "per_channel": per_channel, "reduce_range": True}
    quantization.quantize_dynamic(source, path, **options)
    assert "DynamicQuantizeLSTM" in {node.op_type for node in onnx.load(path).graph.node}
    inputs = {"tokens": np.arange(3, 50, 7).reshape(-1, 1)}
    assert_follows_definition(source, path, inputs, tmp_path, device)


def test_quantised_embeddings_and_where(device, tmp_path):
    model = with_weights(
        """main (int32[2, 5] tokens, int32[2, 5] segments) => (float[2, 5, 16] y) {
            y, lengths = com.microsoft.EmbedLayerNormalization(
                tokens, segments, words, places, kinds, gain, shift) }""",
        words=noise(30, 16),
        places=noise(8, 16),
        kinds=noise(2, 16),
        gain=noise(16),
        shift=noise(16) * 0.5,
    )
    source, path = save(model, tmp_path), tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8)
    assert "QEmbedLayerNormalization" in {node.op_type for node in onnx.load(path).graph.node}
    tokens = np.arange(10, dtype=np.int32).reshape(2, 5)
    inputs = {"tokens": tokens * 3, "segments": tokens % 2}
    assert_follows_definition(source, path, inputs, tmp_path, device)

    levels = np.arange(0, 250, 25, dtype=np.uint8)
    inputs = {"c": levels % 2 == 0}
    for name, scale, zero in (("a", 0.11, 7), ("b", 0.07, 200), ("y", 0.13, 100)):
        inputs |= {name: levels} if name != "y" else {}
        inputs |= {f"{name}s": np.array(scale, np.float32), f"{name}z": np.array(zero, np.uint8)}
    where = save(one_node("com.microsoft.QLinearWhere", inputs), tmp_path)
    actual = run(where, inputs, tmp_path, "--device", device)["out0"]
    np.testing.assert_array_equal(actual, peer(where, inputs)["out0"])


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(77), np.int8(0), np.int8(-5)])
def test_quantising_rounds_to_even_and_saturates(zero, device, tmp_path):
    x = np.append(np.arange(-300, 300, 0.25), [np.inf, -np.inf, 1e30, -1e30]).astype(np.float32)
    graph = """main (float[N] x) => (q, y) {
        q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"""
    model = save(with_weights(graph, s=np.float32(0.5), z=zero), tmp_path)
    outputs = run(model, {"x": x}, tmp_path, "--device", device)
    limits = np.iinfo(zero.dtype)
    expected = np.clip(np.rint(x * 2) + zero, limits.min, limits.max)
    np.testing.assert_array_equal(outputs["q"], expected.astype(zero.dtype), strict=True)
    np.testing.assert_array_equal(outputs["y"], (expected - zero) / 2)


@pytest.mark.parametrize("depth, bias", [(40000, 0.0), (16, 3e9), (16, 0.37)])
def test_what_an_i32_cannot_hold_stays_a_float(depth, bias, device, tmp_path):
    graph = f"""main (uint8[2, {depth}] x) => (y) {{ a = DequantizeLinear(x, one)
        b = DequantizeLinear(w, one) y = Gemm(a, b, bias) }}"""
    w = np.full((depth, 9), 255, np.uint8) - np.arange(9, dtype=np.uint8)
    weights = {"one": np.float32(1), "w": w, "bias": np.full(9, bias, np.float32)}
    x = np.array([[255], [0]], np.uint8).repeat(depth, 1)
    model = save(with_weights(graph, **weights), tmp_path)
    actual = run(model, {"x": x}, tmp_path, "--device", device)["y"]
    np.testing.assert_allclose(actual, x.astype(float) @ w + bias, rtol=1e-4)


def test_a_plan_keeps_the_weights_as_bytes(device, tmp_path):
    graph = "main (uint8[N, 512] x) => (y) { y = MatMulInteger(x, w, xz, wz) }"
    w = np.random.default_rng(0).integers(0, 256, (512, 1024), np.uint8)
    model = save(with_weights(graph, w=w, xz=np.uint8(9), wz=np.uint8(128)), tmp_path)
    plan, inputs = tmp_path / "plan.frit", {"x": w.T[:5].copy()}
    frit("compile", model, "-o", plan, "--device", "cpu")
    assert plan.stat().st_size < 1.15 * w.nbytes
    expected = (inputs["x"].astype(int) - 9) @ (w.astype(int) - 128)
    for runs_on in "cpu", "reference":
        assert (run(plan, inputs, tmp_path, "--device", runs_on)["y"] == expected).all()


BYTES = np.zeros((6, 8), np.uint8)
ONE, ZERO = np.array(1, np.float32), np.array(0, np.uint8)
FILTER = np.zeros((4, 6, 1), np.uint8)
MISFITS = [
    ("DequantizeLinear", {"x": BYTES, "bad": noise(5)}, {}, "scale 'bad'"),
    ("DequantizeLinear", {"x": BYTES, "s": noise(8), "bad": BYTES[0, :6]}, {}, "zero point 'bad'"),
    ("DequantizeLinear", {"x": BYTES, "bad": noise(6, 2)}, {"block_size": 2}, "block_size of 2"),
    ("DequantizeLinear", {"x": BYTES, "bad": noise(6, 2)}, {}, "block_size"),
    ("QuantizeLinear", {"x": noise(6, 8), "bad": noise(8)}, {"axis": 0}, "6 for axis 0"),
    ("MatMulInteger", {"a": BYTES.T, "b": BYTES, "z": ZERO, "bad": BYTES[:, 0]}, {}, "point 'bad'"),
    ("ConvInteger", {"x": BYTES[None], "w": FILTER, "bad": BYTES[:, 0]}, {}, "one number"),
    (
        "QLinearConv",
        {"x": BYTES[None], "xs": ONE, "xz": ZERO, "w": FILTER, "bad": noise(6), "wz": ZERO}
        | {"ys": ONE, "yz": ZERO},
        {},
        "scale 'bad'",
    ),
]


@pytest.mark.parametrize("op, inputs, attributes, complaint", MISFITS)
def test_a_parameter_that_does_not_fit_is_named(op, inputs, attributes, complaint, tmp_path):
    model = save(one_node(op, inputs, opset=21, **attributes), tmp_path)
    assert complaint in refusal("run", model, "--device", "cpu")


def test_a_zero_point_has_the_type_of_its_levels(tmp_path):
    inputs = {"q": np.ones(4, np.int8), "scale": np.float32(1), "zero": np.uint8(200)}
    path = save(one_node("DequantizeLinear", inputs), tmp_path)
    assert "the zero point 'zero' must have the type of 'q'" in refusal("run", path)


def test_an_output_has_the_float_type_that_is_declared(tmp_path):
    """The quantiser leaves such a model when it is given one in f16."""
    model = parse("""main (float[4] x) => (float16[4] y) {
        q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero) }""")
    x = np.float32([0, 1, 2, 255])
    actual = run(save(model, tmp_path), {"x": x}, tmp_path)["y"]
    np.testing.assert_array_equal(actual, x.astype(np.float16), strict=True)
