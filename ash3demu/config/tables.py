"""Scenarios that a user gives, as a table or as values by name."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ash3demu.arrays import Bools, Floats
from ash3demu.config.config import Config
from ash3demu.config.drawing import fixed_start, with_amounts
from ash3demu.config.library import Library, config_grains
from ash3demu.config.rules import Problem, report_lumping, scenario_problem
from ash3demu.config.starts import start_problem
from ash3demu.core.eruption import volume_from
from ash3demu.core.inputs import (
    AMOUNTS,
    GRAIN_FILE,
    GRAIN_INPUTS,
    INPUTS,
    OF_PULSES,
    PULSE_FACTORS,
    RECORDS,
    SOURCE,
    START,
    WIND_FILE,
    WIND_INPUTS,
    aggregates_need_density,
    with_companions,
)
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.errors import InputError, suggest
from ash3demu.formats.header import column_key
from ash3demu.formats.table import Table, read_table
from ash3demu.formats.times import hours_since_1970
from ash3demu.physics.sources import SOURCE_SHAPES

# Columns of our own output, which may come back in.
OUTPUT_COLUMNS = (
    *("run", "site", "status", "simulator", "fold", "extrapolated", "dominant_phi"),
    *("thickness_mm", "sd_mm", "lower_mm", "upper_mm", "load_kgm2", "lower_kgm2", "upper_kgm2"),
    *("arrival_h", "end_h", "aloft_fraction"),
)
_REPLACES = {WIND_FILE: WIND_INPUTS, GRAIN_FILE: GRAIN_INPUTS}
IDLE_SUZUKI = 4.0  # in the rows of other source types

Given = Mapping[str, Any] | pd.DataFrame | str | Path
Check = Callable[[Scenarios], Problem | None]


def _possible(config: Config) -> list[str]:
    return list(dict.fromkeys([*config.inputs, *INPUTS, *RECORDS, START]))


def read_scenario_table(path: Path, config: Config) -> Table:
    """A table with a row per scenario, whose columns are inputs or our own outputs."""
    return read_table(path, [*_possible(config), *OUTPUT_COLUMNS])


def scenarios_in(
    table: Table, config: Config, library: Library, check: Check | None = None
) -> Scenarios:
    """The table's inputs, with the config's value for a fixed one that it leaves out."""
    _check_other_columns(table, config)

    def column(name: str, needed: Bools | None) -> NDArray[Any]:
        if name == START:
            hours = hours_since_1970(table.text(name).tolist(), f"{table.path}, column {name}")
            table.require(name, ~np.isnan(hours), "is not a date such as 2004-03-22T12:00")
            return hours
        if name not in RECORDS:
            return table.numbers(name, needed)
        table.require(name, table.text(name) != "", "is empty")
        return table.text(name)

    given = [name for name in _possible(config) if name in table]
    found = _assemble(given, column, len(table), config, library, table.path)
    if problem := _problem(found, config, library, check):
        raise InputError(f"{table.where(problem.row, problem.name)}: {problem.message}.")
    return found


def given_scenarios(given: Given, config: Config, library: Library, check: Check) -> Scenarios:
    """Checked scenarios from a table's path, or from values by input name, which are broadcast."""
    if isinstance(given, str | Path):
        return scenarios_in(read_scenario_table(Path(given), config), config, library, check)
    values, known = {}, _possible(config)
    for name in map(str, given):
        if name not in known:
            raise InputError(f"'{name}' is not an input. {suggest(name, known)}")
        if name == START:
            values[name] = hours_since_1970(list(map(str, np.ravel(given[name]))), name)
        else:
            values[name] = np.asarray(given[name], object if name in RECORDS else float).ravel()
    (rows,) = np.broadcast_shapes((1,), *(column.shape for column in values.values()))

    def column(name: str, _: object) -> NDArray[Any]:
        if name not in values:
            raise InputError(f"The input {name} is missing.")
        return np.resize(values[name], rows)

    found = _assemble(values, column, rows, config, library, Path("scenarios"))
    if problem := _problem(found, config, library, check):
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
    """The scenarios, from a `column` function that raises for an input that was not given."""
    needed = _needed(given, config, origin)
    fixed = {name: known.default for name, known in INPUTS.items() if known.default is not None}
    fixed |= {name: span.low for name, span in config.inputs.items() if span.fixed}
    if (start := fixed_start(config)) is not None:
        fixed[START] = start[0]

    def number(name: str, in_rows: Bools | None = None) -> Floats:
        if name not in given and name in fixed:
            return np.full(rows, fixed[name])
        return column(name, in_rows)

    def records(name: str, configs: list[Any]) -> Choice[Any] | None:
        if name not in needed:
            return None
        if name not in given and len(configs) == 1:
            return Choice(configs, np.zeros(rows, int))
        return library.find(name, column(name, None), origin.parent, config)

    numbers = {name: number(name) for name in needed if name not in (*RECORDS, "suzuki_a")}
    tables = records(GRAIN_FILE, [config_grains(config)] if config.grains else [])
    own_densities = tables and all(table.has_densities for table in tables.options)
    if not own_densities or aggregates_need_density(numbers):
        numbers["particle_density_kgm3"] = number("particle_density_kgm3")
    source = np.full(rows, config.source, object)
    if SOURCE in given:
        source = np.array([str(word).lower() for word in column(SOURCE, None)], object)
    if (suzuki := source == "suzuki").any():
        numbers["suzuki_a"] = np.where(suzuki, number("suzuki_a", suzuki), IDLE_SUZUKI)
    elif "suzuki_a" in given and SOURCE not in given:
        raise InputError(f"{origin}: suzuki_a has no effect with the source {config.source}.")
    with np.errstate(all="ignore"):  # impossible values are refused next
        numbers = with_amounts(config, numbers)
    in_order = (name for name in ("volume_km3", *config.inputs, *numbers) if name in numbers)
    found = Scenarios(
        numbers={name: numbers[name] for name in in_order},
        usual_source=config.source,
        sources=None if (source == config.source).all() else Choice.of(source),
        profiles=records(WIND_FILE, library.drawn),
        tables=tables,
    )
    return library.attached(config, found)


def _needed(given: Collection[str], config: Config, origin: Path) -> list[str]:
    """What is given takes the place of the config's other way to say the same."""
    names = [n for n in config.inputs if n not in AMOUNTS or not set(AMOUNTS) & set(given)]
    replaced = {WIND_FILE: config.winds, GRAIN_FILE: config.grains}
    idle = {} if config.pulses else dict.fromkeys(PULSE_FACTORS, "without `pulses`")
    if config.own_setup:
        unfollowed = INPUTS.keys() - {*config.inputs, *OF_PULSES}
        unfollowed |= {WIND_FILE, SOURCE} if config.start else {WIND_FILE, SOURCE, START}
        idle |= dict.fromkeys(unfollowed, "with the study's own control file")
        names += [START] if config.start else []
        del replaced[WIND_FILE]
    elif config.weather:
        idle |= dict.fromkeys([WIND_FILE, *WIND_INPUTS], "with `weather`")
        names.append(START)
        del replaced[WIND_FILE]
    else:
        idle[START] = "without `weather`"
    if config.pulses:
        idle |= dict.fromkeys(AMOUNTS[1:], "with `pulses`. Give volume_factor")
    if name := next((name for name in given if name in idle), None):
        raise InputError(f"{origin}: {name} has no effect {idle[name]}.")
    for file, from_config in replaced.items():
        instead = [name for name in _REPLACES[file] if name in given]
        if file in given and instead:
            raise InputError(f"{origin}: give {file} or {instead[0]}, not both.")
        if file in given or (from_config and not instead):
            names = [*(name for name in names if name not in _REPLACES[file]), file]
        else:
            names += [name for name in _REPLACES[file] if not INPUTS[name].optional]
    return with_companions([*names, *given])


def _problem(
    scenarios: Scenarios, config: Config, library: Library, check: Check | None
) -> Problem | None:
    def first(name: str, broken: Bools, message: str) -> Problem | None:
        return Problem(name, int(broken.argmax()), message) if broken.any() else None

    kinds = [config.source] if config.own_setup else list(SOURCE_SHAPES)
    source, volume = scenarios.source, scenarios["volume_km3"]
    ground = np.asarray(scenarios.numbers.get("ground_km", 0.0))
    problem = (
        first(SOURCE, ~np.isin(source, kinds), f"it must be one of {', '.join(kinds)}")
        or first("ground_km", abs(ground - config.ground_km) > 1e-6, "it is not vent.ground_m")
        or first(
            SOURCE,
            (source == "umbrella") & (not config.map_grid.degrees and not config.own_setup),
            "an umbrella needs a grid in degrees. Give grid.cell_deg in the config",
        )
        or scenario_problem(scenarios, config)
    )
    totals = config.pulses.table.totals(scenarios.numbers) if config.pulses else {}
    for name, values in totals.items():
        differs = ~np.isclose(scenarios[name], values, 1e-4, 0)
        problem = problem or first(name, differs, "it follows from `pulses`, so leave it out")
    if library.weather and not problem:
        problem = start_problem(config, library.weather, scenarios)
    for name in AMOUNTS[1:]:
        if name in scenarios and not problem:
            differs = ~np.isclose(volume_from(name, scenarios.numbers), volume, 1e-4, 0)
            problem = first(name, differs, "it contradicts the row's other amount. Give only one")
    if problem or not check:
        return problem
    if scenarios.tables:  # it can be much wider than the bins without its user noticing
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
