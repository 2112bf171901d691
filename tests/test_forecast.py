"""Forecasts, against the same eruptions through `run`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ROOT, cli, refused
from made_up_weather import as_grib
from test_docs import commands, run_small
from test_hazard_weather import ONE_PULSE, volcano

import ash3demu
from ash3demu.analysis.draws import STREAM
from ash3demu.config.drawing import latin_hypercube
from ash3demu.core.gridded import Area
from ash3demu.weather.record import open_members

START = "2021-05-31T03:00"
STILL = {"wind_turn_deg": 0, "wind_factor": 1}


def test_its_percentiles_are_those_of_the_same_eruptions_through_run():
    found = ash3demu.forecast(
        volcano(weather=None), 21, weather=["w.nc"], start=START, using="simulator"
    )
    config, towns = found.hazard.population.config, found.hazard.towns.set_index("site")
    drawn = latin_hypercube(config, 21, config.seed, STREAM)
    assert drawn["wind_turn_deg"].std() > 3 and drawn["wind_factor"].std() > 0.05
    pd.DataFrame(drawn.table()).to_csv("drawn.csv", index=False)
    ash3demu.run(ash3demu.design(config, "study", table="drawn.csv"))
    truth = ash3demu.harvest("study", maps="maps.nc").frame()
    for site, runs in truth.groupby("site"):
        town, hours = towns.loc[site], runs["arrival_h"].dropna()
        assert town["probability"] == (runs["thickness_mm"] > 0.1).mean() > 0
        for p in (10, 50, 90):
            thickness = np.percentile(runs["thickness_mm"], p)
            assert town[f"thickness_p{p}_mm"] == pytest.approx(thickness, rel=0.02, abs=1e-3)
            low, high = (np.percentile(hours, p, method=way) for way in ("lower", "higher"))
            assert low - 0.15 < town[f"arrival_p{p}_h"] < high + 0.15
        clock = pd.Timestamp(town["arrival_p50_utc"]) - pd.Timestamp(START)
        assert clock / pd.Timedelta("1h") == pytest.approx(town["arrival_p50_h"], abs=0.01)
    arrival = xr.load_dataset("maps.nc")["arrival_h"].values
    always, maps = np.isfinite(arrival).all(axis=0), found.hazard.maps
    median = maps.grid.crop(maps.arrival_h[1], config.map_grid)
    assert median[always] == pytest.approx(np.median(arrival, axis=0)[always], abs=0.1)


def test_the_page_of_forecasts_and_what_a_forecast_says_of_itself():
    shutil.copy(ROOT / "docs/examples/forecast.yaml", ".")
    for line in commands("forecast.md"):
        run_small(line, forecast=["-n", 3, "--start", "2020-01-07T22:00"])
    page, towns = Path("forecast/report.html").read_text(), pd.read_csv("forecast/towns.csv")
    assert "Catania" in towns["site"].tolist() and (towns["probability"] == 0).sum() <= 12
    for words in (
        "from the start at 2020-01-07 22:00 to 2020-01-08 00:00 UTC",
        "Weather: weather.nc",
        "a column 9 to 14 km",
        "ash was still aloft 2 hours after the start",
        "the eruption goes on after 2 hours",
        "km³ of magma.",
    ):
        assert words in page
    assert "arrival_h" in xr.load_dataset("forecast/hazard.nc")
    assert "a forecast's report" in refused("hazard", "demo", "-o", "forecast")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--weather w.nc --start 2021-05-29T23:00", "outside the forecast"),
        ("--weather w.nc --start 2021-06-03T00:00", "outside the forecast"),
        ("--weather w.nc --start soon", "Pass it in UTC"),
        ("--weather w.nc --start now", "outside the forecast"),
        ("--weather w.nc --winds w.nc", "not both"),
        ("--weather absent.nc", "no file matches"),
        ("--winds w.nc --start 2021-07-01T00:00", "No wind profile is near"),
        ("", "needs weather"),
    ],
)
def test_bad_weather_or_starts_are_refused(options, message):
    assert message in refused("forecast", volcano(weather=None), *options.split(), "-o", "out")


def test_a_sounding_is_held_steady_with_a_larger_error():
    Path("wind.csv").write_text("height_km,u_ms,v_ms\n0,10,0\n20,10,0\n")
    config = volcano(grid={"cell_km": 10, "x_km": [-20, 80], "y_km": [-40, 40]})
    found = ash3demu.forecast(config, 9, winds="wind.csv", start=START)
    inputs = found.hazard.population.config.inputs
    assert inputs["wind_factor"].normal == pytest.approx((1, 6.3 / 2**0.5 / 10), abs=1e-3)
    assert "held steady" in found.weather and found.utc(1) == "2021-05-31 04:00"
    one = {**STILL, "height_km": 8, "duration_h": 1, "volume_km3": 0.01, "grain_mean_phi": 0}
    keys = {"weather": None, "winds": {"files": "wind.csv"}, "grid": {"cell_km": 10}}
    ash3demu.run(ash3demu.design(volcano(inputs=one, **keys), "study", runs=1))
    truth, towns = (
        ash3demu.harvest("study"),
        ash3demu.forecast("config.yaml", 1, using="simulator").towns,
    )
    assert towns["arrival_p50_h"].values == pytest.approx(truth.arrival_h[0], rel=0.02)
    assert towns["thickness_p50_mm"].values == pytest.approx(truth.thickness_mm[0], rel=0.02)


def members():
    """Two, of which the second blows the other way."""
    one = xr.load_dataset("w.nc", decode_times=False).isel(valid_time=slice(4, 8))
    return one, one.assign(
        u=one["u"].copy(data=-one["u"].values), v=one["v"].copy(data=-one["v"].values)
    )


@pytest.mark.parametrize(("name", "labels"), [("number", [3, 7]), ("ensemble_member", ["c", "p1"])])
def test_an_ensemble_is_used_in_place_of_the_usual_error(name, labels):
    one = {**ONE_PULSE, "height_km": 8, "volume_km3": 0.01, "grain_mean_phi": 0, "start": START}
    grid = {"cell_deg": 0.2, "lon": [-21.6, -17.6], "lat": [64.1, 66.1]}
    config, each = volcano(inputs=one, grid=grid), []
    xr.concat(members(), pd.Index(labels, name=name)).to_netcdf("both.nc")
    found = ash3demu.forecast(config, 3, weather=["both.nc"], using="simulator").hazard
    still = volcano(inputs=one | STILL, grid=grid, path="still.yaml")
    for number, member in enumerate(members()):
        member.to_netcdf(f"{number}.nc")
        each.append(
            ash3demu.forecast(
                still, 1, weather=[f"{number}.nc"], using="simulator"
            ).hazard.maps.exceedance
        )
    assert found.scenarios == 4 and (each[0] != each[1]).any()
    assert found.maps.exceedance == pytest.approx(np.mean(each, axis=0))


def test_the_members_of_a_grib_file_are_told_apart():
    pytest.importorskip("cfgrib", reason="needs the `grib` extra")
    volcano()
    both = [member.isel(valid_time=slice(2), pressure_level=slice(4)) for member in members()]
    for number, member in enumerate(both):
        as_grib(
            member, f"{number}.grib", 2, "u v", productDefinitionTemplateNumber=1, number=number
        )
    Path("both.grib").write_bytes(Path("0.grib").read_bytes() + Path("1.grib").read_bytes())
    start_h = float(both[0]["valid_time"][0]) / 3600
    first, second = (
        one.cut(Area(-20, -18, 64, 66), start_h, 3, 2) for one in open_members([Path("both.grib")])
    )
    assert first.u_ms == pytest.approx(-second.u_ms, abs=1e-3) and abs(first.u_ms).max() > 1
    assert "several ensemble members" in cli("winds", "both.grib", code=2).stderr


def test_weather_as_one_path_or_a_dataset_and_a_site_beyond_the_automatic_map():
    config = volcano(weather=None, sites=None, grid={"cell_deg": 0.25, "margin_cells": 2})
    one, other = (
        ash3demu.forecast(config, 2, weather=weather, start=START, sites={"far": "120km,0km"}).towns
        for weather in ("w.nc", xr.load_dataset("w.nc"))
    )
    assert one["site"].tolist() == ["far"] and one.equals(other)


def test_a_bare_profile_is_given_its_format():
    Path("wind").write_text("0 10 90\n30000 10 90\n")
    config, sites = volcano(weather=None, sites=None), {"e": "30km,0km", "w": "-30km,0km"}
    east, west = ash3demu.forecast(config, 2, winds="wind", format="tephra2", sites=sites).towns[
        "thickness_p50_mm"
    ]
    assert east > 100 * west
    assert "--format is that of" in refused("forecast", config, "--format", "ash3d", "-o", "out")
