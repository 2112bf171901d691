"""A map's cells, and the mean of a Gaussian over each. It is a product of one along each axis."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.physics.grid import Grid
from ash3demu.physics.lane_functions import at_least, normal_tail
from ash3demu.physics.lanes import (
    WIDTH,
    in_place,
    load,
    magnitude,
    store,
)
from ash3demu.physics.sphere import EARTH_RADIUS_KM
from ash3demu.simulators.particles.projection import Projection, projection_at

Span = tuple[int, int]  # the first cell, and the one after the last


class MapAxis(NamedTuple):
    """Cells along one axis, in km. In degrees, those along the equator or a meridian."""

    edges: Floats
    wraps: bool
    # The rest are float32, with WIDTH to spare. A centre is `along` cos a - `across` sin a from a
    # point at the angle 2a. For longitudes that is the chord, which has no seam.
    along: Floats
    across: Floats
    widths: Floats


class MapCells(NamedTuple):
    """A grid, as the compiled code takes it."""

    x: MapAxis
    y: MapAxis
    cos_lat: Floats  # of each row, or 1 on a flat grid
    vent: Projection
    vent_y: float
    cell_km: float  # at the vent


@lru_cache(maxsize=4)
def cells_of(grid: Grid) -> MapCells:
    """Those of any grid but a user's own projection."""
    (x, y), at = grid.faces, grid.degrees
    if not at:
        flat = _axis(x * grid.cell_km, False), _axis(y * grid.cell_km, False)
        return MapCells(*flat, np.ones(len(y) - 1), projection_at(0.0), 0.0, float(grid.cell_km))
    lon, lat = np.radians(x * at.cell_lon), np.radians((at.lat + y * at.cell_lat).clip(-90, 90))
    axes = _axis(EARTH_RADIUS_KM * lon, True), _axis(EARTH_RADIUS_KM * lat, False)
    return MapCells(
        *axes,
        np.diff(np.sin(lat)) / np.diff(lat),
        projection_at(at.lat),
        EARTH_RADIUS_KM * math.radians(at.lat),
        float(grid.cell_km),
    )


def _axis(edges_km: Floats, wraps: bool) -> MapAxis:
    centres, diameter = (edges_km[1:] + edges_km[:-1]) / 2, 2 * EARTH_RADIUS_KM
    along, across = centres, np.ones(len(centres))
    if wraps:
        along, across = diameter * np.sin(centres / diameter), diameter * np.cos(centres / diameter)
    padded = (np.pad(one, (0, WIDTH), "edge") for one in (along, across, np.diff(edges_km)))
    return MapAxis(edges_km, wraps, *(one.astype("f4") for one in padded))


@in_place
def overlapping(edges: Floats, low: float, high: float) -> Span:
    """The cells that overlap an interval."""
    if high <= edges[0] or low >= edges[-1]:
        return 0, 0
    first, last, left = np.uint64(0), np.uint64(0), np.uint64(len(edges) - 1)
    while left > 1:
        half = left >> np.uint64(1)
        first += half * np.uint64(edges[first + half] <= low)
        last += half * np.uint64(edges[last + half] <= high)
        left -= half
    return np.int64(first), np.int64(last) + 1  # type: ignore[return-value]


@in_place
def cell_means(axis: MapAxis, centre: float, sd: float, cells: Span, out: Floats) -> None:
    """The mean of exp(-s² / 2 sd²) over each of some cells, for the distance s from a centre."""
    per_sd, cos, sin = 1 / sd, 1.0, centre
    if axis.wraps:
        half_angle = centre / (2 * EARTH_RADIUS_KM)
        cos, sin = math.cos(half_angle), math.sin(half_angle)
    for i in range(cells[0] // WIDTH * WIDTH, cells[1], WIDTH):
        z = magnitude(load(axis.along, i) * cos - load(axis.across, i) * sin) * per_sd
        half = at_least(load(axis.widths, i) * (0.5 * per_sd), 0.02)  # or rounding would show
        within = normal_tail(z - half) - normal_tail(z + half)
        store(out, i, at_least(within, 0.0) * math.sqrt(math.pi / 2) / half)


@in_place
def add_product(
    field: Floats, scale: float, by_row: Floats, rows: Span, by_column: Floats, columns: Span
) -> None:
    """field[j, i] += scale by_row[j] by_column[i]. The columns are rounded out to whole vectors."""
    for i in range(columns[0] // WIDTH * WIDTH, columns[1], WIDTH):
        across = load(by_column, i) * scale
        for j in range(rows[0], rows[1]):
            at = j * field.shape[1] + i
            store(field, at, load(field, at) + across * by_row[np.uint64(j)])
