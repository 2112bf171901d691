"""The emulator of Yang et al. (2020): advected distances, and a GP per dominant grain size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.emulators import base, regressors
from ash3demu.emulators.options import FEATURES, REGRESSOR_OPTIONS, Options
from ash3demu.emulators.regressors import Regressor
from ash3demu.emulators.subsets import group_subsets, label, subsets_at
from ash3demu.formats.tree import Tree
from ash3demu.gp.gasp import Prediction
from ash3demu.parallel import in_parallel
from ash3demu.physics.puff import Column, advected_distances, along_and_across
from ash3demu.physics.scenario import WIND_FILE, WIND_INPUTS, Scenarios, count, take
from ash3demu.study.config import Config, Sites


class _Site(NamedTuple):
    name: str
    km: tuple[float, float]
    groups: Ints  # (bin, calm) -> index into the two below
    sizes: Ints  # the coarsest and finest dominant size among each GP's runs
    gps: list[Regressor]

    def is_calm(self, group: int) -> bool:
        return group not in self.groups[:, 0]


@dataclass(frozen=True)
class Advected:
    config: Config
    inputs: list[str]  # those that vary
    features: tuple[str, ...]
    sites: list[_Site]

    options: ClassVar[tuple[str, ...]] = ("features", *REGRESSOR_OPTIONS)

    @classmethod
    def fit(cls, training: base.Training, options: Options) -> Self:
        config, scenarios = training.config, training.scenarios
        base.require_numbers("advected", set(training.varied) - {WIND_FILE})
        model = cls(config, training.varied, options.features or FEATURES, [])
        sites, problems = [], []
        for (name, km), y in zip(training.sites.items(), training.per_km3.T, strict=True):
            subsets = subsets_at(km, scenarios, config)
            groups = group_subsets(subsets, config.bins.sizes)
            member = groups[subsets.phi - config.bins.span[0], subsets.calm.astype(int)]
            rows = [member == group for group in range(groups.max() + 1)]
            sizes = np.array([(subsets.phi[r].min(), subsets.phi[r].max()) for r in rows])
            sites.append(site := _Site(name, km, groups, sizes, []))
            for group, r in enumerate(rows):
                problems.append((model._x(site, group, take(scenarios, r), subsets.phi[r]), y[r]))
        gps = iter(regressors.fit_regressors(problems, options))
        return replace(model, sites=[s._replace(gps=[next(gps) for _ in s.sizes]) for s in sites])

    def predict(self, scenarios: Scenarios) -> Prediction:
        out = np.empty((len(Prediction._fields), count(scenarios), len(self.sites)))
        for i, site in enumerate(self.sites):
            parts = list(self._parts(site, scenarios))
            found = in_parallel(lambda part: part[0].predict(part[2]), parts)
            for (_, rows, _), prediction in zip(parts, found, strict=True):
                out[:, rows, i] = prediction
        return Prediction(*out)

    def outside(self, scenarios: Scenarios) -> dict[str, Bools]:
        parts = (part for site in self.sites for part in self._parts(site, scenarios))
        return regressors.at_range_end(parts, count(scenarios))

    def _parts(
        self, site: _Site, scenarios: Scenarios
    ) -> Iterator[tuple[Regressor, Bools, Floats]]:
        """Each GP that is needed, with its scenarios and their inputs."""
        subsets = subsets_at(site.km, scenarios, self.config)
        member = site.groups[subsets.phi - self.config.bins.span[0], subsets.calm.astype(int)]
        for group in np.unique(member).tolist():
            rows = member == group
            x = self._x(site, group, take(scenarios, rows), subsets.phi[rows])
            yield site.gps[group], rows, x

    def _x(self, site: _Site, group: int, scenarios: Scenarios, dominant: Ints) -> Floats:
        """The inputs of one GP."""
        phi = np.clip(dominant, *site.sizes[group])  # a size that it has seen
        column = Column(scenarios, self.config.grid.layer_km)
        as_simulated = base.as_simulated(scenarios, self.config, column)
        x = [
            phi,
            *(as_simulated[name] for name in self.inputs if name not in (*WIND_INPUTS, WIND_FILE)),
        ]
        if not site.is_calm(group):
            seconds, east, north = column.fall(phi)
            turning = bool({"wind_from_deg", WIND_FILE} & set(self.inputs))
            for drift in along_and_across(east, north, site.km, turning):
                distances = dict(zip(FEATURES, advected_distances(seconds, drift), strict=True))
                # Drifts have a long tail where nothing changes; a root draws it in.
                x += [np.sign(d := distances[f]) * np.sqrt(abs(d)) for f in self.features]
        return np.column_stack(x).astype(float)

    def describe(self) -> list[str]:
        lines = regressors.describe(self.sites[0].gps)
        for site in self.sites:
            parts = []
            for group, ((low, high), one) in enumerate(zip(site.sizes, site.gps, strict=True)):
                merged = f"{low} to " if low < high else ""
                parts.append(f"{merged}{label(high, site.is_calm(group))} ({len(one.gp.y)} runs)")
            lines.append(f"{site.name}: one GP each for {'; '.join(parts)}.")
        return lines

    def to_tree(self) -> Tree:
        tree: Tree = {"inputs": " ".join(self.inputs), "features": " ".join(self.features)}
        for i, site in enumerate(self.sites):
            gps = {f"gp_{n}": one.to_tree() for n, one in enumerate(site.gps)}
            tree[f"site_{i}"] = {"groups": site.groups, "sizes": site.sizes, **gps}
        return tree

    @classmethod
    def from_tree(cls, tree: Tree, config: Config, sites: Sites) -> Self:
        restored = []
        for i, (name, km) in enumerate(sites.items()):
            site = tree[f"site_{i}"]
            gps = [Regressor.from_tree(site[f"gp_{n}"]) for n in range(len(site["sizes"]))]
            restored.append(_Site(name, km, site["groups"], site["sizes"], gps))
        return cls(config, tree["inputs"].split(), tuple(tree["features"].split()), restored)
