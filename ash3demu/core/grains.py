"""The classes of grains that scenarios erupt: bins of one phi, or the rows of a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.core.eruption import Grain
from ash3demu.physics.grains import aggregating, bin_fractions, shared_between_bins

_FINEST_PHI = 13


@dataclass(frozen=True, eq=False)
class GrainTable:
    """A measured distribution. With a density or a shape, its rows are run as they are."""

    name: str
    # Each class's phi and fraction, and perhaps its density and shape, where 0 is the scenario's.
    rows: Floats

    def __str__(self) -> str:
        return self.name

    @property
    def has_classes(self) -> bool:
        """Whether its rows have their own density or shape, and so are not put into bins."""
        return bool(self.rows.shape[1] > 2)

    @property
    def has_densities(self) -> bool:
        """Whether every row has its own density."""
        return self.has_classes and bool(self.rows[:, 2].all())

    @property
    def mean_phi(self) -> float:
        """The mean size, weighted by mass."""
        return float(self.rows[:, 0] @ self.rows[:, 1])


class GrainClasses(NamedTuple):
    """Each is shaped (scenario, class). A class that a scenario lacks has a fraction of 0."""

    phi: Floats
    density_kgm3: Floats
    shape: Floats
    fraction: Floats

    @classmethod
    def of(cls, phi: Floats | Ints, density: Floats, shape: Floats, fraction: Floats) -> Self:
        """From arrays that need only broadcast to that shape."""
        return cls(*np.broadcast_arrays(np.asarray(phi, float), density, shape, fraction))

    def in_use(self) -> "GrainClasses":
        """Without the classes that no scenario has."""
        used = self.fraction.any(axis=0)
        return GrainClasses(*(values[:, used] for values in self))

    def grains(self, scenario: Ints, which: Ints) -> Floats:
        """Rows of phi, density and shape, for each pair of a scenario and a class."""
        return np.column_stack([values[scenario, which] for values in self[:3]])

    def in_scenario(self, scenario: int) -> dict[Grain, float]:
        """One scenario's classes with their fractions. Equal classes are added up."""
        found: dict[Grain, float] = {}
        for phi, density, shape, fraction in np.transpose([v[scenario] for v in self]).tolist():
            if fraction:
                grain = Grain(phi, density, shape)
                found[grain] = found.get(grain, 0.0) + fraction
        return found


def grain_classes(
    inputs: Mapping[str, Floats], tables: list[GrainTable], which: Ints | None, bins_phi: Ints
) -> GrainClasses:
    """Every scenario's classes after any aggregation. The bins always come first.

    `which` is each scenario's table, or None for distributions that are normal in phi.
    """
    shape = inputs["shape_factor"][:, None]
    # With no density of their own, the bins hold nothing.
    density = inputs.get("particle_density_kgm3", np.full(len(shape), 1000.0))[:, None]
    aggregates = "aggregate_fraction" in inputs
    # Aggregation comes before the fine tail is lumped into the last bin.
    every = np.arange(bins_phi[0], max(bins_phi[-1], _FINEST_PHI) + 1) if aggregates else bins_phi
    groups = [GrainClasses.of(every, density, shape, _in_bins(inputs, tables, which, every))]
    if which is not None and any(table.has_classes for table in tables):
        groups.append(_rows(tables, which, density, shape))
    if aggregates:
        groups = _aggregated(inputs, groups, bins_phi)
    if len(groups) == 1:
        return groups[0]
    return GrainClasses(*map(np.hstack, zip(*groups, strict=True)))


def _in_bins(
    inputs: Mapping[str, Floats], tables: list[GrainTable], which: Ints | None, bins_phi: Ints
) -> Floats:
    if which is not None:
        binned = np.zeros((len(tables), len(bins_phi)))
        for out, table in zip(binned, tables, strict=True):
            if not table.has_classes:
                out[:] = shared_between_bins(table.rows[:, 0], table.rows[:, 1], bins_phi)
        return binned[which]
    fractions = bin_fractions(inputs["grain_mean_phi"], inputs["grain_sd_phi"], bins_phi)
    if "grain2_fraction" in inputs:
        second = bin_fractions(inputs["grain2_mean_phi"], inputs["grain2_sd_phi"], bins_phi)
        share = inputs["grain2_fraction"][:, None]
        fractions = (1 - share) * fractions + share * second
    return fractions


def _rows(tables: list[GrainTable], which: Ints, density: Floats, shape: Floats) -> GrainClasses:
    """The rows of the tables that have classes, filled out with empty ones to the same number."""
    padded = np.zeros((4, len(tables), max(len(t.rows) for t in tables if t.has_classes)))
    for i, table in enumerate(tables):
        if table.has_classes:
            padded[:, i, : len(table.rows)] = table.rows.T
    phi, fraction, own_density, own_shape = padded[:, which]
    density, shape = (
        np.where(own_density, own_density, density),
        np.where(own_shape, own_shape, shape),
    )
    return GrainClasses(phi, density, shape, fraction)


def _aggregated(
    inputs: Mapping[str, Floats], groups: list[GrainClasses], bins_phi: Ints
) -> list[GrainClasses]:
    """Move a fraction of the fine ash into aggregates, and then lump the tail into the last bin."""
    share, from_phi = inputs["aggregate_fraction"][:, None], inputs["aggregate_from_phi"][:, None]
    binned, *rows = groups
    moved = [binned.fraction * share * aggregating(binned.phi, from_phi)]
    moved += [group.fraction * share * (group.phi >= from_phi) for group in rows]
    rows = [g._replace(fraction=g.fraction - m) for g, m in zip(rows, moved[1:], strict=True)]
    left = np.add.reduceat(binned.fraction - moved[0], np.arange(len(bins_phi)), axis=1)
    formed = bin_fractions(inputs["aggregate_mean_phi"], inputs["aggregate_sd_phi"], bins_phi)
    formed = formed * np.hstack(moved).sum(axis=1, keepdims=True)

    density, shape = binned.density_kgm3[:, 0], binned.shape[:, 0]
    own = inputs.get("aggregate_density_kgm3", density), inputs.get("aggregate_shape_factor", shape)
    if own[0] is density and own[1] is shape:
        return [GrainClasses.of(bins_phi, density[:, None], shape[:, None], left + formed), *rows]
    particles = GrainClasses.of(bins_phi, density[:, None], shape[:, None], left)
    return [particles, *rows, GrainClasses.of(bins_phi, own[0][:, None], own[1][:, None], formed)]
