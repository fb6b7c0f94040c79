"""Layers that own their weights, losses and optimisers.

The names, layouts and first values of the weights are PyTorch's, so its checkpoints load.
"""

from ._layers import (
    GRU,
    LSTM,
    Attention,
    BatchNorm,
    Conv,
    ConvTranspose,
    Dropout,
    Embedding,
    GroupNorm,
    LayerNorm,
    Linear,
    LoRA,
    RMSNorm,
)
from ._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    kl_div,
    mse_loss,
)
from ._optimizers import (
    SGD,
    Accumulator,
    AdamW,
    LossScaler,
    Optimizer,
    clip_grad_norm,
    cosine_schedule,
    linear_schedule,
)
from ._parameters import Parameters

__all__ = [
    "GRU",
    "LSTM",
    "Attention",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dropout",
    "Embedding",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "LoRA",
    "RMSNorm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "kl_div",
    "mse_loss",
    "SGD",
    "Accumulator",
    "AdamW",
    "LossScaler",
    "Optimizer",
    "clip_grad_norm",
    "cosine_schedule",
    "linear_schedule",
    "Parameters",
]
