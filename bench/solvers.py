"""Times the solvers in million cell updates a second, and on the CPU Clawpack's beside them."""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np


def frit(
    program: Path, side: int, precision: str, *words: str, **variables: str
) -> dict[str, float]:
    command = [str(program), str(side), precision, *words]
    lines = subprocess.check_output(command, env={**os.environ, **variables}, text=True)
    return {name: float(rate) for name, rate in map(str.split, lines.splitlines())}


def clawpack(side: int, split: bool, steps: int = 6) -> float:
    """Its classic second-order solver in Fortran, which is in f64, on frit's bump."""
    from clawpack import pyclaw, riemann

    solver = pyclaw.ClawSolver2D(riemann.shallow_roe_with_efix_2D)
    solver.limiters = pyclaw.limiters.tvd.MC
    solver.dimensional_split = split
    solver.all_bcs = pyclaw.BC.periodic
    solver.dt_variable, solver.dt = False, 0.1 / side
    domain = pyclaw.Domain([0.0, 0.0], [1.0, 1.0], [side, side])
    state = pyclaw.State(domain, 3)
    state.problem_data["grav"] = 9.81
    x, y = state.grid.p_centers
    state.q[...] = 0
    state.q[0] = 1 + 0.1 * np.exp(-50 * ((x - 0.5) ** 2 + (y - 0.5) ** 2))
    solution = pyclaw.Solution(state, domain)
    solver.evolve_to_time(solution)
    start = time.perf_counter()
    for _ in range(steps):
        solver.evolve_to_time(solution)
    return steps * side**2 / (time.perf_counter() - start) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--side", type=int, help="default: 1024 on the CPU, else 8192")
    parser.add_argument("--program", type=Path, default=Path("build/bin/solver_speed"))
    options = parser.parse_args()
    side = options.side or (1024 if options.device == "cpu" else 8192)
    variables = {"FRIT_DEVICE": options.device, "FRIT_THREADS": "1"}
    columns = [
        frit(options.program, side, *words, **variables)
        for words in (["f32"], ["f32", "--fast-math"], ["f64"])
    ]
    print("| Scheme | f32 | f32, `--fast-math` | f64 |\n|---|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{column[name]:.0f}" for column in columns) + " |")
    floods = [
        options.program.with_name("flood_speed"),
        str(side * 2 if options.device == "cpu" else side),
    ]
    print("\n" + subprocess.check_output(floods, env={**os.environ, **variables}, text=True))
    if options.device != "cpu":
        return
    rounds = [
        (
            frit(options.program, side, "f64", "kp07", **variables)["kp07"],
            clawpack(side, split=True),
            clawpack(side, split=False),
        )
        for _ in range(3)
    ]
    own, split, unsplit = map(statistics.median, zip(*rounds, strict=True))
    print(f"\nIn f64, kp07 {own:.1f}; Clawpack {split:.2f} split and {unsplit:.2f} unsplit.")


if __name__ == "__main__":
    main()
