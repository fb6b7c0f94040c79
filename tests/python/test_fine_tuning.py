"""The layers, losses and tools of fine-tuning, and its example, against PyTorch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit
from frit import nn

EXAMPLE = Path(__file__).parents[2] / "examples/finetune/finetune.py"
WITH_FRIT = os.environ | {"PYTHONPATH": str(Path(frit.__file__).parents[1])}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def compare(peer, make, x, call=lambda layer, x: layer(x), call_peer=None):
    """The results, and the gradients by the input and by every weight, in f64."""
    import torch

    peer, parameters = peer.double(), nn.Parameters("cpu", dtype=frit.f64)
    with torch.no_grad():
        for weight in peer.parameters():
            weight.normal_(0, 0.5)
    layer = make(parameters)
    parameters.load(peer.state_dict())
    given, own = torch.tensor(x, requires_grad=True), frit.tensor(x, device="cpu")
    expected = (call_peer or call)(peer, given)
    slope = noise(*expected.shape, seed=1)
    (expected * torch.tensor(slope)).sum().backward()
    weights = {name: parameters.all()[name] for name, _ in peer.named_parameters()}

    def weighted():
        result = call(layer, own)
        return frit.sum(result * slope), result

    (_, actual), gradients = frit.value_and_grad(weighted, {"x": own, **weights}, has_aux=True)
    assert_allclose(actual, expected.detach(), atol=1e-9)
    for name, tensor in [("x", given), *peer.named_parameters()]:
        assert_allclose(gradients[name], tensor.grad, atol=1e-8, err_msg=name)


@pytest.mark.full
def test_norms_match_pytorch():
    from torch import nn as peers

    compare(peers.RMSNorm(7, 1e-6), lambda p: nn.RMSNorm(p, 7), noise(3, 4, 7))
    compare(peers.GroupNorm(3, 6), lambda p: nn.GroupNorm(p, 3, 6), noise(2, 6, 5, 4))
    large = noise(20, 4, 64, 64) + 100
    compare(
        peers.BatchNorm2d(4),
        lambda p: nn.BatchNorm(p, 4),
        large,
        lambda layer, x: layer(x, True),
        lambda layer, x: layer(x),
    )


@pytest.mark.full
@pytest.mark.parametrize(
    ("stride", "padding", "more", "groups"), [(1, 0, 0, 1), (2, 1, 1, 2), (3, 0, 2, 1)]
)
def test_transposed_convolutions_match_pytorch(stride, padding, more, groups):
    from torch import nn as peers

    options = {"strides": stride, "padding": padding, "output_padding": more, "groups": groups}
    compare(
        peers.ConvTranspose2d(4, 6, (3, 4), stride, padding, more, groups),
        lambda p: nn.ConvTranspose(p, 4, 6, (3, 4), **options),
        noise(2, 4, 5, 6),
    )


@pytest.mark.full
@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize("lengths", [None, [5, 2, 3]])
def test_recurrent_layers_match_pytorch(name, lengths):
    import torch
    from torch.nn.utils import rnn

    first = [noise(4, 3, 6, seed=seed) for seed in range(2 if name == "LSTM" else 1)]

    def joined(module, outputs, state):
        parts = [outputs, *(state if isinstance(state, tuple) else [state])]
        return module.concatenate([part.reshape(-1) for part in parts])

    def call_peer(layer, x):
        state = tuple(map(torch.tensor, first))
        packed = rnn.pack_padded_sequence(x, lengths or [5] * 3, True, enforce_sorted=False)
        outputs, last = layer(packed, state if name == "LSTM" else state[0])
        return joined(torch, rnn.pad_packed_sequence(outputs, True)[0], last)

    compare(
        getattr(torch.nn, name)(4, 6, 2, batch_first=True, bidirectional=True),
        lambda p: getattr(nn, name)(p, 4, 6, layers=2, bidirectional=True),
        noise(3, 5, 4),
        lambda layer, x: joined(frit, *layer(x, first, lengths=lengths)),
        call_peer,
    )


@pytest.mark.full
@pytest.mark.parametrize("name", ["smoothed", "probabilities", "logits", "divergence"])
def test_losses_match_pytorch(name):
    import torch
    from torch.nn import functional

    labels, target = np.array([3, -100, 0, 4]), np.random.default_rng(2).dirichlet([1] * 5, 4)
    target[0] = [0, 1, 0, 0, 0]
    theirs, x = torch.tensor(target), noise(4, 5) * 3
    x[1, 1] = 0
    ours, peer = {
        "smoothed": (
            lambda x: nn.cross_entropy(x, labels, label_smoothing=0.2),
            lambda x: functional.cross_entropy(x, torch.tensor(labels), label_smoothing=0.2),
        ),
        "probabilities": (
            lambda x: nn.binary_cross_entropy(frit.sigmoid(x), target),
            lambda x: functional.binary_cross_entropy(x.sigmoid(), theirs),
        ),
        "logits": (
            lambda x: nn.binary_cross_entropy_with_logits(x, target),
            lambda x: functional.binary_cross_entropy_with_logits(x, theirs),
        ),
        "divergence": (
            lambda x: nn.kl_div(frit.log_softmax(x), target),
            lambda x: functional.kl_div(x.log_softmax(-1), theirs, reduction="batchmean"),
        ),
    }[name]
    compare(torch.nn.Identity(), lambda _: None, x, lambda _, x: ours(x), lambda _, x: peer(x))


def test_an_adapter_starts_as_nothing_and_merges_into_its_layer():
    parameters = nn.Parameters("cpu")
    base = nn.Linear(parameters["base"], 6, 5, bias=False)
    parameters["base"].freeze()
    adapter = nn.LoRA(parameters["adapter"], 6, 5, 2, alpha=4)
    assert [weight.shape for weight in parameters.trainable()] == [(2, 6), (5, 2)]
    x = noise(3, 6).astype("f4")
    assert not np.asarray(adapter(x)).any()
    down, up = parameters.trainable()
    up.assign(frit.tensor(noise(5, 2).astype("f4"), device="cpu"))
    assert_allclose(adapter.delta(), 2 * np.asarray(up) @ np.asarray(down), atol=1e-6)
    merged = parameters.all()["base.weight"] + adapter.delta()
    assert_allclose(base(x) + adapter(x), x @ np.asarray(merged).T, atol=1e-5)


def test_a_gradient_passes_through_quantised_weights():
    weights = frit.quantize(frit.tensor(noise(8, 64).astype("f4")), "q8_0")
    x, slope = frit.tensor(noise(3, 64).astype("f4")), noise(3, 8).astype("f4")
    gradient = frit.grad(lambda: frit.sum(frit.quantized_matmul(x, weights) * slope), x)
    assert_allclose(gradient, slope @ np.asarray(frit.dequantize(weights)), atol=1e-5)


@pytest.mark.parametrize("kind", ["bf16", "f16", "precision", "repeated"])
@pytest.mark.parametrize("scale", [1, 0.7])
def test_both_passes_round_the_logits_alike(kind, scale):
    """Then a row's probabilities sum to 1, and its gradient to 0, however large the logits are."""
    rows, classes = (2048, 8200) if kind == "repeated" else (64, 100)
    dtype = {"f16": frit.f16, "precision": frit.f32}.get(kind, frit.bf16)
    x, w, b = (
        frit.tensor(array, dtype)
        for array in (noise(rows, 8) * 8, noise(8, classes), noise(classes))
    )

    @frit.jit(precision=frit.bf16 if kind == "precision" else None)
    def slope(x, w, b):
        labels = frit.arange(rows) % classes
        return frit.grad(lambda: nn.cross_entropy((x @ w + b) * scale, labels), b)

    # With all rows alike, their errors add up.
    for row in range(4):
        total = slope(frit.tile(x[row], (rows, 1)).copy(), w, b).astype(frit.f32).sum()
        assert abs(float(total)) < 0.008


def test_both_passes_agree_on_large_scores_of_attention():
    """The gradient by a bias sums to 0 along each row."""
    query, key, value = (
        frit.tensor(noise(2, 40, 16, seed=seed) * 4, frit.bf16) for seed in range(3)
    )
    bias = frit.zeros((2, 40, 40))
    slopes = frit.grad(
        lambda: frit.attention(query, key, value / 4, mask=bias).sum(), [bias, value]
    )
    assert float(frit.abs(slopes[0].sum(-1)).max()) < 0.05
    assert_allclose(slopes[1].astype(frit.f32).sum(1), 10, rtol=3e-3)


def test_clipping_scales_all_gradients_alike():
    gradients = {"a": frit.tensor([3.0, 0.0]), "b": [frit.tensor([[4.0]])]}
    clipped, norm = nn.clip_grad_norm(gradients, 1)
    assert float(norm) == 5
    assert_allclose([clipped["a"][0], clipped["b"][0][0, 0]], [0.6, 0.8], rtol=1e-5)
    assert nn.clip_grad_norm(gradients, 6)[0]["a"].tolist() == [3, 0]


def test_accumulated_gradients_keep_what_16_bits_would_lose():
    accumulator = nn.Accumulator({"w": frit.zeros(2, frit.bf16)})
    add = frit.jit(lambda gradient: accumulator.add({"w": gradient}))
    for value in (256, 1, 1, 1):
        add(frit.full(2, value, frit.bf16))
    assert accumulator.take()["w"].tolist() == [259 / 4] * 2
    assert accumulator.take()["w"].tolist() == [0, 0]


def test_schedules_warm_up_and_fall():
    steps, options = frit.tensor([0, 5, 10, 35, 110, 500]), {"warmup": 10, "total": 110, "last": 1}
    assert_allclose(nn.linear_schedule(steps, 3, **options), [0, 1.5, 3, 2.5, 1, 1])
    assert_allclose(nn.cosine_schedule(steps, 3, **options), [0, 1.5, 3, 2 + 0.5**0.5, 1, 1], 1e-6)
    with pytest.raises(frit.InputError, match="must exceed its warm-up"):
        nn.cosine_schedule(steps, 3, warmup=10, total=10)


def test_a_scaled_loss_skips_overflows_and_keeps_small_gradients():
    weight = frit.ones(1, frit.f16)
    optimizer, scaler = nn.SGD([weight], 2.0**20), nn.LossScaler(scale=2**16, patience=2)

    @frit.jit
    def step(factor):
        scaled = frit.grad(
            lambda: scaler.scaled(frit.sum(weight.astype(frit.f32) * factor)), [weight]
        )
        optimizer.step(*scaler.unscale(scaled))
        return weight[0], optimizer.steps, scaler.state.all()["scale"]

    assert [x.item() for x in step(np.float32(4))] == [1, 0, 2**15]
    assert [x.item() for x in step(np.float32(2**-30))] == [1 - 2**-10, 1, 2**15]
    assert [x.item() for x in step(np.float32(0))] == [1 - 2**-10, 2, 2**16]


def test_recomputation_takes_containers_and_repeats_the_draws_of_dropout():
    def gradients(wrap):
        parameters = nn.Parameters("cpu")
        linear, dropout = nn.Linear(parameters["a"], 8, 8), nn.Dropout(parameters["b"], 0.5)

        def part(given, times):
            return {"y": dropout(frit.tanh(linear(given[0])), True) * times}

        x = frit.tensor(noise(5, 8).astype("f4"), device="cpu")
        return frit.grad(
            lambda: frit.sum(wrap(part, [x], 3)["y"] ** 2), [x, *parameters.trainable()]
        )

    plain = gradients(lambda function, *arguments: function(*arguments))
    for actual, expected in zip(gradients(frit.recompute), plain, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


def test_a_recomputed_function_may_write_to_its_argument():
    def part(a):
        a += 1
        return a * a

    x = frit.ones(1)

    def loss():
        h = x * 2
        return frit.sum(frit.recompute(part, h) + h * h)

    assert frit.grad(loss, x).tolist() == [24]
    assert frit.recompute(part, x).tolist() == [4] and x.tolist() == [2]


def test_padding_of_a_recurrent_layer_is_not_read_and_lengths_compile_once(capsys):
    layer = nn.GRU(nn.Parameters("cpu"), 3, 4, bidirectional=True)

    @frit.jit(open_axes={"x": {1: "steps"}})
    def last_state(x, lengths):
        print("traced")
        return layer(x, lengths=lengths)[1]

    x = noise(2, 9, 3).astype("f4")
    short = last_state(x[:, :4].copy(), np.array([4, 4]))
    x[:, 4:] = np.nan
    assert_allclose(last_state(x, np.array([4, 4])), short, atol=1e-6, equal_nan=False)
    assert capsys.readouterr().out == "traced\n"
    with pytest.raises(IndexError, match="GRU: length"):
        last_state(x, np.array([4, 10])).tolist()


def test_the_example_explains_its_arguments():
    result = subprocess.run(
        [sys.executable, EXAMPLE], capture_output=True, text=True, env=WITH_FRIT
    )
    assert result.returncode == 1 and "MODEL_FOLDER TEXT_FILE RUN_FOLDER STEPS" in result.stderr


@pytest.mark.full
def test_the_example_follows_pytorch_and_resumes(tmp_path):
    import torch
    import transformers
    from huggingface_hub import snapshot_download

    model = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
    lines = [f"The robot number {n} carries{' very' * n} green apples to Lisbon." for n in range(7)]
    text, run = tmp_path / "text.txt", tmp_path / "run"
    text.write_text("\n".join(lines))

    def train(steps):
        command = [sys.executable, EXAMPLE, model, text, run, str(steps)]
        return subprocess.check_output(command, text=True, env=WITH_FRIT)

    train(0)
    first = dict(np.load(run / "checkpoint.npz"))
    printed = train(30) + train(50)
    assert "apples" in printed

    network = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    network.requires_grad_(False)
    adapters = []
    for name, module in network.named_modules():
        if name.endswith(("q_proj", "v_proj")):
            a, b = (
                torch.tensor(first[f"{name}.weight.lora_{part}.weight"], requires_grad=True)
                for part in "AB"
            )
            adapters += [a, b]
            module.register_forward_hook(lambda _, x, y, a=a, b=b: y + x[0] @ a.T @ b.T)
    optimizer = torch.optim.AdamW(adapters, 1e-3)
    schedule = transformers.get_cosine_schedule_with_warmup(optimizer, 5, 200)
    tokenizer, expected = transformers.AutoTokenizer.from_pretrained(model), []
    for number in range(50):
        tokens = tokenizer(lines[number % len(lines)], return_tensors="pt").input_ids
        loss = network(tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapters, 1.0)
        optimizer.step()
        schedule.step()
        expected.append(loss.item())
    actual = list(map(float, re.findall(r"loss (\S+)", printed)))
    print("largest difference:", np.abs(np.subtract(actual, expected)).max())
    assert expected[-1] < expected[0] / 3
    assert_allclose(actual, expected, atol=1e-3)
