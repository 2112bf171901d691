"""The steady solution for every size of a few scenarios."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.config import Config
from ash3demu.core.grains import GrainClasses
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.physics.steady.batch import (
    BROAD,
    clear_cells,
    describe_cells,
    edge_cells,
    rough_landings,
    steady_fields,
)
from ash3demu.emulators.physics.steady.cells import FLOOR
from ash3demu.emulators.physics.steady.series import RIM
from ash3demu.emulators.physics.steady.steps import unit_steps
from ash3demu.physics.grid import Grid

LIVE = 3 * FLOOR  # a smaller envelope is the series' own error, and gets no correction
_NEAR_CELLS = 3.0
_NARROW = 0.5  # the variance from diffusion, in cells²
_NEARLY_ALL, _MUCH = 0.95, 0.25  # of the ash
_VALUES_AT_ONCE = 150_000


class Probes(NamedTuple):
    """Places at which the deposit is wanted: each a weighted sum of cells."""

    window: Grid  # holds them all, and their neighbours
    cells: Ints  # (place, corner): flat indices into the window
    mix: Floats
    km: Floats  # (place, 2)

    @classmethod
    def of_cells(cls, grid: Grid) -> "Probes":
        """Every cell of a map."""
        window = grid.widened(RIM)
        cells = window.crop(np.arange(window.cells).reshape(window.shape), grid)
        return cls(
            window, cells.reshape(-1, 1).astype(int), np.ones((grid.cells, 1)), grid.centres_km
        )

    @classmethod
    def of_points(cls, grid: Grid, points_km: Floats) -> "Probes":
        """Points in km from the vent, each interpolated between the four cells around it."""
        x, y, mix = grid.corners(points_km)
        used = mix.any(axis=0)
        x, y = (np.where(mix > 0, v, v[np.arange(len(v)), mix.argmax(1), None]) for v in (x, y))
        window = grid.spanning(*map(int, (x.min(), x.max(), y.min(), y.max()))).widened(RIM)
        cells = window.flat_index(x, y)
        return cls(window, cells[:, used], mix[:, used], points_km)

    def nearness(self, others_km: Floats, reach_cells: float = _NEAR_CELLS) -> Floats:
        """How near each place is to any of the other points: 1 there, fading over a few cells."""
        cells = KDTree(others_km).query(self.km)[0] / self.window.cell_km
        return np.asarray(np.exp(-0.5 * (cells / reach_cells) ** 2))

    def scenarios_at_once(self, sizes: int) -> int:
        """How many scenarios with so many sizes to survey together, to bound memory."""
        return max(1, _VALUES_AT_ONCE // (sizes * max(self.window.cells, self.cells.size, 100)))


def _flat(indices: Ints) -> Ints:
    """One array type, so that numba compiles once."""
    return np.ascontiguousarray(indices, np.int64)


class Survey:
    """The steady solution of some scenarios, with a unit run for each of their classes.

    Values are shares of the ash, shaped (unit run, cell of the window).
    """

    def __init__(self, config: Config, scenarios: Scenarios, classes: GrainClasses, window: Grid):
        self.scenario, self.bin = np.nonzero(classes.fraction)
        self.classes, self.fraction = classes, classes.fraction[self.scenario, self.bin]
        grid, column = config.grid, scenarios.column(config.grid.layer_km).take(self.scenario)
        pace_ms = fall_ms = column.fall_ms(*classes.grains(self.scenario, self.bin).T)
        if config.bins.run == "together":  # the fastest class sets the step of all
            first = np.flatnonzero(np.diff(self.scenario, prepend=-1))
            pace_ms = np.maximum.reduceat(fall_ms, first)[self.scenario]
        duration_h = scenarios["duration_h"][self.scenario]
        steps = unit_steps(column, fall_ms, pace_ms, duration_h, grid.cell_km, grid.max_step_h)
        self._setting = steps, config.map_grid, window
        self._walled = grid.x_km is not None
        self._fields = steady_fields(*self._setting, self._walled)
        prior, self.envelope = (field.reshape(len(field), -1) for field in self._fields)
        self.prior: Floats = np.maximum(prior, 0)

    def describe(self, units: Ints, cells: Ints) -> Floats:
        """The numbers that the correction is a function of, with a row for each pair."""
        return describe_cells(*self._setting, *self._fields, _flat(units), _flat(cells))

    def clearance(self, cells: Ints) -> Floats:
        """How much of the prior in these cells cannot be a ripple, shaped (unit run, cell)."""
        return clear_cells(*self._setting, self._walled, self._fields[0], _flat(cells))

    def edges(self, units: Ints, cells: Ints) -> tuple[Floats, Floats]:
        """The edge solution and its typical error, for each pair. `units` must be in order."""
        return edge_cells(*self._setting, self._walled, _flat(units), _flat(cells))

    @cached_property
    def _landings(self) -> tuple[Floats, Floats]:
        return rough_landings(*self._setting[:2])

    @property
    def by_sheet(self) -> Bools:
        """The unit runs whose edges come from the falling sheet."""
        return self._landings[1] <= BROAD

    def narrow_and_on_map(self) -> Bools:
        """The scenarios whose ash nearly all lands on the map, and much of it in a narrow plume."""
        outside, variance = self._landings
        shares = self.summed(np.column_stack([1 - outside, variance < _NARROW]))
        return np.asarray((shares[:, 0] > _NEARLY_ALL) & (shares[:, 1] > _MUCH))

    def summed(self, values: Floats) -> Floats:
        """Add up the unit runs' values in each scenario, weighted by their mass."""
        first = np.flatnonzero(np.diff(self.scenario, prepend=-1))
        return np.add.reduceat(self.fraction[:, None] * values, first)
