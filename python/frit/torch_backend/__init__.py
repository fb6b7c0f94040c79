"""frit as a backend of torch.compile: `torch.compile(model, backend="frit")`."""

import torch._dynamo

from ._compiler import compile_graph
from ._support import FallbackWarning

__all__ = ["FallbackWarning", "compile_graph"]

# An installed package has an entry point, and PyTorch refuses a name that is registered twice.
if "frit" not in torch._dynamo.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(compile_graph, name="frit")
