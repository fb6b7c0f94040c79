"""frit sim: series from CSV files, as spreadsheets and loggers save them."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from simulation import refused, scenario, solve

full = pytest.mark.full
START = "2024-02-29T23:59:00"


def pond(folder: Path, text: str | bytes, key: str = "discharge", **keys: Any) -> Path:
    """One cell of a hectare, which keeps all that it gets in two minutes."""
    (folder / "series.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    series = {"file": "series.csv", **keys.pop("table")} if "table" in keys else "series.csv"
    if key == "discharge":
        keys["sources"] = [{"x": 31.0, "y": 47.0, "discharge": series}]
    elif key == "surface":
        keys["boundary"] = {"west": {"kind": "inflow", "surface": series}}
    else:
        keys[key] = series
    keys = {"end_time": 120, "initial": {"h": 0}, "output": {"interval": 60}, **keys}
    return scenario(folder, grid={"cells": [1, 1], "size": [100, 100]}, **keys)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("time,q\n0,0\n60,1500.5\n120,0.5", {}),
        ("time,flow u/s\n0,0\n60,1500.5\n120,0.5", {}),
        (
            '\ufeff"Time (s)","Q (m³/s)",\r\n"0","0",\r\n\r\n"60","1,500.5",\r\n"120","0.5",\r\n,,',
            {},
        ),
        ("sep=;\nPegel Köln;\n\nZeit [min];Abfluss\n0;0\n1;1.500,5\n2;0,5\n".encode("cp1252"), {}),
        ("minutes\tflow_l_s\r-1\t0\r0\t0\r1\t1.5005E+06\r2\t500\r9\t0\r", {}),
        ("Station,39001\nsite,time,q\nKew,0,0\nKew,60,1500.5\nKew,120,0.5", {}),
        (",time,q\n0,0,0\n1,60,1500.5\n2,120,0.5", {}),
        ("Q,Time,Remarks\n0,0,\n1500.5,60,peak\n0.5,120,", {}),
        ("t,a,q\nmin,m,l/s\n0,1,0\n1,1,1500500\n2,1,500", {"table": {"column": "q"}}),
        ("t (min),q (l/s)\n-,mean\n0,0\n1,1500500\n2,500", {}),
        ("minutes since start,q_l_s_mean\n0,0\n1,1500500\n2,500", {}),
        ('t,q\n0,0\n60,"1500,5"\n120,"0,5"', {}),
        (
            "t,a,b (ID 7)\n0,,0\n60,x,1500.5\n120,,0.5",
            {"table": {"column": "B (id 7)", "unit": "m3/s"}},
        ),
        (
            "date,q\n2024-02-29 23:59,0\n2024-03-01,1500.5\n2024/03/01 12:01:00 AM,0.5",
            {"start_time": START},
        ),
        (
            "Datum;Q\n29.02.2024 23:59;0\n1.3.2024 00:00;1500,5\n01.03.2024 0:01;0,5",
            {"start_time": START},
        ),
        (
            "date,q\n2024-02-29T22:59Z,0\n2024-03-01T00:00,1500.5\n2024-02-29T18:01:00.0-05:00,0.5",
            {"start_time": START + "+01:00"},
        ),
        (
            "Datum;Uhrzeit;Q\n29.02.2024;23:59;0\n01.03.2024;00:00;1500,5\n01.03.2024;00:01;0,5",
            {"start_time": START},
        ),
        (
            "time,day,q\n23:59,2024-02-29,0\n0:00,2024-03-01,1500.5\n0:01,2024-03-01,0.5",
            {"start_time": START},
        ),
    ],
    ids=[
        "plain",
        "upstream",
        "excel",
        "german",
        "tabs",
        "station",
        "index",
        "order",
        "units",
        "two-headers",
        "inner-units",
        "commas",
        "column",
        "dates",
        "days-first",
        "zones",
        "date-and-time",
        "time-and-date",
    ],
)
def test_a_hydrograph_delivers_its_volume(tmp_path: Path, text: str | bytes, keys: Any) -> None:
    result = solve(pond(tmp_path, text, **keys))
    assert result["water_in"] == pytest.approx([0, 45015, 90045], rel=1e-12)
    assert result["h"][:, 0, 0] == pytest.approx([0, 4.5015, 9.0045], rel=1e-6)


@pytest.mark.parametrize(
    ("header", "value"),
    [("rain", 1e-5), ("Rain (mm/h)", 36), ("rain_mm_per_hour", 36), ("pr [kg m-2 s-1]", 0.01)],
)
def test_rain_takes_the_unit_of_its_header(tmp_path: Path, header: str, value: float) -> None:
    result = solve(pond(tmp_path, f"t,{header}\n0,{value}\n120,{value}\n", "rain"))
    assert result["h"][-1] == pytest.approx(1.2e-3)


@pytest.mark.parametrize(("header", "level"), [("level in ft", 10), ("stage at Ft Smith", 3.048)])
def test_a_tide_fills_a_basin(tmp_path: Path, header: str, level: float) -> None:
    text = f"time (h),{header}\n0,0\n1,{level}\n2,{level}\n"
    result = solve(pond(tmp_path, text, "surface", end_time=7200, output={}, manning=0.1))
    assert result["h"][-1] == pytest.approx(3.048, rel=0.01)


def test_series_and_dates_go_on_from_an_earlier_run(tmp_path: Path) -> None:
    text = "date,q\n2024-02-29 23:59,0\n2024-03-01 00:03,24\n"
    output = {"maps": ["arrival_time"], "flood_depth": 0.05}
    first = solve(pond(tmp_path, text, start_time=START, output=output))
    (tmp_path / "scenario.nc").rename(tmp_path / "first.nc")
    for keys, start in [({}, 120), ({"start_time": "2024-03-01 00:01"}, 0)]:
        second = solve(pond(tmp_path, text, initial={"file": "first.nc"}, output=output, **keys))
        assert list(second["time"]) == [start, start + 120]
        assert second["h"][:, 0, 0] == pytest.approx([0.072, 0.288])
        assert second["arrival_time"] == pytest.approx(first["arrival_time"] + start - 120)
    assert 100 <= first["arrival_time"] <= 120


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("t,q\n0,1\n119,1\n", {}, "series.csv, row 3: the series ends at 119 s, before the run"),
        ("t,q\n5,1\n120,1\n", {}, "row 2: the series starts at 5 s"),
        ("t,q\n0,1\n\n60,1\n50,1\n120,1\n", {}, "row 5: the time 50 is not after"),
        ("t,q\n0,1\n60,\n120,1\n", {}, "row 3: column 2 has a gap"),
        ("t,q\n0,1\n,2\n120,1\n", {}, "row 3: column 1 has a gap"),
        ("t,q\n0,1\n60,NaN\n120,1\n", {}, "row 3: 'NaN' in column 2 is not a number"),
        ("t,q\n0,1\n60,-9999\n120,1\n", {"key": "surface"}, "row 3: -9999 looks like the mark"),
        ("t,q\n0,-1\n120,1\n", {}, "row 2: -1 is negative, which 'sources[0].discharge' cannot"),
        ("t,q\n0,1,5\n120,1\n", {}, "row 2: it has 3 columns, but the table has 2"),
        ("t;q\n0;1.500\n120;1\n", {}, "row 2: '1.500' could have decimals or thousands"),
        ("t,a,b\n0,1,2\n120,1,2\n", {}, 'choose one, as in { file = "series.csv", column = "b" }'),
        ("0,1\n120,1\n", {}, "row 1: a row that names the time and the value must come before"),
        ("t q\n0 1\n120 1\n", {}, "no row of a time and a value"),
        ("t,q\n0,1\n120,1\n".encode("utf-16"), {}, "series.csv is in UTF-16"),
        ("t,q (acre-ft)\n0,1\n120,1\n", {}, "row 1: 'q (acre-ft)' has the unit 'acre-ft'"),
        ("t,flow kcfs\n0,1\n120,1\n", {}, "has the unit 'kcfs'"),
        ("t,flow\ns,ML/day\n0,1\n120,1\n", {}, "row 2: 'ML/day' has the unit 'ml/day'"),
        ("time_ms,q\n0,1\n120000,1\n", {}, "has the unit 'ms'"),
        ("t,level km 12\n0,1\n120,1\n", {"key": "surface"}, "if that is no unit, give 'unit'"),
        (",Zeit,q\n0,0,1\n1,120,1\n", {"table": {"column": "q"}}, "may only number the rows"),
        ("t,rain_mm\n0,0\n120,0.001\n", {"key": "rain"}, "has the unit 'mm', where one such as"),
        ("t,rain\n0,0\n120,25\n", {"key": "rain"}, "row 3: rain of 25 metres a second"),
        (
            "t,q\n2024-03-01,1\n",
            {},
            "row 2: the times are dates, so the scenario needs a start_time",
        ),
        ("t,q\n01/02/2024 00:00,1\n", {"start_time": START}, "is no date and time in a sure order"),
        (
            "date,time,q\n2024-02-29,09:00,1\n2024-03-02,,1\n",
            {"start_time": START},
            "row 3: its date or its time of day has a gap",
        ),
        ("t,q\n2023-02-29,1\n", {"start_time": START}, "row 2: '2023-02-29' is no date"),
        ("t,q\n2024-02-01T00:00Z,1\n", {"start_time": START}, "start_time needs one too"),
        ("t,q\n0,1\n120,1\n", {"start_time": "Friday"}, "'start_time' must be a date and time"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_doubtful_series_is_refused(tmp_path: Path, text: str, keys: Any, message: str) -> None:
    assert message in refused(pond(tmp_path, text, **keys))


def test_a_series_past_the_limits_is_refused(tmp_path: Path) -> None:
    assert "over a million rows" in refused(pond(tmp_path, "t,q\n" + "0,1\n" * 1_000_001))
    assert "over 256 columns" in refused(pond(tmp_path, "t,q\n0" + ",1" * 300))
    path = pond(tmp_path, "t,q\n" + "0,1\n" * 1000)
    with (tmp_path / "series.csv").open("ab") as file:
        file.truncate(65 << 20)
    assert "larger than 64 MiB" in refused(path)


@full
def test_a_series_of_a_million_rows_is_read(tmp_path: Path) -> None:
    rows = "".join(f"{time},2\n" for time in np.arange(1_000_000) * 10)
    assert solve(pond(tmp_path, "t,q\n" + rows))["water_in"][-1] == pytest.approx(240)
