"""Times the code that frit emits for x86-64 beside what the C compiler makes of the same kernels.

Each route lives in a process of its own, and the two take short turns. Speed is the median, over
the pairs of turns, of C's time over the emitter's. Each round has new processes, since where a
process's memory happens to lie moves its speed by up to a tenth.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from compare import model_arguments
from cpu import HELD_OUT, TUNED_ON
from workers import Worker

SCHEMES = ("lxf", "force", "hll", "hll2", "kp07", "kp07-split", "waf")
SOLVERS = (*SCHEMES, "euler-kp07-split", "euler-hll2")
WORKS = (*TUNED_ON, *HELD_OUT, *SOLVERS, *(f"{name}:f64" for name in SOLVERS))
TURN_SECONDS = 0.02
PATIENCE_SECONDS = 300


def network(name: str, options: argparse.Namespace) -> Callable[[], object]:
    import frit

    model = frit.load(options.folder / f"{name}.onnx", "cpu")
    inputs = dict(np.load(options.folder / f"{name}.inputs.npz"))
    return lambda: model(**inputs)


def solver(name: str, options: argparse.Namespace) -> Callable[[], object]:
    import frit.sim

    scheme, _, precision = name.partition(":")
    profile = np.exp(-50 * np.linspace(-0.5, 0.5, options.side) ** 2)
    bump = 1 + 0.1 * np.outer(profile, profile)
    is_gas = scheme.startswith("euler-")
    running = frit.sim.Solver(
        {"rho": bump, "E": 2.5 * bump} if is_gas else {"h": bump},
        equation="euler" if is_gas else "shallow-water",
        scheme=scheme.removeprefix("euler-"),
        boundary="periodic",
        device="cpu",
        precision=precision or "f32",
    )
    return lambda: running.advance_to(1e3, max_steps=2)


def take_turns(work: str, via_c: bool, options: argparse.Namespace, _: Path) -> Iterator[float]:
    os.environ |= {"FRIT_VIA_C": str(int(via_c)), "FRIT_THREADS": str(options.threads)}
    call = (solver if work.partition(":")[0] in SOLVERS else network)(work, options)
    while True:
        times: list[float] = []
        while sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        yield min(times)


def time_round(work: str, options: argparse.Namespace) -> list[tuple[float, float]]:
    """The emitter's time and C's, for each pair of turns."""
    with (
        Worker("the emitter", partial(take_turns, work, False, options)) as emitted,
        Worker("C", partial(take_turns, work, True, options)) as compiled,
    ):

        def finish_turn(worker: Worker) -> float:
            seconds = worker.receive(time.monotonic() + PATIENCE_SECONDS)
            if seconds is None:
                raise SystemExit(f"{work} failed")
            return seconds

        times: dict[Worker, list[float]] = {emitted: [], compiled: []}
        for worker in times:
            finish_turn(worker)
        deadline = time.monotonic() + options.seconds
        while time.monotonic() < deadline or len(times[emitted]) < 2:
            for worker, own in times.items():
                worker.resume()
                own.append(finish_turn(worker))
    return list(zip(*times.values(), strict=True))


def measure(work: str, options: argparse.Namespace) -> float:
    """Prints a row, and returns the speed."""
    pairs = [pair for _ in range(options.rounds) for pair in time_round(work, options)]
    speed = statistics.median(compiled / emitted for emitted, compiled in pairs)
    cells = [f"{statistics.median(each) * 1e3:.2f}" for each in zip(*pairs, strict=True)]
    print(f"| {work} | {' | '.join(cells)} | {speed:.2f}x |", flush=True)
    return speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=WORKS, help="networks, and SCHEME[:f64]")
    parser.add_argument("--folder", type=Path, default=Path(".cache/models"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--side", type=int, default=1024, help="of a solver's grid")
    parser.add_argument("--seconds", type=float, default=0.7, help="of timing, in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for work in options.works:
        if work.partition(":")[0] not in SOLVERS:
            model_arguments(work, options.folder)
    print("| Work | Emitted, ms | From C, ms | Speed |\n|---|---|---|---|")
    speeds = [measure(work, options) for work in options.works]
    print(f"\nThe geometric mean is {statistics.geometric_mean(speeds):.2f}x,", end=" ")
    print(f"and the least is {min(speeds):.2f}x.")


if __name__ == "__main__":
    main()
