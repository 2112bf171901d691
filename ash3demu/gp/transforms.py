"""Rising maps of an output to a scale on which it is nearer to normal."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri

from ash3demu.arrays import Bools, Floats

Scale = Literal["none", "sqrt", "log", "normal-score"]
_LOG_OFFSET = 1e-3  # of the mean output
_NODES, _WEIGHTS = hermegauss(21)


@dataclass(frozen=True)
class Transform:
    """A change of scale for an output, and the way back."""

    scale: Scale
    offset: float = 0.0  # added before a logarithm, so that zeros have one
    knots: Floats = field(default_factory=lambda: np.zeros((2, 1)))  # values, and their scores

    @classmethod
    def fit(cls, scale: Scale, y: Floats) -> Self:
        """The transform of this kind for the outputs y.

        Normal scores are at i / (n + 1), and tied values share the mean of their i.
        """
        if scale == "normal-score":
            values, counts = np.unique(y, return_counts=True)
            ranks = counts.cumsum() - (counts - 1) / 2
            return cls(scale, knots=np.array([values, ndtri(ranks / (len(y) + 1))]))
        return cls(scale, (_LOG_OFFSET * float(y.mean()) or 1e-30) if scale == "log" else 0.0)

    def forward(self, y: Floats) -> Floats:
        """Outputs on the new scale."""
        if self.scale == "normal-score":
            return np.asarray(np.interp(y, self.knots[0], self.knots[1]))
        if self.scale == "log":
            return np.asarray(np.log(y + self.offset))
        return np.sqrt(y) if self.scale == "sqrt" else y

    def back(self, z: Floats) -> Floats:
        """Values on the first scale. This is right for quantiles, but not for a mean."""
        if self.scale == "normal-score":
            return np.asarray(np.interp(z, self.knots[1], self.knots[0]))
        if self.scale == "log":
            y = np.exp(np.minimum(z, 300)) - self.offset
            return np.where(y > 1e-9 * self.offset, y, 0.0)  # less is the round-off of a zero
        return np.maximum(z, 0) ** 2 if self.scale == "sqrt" else z

    def moments(self, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """The mean and sd on the first scale, of what is normal on this one."""
        if self.scale == "none":
            return mean, sd
        values = self.back(mean[..., None] + sd[..., None] * _NODES)
        weights = _WEIGHTS / _WEIGHTS.sum()
        first = values @ weights
        return first, np.sqrt((values - first[..., None]) ** 2 @ weights)

    def at_end(self, centre: Floats, upper: Floats) -> Bools:
        """Which predictions have reached an end of the scale.

        Normal scores cannot pass the values that they were made from. An end at 0 is real.
        """
        least, most = self.knots[0, [0, -1]]
        return np.asarray(((upper >= most) & (most > 0)) | ((centre <= least) & (least > 0)))
