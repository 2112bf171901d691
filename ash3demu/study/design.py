"""Makes a study, or adds scenarios to one."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from ash3demu.arrays import Ints
from ash3demu.errors import Ash3demuError, InputError, suggest
from ash3demu.formats.files import new_folder
from ash3demu.formats.guard import check_new_folder
from ash3demu.formats.study_files import DESIGN, RECORD, RESULTS
from ash3demu.physics.scenario import (
    INPUTS,
    SOURCE,
    WEIGHT_INPUTS,
    WIND_INPUTS,
    Scenarios,
    count,
    numbers,
    take,
)
from ash3demu.physics.unit import MAX_SIMULATED_H
from ash3demu.simulators import get_simulator
from ash3demu.simulators.ash3d.write import control_variables, input_files, names_used
from ash3demu.study import store
from ash3demu.study.config import Config, check_run_count
from ash3demu.study.drawing import latin_hypercube
from ash3demu.study.harvest import harvest
from ash3demu.study.library import Library
from ash3demu.study.loading import load_config
from ash3demu.study.plan import plan_units, unit_run
from ash3demu.study.portable import config_to_store
from ash3demu.study.rules import report_lumping
from ash3demu.study.scenarios import (
    OUTPUT_COLUMNS,
    read_scenario_table,
    scenarios_in,
)
from ash3demu.study.study import Study, as_study

_CANDIDATES_EACH = 20
_UNSEEN_STREAM = 2**40  # a study's own designs count from 0


class Chooser(NamedTuple):
    name: str
    pick: Callable[[Scenarios, int], Ints]  # so many of these candidates


class _New(NamedTuple):
    scenarios: Scenarios
    library: Library
    origin: str
    seed: int | None


def design(
    config: Config | str | Path,
    folder: str | Path,
    *,
    runs: int | None = None,
    seed: int | None = None,
    table: str | Path | None = None,
) -> Study:
    """Make a study from a Latin hypercube over the config's ranges, or from a table."""
    check_new_folder(Path(folder))
    config = load_config(config)
    if table is None:
        runs = config.runs if runs is None else runs
    new = _new_scenarios(config, Library.of(config), runs, seed, table, batch=0)
    return _make(config.changed(runs=count(new.scenarios), seed=seed), Path(folder), new)


def design_unseen(config: Config, library: Library, folder: Path) -> Study:
    """Scenarios to test on, which no study's design repeats, whatever its seed."""
    return _make(
        config, folder, _new_scenarios(config, library, config.runs, None, None, _UNSEEN_STREAM)
    )


def _make(config: Config, folder: Path, new: _New) -> Study:
    with new_study(config, folder, new.scenarios) as db:
        _add(db, config, new)
    return Study(folder)


def _add(db: sqlite3.Connection, config: Config, new: _New) -> None:
    scenarios, library, origin, seed = new
    report_lumping(scenarios, config.bins)
    if config.template is not None:
        _check_template(config, config.template, scenarios)
    store.add_scenarios(db, scenarios, library, plan_units(config, scenarios), origin, seed)


def extend(
    study: Study | str | Path,
    *,
    runs: int | None = None,
    seed: int | None = None,
    table: str | Path | None = None,
    chooser: Chooser | None = None,
) -> int:
    """Add a further Latin hypercube, a choice from a larger one, or a table's scenarios."""
    study = as_study(study)
    if study.imported:
        raise InputError(f"{study.folder} holds imported results. Import a longer table instead.")
    config = study.config
    with study.locked():
        study.prepare()
        had_results = (study.folder / RESULTS).exists()
        with study.reading() as db:
            batch, before = store.row_count(db, "designs"), store.row_count(db, "scenarios")
            names, library = store.input_names(db), store.read_library(db)
        new = _new_scenarios(config, library, runs, seed, table, batch)
        added = count(new.scenarios)
        check_run_count(before + added)
        if SOURCE in names:
            new.scenarios.setdefault(SOURCE, np.full(added, config.source, object))
        if other := set(names) ^ new.scenarios.keys():
            raise InputError(f"The new scenarios and the study's differ in having {min(other)}.")
        if chooser and new.seed is not None:
            many = max(_CANDIDATES_EACH * added, 2000)
            offered = latin_hypercube(config, many, new.seed, batch, library)
            chosen = new.scenarios | take(offered, chooser.pick(offered, added))
            new = new._replace(scenarios=chosen, origin=f"{chooser.name} choice")
        with study.outdating(DESIGN, RESULTS) as db:
            _add(db, config, new)
        try:
            study.write_copies()
            if had_results:
                harvest(study)
        except Ash3demuError as error:
            raise Ash3demuError(
                f"{error} The scenarios were added, and `harvest` will write the tables."
            ) from error
    return added


@contextmanager
def new_study(config: Config, folder: Path, inputs: Iterable[str]) -> Iterator[sqlite3.Connection]:
    """A record to fill. The study appears whole once that succeeds, or not at all."""
    with new_folder(folder, first=RECORD) as draft:
        store.create(draft / RECORD, inputs)
        with store.transaction(draft / RECORD, write=True) as db:
            store.set_meta(db, "config", config_to_store(config, folder))
            store.set_meta(db, "id", uuid4().hex)
            yield db
        Study(draft).write_copies()


def _new_scenarios(
    config: Config,
    library: Library,
    runs: int | None,
    seed: int | None,
    table: str | Path | None,
    batch: int,
) -> _New:
    if table is not None:
        if runs is not None:
            raise InputError("Give a number of runs or a table of scenarios, not both.")
        scenarios = scenarios_in(read_scenario_table(Path(table), config), config, library)
        check_run_count(count(scenarios))
        return _New(scenarios, library, f"table {Path(table).name}", None)
    if runs is None:
        raise InputError("The number of runs is missing. Give it with -n, or a table with --from.")
    check_run_count(runs)
    seed = config.changed(seed=seed).seed
    scenarios = latin_hypercube(config, runs, seed, batch, library)
    return _New(scenarios, library, "latin hypercube", seed)


def _check_template(config: Config, template: str, scenarios: Scenarios) -> None:
    """A template that passes over an input would give runs that do not match their rows."""
    if config.simulator == "builtin":
        get_simulator("builtin", template=template)
    used = names_used(template)
    unit = unit_run(config, scenarios, 0, None)
    own = {k: v for k, v in unit.inputs.items() if k in INPUTS}
    taken = {*control_variables(replace(unit, inputs=own), 1.0), *OUTPUT_COLUMNS}
    for name in config.extras:
        if name not in used:
            raise InputError(
                f"inputs: '{name}' is neither a known key nor used by the template. "
                + suggest(name, INPUTS)
            )
        if name in taken or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise InputError(
                f"inputs: '{name}' cannot name an extra input. Use a new name in lower case."
            )
    needed = {"bins", *scenarios.keys() & {SOURCE}} | {
        name
        for name, values in numbers(scenarios).items()
        if name not in (*WEIGHT_INPUTS, *WIND_INPUTS)
        if name not in config.inputs or (values != config.inputs[name].low).any()
    }
    if "source" in used:
        needed.discard("suzuki_a")
    if unused := sorted(needed - used):
        raise InputError(f"The template never uses {unused[0]}, which differs between runs.")
    input_files(unit, template, MAX_SIMULATED_H)
