"""The units of speed, pressure, temperature and time in wind files."""

from pathlib import Path

import netCDF4
import pytest
from test_winds import era5

import ash3demu
from ash3demu.errors import InputError


def test_era5s_kelvin_become_celsius():
    era5("e.nc")
    rows = ash3demu.read_winds(["e.nc"])[0].rows
    assert rows[:, 3].tolist() == [1000, 500, 100]
    assert rows[:, 4] == pytest.approx([14.45, -7.15, -49.15], abs=1e-3)


def test_era5s_dates_follow_its_calendar():
    era5("e.nc")
    with netCDF4.Dataset("e.nc", "a") as data:
        data["valid_time"].calendar = "360_day"
    assert ash3demu.read_winds(["e.nc"])[1].time == "2020-02-11T00:00"


@pytest.mark.parametrize(("heading", "speed_ms"), [("SKNT", 18.52), ("SPED", 36)])
def test_a_soundings_speed_follows_its_heading(heading, speed_ms):
    lines = [("PRES", "HGHT", "DRCT", heading), ("1000.0", 100, 270, 36), ("500.0", 5500, 270, 36)]
    Path("s.txt").write_text("\n".join("".join(f"{v:>7}" for v in line) for line in lines))
    assert ash3demu.read_winds(["s.txt"])[0].rows[:, 1] == pytest.approx(speed_ms)


@pytest.mark.parametrize("per_hpa", [100, 0.1])
def test_pressure_in_another_unit_is_refused(per_hpa):
    heading = "height_km,u_ms,v_ms,pressure_hpa,temperature_c"
    Path("w.csv").write_text(f"{heading}\n0,1,1,{1013 * per_hpa},15\n5,1,1,{540 * per_hpa},-17\n")
    with pytest.raises(InputError, match="must be in hPa"):
        ash3demu.read_winds(["w.csv"])
