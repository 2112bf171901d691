"""Fits an emulator to a study's finished runs."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from ash3demu.emulators.base import Training
from ash3demu.emulators.emulator import Emulator
from ash3demu.emulators.file import save_emulator
from ash3demu.emulators.methods import METHODS, check_options, default_method
from ash3demu.emulators.options import make_options
from ash3demu.emulators.ranges import trained_ranges
from ash3demu.errors import InputError, one_of
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.study_files import EMULATOR
from ash3demu.physics.scenario import take
from ash3demu.study.config import SitesOrTable
from ash3demu.study.harvest import Results, read_results
from ash3demu.study.store import STATUSES
from ash3demu.study.study import Study, as_study

log = logging.getLogger(__name__)


def fit(
    study: Study | str | Path,
    *,
    method: str | None = None,
    output: str | Path | None = None,
    sites: SitesOrTable | None = None,
    **options: Any,
) -> Emulator:
    """Fit and save, by default inside the study. `options` are those of `make_options`."""
    study, chosen = as_study(study), make_options(**options)
    method = one_of(method or default_method(chosen), METHODS, "method")
    check_options([method], chosen)
    path = study.folder / EMULATOR if output is None else Path(output)
    with guard(Output(path, Kind.EMULATOR), study=study.folder):
        results = read_results(study, sites)
    training = training_set(study, results)
    model = METHODS[method].fit(training, chosen)
    emulator = Emulator(
        method=method,
        model=model,
        config=study.config,
        library=study.library(),
        sites=training.sites,
        ranges=trained_ranges(training, model),
        runs=len(training.per_km3),
        simulator=results.made_by,
    )
    save_emulator(emulator, path, study)
    return emulator


def left_out(results: Results) -> dict[str, int]:
    counts = np.bincount(results.status, minlength=len(STATUSES)).tolist()
    return {name: n for name, n in zip(STATUSES, counts, strict=True) if n and name != "done"}


def training_set(study: Study, results: Results) -> Training:
    """The finished runs. Says how many others there are."""
    others = ", ".join(f"{n:,} {name}" for name, n in left_out(results).items())
    if not results.done.any():
        raise InputError(f"Too few runs to fit: none is done ({others}). Use `run` first.")
    if others:
        log.warning("Leaving out the runs that have no result: %s.", others)
    scenarios = take(results.scenarios, results.done)
    per_km3 = results.thickness_mm[results.done] / scenarios["volume_km3"][:, None]
    return Training(study, np.flatnonzero(results.done), results.sites, scenarios, per_km3)
