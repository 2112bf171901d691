"""One eruption or several, from a config alone: maps, sites, times and the mass budget."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ash3demu.analysis.population import Population
from ash3demu.analysis.sources.choosing import simulated, with_solver
from ash3demu.analysis.sources.shortfall import Caution, Shortfall
from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import MAX_CELLS, SitesOrTable, check_run_count
from ash3demu.config.drawing import latin_hypercube, scenarios_at, varied_inputs
from ash3demu.config.loading import ConfigSource, load_config
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine import results
from ash3demu.errors import InputError
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.maps import TIMES, MapVariable, joined, map_dataset, variable, write_map_file
from ash3demu.physics.grid import Grid
from ash3demu.study.execution.workers import workers_for

if TYPE_CHECKING:
    import xarray as xr

MAX_VALUES_IN_MEMORY, MAX_VALUES = 200_000_000, 10_000_000_000  # scenarios times cells
_CELLS_AT_ONCE = 4_000_000
_TIMES = results.ARRIVAL, results.END, results.SITE_ARRIVAL, results.SITE_END

log = logging.getLogger(__name__)


def simulate(
    config: ConfigSource,
    scenarios: int = 1,
    *,
    sites: SitesOrTable | None = None,
    using: str | None = None,
    seed: int | None = None,
    output: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> "xr.Dataset":
    """Simulate eruptions from a config, with no study.

    Args:
        config: A path, a dict with a config's keys, or a `Config`.
        scenarios: One is the middle of each of the config's ranges. More are the Latin hypercube
            that `design` would draw.
        sites: Further sites, as a table or as positions by name.
        using: "particles", or "simulator" for Ash3d's scheme on the config's cells.
        seed: Of the scenarios and their particles. By default it is the config's.
        output: A netCDF file to write. The Dataset then reads from it, and so may be any size.
        jobs: How many of this machine's cores to use. By default, all.
        scheduler: The address of a Dask scheduler, to use its workers instead.

    Returns:
        `thickness` in mm, `arrival_h` and `end_h` by run and cell; the same as `site_thickness` and
        so on, with `site_load` in kg/m², by run and site; and each run's inputs and mass budget.
    """
    import xarray as xr

    check_run_count(scenarios)
    with guard(Output(output, Kind.MAP)):
        source = simulated(load_config(config, with_solver(using)).changed(seed=seed))
        population = Population.own(source, sites)
        if len(source.sites) == 1:
            population = population.without_placeholder()
        drawn = _drawn(population, scenarios)
        population.admit(drawn, False)
        with workers_for(source.config, jobs, scheduler, None) as workers:
            population = replace(population, source=replace(population.source, workers=workers))
            grid = population.source.likely_extent(drawn, results.LEAST_MM)
            batch = _Batch(population, drawn, grid.within_cells(MAX_CELLS))
            batch.require_at_most(MAX_VALUES if output else MAX_VALUES_IN_MEMORY)
            if output:
                write_map_file(Path(output), batch.blocks(), along="run")
            found = xr.open_dataset(output) if output else joined(batch.blocks())
    for note in batch.notes():
        log.log(logging.WARNING if isinstance(note, Caution) else logging.INFO, "%s", note)
    return found


def _drawn(population: Population, count: int) -> Scenarios:
    config, library = population.config, population.library
    if count > 1:
        return latin_hypercube(config, count, config.seed, 0, library)
    if varied := varied_inputs(config, library):
        log.info("One eruption takes the middle of each range: %s.", ", ".join(varied))
    return scenarios_at(config, library, np.full((1, len(varied)), 0.5))


@dataclass
class _Batch:
    """Simulates the scenarios a block at a time, and keeps what the user should be told."""

    population: Population
    scenarios: Scenarios
    grid: Grid
    shortfall: Shortfall = field(default_factory=Shortfall)
    at_edge_mm: float = 0.0

    def require_at_most(self, values: int) -> None:
        if len(self.scenarios) * self.grid.cells > values:
            raise InputError(
                f"{len(self.scenarios):,} maps of {self.grid.cells:,} cells are over the limit of "
                f"{values:,} values. Simulate fewer, or give `grid` larger cells."
                + (" Or write them to a file, with `output`." if values < MAX_VALUES else "")
            )

    def blocks(self) -> Iterator["xr.Dataset"]:
        source, count = self.population.source, len(self.scenarios)
        request = source.request(*_TIMES, grid=self.grid)  # each is as precise as one alone
        size = max(_CELLS_AT_ONCE // self.grid.cells, 1)
        for rows in np.split(np.arange(count), range(size, count, size)):
            some = self.scenarios.take(rows)
            arrays = source.gathered(some, request, self.shortfall)
            maps = arrays[results.THICKNESS].reshape(-1, *self.grid.shape)
            self.at_edge_mm = max(self.at_edge_mm, maps[:, [0, -1]].max(), maps[..., [0, -1]].max())
            variables = self._deposits(some, arrays) | _by_run(rows, some, arrays)
            config = self.population.config
            titles = {"title": f"{config.name}: ash fall", "source": source.description}
            yield map_dataset(self.grid, config.place, variables, **titles)

    def _deposits(self, some: Scenarios, arrays: dict[str, Floats]) -> dict[str, MapVariable]:
        sites = self.population.sites
        x_km, y_km = np.transpose(list(sites.values()))
        load = arrays[results.SITE_THICKNESS] * some.kgm2_per_mm[:, None]
        found = {
            "site": variable("site", np.array(list(sites), object), None, "name"),
            "site_x_km": variable("site", x_km, "km", "distance east of the vent"),
            "site_y_km": variable("site", y_km, "km", "distance north of the vent"),
            "site_load": variable("run site", load, "kg m-2", "deposit load"),
        }
        for name, (unit, meaning) in {
            results.THICKNESS: ("mm", "deposit thickness"),
            **TIMES,
        }.items():
            maps = arrays[name].astype("f4").reshape(-1, *self.grid.shape)
            found[name] = variable("run y x", maps, unit, meaning)
            found[f"site_{name}"] = variable("run site", arrays[f"site_{name}"], unit, meaning)
        return found

    def notes(self) -> list[str]:
        config, source = self.population.config, self.population.source
        notes = [source.description, *source.cautions, *self.shortfall.notes(config)]
        if self.at_edge_mm > results.LEAST_MM:
            notes.append(
                f"Ash falls beyond the map, whose edge has up to {self.at_edge_mm:.2g} mm."
            )
        if self.grid.cell_km != config.grid.cell_km:
            notes.append(Caution(f"To hold the deposit, cells are {self.grid.cell_km:g} km wide."))
        return notes


def _by_run(rows: Ints, some: Scenarios, arrays: dict[str, Floats]) -> dict[str, MapVariable]:
    found = {"run": variable("run", rows.astype("i4"), None, "scenario")}
    for name, values in some.table().items():
        found[name] = variable("run", values, None, f"the input {name}")
    for name, meaning in results.BUDGET.items():
        found[name] = variable("run", arrays[name], "1", f"fraction of the mass that {meaning}")
    if results.PARTICLES in arrays:
        meaning = "root-mean-square relative error of deposits over 0.01 mm, from the particles"
        found[results.PARTICLES] = variable(
            "run", arrays[results.PARTICLES].astype("i4"), "1", "particles"
        )
        found[results.SAMPLING_ERROR] = variable(
            "run", arrays[results.SAMPLING_ERROR], "1", meaning
        )
    return found
