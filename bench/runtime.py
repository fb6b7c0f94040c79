"""Measures what the runtime shares between the calls of one function, on the CPU.

The network is four dense layers of 2048 features: 64 MiB of weights in f32.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import frit

FEATURES = 2048
LAYERS = 4
LONG_ROWS = 2048


def random_weights() -> list[Any]:
    generator = np.random.default_rng(0)
    shape = (FEATURES, FEATURES)
    return [generator.standard_normal(shape, np.float32) / FEATURES**0.5 for _ in range(LAYERS)]


def write_model(path: Path, rows: int | str) -> Path:
    nodes = []
    for layer in range(LAYERS):
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"p{layer}"]))
        nodes.append(helper.make_node("Relu", [f"p{layer}"], [f"x{layer + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{layer}", TensorProto.FLOAT, [rows, FEATURES])
        for layer in (0, LAYERS)
    )
    weights = [numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(random_weights())]
    graph = helper.make_graph(nodes, "dense", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def rows_of(count: int) -> frit.Tensor:
    values = np.random.default_rng(count).standard_normal((count, FEATURES), np.float32)
    return frit.tensor(values, device="cpu")


def memory_after(path: Path, sizes: int) -> tuple[float, float]:
    """The resident and the peak MiB of a process that has run this many batch sizes."""
    model = frit.load(path, "cpu")
    for rows in range(1, sizes + 1):
        model(rows_of(rows))
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return int(status["VmRSS"]) / 1024, int(status["VmHWM"]) / 1024


def report_memory(path: Path) -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        one, eight = (pool.apply(memory_after, (path, sizes)) for sizes in (1, 8))
    print(
        f"Eight batch sizes take {eight[0] - one[0]:.1f} MiB more than one, "
        f"and {eight[1] - one[1]:.1f} MiB more at the peak."
    )


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def report_waiting(path: Path) -> None:
    model = frit.load(path, "cpu")
    row, many, unseen = rows_of(1), rows_of(LONG_ROWS), [rows_of(n) for n in (3, 7, 13)]
    model(row)
    model(many)
    others: dict[str, Callable[[], object]] = {
        "alone": lambda: time.sleep(0.5),
        "beside a long call": lambda: model(many),
        "beside compilations": lambda: [model(x) for x in unseen],
    }
    for name, other in others.items():
        thread = threading.Thread(target=other)
        thread.start()
        times = []
        while thread.is_alive():
            time.sleep(0.005)
            times.append(milliseconds(lambda: model(row)))
        print(
            f"A one-row call {name}: median {statistics.median(times):.1f} ms, "
            f"longest {max(times):.1f} ms, of {len(times)}."
        )


def report_constants(folder: Path, rows: int, rounds: int) -> None:
    def network(weights: list[frit.Tensor]) -> Callable[[frit.Tensor], frit.Tensor]:
        def layers(x: frit.Tensor) -> frit.Tensor:
            for matrix in weights:
                x = frit.relu(x @ matrix)
            return x

        return frit.jit(layers)

    routes: dict[str, Callable[[frit.Tensor], Any]] = {
        "ONNX": frit.load(write_model(folder / f"fixed{rows}.onnx", rows), "cpu"),
        "constants": network([frit.constant(w, device="cpu") for w in random_weights()]),
        "plain tensors": network([frit.tensor(w, device="cpu") for w in random_weights()]),
    }
    x = rows_of(rows)
    times: dict[str, list[float]] = {name: [] for name in routes}
    for _ in range(rounds):
        for name, route in routes.items():
            times[name].append(milliseconds(partial(route, x)))
    cells = [f"{name} {statistics.median(values[1:]):.2f} ms" for name, values in times.items()]
    print(f"{rows} rows: {', '.join(cells)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["FRIT_CACHE_DIR"] = str(folder / "cache")  # so that compiling takes its time
        path = write_model(folder / "open.onnx", "batch")
        report_memory(path)
        report_waiting(path)
        for rows in 1, 64:
            report_constants(folder, rows, options.rounds)


if __name__ == "__main__":
    main()
