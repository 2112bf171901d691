"""The thin edges of a broad deposit, by the saddlepoint approximation.

For the place X (cells) where ash lands, let Λ(k) = ln E[exp(k · X)], which one sweep down the
column gives. Chernoff's bound says that the cell x gets at most exp(Λ(k) - k · x) of the ash, for
any rate k. At the k that makes this least, the share is about

    exp(Λ(k) - k · x) / sqrt(1 + (2π)² det Λ''(k)).

Its relative error stays moderate however thin the ash is, and it is never negative.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.physics.steady.steps import Step
from ash3demu.physics.steady.window import LOG_NOTHING, rising

_FRONT = 2.3  # the limiter clears a steep upwind edge this much faster than a donor cell does
_DIVERGES = 1e30
_CONVERGED, _MOST_STEPS, _MOST_HALVINGS = 1e-9, 400, 30


class _Jet(NamedTuple):
    """A function of the rate (kx, ky), with its first and second derivatives."""

    value: float
    x: float
    y: float
    xx: float
    xy: float
    yy: float


@compiled
def saddlepoint(step: Step, x: Ints, y: Ints) -> Floats:
    """The share of the ash in each cell (x, y). Each search starts where the last one ended."""
    up, out = rising(step), np.zeros(len(x))
    kx = ky = 0.0
    found = _log_mean(step, up, kx, ky)
    for i in range(len(x)):
        for _ in range(_MOST_STEPS):  # Newton's method
            log_bound = found.value - kx * x[i] - ky * y[i]
            determinant = found.xx * found.yy - found.xy**2
            gap_x, gap_y = x[i] - found.x, y[i] - found.y
            dx = (found.yy * gap_x - found.xy * gap_y) / determinant
            dy = (found.xx * gap_y - found.xy * gap_x) / determinant
            gain = dx * gap_x + dy * gap_y
            if log_bound < LOG_NOTHING or gain < _CONVERGED:
                break
            length = min(1.0, 1 / max(abs(dx), abs(dy)))
            for _ in range(_MOST_HALVINGS):
                next_x, next_y = kx + length * dx, ky + length * dy
                trial = _log_mean(step, up, next_x, next_y)
                if trial.value - next_x * x[i] - next_y * y[i] < log_bound - length * gain / 4:
                    kx, ky, found = next_x, next_y, trial
                    break
                length /= 2
            else:
                break  # round-off hides any further gain
        if log_bound >= LOG_NOTHING:
            out[i] = np.exp(log_bound) / np.sqrt(1 + (2 * np.pi) ** 2 * max(determinant, 0.0))
    return out


@compiled
def _carried(k: float) -> tuple[float, float, float]:
    """How ln E[exp(k X)] grows for each cell that the wind carries the ash, and two derivatives.

    The limiter adds next to no spread, so this is k. But it cannot empty a cell faster than it
    blows ash out of it, which limits the growth on the upwind edge, where k is negative.
    """
    if k >= 0:
        return k, 1.0, 0.0
    level = np.tanh(k / _FRONT)
    return _FRONT * level, 1 - level**2, -2 * level * (1 - level**2) / _FRONT


@compiled
def _log_mean(step: Step, up: Floats, kx: float, ky: float) -> _Jet:
    """Λ and its derivatives. Its value is _DIVERGES at a rate that is steeper than the deposit.

    From entering a layer until first leaving through its floor, exp(k · X) grows on average by

        leg = d / (d + u (1 - leg above) - g(k)),

    with the rates d through the floor and u through the ceiling, and the growth g, all per step.
    """
    rise_x, rise_y, s = np.exp(kx), np.exp(ky), step.sideways
    even_x, even_y = s * (rise_x + 1 / rise_x), s * (rise_y + 1 / rise_y)
    odd_x, odd_y = s * (rise_x - 1 / rise_x), s * (rise_y - 1 / rise_y)
    eastward, westward = _carried(kx), _carried(-kx)
    northward, southward = _carried(ky), _carried(-ky)
    mean = above = _Jet(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    ceiling = 0.0
    for j in range(len(up) - 1, -1, -1):
        east, north, floor = step.east[j], step.north[j], step.down[j] + up[j]
        along_x = eastward if east > 0 else westward
        along_y = northward if north > 0 else southward
        growth = even_x + even_y - 4 * s + abs(east) * along_x[0] + abs(north) * along_y[0]
        pivot = floor + ceiling * (1 - above.value) - growth
        if pivot <= 0:
            return _Jet(_DIVERGES, 0.0, 0.0, 0.0, 0.0, 0.0)
        inverse = 1 / pivot
        value = floor * inverse
        by_x = (odd_x + east * along_x[1] + ceiling * above.x) * inverse
        by_y = (odd_y + north * along_y[1] + ceiling * above.y) * inverse
        by_xx = (even_x + abs(east) * along_x[2] + ceiling * above.xx) * inverse + 2 * by_x**2
        by_yy = (even_y + abs(north) * along_y[2] + ceiling * above.yy) * inverse + 2 * by_y**2
        by_xy = ceiling * above.xy * inverse + 2 * by_x * by_y
        leg = _Jet(value, value * by_x, value * by_y, value * by_xx, value * by_xy, value * by_yy)
        mean = _product(_Jet(mean.value + step.source[j], *mean[1:]), leg)
        above, ceiling = leg, up[j]
    return _logarithm(mean)


@compiled
def _product(a: _Jet, b: _Jet) -> _Jet:
    return _Jet(
        a.value * b.value,
        a.x * b.value + a.value * b.x,
        a.y * b.value + a.value * b.y,
        a.xx * b.value + 2 * a.x * b.x + a.value * b.xx,
        a.xy * b.value + a.x * b.y + a.y * b.x + a.value * b.xy,
        a.yy * b.value + 2 * a.y * b.y + a.value * b.yy,
    )


@compiled
def _logarithm(a: _Jet) -> _Jet:
    x, y = a.x / a.value, a.y / a.value
    xx, xy, yy = a.xx / a.value - x * x, a.xy / a.value - x * y, a.yy / a.value - y * y
    return _Jet(np.log(a.value), x, y, xx, xy, yy)
