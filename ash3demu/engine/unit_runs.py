"""One case on a grid simulator, cut down to a map and some sites. Runs on any worker."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.core.case import Case
from ash3demu.physics.arrival import Growth, growth_marks
from ash3demu.physics.grid import Corners, Grid
from ash3demu.simulators.base import Deadline, Deposit, Simulator


class UnitRun(NamedTuple):
    """The checked deposit of 1 km³."""

    deposit: Deposit  # with its thickness on the map alone, and no history
    at_sites_mm: Floats
    growth_at_sites: Growth | None  # if the case is timed
    growth_on_map: Growth | None
    aloft: float | None  # the fraction that was in the air, if the run was stopped early
    cut_short: bool  # whether that was before any `follow_h`


def run_unit(
    simulator: Simulator, case: Case, deadline: Deadline, maps: Grid, sites: Corners
) -> UnitRun:
    """Raises RunFailed if the simulator gives no result that passes its checks."""
    deposit = simulator.simulate(case, deadline)
    aloft = deposit.aloft_km3 if deposit.stopped_early(case) else None
    cut_short = bool(aloft and case.stops_short)
    if case.own:  # all that is neither on the map nor off it, for whatever reason
        aloft, cut_short = max(round(1 - deposit.landed_km3 - deposit.outflow_km3, 9), 0), False
    map_mm = case.grid.crop(deposit.thickness_mm, maps)
    x, y, weights = sites
    at_sites_mm = (map_mm[y - maps.south, x - maps.west] * weights).sum(axis=1)
    at_sites = on_map = None
    if history := deposit.history:
        hours = case.eruption.pulse.start_h + np.r_[0, history.hours]
        noted = maps.overlap(history.grid)  # both hold the vent
        so_far, final_mm = history.grid.crop(history.deposit, noted), maps.crop(map_mm, noted)
        found = growth_marks(so_far.reshape(len(so_far), -1), final_mm.ravel())
        marks = np.zeros((len(found), *maps.shape), np.uint8)
        maps.crop(marks, noted)[:] = found.reshape(-1, *noted.shape)
        on_map = Growth(hours, marks.reshape(len(found), -1))

        rows, columns = y - noted.south, x - noted.west
        weights = weights * _within(rows, noted.shape[0]) * _within(columns, noted.shape[1])
        corners = so_far[:, rows % noted.shape[0], columns % noted.shape[1]]
        at_sites = Growth(hours, growth_marks((corners * weights).sum(axis=-1), at_sites_mm))
    kept = deposit._replace(thickness_mm=map_mm, history=None)
    return UnitRun(kept, at_sites_mm, at_sites, on_map, aloft, cut_short)


def _within(index: Ints, size: int) -> Floats:
    return ((index >= 0) & (index < size)).astype(float)
