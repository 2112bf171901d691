"""Positions on the Earth, and the study's own km east and north of the vent."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from ash3demu.arrays import Floats, Ints
from ash3demu.errors import InputError
from ash3demu.formats.header import NUMBER
from ash3demu.formats.headings import NAMES
from ash3demu.formats.numerals import TYPED
from ash3demu.formats.table import Table, read_table

# The pairs of columns that can give a position.
POSITIONS = (("x_km", "y_km"), ("lon", "lat"), ("longitude", "latitude"), ("easting", "northing"))
POSITION_COLUMNS = tuple(name for pair in POSITIONS for name in pair)
SITE_COLUMNS = NAMES
WGS84 = "EPSG:4326"
_HEMISPHERE = re.compile(r"(?:[\W_]|deg)([nsew]|north|south|east|west)(?![a-z])")
_MINUTES = re.compile(r"(lon|lat)\w*m(in(utes?)?)?|min(utes?)?")
_PART = r"(\d+(?:[.,]\d*)?|\.\d+)"
_ANGLE = re.compile(  # degrees, then perhaps minutes and seconds, with a sign or a hemisphere
    rf"([-+nsew]?) *{_PART}(?:(?:[°º˚d: ] *){_PART}(?:['\u2032\u2019: ] *{_PART})?)?"
    r"[°º˚'\"\u2032\u2033\u2019\u201d ]*([nsew]?)"
)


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
        lon, lat = Transformer.from_crs(stated, WGS84, always_xy=True).transform(easting, northing)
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
        return Transformer.from_crs(WGS84, self.grid_crs("km"), always_xy=True)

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


def degrees_in(text: str) -> tuple[float, str]:
    """An angle such as 20°00'17"E or W 120.5, and its hemisphere's letter or ''. Or else NaN."""
    if not (match := _ANGLE.fullmatch(text.lower().translate(TYPED))):
        return np.nan, ""
    sign, *texts, letter = match.groups()
    parts = [float(text.replace(",", ".")) for text in texts if text]
    if (sign and letter) or any(part >= 60 for part in parts[1:]) or any(p % 1 for p in parts[:-1]):
        return np.nan, ""
    angle = sum(part / 60**i for i, part in enumerate(parts))
    return -angle if sign + letter in ("-", "s", "w") else angle, (sign + letter).strip("+-")


def position_columns(table: Table) -> tuple[str, str]:
    """The pair of columns that places a table's rows: the first whole one in POSITIONS."""
    pairs = [*POSITIONS, ("lon", "latitude"), ("longitude", "lat")]
    pairs = [pair for pair in pairs if pair[0] in table or pair[1] in table]
    pairs.sort(
        key=lambda pair: (
            not all(name in table for name in pair),
            table.unit(pair[0]) == ("m", "km"),  # x and y in metres may be eastings and northings
            pair[0] in table.reworded,
        )
    )
    pair = next(iter(pairs), None)
    if pair is None:
        raise InputError(
            f"{table.path} has no positions: x_km and y_km, lon and lat, or easting and northing. "
            "Call its columns that, or name those of observations with --columns."
        )
    return pair


def coordinates(table: Table, name: str) -> Floats:
    """One of the `position_columns` as numbers. Degrees may have minutes and hemispheres."""
    if (letters := {"lon": "ew", "lat": "ns"}.get(name[:3])) is None:
        return table.numbers(name)
    cells = table.text(name)
    plain = np.strings.strip(cells, "0123456789.,-+") == ""
    plain[~plain] = [bool(NUMBER.fullmatch(cell.translate(TYPED))) for cell in cells[~plain]]
    values, fitting = table.numbers(name, plain), np.ones(len(table), bool)
    for row in np.flatnonzero(~plain):
        values[row], letter = degrees_in(cells[row])
        fitting[row] = letter in letters
    table.require(name, ~np.isnan(values), "is not a number, or an angle such as 20°00'17\"E")
    table.require(name, fitting, "belongs to the other axis. Are the columns swapped?")
    if not (values % 1).any() and any(map(_MINUTES.fullmatch, table.unused())):
        raise InputError(
            f"{table.path}: degrees and minutes are in separate columns. Put them in one, as "
            "20°06', or give decimal degrees."
        )
    if {word[0] for word in _HEMISPHERE.findall(table.heading(name).lower())} in ({"w"}, {"s"}):
        values[plain] = -abs(values[plain])  # under a heading such as 'Longitude (°W)'
    return values


def positions_km(table: Table, place: Place | None) -> Floats:
    """A table's positions in km east and north of the vent, shaped (row, 2)."""
    pair = position_columns(table)
    first, second = (coordinates(table, name) for name in pair)
    try:
        return to_km(pair[0], first, second, place)
    except InputError as error:
        raise InputError(f"{table.path}: {error}") from None


def site_and_position(table: Table, rows: Ints) -> dict[str, Any]:
    """The columns that name and place some rows, as the user gave them, to repeat in a result."""
    name = table.first_of(SITE_COLUMNS)
    columns = {"site": table.text(name)[rows].tolist()} if name in table else {}
    return columns | {name: coordinates(table, name)[rows] for name in position_columns(table)}


def read_sites(path: Path, place: Place | None) -> dict[str, FromVent]:
    """Read a table of sites, as km from the vent. Those with no name are numbered."""
    table = read_table(path, [*SITE_COLUMNS, *POSITION_COLUMNS])
    column = table.first_of(SITE_COLUMNS)
    table.report_unused([column, *position_columns(table)])
    names = table.names(column) if column in table else np.full(len(table), "")
    names = np.array([name or f"site {i}" for i, name in enumerate(names.tolist(), 1)])
    table.require_distinct(column, names)
    points = positions_km(table, place).tolist()
    return {name: FromVent(x, y) for name, (x, y) in zip(names.tolist(), points, strict=True)}
