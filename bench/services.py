"""Times services under default options, from a cold process, beside ONNX Runtime.

Each runtime serves a job's requests once, in a process of its own and with an empty cache, so it
meets each size for the first time. Speed is ONNX Runtime's time over frit's, for the later calls.
The first result of a decoder is its prompt's, and its later calls are one token each.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from service_jobs import ALL_JOBS, JOBS, MEMORY_JOB, Arrays, cache_of, paths, prepare

SIDES = ("frit", "onnxruntime")
SETTLED_CALLS = 100

Report = dict[str, Any]


def mebibytes(field: str) -> float:
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return int(status[field]) / 1024


def read_requests(path: Path, calls: int | None) -> Iterator[Arrays]:
    """One at a time, so that they add little to the process's memory."""
    with np.load(path) as file:
        keys: dict[str, list[str]] = {}
        for key in file.files:
            keys.setdefault(key.partition("/")[0], []).append(key)
        for group in list(keys.values())[:calls]:
            yield {key.partition("/")[2]: file[key] for key in group}


def serve(name: str, options: argparse.Namespace) -> Report:
    """Runs one side of a job in this process. Times are in seconds, and memory is in MiB."""
    runtime = importlib.import_module(options.side)
    settings = SimpleNamespace() if options.side == "frit" else runtime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    model, requests = paths(name, options.folder)
    start = time.perf_counter()
    session = runtime.InferenceSession(str(model), settings, providers=["CPUExecutionProvider"])
    opening = time.perf_counter() - start
    names = [port.name for port in session.get_outputs()]
    calls, resident = [], []
    cache: Arrays = {}
    with options.outputs.open("wb") if options.outputs else nullcontext() as file:
        for request in read_requests(requests, options.calls):
            request |= cache
            start = time.perf_counter()
            results = session.run(None, request)
            calls.append(time.perf_counter() - start)
            outputs = dict(zip(names, results, strict=True))
            cache = cache_of(outputs)
            if file:
                pickle.dump(ALL_JOBS[name].compared(outputs), file)
            del request, results, outputs
            resident.append(mebibytes("VmRSS"))
    return {"opening": opening, "calls": calls, "resident": resident, "peak": mebibytes("VmHWM")}


def serve_cold(name: str, side: str, options: argparse.Namespace, outputs: Path | None) -> Report:
    command = [sys.executable, __file__, name, "--side", side]
    given = {"folder": options.folder, "threads": options.threads, "calls": options.calls}
    for option, value in (given | {"outputs": outputs}).items():
        if value is not None:
            command += [f"--{option}", str(value)]
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "FRIT_CACHE_DIR": cache}
        child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    if child.returncode:
        raise ChildProcessError(f"{side} ended with status {child.returncode} on {name}")
    return json.loads(child.stdout.splitlines()[-1])


def figures(report: Report) -> dict[str, float]:
    first, *later = report["calls"]
    return {
        "opening": report["opening"],
        "first": report["opening"] + first,
        "later": sum(later),
        "slowest": max(later) * 1e3,
        "peak": report["peak"],
    }


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def measure(name: str, options: argparse.Namespace) -> float:
    """Prints a job's row, and returns frit's largest error."""
    rounds: dict[str, list[dict[str, float]]] = {side: [] for side in SIDES}
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        files = {side: Path(folder, side) for side in SIDES}
        for _ in range(options.rounds):
            for side in SIDES:
                report = serve_cold(name, side, options, files[side])
                rounds[side].append(figures(report))
            with files["frit"].open("rb") as actual, files["onnxruntime"].open("rb") as expected:
                for _ in report["calls"]:
                    errors.append(JOBS[name].error(pickle.load(actual), pickle.load(expected)))
    ours, theirs = (
        {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for runs in rounds.values()
    )

    def both(key: str, digits: int) -> str:
        return f"{ours[key]:,.{digits}f} / {theirs[key]:,.{digits}f}"

    error = float(np.max(errors))  # unlike max, this keeps a NaN
    row(
        name,
        both("opening", 2),
        both("first", 2),
        both("later", 3),
        f"{theirs['later'] / ours['later']:.3g}x",
        both("slowest", 1),
        both("peak", 0),
        f"{ours['peak'] / theirs['peak']:.2f}x",
        f"{error:.1e}",
    )
    return error


def report_jobs(names: list[str], options: argparse.Namespace) -> list[str]:
    """Prints the table, and returns what went wrong."""
    print(f"Each pair is frit / ONNX Runtime, on {options.threads} threads.\n")
    heading(
        "Job",
        "Opening, s",
        "First result, with opening, s",
        "All later calls, s",
        "Speed",
        "Slowest later call, ms",
        "Peak memory, MiB",
        "Memory ratio",
        "Error",
    )
    failures = []
    for name in names:
        try:
            if not (error := measure(name, options)) <= JOBS[name].tolerance:
                failures.append(f"frit is off by {error:.1e} on {name}")
        except ChildProcessError as failure:
            failures.append(str(failure))
    return failures


def report_memory(options: argparse.Namespace) -> list[str]:
    try:
        reports = {side: serve_cold(MEMORY_JOB, side, options, None) for side in SIDES}
    except ChildProcessError as failure:
        return [str(failure)]
    count = len(reports["frit"]["calls"])
    marks = sorted({min(SETTLED_CALLS, count), count})
    heading("Resident memory, MiB", *(f"After {mark:,} requests" for mark in marks), "Peak")
    for side, report in reports.items():
        values = [*(report["resident"][mark - 1] for mark in marks), report["peak"]]
        row(side, *(f"{value:,.0f}" for value in values))
    return []


def prepare_apart(name: str, folder: Path) -> None:
    """Prepares a job in another process, so that PyTorch stays out of those that are measured."""
    if all(path.exists() for path in paths(name, folder)):
        return
    print(f"Preparing {name} in {folder}.", file=sys.stderr)
    process = multiprocessing.get_context("spawn").Process(target=prepare, args=(name, folder))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"cannot prepare {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: {', '.join(JOBS)}")
    parser.add_argument("--rounds", type=int, default=1, help="report the medians of this many")
    parser.add_argument("--calls", type=int, help="end each job after this many calls")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=Path(".cache/models/services"))
    parser.add_argument(
        "--memory", action="store_true", help="follow memory over 1,000 random sizes of minilm"
    )
    parser.add_argument(
        "--side", choices=SIDES, help="run only this runtime, in this process, and print JSON"
    )
    parser.add_argument("--outputs", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(ALL_JOBS if options.side else JOBS):
        parser.error(f"unknown job {', '.join(sorted(unknown))}; choose from {', '.join(JOBS)}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if options.calls is not None and options.calls < (1 if options.side else 2):
        parser.error("--calls must be at least 2, or 1 with --side")
    if options.memory and options.jobs:
        parser.error("--memory takes no job")
    names = [MEMORY_JOB] if options.memory else options.jobs or list(JOBS)
    if options.side and len(names) != 1:
        parser.error("--side takes one job")

    for name in names:
        prepare_apart(name, options.folder)
    if options.side:
        print(json.dumps(serve(names[0], options)))
    elif failures := report_memory(options) if options.memory else report_jobs(names, options):
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
