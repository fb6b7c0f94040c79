"""The `mode` and `options` of torch.compile."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

aten = torch.ops.aten

_MODES = None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"
_CONVOLUTIONS = aten.convolution.default, aten.convolution_backward.default


@dataclasses.dataclass(frozen=True)
class Options:
    freeze: bool = True
    precision: str | None = None
    fast_math: bool = False
    tune: bool = False
    winograd: bool = True

    def for_jit(self, device: torch.device, operators: set[Any]) -> dict[str, Any]:
        chosen = dataclasses.asdict(self)
        del chosen["freeze"]
        if self.precision is None and device.type == "cuda" and _allows_tf32(operators):
            chosen["precision"] = "tf32"
        return chosen


def _allows_tf32(operators: set[Any]) -> bool:
    """frit has one setting for all products, so each of PyTorch's that applies must agree."""
    settings = [torch.backends.cuda.matmul]
    if operators.intersection(_CONVOLUTIONS):
        settings.append(torch.backends.cudnn.conv)
    return all(setting.fp32_precision == "tf32" for setting in settings)


def read_options(mode: str | None, options: Mapping[str, Any] | None) -> Options:
    if mode not in _MODES:
        raise ValueError(
            f"frit has no mode {mode!r}; choose from {', '.join(map(str, _MODES[1:]))}"
        )
    names = [field.name for field in dataclasses.fields(Options)]
    for name in options or ():
        if name not in names:
            raise ValueError(f"frit has no option {name!r}; choose from {', '.join(names)}")
    implied: dict[str, Any] = {"tune": "autotune" in (mode or "")}
    return Options(**(implied | dict(options or {})))
