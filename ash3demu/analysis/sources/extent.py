"""How far an automatic map must reach, and the grids that cover it."""

from functools import reduce

import numpy as np

from ash3demu.analysis.sources.nested import NestedRuns, ScenarioMaps
from ash3demu.arrays import Bools, Floats
from ash3demu.config.config import Config
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.grid import Grid

FARTHEST_KM = 5000.0  # from the vent; a flat Earth and a steady wind mean nothing further out
_TRIALS = 16  # of the largest eruptions, and as many others
_TRIAL_CELLS, _FULL_CELLS = 5000, 250_000
_DILUTION = 2.0  # a trial's large cells thin a narrow plume
_SPARE = 1.2  # for the scenarios that were not tried


def farthest(config: Config) -> Grid:
    """The largest automatic map."""
    vent = config.vent_cell
    rows = int(FARTHEST_KM / vent.cell_km)
    columns = int(FARTHEST_KM / vent.east_km(vent.degrees.lat)) if vent.degrees else rows
    grid = vent.spanning(-columns, columns, -rows, rows)
    return grid.overlap(config.farthest_grid).joined(config.map_grid)


def reached_by_trials(config: Config, scenarios: Scenarios, least_mm: Floats) -> Grid:
    """Where a few trial scenarios leave over their `least_mm`, closing in from very large cells."""
    largest = np.argsort(-scenarios["volume_km3"] / least_mm)[:_TRIALS]
    rows = np.union1d(largest, np.arange(min(_TRIALS, len(least_mm))))
    extent = limit = farthest(config)
    while True:
        grid = within_cells(extent, _TRIAL_CELLS)
        runs = NestedRuns(config, grid, rough=True)
        reaches = _reaches(runs, scenarios.take(rows), least_mm[rows])
        found = extent.overlap(_holding(reaches, config.map_grid))
        if found.cells > extent.cells / 3 or grid.cell_km == extent.cell_km:
            break
        extent = found
    if len(scenarios) <= 2 * _TRIALS:
        return found
    # Large cells can halve a narrow plume's length, and a map that proves too small is simulated
    # again from the start. So the trials that went furthest each way are run in full.
    sides = np.array([(-one.west, one.east, -one.south, one.north) for one in reaches])
    rows = np.unique(rows[sides.argmax(axis=0)])
    runs = NestedRuns(config, within_cells(_scaled(found, 2.5).overlap(limit), _FULL_CELLS))
    reaches = _reaches(runs, scenarios.take(rows), least_mm[rows])
    return _holding([_scaled(one, _SPARE) for one in reaches], config.map_grid).overlap(limit)


def _reaches(runs: NestedRuns, trials: Scenarios, least_mm: Floats) -> list[Grid]:
    """The part of the runs' grid in which each trial leaves over its `least_mm`."""
    counted_mm, found = least_mm / (_DILUTION if runs.rough else 1), {}

    def note(deposit: ScenarioMaps) -> None:
        reached = deposit.on_grid > counted_mm[deposit.scenario]
        found[deposit.scenario] = around(reached, runs.grid, 2)

    runs.run(trials, least_mm, note)
    return [found[trial] for trial in range(len(trials))]


def _holding(reaches: list[Grid], study_map: Grid) -> Grid:
    return reduce(Grid.joined, (one.covered_by(study_map.cell_km) for one in reaches), study_map)


def _scaled(extent: Grid, factor: float) -> Grid:
    """With each side so many times as far from the vent."""
    sides = extent.west, extent.east, extent.south, extent.north
    return extent.spanning(*(int(side * factor) for side in sides))


def within_cells(extent: Grid, most: int) -> Grid:
    """A grid over the extent with at most so many cells, each a whole number of the extent's."""
    if extent.cells <= most:
        return extent
    factor = max(int(np.sqrt(extent.cells / most)), 1)
    while (grid := extent.covered_by(factor * extent.cell_km)).cells > most:
        factor += 1
    return grid


def around(marked: Bools, grid: Grid, margin: int) -> Grid:
    """The smallest grid that holds the vent and the marked cells, with a margin of so many more."""
    y, x = (np.flatnonzero(marked.any(axis)) for axis in (1, 0))
    x, y = np.r_[0, x + grid.west], np.r_[0, y + grid.south]
    return grid.spanning(*map(int, (x.min(), x.max(), y.min(), y.max()))).widened(margin)
