"""Times data-parallel training of a small GPT on the CPU: one rank, and then many on equal shares.

The ranks also run once with no communication, which shows what the shared machine itself costs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np

import frit
from frit import Tensor, distributed, nn
from training_networks import block

VOCABULARY, TOKENS, HEAD = 4096, 256, 64


def run_rank(options: argparse.Namespace) -> None:
    # Neighbours in this list are often two threads of a core, so a lone rank has the same share.
    first = distributed.local_rank() * options.cores
    os.sched_setaffinity(0, options.cpus[first : first + options.cores])
    device = frit.Device("cpu", threads=options.cores)
    parameters = nn.Parameters(device)
    embedding = nn.Embedding(parameters["embedding"], VOCABULARY, options.width)
    blocks = [
        block(parameters[layer], options.width, options.width // HEAD)
        for layer in range(options.layers)
    ]
    head = nn.Linear(parameters["head"], options.width, VOCABULARY)
    trained = parameters.trainable()
    optimizer = nn.AdamW(trained, 3e-4)

    @frit.jit
    def step(tokens: Tensor, labels: Tensor) -> Tensor:
        def loss() -> Tensor:
            x = embedding(tokens)
            for layer in blocks:
                x = layer(x)
            return nn.cross_entropy(head(x), labels)

        value, gradients = frit.value_and_grad(loss, trained)
        if options.role == "together":
            gradients = distributed.average_gradients(gradients, bucket_bytes=options.bucket_bytes)
        optimizer.step(gradients)
        return value

    text = np.random.default_rng(distributed.rank()).integers(
        0, VOCABULARY, (options.batch, TOKENS + 1)
    )
    batch = [frit.tensor(part, device=device) for part in (text[:, :TOKENS], text[:, 1:])]
    for _ in range(2):
        step(*batch).item()
    distributed.barrier()
    start = time.perf_counter()
    for _ in range(options.steps):
        step(*batch).item()
    distributed.barrier()
    if distributed.rank() == 0:
        seconds = (time.perf_counter() - start) / options.steps
        print(json.dumps({"seconds": seconds, "parameters": sum(x.size for x in trained)}))


def measure(role: str, ranks: int) -> Any:
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    command = [sys.executable, __file__, *sys.argv[1:], "--role", role]
    return json.loads(
        subprocess.check_output([*launcher, "-n", str(ranks), *command] if ranks > 1 else command)
    )


def cpus_by_core() -> list[int]:
    def siblings(cpu: int) -> list[int]:
        with open(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") as file:
            return [int(number) for number in file.read().replace("-", ",").split(",")]

    return sorted(os.sched_getaffinity(0), key=siblings)


def main() -> None:
    cpus = cpus_by_core()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=2 if len(cpus) > 2 else 1, help="of a rank")
    parser.add_argument("--ranks", type=int, help="default: as many as the cores allow")
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--batch", type=int, default=8, help="sequences of 256 tokens for a rank")
    parser.add_argument("--bucket-bytes", type=int, default=32 << 20)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--role", choices=("alone", "together"), help=argparse.SUPPRESS)
    options = parser.parse_args(namespace=argparse.Namespace(cpus=cpus))
    if options.role:
        return run_rank(options)
    ranks = options.ranks or len(cpus) // options.cores
    if ranks * options.cores > len(cpus):
        parser.error(f"there are only {len(cpus)} cores")
    cases = {
        "1 rank": ("alone", 1),
        f"{ranks} ranks, with no communication": ("alone", ranks),
        f"{ranks} ranks": ("together", ranks),
    }
    rounds = [[measure(*case) for case in cases.values()] for _ in range(options.rounds)]
    seconds = [statistics.median(x["seconds"] for x in runs) for runs in zip(*rounds, strict=True)]
    parameters, tokens = rounds[0][0]["parameters"], options.batch * TOKENS
    sent = 2 * (ranks - 1) / ranks * 4 * parameters
    print(
        f"{parameters / 1e6:.1f}M parameters; a rank has {options.cores} cores and {tokens} tokens,"
    )
    print(f"and sends {sent / 1e6:.0f} MB a step\n")
    print("| Job | Step, ms | Tokens a second | Of linear scaling |\n|---|---|---|---|")
    for (name, (_, count)), step in zip(cases.items(), seconds, strict=True):
        print(
            f"| {name} | {step * 1e3:.0f} | {count * tokens / step:.0f} | {seconds[0] / step:.0%} |"
        )


if __name__ == "__main__":
    main()
