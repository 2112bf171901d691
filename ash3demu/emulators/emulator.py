"""A fitted emulator: a method's model, with the ranges in which it can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ash3demu.arrays import Floats
from ash3demu.config.config import Config, Sites, SitesOrTable
from ash3demu.config.library import Library
from ash3demu.config.tables import Given, given_scenarios
from ash3demu.core.scenarios import Scenarios
from ash3demu.emulators.base import Model
from ash3demu.emulators.ranges import Limits
from ash3demu.errors import InputError
from ash3demu.formats.maps import DENSITY, ERROR, TIMES, joined, run_blocks
from ash3demu.gp.gasp import Prediction
from ash3demu.waiting import counted

if TYPE_CHECKING:
    import xarray as xr

_ROWS_AT_ONCE = 20_000


class Map(NamedTuple):
    """A scenario's deposit and its error, shaped (y, x) on the config's `map_grid`."""

    thickness_mm: Floats
    sd_mm: Floats


@dataclass(frozen=True)
class Emulator:
    """A fitted model with its study's set-up. It needs nothing else to predict."""

    method: str
    model: Model
    config: Config
    library: Library
    sites: Sites
    ranges: dict[str, tuple[float, float]]
    runs: int  # that it was fitted to
    simulator: str

    def __repr__(self) -> str:
        varied = [name for name, span in self.config.inputs.items() if not span.fixed]
        return (
            f"<Emulator '{self.config.name}': {self.method}, from {self.runs:,} runs "
            f"({self.simulator}); {len(self.sites):,} site(s); "
            f"{'no maps' if self.why_no_maps else f'maps of {self.config.map_grid}'}; "
            f"varies {', '.join(varied) or 'no input'}>"
        )

    @property
    def limits(self) -> Limits:
        """Where its answers can be trusted."""
        return Limits(self.model, self.config, self.ranges)

    @property
    def why_no_maps(self) -> str | None:
        """Why it knows only its own sites, and what would know more, unless it has maps."""
        if not (why := self.model.why_no_maps):
            return None
        return (
            f"This {self.method} emulator knows only its own sites, since {why}. For more, fit "
            "with --method physics or field to a study that was made with `run`."
        )

    def predict(self, scenarios: Given, sites: SitesOrTable | None = None) -> pd.DataFrame:
        """A table of thickness with a row per scenario and site, from a table or values by name."""
        return pd.concat(self.with_sites(sites).frames(self.read(scenarios)), ignore_index=True)

    def maps(self, scenarios: Given) -> Iterator[Map]:
        """A map for each scenario in a table or in values by name, as they are asked for."""
        return self.maps_of(self.read(scenarios))

    def maps_of(self, scenarios: Scenarios) -> Iterator[Map]:
        """A map for each of some checked scenarios, as they are asked for."""
        shape = self.config.map_grid.shape
        return (
            Map(mean.reshape(shape), sd.reshape(shape))
            for piece in self.in_cells(scenarios)
            for mean, sd in zip(piece.mean, piece.sd, strict=True)
        )

    def predict_maps(self, scenarios: Given, load: bool = False) -> "xr.Dataset":
        """Maps of thickness or of load, with their sd and any times, as `predict --maps` writes."""
        return joined(self.map_blocks(self.read(scenarios), load))

    def map_blocks(self, scenarios: Scenarios, load: bool) -> Iterator["xr.Dataset"]:
        """The same for checked scenarios, a few at a time."""
        per_mm, others = scenarios.kgm2_per_mm if load else np.ones(len(scenarios)), ERROR
        deposits = zip(self.maps_of(scenarios), per_mm, strict=True)
        layers = (list(np.multiply(one, factor)) for one, factor in deposits)
        if self.model.has_times:
            timed = zip(layers, self.time_maps_of(scenarios), strict=True)
            layers, others = ([*deposit, *times] for deposit, times in timed), ERROR | TIMES
        where, outside = (
            (self.config.map_grid, self.config.place),
            self.limits.extrapolated(scenarios),
        )
        return run_blocks(
            *where, scenarios[DENSITY], layers, load=load, others=others, extrapolated=outside
        )

    def time_maps_of(self, scenarios: Scenarios) -> Iterator[Floats]:
        """Checked scenarios' hours of arrival and end, each shaped (2, y, x), if it has times."""
        shape, pieces = self.config.map_grid.shape, self.model.times(scenarios, None)
        return (one.reshape(2, *shape) for piece in pieces for one in piece)

    def in_cells(self, scenarios: Scenarios) -> Iterator[Prediction]:
        """The thickness in mm, shaped (scenario, cell), a few checked scenarios at a time."""
        if self.why_no_maps:
            raise InputError(f"There can be no maps. {self.why_no_maps}")
        return self._pieces_in_mm(scenarios)  # apart, so that the refusal comes at once

    def _pieces_in_mm(self, scenarios: Scenarios) -> Iterator[Prediction]:
        start = 0
        for piece in self.model.maps(scenarios):
            end = start + len(piece.mean)
            yield _in_mm(piece, scenarios["volume_km3"][start:end])
            start = end

    def per_km3(self, scenarios: Scenarios) -> Prediction:
        """Thickness / volume for checked scenarios, shaped (scenario, site). It may be negative."""
        return self.model.at(scenarios, self.sites).prediction

    def at_sites(self, scenarios: Scenarios) -> Prediction:
        """The thickness in mm for checked scenarios, shaped (scenario, site)."""
        return _in_mm(self.per_km3(scenarios), scenarios["volume_km3"])

    def with_sites(self, sites: SitesOrTable | None) -> "Emulator":
        """The same emulator, with these sites after its own."""
        added = self.config.new_sites(sites, self.sites)
        if added and self.why_no_maps:
            raise InputError(f"There can be no new sites. {self.why_no_maps}")
        return replace(self, sites={**self.sites, **added})

    def read(self, given: Given) -> Scenarios:
        """Checked scenarios, with the config's value for each fixed input left out."""
        return given_scenarios(given, self.config, self.library, self.limits.blind_spot)

    def frames(self, scenarios: Scenarios) -> Iterator[pd.DataFrame]:
        """The table of `predict` in pieces, so that memory does not grow with its length."""
        step = max(1, _ROWS_AT_ONCE // len(self.sites))
        for start in counted(range(0, len(scenarios), step), "parts of the table"):
            some = scenarios.take(slice(start, start + step))
            prediction, more = self.model.at(some, self.sites)
            mean, sd, lower, upper = (
                part.ravel() for part in _in_mm(prediction, some["volume_km3"])
            )
            rows = np.arange(len(some)).repeat(len(self.sites))
            per_mm = some.kgm2_per_mm[rows]
            if self.model.has_times:
                times = np.concatenate(list(self.model.times(some, self.sites))).round(3)
                more = {**more, "arrival_h": times[:, 0], "end_h": times[:, 1]}
            yield pd.DataFrame(
                {
                    **some.take(rows).table(),
                    "site": list(self.sites) * len(some),
                    "thickness_mm": mean,
                    "sd_mm": sd,
                    "lower_mm": lower,
                    "upper_mm": upper,
                    "extrapolated": self.limits.extrapolated(some)[rows],
                    "load_kgm2": mean * per_mm,
                    "lower_kgm2": lower * per_mm,
                    "upper_kgm2": upper * per_mm,
                    **{name: values.ravel() for name, values in more.items()},
                }
            )


def _in_mm(per_km3: Prediction, volume_km3: Floats) -> Prediction:
    volume = volume_km3[:, None].astype(per_km3.mean.dtype)
    return Prediction(*(np.maximum(part * volume, 0.0) for part in per_km3))
