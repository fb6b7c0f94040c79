"""Fine-tunes SmolLM2 on a text with low-rank adapters, and then generates from it.

    python finetune.py MODEL_FOLDER TEXT_FILE RUN_FOLDER STEPS

A run goes on from the checkpoint in RUN_FOLDER, until it has made STEPS steps in all.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

import frit
from frit import Tensor, nn

if len(sys.argv) != 5 or not sys.argv[4].isdigit():
    sys.exit(__doc__)
model, text, run = map(Path, sys.argv[1:4])
config = json.loads((model / "config.json").read_text())
stored = frit.load_arrays(model / "model.safetensors")
weights = {name: array.astype(frit.f32) for name, array in stored.items()}
frit.eval(*weights.values())
depth = config["hidden_size"] // config["num_attention_heads"]

parameters = nn.Parameters()
adapters = {
    name: nn.LoRA(parameters[name], weight.shape[1], weight.shape[0], rank=8)
    for name, weight in weights.items()
    if name.endswith(("q_proj.weight", "v_proj.weight"))
}
optimizer = nn.AdamW(parameters.trainable())


def linear(x: Tensor, name: str) -> Tensor:
    y = x @ weights[name + ".weight"].T
    return y + adapters[name + ".weight"](x) if name + ".weight" in adapters else y


def norm(x: Tensor, name: str) -> Tensor:
    squares = frit.mean(x * x, axis=-1, keepdims=True)
    return x * frit.rsqrt(squares + config["rms_norm_eps"]) * weights[name + ".weight"]


def rotated(x: Tensor) -> Tensor:
    rates = (config["rope_theta"] ** (-np.arange(0, depth, 2) / depth)).astype(np.float32)
    angles = frit.arange(x.shape[2], dtype=frit.f32)[:, None] * rates
    (a, b), cos, sin = frit.split(x, 2, axis=-1), frit.cos(angles), frit.sin(angles)
    return frit.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)


def layer(x: Tensor, name: str) -> Tensor:
    h = norm(x, name + "input_layernorm")
    q, k, v = (linear(h, f"{name}self_attn.{part}_proj") for part in "qkv")
    q, k, v = (
        y.reshape(*x.shape[:2], y.shape[2] // depth, depth).swapaxes(1, 2) for y in (q, k, v)
    )
    mixed = frit.attention(rotated(q), rotated(k), v, causal=True)
    x = x + linear(mixed.swapaxes(1, 2).reshape(x.shape), name + "self_attn.o_proj")
    h = norm(x, name + "post_attention_layernorm")
    gated = frit.silu(linear(h, name + "mlp.gate_proj")) * linear(h, name + "mlp.up_proj")
    return x + linear(gated, name + "mlp.down_proj")


def loss_of(tokens: Tensor) -> Tensor:
    x = weights["model.embed_tokens.weight"][tokens[:, :-1]]
    for number in range(config["num_hidden_layers"]):
        x = layer(x, f"model.layers.{number}.")
    return nn.cross_entropy(linear(norm(x, "model.norm"), "model.embed_tokens"), tokens[:, 1:])


@frit.jit(open_axes={"tokens": {1: "length"}})  # lines of all lengths share one plan
def step(tokens: Tensor) -> Tensor:
    loss, gradients = frit.value_and_grad(lambda: loss_of(tokens), parameters.trainable())
    optimizer.learning_rate = nn.cosine_schedule(optimizer.steps, 1e-3, warmup=5, total=200)
    optimizer.step(nn.clip_grad_norm(gradients, 1.0)[0])
    return loss


state = parameters.all() | optimizer.state.all()
checkpoint = run / "checkpoint.npz"
run.mkdir(parents=True, exist_ok=True)
if checkpoint.exists():
    for name, array in frit.load_arrays(checkpoint).items():
        state[name].assign(array)
tokenizer = frit.llm.Tokenizer(model)
lines = [tokenizer.encode(line) for line in text.read_text("utf-8-sig").splitlines()]
lines = [line for line in lines if len(line) > 1]
if not lines:
    sys.exit(f"{text} has no line of two or more tokens")
for number in range(int(optimizer.steps), int(sys.argv[4])):
    print(f"step {number}: loss {float(step(frit.tensor([lines[number % len(lines)]]))):.6f}")
    if number % 20 == 19:
        frit.save_arrays(checkpoint, state)
frit.save_arrays(checkpoint, state)

# With the adapters added to its weights, the run's folder is a model like any other.
for file in model.glob("*.json"):
    shutil.copyfile(file, run / file.name)
tuned = {name: weights[name] + adapter.delta() for name, adapter in adapters.items()}
frit.save_arrays(run / "model.safetensors", weights | tuned)
print(frit.llm.Model(run).generate(lines[0][:4], tokens=30, temperature=0).text)
