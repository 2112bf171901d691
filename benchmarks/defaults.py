"""The error that the default time step and the automatic bins leave, on random set-ups.

Usage: defaults.py [PART...]
"""

import logging
from dataclasses import replace

import numpy as np
from common import ROOT, run_chosen

import ash3demu
from ash3demu.core.case import Case, Densities, Domain
from ash3demu.core.eruption import Eruption, Grain, Pulse
from ash3demu.core.weather import GaussianWind
from ash3demu.physics.fines import LEAST_FRACTION, weights_on_map
from ash3demu.physics.grains import bin_fractions
from ash3demu.physics.grid import Grid
from ash3demu.physics.timestep import MAX_SIMULATED_H
from ash3demu.simulators.base import Deadline
from ash3demu.simulators.builtin.solver import solve

SEED = 2027


def random_case(rng, winds_ms, diffusivities, cells_km):
    def one_of(*values):
        return rng.choice(values).item()

    height_km, duration_h = rng.uniform(6.5, 18), one_of(0.1, 1.0, 6.0)
    diffusivity, density = float(one_of(*diffusivities)), one_of(1000.0, 2300.0)
    suzuki_a = one_of(1.0, 4.0, 8.0)
    wind = GaussianWind(10.0, rng.uniform(3, 10), float(one_of(*winds_ms)), one_of(0.0, 250.0))
    grid = Grid(float(one_of(*cells_km)), -12, 15, -15, 12)
    source, grain = one_of("point", "line", "suzuki"), Grain(rng.integers(-1, 5), density, 0.44)
    eruption = Eruption(0.0, Pulse(duration_h, height_km), source, suzuki_a, {grain: 1.0})
    return Case(eruption, wind, Domain(grid, one_of(1.0, 2.0)), diffusivity, Densities(2500, 1000))


def of_size(case, phi):
    grain = next(iter(case.eruption.grains))._replace(phi=phi)
    sized = replace(case, eruption=case.eruption._replace(grains={grain: 1.0}))
    return sized.on(sized.clear_of_walls(case.grid))


def deposit(case):
    return solve(case, Deadline.start(np.inf))


def time_step(runs=60):
    """The converged map is extrapolated from a step four times shorter."""
    rng, errors = np.random.default_rng(SEED), []
    while len(errors) < runs:
        case = random_case(rng, [0, 0, 0.3, 1, 3], [100, 500, 1000, 3000, 10_000], [1, 2, 4, 10])
        if case.dt_max_h == 1 or case.step_h < 0.004:  # kept, or too slow to converge here
            continue
        own, short, shorter = (
            deposit(replace(case, max_step_h=step)).thickness_mm
            for step in (1.0, None, case.step_h / 4)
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
        case = random_case(rng, [1, 3, 10, 25], [0, 100, 500, 1500, 3000], [3, 5, 10])
        if rng.random() < 0.5:
            case = replace(case, weather=rng.choice(record))
        each = [of_size(case, phi) for phi in sizes]
        fall_ms = np.array([one.fastest_ms for one in each])[:, None]
        if each[-1].grid.cells > 10_000 or deposit(each[-1]).simulated_h > MAX_SIMULATED_H - 1:
            continue
        maps = np.array([one.grid.crop(deposit(one).thickness_mm, case.grid) for one in each])
        for mean, sd in ((0, 1), (2, 2), (4, 2.5), (6, 1.5)):
            every = bin_fractions(np.array([mean]), np.array([sd]), sizes)
            chosen = weights_on_map(case.column.take(np.newaxis), fall_ms, every, case.grid)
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
