"""Times frit beside cuBLAS, PyTorch attention and torch.compile on an NVIDIA GPU.

Each work is prepared and checked in a process of its own, all at once. Then they take turns on
the idle GPU, frit and its peer alternating. Both are timed the same way: calls queued back to
back with the inputs on the device, the peer as a CUDA graph. The groups "opencl" and "vulkan" run
frit through those drivers of the same GPU, and "nak" through Mesa's compiler.

A row is printed as soon as it is known. A work that fails or hangs loses only its own.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch

from gpu_works import MODEL_LIMIT, Prepared, Work, all_works
from workers import Worker

GROUPS = (
    "batch1",
    "batch32",
    "light",
    "held_out",
    "unet",
    "gemm",
    "wide",
    "bytes",
    "attention",
    "loop",
    "stream",
    "accuracy",
    "opencl",
    "vulkan",
    "nak",
)
F32_OPERATOR_LIMIT = 1e-5
WARM_UP_SECONDS = 0.1
BATCH_SECONDS = 4e-3

Result = dict[str, float]


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    wanted = expected.double().flatten()
    return float((actual.double().flatten() - wanted).norm() / wanted.norm())


def call_frit(program: Path, verb: str, work: Prepared, *flags: str, **environment: str) -> str:
    command = [str(program.resolve()), verb, str(work.model), "-i", str(work.inputs), *flags]
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def frit_error(program: Path, work: Prepared, *flags: str) -> float:
    path = work.model.with_name("outputs.npz")
    call_frit(program, "run", work, "-o", str(path), *flags)
    with np.load(path) as outputs:
        actual = torch.from_numpy(outputs["y" if "y" in outputs else outputs.files[0]]).cuda()
    path.unlink()
    return relative_error(actual, work.expected)


def time_frit(options: argparse.Namespace, work: Prepared, device: str, seconds: float) -> float:
    flags = [*work.flags, "--device", device, "--json", "--seconds", str(seconds)]
    flags += ["--tune"] if options.tune else []
    return float(json.loads(call_frit(options.frit, "bench", work, *flags))["median_us"])


def time_compiler(program: Path, work: Prepared, device: str) -> float:
    """The milliseconds until frit is ready, with an empty cache."""
    flags = [*work.flags, "--device", device, "--json", "--seconds", "0"]
    with tempfile.TemporaryDirectory() as cache:
        report = call_frit(program, "bench", work, *flags, FRIT_CACHE_DIR=cache)
    return float(json.loads(report)["compile_ms"])


def capture(function: Callable[[], torch.Tensor]) -> torch.cuda.CUDAGraph:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    return graph


def time_calls(function: Callable[[], object], seconds: float) -> float:
    """The median microseconds of one call."""

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            function()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    calls, end = 1, time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < end:
        calls = max(1, int(BATCH_SECONDS / sample(calls)))
    samples, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        samples.append(sample(calls))
    return statistics.median(samples) * 1e6


def check(work: Work, prepared: Prepared, program: Path) -> Result:
    result = {
        "error": frit_error(program, prepared, *prepared.flags, "--device", work.device),
        "limit": prepared.limit or F32_OPERATOR_LIMIT,
    }
    if prepared.rival is not None:
        result["limit"] = prepared.slack * relative_error(prepared.rival, prepared.expected)
    if work.group == "accuracy":
        result["f32_error"] = frit_error(program, prepared, "--device", work.device)
    return result


def peer_timer(
    work: Work, prepared: Prepared, options: argparse.Namespace
) -> Callable[[float], float] | None:
    if not work.peer:
        return None
    if work.peer_device:
        return partial(time_frit, options, prepared, work.peer_device)
    if prepared.peer_work:
        return partial(time_frit, options, prepared.peer_work, work.device)
    if prepared.timer:
        return prepared.timer
    return partial(time_calls, capture(prepared.peer).replay if prepared.replays else prepared.peer)


def serve(work: Work, options: argparse.Namespace, folder: Path) -> Iterator[Result]:
    """Gives the errors and then, in its turn, the times."""
    torch.manual_seed(0)
    torch.set_num_threads(2)
    with torch.no_grad():
        prepared = work.prepare(folder)
        errors = check(work, prepared, options.frit)
        time_peer = peer_timer(work, prepared, options)
        yield errors
        ours, theirs = [], []
        for _ in range(options.rounds):
            try:
                theirs += [time_peer(options.seconds) / prepared.peer_share] if time_peer else []
            except subprocess.CalledProcessError:
                time_peer = None  # it has said why
            ours.append(time_frit(options, prepared, work.device, options.seconds))
        times = {"frit_us": statistics.median(ours)}
        if theirs:
            times["peer_us"] = statistics.median(theirs)
        if work.peer_device and theirs:
            times["frit_ms"] = time_compiler(options.frit, prepared, work.device)
            times["peer_ms"] = time_compiler(options.frit, prepared, work.peer_device)
        yield times


def is_right(result: Result) -> bool:
    return (
        "error" in result
        and result["error"] <= result["limit"]
        and result.get("f32_error", 0) <= MODEL_LIMIT
    )


def is_complete(work: Work, result: Result) -> bool:
    last = "f32_error" if work.group == "accuracy" else "peer_us" if work.peer else "frit_us"
    return is_right(result) and last in result


def row(work: Work, result: Result) -> str:
    def cell(key: str, form: str) -> str:
        return format(result[key], form) if key in result else ""

    speed, notes = "", []
    if "peer_us" in result:
        ratio = result["peer_us"] / result["frit_us"]
        speed = f"{ratio:.2f}x"
        if work.goal:
            notes.append(f"{'meets' if ratio >= work.goal else 'MISSES'} {work.goal}x")
    if "f32_error" in result:
        notes.append(f"f32 error {result['f32_error']:.1e}")
    if "frit_ms" in result:
        notes.append(f"compiles in {result['frit_ms']:.0f} ms, its peer in {result['peer_ms']:.0f}")
    if not is_complete(work, result):
        notes.append("WRONG" if "error" in result and not is_right(result) else "FAILED")
    cells = [work.name, work.peer, cell("frit_us", ".1f"), cell("peer_us", ".1f"), speed]
    return (
        f"| {' | '.join([*cells, cell('error', '.1e'), cell('limit', '.1e'), '; '.join(notes)])} |"
    )


def measure(works: list[Work], options: argparse.Namespace) -> list[Result]:
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(work.name, partial(serve, work, options))) for work in works
        ]
        deadline = time.monotonic() + options.timeout
        results = [worker.receive(deadline) or {} for worker in workers]
        print("| Work | Peer | frit, us | Peer, us | Speed | Error | Limit | Notes |")
        print("|---" * 8 + "|")
        for work, worker, result in zip(works, workers, results, strict=True):
            if is_right(result) and work.group != "accuracy":
                worker.resume()
                result.update(worker.receive(time.monotonic() + options.timeout) or {})
            print(row(work, result), flush=True)
        return results


def on_this_gpu(works: list[Work], program: Path) -> list[Work]:
    """Leaves out those whose device is missing, or is one on the CPU that would take hours."""
    listing = subprocess.run([program.resolve(), "devices", "--json"], stdout=subprocess.PIPE)
    if listing.returncode != 0:
        return works  # one driver has crashed, and the others may still work
    wanted, absent = {work.device for work in works}, set()
    for device in json.loads(listing.stdout):
        if device["name"] not in wanted:
            continue
        print(f"{device['name']}: {device['reason']}")
        if not device["available"] or torch.cuda.get_device_name() not in device["reason"]:
            absent.add(device["name"])
            print(f"FAILED: {device['name']} is not on this GPU, so its works are left out")
    return [work for work in works if work.device not in absent]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--frit", type=Path, default=Path("build/bin/frit"))
    parser.add_argument("--only", default="", metavar="REGEX", help="of the names of the works")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="of timing, in each round")
    parser.add_argument("--tune", action="store_true", help="time frit with --tune")
    parser.add_argument(
        "--timeout", type=float, default=600, help="seconds to prepare all works, and to time one"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group {', '.join(sorted(unknown))}")
    works = [
        work
        for work in all_works()
        if work.group in (options.groups or GROUPS) and re.search(options.only, work.name)
    ]
    if not works:
        parser.error(f"no work matches {options.only}")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no NVIDIA GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        # NVIDIA's OpenCL driver is often installed without the file that names it.
        Path(folder, "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
        os.environ["OCL_ICD_VENDORS"] = folder
        present = on_this_gpu(works, options.frit)
        print(flush=True)
        results = measure(present, options)
    speeds: dict[str, list[float]] = {}
    for work, result in zip(present, results, strict=True):
        if "peer_us" in result:
            speeds.setdefault(work.group, []).append(result["peer_us"] / result["frit_us"])
    print()
    for group, values in speeds.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(values):.2f}x")
    return 0 if present == works and all(map(is_complete, works, results)) else 1


if __name__ == "__main__":
    sys.exit(main())
