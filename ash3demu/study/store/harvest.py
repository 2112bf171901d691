"""Hands a study's results over: as results.csv, and as maps in a file or in memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ash3demu.arrays import Ints
from ash3demu.config.config import MAX_SITES, SitesOrTable
from ash3demu.errors import InputError
from ash3demu.formats.guard import Output, check_folder, guard, is_writable
from ash3demu.formats.kinds import Kind
from ash3demu.formats.maps import DENSITY, TIMES, joined, run_blocks, write_map_file
from ash3demu.formats.study_files import RESULTS
from ash3demu.formats.table import write_table
from ash3demu.study.store import reading
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.results import (
    Results,
    require_maps,
    results_with,
    summed_per_km3,
    summed_times,
    timed,
)

if TYPE_CHECKING:
    import xarray as xr


def harvest(
    study: Study | str | Path,
    *,
    sites: SitesOrTable | None = None,
    maps: str | Path | None = None,
    load: bool = False,
    forget_sites: bool = False,
) -> Results:
    """Write results.csv, and if asked the maps, of thickness or of load, with no new runs.

    The `sites` stay in results.csv from now on, until `forget_sites`. A name given again moves.
    Of a read-only study, only the maps are written.
    """
    study = as_study(study)
    if maps is None:
        check_folder(study.folder)
    else:
        require_maps(study)
    earlier = study.added_sites()
    with guard(Output(maps, Kind.MAP)):
        given = study.config.new_sites(sites, study.config.sites)
    added = given if forget_sites else {**earlier, **given}
    if len(added) > MAX_SITES:
        raise InputError(
            f"With those added before, there are more sites than the limit of {MAX_SITES:,}. "
            "Pass --forget-sites."
        )
    results = timed(study, results_with(study, added))
    if maps is not None:
        blocks = _map_blocks(study, results, np.arange(len(results.done)), load)
        write_map_file(Path(maps), blocks, along="run")
    if not is_writable(study.folder):
        return results
    if added != earlier:
        study.keep_added_sites(added)
    write_table(study.folder / RESULTS, results.frames())
    study.restore_copies()
    if _overtaken(study, results):
        return harvest(study, maps=maps, load=load)
    return results


def _overtaken(study: Study, results: Results) -> bool:
    """Whether a batch changed the study meanwhile, and has ended, so will not write again."""
    if study.running:
        return False
    with study.reading() as db:
        return not np.array_equal(reading.run_statuses(db), results.status)


def maps(
    study: Study | str | Path, runs: Iterable[int] | None = None, *, load: bool = False
) -> "xr.Dataset":
    """The maps that `harvest --maps` writes, for these scenarios or else all, in memory."""
    study = as_study(study)
    require_maps(study)
    results = results_with(study, {})
    wanted = np.arange(len(results.done)) if runs is None else np.array(list(runs), int)
    absent = wanted[(wanted < 0) | (wanted >= len(results.done))]
    if len(absent) or not len(wanted):
        lack = f"no run {absent[0]}" if len(absent) else "none was named"
        raise InputError(f"{study.folder} has runs 0 to {len(results.done) - 1}, and {lack}.")
    return joined(_map_blocks(study, results, wanted, load))


def _map_blocks(study: Study, results: Results, runs: Ints, load: bool) -> Iterator["xr.Dataset"]:
    scenarios, grid = results.scenarios.take(runs), study.config.map_grid
    factors = scenarios["volume_km3"] * (scenarios.kgm2_per_mm if load else 1)
    per_km3 = chain.from_iterable(summed_per_km3(study, "maps", grid.cells, results.done, runs))
    times = chain.from_iterable(summed_times(study, "maps", grid.cells, results, runs=runs))
    layers = (
        [one.reshape(grid.shape) * factor, *hours.reshape(2, *grid.shape)]
        for one, factor, hours in zip(per_km3, factors, times, strict=True)
    )
    where = grid, study.config.place
    return run_blocks(*where, scenarios[DENSITY], layers, load=load, others=TIMES, runs=runs)
