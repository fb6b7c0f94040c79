"""Times every ONNX operator and every function of frit, at a usual size and at ten times that.

The peer is ONNX Runtime or NumPy on a CPU, and PyTorch on a GPU. The two sides take turns. On a CPU
each row has a process of its own. For a GPU, a process on each core prepares rows, and one times at
once. The slow rows are then timed again, alone. The rows are listed with the worst first, and then
again those that grow too fast.
"""

import argparse
import fcntl
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

# The idle threads of NumPy's OpenBLAS would spin far into frit's turn. This gives them 2^20 cycles.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

import numpy as np
import onnxruntime
import torch

import frit
from function_cases import function_cases
from operator_case import Case, Constant
from operator_cases import operator_cases

SCALES = (1, 10)
FORK = multiprocessing.get_context("fork")
SHORTEST_US = 50  # below this, a time is mostly that of the call
MOST_GROWTH = 13
Side = Callable[[], Any]


@dataclass
class Timing:
    own: float  # microseconds
    peer: float | None
    first_call: float  # seconds, with compiling
    megabytes: float  # by which frit's calls raise the process's peak
    traffic: int  # the bytes of the inputs and results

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


def torch_side(case: Case, inputs: Sequence[Any], device: str) -> Side | None:
    on = "cpu" if device == "cpu" else "cuda"
    tensors = [torch.from_numpy(array).to(on) for array in arrays_in(inputs)]
    return partial(case.torch, *tensors) if case.torch else None


def cpu_side(case: Case, inputs: Sequence[Any], threads: int) -> Side | None:
    if function := case.numpy:
        arrays = arrays_in(inputs)
        return lambda: function(*arrays)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 4
    # Its idle threads would take the cores in frit's turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        session = onnxruntime.InferenceSession(case.model(inputs), settings)
    except (errors.NotImplemented, errors.Fail):  # it lacks the operator, or its version
        return None
    feeds = feeds_of(inputs)
    return lambda: session.run(None, feeds)


def parts_of(result: Any) -> Sequence[Any]:
    return result if isinstance(result, list | tuple) else [result]


def compare(own: Any, peer: Any) -> None:
    for tensor, wanted in zip(parts_of(own), parts_of(peer), strict=True):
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
    peer = cpu_side(case, inputs, options.threads)
    if peer and case.compared:
        compare(result, peer())
    traffic = sum(array.nbytes for array in arrays_in(inputs))
    traffic += sum(tensor.numpy().nbytes for tensor in parts_of(result))
    del result
    if options.peer == "torch" and (peer := torch_side(case, inputs, options.device)):
        peer()

    def wait() -> None:
        device.wait()
        if options.device != "cpu":
            torch.cuda.synchronize()

    wait()
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        times = microseconds([own, peer] if peer else [own], wait, options.seconds)
    return Timing(times[0], times[1] if peer else None, first_call, megabytes, traffic)


def report(cases: Sequence[Case], options: argparse.Namespace, pipe: Connection) -> None:
    for case, scale in product(cases, SCALES):
        try:
            pipe.send(measure(case, scale, options))
        except Exception as error:
            return pipe.send(" ".join(str(error).split())[:200])


def survey(options: argparse.Namespace, share: slice) -> dict[str, list[Timing | str]]:
    """For some rows, a timing at each scale or why there is none. A failure ends its process."""
    cases = chosen_cases(options.pattern)[share]
    rows: dict[str, list[Timing | str]] = {}
    while rest := cases[len(rows) :][: 1 if options.device == "cpu" else None]:
        near, far = multiprocessing.Pipe()
        process = FORK.Process(target=report, args=(rest, options, far))
        process.start()
        far.close()
        for case, scale in product(rest, SCALES):
            results = rows.setdefault(case.name, [])
            try:
                results.append(near.recv() if near.poll(options.limit) else "out of time")
            except EOFError:
                results.append("the process ended")
            if isinstance(results[-1], str) or scale == SCALES[-1]:
                print(row_of(case.name, results), file=sys.stderr, flush=True)
            if isinstance(results[-1], str):
                break
        process.kill()
        process.join()
    return rows


def chosen_cases(pattern: str) -> list[Case]:
    cases = (*operator_cases(), *function_cases())
    return [case for case in cases if re.search(pattern, case.name)]


def worst_speed(results: Sequence[Timing | str]) -> float:
    speeds = [
        0 if isinstance(each, str) else each.speed
        for each in results
        if isinstance(each, str) or each.own > SHORTEST_US
    ]
    return min(speeds, default=float("inf"))


def growth_of(small: Timing, large: Timing) -> str:
    peers = f" / {large.peer / small.peer:.1f}" if large.peer and small.peer else ""
    return f"{large.own / small.own:.1f}{peers}"


def row_of(name: str, results: Sequence[Timing | str]) -> str:
    cells = [name]
    for each in results:
        if isinstance(each, str):
            return "| " + " | ".join([*cells, each]) + " |"
        cells.append(
            f"{each.own:.0f}" + (f" / {each.peer:.0f} = {each.speed:.2f}" if each.peer else "")
        )
    small, large = (each for each in results if isinstance(each, Timing))
    cells.append(growth_of(small, large))
    cells += [f"{small.megabytes:.0f}, {large.megabytes:.0f}", f"{small.first_call:.2f}"]
    return "| " + " | ".join(cells) + " |"


def grows_too_fast(small: Timing, large: Timing) -> bool:
    """Whether the time or the memory grows by more than the limit, and more than the job's own."""
    peers = large.peer / small.peer if large.peer and small.peer else 0
    slow = large.own > SHORTEST_US and large.own / small.own > max(MOST_GROWTH, peers)
    return slow or large.megabytes > MOST_GROWTH * max(small.megabytes, small.traffic / 1e6, 1)


def print_growth(rows: dict[str, list[Timing | str]]) -> None:
    """A row that only leaves a cache moves its bytes about as fast as a copy does."""
    timed = {
        name: (results[0], results[-1])
        for name, results in rows.items()
        if isinstance(results[0], Timing) and isinstance(results[-1], Timing)
    }
    names = [name for name, pair in timed.items() if grows_too_fast(*pair)]
    print(f"\n{len(names)} rows grow by more than {MOST_GROWTH} times, and more than their peer.\n")
    print("| Row | Growth | Memory, MB | Inputs and results, MB | GB/s |")
    print("|---" * 5 + "|")
    for name in sorted(names, key=lambda name: timed[name][1].traffic / timed[name][1].own):
        pair = timed[name]
        cells = [name, growth_of(*pair), ", ".join(f"{each.megabytes:.0f}" for each in pair)]
        cells.append(", ".join(f"{each.traffic / 1e6:.1f}" for each in pair))
        cells.append(", ".join(f"{each.traffic / each.own / 1e3:.0f}" for each in pair))
        print("| " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--peer", choices=["torch"], help="on a CPU too")
    parser.add_argument("--seconds", type=float, default=0.3, help="of timing, for each side")
    parser.add_argument("--limit", type=float, default=30, help="the seconds that a row may take")
    options = parser.parse_args()
    jobs = 1
    if options.device != "cpu":
        options.peer, jobs, options.threads = "torch", options.threads, 1
    with ProcessPoolExecutor(jobs, FORK) as pool:
        shares = pool.map(partial(survey, options), [slice(n, None, jobs) for n in range(jobs)])
        rows = {name: results for share in shares for name, results in share.items()}
    if jobs > 1:
        # The other processes' first calls take whole milliseconds of the GPU out of a few timings.
        options.pattern = "|".join(
            f"^{re.escape(name)}$" for name in rows if worst_speed(rows[name]) < float("inf")
        )
        rows |= survey(options, slice(None)) if options.pattern else {}
    print("| Row | frit / peer, us | At ten times | Growth | Memory, MB | First call, s |")
    print("|---" * 6 + "|")
    for name in sorted(rows, key=lambda name: worst_speed(rows[name])):
        print(row_of(name, rows[name]))
    print_growth(rows)
    sys.exit(any(isinstance(results[-1], str) for results in rows.values()))


if __name__ == "__main__":
    main()
