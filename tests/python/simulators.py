"""Starts programs on a simulated GPU."""

import os
import subprocess
from typing import Any

import onnx
import pytest

from harness import PROGRAM, ROOT

TESTS = PROGRAM.parent / "frit_tests"


def preload(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    """Gives the programs that a test starts the environment of ./dev simulate."""
    variables = subprocess.check_output([ROOT / "tools/simulators/run", device, "env", "-0"])
    for entry in filter(None, os.fsdecode(variables).split("\0")):
        name, _, value = entry.partition("=")
        if os.environ.get(name) != value:
            monkeypatch.setenv(name, value)


def run_tests(names: str) -> None:
    result = subprocess.run(
        [TESTS, f"--gtest_filter={names}", "--gtest_brief=1"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=3600,
    )
    assert result.returncode == 0 and "[  PASSED  ] 0 " not in result.stdout, result.stdout


def with_weights(model: onnx.ModelProto, **weights: Any) -> onnx.ModelProto:
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model
