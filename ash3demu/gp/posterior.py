"""The marginal posterior of a GaSP's parameters, under the jointly robust prior."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotri

from ash3demu.arrays import Floats
from ash3demu.gp.gasp import Trend, factorise, trend_matrix
from ash3demu.gp.kernels import BLOCK, Family, Kernel, from_exponent, log_distance

_PRIOR_A = 0.2


def marginal(covariance: Floats, h: Floats, y: Floats) -> tuple[float, Floats]:
    """Minus the log likelihood, with the trend and variance integrated out, and a matrix W.

    The derivative by any parameter is tr(W dK) / 2. Only lower triangles are read and given.
    """
    f = factorise(covariance, h, y)
    freedom, s2 = len(y) - h.shape[1], max(float(f.residual @ f.residual), 1e-200)
    log_dets = np.log(np.diag(f.lower)).sum() + np.log(np.abs(np.diag(f.triangle))).sum()
    v = np.column_stack([f.basis, f.residual * np.sqrt(freedom / s2)])
    v = solve_triangular(f.lower, v, lower=True, trans="T", check_finite=False)
    inverse, _ = dpotri(f.lower, lower=1, overwrite_c=1)
    w = dsyrk(-1.0, v, beta=1.0, c=inverse, lower=1, overwrite_c=1)
    return float(log_dets + freedom / 2 * np.log(s2)), w


class Posterior:
    """Minus the log marginal posterior of (ln beta, ln nugget, ln(2 - alpha)), and its gradient.

    -ln|K|/2 - ln|A|/2 - (n - q)/2 ln S² + a ln t - b t, where t = Σ C beta + nugget,
    C = n^(-1/p) for inputs that span 1, and b = (a + p) C.
    """

    def __init__(self, x: Floats, y: Floats, family: Family, trend: Trend) -> None:
        self._family, self._y = family, y
        self._n, self._p = x.shape
        self._h = trend_matrix(x, trend, x)
        first, second = np.triu_indices(self._n, 1)
        self._pairs = first * self._n + second  # the lower triangle, in Fortran order
        self._log_d = np.array([log_distance(column[first] - column[second]) for column in x.T])
        self._terms = np.empty_like(self._log_d)
        self._blocks = [slice(i, i + BLOCK) for i in range(0, len(first), BLOCK)]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The value and the gradient at this point."""
        n, p = self._n, self._p
        kernel, nugget = unpack(point, self._family)
        pairs = np.empty(len(self._pairs))
        for block in self._blocks:
            for i in range(p):
                self._terms[i, block] = kernel.term(i, self._log_d[i, block])
            pairs[block] = from_exponent(self._terms[:, block].sum(axis=0))
        flat = np.zeros(n * n)
        flat[self._pairs] = pairs
        flat[:: n + 1] = 1 + nugget
        value, w = marginal(flat.reshape(n, n).T, self._h, self._y)
        pairs *= w.T.ravel()[self._pairs]
        by_kernel = np.zeros((p, 2))
        for block in self._blocks:
            for i in range(p):
                term = self._terms[i, block]
                by_kernel[i] -= kernel.gradients(i, self._log_d[i, block], term, pairs[block])
        by_nugget = nugget * np.trace(w) / 2
        gradient = np.r_[by_kernel[:, 0], by_nugget, by_kernel[:, 1] * (kernel.alpha - 2)]

        spacing = n ** (-1 / p)
        parts, rate = np.r_[spacing * kernel.beta, nugget], (_PRIOR_A + p) * spacing
        value -= _PRIOR_A * np.log(parts.sum()) - rate * parts.sum()
        gradient[: p + 1] -= (_PRIOR_A / parts.sum() - rate) * parts
        return float(value), gradient


def unpack(point: Floats, family: Family) -> tuple[Kernel, float]:
    """The kernel and the nugget at a point (ln beta, ln nugget, ln(2 - alpha))."""
    p, values = len(point) // 2, np.exp(point)
    return Kernel(family, values[:p], 2 - values[p + 1 :]), float(values[p])
