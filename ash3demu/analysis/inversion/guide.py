"""A quick regression on the emulator's recent answers. It only guides proposals."""

import numpy as np
from scipy.linalg import solve

from ash3demu.arrays import Floats

_MOST_CENTRES, _LENGTHS, _RIDGE = 700, (1.0, 2.0, 4.0), 1e-7
_EVEN = 0.25  # of the metric. The rest follows the directions in which the deposit changes.


def _ridge(basis: Floats, y: Floats, weight: Floats, penalty: float) -> Floats:
    weighted = basis * weight[:, None]
    normal = weighted.T @ weighted
    normal[np.diag_indices_from(normal)] += penalty * (weight @ weight)
    return np.asarray(solve(normal, weighted.T @ (y * weight[:, None]), assume_a="pos"))


class Guide:
    """Linear terms and radial basis functions, fitted to rows with the given weights."""

    def __init__(self, x: Floats, y: Floats, weight: Floats, judged: Floats) -> None:
        """`judged` turns a row of errors into those that matter."""
        self._centre, self._level = np.average(x, 0, weight), np.average(y, 0, weight)
        spread = np.sqrt(np.average((x - self._centre) ** 2, 0, weight))
        scale = np.where(spread > 1e-9, 1 / (spread + 1e-9), 0)
        y = y - self._level
        slopes = _ridge((x - self._centre) * scale, y @ judged, weight, 1e-3)
        sizes, axes = np.linalg.eigh(slopes @ slopes.T)
        pull = np.sqrt(np.maximum(sizes, 0) / (sizes.sum() + 1e-30) + _EVEN / len(sizes))
        self._metric = scale[:, None] * axes * pull
        z = (x - self._centre) @ self._metric
        rng = np.random.default_rng(0)
        trial = rng.permutation(len(x)) < len(x) // 10
        count, chance = min((~trial).sum() // 2, _MOST_CENTRES), weight[~trial]
        self._centres = rng.choice(z[~trial], count, replace=False, p=chance / chance.sum())

        def error(length: float) -> float:
            basis = self._basis(z, length)
            fitted = _ridge(basis[~trial], y[~trial], weight[~trial], _RIDGE)
            miss = (basis[trial] @ fitted - y[trial]) @ judged
            return float(np.median(np.linalg.norm(miss, axis=1)))

        self._length = min(_LENGTHS, key=error) if trial.any() else _LENGTHS[0]
        self._coefficients = _ridge(self._basis(z, self._length), y, weight, _RIDGE)

    def _basis(self, z: Floats, length: float) -> Floats:
        squares = (z**2).sum(1)[:, None] + (self._centres**2).sum(1) - 2 * z @ self._centres.T
        return np.hstack([np.ones((len(z), 1)), z, 1 / np.sqrt(1 + squares / length**2)])

    def __call__(self, x: Floats) -> Floats:
        """The regression's outputs for each row of inputs."""
        basis = self._basis((x - self._centre) @ self._metric, self._length)
        return np.asarray(self._level + basis @ self._coefficients)
