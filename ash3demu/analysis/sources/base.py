"""What every source of deposits offers. Analyses ask for no more, and never test which it is."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ash3demu.analysis.sources.shortfall import Shortfall
from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.config import Config, Sites, site_problem
from ash3demu.config.library import Library
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine.execution import Workers
from ash3demu.engine.grid_error import GridError, grid_error
from ash3demu.engine.results import BOUNDS, LEAST_MM, SITE_THICKNESS, THICKNESS, Request, Results
from ash3demu.errors import InputError
from ash3demu.gp.gasp import Prediction
from ash3demu.physics.grid import Grid
from ash3demu.waiting import counter

_POOLED = 1000  # deposits that only go into medians and variances get the precision of so many

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DepositSource(ABC):
    """Gives the deposits of scenarios of one study's set-up."""

    config: Config
    library: Library
    sites: Sites
    workers: Workers = field(default_factory=Workers, kw_only=True)  # for any simulation

    @property
    @abstractmethod
    def description(self) -> str:
        """A sentence on where the deposits come from, which every result states."""

    @property
    def cautions(self) -> list[str]:
        """Why its scenarios may mislead."""
        return []

    @property
    def simulates(self) -> bool:
        """Whether it runs each new wind and column, and so takes any set-up."""
        return False

    @property
    def ends(self) -> int:
        """3 if its deposits have intervals, and 1 if they are exact."""
        return 1

    @property
    def why_no_maps(self) -> str | None:
        """Why it knows only its own sites, unless it knows the whole map."""
        return None

    @property
    def largest_map(self) -> Grid:
        """As far as its map can go, once it has these sites."""
        return self.config.map_grid

    @property
    def own_scenarios(self) -> Scenarios | None:
        """The only scenarios that it knows, if it cannot take others."""
        return None

    def with_sites(self, sites: Sites) -> Self:
        """The same, for these sites instead. They are on the study's map."""
        return replace(self, sites=sites)

    def only_at(self, sites: Sites) -> Self:
        """The same, for these sites instead. It refuses any whose deposit it cannot know."""
        if self.why_no_maps and list(sites.items()) != list(self.sites.items()):
            raise InputError(f"There can be no other sites than its own. {self.why_no_maps}")
        if problem := site_problem(sites, self.config.site_area):
            raise InputError(f"Its ash is known only on its own map, and {problem}.")
        return self.with_sites(sites)

    def following(self, config: Config, library: Library) -> Self:
        """The source for scenarios that are drawn from another config. It refuses a new set-up."""
        own = self.config
        changes = {
            "other pulses": config.pulses != own.pulses,
            "another follow_h": config.follow_h != own.follow_h,
            "another kind of weather": bool(config.weather) != bool(own.weather),
            "other weather files": library.weather is not self.library.weather,
            "another grid": config.map_grid != own.map_grid,
        }
        if what := next((name for name, changed in changes.items() if changed), None):
            raise InputError(f"An emulator cannot follow {what}. Pass --using simulator.")
        return self

    def admit(self, scenarios: Scenarios, allow_extrapolation: bool) -> int:
        """Refuse scenarios that it cannot be trusted on or, if that is allowed, count them."""
        return 0

    def extrapolated(self, scenarios: Scenarios) -> Bools:
        """Which scenarios are outside what it was trained on."""
        return np.zeros(len(scenarios), bool)

    def likely_extent(self, scenarios: Scenarios, least_mm: float) -> Grid:
        """A map that holds these scenarios' deposits down to `least_mm`, if its map can grow."""
        return self.config.map_grid

    def grid_error(self, scenarios: Scenarios, at_sites_mm: Floats) -> GridError | None:
        """How far these deposits of its are from those of very fine cells, if that can be known."""
        return grid_error(self.config, scenarios, self.sites, at_sites_mm)

    @abstractmethod
    def results(self, scenarios: Scenarios, request: Request) -> Iterator[Results]:
        """Every scenario's outputs, a few at a time and in any order of rows."""

    def request(self, *outputs: str, grid: Grid | None = None, ensemble: int = 1) -> Request:
        """For these outputs besides the thickness, at its sites and on any grid."""
        names = {SITE_THICKNESS, *outputs, *([THICKNESS] if grid else [])}
        sites_km = np.array(list(self.sites.values()), float)
        return Request(frozenset(names), sites_km, grid, LEAST_MM, ensemble)

    def gathered(
        self, scenarios: Scenarios, request: Request, shortfall: Shortfall
    ) -> dict[str, Floats]:
        """The same as whole arrays, with a row for each scenario."""
        whole: dict[str, Floats] = {}
        with counter("scenarios", len(scenarios)) as count:
            for found in self.results(scenarios, request):
                for name, values in found.arrays.items():
                    if name not in whole:
                        whole[name] = np.empty((len(scenarios), *values.shape[1:]), values.dtype)
                    whole[name][found.rows] = values
                shortfall.add(found)
                count(len(found.rows))
        return whole

    def at_sites(self, scenarios: Scenarios) -> Prediction:
        """The thickness in mm, shaped (scenario, site)."""
        return exact(self._with_warnings(scenarios, None)[SITE_THICKNESS])

    def predictor(self, prior: Scenarios) -> Callable[[Scenarios], Prediction]:
        """`at_sites` for a sampler, which calls it often, for scenarios that are like these."""
        return self.at_sites

    def map_around(self, points_km: Floats) -> Grid:
        """A map of equal cells to show a deposit that was measured at these points."""
        return self.config.map_grid

    @property
    def site_area(self) -> Grid:
        """Where it can know a site's deposit, unless `why_no_maps`."""
        return self.config.map_grid

    def maps(self, scenarios: Scenarios, grid: Grid) -> Floats:
        """The thickness in mm on a map that it can give, shaped (scenario, y, x)."""
        return self._with_warnings(scenarios, grid)[THICKNESS].reshape(-1, *grid.shape)

    def _with_warnings(self, scenarios: Scenarios, grid: Grid | None) -> dict[str, Floats]:
        shortfall = Shortfall()
        found = self.gathered(
            scenarios, self.request(grid=grid, ensemble=max(len(scenarios), _POOLED)), shortfall
        )
        for note in shortfall.notes(self.config):
            log.warning("%s", note)
        return found

    @cached_property
    def site_corners(self) -> tuple[Ints, Floats]:
        """The four cells of the study's map around each site, with their weights."""
        return self.config.map_grid.flat_corners(np.array(list(self.sites.values())))

    def read_off(self, maps: Floats) -> dict[str, Floats]:
        """Named arrays from the study's map and any bounds of it, with the sites interpolated."""
        cells, weights = self.site_corners
        at_sites = (maps[..., cells] * weights).sum(axis=-1)
        return with_bounds(THICKNESS, maps) | with_bounds(SITE_THICKNESS, at_sites)


def exact(thickness_mm: Floats) -> Prediction:
    """As a prediction with no error."""
    mean = thickness_mm.astype(float)
    return Prediction(mean, np.zeros(mean.shape), mean, mean)


def with_bounds(name: str, ends: Floats) -> dict[str, Floats]:
    """A thickness by its name, and then any lower and upper bound by theirs."""
    return {name + ending: values for ending, values in zip(("", *BOUNDS), ends, strict=False)}
