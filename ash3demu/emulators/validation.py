"""K-fold cross-validation of one or several methods, on the same folds."""

import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ash3demu.arrays import Bools, Ints
from ash3demu.emulators import learning
from ash3demu.emulators.base import Training, require_runs
from ash3demu.emulators.fitting import training_set
from ash3demu.emulators.folds import dealt, held_out_groups, run_copies
from ash3demu.emulators.methods import METHODS, check_options, default_method
from ash3demu.emulators.options import Options, make_options
from ash3demu.emulators.physics.model import LEAST_TRANSPORTS
from ash3demu.emulators.scores import Validation, beside_truth, compared_maps
from ash3demu.emulators.thresholds import Compared
from ash3demu.errors import InputError, one_of
from ash3demu.formats.guard import noting_inputs
from ash3demu.formats.table import read_table
from ash3demu.study.setup.config import SitesOrTable
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.harvest import Results, read_results

_COMPARED = ("physics", "advected", "raw")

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
    words = words or ([default_method(chosen)] if chosen.given else _COMPARED)
    methods = list(dict.fromkeys(one_of(word, METHODS, "method") for word in words))
    check_options(methods, chosen)
    results = read_results(study, sites)
    training = training_set(study, results)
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
            if method or (name == methods[-1] and not by_method):
                raise
            log.warning("Leaving out the %s method. %s", name, error)
            continue
        relevance = pd.concat(weights) if weights else relevance
        if learning_curve:
            log.info("Fitting %s to fewer runs.", name)
            from_some = partial(_from_some, name, training, chosen)
            copies = run_copies(training.scenarios)
            curves[name] = learning.learning_curve(from_some, fold, copies, seed or 0)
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
    )


def _held_out(
    method: str, training: Training, options: Options, fold: Ints, used: Bools | None = None
) -> tuple[pd.DataFrame, Compared | None, list[pd.DataFrame]]:
    """Each run's prediction, some maps, and any weights. Only `used` runs are fitted."""
    predicted, weights = np.empty((4, *training.per_km3.shape)), []
    maps: list[Compared] = []
    for number in range(fold.max() + 1):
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


def _from_some(
    method: str, training: Training, options: Options, fold: Ints, used: Bools
) -> pd.DataFrame:
    return _held_out(method, training, options, fold, used)[0]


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
