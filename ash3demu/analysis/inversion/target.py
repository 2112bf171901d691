"""The posterior's density, in coordinates that a sampler moves through easily.

A point's first coordinates are slow, because they need the emulator: the wind profile's number,
and each other free input's prior quantile as a normal score. The rest are fast: the amount, which
only scales the deposit, and the discrepancy. The amount and the discrepancy's sd are measured
from the values that best suit the slow ones, so they need not follow every move of those.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ash3demu.analysis.inversion.guide import Guide
from ash3demu.analysis.inversion.likelihood import Discrepancy, Likelihood, on_log_scale
from ash3demu.analysis.population import Population
from ash3demu.arrays import Floats
from ash3demu.core.inputs import AMOUNTS, WIND_FILE
from ash3demu.core.scenarios import Scenarios
from ash3demu.study.setup.drawing import scenarios_at, varied_inputs

Forward = Callable[[Scenarios], tuple[Floats, Floats]]  # the mean and sd, by scenario and site
LogDensity = Callable[[Floats], tuple[Floats, Floats]]  # the log prior and the log likelihood
DISCREPANCY_SD = (0.01, 3.0)
_MOST_SHARED = 0.99
_STEP = 1e-5
_RECENT, _WIND_AXES = 3000, 8


class _Fast(NamedTuple):
    log_amount: Floats
    discrepancy: Floats  # a row for each point
    log_prior: Floats


class Target:
    """The posterior of a population's free inputs and the discrepancy, given the observations."""

    def __init__(self, population: Population, forward: Forward, likelihood: Likelihood) -> None:
        self._population, self._forward, self._likelihood = population, forward, likelihood
        config = population.config
        self.free = varied_inputs(config, population.library)
        self._amount = next(name for name in AMOUNTS if name in config.inputs)
        self._span = config.inputs[self._amount]
        self._scored = [name for name in self.free if name not in (WIND_FILE, self._amount)]
        self.profiles = max(len(population.library.drawn), 1)
        self.slow = 1 + len(self._scored)
        self.size = self.slow + (3 if self._span.fixed else 4)
        self.evaluations = 0
        self._known: dict[bytes, Floats] = {}
        self._recent: deque[tuple[Floats, Floats]] = deque(maxlen=_RECENT)
        self._winds = _wind_axes(population)

    def start(self, count: int, rng: np.random.Generator) -> Floats:
        """Points to start from: slow coordinates from the prior, and fast ones near their best."""
        points = rng.standard_normal((count, self.size))
        points[:, 0] = rng.permutation(max(count, self.profiles))[:count] % self.profiles
        points[:, self.slow + 2 :] *= 0.1
        return points

    def scenarios(self, points: Floats, log_amount: Floats | None = None) -> Scenarios:
        """The eruption at each point. With no `log_amount`, it has the prior's largest amount."""
        shares = dict(zip(self._scored, ndtr(points[:, 1 : self.slow].T), strict=True))
        shares[WIND_FILE] = (points[:, 0] + 0.5) / self.profiles
        if not self._span.fixed:
            amount = np.full(len(points), np.inf) if log_amount is None else np.exp(log_amount)
            shares[self._amount] = self._span.share_below(amount)
        cube = np.column_stack([shares[name] for name in self.free])
        return scenarios_at(self._population.config, self._population.library, cube)

    def _deposits(self, points: Floats) -> Floats:
        """Means and variances of the log deposit for a unit amount: (2, point, site)."""
        keys = [point[: self.slow].tobytes() for point in points]
        if new := {key: i for i, key in enumerate(keys) if key not in self._known}:
            scenarios = self.scenarios(points[list(new.values())])
            mean, variance = on_log_scale(*self._forward(scenarios))
            found = np.stack([mean - np.log(self._span.high), variance], axis=1)
            self._known.update(zip(new, found, strict=True))
            self._recent.extend(zip(points[list(new.values())], found, strict=True))
            self.evaluations += len(new)
        return np.stack([self._known[key] for key in keys], axis=1)

    def keep_only(self, points: Floats) -> None:
        """Forget the stored deposits of all but these points."""
        keys = (point[: self.slow].tobytes() for point in points)
        self._known = {key: self._known[key] for key in keys if key in self._known}

    def anchors(self, points: Floats) -> Floats:
        """The log amount and log discrepancy that suit each point's slow coordinates."""
        return self._anchors(self._deposits(points)[0])

    def _anchors(self, mean: Floats) -> Floats:
        miss = (self._likelihood.logs - mean)[:, self._likelihood.exact]
        low, high = np.log([self._span.low, self._span.high])
        margin = min(0.05, (high - low) / 2)
        amount = np.clip(miss.mean(axis=1), low + margin, high - margin)
        sd = np.sqrt(((miss - amount[:, None]) ** 2).mean(axis=1))
        return np.column_stack([amount, np.log(np.clip(sd, 0.02, 2.0))])

    def fast(self, points: Floats, anchors: Floats) -> _Fast:
        """The amount and the discrepancy at each point, and its log prior density."""
        shared, reach, sd_offset = points[:, self.slow : self.slow + 3].T
        log_prior = -0.5 * (points[:, 1 : self.slow + 2] ** 2).sum(axis=1)
        log_amount, sd = anchors[:, 0], np.exp(anchors[:, 1] + sd_offset)
        log_prior[(sd < DISCREPANCY_SD[0]) | (sd > DISCREPANCY_SD[1])] = -np.inf
        if not self._span.fixed:
            log_amount = log_amount + points[:, -1]
            below, above = self._span.share_below(np.exp(log_amount + np.c_[[-_STEP, _STEP]]))
            with np.errstate(divide="ignore"):
                log_prior += np.log(above - below)
        near, far = self._likelihood.range_km
        range_km = near * (far / near) ** ndtr(reach)
        discrepancy = np.column_stack([sd, _MOST_SHARED * ndtr(shared), range_km])
        return _Fast(log_amount, discrepancy, log_prior)

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The log prior and the log likelihood of each point."""
        mean, variance = self._deposits(points)
        return self._density(points, mean, variance)

    def approximate(self) -> LogDensity:
        """A far quicker density, which is nearly the same around the recent points."""
        points = np.array([point for point, _ in self._recent])
        deposits = np.array([deposit for _, deposit in self._recent])
        mean, exact = deposits[:, 0], self._likelihood.exact
        miss = (self._likelihood.logs - mean)[:, exact].std(axis=1)
        shape = np.eye(2 * len(exact))[:, np.flatnonzero(exact)]
        shape -= shape.mean(axis=1, keepdims=True)  # the amount takes up a common factor
        y = np.hstack([mean, np.log(deposits[:, 1] + 1e-6)])
        weight = 1 / (miss + np.quantile(miss, 0.1) + 1e-3) ** 2
        guide = Guide(self._features(points), y, weight, shape)

        def density(some: Floats) -> tuple[Floats, Floats]:
            mean, log_variance = np.hsplit(guide(self._features(some)), 2)
            return self._density(some, mean, np.exp(np.minimum(log_variance, 0.5)))

        return density

    def _features(self, points: Floats) -> Floats:
        config, shares = self._population.config, ndtr(points[:, 1 : self.slow])
        found = [shares, self._winds[points[:, 0].astype(int)]]
        if "height_km" in self._scored:  # the source moves a whole layer at a time
            top = config.inputs["height_km"].at(shares[:, [self._scored.index("height_km")]])
            found.append(np.ceil((top - config.ground_km) / config.grid.layer_km))
        return np.hstack(found)

    def _density(self, points: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        fast = self.fast(points, self._anchors(mean))
        found = np.zeros(len(points))
        for i in np.flatnonzero(np.isfinite(fast.log_prior)):
            discrepancy = Discrepancy(*fast.discrepancy[i])
            found[i] = self._likelihood(mean[i] + fast.log_amount[i], variance[i], discrepancy)
        return fast.log_prior, found


def _wind_axes(population: Population) -> Floats:
    """For each profile, the principal components of its drift from each height."""
    config, profiles = population.config, population.library.drawn
    if len(profiles) < 2:
        return np.zeros((1, 1))
    heights = np.linspace(config.ground_km, config.inputs["height_km"].high, 30)
    drift = np.array(
        [one.anomalies(heights)[:2].cumsum(axis=1) / np.arange(1, 31) for one in profiles]
    )
    drift = drift.reshape(len(profiles), -1)
    left, sizes, _ = np.linalg.svd(drift - drift.mean(axis=0), full_matrices=False)
    return np.asarray((left * sizes)[:, :_WIND_AXES])
