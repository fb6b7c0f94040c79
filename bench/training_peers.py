"""The steps of training_networks.py in PyTorch. On a GPU they are compiled, under autocast."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from training_networks import ATTENTION, IMAGES, Step, Transformer


def training_step(network: nn.Module, x: Tensor, labels: Tensor) -> Step:
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)

    def loss_of(x: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=x.is_cuda):
            return functional.cross_entropy(network(x).flatten(0, -2), labels.flatten())

    compiled = torch.compile(loss_of) if x.is_cuda else loss_of

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = compiled(x, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.first, self.second = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.first(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.second(x))))


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Transformer) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.randn(shape.vocabulary, shape.width) * 0.02)
        self.places = nn.Parameter(torch.randn(shape.tokens, shape.width) * 0.02)
        blocks = [Block(shape.width, shape.heads) for _ in range(shape.layers)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(shape.width))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(functional.embedding(tokens, self.words) + self.places) @ self.words.T


def transformer(shape: Transformer, device: str, _dtype: str) -> Step:
    text = torch.randint(shape.vocabulary, (2, shape.batch, shape.tokens), device=device)
    return training_step(Decoder(shape).to(device), *text)


def classifier(network: nn.Module, device: str) -> Step:
    torch.backends.cudnn.benchmark = True
    network = network.to(device, memory_format=torch.channels_last)
    images = torch.randn(IMAGES, device=device).to(memory_format=torch.channels_last)
    return training_step(network, images, torch.randint(1000, IMAGES[:1], device=device))


def resnet50(device: str, _dtype: str) -> Step:
    return classifier(torchvision.models.resnet50(), device)


def mobilenet_v2(device: str, _dtype: str) -> Step:
    return classifier(torchvision.models.mobilenet_v2(dropout=0), device)


def attention(has_gradients: bool, device: str, dtype: str) -> Step:
    *operands, slope = torch.randn((4, *ATTENTION), device=device, dtype=getattr(torch, dtype))
    q, k, v = (operand.clone().requires_grad_() for operand in operands)

    def step() -> object:
        result = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return torch.autograd.grad(result, (q, k, v), slope) if has_gradients else result

    # As a graph, since the host would take longer than the GPU.
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: (graph.replay(), step)
