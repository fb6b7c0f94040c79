"""Series, sources, openings, maps of the ground and of the flood, against exact solutions."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import frit
from simulation import GRAVITY, centres, relative_error

full = pytest.mark.full
DEVICE = os.environ.get("FRIT_DEVICE") or "cpu"


def solver_on(bed: Any, cell: float, h: Any = 0.0, **options: Any) -> frit.sim.Solver:
    height, width = bed.shape
    initial = {"h": np.full(bed.shape, h), "bed": bed}
    return frit.sim.Solver(initial, size=(width * cell, height * cell), device=DEVICE, **options)


def fields_at(solver: frit.sim.Solver, time: float) -> dict[str, Any]:
    """The fields, once the water balance has been seen to close."""
    solver.advance_to(time)
    water = solver.balance()
    assert abs(water["error"]) <= 1e-5 * (water["in"] + water["start"])
    return {name: field.numpy().astype(float) for name, field in solver.fields().items()}


@pytest.mark.parametrize("manning", [0.03, *[pytest.param(n, marks=full) for n in (0.01, 0.09)]])
def test_a_rising_boundary_floods_a_plane_as_hunter_and_others_found(manning: float) -> None:
    def depth(x: Any, time: Any) -> Any:
        return (7 / 3 * manning**2 * np.maximum(time - x, 0)) ** (3 / 7)  # at 1 m/s

    times = 3600 * np.linspace(0, 1, 100) ** 2
    boundary = {"west": {"kind": "inflow", "surface": (times, depth(0, times))}}
    keys = {"manning": manning, "boundary": boundary, "maps": ["arrival_time"]}
    fields = fields_at(solver_on(np.zeros((1, 500)), 10, **keys), 3600)
    x = centres(500, 5000)
    error = relative_error(fields["h"][0], depth(x, 3600))
    print(f"relative L1 error {error:.2%}")
    assert error < 0.02
    assert fields["arrival_time"][0, 100:340] == pytest.approx(x[100:340], rel=0.05)
    assert np.isnan(fields["arrival_time"][0, 380:]).all()


def swashes(case: str, cells: int) -> tuple[Any, Any, Any]:
    """The exact depth, bed and discharge at the centres of so many cells."""
    # MacDonald's beds are integrated to first order, so they are taken on finer cells.
    command = [Path(sys.executable).with_name("swashes"), *case.split(), str(cells * 101)]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    table = np.loadtxt(text.splitlines(), usecols=(1, 3, 4))[50::101]
    return table[:, 0], table[:, 1], table[:, 2]


def errors_against(case: str, length: float, time: float, level: float = -1, **keys: Any) -> Any:
    errors = []
    for cells in (50, 200):
        h, bed, discharge = swashes(case, cells)
        start = np.maximum(level - bed, 0)
        fields = fields_at(solver_on(bed[None], length / cells, start, **keys), time)
        errors.append([relative_error(fields["h"], h), relative_error(fields["hu"], discharge)])
    print(errors)
    return np.array(errors)


def inflow(**values: Any) -> dict[str, Any]:
    return {"kind": "inflow", **values}


@pytest.mark.parametrize(
    ("case", "manning", "rain", "west", "east"),
    [
        pytest.param("1 2 1 2", 0.033, 0, inflow(hu=2), inflow(h=0.748324), marks=full),
        pytest.param("1 2 1 4", 0.04, 0, inflow(hu=2.5, h=0.741514), "outfall", marks=full),
        pytest.param("1 2 1 6", 0.0218, 0, inflow(hu=2), "outfall", marks=full),
        ("1 2 4 2", 0.033, 1e-3, inflow(hu=1), inflow(h=0.748324)),
        pytest.param("1 2 4 4", 0.04, 1e-3, inflow(hu=2.5, h=0.741514), "outfall", marks=full),
    ],
    ids=["subcritical", "supercritical", "transcritical", "rain", "supercritical-rain"],
)
def test_macdonalds_channels_converge(
    case: str, manning: float, rain: float, west: Any, east: Any
) -> None:
    keys = {"manning": manning, "rain": rain, "boundary": {"west": west, "east": east}}
    coarse, fine = errors_against(case, 1000, 4000, **keys)
    assert (fine < coarse / 3).all() and (fine < 3e-3).all()


def test_the_transcritical_bump_converges_with_a_free_outfall() -> None:
    boundary = {"west": inflow(hu=1.53), "east": "outfall"}
    coarse, fine = errors_against("1 1 1 2", 25, 100, 0.66, boundary=boundary)
    assert (fine < coarse / 3).all() and (fine < 3e-3).all()


@full
def test_a_slow_river_goes_over_an_outfall_at_its_critical_depth() -> None:
    boundary = {"west": inflow(discharge=0.5), "east": "outfall"}
    fields = fields_at(solver_on(np.zeros((1, 200)), 0.5, manning=0.02, boundary=boundary), 600)
    critical = np.cbrt(1 / GRAVITY)
    assert fields["h"][0, -1] == pytest.approx(critical, rel=0.1)
    assert fields["h"][0, 0] > 1.5 * critical


def test_infiltration_follows_green_and_ampts_curve() -> None:
    # Sand, loam, clay, and soil without suction, each a pond of its own.
    conductivity = np.array([[3.3e-5, 0, 9.4e-7, 0, 1e-8, 0, 1e-6]])
    suction = np.array([[0.05, 0, 0.09, 0, 0.32, 0, 0]])
    soil = {"conductivity": conductivity, "suction": suction, "moisture_deficit": 0.4}
    solver = solver_on(np.where(conductivity > 0, 0.0, np.nan), 10, 0.2, infiltration=soil)
    storage = 0.4 * suction[0, :6:2]
    for time in (60, 600, 3600):
        fields = fields_at(solver, time)
        soaked = fields["infiltration"][0, ::2]
        implied = soaked - np.append(storage * np.log1p(soaked[:3] / storage), 0)
        print(implied / conductivity[0, ::2] / time - 1)
        assert implied == pytest.approx(conductivity[0, ::2] * time, rel=1e-3)
        assert fields["h"][0, ::2] + soaked == pytest.approx(0.2, rel=1e-6)
    fields = fields_at(solver, 7200)
    assert fields["h"][0, 0] == 0 and fields["infiltration"][0, 0] == pytest.approx(0.2)
    assert solver.balance()["infiltration"] == pytest.approx(100 * fields["infiltration"].sum())


@full
def test_rain_ponds_when_mein_and_larson_say() -> None:
    rain, conductivity, storage = 1e-5, 2e-6, 0.1 * 0.3
    soil = {"conductivity": conductivity, "suction": 0.1, "moisture_deficit": 0.3}
    solver = solver_on(np.zeros((4, 4)), 1, rain=rain, infiltration=soil)
    ponding = conductivity * storage / (rain * (rain - conductivity))
    assert not fields_at(solver, 0.98 * ponding)["h"].any()
    assert fields_at(solver, 1.02 * ponding)["h"].all()


def test_a_river_takes_the_normal_depth_of_its_roughness_and_its_opening() -> None:
    # Two channels, of which only the northern one falls. The other is held up by the given slope.
    bed = np.tile(-0.002 * centres(40, 200), (7, 1))
    bed[3] = np.nan
    manning = np.where(np.arange(7)[:, None] < 3, 0.02, 0.05) + 0 * bed
    openings = [
        {"side": "west", "from": 100, "to": 120, **inflow(discharge=15)},
        {"side": "west", "from": 120, "to": 135, **inflow(discharge=([0, 99, 9e3], [0, 6, 6]))},
        {"side": "east", "from": 100, "to": 115, "kind": "drain", "slope": 0.002},
        {"side": "east", "from": 115, "to": 135, "kind": "drain"},
    ]
    solver = solver_on(bed, 5, origin=(1000, 100), manning=manning, openings=openings)
    h = fields_at(solver, 3000)["h"]
    assert h[:3] == pytest.approx((1.0 * 0.02 / 0.002**0.5) ** 0.6, rel=2e-3)
    assert h[4:] == pytest.approx((0.4 * 0.05 / 0.002**0.5) ** 0.6, rel=2e-3)
    assert solver.balance()["in"] == pytest.approx(15 * 3000 + 6 * (3000 - 49.5), rel=1e-6)
    for line, discharge in [
        ([(1100, 135), (1100, 100)], 21),
        ([(1000, 100), (1000, 135)], -21),
        ([(1200, 135), (1200, 117)], 6),
        ([(1020, 117), (1150, 108), (1090, 100)], 15),
    ]:
        assert solver.discharge_through(line) == pytest.approx(discharge, rel=1e-3)


@full
def test_a_given_slope_sets_the_depth_at_a_drain_on_level_ground() -> None:
    boundary = {"south": inflow(discharge=2), "north": {"kind": "drain", "slope": 0.0005}}
    solver = solver_on(np.zeros((20, 1)), 2, manning=0.03, boundary=boundary)
    normal = (0.03 / 0.0005**0.5) ** 0.6
    assert fields_at(solver, 1500)["h"][-1, 0] == pytest.approx(normal, rel=0.01)


def test_rain_and_sources_deliver_their_series_and_can_change() -> None:
    # Every other cell is a basin of its own.
    bed = np.where(np.arange(7) % 2 == 0, 5.0, np.nan)[None]
    maps = 1e-5 * np.array([[[0, -1, 1, 0, 0, 0, 0]], [[2, np.nan, 3, 0, 0, 0, 0]]] * 2)
    spike = ([0, 50, 50.01, 50.02, 300], [0, 0, 400, 0, 0])
    sources = [{"x": 9, "y": 1, "discharge": spike}, {"x": 9.5, "y": 0, "discharge": 0.01}]
    solver = solver_on(bed, 2, rain=([0, 100, 200, 300], maps), sources=sources)
    assert fields_at(solver, 100)["h"][0, ::2] == pytest.approx([1e-3, 2e-3, 1.25, 0], rel=1e-5)
    solver.advance_to(200, max_steps=3)
    changed = solver.time
    solver.set_source(1, 0.03)
    well = (4 + 0.01 * changed + 0.03 * (200 - changed)) / 4
    assert fields_at(solver, 200)["h"][0, ::2] == pytest.approx([2e-3, 4e-3, well, 0], rel=1e-5)
    assert solver.balance()["rain"] == pytest.approx(4 * 6e-3)
    with pytest.raises(frit.InputError, match=r"sources\[0\] runs from the time 0 to 300"):
        solver.advance_to(301)
    assert solver.time == 200
    with pytest.raises(frit.InputError, match="rain is given as maps"):
        solver.set_rain(0)


@full
def test_the_times_of_a_series_may_be_durations() -> None:
    times = np.array([0, 2], "m8[m]").astype("m8[ns]")
    for rates in ([0, 1e-4], np.array([0, 1e-4])[:, None, None] * np.ones((4, 4))):
        solver = solver_on(np.zeros((4, 4)), 1, rain=(times, rates))
        assert fields_at(solver, 120)["h"] == pytest.approx(6e-3)


def test_rain_can_begin_on_a_solver_that_had_none() -> None:
    solver = solver_on(np.zeros((4, 4)), 1, 1.0, max_depth=True)
    solver.advance_to(1)
    solver.set_rain(([1, 3], [0, 0.1]))
    assert fields_at(solver, 3)["max_depth"] == pytest.approx(1.1)
    assert solver.balance()["rain"] == pytest.approx(1.6)


def test_nothing_is_compiled_as_time_passes_or_values_change() -> None:
    program = """if True:
        import sys, numpy as np, frit
        solver = frit.sim.Solver(
            {"h": np.ones((8, 8))}, size=(8, 8), device="cpu",
            rain=(np.arange(9), np.random.rand(9, 8, 8) / 1000),
            sources=[{"x": 1, "y": 1, "discharge": (np.arange(90) / 7, np.random.rand(90))}],
            boundary={"west": {"kind": "inflow", "discharge": 1}})
        solver.advance_to(0.5)
        print("warm", file=sys.stderr, flush=True)
        for time in range(1, 8):
            solver.set_boundary("west", discharge=time)
            solver.set_source(0, ([0, 9], [time, 0]))
            solver.advance_to(time)
        print("done", file=sys.stderr, flush=True)
        water = solver.balance()
        assert abs(water["error"]) < 1e-4 and water["in"] > 27.5
    """
    env = {**os.environ, "FRIT_DEBUG": "2", "PYTHONPATH": str(Path(frit.__path__[0]).parent)}
    log = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert log.returncode == 0, log.stderr[-2000:]
    before, after = log.stderr.split("done\n")[0].split("warm\n")
    assert "void stencil" in before and "void " not in after


def test_the_maps_keep_the_worst_of_every_step() -> None:
    bed = 100 + 0.02 * centres(40, 40) * np.ones((4, 1))
    h = np.where(np.arange(40) < 5, 0.5, 0)
    names = ["max_level", "max_speed", "max_hazard", "arrival_time"]
    solver = solver_on(bed, 1, h, maps=names, flood_depth=0.05)
    deepest, fastest, hazard = h + 0 * bed, 0 * bed, 0.5 * h + 0 * bed
    arrival = np.where(deepest > 0, 0, np.nan)
    while solver.time < 20:
        solver.advance_to(20, max_steps=1)
        now = {name: field.numpy() for name, field in solver.fields().items()}
        depth = np.where(now["h"] > 0.05, now["h"], np.nan)
        speed = np.hypot(now["hu"], now["hv"]) / depth
        deepest, fastest = np.fmax(deepest, depth), np.fmax(fastest, speed)
        hazard = np.fmax(hazard, depth * (speed + 0.5))
        arrival = np.fmin(arrival, solver.time + 0 * depth)
    assert set(now) == {"h", "hu", "hv", *names} and 10 < np.isnan(arrival).sum() < 120
    level = np.where(deepest > 0, bed + deepest, np.nan)
    for name, expected in zip(names, [level, fastest, hazard, arrival], strict=True):
        assert now[name] == pytest.approx(expected, rel=1e-5, nan_ok=True), name


def opening(start: float, stop: float, **keys: Any) -> dict[str, Any]:
    return {"side": "south", "from": start, "to": stop, "kind": "outfall", **keys}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rain": ([0, 2, 1], [0, 0, 0])}, "times of rain must rise, but that of row 2 is 1"),
        ({"rain": ([0, 1], [0, np.nan])}, "rain in row 1 is nan"),
        ({"rain": ([0, 1], [0])}, "2 times and 1 values"),
        ({"rain": ([1, 2], [0, 0])}, "rain runs from the time 1 to 2"),
        ({"rain": (np.array([0, 1], "M8[m]"), [0, 0])}, "rain has dates"),
        ({"rain": ([0, 1], np.ma.masked_equal([0, 9], 9))}, "rain in row 1 is nan"),
        ({"rain": ([0, 1], np.ma.masked_equal(np.ones((2, 4, 4)), 1))}, "has no value in cell"),
        ({"rain": "rain.csv"}, "rain must be a number, or a tuple"),
        ({"rain": ([0, 1], -np.ones((2, 4, 4)))}, "the time 0 is -1 in cell x = 1, y = 0"),
        ({"rain": ([0, 1], np.ones((2, 4, 3)))}, "differ in shape"),
        ({"sources": [{"x": 5, "y": 1, "discharge": 1}]}, r"sources\[0\] lies outside the grid"),
        ({"sources": [{"x": 0.5, "y": 0.5, "discharge": 1}]}, "in a cell outside the domain"),
        ({"sources": [{"x": 2, "y": 2, "discharge": -1}]}, "must be at least 0"),
        ({"sources": [{"x": 2, "y": 2}]}, "lacks 'discharge'"),
        ({"openings": [opening(1, 3), opening(2, 4)]}, r"openings\[1\] overlaps openings\[0\]"),
        ({"openings": [opening(3, 1)]}, "must run upwards"),
        ({"openings": [opening(0, 1)]}, "no cell there has data"),
        ({"openings": [opening(1, 2, slope=0.1)]}, "only a drain"),
        ({"openings": [opening(1, 2, kind="drain", slope=0.1)]}, "without manning"),
        ({"boundary": {"west": inflow(hu=1, discharge=1)}}, "hu or discharge, not both"),
        (
            {"manning": np.where(np.eye(4), np.nan, 0.1)},
            "manning has no value in cell x = 1, y = 1",
        ),
        ({"infiltration": {"conductivity": 0, "suction": 0, "moisture_deficit": 30}}, "0 to 1"),
        ({"maps": ["max_joy"]}, "arrival_time"),
    ],
)
def test_what_cannot_be_solved_is_refused(options: dict[str, Any], message: str) -> None:
    bed = np.zeros((4, 4))
    bed[0, 0] = np.nan
    with pytest.raises(frit.InputError, match=message):
        solver_on(bed, 1, **options)


def test_a_boundary_changes_only_the_values_that_it_was_made_with() -> None:
    solver = solver_on(np.zeros((4, 4)), 1, boundary={"west": inflow(h=1, hu=0)})
    for change, message in [
        (lambda: solver.set_boundary("west", surface=1), "made without 'surface'"),
        (lambda: solver.set_boundary("west", hu=1), "made as a reservoir"),
        (lambda: solver.set_boundary("west", h=-1), "must be at least 0"),
        (lambda: solver.set_boundary("west", h=([5, 6], [1, 1])), "starts at the time 5"),
        (lambda: solver.set_opening(0, h=1), "no opening 0"),
        (lambda: solver.set_source(0, 1), "no source 0"),
        (lambda: solver.discharge_through([(1, 1), (1.1, 1)]), "a cell or more apart"),
    ]:
        with pytest.raises(frit.InputError, match=message):
            change()
