"""Makes a study, or adds scenarios to one."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd

from ash3demu.arrays import Ints
from ash3demu.config.config import Config, check_run_count
from ash3demu.config.drawing import check_drawn_starts, latin_hypercube
from ash3demu.config.library import Library
from ash3demu.config.loading import ConfigSource, load_study_config
from ash3demu.config.planning import Known, make_plan
from ash3demu.config.rules import report_lumping, report_unerupted
from ash3demu.config.starts import check_weather
from ash3demu.config.tables import IDLE_SUZUKI, read_scenario_table, scenarios_in
from ash3demu.config.templates import check_own_setup, check_template
from ash3demu.config.thin_layers import thin_layer_warning
from ash3demu.core.inputs import SOURCE
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.errors import Ash3demuError, InputError
from ash3demu.formats.files import new_folder, writing_to
from ash3demu.formats.guard import check_new_folder
from ash3demu.formats.lent import is_lent, table_file
from ash3demu.formats.study_files import DESIGN, RECORD, RESULTS
from ash3demu.study.store import database, reading, writing
from ash3demu.study.store.database import Database
from ash3demu.study.store.folder import Study, as_study
from ash3demu.study.store.harvest import harvest
from ash3demu.study.store.portable import config_to_store
from ash3demu.weather.record import Record

CHOSEN = " choice"  # ends the origin of scenarios that are no fair sample
_CANDIDATES_EACH = 20
_UNSEEN_STREAM = 2**40  # a study's own designs count from 0

log = logging.getLogger(__name__)


class Chooser(NamedTuple):
    """A way to choose the most useful of many candidate scenarios."""

    name: str
    pick: Callable[[Scenarios, int], Ints]  # so many of these candidates


class _New(NamedTuple):
    scenarios: Scenarios
    library: Library
    origin: str
    seed: int | None


def design(
    config: ConfigSource,
    folder: str | Path,
    *,
    runs: int | None = None,
    seed: int | None = None,
    table: pd.DataFrame | str | Path | None = None,
) -> Study:
    """Make a study from a Latin hypercube over the config's ranges, or from a table."""
    check_new_folder(Path(folder))
    config = load_study_config(config)
    if table is None:
        runs = config.runs if runs is None else runs
    library = Library.of(config)
    config = library.covering(config)
    new = _new_scenarios(config, library, runs, seed, table, batch=0)
    return _make(config.changed(runs=len(new.scenarios), seed=seed), Path(folder), new)


def design_unseen(config: Config, library: Library, folder: Path) -> Study:
    """Scenarios to test on, which no study's design repeats, whatever its seed."""
    return _make(
        config, folder, _new_scenarios(config, library, config.runs, None, None, _UNSEEN_STREAM)
    )


def _make(config: Config, folder: Path, new: _New) -> Study:
    with new_study(config, folder, new.scenarios, new.library.weather) as db:
        _add(db, config, new, folder)
    return Study(folder, just_written=True)


def _add(db: Database, config: Config, new: _New, folder: Path, known: Known | None = None) -> None:
    scenarios, library, origin, seed = new
    report_lumping(scenarios, config.bins)
    report_unerupted(scenarios, config)
    if library.weather:
        check_weather(config, library.weather, scenarios)
        if warning := thin_layer_warning(config, scenarios):
            log.warning("%s", warning)
    if config.own_setup:
        writing.set_own_files(db, check_own_setup(config, scenarios, library.files), folder)
    elif config.template is not None:
        check_template(config, config.template, scenarios)
    writing.add_scenarios(db, scenarios, library, make_plan(config, scenarios, known), origin, seed)


def extend(
    study: Study | str | Path,
    *,
    runs: int | None = None,
    seed: int | None = None,
    table: pd.DataFrame | str | Path | None = None,
    chooser: Chooser | None = None,
    weather: Sequence[str | Path] = (),
) -> int:
    """Add a further Latin hypercube, a choice from a larger one, or a table's scenarios."""
    study = as_study(study)
    if study.imported:
        raise InputError(f"{study.folder} holds imported results. Import a longer table instead.")
    config = study.config
    with study.locked():
        study.prepare()
        study.find_weather(weather)
        had_results = (study.folder / RESULTS).exists()
        library = study.library()
        with study.reading() as db:
            batch = database.row_count(db, "designs")
            known = Known(library.attached(config, study.scenarios()), reading.read_cases(db))
        new = _new_scenarios(config, library, runs, seed, table, batch)
        added, scenarios = len(new.scenarios), _with_columns_of(known.scenarios, new.scenarios)
        check_run_count(len(known.scenarios) + added)
        if chooser and new.seed is not None:
            many = max(_CANDIDATES_EACH * added, 2000)
            offered = latin_hypercube(config, many, new.seed, batch, library)
            offered = _with_columns_of(known.scenarios, offered)
            scenarios = offered.take(chooser.pick(offered, added))
            new = new._replace(origin=f"{chooser.name}{CHOSEN}")
        with study.outdating(DESIGN, RESULTS) as db:
            _add(db, config, new._replace(scenarios=scenarios), study.folder, known)
        try:
            study.write_copies()
            if had_results:
                harvest(study)
        except Ash3demuError as error:
            raise Ash3demuError(
                f"{error} The scenarios were added, and `harvest` will write the tables."
            ) from error
    return added


def _with_columns_of(known: Scenarios, new: Scenarios) -> Scenarios:
    """New scenarios with the same inputs as a study's, whose rows may name their sources."""
    if SOURCE in known:
        idle = {"suzuki_a": np.full(len(new), IDLE_SUZUKI)} if "suzuki_a" in known else {}
        new = replace(new, numbers=idle | {**new.numbers}, sources=Choice.of(new.source))
    if other := set(known) ^ set(new):
        raise InputError(f"The new scenarios and the study's differ in having {min(other)}.")
    return replace(new, numbers={name: new[name] for name in known.numbers})


@contextmanager
def new_study(
    config: Config, folder: Path, inputs: Iterable[str], weather: Record | None = None
) -> Iterator[Database]:
    """A record to fill. The study appears whole once that succeeds, or not at all.

    Weather that was given as a Dataset has no file of the user's, so the study keeps a copy.
    """
    with new_folder(folder, first=RECORD) as draft:
        base = folder  # of the stored paths
        if weather and config.weather and all(map(is_lent, weather.paths)):
            copies = [draft / f"weather-{n}.nc" for n in range(len(weather.paths))]
            for path, copy in zip(weather.paths, copies, strict=True):
                with writing_to(folder / copy.name):
                    shutil.copyfile(path, copy)
            kept = {"files": [copy.name for copy in copies], "folder": str(draft)}
            config = config.changed(weather=config.weather.model_dump() | kept)
            weather, base = weather.moved_to(copies), draft
        database.create(draft / RECORD, inputs)
        with database.transaction(draft / RECORD, write=True) as db:
            database.set_meta(db, "config", config_to_store(config, base))
            if weather:
                writing.set_weather(db, weather, base)
            database.set_meta(db, "id", uuid4().hex)
            yield db
        Study(draft, just_written=True).write_copies()


def _new_scenarios(
    config: Config,
    library: Library,
    runs: int | None,
    seed: int | None,
    table: pd.DataFrame | str | Path | None,
    batch: int,
) -> _New:
    if table is not None:
        if runs is not None:
            raise InputError("Give a number of runs or a table of scenarios, not both.")
        with table_file(table, "scenarios") as file:
            scenarios = scenarios_in(read_scenario_table(file, config), config, library)
        check_run_count(len(scenarios))
        return _New(scenarios, library, f"table {file.name}", None)
    if runs is None:
        raise InputError("The number of runs is missing. Give it with -n, or a table with --from.")
    check_run_count(runs)
    seed = config.changed(seed=seed).seed
    scenarios = latin_hypercube(config, runs, seed, batch, library)
    if library.weather:
        check_drawn_starts(config, library.weather, scenarios)
    return _New(scenarios, library, "latin hypercube", seed)
