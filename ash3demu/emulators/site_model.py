"""What `raw`, `advected` and `profile` share: GPs at each site, on features of their own."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ash3demu.arrays import Bools, Floats
from ash3demu.config.config import Config, Sites
from ash3demu.core.inputs import RECORDS, WIND_FILE, WIND_INPUTS
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.base import Answer, Model, Outside, Training
from ash3demu.emulators.options import Options
from ash3demu.emulators.regressors import Regressor, fit_regressors
from ash3demu.errors import InputError
from ash3demu.formats.tree import Tree
from ash3demu.gp.functional import FunctionalInputs
from ash3demu.gp.gasp import Prediction
from ash3demu.parallel import in_parallel
from ash3demu.physics.grains import nearest_bin
from ash3demu.physics.sources import source_layer

OF_WIND = (*WIND_INPUTS, WIND_FILE)


class Features(NamedTuple):
    """The inputs of one of a site's GPs, for the scenarios that it serves."""

    gp: int
    rows: Bools | slice
    x: Floats  # (row, feature)


@dataclass(frozen=True)
class SiteModel(Model):
    """A method with GPs at each site, usually one. Subclasses supply the `features`."""

    config: Config
    sites: Sites
    inputs: list[str]  # those that varied
    gps: list[list[Regressor]]  # for each site

    @abstractmethod
    def features(self, site: int, scenarios: Scenarios) -> Iterator[Features]:
        """What the site's GPs see of these scenarios, in the GPs' order."""

    def fitted(
        self, training: Training, options: Options, functions: FunctionalInputs | None = None
    ) -> Self:
        """A copy with its GPs fitted to the training runs."""
        by_site = [list(self.features(i, training.scenarios)) for i in range(len(self.sites))]
        problems = [
            (part.x, training.per_km3[part.rows, site])
            for site, parts in enumerate(by_site)
            for part in parts
        ]
        gps = iter(fit_regressors(problems, options, functions))
        return replace(self, gps=[[next(gps) for _ in parts] for parts in by_site])

    def at(self, scenarios: Scenarios, sites: Sites) -> Answer:
        """The deposit at its own sites."""
        out = np.empty((len(Prediction._fields), len(scenarios), len(self.sites)))
        for site, part, found in self._predictions(scenarios):
            out[:, part.rows, site] = found
        return Answer(Prediction(*out), {})

    def _predictions(self, scenarios: Scenarios) -> Iterator[tuple[int, Features, Prediction]]:
        for site, gps in enumerate(self.gps):
            parts = list(self.features(site, scenarios))
            pairs = [(gps[part.gp], part.x) for part in parts]
            found = in_parallel(lambda pair: pair[0].predict(pair[1]), pairs)
            for part, prediction in zip(parts, found, strict=True):
                yield site, part, prediction

    def outside(self, scenarios: Scenarios) -> list[Outside]:
        """Scenarios whose prediction is cut short by normal scores."""
        if self.gps[0][0].transform.scale != "normal-score":
            return []
        cut_short = np.zeros(len(scenarios), bool)
        for site, part, found in self._predictions(scenarios):
            transform = self.gps[site][part.gp].transform
            cut_short[part.rows] |= transform.at_end(found.mean, found.upper)
        return [Outside(cut_short, "the range of thickness that normal scores can give")]

    @property
    def turning(self) -> bool:
        """Whether the wind's direction varied."""
        return bool({"wind_from_deg", "wind_turn_deg", WIND_FILE} & set(self.inputs))

    def other_than_wind(self, scenarios: Scenarios) -> list[Floats]:
        """The other inputs that varied, as a simulator sees them.

        It moves a point source to its layer's centre, and a single size to its bin.
        """
        numbers, bins = dict(scenarios.numbers), self.config.bins.sizes
        if (scenarios.source == "point").all():
            numbers["height_km"] = self.source_km(scenarios)
        if "grain_mean_phi" in numbers:
            mean, single = numbers["grain_mean_phi"], numbers["grain_sd_phi"] == 0
            numbers["grain_mean_phi"] = np.where(single, nearest_bin(mean, bins), mean)
        return [numbers[name] for name in self.inputs if name not in OF_WIND]

    def source_km(self, scenarios: Scenarios) -> Floats:
        """The source's height above the ground: for a point, its layer's centre."""
        if not (scenarios.source == "point").all():
            return scenarios.rise_km
        layer_km = self.config.grid.layer_km
        return (source_layer(scenarios.rise_km, layer_km) + 0.5) * layer_km

    def single_gps_to_tree(self) -> Tree:
        """Each site's one GP, for the emulator file."""
        return {f"site_{i}": gp.to_tree() for i, (gp,) in enumerate(self.gps)}


def single_gps_from_tree(tree: Tree, sites: Sites) -> list[list[Regressor]]:
    """The GPs that `single_gps_to_tree` stored."""
    return [[Regressor.from_tree(tree[f"site_{i}"])] for i in range(len(sites))]


def require_suited(method: str, training: Training, *, follows_wind: bool) -> None:
    """Refuse an umbrella, and a study in which a file or the source's shape varies.

    A method that follows the wind takes wind files, and needs a steady wind.
    """
    scenarios, apart_from = training.scenarios, [WIND_FILE] if follows_wind else []
    if scenarios.umbrella_kgs.any():
        raise InputError(
            f"The {method} method scales thickness by the amount, which an umbrella does not. Use "
            "--method field."
        )
    if follows_wind and not scenarios.has_steady_wind:
        raise InputError(f"The {method} method needs a steady wind. Use --method field.")
    if other := [name for name in training.varied if name in RECORDS and name not in apart_from]:
        raise InputError(
            f"The {method} method needs inputs that are numbers, and {other[0]} varies in this "
            "study. Use --method physics."
        )
