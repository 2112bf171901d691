"""The deposit at points: the sum of the landings' Gaussians, and when it reaches a thickness."""

import math

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.physics.lane_functions import exp2
from ash3demu.physics.lanes import WIDTH, all_of, by_sign, in_place, load, store
from ash3demu.simulators.particles.state import AT_HOUR, AT_X, AT_Y, LANDED, VARIANCE


def thickness_at(landings: Floats, points_km: Floats, reaching_mm: Floats | None) -> Floats:
    """Rows of the thickness in mm, and of the hour at which each point has `reaching_mm`.

    That hour is right only where it has so much, and if the landings are in order of time.
    """
    padded = -(-len(points_km) // WIDTH) * WIDTH
    points = np.zeros((3 if reaching_mm is None else 5, padded), "f4")
    points[:2, : len(points_km)] = points_km.T
    if reaching_mm is not None:
        points[4, : len(points_km)] = reaching_mm
    add_at_points(landings, 0, landings.shape[1], points.ravel(), padded)
    return points[2:4, : len(points_km)]


def thickness_by_bin(landings: Floats, bins: Ints, count: int, points_km: Floats) -> Floats:
    """The thickness from the landings in each of so many bins, shaped (bin, point)."""
    order, padded = np.argsort(bins, kind="stable"), -(-len(points_km) // WIDTH) * WIDTH
    ends = np.searchsorted(bins[order], np.arange(count + 1))
    points = np.zeros((count, 3, padded), "f4")
    points[:, :2, : len(points_km)] = points_km.T
    _add_by_bin(landings.take(order, axis=1), ends, points.reshape(count, -1), padded)
    return points[:, 2, : len(points_km)].copy()


@in_place
def _add_by_bin(landings: Floats, ends: Ints, points: Floats, count: int) -> None:
    for row in range(len(points)):
        add_at_points(landings, ends[row], ends[row + 1], points[row], count)


@in_place
def add_at_points(landings: Floats, first: int, end: int, points: Floats, count: int) -> None:
    """Add some landings to points, whose rows are x, y and the thickness.

    With five rows, the last two are the hour and the thickness whose hour is wanted.
    """
    is_timed = len(points) == 5 * count
    for i in range(first, end):
        per_variance = 1 / landings[VARIANCE, i]
        peak = landings[LANDED, i] * per_variance * (0.5 / math.pi)
        decay = per_variance * (-0.5 / math.log(2))
        for at in range(0, count, WIDTH):
            east = load(points, at) - landings[AT_X, i]
            north = load(points, count + at) - landings[AT_Y, i]
            before = load(points, 2 * count + at)
            store(
                points, 2 * count + at, before + peak * exp2((east * east + north * north) * decay)
            )
            if is_timed:
                short, hour = load(points, 4 * count + at) - before, load(points, 3 * count + at)
                store(points, 3 * count + at, by_sign(short, all_of(landings[AT_HOUR, i]), hour))
