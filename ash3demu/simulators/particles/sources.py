"""Scenarios' eruptions as the tables of strata that particles are released from.

Particles are not drawn in proportion to mass. Most of the mass is coarse and lands in a small area,
where a few particles resolve it. Thin, distant deposits are spread widely, and need the most.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ash3demu.arrays import Bools, Floats
from ash3demu.core.grains import GrainTable
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.atmosphere import standard_air
from ash3demu.physics.settling import drag_per_weight, fall_speed_ms
from ash3demu.physics.sources import SOURCE_SHAPES
from ash3demu.simulators.particles.release import strata
from ash3demu.simulators.particles.state import Source

_SDS = np.linspace(-4.8, 4.8, 65)  # the strata of a normal distribution
_NORMAL_MASS = np.diff(ndtr(np.r_[-np.inf, _SDS[1:-1], np.inf]))
_HEIGHTS = np.r_[np.linspace(0, 1 - 1e-9, 64), 1]  # the last stratum is for a point source
_HALF_CLASS_PHI = 0.5  # the most that a sieve class reaches on either side of its size

# How often a stratum is drawn. These gave about the least error for the time, on the example's map.
_SIZE_POWER, _HEIGHT_POWER = 0.4, 0.5  # of its mass
_LOW_RELEASE, _LOW_HEIGHT = 5.0, 0.15  # ash from low in the column lands in narrow Gaussians
_BRIEF_FALL_H = 1.0  # sizes that fall in less stay near the vent, and need fewer


class Sizes(NamedTuple):
    """Strata of grain size. Each array is shaped (scenario, stratum)."""

    low_phi: Floats
    high_phi: Floats
    mass: Floats  # fractions, which add up to 1
    density_kgm3: Floats
    shape: Floats


class Pulses(NamedTuple):
    """The part of each pulse that erupts in time. Each array is shaped (scenario, pulse)."""

    start_h: Floats
    end_h: Floats
    rise_km: Floats
    deposit_km3: Floats
    umbrella_km: Floats  # its radius at one hour, or 0


def size_strata(scenarios: Scenarios, span_phi: tuple[int, int]) -> list[Sizes]:
    """The particles' sizes, and then any aggregates'. A distribution's tails are lumped at the
    ends of the span, after aggregation."""
    inputs = {name: values[:, None] for name, values in scenarios.numbers.items()}
    shape = inputs["shape_factor"]
    density = inputs.get("particle_density_kgm3", np.full(shape.shape, 1000.0))

    def normal(mode: str, mass: Floats | float, *grain: Floats) -> Sizes:
        edges = inputs[f"{mode}_mean_phi"] + inputs[f"{mode}_sd_phi"] * _SDS
        return Sizes(*np.broadcast_arrays(edges[:, :-1], edges[:, 1:], mass * _NORMAL_MASS, *grain))

    def lumped(sizes: Sizes, unless: Bools) -> Sizes:
        low, high = (np.where(unless, phi, phi.clip(*span_phi)) for phi in sizes[:2])
        return sizes._replace(low_phi=low, high_phi=high)

    has_classes = never = np.zeros(shape.shape, bool)
    if tables := scenarios.tables:
        has_classes = np.array([table.has_classes for table in tables.options])[tables.index, None]
        rows = max(len(table.rows) for table in tables.options)
        each = np.array([_table_strata(table, rows) for table in tables.options])
        low, high, mass, own_density, own_shape = each[tables.index].swapaxes(0, 1)
        grain = np.where(own_density, own_density, density), np.where(own_shape, own_shape, shape)
        modes = [Sizes(low, high, mass, *grain)]
    elif (second := inputs.get("grain2_fraction")) is None:
        modes = [normal("grain", 1.0, density, shape)]
    else:
        modes = [normal("grain", 1 - second, density, shape)]
        modes.append(normal("grain2", second, density, shape))
    particles = joined(modes)
    if "aggregate_fraction" not in inputs:
        return [lumped(particles, has_classes)]
    moved = particles.mass * inputs["aggregate_fraction"]
    moved = moved * _fine_part(particles, inputs["aggregate_from_phi"], has_classes)
    grain = (
        inputs.get("aggregate_density_kgm3", density),
        inputs.get("aggregate_shape_factor", shape),
    )
    aggregates = normal("aggregate", moved.sum(axis=1, keepdims=True), *grain)
    return [
        lumped(particles._replace(mass=particles.mass - moved), has_classes),
        lumped(aggregates, never),
    ]


def joined(modes: list[Sizes]) -> Sizes:
    """Several sets of strata as one."""
    return Sizes(*map(np.hstack, zip(*modes, strict=True)))


def _table_strata(table: GrainTable, rows: int) -> Floats:
    """Columns as in `Sizes`. A sieve class reaches halfway to its neighbours. Others are exact."""
    found, known = np.zeros((5, rows)), table.rows[np.argsort(table.rows[:, 0], kind="stable")].T
    phi, below, above = known[0], 0.0, 0.0
    if not table.has_classes and len(phi) > 1:
        halves = np.minimum(np.diff(phi) / 2, _HALF_CLASS_PHI)
        below, above = np.r_[halves[0], halves], np.r_[halves, halves[-1]]
    found[:2, : len(phi)] = phi - below, phi + above
    found[2 : 1 + len(known), : len(phi)] = known[1:]
    return found


def _fine_part(sizes: Sizes, from_phi: Floats, has_classes: Bools) -> Floats:
    """The part of each stratum that can aggregate: the one-phi class at `from_phi`, and finer."""
    width = np.maximum(sizes.high_phi - sizes.low_phi, 1e-9)
    part = ((sizes.high_phi - from_phi + _HALF_CLASS_PHI) / width).clip(0, 1)
    return np.where(has_classes, sizes.high_phi >= from_phi, part)


def mass_by_height(scenarios: Scenarios, faces: Floats) -> Floats:
    """The fraction of each one's mass between faces, which are fractions of its column's rise."""
    suzuki_a, names = scenarios.or_default("suzuki_a", 1.0)[:, None], scenarios.source[:, None]
    depth = np.broadcast_to(1 - np.minimum(faces, 1), (len(scenarios), faces.shape[-1]))
    below = np.zeros(depth.shape)
    for name in set(names[:, 0]):
        below = np.where(names == name, SOURCE_SHAPES[name](depth, suzuki_a), below)
    return np.asarray(np.diff(below) / (below[:, -1:] - below[:, :1]))


def sources_of(
    scenarios: Scenarios, sizes: Sizes, pulses: Pulses, in_reach_h: Floats
) -> list[Source]:
    """`in_reach_h` is about how long each one's ash can stay aloft and still land in the region."""
    rise_km = pulses.rise_km.max(axis=1, keepdims=True)
    air = standard_air(scenarios.ground_km + rise_km / 2)
    diameter_mm = np.exp2(-(sizes.low_phi + sizes.high_phi) / 2)
    fall_h = rise_km / 3.6 / fall_speed_ms(diameter_mm, sizes.density_kgm3, sizes.shape, air)
    landing = np.minimum(in_reach_h[:, None] / fall_h, 1)
    width = np.maximum(sizes.high_phi - sizes.low_phi, 0.05)
    drawn = width * (landing * sizes.mass / width) ** _SIZE_POWER
    drawn *= fall_h / (fall_h + _BRIEF_FALL_H)
    by_size = strata(*sizes[:3], drawn, *drag_per_weight(sizes.density_kgm3, sizes.shape))

    mass, depths = mass_by_height(scenarios, _HEIGHTS), np.diff(_HEIGHTS)
    drawn = np.maximum(mass, depths * (mass / depths) ** _HEIGHT_POWER)
    drawn *= 1 + _LOW_RELEASE * np.exp(-_HEIGHTS[1:] / _LOW_HEIGHT)
    by_height = strata(_HEIGHTS[:-1], _HEIGHTS[1:], mass, drawn)

    km3 = pulses.deposit_km3.sum(axis=1)
    mass = pulses.deposit_km3 / km3[:, None]
    others = pulses.rise_km, pulses.umbrella_km**2
    by_time = strata(pulses.start_h, pulses.end_h, mass, np.sqrt(mass), *others)
    return list(map(Source, by_size, by_height, by_time, (1e6 * km3).tolist()))
