"""Every ONNX operator that takes an index, a label or a length refuses one that is out of range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit
from harness import noise, one_node, parse, peer, save

I32, I64 = np.int32, np.int64
HEADS = {"num_heads": 1, "kv_num_heads": 1}
TOKEN = {"q": noise(1, 1, 16), "k": noise(1, 1, 16), "v": noise(1, 1, 16)}
CACHE = {"past_k": noise(1, 1, 3, 16), "past_v": noise(1, 1, 3, 16)}
SPLIT = {"q": noise(1, 1, 1, 2), "k": noise(1, 1, 3, 2), "v": noise(1, 1, 3, 2)}
ANGLES = {"cos": noise(3, 2), "sin": noise(3, 2)}
TABLES = {"words": noise(3, 2), "places": noise(2, 2), "segments": noise(2, 2)}

# The operator, its inputs with the largest right number in `n`, and its attributes.
CASES = [
    ("Gather", {"x": noise(3), "n": I64([1, 2])}, {}),
    ("GatherElements", {"x": noise(2, 3), "n": I32([[2], [0]])}, {"axis": 1}),
    ("GatherND", {"x": noise(9, 3), "n": I64([[0, 2]])}, {}),
    ("ScatterElements", {"x": noise(3), "n": I64([2]), "u": noise(1)}, {}),
    ("ScatterND", {"x": noise(3, 2), "n": I64([[2]]), "u": noise(1, 2)}, {"reduction": "add"}),
    ("TensorScatter", {"x": noise(1, 4, 2), "u": noise(1, 2, 2), "n": I64([2])}, {"opset": 24}),
    ("ReverseSequence", {"x": noise(3, 2), "n": I64([3, 1])}, {}),
    ("NegativeLogLikelihoodLoss", {"x": noise(2, 3), "n": I64([2, 0])}, {}),
    ("SoftmaxCrossEntropyLoss", {"x": noise(2, 3), "n": I64([2, -7])}, {"ignore_index": -7}),
    ("MaxUnpool", {"x": noise(1, 1, 2), "n": I64([[[0, 3]]])},
     {"kernel_shape": [2], "strides": [2]}),
    ("RoiAlign", {"x": noise(2, 1, 3, 3), "r": np.float32([[0, 0, 2, 2]]), "n": I64([1])},
     {"sampling_ratio": 1}),
    ("RNN", {"x": noise(2, 1, 2), "w": noise(1, 2, 2), "r": noise(1, 2, 2), "b": None,
             "n": I32([2])}, {"hidden_size": 2}),
    ("RotaryEmbedding", {"x": noise(1, 1, 1, 4), **ANGLES, "n": I64([[2]])}, {"opset": 23}),
    ("Attention", {**SPLIT, "m": None, "pk": None, "pv": None, "n": I64([3])}, {"opset": 24}),
    ("com.microsoft.RotaryEmbedding", {"x": noise(1, 1, 1, 4), "n": I64([[2]]), **ANGLES}, {}),
    ("com.microsoft.GroupQueryAttention", {**TOKEN, **CACHE, "n": I32([3]),
     "all": np.array(4, I32)},
     {"outputs": 3, **HEADS}),
    ("com.microsoft.MultiHeadAttention", {**TOKEN, "b": None, "n": I32([1])}, {"num_heads": 1}),
    ("com.microsoft.EmbedLayerNormalization",
     {"n": I32([[2, 0]]), "s": I32([[0, 1]]), **TABLES, "g": noise(2), "b": noise(2)},
     {"outputs": 2}),
]  # fmt: skip


def results(model, inputs):
    return {name: value.numpy() for name, value in model(inputs).items()}


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_an_operator_refuses_a_number_just_out_of_range(op, inputs, attributes, device, tmp_path):
    path = save(one_node(op, inputs, **attributes), tmp_path)
    inputs = {name: value for name, value in inputs.items() if value is not None}
    model, right = frit.load(path, device), inputs["n"]
    for wrong in right.max() + 1, -1000:
        stray = np.where(right == right.max(), wrong, right).astype(right.dtype)
        with pytest.raises(frit.IndexError, match=rf"'out0' \({op}\): .* is out of range for axis"):
            results(model, inputs | {"n": stray})
    assert_allclose(results(model, inputs)["out0"], peer(path, inputs)["out0"], 1e-4, 1e-5)


@pytest.mark.parametrize("indices", ["i = Identity(given)", "i = Constant<value_ints = [0, 4]>()"])
def test_an_index_is_checked_against_the_size_of_this_call(indices, device):
    source = parse(f"main (float[n] x, int64[2] given) => (y) {{ {indices} y = Gather(x, i) }}")
    model = frit.load(source.SerializeToString(), device, dims={"n": (1, 8)})
    for form in model, frit.load(model.to_bytes(), device):
        with pytest.raises(IndexError, match="index 4 is out of range for axis 0 of size 4"):
            results(form, {"x": noise(4), "given": I64([0, 4])})
        assert results(form, {"x": noise(5), "given": I64([0, 4])})["y"][1] == noise(5)[4]


def test_an_index_that_steers_a_shape_is_checked(device):
    source = parse("""main (int64[2] sizes, int64[1] i) => (y) {
        size = Gather(sizes, i)
        y = ConstantOfShape(size) }""")
    model = frit.load(source.SerializeToString(), device)
    assert model([2, 3], [1])["y"].shape == (3,)
    with pytest.raises(IndexError, match="index 2 is out of range"):
        model([2, 3], [2])
