"""Grain sizes on the phi scale, in bins one phi wide."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ash3demu.arrays import Floats, Ints
from ash3demu.physics.scenario import GRAIN_FILE, Scenarios, distinct

_FINEST_PHI = 13


@dataclass(frozen=True, eq=False)
class GrainTable:
    """A measured distribution."""

    name: str
    rows: Floats  # each class's middle in phi, and its fraction

    def __str__(self) -> str:
        return self.name

    def in_bins(self, bins_phi: Ints) -> Floats:
        """A class between two bins is shared between them, and the tails go to the end bins."""
        phi, fraction = self.rows.T
        shares = 1 - abs(np.clip(phi, bins_phi[0], bins_phi[-1])[:, None] - bins_phi)
        return np.asarray(fraction @ np.maximum(shares, 0))


def diameter_mm(phi: Floats | Ints | int) -> Floats:
    return np.asarray(np.exp2(-np.asarray(phi, dtype=float)))


def nearest_bin(phi: Floats, bins_phi: Ints) -> Ints:
    """The bin that holds each size. A size on the edge of two bins goes to the finer."""
    return np.asarray(np.clip(np.floor(phi + 0.5), bins_phi[0], bins_phi[-1]), dtype=int)


def bin_fractions(mean_phi: Floats, sd_phi: Floats, bins_phi: Ints) -> Floats:
    """Mass fraction of each bin, shaped (scenario, bin), for sizes that are normal in phi.

    A bin holds the probability within half a phi of it, and the tails go to the end bins.
    An sd of 0 puts everything in the bin that holds the mean.
    """
    edges = np.concatenate([[-np.inf], bins_phi[:-1] + 0.5, [np.inf]])
    spread = sd_phi > 0
    with np.errstate(over="ignore"):
        z = (edges - mean_phi[:, None]) / np.where(spread, sd_phi, 1.0)[:, None]
    low, high = z[:, :-1], z[:, 1:]
    # Differences are taken in the nearer tail, where they keep their digits.
    normal = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
    single = nearest_bin(mean_phi, bins_phi)[:, None] == bins_phi
    return np.asarray(np.where(spread[:, None], normal, single))


def size_fractions(scenarios: Scenarios, bins_phi: Ints) -> Floats:
    """The same for whichever kind of distribution the scenarios have, after any aggregation."""
    if "aggregate_fraction" not in scenarios:
        return _as_erupted(scenarios, bins_phi)
    every = np.arange(bins_phi[0], max(bins_phi[-1], _FINEST_PHI) + 1)
    fractions = _as_erupted(scenarios, every)
    fine = np.clip(every + 1 - scenarios["aggregate_from_phi"][:, None], 0, 1)
    moved = fractions * fine * scenarios["aggregate_fraction"][:, None]
    into = bin_fractions(scenarios["aggregate_mean_phi"], scenarios["aggregate_sd_phi"], every)
    fractions += moved.sum(axis=1, keepdims=True) * into - moved
    return np.add.reduceat(fractions, np.arange(len(bins_phi)), axis=1)


def _as_erupted(scenarios: Scenarios, bins_phi: Ints) -> Floats:
    if GRAIN_FILE in scenarios:
        tables, which = distinct(scenarios[GRAIN_FILE])
        return np.array([table.in_bins(bins_phi) for table in tables])[which]
    fractions = bin_fractions(scenarios["grain_mean_phi"], scenarios["grain_sd_phi"], bins_phi)
    if "grain2_fraction" in scenarios:
        second = bin_fractions(scenarios["grain2_mean_phi"], scenarios["grain2_sd_phi"], bins_phi)
        share = scenarios["grain2_fraction"][:, None]
        fractions = (1 - share) * fractions + share * second
    return fractions
