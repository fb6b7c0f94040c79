"""Times training steps beside PyTorch: compiled in bf16 on a GPU, and eager in f32 on the CPU.

Each side of each work has a process of its own. They prepare at once, and then take turns. The
memory of a side is what the GPU gets back when its process ends.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import frit
from training_networks import GPT2, SMALL
from workers import Worker

# The device, and the function that makes a step with its first arguments.
WORKS: dict[str, tuple[str, str, tuple[Any, ...]]] = {
    "gpt2": ("cuda", "transformer", (GPT2,)),
    "resnet50": ("cuda", "resnet50", ()),
    "mobilenet_v2": ("cuda", "mobilenet_v2", ()),
    "attention": ("cuda", "attention", (False,)),
    "attention_and_gradients": ("cuda", "attention", (True,)),
    "small_transformer": ("cpu", "transformer", (SMALL,)),
}
SIDES = ("training_networks", "training_peers")


def serve(side: str, name: str, _folder: Path) -> Iterator[float]:
    """Gives the seconds that it took to prepare, and then in each turn those of a step."""
    device, function, arguments = WORKS[name]
    start = time.perf_counter()
    module = importlib.import_module(side)
    dtype = "bfloat16" if device == "cuda" else "float32"
    step = getattr(module, function)(*arguments, device, dtype)

    def seconds_of(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step()
        if device == "cuda":
            (frit.Device(device).wait if side == SIDES[0] else module.torch.cuda.synchronize)()
        return (time.perf_counter() - start) / steps

    seconds_of(3)
    yield time.perf_counter() - start
    while True:
        yield seconds_of(max(2, int(0.3 / seconds_of(2))))


def freed_gigabytes(worker: Worker) -> float:
    import torch

    before = torch.cuda.mem_get_info()[0]
    worker.kill()
    worker.process.join()
    time.sleep(0.3)
    return float(torch.cuda.mem_get_info()[0] - before) / 1e9


def compare(name: str, workers: list[Worker], rounds: int) -> list[float]:
    times: list[list[float]] = [[], []]
    for _ in range(rounds):
        for worker, own in zip(workers, times, strict=True):
            worker.resume()
            own.append((worker.receive(time.monotonic() + 60) or float("nan")) * 1e3)
    ours, theirs = map(statistics.median, times)
    memory = [
        f"{freed_gigabytes(each):.2f}" if WORKS[name][0] == "cuda" else "" for each in workers
    ]
    spread = f"{min(times[0]):.3f} to {max(times[0]):.3f}"
    cells = [name, f"{ours:.3f} ({spread})", f"{theirs:.3f}", f"{theirs / ours:.2f}x", *memory]
    print(f"| {' | '.join(cells)} |")
    return [ours, theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--timeout", type=float, default=600, help="seconds to prepare")
    options = parser.parse_args()
    with ExitStack() as stack:
        workers = {
            name: [
                stack.enter_context(Worker(f"{name} in {side}", partial(serve, side, name)))
                for side in SIDES
            ]
            for name, work in WORKS.items()
            if work[0] == options.device
        }
        deadline = time.monotonic() + options.timeout
        for pair in workers.values():
            for worker in pair:
                worker.receive(deadline)
        print(
            "| Step | frit, ms | PyTorch, ms | Speed | frit, GB | PyTorch, GB |\n"
            + "|---" * 6
            + "|"
        )
        times = {name: compare(name, pair, options.rounds) for name, pair in workers.items()}
    if "attention" in times:
        ours, theirs = np.subtract(times["attention_and_gradients"], times["attention"])
        print(
            f"attention's backward pass: {ours:.3f} ms, PyTorch {theirs:.3f}, {theirs / ours:.2f}x"
        )


if __name__ == "__main__":
    main()
