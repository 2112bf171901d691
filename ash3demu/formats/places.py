"""Positions on the Earth, and the study's own km east and north of the vent."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from ash3demu.arrays import Floats, Ints
from ash3demu.errors import InputError
from ash3demu.formats.table import Table, read_table

# The pairs of columns that can give a position.
POSITIONS = (("x_km", "y_km"), ("lon", "lat"), ("longitude", "latitude"), ("easting", "northing"))
POSITION_COLUMNS = tuple(name for pair in POSITIONS for name in pair)
SITE_COLUMNS = ("site", "name")
_WGS84 = "EPSG:4326"


class FromVent(NamedTuple):
    """A position that is known to be in km, and so is never taken for degrees."""

    x_km: float
    y_km: float


def projected_to_degrees(crs: str, easting: Floats, northing: Floats) -> tuple[Floats, Floats]:
    """Turn eastings and northings in a CRS into WGS 84 longitudes and latitudes."""
    try:
        stated = CRS.from_user_input(crs)
        if not stated.is_projected:
            raise InputError(f"The CRS {crs} is not a projection, so it has no eastings.")
        lon, lat = Transformer.from_crs(stated, _WGS84, always_xy=True).transform(easting, northing)
    except ProjError as error:
        raise InputError(f"'{crs[:80]}' is not a known CRS. An example is EPSG:32616.") from error
    if not np.isfinite([lon, lat]).all():
        raise InputError(f"A position is outside what the CRS {crs} covers.")
    return lon, lat


@dataclass(frozen=True)
class Place:
    """A point on the Earth, usually the vent, with a map in km about it.

    The map is azimuthal equidistant by default, so y is true north there, as winds are given.
    """

    lon: float
    lat: float
    crs: str | None = None  # of users' eastings and northings
    projection: str = "aeqd"

    def grid_crs(self, units: str) -> CRS:
        """The map's coordinate reference system, in 'km' or 'm'."""
        centre = {"lon_0": self.lon, "lat_0": self.lat}
        return CRS.from_dict({"proj": self.projection, **centre, "datum": "WGS84", "units": units})

    @cached_property
    def _to_grid(self) -> Transformer:
        return Transformer.from_crs(_WGS84, self.grid_crs("km"), always_xy=True)

    def to_km(self, lon: Floats, lat: Floats) -> Floats:
        """Longitudes and latitudes as km east and north, shaped (point, 2)."""
        return np.column_stack(self._to_grid.transform(lon, lat))

    def to_degrees(self, km: Floats) -> Floats:
        """Km east and north as longitudes and latitudes, shaped (point, 2)."""
        return np.column_stack(self._to_grid.transform(km[:, 0], km[:, 1], direction="INVERSE"))


def to_km(kind: str, first: Floats, second: Floats, place: Place | None) -> Floats:
    """Turn any of the POSITIONS, which `kind` names by its first column, into km from the vent."""
    if kind == "x_km":
        return np.column_stack([first, second])
    if place is None:
        raise InputError(f"Positions by {kind} need the config's `vent`.")
    if kind == "easting":
        if place.crs is None:
            raise InputError("Positions by easting need a `crs` in the config's `vent`.")
        first, second = projected_to_degrees(place.crs, first, second)
    elif (abs(second) > 90).any() or (abs(first) > 360).any():
        raise InputError(
            "A latitude is beyond 90 degrees, or a longitude beyond 360. Are they swapped?"
        )
    return place.to_km(first, second)


def position_columns(table: Table) -> tuple[str, str]:
    """The pair of columns that places a table's rows: the first in POSITIONS."""
    pair = next((pair for pair in POSITIONS if pair[0] in table or pair[1] in table), None)
    if pair is None:
        raise InputError(
            f"{table.path} has no positions: x_km and y_km, lon and lat, or easting and northing."
        )
    return pair


def positions_km(table: Table, place: Place | None) -> Floats:
    """A table's positions in km east and north of the vent, shaped (row, 2)."""
    pair = position_columns(table)
    first, second = table.numbers(pair[0]), table.numbers(pair[1])
    try:
        return to_km(pair[0], first, second, place)
    except InputError as error:
        raise InputError(f"{table.path}: {error}") from None


def site_and_position(table: Table, rows: Ints) -> dict[str, Any]:
    """The columns that name and place some rows, as the user gave them, to repeat in a result."""
    name = table.first_of(SITE_COLUMNS)
    columns = {"site": table.text(name)[rows].tolist()} if name in table else {}
    return columns | {name: table.numbers(name)[rows] for name in position_columns(table)}


def read_sites(path: Path, place: Place | None) -> dict[str, FromVent]:
    """Read a table of named sites, as km from the vent."""
    table = read_table(path, [*SITE_COLUMNS, *POSITION_COLUMNS])
    column = table.first_of(SITE_COLUMNS)
    table.report_unused()
    names = table.text(column)
    table.require_distinct(column, names)
    points = positions_km(table, place).tolist()
    return {name: FromVent(x, y) for name, (x, y) in zip(names.tolist(), points, strict=True)}
