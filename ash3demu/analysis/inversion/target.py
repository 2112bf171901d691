"""The posterior's density at each point.

The amount and the discrepancy's sd are measured from anchors: the values that best suit the slow
coordinates. So they need not follow every move of those.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ash3demu.analysis.inversion.coordinates import Coordinates
from ash3demu.analysis.inversion.guide import Guide
from ash3demu.analysis.inversion.likelihood import Discrepancy, Likelihood, on_log_scale
from ash3demu.arrays import Floats
from ash3demu.core.scenarios import Scenarios

Forward = Callable[[Scenarios], tuple[Floats, Floats]]  # the mean and sd, by scenario and site
DISCREPANCY_SD = (0.01, 3.0)
_MOST_SHARED = 0.99
_AROUND = np.array([[-1e-5], [1e-5]])


class _Fast(NamedTuple):
    log_amount: Floats  # over the prior's largest
    discrepancy: Floats  # a row for each point
    log_prior: Floats


@dataclass(frozen=True)
class Target:
    """The posterior of the free inputs and the discrepancy, given the observations.

    Deposits are shaped (point, 2, site): the mean and the variance of their logarithm. A fast
    amount is the prior's largest in them.
    """

    coordinates: Coordinates
    forward: Forward
    likelihood: Likelihood

    def deposits(self, points: Floats) -> Floats:
        """Ask the emulator."""
        return np.stack(on_log_scale(*self.forward(self.coordinates.scenarios(points))), axis=1)

    def _misses(self, deposits: Floats) -> Floats:
        return np.asarray((self.likelihood.logs - deposits[:, 0])[:, self.likelihood.exact])

    def anchors(self, deposits: Floats) -> Floats:
        """The log amount and log discrepancy that suit each deposit."""
        miss, span = self._misses(deposits), self.coordinates.amounts
        width = np.log(span.high / span.low) if span else 0.0
        margin = min(0.05, width / 2)
        amount = np.clip(miss.mean(axis=1), margin - width, -margin)
        sd = np.sqrt(((miss - amount[:, None]) ** 2).mean(axis=1))
        return np.column_stack([amount, np.log(np.clip(sd, 0.02, 2.0))])

    def fast(self, points: Floats, anchors: Floats) -> _Fast:
        """The amount and the discrepancy at each point, and its log prior density."""
        slow = self.coordinates.slow
        shared, reach, sd_offset = points[:, slow : slow + 3].T
        log_prior = -0.5 * (points[:, 1 : slow + 2] ** 2).sum(axis=1)
        log_amount, sd = anchors[:, 0], np.exp(anchors[:, 1] + sd_offset)
        log_prior[(sd < DISCREPANCY_SD[0]) | (sd > DISCREPANCY_SD[1])] = -np.inf
        if span := self.coordinates.amounts:
            log_amount = log_amount + points[:, -1]
            below, above = span.share_below(span.high * np.exp(log_amount + _AROUND))
            with np.errstate(divide="ignore"):
                log_prior += np.log(above - below)
        near, far = self.likelihood.range_km
        range_km = near * (far / near) ** ndtr(reach)
        discrepancy = np.column_stack([sd, _MOST_SHARED * ndtr(shared), range_km])
        return _Fast(log_amount, discrepancy, log_prior)

    def density(self, points: Floats, deposits: Floats) -> tuple[Floats, Floats]:
        """The log prior and the log likelihood of each point."""
        fast = self.fast(points, self.anchors(deposits))
        mean, found = deposits[:, 0] + fast.log_amount[:, None], np.zeros(len(points))
        rows = np.isfinite(fast.log_prior)
        discrepancy = Discrepancy(*fast.discrepancy[rows].T)
        found[rows] = self.likelihood(mean[rows], deposits[rows, 1], discrepancy)
        return fast.log_prior, found

    def guide(self, points: Floats, deposits: Floats, logs: Floats) -> Guide:
        """A regression of these deposits, which follows those that fit well most closely."""
        miss = self._misses(deposits)
        if self.coordinates.amounts:  # which takes up a common factor
            miss = miss - miss.mean(axis=1, keepdims=True)
        size = np.sqrt((miss**2).mean(axis=1)) + 1e-3
        noise = np.maximum(size / np.quantile(size, 0.25), 1) ** 4
        y = np.hstack([deposits[:, 0], np.log(deposits[:, 1] + 1e-6)])
        return Guide.fit(self.coordinates.features(points), y, miss, noise, logs)

    def guessed(self, guide: Guide, points: Floats) -> Floats:
        """A guide's deposits, which are far quicker than the emulator's."""
        deposits = guide(self.coordinates.features(points)).reshape(len(points), 2, -1)
        deposits[:, 1] = np.exp(np.minimum(deposits[:, 1], 0.5))
        return deposits
