"""The config's `grid`, and the cells that it describes: flat, or in degrees."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from ash3demu.config.sections import Km, Section, Vent, require_order
from ash3demu.physics.grid import Grid
from ash3demu.physics.sphere import KM_PER_DEGREE, Degrees

Longitude = Annotated[float, Field(ge=-360, le=540)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
_NEAREST_POLE_DEG = 89.0  # cells there are so narrow that the time step all but vanishes


class GridSection(Section):
    """The config's `grid`: cells, layers, any stated extent, and any stated time step."""

    cell_km: float = Field(ge=0.01, le=280)
    cell_deg: float | None = Field(default=None, ge=1e-4, le=2.5)
    growth: float = Field(default=0.0, ge=0, le=0.2)  # of cells' width, from each to the next
    layer_km: float = Field(default=1.0, ge=0.01, le=10)
    x_km: tuple[Km, Km] | None = None
    y_km: tuple[Km, Km] | None = None
    lon: tuple[Longitude, Longitude] | None = None
    lat: tuple[Latitude, Latitude] | None = None
    margin_cells: int | None = Field(default=None, ge=2, le=499)  # of an automatic map
    max_step_h: float | None = Field(default=None, ge=0.001, le=1)

    @model_validator(mode="before")
    @classmethod
    def _one_cell_size(cls, given: Any) -> Any:
        """`cell_km` is always set. From `cell_deg`, it is a cell's side from south to north."""
        if not isinstance(given, dict) or given.get("cell_deg") is None:
            return given
        cell_km = float(str(given["cell_deg"])) * KM_PER_DEGREE
        if not 1e-4 <= cell_km / KM_PER_DEGREE <= 2.5:
            raise ValueError("cell_deg must be from 0.0001 to 2.5")
        if given.get("cell_km", cell_km) != cell_km:
            raise ValueError("give cell_km or cell_deg, not both")
        return {**given, "cell_km": cell_km}

    @model_validator(mode="after")
    def _whole_extent(self) -> Self:
        for first, second in (("x_km", "y_km"), ("lon", "lat")):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise ValueError(f"give both {first} and {second}, or neither")
        if self.x_km and self.lon:
            raise ValueError("give the extent as x_km and y_km, or as lon and lat, not both")
        for name in ("x_km", "y_km", "lat"):
            require_order(getattr(self, name) or (0, 0), f"the {name} range")
        return self

    @property
    def has_extent(self) -> bool:
        """Whether it states its own extent, which is then both the map and the domain."""
        return bool(self.x_km or self.lon)

    def vent_cell(self, vent: Vent | None, needs_degrees: bool) -> Grid:
        """The grid of the vent's cell alone. Cells of `cell_km` are square at the vent."""
        if not (needs_degrees or self.cell_deg or self.lon):
            return Grid(self.cell_km, 0, 0, 0, 0, growth=self.growth)
        if not (vent and vent.place):
            raise ValueError(
                "vent is missing. Gridded weather, an umbrella and a grid in degrees all need its "
                "lon and lat"
            )
        lon, lat = vent.place.lon if vent.lon is None else vent.lon, vent.place.lat
        if self.lon:  # counted as the extent counts it
            lon -= 360 * math.floor((lon - sum(self._rising_lon) / 2 + 180) / 360)
        cell_lat = self.cell_deg or self.cell_km / KM_PER_DEGREE
        cell_lon = self.cell_deg or cell_lat / math.cos(math.radians(lat))
        if self.growth:  # so that the outermost cells end at the pole, and meet opposite the vent
            cell_lon, cell_lat = (
                self._ending_at(180, cell_lon),
                self._ending_at(90 - abs(lat), cell_lat),
            )
        degrees = Degrees(round(lon, 10), lat, cell_lon, cell_lat)
        return Grid(self.cell_km, 0, 0, 0, 0, degrees, growth=self.growth)

    def _ending_at(self, degrees: float, cell: float) -> float:
        """A slightly smaller size for the vent's cell, which puts a face so far from the vent."""
        face = math.ceil(math.asinh(self.growth * degrees / cell) / self.growth - 0.5) + 0.5
        return degrees * self.growth / math.sinh(self.growth * face)

    @property
    def _rising_lon(self) -> tuple[float, float]:
        """[178, -177] crosses the date line, and [355, 5] Greenwich."""
        west, east = self.lon or (0.0, 0.0)
        if west - east > 180:
            return west, east + 360
        require_order((west, east), "grid: the lon range")
        return west, east

    def stated_grid(self, vent_cell: Grid, is_only_map: bool) -> Grid | None:
        """The grid of a stated extent. It is rounded outwards if it is only a map, or in another
        unit than the cells'."""
        if not self.has_extent:
            return None
        at, km = vent_cell.degrees, self.cell_km
        if self.x_km and self.y_km:
            east_km = vent_cell.east_km(at.lat) if at else km
            axes = {"x_km": (self.x_km, 0.0, east_km), "y_km": (self.y_km, 0.0, km)}
        else:
            assert at and self.lat
            axes = {
                "lon": (self._rising_lon, at.lon, at.cell_lon),
                "lat": (self.lat, at.lat, at.cell_lat),
            }
        exact = bool(self.lon) == bool(self.cell_deg) and not is_only_map
        x, y = (_end_cells(vent_cell, name, *axis, exact) for name, axis in axes.items())
        grid = vent_cell.spanning(*x, *y)
        if is_only_map and at:
            return grid.overlap(on_earth(vent_cell))
        if not on_earth(vent_cell).contains(grid):
            raise ValueError(
                f"grid: it must stay within {_NEAREST_POLE_DEG:g} degrees of the equator, and "
                "within 179 degrees of longitude of the vent"
            )
        return grid


def _end_cells(
    grid: Grid, name: str, ends: tuple[float, float], vent: float, cell: float, exact: bool
) -> tuple[int, int]:
    cells = grid.index_at((np.array(ends) - vent) / cell)
    first, last = math.floor(cells[0] + 1e-6), math.ceil(cells[1] - 1e-6)
    if exact and np.abs(cells - (first, last)).max() > 1e-6:
        raise ValueError(
            f"grid: {name} gives the outermost cell centres and the vent is a centre too, so its "
            f"ends must be multiples of the cell's size ({cell:g}) from the vent, such as "
            f"[{vent + first * cell:.10g}, {vent + last * cell:.10g}]"
        )
    if cells[0] > 1e-6 or cells[1] < -1e-6:
        raise ValueError(f"grid: {name} must include the vent, at {vent:g}")
    if last - first < 2:
        raise ValueError(f"grid: {name} must span at least 3 cells")
    return first, last


def cells_within(grid: Grid, west: float, east: float, south: float, north: float) -> Grid:
    """The cells of a grid in degrees, however far it is widened, whose centres are in an area."""
    at = grid.degrees
    assert at
    x = grid.index_at((np.array([west, east]) - at.lon) / at.cell_lon)
    y = grid.index_at((np.array([south, north]) - at.lat) / at.cell_lat)
    ends = (end for low, high in (x, y) for end in (np.ceil(low - 1e-6), np.floor(high + 1e-6)))
    return grid.spanning(*map(int, ends))


def on_earth(grid: Grid) -> Grid:
    """As far as a grid of these cells can go."""
    if not (at := grid.degrees):
        return grid.widened(2**30)
    if grid.growth:
        return cells_within(grid, at.lon - 180, at.lon + 180, -90, 90)
    pole = min(_NEAREST_POLE_DEG, 90 - 2 * at.cell_lat)
    return cells_within(grid, at.lon - 179, at.lon + 179, -pole, pole)
