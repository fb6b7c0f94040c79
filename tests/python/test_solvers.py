"""The schemes against exact solutions."""

import re

import numpy as np
import pytest

from harness import frit
from simulation import (
    GRAVITY,
    centres,
    dam_break_depth,
    gas,
    pressure_of,
    relative_error,
    riemann_density,
    scenario,
    solve,
)

F64 = ("--precision", "f64")
CHANNEL = {"x": "outflow", "y": "periodic"}
ORDERS = {
    "lxf": 0.9,
    "force": 0.9,
    "hll": 0.9,
    "hll2": 1.8,
    "kp07": 1.8,
    "kp07-split": 1.8,
    "waf": 1.8,
}


def order_of(folder, scheme, state, sizes=(64, 128, 256), **keys):
    """From the differences between runs on ever finer grids, for the worst field."""
    results = []
    for size in sizes:
        x, y = np.meshgrid(*[2 * np.pi * centres(size, 1)] * 2)
        arrays = state(x, y)
        path = scenario(folder, arrays, scheme=scheme, size=[1, 1], boundary="periodic", **keys)
        result = solve(path, *F64)
        results.append(np.stack([result[name][-1] for name in arrays if name != "bed"]))
    errors = [
        np.abs(fine.reshape(-1, size, 2, size, 2).mean((2, 4)) - coarse).mean((1, 2))
        for size, coarse, fine in zip(sizes, results, results[1:], strict=False)
    ]
    order = np.log2(errors[0] / errors[1]).min()
    print(f"order {order:.2f}")
    return order


def smooth_water(x, y):
    h = 1 + 0.1 * np.sin(x) * np.cos(y)
    return {"h": h, "hu": h * (0.5 + 0.2 * np.sin(x + y)), "hv": h * (0.2 * np.cos(x) - 0.3)}


def smooth_gas(x, y):
    density, pressure = 1 + 0.2 * np.sin(x + y), 1 + 0.2 * np.cos(x) * np.sin(y)
    return gas(density, 0.5 + 0.1 * np.sin(y), 0.1 * np.cos(x) - 0.3, pressure)


@pytest.mark.parametrize("scheme", ORDERS)
def test_smooth_water_converges(tmp_path, scheme):
    assert order_of(tmp_path, scheme, smooth_water, end_time=0.04) >= ORDERS[scheme]


def test_smooth_water_converges_over_a_bed(tmp_path):
    def state(x, y):
        return {**smooth_water(x, y), "bed": 0.1 * np.cos(x) * np.sin(y)}

    assert order_of(tmp_path, "kp07", state, end_time=0.04) >= 1.8


@pytest.mark.parametrize(("scheme", "gravity"), [("kp07-split", 1.0), ("hll2", 0.0)])
def test_smooth_gas_converges(tmp_path, scheme, gravity):
    assert order_of(tmp_path, scheme, smooth_gas, end_time=0.1, gravity=gravity) >= 1.8


def dam_break_error(folder, scheme, cells, downstream):
    x = centres(cells, 10)
    h = np.tile(np.where(x < 5, 0.005, downstream), (8, 1))
    size = [10, 80 / cells]
    result = solve(
        scenario(folder, {"h": h}, scheme=scheme, end_time=6.0, size=size, boundary=CHANNEL)
    )
    assert result["time"][-1] == 6.0 and result["h"].min() >= 0
    error = relative_error(result["h"][-1], dam_break_depth(x, downstream > 0))
    print(f"error {error:.2e}")
    return error


# The errors of GPUSimulators. For the schemes that it gives none for, its worst of the same order.
@pytest.mark.parametrize(
    ("scheme", "error"),
    {
        "lxf": 7.95e-3,
        "force": 7.95e-3,
        "hll": 7.95e-3,
        "hll2": 1.25e-3,
        "kp07": 1.57e-3,
        "kp07-split": 1.57e-3,
        "waf": 1.57e-3,
    }.items(),
)
def test_stoker(tmp_path, scheme, error):
    assert dam_break_error(tmp_path, scheme, 512, 0.001) <= 1.2 * error


def test_ritter_converges(tmp_path):
    coarse, fine = (dam_break_error(tmp_path, "kp07", cells, 0.0) for cells in (128, 512))
    assert fine < coarse / 3


def test_thacker_converges(tmp_path):
    errors = []
    for cells in (50, 100):
        x, y = np.meshgrid(*[centres(cells, 4) - 2] * 2)
        square, swing = x**2 + y**2, (1 - 0.8**2) / (1 + 0.8**2)
        stretch = (1 + swing) / (1 - swing)
        depth = np.maximum(0.1 * (np.sqrt(stretch) - square * stretch), 0)
        arrays = {"h": depth, "bed": 0.1 * (square - 1)}
        path = scenario(tmp_path, arrays, size=[4, 4], end_time=2.242851, output={"interval": 0.1})
        h = solve(path, *F64)["h"]
        assert h.min() >= 0 and abs(h[-1].sum() / depth.sum() - 1) < 1e-12
        errors.append(np.array([relative_error(h[-1], depth), abs(h[-1].max() - 0.125)]))
    print(errors)
    assert errors[1][0] < errors[0][0] / 2 and errors[1][1] < errors[0][1]


TORO = [
    ((1, 0, 1), (0.125, 0, 0.1), 0.25, 0.303130, 0.927453),
    ((1, -2, 0.4), (1, 2, 0.4), 0.15, 0.00189387, 0),
    ((1, 0, 1000), (1, 0, 0.01), 0.012, 460.894, 19.5975),
]


@pytest.mark.parametrize("scheme", ["kp07-split", "hll2"])
def test_toro_converges(tmp_path, scheme):
    for left, right, time, *middle in TORO:
        errors = []
        for cells in (100, 400):
            x = centres(cells, 1)[None] - 0.5
            density, u, pressure = (
                np.where(x < 0, *pair) for pair in zip(left, right, strict=True)
            )
            arrays = gas(density * 1.0, u, 0, pressure)
            keys = {"end_time": time, "boundary": CHANNEL, "output": {"interval": time / 10}}
            result = solve(scenario(tmp_path, arrays, scheme=scheme, size=[1, 1], **keys))
            assert result["rho"].min() > 0 and pressure_of(result).min() > 0
            exact = riemann_density(x / time, left, right, *middle)
            errors.append(relative_error(result["rho"][-1], exact))
        print(errors)
        assert errors[1] < errors[0] / 2.2


@pytest.mark.parametrize("level", [0.5, 0.1])
def test_a_lake_stays_at_rest(tmp_path, level):
    x, y = np.meshgrid(centres(100, 25), centres(30, 6))
    bed = np.maximum(0, 0.2 - 0.05 * ((x - 10) ** 2 + (y - 2) ** 2))
    h = np.maximum(level - bed, 0)
    result = solve(scenario(tmp_path, {"h": h, "bed": bed}, size=[25, 6], end_time=50.0), *F64)
    worst = max(np.abs(values).max() for values in (result["h"] - h, result["hu"], result["hv"]))
    print(worst)
    assert worst < 1e-12


@pytest.mark.parametrize("scheme", ORDERS)
def test_a_closed_box_keeps_its_mass(tmp_path, scheme):
    initial = {"preset": "dam-break", "radius": 0.2, "position": 0.3}
    grid = {"cells": [61, 43], "size": [3, 2]}
    h = solve(scenario(tmp_path, scheme=scheme, end_time=5.0, grid=grid, initial=initial), *F64)[
        "h"
    ]
    print(h[-1].sum() / h[0].sum() - 1)
    assert np.abs(h[-1] - h[0]).max() > 0.1 and abs(h[-1].sum() / h[0].sum() - 1) < 1e-12


@pytest.mark.parametrize(
    "scheme",
    [name if name == "hll" else pytest.param(name, marks=pytest.mark.full) for name in ORDERS],
)
def test_a_flat_periodic_step_reads_only_its_fields_and_the_clock(tmp_path, scheme):
    keys = {"scheme": scheme, "boundary": "periodic", "end_time": 1e-3, "size": [1, 1]}
    path = scenario(tmp_path, {"h": np.ones((64, 64))}, **keys)
    command = ["sim", path, "-o", tmp_path / "out.nc", "--device", "cpu"]
    sources = frit(*command, env={"FRIT_DEBUG": "2"}).stderr
    stencils = re.findall(r"^void stencil.*?^}", sources, re.DOTALL | re.MULTILINE)
    inputs = {len(re.findall(r"\(const [\w ]+\*\)arguments", text)) for text in stencils}
    # Three fields, the rate, the counts and the tick. A second stage also reads the step's start.
    assert inputs == ({6, 9} if scheme == "kp07" else {6})


def test_an_inflow_down_a_dry_slope_reaches_mannings_depth(tmp_path):
    slope, discharge, roughness = 0.02, 0.5, 0.02
    bed = np.tile(100 - slope * centres(200, 200), (4, 1))
    boundary = {"west": {"kind": "inflow", "hu": discharge}, "east": "outflow"}
    keys = {"end_time": 400.0, "manning": roughness, "boundary": boundary}
    result = solve(scenario(tmp_path, {"h": 0 * bed, "bed": bed}, size=[200, 4], **keys))
    normal_depth = (discharge * roughness / np.sqrt(slope)) ** 0.6
    assert result["h"][-1, :, 100:150] == pytest.approx(normal_depth, rel=2e-3)
    assert result["hu"][-1, :, 100:150] == pytest.approx(discharge, rel=2e-3)


@pytest.mark.parametrize("manning", [0.0, 0.03])
def test_rain_on_rough_ground_is_kept_and_stays_slow(tmp_path, manning):
    x, y = np.meshgrid(centres(64, 64), centres(48, 48))
    bed = (
        np.sin(x / 5) * np.cos(y / 7)
        + 0.2 * np.random.default_rng(1).random(x.shape)
        + 5 * (np.hypot(x - 30, y - 20) < 4)
    )
    keys = {"end_time": 100.0, "rain": 1e-4, "manning": manning, "output": {"interval": 10}}
    result = solve(scenario(tmp_path, {"h": 0 * bed, "bed": bed}, size=[64, 48], **keys), *F64)
    h = result["h"]
    assert h.min() >= 0 and h.max() > 0.05
    assert h.mean((1, 2)) == pytest.approx(1e-4 * result["time"], rel=1e-12)
    speed = np.hypot(result["hu"], result["hv"]) / np.maximum(h, 1e-6)
    print(speed.max())
    assert speed.max() < 1.5 * np.sqrt(2 * GRAVITY * np.ptp(bed))


def test_a_river_leaves_through_a_drain_at_its_normal_depth(tmp_path):
    depth = (0.03 / np.sqrt(0.002)) ** 0.6
    bed = np.tile(-0.002 * centres(64, 64), (4, 1))
    keys = {"manning": 0.03, "boundary": {"west": {"kind": "inflow", "hu": 1}, "east": "drain"}}
    arrays = {"h": 0 * bed + depth, "hu": 0 * bed + 1, "bed": bed}
    h = solve(scenario(tmp_path, arrays, size=[64, 4], end_time=600.0, **keys))["h"]
    assert h[-1, :, 32:] == pytest.approx(depth, rel=0.01)


def test_a_sea_level_at_a_side_keeps_the_sea_at_rest(tmp_path):
    bed = np.tile([[-2.0], [-1], [0], [1]], (1, 8))
    h = np.maximum(0.5 - bed, 0)
    keys = {"end_time": 3.0, "boundary": {"west": {"kind": "inflow", "surface": 0.5}}}
    assert solve(scenario(tmp_path, {"h": h, "bed": bed}, size=[8, 4], **keys))["h"][
        -1
    ] == pytest.approx(h, abs=1e-5)


@pytest.mark.parametrize("scheme", ["kp07-split", "hll2"])
def test_a_closed_box_keeps_its_gas_under_gravity(tmp_path, scheme):
    keys = {"equation": "euler", "gravity": 1.0, "initial": {"preset": "rayleigh-taylor"}}
    grid = {"cells": [8, 24], "size": [0.5, 1.5]}
    density = solve(scenario(tmp_path, scheme=scheme, end_time=2.0, grid=grid, **keys), *F64)["rho"]
    assert abs(density[-1].sum() / density[0].sum() - 1) < 1e-12


def test_a_falling_gas_gains_the_momentum_of_free_fall(tmp_path):
    arrays = gas(np.full((8, 8), 2.0), 0, 0, 1.0)
    keys = {"scheme": "hll2", "gravity": 3.0, "end_time": 0.5, "boundary": "periodic"}
    result = solve(scenario(tmp_path, arrays, size=[1, 1], **keys), *F64)
    assert result["rho_v"][-1] == pytest.approx(-3.0) and pressure_of(result) == pytest.approx(1.0)
