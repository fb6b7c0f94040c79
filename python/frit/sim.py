"""Finite-volume solvers for shallow water and gas dynamics on a 2-D grid."""

import threading
import time as clock
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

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
_KINDS = ("wall", "periodic", "outflow", "inflow", "drain", "outfall")
_SIDES = {"west": "x", "east": "x", "south": "y", "north": "y"}

_MAPS = ("max_depth", "max_level", "max_speed", "max_hazard", "arrival_time")
_SOIL = ("conductivity", "suction", "moisture_deficit")

_Side = str | Mapping[str, Any]
# A number, or the times and the values of a table that is linear between its rows.
_Series = float | tuple[TensorLike, TensorLike]


def _numbers(name: str, given: Any) -> Any:
    """NumPy would drop a mask, and count dates and durations in whatever unit they have."""
    values = given if isinstance(given, np.ma.MaskedArray) else np.asarray(given)
    if values.dtype.kind == "M":
        raise InputError(f"{name} has dates; subtract the date of time 0 from them")
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    return np.ma.filled(values if values.dtype == np.float32 else values.astype(float), np.nan)


def _table(name: str, given: Any) -> tuple[list[float], list[float]]:
    if isinstance(given, tuple) and len(given) == 2:
        times, values = (_numbers(name, column) for column in given)
        if times.ndim == values.ndim == 1:
            return times.tolist(), values.tolist()
    elif not isinstance(given, str | tuple | list) and np.ndim(given) == 0:
        return [], [float(given)]
    raise InputError(f"{name} must be a number, or a tuple of the times and the values")


def _take(name: str, given: dict[str, Any], *keys: str) -> list[Any]:
    for key in keys:
        if key not in given:
            raise InputError(f"{name} lacks '{key}'")
    return [given.pop(key) for key in keys]


def _exactly(name: str, given: Mapping[str, Any], *keys: str) -> list[Any]:
    for key in given:
        choice(f"key of {name}", key, keys)
    return _take(name, dict(given), *keys)


def _on_host(values: TensorLike) -> Tensor:
    """The solver reads fields on the host, and a bed needs all its digits."""
    return values if isinstance(values, Tensor) else tensor(values, DType.f64, "reference")


def _side(given: _Side) -> _core.Boundary:
    values: dict[str, Any] = {"kind": given} if isinstance(given, str) else dict(given)
    kind, slope = choice("boundary", values.pop("kind", ""), _KINDS), values.pop("slope", None)
    return _core.Boundary(kind, {name: _table(name, item) for name, item in values.items()}, slope)


def _sides(boundary: str | Mapping[str, _Side]) -> list[_core.Boundary]:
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

    Rain, a source's discharge and an inflow's values are each a number or a tuple of times and
    values. The values of rain may be [time, y, x] maps. Manning's n and the three parameters of
    infiltration are each a number or a [y, x] map.
    """

    __slots__ = ("__weakref__", "_has_rain_maps", "_lock", "_native")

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
        manning: TensorLike = 0,
        rain: _Series = 0,
        dry_depth: float = 1e-6,
        origin: tuple[float, float] = (0, 0),
        openings: Sequence[Mapping[str, Any]] = (),
        sources: Sequence[Mapping[str, Any]] = (),
        infiltration: Mapping[str, TensorLike] | None = None,
        device: DeviceLike = None,
        precision: DTypeLike = DType.f32,
        fast_math: bool = False,
        tune: bool = False,
        max_depth: bool = False,
        maps: Sequence[str] = (),
        flood_depth: float = 0.01,
    ) -> None:
        width, height = size
        has_rain_maps = isinstance(rain, tuple) and len(rain) == 2 and np.ndim(rain[1]) == 3  # type: ignore[arg-type]
        ground = {"manning": _on_host(manning)}
        uniform = float(ground.pop("manning").item()) if ground["manning"].ndim == 0 else 0
        problem = _core.Problem(
            choice("kind of equation", equation, _EQUATIONS),
            choice("scheme", scheme, _SCHEMES),
            width,
            height,
            _sides(boundary),
            courant,
            gravity,
            gamma,
            uniform,
            _table("rain", 0 if has_rain_maps else rain),
            dry_depth,
            *origin,
        )
        self._has_rain_maps = has_rain_maps
        if isinstance(rain, tuple) and has_rain_maps:
            times, rates = (_numbers("rain", part) for part in rain)
            if times.shape != rates.shape[:1]:
                raise InputError(f"rain has {times.size} times and {len(rates)} maps")
            copies = [tensor(rate, device="reference") for rate in rates]
            problem.set_rain_maps(times.tolist(), copies)
        for number, opening in enumerate(map(dict, openings)):
            side, start, stop = _take(f"openings[{number}]", opening, "side", "from", "to")
            problem.add_opening(choice("side", side, tuple(_SIDES)), start, stop, _side(opening))
        for number, source in enumerate(sources):
            x, y, discharge = _exactly(f"sources[{number}]", source, "x", "y", "discharge")
            problem.add_source(x, y, _table("discharge", discharge))
        fields = {name: _on_host(values) for name, values in initial.items()}
        if infiltration is not None:
            plane = next(iter(fields.values())).shape if fields else ()
            for name, given in zip(
                _SOIL, _exactly("infiltration", infiltration, *_SOIL), strict=True
            ):
                ground[name] = _on_host(np.full(plane, given) if np.ndim(given) == 0 else given)
        kept = {choice("map", name, _MAPS) for name in [*maps, *["max_depth"] * bool(max_depth)]}
        self._native = _core.Solver(
            problem,
            fields | ground,
            as_device(device)._native,
            number_of(precision),
            bool(fast_math),
            bool(tune),
            *[number in kept for number in range(len(_MAPS))],
            flood_depth,
        )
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
        """Volumes of water so far: start, in (of which rain), out (of which infiltration), end
        and error."""
        with self._lock:
            return self._native.balance()

    def discharge_through(self, points: Sequence[tuple[float, float]]) -> float:
        """The volume per unit of time that now crosses a line from the left bank to the right."""
        with self._lock:
            return self._native.discharge_through([(float(x), float(y)) for x, y in points])

    def set_rain(self, rain: _Series) -> None:
        """Replaces the rain from now on. Maps of rain cannot be replaced."""
        if self._has_rain_maps:
            raise InputError("this solver's rain is given as maps, which set_rain cannot replace")
        with self._lock:
            self._native.set_rain(_table("rain", rain))

    def set_source(self, number: int, discharge: _Series) -> None:
        """Replaces the discharge of sources[number], from now on."""
        if number < 0:
            raise InputError(f"there is no source {number}")
        with self._lock:
            self._native.set_source(number, _table("discharge", discharge))

    def set_boundary(self, side: str, **values: _Series) -> None:
        """Replaces values that the inflow at a side was made with, from now on."""
        with self._lock:
            for name, value in values.items():
                self._native.set_boundary(
                    choice("side", side, tuple(_SIDES)), name, _table(name, value)
                )

    def set_opening(self, number: int, **values: _Series) -> None:
        """Replaces values that openings[number] was made with, from now on."""
        if number < 0:
            raise InputError(f"there is no opening {number}")
        with self._lock:
            for name, value in values.items():
                self._native.set_opening(number, name, _table(name, value))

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
