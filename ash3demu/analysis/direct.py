"""Scenarios' deposits straight from the built-in simulator, on a map of any size.

The study's own map is simulated as `run` would. A larger automatic map is cut into nested zones,
each twice as wide as the last. A size is followed on the config's own cells through as many zones
as that is quick for. Slow, fine ash then goes on in cells that double with each zone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.errors import Ash3demuError
from ash3demu.parallel import in_parallel
from ash3demu.physics.grid import Grid
from ash3demu.physics.scenario import Scenarios, take
from ash3demu.physics.timestep import LONGEST_STEP_H
from ash3demu.physics.unit import MAX_SIMULATED_H, UnitRun
from ash3demu.physics.walls import clear_of_walls, within_reach
from ash3demu.simulators.base import Deadline, RunFailed, require_feasible, without_undershoot
from ash3demu.simulators.builtin import solve
from ash3demu.study.config import Config
from ash3demu.study.plan import simulated_fractions, transports, unit_on

_FIRST_ZONE_CELLS = 40  # on each side of the vent
_QUICK_CELL_STEPS = 1e8  # about a twentieth of a second
_NARROW_CELLS, _FOR_NARROW = 40, 4
_TRACE = 1e-3  # of the least thickness of interest: a cell of air with less is not followed
_ROUGH_TRACE = 3e-2
_MOST_TRACE = 1e-6  # of a unit run
_SCENARIOS_AT_ONCE = 512

Sizes = dict[int, float]  # phi -> share of a unit run


class Simulated(NamedTuple):
    """One scenario's thickness in mm, shaped (y, x)."""

    scenario: int
    on_study_map: Floats
    on_grid: Floats


class _Patch(NamedTuple):
    """A unit run's deposit per km³, on the cells that it can reach."""

    grid: Grid
    thickness_mm: Floats


@dataclass
class Simulation:
    """`grid` holds the study's map, and its cells may be a whole number of times larger."""

    config: Config
    grid: Grid
    rough: bool = False  # on the grid's own cells throughout, only to see how far the ash goes
    unfinished: set[int] = field(default_factory=set)  # scenarios with ash aloft after 1000 h
    coarsened: set[int] = field(default_factory=set)  # scenarios that needed larger cells far out

    def __post_init__(self) -> None:
        self.zones = [self.grid]
        if self.config.grid.x_km is None and not self.rough:
            self.zones = _zones(self.config.map_grid, self.grid)

    def run(self, scenarios: Scenarios, least_mm: Floats, use: Callable[[Simulated], None]) -> None:
        """Hand each deposit to `use`, from several threads and in no fixed order.

        Far below a scenario's `least_mm`, its deposit is too thin.
        """

        def simulate(rows: Ints) -> None:
            for deposit in self._deposits(take(scenarios, rows), rows, least_mm[rows]):
                use(deposit)

        transport = transports(scenarios)
        order = np.argsort(transport, kind="stable")
        for start in range(0, len(order), _SCENARIOS_AT_ONCE):
            rows = order[start : start + _SCENARIOS_AT_ONCE]
            in_parallel(simulate, np.split(rows, np.flatnonzero(np.diff(transport[rows])) + 1))

    def _deposits(self, some: Scenarios, rows: Ints, least_mm: Floats) -> Iterator[Simulated]:
        """For scenarios that differ only in amount and grain sizes, and so share unit runs."""
        config, grid, trace = self.config, self.grid, _ROUGH_TRACE if self.rough else _TRACE
        by_zone = [simulated_fractions(config, some, zone) for zone in self.zones]
        volumes = np.stack(by_zone, axis=1) * some["volume_km3"][:, None, None]
        most_per_mm = (volumes / least_mm[:, None, None]).max(axis=(0, 1))
        km3_per_mm = dict(zip(config.bins.sizes.tolist(), most_per_mm.tolist(), strict=True))
        patches: dict[object, _Patch] = {}

        def patch_for(sizes: Sizes, zone: int, row: int) -> _Patch:
            if (*sizes.items(), zone) not in patches:
                unit, served = self._unit(unit_on(config, some, 0, sizes, self.zones[0]), zone)
                least_share = 1 / (unit.mm_per_cell * sum(km3_per_mm[phi] for phi in sizes))
                patch = self._simulate(unit, min(trace * least_share, _MOST_TRACE), row)
                patches.update({(*sizes.items(), k): patch for k in served})
            return patches[*sizes.items(), zone]

        for row, in_zones in zip(rows.tolist(), volumes, strict=True):
            near, whole = np.zeros(config.map_grid.shape), np.zeros(grid.shape)
            for zone in reversed(range(len(self.zones))):
                cells = self.zones[zone].covered_by(grid.cell_km).overlap(grid)
                grid.crop(whole, cells)[:] = 0  # an inner zone replaces the outer one
                for volume_km3, sizes in self._parts(in_zones[zone]):
                    patch = patch_for(sizes, zone, row)
                    _add(grid.crop(whole, cells), cells, patch, volume_km3)
                    if zone == 0:
                        _add(near, config.map_grid, patch, volume_km3)
            yield Simulated(row, near, whole)

    def _parts(self, volumes_km3: Floats) -> list[tuple[float, Sizes]]:
        """The unit runs to add up, each with its volume, from the volume of each bin."""
        pairs = zip(self.config.bins.sizes.tolist(), volumes_km3.tolist(), strict=True)
        run = {phi: volume for phi, volume in pairs if volume}
        if self.config.bins.run == "separate" or self.rough:
            return [(volume, {phi: 1.0}) for phi, volume in run.items()]
        total = sum(run.values())
        return [(total, {phi: volume / total for phi, volume in run.items()})]

    def _unit(self, unit: UnitRun, zone: int) -> tuple[UnitRun, list[int]]:
        """The unit run on the domain and cells for this zone, and all the zones that it serves."""
        if self.rough:
            return replace(unit, max_step_h=LONGEST_STEP_H), [0]
        if self.config.grid.x_km:
            return unit, [0]
        quick = [k for k, window in enumerate(self.zones) if k == 0 or _is_quick(unit, window)]
        if zone in quick:
            window, served = self.zones[quick[-1]], quick
        else:
            cell_km = 2 ** abs(zone - quick[-1]) * unit.grid.cell_km
            window, served = self.zones[zone].covered_by(cell_km), [zone]
            rippling_h = 0.25 * cell_km**2 / (3.6e-3 * unit.inputs["diffusivity_m2s"] + 1e-9)
            unit = replace(unit, max_step_h=min(rippling_h, LONGEST_STEP_H))
        return replace(unit, grid=clear_of_walls(replace(unit, grid=window), window)), served

    def _simulate(self, unit: UnitRun, trace: float, row: int) -> _Patch:
        unit = replace(unit, grid=within_reach(unit, trace))
        try:
            require_feasible(unit)
            deposit = solve(unit, Deadline.start(np.inf), trace)
            thickness_mm = deposit.thickness_mm
            if not self.rough:
                thickness_mm = without_undershoot(unit, thickness_mm)
        except RunFailed as failure:
            raise Ash3demuError(f"Scenario {row} could not be simulated: {failure}.") from None
        if deposit.simulated_h + unit.step_h > MAX_SIMULATED_H:
            self.unfinished.add(row)
        if unit.grid.cell_km > self.config.grid.cell_km:
            self.coarsened.add(row)
        return _Patch(unit.grid, thickness_mm.astype(np.float32))


def _zones(study_map: Grid, grid: Grid) -> list[Grid]:
    """On the config's cells, from the innermost, which holds the study's map, out to the grid."""
    whole, radius = grid.covered_by(study_map.cell_km), _FIRST_ZONE_CELLS
    zones: list[Grid] = []
    while not zones or zones[-1] != whole:
        square = Grid(study_map.cell_km, 0, 0, 0, 0).widened(radius)
        zones.append(square.joined(study_map).overlap(whole))
        radius *= 2
    return zones


def _is_quick(unit: UnitRun, window: Grid) -> bool:
    """Whether a run over this window takes few cell updates, by the size of the slowest cloud."""
    top = int(np.flatnonzero(unit.source_fractions)[-1]) + 1
    seconds = 1000 * unit.layer_km / unit.fall_ms(max(unit.sizes))[:top]
    east, north = (wind[:top] * seconds / 1000 / window.cell_km for wind in unit.wind_ms)
    drift = float(np.hypot(east, north).sum()) + 1e-9
    veer = float(abs(east * north.sum() - north * east.sum()).sum()) / drift
    on_window = min(1.0, max(-window.west, window.east, -window.south, window.north) / drift)
    time_s = float(seconds.sum()) * on_window
    spread = np.sqrt(2 * unit.inputs["diffusivity_m2s"] * time_s) / 1000 / window.cell_km
    width = veer * on_window + 10 * spread
    cells = min((drift * on_window + width) * (width + 4), window.cells) * unit.layers
    cell_steps = cells * len(unit.sizes) * 2 * time_s / 3600 / unit.step_h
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
