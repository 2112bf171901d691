"""Airborne ash as it is read: weighted points, by time and by size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.formats.frames import Frame
from ash3demu.formats.times import Times, count_times

MAX_PARTICLES, MAX_TIMES, MAX_SIZES = 20_000_000, 5000, 100
HIGHEST_KM = 200.0
ONE_SIZE = "all"
PROJECTION = "laea"  # equal-area, so that a concentration is right anywhere on it


class Parcels(NamedTuple):
    """Masses of ash at points: particles, or the cells of a grid."""

    km: Floats  # (point, 3): east, north, and above the ground
    mass_kg: Floats
    cell_km: Floats  # the sides of the cell that each stands for, or 0 for a particle

    @classmethod
    def joined(cls, parts: "list[Parcels]") -> "Parcels":
        """Several sets as one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints) -> "Parcels":
        """Only some of the parcels."""
        return Parcels(self.km[rows], self.mass_kg[rows], self.cell_km[rows])


@dataclass(frozen=True)
class AirborneAsh:
    """A file's cloud, which is read one time and size at a time."""

    frame: Frame
    times: Times | None
    sizes: list[str]
    read: Callable[[int, int], Parcels]  # by the index of a time and of a size. All have mass.
    gridded: bool = False

    @property
    def moments(self) -> int:
        """How many times it has: 1 if they are not stated."""
        return count_times(self.times)


def of_particles(
    frame: Frame, times: Times | None, sizes: list[str], km: Floats, mass: Floats, group: Ints
) -> AirborneAsh:
    """A cloud from particles in memory.

    `group` is each particle's time, times the number of sizes, plus its size.
    """
    order = np.flatnonzero(mass > 0)
    order = order[np.argsort(group[order], kind="stable")]
    sorted_groups = group[order]

    def read(time: int, size: int) -> Parcels:
        first, last = np.searchsorted(sorted_groups, time * len(sizes) + size + np.arange(2))
        rows = order[first:last]
        return Parcels(km[rows], mass[rows], np.zeros((len(rows), 3)))

    return AirborneAsh(frame, times, sizes, read)
