"""Finds runs that are copies or near-copies of each other.

A run that is held out while its copy stays behind is predicted almost exactly, which would pass for
proof that the function is easy.
"""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ash3demu.arrays import Floats, Ints, first_rows, row_numbers

_NEAR = 0.15  # of the usual distance to a run's tenth neighbour
_NEIGHBOURS, _SAMPLE = 10, 300
_ROUNDING = 1e-4  # of each column's span


def copies(x: Floats) -> Ints:
    """A number for each row, shared by rows that differ only as if by rounding."""
    points, which = np.unique(_scaled(x), axis=0, return_inverse=True)
    return row_numbers([_within(points, _ROUNDING)[which.ravel()]])


def near_copies(x: Floats) -> Ints:
    """A number for each row, shared by rows that are much closer together than is usual."""
    same = copies(x)
    points = _scaled(x)[first_rows(same)]
    sample, neighbours = points[:: 1 + len(points) // _SAMPLE], min(_NEIGHBOURS, len(points) // 3)
    usual = np.median(KDTree(points).query(sample, [neighbours + 1])[0])
    return row_numbers([_within(points, _NEAR * float(usual))[same]])


def joined(*groupings: Ints) -> Ints:
    """The finest grouping that parts no group of any of these."""
    rows = np.arange(len(groupings[0]))
    numbered = [row_numbers([group]) for group in groupings]
    leaders = [first_rows(group)[group] for group in numbered]
    return row_numbers([_linked(np.tile(rows, len(leaders)), np.concatenate(leaders), len(rows))])


def held_out_parts(x: Floats, order: Ints, parts: int) -> list[Ints]:
    """The rows in this order, cut into about so many parts that keep near-copies together."""
    group = near_copies(x)[order]
    pieces = np.array_split(pd.unique(group), parts)
    return [order[np.isin(group, piece)] for piece in pieces if len(piece)]


def _scaled(x: Floats) -> Floats:
    span = np.ptp(x, axis=0)
    return np.asarray((x - x.min(axis=0)) / np.where(span > 0, span, 1))


def _within(points: Floats, distance: float) -> Ints:
    pairs = KDTree(points).query_pairs(distance, output_type="ndarray")
    return _linked(pairs[:, 0], pairs[:, 1], len(points))


def _linked(a: Ints, b: Ints, count: int) -> Ints:
    links = coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1])
