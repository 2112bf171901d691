"""Hazard curves and maps, conditional on an eruption."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ash3demu.analysis import extent
from ash3demu.analysis.direct import Simulated, Simulation
from ash3demu.analysis.exceedance import Tally, bands
from ash3demu.analysis.population import Population
from ash3demu.arrays import Floats
from ash3demu.emulators.emulator import Emulator
from ash3demu.errors import InputError, one_of
from ash3demu.formats.guard import noting_inputs
from ash3demu.physics.eruption import kgm2_per_mm
from ash3demu.physics.grid import Grid
from ash3demu.physics.scenario import Scenarios, count, take
from ash3demu.physics.unit import MAX_SIMULATED_H
from ash3demu.study.config import MAX_CELLS, MAX_RUNS, Config, SitesOrTable
from ash3demu.study.drawing import latin_hypercube

THRESHOLDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
ISOMASS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
MAX_THRESHOLDS = 200
MAX_MAP_VALUES = 25_000_000  # cells times thresholds
STREAM = 2**41  # apart from any design's
_AT_ONCE = 256
_MARGIN_CELLS = 3  # around the outermost contour

Progress = Callable[[int, int], None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Maps:
    grid: Grid
    exceedance: Floats  # (central, lower and upper; threshold; y; x), all three alike
    isomass: Floats  # (ISOMASS, y, x)


@dataclass(frozen=True)
class Hazard:
    population: Population
    scenarios: int
    seed: int
    simulated: bool  # by the built-in simulator, or else emulated
    extrapolated: int
    notes: list[str]  # on how the numbers were made
    quantity: Literal["load", "thickness"]
    thresholds: Floats
    curves: pd.DataFrame
    at_sites: Floats  # (ISOMASS, site)
    maps: Maps | None

    @property
    def unit(self) -> str:
        return "kg/m²" if self.quantity == "load" else "mm"


class _Draws(NamedTuple):
    scenarios: Scenarios
    per_mm: Floats  # each one's load or thickness for 1 mm
    thresholds: Floats
    progress: Progress

    @property
    def least_mm(self) -> Floats:
        """The thickness at which each reaches the lowest threshold."""
        return np.asarray(self.thresholds[0] / self.per_mm)


@noting_inputs
def hazard(
    emulator: Emulator | str | Path,
    scenarios: int = 1000,
    *,
    inputs: str | Path | None = None,
    seed: int | None = None,
    sites: SitesOrTable | None = None,
    quantity: str = "load",
    thresholds: Iterable[float] = THRESHOLDS,
    maps: bool = True,
    emulate: bool = False,
    allow_extrapolation: bool = False,
    progress: Progress | None = None,
) -> Hazard:
    """The chance of exceeding each threshold, at the sites and on a map, given an eruption.

    `thresholds` are in kg/m² for the quantity load, and in mm for thickness. Each scenario is
    simulated, unless `emulate` is set or the built-in simulator cannot stand in for the study.
    """
    levels = np.unique(np.array(list(thresholds), float))
    chosen = one_of(quantity, ("load", "thickness"), "quantity")
    if not (1 <= len(levels) <= MAX_THRESHOLDS and np.isfinite(levels).all() and levels[0] > 0):
        raise InputError(f"Give from 1 to {MAX_THRESHOLDS} thresholds, all above 0.")
    if not 1 <= scenarios <= MAX_RUNS:
        raise InputError(f"Draw from 1 to the limit of {MAX_RUNS:,} scenarios, not {scenarios:,}.")
    population = Population.of(emulator, inputs, None)
    config = population.config.changed(seed=seed)
    why_emulated = _why_emulated(population.emulator, emulate)
    if maps and not why_emulated and config.map_grid.cells * len(levels) > MAX_MAP_VALUES:
        raise InputError(
            f"{len(levels)} thresholds on {config.map_grid.cells:,} cells are over the limit of "
            f"{MAX_MAP_VALUES:,} values. Give fewer thresholds, or pass --no-maps."
        )
    population = population.with_sites(sites, emulated=bool(why_emulated))
    drawn = latin_hypercube(config, scenarios, config.seed, STREAM, population.library)
    drawn, extrapolated, found = population.checked(drawn), 0, None
    per_mm = kgm2_per_mm(drawn) if chosen == "load" else np.ones(scenarios)
    draws = _Draws(drawn, per_mm, levels, progress or (lambda done, wanted: None))

    if why_emulated:
        extrapolated = population.outside_training(drawn, allow_extrapolation)
        notes = [
            f"Each scenario was emulated, since {why_emulated}. That gives curves, and no maps."
        ]
        central, low, high = _emulated(population.emulator, draws)
    else:
        notes = ["Each scenario was simulated with the built-in simulator, and not emulated."]
        central, found = _simulated(population, draws, maps, notes)
        low = high = central

    in_mm, in_kgm2 = _in_both_units(levels, chosen, drawn)
    probabilities = np.array([tally.probability for tally in (central, low, high)])
    curves = [
        pd.DataFrame(
            {
                "site": name,
                "threshold_mm": in_mm,
                **bands(probabilities[..., i], scenarios),
                "threshold_kgm2": in_kgm2,
            }
        )
        for i, name in enumerate(population.emulator.sites)
    ]
    return Hazard(
        population=population,
        scenarios=scenarios,
        seed=config.seed,
        simulated=not why_emulated,
        extrapolated=extrapolated,
        notes=notes,
        quantity=chosen,
        thresholds=levels,
        curves=pd.concat(curves, ignore_index=True),
        at_sites=central.exceeded(ISOMASS),
        maps=found,
    )


def _why_emulated(emulator: Emulator, asked: bool) -> str | None:
    if emulator.config.template is not None:
        return "the built-in simulator cannot follow the study's own template"
    if "imported" in emulator.simulator:
        return "the study's results were imported"
    return "that was asked for" if asked else None


def _emulated(emulator: Emulator, draws: _Draws) -> list[Tally]:
    """At the sites: of the central values, and of the low and high ends of their intervals."""
    tallies = [Tally(draws.thresholds, len(emulator.sites)) for _ in range(3)]
    for start in range(0, len(draws.per_mm), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        central, _, lower, upper = emulator.at_sites(take(draws.scenarios, part))
        for tally, thickness_mm in zip(tallies, (central, lower, upper), strict=True):
            tally.add(thickness_mm * draws.per_mm[part, None])
        draws.progress(tallies[0].scenarios, len(draws.per_mm))
    return tallies


def _simulated(
    population: Population, draws: _Draws, maps: bool, notes: list[str]
) -> tuple[Tally, Maps | None]:
    """At the sites, and on the map. Adds to `notes` whatever the user should know of them."""
    config, sites_km = population.config, np.array(list(population.emulator.sites.values()))
    automatic, wanted = maps and config.grid.x_km is None, config.map_grid
    if automatic:
        log.info("Finding how far the ash reaches.")
        wanted = extent.likely_extent(config, draws.scenarios, draws.least_mm)
    while True:
        most_cells = min(MAX_CELLS, MAX_MAP_VALUES // len(draws.thresholds))
        grid = extent.within_cells(wanted, most_cells) if automatic else wanted
        log.info("Simulating %s scenarios on %s.", f"{count(draws.scenarios):,}", grid)
        simulation = Simulation(config, grid)
        at_sites, found = _count_simulated(simulation, draws, sites_km, maps)
        if not (automatic and found):
            break
        wider = extent.grown(wanted, found.exceedance[0, 0], extent.farthest(config))
        if wider == wanted:
            found = _trimmed(found, config, notes)
            break
        wanted = wider
    if simulation.coarsened:
        notes.append("Beyond the study's own map, slow fine ash was followed on larger cells.")
    if simulation.unfinished:
        notes.append(
            f"In {len(simulation.unfinished):,} scenarios, ash was still aloft after "
            f"{MAX_SIMULATED_H:g} hours. They count with what had landed by then."
        )
    return at_sites, found


def _count_simulated(
    simulation: Simulation, draws: _Draws, sites_km: Floats, maps: bool
) -> tuple[Tally, Maps | None]:
    study_map, grid, lock = simulation.config.map_grid, simulation.grid, Lock()
    at_sites = Tally(draws.thresholds, len(sites_km))
    on_grid = Tally(draws.thresholds, grid.cells) if maps else None
    # The study's own map has fewer cells than a large one, and so gets a finer histogram.
    nested = maps and grid != study_map and grid.cell_km == study_map.cell_km
    near = Tally(draws.thresholds[:1], study_map.cells) if nested else None

    def add(deposit: Simulated) -> None:
        per_mm = draws.per_mm[deposit.scenario]
        with lock:
            at_sites.add(per_mm * study_map.interpolate(deposit.on_study_map, sites_km)[None])
            if on_grid:
                on_grid.add(per_mm * deposit.on_grid.reshape(1, -1))
            if near:
                near.add(per_mm * deposit.on_study_map.reshape(1, -1))
            draws.progress(at_sites.scenarios, len(draws.per_mm))

    simulation.run(draws.scenarios, draws.least_mm, add)
    if not on_grid:
        return at_sites, None
    isomass = on_grid.exceeded(ISOMASS).reshape(-1, *grid.shape)
    if near:
        grid.crop(isomass, study_map)[:] = near.exceeded(ISOMASS).reshape(-1, *study_map.shape)
    exceedance = on_grid.probability.reshape(-1, *grid.shape)
    return at_sites, Maps(grid, np.broadcast_to(exceedance, (3, *exceedance.shape)), isomass)


def _trimmed(maps: Maps, config: Config, notes: list[str]) -> Maps:
    """Without the empty rim, but with all of the study's own map."""
    grid, reached = maps.grid, maps.exceedance[0, 0] >= extent.LEAST_PROBABILITY
    if not grid.contains(extent.around(reached, grid, 1)):
        notes.append(
            f"The lowest threshold is exceeded beyond the map's limit, {extent.FARTHEST_KM:,g} km "
            "from the vent."
        )
    if grid.cell_km != config.grid.cell_km:
        notes.append(
            f"To hold the lowest threshold, the map has a value every {grid.cell_km:g} km. Higher "
            "thresholds give a smaller, finer map."
        )
    kept = extent.around(reached, grid, _MARGIN_CELLS)
    kept = kept.joined(config.map_grid.covered_by(grid.cell_km)).overlap(grid)
    return Maps(kept, grid.crop(maps.exceedance, kept), grid.crop(maps.isomass, kept))


def _in_both_units(levels: Floats, quantity: str, drawn: Scenarios) -> tuple[Floats, Floats]:
    """In mm and in kg/m². Where the deposit's density varies, only one of them has a value."""
    per_mm = kgm2_per_mm(drawn)
    ratio = per_mm[0] if np.ptp(per_mm) == 0 else np.nan
    return (levels / ratio, levels) if quantity == "load" else (levels, levels * ratio)
