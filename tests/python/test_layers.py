"""The check of the source's layers, on small trees that each break one rule."""

import subprocess
import sys

import pytest

from harness import ROOT

CASES = {
    "ir may not use plan": {"src/ir/a.cpp": '#include "plan/b.hpp"', "src/plan/b.hpp": ""},
    "io may not use onnx": {"src/io/a.cpp": '#include "onnx/b.hpp"', "src/onnx/b.hpp": ""},
    "device may not use ir": {"src/device/a.cpp": '#include "ir/b.hpp"', "src/ir/b.hpp": ""},
    "only the registry": {
        "src/runtime/a.cpp": '#include "backends/cpu/b.hpp"',
        "src/backends/cpu/b.hpp": "",
    },
    "in a circle": {
        "src/backends/x/a.hpp": '#include "backends/y/b.hpp"',
        "src/backends/y/b.hpp": '#include "backends/x/a.hpp"',
    },
    "is in no layer": {"src/loose.cpp": ""},
    "tests which back end": {"src/plan/a.cpp": 'bool b = target.backend == "cpu";'},
    "below the public interface": {"src/runtime/a.cpp": "#include <frit/tensor.hpp>"},
    "is not public": {"sim/a.cpp": '#include "ir/b.hpp"', "src/ir/b.hpp": ""},
}


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    command = [sys.executable, ROOT / "tools/check_layers.py", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("message", CASES)
def test_a_broken_rule_is_named(tmp_path, message):
    result = check(tmp_path, CASES[message])
    assert result.returncode == 1 and message in result.stderr


def test_a_layer_may_use_an_earlier_one(tmp_path):
    result = check(tmp_path, {"src/plan/a.cpp": '#include "ir/b.hpp"', "src/ir/b.hpp": ""})
    assert (result.returncode, result.stderr) == (0, "")
