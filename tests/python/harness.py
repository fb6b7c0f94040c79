"""Runs the frit command, and compares it with ONNX Runtime."""

import json
import os
import resource
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("FRIT_PROGRAM", ROOT / "build/bin/frit"))
ONNX_TESTS = Path(onnx.__file__).parent / "backend/test/data"

Arrays = Mapping[str, Any]


def need(is_there: object, what: str) -> None:
    if not is_there:
        assert "CI" not in os.environ, f"{what} is missing"
        pytest.skip(f"{what} is missing; run ./dev setup --all")


def frit(
    *arguments: object,
    status: int | None = 0,
    env: Mapping[str, str] | None = None,
    memory: int | None = None,
) -> subprocess.CompletedProcess[str]:
    """Asserts the exit status unless it is None. `memory` caps the heap, in bytes."""
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_DATA, (memory, memory)))
        if memory
        else None,
    )
    assert status in (None, result.returncode), (
        f"{result.returncode}\n{result.stdout}{result.stderr}"
    )
    return result


def refusal(*arguments: object, **options: Any) -> str:
    """The one message with which the command ends in status 2."""
    result = frit(*arguments, status=2, **options)
    messages = [line for line in result.stderr.splitlines() if "seeded random" not in line]
    assert result.stdout == "" and len(messages) == 1, result.stderr
    return messages[0]


def parse(graph: str, opset: int = 18, functions: str = "") -> onnx.ModelProto:
    """A model from ONNX's text syntax."""
    opsets = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> {graph} {functions}")


def save(model: onnx.ModelProto, folder: Path, name: str = "model.onnx") -> Path:
    (folder / name).write_bytes(model.SerializeToString())
    return folder / name


def one_node(
    op: str, inputs: Arrays, outputs: int = 1, opset: int = 18, **attributes: Any
) -> onnx.ModelProto:
    """A model of one node. An input that is None is left out."""
    domain, _, name = op.rpartition(".")
    results = [f"out{index}" for index in range(outputs)]
    names = [key if value is not None else "" for key, value in inputs.items()]
    model = parse("main () => () {}", opset)
    model.graph.node.append(
        onnx.helper.make_node(name, names, results, domain=domain, **attributes)
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=result) for result in results)
    for key in filter(None, names):
        element = onnx.helper.np_dtype_to_tensor_dtype(inputs[key].dtype)
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(key, element, inputs[key].shape)
        )
    return model


def noise(*shape: int) -> Any:
    return np.random.default_rng(sum(shape) + len(shape)).standard_normal(shape, np.float32)


def run(model: Path, inputs: Arrays, folder: Path, *options: object) -> dict[str, Any]:
    np.savez(folder / "in.npz", **inputs)
    frit("run", model, "-i", folder / "in.npz", "-o", folder / "out.npz", *options)
    return dict(np.load(folder / "out.npz"))


def peer(model: Path, inputs: Arrays) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(inputs)), strict=True))


def relative_error(actual: Any, expected: Any) -> float:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    difference = np.linalg.norm(actual.astype(np.float64) - expected)
    return float(difference and difference / np.linalg.norm(expected.astype(np.float64)))


def assert_matches_peer(
    model: Path, inputs: Arrays, folder: Path, *options: object, tolerance: float = 1e-5
) -> None:
    inputs = {name: value for name, value in inputs.items() if value is not None}
    actual = run(model, inputs, folder, *options)
    expected = peer(model, inputs)
    assert actual.keys() == expected.keys()
    errors = {name: relative_error(actual[name], expected[name]) for name in expected}
    print(f"{model.name}: relative L2 error {max(errors.values()):.1e}")
    assert all(error <= tolerance for error in errors.values()), errors


def assert_calls_match_peer(
    model: onnx.ModelProto, calls: Sequence[Arrays], folder: Path, *options: object, **more: Any
) -> str:
    """Makes the calls on one loaded model, as an ONNX test folder. Returns standard error."""
    path = save(model, folder)
    for number, inputs in enumerate(calls):
        data = folder / f"test_data_set_{number:02}"
        data.mkdir()
        for stem, arrays in (("input", inputs), ("output", peer(path, inputs))):
            for index, array in enumerate(arrays.values()):
                onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{stem}_{index}.pb")
    result = frit("check", folder, "--json", *options, **more)
    assert [test["verdict"] for test in json.loads(result.stdout)] == ["passed"]
    return result.stderr
