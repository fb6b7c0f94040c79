"""Runs frit sim, and gives exact solutions to compare it with."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from harness import Arrays, frit, refusal

GRAVITY = 9.81
GAMMA = 1.4
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", "1"]


def toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def scenario(folder: Path, arrays: Arrays | None = None, **keys: Any) -> Path:
    """A scenario file. `arrays` become its initial state, and `size` goes with them."""
    if arrays:
        np.savez(folder / "start.npz", **arrays)
        height, width = next(iter(arrays.values())).shape
        keys["grid"] = {"cells": [width, height], "size": keys.pop("size")}
        keys["initial"] = {"file": "start.npz"}
    equation = "euler" if "rho" in (arrays or {}) else "shallow-water"
    keys = {"equation": equation, "scheme": "kp07", **keys}
    path = folder / "scenario.toml"
    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in keys.items()))
    return path


def read(path: Path) -> dict[str, Any]:
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        return {name: variable[:] for name, variable in file.variables.items()}


def solve(path: Path, *flags: object) -> dict[str, Any]:
    frit("sim", path, "-o", path.with_suffix(".nc"), "--device", "cpu", *flags)
    return read(path.with_suffix(".nc"))


def refused(path: Path, *flags: object) -> str:
    return refusal("sim", path, "-o", path.with_suffix(".nc"), "--device", "cpu", *flags)


def assert_same_bits(actual: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert name.endswith("_name") or actual[name].tobytes() == values.tobytes(), name


def centres(cells: int, length: float) -> Any:
    return (np.arange(cells) + 0.5) * length / cells


def relative_error(actual: Any, exact: Any) -> float:
    return float(np.abs(actual - exact).sum() / np.abs(exact + 0 * actual).sum())


def gas(density: Any, u: Any, v: Any, pressure: Any) -> dict[str, Any]:
    energy = pressure / (GAMMA - 1) + density * (u**2 + v**2) / 2
    return {"rho": density, "rho_u": density * u, "rho_v": density * v, "E": energy}


def pressure_of(fields: Arrays) -> Any:
    kinetic = (fields["rho_u"] ** 2 + fields["rho_v"] ** 2) / fields["rho"] / 2
    return (GAMMA - 1) * (fields["E"] - kinetic)


def dam_break_depth(x: Any, wet: bool) -> Any:
    """Stoker's and Ritter's solutions at t = 6, for a depth of 0.005 behind a dam at 5."""
    sound = np.sqrt(GRAVITY * 0.005)
    fan = np.clip((2 * sound - (x - 5) / 6) / 3, 0, sound) ** 2 / GRAVITY
    return np.where(x < 6.259780, np.maximum(fan, 0.002539357), 0.001) if wet else fan


def riemann_density(speed: Any, left: Any, right: Any, pressure: float, velocity: float) -> Any:
    """Along the rays x / t = speed, given the pressure and velocity between the waves."""

    def side(state: Any, ray: Any, sign: int) -> Any:
        density, u, p = state
        sound, ratio, k = np.sqrt(GAMMA * p / density), pressure / p, (GAMMA - 1) / (GAMMA + 1)
        if ratio > 1:
            shock = sign * u - sound * np.sqrt(((GAMMA + 1) * ratio + GAMMA - 1) / (2 * GAMMA))
            return np.where(ray < shock, density, density * (ratio + k) / (k * ratio + 1))
        fan = np.clip(1 - k + k * (sign * u - ray) / sound, 0, 1) ** (2 / (GAMMA - 1))
        return density * np.maximum(fan, ratio ** (1 / GAMMA))

    return np.where(speed < velocity, side(left, speed, 1), side(right, -speed, -1))
