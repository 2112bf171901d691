"""How far beyond its map a case is simulated, when the config states no extent."""

from weakref import WeakKeyDictionary

import numpy as np

from ash3demu.core.case import Case
from ash3demu.core.cutting import cut_for
from ash3demu.core.gridded import WeatherCut
from ash3demu.physics.grid import Grid
from ash3demu.physics.returns import returning_reach_km

_WATCHED_H = 48.0  # after the eruption
_LEAST_MARGIN = 0.2  # of the map's longer side, for winds that differ from those over the vent
_STENCIL_CELLS = 4
_MOST_MARGIN = 400  # cells
_NEAR: WeakKeyDictionary[WeatherCut, bool] = WeakKeyDictionary()


def clear_of_walls(case: Case, window: Grid, limit: Grid) -> Grid:
    """A domain so much wider than the window that its edges do not change the deposit there.

    In degrees it is the same for all classes of grains, so that they can share their weather.
    """
    if not window.degrees:
        return case.clear_of_walls(window)
    vent_cell = window.spanning(0, 0, 0, 0)
    hours = min(case.eruption.pulse.duration_h + _WATCHED_H, case.until_h)
    cut = cut_for(case.weather, vent_cell, case.eruption.ground_km, case.faces_km, hours)
    least = window.widened(int(_LEAST_MARGIN * max(window.shape)) + _STENCIL_CELLS)
    return least.joined(_visited(case, cut, window)).overlap(limit)


def walls_are_near(case: Case, window: Grid) -> bool:
    """Whether ash that would land in the window meets the edges of the case's domain first."""
    if not case.cut:
        return not case.grid.contains(case.clear_of_walls(window))
    if case.cut not in _NEAR:  # the same for all classes that share the cut
        _NEAR[case.cut] = not case.grid.contains(_visited(case, case.cut, window))
    return _NEAR[case.cut]


def _visited(case: Case, cut: WeatherCut, window: Grid) -> Grid:
    """The cells that ash of any size passes through, on its way to land in the window."""
    vent = window.degrees
    assert vent
    node = ..., abs(cut.lat - vent.lat).argmin(), abs(cut.lon - vent.lon).argmin()
    east_km = window.east_km(vent.lat)
    cell_km = np.array([east_km, east_km, window.cell_km, window.cell_km])
    edges = np.array([window.west, window.east, window.south, window.north])
    reach_km = returning_reach_km(
        hours=cut.hours,
        height_km=cut.height_km[node].mean(axis=0),
        u_ms=cut.u_ms[node],
        v_ms=cut.v_ms[node],
        rise_km=case.eruption.rise_km,
        duration_h=case.eruption.pulse.duration_h,
        diffusivity_m2s=case.diffusivity_m2s,
        window_km=(edges + np.array([-1, 1, -1, 1])) * cell_km,
    )
    cells = np.clip(np.round(reach_km / cell_km), edges - _MOST_MARGIN, edges + _MOST_MARGIN)
    return window.spanning(*cells.astype(int).tolist()).joined(window)
