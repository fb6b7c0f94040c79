"""The test data that ships with the onnx package."""

import re
from pathlib import Path

import onnx
import pytest

from harness import ONNX_TESTS
from onnx_report import DISAGREEMENTS, MARK, PAGE, generate, run_suite


def test_node_tests_give_the_documented_results(device: str) -> None:
    results = run_suite("node", device)
    failed = {
        result["name"]: result["reason"] for result in results if result["verdict"] == "failed"
    }
    assert failed.keys() == DISAGREEMENTS.keys(), failed
    documented = PAGE.read_text().partition(MARK)[2]
    assert generate(results) == documented, "run tests/python/onnx_report.py if this is intended"


@pytest.mark.full
def test_node_tests_pass_with_every_size_open(device: str, tmp_path: Path) -> None:
    for folder in (ONNX_TESTS / "node").iterdir():
        model = onnx.load(folder / "model.onnx")
        for port in (*model.graph.input, *model.graph.output):
            for dimension in port.type.tensor_type.shape.dim:
                dimension.Clear()
        (tmp_path / folder.name).mkdir()
        onnx.save(model, tmp_path / folder.name / "model.onnx")
        for data in folder.glob("test_data_set_*"):
            (tmp_path / folder.name / data.name).symlink_to(data)
    exact = {result["name"]: result["verdict"] for result in run_suite("node", device)}
    opened = run_suite(tmp_path, device)
    assert len(opened) == len(exact)
    assert [result for result in opened if result["verdict"] != exact[result["name"]]] == []


@pytest.mark.parametrize("suite", ["simple", "pytorch-converted", "pytorch-operator"])
def test_old_models_pass(suite: str, device: str) -> None:
    for result in run_suite(suite, device):
        left_out = re.search("String|string tensors|Gradient", result["reason"])
        assert result["verdict"] == ("refused" if left_out else "passed"), result
