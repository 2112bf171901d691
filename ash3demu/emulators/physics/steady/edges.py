"""A rough deposit that keeps its relative accuracy where the Fourier series has none left."""

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.emulators.physics.steady.escape import after_losses
from ash3demu.emulators.physics.steady.saddle import saddlepoint
from ash3demu.emulators.physics.steady.sheet import falling_sheet, sheet_domain
from ash3demu.emulators.physics.steady.steps import Step, diffused
from ash3demu.physics.grid import Grid

BROAD = 3.0  # the variance from diffusion, in cells², above which it outweighs the limiter
# Each method's typical error, as a share of its value.
_SHEET_ERROR, _SADDLE_ERROR = 0.2, 0.3


@compiled
def edge_shares(step: Step, grid: Grid, walled: bool, x: Ints, y: Ints) -> tuple[Floats, float]:
    """The share of the ash in each cell (x, y) of the grid, and its typical relative error."""
    if diffused(step) > BROAD:
        return saddlepoint(after_losses(step, grid) if walled else step, x, y), _SADDLE_ERROR
    domain = sheet_domain(step, grid, walled, x, y)
    reached = (x >= domain.west) & (x <= domain.east) & (y >= domain.south) & (y <= domain.north)
    shares = np.zeros(len(x))
    if reached.any():
        landed = falling_sheet(step, domain)
        for i in np.flatnonzero(reached):
            shares[i] = landed[y[i] - domain.south, x[i] - domain.west]
    return shares, _SHEET_ERROR
