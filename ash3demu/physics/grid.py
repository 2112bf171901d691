"""The horizontal grid, flat or in degrees, with the vent in cell (0, 0)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.physics.placement import Placement
from ash3demu.physics.sphere import EARTH_RADIUS_KM, KM_PER_DEGREE, Degrees

# The columns and rows of the four cells around each of some points, with their weights.
Corners = tuple[Ints, Ints, Floats]


class Grid(NamedTuple):
    """Cells from `west` to `east` and `south` to `north`, inclusive, counted from the vent's."""

    cell_km: float  # in degrees, a cell's side from south to north. Else, the root of its area
    west: int
    east: int
    south: int
    north: int
    degrees: Degrees | None = None  # None for square cells on a flat Earth
    # Of a user's own grid. In any other, the vent is the centre of its cell.
    placement: Placement | None = None
    # With this above 0, cell i is centred sinh(growth i) / growth of the vent's cells from it, so
    # cells widen with distance. Only particles are mapped on such a grid.
    growth: float = 0.0

    def from_vent(self, index: Floats | Ints) -> Floats:
        """How far columns or rows are from the vent's, in widths of its cell."""
        return np.sinh(self.growth * index) / self.growth if self.growth else 1.0 * index

    def index_at(self, from_vent: Floats) -> Floats:
        """The inverse of `from_vent`."""
        return np.arcsinh(self.growth * from_vent) / self.growth if self.growth else from_vent

    @property
    def faces(self) -> tuple[Floats, Floats]:
        """The edges of its columns and of its rows, as `from_vent` gives them."""
        x, y = np.arange(self.west, self.east + 2), np.arange(self.south, self.north + 2)
        return self.from_vent(x - 0.5), self.from_vent(y - 0.5)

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
        """The columns' centres on a flat grid, east of the vent."""
        return self._from_vent_km(0, np.arange(self.west, self.east + 1))

    @property
    def y_km(self) -> Floats:
        """The rows' centres on a flat grid, north of the vent."""
        return self._from_vent_km(1, np.arange(self.south, self.north + 1))

    def _from_vent_km(self, axis: int, cells: Ints) -> Floats:
        """On a projection, these km are along its own axes."""
        assert self.degrees is None
        if at := self.placement:
            return (at.centre[axis] - at.vent[axis] + cells * at.cell[axis]).round(9)
        return self.from_vent(cells) * float(self.cell_km)

    @property
    def own_axes(self) -> tuple[Floats, Floats]:
        """The columns' and rows' centres as Ash3d has them: degrees, or km from its origin."""
        if self.degrees:
            return self.lon, self.lat
        x, y = self.placement.vent if self.placement else (0.0, 0.0)
        return (self.x_km + x).round(9), (self.y_km + y).round(9)

    @property
    def lon(self) -> Floats:
        """The columns' centres on a grid in degrees. They rise, so may go beyond 180."""
        assert self.degrees
        columns = self.from_vent(np.arange(self.west, self.east + 1))
        return (self.degrees.lon + columns * self.degrees.cell_lon).round(10)

    @property
    def lat(self) -> Floats:
        """The rows' centres on a grid in degrees."""
        assert self.degrees
        rows = self.from_vent(np.arange(self.south, self.north + 1))
        return (self.degrees.lat + rows * self.degrees.cell_lat).round(10)

    @property
    def centres_km(self) -> Floats:
        """A row for each cell, by rows from the south-west: km east and north of the vent."""
        if self.placement:
            own = np.stack(np.meshgrid(*self.own_axes), axis=-1)
            return self.placement.to_km(own.reshape(-1, 2))
        if self.degrees:
            return self.degrees.to_km(*map(np.ravel, np.meshgrid(self.lon, self.lat)))
        return np.stack(np.meshgrid(self.x_km, self.y_km), axis=-1).reshape(-1, 2)

    @property
    def rim_km(self) -> Floats:
        """As `centres_km`, for the outermost cells alone."""
        west, east, south, north = self[1:5]
        sides = (west, west, south, north), (east, east, south, north)
        ends = (west, east, south, south), (west, east, north, north)
        return np.vstack([self.spanning(*edge).centres_km for edge in (*sides, *ends)])

    def __str__(self) -> str:
        if self.degrees:
            lon, lat = self.lon, self.lat
            return f"longitude {lon[0]:g} to {lon[-1]:g}, latitude {lat[0]:g} to {lat[-1]:g}"
        x, y = self.own_axes
        return f"x {x[0]:g} to {x[-1]:g} km, y {y[0]:g} to {y[-1]:g} km"

    @property
    def areas_km2(self) -> Floats:
        """The area of each cell, shaped (row, column)."""
        x, y = self.faces
        if not (at := self.degrees):
            return np.outer(np.diff(y), np.diff(x)) * self.cell_km**2
        heights = np.diff(np.sin(np.radians((at.lat + y * at.cell_lat).clip(-90, 90))))
        return np.outer(EARTH_RADIUS_KM**2 * heights, np.diff(x) * np.radians(at.cell_lon))

    def east_km(self, lat: float) -> float:
        """A cell's side from west to east at this latitude, on a grid in degrees."""
        assert self.degrees
        return float(KM_PER_DEGREE * self.degrees.cell_lon * np.cos(np.radians(lat)))

    def to_cells(self, points_km: Floats) -> Floats:
        """Rows of km east and north of the vent, as rows of cells east and north of it."""
        earth = self.placement or self.degrees
        return self.index_at(earth.to_cells(points_km) if earth else points_km / self.cell_km)

    def spanning(self, west: int, east: int, south: int, north: int) -> "Grid":
        """A grid of the same kind of cells, with other ends."""
        return self._replace(west=west, east=east, south=south, north=north)

    def holds(self, x_km: float, y_km: float) -> bool:
        """Whether a point lies within the outermost cell centres."""
        return bool(self.has_cells(*self.to_cells(np.array([[x_km, y_km]]))[0].round(9)))

    def has_cells(self, i: Floats | Ints, j: Floats | Ints) -> Bools:
        """The same for points that are counted in cells east and north of the vent's."""
        return (self.west <= i) & (i <= self.east) & (self.south <= j) & (j <= self.north)

    def flat_index(self, i: Ints, j: Ints) -> Ints:
        """Where these cells are in a map that is laid out by rows from the south-west."""
        return (j - self.south) * self.shape[1] + i - self.west

    def widened(self, cells: int) -> "Grid":
        """The grid with so many more cells on every side."""
        west, south = self.west - cells, self.south - cells
        return self.spanning(west, self.east + cells, south, self.north + cells)

    def overlap(self, other: "Grid") -> "Grid":
        """The cells that are on both grids."""
        x = max(self.west, other.west), min(self.east, other.east)
        y = max(self.south, other.south), min(self.north, other.north)
        return self.spanning(*x, *y)

    def joined(self, other: "Grid") -> "Grid":
        """The smallest grid that holds both."""
        x = min(self.west, other.west), max(self.east, other.east)
        y = min(self.south, other.south), max(self.north, other.north)
        return self.spanning(*x, *y)

    def covered_by(self, cell_km: float) -> "Grid":
        """Itself, or the smallest grid of other, equal cells whose centres reach as far."""
        if cell_km == self.cell_km:
            return self
        scale, degrees, at = cell_km / self.cell_km, self.degrees, self.placement
        at = at and at._replace(cell=(scale * at.cell[0], scale * at.cell[1]))
        if degrees:
            cell_lon, cell_lat = scale * degrees.cell_lon, scale * degrees.cell_lat
            degrees = degrees._replace(cell_lon=cell_lon, cell_lat=cell_lat)
        ends = self.from_vent(np.array([-self.west, self.east, -self.south, self.north]))
        ends = ends * self.cell_km / cell_km
        west, east, south, north = np.ceil(ends.round(9)).astype(int).tolist()
        return Grid(cell_km, -west, east, -south, north, degrees, at)

    def within_cells(self, most: int) -> "Grid":
        """A grid as wide with at most so many cells, each a whole number of these."""
        factor = max(int(np.sqrt(self.cells / most)), 1)
        while (grid := self.covered_by(factor * self.cell_km)).cells > most:
            factor += 1
        return grid

    def around(self, marked: Bools) -> "Grid":
        """The smallest grid that holds the vent and the cells that a (y, x) mask marks."""
        y, x = (np.flatnonzero(marked.any(axis)) for axis in (1, 0))
        x, y = np.r_[0, x + self.west], np.r_[0, y + self.south]
        return self.spanning(*map(int, (x.min(), x.max(), y.min(), y.max())))

    def contains(self, other: "Grid") -> bool:
        """Whether all of the other's cells are on this one."""
        across = self.west <= other.west and other.east <= self.east
        return across and self.south <= other.south and other.north <= self.north

    def crop(self, field: NDArray[Any], inner: "Grid") -> NDArray[Any]:
        """The part of a (..., y, x) field on this grid that lies on a grid inside it."""
        j, i = inner.south - self.south, inner.west - self.west
        return field[..., j : j + inner.shape[0], i : i + inner.shape[1]]

    def corners(self, points_km: Floats) -> Corners:
        """The four cells around each of (n, 2) points on the grid, with bilinear weights."""
        low, high = (self.west, self.south), (self.east, self.north)
        cells = np.clip(self.to_cells(points_km), low, high)
        cells = np.where(abs(cells - cells.round()) < 1e-11, cells.round(), cells)
        first = np.minimum(np.floor(cells).astype(int), np.subtract(high, 1))
        steps = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
        x, y = (first[:, :, None] + steps).transpose(1, 0, 2)
        return x, y, (1 - abs(x - cells[:, :1])) * (1 - abs(y - cells[:, 1:]))

    def flat_corners(self, points_km: Floats) -> tuple[Ints, Floats]:
        """The same, with each cell as its `flat_index`."""
        x, y, weights = self.corners(points_km)
        return self.flat_index(x, y), weights

    def resampled(self, field: Floats, other: "Grid") -> Floats:
        """A (y, x) field at another grid's centres, bilinearly. Beyond its own, its edge holds."""
        if other == self:
            return field
        scale = other.cell_km / self.cell_km
        for axis, (low, high), (first, last) in (
            (1, self[1:3], other[1:3]),
            (0, self[3:5], other[3:5]),
        ):
            at = (
                self.index_at(scale * other.from_vent(np.arange(first, last + 1))).clip(low, high)
                - low
            )
            before = np.minimum(at.astype(int), high - low - 1)
            part = np.expand_dims(at - before, 1 - axis)
            field = (1 - part) * field.take(before, axis) + part * field.take(before + 1, axis)
        return field

    def interpolate(self, field: Floats, points_km: Floats) -> Floats:
        """Bilinear values of a (..., y, x) field at (n, 2) points that the grid holds."""
        x, y, weights = self.corners(points_km)
        return np.asarray((field[..., y - self.south, x - self.west] * weights).sum(axis=-1))
