"""Runs the built-in simulator over a map of any size.

The study's own map is simulated as `run` would. A larger automatic map is cut into nested zones,
each twice as wide as the last. A size is followed on the config's own cells through as many zones
as that is quick for. Slow, fine ash then goes on in cells that double with each zone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.core.case import Case
from ash3demu.core.eruption import Grain
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import Ash3demuError
from ash3demu.parallel import in_parallel
from ash3demu.physics.grid import Grid
from ash3demu.physics.timestep import LONGEST_STEP_H, MAX_SIMULATED_H
from ash3demu.simulators.base import Deadline, RunFailed, require_feasible, without_undershoot
from ash3demu.simulators.builtin.solver import solve
from ash3demu.study.setup.config import Config
from ash3demu.study.setup.planning import case_of, simulated_classes

_FIRST_ZONE_CELLS = 40  # on each side of the vent
_QUICK_CELL_STEPS = 1e8  # about a twentieth of a second
_NARROW_CELLS, _FOR_NARROW = 40, 4
_TRACE = 1e-3  # of the least thickness of interest: a cell of air with less is not followed
_ROUGH_TRACE = 3e-2
_MOST_TRACE = 1e-6  # of a case's ash
_SCENARIOS_AT_ONCE = 512

Grains = dict[Grain, float]  # each class's weight


class ScenarioMaps(NamedTuple):
    """One scenario's thickness in mm, shaped (y, x)."""

    scenario: int
    on_study_map: Floats
    on_grid: Floats


class _Patch(NamedTuple):
    """A case's thickness for 1 km³ of deposit, on the cells that it can reach."""

    grid: Grid
    thickness_mm: Floats


@dataclass
class NestedRuns:
    """Simulates scenarios on a grid that holds the study's map, and may have larger cells."""

    config: Config
    grid: Grid
    rough: bool = False  # on the grid's own cells throughout, only to see how far the ash goes
    unfinished: set[int] = field(default_factory=set)  # scenarios with ash aloft after 1000 h
    coarsened: set[int] = field(default_factory=set)  # scenarios that needed larger cells far out

    def __post_init__(self) -> None:
        self.zones = [self.grid]
        if self.config.grid.x_km is None and not self.rough:
            self.zones = _zones(self.config.map_grid, self.grid)

    def run(
        self, scenarios: Scenarios, least_mm: Floats, use: Callable[[ScenarioMaps], None]
    ) -> None:
        """Hand each deposit to `use`, from several threads and in no fixed order.

        Far below a scenario's `least_mm`, its deposit is too thin.
        """

        def simulate(rows: Ints) -> None:
            for deposit in self._deposits(scenarios.take(rows), rows, least_mm[rows]):
                use(deposit)

        transport = scenarios.transports()
        order = np.argsort(transport, kind="stable")
        for start in range(0, len(order), _SCENARIOS_AT_ONCE):
            rows = order[start : start + _SCENARIOS_AT_ONCE]
            in_parallel(simulate, np.split(rows, np.flatnonzero(np.diff(transport[rows])) + 1))

    def _deposits(self, some: Scenarios, rows: Ints, least_mm: Floats) -> Iterator[ScenarioMaps]:
        """For scenarios with one wind and column, which share their cases."""
        config, grid, trace = self.config, self.grid, _ROUGH_TRACE if self.rough else _TRACE
        by_zone = [simulated_classes(config, some, zone) for zone in self.zones]
        # A scenario's thickness if all of it fell in one cell, and its least share of interest.
        whole_mm = some["volume_km3"] * some.mm_per_cell(self.zones[0].cell_km)
        least_share = float((least_mm / whole_mm).min())
        most: dict[Grain, float] = {}
        weights = [[classes.in_scenario(i) for classes in by_zone] for i in range(len(some))]
        for grain, weight in (pair for each in weights for zone in each for pair in zone.items()):
            most[grain] = max(most.get(grain, 0.0), weight)
        patches: dict[object, _Patch] = {}

        def patch_for(grains: Grains, zone: int, row: int) -> _Patch:
            if (*grains.items(), zone) not in patches:
                case, served = self._case(case_of(config, some, 0, grains).on(self.zones[0]), zone)
                wider = (case.grid.cell_km / self.zones[0].cell_km) ** 2
                least = trace * least_share * wider / sum(most[grain] for grain in grains)
                patch = self._simulate(case, min(least, _MOST_TRACE), row)
                patches.update({(*grains.items(), k): patch for k in served})
            return patches[*grains.items(), zone]

        for i, row in enumerate(rows.tolist()):
            near, whole = np.zeros(config.map_grid.shape), np.zeros(grid.shape)
            bulk_km3 = some["volume_km3"][i] * some.bulking[i]
            for zone in reversed(range(len(self.zones))):
                cells = self.zones[zone].covered_by(grid.cell_km).overlap(grid)
                grid.crop(whole, cells)[:] = 0  # an inner zone replaces the outer one
                for weight, grains in self._parts(weights[i][zone]):
                    patch = patch_for(grains, zone, row)
                    _add(grid.crop(whole, cells), cells, patch, weight * bulk_km3)
                    if zone == 0:
                        _add(near, config.map_grid, patch, weight * bulk_km3)
            yield ScenarioMaps(row, near, whole)

    def _parts(self, weights: Grains) -> list[tuple[float, Grains]]:
        """The cases to add up, each as its weight and its grains, from each class's weight."""
        if self.config.bins.run == "separate" or self.rough:
            return [(weight, {grain: 1.0}) for grain, weight in weights.items()]
        return [(sum(weights.values()), weights)]

    def _case(self, case: Case, zone: int) -> tuple[Case, list[int]]:
        """The case on the domain and cells for this zone, and all the zones that it serves."""
        if self.rough:
            return replace(case, max_step_h=LONGEST_STEP_H), [0]
        if self.config.grid.x_km:
            return case, [0]
        quick = [k for k, window in enumerate(self.zones) if k == 0 or _is_quick(case, window)]
        if zone in quick:
            window, served = self.zones[quick[-1]], quick
        else:
            cell_km = 2 ** abs(zone - quick[-1]) * case.grid.cell_km
            window, served = self.zones[zone].covered_by(cell_km), [zone]
            smooth_h = 0.25 * cell_km**2 / (3.6e-3 * case.diffusivity_m2s + 1e-9)
            case = replace(case, max_step_h=min(smooth_h, LONGEST_STEP_H))
        return case.on(case.clear_of_walls(window)), served

    def _simulate(self, case: Case, trace: float, row: int) -> _Patch:
        case = case.on(case.within_reach(trace))
        try:
            require_feasible(case)
            deposit = solve(case, Deadline.start(np.inf), trace)
            thickness_mm = deposit.thickness_mm
            if not self.rough:
                thickness_mm = without_undershoot(case, thickness_mm)
        except RunFailed as failure:
            raise Ash3demuError(f"Scenario {row} could not be simulated: {failure}.") from None
        if deposit.simulated_h + case.step_h > MAX_SIMULATED_H:
            self.unfinished.add(row)
        if case.grid.cell_km > self.config.grid.cell_km:
            self.coarsened.add(row)
        bulking = case.densities.magma_kgm3 / case.densities.deposit_kgm3
        return _Patch(case.grid, (thickness_mm / bulking).astype(np.float32))


def _zones(study_map: Grid, grid: Grid) -> list[Grid]:
    """On the config's cells, from the innermost, which holds the study's map, out to the grid."""
    whole, radius = grid.covered_by(study_map.cell_km), _FIRST_ZONE_CELLS
    zones: list[Grid] = []
    while not zones or zones[-1] != whole:
        square = Grid(study_map.cell_km, 0, 0, 0, 0).widened(radius)
        zones.append(square.joined(study_map).overlap(whole))
        radius *= 2
    return zones


def _is_quick(case: Case, window: Grid) -> bool:
    """Whether a run over this window takes few cell updates, by the size of the slowest cloud."""
    column, top = case.column, int(case.column.top) + 1
    seconds = 1000 * column.layer_km / case.slowest_ms[:top]
    east, north = (
        wind[:top] * seconds / 1000 / window.cell_km for wind in (column.u_ms, column.v_ms)
    )
    drift = float(np.hypot(east, north).sum()) + 1e-9
    veer = float(abs(east * north.sum() - north * east.sum()).sum()) / drift
    on_window = min(1.0, max(-window.west, window.east, -window.south, window.north) / drift)
    time_s = float(seconds.sum()) * on_window
    spread = np.sqrt(2 * case.diffusivity_m2s * time_s) / 1000 / window.cell_km
    width = veer * on_window + 10 * spread
    cells = min((drift * on_window + width) * (width + 4), window.cells) * column.layers
    cell_steps = cells * len(case.eruption.grains) * 2 * time_s / 3600 / case.step_h
    # Larger cells would widen a narrow plume, so it is worth more time.
    return bool(cell_steps < _QUICK_CELL_STEPS * (_FOR_NARROW if width < _NARROW_CELLS else 1))


def _add(out: Floats, cells: Grid, patch: _Patch, weight: float) -> None:
    """Add a patch to a map of these cells, interpolated to their centres."""
    ratio = cells.cell_km / patch.grid.cell_km
    columns = np.arange(cells.west, cells.east + 1) * ratio - patch.grid.west
    rows = np.arange(cells.south, cells.north + 1) * ratio - patch.grid.south
    _add_bilinear(out, patch.thickness_mm, rows, columns, weight)


@compiled
def _add_bilinear(out: Floats, field: Floats, rows: Floats, columns: Floats, weight: float) -> None:
    last_row, last_column = field.shape[0] - 1, field.shape[1] - 1
    first, end = np.searchsorted(columns, 0.0), np.searchsorted(columns, last_column, side="right")
    for j in range(len(rows)):
        if 0 <= rows[j] <= last_row:
            south, north, y = int(rows[j]), min(int(rows[j]) + 1, last_row), rows[j] % 1
            for i in range(first, end):
                west = int(columns[i])
                east, x = min(west + 1, last_column), columns[i] - west
                lower = (1 - x) * field[south, west] + x * field[south, east]
                upper = (1 - x) * field[north, west] + x * field[north, east]
                out[j, i] += weight * ((1 - y) * lower + y * upper)
