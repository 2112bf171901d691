"""Checks a custom template before any run. One that left out an input would mislabel its runs."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ash3demu.config.config import Config
from ash3demu.config.own import cells_of, grain_rows, stated_inputs
from ash3demu.config.own_files import Files, fingerprinted
from ash3demu.config.planning import cases_to_run, own_run
from ash3demu.config.tables import OUTPUT_COLUMNS
from ash3demu.core.case import Case
from ash3demu.core.eruption import Grain
from ash3demu.core.inputs import (
    DENSITIES,
    INPUTS,
    RECORDS,
    SOURCE,
    START,
    WEIGHT_INPUTS,
    WIND_CHANGES,
    WIND_INPUTS,
)
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError, suggest
from ash3demu.physics.timestep import MAX_SIMULATED_H
from ash3demu.simulators.ash3d.own_inputs import DATE_AT, filled, links, pulse_hours
from ash3demu.simulators.ash3d.write import control_variables, input_files, names_used
from ash3demu.simulators.registry import get_simulator

# The inputs that reach a template through `bins`, with their fields of a `Grain`.
_OF_GRAINS = {"particle_density_kgm3": "density_kgm3", "shape_factor": "shape"}


def check_template(config: Config, template: str, scenarios: Scenarios) -> None:
    """Refuse a template that cannot be filled in, or that leaves out what differs between runs."""
    if config.simulator == "builtin":
        get_simulator("builtin", template=template)
    used, case = names_used(template), cases_to_run(config, scenarios, 0, 0, [None]).cases[0]
    taken = {*control_variables(replace(case, extras={}), 1.0), *OUTPUT_COLUMNS}
    if config.map_grid.degrees and "degrees" not in used:
        raise InputError(
            "The template is for a flat grid, and this study is in degrees. Start again from the "
            "bundled template, which has lines for both."
        )
    _check_extras(config, used, taken)
    varied = {
        name
        for name, values in scenarios.numbers.items()
        if name in DENSITIES or name not in (*WEIGHT_INPUTS, *WIND_INPUTS, *WIND_CHANGES, START)
        if name != "height_factor"
        if name not in config.inputs or (values != config.inputs[name].low).any()
    }
    needed = {"bins", *varied} - _OF_GRAINS.keys()
    if scenarios.sources:
        needed.add(SOURCE)
    if config.follow_h or config.weather:
        needed.add("simulated_h")
    if (scenarios.source == "umbrella").any():
        needed.add("umbrella_lambda")
    if SOURCE in used:
        needed.discard("suzuki_a")
    if unused := sorted(needed - used):
        raise InputError(f"The template never uses {unused[0]}, which differs between runs.")
    input_files(case, template, MAX_SIMULATED_H)
    side_by_side = scenarios.has_own_classes and config.bins.run == "together"
    for name, field in _OF_GRAINS.items():
        differs = name in varied or scenarios.has_own_classes
        if differs and not _follows(template, case, field, side_by_side):
            raise InputError(
                f"The template never uses {name}, which differs between runs. Write "
                f"{{{{ bin.{field} }}}} in each bin's line."
            )


def _check_extras(config: Config, used: set[str], taken: set[str]) -> None:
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


def check_own_setup(config: Config, scenarios: Scenarios, known: Files) -> Files:
    """Refuse a user's own control file that would not run these scenarios. Returns its files.

    It is filled in and read for those scenarios that have the ends of each input.
    """
    own, template = config.own_setup, config.template
    assert own and template
    _check_extras(config, names_used(template), {DATE_AT, "follow_h", *RECORDS, *OUTPUT_COLUMNS})
    tables = scenarios.tables.options if scenarios.tables else ()
    if any(not np.array_equal(table.rows, config.grains or ()) for table in tables):
        raise InputError("The study's own control file says the grains, so leave out grain_file.")
    if (scenarios["shape_factor"] != config.inputs["shape_factor"].low).any():
        raise InputError("shape_factor has no effect with the study's own control file.")
    ends = {int(end(v)) for v in scenarios.numbers.values() for end in (np.argmin, np.argmax)}
    first = filled(template, own_run(config, scenarios, 0).inputs)
    for run in sorted(ends):
        inputs = own_run(config, scenarios, run).inputs
        control = filled(template, inputs)
        stated = {START: pulse_hours(control)[0], "follow_h": control.hours.values[0]}
        for name, value in (stated_inputs(control) | stated).items():
            near = 1 / 60 if name == START else 1e-6 * (1 + abs(value))
            if abs(inputs.get(name, value) - value) > (1e-6 * value if "volume" in name else near):
                raise InputError(
                    f"The template does not follow {name}: filled in for run {run}, it gives "
                    "another value. `init` shows how each input is used."
                )
        apart = config.bins.run == "separate"
        for what, is_same in {
            "grid": cells_of(control) == (own.placement, own.ends),
            "files": links(control) == links(first),
            "source": control.source == first.source,
            "grains, if they are run separately": not apart
            or np.allclose(grain_rows(control), config.grains or ()),
        }.items():
            if not is_same:
                raise InputError(f"The inputs must not change the template's {what}.")
    starts_h = scenarios.numbers.get(START, pulse_hours(first)[:1])
    return fingerprinted(first, Path(own.folder), starts_h, known)


def _follows(template: str, case: Case, field: str, side_by_side: bool) -> bool:
    """Whether the control file changes with this property of the last class of grains."""
    usual = Grain(1.0, 1000.0, 0.5)
    others = {Grain(0.0, 1000.0, 0.5): 0.5} if side_by_side else {}

    def files(last: Grain) -> dict[str, str]:
        eruption = case.eruption._replace(grains={**others, last: 1 - sum(others.values())})
        return input_files(
            replace(case, eruption=eruption, max_step_h=1.0, timed=None), template, 1.0
        )

    return files(usual) != files(usual._replace(**{field: getattr(usual, field) / 2}))
