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
INFINITE = 1e100  # and for the expectation itself


class Hops(NamedTuple):
    """Rates through each layer's floor, per second or per step."""

    down: Floats
    up: Floats


@compiled
def hops(fall_ms: Floats, diffusivity_m2s: float, layer_m: float) -> Hops:
    """The rates at which ash hops down and up through each layer's floor.

    With the fall speed w, the diffusivity K and the layer's thickness dz, in any consistent units,

        up = (w / dz) / (exp(w dz / K) - 1),   down = w / dz + up.

    These give the exact steady profile, exp(-w z / K), however fast the ash falls.
    """
    down, up = fall_ms / layer_m, np.zeros(len(fall_ms))
    for i in range(1, len(up)):
        peclet = fall_ms[i] * layer_m / max(diffusivity_m2s, 1e-30)
        up[i] = down[i] / np.expm1(min(peclet, 50.0))
        down[i] += up[i]
    return Hops(down, up)


@compiled
def layer_leg(down: float, up: float, decay: float, excursions: float) -> tuple[float, float]:
    """E[exp(-∫ decay dt)] from entering one layer until first leaving through its floor.

        leg = down / (down + decay + excursions).

    `excursions` is the rate of loss on trips up through the ceiling and back. The second result is
    that rate for the layer below, up (1 - leg). A leg that diverges is above INFINITE.
    """
    leg = down / max(down + decay + excursions, 1e-200)
    return leg, up * (1 - leg)


@compiled
def log_legs(rates: Hops, decay: Floats) -> Floats:
    """The logarithm of every layer's `layer_leg`, or an empty array if one diverges."""
    out, excursions = np.empty(len(decay)), 0.0
    for i in range(len(out) - 1, -1, -1):
        leg, excursions = layer_leg(rates.down[i], rates.up[i], decay[i], excursions)
        if leg > INFINITE:
            return out[:0]
        out[i] = np.log(leg)
    return out


@compiled
def log_landing(rates: Hops, source: Floats, decay: Floats) -> float:
    """ln E[exp(-∫ decay dt)] from the source to the ground."""
    mean = excursions = 0.0
    for i in range(len(decay) - 1, -1, -1):
        leg, excursions = layer_leg(rates.down[i], rates.up[i], decay[i], excursions)
        if max(leg, mean) > INFINITE:
            return DIVERGES
        mean = (mean + source[i]) * leg
    return float(np.log(mean + 1e-300))
