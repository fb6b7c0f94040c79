"""The operators that PyTorch takes apart before frit sees them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from ._operators import RULES
from ._operators.attention import GRADIENT_DECOMPOSITIONS

aten = torch.ops.aten

# Core ATen keeps these whole, or lacks them.
_FURTHER = """
    _log_softmax_backward_data _softmax_backward_data _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d addmv col2im dist dot
    max_unpool2d max_unpool3d native_batch_norm_backward cudnn_batch_norm cudnn_batch_norm_backward
    batch_norm_backward _batch_norm_with_update_functional _batch_norm_no_update
    native_group_norm_backward native_layer_norm_backward upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    unfold_backward as_strided_copy narrow_copy permute_copy unbind_copy view_copy
"""


# CUDA's form of grid_sample: bilinear, with zeros outside and the corners aligned.
_CUDNN: dict[Any, Callable[..., Any]] = {
    aten.cudnn_grid_sampler.default: lambda x, grid: aten.grid_sampler_2d(x, grid, 0, 0, True),
    aten.cudnn_grid_sampler_backward.default: lambda x, grid, gradient: (
        aten.grid_sampler_2d_backward(gradient, x, grid, 0, 0, True, [True, True])
    ),
}


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """What frit has a rule for stays whole, which also makes tracing quicker."""
    further = get_decompositions([getattr(aten, name) for name in _FURTHER.split()])
    table = dict(core_aten_decompositions()) | further | _CUDNN
    return {key: each for key, each in table.items() if key not in RULES} | GRADIENT_DECOMPOSITIONS
