"""Counts a source's deposits on a map that holds the lowest contour."""

import logging
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ash3demu.analysis.counting import Counts, Question, count
from ash3demu.analysis.draws import Draws
from ash3demu.analysis.sources.shortfall import Caution
from ash3demu.arrays import Floats
from ash3demu.config.config import MAX_CELLS, Config
from ash3demu.errors import InputError
from ash3demu.physics.grid import Grid

ISOMASS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
PERCENTILES = np.array([0.1, 0.5, 0.9])
MAX_MAP_VALUES = 25_000_000  # cells times thresholds, times three if there are bounds
LEAST_PROBABILITY = 0.01  # of the outermost contour
_MARGIN_CELLS = 3  # around that contour
_SIZED_BY = 100  # of the largest eruptions, and as many others

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HazardMaps:
    """Where the source is exact, the three ends of `exceedance` are alike."""

    grid: Grid
    exceedance: Floats  # (central, lower and upper; threshold; y; x)
    isomass: Floats  # (ISOMASS, y, x)
    arrival_h: Floats | None = None  # (PERCENTILES, y, x), among the scenarios that reach a cell
    returning: Floats | None = None  # (return period, y, x): what is exceeded that often

    def trimmed(self, study_map: Grid, least: float = LEAST_PROBABILITY) -> Self:
        """Without the rim where the lowest threshold is less likely, but with the study's map."""
        grid = self.grid
        kept = grid.around(self.exceedance[0, 0] >= least).widened(_MARGIN_CELLS)
        kept = kept.joined(study_map.covered_by(grid.cell_km)).overlap(grid)
        layers = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        cropped = {name: grid.crop(one, kept) for name, one in layers.items() if one is not None}
        return replace(self, grid=kept, **cropped)


def most_cells(question: Question, study_map: Grid, ends: int) -> int:
    """How many a map may have."""
    values = ends * len(question.thresholds)
    if study_map.cells * values > MAX_MAP_VALUES:
        raise InputError(
            f"{len(question.thresholds)} thresholds on {study_map.cells:,} cells are over the "
            f"limit of {MAX_MAP_VALUES:,} values. Give fewer thresholds, or pass --no-maps."
        )
    most = min(MAX_CELLS, MAX_MAP_VALUES // max(values, question.map_bins or 0))
    return max(most, study_map.cells)


def count_with_maps(draws: Draws, question: Question) -> Counts:
    """On a map that is widened until it holds the lowest contour, or can go no further."""
    source = draws.population.source
    most = most_cells(question, source.config.map_grid, source.ends)
    extent, sample = source.largest_map, draws.sample
    if not extent.growth:  # cells that grow are few, however far they reach
        rows = np.union1d(
            np.argsort(-sample["volume_km3"])[:_SIZED_BY], range(len(sample))[:_SIZED_BY]
        )
        extent = source.likely_extent(sample.take(rows), question.least_mm(sample))
        extent = extent.joined(source.config.map_grid)

    def wanted(counts: Counts) -> Grid:
        return _grown(extent, _lowest(counts)).overlap(source.largest_map)

    def clearly_too_small(counts: Counts) -> bool:
        return counts.scenarios * LEAST_PROBABILITY >= 1 and wanted(counts) != extent

    while True:
        grid = extent.within_cells(most)
        log.info(
            "Mapping %s scenarios on %s.",
            f"{draws.wanted:,}",
            "cells that grow" if grid.growth else grid,
        )
        counts = count(draws, question, grid, clearly_too_small)
        if (wider := wanted(counts)) == extent:
            return counts
        extent = wider


def maps_of(counts: Counts) -> HazardMaps | None:
    """The maps, if any were counted."""
    grid, tally, study_map = counts.grid, counts.on_grid, counts.draws.population.config.map_grid
    if not (grid and tally):
        return None
    isomass = tally.exceeded(ISOMASS).reshape(-1, *grid.shape)
    arrival_h = None
    if counts.arrival_on_grid:
        arrival_h = counts.arrival_on_grid.quantiles(PERCENTILES).reshape(-1, *grid.shape)
    exceedance = tally.probability.reshape(3, -1, *grid.shape)
    return HazardMaps(grid, exceedance, isomass, arrival_h).trimmed(study_map)


def _lowest(counts: Counts) -> Floats:
    assert counts.grid and counts.on_grid
    return np.reshape(counts.on_grid.probability[0, 0], counts.grid.shape)


def _grown(extent: Grid, probability: Floats) -> Grid:
    """The extent, half as far again on each side where the contour runs off it."""
    sides = probability[:, 0], probability[:, -1], probability[0], probability[-1]
    step = max(extent.shape) // 2
    west, east, south, north = (step if side.max() >= LEAST_PROBABILITY else 0 for side in sides)
    ends = extent.west - west, extent.east + east, extent.south - south, extent.north + north
    return extent.spanning(*ends)


def about_map(counts: Counts, config: Config) -> list[str]:
    """What the user should be told of its edge and its cells."""
    notes: list[str] = []
    if not (grid := counts.grid):
        return notes
    if (wider := _grown(grid, _lowest(counts))) != grid:
        note = "The lowest threshold is exceeded beyond the edge of the map."
        beyond = wider.overlap(grid.widened(1)).covered_by(config.grid.cell_km)
        if config.weather and not config.farthest_grid.contains(beyond):
            note += " The weather ends there: download a wider area."
        elif counts.draws.population.source.simulates and not config.by_particles:
            note += " State a wider extent in `grid`, or pass --using particles."
        notes.append(Caution(note))
    if grid.cell_km != config.map_grid.cell_km:
        notes.append(
            f"To hold the lowest threshold, the map's cells are {grid.cell_km:g} km wide. Higher "
            "thresholds give a smaller, finer map."
        )
    return notes
