"""Deposits from a study's own finished runs, whichever simulator and template made them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ash3demu.analysis.sources.base import DepositSource
from ash3demu.analysis.sources.shortfall import Caution
from ash3demu.arrays import Floats, Ints
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine.grid_error import GridError
from ash3demu.engine.results import ALOFT, SITE_ARRIVAL, SITE_THICKNESS, Request, Results
from ash3demu.errors import InputError
from ash3demu.study.grid_error import study_grid_error
from ash3demu.study.store.folder import Study
from ash3demu.study.store.results import Results as StudyResults
from ash3demu.study.store.results import run_maps
from ash3demu.study.store.times import scenario_times

_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Stored(DepositSource):
    """A source of deposits that knows only the scenarios that were run."""

    study: Study
    stored: StudyResults

    @property
    def description(self) -> str:
        """How many runs there are, and what made them."""
        return (
            f"The scenarios are the study's own {len(self.own_scenarios):,} finished runs "
            f"(simulator: {self.stored.made_by})."
        )

    @property
    def cautions(self) -> list[str]:
        """How many scenarios have no result."""
        left_out = ", ".join(f"{n:,} {name}" for name, n in self.stored.left_out.items())
        return [Caution(f"Scenarios with no result are left out: {left_out}.")] if left_out else []

    @property
    def why_no_maps(self) -> str | None:
        """Imported results have none."""
        return "The study's results were imported without maps." if self.study.imported else None

    @cached_property
    def own_scenarios(self) -> Scenarios:
        """Those that have a result."""
        return self.stored.scenarios.take(self.stored.done)

    def results(self, scenarios: Scenarios, request: Request) -> Iterator[Results]:
        """In order, for its own scenarios and no others."""
        if scenarios is not self.own_scenarios:
            raise InputError("This needs new scenarios, so use the emulator or the simulator.")
        runs, rows = np.flatnonzero(self.stored.done), np.arange(len(scenarios))
        if self.study.imported:
            yield Results(rows, {SITE_THICKNESS: self.stored.thickness_mm[runs]})
            return
        pieces = 1 + len(rows) * self.config.map_grid.cells // _CELLS_AT_ONCE
        for some in np.array_split(rows, min(pieces, len(rows))):
            maps = run_maps(self.study, runs[some]) * scenarios["volume_km3"][some, None]
            found = self.read_off(maps[None])
            if self.stored.aloft is not None:
                found[ALOFT] = self.stored.aloft[runs[some]]
            if SITE_ARRIVAL in request.outputs:
                found[SITE_ARRIVAL] = self._arrival_h(runs[some])
            yield Results(some, found)

    def grid_error(self, scenarios: Scenarios, at_sites_mm: Floats) -> GridError | None:
        """It needs the study's weather, which its runs do not."""
        return study_grid_error(self.study, scenarios, self.sites, at_sites_mm)

    def _arrival_h(self, runs: Ints) -> Floats:
        """At the sites. It is NaN too where the study kept no times."""
        grid, volume_km3 = self.config.map_grid, self.stored.scenarios["volume_km3"][runs]
        with self.study.reading() as db:
            return scenario_times(db, "maps", grid.cells, runs, volume_km3, self.site_corners)[:, 0]
