"""frit sim: its files, its refusals, restarts and MPI."""

import bz2
import gzip
import io
import json
import lzma
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray
from PIL import Image

from harness import PROGRAM, ROOT, frit, refusal
from simulation import MPIRUN, assert_same_bits, centres, read, refused, scenario, solve

EXAMPLES = ROOT / "examples/scenarios"
BASIN = """\
equation = "shallow-water"
scheme = "kp07"
end_time = 1.0
initial = { bed = "ground.asc", surface = 2.5 }
output = { max_depth = true }
"""
GROUND = """\
ncols 4
nrows 3
xllcorner 100
yllcorner 200
cellsize 10
NODATA_value -9999
1 2 3 4
0 1 2 3
0 0 1 0.5
"""
BED = np.array([[0, 0, 1, 0.5], [0, 1, 2, 3], [1, 2, 3, 4]])


def basin(folder, text=BASIN, ground=GROUND):
    (folder / "ground.asc").write_bytes(ground.encode())
    (folder / "basin.toml").write_bytes(text.encode())
    return folder / "basin.toml"


def test_the_output_is_cf_with_gauges_a_depth_map_and_pictures(tmp_path):
    solve(Path(shutil.copy(EXAMPLES / "dam_break.toml", tmp_path)))
    output = tmp_path / "dam_break.nc"
    with xarray.open_dataset(output, decode_times=False) as data:
        assert data.h.dims == ("time", "y", "x") and list(data.time) == [0, 1, 2, 3, 4]
        assert list(data.gauge_name) == ["shore"]
        at_gauge = data.h.sel(x=data.gauge_x[0], y=data.gauge_y[0])
        assert np.array_equal(data.gauge_h[0, ::25], at_gauge) and at_gauge.max() > 0.6
        assert (data.max_depth >= data.h.max("time")).all()
        assert (
            0.6
            < data.max_depth.sel(x=data.gauge_x[0], y=data.gauge_y[0])
            < 1.05 * data.gauge_h.max()
        )
    with xarray.open_dataset(output) as data:
        assert data.time[-1] - data.time[0] == np.timedelta64(4, "s")
    picture = np.asarray(Image.open(tmp_path / "dam_break_0000.png")).sum(2)
    assert picture.shape == (200, 320) and picture[100, 96] > picture[0, 0]
    checker = [Path(sys.executable).with_name("compliance-checker"), "-t", "cf:1.8", "-c", "strict"]
    report = subprocess.run([*checker, output], capture_output=True, text=True)
    assert report.returncode == 0, report.stdout + report.stderr


@pytest.mark.parametrize("name", ["kelvin_helmholtz", "rayleigh_taylor", "shock_bubble"])
def test_the_examples_run(tmp_path, name):
    text = re.sub(r"cells = \[.*?]", "cells = [48, 40]", (EXAMPLES / f"{name}.toml").read_text())
    (tmp_path / "small.toml").write_text(text)
    density = solve(tmp_path / "small.toml")["rho"]
    assert density.min() > 0 and np.abs(density[-1] - density[0]).max() > 0.3


def untidy(text):
    shouted = re.sub(r"\S+", lambda word: word[0] if ".asc" in word[0] else word[0].upper(), text)
    return "\ufeff" + shouted.replace(" ", " \t ").replace("\n", "  \r\n\r\n")


@pytest.mark.parametrize(
    ("text", "ground"),
    [
        (BASIN, GROUND),
        (BASIN, "\n  " + GROUND.replace("cellsize 10", "dx 10\ndy 10")),
        (untidy(BASIN), untidy(GROUND)),
        (BASIN, GROUND.replace("corner 100", "center 105").replace("corner 200", "center 205")),
        (BASIN.replace("surface", "no_data_bed = 4, surface"), GROUND.replace("3 4", "3 -9999")),
    ],
    ids=["clean", "indented", "untidy", "centres", "gap"],
)
def test_an_esri_raster_gives_the_grid_and_the_bed(tmp_path, text, ground):
    result = solve(basin(tmp_path, text, ground))
    assert list(result["x"]) == [105, 115, 125, 135] and list(result["y"]) == [205, 215, 225]
    assert np.array_equal(result["bed"], BED)
    assert result["h"][-1] == pytest.approx(np.maximum(2.5 - BED, 0))


@pytest.mark.parametrize(
    ("marker", "cell"),
    [
        ("-9999", "-9999.0"),
        ("-3.40282346639e+38", "-3.402823e+38"),
        ("-3.4e38", "-3.4028234663852886e+38"),
        ("-1.7976931348623157e+308", "-1.79769e+308"),
        ("nan", "nan"),
    ],
)
def test_a_marker_of_no_data_may_be_rounded(tmp_path, marker, cell):
    ground = GROUND.replace("-9999", marker).replace("0 0 1", f"{cell} 0 1")
    result = solve(basin(tmp_path, ground=ground))
    depth = np.maximum(2.5 - BED, 0)
    depth[0, 0] = 0
    assert result["h"][-1] == pytest.approx(depth)
    assert np.argwhere(result["in_domain"] == 0).tolist() == [[0, 0]]
    with xarray.open_dataset(tmp_path / "basin.nc") as data:
        assert np.array_equal(data.bed.isnull(), result["in_domain"] == 0)


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("ground.asc", content)
    return archive.getvalue()


def tiff(**options):
    file = io.BytesIO()
    Image.fromarray(BED[::-1].astype(np.float32)).save(file, "TIFF", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("pack", "message", "is_raster"),
    [
        (gzip.compress, "gzip", True),
        (bz2.compress, "bzip2", False),
        (lzma.compress, "xz", False),
        (zipped, "a zip archive", True),
        (lambda _: tiff(), "a TIFF", True),
        (lambda _: tiff(big_tiff=True), "a BigTIFF", True),
        (lambda _: BED.astype(np.float32).tobytes(), "a binary file", False),
    ],
)
def test_a_file_of_another_kind_is_read_or_named(tmp_path, pack, message, is_raster):
    path = basin(tmp_path, BASIN + "grid = { size = [40, 30] }")
    for file in (tmp_path / "ground.asc", path):
        file.write_bytes(pack(file.read_bytes()))
        if is_raster and file != path:
            assert np.array_equal(solve(path)["bed"], BED)
            continue
        text = refused(path)
        assert f"{file.name} is " in text and message in text and text.isascii()


def test_a_raster_in_degrees_or_feet_leaves_the_size_to_the_scenario(tmp_path):
    degrees = 'GEOGCS["GCS_WGS_1984",UNIT["Degree",0.0174532925199433]]'
    projection = tmp_path / "ground.prj"
    projection.write_text(f'PROJCS["UTM_32N",{degrees},UNIT["Meter",1.0]]')
    assert solve(basin(tmp_path))["x"][0] == 105
    for text in (degrees, f'PROJCS["Plane",{degrees},UNIT["Foot_US",0.3048]]'):
        projection.write_text(text)
        assert re.search("are in (degrees|foot-us).*grid.size", refused(basin(tmp_path)))
        assert solve(basin(tmp_path, BASIN + "grid = { size = [8, 6] }"))["x"][0] == 1


@pytest.mark.parametrize(
    ("west", "south", "cell"), [(-84.4, 36.5, 0.000278), (0, 0, 0.000278), (10, 45, 0.00833)]
)
def test_cells_that_look_like_degrees_need_a_size(tmp_path, west, south, cell):
    header = f"xllcorner {west}\nyllcorner {south}\ncellsize {cell}\n"
    ground = re.sub("xll.*\n.*\n.*\n", header, GROUND)
    assert f"{cell} looks like degrees" in refused(basin(tmp_path, ground=ground))
    assert solve(basin(tmp_path, BASIN + "grid = { size = [40, 30] }", ground))["x"][0] == 5


@pytest.mark.parametrize(
    "text",
    [
        "Projection UTM\r\nZone 17\r\nZunits FEET\r\nUnits METERS\r\n",
        'PROJCS["UTM",UNIT["Meter",1.0]],VERTCS["NAVD_1988",UNIT["Foot",0.3048]]',
    ],
)
def test_a_projection_file_gives_the_unit_of_the_heights(tmp_path, text):
    (tmp_path / "ground.prj").write_text(text)
    result = solve(basin(tmp_path))
    assert result["bed"] == pytest.approx(0.3048 * BED) and result["x"][0] == 105


UTM = 'PROJCS["NAD83 / UTM zone 15N",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
GDAL_SYSTEM = f'COMPD_CS["Both",{UTM},VERT_CS["MSL depth",UNIT["metre",1],AXIS["Depth",%s]]]'
ESRI_SYSTEM = f'{UTM},VERTCS["MSL_Depth",PARAMETER["Direction",%s],UNIT["Meter",1.0]]'


@pytest.mark.parametrize(
    ("text", "scale"),
    [
        (GDAL_SYSTEM % "DOWN", -1),
        (GDAL_SYSTEM % "UP", 1),
        (ESRI_SYSTEM % "-1.0", -1),
        (ESRI_SYSTEM % "1.0", 1),
        (f'{UTM},VERTCRS["MSL",AXIS["depth (D)", down,\n LENGTHUNIT["foot",0.3048]]]', -0.3048),
    ],
    ids=["gdal-down", "gdal-up", "esri-down", "esri-up", "wkt2-down"],
)
def test_a_depth_axis_puts_the_bed_below_the_datum(tmp_path, text, scale):
    (tmp_path / "ground.prj").write_text(text)
    assert solve(basin(tmp_path))["bed"] == pytest.approx(scale * BED)
    path = netcdf_basin(tmp_path, grid_mapping="crs")
    with netCDF4.Dataset(tmp_path / "ground.nc", "a") as file:
        file["crs"].crs_wkt = text
    assert solve(path)["bed"] == pytest.approx(scale * BED)


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("gap", ["_FillValue", "missing_value", "valid_max", "valid_range"])
def test_netcdf_integers_that_are_marked_unsigned(tmp_path, size, gap):
    def stored(values):
        return np.array(values, f"u{size}").view(f"i{size}")

    step = 256 ** (size - 1)
    heights = np.array([[0, 100, 127, 128], [200, 250, 255, 1], [2, 3, 4, 5]])
    marks = {"valid_max": 250 * step, "valid_range": [0, 250 * step]}
    mark = stored(marks.get(gap, 255 * step))
    with netCDF4.Dataset(tmp_path / "ground.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("x", 4)
        file.createDimension("y", 3)
        for name, axes, values in [
            ("x", ("x",), [115, 125, 135, 145]),
            ("y", ("y",), [205, 215, 225]),
            ("bed", ("y", "x"), heights),
        ]:
            fill = mark if (name, gap) == ("bed", "_FillValue") else None
            variable = file.createVariable(name, f"i{size}", axes, fill_value=fill)
            variable[:] = stored(step * np.array(values))
            variable.setncatts({"_Unsigned": "true", "scale_factor": 1 / step})
        if gap != "_FillValue":
            file["bed"].setncatts({gap: mark})
    result = solve(basin(tmp_path, BASIN.replace("ground.asc", "ground.nc")))
    assert list(result["x"]) == [115, 125, 135, 145] and list(result["y"]) == [205, 215, 225]
    assert np.array_equal(result["in_domain"], heights != 255)
    assert np.array_equal(result["bed"][heights != 255], heights[heights != 255])


def netcdf_basin(folder, plane="m", per_metre=1, **attributes):
    with netCDF4.Dataset(folder / "ground.nc", "w") as file:
        for name, cells in (("x", 4), ("y", 3)):
            file.createDimension(name, cells)
            places = file.createVariable(name, "f8", (name,))
            places[:] = centres(cells, 10 * cells) * per_metre
            places.setncattr_string("units", plane)
        height = file.createVariable("bed", "f4", ("y", "x"))
        height[:] = BED
        height.setncatts(attributes)
        file.createVariable("crs", "i4").crs_wkt = 'PROJCS["Plane",UNIT["US survey foot",0.3]]'
    return basin(folder, BASIN.replace("ground.asc", "ground.nc"))


@pytest.mark.parametrize(
    ("attributes", "scale"),
    [
        ({"units": "ft"}, 0.3048),
        ({"units": "US_survey_foot"}, 1200 / 3937),
        ({"units": "Centimeters"}, 0.01),
        ({"units": "metres above sea level"}, 1),
        ({"units": "m", "positive": "down"}, -1),
    ],
)
def test_netcdf_heights_are_converted(tmp_path, attributes, scale):
    result = solve(netcdf_basin(tmp_path, "cm", 100, **attributes))
    assert result["bed"] == pytest.approx(scale * BED, rel=1e-12) and result["x"][0] == 5
    assert result["h"][0] == pytest.approx(np.maximum(2.5 - scale * BED, 0))


def test_netcdf_units_that_are_not_converted_are_named(tmp_path):
    for plane in ("US_survey_foot", "degrees_east", "rad"):
        assert f"coordinates are in {plane}" in refused(netcdf_basin(tmp_path, plane))
    assert "us-survey-foot" in refused(netcdf_basin(tmp_path, "", grid_mapping="crs"))
    for unit in ("m2 s-2", "m s-1", "hPa"):
        assert f"'bed' has the unit '{unit}'" in refused(netcdf_basin(tmp_path, units=unit))


def test_netcdf_discharges_are_converted_and_values_out_of_range_are_gaps(tmp_path):
    path = netcdf_basin(tmp_path, valid_max=np.float32(3.5))
    with netCDF4.Dataset(tmp_path / "ground.nc", "a") as file:
        for name, unit in (("hu", "ft^2/s"), ("hv", "cm2 s-1")):
            file.createVariable(name, "f4", ("y", "x")).units = unit
            file[name][:] = BED < 1
    path.write_text(path.read_text().replace("bed =", "file ="))
    result = solve(path)
    assert [result["hu"][0, 0, 0], result["hv"][0, 0, 0]] == pytest.approx([0.3048**2, 1e-4])
    assert np.array_equal(result["in_domain"], BED < 3.5)


def test_a_run_goes_on_from_an_output_with_its_time_maximum_and_domain(tmp_path):
    text = BASIN.replace("surface = 2.5", "h = 1, no_data_bed = 0").replace("1.0", "20.0")
    first = solve(basin(tmp_path, text, GROUND.replace("0 0 1", "-9999 0 1")))
    assert (first["max_depth"] > first["h"][-1] + 0.5).any()
    output = {"max_depth": True, "gauges": [{"x": 115, "y": 205}], "gauge_interval": 5}
    for initial in ({"file": "basin.nc"}, dict.fromkeys(["h", "hu", "hv", "bed"], "basin.nc")):
        second = solve(scenario(tmp_path, end_time=10.0, initial=initial, output=output))
        assert list(second["time"]) == [20, 30] and list(second["gauge_time"]) == [20, 25, 30]
        assert (second["max_depth"] >= np.maximum(first["max_depth"], second["h"][-1])).all()
        assert np.array_equal(second["in_domain"], first["in_domain"])
        assert second["water_stored"] == pytest.approx(1100, rel=1e-6)
    assert (
        solve(scenario(tmp_path, end_time=1.0, initial={"bed": "basin.nc", "h": 1}))["time"][0] == 0
    )


def test_netcdf_is_read_packed_transposed_and_from_the_north(tmp_path):
    with netCDF4.Dataset(tmp_path / "ground.nc", "w") as file:
        for name, values in (("x", [105, 115, 125, 135]), ("y", [225, 215, 205])):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        height = file.createVariable("Band1", "i2", ("x", "y"), zlib=True)
        height.scale_factor, height.add_offset = 0.5, -3.0
        height[:] = BED[::-1].T
    result = solve(basin(tmp_path, BASIN.replace("ground.asc", "ground.nc")))
    assert np.array_equal(result["bed"], BED) and list(result["y"]) == [205, 215, 225]
    again = solve(scenario(tmp_path, end_time=1.0, initial={"file": "basin.nc"}))
    assert np.array_equal(again["h"][0], result["h"][-1]) and np.array_equal(again["bed"], BED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("end_time", "endtme", "line 3: there is no key 'endtme' here; did you mean 'end_time'"),
        (
            "max_depth",
            "max_dept",
            "line 5: there is no key 'max_dept' here; did you mean 'max_depth'",
        ),
        ('"kp07"', '"kp7"', "line 2: 'scheme' cannot be 'kp7'; did you mean 'kp07'"),
        ("end_time = 1.0", "", "'end_time' is missing"),
        ("1.0", "-1", "line 3: 'end_time' must be positive"),
        ("1.0", "1,0", "line 3"),
        ("1.0", "1\nversion = 2", "needs a newer frit"),
        ("1.0", "1\ncourant = 0.9", "at most 0.5"),
        ("1.0", '1\nboundary = { west = "periodic" }', "must both be periodic"),
        ("1.0", '1\nboundary = { west = "inflow" }', "an inflow needs values"),
        ("1.0", "1\ngrid = { cells = [3, 4] }", "has 4 cells along x and 3 along y"),
        ("1.0", "1\ngrid = { size = [4, 3] }", "runs from 200 to 230 along y"),
        ('"kp07"', '"hll2"', "hll2 cannot handle an uneven bed; use kp07"),
        ('"kp07"', '"waf"\nrain = 1e-5', "waf cannot handle rain"),
        ("surface = 2.5", "h = -1", "not physical in cell x = 0, y = 0 (h = -1"),
        ("surface = 2.5", "hu = 1", "lacks 'h'"),
        ("ground.asc", "absent.asc", "cannot read"),
        ("max_depth = true", "gauges = [{ x = 0, y = 210 }]", "lies outside the grid"),
        ("3 4\n", "3 -32768\n", "-32768 in cell x = 3, y = 2, which looks like a marker"),
        ("yllcorner 200\n", "", "must have xllcorner and yllcorner"),
        ("0.5", "0,5", "line 9: '0,5' is not a number"),
        ("0.5", "", "has 11 values, but its header says 3 rows of 4"),
    ],
)
def test_bad_scenarios_are_refused(tmp_path, old, new, message):
    path = basin(tmp_path, BASIN.replace(old, new), GROUND.replace(old, new))
    assert message in refused(path)
    assert not path.with_suffix(".nc").exists()


def test_a_field_that_is_no_plane_is_refused(tmp_path):
    arrays = {"h": np.ones((3, 4)), "bed": np.arange(4.0)}
    assert "'bed' must have two axes" in refused(
        scenario(tmp_path, arrays, size=[1, 1], end_time=1)
    )


def test_netcdf_axes_units_and_gaps_follow_their_conventions(tmp_path):
    with netCDF4.Dataset(tmp_path / "ground.nc", "w") as file:
        for name, axis, size in (("xc", "X", 4), ("yc", "Y", 3)):
            file.createDimension(name, size)
            places = file.createVariable(name, "f8", (name,))
            places.axis, places.units, places[:] = axis, "km", np.arange(size) + 0.5
        file.createVariable("z", "i2", ("xc", "yc"))[:] = np.ma.masked_equal(BED.T * 2, 8)
    text = BASIN.replace('"ground.asc"', '"ground.nc", no_data_bed = 8')
    result = solve(basin(tmp_path, text))
    assert np.array_equal(result["bed"], 2 * BED) and list(result["y"]) == [500, 1500, 2500]


def test_a_scheme_refuses_dry_cells_and_the_other_equation(tmp_path):
    keys = {"scheme": "lxf", "end_time": 1.0, "grid": {"cells": [8, 8], "size": [1, 1]}}
    dry = scenario(tmp_path, initial={"preset": "dam-break", "downstream": 0}, **keys)
    assert "lxf cannot handle a dry cell x = 4, y = 0" in refused(dry)
    gas = scenario(tmp_path, equation="euler", initial={"preset": "shock-bubble"}, **keys)
    assert "lxf cannot solve the Euler equations" in refused(gas)


def test_a_blow_up_names_the_step_and_the_cell_and_keeps_the_output(tmp_path):
    h = np.ones((8, 64))
    h[5, 40] = 1e19  # its pressure overflows f32
    path = scenario(tmp_path, {"h": h}, scheme="lxf", size=[1, 1], end_time=1e-6)
    message = frit("sim", path, "-o", tmp_path / "out.nc", "--device", "cpu", status=1).stderr
    assert re.search(r"blew up in step 1, at the time \S+, in cell x = 40, y = 4 ", message), (
        message
    )
    assert np.array_equal(read(tmp_path / "out.nc")["h"], h[None].astype(np.float32))


def flood(folder, cells, end_time, drain=True):
    """Open sides and a wall, over partly dry ground. A drain comes with a gap in the bed."""
    x, y = np.meshgrid(centres(cells[0], 10), centres(cells[1], 8))
    bed = 0.5 * np.sin(x) * np.cos(y)
    boundary = {"west": {"kind": "inflow", "h": 1.0, "hu": 0.5}, "north": "outflow"}
    output = {"interval": end_time / 7, "max_depth": True, "gauges": [{"x": 7, "y": 6}]}
    keys = {"end_time": end_time, "manning": 0.02, "rain": 1e-4, "boundary": boundary}
    arrays = {"h": np.maximum(0.2 - bed, 0), "bed": bed}
    if drain:
        boundary["east"] = "drain"
        bed[np.hypot(x - 5, y - 4) < 1] = np.nan
    return scenario(folder, arrays, size=[10, 8], output=output, **keys)


def test_a_restart_after_a_kill_gives_the_same_bits(tmp_path):
    path = flood(tmp_path, (101, 75), 6.0)
    expected = solve(path)
    output, checkpoint = tmp_path / "killed.nc", tmp_path / "killed.nc.checkpoint"
    command = ["sim", path, "-o", output, "--device", "cpu", "--checkpoint-seconds", "0.001"]
    for flags in ([], ["--restart"]):
        before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        with subprocess.Popen([PROGRAM, *command, *flags]) as process:
            while process.poll() is None and before == (
                checkpoint.exists() and checkpoint.stat().st_mtime_ns
            ):
                time.sleep(0.005)
            time.sleep(0.03)
            process.kill()
        assert len(read(output)["time"]) < len(expected["time"])
    assert "pass --restart" in refusal(*command)
    assert "--precision f32" in refusal(*command, "--restart", "--precision", "f64")
    frit(*command, "--restart")
    assert_same_bits(read(output), expected)
    assert "no checkpoint" in refusal(*command, "--restart")


@pytest.mark.parametrize(
    ("number", "launcher"),
    [
        (signal.SIGTERM, []),
        (signal.SIGINT, []),
        pytest.param(signal.SIGTERM, [*MPIRUN, "-n", "2"], marks=pytest.mark.full),
    ],
)
def test_a_signal_leaves_a_checkpoint(tmp_path, number, launcher):
    path = flood(tmp_path, (101, 75), 12.0 if launcher else 2.0)
    expected = solve(path)
    output = tmp_path / "stopped.nc"
    command = ["sim", path, "-o", output, "--device", "cpu", "--json"]
    with subprocess.Popen([*launcher, PROGRAM, *command], stdout=subprocess.PIPE) as process:
        while process.poll() is None and not (output.exists() and len(read(output)["time"]) > 1):
            time.sleep(0.005)
        process.send_signal(number)
        printed = process.communicate()[0]
    if not launcher:
        assert process.returncode == -number and 0 < json.loads(printed)["time"] < 2
    assert len(read(output)["time"]) < len(expected["time"])
    summary = json.loads(frit(*command, "--restart").stdout)
    assert_same_bits(read(output), expected)
    assert summary["balance"]["out"] == expected["water_out"][-1] > 0


def test_a_checkpoint_of_version_1_opens(tmp_path):
    path = basin(tmp_path, BASIN.replace("surface = 2.5", "h = 1").replace("1.0", "20.0"))
    expected = solve(path)
    shutil.copy(ROOT / "tests/data/checkpoint_version_1.npz", tmp_path / "basin.nc.checkpoint")
    (tmp_path / "ground.asc").write_text(GROUND.replace("0.5", "0.6"))
    assert "before it was changed" in refused(path, "--restart")
    (tmp_path / "ground.asc").write_text(GROUND)
    with netCDF4.Dataset(tmp_path / "basin.nc", "a") as file:
        for name in [name for name in file.variables if name.startswith("water_")]:
            file.renameVariable(name, f"no_{name}")  # that version wrote no balance
        file["h"][-1] = 0
    assert solve(path, "--restart")["h"] == pytest.approx(expected["h"], rel=1e-5)


def eddies(folder):
    keys = {"equation": "euler", "scheme": "hll2", "gravity": 0.1, "boundary": "periodic"}
    grid = {"cells": [57, 51], "size": [1, 1]}
    return scenario(folder, end_time=0.3, grid=grid, initial={"preset": "kelvin-helmholtz"}, **keys)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: flood(folder, (67, 53), 0.5, drain=False),
        eddies,
        lambda folder: flood(folder, (9, 21), 2.0, drain=False),
        pytest.param(lambda folder: flood(folder, (67, 53), 0.5), marks=pytest.mark.full),
        pytest.param(lambda folder: flood(folder, (9, 21), 2.0), marks=pytest.mark.full),
    ],
    ids=["flood", "eddies", "tiny", "drain", "tiny-drain"],
)
def test_any_number_of_processes_gives_the_same_bits(tmp_path, make):
    path = make(tmp_path)
    expected = solve(path)
    for processes in (2, 4):
        output = tmp_path / f"{processes}.nc"
        command = [PROGRAM, "sim", path, "-o", output, "--device", "cpu", "--threads", "1"]
        subprocess.run([*MPIRUN, "-n", str(processes), *command], check=True, timeout=600)
        assert_same_bits(read(output), expected)
