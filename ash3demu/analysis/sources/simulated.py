"""Deposits straight from the built-in simulator: exact, for any inputs, on any size of map."""

import logging

import numpy as np

from ash3demu.analysis.sources import extent
from ash3demu.analysis.sources.base import DepositSource, Use
from ash3demu.analysis.sources.nested import NestedRuns, ScenarioMaps
from ash3demu.arrays import Floats
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.grid import Grid
from ash3demu.physics.timestep import MAX_SIMULATED_H

log = logging.getLogger(__name__)


class Simulated(DepositSource):
    """A source of deposits that runs every scenario."""

    @property
    def description(self) -> str:
        """Which simulator it is."""
        return "Each scenario was simulated with the built-in simulator, and not emulated."

    @property
    def largest_map(self) -> Grid:
        """The stated extent or, with none, as far as a flat Earth will do."""
        return self.config.map_grid if self.config.grid.x_km else extent.farthest(self.config)

    def likely_extent(self, scenarios: Scenarios, least_mm: Floats) -> Grid:
        """The stated extent or, with none, where a few rough trials reach."""
        if self.config.grid.x_km:
            return self.config.map_grid
        log.info("Finding how far the ash reaches.")
        return extent.reached_by_trials(self.config, scenarios, least_mm)

    def each(
        self, scenarios: Scenarios, grid: Grid | None, least_mm: Floats, use: Use
    ) -> list[str]:
        """One scenario at a time, from several threads."""

        def hand_over(found: ScenarioMaps) -> None:
            on_grid = found.on_grid.reshape(1, 1, -1) if grid else None
            rows = np.array([found.scenario])
            use(self.read_off(rows, found.on_study_map.reshape(1, 1, -1), on_grid))

        runs, notes = NestedRuns(self.config, grid or self.config.map_grid), []
        runs.run(scenarios, least_mm, hand_over)
        if runs.coarsened:
            notes.append("Beyond the study's own map, slow fine ash was followed on larger cells.")
        if runs.unfinished:
            notes.append(
                f"In {len(runs.unfinished):,} scenarios, ash was still aloft after "
                f"{MAX_SIMULATED_H:g} hours. They count with what had landed by then."
            )
        return notes
