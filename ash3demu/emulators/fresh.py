"""Scores a stored emulator on scenarios that are simulated for the purpose."""

from pathlib import Path
from typing import Any

import numpy as np

from ash3demu.emulators.file import load_emulator
from ash3demu.emulators.fitting import training_set
from ash3demu.emulators.scores import Validation, beside_truth, compared_maps
from ash3demu.errors import Ash3demuError, InputError
from ash3demu.formats.guard import noting_inputs
from ash3demu.study.design import design_unseen
from ash3demu.study.execution.run import run
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.harvest import read_results
from ash3demu.study.store.portable import without_machine
from ash3demu.study.store.reading import producers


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
    if without_machine(fitted.config) != without_machine(study.config):
        raise InputError(f"{emulator} was fitted to a study with another config.")
    with study.reading() as db:
        makers = {identity.name for identity in producers(db)} - {"imported"}
    simulator = simulator or (makers.pop() if len(makers) == 1 else study.config.simulator)
    config = study.config.changed(runs=runs, seed=seed, simulator=simulator)
    folder = study.folder / f"fresh-{simulator}-{runs}-seed-{config.seed}"
    fresh = Study(folder) if folder.exists() else design_unseen(config, fitted.library, folder)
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
    )
