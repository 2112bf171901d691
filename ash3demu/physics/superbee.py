"""Ash3d's advection from cell to cell: Lax-Wendroff, limited by Roe's superbee."""

from typing import TypeVar

from ash3demu.arrays import compiled
from ash3demu.physics.lanes import Lanes

_Mass = TypeVar("_Mass", float, Lanes)


@compiled
def limited_slope(behind: _Mass, here: _Mass, ahead: _Mass) -> _Mass:
    """Superbee's slope across a cell, from its own mass and its two neighbours'.

    It is 0 at a peak or a trough. Elsewhere it is the steeper of the differences to the two
    neighbours, but at most twice the gentler.
    """
    back, forward = here - behind, ahead - here
    low, high = min(back, forward), max(back, forward)
    rising, falling = min(low + low, high), max(high + high, low)
    return max(rising, min(falling, 0.0))  # type: ignore[return-value]


@compiled
def leaving(behind: Lanes, here: Lanes, ahead: Lanes, courant: Lanes) -> Lanes:
    """The mass that leaves a cell downwind in one step: c q + c (1 - c) slope / 2.

    q is the cell's mass, and c is the Courant number |u| dt / dx.
    """
    return courant * here + 0.5 * courant * (1.0 - courant) * limited_slope(behind, here, ahead)
