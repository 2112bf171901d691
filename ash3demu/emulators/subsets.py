"""The paper's subsets: by dominant grain size, with the calm runs of fine sizes apart."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.config import Config
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.puff import Fall, falling_puff, log_load

LEAST_RUNS = 40  # a smaller subset is fitted together with a neighbour


class Subsets(NamedTuple):
    """Each scenario's dominant size at a site. Nothing here is learned from results."""

    phi: Ints  # of the class that leaves most at the site, to the nearest whole number
    fall: Fall  # of that class
    total_km: Floats  # advected distance of that size
    calm: Bools

    def labels(self) -> list[str]:
        """The name of each scenario's subset."""
        return [label(phi, calm) for phi, calm in zip(self.phi, self.calm, strict=True)]


def label(phi: int, calm: bool) -> str:
    """A subset's name, such as `3 phi, calm`."""
    return f"{phi} phi, calm" if calm else f"{phi} phi"


def subsets_at(site_km: tuple[float, float], scenarios: Scenarios, config: Config) -> Subsets:
    """Each scenario's dominant size at a site, by the paper's equation 2.7, and whether it is calm.

    Calm is under 0.01 km of drift at 2 phi, and under 1 km for anything finer.
    """
    column = scenarios.column(config.grid.layer_km).up_to_source()
    classes = scenarios.grain_classes(config.bins.sizes)
    with np.errstate(divide="ignore"):
        load = np.log(classes.fraction)
    for i in np.flatnonzero(classes.fraction.any(axis=0)):
        fall_ms = column.fall_ms(classes.phi[:, i], classes.density_kgm3[:, i], classes.shape[:, i])
        load[:, i] += log_load(falling_puff(column, fall_ms), column.diffusivity_m2s, site_km)
    phi, density, shape = classes.grains(np.arange(len(scenarios)), load.argmax(axis=1)).T
    fall = falling_puff(column, column.fall_ms(phi, density, shape))
    total_km = np.hypot(fall.east_km.sum(axis=1), fall.north_km.sum(axis=1))
    phi = np.floor(phi + 0.5).astype(int)
    calm = total_km < np.select([phi > 2, phi == 2], [1.0, 0.01], 0.0)
    return Subsets(phi, fall, total_km, calm)


def group_subsets(subsets: Subsets, bins_phi: Ints) -> Ints:
    """Which GP serves each subset, shaped (bin, calm). Every entry gets one, even with no runs."""
    counts = np.zeros((len(bins_phi), 2), int)
    np.add.at(counts, (subsets.phi - bins_phi[0], subsets.calm.astype(int)), 1)
    apart = counts[:, 1] >= LEAST_RUNS
    if counts.sum() - counts[apart, 1].sum() < LEAST_RUNS:
        apart[:] = False
    runs = counts[:, 0] + counts[:, 1] * ~apart

    groups = [[int(i)] for i in np.flatnonzero(runs)]
    while len(groups) > 1 and min(sizes := [runs[g].sum() for g in groups]) < LEAST_RUNS:
        small = int(np.argmin(sizes))
        beside = [i for i in (small - 1, small + 1) if 0 <= i < len(groups)]
        first = min(small, min(beside, key=sizes.__getitem__))
        groups[first : first + 2] = [groups[first] + groups[first + 1]]

    gap = [[min(abs(i - member) for member in group) for group in groups] for i in range(len(runs))]
    windy = np.argmin(gap, axis=1)
    return np.column_stack([windy, np.where(apart, len(groups) - 1 + apart.cumsum(), windy)])
