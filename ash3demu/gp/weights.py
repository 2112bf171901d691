"""Families of weight functions w(t) on [0, 1], for dynamic relevance determination.

Each gives ln w on a grid with its Jacobian. Parameters have normal priors with a mean of 0.
"""

from typing import Literal, NamedTuple, Protocol

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit, logit

from ash3demu.arrays import Floats

Weights = Literal["b-spline", "double-exponential", "fourier", "hinge", "ard"]
_SPLINES, _HARMONICS, _KNOTS = 9, 4, 3
_LEVEL_SD, _USUAL_DECAY = 3.0, 4.0


class WeightFamily(Protocol):
    """Weights over height that are set by a few parameters."""

    @property
    def prior_sd(self) -> Floats:
        """Of each parameter, whose prior mean is 0."""

    def starts(self) -> list[Floats]:
        """Parameters to search from."""

    def __call__(self, parameters: Floats) -> tuple[Floats, Floats]:
        """ln w and its Jacobian."""


class LogLinear(NamedTuple):
    """Weights whose logarithm is a sum of basis functions B: ln w = Σ ψ B."""

    basis: Floats  # (t, parameter)
    prior_sd: Floats

    def starts(self) -> list[Floats]:
        """Search from even weights."""
        return [np.zeros(len(self.prior_sd))]

    def __call__(self, parameters: Floats) -> tuple[Floats, Floats]:
        """ln w and its Jacobian."""
        return self.basis @ parameters, self.basis


class Mixture(NamedTuple):
    """Weights w = exp(ψ₀) Σ exp(ψ) B, for a basis B that is never negative."""

    basis: Floats
    prior_sd: Floats

    def starts(self) -> list[Floats]:
        """Search from even weights."""
        return [np.zeros(len(self.prior_sd))]

    def __call__(self, parameters: Floats) -> tuple[Floats, Floats]:
        """ln w and its Jacobian."""
        parts = self.basis * np.exp(parameters[1:])
        total = parts.sum(axis=1)
        return parameters[0] + np.log(total), np.c_[np.ones(len(total)), parts / total[:, None]]


class DoubleExponential(NamedTuple):
    """From a peak at τ, w decays at the rate λκ above and λ/κ below."""

    t: Floats
    prior_sd: Floats = np.array([_LEVEL_SD, 2.0, 1.5, 1.5])  # of ln peak, logit τ, ln λ and ln κ

    def starts(self) -> list[Floats]:
        """Search from a low, a middle and a high peak."""
        return [np.array([0, logit(peak), 0, 0]) for peak in (0.2, 0.5, 0.8)]

    def __call__(self, parameters: Floats) -> tuple[Floats, Floats]:
        """ln w and its Jacobian."""
        level, peak, log_decay, log_skew = parameters[0], expit(parameters[1]), *parameters[2:]
        side = np.where(self.t > peak, 1.0, -1.0)
        rate = _USUAL_DECAY * np.exp(log_decay + side * log_skew)
        fall = rate * abs(self.t - peak)
        by_peak = side * rate * peak * (1 - peak)
        return level - fall, np.c_[np.ones(len(fall)), by_peak, -fall, -side * fall]


def family(name: Weights, t: Floats) -> WeightFamily:
    """The named family of weight functions, on the grid t."""

    def with_level(*sds: float) -> Floats:
        return np.array([_LEVEL_SD, *sds])

    ones = np.ones(len(t))
    if name == "double-exponential":
        return DoubleExponential(t)
    if name == "b-spline":
        knots = np.r_[[0] * 3, np.linspace(0, 1, _SPLINES - 2), [1] * 3]
        return Mixture(BSpline(knots, np.eye(_SPLINES), 3)(t), with_level(*[2.5] * _SPLINES))
    if name == "fourier":
        order = np.arange(1, _HARMONICS + 1)
        angles = 2 * np.pi * np.outer(t, order)
        basis = np.c_[ones, np.cos(angles), np.sin(angles)]
        return LogLinear(basis, with_level(*np.tile(2 / order, 2)))
    if name == "hinge":
        past = t[:, None] - np.arange(1, _KNOTS + 1) / (_KNOTS + 1)
        basis = np.c_[ones, past.clip(0), (-past).clip(0)]
        return LogLinear(basis, with_level(*[12.0] * (2 * _KNOTS)))
    return LogLinear(np.c_[ones, np.eye(len(t))], with_level(*[2.5] * len(t)))
