import json
import os

import pytest

from harness import frit


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.get_closest_marker("full") and not config.getoption("--full"):
            item.add_marker(pytest.mark.skip(reason="slow; run ./dev test --full"))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test that takes `device` runs on each compiled device, or on FRIT_DEVICE alone."""
    if "device" not in metafunc.fixturenames:
        return
    if chosen := os.environ.get("FRIT_DEVICE"):
        metafunc.parametrize("device", [chosen])
        return
    cases = []
    for status in json.loads(frit("devices", "--json").stdout):
        reason = f"{status['name']} is not available: {status['reason']}"
        # test_amd.py and test_adreno.py run these on simulators, and FRIT_DEVICE on a GPU.
        if not status["name"].startswith(("reference", "amd", "hip", "adreno")):
            skip = pytest.mark.skipif(not status["available"], reason=reason)
            # These drivers take up to a second to compile a kernel.
            slow = [pytest.mark.full] if status["name"].startswith(("opencl", "vulkan")) else []
            cases.append(pytest.param(status["name"], marks=[skip, *slow]))
    metafunc.parametrize("device", cases)
