"""The peers on the CPU. Each function prepares a model and returns a call that gives its output."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

Inputs = dict[str, Any]
Call = Callable[[], Any]


def onnx_runtime(model: Path, inputs: Inputs, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0]


def openvino(model: Path, inputs: Inputs, threads: int) -> Call:
    import openvino

    # Left alone, it computes in bf16 where the processor has that.
    options = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = openvino.Core().compile_model(str(model), "CPU", options).create_infer_request()
    return lambda: request.infer(inputs)[0]


def pytorch(model: Path, inputs: Inputs, threads: int) -> Call:
    import torch

    from export_models import build

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    module, tensors = build(model.stem)
    return lambda: module(*tensors.values()).numpy()


def tinygrad_step(model: Path, inputs: Inputs, **environment: str) -> Call:
    """Queues a call, and gives the first output as a tensor of tinygrad's."""
    import os

    os.environ.update(environment)
    from tinygrad import Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(model)
    tensors = {name: Tensor(array).realize() for name, array in inputs.items()}
    step = TinyJit(lambda **given: next(iter(runner(given).values())).realize())
    return lambda: step(**tensors)


def tinygrad(model: Path, inputs: Inputs, threads: int) -> Call:
    step = tinygrad_step(model, inputs, DEV="CPU", CPU_COUNT=str(threads))
    return lambda: step().numpy()


# By the name of the package.
PEERS = {"onnxruntime": onnx_runtime, "openvino": openvino, "torch": pytorch, "tinygrad": tinygrad}
