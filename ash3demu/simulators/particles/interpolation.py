"""The weather at sixteen particles: linear in time, longitude, latitude and height."""

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.physics.lane_functions import at_least, clipped
from ash3demu.physics.lanes import (
    WIDTH,
    Lanes,
    all_of,
    even_lanes,
    floor,
    in_place,
    load,
    load_halves,
    magnitude,
    odd_lanes,
    sqrt,
    store,
)
from ash3demu.simulators.particles.met_fields import FIELDS, Axis, MetFields

# Rows of the scratch array. The last two are each WIDTH rows long.
_NODE, _TIME, _LEVEL, _VISCOSITY, _WEIGHTS = (row * WIDTH for row in range(5))
_SAMPLES = _WEIGHTS + 4 * WIDTH
_SHUFFLED = _SAMPLES + WIDTH * WIDTH
SCRATCH_SIZE = _SHUFFLED + WIDTH * WIDTH


@in_place
def node_position(axis: Axis, angle: Lanes) -> Lanes:
    """An angle in radians as a fractional index along an axis. It may be beyond the ends."""
    from_start = (angle - axis.inner_start) * axis.per_radian
    inner = clipped(from_start, 0.0, axis.inner_length)
    return axis.first_inner + inner + (from_start - inner) * axis.outer_ratio


@in_place
def beyond_km(axis: Axis, position: Lanes) -> Lanes:
    """How far a position is outside an axis, or 0."""
    return magnitude(position - clipped(position, 0.0, axis.nodes - 1.0)) * axis.km_per_node


@in_place
def _interval(position: Lanes, nodes: int) -> tuple[Lanes, Lanes]:
    """The node before each position, and the fraction of the way to the next."""
    before = clipped(floor(position), 0.0, max(nodes - 2.0, 0.0))
    return before, clipped(position - before, 0.0, 1.0)


@in_place
def weather_at(
    met: MetFields,
    first_time: int,
    time: Lanes,
    column: Lanes,
    row: Lanes,
    z_km: Lanes,
    scratch: Floats,
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """The FIELDS and the viscosity. `time` counts steps from `first_time`, or that profile."""
    level, up = _interval(sqrt(at_least(z_km, 0.0) * (1 / met.level_km)), met.levels)
    up = up * (2.0 * level + up) / (2.0 * level + 1.0)  # linear in height, not in its root
    time, later = _interval(time, met.times - first_time)
    column, east = _interval(column, met.lon.nodes)
    row, north = _interval(row, met.lat.nodes)
    store(scratch, _NODE, row * float(met.lon.nodes) + column)
    store(scratch, _TIME, time)
    store(scratch, _LEVEL, level)
    store(scratch, _WEIGHTS, (1.0 - east) * (1.0 - north))
    store(scratch, _WEIGHTS + WIDTH, east * (1.0 - north))
    store(scratch, _WEIGHTS + 2 * WIDTH, (1.0 - east) * north)
    store(scratch, _WEIGHTS + 3 * WIDTH, east * north)
    _sample_nodes(met, first_time, scratch)
    _transpose(scratch)
    return (
        _blended(scratch, 0, up, later),
        _blended(scratch, 1, up, later),
        _blended(scratch, 2, up, later),
        _blended(scratch, 3, up, later),
        load(scratch, _VISCOSITY),
    )


@in_place
def _sample_nodes(met: MetFields, first_time: int, scratch: Floats) -> None:
    """For each particle, a row with the FIELDS at two levels and two times."""
    to_east = met.levels * FIELDS
    to_north = to_east * met.lon.nodes
    per_time = to_north * met.lat.nodes
    for lane in range(WIDTH):
        time, level = first_time + int(scratch[_TIME + lane]), int(scratch[_LEVEL + lane])
        at = time * per_time + int(scratch[_NODE + lane]) * to_east + level * FIELDS
        scratch[_VISCOSITY + lane] = met.viscosity_pas[np.uint64(time * met.levels + level)]
        if met.step_h:
            sample = all_of(0.0)
            for corner in range(4):
                node = at + (corner % 2) * to_east + (corner // 2) * to_north
                weight = scratch[_WEIGHTS + corner * WIDTH + lane]
                sample += load_halves(met.values, node, node + per_time) * weight
        else:
            sample = load_halves(met.values, at, at)
        store(scratch, _SAMPLES + lane * WIDTH, sample)


@in_place
def _transpose(scratch: Floats) -> None:
    """From a row for each particle to a row for each value, by four perfect shuffles."""
    for shuffle in range(4):
        offset = shuffle % 2 * (_SHUFFLED - _SAMPLES)
        source, target = _SAMPLES + offset, _SHUFFLED - offset
        for pair in range(WIDTH // 2):
            at = source + 2 * pair * WIDTH
            first, second = load(scratch, at), load(scratch, at + WIDTH)
            store(scratch, target + pair * WIDTH, even_lanes(first, second))
            store(scratch, target + (pair + WIDTH // 2) * WIDTH, odd_lanes(first, second))


@in_place
def _blended(scratch: Floats, field: int, up: Lanes, later: Lanes) -> Lanes:
    at, apart = _SAMPLES + field * WIDTH, FIELDS * WIDTH
    before, after = load(scratch, at), load(scratch, at + 2 * apart)
    before += up * (load(scratch, at + apart) - before)
    after += up * (load(scratch, at + 3 * apart) - after)
    return before + later * (after - before)
