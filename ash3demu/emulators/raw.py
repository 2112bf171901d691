"""The conventional emulator: one GP per site, on the config's own inputs."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from ash3demu.config.config import Config, Sites
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.base import Training
from ash3demu.emulators.options import REGRESSOR_OPTIONS, Options
from ash3demu.emulators.site_model import Features, SiteModel, require_suited, single_gps_from_tree
from ash3demu.formats.tree import Tree


class Raw(SiteModel):
    """The `raw` method: a GP whose features are the inputs that varied."""

    options: ClassVar[tuple[str, ...]] = REGRESSOR_OPTIONS

    @classmethod
    def check(cls, training: Training) -> None:
        """Refuse inputs that are not numbers."""
        require_suited("raw", training, follows_wind=False)

    @classmethod
    def fit(cls, training: Training, options: Options) -> Self:
        """A GP for each site."""
        return cls(training.config, training.sites, training.varied, []).fitted(training, options)

    def features(self, site: int, scenarios: Scenarios) -> Iterator[Features]:
        """The inputs as they are. With none, one constant column, which a GP ignores."""
        columns = [scenarios[name] for name in self.inputs or ["height_km"]]
        yield Features(0, slice(None), np.column_stack(columns))

    def to_tree(self) -> Tree:
        """Its inputs and GPs, for the emulator file."""
        return {"inputs": " ".join(self.inputs), **self.single_gps_to_tree()}

    @classmethod
    def from_tree(cls, tree: Tree, config: Config, sites: Sites) -> Self:
        """The model that `to_tree` was called on."""
        return cls(config, sites, tree["inputs"].split(), single_gps_from_tree(tree, sites))
