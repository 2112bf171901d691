"""What an assessment finds, and how its tables follow from the counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from ash3demu.analysis.bands import Columns
from ash3demu.analysis.classes import EruptionClass
from ash3demu.analysis.counting import Counts
from ash3demu.analysis.hazard_dataset import hazard_dataset
from ash3demu.analysis.hazard_maps import ISOMASS, PERCENTILES, HazardMaps
from ash3demu.analysis.mixing import mixed_columns, mixed_histogram
from ash3demu.analysis.population import Population
from ash3demu.arrays import Bools, Floats
from ash3demu.errors import InputError
from ash3demu.formats.units import UNIT_NAMES

if TYPE_CHECKING:
    import xarray as xr


class Annual(NamedTuple):
    """What follows from the classes' rates. Eruptions are taken to come as a Poisson process."""

    classes: list[EruptionClass]
    years: float
    return_periods_yr: Floats
    at_sites: Floats  # (return period, site): the value that is exceeded so often
    shares: pd.DataFrame  # classes.csv

    def __repr__(self) -> str:
        rates = ", ".join(f"{one.name} {one.rate_per_year:g}" for one in self.classes)
        return f"<Annual: {rates} a year, with .shares and .at_sites for .return_periods_yr>"

    @property
    def rate_per_year(self) -> float:
        """Of eruptions of any class."""
        return sum(one.rate_per_year for one in self.classes)

    def chance(self, probability: Floats, years: float = 1.0) -> Floats:
        """Of at least one exceedance within so many years, from that for one eruption."""
        return np.asarray(-np.expm1(-self.rate_per_year * probability * years))


@dataclass(frozen=True)
class Hazard:
    """The chance of exceeding each threshold, given an eruption, and with classes in a year."""

    population: Population
    scenarios: int
    any_aloft: bool  # whether any ended with ash in the air
    seed: int
    extrapolated: int
    notes: list[str]  # on how the numbers were made
    quantity: str  # load or thickness
    thresholds: Floats
    curves: pd.DataFrame
    towns: pd.DataFrame
    seasons: pd.DataFrame | None  # if the weather has dates in several
    at_sites: Floats  # (ISOMASS, site)
    maps: HazardMaps | None
    annual: Annual | None

    def __repr__(self) -> str:
        maps = f"maps on {self.maps.grid}" if self.maps else "no maps"
        return f"<Hazard: {self.scenarios:,} scenarios at {len(self.towns)} site(s), {maps}>"

    @property
    def unit(self) -> str:
        """The unit of the thresholds."""
        return UNIT_NAMES[self.quantity]

    def to_xarray(self) -> "xr.Dataset":
        """Its maps with their units and coordinates, as in hazard.nc."""
        if not self.maps:
            raise InputError("This assessment has no maps.")
        return hazard_dataset(self, self.maps)

    def only_at(self, kept: Bools) -> Self:
        """At some of its sites. It must have no classes or seasons."""
        source, names = self.population.source, self.towns["site"][kept]
        source = source.with_sites({name: source.sites[name] for name in names})
        return replace(
            self,
            population=replace(self.population, source=source),
            curves=self.curves[self.curves["site"].isin(names)].reset_index(drop=True),
            towns=self.towns[kept].reset_index(drop=True),
            at_sites=self.at_sites[:, kept],
        )


@dataclass(frozen=True)
class Tables:
    """Of one population, or of classes that each have a share of all eruptions."""

    counted: Sequence[Counts]
    weights: Floats
    out_of_reach: Sequence[Bools]  # of each class, where it widens no band

    @property
    def _sites(self) -> list[str]:
        return list(self.counted[0].draws.population.source.sites)

    def _frame(self, columns: Mapping[str, Floats | str]) -> pd.DataFrame:
        """A row for each site and threshold. If the deposit's density varies, one unit is empty."""
        question, sites = self.counted[0].question, self._sites
        densities = np.hstack([one.draws.sample.kgm2_per_mm for one in self.counted])
        ratio, levels = densities[0] if np.ptp(densities) == 0 else np.nan, question.thresholds
        mm, kgm2 = (
            (levels / ratio, levels) if question.quantity == "load" else (levels, levels * ratio)
        )
        return pd.DataFrame(
            {
                "site": np.repeat(sites, len(levels)),
                "threshold_mm": np.tile(mm, len(sites)),
                **{name: v if isinstance(v, str) else v.T.ravel() for name, v in columns.items()},
                "threshold_kgm2": np.tile(kgm2, len(sites)),
            }
        )

    def curves(self, annual: Annual | None) -> pd.DataFrame:
        """curves.csv."""
        each = [one.spread.bands(one.at_sites.probability) for one in self.counted]
        for columns, beyond in zip(each, self.out_of_reach, strict=True):
            for name in ("upper", "sampling_upper"):
                columns[name] = np.where(beyond, columns["probability"], columns[name])
        frame = self._frame(mixed_columns(each, self.weights))
        if annual:
            p = frame["probability"].to_numpy()
            for name in ("probability", "lower", "upper"):
                frame[f"annual_{name}"] = annual.chance(frame[name].to_numpy())
            frame["return_period_yr"] = 1 / np.where(p > 0, annual.rate_per_year * p, np.nan)
            frame["years"], frame["probability_in_years"] = (
                annual.years,
                annual.chance(p, annual.years),
            )
        return frame

    def shares(self, names: Sequence[str]) -> pd.DataFrame:
        """classes.csv. A share is empty where no class exceeds the threshold."""
        each = np.array([one.at_sites.probability[0] for one in self.counted])
        total = np.tensordot(self.weights, each, 1)
        shares = self.weights[:, None, None] * each / np.where(total > 0, total, np.nan)
        frames = (
            self._frame({"class": name, "share": share, "probability": own})
            for name, share, own in zip(names, shares, each, strict=True)
        )
        return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)

    def seasons(self, seasons: Mapping[str, Sequence[int]]) -> pd.DataFrame | None:
        """seasons.csv, for those in which every class has scenarios, if that is more than one."""
        frames = []
        for name, months in seasons.items():
            each: list[Columns] = [c for one in self.counted if (c := one.spread.in_season(months))]
            if len(each) == len(self.counted):
                frames.append(self._frame({"season": name, **mixed_columns(each, self.weights)}))
        return pd.concat(frames, ignore_index=True) if len(frames) > 1 else None

    def exceeded(self, shares: Floats = ISOMASS) -> Floats:
        """The value at each site that these shares of all eruptions exceed."""
        each = [(one.at_sites.histogram, int(one.at_sites.scenarios)) for one in self.counted]
        if len(each) == 1:  # whole counts have no rounding
            return self.counted[0].at_sites.exceeded(shares)
        return mixed_histogram(each, self.weights).exceeded_by(shares[:, None])

    def towns(self) -> pd.DataFrame:
        """towns.csv. It has no times unless every class has them."""
        counted, weights = self.counted, self.weights
        sizes = [int(one.thickness.scenarios) for one in counted]
        thickness = mixed_histogram(
            [*zip((c.thickness.histogram for c in counted), sizes, strict=True)], weights
        )
        arrival = mixed_histogram([*zip((c.arrival for c in counted), sizes, strict=True)], weights)
        untimed = any(c.thickness.probability.any() and not c.arrival.counts.any() for c in counted)
        values = {
            "thickness_p{:.0f}_mm": thickness.exceeded_by(1 - PERCENTILES[:, None]),
            "arrival_p{:.0f}_h": arrival.quantiles(PERCENTILES) * (np.nan if untimed else 1),
        }
        columns = {
            name.format(100 * share): [float(f"{value:.3g}") for value in row]
            for name, rows in values.items()
            for share, row in zip(PERCENTILES, rows, strict=True)
        }
        over = weights @ [one.thickness.probability[0, 0] for one in counted]
        return pd.DataFrame({"site": self._sites, "probability": over.clip(0, 1), **columns})
