"""Deposits straight from a solver, for any inputs: from particles, or from Ash3d's scheme."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from ash3demu.analysis.sources.base import DepositSource, exact
from ash3demu.analysis.sources.shortfall import Caution, Shortfall
from ash3demu.arrays import Floats
from ash3demu.config.config import Config, Sites, site_problem
from ash3demu.config.library import Library
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine.execution import execute
from ash3demu.engine.results import SITE_THICKNESS, THICKNESS, Request, Results
from ash3demu.gp.gasp import Prediction
from ash3demu.physics.grid import Grid

_COARSE_GROWTH, _ROUGH_ENSEMBLE = 0.1, 10**6  # enough to see how far the ash goes
_SAMPLED_ERROR, _TRIED = 0.1, 8  # 10% is small beside a real deposit's scatter
_COMMON_PARTICLES = tuple(2**power for power in range(10, 16))
_CELLS_ACROSS = 100
_MARGIN = 1.15  # on each side of an automatic map


class Simulated(DepositSource):
    """A source of deposits that runs every scenario."""

    @property
    def simulates(self) -> bool:
        """It does."""
        return True

    @property
    def site_area(self) -> Grid:
        """Anywhere for particles. On a grid, as far as its map can grow."""
        return self.config.site_area if self.config.by_particles else self.config.largest_map

    def only_at(self, sites: Sites) -> Self:
        """An automatic map grows to hold them."""
        is_fixed = self.config.grid.has_extent and not self.config.by_particles
        if is_fixed or not site_problem(sites, self.config.map_grid):
            return super().only_at(sites)
        config = self.library.covering(self.config.changed(sites=dict(sites)))
        return replace(self, config=config, sites=sites)

    def following(self, config: Config, library: Library) -> Self:
        """It simulates whatever the config says."""
        return replace(self, config=config, library=library)


class OnGrid(Simulated):
    """The built-in grid solver, on the config's own map."""

    @property
    def description(self) -> str:
        """Which simulator it is."""
        return "Each scenario was simulated with the built-in simulator, and not emulated."

    def results(self, scenarios: Scenarios, request: Request) -> Iterator[Results]:
        """As `run` would give them."""
        from ash3demu.engine.grid_tasks import grid_tasks

        tasks = grid_tasks(self.config, scenarios, request)
        return execute(tasks, scenarios, request, self.workers)


class Particles(Simulated):
    """The particle solver, on any map."""

    @property
    def description(self) -> str:
        """Which solver it is."""
        return (
            "Each scenario was simulated with particles, so no result depends on the map's cells."
        )

    @property
    def cautions(self) -> list[str]:
        """Whether a stated map goes beyond where particles are followed."""
        from ash3demu.engine.particle_tasks import FARTHEST_KM

        if not self.config.grid.has_extent or abs(self.largest_map.rim_km).max() <= FARTHEST_KM:
            return []
        return [Caution(f"Ash is followed for {FARTHEST_KM:,.0f} km, so the map is empty beyond.")]

    @property
    def largest_map(self) -> Grid:
        """The stated extent or, with none, as far as the weather goes, up to 5,000 km."""
        return self.config.largest_map

    def predictor(self, prior: Scenarios) -> Callable[[Scenarios], Prediction]:
        """It reuses paths where only their weights vary. Otherwise it reuses the random numbers."""
        from ash3demu.engine.reweighting import Reweighting, can_reweight

        config, request = self.config, self.request()
        varied = [name for name in prior if name != "volume_km3" and np.ptp(prior.codes(name))]
        if can_reweight(config, varied, prior, len(self.sites)):
            reweighting = Reweighting(config, request)
            return lambda scenarios: exact(reweighting(scenarios))

        def with_particles(count: int, scenarios: Scenarios) -> Floats:
            common = request._replace(common_particles=count)
            return self.gathered(scenarios, common, Shortfall())[SITE_THICKNESS]

        tried, count = prior.take(slice(_TRIED)), _COMMON_PARTICLES[0]
        converged_mm = with_particles(_COMMON_PARTICLES[-1], tried)
        counted = converged_mm > 1e-3 * converged_mm.max(axis=1, keepdims=True)
        for count in _COMMON_PARTICLES if counted.any() else ():
            errors = with_particles(count, tried)[counted] / converged_mm[counted] - 1
            if np.sqrt(np.mean(errors**2)) < _SAMPLED_ERROR:
                break
        return lambda scenarios: exact(with_particles(count, scenarios))

    def map_around(self, points_km: Floats) -> Grid:
        """The stated cells or, with none, a size that suits the stated extent or the points."""
        config = self.config
        if not config.grid.growth:
            return config.map_grid
        shown_km = config.map_grid.rim_km if config.grid.has_extent else points_km
        across_km = float(np.ptp(np.vstack([shown_km, (0, 0)]), axis=0).max())
        cells = {"cell_km": float(f"{max(across_km / _CELLS_ACROSS, 0.01):.1g}"), "growth": 0}
        cells["margin_cells"] = _CELLS_ACROSS // 3
        sites = {str(i): point for i, point in enumerate(points_km.tolist())}
        return config.changed(grid=config.grid.model_dump() | cells, sites=sites).map_grid

    def likely_extent(self, scenarios: Scenarios, least_mm: float) -> Grid:
        """The stated extent or, with none, where these scenarios' particles land."""
        config, largest = self.config, self.largest_map
        if config.grid.has_extent:
            return largest
        ends = largest.from_vent(np.array(largest[1:5]))
        coarse = largest._replace(growth=_COARSE_GROWTH)
        coarse = coarse.spanning(*coarse.index_at(ends).astype(int).tolist())
        request = self.request(grid=coarse, ensemble=_ROUGH_ENSEMBLE)._replace(least_mm=least_mm)
        reached = np.zeros(coarse.cells, bool)
        for found in self.results(scenarios, request):
            reached |= found.arrays[THICKNESS].max(axis=0) > least_mm / 2
        around = coarse.around(reached.reshape(coarse.shape)).widened(1)
        ends = largest.index_at(_MARGIN * coarse.from_vent(np.array(around[1:5])))
        extent = largest.spanning(*np.round(ends).astype(int).tolist())
        return extent.overlap(largest).joined(config.site_grid.widened(1).overlap(largest))

    def results(self, scenarios: Scenarios, request: Request) -> Iterator[Results]:
        """In order of their starts, under gridded weather."""
        from ash3demu.engine.particle_tasks import particle_tasks

        tasks = particle_tasks(self.config, scenarios, request)
        return execute(tasks, scenarios, request, self.workers)
