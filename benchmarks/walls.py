"""How much the side walls of an automatically sized domain change the stored map.

Each unit run is repeated with every margin half as wide again, and 10 cells more. Both take the
same number of steps, so that the 0.1% rule, which ends a run sooner in a smaller domain, plays no
part.
"""

import sys

import numpy as np

import ash3demu
from ash3demu.config.drawing import latin_hypercube
from ash3demu.config.planning import cases_to_run
from ash3demu.core.eruption import Grain
from ash3demu.physics.grid import Grid
from ash3demu.simulators.base import Deadline
from ash3demu.simulators.builtin.layout import Layout
from ash3demu.simulators.builtin.region import MASS
from ash3demu.simulators.builtin.solver import solve
from ash3demu.simulators.builtin.sweeps import advance

EMPTY = 1e-9  # of the ash: a map with less in its fullest cell is judged against this


def after(case, steps, window):
    layout, step = Layout(case, case.grid), 0
    air, deposit = layout.empty_air(1e-20), layout.empty_ground()
    for scheme, last in layout.stages(*case.eruption.grains):
        step, _ = advance(scheme, air, deposit, step, min(last, steps), -1e30)
    return case.grid.crop(layout.to_map(deposit), window) / MASS


def wall_error(unit, window):
    ends = (np.array([g.west, g.east, g.south, g.north]) for g in (unit.grid, window))
    wide = Grid(window.cell_km, *((3 * next(ends) - next(ends)) // 2).tolist()).widened(10)
    steps = round(solve(unit, Deadline.start(np.inf)).simulated_h / unit.step_h)
    near, far = after(unit, steps, window), after(unit.on(wide), steps, window)
    return abs(near - far).max() / max(far.max(), EMPTY)


def main(runs=110):
    config = ash3demu.load_config("setting-two")
    scenarios = latin_hypercube(config, runs, seed=7)
    scenarios["wind_from_deg"][::3] = np.random.default_rng(7).uniform(0, 360, runs)[::3]
    sizes = np.resize(config.bins.sizes, runs)
    units = (
        cases_to_run(config, scenarios, run, 0, [Grain(phi, 1000, 0.44)]).cases[0]
        for run, phi in enumerate(sizes)
    )
    errors = np.array([wall_error(unit, config.map_grid) for unit in units])
    print(
        f"Walls, {runs} Setting Two unit runs, a third with winds from any direction: the largest "
        f"change is {errors.max():.2%} of the map's peak, and {(errors > 0.01).sum()} are over 1%."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
