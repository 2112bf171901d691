"""Generalised least squares on independent blocks, with bounds turned into noisy values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import erfcx

from ash3demu.arrays import Floats, Ints

_LEAST_PULL = 1e-4


class Solution(NamedTuple):
    """A solved regression, with the parts that its gradient and predictions reuse."""

    inverses: Sequence[Floats]  # of each block's covariance K
    weighted: Floats  # K⁻¹ H, for the trend's matrix H
    spread: Floats  # the covariance of the coefficients
    coefficients: Floats
    alpha: Floats  # K⁻¹ times the residuals
    log_likelihood: float  # with the coefficients integrated out

    def projected(self, block: int, rows: Ints) -> Floats:
        """The precision of one block's residuals: K⁻¹ - K⁻¹ H S Hᵀ K⁻¹, with S the spread."""
        return self.inverses[block] - self.weighted[rows] @ self.spread @ self.weighted[rows].T


def solve(blocks: Sequence[Ints], covariances: list[Floats], trend: Floats, y: Floats) -> Solution:
    """Fit y = H b + e by generalised least squares, where e has the block-diagonal covariance K.

    The coefficients are b = (Hᵀ K⁻¹ H)⁻¹ Hᵀ K⁻¹ y. With r = y - H b, the restricted log
    likelihood is -(ln |K| + ln |Hᵀ K⁻¹ H| + rᵀ K⁻¹ r) / 2, apart from a constant.
    """
    inverses, weighted, solved, log_det = [], np.empty_like(trend), np.empty_like(y), 0.0
    for rows, matrix in zip(blocks, covariances, strict=True):
        factor = cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)
        inverses.append(cho_solve(factor, np.eye(len(rows)), check_finite=False))
        weighted[rows], solved[rows] = inverses[-1] @ trend[rows], inverses[-1] @ y[rows]
        log_det += 2 * np.log(factor[0].diagonal()).sum()
    information = trend.T @ weighted
    spread = np.linalg.inv(information)
    coefficients = spread @ (weighted.T @ y)
    alpha = solved - weighted @ coefficients
    deviance = log_det + np.linalg.slogdet(information)[1] + alpha @ (y - trend @ coefficients)
    return Solution(inverses, weighted, spread, coefficients, alpha, -0.5 * float(deviance))


def stand_ins(
    limit: Floats, side: Ints, value: Floats, noise: Floats, alpha: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """The value and noise variance of a measurement that would act as each bound does.

    It is one damped step of expectation propagation, from the last `value` and `noise`. What all
    other sites say of this one is a normal. Its product with the stand-in is given the mean and
    variance of that normal cut off at the `limit`, keeping the `side` above (1) or below (-1).
    """
    mean, variance = value - alpha / precision, np.maximum(1 / precision - noise, 1e-9 * noise)
    z = side * (mean - limit) / np.sqrt(variance)
    mills = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
    shrink = np.clip(mills * (mills + z), _LEAST_PULL, 1 - _LEAST_PULL)
    pull = shrink / (1 - shrink) / variance
    target = mean + side * np.sqrt(variance) * mills / shrink
    both = pull + 1 / noise
    return (pull * target + value / noise) / both, 2 / both
