"""What one of Ash3d's time steps does to each layer, for many unit runs at once."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.physics import timestep
from ash3demu.physics.atmosphere import Air
from ash3demu.physics.column import Source, layer_count, source_fractions
from ash3demu.physics.grains import diameter_mm
from ash3demu.physics.scenario import Scenarios, rise_km
from ash3demu.physics.settling import fall_speed_ms
from ash3demu.physics.timestep import SHORTEST_STEP_H, time_step_h
from ash3demu.physics.wind import weather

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
    """The same with a row per unit run, of which only the first `layers` values count."""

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
    n = steps.layers[i]
    east, north = steps.east[i, :n], steps.north[i, :n]
    down, source = steps.down[i, :n], steps.source[i, :n]
    return Step(east, north, down, source, steps.sideways[i], steps.vertical[i], steps.eruption[i])


def unit_steps(
    scenarios: Scenarios,
    run: Ints,
    phi: Ints,
    pace_phi: Ints,
    source: Source,
    cell_km: float,
    layer_km: float,
    max_step_h: float | None,
) -> Steps:
    """For the size `phi[i]` in the scenario `run[i]`, at the time step that `pace_phi[i]` sets."""
    layers = layer_count(rise_km(scenarios), layer_km)
    centres_km = (np.arange(layers.max(initial=1)) + 0.5) * layer_km
    inside = np.arange(len(centres_km)) < layers[:, None]
    u, v, air = weather(scenarios, centres_km)
    u, v, air = inside * u, inside * v, Air(*(values[run] for values in air))
    shares = source_fractions(scenarios, source, layer_km)
    density, shape = (scenarios[n][run, None] for n in ("particle_density_kgm3", "shape_factor"))
    pace = fall = fall_speed_ms(diameter_mm(phi)[:, None], density, shape, air)
    if (pace_phi != phi).any():
        pace = fall_speed_ms(diameter_mm(pace_phi)[:, None], density, shape, air)
    diffusivity = scenarios["diffusivity_m2s"][run]
    fastest = np.maximum(abs(u), abs(v)).max(axis=1)[run], (inside[run] * pace).max(axis=1)
    rates = timestep.pace(*fastest, diffusivity, shares[run], cell_km, layer_km)
    step_h = np.maximum(time_step_h(rates, max_step_h), SHORTEST_STEP_H)
    km_per_ms = 3.6 * step_h[:, None]
    east, north = (wind[run] * km_per_ms / cell_km for wind in (u, v))
    return Steps(
        layers=layers[run],
        east=east * (abs(east) > _STILL),
        north=north * (abs(north) > _STILL),
        down=(fall + np.c_[fall[:, :1], fall[:, :-1]]) / 2 * km_per_ms / layer_km,
        source=shares[run],
        sideways=diffusivity * 3.6e-3 * step_h / cell_km**2,
        vertical=diffusivity * 3.6e-3 * step_h / layer_km**2,
        eruption=scenarios["duration_h"][run] / step_h,
    )
