"""The particle solver against closed forms, and against the grid solver on fine cells."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from made_up_weather import P, T, X, Y, made_up, saved
from numba import njit
from scipy import integrate, special, stats

import ash3demu
from ash3demu.core.gridded import Area
from ash3demu.physics import lane_functions
from ash3demu.physics.atmosphere import Air, standard_air
from ash3demu.physics.grid import Grid
from ash3demu.physics.lanes import load, store
from ash3demu.physics.settling import fall_speed_ms
from ash3demu.physics.sphere import Degrees
from ash3demu.simulators.particles import maps, sites, state

WEST_WIND = {"wind_max_ms": 10, "wind_peak_km": 0, "wind_width_km": 1e6, "wind_from_deg": 270}
ONE_CLASS = {"grain_mean_phi": 1, "grain_sd_phi": 0, "particle_density_kgm3": 1500}
ERUPTION = {"height_km": 8, "duration_h": 2, "volume_km3": 0.004, "spreading": 0}
MM_KM2 = 0.004 * 2.5e6


def simulated(inputs, points_km=(), using=None, **keys):
    named = {f"s{i}": {"x_km": x, "y_km": y} for i, (x, y) in enumerate(points_km)}
    config = {"inputs": ERUPTION | inputs, "sites": named or None, **keys}
    return ash3demu.simulate(config, using=using).isel(run=0)


def fall_h(top_km, phi=1, bottom_km=0):
    def hours_per_km(z):
        return 1 / 3.6 / fall_speed_ms(2.0**-phi, 1500, 0.44, standard_air(np.array(z)))

    return integrate.quad(hours_per_km, bottom_km, top_km)[0]


def centroid(found, axes=("x", "y")):
    mass = found["thickness"] * found["cell_area"]
    return [float((mass * found[axis]).sum() / mass.sum()) for axis in axes]


@pytest.mark.parametrize(
    ("name", "truth", "x", "tolerance"),
    [
        ("exp", np.exp, np.linspace(-25, 5, 160), 1e-5),
        ("normal_tail", lambda z: special.ndtr(-z), np.linspace(-5, 5, 160), 2e-3),
        ("cube_root", np.cbrt, np.geomspace(1e-8, 1e5, 160), 2e-4),
    ],
)
def test_functions_of_lanes(name, truth, x, tolerance):
    function, values = getattr(lane_functions, name), x.astype("f4")

    @njit
    def apply(values):
        for i in range(0, len(values), 16):
            store(values, i, function(load(values, i)))

    apply(values)
    assert values == pytest.approx(truth(x), rel=tolerance)


@pytest.mark.parametrize(("ground_km", "spreading"), [(0, 0), (1.5, 0), (0, 1), (0, 0.5)])
def test_one_size_from_one_height_lands_as_a_gaussian(ground_km, spreading):
    hours, rise_km = fall_h(8, bottom_km=ground_km), 8 - ground_km
    drift_km = 36 * hours
    widths = (0.25 * rise_km) ** 2 + (0.2 * drift_km) ** 2 / (1 + drift_km / 200)
    widths += (0.3 * rise_km * (3.6 * hours) ** (2 / 3)) ** 2
    variance = 2 * 500 * 3.6e-3 * hours + spreading**2 * widths
    offsets = np.array([(0, 0), (1, 0), (0, -2), (-2, 2)]) * np.sqrt(variance)
    inputs = {**WEST_WIND, **ONE_CLASS, "spreading": spreading}
    found = simulated(
        inputs, offsets + np.array([drift_km, 0]), vent={"ground_m": 1000 * ground_km}
    )
    expected = MM_KM2 * stats.multivariate_normal(cov=variance * np.eye(2)).pdf(offsets)
    assert found["site_thickness"].values == pytest.approx(expected, rel=0.015)
    assert found["site_end_h"].values == pytest.approx(hours + 0.95 * 2, abs=0.01)
    assert found["site_arrival_h"].values == pytest.approx(hours + 2 * 0.01 / expected, abs=0.01)
    assert (found["thickness"] * found["cell_area"]).sum() == pytest.approx(MM_KM2, rel=1e-3)
    assert float(found["end_h"].sel(x=drift_km, y=0, method="nearest")) == pytest.approx(
        hours + 1.9, abs=0.03
    )


@pytest.mark.parametrize("diffusivity_m2s", [300, 3000, 30_000])
def test_the_mean_drift_of_diffusing_ash_has_ash3ds_boundaries(diffusivity_m2s):
    """K T'' - v T' = -1, with K T' = v T at the ground and T' = 0 at the domain's top."""
    even = Air(np.array(900.0), np.array(0.0))
    Path("air.csv").write_text(
        "height_km,u_ms,v_ms,pressure_hpa,temperature_c\n"
        + "".join(f"{z / 2},10,0,{900 - z * 1e-3},0\n" for z in range(12))
    )
    speed_ms = float(fall_speed_ms(0.25, 1500, 0.44, even))
    lingering_s = diffusivity_m2s / speed_ms**2 * -np.expm1(-speed_ms * 1200 / diffusivity_m2s)
    inputs = {**ONE_CLASS, "grain_mean_phi": 2, "height_km": 4, "diffusivity_m2s": diffusivity_m2s}
    found = simulated(inputs | {"volume_km3": 1}, winds={"files": "air.csv"})
    assert centroid(found)[0] == pytest.approx((4000 / speed_ms + lingering_s) / 100, rel=0.02)


def test_a_normal_distribution_of_sizes_leaves_no_lobes():
    inputs = {**WEST_WIND, **ONE_CLASS, "grain_mean_phi": 0.5, "grain_sd_phi": 1}
    x_km, phi = np.arange(10.0, 80, 2), np.linspace(-4, 5, 600)
    found = simulated(inputs, [(x, 0) for x in x_km])
    hours = np.array([fall_h(8, one) for one in phi])
    variance = 3.6 * hours
    each = np.exp(-((x_km[:, None] - 36 * hours) ** 2) / (2 * variance)) / (2 * np.pi * variance)
    expected = MM_KM2 * np.trapezoid(each * stats.norm(0.5, 1).pdf(phi), phi)
    assert found["site_thickness"].values == pytest.approx(expected, rel=0.04)


def test_what_erupts_or_lands_too_late_is_in_the_budget():
    found = simulated({**WEST_WIND, **ONE_CLASS}, follow_h=1.5)
    assert float(found["unerupted_fraction"]) == pytest.approx(0.25)
    assert float(found["aloft_fraction"]) == pytest.approx(fall_h(8) / 2, abs=0.002)
    assert float(found["landed_fraction"]) == pytest.approx(0.75 - fall_h(8) / 2, abs=0.002)


def rotating_weather(axis_lon, speed_ms, step_deg=2.5):
    """The air turns as a solid about an axis through the equator, so it crosses the poles."""
    data = made_up("template.nc", Area(-180, 180 - step_deg, -90, 90), 24, 12, step_deg)
    lon, lat = np.radians(data[X] - axis_lon), np.radians(data[Y])
    height_km = data["z"].mean([T, Y, X]) / 9806.65
    fields = {
        "u": -speed_ms * np.sin(lat) * np.cos(lon),
        "v": speed_ms * np.sin(lon),
        "w": 0,
        "z": 9806.65 * height_km,
        "t": xr.DataArray(standard_air(height_km.values).temperature_c + 273, dims=P),
    }
    for name, values in fields.items():
        data[name].values[:] = (0 * data[name] + values).values
    return str(saved(data)[0])


@pytest.mark.parametrize(("lon", "lat"), [(10, 87), (179.5, -86.5), (-179, 3)])
def test_ash_follows_a_great_circle_over_a_pole(lon, lat):
    north, hours = np.sign(lat), fall_h(8, phi=3)
    weather = rotating_weather(lon - 90, 30 * north)
    inputs = {**ONE_CLASS, "grain_mean_phi": 3, "start": "2020-01-01T00:00", "volume_km3": 1}
    drift_km, sd_km = north * 108 * hours, np.sqrt(3.6 * hours)
    along = [(0, drift_km + offset) for offset in np.linspace(-60, 60, 61)]
    vent = {"lon": lon, "lat": lat}
    found = simulated(inputs, along, vent=vent, weather=weather)
    mm = found["site_thickness"].values
    assert abs(drift_km) > 600 and mm @ np.array(along)[:, 1] / mm.sum() == pytest.approx(
        drift_km, rel=0.015
    )
    assert mm.max() == pytest.approx(2.5e6 / (2 * np.pi * sd_km**2), rel=0.1)


def test_ash_crosses_the_date_line_as_it_does_any_meridian():
    data, found = made_up("w.nc", Area(174, 190, 48, 58)), []
    (moved,) = saved(data.assign_coords({X: data[X] - 100}))
    inputs = {**ONE_CLASS, "grain_sd_phi": 1.5, "start": "2020-01-01T03:00", "spreading": 1}
    for lon, file in ((179.8, "w.nc"), (79.8, moved)):
        found.append(simulated(inputs, vent={"lon": lon, "lat": 53}, weather=str(file)))
    across, plain = found
    assert across["thickness"].sel(lon=slice(181, None)).max() > 0.1
    assert across["thickness"].values == pytest.approx(
        plain["thickness"].values, rel=1e-3, abs=1e-5
    )


def test_fine_nodes_far_away_and_uneven_times_change_little():
    data = made_up("coarse.nc", Area(0, 30, 30, 45), 48, 6, 1.5)
    finer = data.interp({X: np.arange(0, 30.1, 0.25), Y: np.arange(30, 45.1, 0.25)})
    seconds = data[T].values[0] + 3600 * np.r_[0:12:2, 12:49:6]
    (fine,) = saved(finer.interp({T: seconds}).astype("f4"))
    inputs = {**ONE_CLASS, "grain_mean_phi": 4.5, "start": "2020-01-01T03:00", "spreading": 1}
    one, other = (
        centroid(
            simulated(inputs, vent={"lon": 4.5, "lat": 37.5}, weather=str(file)), ("lon", "lat")
        )
        for file in ("coarse.nc", fine)
    )
    assert one[0] > 11 and one == pytest.approx(other, abs=0.1)


PULSES = pd.DataFrame(
    {"start_h": [0, 1], "duration_h": [0.3, 0.5], "height_km": [6, 4], "volume_km3": [2e-3, 1e-3]}
)


@pytest.mark.parametrize(("source", "cell_deg"), [("suzuki", 0.0025), ("umbrella", 0.005)])
def test_it_agrees_with_the_grid_solver_on_fine_cells(source, cell_deg):
    made_up("w.nc", Area(13, 18, 36, 40), 12, seed=3)
    grains = pd.DataFrame({"phi": [-1, 0.5], "fraction": [0.4, 0.6], "density_kgm3": [1000, 2400]})
    inputs = {"spreading": 0, "diffusivity_m2s": 1500, "start": "2020-01-01T01:00"}
    config = {
        "vent": {"lon": 15, "lat": 38, "ground_m": 400},
        "weather": "w.nc",
        "source": source,
        "grains": grains,
        "pulses": PULSES,
        "follow_h": 3,
        "inputs": inputs | ({"suzuki_a": 3} if source == "suzuki" else {"wind_turn_deg": 40}),
        "grid": {
            "cell_deg": cell_deg,
            "layer_km": 0.125,
            "lon": [14.8, 15.4],
            "lat": [37.75, 38.25],
        },
    }
    inner = {"lon": slice(14, -14), "lat": slice(14, -14)}  # ash piles up at the grid's boundaries
    grid, ours = (
        ash3demu.simulate(config, using=u).isel(inner) for u in ("simulator", "particles")
    )
    wet = grid["thickness"].values > 0.2
    error = abs(ours["thickness"] / grid["thickness"] - 1).values[wet]
    assert (error < 0.25).mean() > 0.9 and np.median(error) < 0.08
    assert ours["thickness"].values[grid["thickness"].values < 0.01].max() < 0.1
    for name in ("arrival_h", "end_h"):
        assert np.nanmedian(abs(ours[name] - grid[name]).values[wet]) < 5 / 60


@given(
    st.sampled_from([None, 0.0, 38.0, -65.0, 84.0]),
    st.sampled_from([0.0, 0.05]),
    st.floats(0.3, 60),
    st.integers(0, 1000),
)
def test_a_cell_holds_the_mean_of_the_sites_in_it(lat, growth, sd_km, seed):
    cell_km, rng = 2.0, np.random.default_rng(seed)
    degrees = lat is not None and Degrees(179.9, lat, 0.018 / np.cos(np.radians(lat)), 0.018)
    grid = Grid(cell_km * 1.000789, -30, 40, -35, 25, degrees or None, growth=growth)
    landings = np.ones((state.LANDING_ROWS, 20), "f4")
    landings[:2] = rng.uniform(-30, 30, (2, 20))
    landings[state.VARIANCE] = (sd_km * rng.uniform(1, 1.5, 20)) ** 2
    mapped = maps.thickness_on(landings, grid, 1e-9, None)[0]
    cells = rng.choice(np.flatnonzero(mapped > 0.01 * mapped.max()), 5)
    (x, y), parts = grid.faces, (np.arange(24) + 0.5) / 24
    for cell in cells:
        row, column = divmod(cell, grid.shape[1])
        east, north = np.meshgrid(
            np.interp(column + parts, range(len(x)), x), np.interp(row + parts, range(len(y)), y)
        )
        points = np.c_[east.ravel(), north.ravel()] * grid.cell_km
        if degrees:
            points = degrees.to_km(
                179.9 + east.ravel() * degrees.cell_lon, lat + north.ravel() * 0.018
            )
        mean = sites.thickness_at(landings, points, None)[0].mean()
        assert mapped[cell] == pytest.approx(mean, rel=0.02 if lat is None else 0.1)


def test_aggregation_comes_before_the_fine_tail_is_lumped():
    fine = {**WEST_WIND, **ONE_CLASS, "grain_mean_phi": 7, "grain_sd_phi": 0.5}
    fine |= {"aggregate_fraction": 1, "aggregate_mean_phi": 1, "aggregate_sd_phi": 0}
    site = [(36 * fall_h(8), 0)]
    found, expected = (
        simulated(inputs, site, bins={"phi": [-2, 3]})["site_thickness"].values
        for inputs in (fine, WEST_WIND | ONE_CLASS)
    )
    assert found == pytest.approx(expected, rel=0.01)


def test_ash_that_blows_far_off_a_small_map_and_back_is_counted():
    Path("wind.csv").write_text("height_km,u_ms,v_ms\n0,-20,0\n10,-20,0\n12,20,0\n40,20,0\n")
    inputs = {**ONE_CLASS, "grain_mean_phi": 3, "grain_sd_phi": 1, "height_km": 30, "spreading": 1}
    small, whole = (
        simulated(inputs, [(-30, 5)], winds={"files": "wind.csv"}, grid=grid)["site_thickness"]
        for grid in ({"x_km": [-40, 60], "y_km": [-20, 20]}, {})
    )
    assert small.values == pytest.approx(whole.values, rel=0.03)


@pytest.mark.parametrize("lat", [80, -88.5])
def test_an_automatic_map_holds_ash_that_crosses_a_pole(lat):
    inputs = {**ONE_CLASS, "grain_mean_phi": 3, "grain_sd_phi": 0.7, "spreading": 1}
    inputs |= {"start": "2020-01-01T00:00", "volume_km3": 1}
    weather = rotating_weather(-80, 30 * np.sign(lat))
    found = simulated(inputs, vent={"lon": 10, "lat": lat}, weather=weather)
    mapped = float((found["thickness"] * found["cell_area"]).sum()) / 2.5e6
    assert mapped == pytest.approx(float(found["landed_fraction"]), rel=0.02)
