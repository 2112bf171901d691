"""Scenarios that a user gives, as a table or as values by name."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ash3demu.arrays import Bools
from ash3demu.errors import InputError, suggest
from ash3demu.formats.header import column_key
from ash3demu.formats.table import Table, read_table
from ash3demu.physics import scenario
from ash3demu.physics.column import Source
from ash3demu.physics.eruption import volume_from
from ash3demu.physics.scenario import (
    AMOUNTS,
    GRAIN_FILE,
    INPUTS,
    RECORDS,
    SOURCE,
    WIND_FILE,
    Scenarios,
)
from ash3demu.study.config import Config
from ash3demu.study.drawing import fixed_inputs
from ash3demu.study.library import Library
from ash3demu.study.rules import Problem, input_problem, report_lumping

# Columns of our own output, which may come back in.
OUTPUT_COLUMNS = (
    *("run", "site", "status", "simulator", "fold", "extrapolated", "dominant_phi"),
    *("thickness_mm", "sd_mm", "lower_mm", "upper_mm", "load_kgm2", "lower_kgm2", "upper_kgm2"),
)
_REPLACES = {WIND_FILE: scenario.WIND_INPUTS, GRAIN_FILE: scenario.GRAIN_INPUTS}
_IDLE_SUZUKI = 4.0  # in the rows of other source types

Given = Mapping[str, Any] | pd.DataFrame | str | Path
Check = Callable[[Scenarios], Problem | None]


def _possible(config: Config) -> list[str]:
    return list(dict.fromkeys([*config.inputs, *INPUTS, *RECORDS]))


def read_scenario_table(path: Path, config: Config) -> Table:
    return read_table(path, [*_possible(config), *OUTPUT_COLUMNS])


def scenarios_in(
    table: Table, config: Config, library: Library, check: Check | None = None
) -> Scenarios:
    """The table's inputs, with the config's value for a fixed one that it leaves out."""
    _check_other_columns(table, config)

    def column(name: str, needed: Bools | None) -> NDArray[Any]:
        if name not in RECORDS:
            return table.numbers(name, needed)
        table.require(name, table.text(name) != "", "is empty")
        return table.text(name)

    given = [name for name in _possible(config) if name in table]
    found = _assemble(given, column, len(table), config, library, table.path)
    if problem := _problem(found, config, check):
        raise InputError(f"{table.where(problem.row, problem.name)}: {problem.message}.")
    return found


def given_scenarios(given: Given, config: Config, library: Library, check: Check) -> Scenarios:
    """The same from a table's path, or from values by input name, which are broadcast."""
    if isinstance(given, str | Path):
        return scenarios_in(read_scenario_table(Path(given), config), config, library, check)
    values, known = {}, _possible(config)
    for name in map(str, given):
        if name not in known:
            raise InputError(f"'{name}' is not an input. {suggest(name, known)}")
        values[name] = np.asarray(given[name], object if name in RECORDS else float).ravel()
    (rows,) = np.broadcast_shapes((1,), *(column.shape for column in values.values()))

    def column(name: str, _: object) -> NDArray[Any]:
        if name not in values:
            raise InputError(f"The input {name} is missing.")
        return np.resize(values[name], rows)

    found = _assemble(values, column, rows, config, library, Path("scenarios"))
    if problem := _problem(found, config, check):
        raise InputError(f"Scenario {problem.row}, {problem.name}: {problem.message}.")
    return found


def _assemble(
    given: Collection[str],
    column: Callable[[str, Bools | None], NDArray[Any]],
    rows: int,
    config: Config,
    library: Library,
    origin: Path,
) -> Scenarios:
    """`column` raises for an input that was not given."""
    fixed = {n: np.array([k.default]) for n, k in INPUTS.items() if k.default is not None}
    fixed |= fixed_inputs(config, library)

    def value(name: str, needed: Bools | None = None) -> NDArray[Any]:
        if name not in given and name in fixed:
            return fixed[name].repeat(rows)
        values = column(name, needed)
        return library.find(name, values, origin.parent, config) if name in _REPLACES else values

    found = {name: value(name) for name in _needed(given, config, origin) if name != "suzuki_a"}
    source = np.full(rows, config.source, object)
    if SOURCE in found:
        source = found[SOURCE] = np.array([str(word).lower() for word in found[SOURCE]], object)
        if (source == config.source).all():
            del found[SOURCE]
    if (suzuki := source == "suzuki").any():
        found["suzuki_a"] = np.where(suzuki, value("suzuki_a", suzuki), _IDLE_SUZUKI)
    elif "suzuki_a" in given and SOURCE not in given:
        raise InputError(f"{origin}: suzuki_a has no effect with the source {config.source}.")
    amount = next(name for name in AMOUNTS if name in found)
    with np.errstate(all="ignore"):  # impossible values are refused next
        found = {"volume_km3": volume_from(amount, found), **found}
    return {name: found[name] for name in ("volume_km3", *config.inputs, *found) if name in found}


def _needed(given: Collection[str], config: Config, origin: Path) -> list[str]:
    """What is given takes the place of the config's other way to say the same."""
    names = [n for n in config.inputs if n not in AMOUNTS or not set(AMOUNTS) & set(given)]
    for file, from_config in ((WIND_FILE, config.winds), (GRAIN_FILE, config.grains)):
        instead = [name for name in _REPLACES[file] if name in given]
        if file in given and instead:
            raise InputError(f"{origin}: give {file} or {instead[0]}, not both.")
        if file in given or (from_config and not instead):
            names = [*(name for name in names if name not in _REPLACES[file]), file]
        else:
            names += [name for name in _REPLACES[file] if not INPUTS[name].optional]
    return scenario.with_companions([*names, *given])


def _problem(scenarios: Scenarios, config: Config, check: Check | None) -> Problem | None:
    def first(name: str, broken: Bools, message: str) -> Problem | None:
        return Problem(name, int(broken.argmax()), message) if broken.any() else None

    kinds, volume = get_args(Source), scenarios["volume_km3"]
    source = np.asarray(scenarios.get(SOURCE, config.source))
    ground = np.asarray(scenarios.get("ground_km", 0.0))
    problem = (
        first(SOURCE, ~np.isin(source, kinds), f"it must be one of {', '.join(kinds)}")
        or first("ground_km", abs(ground - config.ground_km) > 1e-6, "it is not vent.ground_m")
        or input_problem(scenarios, config.grid.layer_km, config.bins.sizes)
    )
    for name in AMOUNTS[1:]:
        if name in scenarios and not problem:
            differs = ~np.isclose(volume_from(name, scenarios), volume, 1e-4, 0)
            problem = first(name, differs, "it contradicts the row's other amount. Give only one")
    if problem or not check:
        return problem
    if GRAIN_FILE in scenarios:  # it can be much wider than the bins without its user noticing
        report_lumping(scenarios, config.bins)
    return check(scenarios)


def _check_other_columns(table: Table, config: Config) -> None:
    """A column that was meant to change the result must not be passed over."""
    absent = [name for name in _possible(config) if name not in table]
    for key, heading in table.unused().items():
        if meant := _resembles(key, absent):
            raise InputError(
                f"{table.path}: the column '{heading}' is not an input. Did you mean '{meant}'? "
                "If not, remove the column or give both."
            )
    table.report_unused()


def _resembles(key: str, names: Iterable[str]) -> str | None:
    def likeness(name: str) -> float:
        part = len(key) >= 5 and key in column_key(name)
        return max(0.7 * part, SequenceMatcher(None, key, column_key(name)).ratio())

    best = max(names, key=likeness, default=None)
    return best if best and likeness(best) >= 0.7 else None
