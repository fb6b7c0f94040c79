"""ATen's operators in terms of frit's. Importing a module adds its rules."""

from . import (  # noqa: F401
    attention,
    bags,
    creation,
    indexing,
    norms,
    pointwise,
    products,
    reductions,
    sampling,
    views,
    windows,
)
from .rules import RULES

__all__ = ["RULES"]
