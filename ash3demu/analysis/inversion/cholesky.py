"""The Cholesky factors of sixteen covariance matrices at once, one in each lane.

A survey has only some tens of sites, and LAPACK is slow for matrices so small.
"""

from ash3demu.arrays import Floats
from ash3demu.physics.lane_functions import at_least, exp
from ash3demu.physics.lanes import WIDTH, Lanes, all_of, in_place, load, sqrt, store

_ROWS_AT_ONCE = 4  # so that their sums do not wait on each other


def padded_rows(rows: int) -> int:
    """How many rows the factor of a matrix with so many needs."""
    return rows + _ROWS_AT_ONCE


@in_place
def fill_covariance(
    apart_km: Floats, alike: Floats, sill: Floats, range_km: Floats, error: Floats, out: Floats
) -> None:
    """Below the diagonal: sill exp(-distance / range) + alike error₁ error₂.

    `apart_km` and `alike` are shaped (row, column). The others have the lanes as their last axis.
    """
    rows, columns = apart_km.shape
    own_sill, decay = load(sill, 0), -1.0 / load(range_km, 0)
    for i in range(rows):
        own_error = load(error, i * WIDTH)
        for j in range(min(i, columns)):
            shared = own_error * load(error, j * WIDTH) * alike[i, j]
            store(out, (i * columns + j) * WIDTH, own_sill * exp(decay * apart_km[i, j]) + shared)


@in_place
def factorise(matrix: Floats) -> None:
    """Replace the lower triangle of a (row, column, lane) array by its factor L.

    Each further row r, below the square, becomes the solution x of L x = r.
    """
    rows, columns = matrix.shape[0] - _ROWS_AT_ONCE, matrix.shape[1]
    row = columns * WIDTH
    for j in range(columns):
        scale = all_of(1.0)
        for i in range(j, rows, _ROWS_AT_ONCE):
            at = i * row + j * WIDTH
            a, b, c, d = _four_rows(matrix, at, row)
            for k in range(0, j * WIDTH, WIDTH):
                pivot = load(matrix, j * row + k)
                first, second, third, fourth = _four_rows(matrix, i * row + k, row)
                a, b = a - first * pivot, b - second * pivot
                c, d = c - third * pivot, d - fourth * pivot
            if i == j:
                a = at_least(a, 1e-12)
                scale = 1.0 / sqrt(a)
            store(matrix, at, a * scale)
            store(matrix, at + row, b * scale)
            store(matrix, at + 2 * row, c * scale)
            store(matrix, at + 3 * row, d * scale)


@in_place
def _four_rows(matrix: Floats, at: int, row: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    first, second = load(matrix, at), load(matrix, at + row)
    return first, second, load(matrix, at + 2 * row), load(matrix, at + 3 * row)
