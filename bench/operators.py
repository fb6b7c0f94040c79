"""Times every ONNX operator and every function of frit, at a usual size and at ten times that.

The peer is ONNX Runtime or NumPy on a CPU, and PyTorch on a GPU. Each row runs in a process of its
own, where the two sides take turns. The rows are listed with the worst first.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

import frit
from function_cases import function_cases
from operator_case import Case, Constant
from operator_cases import operator_cases

SCALES = (1, 10)
SHORTEST_US = 50  # below this, a time is mostly that of the call
Side = Callable[[], Any]


@dataclass
class Timing:
    own: float  # microseconds
    peer: float | None
    first_call: float  # seconds, with compiling
    megabytes: float  # by which frit's calls raise the process's peak

    @property
    def speed(self) -> float:
        return float("inf") if self.peer is None else self.peer / self.own


def arrays_in(inputs: Sequence[Any]) -> list[Any]:
    return [
        getattr(value, "value", value)
        for value in inputs
        if isinstance(value, np.ndarray | Constant)
    ]


def feeds_of(inputs: Sequence[Any]) -> dict[str, Any]:
    return {f"x{n}": value for n, value in enumerate(inputs) if isinstance(value, np.ndarray)}


def own_side(case: Case, inputs: Sequence[Any], device: frit.Device) -> Side:
    feeds = {name: frit.tensor(value, device=device) for name, value in feeds_of(inputs).items()}
    if case.own is None:
        model = frit.load(case.model(inputs), device)
        return lambda: list(model(feeds).values())
    function = case.own
    places = [f"x{n}" for n, value in enumerate(inputs) if isinstance(value, np.ndarray | Constant)]
    constants = {
        f"x{n}": frit.constant(value.value, device=device)
        for n, value in enumerate(inputs)
        if isinstance(value, Constant)
    }

    @frit.jit
    def compiled(*tensors: frit.Tensor) -> Any:
        named = constants | dict(zip(feeds, tensors, strict=True))
        return function(*(named[place] for place in places))

    return lambda: compiled(*feeds.values())


def peer_side(case: Case, inputs: Sequence[Any], options: argparse.Namespace) -> Side | None:
    if options.peer == "torch":
        on = "cpu" if options.device == "cpu" else "cuda"
        tensors = [torch.from_numpy(array).to(on) for array in arrays_in(inputs)]
        return partial(case.torch, *tensors) if case.torch else None
    if function := case.numpy:
        arrays = arrays_in(inputs)
        return lambda: function(*arrays)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = options.threads, 4
    # Its idle threads would take the cores in frit's turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        session = onnxruntime.InferenceSession(case.model(inputs), settings)
    except errors.NotImplemented:
        return None
    feeds = feeds_of(inputs)
    return lambda: session.run(None, feeds)


def compare(own: Any, peer: Any) -> None:
    parts = [result if isinstance(result, list | tuple) else [result] for result in (own, peer)]
    for tensor, wanted in zip(*parts, strict=True):
        gap = np.linalg.norm(tensor.numpy().astype(float).reshape(wanted.shape) - wanted)
        if not gap <= 1e-3 * np.linalg.norm(wanted.astype(float)):
            raise ValueError("the results differ")


def microseconds(sides: Sequence[Side], wait: Side, seconds: float) -> list[float]:
    """The sides take three turns of batches of calls. Each gets the median of its batches."""
    samples: list[list[float]] = [[] for _ in sides]
    for _ in range(3):
        for side, times in zip(sides, samples, strict=True):
            end = time.perf_counter() + seconds / 3
            while not times or time.perf_counter() < end:
                calls, start = max(1, int(1e3 / times[-1])) if times else 1, time.perf_counter()
                for _ in range(calls):
                    side()
                wait()
                times.append((time.perf_counter() - start) / calls * 1e6)
    return [statistics.median(times) for times in samples]


def kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def measure(case: Case, scale: int, options: argparse.Namespace) -> Timing:
    inputs = case.inputs(scale)
    device = frit.Device(options.device, threads=options.threads)
    own = own_side(case, inputs, device)
    Path("/proc/self/clear_refs").write_text("5")
    resident, start = kilobytes("VmRSS"), time.perf_counter()
    result = own()
    device.wait()
    first_call, megabytes = time.perf_counter() - start, (kilobytes("VmHWM") - resident) / 1e3
    peer = peer_side(case, inputs, options)
    if peer and case.compared and options.peer != "torch":
        compare(result, peer())
    del result

    def wait() -> None:
        device.wait()
        if options.device != "cpu":
            torch.cuda.synchronize()

    times = microseconds([own, peer] if peer else [own], wait, options.seconds)
    return Timing(times[0], times[1] if peer else None, first_call, megabytes)


def report(case: Case, options: argparse.Namespace, pipe: Connection) -> None:
    for scale in SCALES:
        try:
            pipe.send(measure(case, scale, options))
        except Exception as error:
            return pipe.send(" ".join(str(error).split())[:200])


def survey(case: Case, options: argparse.Namespace) -> list[Timing | str]:
    """A timing for each scale, or why there is none."""
    near, far = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=report, args=(case, options, far))
    process.start()
    far.close()
    results: list[Timing | str] = []
    for _ in SCALES:
        try:
            results.append(near.recv() if near.poll(options.limit) else "out of time")
        except EOFError:
            results.append("the process ended")
        if isinstance(results[-1], str):
            break
    process.kill()
    process.join()
    return results


def worst_speed(results: Sequence[Timing | str]) -> float:
    speeds = [
        0 if isinstance(each, str) else each.speed
        for each in results
        if isinstance(each, str) or each.own > SHORTEST_US
    ]
    return min(speeds, default=float("inf"))


def row_of(name: str, results: Sequence[Timing | str]) -> str:
    cells = [name]
    for each in results:
        if isinstance(each, str):
            return "| " + " | ".join([*cells, each]) + " |"
        cells.append(
            f"{each.own:.0f}" + (f" / {each.peer:.0f} = {each.speed:.2f}" if each.peer else "")
        )
    small, large = (each for each in results if isinstance(each, Timing))
    growth = f" / {large.peer / small.peer:.1f}" if large.peer and small.peer else ""
    cells.append(f"{large.own / small.own:.1f}{growth}")
    cells += [f"{small.megabytes:.0f}, {large.megabytes:.0f}", f"{small.first_call:.2f}"]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--peer", choices=["torch"], help="on a CPU too")
    parser.add_argument("--seconds", type=float, default=0.3, help="of timing, for each side")
    parser.add_argument("--limit", type=float, default=30, help="the seconds that a row may take")
    options = parser.parse_args()
    options.peer = options.peer if options.device == "cpu" else "torch"
    rows = {}
    for case in (*operator_cases(), *function_cases()):
        if re.search(options.pattern, case.name):
            rows[case.name] = survey(case, options)
            print(row_of(case.name, rows[case.name]), file=sys.stderr, flush=True)
    print("| Row | frit / peer, us | At ten times | Growth | Memory, MB | First call, s |")
    print("|---" * 6 + "|")
    for name in sorted(rows, key=lambda name: worst_speed(rows[name])):
        print(row_of(name, rows[name]))
    sys.exit(any(isinstance(results[-1], str) for results in rows.values()))


if __name__ == "__main__":
    main()
