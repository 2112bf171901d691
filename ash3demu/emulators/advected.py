"""The emulator of Yang et al. (2020): advected distances, and a GP per dominant grain size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config, Sites
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.base import Training
from ash3demu.emulators.options import FEATURES, REGRESSOR_OPTIONS, Options
from ash3demu.emulators.regressors import Regressor
from ash3demu.emulators.site_model import Features, SiteModel, require_suited
from ash3demu.emulators.subsets import Subsets, group_subsets, subsets_at
from ash3demu.errors import InputError
from ash3demu.formats.tree import Tree
from ash3demu.physics.puff import advected_distances, along_and_across, falling_puff


def _gp_of(subsets: Subsets, groups: Ints, bins_phi: Ints) -> Ints:
    return np.asarray(groups[subsets.phi - bins_phi[0], subsets.calm.astype(int)])


class Grouping(NamedTuple):
    """Which of a site's GPs serves each subset."""

    groups: Ints  # (bin, calm) -> GP
    sizes: Ints  # the coarsest and finest dominant size among each GP's runs

    @classmethod
    def of(cls, subsets: Subsets, bins_phi: Ints) -> "Grouping":
        """The grouping that gives each GP enough of the training runs."""
        groups = group_subsets(subsets, bins_phi)
        gp = _gp_of(subsets, groups, bins_phi)
        each = [subsets.phi[gp == i] for i in range(groups.max() + 1)]
        return cls(groups, np.array([(phi.min(), phi.max()) for phi in each]))

    def is_calm(self, gp: int) -> bool:
        """Whether this GP is for calm runs alone."""
        return gp not in self.groups[:, 0]


@dataclass(frozen=True)
class Advected(SiteModel):
    """The paper's method: GPs on the dominant size, its drift, and the inputs other than wind."""

    distances: tuple[str, ...]  # those of FEATURES that it uses
    groupings: list[Grouping]  # for each site

    options: ClassVar[tuple[str, ...]] = ("features", *REGRESSOR_OPTIONS)

    @classmethod
    def check(cls, training: Training) -> None:
        """Refuse inputs that are not numbers, and grains with their own density or shape."""
        require_suited("advected", training, follows_wind=True)
        if training.scenarios.has_own_classes:
            raise InputError(
                "The advected method tells grains apart only by size, and this study's have their "
                "own density or shape. Use --method physics, or --method raw."
            )

    @classmethod
    def fit(cls, training: Training, options: Options) -> Self:
        """A GP for each site and group of subsets."""
        config, sites = training.config, training.sites
        subsets = (subsets_at(km, training.scenarios, config) for km in sites.values())
        groupings = [Grouping.of(at_site, config.bins.sizes) for at_site in subsets]
        model = cls(config, sites, training.varied, [], options.features or FEATURES, groupings)
        return model.fitted(training, options)

    def features(self, site: int, scenarios: Scenarios) -> Iterator[Features]:
        """The inputs of each GP that some of the scenarios need."""
        km, grouping = list(self.sites.values())[site], self.groupings[site]
        subsets = subsets_at(km, scenarios, self.config)
        served_by = _gp_of(subsets, grouping.groups, self.config.bins.sizes)
        for gp in np.unique(served_by).tolist():
            rows = served_by == gp
            some = scenarios.take(rows)
            coarsest, finest = grouping.sizes[gp]  # of the sizes that it has seen
            phi = np.clip(subsets.phi[rows], coarsest, finest).astype(float)
            drifts = [] if grouping.is_calm(gp) else self._drifts(some, phi, km)
            yield Features(gp, rows, np.column_stack([phi, *self.other_than_wind(some), *drifts]))

    def _drifts(self, scenarios: Scenarios, phi: Floats, km: tuple[float, float]) -> list[Floats]:
        """Square roots of the advected distances, which draw in their long, unchanging tails."""
        column = scenarios.column(self.config.grid.layer_km).up_to_source()
        fall_ms = column.fall_ms(phi, scenarios["particle_density_kgm3"], scenarios["shape_factor"])
        seconds, east, north = falling_puff(column, fall_ms)
        found = []
        for drift in along_and_across(east, north, km, self.turning):
            distances = dict(zip(FEATURES, advected_distances(seconds, drift), strict=True))
            found += [np.sign(distances[n]) * np.sqrt(abs(distances[n])) for n in self.distances]
        return found

    def to_tree(self) -> Tree:
        """Its inputs and distances, and each site's grouping and GPs."""
        tree: Tree = {"inputs": " ".join(self.inputs), "features": " ".join(self.distances)}
        for i, (grouping, gps) in enumerate(zip(self.groupings, self.gps, strict=True)):
            each = {f"gp_{n}": one.to_tree() for n, one in enumerate(gps)}
            tree[f"site_{i}"] = grouping._asdict() | each
        return tree

    @classmethod
    def from_tree(cls, tree: Tree, config: Config, sites: Sites) -> Self:
        """The model that `to_tree` was called on."""
        stored = [tree[f"site_{i}"] for i in range(len(sites))]
        gps = [
            [Regressor.from_tree(site[f"gp_{number}"]) for number in range(len(site["sizes"]))]
            for site in stored
        ]
        groupings = [Grouping(site["groups"], site["sizes"]) for site in stored]
        distances = tuple(tree["features"].split())
        return cls(config, sites, tree["inputs"].split(), gps, distances, groupings)
