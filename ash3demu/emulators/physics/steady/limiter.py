"""What Ash3d's superbee limiter does beyond the centred slope of the steady solution."""

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.emulators.physics.steady.steps import Step

_FELT = 0.8  # of the estimate, which takes each layer on its own
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)


@compiled
def leaving(behind: np.float32, here: np.float32, ahead: np.float32, c: np.float32) -> np.float32:
    """Mass that leaves a cell downwind: donor cell, plus Lax-Wendroff limited by superbee."""
    a, b = here - behind, ahead - here
    low, high = min(a, b), max(a, b)
    rising, falling = min(_TWO * low, high), max(_TWO * high, low)
    slope = max(rising, min(falling, _ZERO))
    return c * here + _HALF * c * (_ONE - c) * slope


@compiled
def _steepening(before: float, here: float, after: float) -> float:
    """The superbee slope less the centred one."""
    a, b = here - before, after - here
    if a * b <= 0:
        return -(a + b) / 2
    small, large = min(abs(a), abs(b)), max(abs(a), abs(b))
    return float(np.sign(a)) * min(2 * small, large) - (a + b) / 2


@compiled
def limited(p: Floats, i: int, j: int, paths: Floats) -> float:
    """A cell's gain if the ash in the air had the deposit's shape, as it nearly does.

    `paths` says how far the winds carry it east, west, north and south.
    """
    gain = 0.0
    for axis in range(2):
        a, b = 1 - axis, axis
        behind = _steepening(p[j - 2 * b, i - 2 * a], p[j - b, i - a], p[j, i])
        here = _steepening(p[j - b, i - a], p[j, i], p[j + b, i + a])
        ahead = _steepening(p[j, i], p[j + b, i + a], p[j + 2 * b, i + 2 * a])
        gain += paths[2 * axis] * (behind - here) + paths[2 * axis + 1] * (here - ahead)
    return gain / 2


@compiled
def held_back(step: Step, courant: Floats) -> Floats:
    """How far the limiter sets the ash back in each layer, in cells, as it leaves the vent.

    There the plume has a sharp edge, and falls off geometrically on either side. Slopes on its two
    flanks no longer cancel, which costs up to half a cell.
    """
    out, arriving, s = np.zeros(len(courant)), 0.0, step.sideways
    for j in range(len(out) - 1, -1, -1):
        c, leaving = abs(courant[j]), step.down[j]
        middle = 2 * s + c + leaving
        root = np.sqrt(middle * middle - 4 * s * (s + c))
        behind, ahead = 2 * s / (middle + root), 2 * (s + c) / (middle + root)
        at_vent = (arriving + step.source[j]) / root
        uneven = min(2 * ahead, 1.0) - min(2 * behind, 1.0)
        out[j] = _FELT * courant[j] * (1 - c) / 2 * at_vent * uneven
        arriving = _FELT * leaving * at_vent
    return out
