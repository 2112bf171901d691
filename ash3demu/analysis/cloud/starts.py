"""A first mixture from scikit-learn, fitted to points of equal mass, and how many components."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from ash3demu.analysis.cloud.mixture import AshMixture
from ash3demu.arrays import Floats

POINTS_PER_COMPONENT = 10
LEAST_SD = 1e-3  # of the cloud's own
_TRIED = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
_FEW, _PARAMETERS = 8, 10  # components; the numbers in each
_FLATTENED = np.array([1, 1, 0.15])
_EMPTY = 3  # points' worth of weight


class Start(NamedTuple):
    """One of scikit-learn's mixtures, fitted to points whose axes were stretched."""

    estimator: Any
    stretch: Floats  # of each axis, as the estimator saw it

    def mixture(self) -> AshMixture:
        """Its components, with the stretch undone."""
        found, stretch = self.estimator, self.stretch
        covariances = found.covariances_ / np.outer(stretch, stretch)
        return AshMixture(found.weights_.clip(1e-12), found.means_ / stretch, covariances)

    def score(self, drawn: Floats) -> float:
        """The mean log density of some points, with the stretch undone."""
        return float(self.estimator.score(drawn * self.stretch) + np.log(self.stretch).sum())


def _fitted(estimator: Any, drawn: Floats, stretch: Floats) -> Start:
    with warnings.catch_warnings(action="ignore"):  # it stops near a mode, if not at one
        return Start(estimator.fit(drawn * stretch), stretch)


def plain(drawn: Floats, components: int, seed: int) -> Start:
    """Fit a given number of components by maximum likelihood.

    k-means, which starts it, may split one puff by height and leave two others as one. So a few
    components are also tried with heights flattened.
    """
    stretches = [np.ones(3), _FLATTENED] if 1 < components <= _FEW else [np.ones(3)]
    fits = (
        _fitted(GaussianMixture(components, reg_covar=LEAST_SD**2, random_state=seed), drawn, by)
        for by in stretches
    )
    return max(fits, key=lambda fit: fit.score(drawn))


def bayesian(drawn: Floats, components: int, seed: int) -> AshMixture:
    """Fit under a Dirichlet-process prior, and drop the components that it leaves empty."""
    # The usual prior is as wide as the whole cloud, which would smear puffs that are far apart.
    rough = plain(drawn, min(components, best_count(drawn, "bic", seed)), seed)
    weights, within = rough.estimator.weights_, rough.estimator.covariances_
    estimator = BayesianGaussianMixture(
        n_components=components,
        covariance_prior=3 * np.average(within, 0, weights),
        mean_precision_prior=1e-6,
        reg_covar=LEAST_SD**2,
        tol=1e-5 * len(drawn),  # of a sum over the points, where the plain one's is of their mean
        max_iter=300,
        random_state=seed,
    )
    found = _fitted(estimator, drawn, rough.stretch).mixture()
    return found.take(np.flatnonzero(found.mass_kg >= min(_EMPTY / len(drawn), 1 / components)))


def penalty(components: int, points: int) -> float:
    """The Bayesian information criterion's cost of components, for each point: k ln(n) / 2n.

    n is the number of points, and k that of parameters, of which a component has 10.
    """
    return float(_PARAMETERS * components * np.log(points) / (2 * points))


def best_count(drawn: Floats, by: str, seed: int, near: int = 1) -> int:
    """The number of components with the best BIC, or the best score on held-out points.

    The search goes up from a third of `near`, and stops after two counts that are no better.
    """
    points, costs = len(drawn), dict[int, float]()
    most = min(points // (2 * POINTS_PER_COMPONENT), len(np.unique(drawn, axis=0)))
    counts = _TRIED[: np.searchsorted(_TRIED, most, "right")]
    for count in counts[counts >= min(near / 3, most / 3)].tolist():
        if by == "bic":
            costs[count] = penalty(count, points) - plain(drawn, count, seed).score(drawn)
        else:
            costs[count] = -plain(drawn[points // 4 :], count, seed).score(drawn[: points // 4])
        if min(costs, key=costs.__getitem__) not in list(costs)[-2:]:
            break
    return min(costs, key=costs.__getitem__, default=1)
