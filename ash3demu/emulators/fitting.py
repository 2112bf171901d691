"""Fits an emulator to a study's finished runs."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ash3demu.config.config import SitesOrTable
from ash3demu.emulators.base import Training, TrainingMaps
from ash3demu.emulators.emulator import Emulator
from ash3demu.emulators.file import save_emulator
from ash3demu.emulators.methods import METHODS, check_options, default_method
from ash3demu.emulators.options import make_options
from ash3demu.emulators.ranges import trained_ranges
from ash3demu.errors import InputError, one_of
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.study_files import EMULATOR
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.reading import read_plan
from ash3demu.study.store.results import Results, case_growths, case_maps, read_results, run_maps


def fit(
    study: Study | str | Path,
    *,
    method: str | None = None,
    output: str | Path | None = None,
    sites: SitesOrTable | None = None,
    **options: Any,
) -> Emulator:
    """Fit an emulator and save it, by default in the study. `options` go to `make_options`."""
    study, chosen = as_study(study), make_options(**options)
    if method := method and one_of(method, METHODS, "method"):
        check_options([method], chosen)
    path = study.folder / EMULATOR if output is None else Path(output)
    with guard(Output(path, Kind.EMULATOR), study=study.folder):
        results = read_results(study, sites)
    training = training_set(study, results)
    method = method or default_method(chosen, training)
    check_options([method], chosen)
    METHODS[method].check(training)
    model = METHODS[method].fit(training, chosen)
    emulator = Emulator(
        method=method,
        model=model,
        config=study.config,
        library=study.library_for_emulator(),
        sites=training.sites,
        ranges=trained_ranges(training, model),
        runs=len(training.per_km3),
        simulator=results.made_by,
    )
    save_emulator(emulator, path, study)
    return emulator


def training_set(study: Study, results: Results) -> Training:
    """A study's finished runs as arrays. Says how many others there are."""
    if (own := study.config.own_setup) and not own.linear and study.config.source != "umbrella":
        raise InputError(
            "Emulators scale a deposit by its amount, and this control file's does not: it raises "
            "a threshold of mass, or uses the amount elsewhere. `hazard --using runs` takes it."
        )
    results.require_some_done()
    scenarios = results.scenarios.take(results.done)
    return Training(
        config=study.config,
        runs=np.flatnonzero(results.done),
        sites=results.sites,
        scenarios=scenarios,
        per_km3=results.thickness_mm[results.done] / scenarios["volume_km3"][:, None],
        maps=None if study.imported else _training_maps(study, results),
    )


def _training_maps(study: Study, results: Results) -> TrainingMaps:
    with study.reading() as db:
        plan = read_plan(db)
    mm_per_cell = results.scenarios.mm_per_cell(study.config.grid.cell_km)
    return TrainingMaps(
        plan,
        case_shares=lambda cases: case_maps(study, cases) / mm_per_cell[plan.new.run[cases], None],
        run_mm_per_km3=partial(run_maps, study),
        case_growths=partial(case_growths, study),
    )
