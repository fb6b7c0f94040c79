"""Times a training step of examples/digits beside the same in eager PyTorch, in turns."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

BATCH = 64
EPOCHS = 4  # the first compiles and warms up
IMAGES = 1797
SIDES = (8, 28)  # of scikit-learn's digits and of MNIST's


def frit_step(program: Path, data: Path, device: str, threads: int) -> float:
    environment = {**os.environ, "FRIT_DEVICE": device, "FRIT_THREADS": str(threads)}
    printed = subprocess.check_output([program, data, str(EPOCHS)], env=environment, text=True)
    return statistics.median(map(float, re.findall(r"(\d+) us a step", printed)[1:]))


def torch_step(data: Path, device: str) -> float:
    arrays = np.load(data)
    images, labels = (torch.tensor(arrays[name], device=device) for name in ("images", "labels"))
    network = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(64 * (images.shape[1] // 4) ** 2, 128), nn.ReLU(), nn.Linear(128, 10)),
    ).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3)
    steps, times = IMAGES * 4 // 5 // BATCH, []
    for _ in range(EPOCHS):
        batches = torch.randperm(IMAGES, device=device).split(BATCH)[:steps]
        start = time.perf_counter()
        for rows in batches:
            loss = nn.functional.cross_entropy(network(images[rows, None]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()
        times.append((time.perf_counter() - start) / steps * 1e6)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", type=Path, default=Path("build/bin/digits"))
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False
    random = np.random.default_rng(0)
    print(f"| Images | frit, us | PyTorch {torch.__version__.split('+')[0]} |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.npz"
        for side in SIDES:
            images = random.random((IMAGES, side, side), np.float32)
            np.savez(data, images=images, labels=random.integers(10, size=IMAGES))
            turns = [
                (
                    frit_step(options.program, data, options.device, options.threads),
                    torch_step(data, options.device),
                )
                for _ in range(options.rounds)
            ]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            print(f"| {side}x{side} | {ours:.0f} | {theirs:.0f} ({theirs / ours:.2f}x) |")


if __name__ == "__main__":
    main()
