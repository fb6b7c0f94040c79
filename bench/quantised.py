"""Times quantised networks on the CPU, in frit and in its peers.

Each runtime lives in a process of its own, and they take turns. Errors are relative L2 distances
from ONNX Runtime with its graph optimisations off and unsigned weights, which follows the
operators' definitions. In a deep network, one level that rounds the other way grows into a
difference of a few percent.
"""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import cpu_peers
from cpu import SETTLE_SECONDS, take_turns
from quantised_models import quantise

TUNED_ON = ("resnet50.qdq", "mobilenet_v2.qdq", "minilm.dynamic")
HELD_OUT = ("densenet121.qdq", "mobilenet_v3_large.operators", "vit_b_16.dynamic")


def frit(model: Path, inputs: cpu_peers.Inputs, threads: int, **options: Any) -> cpu_peers.Call:
    os.environ["FRIT_THREADS"] = str(threads)
    import frit

    loaded = frit.load(model, "cpu", **options)
    return lambda: loaded(**inputs)[loaded.outputs[0].name].numpy()


def frit_in_bf16(model: Path, inputs: cpu_peers.Inputs, threads: int) -> cpu_peers.Call:
    return frit(model, inputs, threads, precision="bf16")


RUNTIMES: dict[str, Callable[..., cpu_peers.Call]] = {
    "frit": frit,
    "frit-bf16": frit_in_bf16,
    "onnxruntime": cpu_peers.onnx_runtime,
    "openvino": cpu_peers.openvino,
}


def defined_result(model: Path) -> Any:
    import onnx
    import onnxruntime
    from onnx import numpy_helper

    # With AVX2, its products of u8 and i8 saturate. The signed tensors are weights and zero points.
    unsigned = onnx.load(model)
    for tensor in unsigned.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = np.asarray(numpy_helper.to_array(tensor).view(np.uint8) ^ np.uint8(128))
            tensor.CopyFrom(numpy_helper.from_array(shifted, tensor.name))
    del unsigned.graph.value_info[:]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    return onnxruntime.InferenceSession(unsigned.SerializeToString(), options).run(None, inputs)[0]


def serve(runtime: str, model: Path, threads: int, pipe: Connection) -> None:
    call = RUNTIMES[runtime](model, dict(np.load(model.with_suffix(".inputs.npz"))), threads)
    pipe.send(np.array(call()))
    take_turns(call, pipe)


def measure(model: Path, options: argparse.Namespace) -> dict[str, tuple[list[float], float]]:
    """By runtime, the milliseconds of each round and the error."""
    context = multiprocessing.get_context("spawn")
    expected = defined_result(model)
    pipes = {}
    results: dict[str, tuple[list[float], float]] = {}
    for runtime in options.own, *options.peers:
        pipe, far_end = context.Pipe()
        context.Process(target=serve, args=(runtime, model, options.threads, far_end)).start()
        far_end.close()
        try:
            error = np.linalg.norm(pipe.recv() - expected) / np.linalg.norm(expected)
        except EOFError:
            print(f"{runtime} cannot run {model.stem}")
            continue
        pipes[runtime], results[runtime] = pipe, ([], float(error))
    for _ in range(options.rounds):
        for runtime, pipe in pipes.items():
            time.sleep(SETTLE_SECONDS)
            pipe.send(True)
            results[runtime][0].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*TUNED_ON, *HELD_OUT], metavar="MODEL")
    parser.add_argument("--peers", nargs="+", choices=RUNTIMES, default=list(RUNTIMES)[2:])
    parser.add_argument("--own", choices=RUNTIMES, default="frit", help="the first column")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="models to prepare at once")
    parser.add_argument("--folder", type=Path, default=Path(".cache/models/quantised"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.jobs) as pool:
        models = list(pool.map(quantise, options.models, [options.folder] * len(options.models)))
    print(f"| Model | {options.own}, ms | " + " | ".join(options.peers) + " | Errors |")
    print("|---" * (3 + len(options.peers)) + "|")
    for model in models:
        results = measure(model, options)
        if options.own not in results:
            raise SystemExit(1)
        own = results[options.own][0]
        cells = [model.stem, f"{statistics.median(own):.3g}"]
        for peer in options.peers:
            if peer not in results:
                cells.append("fails")
                continue
            times = results[peer][0]
            speed = statistics.median(b / a for a, b in zip(own, times, strict=True))
            cells.append(f"{statistics.median(times):.3g} ({speed:.2f}x)")
        cells.append(", ".join(f"{error:.1e}" for _, error in results.values()))
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
