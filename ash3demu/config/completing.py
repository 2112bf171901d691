"""Which inputs a config needs, given its other keys, and their defaults."""

from typing import TYPE_CHECKING, Any

from ash3demu.config.sections import Range
from ash3demu.core.inputs import (
    AMOUNTS,
    GRAIN_INPUTS,
    INPUTS,
    OF_OWN_SETUP,
    OF_PULSES,
    PULSE_FACTORS,
    WIND_INPUTS,
    aggregates_need_density,
    with_companions,
)

if TYPE_CHECKING:
    from ash3demu.config.config import Config

WITH_OWN_SETUP = "`own_setup`. Give it a new name, and use that in the template"
NEEDED_ON_GRID = "A study or `--using simulator` needs it, though particles do not."
_AUTOMATIC_CELLS = {"cell_km": 0.5, "growth": 0.05}


def with_solver_defaults(tree: dict[str, Any]) -> dict[str, Any]:
    """A config that names no simulator is for particles if no grid simulator could run it."""
    grid, inputs = tree.get("grid") or {}, tree.get("inputs")
    if not (isinstance(grid, dict) and isinstance(inputs, dict)) or tree.get("template"):
        return tree
    has_cells = grid.get("cell_km") is not None or grid.get("cell_deg") is not None
    spreads = str(inputs.get("spreading", 0)) not in ("0", "0.0")
    usual = "ash3d" if has_cells and "diffusivity_m2s" in inputs and not spreads else "particles"
    if str(tree.get("simulator", usual)).lower() != "particles":
        return tree
    return {
        **tree,
        "simulator": "particles",
        "grid": grid if has_cells else _AUTOMATIC_CELLS | grid,
    }


def fill_in_inputs(config: "Config") -> None:
    """Add the defaults to its inputs. One that is missing or idle raises ValueError."""
    inputs = config.inputs
    if len(amounts := [name for name in AMOUNTS if name in inputs]) > 1:
        raise ValueError(f"inputs: give {amounts[0]} or {amounts[1]}, not both")
    ground = Range.model_validate(config.ground_km)
    if inputs.get("ground_km", ground) != ground:
        raise ValueError("inputs.ground_km follows from vent.ground_m, so leave it out")
    if ground.low:
        inputs["ground_km"] = ground
    replaced = {}
    if config.source != "suzuki":
        replaced["suzuki_a"] = f"`source: {config.source}`"
    if config.winds or config.weather:
        replaced |= dict.fromkeys(WIND_INPUTS, "`winds`" if config.winds else "`weather`")
    if config.pulses:
        replaced |= dict.fromkeys(OF_PULSES, "`pulses`")
    else:
        replaced |= dict.fromkeys(PULSE_FACTORS, "a single pulse. Give `pulses`")
    if config.grains:
        replaced |= dict.fromkeys(GRAIN_INPUTS, "`grains`")
    if config.own_setup:
        replaced |= dict.fromkeys(INPUTS.keys() - {*OF_OWN_SETUP, "shape_factor"}, WITH_OWN_SETUP)
    if "spreading" in inputs and inputs["spreading"].high and not config.by_particles:
        replaced["spreading"] = (
            "a grid simulator. Only particles have it, so give 0 or leave it out"
        )
    if idle := [name for name in inputs if name in replaced]:
        raise ValueError(f"inputs.{idle[0]} has no effect with {replaced[idle[0]]}")
    usual = [name for name, known in INPUTS.items() if not known.optional]
    if config.by_particles:
        usual.remove("diffusivity_m2s")
    own_densities = config.grains and all(len(row) > 2 and row[2] for row in config.grains)
    if own_densities and not aggregates_need_density(inputs):
        usual.remove("particle_density_kgm3")
    for name in with_companions([*usual, "suzuki_a", *PULSE_FACTORS, *inputs]):
        if name in inputs or name in replaced or (name == "volume_km3" and amounts):
            continue
        if INPUTS[name].default is None:
            hint = f" Is '{config.extras[0]}' misspelt?" if config.extras else ""
            if name == "particle_density_kgm3" and own_densities:
                hint = " The aggregates need it, or else aggregate_density_kgm3."
            if name == "diffusivity_m2s":
                hint += f" {NEEDED_ON_GRID}"
            raise ValueError(f"inputs.{name} is missing.{hint}")
        inputs[name] = Range.model_validate(INPUTS[name].default)
