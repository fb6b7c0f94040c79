"""Prints the microseconds of one call of an ONNX model on tinygrad's OpenCL back end.

The arguments are the model, its inputs and the seconds to measure. Calls are queued back to back
with the inputs on the device, as frit's are.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from cpu_peers import tinygrad_step

CALLS_PER_SAMPLE = 5


def main() -> None:
    step = tinygrad_step(Path(sys.argv[1]), dict(np.load(sys.argv[2])), DEV="CL")
    from tinygrad import Device

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(CALLS_PER_SAMPLE):
            step()
        Device.default.synchronize()
        return (time.perf_counter() - start) / CALLS_PER_SAMPLE

    sample()  # compiles and captures
    samples, end = [sample()], time.perf_counter() + float(sys.argv[3])
    while time.perf_counter() < end:
        samples.append(sample())
    print(statistics.median(samples) * 1e6)


if __name__ == "__main__":
    main()
