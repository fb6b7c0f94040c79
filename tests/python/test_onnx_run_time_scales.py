"""The scales of a Resize and the steps of a Slice may change from call to call."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
import harness
from harness import noise, parse, peer, save
from test_onnx_open_sizes import I64, results, run_and_save, with_weights

F32 = np.float32
MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.fixture
def compiles_once(device, tmp_path, monkeypatch, capfd):
    """Compares a model and its plan with ONNX Runtime."""

    def check(source, calls):
        path = save(source, tmp_path)
        firsts, plan = run_and_save(path, calls, device, monkeypatch, capfd)
        for inputs, first in zip(calls, firsts, strict=True):
            again = results(plan, inputs)
            for key, expected in peer(path, inputs).items():
                assert harness.relative_error(first[key], expected) <= 1e-5, (key, inputs)
                assert_array_equal(again[key], first[key], strict=True)

    return check


def resizes(inputs, operands, variants, body="", opset=19, op="Resize"):
    """A model with an output for each list of attributes."""
    nodes = "\n".join(f"y{i} = {op}<{text}>({operands})" for i, text in enumerate(variants))
    outputs = ", ".join(f"y{i}" for i in range(len(variants)))
    return parse(f"main ({inputs}) => ({outputs}) {{ {body} {nodes} }}", opset)


def mapped(mode, mapping, more=""):
    return f'mode = "{mode}", coordinate_transformation_mode = "{mapping}"{more}'


def scaled_calls(*cases):
    return [{"x": noise(1, 2, h, w), "s": F32([1, 1, a, b])} for h, w, a, b in cases]


IMAGE = "float[1, 2, h, w] x"
CALLS = scaled_calls((5, 6, 2, 3), (10, 20, 0.7, 0.2), (9, 4, 1, 1.7), (3, 31, 0.4, 1 / 3))


@pytest.mark.parametrize(
    "variants",
    [
        [mapped("nearest", "asymmetric", f', nearest_mode = "{way}"') for way in ROUNDINGS],
        [mapped("nearest", "half_pixel"), mapped("nearest", "tf_half_pixel_for_nn")],
        [mapped("linear", mapping) for mapping in MAPPINGS],
        [mapped("cubic", "half_pixel"), mapped("cubic", "asymmetric", ", exclude_outside = 1")],
        [mapped(mode, "half_pixel", ", antialias = 1") for mode in ("linear", "cubic")],
    ],
    ids=["roundings", "nearest", "linear", "cubic", "antialias"],
)
def test_scales_as_an_input(variants, compiles_once):
    compiles_once(resizes(f"{IMAGE}, float[4] s", "x, , s", variants), CALLS)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_scales_in_older_opsets(op, opset, compiles_once):
    modes = ['mode = "nearest"', 'mode = "linear"']
    calls = CALLS if op == "Resize" else scaled_calls((5, 6, 2, 3), (4, 7, 1.3, 1))
    compiles_once(resizes(f"{IMAGE}, float[4] s", "x, s", modes, opset=opset, op=op), calls)


@pytest.mark.parametrize("target", ["float[1, 2, a, b] t", "int64[4] n"])
def test_scales_as_a_quotient_of_sizes(target, compiles_once):
    body = "n = Shape(t)" if target.endswith("t") else ""
    body += " own = Shape(x) p = Cast<to = 1>(n) q = Cast<to = 1>(own) s = Div(p, q)"
    variants = [mapped("nearest", "asymmetric", ', nearest_mode = "floor"'), 'mode = "linear"']
    calls = []
    for h, w, a, b in [(4, 5, 8, 10), (7, 9, 13, 4), (41, 3, 1, 3), (11, 23, 15, 31)]:
        goal = {"t": noise(1, 2, a, b)} if target.endswith("t") else {"n": I64([1, 2, a, b])}
        calls.append({"x": noise(1, 2, h, w)} | goal)
    compiles_once(resizes(f"{IMAGE}, {target}", "x, , s", variants, body), calls)


def test_corners_and_crops(compiles_once):
    variants = [
        mapped("linear", "align_corners"),
        mapped("linear", "tf_crop_and_resize", ", extrapolation_value = 9.0"),
    ]
    region = "r = Constant<value_floats = [0.0, 0.0, 0.1, -0.23, 1.0, 1.0, 1.0, 0.8]>()"
    calls = scaled_calls((5, 6, 2, 3), (10, 20, 0.7, 0.2), (4, 3, 0.25, 4))
    compiles_once(resizes(f"{IMAGE}, float[4] s", "x, r, s", variants, region), calls)


def test_sizes_with_antialiasing_or_an_aspect_ratio(compiles_once):
    variants = [
        f'mode = "linear", axes = [2, 3], {more}'
        for more in (
            "antialias = 1",
            'keep_aspect_ratio_policy = "not_larger"',
            'keep_aspect_ratio_policy = "not_smaller"',
        )
    ]
    sizes = "n = Constant<value_ints = [6, 8]>()"
    calls = [{"x": noise(1, 2, h, w)} for h, w in [(12, 12), (3, 5), (40, 17)]]
    compiles_once(resizes(IMAGE, "x, , , n", variants, sizes), calls)


def test_a_convolution_reads_the_scaled_image(compiles_once):
    text = f"""main ({IMAGE}, float[4] s) => (y) {{
        r = Resize<mode = "linear">(x, , s) y = Conv<pads = [1, 1, 1, 1]>(r, k) }}"""
    compiles_once(with_weights(text, k=noise(4, 2, 3, 3)), CALLS)


def test_a_scale_of_one_keeps_a_nan_in_its_channel(device):
    source = resizes(f"{IMAGE}, float[4] s", "x, , s", ['mode = "linear"'])
    x = np.stack([np.ones((3, 4), F32), np.full((3, 4), np.nan, F32)])[None]
    y = results(frit.load(source.SerializeToString(), device), {"x": x, "s": F32([1, 1, 2, 2])})
    assert_array_equal(y["y0"][0, 0], np.ones((6, 8)))


@pytest.mark.parametrize("dtype", ["float", "double"])
def test_positions_are_those_of_a_constant_table(dtype, device):
    """Also at ties, and along an axis on which positions in f32 would be off."""
    variants = [
        mapped("nearest", mapping, f', nearest_mode = "{way}"')
        for mapping, way in zip(["half_pixel"] * 2 + ["asymmetric"] * 2, ROUNDINGS, strict=True)
    ] + [mapped("linear", "half_pixel"), mapped("nearest", "half_pixel_symmetric")]
    given = resizes(f"{dtype}[n] x, float[1] s", "x, , s", variants)
    model = frit.load(given.SerializeToString(), device)
    for n, scale in [(50, 0.6), (236, 3.6), (50_000, 0.2), (60_001, 1 / 3), (9_000, 6.6)]:
        x = noise(n).astype(F32 if dtype == "float" else np.float64)
        body = f"s = Constant<value_floats = [{scale}]>()"
        fixed = resizes(f"{dtype}[{n}] x", "x, , s", variants, body).SerializeToString()
        expected = results(frit.load(fixed, "reference"), {"x": x})
        actual = results(model, {"x": x, "s": F32([scale])})
        assert_allclose(actual.pop("y4"), expected["y4"], rtol=0, atol=1e-6)
        for key, value in actual.items():
            assert_array_equal(value, expected[key], strict=True)


@pytest.mark.parametrize("operands", ["x, r, s", "x, r, , n"])
def test_kernels_need_no_f64(operands, tmp_path):
    variants = [
        mapped("nearest", "half_pixel"),
        mapped("cubic", "half_pixel", ", antialias = 1"),
        mapped("linear", "tf_crop_and_resize"),
    ]
    region = "r = Constant<value_floats = [0.1, 0.9]>()"
    path = save(resizes("float[w] x, float[1] s, int64[1] n", operands, variants, region), tmp_path)
    source = harness.frit("inspect", path, "--target", "opencl", "--source").stdout
    assert "float" in source and "double" not in source


def both_forms(source, device):
    model = frit.load(source.SerializeToString(), device)
    return model, frit.load(model.to_bytes(), device)


def test_a_bad_scale_is_refused(device):
    source = resizes("float[n] x, float[1] s", "x, , s", [mapped("linear", "align_corners")])
    for model in both_forms(source, device):
        for scale in 0, -0.0, -2, np.inf, np.nan:
            with pytest.raises(frit.InputError, match=r"Resize.*must be positive and finite"):
                results(model, {"x": noise(4), "s": F32([scale])})
        with pytest.raises(frit.InputError, match="align_corners for the fractional length"):
            results(model, {"x": noise(4), "s": F32([1.3])})
        assert results(model, {"x": F32([0, 3]), "s": F32([2])})["y0"] == pytest.approx(range(4))


SLICE = """main (float[h, w] x, int64[2] a, int64[2] b, int64[2] k) => (y) {
    y = Slice(x, a, b, , k) }"""


def test_steps_as_an_input(compiles_once):
    bounds = [(0, 2**62), (-1, -(2**63)), (1, -1), (-99, 3), (99, 2), (-99, -99)]
    calls = [
        {"x": noise(7, w), "a": I64([a, c]), "b": I64([b, d]), "k": I64([k, other])}
        for (a, b), k in itertools.product(bounds, [1, 3, -1, -2, 2**40, -(2**40)])
        for w, c, d, other in [(40, 0, 40, 1), (9, 8, -10, -4)]
    ]
    compiles_once(parse(SLICE), calls)


def test_a_step_from_a_size(compiles_once):
    text = """main (float[n, 3] x) => (y) <int64[1] zero = {0}, int64[1] four = {4}> {
        n = Shape<end = 1>(x) k = Div(n, four) few = Slice(x, zero, n, zero, k)
        y = MatMul(few, m) }"""
    compiles_once(with_weights(text, m=noise(3, 5)), [{"x": noise(n, 3)} for n in (9, 4, 103)])


def test_a_step_of_zero_is_refused(device):
    inputs = {"x": noise(3, 4), "a": I64([0, 0]), "b": I64([3, 4])}
    for model in both_forms(parse(SLICE), device):
        with pytest.raises(frit.InputError, match=r"Slice.*a step must not be 0"):
            results(model, inputs | {"k": I64([1, 0])})
        assert_array_equal(results(model, inputs | {"k": I64([2, 3])})["y"], inputs["x"][::2, ::3])
