"""How far away the side walls must be, for the deposit inside a window not to feel them.

Ash3d's walls reflect diffusing ash, and lose for good what blows through them. Either way, a wall
matters only through ash that reaches it and then comes back to the window. For a displacement X,
Chernoff's bound P(X > d) <= E[exp(k X)] exp(-k d) limits both legs of that trip.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.physics.column import Column
from ash3demu.physics.descent import DIVERGES, Hops, hops, log_legs
from ash3demu.physics.grid import Grid
from ash3demu.physics.settling import at_floors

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


def clear_of_walls(column: Column, fall_ms: Floats, window: Grid) -> Grid:
    """The window, widened until the walls no longer matter inside the window itself."""
    u, v, cell_m = column.u_ms, column.v_ms, 1000 * window.cell_km

    def margins(
        along_ms: Floats, across_ms: Floats, across: int, ends: tuple[int, int]
    ) -> tuple[int, int]:
        # Ash that a one-way crosswind carries past the window's end is of no more concern.
        one_way = across_ms.min() >= 0 or across_ms.max() <= 0
        loss = one_way * np.abs(across_ms) / (cell_m * max(across, _LEAST_ACROSS))
        back, forth = (_bounds(column, fall_ms, way * along_ms, loss, cell_m) for way in (-1, 1))
        return ends[0] - _margin(back, forth, -ends[0]), ends[1] + _margin(forth, back, ends[1])

    x = margins(u, v, window.shape[0], (window.west, window.east))
    y = margins(v, u, window.shape[1], (window.south, window.north))
    return Grid(window.cell_km, *x, *y)


def within_reach(column: Column, fall_ms: Floats, step_h: float, grid: Grid, share: float) -> Grid:
    """The part of the grid that more than this share of the ash can get to."""
    e_folds = -np.log(share)
    # A long Crank-Nicolson step has tails that fall only by e in every sqrt(K dt / 2).
    tails = e_folds * np.sqrt(1.8e-3 * column.diffusivity_m2s * step_h) / grid.cell_km

    def cells(wind_ms: Floats) -> int:
        farthest = _bounds(column, fall_ms, wind_ms, 0 * wind_ms, 1000 * grid.cell_km).farthest
        return int(max(((farthest + e_folds) / _RATES).min(), tails)) + _REACH_CELLS

    u, v = column.u_ms, column.v_ms
    return grid.overlap(Grid(grid.cell_km, -cells(-u), cells(u), -cells(-v), cells(v)))


def _margin(out: _Bounds, back: _Bounds, edge: int) -> int:
    """Cells to add beyond an edge, for little ash to go `out` that far and then come `back`."""
    k = _RATES
    # Where most ash lands beyond the edge, the little inside is easily upset.
    inside = min(max((back.landing + k * edge).min(), -_LOG_EMPTY), 0.0)
    excess = _LOG_SHARE - inside + (out.farthest - k * edge)[:, None] + back.from_aloft
    stencil = _STENCIL_CELLS - 0.7 * inside
    return int(np.clip(np.ceil((excess / (k[:, None] + k)).min() + stencil), 0, _MOST_MARGIN))


def _bounds(
    column: Column, fall_ms: Floats, wind_ms: Floats, loss: Floats, cell_m: float
) -> _Bounds:
    """For the wind's part in one direction, of ash that is also lost at a rate in each layer."""
    diffusivity = float(column.diffusivity_m2s)
    rates = hops(at_floors(fall_ms), diffusivity, 1000.0 * column.layer_km)
    return _swept(_RATES / cell_m, wind_ms, column.source, rates, loss, diffusivity)


@compiled
def _swept(
    rates: Floats, wind: Floats, source: Floats, column: Hops, loss: Floats, diffusivity: float
) -> _Bounds:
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
