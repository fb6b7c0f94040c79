"""Times frit beside its peers on the CPU, in f32 at batch 1.

Each peer lives in a process of its own, whose result is checked first. Then they and frit take
turns, so that a change in the machine's speed meets all of them alike.
"""

import argparse
import importlib.metadata
import json
import math
import multiprocessing
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from cpu_peers import PEERS, Call

TUNED_ON = ("resnet50", "efficientnet_b2", "mobilenet_v2", "vit_b_16", "bert_base")
HELD_OUT = ("googlenet", "mnasnet", "distilbert")
FURTHER = (
    *("alexnet", "vgg11_bn", "resnet18", "wide_resnet50_2", "regnet_x_1_6gf"),
    *("shufflenet_v2_x2_0", "mobilenet_v3_small", "efficientnet_v2_s", "swin_v2_t", "maxvit_t"),
)
TOLERANCE = 5e-4  # for networks with calibrated random weights
TURN_SECONDS = 0.5
SETTLE_SECONDS = 0.25  # a peer's threads spin for a while after a call


@dataclass
class Result:
    turns: dict[str, list[float]]  # milliseconds, by runtime
    gigaflop: float

    def time(self, runtime: str) -> float:
        return statistics.median(self.turns[runtime])

    def speed(self, peer: str) -> float:
        return self.time(peer) / self.time("frit")

    def cell(self, runtime: str) -> str:
        """The median, and half the range of the turns."""
        turns, median = self.turns[runtime], self.time(runtime)
        digits = max(0, 2 - math.floor(math.log10(median)))
        text = f"{median:,.{digits}f} ±{(max(turns) - min(turns)) / 2 / median:.0%}"
        return text if runtime == "frit" else f"{text} ({self.speed(runtime):.2f}x)"


def take_turns(call: Call, pipe: Connection) -> None:
    """Answers each request with the milliseconds of a call."""
    while pipe.recv():
        times: list[float] = []
        while sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        # The first call warms the caches, unless it took the whole turn.
        pipe.send(statistics.median(times[1:] or times) * 1e3)


def serve(peer: str, model: Path, threads: int, pipe: Connection) -> None:
    call = PEERS[peer](model, dict(np.load(model.with_suffix(".inputs.npz"))), threads)
    (expected,) = np.load(model.with_suffix(".expected.npz")).values()
    results = [np.array(call()) for _ in range(3)]
    pipe.send(float(np.linalg.norm(results[-1] - expected) / np.linalg.norm(expected)))
    take_turns(call, pipe)


def frit(program: Path, threads: int, *arguments: object) -> Any:
    command = [
        str(program),
        *map(str, arguments),
        "--device",
        "cpu",
        "--threads",
        str(threads),
        "--json",
    ]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def measure(model: Path, peers: list[str], options: argparse.Namespace) -> Result:
    given = [model, "-i", model.with_suffix(".inputs.npz")]
    check = ["--expect", model.with_suffix(".expected.npz"), "--tolerance", TOLERANCE]
    frit(options.program, options.threads, "run", *given, *check)
    context = multiprocessing.get_context("spawn")
    pipes = {}
    for peer in peers:
        pipe, far_end = context.Pipe()
        context.Process(target=serve, args=(peer, model, options.threads, far_end)).start()
        far_end.close()
        try:
            error = pipe.recv()
        except EOFError:
            print(f"{peer} cannot run {model.stem}")
            continue
        if error < TOLERANCE:
            pipes[peer] = pipe
        else:
            print(f"{peer} is off by {error:.1e} on {model.stem}, so it is not timed")
            pipe.send(False)
    times: dict[str, list[float]] = {name: [] for name in ("frit", *pipes)}
    for _ in range(options.rounds):
        time.sleep(SETTLE_SECONDS)
        report = frit(options.program, options.threads, "bench", *given, "--seconds", TURN_SECONDS)
        times["frit"].append(report["median_us"] / 1e3)
        for peer, pipe in pipes.items():
            pipe.send(True)
            times[peer].append(pipe.recv())
            time.sleep(SETTLE_SECONDS)
    for pipe in pipes.values():
        pipe.send(False)
    for process in multiprocessing.active_children():
        process.join()
    return Result(times, sum(kernel["flops"] for kernel in report["kernels"]) / 1e9)


def table(results: dict[str, Result], peers: list[str], peak: float) -> str:
    names = [f"{peer} {importlib.metadata.version(peer).split('+')[0]}" for peer in peers]
    rows = [["Model", "frit, ms", "Share of peak", *names], ["---"] * (3 + len(peers))]
    for model, result in results.items():
        share = result.gigaflop / result.time("frit") * 1e3 / peak
        cells = [result.cell(peer) if peer in result.turns else "" for peer in peers]
        rows.append([model, result.cell("frit"), f"{share:.0%}", *cells])
    groups: dict[str, tuple[str, ...]] = {
        "first five": TUNED_ON,
        "next three": HELD_OUT,
        "last ten": FURTHER,
    }
    groups["the five and the ten"] = TUNED_ON + FURTHER
    for label, group in groups.items():
        if not set(group) <= set(results):
            continue
        ratios = [[results[m].speed(p) for m in group if p in results[m].turns] for p in peers]
        means = [
            f"{statistics.geometric_mean(r):.2f}x" if len(r) == len(group) else "" for r in ratios
        ]
        rows.append([f"Geometric mean, {label}", "", "", *means])
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def draw(results: dict[str, Result], peers: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / (1 + len(peers))
    for place, name in enumerate(["frit", *peers]):
        speeds = [1 / each.speed(name) if name in each.turns else 0 for each in results.values()]
        axes.bar(
            np.arange(len(results)) + place * width - 0.4, speeds, width, align="edge", label=name
        )
    axes.set_xticks(range(len(results)), list(results), fontsize="small")
    axes.set_ylabel("speed, with frit as 1")
    figure.legend(loc="outside upper center", ncols=1 + len(peers), frameon=False)
    figure.savefig(path, dpi=90)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*TUNED_ON, *HELD_OUT], metavar="MODEL")
    parser.add_argument(
        "--further",
        action="store_true",
        help="also ten more of torchvision's, beside the first peer",
    )
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--program", type=Path, default=Path("build/bin/frit"))
    parser.add_argument("--folder", type=Path, default=Path(".cache/models"))
    parser.add_argument("--write", type=Path, metavar="PAGE", help="replace the page's CPU table")
    options = parser.parse_args(arguments)

    environment = {**os.environ, "FRIT_THREADS": str(options.threads)}
    peaks: list[str] = []
    gemms: list[float] = []
    results = {}
    for name in (*options.models, *(FURTHER if options.further else ())):
        if not (options.folder / f"{name}.expected.npz").exists():
            from export_models import export

            options.folder.mkdir(parents=True, exist_ok=True)
            export(name, options.folder)
        peers = options.peers if name in options.models else options.peers[:1]
        results[name] = measure(options.folder / f"{name}.onnx", peers, options)
        # The machine's speed drifts, so the ceiling is the best of the whole run.
        program = options.program.with_name("fma_peak")
        peaks.append(subprocess.check_output(program, env=environment, text=True))
        report = frit(options.program, options.threads, "bench", "gemm", "1024x1024x1024")
        gemms.append(report["median_us"])
    peak = max(peaks, key=lambda line: float(line.split()[0]))
    rate, ceiling = 2 * 1024**3 / min(gemms) / 1e3, float(peak.split()[0])
    text = (
        f"The multiply-add peak is {peak.strip()}.\n"
        f"A 1024^3 GEMM runs at {rate:.1f} GFLOP/s, {rate / ceiling:.0%} of it.\n\n"
        + table(results, options.peers, ceiling)
    )
    print(text)
    if options.write:
        before, start, rest = options.write.read_text().partition("<!-- cpu -->\n")
        options.write.write_text(before + start + text + "\n" + rest[rest.index("<!-- end -->") :])
        named = {name: results[name] for name in options.models}
        draw(named, options.peers, options.write.with_suffix(".png"))


if __name__ == "__main__":
    main()
