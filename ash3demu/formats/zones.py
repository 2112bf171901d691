"""A map's classes as filled polygons, which figures draw and GIS files hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
import shapely
from contourpy import FillType, contour_generator
from scipy.ndimage import distance_transform_edt
from shapely import Geometry, MultiPolygon, Polygon
from shapely.affinity import translate

from ash3demu.arrays import Floats, Ints
from ash3demu.formats.charts import Chart

_HUGE = 1e30
_DEGREES_KEPT = 1e-5  # about a metre


@dataclass(frozen=True)
class Legend:
    """Classes of a quantity. Each runs from its level up to the next, and the last has no top."""

    quantity: str
    unit: str
    levels: Sequence[float]
    colours: Sequence[str]  # as #rrggbb
    names: Sequence[str] = ()
    nan_is_none: bool = False  # NaN means that no ash falls, and not that nothing is known

    def ranges(self) -> list[str]:
        """Each class's values in words, such as '0.8 to 6.4 mm'."""
        closed = [f"{low:g} to {high:g} {self.unit}".strip() for low, high in pairwise(self.levels)]
        return [*closed, f"{self.levels[-1]:g} {self.unit}".strip() + " or more"]


def zones(chart: Chart, field: Floats, levels: Sequence[float]) -> list[MultiPolygon]:
    """Where a field is in each class, on the chart's own axes. A cell with NaN is in none.

    Values are linear between cell centres, as they are for sites, and level in the outer half cell.
    """
    missing = np.isnan(field)
    if missing.all():
        return [MultiPolygon() for _ in levels]
    if missing.any():  # or the zones would stop at the last cell's centre, and not at its edge
        nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
        area = _valid(known_area(chart, field))
        filled = zones(chart, field[tuple(nearest)], levels)
        return [_polygons(_valid(zone).intersection(area)) for zone in filled]
    (x_edges, y_edges), values = chart.edges, np.pad(field, 1, "edge").clip(-_HUGE, _HUGE)
    x, y = np.r_[x_edges[0], chart.x, x_edges[-1]], np.r_[y_edges[0], chart.y, y_edges[-1]]
    tracer = contour_generator(x, y, values, fill_type=FillType.OuterOffset)
    # A value at a level is in the class above, even once it has been rounded to 32 bits.
    floors = [level - 1e-6 * abs(level) - 1 / _HUGE for level in levels]
    found = []
    for low, high in pairwise([*floors, 2 * _HUGE]):
        points, starts = cast(tuple[list[Floats], list[Ints]], tracer.filled(low, high))
        rings = (np.split(xy, at[1:-1]) for xy, at in zip(points, starts, strict=True))
        found.append(MultiPolygon([Polygon(outer, holes) for outer, *holes in rings]))
    return found


def known_area(chart: Chart, field: Floats) -> MultiPolygon:
    """The part of a chart where a field is not NaN."""
    return zones(chart, 1.0 - np.isnan(field), [0.5])[0]


def on_earth(chart: Chart, zone: MultiPolygon) -> MultiPolygon:
    """A zone in longitude and latitude, as RFC 7946 asks: cut at 180, and wound anticlockwise."""
    assert chart.place
    pole, parts = np.copysign(90, chart.place.lat), []
    for part in shapely.transform(zone, lambda xy: np.asarray(chart.to_degrees(xy), float)).geoms:
        if (abs(np.diff(shapely.get_coordinates(part.exterior)[:, 0])) > 180).any():
            outer, *holes = (_inside(ring, pole) for ring in shapely.get_rings(part))
            parts.append(outer.difference(shapely.union_all(holes)))
        else:
            parts.append(_valid(part))
    whole = shapely.set_precision(_valid(_polygons(parts)), _DEGREES_KEPT)
    return shapely.orient_polygons(_polygons(whole))


def _inside(ring: Geometry, pole: float) -> MultiPolygon:
    """What a ring encloses, from -180 to 180. It may cross the date line or go round the pole."""
    lon, lat = shapely.get_coordinates(ring).T
    lon = np.unwrap(lon, period=360)
    if abs(lon[-1] - lon[0]) > 180:
        lon, lat = np.r_[lon, lon[-1], lon[0]], np.r_[lat, pole, pole]
    area, earth = _valid(Polygon(np.column_stack([lon, lat]))), shapely.box(-180, -90, 180, 90)
    pieces = [_polygons(translate(area, turn).intersection(earth)) for turn in (-360, 0, 360)]
    return _polygons(shapely.union_all(pieces, grid_size=_DEGREES_KEPT))


def _valid(area: Geometry) -> MultiPolygon:
    """Mend rings that touch themselves, as contours do at a saddle or on a level."""
    if not shapely.is_valid(area):
        area = shapely.make_valid(area, method="structure", keep_collapsed=False)
    return _polygons(area)


def _polygons(shapes: Geometry | Sequence[Geometry]) -> MultiPolygon:
    """The polygons among some shapes, without the lines and points that a cut can leave."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return MultiPolygon([part for part in parts if isinstance(part, Polygon)])
