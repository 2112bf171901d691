"""One grain's random way down the column, as hops between layers.

It falls and diffuses from layer to layer until it lands. For any rate `decay` that depends on the
layer, one sweep down the column gives E[exp(-∫ decay dt)] along that way. That one expectation
says how much ash survives a loss, how long it stays up, and through Chernoff's bound,
P(X > d) <= E[exp(k X)] exp(-k d), how far it gets.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled

DIVERGES = 1e6  # stands for the logarithm of an infinite expectation


class Hops(NamedTuple):
    """Rates through each layer's floor, per second."""

    down: Floats
    up: Floats


@compiled
def hops(fall_ms: Floats, diffusivity_m2s: float, layer_m: float) -> Hops:
    """up = (w / dz) / (exp(w dz / K) - 1), which is right however fast the ash falls."""
    down, up = fall_ms / layer_m, np.zeros(len(fall_ms))
    for i in range(1, len(up)):
        peclet = fall_ms[i] * layer_m / max(diffusivity_m2s, 1e-6)
        up[i] = down[i] / np.expm1(min(peclet, 50.0))
        down[i] += up[i]
    return Hops(down, up)


@compiled
def log_legs(rates: Hops, decay: Floats) -> Floats:
    """ln E[exp(-∫ decay dt)] from entering each layer until first leaving through its floor.

    The result is empty if this diverges.
    """
    out = np.empty(len(decay))
    excursions = 0.0  # up through the ceiling and back
    for i in range(len(out) - 1, -1, -1):
        pivot = rates.down[i] + decay[i] + excursions
        if pivot <= 0:
            return out[:0]
        out[i] = np.log(rates.down[i] / pivot)
        excursions = rates.up[i] * (1 - rates.down[i] / pivot)
    return out


@compiled
def log_landing(rates: Hops, source: Floats, decay: Floats) -> float:
    """ln E[exp(-∫ decay dt)] from the source to the ground."""
    mean = excursions = 0.0
    for i in range(len(decay) - 1, -1, -1):
        pivot = rates.down[i] + decay[i] + excursions
        if pivot <= 0 or mean > 1e100:
            return DIVERGES
        leg = rates.down[i] / pivot
        mean, excursions = (mean + source[i]) * leg, rates.up[i] * (1 - leg)
    return float(np.log(mean + 1e-300))
