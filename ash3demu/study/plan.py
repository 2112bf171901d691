"""Which unit runs a batch of scenarios needs, and with what weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ash3demu.arrays import Floats, Ints
from ash3demu.physics.fines import LEAST_FRACTION, weights_on_map
from ash3demu.physics.grains import size_fractions
from ash3demu.physics.grid import Grid
from ash3demu.physics.scenario import SOURCE, WEIGHT_INPUTS, Scenarios, take
from ash3demu.physics.unit import UnitRun
from ash3demu.physics.walls import clear_of_walls
from ash3demu.study.config import Config


class Plan(NamedTuple):
    """A scenario's thickness is its volume times the weighted sum of its parts' unit runs."""

    unit_run: Ints  # the first scenario that needs each unit run
    unit_phi: Ints | None  # None where all sizes go in one run
    part_run: Ints
    part_unit: Ints
    part_weight: Floats


def one_unit_each(runs: int) -> Plan:
    every = np.arange(runs)
    return Plan(every, None, every, every, np.ones(runs))


def simulated_fractions(config: Config, scenarios: Scenarios, grid: Grid | None = None) -> Floats:
    """Each bin's weight in the deposit on a grid, by default the study's, or 0 if it is not run.

    With stated bins the weights are the shares of the mass. With automatic ones they leave out
    fine ash that misses the grid.
    """
    sizes = config.bins.sizes
    fractions = size_fractions(scenarios, sizes)
    if config.bins.phi is None:
        column = config.source, grid or config.map_grid, config.grid.layer_km
        fractions = weights_on_map(scenarios, fractions, sizes, *column)
    return np.asarray(fractions * (fractions >= LEAST_FRACTION))


def transports(scenarios: Scenarios) -> Ints:
    """A number for each scenario, shared by those that differ only in volume or grain sizes."""
    names = [name for name in scenarios if name not in WEIGHT_INPUTS]
    return pd.DataFrame(scenarios, columns=names).groupby(names, sort=False).ngroup().to_numpy()


def plan_units(config: Config, scenarios: Scenarios) -> Plan:
    """Scenarios with one transport share their unit runs."""
    sizes, fractions = config.bins.sizes, simulated_fractions(config, scenarios)
    if config.bins.run == "together":
        return one_unit_each(len(fractions))._replace(part_weight=fractions.sum(axis=1))
    _, first, same = np.unique(transports(scenarios), return_index=True, return_inverse=True)
    run, size = np.nonzero(fractions)
    units, part_unit = np.unique(first[same][run] * len(sizes) + size, return_inverse=True)
    unit_run, unit_size = np.divmod(units, len(sizes))
    return Plan(unit_run, sizes[unit_size], run, part_unit, fractions[run, size])


def unit_run(config: Config, scenarios: Scenarios, run: int, phi: int | None) -> UnitRun:
    """On the stated extent or, with none, on a domain whose walls the map does not feel."""
    if phi is None:
        fractions = simulated_fractions(config, take(scenarios, slice(run, run + 1)))[0]
        kept = fractions > 0
        shares = fractions[kept] / fractions[kept].sum()
        sizes = dict(zip(config.bins.sizes[kept].tolist(), shares.tolist(), strict=True))
    else:
        sizes = {phi: 1.0}
    unit = unit_on(config, scenarios, run, sizes, config.map_grid)
    return unit if config.grid.x_km else replace(unit, grid=clear_of_walls(unit, config.map_grid))


def unit_on(
    config: Config, scenarios: Scenarios, run: int, sizes: dict[int, float], grid: Grid
) -> UnitRun:
    """One scenario's wind and column, for these sizes on this grid."""
    inputs = {name: v.item(run) for name, v in scenarios.items() if name not in WEIGHT_INPUTS}
    source = inputs.pop(SOURCE, config.source)
    return UnitRun(inputs, sizes, source, config.grid.layer_km, grid, config.grid.max_step_h)
