"""The error that the default time step and the automatic bins leave, on random set-ups.

Usage: defaults.py [PART...]
"""

import logging
from dataclasses import replace

import numpy as np
from common import ROOT, run_chosen

import ash3demu
from ash3demu.physics.fines import LEAST_FRACTION, weights_on_map
from ash3demu.physics.grains import size_fractions
from ash3demu.physics.grid import Grid
from ash3demu.physics.unit import MAX_SIMULATED_H, UnitRun
from ash3demu.physics.walls import clear_of_walls
from ash3demu.simulators.base import Deadline
from ash3demu.simulators.builtin import solve

SEED = 2027
FIXED = {"shape_factor": 0.44, "magma_density_kgm3": 2500.0, "deposit_density_kgm3": 1000.0}


def random_unit(rng, winds_ms, diffusivities, cells_km):
    inputs = FIXED | {
        "height_km": rng.uniform(6.5, 18),
        "duration_h": rng.choice([0.1, 1.0, 6.0]),
        "diffusivity_m2s": float(rng.choice(diffusivities)),
        "particle_density_kgm3": rng.choice([1000.0, 2300.0]),
        "suzuki_a": rng.choice([1.0, 4.0, 8.0]),
        "wind_peak_km": 10.0,
        "wind_width_km": rng.uniform(3, 10),
        "wind_max_ms": float(rng.choice(winds_ms)),
        "wind_from_deg": rng.choice([0.0, 250.0]),
    }
    grid = Grid(float(rng.choice(cells_km)), -12, 15, -15, 12)
    source = str(rng.choice(["point", "line", "suzuki"]))
    return UnitRun(inputs, {int(rng.integers(-1, 5)): 1.0}, source, rng.choice([1.0, 2.0]), grid)


def deposit(unit):
    return solve(unit, Deadline.start(np.inf))


def time_step(runs=60):
    """The converged map is extrapolated from a step four times shorter."""
    rng, errors = np.random.default_rng(SEED), []
    while len(errors) < runs:
        unit = random_unit(rng, [0, 0, 0.3, 1, 3], [100, 500, 1000, 3000, 10_000], [1, 2, 4, 10])
        if unit.dt_max_h == 1 or unit.step_h < 0.004:  # kept, or too slow to converge here
            continue
        own, short, shorter = (
            deposit(replace(unit, max_step_h=step)).thickness_mm
            for step in (1.0, None, unit.step_h / 4)
        )
        converged = shorter + (shorter - short) / 3
        errors.append([abs(one - converged).max() / converged.max() for one in (short, own)])
    for what, found in zip(("that", "Ash3d's own"), np.transpose(errors), strict=True):
        print(
            f"{runs} unit runs whose step is shortened, at {what} step: the worst cell is off "
            f"by {np.median(found):.1%} of the peak at the median, and {found.max():.1%} at most."
        )


def bins(transports=40):
    """Against every bin out to 10 phi, wherever those all end within Ash3d's time limit."""
    rng, sizes, errors, saved = np.random.default_rng(SEED), np.arange(-6, 11), [], []
    record = ash3demu.read_winds([ROOT / "configs" / "demo-winds.csv"])
    while len(errors) < 4 * transports:
        unit = random_unit(rng, [1, 3, 10, 25], [0, 100, 500, 1500, 3000], [3, 5, 10])
        if rng.random() < 0.5:
            unit = replace(unit, inputs={**unit.inputs, "wind_file": rng.choice(record)})
        each = [replace(unit, sizes={int(phi): 1.0}) for phi in sizes]
        each = [replace(one, grid=clear_of_walls(one, unit.grid)) for one in each]
        if each[-1].grid.cells > 10_000 or deposit(each[-1]).simulated_h > MAX_SIMULATED_H - 1:
            continue
        maps = np.array([one.grid.crop(deposit(one).thickness_mm, unit.grid) for one in each])
        for mean, sd in ((0, 1), (2, 2), (4, 2.5), (6, 1.5)):
            given = unit.inputs | {"grain_mean_phi": mean, "grain_sd_phi": sd}
            scenario = {name: np.array([value]) for name, value in given.items()}
            every = size_fractions(scenario, sizes)
            chosen = weights_on_map(scenario, every, sizes, unit.source, unit.grid, unit.layer_km)
            every, chosen = (w[0] * (w[0] >= LEAST_FRACTION) for w in (every, chosen))
            truth, found = (0.1 * np.tensordot(w, maps, 1) for w in (every, chosen))
            errors.append(abs(found[truth > 0.01] / truth[truth > 0.01] - 1).max(initial=0))
            saved.append(np.count_nonzero(every) - np.count_nonzero(chosen))
    print(
        f"{len(errors)} eruptions of 0.1 km3 with automatic bins: the worst cell over 0.01 mm is "
        f"off by {np.median(errors):.2%} at the median, and {max(errors):.1%} at most. They run "
        f"{np.mean(saved):.1f} sizes fewer."
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_chosen([time_step, bins])
