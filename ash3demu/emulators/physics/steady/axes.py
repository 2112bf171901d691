"""Chooses the fewest Fourier modes that give the deposit where it is wanted.

A Fourier series repeats, so ash that lands a period away comes back in. Chernoff's bound,
P(X > d) <= E[exp(k X)] exp(-k d), says how far the ash gets. Where that is far, the deposit is
damped by exp(-damping x) before the transform, and the damping is undone afterwards.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.emulators.physics.steady.steps import Step, hops_of
from ash3demu.physics.descent import INFINITE, Hops, layer_leg

LOG_NOTHING = -26.0  # ln of a share of the ash: for 1,000 km³ on 2 km cells, 0.003 mm
_LOG_LOST = 13.0  # the series leaves out places whose bound is below exp(-this) of the ash
_LOG_GAIN = 2.0  # how much undoing the damping may magnify round-off
_STENCIL_CELLS = 2
_LONGEST_PERIOD = 2047
_POSITIVE = np.geomspace(1e-4, 4.0, 24)
_RATES = np.r_[-_POSITIVE[::-1], 0.0, _POSITIVE]  # per cell
_FORTH, _BACK = np.expm1(_RATES), np.expm1(-_RATES)
_CURVATURES = np.geomspace(1e-5, 8.0, 48)  # of a mode: 4 - 2 cos kx - 2 cos ky
_RINGS = 0.25  # above this K dt / dx², a step no longer damps the shortest waves


class Axis(NamedTuple):
    """How the Fourier series is laid out along x or y.

    It holds from cell `first` to `last`. Beyond, no ash lands or none is wanted.
    """

    first: int
    last: int
    period: int  # odd
    damping: float
    still: bool  # no wind along it, so the deposit is symmetric


@compiled
def _log_means(step: Step, hops: Hops, x: Floats, y: Floats, decay: Floats) -> Floats:
    """`descent.log_landing` for many cases side by side, which is several times quicker.

    Each case has one `decay`, less a growth for each cell that the wind carries the ash. x and y,
    shaped (2, case), hold that growth in the positive and the negative direction.
    """
    excursions, mean, largest = np.zeros(len(decay)), np.zeros(len(decay)), np.ones(len(decay))
    for j in range(len(step.down) - 1, -1, -1):
        east, north = abs(step.east[j]), abs(step.north[j])
        per_x, per_y = x[int(step.east[j] < 0)], y[int(step.north[j] < 0)]
        down, up, source = hops.down[j], hops.up[j], step.source[j]
        for i in range(len(decay)):
            net_decay = decay[i] - east * per_x[i] - north * per_y[i]
            leg, excursions[i] = layer_leg(down, up, net_decay, excursions[i])
            largest[i] = max(largest[i], leg)
            mean[i] = min((mean[i] + source) * leg, INFINITE)
    for i in range(len(decay)):
        mean[i] = np.log(mean[i] + 1e-300) if max(largest[i], mean[i]) < INFINITE else INFINITE
    return mean


@compiled
def _log_means_along(step: Step, hops: Hops, eastward: bool) -> Floats:
    """ln E[exp(k X)] at each of _RATES, for the place X on one axis where the ash lands."""
    hop, none = np.vstack((_FORTH, _BACK)), np.zeros((2, len(_RATES)))
    x, y = (hop, none) if eastward else (none, hop)
    return _log_means(step, hops, x, y, -step.sideways * (_FORTH + _BACK))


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
    first, last = _landing(_log_means_along(step, hops_of(step), eastward), low, high, -LOG_NOTHING)
    return max(int(min(first, -_STENCIL_CELLS)), low), min(int(max(last, _STENCIL_CELLS)), high)


@compiled
def choose_axis(step: Step, hops: Hops, eastward: bool, low: int, high: int) -> Axis:
    """The shortest period, and its damping, that keep wrapped ash out of cells `low` to `high`.

    If no ash lands there, `first` is above `last`.
    """
    log_mean = _log_means_along(step, hops, eastward)
    first, last = _landing(log_mean, low, high, _LOG_LOST)
    along, across = (step.east, step.north) if eastward else (step.north, step.east)
    still = not along.any()
    # With both axes damped, ash that wraps round on both is magnified twice.
    twice = 2.0 if across.any() else 1.0
    period, damping = INFINITE, 0.0
    for n, k in enumerate(_RATES):
        if k != 0 and (still or log_mean[n] - min(k * first, k * last) > _LOG_GAIN):
            continue
        ahead = behind = INFINITE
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
def steepest_mode(step: Step, hops: Hops, x: Axis, y: Axis) -> float:
    """The curvature beyond which diffusion leaves nothing of a mode."""
    if step.sideways > _RINGS:
        return 8.0
    growth, gain = np.empty((2, 2, len(_CURVATURES))), 0.0
    for i, axis in enumerate((x, y)):
        growth[i, 0], growth[i, 1] = np.expm1(-axis.damping), np.expm1(axis.damping)
        gain += max(axis.damping * axis.first, axis.damping * axis.last)
    decay = step.sideways * (_CURVATURES - growth[:, :, 0].sum())
    left = _log_means(step, hops, growth[0], growth[1], decay) + gain
    return float(_CURVATURES[min((left > -_LOG_LOST).sum(), len(left) - 1)])
