"""Sums the stored unit runs into each scenario's thickness and times."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.config.config import Sites, SitesOrTable
from ash3demu.config.rules import unerupted
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError
from ash3demu.physics.arrival import Growth
from ash3demu.study.store import reading
from ash3demu.study.store.database import STATUSES, Database, is_current
from ash3demu.study.store.folder import Study
from ash3demu.study.store.times import Corners, scenario_times, unpack_growth
from ash3demu.waiting import counted

_VALUES_AT_ONCE = 500_000
_ROWS_AT_ONCE = 50_000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    """Every scenario's thickness at the sites."""

    scenarios: Scenarios
    sites: Sites
    thickness_mm: Floats  # (run, site); NaN unless the run is done
    status: Ints  # indices into STATUSES
    simulator: list[str]  # what made each run; empty unless it is done
    # From the start, shaped (run, site). NaN where ash never arrives or the times were not kept.
    arrival_h: Floats  # when the site first has 0.01 mm
    end_h: Floats  # when it has 95% of its deposit
    aloft: Floats | None  # with `follow_h`: the share that was then aloft, or yet to erupt

    def __repr__(self) -> str:
        return (
            f"<Results: {self.done.sum():,} of {len(self.done):,} scenarios done, at "
            f"{len(self.sites):,} site(s). .frame() gives the table>"
        )

    @property
    def done(self) -> Bools:
        """Which scenarios have a result."""
        return np.asarray(self.status == STATUSES.index("done"))

    @property
    def made_by(self) -> str:
        """The names of the simulators that made them."""
        return ", ".join(sorted(set(self.simulator) - {""}))

    @property
    def left_out(self) -> dict[str, int]:
        """How many scenarios have no result, by their status."""
        counts = np.bincount(self.status, minlength=len(STATUSES)).tolist()
        return {name: n for name, n in zip(STATUSES, counts, strict=True) if n and name != "done"}

    def require_some_done(self) -> None:
        """Say how many scenarios have no result, and refuse to go on if none has."""
        others = ", ".join(f"{n:,} {name}" for name, n in self.left_out.items())
        if not self.done.any():
            raise InputError(f"Too few runs: none is done ({others}). Use `run` first.")
        if others:
            log.warning("Leaving out the runs that have no result: %s.", others)

    def frames(self) -> Iterator[pd.DataFrame]:
        """The table of results.csv, with a row per run and site, a piece at a time."""
        runs, sites = self.thickness_mm.shape
        step = max(1, _ROWS_AT_ONCE // sites)
        for start in range(0, runs, step):
            piece = np.arange(start, min(start + step, runs))
            run = piece.repeat(sites)
            aloft = {} if self.aloft is None else {"aloft_fraction": self.aloft[run]}
            yield pd.DataFrame(
                {
                    "run": run,
                    **self.scenarios.take(run).table(),
                    "site": list(self.sites) * len(piece),
                    "thickness_mm": self.thickness_mm[piece].ravel(),
                    "status": np.array(STATUSES)[self.status[run]],
                    "simulator": [self.simulator[i] for i in run],
                    "load_kgm2": self.thickness_mm[piece].ravel() * self.scenarios.kgm2_per_mm[run],
                    "arrival_h": self.arrival_h[piece].ravel(),
                    "end_h": self.end_h[piece].ravel(),
                    **aloft,
                }
            )

    def frame(self) -> pd.DataFrame:
        """The table of results.csv, with a row per run and site."""
        return pd.concat(self.frames(), ignore_index=True)


def read_results(study: Study, more_sites: SitesOrTable | None = None) -> Results:
    """Thickness at the config's sites, and at any others on the map, without the times."""
    return results_with(study, study.config.new_sites(more_sites, study.config.sites))


def results_with(study: Study, added: Sites) -> Results:
    """The same, with these checked sites after the config's."""
    config = study.config
    if added:
        require_maps(study)
    with study.reading() as db:
        scenarios = reading.read_scenarios(db, config.source)
        status = reading.run_statuses(db)
        made_by, still_up = reading.run_simulators(db), reading.aloft(db)
    done = status == STATUSES.index("done")
    aloft = np.where(done, unerupted(scenarios, config), np.nan)
    aloft[list(still_up)] += list(still_up.values())
    thickness = np.concatenate(list(summed_per_km3(study, "site_values", len(config.sites), done)))
    if added:
        points = np.array(list(added.values()))
        at_added = [config.map_grid.interpolate(maps, points) for maps in _maps(study, done)]
        thickness = np.hstack([thickness, np.concatenate(at_added)])
    return Results(
        scenarios,
        {**config.sites, **added},
        thickness * scenarios["volume_km3"][:, None],
        status,
        [made_by[run] if has_result else "" for run, has_result in enumerate(done)],
        np.full(thickness.shape, np.nan),
        np.full(thickness.shape, np.nan),
        aloft.round(4) if config.follow_h or config.own_setup else None,
    )


def timed(study: Study, results: Results) -> Results:
    """The results with their times. Those of an added site come from the four cells around it."""
    config, grid = study.config, study.config.map_grid
    times = np.concatenate(list(summed_times(study, "site_values", len(config.sites), results)))
    if added := list(results.sites.values())[len(config.sites) :]:
        corners = grid.flat_corners(np.array(added))
        at_added = np.concatenate(list(summed_times(study, "maps", grid.cells, results, corners)))
        times = np.concatenate([times, at_added], axis=-1)
    return replace(results, arrival_h=times[:, 0], end_h=times[:, 1])


def case_maps(study: Study, units: Ints) -> Floats:
    """Finished unit runs' thickness in mm for 1 km³, shaped (unit run, cell)."""
    with study.reading() as db:
        return np.array(list(map(reading.result_reader(db, "maps"), units.tolist())))


def case_growths(study: Study, units: Ints) -> Iterator[Growth | None]:
    """When each of these finished unit runs' ash landed on the map, if that was kept."""
    with study.reading() as db:
        read = reading.packed_reader(db, "map_times") if is_current(db) else lambda unit: None
        packed = list(map(read, units.tolist()))
    return (unpack_growth(one) if one else None for one in packed)


def run_maps(study: Study, runs: Ints) -> Floats:
    """Finished scenarios' thickness in mm for 1 km³, shaped (scenario, cell)."""
    with study.reading() as db:
        return reading.summed_results(db, "maps", study.config.map_grid.cells, runs)


def require_maps(study: Study) -> None:
    """Refuse a study that has none."""
    if study.imported:
        raise InputError(f"{study.folder} was imported, so it has values at its sites but no maps.")


def _maps(study: Study, done: Bools) -> Iterator[Floats]:
    grid = study.config.map_grid
    for flat in summed_per_km3(study, "maps", grid.cells, done):
        yield flat.reshape(-1, *grid.shape)


def summed_per_km3(
    study: Study, table: str, width: int, done: Bools, runs: Ints | None = None
) -> Iterator[Floats]:
    """Scenarios' thickness for 1 km³ from `site_values` or `maps`, a few at a time."""

    def read(db: Database, runs: Ints) -> Floats:
        return reading.summed_results(db, table, width, runs)

    return _in_pieces(study, width, done, read, runs)


def summed_times(
    study: Study,
    table: str,
    width: int,
    results: Results,
    corners: Corners | None = None,
    runs: Ints | None = None,
) -> Iterator[Floats]:
    """Scenarios' hours of arrival and end at those places, a few at a time."""

    def read(db: Database, runs: Ints) -> Floats:
        volume_km3 = results.scenarios["volume_km3"][runs]
        return scenario_times(db, table, width, runs, volume_km3, corners)

    return _in_pieces(study, width, results.done, read, runs)


def _in_pieces(
    study: Study,
    width: int,
    done: Bools,
    read: Callable[[Database, Ints], Floats],
    runs: Ints | None,
) -> Iterator[Floats]:
    """These runs or all, with NaN unless done, a few at a time so that a batch can write too."""
    step = int(np.clip(_VALUES_AT_ONCE // width, 1, 2000))
    runs = np.arange(len(done)) if runs is None else runs
    for some in counted(np.split(runs, range(step, len(runs), step)), "groups of runs"):
        with study.reading() as db:
            found = read(db, some[done[some]])
        every = np.full((len(some), *found.shape[1:]), np.nan)
        every[done[some]] = found
        yield every
