"""The `profile` emulator: a GP per site that sees the wind as a function of height."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid

from ash3demu.arrays import Floats
from ash3demu.config.config import Config, Sites
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.base import Training
from ash3demu.emulators.options import Options
from ash3demu.emulators.site_model import (
    OF_WIND,
    Features,
    SiteModel,
    require_suited,
    single_gps_from_tree,
)
from ash3demu.errors import InputError
from ash3demu.formats.tree import Tree
from ash3demu.gp.functional import FunctionalInputs
from ash3demu.physics.puff import along_and_across
from ash3demu.physics.settling import fall_speed_ms

TOP = 1.5  # of the source's height. Ash3d's own top is near 1.3.
_POINTS = 31
_HIGHEST_KM = 75.0  # within the standard atmosphere, over any ground


@dataclass(frozen=True)
class WindProfile(SiteModel):
    """The `profile` method: a GP on the wind as a function of height, and the other inputs."""

    quantity: str  # what the functions are: wind, or distance

    options: ClassVar[tuple[str, ...]] = (
        *("weights", "profile", "regressor", "neighbours", "transform", "nugget"),
    )

    @classmethod
    def check(cls, training: Training) -> None:
        """Refuse inputs that are not numbers, and a study with only one wind."""
        require_suited("profile", training, follows_wind=True)
        if not set(OF_WIND) & set(training.varied):
            raise InputError(
                "The profile method learns from winds that differ, and every run of this study "
                "has the same, before any turn or factor. Use --method physics."
            )

    @classmethod
    def fit(cls, training: Training, options: Options) -> Self:
        """A GP for each site, with a weight for each height."""
        model = cls(training.config, training.sites, training.varied, [], options.profile)
        return model.fitted(training, options, model._functions)

    @property
    def _scalars(self) -> list[str]:
        return [name for name in self.inputs if name not in OF_WIND]

    @property
    def _functions(self) -> FunctionalInputs:
        return FunctionalInputs(len(self._scalars), 2 if self.turning else 1, _POINTS)

    def features(self, site: int, scenarios: Scenarios) -> Iterator[Features]:
        """The other inputs, and the wind along the bearing to the site and perhaps across it."""
        km = list(self.sites.values())[site]
        functions = along_and_across(*self._east_and_north(scenarios), km, self.turning)
        yield Features(
            0, slice(None), np.column_stack([*self.other_than_wind(scenarios), *functions])
        )

    def _east_and_north(self, scenarios: Scenarios) -> tuple[Floats, Floats]:
        """At each height: the wind, or the km that the mean grain drifts in falling from there."""
        source_km, found = self.source_km(scenarios), np.empty((2, len(scenarios), _POINTS))
        if self.quantity == "distance":
            classes = scenarios.grain_classes(self.config.bins.sizes)
            phi, density, shape = (
                (values * classes.fraction).sum(axis=1, keepdims=True)
                for values in (classes.phi, classes.density_kgm3, classes.shape)
            )
        for height in np.unique(source_km):
            rows, heights_km = source_km == height, height * TOP * self._functions.t
            u, v, air = scenarios.take(rows).weather_at(np.minimum(heights_km, _HIGHEST_KM))
            found[:, rows] = u, v
            if self.quantity == "distance":
                fall_ms = fall_speed_ms(np.exp2(-phi[rows]), density[rows], shape[rows], air)
                found[:, rows] = cumulative_trapezoid((u, v) / fall_ms, heights_km, initial=0)
        return found[0], found[1]

    def relevance(self) -> pd.DataFrame:
        """The weight of each input, and of the wind at each height over the source's."""
        names = [self.quantity]
        if self.turning:
            names = [f"{self.quantity} {way}" for way in ("along", "across")]
        layout, frames = self._functions, []
        for site, (one,) in zip(self.sites, self.gps, strict=True):
            numbers, functions = layout.relevance(one.gp.x, one.beta)
            weight = np.r_[numbers, functions.ravel()]
            columns = {
                "site": site,
                "input": [*self._scalars, *np.repeat(names, _POINTS)],
                "height": np.r_[numbers * np.nan, np.tile(TOP * layout.t, len(names))],
                "weight": weight,
                "part": weight * layout.quadrature,
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def to_tree(self) -> Tree:
        """Its inputs and GPs, for the emulator file."""
        about = {"quantity": self.quantity, "turning": int(self.turning)}
        return {"scalars": " ".join(self._scalars), **about, **self.single_gps_to_tree()}

    @classmethod
    def from_tree(cls, tree: Tree, config: Config, sites: Sites) -> Self:
        """The model that `to_tree` was called on."""
        inputs = tree["scalars"].split() + (["wind_from_deg"] if tree["turning"] else [])
        return cls(config, sites, inputs, single_gps_from_tree(tree, sites), tree["quantity"])


def share_above(relevance: pd.DataFrame) -> float:
    """The share of the functions' integrated weight that lies above the source."""
    rows = relevance.dropna(subset="height")
    above = (np.sign(rows["height"].round(9) - 1) + 1) / 2
    return float(rows["part"] @ above / (rows["part"].sum() or 1))
