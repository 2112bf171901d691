from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, case, cli, design, maps, simulate, start
from hypothesis import given
from hypothesis import strategies as st

from ash3demu.physics.grid import Grid
from ash3demu.simulators.base import Deadline, RunFailed, RunUnfinished
from ash3demu.simulators.builtin import solver
from ash3demu.simulators.builtin.simulator import Builtin
from ash3demu.simulators.builtin.solver import solve
from ash3demu.simulators.builtin.sweeps import advance


def deposit(run):
    return simulate(Builtin(), run).thickness_mm


@pytest.mark.parametrize(("name", "every"), [("single-sizes", 1), ("setting-one", 6)])
def test_rows_and_maps_of_real_ash3d(name, every):
    real = pd.read_csv(DATA / f"{name}.csv")[::every]
    real.to_csv("rows.csv", index=False)
    cli("design", DATA / f"{name}.yaml", "--from", "rows.csv", "-o", "study")
    cli("run", "study", "--simulator", "builtin")
    ours, theirs = pd.read_csv("study/results.csv"), real["thickness_mm"].to_numpy()
    assert (abs(ours["thickness_mm"] - theirs) / (theirs + 200)).max() < 1e-3
    assert set(ours["simulator"]) == {"builtin"}
    if name == "single-sizes":
        with netCDF4.Dataset(DATA / "single-sizes-maps.nc") as data:
            real_maps = data["thickness"][:]
        error = abs(maps()[0][:60] - real_maps).max(axis=(1, 2))
        assert (error / real_maps.max(axis=(1, 2))).max() < 1e-3


def test_a_uniform_wind_carries_the_centre_as_far_as_the_ash_takes_to_fall():
    grid = Grid(1.0, -10, 30, -30, 10)
    run = case(grid=grid, wind_width_km=1e6, wind_max_ms=6, wind_from_deg=315, diffusivity_m2s=0)
    found = deposit(run)
    drift_km = 6 * (1 / run.fastest_ms[:9]).sum() / 2**0.5
    assert found.sum() == pytest.approx(2.5e6, rel=1.1e-3)
    assert np.average(grid.x_km, weights=found.sum(0)) == pytest.approx(drift_km, rel=0.02)
    assert np.average(grid.y_km, weights=found.sum(1)) == pytest.approx(-drift_km, rel=0.02)


@pytest.mark.parametrize("quarters", [1, 2, 3])
@pytest.mark.parametrize("from_deg", [0, 1e-3])  # the second takes neither shortcut
def test_turning_the_wind_turns_the_deposit(quarters, from_deg):
    grid = Grid(2.0, -8, 8, -8, 8)
    north = deposit(case(grid=grid))
    turned = deposit(case(grid=grid, wind_from_deg=90 * quarters + from_deg))
    assert abs(np.rot90(north, quarters) - turned).max() < 2e-4 * north.max()


@given(
    st.integers(-5, 3),
    st.floats(0, 360),
    st.floats(0, 60),
    st.sampled_from([0, 200, 3000]),
    st.sampled_from(["point", "line", "suzuki"]),
    st.tuples(st.integers(-7, 0), st.integers(2, 7), st.integers(-7, -2), st.integers(0, 7)),
)
def test_mass_is_conserved(phi, from_deg, speed, diffusivity, source, extent):
    wind = {"wind_from_deg": from_deg, "wind_max_ms": speed, "diffusivity_m2s": diffusivity}
    run = case({phi: 1.0}, Grid(3.0, *extent), source, suzuki_a=4, **wind)
    found = simulate(Builtin(), run)
    assert found.thickness_mm.min() >= 0
    total = found.thickness_mm.sum() * 9 / 2.5e6 + found.outflow_km3
    assert total == pytest.approx(0.9995, abs=5.2e-4)


@given(
    st.integers(-5, 2),
    st.floats(0, 360),
    st.floats(0, 40),
    st.sampled_from([0, 200, 3000]),
    st.sampled_from(["point", "line"]),
)
def test_stepping_only_near_the_ash_changes_nothing(phi, from_deg, speed, diffusivity, source):
    wind = {"wind_from_deg": from_deg, "wind_max_ms": speed, "diffusivity_m2s": diffusivity}
    run = case({phi: 1.0}, Grid(2.0, -6, 6, -25, 25), source, **wind)
    near, everywhere = (solve(run, Deadline.start(300), trace) for trace in (1e-12, 1e-28))
    thickness = everywhere.thickness_mm
    assert near.thickness_mm == pytest.approx(thickness, rel=0.01, abs=1e-10 * run.mm_per_cell)
    assert abs(near.thickness_mm - thickness).max() <= 1e-5 * (thickness.max() + 1)


@pytest.mark.parametrize("diffusivity", [0, 1000])
def test_skipping_the_steady_part_of_a_long_eruption_changes_nothing(diffusivity, monkeypatch):
    wind = {"wind_from_deg": 20, "diffusivity_m2s": diffusivity}
    run, steps = case({-3: 1.0}, source="line", duration_h=12, **wind), []

    def counted(scheme, air, ground, step, *rest):
        found = advance(scheme, air, ground, step, *rest)
        steps.append(found[0] - step)
        return found

    monkeypatch.setattr(solver, "advance", counted)
    skipping, taken = deposit(run), sum(steps)
    monkeypatch.setattr(solver, "_FIRST_LOOK", 10**9)
    assert skipping == pytest.approx(deposit(run), rel=1e-3, abs=1e-10 * run.mm_per_cell)
    assert 4 * taken < sum(steps) - taken


def test_round_off_does_not_fail_a_run_whose_ash_mostly_blows_away():
    cells = {"grid": Grid(0.5, -8, 8, -16, 4), "layer_km": 0.5, "max_step_h": None}
    eruption = {"source": "line", "height_km": 4, "duration_h": 24}
    run = case({4: 1.0}, wind_max_ms=6, diffusivity_m2s=10_000, **cells, **eruption)
    found = simulate(Builtin(), run)
    assert found.landed_km3 < 0.1
    assert found.thickness_mm.sum() / run.mm_per_cell == pytest.approx(found.landed_km3, abs=3e-4)


def test_a_plume_that_is_still_filling_is_not_taken_as_steady(monkeypatch):
    """With thousands of steps on the way down, each one changes it very little."""
    grid, inputs = Grid(2, -6, 6, -10, 4), {"duration_h": 12, "diffusivity_m2s": 3000}
    run = case({1: 1.0}, grid, "line", max_step_h=2e-4, wind_max_ms=3, **inputs)
    skipping = deposit(run).sum(dtype=float)
    monkeypatch.setattr(solver, "_FIRST_LOOK", 10**9)
    assert skipping == pytest.approx(deposit(run).sum(dtype=float), rel=1e-4)


def test_densities_scale_the_thickness():
    dense = deposit(case(magma_density_kgm3=3000, deposit_density_kgm3=1500))
    assert dense == pytest.approx(0.8 * deposit(case()), rel=1e-5)


def test_ash_that_stays_aloft_is_unfinished():
    with pytest.raises(RunUnfinished, match="still aloft") as caught:
        deposit(case({9: 1.0}, wind_max_ms=0))
    assert "phi=9.0" in caught.value.files["case.txt"]


def test_the_wall_time_limit_stops_a_long_run():
    slow = case({8: 1.0}, Grid(1.0, -60, 60, -60, 60), wind_max_ms=0)
    with pytest.raises(RunUnfinished, match="wall-time limit"):
        simulate(Builtin(), slow, seconds=0.005)


def test_an_unstable_step_is_refused():
    with pytest.raises(RunFailed, match="stable time step"):
        deposit(
            case({-8: 1.0}, layer_km=0.01, height_km=5, particle_density_kgm3=1e4, shape_factor=1)
        )


def test_a_deposit_that_swings_far_below_zero_is_refused_and_a_shorter_step_cures_it():
    run = case({1: 1.0}, Grid(0.3, -9, 9, -9, 9), height_km=3.2, wind_max_ms=0, duration_h=0.01)
    run = replace(run, diffusivity_m2s=2e4)
    with pytest.raises(RunFailed, match="max_step_h"):
        deposit(run)
    calm = replace(run, max_step_h=0.001)
    assert run.rings and not calm.rings
    assert deposit(calm).min() > 0


@pytest.mark.parametrize(
    "run",
    [
        case({3: 1.0}, wind_max_ms=0),
        case({2: 1.0}, wind_max_ms=20, wind_width_km=2, wind_peak_km=7),
        case({0: 1.0}, wind_max_ms=25, wind_from_deg=40),
        case(
            {-1: 1.0},
            Grid(2.0, -15, 15, -30, 15),
            height_km=26.9,
            wind_peak_km=11.2,
            wind_width_km=9.2,
            wind_max_ms=46.9,
        ),
    ],
)
def test_a_sized_domain_hides_the_walls(run):
    def within(domain):
        return domain.crop(deposit(run.on(domain)), run.grid)

    sized = run.clear_of_walls(run.grid)
    truth = within(sized.widened(25))
    assert abs(within(sized) - truth).max() < 0.01 * truth.max()
    assert abs(within(run.grid) - truth).max() > 0.01 * truth.max()


def test_fine_ash_in_a_gale_needs_no_huge_domain():
    run = case({4: 1.0}, height_km=32.4, wind_peak_km=14, wind_width_km=14.1, wind_max_ms=49.5)
    assert run.clear_of_walls(run.grid).cells < 10 * run.grid.cells


def test_freshly_compiled_and_cached_code_give_the_same_bytes(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "compiled"))
    for folder in ("fresh", "cached"):
        batch = start("run", design(folder=folder), "-j", 1)
        output = batch.communicate()[0]
        assert batch.returncode == 0, output
    assert Path("fresh/results.csv").read_bytes() == Path("cached/results.csv").read_bytes()
