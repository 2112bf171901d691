"""Inversion under gridded weather, with pulses, and under an umbrella."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import NO_WIND, cli, write_config
from own_setups import LAMBERT, started, through_ash3demu, write_control
from pyproj import CRS, Transformer
from test_invert import survey

import ash3demu
from ash3demu.analysis.inversion.convergence import draws_of
from ash3demu.analysis.inversion.coordinates import Coordinates
from ash3demu.analysis.inversion.likelihood import Likelihood
from ash3demu.analysis.inversion.sampling import State, sample
from ash3demu.analysis.inversion.target import Target
from ash3demu.config.library import Library
from ash3demu.core.gridded import Area
from ash3demu.weather.made_up import write_made_up

PLACE = {
    "vent": {"lon": 10, "lat": 40},
    "grid": {"cell_deg": 0.15, "layer_km": 1.5, "lon": [8.8, 13], "lat": [38.5, 41.5]},
    "sites": {},
}


def test_pulses_their_start_and_a_turned_wind_are_found():
    write_made_up(Path("w.nc"), Area(6, 15, 36, 44), 0, 72, 6, 1.0)
    Path("pulses.csv").write_text("start_h,duration_h,height_km,volume_km3\n0,1,12,0.1\n2,2,8,0.1")
    fixed = dict.fromkeys([*NO_WIND, "height_km", "duration_h", "volume_km3"])
    fixed |= {"grain_mean_phi": 1.5, "diffusivity_m2s": 1000}
    keys = {"weather": {"files": "w.nc"}, "pulses": "pulses.csv", "bins": {"phi": [1, 2]}}
    keys |= {"source": "line", "follow_h": 12, **PLACE}
    priors = {"start": ["1970-01-02T00:00", "1970-01-02T12:00"], "wind_turn_deg": [-20, 20]}
    truth = {"start": "1970-01-02T07:00", "wind_turn_deg": 8, "volume_factor": 1.7}
    for name, inputs, runs in (
        ("study", {**priors, "volume_factor": [0.2, 5]}, 20),
        ("truth", truth, 1),
    ):
        config = write_config(f"{name}.yaml", fixed | inputs, **keys)
        ash3demu.run(ash3demu.design(config, name, runs=runs), jobs=1)
    ash3demu.fit("study")
    ash3demu.harvest("truth", maps="truth.nc")
    cells = xr.load_dataset("truth.nc")["thickness"][0].to_series().nlargest(60)[::3]
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(cells))
    (cells * noise).rename("thickness_mm").to_csv("seen.csv")

    said = cli("invert", "study", "seen.csv", "-o", "out").stdout
    posterior = pd.read_csv("out/posterior.csv")
    for name, value in truth.items():
        drawn = np.sort(posterior[name])
        assert drawn[10] < value < drawn[-10]
    assert posterior["wind_turn_deg"].std() < 6  # of 11.5 in the prior
    assert posterior["volume_km3"].median() == pytest.approx(0.34, rel=0.1)
    start = pd.read_csv("out/summary.csv", index_col="input").loc["start"]
    assert "1970-01-02T00:00" <= start["lower_90"] < start["median"] < start["upper_90"]
    assert start["median"] in said and start["median"] in Path("out/report.html").read_text()
    assert xr.load_dataset("out/map.nc")["thickness"].dims == ("lat", "lon")


def test_a_users_own_projected_set_up_is_inverted(real_ash3d):
    grid = {"projection": LAMBERT, "corner": "-2250 2620", "vent": "-2239.3 2640.6", "hours": 3}
    control = write_control(**grid)
    maps = through_ash3demu(real_ash3d, started(control))
    truth = maps["thickness"][0]
    cells = truth.to_series().loc[lambda mm: mm > 0.1].sample(20, random_state=0)
    to_degrees = Transformer.from_crs(CRS.from_cf(maps["crs"].attrs), 4326, always_xy=True)
    lon, lat = to_degrees.transform(*(cells.index.get_level_values(axis) for axis in "xy"))
    mm = cells.to_numpy() * np.random.default_rng(0).lognormal(0, 0.1, 20)
    pd.DataFrame({"lon": lon, "lat": lat, "thickness_mm": mm}).to_csv("seen.csv", index=False)
    shutil.rmtree("init")
    config = started(control, {"height_km": [6, 11], "volume_km3": {"log": [1e-4, 0.1]}})
    cli("design", config, "-o", "varied", "-n", 10)
    cli("run", "varied", "--ash3d", real_ash3d, "-j", 1)
    cli("fit", "varied")
    cli("invert", "varied", "seen.csv", "-o", "out")
    found = pd.read_csv("out/summary.csv", index_col="input")["median"]
    assert found["volume_km3"] == pytest.approx(0.002, rel=0.15)
    assert found["height_km"] == pytest.approx(8.3, abs=0.5)
    assert xr.load_dataset("out/map.nc")["thickness"].shape == truth.shape


def test_an_umbrellas_deposit_is_not_taken_to_be_in_proportion_to_its_amount():
    fixed = {"height_km": 10, "grain_mean_phi": 0, "wind_max_ms": 9}
    config = ash3demu.load_config(write_config(inputs=fixed, source="umbrella", **PLACE))
    km = np.c_[np.linspace(1, 30, 12), np.zeros(12)]

    def thickness(volume):
        reach = 20 * volume ** (1 / 3)
        return 1e4 * volume / reach**2 * np.exp(-km[:, 0] / reach)

    def forward(scenarios):
        mean = thickness(scenarios["volume_km3"][:, None])
        return mean, 0 * mean

    seen = thickness(0.1) * np.random.default_rng(0).lognormal(0, 0.05, 12)
    target = Target(Coordinates(config, Library()), forward, Likelihood(survey(km, seen)))
    state = next(state for state in sample(target, State(seed=1)) if state.steps >= 10)
    found = draws_of(target, state, {}).table.median()
    assert found["volume_km3"] == pytest.approx(0.1, rel=0.1)
    assert found["discrepancy_sd"] < 0.1
