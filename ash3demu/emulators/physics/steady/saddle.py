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
from ash3demu.emulators.physics.steady.axes import LOG_NOTHING
from ash3demu.emulators.physics.steady.steps import Step, hops_of
from ash3demu.physics.descent import Hops

_FRONT = 2.3  # the limiter clears a steep upwind edge this much faster than a donor cell does
_DIVERGES = 1e30
_CONVERGED, _MOST_GAP = 1e-8, 0.1  # in the logarithm of the bound, and in cells
_MOST_STEPS, _MOST_HALVINGS = 200, 30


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
    hops, out = hops_of(step), np.zeros(len(x))
    k, flat = (0.0, 0.0), _log_mean(step, hops, 0.0, 0.0)
    at_k = flat
    for i in range(len(x)):
        k, at_k, found = _search(step, hops, k, at_k, x[i], y[i])
        if not found:  # a search can stick where Λ diverges
            k, at_k, found = _search(step, hops, (0.0, 0.0), flat, x[i], y[i])
        log_bound = at_k.value - k[0] * x[i] - k[1] * y[i]
        if log_bound >= LOG_NOTHING:
            determinant = min(abs(at_k.xx * at_k.yy - at_k.xy**2), _widest(flat, x[i], y[i]))
            out[i] = np.exp(log_bound) / np.sqrt(1 + (2 * np.pi) ** 2 * determinant)
    return out


@compiled
def _widest(flat: _Jet, x: int, y: int) -> float:
    """The largest det Λ'' that a deposit with one hump can have when it is tilted to (x, y).

    A trace of ash that mixes up into a jet, and lands far away, can make Λ'' far larger without
    thinning the deposit here. An exponential tail has a variance of its distance squared.
    """
    dx, dy = x - flat.x, y - flat.y
    return (flat.xx + dx * dx) * (flat.yy + dy * dy) - (flat.xy + dx * dy) ** 2


@compiled
def _search(
    step: Step, hops: Hops, k: tuple[float, float], at_k: _Jet, x: int, y: int
) -> tuple[tuple[float, float], _Jet, bool]:
    """Newton's method for the rate with the least bound, or one that shows the cell to be empty.

    Returns the rate, Λ there, and whether it was found.
    """
    for _ in range(_MOST_STEPS):
        log_bound = at_k.value - k[0] * x - k[1] * y
        if log_bound < LOG_NOTHING:
            return k, at_k, True
        determinant = at_k.xx * at_k.yy - at_k.xy**2
        if determinant <= 0:  # by round-off
            break
        gap_x, gap_y = x - at_k.x, y - at_k.y
        dx = (at_k.yy * gap_x - at_k.xy * gap_y) / determinant
        dy = (at_k.xx * gap_y - at_k.xy * gap_x) / determinant
        gain = dx * gap_x + dy * gap_y
        if gain < _CONVERGED and abs(gap_x) + abs(gap_y) < _MOST_GAP:
            return k, at_k, True
        length = min(1.0, 1 / max(abs(dx), abs(dy)))
        for _ in range(_MOST_HALVINGS):
            kx, ky = k[0] + length * dx, k[1] + length * dy
            trial = _log_mean(step, hops, kx, ky)
            if trial.value - kx * x - ky * y < log_bound - length * gain / 4:
                k, at_k = (kx, ky), trial
                break
            length /= 2
        else:
            break
    return k, at_k, False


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
def _log_mean(step: Step, hops: Hops, kx: float, ky: float) -> _Jet:
    """Λ and its derivatives. Its value is _DIVERGES at a rate that is steeper than the deposit.

    From entering a layer until first leaving through its floor, exp(k · X) grows on average by

        leg = d / (d + u (1 - leg above) - g(k)),

    with the rates d through the floor and u through the ceiling, and the growth g, all per step.
    This is `descent.layer_leg`, carried down the column together with its derivatives.
    """
    rise_x, rise_y, sideways = np.exp(kx), np.exp(ky), step.sideways
    even_x, even_y = sideways * (rise_x + 1 / rise_x), sideways * (rise_y + 1 / rise_y)
    odd_x, odd_y = sideways * (rise_x - 1 / rise_x), sideways * (rise_y - 1 / rise_y)
    eastward, westward = _carried(kx), _carried(-kx)
    northward, southward = _carried(ky), _carried(-ky)
    mean = above = _Jet(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    ceiling = 0.0
    for j in range(len(step.down) - 1, -1, -1):
        east, north, floor = step.east[j], step.north[j], hops.down[j]
        along_x = eastward if east > 0 else westward
        along_y = northward if north > 0 else southward
        growth = even_x + even_y - 4 * sideways + abs(east) * along_x[0] + abs(north) * along_y[0]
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
        mean = _product(
            _Jet(mean.value + step.source[j], mean.x, mean.y, mean.xx, mean.xy, mean.yy), leg
        )
        above, ceiling = leg, hops.up[j]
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
