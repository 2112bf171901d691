"""A field's cells: which are neighbours, and which holds a point. They may be turned or uneven."""

import numpy as np
from scipy.spatial import Delaunay, KDTree, QhullError

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.errors import InputError

_RIGHT_ANGLE = np.cos(np.radians(88))
_REACH = 0.72  # of a cell's longest side: just over half a square's diagonal


class FieldCells:
    """A field's cells, known only by their centres in km."""

    def __init__(self, km: Floats) -> None:
        self.km, self.tree = km, KDTree(km)
        self._centre = km.mean(axis=0)
        try:
            self._mesh = Delaunay(km - self._centre)
        except QhullError:
            raise InputError("The field's cells must cover an area, not a line.") from None
        self.edges = _sides(km, self._mesh.simplices.astype(np.int64))
        lengths = np.linalg.norm(km[self.edges[:, 0]] - km[self.edges[:, 1]], axis=1)
        self.spacing_km = float(np.median(lengths))
        self._longest = np.zeros(len(km))
        np.maximum.at(self._longest, self.edges, lengths[:, None])

    def find(self, km: Floats) -> tuple[Ints, Bools]:
        """Each point's nearest cell, and whether the point is in it."""
        apart, cell = self.tree.query(km)
        return np.asarray(cell), np.asarray(apart <= _REACH * self._longest[cell])

    def blend(self, km: Floats, own: Ints) -> tuple[Ints, Floats]:
        """Three cells and their weights, for linear interpolation. The rim keeps its own cell."""
        corners, weights = np.repeat(own[:, None], 3, axis=1), np.full((len(km), 3), 1 / 3)
        rows = np.flatnonzero((km != self.km[own]).any(axis=1))
        triangle = self._mesh.find_simplex(km[rows] - self._centre) if len(rows) else rows
        rows, around = rows[triangle >= 0], self._mesh.simplices[triangle[triangle >= 0]]
        spokes = (self.km[around] - km[rows, None]) @ [1, 1j]
        areas = abs((np.roll(spokes, 1, axis=1) * np.roll(spokes, 2, axis=1).conj()).imag)
        near = abs(spokes).max(axis=1) <= 2 * self._longest[own[rows]]  # not a sliver on the rim
        near &= areas.any(axis=1)
        corners[rows[near]] = around[near]
        weights[rows[near]] = areas[near] / areas[near].sum(axis=1, keepdims=True)
        return corners, weights


def _sides(km: Floats, corners: Ints) -> Ints:
    """Pairs of neighbours: the triangulation's edges, less diagonals, which face a right angle."""
    a, b, facing = (np.roll(corners, shift, axis=1).ravel() for shift in range(3))
    to_a, to_b = (km[end] @ [1, 1j] - km[facing] @ [1, 1j] for end in (a, b))
    acute = (to_a * to_b.conj()).real > _RIGHT_ANGLE * abs(to_a * to_b)
    keys = np.minimum(a, b) * len(km) + np.maximum(a, b)
    return np.column_stack(np.divmod(np.setdiff1d(keys, keys[~acute]), len(km)))
