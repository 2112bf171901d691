"""How well a predicted deposit explains the measured one, on a log scale."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr

from ash3demu.analysis.inversion.cholesky import factorise, fill_covariance, padded_rows
from ash3demu.arrays import Floats
from ash3demu.formats.observations import Observations
from ash3demu.physics.lanes import WIDTH

_NOTHING = 1e-12


class Discrepancy(NamedTuple):
    """The error between ln(measured) and ln(simulated) that even the true eruption has."""

    sd: Floats
    shared: Floats  # the part of its variance that nearby sites share
    range_km: Floats


def on_log_scale(mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of ln(deposit), from an emulator's mean and sd of the deposit.

    Where it predicts nothing, its sd sets the level.
    """
    level = np.hypot(mean, sd / 2) + _NOTHING
    return np.log(level), np.log1p((sd / level) ** 2)


class Likelihood:
    """The probability of the observations, given a predicted deposit.

    The logarithms of the measured values are jointly normal, with the covariance
    shared · sd² · exp(-distance / range) between sites. Given them, each bound counts on its own.
    """

    def __init__(self, found: Observations) -> None:
        self.exact = found.bound == 0
        self.logs = np.log(found.value)
        self._measurement_variance = found.log_variance
        self._sides = found.bound[~self.exact]
        self._order = np.argsort(~self.exact, kind="stable")  # the measured sites come first
        apart, measured = cdist(found.km, found.km), int(self.exact.sum())
        self._apart = apart[np.ix_(self._order, self._order[:measured])].astype("f4")
        widest = max(float(apart.max()), 1e-3)
        spacing = np.median(np.where(apart > 0, apart, widest).min(axis=1))
        self.range_km = min(float(spacing), widest / 2), widest  # what the survey can tell
        self._alike, self._own = np.zeros_like(self._apart), np.zeros(len(apart))
        self._factors = np.zeros((padded_rows(len(apart) + 1), measured, WIDTH), "f4")

    def with_errors_like(self, deposits: Floats) -> Self:
        """The same, where the emulator also errs as these rows of log deposits differ.

        Much of its error is the deposit of a slightly different eruption, which no number of sites
        averages away. So its variance counts once more, with the rows' correlation between sites.
        """
        changes = deposits - deposits.mean(axis=0)
        changes /= np.linalg.norm(changes, axis=0) + _NOTHING
        changed = copy(self)
        changed._own = (changes**2).sum(axis=0)
        changed._alike = (changes[:, self._order].T @ changes[:, self.exact]).astype("f4")
        return changed

    def __call__(self, mean: Floats, variance: Floats, discrepancy: Discrepancy) -> Floats:
        """The log likelihood of each eruption, up to a constant.

        `mean` and `variance` are from `on_log_scale`, shaped (eruption, site).
        """
        sd, shared, range_km = discrepancy
        total = sd[:, None] ** 2 + (1 + self._own) * variance + self._measurement_variance
        by_site = np.array([self.logs - mean, total, np.sqrt(variance)])[..., self._order]
        found = np.empty(len(mean))
        for first in range(0, len(mean), WIDTH):
            lanes = np.minimum(first + np.arange(WIDTH), len(mean) - 1)
            miss, own_total, error = np.ascontiguousarray(by_site[:, lanes].mT, "f4")
            sill, reach_km = (values[lanes].astype("f4") for values in (shared * sd**2, range_km))
            fill_covariance(self._apart, self._alike, sill, reach_km, error, self._factors)
            found[lanes] = self._in_lanes(miss, own_total)
        return found

    def _in_lanes(self, miss: Floats, total: Floats) -> Floats:
        factors, (sites, measured) = self._factors, self._apart.shape
        diagonal = np.arange(measured)
        factors[diagonal, diagonal], factors[sites] = total[:measured], miss[:measured]
        factorise(factors)
        whitened, reach = factors[sites].astype(float), factors[measured:sites]
        found = -(0.5 * whitened**2 + np.log(factors[diagonal, diagonal])).sum(axis=0)
        if len(self._sides):
            spread = np.sqrt(total[measured:] - (reach**2).sum(axis=1))
            beyond = self._sides[:, None] * ((whitened * reach).sum(axis=1) - miss[measured:])
            found += log_ndtr(beyond / spread).sum(axis=0)
        return np.asarray(found)
