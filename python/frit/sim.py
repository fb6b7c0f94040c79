"""Finite-volume solvers for shallow water and gas dynamics on a 2-D grid."""

import threading
import time as clock
from collections.abc import Mapping
from typing import Any, Literal

from . import _core
from ._arrangement import choice
from ._creation import tensor
from ._device import DeviceLike, as_device
from ._dtypes import DType, DTypeLike, number_of
from ._errors import BlowUp, InputError
from ._tensor import Tensor, TensorLike

__all__ = ["BlowUp", "Solver"]

# The names in these tuples are in the order of the C++ enums.
_EQUATIONS = ("shallow-water", "euler")
_SCHEMES = ("lxf", "force", "hll", "hll2", "kp07", "kp07-split", "waf")
_KINDS = ("wall", "periodic", "outflow", "inflow", "drain")
_SIDES = {"west": "x", "east": "x", "south": "y", "north": "y"}

_Side = str | Mapping[str, Any]


def _side(given: _Side) -> tuple[int, dict[str, float]]:
    values = {"kind": given} if isinstance(given, str) else dict(given)
    return choice("boundary", values.pop("kind", ""), _KINDS), values  # type: ignore[return-value]


def _sides(boundary: str | Mapping[str, _Side]) -> list[tuple[int, dict[str, float]]]:
    if isinstance(boundary, str):
        return [_side(boundary)] * len(_SIDES)
    for name in boundary:
        choice("side", name, ("x", "y", *_SIDES))
    return [_side(boundary.get(side, boundary.get(axis, "wall"))) for side, axis in _SIDES.items()]


class Solver:
    """Advances shallow water or a gas in time. The options are those of a scenario file.

    The fields are [y, x] values at cell centres: h, hu, hv and optionally bed for water, or rho,
    rho_u, rho_v and E for a gas. Absent momenta are 0. Where the bed is NaN, a cell is outside
    the domain.
    """

    __slots__ = ("__weakref__", "_lock", "_native")

    def __init__(
        self,
        initial: Mapping[str, TensorLike],
        *,
        equation: Literal["shallow-water", "euler"] = "shallow-water",
        scheme: str = "kp07",
        size: tuple[float, float] = (1, 1),
        boundary: str | Mapping[str, _Side] = "wall",
        courant: float | None = None,
        gravity: float | None = None,
        gamma: float = 1.4,
        manning: float = 0,
        rain: float = 0,
        dry_depth: float = 1e-6,
        device: DeviceLike = None,
        precision: DTypeLike = DType.f32,
        fast_math: bool = False,
        tune: bool = False,
        max_depth: bool = False,
    ) -> None:
        width, height = size
        problem = _core.Problem(
            choice("kind of equation", equation, _EQUATIONS),
            choice("scheme", scheme, _SCHEMES),
            width,
            height,
            _sides(boundary),
            courant,
            gravity,
            gamma,
            manning,
            rain,
            dry_depth,
        )
        home = as_device(device)
        # The solver reads the fields on the host, and a bed needs all its digits.
        fields = {
            name: values if isinstance(values, Tensor) else tensor(values, DType.f64, "reference")
            for name, values in initial.items()
        }
        flags = map(bool, (fast_math, tune, max_depth))
        self._native = _core.Solver(problem, fields, home._native, number_of(precision), *flags)
        self._lock = threading.Lock()

    @property
    def time(self) -> float:
        with self._lock:
            return self._native.time()

    @property
    def steps(self) -> int:
        with self._lock:
            return self._native.steps()

    def fields(self) -> dict[str, Tensor]:
        """The current fields by name. The tensors keep their values when the solver goes on."""
        with self._lock:
            return self._native.fields()

    def balance(self) -> dict[str, float]:
        """Volumes of water so far: start, in (of which rain), out, end and error."""
        with self._lock:
            return self._native.balance()

    def advance_to(self, time: float, max_steps: int = 2**62) -> None:
        """Steps until exactly `time`, or until it has taken `max_steps`. Raises BlowUp."""
        if max_steps < 0:
            raise InputError(f"advance_to: max_steps is {max_steps}")
        # The steps run in batches of a fraction of a second, so that Ctrl-C is heard.
        batch, short_seconds = 16, 0.1
        with self._lock:
            last = self._native.steps() + max_steps
            while True:
                start, before = clock.monotonic(), self._native.steps()
                self._native.advance_to(time, min(batch, last - before))
                if self._native.time() >= time or self._native.steps() in (before, last):
                    return
                batch *= 2 if clock.monotonic() - start < short_seconds else 1
