"""What one of Ash3d's time steps does to each layer, for many unit runs at once."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.physics import timestep
from ash3demu.physics.column import Column
from ash3demu.physics.descent import Hops, hops
from ash3demu.physics.settling import at_floors
from ash3demu.physics.timestep import SHORTEST_STEP_H, time_step_h

_STILL = 1e-9  # cells per step


class Step(NamedTuple):
    """One unit run, in cells and steps. Layers count from the ground."""

    east: Floats  # Courant numbers
    north: Floats
    down: Floats  # at each layer's floor
    source: Floats  # shares that sum to 1
    sideways: float  # K dt / dx²
    vertical: float  # K dt / dz²
    eruption: float  # steps


class Steps(NamedTuple):
    """A `Step` in each row, of which only the first `layers` values count."""

    layers: Ints
    east: Floats
    north: Floats
    down: Floats
    source: Floats
    sideways: Floats
    vertical: Floats
    eruption: Floats


@compiled
def step_of(steps: Steps, i: int) -> Step:
    """The step of unit run i, cut to its own layers."""
    n = steps.layers[i]
    east, north = steps.east[i, :n], steps.north[i, :n]
    down, source = steps.down[i, :n], steps.source[i, :n]
    return Step(east, north, down, source, steps.sideways[i], steps.vertical[i], steps.eruption[i])


@compiled
def hops_of(step: Step) -> Hops:
    """The rates per step at which ash falls and diffuses through each layer's floor."""
    return hops(step.down, step.vertical, 1.0)


@compiled
def residence(step: Step) -> Floats:
    """The mean number of steps that ash spends in each layer, above the source too.

    All that is erupted above a floor passes through it: down T - up T(below) = Σ source above.
    """
    rates, out, passing = hops_of(step), np.empty(len(step.down)), step.source.sum()
    for j in range(len(out)):
        from_below = rates.up[j] * out[j - 1] if j > 0 else 0.0
        out[j] = (max(passing, 0.0) + from_below) / rates.down[j]
        passing -= step.source[j]
    return out


@compiled
def mean_drift(step: Step, stay: Floats) -> tuple[float, float]:
    """How many cells east and north the ash lands on average, from its `residence`."""
    east = north = 0.0
    for j in range(len(stay)):
        east += step.east[j] * stay[j]
        north += step.north[j] * stay[j]
    return east, north


@compiled
def diffused(step: Step) -> float:
    """The variance that diffusion gives the deposit along either axis, 2 K t, in cells²."""
    return float(2 * step.sideways * residence(step).sum())


def unit_steps(
    column: Column,
    fall_ms: Floats,
    pace_ms: Floats,
    duration_h: Floats,
    cell_km: float,
    max_step_h: float | None,
) -> Steps:
    """One step of each unit run, whose fall speed is `fall_ms`, at the step that `pace_ms` sets."""
    rates = timestep.pace(column, pace_ms, cell_km)
    step_h = np.maximum(time_step_h(rates, max_step_h), SHORTEST_STEP_H)
    km_per_ms = 3.6 * step_h[:, None]
    east, north = (wind * km_per_ms / cell_km for wind in (column.u_ms, column.v_ms))
    return Steps(
        layers=column.layers,
        east=east * (abs(east) > _STILL),
        north=north * (abs(north) > _STILL),
        down=at_floors(fall_ms) * km_per_ms / column.layer_km,
        source=column.source,
        sideways=rates.sideways * step_h,
        vertical=rates.vertical * step_h,
        eruption=duration_h / step_h,
    )
