"""The steady solution, against closed forms and real Ash3d."""

from dataclasses import replace

import netCDF4
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, case, simulate, steps_of
from hypothesis import given
from hypothesis import strategies as st

from ash3demu.core.weather import Profile
from ash3demu.emulators.physics.steady.batch import steady_fields
from ash3demu.physics.grid import Grid
from ash3demu.simulators.builtin.simulator import Builtin


def steady(run, walled=False, window=None):
    grid, steps = run.grid, steps_of(run)
    return steady_fields(steps, grid, window or grid, walled)[0][0]


def test_a_uniform_wind_gives_the_drift_and_spread_of_the_fall_time():
    grid = Grid(1.0, -30, 50, -50, 30)
    wind = {"wind_width_km": 1e6, "wind_max_ms": 6, "wind_from_deg": 270}
    run = case({-1: 1.0}, grid, layer_km=0.1, height_km=8.05, diffusivity_m2s=1000, **wind)
    found, seconds = steady(run), (100 / run.fastest_ms[:81]).sum()
    assert found.sum() == pytest.approx(1, abs=1e-3)
    assert found.sum(0) @ grid.x_km == pytest.approx(6e-3 * seconds, rel=0.03)
    assert found.sum(1) @ grid.y_km**2 == pytest.approx(2e-3 * seconds, rel=0.03)


def test_the_maps_of_real_ash3d():
    with netCDF4.Dataset(DATA / "single-sizes-maps.nc") as data:
        real = data["thickness"][:] / 625_000
    errors = []
    for row, truth in zip(pd.read_csv(DATA / "single-sizes.csv").to_dict("records"), real):  # noqa: B905
        inputs = {k: v for k, v in row.items() if k.startswith(("height", "wind"))}
        run = case({round(row["grain_mean_phi"]): 1.0}, Grid(2.0, -15, 15, -30, 15), **inputs)
        errors.append(abs(steady(run, walled=True) - truth).sum() / max(truth.sum(), 0.01))
    assert np.median(errors) < 0.06 and max(errors) < 0.25


def test_ash_reaches_upwind_where_a_centred_slope_would_cancel_it():
    run = case({-6: 1.0}, height_km=31.5, wind_peak_km=22.6, wind_width_km=11, wind_max_ms=11.7)
    ratio = steady(run) * run.mm_per_cell / simulate(Builtin(), run).thickness_mm
    assert (ratio[11:14, 5] > 0.25).all() and (ratio[11:14, 5] < 2).all()


@given(
    st.integers(-6, 4),
    st.floats(0, 360),
    st.floats(0, 60),
    st.sampled_from([0, 100, 3000, 30_000]),
    st.sampled_from(["point", "line", "suzuki"]),
    st.integers(-9, 9),
)
def test_a_cell_has_one_value_and_no_ash_is_made(phi, from_deg, speed, diffusivity, source, x):
    wind = {"wind_from_deg": from_deg, "wind_max_ms": speed, "diffusivity_m2s": diffusivity}
    run = case({phi: 1.0}, Grid(2.0, -9, 9, -9, 9), source, suzuki_a=4, max_step_h=0.05, **wind)
    whole = steady(run)
    assert -0.2 < whole.sum() < 1.3
    assert steady(run, window=Grid(run.grid.cell_km, x, x, -3, -3))[0, 0] == pytest.approx(
        whole[6, x + 9], abs=1e-9
    )


@pytest.mark.parametrize("walled", [False, True])
def test_fine_ash_in_light_winds_that_turn_back(walled):
    """It goes so far that its long and short waves are summed apart."""
    rows = np.array([[0, -0.6, 0.3], [4, -0.4, -0.3], [8, 0.7, -0.2], [12, 0.5, 0.6]])
    window = Grid(2.0, -20, 20, -20, 20)
    run = case({4: 1.0}, window, "suzuki", suzuki_a=4, max_step_h=0.05)
    run = replace(run, weather=Profile("turning", rows))
    domain = window if walled else run.clear_of_walls(window)
    truth = domain.crop(simulate(Builtin(), run.on(domain)).thickness_mm, window)
    assert (
        abs(steady(run, walled) * run.mm_per_cell - truth).sum()
        < (0.15 if walled else 0.1) * truth.sum()
    )
