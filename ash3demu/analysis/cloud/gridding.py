"""The mass in each cell of a grid, from a mixture or from a histogram of particles."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ash3demu.analysis.cloud.mixture import AshMixture
from ash3demu.arrays import Floats, Ints
from ash3demu.errors import InputError

MAX_CELLS = 50_000_000
_REACH_SDS, _EDGE_SDS = 5.5, 4.2  # what a component is followed to, and what a grid holds
_LEAST_HELD = 1e-5  # of the mass: the lightest components do not stretch a grid


class Edges(NamedTuple):
    """The faces of a grid's cells along each axis."""

    x_km: Floats
    y_km: Floats
    z_km: Floats

    @property
    def shape(self) -> tuple[int, int, int]:
        """The number of cells along z, y and x."""
        return len(self.z_km) - 1, len(self.y_km) - 1, len(self.x_km) - 1

    @property
    def sides_km(self) -> Floats:
        """A cell's sides along x, y and z."""
        return np.array([float(f"{np.diff(axis).mean():.10g}") for axis in self])

    @property
    def centres_km(self) -> list[Floats]:
        """The cells' centres along x, y and z."""
        return [(axis[1:] + axis[:-1]) / 2 for axis in self]

    def cell_of(self, km: Floats) -> Ints:
        """Each point's flat cell index, or -1 outside. With no heights, it is into a layer."""
        shape, sides = self.shape[::-1][: km.shape[1]], self.sides_km[: km.shape[1]]
        first = np.round([axis[0] for axis in self][: len(shape)] / sides)
        index = (_index(km, sides) - first).clip(-1, shape).astype(int)
        inside = ((index >= 0) & (index < shape)).all(axis=1)
        return np.where(inside, np.ravel_multi_index(tuple(index.T), shape, "clip", "F"), -1)


def _index(km: Floats, sides: Floats) -> Floats:
    """A position on an edge, as rounded ones often are, is in the cell above."""
    return np.asarray(np.floor(km / sides + 1e-6))


def _round(km: float) -> float:
    decade = 10 ** np.floor(np.log10(km))
    return float(max(step * decade for step in (1, 2, 5) if step * decade <= km * 1.001))


def edges_around(low: Floats, high: Floats, cell_km: float | None, layer_km: float | None) -> Edges:
    """A grid that holds the box between two corners, from the ground up.

    Its faces are at multiples of the cell. By default it is some 100 cells wide and 20 deep.
    """
    if not all(side is None or 1e-6 <= side <= 1e4 for side in (cell_km, layer_km)):
        raise InputError("Cells and layers must be from 0.000001 to 10,000 km.")
    cell = cell_km or _round(max((high - low)[:2].max() / 100, 1e-3))
    sides = np.array([cell, cell, layer_km or _round(max(high[2] / 20, 1e-3))])
    first, last = _index(low, sides) * [1, 1, 0], _index(high, sides) + 1
    if (cells := (last - first).prod()) > MAX_CELLS:
        raise InputError(
            f"The grid would have {cells:,.0f} cells, and the limit is {MAX_CELLS:,}. Use a larger "
            "--cell-km or --layer-km."
        )
    return Edges(
        *(np.arange(a, b + 1) * side for a, b, side in zip(first, last, sides, strict=True))
    )


def extent(mixture: AshMixture) -> tuple[Floats, Floats]:
    """The lowest and highest corners, in km, of a box that holds nearly all of a mixture."""
    order = np.argsort(mixture.mass_kg)
    held = mixture.take(
        order[mixture.mass_kg[order].cumsum() > _LEAST_HELD * mixture.mass_kg.sum()]
    )
    reach = _EDGE_SDS * np.sqrt(np.diagonal(held.covariance_km2, axis1=1, axis2=2))
    centre = np.column_stack([held.mean_km[:, :2], abs(held.mean_km[:, 2])])
    return (centre - reach).min(axis=0), (centre + reach).max(axis=0)


def _slices(edges: Floats, mean: Floats, sd: Floats) -> tuple[Floats, Floats, Floats]:
    """A normal's share between each two edges, with its mean and variance there, less `mean`."""
    z = (edges - mean[..., None]) / sd[..., None]
    share, density = np.diff(ndtr(z)), np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    first = np.clip(-np.diff(density) / (share + 1e-300), z[..., :-1], z[..., 1:])
    second = np.clip(1 - np.diff(z * density) / (share + 1e-300) - first**2, 0, 1)
    return share, first * sd[..., None], second * sd[..., None] ** 2


def _near(edges: Floats, centre: float, variance: float) -> tuple[slice, Floats]:
    ends = np.searchsorted(edges, centre + _REACH_SDS * np.sqrt(variance) * np.array([-1, 1]))
    first, last = np.clip(ends - [1, 0], [0, 1], [len(edges) - 2, len(edges) - 1])
    return slice(first, last), edges[first : last + 1] - centre


def integrated(mixture: AshMixture, edges: Edges) -> Floats:
    """The mass of a mixture in each cell of a grid, in kg, shaped (z, y, x).

    A Gaussian is p(x) p(y | x) p(z | x, y). Each factor is integrated between a cell's faces,
    given the cell on the axes before it, so no mass is lost. Within a cell, what one axis leaves
    to the next is taken as normal.
    """
    found = np.zeros(edges.shape[::-1])
    for mass, mean, covariance in zip(*mixture, strict=True):
        (i, x), (j, y) = (_near(edges[a], mean[a], covariance[a, a]) for a in range(2))
        k, z = _near(edges.z_km, abs(mean[2]), covariance[2, 2])
        (sd_x, _, _), (xy, sd_y, _), (xz, yz, sd_z) = np.linalg.cholesky(covariance)
        in_x, at_x, spread_x = _slices(x, np.zeros(()), np.array(sd_x))
        tilt = xy / sd_x
        in_y, at_y, spread_y = _slices(y, tilt * at_x, np.sqrt(sd_y**2 + tilt**2 * spread_x))
        # Given x's cell, y and z are jointly normal. z is then conditioned on y's cell.
        rise, y_variance = xz / sd_x, (sd_y**2 + tilt**2 * spread_x)[:, None]
        slope = (yz * sd_y + rise * tilt * spread_x)[:, None] / y_variance
        z_variance = (sd_z**2 + yz**2 + rise**2 * spread_x)[:, None]
        sd = np.sqrt((z_variance - slope**2 * (y_variance - spread_y)).clip(sd_z**2))[..., None]
        centre = (mean[2] + rise * at_x[:, None] + slope * at_y)[..., None]
        z = z + abs(mean[2])
        below = ndtr((z - centre) / sd) - ndtr((-z - centre) / sd)
        found[i, j, k] += mass * (in_x[:, None] * in_y)[..., None] * np.diff(below)
    return found.T
