"""A puff that falls from the column's top and drifts with the wind. See Yang et al. (2020)."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.physics.column import Column


class Fall(NamedTuple):
    """Time and drift in each layer, shaped (scenario, layer), and 0 above the source's."""

    seconds: Floats
    east_km: Floats
    north_km: Floats


class Distances(NamedTuple):
    """The paper's three advected distances, in km."""

    total: Floats
    weighted: Floats
    root_sum_square: Floats


def falling_puff(column: Column, fall_ms: Floats) -> Fall:
    """A puff spends dz / w in each layer up to the source's, and drifts by that times the wind."""
    below_top = np.arange(fall_ms.shape[-1]) <= column.top[:, None]
    seconds = below_top * 1000 * column.layer_km / fall_ms
    return Fall(seconds, seconds * column.u_ms / 1000, seconds * column.v_ms / 1000)


def log_load(fall: Fall, diffusivity_m2s: Floats, site_km: tuple[float, float]) -> Floats:
    """The logarithm of a puff's load at a site, up to a constant: the paper's equation 2.7.

    After a fall of T seconds it lands as a Gaussian with variance 2 K T about its drifted centre.
    The load itself may underflow far from the plume.
    """
    seconds, east, north = (part.sum(axis=1) for part in fall)
    variance_km2 = np.maximum(2e-6 * diffusivity_m2s * seconds, 1e-6)
    miss_km2 = (east - site_km[0]) ** 2 + (north - site_km[1]) ** 2
    return np.asarray(-np.log(variance_km2) - miss_km2 / (2 * variance_km2))


def along_and_across(
    east: Floats, north: Floats, site_km: tuple[float, float], turning: bool
) -> list[Floats]:
    """A vector's parts along and across the bearing to a site, or its length if it never turns."""
    if not turning:
        return [np.hypot(east, north)]
    # Not through an angle, whose round-off would leave a faint copy of one in the other.
    sine, cosine = np.divide(site_km, np.hypot(*site_km)) if any(site_km) else (0.0, 1.0)
    return [east * sine + north * cosine, east * cosine - north * sine]


def advected_distances(seconds: Floats, drift_km: Floats) -> Distances:
    """The paper's equations 3.1 to 3.4, for the drift along one direction, whose sign is kept.

    A layer's weight is in inverse proportion to the time from the source to the layer's floor.
    """
    elapsed = np.cumsum(seconds[:, ::-1], axis=1)[:, ::-1]
    weight = np.divide(1.0, elapsed, out=np.zeros_like(elapsed), where=elapsed > 0)
    return Distances(
        total=drift_km.sum(axis=1),
        weighted=(drift_km * weight).sum(axis=1) / weight.sum(axis=1),
        root_sum_square=np.sqrt((drift_km**2).sum(axis=1)),
    )
