"""The horizontal grid: square cells, with the vent at the centre of cell (0, 0)."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints


class Grid(NamedTuple):
    """Cells from `west` to `east` and `south` to `north`, inclusive, counted from the vent's."""

    cell_km: float
    west: int
    east: int
    south: int
    north: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.north - self.south + 1, self.east - self.west + 1

    @property
    def cells(self) -> int:
        """The number of cells."""
        return self.shape[0] * self.shape[1]

    @property
    def x_km(self) -> Floats:
        """The columns' centres, east of the vent."""
        return np.arange(self.west, self.east + 1) * float(self.cell_km)

    @property
    def y_km(self) -> Floats:
        """The rows' centres, north of the vent."""
        return np.arange(self.south, self.north + 1) * float(self.cell_km)

    @property
    def centres_km(self) -> Floats:
        """A row for each cell, by rows from the south-west: km east and north of the vent."""
        return np.stack(np.meshgrid(self.x_km, self.y_km), axis=-1).reshape(-1, 2)

    def __str__(self) -> str:
        x, y = self.x_km, self.y_km
        return f"x {x[0]:g} to {x[-1]:g} km, y {y[0]:g} to {y[-1]:g} km"

    def holds(self, x_km: float, y_km: float) -> bool:
        """Whether a point lies within the outermost cell centres."""
        i, j = round(x_km / self.cell_km, 9), round(y_km / self.cell_km, 9)
        return self.west <= i <= self.east and self.south <= j <= self.north

    def widened(self, cells: int) -> "Grid":
        """The grid with so many more cells on every side."""
        west, south = self.west - cells, self.south - cells
        return Grid(self.cell_km, west, self.east + cells, south, self.north + cells)

    def overlap(self, other: "Grid") -> "Grid":
        """The cells that are on both grids."""
        x = max(self.west, other.west), min(self.east, other.east)
        y = max(self.south, other.south), min(self.north, other.north)
        return Grid(self.cell_km, *x, *y)

    def joined(self, other: "Grid") -> "Grid":
        """The smallest grid that holds both."""
        x = min(self.west, other.west), max(self.east, other.east)
        y = min(self.south, other.south), max(self.north, other.north)
        return Grid(self.cell_km, *x, *y)

    def covered_by(self, cell_km: float) -> "Grid":
        """The smallest grid of other cells whose centres reach as far as these do."""
        ends = np.array([-self.west, self.east, -self.south, self.north]) * self.cell_km / cell_km
        west, east, south, north = np.ceil(ends.round(9)).astype(int).tolist()
        return Grid(cell_km, -west, east, -south, north)

    def contains(self, other: "Grid") -> bool:
        """Whether all of the other's cells are on this one."""
        across = self.west <= other.west and other.east <= self.east
        return across and self.south <= other.south and other.north <= self.north

    def crop(self, field: Floats, inner: "Grid") -> Floats:
        """The part of a (..., y, x) field on this grid that lies on a grid inside it."""
        j, i = inner.south - self.south, inner.west - self.west
        return field[..., j : j + inner.shape[0], i : i + inner.shape[1]]

    def corners(self, points_km: Floats) -> tuple[Ints, Ints, Floats]:
        """The four cells around each of (n, 2) points on the grid, with bilinear weights."""
        low, high = (self.west, self.south), (self.east, self.north)
        cells = np.clip(points_km / self.cell_km, low, high)
        cells = np.where(abs(cells - cells.round()) < 1e-11, cells.round(), cells)
        first = np.minimum(np.floor(cells).astype(int), np.subtract(high, 1))
        steps = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
        x, y = (first[:, :, None] + steps).transpose(1, 0, 2)
        return x, y, (1 - abs(x - cells[:, :1])) * (1 - abs(y - cells[:, 1:]))

    def interpolate(self, field: Floats, points_km: Floats) -> Floats:
        """Bilinear values of a (..., y, x) field at (n, 2) points that the grid holds."""
        x, y, weights = self.corners(points_km)
        return np.asarray((field[..., y - self.south, x - self.west] * weights).sum(axis=-1))
