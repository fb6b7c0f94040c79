"""The host's time for a one-kernel jit call from Python, whose input has a new address each time,
and for plain evaluation with an empty cache.

PYTHONPATH=build/python .venv/bin/python bench/python_call.py
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import frit

ADDRESSES, ELEMENTS, CALLS, SAMPLES = 16, 64, 256, 401


def microseconds(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> float:
    """The median, with the cost of the loop and of freeing each result."""
    device, batch, times = frit.Device(), list(calls) * (CALLS // len(calls)), []
    for _ in range(SAMPLES):
        start = time.perf_counter()
        for arguments in batch:
            function(*arguments)
        times.append((time.perf_counter() - start) / len(batch) * 1e6)
        device.wait()
    return statistics.median(times)


def rectified(x: frit.Tensor) -> frit.Tensor:
    return frit.relu(x)


def seconds_to_fill() -> float:
    """With the one compilation that it takes."""
    x = frit.tensor(np.zeros(1000, np.float32))
    start = time.perf_counter()
    for i in range(1000):
        x[i] = i
    x.device.wait()
    return time.perf_counter() - start


def seconds_for_new_expression() -> float:
    """The median, from writing the expression to reading it. Each size makes a new kernel."""
    times = []
    for size in range(100, 201):
        x = frit.tensor(np.ones(size, np.float32))
        start = time.perf_counter()
        (frit.relu(x * 2 + 1) - x).numpy()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    device = frit.Device()
    print(device.description)
    print(f"{seconds_to_fill() * 1e3:6.1f} ms  for i in range(1000): x[i] = i")
    print(f"{seconds_for_new_expression() * 1e3:6.2f} ms  a new small expression")
    arrays = [np.full(ELEMENTS, number, np.float32) for number in range(ADDRESSES)]
    tensors = [frit.tensor(array) for array in arrays]
    increment = frit.jit(lambda x: x + 1)
    cases: dict[str, tuple[Any, list[Any]]] = {
        "one tensor": (increment, [(x,) for x in tensors]),
        "two tensors and a NumPy scalar, two results": (
            frit.jit(lambda x, y, gain: (x + y * gain, x - y)),
            [(x, tensors[i - 1], np.float32(i)) for i, x in enumerate(tensors)],
        ),
        "a dict in and out": (
            frit.jit(lambda state: {"x": state["x"] + 1}),
            [({"x": x},) for x in tensors],
        ),
    }
    options = {"gain": 2.0}
    cases["one tensor, with a helper and a captured dict"] = (
        frit.jit(lambda x: rectified(x * options.get("gain"))),
        [(x,) for x in tensors],
    )
    if device.name == "cpu":
        cases["one NumPy array"] = increment, [(array,) for array in arrays]
    for name, (function, calls) in cases.items():
        print(f"{microseconds(function, calls):6.2f} us  {name}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["FRIT_CACHE_DIR"] = empty_cache
        main()
