"""Deposits straight from the built-in simulator: exact, for any inputs, on any size of map."""

import logging
from dataclasses import replace
from typing import Self

import numpy as np

from ash3demu.analysis.sources import extent
from ash3demu.analysis.sources.base import DepositSource, Use
from ash3demu.analysis.sources.nested import NestedRuns, ScenarioMaps
from ash3demu.arrays import Floats
from ash3demu.config.config import Config, Sites, site_problem
from ash3demu.config.library import Library
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.grid import Grid

_MAPPED_WHOLE_CELLS = 20_000  # of weather, in which trials would cost more than they save

log = logging.getLogger(__name__)


class Simulated(DepositSource):
    """A source of deposits that runs every scenario."""

    @property
    def description(self) -> str:
        """Which simulator it is."""
        return "Each scenario was simulated with the built-in simulator, and not emulated."

    @property
    def largest_map(self) -> Grid:
        """The stated extent or, with none, as far as the weather or a flat Earth will do."""
        return self.config.map_grid if self.config.grid.has_extent else extent.farthest(self.config)

    @property
    def simulates(self) -> bool:
        """It does."""
        return True

    def only_at(self, sites: Sites) -> Self:
        """An automatic map grows to hold them."""
        if self.config.grid.has_extent or not site_problem(sites, self.config.map_grid):
            return super().only_at(sites)
        config = self.library.covering(self.config.changed(sites=dict(sites)))
        return replace(self, config=config, sites=sites)

    def following(self, config: Config, library: Library) -> Self:
        """It simulates whatever the config says."""
        return replace(self, config=config, library=library)

    def likely_extent(self, scenarios: Scenarios, least_mm: Floats) -> Grid:
        """The stated extent or, with none, where a few rough trials reach."""
        largest = self.largest_map
        if self.config.grid.has_extent or (
            largest.degrees and largest.cells <= _MAPPED_WHOLE_CELLS
        ):
            return largest
        log.info("Finding how far the ash reaches.")
        return extent.reached_by_trials(self.config, scenarios, least_mm)

    def each(
        self, scenarios: Scenarios, grid: Grid | None, least_mm: Floats, use: Use
    ) -> list[str]:
        """One scenario at a time, from several threads."""

        def as_row(values: Floats | None) -> Floats | None:
            return None if values is None else values.reshape(1, -1)

        def hand_over(found: ScenarioMaps) -> None:
            on_grid = found.on_grid.reshape(1, 1, -1) if grid else None
            rows = np.array([found.scenario])
            deposits = self.read_off(rows, found.on_study_map.reshape(1, 1, -1), on_grid)
            use(
                deposits._replace(
                    arrival_at_sites=as_row(found.arrival_at_sites),
                    arrival_on_grid=as_row(found.arrival_on_grid),
                    aloft=np.array([found.aloft]),
                    cut_short=np.array([found.cut_short]),
                )
            )

        runs = NestedRuns(
            self.config,
            grid or self.config.map_grid,
            timing=self.timing,
            sites_km=np.array(list(self.sites.values())),
            workers=self.workers,
        )
        runs.run(scenarios, least_mm, hand_over)
        if not runs.coarsened:
            return []
        which = "the" if self.config.map_grid.degrees else "slow fine"
        return [f"Beyond the study's own map, {which} ash was followed on larger cells."]
