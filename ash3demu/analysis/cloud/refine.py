"""Expectation-maximisation with each point's own mass, and with the ground as a mirror.

scikit-learn's mixtures know neither, so their fit is the start of this one.
"""

import numpy as np

from ash3demu.analysis.cloud.mixture import MIRROR, AshMixture
from ash3demu.arrays import Floats

_AT_ONCE = 4000
_LEAST_SHARE = 1e-12
_NEAR_SDS = 5.0


def _step(
    mixture: AshMixture, km: Floats, share: Floats, floor: Floats
) -> tuple[AshMixture, float]:
    """One round: share each point among the components, and give each its points' moments."""
    heights = mixture.mean_km[:, 2] / np.sqrt(mixture.covariance_km2[:, 2, 2])
    sides = (1, MIRROR) if heights.min() < _NEAR_SDS else (1,)
    sums, score = np.zeros((len(heights), 16)), 0.0
    for start in range(0, len(km), _AT_ONCE):
        images = [km[start : start + _AT_ONCE] * side for side in sides]
        parts = np.array([mixture.log_parts(image) for image in images])
        parts -= (top := parts.max(axis=(0, 1)))
        total = np.exp(parts.clip(-60, None, out=parts), out=parts).sum(axis=(0, 1))
        own = share[start : start + _AT_ONCE]
        score += float(own @ (top + np.log(total)))
        for image, claims in zip(images, parts, strict=True):
            terms = np.c_[np.ones(len(image)), image]
            products = terms[:, :, None] * terms[:, None] * (own / total)[:, None, None]
            sums += claims @ products.reshape(-1, 16)
    # Weighted sums of (1, x, y, z) times itself hold each mass, mean and second moment.
    moments = sums.reshape(-1, 4, 4)
    mass = moments[:, 0, 0]
    mean = moments[:, 0, 1:] / mass[:, None]
    scatter = moments[:, 1:, 1:] / mass[:, None, None] - mean[:, :, None] * mean[:, None]
    return AshMixture(mass.clip(_LEAST_SHARE), mean, at_least(scatter, floor)), score


def at_least(covariance: Floats, floor: Floats) -> Floats:
    """Widen covariances, so that none is narrower than the ellipsoid with the sds `floor`."""
    scale = np.outer(floor, floor)
    sizes, axes = np.linalg.eigh(covariance / scale)
    return np.asarray((axes * sizes.clip(1)[:, None]) @ axes.mT * scale)


def refined(
    mixture: AshMixture, km: Floats, share: Floats, floor: Floats, tolerance: float, steps: int
) -> tuple[AshMixture, float]:
    """Improve a mixture until the points' mean log density settles, and give that too.

    Masses, of the points and of the components, are shares of the whole.
    """
    before = -np.inf
    for _ in range(steps):
        mixture, score = _step(mixture, km, share, floor)
        if score - before < tolerance:
            break
        before = score
    return mixture, score
