"""Training steps of published networks, in frit. training_peers.py has the same in PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import frit
from frit import Tensor, nn

Layer = Callable[[Tensor], Tensor]
Step = Callable[[], Any]


class Transformer(NamedTuple):
    layers: int
    width: int
    heads: int
    vocabulary: int
    batch: int
    tokens: int


GPT2 = Transformer(12, 768, 12, 50257, 8, 1024)
SMALL = Transformer(4, 256, 4, 4096, 8, 128)
ATTENTION = (8, 12, 1024, 64)
IMAGES = (64, 3, 224, 224)


def training_step(parameters: nn.Parameters, network: Layer, x: Tensor, labels: Tensor) -> Step:
    weights = parameters.trainable()
    optimizer = nn.AdamW(weights, 1e-4)

    @frit.jit
    def step(x: Tensor, labels: Tensor) -> Tensor:
        loss, gradients = frit.value_and_grad(lambda: nn.cross_entropy(network(x), labels), weights)
        optimizer.step(gradients)
        return loss

    return partial(step, x, labels)


def block(parameters: nn.Parameters, width: int, heads: int) -> Layer:
    first, second = (nn.LayerNorm(parameters[name], width) for name in ("ln_1", "ln_2"))
    attention = nn.Attention(parameters["attention"], width, heads)
    up = nn.Linear(parameters["up"], width, 4 * width)
    down = nn.Linear(parameters["down"], 4 * width, width)

    def layer(x: Tensor) -> Tensor:
        x = x + attention(first(x), causal=True)
        return x + down(frit.gelu(up(second(x))))

    return layer


def transformer(shape: Transformer, device: str, dtype: str) -> Step:
    parameters, random = nn.Parameters(device, dtype=dtype), np.random.default_rng(0)

    def table(name: str, rows: int) -> Tensor:
        values = random.standard_normal((rows, shape.width), np.float32) * 0.02
        return parameters.add(name, frit.tensor(values, device=device).astype(dtype))

    words, places = table("words", shape.vocabulary), table("places", shape.tokens)
    blocks = [block(parameters[number], shape.width, shape.heads) for number in range(shape.layers)]
    last = nn.LayerNorm(parameters["ln_f"], shape.width)

    def network(tokens: Tensor) -> Tensor:
        x = frit.take(words, tokens, axis=0) + places
        for layer in blocks:
            x = layer(x)
        return last(x) @ words.T

    text = random.integers(shape.vocabulary, size=(2, shape.batch, shape.tokens))
    return training_step(parameters, network, *(frit.tensor(part, device=device) for part in text))


def normed_conv(
    parameters: nn.Parameters,
    inputs: int,
    outputs: int,
    size: int,
    stride: int = 1,
    groups: int = 1,
) -> Layer:
    conv = nn.Conv(
        parameters["conv"],
        inputs,
        outputs,
        (size, size),
        strides=stride,
        padding=size // 2,
        groups=groups,
        bias=False,
    )
    norm = nn.BatchNorm(parameters["norm"], outputs)
    return lambda x: norm(conv(x), True)


def bottleneck(parameters: nn.Parameters, inputs: int, width: int, stride: int) -> Layer:
    first = normed_conv(parameters[0], inputs, width, 1)
    second = normed_conv(parameters[1], width, width, 3, stride)
    third = normed_conv(parameters[2], width, 4 * width, 1)
    skip = normed_conv(parameters[3], inputs, 4 * width, 1, stride) if inputs != 4 * width else None
    return lambda x: frit.relu(
        third(frit.relu(second(frit.relu(first(x))))) + (skip(x) if skip else x)
    )


def labelled_images(device: str) -> tuple[Tensor, Tensor]:
    random = np.random.default_rng(0)
    images = frit.tensor(random.standard_normal(IMAGES, np.float32), device=device)
    return images, frit.tensor(random.integers(1000, size=IMAGES[0]), device=device)


def resnet50(device: str, dtype: str, depths: tuple[int, ...] = (3, 4, 6, 3)) -> Step:
    parameters = nn.Parameters(device, dtype=dtype)
    stem, blocks, channels = normed_conv(parameters["stem"], 3, 64, 7, 2), [], 64
    for stage, depth in enumerate(depths):
        for number in range(depth):
            stride = 2 if stage > 0 and number == 0 else 1
            blocks.append(bottleneck(parameters[stage][number], channels, 64 << stage, stride))
            channels = 256 << stage
    head = nn.Linear(parameters["head"], channels, 1000)

    def network(images: Tensor) -> Tensor:
        x = frit.max_pool(frit.relu(stem(images.astype(dtype))), 3, strides=2, padding=1)
        for layer in blocks:
            x = layer(x)
        return head(frit.mean(x, axis=(2, 3)))

    return training_step(parameters, network, *labelled_images(device))


def inverted_residual(
    parameters: nn.Parameters, inputs: int, wide: int, outputs: int, stride: int
) -> Layer:
    widen = normed_conv(parameters[0], inputs, wide, 1) if wide != inputs else None
    depthwise = normed_conv(parameters[1], wide, wide, 3, stride, wide)
    narrow = normed_conv(parameters[2], wide, outputs, 1)

    def layer(x: Tensor) -> Tensor:
        y = narrow(frit.clip(depthwise(frit.clip(widen(x), 0, 6) if widen else x), 0, 6))
        return x + y if inputs == outputs else y

    return layer


def mobilenet_v2(device: str, dtype: str) -> Step:
    """Without its dropout."""
    parameters = nn.Parameters(device, dtype=dtype)
    stem, blocks, channels = normed_conv(parameters["stem"], 3, 32, 3, 2), list[Layer](), 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for outputs, depth, stride in stages:
        for number in range(depth):
            wide = channels * (6 if blocks else 1)
            own = parameters[len(blocks)]
            blocks.append(inverted_residual(own, channels, wide, outputs, 1 if number else stride))
            channels = outputs
    last = normed_conv(parameters["last"], channels, 1280, 1)
    head = nn.Linear(parameters["head"], 1280, 1000)

    def network(images: Tensor) -> Tensor:
        x = frit.clip(stem(images.astype(dtype)), 0, 6)
        for layer in blocks:
            x = layer(x)
        return head(frit.mean(frit.clip(last(x), 0, 6), axis=(2, 3)))

    return training_step(parameters, network, *labelled_images(device))


def attention(has_gradients: bool, device: str, dtype: str) -> Step:
    """Causal attention, with its gradients or without."""
    operands = [
        frit.random_normal(ATTENTION, seed, device=device).astype(dtype) for seed in range(4)
    ]
    frit.eval(*operands)

    @frit.jit
    def step(query: Tensor, key: Tensor, value: Tensor, slope: Tensor) -> Any:
        def forward() -> Tensor:
            return frit.attention(query, key, value, causal=True)

        if not has_gradients:
            return forward()
        return frit.grad(lambda: frit.sum(forward() * slope), [query, key, value])

    return partial(step, *operands)
