"""What every source of deposits offers. Analyses ask for no more, and never test which it is."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Lock
from typing import Literal, NamedTuple, Self

import numpy as np

from ash3demu.analysis.sources.shortfall import Shortfall
from ash3demu.analysis.sources.workers import Workers
from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.config import Config, Sites, site_problem
from ash3demu.config.library import Library
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError
from ash3demu.gp.gasp import Prediction
from ash3demu.physics.grid import Grid
from ash3demu.waiting import counter

LEAST_MM = 1e-3  # of interest, unless an analysis says otherwise
Timing = Literal["sites", "map"] | None  # where arrival times are wanted; "map" is both

log = logging.getLogger(__name__)


class Deposits(NamedTuple):
    """Some scenarios' thickness in mm, shaped (end, scenario, place).

    The ends are the central value, and then any lower and upper bounds of its 95% interval.
    """

    rows: Ints
    at_sites: Floats
    on_study_map: Floats | None  # the two maps are there if a grid was asked for
    on_grid: Floats | None
    # Hours from the start until 0.01 mm, shaped (scenario, place), and NaN where that never lands.
    # They are there if the source's `timing` asks for them, and it knows them.
    arrival_at_sites: Floats | None = None
    arrival_on_grid: Floats | None = None
    # The share of each one's ash that was in the air at `follow_h`, or when its weather ended.
    aloft: Floats | None = None
    cut_short: Floats | None = None


Use = Callable[[Deposits], None]


@dataclass(frozen=True)
class DepositSource(ABC):
    """Gives the deposits of scenarios of one study's set-up."""

    config: Config
    library: Library
    sites: Sites
    timing: Timing = field(default=None, kw_only=True)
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
        """Whether it runs each new wind and column, which is slow, and reweights them for free."""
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
        """As far as any of its maps can go."""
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
        if problem := site_problem(sites, self.config.map_grid):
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
            raise InputError(f"Only the simulator can follow {what}. Pass --using simulator.")
        return self

    def admit(self, scenarios: Scenarios, allow_extrapolation: bool) -> int:
        """Refuse scenarios that it cannot be trusted on or, if that is allowed, count them."""
        return 0

    def extrapolated(self, scenarios: Scenarios) -> Bools:
        """Which scenarios are outside what it was trained on."""
        return np.zeros(len(scenarios), bool)

    def likely_extent(self, scenarios: Scenarios, least_mm: Floats) -> Grid:
        """A first guess at the map that holds every deposit down to its `least_mm`."""
        return self.config.map_grid

    @abstractmethod
    def each(
        self, scenarios: Scenarios, grid: Grid | None, least_mm: Floats, use: Use
    ) -> list[str]:
        """Hand all deposits to `use`, perhaps from several threads and in no fixed order.

        `grid` is the map that is wanted, if any. Far below a scenario's `least_mm` its deposit may
        be too thin. Returns whatever the user should be told about them.
        """

    def at_sites(self, scenarios: Scenarios) -> Prediction:
        """The thickness in mm, shaped (scenario, site)."""
        mean = np.empty((len(scenarios), len(self.sites)))

        def keep(found: Deposits) -> None:
            mean[found.rows] = found.at_sites[0]

        self._each_with_warnings(scenarios, None, keep)
        return Prediction(mean, np.zeros(mean.shape), mean, mean)

    def maps(self, scenarios: Scenarios) -> Floats:
        """The thickness in mm on the study's map, shaped (scenario, y, x)."""
        grid = self.config.map_grid
        mean = np.empty((len(scenarios), grid.cells))

        def keep(found: Deposits) -> None:
            if found.on_grid is not None:
                mean[found.rows] = found.on_grid[0]

        self._each_with_warnings(scenarios, grid, keep)
        return mean.reshape(-1, *grid.shape)

    def _each_with_warnings(self, scenarios: Scenarios, grid: Grid | None, use: Use) -> None:
        shortfall, lock = Shortfall(), Lock()

        def watch(found: Deposits) -> None:
            with lock:
                shortfall.add(None, found.cut_short)
                count(len(found.rows))
            use(found)

        with counter("scenarios", len(scenarios)) as count:
            self.each(scenarios, grid, np.full(len(scenarios), LEAST_MM), watch)
        for note in shortfall.notes(self.config):
            log.warning("%s", note)

    @cached_property
    def site_corners(self) -> tuple[Ints, Floats]:
        """The four cells of the study's map around each site, with their weights."""
        return self.config.map_grid.flat_corners(np.array(list(self.sites.values())))

    def read_off(self, rows: Ints, on_study_map: Floats, on_grid: Floats | None) -> Deposits:
        """Deposits whose values at the sites are interpolated from the study's map."""
        cells, weights = self.site_corners
        at_sites = (on_study_map[..., cells] * weights).sum(axis=-1)
        return Deposits(rows, at_sites, None if on_grid is None else on_study_map, on_grid)
