"""Makes a study from results that were computed elsewhere."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from ash3demu.arrays import Ints
from ash3demu.config.config import Config
from ash3demu.config.library import Library
from ash3demu.config.loading import load_study_config
from ash3demu.config.planning import one_case_each
from ash3demu.config.tables import read_scenario_table, scenarios_in
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError, suggest
from ash3demu.formats.guard import check_new_folder
from ash3demu.formats.table import Table, as_text
from ash3demu.simulators.base import Identity
from ash3demu.study.design import new_study
from ash3demu.study.store import writing
from ash3demu.study.store.database import STATUSES, set_meta
from ash3demu.study.store.folder import Study
from ash3demu.study.store.harvest import harvest

log = logging.getLogger(__name__)


def import_results(config: Config | str | Path, table: str | Path, folder: str | Path) -> Study:
    """Make a study from a table of results, with a row per run and site.

    Runs are numbered again, in order of appearance.
    """
    check_new_folder(Path(folder))
    config = load_study_config(config)
    rows = read_scenario_table(Path(table), config)
    if "arrival_h" in rows and (rows.text("arrival_h") != "").any():
        log.warning("%s: arrival_h and end_h are not imported. Only thickness is.", rows.path)
    library = Library.of(config)
    inputs = scenarios_in(rows, config, library)
    site, status = _sites(rows, config), _statuses(rows)
    thickness = rows.numbers("thickness_mm", needed=status == 0)
    rows.require("thickness_mm", ~(thickness < 0), "is negative")

    run = _runs(rows, inputs, site)
    first = np.unique(run, return_index=True)[1]
    seen = np.zeros((len(first), len(config.sites)), int)
    np.add.at(seen, (run, site), 1)
    if (seen != 1).any():
        bad, column = np.argwhere(seen != 1)[0]
        raise InputError(
            f"{rows.path}: the run in row {rows.lines[first[bad]]} has {seen[bad, column]} rows "
            f"for the site '{list(config.sites)[column]}'. It needs one for each of the config's."
        )
    per_km3 = np.empty(seen.shape)
    per_km3[run, site] = thickness / inputs["volume_km3"]
    worst = np.zeros(len(first), int)
    np.maximum.at(worst, run, status)
    outcomes = (
        writing.Outcome(unit, STATUSES[code], None, f"{STATUSES[code]} when imported")
        if code
        else writing.Outcome(unit, "done", None, at_sites_mm=per_km3[unit])
        for unit, code in enumerate(worst)
    )
    with new_study(config.changed(runs=len(first)), Path(folder), inputs) as db:
        origin = f"table {rows.path.name}"
        set_meta(db, "imported", rows.path.name)
        writing.add_scenarios(
            db, inputs.take(first), library, one_case_each(len(first)), origin, None
        )
        writing.record(db, writing.start_batch(db, Identity("imported", origin), 1), outcomes)
    harvest(folder)
    return Study(folder)


def _sites(rows: Table, config: Config) -> Ints:
    if "site" not in rows and len(config.sites) == 1:
        return np.zeros(len(rows), int)
    exact = {form: i for i, name in enumerate(config.sites) for form in (as_text(name), name)}
    folded = {form.casefold(): i for form, i in exact.items()}
    known = exact if len(set(folded.values())) < len(config.sites) else {**folded, **exact}
    index = np.array([known.get(n, known.get(n.casefold(), -1)) for n in rows.text("site")])
    if (index < 0).any():
        row = int(index.argmin())
        name = rows.text("site")[row]
        raise InputError(
            f"{rows.where(row, 'site')}: the config has no site '{name}'. "
            + suggest(name, config.sites)
        )
    return index


def _statuses(rows: Table) -> Ints:
    if "status" not in rows:
        return np.zeros(len(rows), int)
    words = np.strings.lower(rows.text("status")).tolist()
    for row, word in enumerate(words):
        if word not in STATUSES:
            raise InputError(
                f"{rows.where(row, 'status')}: '{word}' is not a status. " + suggest(word, STATUSES)
            )
    return np.array([STATUSES.index(word) for word in words])


def _runs(rows: Table, inputs: Scenarios, site: Ints) -> Ints:
    """Rows of one run share its `run` label or, with no such column, its inputs."""
    frame = pd.DataFrame(inputs.table())
    same_inputs = frame.groupby(list(inputs), sort=False).ngroup()
    if "run" not in rows:
        repeat = same_inputs.groupby([same_inputs, site]).cumcount()
        return frame.groupby([same_inputs, repeat], sort=False).ngroup().to_numpy()
    run = pd.factorize(rows.text("run").astype(object))[0]
    differs = (same_inputs != same_inputs.groupby(run).transform("first")).to_numpy()
    if differs.any():
        where = rows.where(int(differs.argmax()), "run")
        raise InputError(f"{where}: an earlier row gives this run other inputs.")
    return run
