"""Chooses the fewest Fourier modes that give the deposit where it is wanted.

A Fourier series repeats, so ash that lands a period away comes back in. Chernoff's bound,
P(X > d) <= E[exp(k X)] exp(-k d), says how far the ash gets. Where that is far, the deposit is
damped by exp(-damping x) before the transform, and the damping is undone afterwards.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.emulators.physics.steady.steps import Step

LOG_NOTHING = -26.0  # ln of a share of the ash: for 1,000 km³ on 2 km cells, 0.003 mm
_LOG_LOST = 13.0  # the series leaves out places whose bound is below exp(-this) of the ash
_LOG_GAIN = 2.0  # how much undoing the damping may magnify round-off
_STENCIL_CELLS = 2
_LONGEST_PERIOD = 2047
_HUGE = 1e100
_POSITIVE = np.geomspace(1e-4, 4.0, 24)
_RATES = np.r_[-_POSITIVE[::-1], 0.0, _POSITIVE]  # per cell
_FORTH, _BACK = np.expm1(_RATES), np.expm1(-_RATES)
_CURVATURES = np.geomspace(1e-5, 8.0, 48)  # of a mode: 4 - 2 cos kx - 2 cos ky
_RINGS = 0.25  # above this K dt / dx², a step no longer damps the shortest waves


class Axis(NamedTuple):
    """The series holds from cell `first` to `last`. Beyond, no ash lands or none is wanted."""

    first: int
    last: int
    period: int  # odd
    damping: float
    still: bool  # no wind along it, so the deposit is symmetric


@compiled
def rising(step: Step) -> Floats:
    """The rate of exchange through each layer's floor that gives the right steady profile."""
    up: Floats = step.down / np.expm1(np.minimum(step.down / (step.vertical + 1e-30), 50.0))
    up[0] = 0.0
    return up


@compiled
def residence(step: Step) -> Floats:
    """The mean number of steps spent in each layer, above the source too."""
    up, out, passing = rising(step), np.empty(len(step.down)), step.source.sum()
    for j in range(len(out)):
        from_below = up[j] * out[j - 1] if j > 0 else 0.0
        out[j] = (max(passing, 0.0) + from_below) / (step.down[j] + up[j])
        passing -= step.source[j]
    return out


@compiled
def diffused(step: Step) -> float:
    """The variance that diffusion gives the deposit along either axis, 2 K t, in cells²."""
    return float(2 * step.sideways * residence(step).sum())


@compiled
def _log_means(step: Step, up: Floats, x: Floats, y: Floats, decay: Floats) -> Floats:
    """ln E[exp(-∫ (decay - growth) dt)] for ash that hops from cell to cell until it lands.

    x and y, shaped (2, case), hold the growth per hop in the positive and the negative direction.
    """
    excursions, mean, least = np.zeros(len(decay)), np.zeros(len(decay)), np.ones(len(decay))
    for j in range(len(up) - 1, -1, -1):
        east, north = abs(step.east[j]), abs(step.north[j])
        per_x, per_y = x[int(step.east[j] < 0)], y[int(step.north[j] < 0)]
        down, back, source = step.down[j] + up[j], up[j], step.source[j]
        for i in range(len(decay)):
            pivot = down + excursions[i] + decay[i] - east * per_x[i] - north * per_y[i]
            least[i] = min(least[i], pivot)
            leg = down / max(pivot, 1e-30)
            excursions[i] = back * (1 - leg)
            mean[i] = min((mean[i] + source) * leg, _HUGE)
    for i in range(len(decay)):
        mean[i] = np.log(mean[i] + 1e-300) if least[i] > 0 and mean[i] < _HUGE else _HUGE
    return mean


@compiled
def _log_means_along(step: Step, up: Floats, eastward: bool) -> Floats:
    """ln E[exp(k X)] at each of _RATES, for the place X on one axis where the ash lands."""
    hop, none = np.vstack((_FORTH, _BACK)), np.zeros((2, len(_RATES)))
    x, y = (hop, none) if eastward else (none, hop)
    return _log_means(step, up, x, y, -step.sideways * (_FORTH + _BACK))


@compiled
def _landing(log_mean: Floats, low: int, high: int, log_lost: float) -> tuple[float, float]:
    """The part of the cells from `low` to `high` beyond which under exp(-log_lost) lands."""
    first, last = float(low), float(high)
    for k, bound in zip(_RATES, log_mean):  # noqa: B905
        if k > 0:
            last = min(last, (bound + log_lost) / k + _STENCIL_CELLS)
        elif k < 0:
            first = max(first, (bound + log_lost) / k - _STENCIL_CELLS)
    return first, last


@compiled
def reached(step: Step, eastward: bool, low: int, high: int) -> tuple[int, int]:
    """The first and last of the cells from `low` to `high` that any ash gets to, from the vent."""
    first, last = _landing(_log_means_along(step, rising(step), eastward), low, high, -LOG_NOTHING)
    return max(int(min(first, -_STENCIL_CELLS)), low), min(int(max(last, _STENCIL_CELLS)), high)


@compiled
def choose_axis(step: Step, up: Floats, eastward: bool, low: int, high: int) -> Axis:
    """For the cells from `low` to `high`. If no ash lands there, `first` is above `last`."""
    log_mean = _log_means_along(step, up, eastward)
    first, last = _landing(log_mean, low, high, _LOG_LOST)
    along, across = (step.east, step.north) if eastward else (step.north, step.east)
    still = not along.any()
    # With both axes damped, ash that wraps round on both is magnified twice.
    twice = 2.0 if across.any() else 1.0
    period, damping = _HUGE, 0.0
    for n, k in enumerate(_RATES):
        if k != 0 and (still or log_mean[n] - min(k * first, k * last) > _LOG_GAIN):
            continue
        ahead = behind = _HUGE
        for rate, bound in zip(_RATES, log_mean):  # noqa: B905
            if rate > max(k, twice * k):
                reach = (bound - rate * first + _LOG_LOST) / (rate - max(k, twice * k))
                ahead = min(ahead, reach)
            elif rate < min(k, twice * k):
                reach = (bound - rate * last + _LOG_LOST) / (min(k, twice * k) - rate)
                behind = min(behind, reach)
        if max(ahead, behind) < period:
            period, damping = max(ahead, behind), -k
    period = max(min(period + _STENCIL_CELLS, _LONGEST_PERIOD), last - first + 1)
    return Axis(int(np.ceil(first)), int(np.floor(last)), int(period) | 1, damping, still)


@compiled
def steepest_mode(step: Step, up: Floats, x: Axis, y: Axis) -> float:
    """The curvature beyond which diffusion leaves nothing of a mode."""
    if step.sideways > _RINGS:
        return 8.0
    growth, gain = np.empty((2, 2, len(_CURVATURES))), 0.0
    for i, axis in enumerate((x, y)):
        growth[i, 0], growth[i, 1] = np.expm1(-axis.damping), np.expm1(axis.damping)
        gain += max(axis.damping * axis.first, axis.damping * axis.last)
    decay = step.sideways * (_CURVATURES - growth[:, :, 0].sum())
    left = _log_means(step, up, growth[0], growth[1], decay) + gain
    return float(_CURVATURES[min((left > -_LOG_LOST).sum(), len(left) - 1)])
