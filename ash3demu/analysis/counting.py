"""Puts draws through a source, and counts their deposits at the sites and on a map."""

import logging
from collections.abc import Callable
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ash3demu.analysis.bands import Spread, weather_hours
from ash3demu.analysis.checkpoint import Checkpoint
from ash3demu.analysis.draws import Draws
from ash3demu.analysis.exceedance import HOURS, Histogram, Tally
from ash3demu.analysis.sources.shortfall import Shortfall
from ash3demu.arrays import Floats
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine.grid_error import compared_rows
from ash3demu.engine.results import ARRIVAL, SITE_ARRIVAL, SITE_THICKNESS, THICKNESS, Results
from ash3demu.physics.grid import Grid
from ash3demu.simulators.builtin.simulator import Builtin
from ash3demu.version import __version__

Progress = Callable[[int, int], None]

ASH_MM = 0.1  # what counts as ash in a town

log = logging.getLogger(__name__)


class Question(NamedTuple):
    """What to count, and where to say and keep how far that has got."""

    quantity: str
    thresholds: Floats
    progress: Progress
    folder: Path | None = None
    map_bins: int | None = None  # of the histograms, if maps are to be added up
    map_times: bool = False  # whether arrival times are mapped too

    def per_mm(self, scenarios: Scenarios) -> Floats:
        """Each one's load or thickness for 1 mm."""
        return scenarios.kgm2_per_mm if self.quantity == "load" else np.ones(len(scenarios))

    def least_mm(self, scenarios: Scenarios) -> float:
        """The least thickness at which any reaches the lowest threshold."""
        return float(self.thresholds[0] / self.per_mm(scenarios).max())


class Counts:
    """All that is kept of the deposits. Its size does not depend on their number."""

    def __init__(self, draws: Draws, question: Question, grid: Grid | None) -> None:
        source, thresholds = draws.population.source, question.thresholds
        self.draws, self.question, self.grid = draws, question, grid
        sites = len(source.sites)
        self.at_sites = Tally(thresholds, sites, source.ends)
        self.thickness = Tally(np.array([ASH_MM]), sites)
        self.arrival = Histogram(sites, HOURS)
        self.on_grid = grid and Tally(thresholds, grid.cells, source.ends, question.map_bins)
        self.arrival_on_grid = Histogram(grid.cells, HOURS) if grid and question.map_times else None
        self.spread = Spread(len(thresholds), sites)
        self.shortfall = Shortfall()
        self.done = np.zeros((), int)  # batches
        # The thickness at the sites in the scenarios that `compared_rows` picks from batch 0.
        self.compared_mm = np.zeros((0, sites))

    @property
    def scenarios(self) -> int:
        """How many have been counted."""
        return int(self.at_sites.scenarios)

    def parts(self) -> list[object]:
        """The objects whose arrays are its state."""
        tallies = [tally for tally in (self.at_sites, self.thickness, self.on_grid) if tally]
        others = self.arrival, self.arrival_on_grid, self.spread
        histograms = (tally.histogram for tally in tallies)
        return [self, self.shortfall, *tallies, *histograms, *filter(None, others)]

    def add_batch(self) -> None:
        """Count the next batch."""
        draws, question, source = self.draws, self.question, self.draws.population.source
        scenarios = draws.batch(int(self.done))
        times = [SITE_ARRIVAL, *([ARRIVAL] if self.arrival_on_grid else [])]
        request = source.request(*times, grid=self.grid, ensemble=draws.wanted)
        request = request._replace(least_mm=min(question.least_mm(draws.sample), request.least_mm))
        per_mm, hours = question.per_mm(scenarios), weather_hours(scenarios)
        compared = compared_rows(len(scenarios))
        if not self.done:
            self.compared_mm = np.zeros((len(compared), len(source.sites)))
        for found in source.results(scenarios, request):
            self._add(found, per_mm[found.rows, None], None if hours is None else hours[found.rows])
            if not self.done:
                _, ours, theirs = np.intersect1d(compared, found.rows, return_indices=True)
                self.compared_mm[ours] = found.arrays[SITE_THICKNESS][theirs]
            if self.scenarios < draws.wanted:
                question.progress(self.scenarios, draws.wanted)
        self.done += 1

    def _add(self, found: Results, per_mm: Floats, hours: Floats | None) -> None:
        self.at_sites.add(at_sites := found.with_bounds(SITE_THICKNESS) * per_mm)
        self.spread.add(hours, at_sites[0, :, None] > self.question.thresholds[:, None])
        self.thickness.add(found.arrays[SITE_THICKNESS][None])
        self.shortfall.add(found)
        if self.on_grid:
            self.on_grid.add(found.with_bounds(THICKNESS) * per_mm)
        for histogram, name in ((self.arrival, SITE_ARRIVAL), (self.arrival_on_grid, ARRIVAL)):
            if histogram and name in found.arrays:
                histogram.add(np.maximum(found.arrays[name], 1.01 * 10.0 ** HOURS[0]))


def count(
    draws: Draws,
    question: Question,
    grid: Grid | None,
    in_vain: Callable[[Counts], bool] = lambda _: False,
) -> Counts:
    """At the sites, and on this grid if there is one. It goes on from any saved progress.

    It ends early, with too few scenarios, once the counts so far show that they are `in_vain`.
    """
    counts = Counts(draws, question, grid)
    folder = question.folder if draws.population.source.simulates else None
    checkpoint = Checkpoint(folder, _key(counts), counts.parts())
    if checkpoint.restore():
        log.info("Going on from the %s scenarios that were saved.", f"{counts.scenarios:,}")
    while counts.done < draws.batches:
        if in_vain(counts):
            return counts
        counts.add_batch()
        checkpoint.save(last=bool(counts.done == draws.batches))
    question.progress(draws.wanted, draws.wanted)
    return counts


def _key(counts: Counts) -> str:
    draws, question, population = counts.draws, counts.question, counts.draws.population
    library, source = population.library, population.source
    content = (
        (__version__, Builtin.identity, population.config.model_dump_json(), dict(source.sites)),
        (library.weather and library.weather.key, [(p.key, p.time) for p in library.drawn]),
        (draws.wanted, draws.stream, counts.grid, question.map_times),
        (question.quantity, question.thresholds.tolist(), question.map_bins),
    )
    return blake2b(repr(content).encode(), digest_size=16).hexdigest()
