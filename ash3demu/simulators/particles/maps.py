"""The deposit on a map: each cell's mean of the landings' Gaussians, whatever the cell's size."""

import math

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.physics.grid import Grid
from ash3demu.physics.lane_functions import at_least, clipped, sinc_and_cos
from ash3demu.physics.lanes import (
    WIDTH,
    aligned_zeros,
    all_of,
    by_sign,
    in_place,
    largest,
    load,
    rough_log2,
    sqrt,
    store,
)
from ash3demu.physics.sphere import EARTH_RADIUS_KM
from ash3demu.simulators.particles.lattices import (
    LEVEL,
    Lattices,
    add_to_lattice,
    empty_lattices,
    place,
    smooth_onto_map,
)
from ash3demu.simulators.particles.map_cells import (
    MapCells,
    Span,
    add_product,
    cell_means,
    cells_of,
    overlapping,
)
from ash3demu.simulators.particles.projection import on_sphere
from ash3demu.simulators.particles.state import AT_HOUR, AT_X, AT_Y, LANDED, VARIANCE

# A Gaussian is cut off where what is left out of all of them is under 1% of the thinnest deposit
# that matters. At 4 sd it has lost 0.01% of its mass.
_FEWEST_SDS, _MOST_SDS, _LEFT_OUT = 4.0, 7.0, 0.1
_SAME_COSINE = 0.04  # parallels that differ by less in length count as equal

# The map is brought up to date at these intervals, between which times are interpolated.
_INTERVAL_OVER_HOUR, _SHORTEST_H, _LONGEST_H, _MOST_INTERVALS = 0.1, 0.04, 1.0, 100

# Sixteen landings on the map's axes.
_X, _Y, _SD, _SDS, _PEAK, _SIZE = range(0, 6 * WIDTH, WIDTH)


def thickness_on(
    landings: Floats, grid: Grid, least_mm: float, reaching_mm: Floats | None
) -> Floats:
    """Maps of the thickness and of an hour, each flat, as `sites.thickness_at` gives them."""
    rows, columns = grid.shape
    row, layers = -(-columns // WIDTH) * WIDTH, 1 if reaching_mm is None else 4
    maps = aligned_zeros(layers * rows * row).reshape(layers, rows, row)
    if reaching_mm is not None:
        maps[2, :, :columns] = np.reshape(reaching_mm, grid.shape if np.ndim(reaching_mm) else ())
    cutoff_mm = _LEFT_OUT * least_mm / max(landings.shape[1], 1)
    padded = np.r_[landings.ravel(), np.ones(WIDTH, "f4")]  # since they are loaded by sixteens
    work = empty_lattices(rows, row), aligned_zeros(_SIZE)
    _add_to_map(
        padded[: landings.size].reshape(landings.shape), cells_of(grid), cutoff_mm, *work, maps
    )
    return maps[:2, :, :columns].reshape(-1, grid.cells)


@in_place
def _add_to_map(
    landings: Floats,
    cells: MapCells,
    cutoff_mm: float,
    lattices: Lattices,
    some: Floats,
    maps: Floats,
) -> None:
    """The maps are the thickness, and perhaps the hour, the thickness to reach and the last."""
    count, first = landings.shape[1], 0
    while first < count:
        end, hour = count, landings[AT_HOUR, first]
        if len(maps) > 1:
            longest_h = max(_LONGEST_H, hour / _MOST_INTERVALS)
            until_h, end = (
                hour + min(max(_INTERVAL_OVER_HOUR * hour, _SHORTEST_H), longest_h),
                first,
            )
            while end < count and landings[AT_HOUR, end] <= until_h:
                end += 1
        for i in range(first, end, WIDTH):
            _prepare(landings, i, cells, cutoff_mm, some, lattices.placed)
            for lane in range(min(WIDTH, end - i)):
                if some[_PEAK + lane] and lattices.placed[LEVEL + lane] >= 0:
                    add_to_lattice(lattices, lane)
                elif some[_PEAK + lane]:
                    _add_directly(cells, some[lane:], lattices.by_row, lattices.by_column, maps[0])
        smooth_onto_map(cells, lattices, maps[0])
        if len(maps) > 1:
            _note_hours(maps, hour, landings[AT_HOUR, end - 1])
        first = end


@in_place
def _prepare(
    landings: Floats, i: int, cells: MapCells, cutoff_mm: float, some: Floats, placed: Floats
) -> None:
    """Sixteen landings' Gaussians. One that misses the map gets a peak of 0."""
    row = landings.shape[1]
    x, y = load(landings, AT_X * row + i), load(landings, AT_Y * row + i)
    variance = load(landings, VARIANCE * row + i)
    sd, peak = sqrt(variance), load(landings, LANDED * row + i) / (2 * math.pi * variance)
    sds_squared = rough_log2(at_least(peak * (1 / cutoff_mm), 1.0)) * (2 * math.log(2))
    sds, cos_lat = clipped(sqrt(sds_squared), _FEWEST_SDS, _MOST_SDS), all_of(1.0)
    if cells.x.wraps:
        lon, lat, _, _ = on_sphere(cells.vent, x, y)
        x, y = lon * EARTH_RADIUS_KM, lat * EARTH_RADIUS_KM
        cos_lat = at_least(sinc_and_cos(lat * lat)[1], 1e-5)
    place(cells, x, y, sd / cos_lat, sd, sds, peak, placed)
    # On a lattice it would have one width in longitude, which is wrong near a pole.
    is_even = (_SAME_COSINE * EARTH_RADIUS_KM) * cos_lat - sd * sqrt(
        at_least(1.0 - cos_lat * cos_lat, 0.0)
    )
    store(placed, LEVEL, by_sign(is_even, load(placed, LEVEL), all_of(-1.0)))
    beyond_y = max(cells.y.edges[0] - y, y - cells.y.edges[-1])
    store(some, _PEAK, by_sign(sds * sd - beyond_y, peak, all_of(0.0)))
    store(some, _X, x)
    store(some, _Y, y)
    store(some, _SD, sd)
    store(some, _SDS, sds)


@in_place
def _add_directly(
    cells: MapCells, one: Floats, by_row: Floats, by_column: Floats, mm: Floats
) -> None:
    x, y, sd, sds = float(one[_X]), float(one[_Y]), float(one[_SD]), float(one[_SDS])
    cos_own = max(math.cos(y / EARTH_RADIUS_KM), 1e-6) if cells.x.wraps else 1.0
    rows = overlapping(cells.y.edges, y - sds * sd, y + sds * sd)
    cell_means(cells.y, y, sd, rows, by_row)
    first, end = rows
    while first < end:
        last, cos_first = first, cells.cos_lat[first]
        while (
            last + 1 < end and abs(cells.cos_lat[last + 1] - cos_first) < _SAME_COSINE * cos_first
        ):
            last += 1
        # By the haversine formula, distances along a parallel shrink by √(cos φ₁ cos φ₂).
        sd_x = sd / math.sqrt(cos_own * (cos_first + cells.cos_lat[last]) / 2)
        columns = _columns_within(cells, x, sds * sd_x)
        cell_means(cells.x, x, sd_x, columns, by_column)
        add_product(mm, float(one[_PEAK]), by_row, (first, last + 1), by_column, columns)
        first = last + 1


@in_place
def _columns_within(cells: MapCells, x: float, reach: float) -> Span:
    if cells.x.wraps and abs(x) + math.pi / 2 * reach > math.pi * EARTH_RADIUS_KM:
        return 0, len(cells.x.edges) - 1
    return overlapping(cells.x.edges, x - reach, x + reach)


@in_place
def _note_hours(maps: Floats, from_h: float, until_h: float) -> None:
    """In cells that have just reached their thickness. A front grows about as t⁴."""
    for at in range(0, maps[0].size, WIDTH):
        now, wanted, before = load(maps[0], at), load(maps[2], at), load(maps[3], at)
        reached = min(wanted - before, now - wanted + 1e-12)
        if largest(reached) > 0:
            now, wanted, before = sqrt(sqrt(now)), sqrt(sqrt(wanted)), sqrt(sqrt(before))
            hour = from_h + (until_h - from_h) * (wanted - before) / at_least(now - before, 1e-12)
            store(maps[1], at, by_sign(reached, hour, load(maps[1], at)))
        store(maps[3], at, load(maps[0], at))
