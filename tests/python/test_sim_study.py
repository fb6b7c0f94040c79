"""frit sim on a flood study: rasters of GDAL's, maps in and out, and many processes."""

import http.server
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pytest
import xarray
from PIL import Image

from harness import PROGRAM, ROOT, frit
from simulation import MPIRUN, assert_same_bits, centres, read, refused, scenario, solve

full = pytest.mark.full
UTM = "EPSG:32616"
WEST, SOUTH = 745000, 4050000
MAPS = ["max_depth", "max_level", "max_speed", "max_hazard", "arrival_time"]


def gdal(*command: object, text: str | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=text, capture_output=True, text=True, check=True).stdout


def geotiff(
    path: Path,
    values: Any,
    cell: float = 10,
    corner: tuple[float, float] = (WEST, SOUTH),
    system: str = UTM,
    options: str = "",
) -> str:
    """`values` have the southern row first, and NaN has no data."""
    plain = path.with_suffix(".plain.tif")
    Image.fromarray(np.nan_to_num(values[::-1], nan=-9999).astype(np.float32)).save(plain)
    (x, y), (rows, columns) = corner, values.shape
    place = ["-a_srs", system, "-a_ullr", x, y + rows * cell, x + columns * cell, y]
    gdal("gdal_translate", *place, "-a_nodata", -9999, *options.split(), plain, path)
    return path.name


def placement(path: object) -> tuple[Any, ...]:
    info = json.loads(gdal("gdalinfo", "-json", path))
    return info["size"], info["geoTransform"], info["coordinateSystem"]["wkt"].split('"')[1]


def band(path: Path) -> Any:
    rows = gdal("gdal_translate", "-q", "-of", "XYZ", path, "/vsistdout/").splitlines()
    return np.loadtxt(rows)[:, 2].reshape(placement(path)[0][::-1])[::-1]


def to_degrees(x: Any, y: Any) -> Any:
    points = "".join(f"{a} {b}\n" for a, b in zip(x.ravel(), y.ravel(), strict=True))
    lines = gdal("gdaltransform", "-s_srs", UTM, "-t_srs", "EPSG:4326", text=points).splitlines()
    return np.loadtxt(lines)[:, :2].T.reshape(2, *x.shape)


def still(folder: Path, bed: Any, **keys: Any) -> Path:
    return scenario(folder, **{"end_time": 1, "initial": {"bed": bed, "h": 0}, **keys})


def rain_file(path: Path, x: Any, y: Any, hours: Any, rates: Any, **attributes: str) -> str:
    """Rain over longitudes and latitudes, from the north, as a weather service gives it."""
    with netCDF4.Dataset(path, "w") as file:
        for name, values, unit in [
            ("time", hours, attributes.pop("time", "hours since 2024-03-01 00:00:0.0")),
            ("latitude", y[::-1], "degrees_north"),
            ("longitude", x, "degrees_east"),
        ]:
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,)).units = unit
            file[name][:] = values
        rate = file.createVariable("tp", "f4", ("time", "latitude", "longitude"), zlib=True)
        rate.setncatts({"units": "mm h-1", **attributes})
        rate[:] = rates[:, ::-1]
    return path.name


def test_the_worked_example(tmp_path: Path) -> None:
    folder = shutil.copytree(ROOT / "examples/flood", tmp_path / "flood")
    subprocess.run([sys.executable, "make_terrain.py"], cwd=folder, check=True)
    assert (folder / "study.toml").read_text() in (ROOT / "docs/floods.md").read_text()
    run = frit("sim", folder / "study.toml", "-o", folder / "study.nc", "--device", "cpu", "--json")
    water = json.loads(run.stdout)["balance"]
    rain = np.trapezoid([0, 12, 55, 20, 0], [0, 0.5, 1, 1.5, 2.5]) / 1000 * 9000 * 7200
    creek = np.trapezoid([5, 40, 450, 260, 60], [0, 0.5, 1.5, 2.5, 4]) * 3600
    assert run.stderr == "" and water["rain"] == pytest.approx(rain, rel=1e-12)
    assert water["in"] == pytest.approx(rain + creek, rel=1e-6)
    assert abs(water["error"]) < 1e-6 * water["in"] and 0 < water["infiltration"] < water["out"]
    terrain = placement(folder / "terrain.tif")
    assert placement(f"NETCDF:{folder / 'study.nc'}:max_depth") == terrain
    with xarray.open_dataset(folder / "study.nc") as data:
        assert "hu" not in data and data.h.encoding["zlib"]
        assert data.time[-1] == np.datetime64("2024-03-01T10:00")
        assert 400 < data.section_discharge.max() < 550 and data.gauge_h.max() > 1
        for name in MAPS:
            assert placement(folder / f"study_{name}.tif") == terrain
            values = data[name].fillna(-9999).values
            assert band(folder / f"study_{name}.tif") == pytest.approx(values, rel=1e-6)
        flooded = data.max_depth.values > 0.1
        assert np.array_equal(flooded, data.arrival_time.notnull())
    picture = np.asarray(Image.open(folder / "study_flood.png")).astype(int)
    dots = picture[:720:6, ::6][::-1]
    assert np.array_equal(dots[..., 2] > dots[..., 0], flooded)
    assert dots[~flooded].std() > 10 and len(np.unique(picture[720:].reshape(-1, 3), axis=0)) == 8


GROUND = np.array([[0, 0, 1, 0.5], [0, 1, np.nan, 3], [1, 2, 3, 4]])


@pytest.mark.parametrize(
    ("system", "options", "scale"),
    [
        (UTM, "-co COMPRESS=LZW -co TILED=YES -co BIGTIFF=YES", 1),
        (UTM, "-ot Int16 -scale 0 1 0 10 -a_scale 0.1 -co COMPRESS=ZSTD", 1),
        (UTM, "-mask mask,1 -a_nodata none --config GDAL_TIFF_INTERNAL_MASK YES", 1),
        (UTM, "-of HFA", 1),
        (UTM + "+6360", "", 1200 / 3937),
        (UTM + "+5715", "", -1),
    ],
    ids=["compressed", "packed", "masked", "imagine", "feet", "depths"],
)
def test_a_raster_gives_the_bed_and_its_place(
    tmp_path: Path, system: str, options: str, scale: float
) -> None:
    gdal(
        "gdal_translate",
        *options.split(),
        tmp_path / geotiff(tmp_path / "a.tif", GROUND, system=system),
        tmp_path / "bed.tif",
    )
    result = solve(still(tmp_path, "bed.tif", output={"maps": ["max_depth"]}))
    bed = np.where(result["in_domain"], result["bed"], np.nan)
    assert bed == pytest.approx(scale * GROUND, nan_ok=True)
    expected = [4, 3], [WEST, 10, 0, SOUTH + 30, 0, -10], "WGS 84 / UTM zone 16N"
    assert placement(tmp_path / "scenario_max_depth.tif") == expected
    assert np.array_equal(band(tmp_path / "scenario_max_depth.tif") == -9999, np.isnan(GROUND))


def test_an_esri_raster_in_a_zip_file_keeps_its_coordinate_system(tmp_path: Path) -> None:
    geotiff(tmp_path / "bed.asc", GROUND, options="-of AAIGrid")
    with zipfile.ZipFile(tmp_path / "survey.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("bed.asc", "bed.prj"):
            archive.write(tmp_path / name, f"tiles/{name}")
    solve(still(tmp_path, "survey.zip"))
    assert placement(f"NETCDF:{tmp_path / 'scenario.nc'}:bed")[2] == "WGS 84 / UTM zone 16N"
    again = scenario(tmp_path, end_time=1, initial={"file": "first.nc"}, output={"maps": MAPS})
    (tmp_path / "scenario.nc").rename(tmp_path / "first.nc")
    solve(again)
    assert placement(tmp_path / "scenario_max_level.tif") == placement(tmp_path / "bed.asc")


def test_a_raster_is_resampled_to_the_grid(tmp_path: Path) -> None:
    x, y = np.meshgrid(centres(60, 600), centres(40, 400))
    rough = np.random.default_rng(1).random(x.shape).astype(np.float32)
    coarse = solve(still(tmp_path, geotiff(tmp_path / "a.tif", rough), grid={"cell_size": 40}))
    assert coarse["bed"] == pytest.approx(rough.reshape(10, 4, 15, 4).mean((1, 3)), rel=1e-6)
    # The finer grid has several tiles, and lies partly beyond the raster.
    grid = {"cell_size": 0.5, "origin": [WEST + 300, SOUTH + 100], "size": [350, 20]}
    fine = solve(still(tmp_path, geotiff(tmp_path / "b.tif", x / 4 - y / 8), grid=grid))
    x, y = np.meshgrid(fine["x"] - WEST, fine["y"] - SOUTH)
    assert x.shape == (40, 700) and np.array_equal(fine["in_domain"], x < 600)
    assert fine["bed"][x < 595] == pytest.approx((x / 4 - y / 8)[x < 595], abs=1e-6)


def test_a_raster_in_degrees_is_reprojected(tmp_path: Path) -> None:
    east, north = np.meshgrid(centres(50, 0.05), centres(40, 0.04))
    name = geotiff(
        tmp_path / "bed.tif", 1e3 * east + 3e3 * north, 0.001, (-84.3, 36.5), "EPSG:4326"
    )
    path = still(tmp_path, name, grid={"cell_size": 150})
    printed = frit("sim", path, "-o", tmp_path / "out.nc", "--device", "cpu").stdout
    assert "cells of 150 by 150 m" in printed and "UTM zone 16N" in printed
    result = solve(still(tmp_path, name))
    longitude, latitude = to_degrees(*np.meshgrid(result["x"], result["y"]))
    east, north = longitude + 84.3, latitude - 36.5
    inner = (abs(east - 0.025) < 0.024) & (abs(north - 0.02) < 0.019)
    assert inner.sum() > 1700 and result["in_domain"][inner].all() and not result["in_domain"].all()
    assert result["bed"][inner] == pytest.approx((1e3 * east + 3e3 * north)[inner], abs=0.05)
    solve(still(tmp_path, name, grid={"crs": "EPSG:32136"}, output={"maps": ["max_depth"]}))
    assert placement(tmp_path / "scenario_max_depth.tif")[2] == "NAD83 / Tennessee"


@pytest.mark.parametrize("grid", [{}, {"cell_size": 70}])
def test_a_reprojected_bed_reaches_its_open_sides(tmp_path: Path, grid: Any) -> None:
    # Far from the middle of its zone, the raster is turned by two degrees.
    name = geotiff(tmp_path / "bed.tif", np.zeros((100, 160)), 3e-4, (5.4, 52), "EPSG:4326")
    closed = solve(still(tmp_path, name, grid=grid))
    assert closed["in_domain"][0].mean() < 0.7
    opening = {"side": "west", "from": closed["y"][9], "to": closed["y"][-9], "kind": "outfall"}
    result = solve(still(tmp_path, name, grid=grid, boundary={"y": "outfall"}, openings=[opening]))
    inside = result["in_domain"]
    assert inside[:, :-5].all() and inside.sum() > 0.9 * closed["in_domain"].sum()
    assert result["x"][-1] == pytest.approx(closed["x"][-1], abs=70)
    strip = geotiff(tmp_path / "strip.tif", np.zeros((5, 400)), 3e-4, (5.4, 52), "EPSG:4326")
    assert "does not reach the open sides" in refused(still(tmp_path, strip, boundary="outfall"))


def test_rain_on_a_bed_in_web_mercator_falls_on_its_true_area(tmp_path: Path) -> None:
    north = 6378137 * np.arcsinh(np.tan(np.radians(60)))
    name = geotiff(tmp_path / "bed.tif", np.zeros((40, 40)), 10, (1e6, north), "EPSG:3857")
    result = solve(still(tmp_path, name, rain=1e-4))
    assert result["water_rain"][-1] == pytest.approx(1e-4 * 200**2, rel=0.02)
    assert "off by over 5%" in refused(still(tmp_path, name, grid={"crs": "EPSG:3857"}))
    kept = solve(still(tmp_path, name, grid={"size": [400, 400]}))
    assert kept["x"][0] == 1e6 + 5
    # The angles of this system are in grads.
    name = geotiff(tmp_path / "paris.tif", np.zeros((40, 40)), 10, (6e5, 2.4e6), "EPSG:27572")
    assert solve(still(tmp_path, name))["x"][0] == 6e5 + 5


def test_heights_over_coordinates_in_feet_need_a_unit(tmp_path: Path) -> None:
    name = geotiff(tmp_path / "bed.tif", np.full((8, 8), 100.0), 30, (2.5e6, 8e5), "EPSG:2274")
    assert "its heights name no unit" in refused(still(tmp_path, name))
    result = solve(still(tmp_path, {"file": name, "unit": "ft"}))
    assert result["bed"][4, 4] == pytest.approx(30.48)
    assert np.diff(result["x"]) == pytest.approx(30 * 0.3048, rel=0.05)


def test_land_cover_and_a_mask_shape_two_rivers(tmp_path: Path) -> None:
    bed = geotiff(tmp_path / "bed.tif", np.tile(-0.002 * centres(20, 200), (3, 1)))
    # The northern river's cells are half of one class and half of another.
    cover = np.tile([[10], [10], [np.nan], [np.nan], [10], [40]], (1, 40))
    manning = {"file": geotiff(tmp_path / "cover.tif", cover, 5), "classes": {10: 0.02, 40: 0.08}}
    mask = geotiff(tmp_path / "mask.tif", np.tile([[1], [1], [0], [np.nan], [7], [7]], (1, 40)), 5)
    boundary = {
        "west": {"kind": "inflow", "discharge": 20},
        "east": {"kind": "drain", "slope": 0.002},
    }
    sections = [{"name": "bridge", "points": [[WEST + 90, SOUTH + 30], [WEST + 120, SOUTH]]}]
    keys = {"manning": manning, "domain": mask, "boundary": boundary, "end_time": 3000}
    result = solve(still(tmp_path, bed, output={"sections": sections}, **keys))
    normal = (np.array([[0.02], [0], [0.05]]) / 0.002**0.5) ** 0.6
    assert result["h"][-1] == pytest.approx(np.tile(normal, (1, 20)), rel=1e-3)
    assert result["section_discharge"][0, [0, -1]] == pytest.approx([0, 20], rel=1e-3)


def test_a_domain_that_reaches_no_outlet_is_pointed_out(tmp_path: Path) -> None:
    bed = geotiff(tmp_path / "bed.tif", np.zeros((3, 3)))
    mask = geotiff(tmp_path / "mask.tif", np.array([[0, 1, 0], [0, 1, 0], [0, 0, 0]]))
    for boundary, is_cut_off in [({"x": "outfall"}, True), ("outfall", False), ("wall", False)]:
        path = still(tmp_path, bed, domain=mask, boundary=boundary)
        said = frit("sim", path, "-o", tmp_path / "out.nc", "--device", "cpu").stderr
        assert ("the domain reaches none of them" in said) == is_cut_off


def test_gridded_rain_falls_where_and_when_it_should(tmp_path: Path) -> None:
    # Every other cell is a basin of its own, on soil that takes water at a steady rate.
    y, x = np.indices((7, 9))
    bed = geotiff(tmp_path / "bed.tif", np.where((x + y) % 2, np.nan, 0.0), 1000)
    longitudes, latitudes = 275.5 + np.arange(500) / 1000, 36.4 + np.arange(400) / 1000
    pattern = 100 * (longitudes - 275.5) + 50 * (latitudes[:, None] - 36.4)
    rates = np.array([9, 1, 3, 2])[:, None, None] * pattern
    rain = rain_file(tmp_path / "rain.nc", longitudes, latitudes, [5, 6, 7, 9], rates)
    conductivity = {"file": geotiff(tmp_path / "k.tif", x / 2, 1000), "unit": "mm/h"}
    soil = {"conductivity": conductivity, "suction": 0, "moisture_deficit": 0.3}
    keys = {"rain": rain, "infiltration": soil, "start_time": "2024-03-01 06:00", "end_time": 7200}
    result = solve(still(tmp_path, bed, **keys))
    longitude, latitude = to_degrees(*np.meshgrid(result["x"], result["y"]))
    fallen = (2 + 2.75) * (100 * (longitude + 84.5) + 50 * (latitude - 36.4)) / 1000
    inside = result["in_domain"] == 1
    assert result["infiltration"][inside] == pytest.approx(x[inside] / 1000, rel=1e-5)
    assert (result["h"][-1] + result["infiltration"])[inside] == pytest.approx(
        fallen[inside], rel=3e-3
    )
    assert abs(result["water_error"][-1]) < 1e-6 * result["water_rain"][-1]


@pytest.mark.parametrize(
    ("projection", "parameters"),
    [
        (
            "+proj=lcc +lat_1=30 +lat_2=60 +lat_0=40 +lon_0=-97 +x_0=5000 +R=6370000",
            {
                "grid_mapping_name": "lambert_conformal_conic",
                "standard_parallel": [30, 60],
                "latitude_of_projection_origin": 40,
                "longitude_of_central_meridian": -97,
                "false_easting": 5,
                "earth_radius": 6370000,
            },
        ),
        (
            "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=-105 +ellps=WGS84",
            {
                "grid_mapping_name": "polar_stereographic",
                "standard_parallel": 60,
                "latitude_of_projection_origin": 90,
                "straight_vertical_longitude_from_pole": -105,
                "semi_major_axis": 6378137,
                "inverse_flattening": 298.257223563,
            },
        ),
    ],
    ids=["conic", "polar"],
)
def test_rain_is_placed_by_the_parameters_of_its_projection(
    tmp_path: Path, projection: str, parameters: Any
) -> None:
    bed = geotiff(tmp_path / "bed.tif", np.zeros((1, 1)))
    place = gdal("gdaltransform", "-s_srs", UTM, "-t_srs", projection, text=f"{WEST} {SOUTH}")
    east, north = (float(word) / 1000 for word in place.split()[:2])
    steps = np.arange(-2, 3)
    with netCDF4.Dataset(tmp_path / "rain.nc", "w") as file:
        for name, values in [("time", [0, 1]), ("y", north + steps), ("x", east + steps)]:
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,)).units = "s" if name == "time" else "km"
            file[name][:] = values
        file.createVariable("crs", "i4").setncatts(parameters)
        file.createVariable("rate", "f8", ("time", "y", "x")).grid_mapping = "crs"
        file["rate"][:] = 1e-6 * np.arange(25).reshape(5, 5)
    assert solve(still(tmp_path, bed, rain="rain.nc"))["h"][-1] == pytest.approx(12e-6)
    assert "give that variable the attribute crs_wkt" in refused(
        still(tmp_path, bed, manning="rain.nc")
    )
    with netCDF4.Dataset(tmp_path / "rain.nc", "a") as file:
        file["crs"].grid_mapping_name = "geostationary"
    assert "the grid_mapping of 'rain'" in refused(still(tmp_path, bed, rain="rain.nc"))


def test_what_does_not_fit_the_terrain_is_refused(tmp_path: Path) -> None:
    bed = geotiff(tmp_path / "scenario_max_depth.tif", GROUND)
    cover = geotiff(tmp_path / "cover.tif", np.tile([10.0, 40], (3, 2)))
    half = geotiff(tmp_path / "half.tif", np.full((3, 2), 0.03))
    far = geotiff(tmp_path / "far.tif", np.ones((3, 4)), corner=(WEST + 900, SOUTH))
    gdal("gdal_translate", "-of", "VRT", tmp_path / cover, tmp_path / "cover.vrt")
    (tmp_path / "cut.tif").write_bytes((tmp_path / cover).read_bytes()[:-20])
    axes, ones = (np.array([-85.0, -84]), np.array([36.0, 37]), [0, 1]), np.ones((2, 2, 2))
    rain, date = rain_file(tmp_path / "rain.nc", *axes, ones), {"start_time": "2024-03-01"}
    gap = {"x": WEST + 25, "y": SOUTH + 15}
    for keys, message in [
        ({"manning": cover}, "land cover needs its 'classes'"),
        (
            {"manning": {"file": cover, "classes": {10: 0.1}}},
            "is 40 in cell x = 1, y = 0, which is none",
        ),
        ({"manning": half}, "manning has no value in cell x = 2, y = 0"),
        ({"manning": "cover.vrt"}, "cover.vrt is a VRT"),
        ({"domain": "cut.tif"}, "cannot read"),
        ({"domain": far}, "'domain' lies wholly outside the grid"),
        ({"grid": {"crs": "EPSG:4326"}}, "grid.crs must be a projected coordinate system"),
        ({"infiltration": {"conductivity": 10}}, "'infiltration.conductivity' must be from 0"),
        ({"rain": rain}, "the scenario needs a start_time"),
        ({"rain": rain, "end_time": 4000, **date}, "the rain runs from 0 s (2024-03-01 00:00:00)"),
        (
            {"rain": rain_file(tmp_path / "sums.nc", *axes, ones, units="mm"), **date},
            "the unit 'mm'",
        ),
        ({"sources": [{**gap, "discharge": 1}]}, "sources[0], at x = 745025, y = 4050015, lies in"),
        ({"sources": [{"x": 1, "y": 2, "discharge": 1}]}, "sources[0] lies outside the grid"),
        ({"output": {"gauges": [gap]}}, "the gauge '1' lies in a cell outside the domain"),
        ({"output": {"sections": [{"points": [[0, 0], [1, 1]]}]}}, "the section '1' lies outside"),
        ({"output": {"maps": ["max_depth"]}}, "the output would replace"),
    ]:
        assert message in refused(still(tmp_path, bed, **keys)), keys
        assert not (tmp_path / "scenario.nc").exists()


def test_the_programs_in_the_docs_compile() -> None:
    source = "#include <frit/sim.hpp>\n"
    for page in ("solvers", "floods"):
        text = (ROOT / f"docs/{page}.md").read_text()
        body = text.split("```cpp\n#include <frit/sim.hpp>\n")[1].split("```")[0]
        source += f"void {page}() {{{body}}}\n"
    check = ["g++", "-std=c++20", f"-I{ROOT}/include", "-fsyntax-only", "-xc++", "-"]
    subprocess.run(check, input=source, text=True, check=True)


def test_a_raster_reaches_no_server(tmp_path: Path) -> None:
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET  # noqa: N815

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/bed.tif"
        bed = geotiff(tmp_path / "bed.tif", np.ones((3, 4)), options="-a_nodata none")
        (tmp_path / "bed.tif.aux.xml").write_text(
            f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">/vsicurl/{address}'
            "</MDI></Metadata></PAMDataset>"
        )
        assert solve(still(tmp_path, bed))["bed"].all()
        assert "cannot read" in refused(still(tmp_path, f"/vsicurl/{address}"))
        assert "grid.crs must be" in refused(still(tmp_path, bed, grid={"crs": address}))
        assert not requests
        # GDAL by itself does follow that file.
        gdal("gdalinfo", "--config", "GDAL_HTTP_PROXY", "", tmp_path / bed)
        server.shutdown()
    assert requests


def valley(folder: Path, cells: tuple[int, int], end_time: float, rains: bool = True) -> Path:
    """A study with all that a scenario can have, on a grid that every raster is resampled to."""
    width, height = cells
    x, y = np.meshgrid(centres(width // 2, width), centres(height // 2, height))
    bed = geotiff(folder / "bed.tif", 0.05 * abs(y - height / 2) - 0.01 * x + 0.1 * np.sin(x), 2)
    cover = geotiff(folder / "cover.tif", 1.0 + (x > y), 2)
    mask = geotiff(folder / "mask.tif", 1.0 * (np.hypot(x - width / 3, y - height / 3) > 4), 2)
    (folder / "river.csv").write_text(f"t,q\n0,5\n{end_time / 3},40\n{end_time},10\n")
    middle, east = SOUTH + height / 2, WEST + width
    river = {"kind": "inflow", "discharge": "river.csv"}
    keys: dict[str, Any] = {
        "grid": {"cell_size": 1},
        "domain": mask,
        "manning": {"file": cover, "classes": {1: 0.03, 2: 0.05}},
        "infiltration": {"conductivity": 1e-4, "suction": 0.1, "moisture_deficit": 0.3},
        "boundary": {"east": "outfall"},
        "openings": [{"side": "west", "from": middle - 6, "to": middle + 5, **river}],
        "sources": [{"x": x, "y": middle, "discharge": 9} for x in (east - width / 2, east - 2)],
        "output": {
            "interval": end_time / 5,
            "maps": MAPS,
            "picture": "flood",
            "gauges": [{"x": east - 3, "y": middle}],
            "sections": [{"points": [[WEST + 2, middle + 9], [east, middle - 9]]}],
            "gauge_interval": end_time / 7,
        },
    }
    if rains:
        axes = np.linspace(-84.27, -84.2, 71), np.linspace(36.55, 36.61, 61)
        rates = 3000 * np.random.default_rng(1).random((3, 61, 71))
        times = [0, 0.45 * end_time, end_time]
        keys["rain"] = rain_file(folder / "rain.nc", *axes, times, rates, time="s")
    return still(folder, bed, end_time=end_time, **keys)


def command(path: Path, name: str, processes: int) -> list[Any]:
    launcher = [*MPIRUN, "-n", str(processes)] if processes > 1 else []
    output = path.with_name(f"{name}.nc")
    return [*launcher, PROGRAM, "sim", path, "-o", output, "--device", "cpu", "--threads", "1"]


def assert_same_files(folder: Path, name: str) -> None:
    assert_same_bits(read(folder / f"{name}.nc"), read(folder / "scenario.nc"))
    for ending in ["flood.png", *[f"{map}.tif" for map in MAPS]]:
        assert (folder / f"{name}_{ending}").read_bytes() == (
            folder / f"scenario_{ending}"
        ).read_bytes()


def stop_midway(path: Path, name: str) -> None:
    picture = path.with_name(f"{name}_0001.png")
    with subprocess.Popen(command(path, name, 1)) as process:
        while process.poll() is None and not picture.exists():
            time.sleep(0.002)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == -signal.SIGTERM


def test_a_study_that_is_stopped_goes_on_in_four_processes_with_the_same_bits(
    tmp_path: Path,
) -> None:
    path = valley(tmp_path, (46, 38), 40)
    assert solve(path)["section_discharge"].any()
    stop_midway(path, "stopped")
    river = (tmp_path / "river.csv").read_text()
    (tmp_path / "river.csv").write_text(river.replace(",10", ",11"))
    changed = subprocess.run([*command(path, "stopped", 1), "--restart"], capture_output=True)
    assert b"before it was changed" in changed.stderr
    (tmp_path / "river.csv").write_text(river)
    subprocess.run([*command(path, "stopped", 4), "--restart"], check=True, timeout=600)
    assert_same_files(tmp_path, "stopped")


@full
@pytest.mark.parametrize(("cells", "rains"), [((90, 70), True), ((1100, 700), False)])
def test_a_study_has_the_same_bits_in_any_number_of_processes(
    tmp_path: Path, cells: tuple[int, int], rains: bool
) -> None:
    path = valley(tmp_path, cells, 10, rains)
    solve(path)
    for processes in (2, 4):
        subprocess.run(command(path, str(processes), processes), check=True, timeout=600)
        assert_same_files(tmp_path, str(processes))


@full
def test_a_compressed_output_takes_a_restart(tmp_path: Path) -> None:
    path = valley(tmp_path, (46, 38), 40)
    solve(path)
    path.write_text(path.read_text().replace("picture =", "compress = true, picture ="))
    stop_midway(path, "small")
    assert frit(*command(path, "small", 1)[1:], "--restart").stderr == ""
    assert_same_files(tmp_path, "small")


@full
def test_no_process_holds_the_whole_grid(tmp_path: Path) -> None:
    path = valley(tmp_path, (4000, 4000), 0.05)
    path.write_text(path.read_text().replace("interval = 0.01,", "interval = 0.05,"))
    measure = "import os, subprocess, sys; p = subprocess.Popen(sys.argv[1:]); "
    measure += "_, status, usage = os.wait4(p.pid, 0); print('peak', usage.ru_maxrss); exit(status)"
    peaks = []
    for processes in (1, 4):
        words = [*command(path, "large", processes), "--checkpoint-seconds", "20"]
        start = words.index(PROGRAM)
        words[start:start] = [sys.executable, "-c", measure]
        lines = subprocess.run(
            words, capture_output=True, text=True, check=True
        ).stdout.splitlines()
        peaks.append([int(line.split()[1]) for line in lines if line.startswith("peak")])
    print(peaks)
    assert len(peaks[1]) == 4 and max(peaks[1]) < 0.4 * peaks[0][0]
