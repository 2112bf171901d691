"""Amounts, distributions, aggregates and positions in a config."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, design, refused, write_config
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.stats import truncnorm

import ash3demu
from ash3demu.config.sections import Range
from ash3demu.core.grains import grain_classes


def test_mass_is_another_way_to_give_volume_and_load_another_way_to_give_thickness():
    densities = {"magma_density_kgm3": 2000, "deposit_density_kgm3": 800}
    cli("run", design(12, {"volume_km3": None, "mass_kg": {"log": [1e10, 1e12]}, **densities}))
    runs = pd.read_csv("study/results.csv")
    assert runs["volume_km3"].tolist() == pytest.approx(runs["mass_kg"] / 2e12)
    assert runs["load_kgm2"].tolist() == pytest.approx(0.8 * runs["thickness_mm"])
    emulator = ash3demu.fit("study", method="raw")
    assert "mass_kg" not in emulator.model.inputs
    rest = {"height_km": 8, "grain_mean_phi": 0, "wind_max_ms": 9}
    by_mass, by_volume = (
        emulator.predict(rest | a) for a in ({"mass_kg": 1e12}, {"volume_km3": 0.5})
    )
    assert by_mass["load_kgm2"][0] == pytest.approx(0.8 * by_volume["thickness_mm"][0])
    with pytest.raises(ash3demu.InputError, match="contradicts"):
        emulator.predict(rest | {"mass_kg": 1e12, "volume_km3": 1})


def test_mastins_relation_uses_the_rise_above_the_ground():
    inputs = {"volume_km3": None, "mastin_factor": 1, "duration_h": 2}
    rows = pd.read_csv(design(5, inputs, vent={"ground_m": 2000}) / "design.csv")
    rate_m3s = rows["volume_km3"] * 1e9 / 7200
    assert (2.0 * rate_m3s**0.241).tolist() == pytest.approx(rows["height_km"] - 2)


@given(st.floats(0, 10), st.floats(0.5, 20), st.floats(0.001, 0.999))
def test_a_truncated_normal(mean, sd, share):
    span = Range.model_validate({"normal": [mean, sd], "within": [2, 9]})
    value = truncnorm.ppf(share, (2 - mean) / sd, (9 - mean) / sd, mean, sd)
    assert span.at(np.array(share)) == pytest.approx(value)
    assert span.share_below(np.array(value)) == pytest.approx(share)
    assert Range.model_validate(span.model_dump()) == span


def test_aggregation_moves_fines_before_the_tails_are_lumped():
    modes = {"grain_mean_phi": 7, "grain2_fraction": 0.2, "grain2_mean_phi": 3}
    moved = {"aggregate_fraction": 0.75, "aggregate_from_phi": 5, "aggregate_mean_phi": 1}
    single = dict.fromkeys(["grain_sd_phi", "grain2_sd_phi", "aggregate_sd_phi"], 0)
    scenario = {name: np.array([value], float) for name, value in (modes | moved | single).items()}
    found = grain_classes(scenario | {"shape_factor": np.ones(1)}, [], None, np.arange(5))
    assert found.fraction[0] == pytest.approx([0, 0.6, 0, 0.2, 0.2])


def test_a_measured_distribution_in_a_config():
    Path("g.dat").write_text("-1 25\n0 0\n1 75\n")
    cli("run", design(10, {"grain_mean_phi": None, "grain_sd_phi": None}, grains="g.dat"))
    Path("g.dat").unlink()
    truth = pd.read_csv("study/results.csv")
    for method in ("physics", "advected"):
        emulator = ash3demu.fit("study", method=method)
        found = emulator.predict(truth[["volume_km3", "height_km", "wind_max_ms"]])
        assert found["thickness_mm"].tolist() == pytest.approx(truth["thickness_mm"], rel=0.1)
    assert ash3demu.status("study").unit_runs["done"] == 20


@pytest.mark.parametrize(("lon", "lat"), [(-122.18, 46.2), (179.98, -30)])
def test_sites_by_longitude_keep_their_true_distance_and_bearing(lon, lat):
    far_lon, far_lat, _ = Geod(ellps="WGS84").fwd(lon, lat, 150, 20_000)
    Path("s.csv").write_text(
        f"Name;Latitude;Longitude\nTown;{far_lat};{far_lon}\n".replace(".", ",")
    )
    for sites in ("s.csv", {"Town": {"lon": far_lon, "lat": far_lat}}):
        config = ash3demu.load_config(write_config(vent={"lon": lon, "lat": lat}, sites=sites))
        assert config.sites["Town"] == pytest.approx((10, -(300**0.5)), abs=1e-5)


def test_eastings_are_turned_from_grid_north_to_true_north():
    vent = {"crs": "EPSG:32626", "easting": 634_109, "northing": 4_180_765}
    Path("s.csv").write_text("site,easting,northing\nsouth,634109,4150765\n")
    config = ash3demu.load_config(write_config(vent=vent, sites="s.csv"))
    convergence = np.radians(config.place.lon + 27) * np.sin(np.radians(config.place.lat))
    assert config.place.lat == pytest.approx(37.764, abs=0.002)
    assert config.sites["south"] == pytest.approx((-30 * convergence, -30), abs=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"vent": {"lon": 46.2, "lat": -122}}, "lat"),
        ({"vent": {"easting": 5e5, "northing": 1e6}}, "crs, easting and northing"),
        ({"vent": {"crs": "UTM16", "easting": 5e5, "northing": 1e6}}, "not a known CRS"),
        ({"vent": {"ground_m": 4000}}, "too low for the grid"),
        ({"sites": {"a": {"lon": 1, "lat": 2}}}, "need the config's `vent`"),
        ({"inputs": {"mass_kg": 1e10}}, "volume_km3 or mass_kg, not both"),
        ({"inputs": {"grain2_mean_phi": 1}}, "grain2_fraction is missing"),
        ({"inputs": {"height_km": {"normal": [8, 1]}}}, "within"),
        ({"winds": {"files": "w.csv"}}, "no effect with `winds`"),
    ],
)
def test_bad_configs(keys, message):
    assert message in refused("design", write_config(**keys), "-o", "study")
