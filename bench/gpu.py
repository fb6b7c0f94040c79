"""Times frit beside cuBLAS, PyTorch attention and torch.compile on an NVIDIA GPU.

Each work is prepared and checked in a process of its own, all at once. Then they take turns on
the idle GPU, frit and its peer alternating. Both are timed the same way: calls queued back to
back with the inputs on the device, the peer as a CUDA graph. The groups "opencl" and "vulkan" run
frit through those drivers of the same GPU, and "nak" through Mesa's compiler.
"""

import argparse
import json
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch

from gpu_works import MODEL_LIMIT, Prepared, Work, all_works

GROUPS = ("batch1", "batch32", "gemm", "attention", "stream", "accuracy", "opencl", "vulkan", "nak")
F32_OPERATOR_LIMIT = 1e-5
WARM_UP_SECONDS = 0.1
BATCH_SECONDS = 4e-3
EXIT_SECONDS = 2


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    wanted = expected.double().flatten()
    return float((actual.double().flatten() - wanted).norm() / wanted.norm())


def call_frit(program: Path, verb: str, work: Prepared, *flags: str) -> str:
    command = [
        str(program.resolve()),
        verb,
        str(work.model),
        "-i",
        str(work.inputs),
    ]
    return subprocess.run([*command, *flags], check=True, stdout=subprocess.PIPE, text=True).stdout


def frit_error(program: Path, work: Prepared, *flags: str) -> float:
    path = work.model.with_name("outputs.npz")
    call_frit(program, "run", work, "-o", str(path), *flags)
    with np.load(path) as outputs:
        actual = torch.from_numpy(outputs[outputs.files[0]]).cuda()
    path.unlink()
    return relative_error(actual, work.expected)


def time_frit(program: Path, work: Prepared, device: str, seconds: float) -> float:
    flags = [*work.flags, "--device", device, "--json", "--seconds", str(seconds)]
    return float(json.loads(call_frit(program, "bench", work, *flags))["median_us"])


def capture(function: Callable[[], torch.Tensor]) -> torch.cuda.CUDAGraph:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    return graph


def time_graph(graph: torch.cuda.CUDAGraph, seconds: float) -> float:
    """The median microseconds of one replay."""

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            graph.replay()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    calls, end = 1, time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < end:
        calls = max(1, int(BATCH_SECONDS / sample(calls)))
    samples, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        samples.append(sample(calls))
    return statistics.median(samples) * 1e6


def serve(work: Work, options: argparse.Namespace, pipe: Connection) -> None:
    """Sends the errors, waits for its turn, and sends the times."""
    torch.manual_seed(0)
    torch.set_num_threads(2)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        prepared = work.prepare(Path(folder))
        error = frit_error(options.frit, prepared, *prepared.flags, "--device", work.device)
        result = {"error": error}
        result["limit"] = prepared.limit or F32_OPERATOR_LIMIT
        if prepared.rival is not None:
            result["limit"] = 2 * relative_error(prepared.rival, prepared.expected)
        if work.group == "accuracy":
            pipe.send(
                result | {"f32_error": frit_error(options.frit, prepared, "--device", work.device)}
            )
            return
        if not work.peer:
            pipe.send(result)
            return
        time_on = partial(time_frit, options.frit, prepared)
        time_peer = prepared.timer or partial(time_graph, capture(prepared.peer))
        if prepared.peer_device:
            time_peer = partial(time_on, prepared.peer_device)
        pipe.send(result)
        pipe.recv()
        ours, theirs = [], []
        for _ in range(options.rounds):
            theirs.append(time_peer(options.seconds) / prepared.peer_share)
            ours.append(time_on(work.device, options.seconds))
        pipe.send({"frit_us": statistics.median(ours), "peer_us": statistics.median(theirs)})


def is_right(result: dict[str, float]) -> bool:
    return result["error"] <= result["limit"] and result.get("f32_error", 0) <= MODEL_LIMIT


def receive(work: Work, pipe: Connection) -> dict[str, float]:
    """The next results of a work, or a wrong one if its process died, which has then said why."""
    try:
        result = pipe.recv()
    except EOFError:
        result = {"error": math.nan, "limit": 0.0}
    print(f"{work.name}: {result}", file=sys.stderr)
    return dict(result)


def measure(works: list[Work], options: argparse.Namespace) -> list[dict[str, float]]:
    context = multiprocessing.get_context("spawn")
    pipes, processes = [], []
    for work in works:
        near, far = context.Pipe()
        processes.append(context.Process(target=serve, args=(work, options, far)))
        processes[-1].start()
        far.close()
        pipes.append(near)
    try:
        results = [receive(work, pipe) for work, pipe in zip(works, pipes, strict=True)]
        for work, pipe, result in zip(works, pipes, results, strict=True):
            if work.peer and is_right(result):
                pipe.send(None)
                result.update(receive(work, pipe))
        return results
    finally:
        for process in processes:
            process.join(EXIT_SECONDS)
            process.terminate()


def report(works: list[Work], results: list[dict[str, float]]) -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Work | Peer | frit, us | Peer, us | Speed | Error | Limit |\n" + "|---" * 7 + "|")
    speeds: dict[str, list[float]] = {}
    for work, result in zip(works, results, strict=True):
        errors = f"{result['error']:.1e} | {result['limit']:.1e}"
        if "frit_us" not in result:
            cells = f"f32 error {result.get('f32_error', result['error']):.1e} | | | "
        else:
            speed = result["peer_us"] / result["frit_us"]
            speeds.setdefault(work.group, []).append(speed)
            cells = (
                f"{work.peer} | {result['frit_us']:.1f} | {result['peer_us']:.1f} | {speed:.2f}x"
            )
            if work.goal:
                cells += f", {'meets' if speed >= work.goal else 'MISSES'} {work.goal}x"
        print(f"| {work.name} | {cells} | {errors}{'' if is_right(result) else ' WRONG'} |")
    print()
    for group, values in speeds.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(values):.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--frit", type=Path, default=Path("build/bin/frit"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="of timing, in each round")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no NVIDIA GPU")
    works = [work for work in all_works() if work.group in (options.groups or GROUPS)]
    with tempfile.TemporaryDirectory() as vendors:
        # NVIDIA's OpenCL driver is often installed without the file that names it.
        Path(vendors, "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        os.environ["OCL_ICD_VENDORS"] = vendors
        subprocess.run([options.frit.resolve(), "devices"], check=True)
        results = measure(works, options)
    report(works, results)
    return 0 if all(map(is_right, results)) else 1


if __name__ == "__main__":
    sys.exit(main())
