"""The smooth field behind a model's output: x = V + noise, with V an intrinsic CAR field."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import splu

from ash3demu.arrays import Floats, Ints

_LOG_RATIO = (-7.0, 7.0)
_AT_ONCE, _DRAWS = 25, 100
_NEGLIGIBLE = 1e-7


class Latent:
    """The smooth field V, given a model's output x = V + noise of variance σ².

    V is an intrinsic conditional autoregression: given its neighbours, a cell has their mean, and
    the variance ξ² over their number. With Q the graph's Laplacian and k = σ²/ξ², V given x has
    the mean (I + kQ)⁻¹ x and the covariance σ² (I + kQ)⁻¹. k is found by maximum likelihood.
    """

    def __init__(self, x: Floats, edges: Ints, watched: Ints) -> None:
        """`x` is shaped (time, cell). Covariances are kept with the `watched` cells only."""
        signs, rows = np.tile([1.0, -1.0], len(edges)), np.arange(len(edges)).repeat(2)
        self._steps = sparse.csr_array((signs, (rows, edges.ravel())), (len(edges), x.shape[1]))
        self._laplacian = (self._steps.T @ self._steps).tocsc()
        self._x, self._watched = x.T, np.unique(watched)
        best = minimize_scalar(self._deviance, bounds=_LOG_RATIO, options={"xatol": 0.05})
        self.ratio = float(np.exp(best.x))
        self._factor = self._factorised(self.ratio)
        self.mean: Floats = self._factor.solve(self._x).T
        self.noise = self.ratio * self._roughness(self.mean.T)

    def _factorised(self, ratio: float) -> Any:
        matrix = sparse.eye_array(len(self._x)) + ratio * self._laplacian
        symmetric = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
        return splu(matrix.tocsc(), "MMD_AT_PLUS_A", **symmetric)  # type: ignore[call-overload]

    def _roughness(self, smooth: Floats) -> float:
        """The likeliest ξ²."""
        cells, times = self._x.shape
        return float((self._x * (self._laplacian @ smooth)).sum() / (times * (cells - 1))) + 1e-30

    def _deviance(self, log_ratio: float) -> float:
        factor = self._factorised(np.exp(log_ratio))
        fit = (len(self._x) - 1) * np.log(self._roughness(factor.solve(self._x)))
        return float(fit + np.log(factor.U.diagonal()).sum())

    @cached_property
    def _columns(self) -> Any:
        parts = []
        for some in np.array_split(self._watched, -(-len(self._watched) // _AT_ONCE)):
            solved = self._factor.solve(1.0 * (np.arange(len(self._x))[:, None] == some))
            parts.append(sparse.csc_array(np.where(solved > _NEGLIGIBLE * solved.max(), solved, 0)))
        return sparse.hstack(parts).tocsr()

    def covariance(self, cells: Ints, watched: Ints) -> Floats:
        """The covariance of V between any cells and some of the watched ones."""
        columns = np.searchsorted(self._watched, watched)
        return np.asarray(self.noise * self._columns[cells].toarray()[:, columns])

    @cached_property
    def variance(self) -> Floats:
        """The variance of V in each cell.

        It is the cell's variance given its neighbours, plus that of its mean over some draws.
        """
        rng, total = np.random.default_rng(0), np.zeros(len(self._x))
        degree = self._laplacian.diagonal()[:, None]
        own = 1 + self.ratio * degree
        for _ in range(_DRAWS // _AT_ONCE):
            along, at = (rng.standard_normal((n, _AT_ONCE)) for n in self._steps.shape)
            draws = self._factor.solve(at + np.sqrt(self.ratio) * (self._steps.T @ along))
            total += ((self.ratio * (degree * draws - self._laplacian @ draws) / own) ** 2).sum(1)
        return np.asarray(self.noise * (1 / own[:, 0] + total / _DRAWS))
