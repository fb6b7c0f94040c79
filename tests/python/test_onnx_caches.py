"""Decoders' caches of keys and values, with open sizes: copied, and updated where they lie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from harness import noise, parse

HEADS, GROUPS, DEPTH, SLOTS = 6, 2, 16, 700
PAST = f"float[batch, {GROUPS}, past, {DEPTH}]"
PORTS = (
    f"float[batch, new, {HEADS * DEPTH}] q, float[batch, new, {GROUPS * DEPTH}] k, "
    f"float[batch, new, {GROUPS * DEPTH}] v, {PAST} past_k, {PAST} past_v"
)
GROUPED = f"""main ({PORTS}, int32[batch] last, int64[batch, total] mask) => (y, keys, values) {{
    length = Shape<start = 1>(mask)
    narrow = Cast<to = 6>(length)
    total = Squeeze(narrow)
    y, keys, values = com.microsoft.GroupQueryAttention
        <num_heads = {HEADS}, kv_num_heads = {GROUPS}, local_window_size = WINDOW>
        (q, k, v, past_k, past_v, last, total)
}}"""
STANDARD = f"""main ({PORTS}) => (y, keys, values) {{
    y, keys, values = Attention<q_num_heads = {HEADS}, kv_num_heads = {GROUPS}, is_causal = 1>
        (q, k, v, "", past_k, past_v)
}}"""
KINDS = {
    "grouped": GROUPED.replace("WINDOW", "-1"),
    "window": GROUPED.replace("WINDOW", "77"),
    "standard": STANDARD,
}


def decode(kind, device, step):
    """Calls `step(model, inputs, cache, total)` for a prompt, some tokens and a longer reply."""
    source = parse(KINDS[kind], 23).SerializeToString()
    model, reference = frit.load(source, device), frit.load(source, "reference")
    cache = dict.fromkeys(("past_k", "past_v"), np.zeros((2, GROUPS, 0, DEPTH), np.float32))
    past = 0
    for new in 3, 1, 530, 1, 2, 21:
        inputs = {"q": noise(2, new, HEADS * DEPTH), "k": noise(2, new, GROUPS * DEPTH)}
        inputs["v"] = inputs["k"][..., ::-1] + past
        if kind != "standard":
            inputs["last"] = np.full(2, past + new - 1, np.int32)
            inputs["mask"] = np.ones((2, past + new), np.int64)
        expected = {name: x.numpy() for name, x in reference(inputs | cache).items()}
        y, keys, values = step(model, inputs, cache, past + new)
        assert_allclose(y, expected["y"], 1e-5, 1e-5 * np.abs(expected["y"]).max())
        assert_array_equal(keys, expected["keys"])
        assert_array_equal(values, expected["values"])
        cache, past = {"past_k": expected["keys"], "past_v": expected["values"]}, past + new


@pytest.mark.parametrize("kind", KINDS)
def test_a_cache_that_is_passed_back_in(kind, device):
    def step(model, inputs, cache, total):
        return [x.numpy() for x in model(inputs | cache).values()]

    decode(kind, device, step)


@pytest.mark.parametrize(
    ("kind", "whole"),
    [("grouped", True), ("window", True), ("grouped", False), ("standard", False)],
)
def test_a_cache_whose_past_and_present_share_a_buffer(kind, whole):
    """The model sees either the whole buffer, or views of the part that is filled."""
    buffers = np.full((2, 2, GROUPS, SLOTS, DEPTH), np.nan, np.float32)

    def step(model, inputs, cache, total):
        past, present = (
            buffers if whole else buffers[..., :end, :] for end in (cache["past_k"].shape[2], total)
        )
        outputs = {"y": np.empty_like(inputs["q"]), "keys": present[0], "values": present[1]}
        model.run(inputs | {"past_k": past[0], "past_v": past[1]}, outputs)
        assert np.isnan(buffers[..., total:, :]).all()
        return outputs["y"], *buffers[..., :total, :]

    decode(kind, "cpu", step)


@pytest.mark.parametrize("kind", ["grouped", "window"])
def test_a_tensor_that_is_both_past_and_present(kind, device):
    keys, values = (frit.full((2, GROUPS, SLOTS, DEPTH), np.nan, device=device) for _ in range(2))

    def step(model, inputs, cache, total):
        y, earlier = frit.zeros(inputs["q"].shape, device=device), keys + 0
        outputs = {"y": y, "keys": keys, "values": values}
        model.run(inputs | {"past_k": keys, "past_v": values}, outputs)
        assert np.isnan(earlier.numpy()[..., cache["past_k"].shape[2] :, :]).all()
        return y.numpy(), keys.numpy()[..., :total, :], values.numpy()[..., :total, :]

    decode(kind, device, step)


@pytest.mark.parametrize("kind", KINDS)
def test_a_length_in_32_bits_needs_no_second_compilation(kind, device, monkeypatch, capfd):
    source = parse(KINDS[kind], 23).SerializeToString()
    plan = frit.load(frit.load(source, device).to_bytes(), device)

    def step(_model, inputs, cache, total):
        with monkeypatch.context() as patch:
            patch.setenv("FRIT_DEBUG", "3")
            outputs = [x.numpy() for x in plan(inputs | cache).values()]
        assert "=== after import" not in capfd.readouterr().err
        return outputs

    decode(kind, device, step)
