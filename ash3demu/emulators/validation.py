"""Tests emulators on runs that they have not seen: by cross-validation, or on fresh runs."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ash3demu.arrays import Bools, Ints, first_rows
from ash3demu.config.config import SitesOrTable
from ash3demu.emulators.base import Training, require_runs
from ash3demu.emulators.file import load_emulator
from ash3demu.emulators.fitting import training_set
from ash3demu.emulators.folds import dealt, held_out_groups, run_copies
from ash3demu.emulators.methods import METHODS, check_options, default_method
from ash3demu.emulators.options import Options, make_options
from ash3demu.emulators.physics.model import LEAST_TRANSPORTS
from ash3demu.emulators.scores import Compared, Validation, beside_truth, compared_maps, score
from ash3demu.engine.grid_error import GridError, compared_rows
from ash3demu.errors import Ash3demuError, InputError, one_of
from ash3demu.formats.guard import noting_inputs
from ash3demu.formats.table import read_table
from ash3demu.study.design import design_unseen
from ash3demu.study.execution.run import run
from ash3demu.study.grid_error import study_grid_error
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.portable import without_machine
from ash3demu.study.store.reading import producers
from ash3demu.study.store.results import Results, read_results
from ash3demu.waiting import counted

_ALSO_COMPARED = ("advected", "raw")
_CURVE_SHARES, _CURVE_FOLDS = (1 / 8, 1 / 4, 1 / 2, 1), 5

log = logging.getLogger(__name__)


@noting_inputs
def cross_validate(
    study: Study | str | Path,
    *,
    method: str | Iterable[str] | None = None,
    folds: int = 5,
    seed: int | None = None,
    folds_from: str | Path | None = None,
    sites: SitesOrTable | None = None,
    learning_curve: bool = False,
    **options: Any,
) -> Validation:
    """Predict every finished run from an emulator that was fitted, start to end, without it.

    With no method named, the usual ones are compared, as far as they suit the study.
    """
    study, chosen = as_study(study), make_options(**options)
    words = method.split(",") if isinstance(method, str) else method
    methods = list(dict.fromkeys(one_of(word, METHODS, "method") for word in words or ()))
    results = read_results(study, sites)
    training = training_set(study, results)
    if not methods:
        methods = [default_method(chosen, training), *(() if chosen.given else _ALSO_COMPARED)]
    check_options(methods, chosen)
    if folds_from is None:
        seed = study.config.changed(seed=seed).seed
        fold = _draw_folds(training, folds, seed)
    else:
        fold, seed = _read_folds(Path(folds_from), results), None
        shared = pd.Series(fold).groupby(training.scenarios.transports()).nunique() > 1
        if shared.any() and not study.imported:
            log.warning(
                "%s parts runs that share unit runs, which flatters the scores.", folds_from
            )
    folds = int(fold.max()) + 1
    least, fewest = chosen.gasp.least_runs(0), len(fold) - np.bincount(fold).max()
    if fewest < least:
        raise InputError(
            f"Too few runs to validate: {folds} folds of {len(fold)} runs leave {fewest} to fit, "
            f"and at least {least} are needed. Add more with `extend`, then `run`."
        )

    by_method, maps, curves, relevance = {}, {}, {}, None
    if method:  # refuse one that was asked for, before any long work
        for name in methods:
            METHODS[name].check(training)
    for name in methods:
        log.info("Cross-validating %s in %d folds.", name, folds)
        try:
            METHODS[name].check(training)
            by_method[name], maps[name], weights = _held_out(name, training, chosen, fold)
        except InputError as error:
            if method or name == "field" or (name == methods[-1] and not by_method):
                raise
            log.warning("Leaving out the %s method. %s", name, error)
            continue
        relevance = pd.concat(weights) if weights else relevance
        if learning_curve:
            log.info("Fitting %s to fewer runs.", name)
            curves[name] = _learning_curve(name, training, chosen, fold, seed or 0)
    return Validation(
        name=study.config.name,
        method=next(iter(by_method)),
        options=chosen.settings(),
        simulator=results.made_by,
        sites=training.sites,
        folds=folds,
        seed=seed,
        left_out=results.left_out,
        by_method=by_method,
        maps=maps,
        learning=curves,
        relevance=relevance,
        grid_error=_grid_error(study, training),
    )


def _grid_error(study: Study, runs: Training) -> GridError | None:
    rows = compared_rows(len(runs.runs))
    scenarios = runs.scenarios.take(rows)
    at_sites_mm = runs.per_km3[rows] * scenarios["volume_km3"][:, None]
    return study_grid_error(study, scenarios, runs.sites, at_sites_mm)


def _held_out(
    method: str, training: Training, options: Options, fold: Ints, used: Bools | None = None
) -> tuple[pd.DataFrame, Compared | None, list[pd.DataFrame]]:
    """Each run's prediction, some maps, and any weights. Only `used` runs are fitted."""
    predicted, weights = np.empty((4, *training.per_km3.shape)), []
    maps: list[Compared] = []
    for number in counted(range(fold.max() + 1), "folds"):
        held = fold == number
        rows = ~held if used is None else ~held & used
        test = training.subset(held)
        require_runs(int(rows.sum()), options.gasp.least_runs(0))
        model = METHODS[method].fit(training.subset(rows), options)
        predicted[:, held] = model.at(test.scenarios, test.sites).prediction
        if used is None:
            if compared := compared_maps(model, test):
                maps.append(compared)
            if (relevance := model.relevance()) is not None:
                weights.append(relevance.assign(fold=number))
    return beside_truth(training, predicted, fold), Compared.joined(maps) if maps else None, weights


def _learning_curve(
    method: str, training: Training, options: Options, fold: Ints, seed: int
) -> list[dict[str, Any]]:
    """The scores of fits to an eighth, a quarter, a half and all of the training runs.

    Every run is scored at each size. A run's copies are taken with it. Otherwise the later sizes
    would only add copies of runs that were already there, and the curve would flatten.
    """
    fold, copies, rows = fold % _CURVE_FOLDS, run_copies(training.scenarios), []
    rank = np.random.default_rng(seed).permutation(len(fold))[first_rows(copies)][copies]
    for share in _CURVE_SHARES:
        used = rank < share * len(fold)
        with suppress(InputError):  # too few runs for the method: its curve starts later
            found = score(_held_out(method, training, options, fold, used)[0])
            rows.append({**found, "runs": round(used.sum() * fold.max() / (fold.max() + 1))})
    return rows


def _draw_folds(training: Training, folds: int, seed: int) -> Ints:
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.")
    group = held_out_groups(training.scenarios, max(folds, LEAST_TRANSPORTS))
    if not training.varied:  # the runs differ only in their amount
        group = np.unique(training.scenarios["volume_km3"], return_inverse=True)[1]
    if folds > (groups := int(group.max()) + 1):
        raise InputError(f"Too few runs to validate: {groups} different ones, for {folds} folds.")
    return dealt(group, folds, seed)


def _read_folds(path: Path, results: Results) -> Ints:
    table = read_table(path, ["fold"])
    if len(table) != len(results.done):
        raise InputError(
            f"{path} has {len(table)} rows, and needs one for each of {len(results.done)} runs."
        )
    labels, fold = np.unique(table.numbers("fold")[results.done], return_inverse=True)
    if len(labels) < 2:
        raise InputError(f"{path} names only one fold.")
    return fold


@noting_inputs
def validate_fresh(
    study: Study | str | Path,
    runs: int,
    *,
    emulator: str | Path | None = None,
    seed: int | None = None,
    simulator: str | None = None,
    **running: Any,
) -> Validation:
    """Score a stored emulator on so many new scenarios, which are simulated for the purpose.

    The runs are kept in a study inside this one, so a second call only does what is missing.
    The simulator is by default the one that made the study. `running` goes to `run`.
    """
    study = as_study(study)
    fitted = load_emulator(study.folder if emulator is None else emulator)
    if without_machine(fitted.config).model_dump() != without_machine(study.config).model_dump():
        raise InputError(f"{emulator} was fitted to a study with another config.")
    with study.reading() as db:
        makers = {identity.name for identity in producers(db)} - {"imported"}
    simulator = simulator or (makers.pop() if len(makers) == 1 else study.config.simulator)
    config = study.config.changed(runs=runs, seed=seed, simulator=simulator)
    folder = study.folder / f"fresh-{simulator}-{runs}-seed-{config.seed}"
    fresh = Study(folder) if folder.exists() else design_unseen(config, study.library(), folder)
    if problem := fitted.limits.blind_spot(fresh.scenarios()):
        raise InputError(f"In the fresh runs, {problem.name}: {problem.message}.")
    if run(fresh, **running).pending:
        raise Ash3demuError("Stopped. Finished unit runs are kept; the same command goes on.")
    results = read_results(fresh, fitted.sites)
    test = training_set(fresh, results)
    predicted = np.array(fitted.per_km3(test.scenarios))
    return Validation(
        name=config.name,
        method=fitted.method,
        options={},
        simulator=results.made_by,
        sites=test.sites,
        folds=None,
        seed=config.seed,
        left_out=results.left_out,
        by_method={fitted.method: beside_truth(test, predicted, 0)},
        maps={fitted.method: compared_maps(fitted.model, test)},
        grid_error=_grid_error(fresh, test),
    )
