"""Where a map's cells are: on its own axes, in km from the vent, and on the Earth."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pyproj import CRS, Transformer

from ash3demu.arrays import Floats
from ash3demu.formats.places import WGS84, Place
from ash3demu.physics.grid import Grid


class Axes2D(NamedTuple):
    """Cell centres, of a grid that need not be a study's."""

    x_km: Floats
    y_km: Floats

    def centres_km(self) -> Floats:
        """Every cell's east and north, shaped (y, x, 2)."""
        return np.stack(np.meshgrid(self.x_km, self.y_km), axis=-1)


@dataclass(frozen=True)
class Chart:
    """Cells in rows and columns of some CRS. Figures and map files know a grid only as this."""

    x: Floats  # rising centres: degrees of longitude, or km
    y: Floats
    place: Place | None  # the vent, or other origin of km
    own_crs: CRS | None = None  # of x and y, unless they are km from that origin

    @classmethod
    def of(cls, grid: "Grid | Axes2D | Self", place: Place | None = None) -> "Chart":
        """The chart of any grid. One in degrees knows its own vent, so needs no `place`."""
        if isinstance(grid, Chart):
            return grid
        if isinstance(grid, Grid) and (at := grid.placement) and not at.is_flat:
            place = place or Place(*at.to_degrees(np.array([at.vent]))[0].tolist())
            return cls(*grid.own_axes, place, CRS(at.projection if at.is_projected else WGS84))
        if isinstance(grid, Grid) and grid.degrees:
            vent = place or Place(grid.degrees.lon, grid.degrees.lat)
            return cls(grid.lon, grid.lat, vent, CRS(WGS84))
        return cls(grid.x_km, grid.y_km, place)

    @property
    def in_degrees(self) -> bool:
        """Whether x and y are longitude and latitude."""
        return self.own_crs is not None and self.own_crs.is_geographic

    @cached_property
    def crs(self) -> CRS | None:
        """The CRS of x and y, or None if the map has no position on the Earth."""
        return self.own_crs or (self.place.grid_crs("km") if self.place else None)

    @property
    def edges(self) -> tuple[Floats, Floats]:
        """The faces between and around the cells, along x and along y."""
        x, y = _faces(self.x), _faces(self.y)
        return x, y.clip(-90, 90) if self.in_degrees else y

    @property
    def on_date_line(self) -> bool:
        """Whether its x is a longitude that passes 180 degrees, east or west."""
        if not self.in_degrees:
            return False
        turns = (self.edges[0][[0, -1]] + [1e-9, -1e-9] + 180) // 360
        return bool(turns[0] != turns[1])

    @cached_property
    def _to_earth(self) -> Transformer:
        return Transformer.from_crs(self.crs, WGS84, always_xy=True)

    def to_degrees(self, points: Floats) -> Floats:
        """Rows of x and y as rows of longitude, from -180 to 180, and latitude."""
        lon, lat = points.T if self.in_degrees else self._to_earth.transform(*points.T)
        return np.column_stack([(lon + 180) % 360 - 180, lat])

    def to_km(self, points: Floats) -> Floats:
        """Rows of x and y as rows of km east and north of the vent."""
        if self.own_crs and self.place:
            return self.place.to_km(*self.to_degrees(points).T)
        return points


Raster = Grid | Axes2D | Chart


def _faces(centres: Floats) -> Floats:
    between = (centres[1:] + centres[:-1]) / 2
    return np.asarray(np.r_[2 * centres[0] - between[0], between, 2 * centres[-1] - between[-1]])
