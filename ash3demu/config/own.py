"""The parts of a config that follow from the user's own control file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ash3demu.config.config import FROM_TEMPLATE, MAX_CELLS, validate
from ash3demu.config.sections import Dates, OwnSetup, Range, Section
from ash3demu.core.gridded import label_hours
from ash3demu.core.inputs import ALL_AMOUNTS, AMOUNTS, PULSE_FACTORS, START
from ash3demu.errors import InputError
from ash3demu.formats.ash3d_control import Control
from ash3demu.physics.placement import DEGREES, FLAT, Placement
from ash3demu.physics.sphere import KM_PER_DEGREE
from ash3demu.simulators.ash3d.own_inputs import DATE_AT, THRESHOLDS, filled, pulse_hours
from ash3demu.simulators.ash3d.parameters import parameters_set
from ash3demu.simulators.ash3d.write import names_used

_NEGLIGIBLE = 1e3  # times Ash3d's own thresholds: 1 kg aloft, and 0.1 g in a km³
# What Ash3d takes grains to be where their line gives only a fall speed.
_UNSTATED_GRAIN = (0.1, 0.0, 2000.0, 0.44)


class _Given(Section):
    inputs: dict[str, Range] = {}  # noqa: RUF012
    start: Dates | None = None
    follow_h: float | None = None


def complete_from_template(tree: dict[str, Any], origin: str) -> None:
    """Add the grid, the vent, the pulses and the grains of a config's own set-up."""
    if key := next((key for key in FROM_TEMPLATE if key in tree), None):
        raise InputError(f"{origin}: with `own_setup`, the template says `{key}`, so leave it out.")
    if not isinstance(template := tree.get("template"), str):
        raise InputError(f"{origin}: `own_setup` needs a `template`. `init` writes both.")
    own = validate(OwnSetup, tree["own_setup"], f"{origin}: own_setup")
    inputs = _trial_inputs(tree, template, origin)
    control = filled(template, inputs)
    placement, ends = cells_of(control)
    linear = _scales_with_amount(template, inputs, control)
    own = own.model_copy(update={"placement": placement, "ends": ends, "linear": linear})
    tree["own_setup"] = own.model_dump()
    (dx, dy), in_degrees = placement.cell, placement.projection == DEGREES
    cell_km = min(dy, 2.5) * KM_PER_DEGREE if in_degrees else math.sqrt(dx * dy)
    tree["grid"] = {"cell_km": cell_km, "layer_km": min(max(control.first_layer_km, 0.01), 10)}
    tree["vent"] = _vent(tree.get("vent", {}), control, own, origin)
    if not tree.get("sites") and not own.grid(cell_km).holds(0, 0):  # in an outermost cell
        x, y = placement.to_km(np.array([placement.centre]))[0].tolist()
        tree["sites"] = {"vent": {"x_km": x, "y_km": y}}
    tree["source"], tree["grains"] = control.source.removesuffix("_air"), grain_rows(control)
    if isinstance(bins := tree.setdefault("bins", {}), dict):
        _check_bins(bins, control, linear, origin)
    stated = stated_inputs(control)
    if len(control.pulses) > 1:
        tree["pulses"] = _pulses(control)
        del stated["volume_km3"], stated["height_km"], stated["duration_h"]
    elif any(name in tree["inputs"] for name in AMOUNTS):
        del stated["volume_km3"]
    tree["inputs"] |= {name: value for name, value in stated.items() if name not in tree["inputs"]}


def _trial_inputs(tree: dict[str, Any], template: str, origin: str) -> dict[str, float]:
    """The low end of each input, with the pulses as they are written."""
    if not isinstance(given := tree.setdefault("inputs", {}), dict):
        raise InputError(f"{origin}: `inputs` must name each input.")
    numbers = {name: span for name, span in given.items() if name != START}
    parts = {"inputs": numbers, START: given.get(START), "follow_h": tree.get("follow_h")}
    checked, used = validate(_Given, parts, origin), names_used(template)
    inputs = {name: span.low for name, span in checked.inputs.items()}
    inputs |= dict.fromkeys(PULSE_FACTORS, 1.0)
    if any(name in inputs for name in AMOUNTS):
        inputs.setdefault("volume_km3", 1.0)
    if checked.start:
        inputs[START] = float(label_hours(checked.start)[0])
    if checked.follow_h:
        inputs["follow_h"] = checked.follow_h
    if missing := sorted(used - {*inputs, DATE_AT}):
        raise InputError(f"{origin}: {missing[0]} is missing, and the template uses it.")
    return inputs


def stated_inputs(control: Control) -> dict[str, float]:
    """The inputs of the scenario that a control file runs, apart from its start."""
    start_h, duration_h, height_km, _ = map(np.array, _pulses(control).values())
    stated = {
        "volume_km3": control.volume_km3,
        "height_km": float(height_km.max()),
        "duration_h": float((start_h + duration_h).max()),
        "diffusivity_m2s": control.diffusion.values[0],
        "magma_density_kgm3": control.parameter("MagmaDensity", 2500.0),
        "deposit_density_kgm3": control.parameter("DepositDensity", 1000.0),
    }
    if control.source == "suzuki":
        stated["suzuki_a"] = control.diffusion.values[1]
    return stated


def _pulses(control: Control) -> dict[str, list[float]]:
    """Those that erupt anything, timed from the first of all."""
    hours = pulse_hours(control)
    rows = np.column_stack([(hours - hours[0]).round(7), [p.values[4:7] for p in control.pulses]])
    columns = rows[rows[:, 3] > 0].T.tolist()
    return dict(zip(("start_h", "duration_h", "height_km", "volume_km3"), columns, strict=True))


def cells_of(control: Control) -> tuple[Placement, tuple[int, int, int, int]]:
    """Where its cells are, and the outermost from the vent's: west, east, south and north.

    The arithmetic is Ash3d's, step by step, since its rounding can add a cell or move the vent.
    """
    from ash3demu.formats.ash3d_output import projection_of

    corner, size, vent, cell = (
        np.array(line.values[:2])
        for line in (control.corner, control.size, control.vent, control.cell)
    )
    turn, projection = np.zeros(2), DEGREES
    if control.projection.values[0]:
        written = corner[0]
        corner[0], vent[0] = corner[0] % 360, vent[0] % 360
        if size[0] >= 360:  # round the Earth, which Ash3d starts at Greenwich
            written, corner[0], size[0] = 0.0, 0.0, 360.0
        vent[0] += 360 * (vent[0] < corner[0])
        turn[0] = round(written - corner[0])  # longitudes stay as the user counts them
    else:
        proj = projection_of(control.lines[control.projection.row], "The control file")
        projection = proj.srs if proj else FLAT
    with np.errstate(all="ignore"):
        counts, before = np.ceil((corner + size - corner) / cell), np.floor((vent - corner) / cell)
    if not ((before >= 0) & (before < counts) & (counts >= 2) & (counts <= MAX_CELLS)).all():
        raise InputError(
            f"The control file, line {control.vent.row + 1}, in block 1: the vent must be on the "
            f"grid, which must have from 2 to {MAX_CELLS:,} cells along each side."
        )
    centre, middle = corner + turn + (before + 0.5) * cell, corner + turn + counts * cell / 2
    x, y, centre_x, centre_y, dx, dy = np.r_[vent + turn, centre, cell].round(12).tolist()
    (west, south), (east, north) = (-before).astype(int).tolist(), (counts - before - 1).tolist()
    placement = Placement(projection, (x, y), (centre_x, centre_y), (dx, dy), float(middle[0]))
    return placement, (west, int(east), south, int(north))


def _vent(given: Any, control: Control, own: OwnSetup, origin: str) -> dict[str, Any]:
    if not isinstance(given, dict) or set(given) - set(own.vent_keys):
        keys = ", ".join(own.vent_keys)
        raise InputError(f"{origin}: the template places the vent, so `vent` can only have {keys}.")
    vent = {**given, "ground_m": round(1000 * [*control.vent.values[2:3], 0.0][0], 6)}
    if (placement := own.placement) and not placement.is_flat:
        lon, lat = placement.to_degrees(np.array([placement.vent]))[0].tolist()
        vent |= {"lon": round((lon + 180) % 360 - 180, 10), "lat": round(lat, 10)}
    return vent


def grain_rows(control: Control) -> list[tuple[float, float, float, float]]:
    """The lines of block 7 as the rows of a grain table. They are only run apart if exact."""
    lines = [
        [*line.values[:4], 0.44] if len(line.values) > 2 else _UNSTATED_GRAIN
        for line in control.grains
        if line.values[0] > 0 or len(line.values) == 2
    ]
    lines = lines or [_UNSTATED_GRAIN]
    shares = np.array([line[1] for line in lines])
    shares = shares / shares.sum() if shares.sum() > 0 else np.full(len(lines), 1 / len(lines))
    return [
        (-math.log2(line[0]), share, line[2], line[3])
        for line, share in zip(lines, shares.tolist(), strict=True)
    ]


def _check_bins(bins: dict[str, Any], control: Control, linear: bool, origin: str) -> None:
    if bins.get("phi"):
        raise InputError(f"{origin}: the template says which sizes run, so leave out bins.phi.")
    if str(bins.setdefault("run", "together")).lower() != "separate":
        return
    lines = [line.values for line in control.grains]
    reasons = {
        "block 7 gives fall speeds": any(len(line) < 3 for line in lines),
        "block 7 fills in a log-normal distribution": any(line[0] <= 0 for line in lines),
        "the lines of block 7 differ in their fifth value": len({(*v[4:5],) for v in lines}) > 1,
        "the fractions of block 7 do not add up to 1": abs(sum(v[1] for v in lines) - 1) > 0.02,
        "Ash3d scales an umbrella_air by its number of sizes": control.source == "umbrella_air",
        "the run is not in proportion to its amount": not linear and control.source != "umbrella",
    }
    if why := next((why for why, holds in reasons.items() if holds), None):
        raise InputError(f"{origin}: the sizes cannot be run separately, as {why}.")


def _scales_with_amount(template: str, inputs: Mapping[str, float], control: Control) -> bool:
    """Whether twice the amount only doubles the volumes, and twice the volume the deposit."""
    raised = (control.parameter(name, at) > _NEGLIGIBLE * at for name, at in THRESHOLDS.items())
    varied = (name in THRESHOLDS and "{" in value for name, value in parameters_set(template))
    if control.source.startswith("umbrella") or any(raised) or any(varied):
        return False
    amounts = {name: 2 * inputs[name] for name in ALL_AMOUNTS if name in inputs}
    return _shape_of(filled(template, {**inputs, **amounts})) == _shape_of(control)


def _shape_of(control: Control) -> list[object]:
    """Its lines, with each pulse's volume as a share of all."""
    lines: list[object] = list(control.lines)
    for row, values in control.pulses:
        lines[row] = *values[:6], round(values[6] / control.volume_km3, 6), *values[7:]
    return lines
