"""Draws particles from a source: their sizes, release heights and release times.

Each of the three has a table of strata. A stratum is an interval that holds some of the mass
evenly, and may have no width. Strata are not drawn in proportion to their mass, so each particle
has an importance weight. The points are a randomly shifted rank-1 lattice, which can be doubled.
"""

import math

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.physics.lane_functions import exp2
from ash3demu.physics.lanes import WIDTH, all_of, in_place, load, store
from ash3demu.simulators.particles import state
from ash3demu.simulators.particles.state import BLOCK, Source

# A stratum's ends, its mass over its probability, and the probability before it, and its width over
# its probability.
LOW, HIGH, WEIGHT, BEFORE, SLOPE, _OTHERS = range(6)
VISCOUS, FORM = _OTHERS, _OTHERS + 1
PULSE_RISE, PULSE_UMBRELLA = _OTHERS, _OTHERS + 1

# The start of the generating vector of Cools, Kuo and Nuyens (2006), for 2^10 to 2^20 points.
_SIZE, _HEIGHT, _TIME, _BEARING = 1, 182667, 469891, 498753
_FIRST_RADIUS_KM = 1e-3  # gives an umbrella's outflow a direction


def strata(low: Floats, high: Floats, mass: Floats, drawn: Floats, *others: Floats) -> Floats:
    """Tables shaped (..., stratum, column). Strata are drawn in proportion to `drawn`."""
    within = drawn / drawn.sum(axis=-1, keepdims=True)
    weight, slope = (values / np.maximum(within, 1e-300) for values in (mass, high - low))
    before = within.cumsum(axis=-1) - within
    before[np.flip(np.flip(within, -1).cumsum(axis=-1), -1) == 0] = 2  # empty ones at the end
    return np.stack(np.broadcast_arrays(low, high, weight, before, slope, *others), axis=-1)


@in_place
def _drawn(table: Floats, quantile: float) -> tuple[int, float]:
    """The stratum that holds a quantile of the draws, and the value there."""
    row, left = np.uint64(0), np.uint64(len(table))
    while left > 1:  # a bisection with no branch to mispredict
        half = left >> np.uint64(1)
        row += half * np.uint64(table[row + half, BEFORE] <= quantile)
        left -= half
    return int(row), table[row, LOW] + (quantile - table[row, BEFORE]) * table[row, SLOPE]


@in_place
def _lattice(point: int, points: int, generator: int, shift: float) -> float:
    """Folded by the baker's transformation, which makes the integrand periodic."""
    shifted = ((point * generator) & (points - 1)) * (1 / points) + shift
    return abs(2 * abs(shifted - 1) - 1) * (1 - 1e-9)


@in_place
def release(
    source: Source, first: int, stride: int, points: int, shifts: Floats, cloud: Floats
) -> float:
    """Fill a block with every `stride`-th point of a lattice, and return their total weight."""
    total = 0.0
    for i in range(BLOCK):
        point = first + stride * i
        size, phi = _drawn(source.sizes, _lattice(point, points, _SIZE, shifts[0]))
        layer, height = _drawn(source.heights, _lattice(point, points, _HEIGHT, shifts[1]))
        pulse, hour = _drawn(source.pulses, _lattice(point, points, _TIME, shifts[2]))
        weight = source.sizes[size, WEIGHT] * source.heights[layer, WEIGHT]
        weight *= source.pulses[pulse, WEIGHT]
        total += weight
        rise_km = source.pulses[pulse, PULSE_RISE]
        cloud[state.X + i] = cloud[state.Y + i] = 0
        if source.pulses[pulse, PULSE_UMBRELLA]:
            bearing = 2 * math.pi * (((point * _BEARING) & (points - 1)) / points + shifts[3])
            cloud[state.X + i] = _FIRST_RADIUS_KM * math.sin(bearing)
            cloud[state.Y + i] = _FIRST_RADIUS_KM * math.cos(bearing)
        cloud[state.Z + i] = cloud[state.RELEASE_KM + i] = height * rise_km
        cloud[state.MASS + i] = cloud[state.RELEASE_MASS + i] = weight
        cloud[state.HOUR + i] = cloud[state.RELEASE_HOUR + i] = hour
        cloud[state.PHI + i] = phi
        cloud[state.VISCOUS_DRAG + i] = source.sizes[size, VISCOUS]
        cloud[state.FORM_DRAG + i] = source.sizes[size, FORM]
        cloud[state.RISE + i] = rise_km
        cloud[state.UMBRELLA_KM2 + i] = source.pulses[pulse, PULSE_UMBRELLA]
        cloud[state.PULSE_START + i] = source.pulses[pulse, LOW]
        cloud[state.PULSE_END + i] = source.pulses[pulse, HIGH]
    for i in range(0, BLOCK, WIDTH):
        per_mm = exp2(load(cloud, state.PHI + i))
        viscous, form = load(cloud, state.VISCOUS_DRAG + i), load(cloud, state.FORM_DRAG + i)
        store(cloud, state.VISCOUS_DRAG + i, viscous * per_mm * per_mm)
        store(cloud, state.FORM_DRAG + i, form * per_mm)
        for row in (state.TRAVELLED, state.WALKED, state.VELOCITY_X, state.VELOCITY_Y):
            store(cloud, row + i, all_of(0.0))
    return total
