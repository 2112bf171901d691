"""A quick way to put wide Gaussians on a map, where each would cover thousands of cells.

A Gaussian is the convolution of two narrower ones. So it is sampled on a lattice about as coarse
as itself, and each lattice is smoothed onto the map once. That is within 0.5% of the direct sum.
"""

import math
from threading import local
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.physics.lane_functions import clipped, exp2
from ash3demu.physics.lanes import (
    WIDTH,
    Lanes,
    aligned_zeros,
    all_of,
    by_sign,
    floor,
    in_place,
    load,
    magnitude,
    power_of_two,
    rough_log2,
    sqrt,
    store,
)
from ash3demu.simulators.particles.map_cells import MapCells, add_product, cell_means, overlapping

_LEVELS, _NODES, _FINEST_KM = 14, 160, 0.125  # each lattice has twice the spacing of the last
_SMOOTHING_SD, _SMOOTHING_REACH = 0.8, 4.6  # in nodes. Aliasing is then 2 exp(-π² 0.8²)

# What `place` finds for sixteen Gaussians. Positions are in nodes, and a level of -1 is none.
LEVEL, _X, _Y, _REACH_X, _REACH_Y, _DECAY_X, _DECAY_Y, _PEAK, _SIZE = range(0, 9 * WIDTH, WIDTH)

_of_thread = local()


class Lattices(NamedTuple):
    """Each has the vent in its middle, and square cells there."""

    values: Floats  # (level, x, y)
    used: Ints  # (level, 4): the spans of x and of y that hold anything
    placed: Floats
    counting: Floats  # 0, 1, 2, ...
    by_row: Floats
    by_column: Floats
    smoothed: Floats  # (lattice's y, map's column)


def empty_lattices(rows: int, columns: int) -> Lattices:
    """For a map of this shape. Each use leaves them empty, which is quicker than making them."""
    if not hasattr(_of_thread, "values"):
        _of_thread.values = aligned_zeros(_LEVELS * _NODES**2).reshape(_LEVELS, _NODES, _NODES)
    longest = max(rows, columns, _NODES) + WIDTH
    return Lattices(
        _of_thread.values,
        np.zeros((_LEVELS, 4), int),
        aligned_zeros(_SIZE),
        np.arange(_NODES, dtype="f4"),
        aligned_zeros(longest),
        aligned_zeros(longest),
        aligned_zeros(_NODES * columns).reshape(_NODES, columns),
    )


@in_place
def place(
    cells: MapCells,
    x: Lanes,
    y: Lanes,
    sd_x: Lanes,
    sd_y: Lanes,
    sds: Lanes,
    peak: Lanes,
    placed: Floats,
) -> None:
    """Choose the lattices for Gaussians that reach `sds` of their sd, unless they are off them."""
    x, y, sd_x = x * cells.vent.cos_lat, y - cells.vent_y, sd_x * cells.vent.cos_lat
    narrowest = min(sd_x, sd_y)
    level = floor(rough_log2(narrowest * (1 / (math.sqrt(2) * _SMOOTHING_SD * _FINEST_KM))))
    level = clipped(level, -1.0, _LEVELS - 1.0)
    per_km = power_of_two(0.0 - level) * (1 / _FINEST_KM)
    x, y, sd_x, sd_y = x * per_km, y * per_km, sd_x * per_km, sd_y * per_km
    # The variances that the smoothing leaves to the lattice.
    own_x = clipped(sd_x * sd_x - _SMOOTHING_SD**2, 0.1, 1e9)
    own_y = clipped(sd_y * sd_y - _SMOOTHING_SD**2, 0.1, 1e9)
    reach_x, reach_y = sds * sqrt(own_x), sds * sqrt(own_y)
    room = _NODES / 2 - 2.0 - max(magnitude(x) + reach_x, magnitude(y) + reach_y)
    store(placed, LEVEL, by_sign(min(room, narrowest - 0.7 * cells.cell_km), level, all_of(-1.0)))
    store(placed, _X, x + _NODES / 2)
    store(placed, _Y, y + _NODES / 2)
    store(placed, _REACH_X, reach_x)
    store(placed, _REACH_Y, reach_y)
    store(placed, _DECAY_X, (-0.5 / math.log(2)) / own_x)
    store(placed, _DECAY_Y, (-0.5 / math.log(2)) / own_y)
    store(
        placed, _PEAK, peak * sd_x * sd_y / (sqrt(own_x * own_y) * (2 * math.pi * _SMOOTHING_SD**2))
    )


@in_place
def add_to_lattice(lattices: Lattices, lane: int) -> None:
    """One of the Gaussians that were last placed."""
    placed = lattices.placed
    level, x, y = int(placed[LEVEL + lane]), placed[_X + lane], placed[_Y + lane]
    first_x, end_x = int(x - placed[_REACH_X + lane] + 0.5), int(x + placed[_REACH_X + lane] + 1.5)
    first_y, end_y = int(y - placed[_REACH_Y + lane] + 0.5), int(y + placed[_REACH_Y + lane] + 1.5)
    for i in range(0, end_x - first_x, WIDTH):
        apart = load(lattices.counting, i) + (first_x - x)
        store(lattices.by_row, i, exp2(apart * apart * placed[_DECAY_X + lane]))
    for j in range(first_y // WIDTH * WIDTH, end_y, WIDTH):
        apart = load(lattices.counting, j) - y
        across = exp2(apart * apart * placed[_DECAY_Y + lane]) * placed[_PEAK + lane]
        for i in range(end_x - first_x):
            at = (level * _NODES + first_x + i) * _NODES + j
            store(
                lattices.values,
                at,
                load(lattices.values, at) + across * lattices.by_row[np.uint64(i)],
            )
    used = lattices.used
    used[level, 0] = min(used[level, 0], first_x) if used[level, 1] else first_x
    used[level, 2] = min(used[level, 2], first_y) if used[level, 3] else first_y
    used[level, 1], used[level, 3] = max(used[level, 1], end_x), max(used[level, 3], end_y)


@in_place
def smooth_onto_map(cells: MapCells, lattices: Lattices, mm: Floats) -> None:
    """Add all that they hold to a map, and empty them."""
    for level in range(_LEVELS):
        if lattices.used[level, 1]:
            _smooth_level(cells, level, lattices, mm)


@in_place
def _smooth_level(cells: MapCells, level: int, lattices: Lattices, mm: Floats) -> None:
    """Along x and then along y."""
    used, lattice = lattices.used[level], lattices.values[level]
    apart_y = _FINEST_KM * (1 << level)
    apart_x = apart_y / cells.vent.cos_lat
    first_x, first_y = -_NODES / 2 * apart_x, cells.vent_y - _NODES / 2 * apart_y
    reach_x, reach_y = _SMOOTHING_REACH * apart_x, _SMOOTHING_REACH * apart_y
    for i in range(used[0], used[1]):
        x = first_x + i * apart_x
        columns = overlapping(cells.x.edges, x - reach_x, x + reach_x)
        cell_means(cells.x, x, _SMOOTHING_SD * apart_x, columns, lattices.by_column)
        add_product(
            lattices.smoothed, 1.0, lattice[i], (used[2], used[3]), lattices.by_column, columns
        )
        for j in range(used[2] // WIDTH * WIDTH, used[3], WIDTH):
            store(lattice, i * _NODES + j, all_of(0.0))
    west, east = first_x + used[0] * apart_x, first_x + (used[1] - 1) * apart_x
    columns = overlapping(cells.x.edges, west - reach_x, east + reach_x)
    for j in range(used[2], used[3]):
        y = first_y + j * apart_y
        rows = overlapping(cells.y.edges, y - reach_y, y + reach_y)
        cell_means(cells.y, y, _SMOOTHING_SD * apart_y, rows, lattices.by_row)
        add_product(mm, 1.0, lattices.by_row, rows, lattices.smoothed[j], columns)
        for i in range(columns[0] // WIDTH * WIDTH, columns[1], WIDTH):
            store(lattices.smoothed[j], i, all_of(0.0))
    used[1] = used[3] = 0
