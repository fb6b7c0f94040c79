"""Twenty models through torch.compile match eager mode, with no operator left to PyTorch."""

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is missing; run ./dev test --full")

import frit.torch_backend  # noqa: E402, F401
import torch_models  # noqa: E402
from torch_compile import joined, step  # noqa: E402

pytestmark = [
    pytest.mark.full,
    pytest.mark.filterwarnings("error::frit.torch_backend.FallbackWarning"),
]


def check(name, batches, trains=False):
    torch.compiler.reset()
    model = torch_models.build(name)
    fast = torch.compile(model, backend="frit", fullgraph=True, dynamic=len(batches) > 1)
    for batch in batches:
        inputs = torch_models.inputs_for(name, batch, 16 * batch)
        results = [joined(step(call, inputs, trains)) for call in (fast, model)]
        assert torch_models.relative_error(*results) < 2e-4


@pytest.mark.parametrize("name", torch_models.NAMES)
def test_inference(name):
    check(name, [2])


@pytest.mark.parametrize("name", ["squeezenet1_1", "deit_small_patch16_224", "electra", "llama"])
def test_symbolic_sizes(name):
    check(name, [2, 5])


@pytest.mark.parametrize("name", ["squeezenet1_1", "convnext_tiny", "electra", "llama"])
def test_gradients(name):
    check(name, [2], trains=True)
