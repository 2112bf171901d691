"""Runs the built-in simulator over a map of any size.

The study's own map is simulated as `run` would, and a larger automatic map in nested zones.
Scenarios that differ only in amount and grain sizes share their runs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from ash3demu.analysis.sources import patches, zones
from ash3demu.analysis.sources.base import Timing
from ash3demu.analysis.sources.patches import Parts, Patch
from ash3demu.analysis.sources.workers import Workers
from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config
from ash3demu.config.planning import by_pulse, case_of, cases_to_run, simulated_classes
from ash3demu.core.case import Case
from ash3demu.core.eruption import Grain
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import Ash3demuError
from ash3demu.parallel import in_parallel
from ash3demu.physics.grid import Grid
from ash3demu.physics.timestep import LONGEST_STEP_H
from ash3demu.simulators.base import RunFailed

_TRACE = 1e-3  # of the least thickness of interest: a cell of air with less is not followed
_ROUGH_TRACE = 3e-2
_MOST_TRACE = 1e-6  # of a case's ash
_SCENARIOS_AT_ONCE = 2048

Mix = tuple[tuple[Grain, float], ...]  # a case's classes, each with its weight


class ScenarioMaps(NamedTuple):
    """One scenario's thickness in mm, shaped (y, x), and any hours of arrival."""

    scenario: int
    on_study_map: Floats
    on_grid: Floats
    aloft: float  # the share of its ash that was in the air at `follow_h`
    cut_short: float  # the same, where its weather ended or the limit of time came first
    arrival_at_sites: Floats | None
    arrival_on_grid: Floats | None


@dataclass
class NestedRuns:
    """Simulates scenarios on a grid that holds the study's map, and may have larger cells."""

    config: Config
    grid: Grid
    rough: bool = False  # on the grid's own cells throughout, only to see how far the ash goes
    timing: Timing = None
    sites_km: Floats = field(default_factory=lambda: np.zeros((1, 2)))
    workers: Workers = field(default_factory=Workers)
    coarsened: bool = False  # whether any scenario needed larger cells far out

    def __post_init__(self) -> None:
        config, self.zones = self.config, [self.grid]
        if not (config.grid.has_extent or self.rough):
            self.zones = zones.zones(config.map_grid, self.grid)
        self._configs = [
            zones.config_for(config, zone) if zone.degrees and (k or self.rough) else config
            for k, zone in enumerate(self.zones)
        ]
        self._corners = x, y, _ = config.map_grid.corners(self.sites_km)
        ends = min(x.min(), 0), max(x.max(), 0), min(y.min(), 0), max(y.max(), 0)
        self._around_sites = config.map_grid.spanning(*map(int, ends))

    def run(
        self, scenarios: Scenarios, least_mm: Floats, use: Callable[[ScenarioMaps], None]
    ) -> None:
        """Hand each deposit to `use`, from several threads and in no fixed order.

        Far below a scenario's `least_mm`, its deposit is too thin.
        """

        def simulate(rows: Ints) -> None:
            some = scenarios.take(rows)
            try:
                for deposit in self._deposits(some, rows, least_mm[rows]):
                    use(deposit)
            except RunFailed as failure:
                inputs = ", ".join(f"{name} {values[0]}" for name, values in some.table().items())
                raise Ash3demuError(
                    f"A scenario could not be simulated: {failure}. Its inputs: {inputs}."
                ) from None

        transport = scenarios.transports()
        order = np.argsort(transport, kind="stable")
        for start in range(0, len(order), _SCENARIOS_AT_ONCE):
            rows = order[start : start + _SCENARIOS_AT_ONCE]
            groups = np.split(rows, np.flatnonzero(np.diff(transport[rows])) + 1)
            in_parallel(simulate, groups, self.workers.threads)

    def _deposits(self, some: Scenarios, rows: Ints, least_mm: Floats) -> Iterator[ScenarioMaps]:
        """For scenarios with one wind and column, which share their cases."""
        parts: list[list[list[tuple[float, Patch]]]] = [[[] for _ in self.zones] for _ in rows]
        pulses = by_pulse(self.config, some)
        for pulse, alone in pulses.items():
            bulk_km3 = alone["volume_km3"] * alone.bulking
            # The cases to add up, with their km³, by zone and scenario.
            wanted = [
                [self._mixes(classes.in_scenario(i), km3) for i, km3 in enumerate(bulk_km3)]
                for classes in (simulated_classes(self.config, alone, z) for z in self.zones)
            ]
            # The least thickness of interest for each km³, and a scenario that has the mix.
            least: dict[Mix, tuple[float, int]] = {}
            for i, mixes in (pair for zone in wanted for pair in enumerate(zone)):
                for mix, km3 in mixes.items():
                    own = float(least_mm[i] / km3 / len(pulses)), i
                    least[mix] = min(least.get(mix, own), own)
            if self.grid.degrees:
                found = self._in_degrees(some, pulse, least)
            else:
                needed = {(mix, k): 0 for k, zone in enumerate(wanted) for m in zone for mix in m}
                found = self._flat(alone, list(needed), least)
            for k, zone in enumerate(wanted):
                for own_parts, mixes in zip(parts, zone, strict=True):
                    own_parts[k] += ((km3, found[mix, k]) for mix, km3 in mixes.items())
        arrivals = None
        if self.timing:
            on_study_map, cell_km = [own[0] for own in parts], self.config.map_grid.cell_km
            arrivals = patches.arrival_h(on_study_map, cell_km, *self._corners)
        for i, km3 in enumerate(some["volume_km3"] * some.bulking):
            maps = self._maps(int(rows[i]), parts[i], km3)
            yield maps if arrivals is None else maps._replace(arrival_at_sites=arrivals[i])

    def _mixes(self, weights: dict[Grain, float], km3: float) -> dict[Mix, float]:
        if self.config.bins.run == "separate" or self.rough:
            return {((grain, 1.0),): km3 * weight for grain, weight in weights.items()}
        return {tuple(weights.items()): km3 * sum(weights.values())}

    def _flat(
        self, alone: Scenarios, needed: list[tuple[Mix, int]], least: dict[Mix, tuple[float, int]]
    ) -> dict[tuple[Mix, int], Patch]:
        cases: list[tuple[Case, float]] = []
        numbers: dict[tuple[Mix, int], int] = {}
        for mix, zone in needed:
            if (mix, zone) in numbers:
                continue
            case, served = case_of(self.config, alone, 0, dict(mix)).on(self.zones[0]), [0]
            if self.rough:
                case = replace(case, max_step_h=LONGEST_STEP_H)
            elif not self.config.grid.has_extent:
                case, served = zones.flat_case(case, self.zones, zone)
            case, trace = self._prepared(case, least[mix][0], 0 in served)
            numbers.update({(mix, k): len(cases) for k in served})
            cases.append((case.on(case.within_reach(trace)), trace))
        found = self._simulate(cases)
        return {key: found[number] for key, number in numbers.items()}

    def _in_degrees(
        self, some: Scenarios, pulse: int, least: dict[Mix, tuple[float, int]]
    ) -> dict[tuple[Mix, int], Patch]:
        """As in `run`, a case that outlasts its cut of the weather gets a longer one."""
        found: dict[tuple[Mix, int], Patch] = {}
        separate = self.config.bins.run == "separate" or self.rough
        for zone, config in enumerate(self._configs):
            for mixes in [list(least)] if separate else [[mix] for mix in least]:
                for attempt in count():
                    grains = [mix[0][0] if separate else None for mix in mixes]
                    row = least[mixes[0]][1]
                    cases, more_weather = cases_to_run(config, some, row, pulse, grains, attempt)
                    pairs = zip(cases, (least[mix][0] for mix in mixes), strict=True)
                    done = self._simulate([self._prepared(*pair, zone == 0) for pair in pairs])
                    found |= {(mix, zone): one for mix, one in zip(mixes, done, strict=True)}
                    mixes = [mix for mix in mixes if found[mix, zone].cut_short]
                    if self.rough or not (mixes and more_weather):
                        break
        return found

    def _prepared(self, case: Case, least_mm: float, has_sites: bool) -> tuple[Case, float]:
        """With the share of its ash in one cell of air that is too little to matter."""
        share = least_mm * case.densities.bulking / float(np.max(case.mm_per_cell))
        trace = min(share * (_ROUGH_TRACE if self.rough else _TRACE), _MOST_TRACE)
        self.coarsened |= case.grid.cell_km > 1.5 * self.config.grid.cell_km
        timed = self._around_sites if self.timing and has_sites else None
        return case.timed_on(case.grid if self.timing == "map" else timed), trace

    def _simulate(self, cases: list[tuple[Case, float]]) -> list[Patch]:
        found: list[Patch] | str = self.workers.call(patches.simulate, cases, self.rough)
        if isinstance(found, str):
            raise RunFailed(found)
        return found

    def _maps(self, row: int, by_zone: list[list[tuple[float, Patch]]], km3: float) -> ScenarioMaps:
        grid, study_map = self.grid, self.config.map_grid
        whole = np.zeros(grid.shape)
        hours = np.full(grid.shape, np.nan) if self.timing == "map" else None
        for zone, parts in zip(self.zones[::-1], by_zone[::-1], strict=True):
            cells = zone.covered_by(grid.cell_km).overlap(grid)  # an inner one replaces the outer
            grid.crop(whole, cells)[:] = thickness_mm = patches.summed(parts, cells)
            if hours is not None and parts:
                grid.crop(hours, cells)[:] = patches.arrival_map_h(parts, cells, thickness_mm)
        near = whole if grid == study_map else patches.summed(by_zone[0], study_map)
        cut_short = max(_aloft(parts, True) for parts in by_zone) / km3
        aloft = _aloft(by_zone[-1], False) / km3
        return ScenarioMaps(row, near, whole, aloft, cut_short, None, hours)


def _aloft(parts: Parts, cut_short: bool) -> float:
    return sum(km3 * patch.aloft for km3, patch in parts if patch.cut_short == cut_short)
