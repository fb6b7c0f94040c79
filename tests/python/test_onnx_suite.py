"""The test data that ships with the onnx package."""

import re

import pytest

from onnx_report import DISAGREEMENTS, MARK, PAGE, generate, run_suite


def test_node_tests_give_the_documented_results(device: str) -> None:
    results = run_suite("node", device)
    failed = {
        result["name"]: result["reason"] for result in results if result["verdict"] == "failed"
    }
    assert failed.keys() == DISAGREEMENTS.keys(), failed
    documented = PAGE.read_text().partition(MARK)[2]
    assert generate(results) == documented, "run tests/python/onnx_report.py if this is intended"


@pytest.mark.parametrize("suite", ["simple", "pytorch-converted", "pytorch-operator"])
def test_old_models_pass(suite: str, device: str) -> None:
    for result in run_suite(suite, device):
        left_out = re.search("String|string tensors|Gradient", result["reason"])
        assert result["verdict"] == ("refused" if left_out else "passed"), result
