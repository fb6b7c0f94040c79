"""The shallow-water solver conserves water, in the default precision."""

import json
import os
from importlib import metadata

import numpy as np
import pytest

import frit as library
from harness import frit
from simulation import GRAVITY, centres, read, scenario

full = pytest.mark.full
DEVICE = os.environ.get("FRIT_DEVICE") or "cpu"
STORM = 50e-3 / 3600


@pytest.fixture(scope="module")
def terrain():
    name = "matplotlib/mpl-data/sample_data/jacksboro_fault_dem.npz"
    return np.load(metadata.distribution("matplotlib").locate_file(name))["elevation"][::-1] * 1.0


def run(time, initial, cell, **options):
    """The fields and the balance, which must agree with them and close."""
    height, width = initial["h"].shape
    solver = library.sim.Solver(
        initial, size=(width * cell, height * cell), device=DEVICE, **options
    )
    solver.advance_to(time)
    fields = {name: field.numpy().astype(float) for name, field in solver.fields().items()}
    water = solver.balance()
    assert fields["h"].min() >= 0
    assert water["end"] == pytest.approx(fields["h"].sum() * cell**2, rel=1e-7)
    change = water["end"] - water["start"]
    assert abs(change - water["in"] + water["out"]) <= 1e-4 * (
        water["rain"] or water["in"] + water["out"]
    )
    return fields, water


def storm(bed, boundary, hours, **options):
    keys = {"rain": STORM, "manning": 0.04, "boundary": boundary}
    return run(3600 * hours, {"h": 0 * bed, "bed": bed}, 80, **keys, **options)


@pytest.mark.parametrize("boundary", ["outflow", pytest.param("drain", marks=full)])
@pytest.mark.parametrize(("windows", "hours"), [(5, 1), pytest.param(50, 6, marks=full)])
def test_an_outlet_brings_in_no_water_on_real_terrain(terrain, boundary, windows, hours):
    corners = np.random.default_rng(1).integers(0, np.subtract(terrain.shape, 20), (windows, 2))
    worst = 0
    for y, x, time in [(194, 328, 6), *[(*corner, hours) for corner in corners]]:
        fields, water = storm(terrain[y : y + 20, x : x + 20], boundary, time)
        rain = STORM * 3600 * time * 1600**2
        assert water["in"] == water["rain"] == pytest.approx(rain, rel=1e-12)
        assert fields["h"].sum() * 80**2 < rain and water["out"] > 0
        worst = max(worst, abs(water["error"]) / rain)
    print(f"worst error {worst:.1e} of the rain")


@full
@pytest.mark.parametrize("side", [{"hu": 0.05}, {"h": 0.2}, {"surface": 0.0}], ids=str)
def test_an_inflow_is_accounted_for_on_real_terrain(terrain, side):
    boundary = {"west": {"kind": "inflow", **side}, "east": "drain", "y": "outflow"}
    worst = 0
    for y, x in np.random.default_rng(2).integers(0, np.subtract(terrain.shape, 20), (50, 2)):
        bed = terrain[y : y + 20, x : x + 20]
        bed = bed - bed[:, 0].min() - 1
        water = storm(bed, boundary, 1)[1]
        through = water["in"] - water["rain"]
        if "hu" in side:
            assert through == pytest.approx(side["hu"] * 1600 * 3600, rel=1e-6)
        else:
            depth = side.get("h", np.maximum(-bed[:, 0], 0))
            assert through <= 1.001 * np.mean(np.sqrt(GRAVITY * depth**3)) * 1600 * 3600
        assert water["end"] <= water["in"]
        worst = max(worst, abs(water["error"]) / water["rain"])
    print(f"worst error {worst:.1e} of the rain")


@pytest.mark.parametrize("fast_math", [False, pytest.param(True, marks=full)])
def test_rain_raises_a_deep_lake(fast_math):
    lake = {"h": np.full((12, 12), 10.0)}
    fields, _ = run(3600, lake, 2, rain=0.01 / 3600, fast_math=fast_math)
    assert fields["h"] - 10 == pytest.approx(0.01, abs=2e-6)


@pytest.mark.parametrize(
    "scheme",
    ["hll", *[pytest.param(name, marks=full) for name in ("lxf", "force", "hll2", "waf", "kp07")]],
)
def test_a_trickle_raises_a_deep_lake(scheme):
    boundary = {"north": {"kind": "inflow", "hv": -1e-5}}
    fields, water = run(240, {"h": np.full((12, 12), 10.0)}, 2, scheme=scheme, boundary=boundary)
    assert water["in"] == pytest.approx(1e-5 * 24 * 240, rel=1e-6) and water["out"] == 0
    assert fields["h"].mean() - 10 == pytest.approx(1e-4, abs=1e-6)


@full
@pytest.mark.parametrize("scheme", ["lxf", "hll2", "kp07"])
def test_a_stream_draws_no_water_in_through_an_outflow(scheme):
    stream = {"h": np.ones((12, 40)), "hu": np.full((12, 40), 0.5)}
    water = run(2, stream, 1, scheme=scheme, boundary={"x": "outflow", "y": "periodic"})[1]
    assert water["in"] == 0 and water["out"] == pytest.approx(0.5 * 12 * 2, rel=0.01)


def river(bed, cell, time, discharge, manning, depth=0.0, east="drain"):
    """Each row of the bed is a channel of its own, between rows without data."""
    lanes = np.full((2 * len(bed) - 1, bed.shape[1]), np.nan)
    lanes[::2] = bed
    wet = np.full(lanes.shape, depth)
    initial = {"h": wet, "hu": discharge * (wet > 0), "bed": lanes}
    boundary = {"west": {"kind": "inflow", "hu": discharge}, "east": east}
    fields, water = run(time, initial, cell, manning=manning, boundary=boundary)
    assert water["in"] == pytest.approx(discharge * len(bed) * cell * time, rel=1e-6)
    return fields["h"][::2], fields["hu"][::2]


def normal_depth(discharge, manning, slope):
    return (discharge * manning / np.sqrt(slope)) ** 0.6


@pytest.mark.parametrize("cell", [pytest.param(2, marks=full), pytest.param(10, marks=full), 30])
def test_an_inflow_delivers_its_discharge(cell):
    h, hu = river(-0.01 * centres(40, 40 * cell)[None], cell, 200 * cell, 0.1, 0.05)
    assert hu == pytest.approx(0.1, rel=1e-4)
    assert h == pytest.approx(normal_depth(0.1, 0.05, 0.01), rel=1e-4)


def test_a_drain_copes_with_rounded_and_noisy_heights():
    # The last step of a centimetre lies in each of the last five cells in turn.
    bed = 0.0001 + 0.002 * np.arange(5)[:, None] - 0.001 * centres(100, 200)
    noisy = bed[:3] + 0.005 * np.random.default_rng(1).standard_normal((3, 100))
    h, _ = river(np.round(np.concatenate([bed, noisy]), 2), 2, 1000, 1, 0.03, depth=0.8)
    print(h[:, -1])
    assert h == pytest.approx(normal_depth(1, 0.03, 0.001), rel=0.05)


@full
def test_a_river_does_not_back_up_at_an_outflow():
    h, _ = river(-0.001 * centres(100, 200)[None], 2, 3000, 1, 0.03, east="outflow")
    assert h == pytest.approx(normal_depth(1, 0.03, 0.001), rel=0.01)


@full
def test_a_lake_stays_at_rest_beside_outflows_and_gaps(terrain):
    bed = terrain[100:120, 100:120].copy()
    bed[5:9, :4] = bed[12, 12] = np.nan
    h = np.nan_to_num(np.maximum(np.nanmedian(bed) + 0.3 - bed, 0))
    keys = {"size": (1600, 1600), "manning": 0.04, "boundary": "outflow", "precision": "f64"}
    solver = library.sim.Solver({"h": h, "bed": bed}, device="cpu", **keys)
    solver.advance_to(1000)
    assert solver.fields()["h"].numpy() == pytest.approx(h, abs=1e-8)


@pytest.mark.parametrize(
    "options",
    [{}, *[pytest.param(keys, marks=full) for keys in ({"manning": 0.04}, {"fast_math": True})]],
    ids=str,
)
@pytest.mark.parametrize(("windows", "time"), [(3, 1000), pytest.param(20, 10000, marks=full)])
def test_rounding_pumps_no_lake_through_an_outflow(terrain, options, windows, time):
    corners = np.random.default_rng(3).integers(0, np.subtract(terrain.shape, 16), (windows, 2))
    for y, x in [(100, 100), *corners]:
        bed = terrain[y : y + 16, x : x + 16]
        h = np.maximum(np.median(bed) + 0.3 - bed, 0)
        keys = {"size": (1280, 1280), "boundary": "outflow", **options}
        solver = library.sim.Solver({"h": h, "bed": bed}, device="cpu", **keys)
        solver.advance_to(time)
        assert solver.balance()["out"] == 0
        assert solver.fields()["h"].numpy() == pytest.approx(h, abs=1e-4)


@pytest.mark.parametrize("boundary", ["outflow", pytest.param("drain", marks=full)])
def test_a_lake_stays_but_a_low_wave_leaves_where_the_ground_rises_to_the_side(boundary):
    rim = (centres(16, 2) - 1) ** 2
    bed = 30 * (rim + rim[:, None])
    keys = {"size": (1280, 1280), "boundary": boundary, "device": "cpu"}
    for height in (0, 0.01):
        h = 100.3 - bed
        h[6:10, 6:10] += height
        solver = library.sim.Solver({"h": h, "bed": bed}, **keys)
        solver.advance_to(30 if height else 1000)
        out = solver.balance()["out"]
        assert out > 0.5 * height * 320**2 if height else out == 0


def test_a_gentle_slope_survives_on_a_mountain():
    bed = np.array([[4000], [0], [-4000]]) - 2e-4 * centres(40, 20)
    h, _ = river(bed, 0.5, 1200, 0.02, 0.03, depth=0.14)
    assert h == pytest.approx(normal_depth(0.02, 0.03, 2e-4), rel=2e-3)


@full
def test_cells_without_data_are_walls():
    h = 1 + 0.2 * np.exp(-((centres(60, 6) - 3) ** 2)) * np.ones((12, 1))
    bed = np.pad(0 * h, 2, constant_values=np.nan)
    walled = run(3, {"h": h}, 0.1, rain=1e-3)[0]["h"]
    fields, water = run(
        3, {"h": np.pad(h, 2, "edge"), "bed": bed}, 0.1, rain=1e-3, boundary="drain"
    )
    assert water["out"] == 0 and fields["h"] == pytest.approx(np.pad(walled, 2), abs=1e-5)


@pytest.mark.parametrize("height", [{}, {"no_data_bed": 50}, {"no_data_bed": -50}], ids=str)
def test_the_command_reports_the_balance_of_the_cells_with_data(tmp_path, height):
    bed = 4000 + 0.001 * np.arange(120.0).reshape(10, 12)
    bed[:, 8:] = bed[3, 3] = np.nan
    np.save(tmp_path / "bed.npy", bed)
    initial = {"bed": "bed.npy", "h": 0.01, **height}
    keys = {"rain": 1e-4, "end_time": 100.0, "output": {"interval": 50}}
    path = scenario(tmp_path, initial=initial, grid={"size": [24, 20]}, **keys)
    command = ["sim", path, "-o", tmp_path / "out.nc", "--device", "cpu"]
    assert "start 3.16, in 3.16 (rain 3.16), out 0, end 6.32, error " in frit(*command).stdout
    water = json.loads(frit(*command, "--json").stdout)["balance"]
    expected = {
        "start": 3.16,
        "in": 3.16,
        "rain": 3.16,
        "out": 0,
        "infiltration": 0,
        "end": 6.32,
        "error": 0,
    }
    assert water == pytest.approx(expected, abs=1e-5)
    result = read(tmp_path / "out.nc")
    assert not result["h"][:, np.isnan(bed)].any()
    assert np.array_equal(result["bed"][:, :3], bed[:, :3])
    assert result["water_stored"] == pytest.approx(4 * result["h"].sum((1, 2)), rel=1e-6)
    assert result["water_in"] == pytest.approx([0, 1.58, 3.16])
    assert result["water_error"][-1] == water["error"]


def test_a_domain_that_cannot_be_solved_is_refused():
    h = np.ones((4, 4))
    gap = np.where(np.arange(4) == 0, np.nan, 0 * h)
    for bed, options, message in [
        (np.nan * h, {}, "no cell of the bed has data"),
        (np.inf * h, {}, "the bed is not finite"),
        (gap, {"scheme": "hll"}, "cells without data; use kp07"),
        (
            gap,
            {"boundary": {"west": {"kind": "inflow", "hu": 1}}},
            "west .* no cell there has data",
        ),
    ]:
        with pytest.raises(library.InputError, match=message):
            library.sim.Solver({"h": h, "bed": bed}, device="reference", **options)
    with pytest.raises(library.InputError, match="a gas has no water balance"):
        library.sim.Solver(
            {"rho": h, "E": h}, equation="euler", scheme="hll2", device="reference"
        ).balance()
