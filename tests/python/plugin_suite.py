"""Runs ONNX's test folders through ONNX Runtime, alone or with frit's plugin."""

import ctypes
import multiprocessing
import subprocess
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from frit import onnxruntime_plugin
from harness import ROOT

ONNXRUNTIME = ROOT / ".cache/onnxruntime"


def build_c_example(folder: Path) -> Path:
    source = ROOT / "examples/onnxruntime_plugin/onnxruntime_plugin.c"
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{ONNXRUNTIME}/include/onnxruntime/core/session"]
    linking = [f"-L{ONNXRUNTIME}/lib", f"-Wl,-rpath,{ONNXRUNTIME}/lib", "-lonnxruntime"]
    subprocess.run(["gcc", source, *flags, *linking, "-o", folder / "example"], check=True)
    return folder / "example"


def read(path: Path, port: onnx.ValueInfoProto) -> Any:
    kind = port.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def lacks_numpy_type(port: onnx.ValueInfoProto) -> bool:
    return bool(port.type.tensor_type.elem_type >= onnx.TensorProto.BFLOAT16)


def as_value(array: Any) -> Any:
    """With the bytes that a file would have, so that elements of 2 and 4 bits are packed."""
    tensor = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    assert value.tensor_size_in_bytes() == len(tensor.raw_data)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def as_array(value: Any) -> Any:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return numpy_helper.to_array(tensor)


def assert_alike(actual: Any, expected: Any) -> None:
    """At the suite's tolerances."""
    if expected is None or isinstance(expected, list):
        assert type(actual) is type(expected)
        for pair in zip(actual or (), expected or (), strict=True):
            assert_alike(*pair)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "Obiu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), 1e-3, 1e-7)


def failure_of(folder: Path, device: str | None, whole: bool = False) -> str:
    """Empty if the test passes. With no device, ONNX Runtime is alone; with `whole`, frit."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if device:
        onnxruntime_plugin.session_options(options, device=device)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
    graph = onnx.load(folder / "model.onnx").graph
    try:
        session = onnxruntime.InferenceSession(folder / "model.onnx", options, enable_fallback=0)
        for data in folder.glob("test_data_set_*"):
            inputs = {
                port.name: read(data / f"input_{i}.pb", port) for i, port in enumerate(graph.input)
            }
            expected = [read(data / f"output_{i}.pb", port) for i, port in enumerate(graph.output)]
            if any(map(lacks_numpy_type, [*graph.input, *graph.output])):
                values = {name: as_value(array) for name, array in inputs.items()}
                actual = [*map(as_array, session.run_with_ort_values(None, values))]
            else:
                actual = session.run(None, inputs)
            assert_alike(actual, expected)
    except Exception as error:
        return " ".join(str(error).split()) or repr(error)
    return ""


def failures_of(
    folders: dict[str, Path], device: str | None, whole: bool = False
) -> dict[str, str]:
    """The same by name, on all cores."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        found = pool.map(partial(failure_of, device=device, whole=whole), folders.values())
        return dict(zip(folders, found, strict=True))
