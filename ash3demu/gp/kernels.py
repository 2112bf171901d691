"""Separable correlation functions: a product, over the inputs, of a function of distance.

A kernel works on one input at a time and adds to a shared exponent E, with correlation exp(-E).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist

from ash3demu.arrays import Floats

Family = Literal["power-exponential", "matern52"]

_ROOT_5 = np.sqrt(5.0)
_CLOSEST = 1e-150  # stands in for a distance of 0 under a logarithm
_FARTHEST_EXPONENT = 100.0  # smaller correlations would only make slow denormal numbers
BLOCK = 32_768  # values at a time, to stay in the processor's cache


@dataclass(frozen=True)
class Kernel:
    """The correlation between two runs, as a function of their inputs.

    With s = beta |x - x'| for each input, the correlation is the product of

    - exp(-s^alpha) for the power exponential;
    - (1 + √5 s + 5 s² / 3) exp(-√5 s) for Matérn 5/2, which has no use for alpha.
    """

    family: Family
    beta: Floats  # inverse ranges
    alpha: Floats

    def correlation(self, a: Floats, b: Floats) -> Floats:
        """The matrix of correlations between the rows of a and those of b."""
        if self.family == "power-exponential" and (self.alpha == 2).all():
            return from_exponent(cdist(a * self.beta, b * self.beta, "sqeuclidean"))
        out = np.empty((len(a), len(b)))
        rows = max(1, BLOCK // max(len(b), 1))
        for start in range(0, len(a), rows):
            block = a[start : start + rows]
            exponent = np.zeros((len(block), len(b)))
            for i in range(len(self.beta)):
                exponent += self.term(i, log_distance(block[:, i, None] - b[:, i]))
            out[start : start + rows] = from_exponent(exponent)
        return out

    def term(self, i: int, log_d: Floats) -> Floats:
        """Input i's share of the exponent."""
        log_s = log_d + np.log(self.beta[i])
        if self.family == "power-exponential":
            log_s *= self.alpha[i]
            return np.asarray(np.exp(log_s, out=log_s))
        s = _ROOT_5 * np.exp(log_s)
        return np.asarray(s - np.log1p(s + s * s / 3))

    def gradients(self, i: int, log_d: Floats, term: Floats, weight: Floats) -> tuple[float, float]:
        """The weighted sums of that share's derivatives by ln beta and by alpha."""
        if self.family == "power-exponential":
            weighted = weight * term
            total = float(weighted.sum())
            return self.alpha[i] * total, float(weighted @ log_d) + np.log(self.beta[i]) * total
        s = _ROOT_5 * self.beta[i] * np.exp(log_d)
        return float(weight @ (s * s * (1 + s) / (3 + 3 * s + s * s))), 0.0


def log_distance(difference: Floats) -> Floats:
    """ln |difference|, kept finite at 0."""
    distance = np.abs(difference)
    return np.log(np.maximum(distance, _CLOSEST, out=distance), out=distance)


def from_exponent(exponent: Floats) -> Floats:
    """The correlation exp(-E), written over E, which may be the largest array of a fit."""
    np.minimum(exponent, _FARTHEST_EXPONENT, out=exponent)
    return np.asarray(np.exp(np.negative(exponent, out=exponent), out=exponent))
