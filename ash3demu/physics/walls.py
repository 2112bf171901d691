"""How far away the side walls must be, for the deposit inside a window not to feel them.

Ash3d's walls reflect diffusing ash, and lose for good what blows through them. Either way, a wall
matters only through ash that reaches it and then comes back to the window. For a displacement X,
Chernoff's bound P(X > d) <= E[exp(k X)] exp(-k d) limits both legs of that trip.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.physics.descent import DIVERGES, hops, log_legs
from ash3demu.physics.grid import Grid
from ash3demu.physics.unit import UnitRun

# benchmarks/walls.py measures the error that these leave.
_LOG_SHARE = 3.8  # the round trip's share of the window's deposit is below exp(-this)
_LOG_EMPTY = 25.0  # a window that gets under exp(-this) of the ash counts as empty
_STENCIL_CELLS = 2.5  # the scheme carries a wall's effect this much further; more up a front
_RATES = np.r_[1e-12, np.geomspace(1e-4, 5.0, 40)]  # per cell; the first never diverges
_REACH_CELLS = 6  # the scheme's own tails go this much further than the ash would
_MOST_MARGIN = 400  # cells; ash that a wind brings back from further away is given up
_LEAST_ACROSS = 30  # cells; a window may be as thin as one line


class _Bounds(NamedTuple):
    """ln E[exp(k X)] at each rate k, with X measured in one direction."""

    landing: Floats  # from the source to the ground
    farthest: Floats  # over whichever part of the fall goes farthest
    from_aloft: Floats  # from the worst height to the ground


def clear_of_walls(unit: UnitRun, window: Grid) -> Grid:
    """The window, widened until the walls no longer matter inside the window itself."""
    u, v = unit.wind_ms
    rows, columns = window.shape
    west, east = _margins(unit, u, v, rows, -window.west, window.east)
    south, north = _margins(unit, v, u, columns, -window.south, window.north)
    return Grid(
        window.cell_km,
        window.west - west,
        window.east + east,
        window.south - south,
        window.north + north,
    )


def within_reach(unit: UnitRun, share: float) -> Grid:
    """The part of the unit run's grid that more than this share of its ash can get to."""
    e_folds = -np.log(share)
    grid, diffusivity = unit.grid, unit.inputs["diffusivity_m2s"]
    fall = unit.face_fall_ms(max(unit.sizes))
    column = unit.source_fractions, fall, 0 * fall, diffusivity, 1000 * unit.layer_km
    # A long Crank-Nicolson step has tails that fall only by e in every sqrt(K dt / 2).
    tails = e_folds * np.sqrt(1.8e-3 * diffusivity * unit.step_h) / grid.cell_km

    def cells(wind_ms: Floats) -> int:
        farthest = _bounds(_RATES / (1000 * grid.cell_km), wind_ms, *column).farthest
        return int(max(((farthest + e_folds) / _RATES).min(), tails)) + _REACH_CELLS

    u, v = unit.wind_ms
    return grid.overlap(Grid(grid.cell_km, -cells(-u), cells(u), -cells(-v), cells(v)))


def _margins(
    unit: UnitRun, along_ms: Floats, across_ms: Floats, across: int, behind: int, ahead: int
) -> tuple[int, int]:
    """Cells to add to a window that reaches so many cells behind and ahead of the vent."""
    cell_m = 1000 * unit.grid.cell_km
    # Ash that a one-way crosswind carries past the window's end is of no more concern.
    one_way = across_ms.min() >= 0 or across_ms.max() <= 0
    loss = one_way * np.abs(across_ms) / (cell_m * max(across, _LEAST_ACROSS))
    diffusivity, layer_m = unit.inputs["diffusivity_m2s"], 1000 * unit.layer_km
    found = []
    for phi in {min(unit.sizes), max(unit.sizes)}:
        column = unit.source_fractions, unit.face_fall_ms(phi), loss, diffusivity, layer_m
        back, forth = (_bounds(_RATES / cell_m, way * along_ms, *column) for way in (-1, 1))
        found.append((_margin(back, forth, behind), _margin(forth, back, ahead)))
    return max(cells for cells, _ in found), max(cells for _, cells in found)


def _margin(out: _Bounds, back: _Bounds, edge: int) -> int:
    k = _RATES
    # Where most ash lands beyond the edge, the little inside is easily upset.
    inside = min(max((back.landing + k * edge).min(), -_LOG_EMPTY), 0.0)
    excess = _LOG_SHARE - inside + (out.farthest - k * edge)[:, None] + back.from_aloft
    stencil = _STENCIL_CELLS - 0.7 * inside
    return int(np.clip(np.ceil((excess / (k[:, None] + k)).min() + stencil), 0, _MOST_MARGIN))


@compiled
def _bounds(
    rates: Floats,
    wind: Floats,
    source: Floats,
    fall: Floats,
    loss: Floats,
    diffusivity: float,
    layer: float,
) -> _Bounds:
    column = hops(fall, diffusivity, layer)
    surviving = log_legs(column, loss)
    out = np.full((3, len(rates)), DIVERGES)
    for n, k in enumerate(rates):
        legs = log_legs(column, loss - k * (diffusivity * k + wind))
        if len(legs) == 0:
            break
        total, least, landing, farthest, from_aloft = 0.0, 0.0, -DIVERGES, 0.0, 0.0
        for i in range(len(legs)):
            total += legs[i] - surviving[i]  # so that it speaks of the ash that is not lost
            least, from_aloft = min(least, total), max(from_aloft, total)
            if source[i] > 0:
                landing = np.logaddexp(landing, total + np.log(source[i]))
                farthest = max(farthest, total - least)
        out[0, n], out[1, n], out[2, n] = landing, farthest, from_aloft
    return _Bounds(out[0], out[1], out[2])
