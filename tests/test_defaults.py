"""The time step and the bins that a config gets when it states neither."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, case, cli, design, maps, simulate, status, write_config
from hypothesis import given
from hypothesis import strategies as st

import ash3demu
from ash3demu.config.planning import simulated_classes
from ash3demu.physics.grid import Grid
from ash3demu.simulators.base import Deadline
from ash3demu.simulators.builtin.simulator import Builtin
from ash3demu.simulators.builtin.solver import solve

FINE = {"grain_mean_phi": 2, "grain_sd_phi": 2, "volume_km3": 0.1}
SMALL = {"cell_km": 4, "layer_km": 1.5, "x_km": [-24, 24], "y_km": [-48, 16]}


@pytest.mark.parametrize("simulator", ["builtin", "ash3d"])
def test_calm_air_gives_the_converged_deposit(simulator, request):
    binary = ["--ash3d", request.getfixturevalue("real_ash3d")] if simulator == "ash3d" else []
    cli("design", DATA / "calm.yaml", "-o", "study")
    cli("run", "study", "--simulator", simulator, *binary)
    found = pd.read_csv("study/results.csv").set_index("site")["thickness_mm"]
    assert found["vent"] == pytest.approx(13.1, rel=0.01)


@pytest.mark.parametrize(
    ("phi", "source", "inputs"),
    [
        (3, "point", {"wind_max_ms": 0}),
        (2, "line", {"wind_max_ms": 0}),
        (3, "suzuki", {"wind_max_ms": 1, "suzuki_a": 4}),
        (1, "suzuki", {"wind_max_ms": 3, "suzuki_a": 2, "diffusivity_m2s": 20_000}),
    ],
)
def test_a_step_that_diffusion_makes_too_long_is_shortened(phi, source, inputs):
    run = case({phi: 1.0}, source=source, max_step_h=None, **inputs)
    own, short, converged = (
        solve(replace(run, max_step_h=step), Deadline.start(300)).thickness_mm
        for step in (1.0, None, run.step_h / 8)
    )
    assert abs(short - converged).max() < 0.03 * converged.max() < abs(own - converged).max()


@given(st.integers(-6, 5), st.floats(6, 60), st.sampled_from(["point", "line"]))
def test_a_step_that_wind_or_fall_sets_is_ash3ds_own(phi, speed, source):
    run = case({phi: 1.0}, source=source, max_step_h=None, wind_max_ms=speed)
    assert run.dt_max_h == 1 and run.step_h == replace(run, max_step_h=1.0).step_h


def test_a_stated_step_is_obeyed_and_a_stored_study_keeps_its_own():
    grid = {"cell_km": 2, "max_step_h": 1}
    study = ash3demu.design(ash3demu.load_config(DATA / "calm.yaml").changed(grid=grid), "study")
    folder = next(iter(ash3demu.export(study, 0, "inputs")))
    assert "DT_MAX = 1\n" in (folder / "ash3d.inp").read_text()
    assert ash3demu.Study(DATA / "format-1").config.grid.max_step_h == 1


def test_raising_negative_cells_to_zero_adds_no_mass():
    run = case({4: 1.0}, Grid(2.0, -8, 8, -8, 8), wind_max_ms=0, diffusivity_m2s=5000)
    raw, stored = solve(run, Deadline.start(300)), simulate(Builtin(), run)
    assert raw.thickness_mm[raw.thickness_mm < 0].sum() < -1e-3 * raw.thickness_mm.sum()
    assert stored.thickness_mm.min() == 0
    assert stored.thickness_mm.sum() == pytest.approx(raw.thickness_mm.sum(), rel=1e-6)


@pytest.mark.parametrize(
    ("inputs", "keys"),
    [
        ({}, {}),
        ({"diffusivity_m2s": 100, "suzuki_a": 4}, {"source": "suzuki"}),
        ({"grain_mean_phi": 5, "wind_max_ms": 4, "wind_from_deg": 30}, {}),
    ],
)
def test_automatic_bins_cover_the_fine_tail_with_fewer_runs(inputs, keys):
    found = {}
    for name, bins in {"auto": {}, "all": {"phi": [-6, 10]}, "few": {"phi": [-6, 3]}}.items():
        cli("run", design(2, FINE | inputs, name, bins=bins, grid=SMALL, **keys))
        found[name] = maps(name)[0]
    thick = found["all"] > 0.01
    assert found["auto"][thick] == pytest.approx(found["all"][thick], rel=0.05)
    assert abs(found["few"][thick] / found["all"][thick] - 1).max() > 0.1
    assert status("auto")["unit_runs"]["done"] <= status("all")["unit_runs"]["done"] - 6


def test_sizes_that_blow_past_the_map_are_not_run():
    gale = {"wind_max_ms": 50, "wind_width_km": 50, "diffusivity_m2s": 0, "height_km": 20}
    design(1, FINE | gale, bins={}, grid=SMALL)
    sizes = [int(folder.name[3:]) for folder in ash3demu.export("study", 0, "inputs")]
    assert max(sizes) <= 1


def test_automatic_bins_leave_no_run_unfinished_in_calm_air():
    cli("run", design(1, FINE | {"wind_max_ms": 0}, bins={}, grid=SMALL | {"cell_km": 8}))
    assert status()["done"] == 1


def test_automatic_bins_run_together_hold_as_much_as_run_apart():
    inputs = FINE | {"grain_mean_phi": 5, "grain_sd_phi": 1}
    for name in ("separate", "together"):
        cli("run", design(1, inputs, name, bins={"run": name}, grid=SMALL))
    assert maps("together")[0].sum() == pytest.approx(maps("separate")[0].sum(), rel=0.05)


def test_design_says_what_stated_bins_lump():
    said = cli("design", write_config(inputs=FINE, bins={"phi": [-6, 3]}), "-o", "few").stderr
    assert "22.7% of the mass" in said and "finer than the last bin, 3 phi" in said
    assert "lumped" not in cli("design", write_config(inputs=FINE, bins={}), "-o", "auto").stderr


def test_an_emulator_of_automatic_bins_predicts_its_own_scenarios():
    study = design(12, {"grain_mean_phi": [1, 3], "grain_sd_phi": 1}, bins={}, grid=SMALL)
    cli("run", study)
    found = ash3demu.fit(study, method="prior").predict(Path("study/design.csv"))
    assert not found["extrapolated"].any()
    ratio = found["thickness_mm"] / pd.read_csv("study/results.csv")["thickness_mm"]
    assert ratio.median() == pytest.approx(1, abs=0.1)


def test_automatic_bins_cover_a_calmer_wind_than_any_that_was_run():
    """There the fine tail lands on the map, where each run had let one size stand for it."""
    inputs = {"wind_max_ms": [20, 30], "grain_mean_phi": 2, "grain_sd_phi": 2}
    ash3demu.run(ash3demu.design(write_config(inputs=inputs, bins={}), "study", runs=8))
    model, scenarios = ash3demu.fit("study").model, ash3demu.Study("study").scenarios()
    calm = replace(scenarios, numbers={**scenarios.numbers, "wind_max_ms": np.ones(8)})
    run, needed = (simulated_classes(model.config, some) for some in (scenarios, calm))
    assert needed.fraction[needed.phi > run.phi[run.fraction > 0].max()].sum() > 0.1
    assert not any(rows.any() for rows, _ in model.outside(calm))
