"""Hazard under gridded weather, pulses and umbrellas, against the same draws through `run`."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml
from helpers import cli, refused

import ash3demu
from ash3demu.core.gridded import Area, label_hours
from ash3demu.weather.made_up import write_made_up

WIND = {"wind_max_ms": [5, 15], "wind_peak_km": 8, "wind_width_km": 6, "wind_from_deg": [240, 300]}
ONE_PULSE = {"height_km": [6, 9], "duration_h": 1, "volume_km3": {"log": [1e-3, 0.1]}}
PULSES = "start_h,duration_h,height_km,volume_km3\n0,0.5,9,0.01\n2,1,6,0.02\n"


def volcano(lon=-19.6, lat=65.1, inputs=ONE_PULSE, hours=96, path="config.yaml", **keys):
    if not Path("w.nc").exists():
        area, first = Area(lon - 3, lon + 6, lat - 2, lat + 2), label_hours(["2021-05-30"])[0]
        write_made_up(Path("w.nc"), area, first, hours, 6, 1.0, seed=5)
    Path("pulses.csv").write_text(PULSES)
    usual = {"grain_mean_phi": [0, 1], "grain_sd_phi": 1, "particle_density_kgm3": 2000}
    tree = {
        "simulator": "builtin",
        "vent": {"lon": lon, "lat": lat},
        "weather": {"files": "w.nc"},
        "inputs": {**usual, "diffusivity_m2s": 0, **inputs},
        "bins": {"phi": [0, 2]},
        "grid": {"cell_deg": 0.2, "margin_cells": 4},
        "sites": {"near": {"x_km": 23, "y_km": 4}, "far": {"x_km": 60, "y_km": -9}},
        **keys,
    }
    Path(path).write_text(yaml.safe_dump({key: value for key, value in tree.items() if value}))
    return path


SET_UPS = {
    "far north": {},
    "pulses on the date line": {
        "lon": 179.8,
        "lat": -36.2,
        "pulses": "pulses.csv",
        "inputs": {"volume_factor": [0.5, 2], "wind_turn_deg": [-30, 30]},
    },
    "umbrella in a steady wind": {
        "weather": None,
        "source": "umbrella",
        "inputs": {**ONE_PULSE, **WIND, "height_km": 14},
    },
    "sizes together, for a while": {"bins": {"phi": [0, 3], "run": "together"}, "follow_h": 2},
    "flat pulses, for a while": {
        "weather": None,
        "grid": {"cell_km": 10},
        "pulses": "pulses.csv",
        "follow_h": 3,
        "inputs": {**WIND, "height_factor": [0.9, 1.2], "wind_factor": [0.5, 1]},
    },
}


@pytest.mark.parametrize("name", SET_UPS)
def test_the_same_draws_give_what_run_and_harvest_give(name):
    study = ash3demu.design(volcano(**SET_UPS[name]), "study", runs=3)
    ash3demu.run(study)
    results = ash3demu.harvest(study, maps="maps.nc")
    truth, found = (
        xr.load_dataset("maps.nc"),
        ash3demu.simulate("config.yaml", 3, using="simulator"),
    )
    assert np.isfinite(results.arrival_h).any()
    for name in ("thickness", "arrival_h", "end_h"):
        assert found[name].values == pytest.approx(truth[name].values, 1e-4, 1e-6, nan_ok=True)
    assert found["site_thickness"].values == pytest.approx(results.thickness_mm, rel=1e-4)
    assert found["site_arrival_h"].values == pytest.approx(results.arrival_h, abs=2e-3, nan_ok=True)
    aloft = 0 if results.aloft is None else results.aloft
    assert found["aloft_fraction"].values == pytest.approx(aloft, abs=1e-4)
    Path("w.nc").unlink()  # stored runs need no weather
    stored = ash3demu.hazard(study, using="runs", thresholds=[1]).maps
    assert stored.exceedance[0, 0] == pytest.approx((truth["thickness"] > 1).mean("run").values)


@pytest.mark.parametrize(("lon", "lat"), [(-19.6, 65.1), (179.8, -36.2)])
def test_an_automatic_map_goes_as_far_as_the_weather_and_keeps_the_mass(lon, lat):
    one = {"height_km": 8, "duration_h": 1, "volume_km3": 0.1, "start": "2021-05-31T03:00"}
    config = volcano(lon, lat, {**one, "grain_mean_phi": 1}, sites={"near": "9km,0km"})
    found = ash3demu.hazard(config, 1)
    grid, own = found.maps.grid, found.population.config.map_grid
    assert grid.contains(own) and grid.cells > own.cells and grid.lon[-1] < lon + 7
    area_m2 = 6371229.0**2 * np.radians(0.2) ** 2 * np.cos(np.radians(grid.lat))[:, None]
    assert (found.maps.isomass[2] * area_m2).sum() == pytest.approx(0.1e9 * 2500, rel=0.02)

    fine = volcano(lon, lat, {**one, "grain_mean_phi": 4}, bins={"phi": [4, 4]})
    assert "The weather ends there" in " ".join(ash3demu.hazard(fine, 1).notes)


def test_a_steady_wind_in_the_far_north_gets_a_map_that_holds_its_lowest_contour():
    found = ash3demu.hazard(
        volcano(inputs={**ONE_PULSE, **WIND}, weather=None, bins={"phi": [2, 3]}), 2
    )
    lowest = found.maps.exceedance[0, 0]
    assert found.maps.grid.east > found.population.config.map_grid.east
    assert np.count_nonzero(lowest) == np.count_nonzero(lowest[1:-1, 1:-1]) > 0


def test_weather_that_ends_too_soon_is_owned_up_to(caplog):
    late = {**ONE_PULSE, "start": "2021-06-02T21:00", "wind_factor": 0.1}
    config = volcano(inputs=late, bins={"phi": [2, 4]})
    found = ash3demu.hazard(config, 2, maps=False)
    assert "In 2 scenarios, ash was still aloft when the weather ended" in " ".join(found.notes)
    assert "when the weather ended" in cli("sensitivity", config, "-n", 16, "-o", "out").stderr
    Path("in.yaml").write_text("start: 2021-06-02T23:30")
    assert "too late" in refused("hazard", config, "--inputs", "in.yaml", "-o", "out")


def test_a_file_of_inputs_changes_the_weather_the_months_and_the_pulses():
    steady = volcano(inputs={**ONE_PULSE, **WIND}, weather=None, path="steady.yaml")
    changes = {"weather": {"files": "w.nc", "months": [6]}, "pulses": "pulses.csv", "follow_h": 6}
    whole = volcano(inputs={"volume_factor": [1, 3]}, **changes)
    Path("in.yaml").write_text(yaml.safe_dump({**changes, "inputs": {"volume_factor": [1, 3]}}))
    cli("hazard", steady, "--inputs", "in.yaml", "-n", 4, "--no-maps", "-o", "changed")
    cli("hazard", whole, "-n", 4, "--no-maps", "-o", "whole")
    assert Path("changed/curves.csv").read_text() == Path("whole/curves.csv").read_text()
    page = Path("changed/report.html").read_text()
    assert "w.nc: 2021-05-30T00:00 to" in page and "2 in 3 h" in page and "steady and" not in page
    Path("in.yaml").write_text("weather: {months: [1]}")
    assert "no weather in the months [1]" in refused(
        "hazard", whole, "--inputs", "in.yaml", "-o", "o"
    )


def test_an_emulator_refuses_a_set_up_that_it_was_not_fitted_to(fitted):
    Path("in.yaml").write_text("follow_h: 2")
    assert "--using simulator" in refused("sensitivity", fitted, "--inputs", "in.yaml", "-o", "out")
