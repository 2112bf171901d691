"""One case's deposit on the cells that it reaches, and sums of such patches on other cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.core.case import Case
from ash3demu.physics.arrival import ARRIVED_MM, SHARES, Growth, arrival_and_end_h, growth_marks
from ash3demu.physics.grid import Grid
from ash3demu.simulators.base import Deadline, RunFailed, require_feasible, without_undershoot
from ash3demu.simulators.builtin.simulator import solve

_VALUES_AT_ONCE = 2_000_000


class Patch(NamedTuple):
    """A case's thickness for 1 km³ of deposit."""

    grid: Grid
    thickness_mm: Floats
    aloft: float  # the share that was in the air when the run was stopped, if it was
    cut_short: bool  # whether that was before any `follow_h`
    growth: Growth | None  # with marks shaped (share, y, x), on the timed cells
    timed: Grid | None


Parts = Sequence[tuple[float, Patch]]  # each with its km³ of deposit


def simulate(cases: Sequence[tuple[Case, float]], rough: bool) -> list[Patch] | str:
    """Follow each until a cell of air has under its trace of the ash, or say why that failed."""
    try:
        return [_patch(case, trace, rough) for case, trace in cases]
    except RunFailed as failure:
        return str(failure)


def _patch(case: Case, trace: float, rough: bool) -> Patch:
    require_feasible(case)
    deposit = solve(case, Deadline.start(np.inf), trace)
    thickness_mm = deposit.thickness_mm
    if not rough:
        thickness_mm = without_undershoot(case, thickness_mm)
    growth = timed = None
    if case.timed and (history := deposit.history):
        timed = case.timed.overlap(history.grid)
        noted = history.grid.crop(history.deposit, timed).reshape(len(history.hours), -1)
        marks = growth_marks(noted, case.grid.crop(thickness_mm, timed).ravel())
        hours = case.eruption.pulse.start_h + np.r_[0, history.hours]
        growth = Growth(hours, marks.reshape(-1, *timed.shape))
    # On a flat grid, the limit of time ends a run at the last whole step before it.
    stopped = deposit._replace(simulated_h=deposit.simulated_h + case.step_h).stopped_early(case)
    return Patch(
        case.grid,
        (thickness_mm / case.densities.bulking).astype(np.float32),
        deposit.aloft_km3 if stopped else 0.0,
        stopped and case.stops_short,
        growth,
        timed,
    )


def summed(parts: Parts, cells: Grid) -> Floats:
    """The thickness in mm at these cells' centres, which may be those of another size of cell."""
    out = np.zeros(cells.shape)
    for km3, patch in parts:
        ratio = round(cells.cell_km / patch.grid.cell_km, 9)
        if ratio == 1:
            both = cells.overlap(patch.grid)
            cells.crop(out, both)[:] += km3 * patch.grid.crop(patch.thickness_mm, both)
            continue
        columns = np.arange(cells.west, cells.east + 1) * ratio - patch.grid.west
        rows = np.arange(cells.south, cells.north + 1) * ratio - patch.grid.south
        if cells.degrees:  # large cells stop short of the weather's edge, by less than one
            rows = rows.clip(0, patch.grid.shape[0] - 1)
            columns = columns.clip(0, patch.grid.shape[1] - 1)
        _add_bilinear(out, patch.thickness_mm, rows, columns, km3)
    return out


def arrival_h(parts: Sequence[Parts], cell_km: float, x: Ints, y: Ints, weights: Floats) -> Floats:
    """When places first have 0.01 mm, or NaN, for scenarios that share patches: (scenario, place).

    Each place is a weighted sum of cells, and `x`, `y` and `weights` are shaped (place, cell).
    """
    shared = {id(patch): patch for own in parts for _, patch in own}
    km3 = np.zeros((len(parts), len(shared)))
    column = {key: k for k, key in enumerate(shared)}
    for row, own in zip(km3, parts, strict=True):
        for amount, patch in own:
            row[column[id(patch)]] += amount
    found = np.empty((len(parts), len(x)))
    step = max(_VALUES_AT_ONCE // (len(shared) * len(SHARES) * x.shape[1] + 1), 1)
    for start in range(0, len(x), step):
        some = slice(start, start + step)
        mm, hours = _growth_at(list(shared.values()), x[some] * cell_km, y[some] * cell_km)
        mm *= weights[some, :, None]
        hours = hours.reshape(len(mm), mm[0].size, len(SHARES))
        for times, amounts in zip(found, km3, strict=True):
            times[some] = arrival_and_end_h((mm * amounts).reshape(hours.shape[:2]), hours)[0]
    return np.where(found >= 0, found, np.nan)


def _growth_at(patches: Sequence[Patch], x_km: Floats, y_km: Floats) -> tuple[Floats, Floats]:
    """In each patch's nearest cells: the thickness, and the hours by which it had each share."""
    mm = np.zeros((*x_km.shape, len(patches)))
    hours = np.zeros((*mm.shape, len(SHARES)))
    for k, patch in enumerate(patches):
        timed, growth = patch.timed, patch.growth
        assert timed and growth
        i, j = (np.round(km / timed.cell_km).astype(int) for km in (x_km, y_km))
        on = timed.has_cells(i, j)
        at = j[on] - timed.south, i[on] - timed.west
        mm[on, k] = patch.grid.crop(patch.thickness_mm, timed)[at]
        hours[on, k] = growth._replace(marks=growth.marks[:, at[0], at[1]]).share_hours()
    return mm, hours


def arrival_map_h(parts: Parts, cells: Grid, thickness_mm: Floats) -> Floats:
    """The same on a map, which has this thickness."""
    found = np.full(cells.shape, np.nan)
    j, i = np.nonzero(thickness_mm > ARRIVED_MM)
    x, y = (i + cells.west)[:, None], (j + cells.south)[:, None]
    found[j, i] = arrival_h([parts], cells.cell_km, x, y, np.ones(x.shape))[0]
    return found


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
