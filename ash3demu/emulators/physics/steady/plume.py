"""Dimensionless numbers that say what kind of plume a unit run makes.

Ash3d's limiter is blind to scale, so its effect depends on these and not on units, on the grain
size as such, or on the wind's direction beyond its angle to the grid.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.emulators.physics.steady.limiter import held_back
from ash3demu.emulators.physics.steady.steps import Step
from ash3demu.emulators.physics.steady.window import residence

OF_RUN = 22
_BANDS = 4


class Plume(NamedTuple):
    """In cells. `east` and `north` make a unit vector along the mean drift."""

    east: float
    north: float
    drift: float
    length: float  # standard deviations
    width: float
    numbers: Floats
    paths: Floats  # how far the ash goes east, west, north and south: in all, and at the end
    shifts: Floats  # (kind, x and y): ways in which the limiter may displace the deposit


@compiled
def plume_of(step: Step) -> Plume:
    stay, layer = residence(step), np.arange(len(step.down)) + 0.5
    steps, top = stay.sum(), (step.source * layer).sum()
    dx, dy = (step.east * stay).sum(), (step.north * stay).sum()
    drift = np.hypot(dx, dy)
    east, north = (dx / drift, dy / drift) if drift > 1e-6 else (0.0, -1.0)
    along = (step.east * east + step.north * north) / step.down  # cells per layer fallen
    across = (step.north * east - step.east * north) / step.down
    fallen = stay * step.down
    # Ash lingers a random time in each layer, and starts from different heights.
    jitter = fallen * (2 * step.vertical / step.down + 0.1)
    spread = 2 * step.sideways * steps + 0.1
    length = spread + (jitter * along**2).sum() + _variance(np.cumsum(along), step.source)
    width = spread + (jitter * across**2).sum() + _variance(np.cumsum(across), step.source)
    speed = np.hypot(step.east, step.north)
    path = speed * stay
    mid = (fallen * layer).sum() / fallen.sum()

    out = np.zeros(OF_RUN)
    for j in range(len(stay)):
        place = min(layer[j] / (2 * mid) * (_BANDS - 1), _BANDS - 1 - 1e-9)
        out[int(place)] += (1 - place % 1) * along[j] * fallen[j]
        out[int(place) + 1] += place % 1 * along[j] * fallen[j]
    out[:_BANDS] = np.arcsinh(out[:_BANDS])  # drift in each band of height
    out[4] = np.log(spread) / 2
    out[5] = np.log(length / spread) / 2
    out[6] = np.log(width / spread) / 2
    out[7] = np.arcsinh(drift)
    out[8] = np.log(step.vertical * steps / top + 0.003)  # diffusion against fall
    out[9] = np.log(steps / step.eruption)
    out[10] = np.log(top)
    out[11] = np.arcsinh((step.source * speed / step.down).sum() * 3)  # slant at the source
    out[12] = np.arcsinh(speed[0] / step.down[0] * 3)  # and at the ground
    out[13] = top / steps  # Courant numbers of the fall and the wind
    out[14] = (path * speed).sum() / (path.sum() + 0.1)
    out[15] = np.log(step.sideways + 0.003)
    out[16] = np.sqrt(_variance(layer, step.source)) / top
    out[17] = 4 * (east * north) ** 2  # 1 along a diagonal of the grid
    out[18] = np.arcsinh(np.abs(across * fallen).sum())  # how the wind turns
    out[19] = np.arcsinh(path.sum() - drift)
    out[20] = np.arcsinh((path * (layer > top + 0.1)).sum())  # drift above the source
    out[21] = max(step.sideways - 0.25, 0.0) ** 0.5  # how much long steps ring
    paths, shifts = _paths(step, stay), _shifts(step, stay, int(mid), length)
    return Plume(east, north, drift, np.sqrt(length), np.sqrt(width), out, paths, shifts)


@compiled
def _paths(step: Step, stay: Floats) -> Floats:
    out, late = np.empty((2, 4)), np.exp(-np.cumsum(np.hypot(step.east, step.north) * stay) / 2)
    for n, weight in enumerate((stay, stay * late)):
        for axis, courant in enumerate((step.east, step.north)):
            moved = weight * courant * (1 - np.abs(courant))
            total, net = np.abs(moved).sum(), moved.sum()
            out[n, 2 * axis] = (total + net) / (2 + total)
            out[n, 2 * axis + 1] = (total - net) / (2 + total)
    return out


@compiled
def _shifts(step: Step, stay: Floats, middle: int, variance: float) -> Floats:
    """By its lag at the vent; along the slant at the source, its flanks and low down; by axis."""
    out, flank = np.empty((5, 2)), np.abs(np.diff(np.append(stay, 0.0)))
    for axis, courant in enumerate((step.east, step.north)):
        slant = courant / step.down
        out[0, axis] = held_back(step, courant).sum() * 4
        out[1, axis] = (step.source * slant).sum()
        out[2, axis] = (flank * slant).sum() / flank.sum()
        out[3, axis] = slant[: max(middle // 2, 1)].mean()
        out[4, axis] = np.tanh((courant * stay).sum())
    for n in range(1, 4):
        out[n] /= np.sqrt(1 + (out[n, 0] ** 2 + out[n, 1] ** 2) / variance)
    return out


@compiled
def _variance(values: Floats, shares: Floats) -> float:
    return float((shares * (values - (shares * values).sum()) ** 2).sum())
