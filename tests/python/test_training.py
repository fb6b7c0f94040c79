"""Layers, gradients, optimisers and safetensors against PyTorch."""

import os
import re
import subprocess

import numpy as np
import pytest

from harness import PROGRAM


def example(name, device, *arguments):
    environment = {**os.environ, "FRIT_DEVICE": device}
    return subprocess.check_output(
        [PROGRAM.with_name(name), *arguments], env=environment, text=True
    )


@pytest.mark.full
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_twenty_steps_follow_pytorch(tmp_path, optimizer):
    import torch
    from safetensors.torch import load_file, save_file
    from torch import nn

    torch.manual_seed(0)
    net = nn.Module()
    net.conv, net.batch_norm = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
    net.embedding, net.attention = nn.Embedding(5, 8), nn.MultiheadAttention(8, 2, batch_first=True)
    net.layer_norm, net.head = nn.LayerNorm(8), nn.Linear(8, 4)
    images, words, labels = (
        torch.randn(12, 3, 8, 8),
        torch.randint(5, (12, 16)),
        torch.arange(12) % 4,
    )
    start, end = tmp_path / "start.safetensors", tmp_path / "end.safetensors"
    save_file({**net.state_dict(), "images": images, "words": words, "labels": labels}, start)
    command = [PROGRAM.with_name("train_for_test"), optimizer, start, end]
    subprocess.run(command, check=True, env={"FRIT_DEVICE": "cpu", **os.environ})

    stepper = (
        torch.optim.AdamW(net.parameters(), 0.01)
        if optimizer == "adamw"
        else torch.optim.SGD(net.parameters(), 0.05, momentum=0.9, weight_decay=0.01)
    )
    future = torch.ones(16, 16, dtype=torch.bool).triu(1)
    losses = []
    for _ in range(20):
        image = nn.functional.max_pool2d(nn.functional.gelu(net.batch_norm(net.conv(images))), 2)
        tokens = image.flatten(2).transpose(1, 2) + net.embedding(words)
        mixed = net.layer_norm(tokens + net.attention(tokens, tokens, tokens, attn_mask=future)[0])
        loss = nn.functional.cross_entropy(net.head(mixed.mean(1)), labels)
        stepper.zero_grad()
        loss.backward()
        stepper.step()
        losses.append(loss.item())
    results = load_file(end)
    print((results["losses"] - torch.tensor(losses)).abs().max())
    assert losses[-1] < losses[0] / 1.5
    assert results["losses"].tolist() == pytest.approx(losses, abs=1e-4)
    for name in ("conv.weight", "batch_norm.running_var", "embedding.weight", "head.bias"):
        assert torch.allclose(results[name], net.state_dict()[name], atol=1e-4), name


@pytest.mark.full
def test_the_digits_example_reads_held_out_digits(tmp_path, device):
    from sklearn.datasets import load_digits

    digits, data = load_digits(), tmp_path / "digits.npz"
    np.savez(data, images=digits.images, labels=digits.target)
    printed = example("digits", device, data)
    assert float(re.findall(r"([\d.]+)% of 359", printed)[-1]) >= 97
