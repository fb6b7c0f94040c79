"""Times gemm.cl or projection.cl with `frit bench kernel`, and checks its results against NumPy.

Options that this script does not know, such as --sweep, go to frit.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent

# The inputs, the expected outputs, the kernel's arguments and frit's other options.
Workload = tuple[dict[str, Any], dict[str, Any], list[str], list[str]]


def noise(rows: int, columns: int, seed: int) -> Any:
    """Values that f16 holds exactly."""
    values = np.random.default_rng(seed).uniform(-1, 1, (rows, columns))
    return values.astype(np.float16).astype(np.float32)


def four_rows_to_a_pixel(matrix: Any) -> Any:
    return np.ascontiguousarray(matrix.reshape(-1, 4, matrix.shape[1]).transpose(0, 2, 1))


def gemm(size: int) -> Workload:
    a, b = noise(size, size, 1), noise(size, size, 2)
    inputs = {"a": four_rows_to_a_pixel(a), "b": four_rows_to_a_pixel(b.T)}
    quarter = size // 4
    arguments = [f"int:{size}"] * 3 + [
        f"a=image:f16:{size}x{quarter}",
        f"b=image:f16:{size}x{quarter}",
        f"c=image:f16:{quarter}x{size}",
    ]
    options = ["--global", f"{quarter},{quarter},1", "--local", f"4,{min(quarter, 64)},1"]
    expected = {"c": np.ascontiguousarray((a @ b).T)}
    return inputs, expected, arguments, [*options, "--flops", str(2 * size**3)]


def projection() -> Workload:
    """The last 1x1 convolution of EfficientNet-B2 on 8x16 places, with an Adreno's pitches."""
    places, channels, filters = 8 * 16, 2112, 352
    x, weights, bias = noise(places, channels, 1), noise(channels, filters, 2), noise(1, filters, 3)
    inputs = {"input": x, "weights": four_rows_to_a_pixel(weights.T), "bias": bias}
    arguments = [
        "input=image:f16:8448x8:67840",
        "weights=image:f16:2112x88:16896",
        "bias=buffer:f32:352",
        "null",
        "output=image:f16:1408x8:11264",
        "short:528",
        "short:88",
        "short:16",
        "float:0.5",
    ]
    options = ["--global", "88,4,8", "--local", "4,4,8"]
    flops = 2 * places * channels * filters
    return (
        inputs,
        {"output": (x @ weights + bias) / 2},
        arguments,
        [*options, "--flops", str(flops)],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("workload", choices=["gemm", "projection"])
    parser.add_argument("--size", type=int, default=1024, help="M, N and K of gemm; a power of two")
    parser.add_argument("--code", type=Path, help="other source, or a binary that --save wrote")
    parser.add_argument("--frit", type=Path, default=HERE.parents[1] / "build/bin/frit")
    given, others = parser.parse_known_args()
    inputs, expected, arguments, options = (
        gemm(given.size) if given.workload == "gemm" else projection()
    )
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/inputs.npz", **inputs)
        np.savez(f"{folder}/expected.npz", **expected)
        code = given.code or HERE / f"{given.workload}.cl"
        command = [str(given.frit), "bench", "kernel", str(code), *options, *others]
        command += [f"--arg={argument}" for argument in arguments]
        command += ["-i", f"{folder}/inputs.npz", "--expect", f"{folder}/expected.npz"]
        command += ["--tolerance", "1e-3"]  # of rounding the results to f16
        print(shlex.join(command), file=sys.stderr)
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
