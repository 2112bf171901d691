"""What Ash3d's superbee limiter does beyond the centred slope of the steady solution."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.emulators.physics.steady.steps import Step
from ash3demu.physics.superbee import limited_slope

_FELT = 0.8  # of the estimate, which takes each layer on its own


@compiled
def _steepening(before: float, here: float, after: float) -> float:
    """The superbee slope less the centred one."""
    return limited_slope(before, here, after) - (after - before) / 2


class Paths(NamedTuple):
    """How far the winds carry ash in each direction, as the limiter feels it, from 0 to 2."""

    east: float
    west: float
    north: float
    south: float


@compiled
def limiter_gain(deposit: Floats, i: int, j: int, paths: Paths) -> float:
    """What the limiter adds to the cell in column i and row j, as a share of the ash.

    It supposes that the ash in the air has the deposit's shape, as it nearly does.
    """
    gain = 0.0
    for di, dj, forward, backward in (
        (1, 0, paths.east, paths.west),
        (0, 1, paths.north, paths.south),
    ):
        before, own, after = deposit[j - dj, i - di], deposit[j, i], deposit[j + dj, i + di]
        behind = _steepening(deposit[j - 2 * dj, i - 2 * di], before, own)
        here = _steepening(before, own, after)
        ahead = _steepening(own, after, deposit[j + 2 * dj, i + 2 * di])
        gain += forward * (behind - here) + backward * (here - ahead)
    return gain / 2


@compiled
def held_back(step: Step, courant: Floats) -> Floats:
    """How far the limiter sets the ash back in each layer, in cells, as it leaves the vent.

    There the plume has a sharp edge, and falls off geometrically on either side. Slopes on its two
    flanks no longer cancel, which costs up to half a cell.
    """
    out, arriving, sideways = np.zeros(len(courant)), 0.0, step.sideways
    for j in range(len(out) - 1, -1, -1):
        wind, falling = abs(courant[j]), step.down[j]
        lost = 2 * sideways + wind + falling  # from a cell in a step
        root = np.sqrt(lost * lost - 4 * sideways * (sideways + wind))
        # The ratios from one cell to the next, upwind and downwind of the vent.
        behind, ahead = 2 * sideways / (lost + root), 2 * (sideways + wind) / (lost + root)
        at_vent = (arriving + step.source[j]) / root
        uneven = min(2 * ahead, 1.0) - min(2 * behind, 1.0)
        out[j] = _FELT * courant[j] * (1 - wind) / 2 * at_vent * uneven
        arriving = _FELT * falling * at_vent
    return out
