"""Moves a block of particles until all have landed, left the region or run out of time.

The equation is ∂c/∂t + ∇·((u - vs k) c) = ∇·(K ∇c) + S. Advection and settling take the midpoint
rule. Vertical diffusion is a random walk, which the ground reflects. Horizontal diffusion is not
walked: a particle carries its variance, and lands as a Gaussian.
"""

from functools import cache

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.physics.lane_functions import at_least, clipped, cube_root, exp
from ash3demu.physics.lanes import (
    WIDTH,
    Lanes,
    all_of,
    by_sign,
    in_place,
    largest,
    load,
    magnitude,
    sqrt,
    store,
    store_where,
    total,
)
from ash3demu.physics.sources import TOP_OVER_HEIGHT
from ash3demu.physics.spreading import spreading_variance_km2
from ash3demu.physics.umbrella import BASE_OVER_TOP
from ash3demu.simulators.particles import state
from ash3demu.simulators.particles.interpolation import beyond_km, node_position, weather_at
from ash3demu.simulators.particles.met_fields import MetFields
from ash3demu.simulators.particles.projection import map_velocity, on_sphere
from ash3demu.simulators.particles.state import BLOCK, HOUR, MASS, STEP, Transport, X, Y, Z

OUTFLOW, ALOFT = 0, 1  # in the array of mass that did not land

# Halving all of these moves the median cell by under 1% (benchmarks/particles.py, `steps`).
_MOST_FALL_KM, _STEPS_PER_RISE = 1.0, 10.0
_FIRST_STEP_H, _STEP_OVER_AGE, _LONGEST_STEP_H = 0.15, 0.25, 1.5
_UMBRELLA_STEP_H, _FIRST_UMBRELLA_STEP_H = 0.08, 0.004
_JUMP_OVER_DEPTH, _LEAST_STEP_OVER_AGE = 0.2, 0.02

_WIDEST_KM = 100.0  # of a carried Gaussian, under weather that changes over a few hundred km
_LEAST_SD_KM, _LEAST_SD_OVER_DISTANCE = 0.02, 0.004  # a kernel's bandwidth, with no diffusion
_LAST_OF_MASS = 0.25  # of its mass. Rather than keep less, it lands whole or not at all, by chance
_SDS_BEYOND_WEATHER = 3.0  # for which the edge's wind holds, so that deposits at the edge are whole

_NORMAL, _EXPONENTIAL, _UNIFORM = range(3)
_DRAWS = 1024  # sets of WIDTH random numbers of each kind


@cache
def random_numbers() -> Floats:
    """Sets of normal, exponential and uniform numbers. Each set is a Latin hypercube sample."""
    from scipy.special import ndtri

    rng = np.random.default_rng(0)
    within = rng.permuted(np.tile(np.arange(_DRAWS) + 0.5, (3, WIDTH, 1)), axis=2).mT / _DRAWS
    uniform = rng.permuted((np.arange(WIDTH) + within) / WIDTH, axis=2)
    return np.array([ndtri(uniform[0]), -np.log(uniform[1]), uniform[2]], "f4").ravel()


@in_place
def _random(numbers: Floats, generator: Ints, kind: int) -> Lanes:
    """One of the sets, chosen by a linear congruential generator with Knuth's constants."""
    generator[0] = generator[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return load(numbers, (kind * _DRAWS + int(np.int32(generator[0] >> np.uint64(54)))) * WIDTH)


@in_place
def fall_speed_kmh(viscous: Lanes, form: Lanes, viscosity_pas: Lanes, density: Lanes) -> Lanes:
    """The root v of `viscous` μ v + `form` (air density) v² = 1. See `drag_per_weight`."""
    linear = viscous * viscosity_pas
    return 7.2 / (linear + sqrt(linear * linear + 4.0 * form * density))


@in_place
def advance(
    met: MetFields,
    run: Transport,
    cloud: Floats,
    count: int,
    scratch: Floats,
    numbers: Floats,
    generator: Ints,
    landings: Floats,
    landed: int,
    lost: Floats,
    is_first: bool,
) -> tuple[int, int]:
    """One step of `count` particles. Returns how many go on, and the new number of landings.

    A block's first step has no length, and only finds the weather where its particles start.
    """
    for i in range(0, count, WIDTH):
        _choose_step(met, run, cloud, i, numbers, generator, is_first)
    for i in range(0, count if run.by_compass else 0, WIDTH):
        _locate_midpoint(met, cloud, i)
    for i in range(0, count, WIDTH):
        _sample_weather(met, run, cloud, i, scratch)
    if is_first:
        return count, landed
    for i in range(0, count if run.has_umbrella else 0, WIDTH):
        _time_in_umbrella(cloud, i)
        _flow_outward(cloud, i, 0.0)
    for i in range(0, count, WIDTH):
        landed += _settle(run, cloud, i, numbers, generator, landings, landed)
    for i in range(0, count, WIDTH):
        _advect(run, cloud, i)
    for i in range(0, count, WIDTH):
        _disperse_and_leave(met, run, cloud, i, numbers, generator, lost)
    return _drop_finished(cloud, count), landed


@in_place
def _choose_step(
    met: MetFields,
    run: Transport,
    cloud: Floats,
    i: int,
    numbers: Floats,
    generator: Ints,
    is_first: bool,
) -> None:
    """Its length, its random jump, and its middle height as the last step's velocity predicts."""
    z, hour, rise = load(cloud, Z + i), load(cloud, HOUR + i), load(cloud, state.RISE + i)
    step = jump = all_of(0.0)
    middle_z = z
    if not is_first:
        sinking, age = load(cloud, state.SINKING + i), hour - load(cloud, state.RELEASE_HOUR + i)
        per_speed = 1.0 / at_least(magnitude(sinking), 1e-6)
        # A little past the ground, or past the depth K / vs in which diffusing ash lingers.
        to_ground_km = 1.05 * z + 0.01 + 2.0 * run.vertical_km2h * per_speed
        fall_km = clipped(rise * (1 / _STEPS_PER_RISE), 0.0, _MOST_FALL_KM)
        step = min(fall_km * per_speed, at_least(age * _STEP_OVER_AGE, _FIRST_STEP_H))
        if met.step_h:
            step = min(step, all_of(_LONGEST_STEP_H))
        if run.vertical_km2h:
            most_km = rise * (_JUMP_OVER_DEPTH * TOP_OVER_HEIGHT)
            mixing_h = most_km * most_km * (0.5 / run.vertical_km2h)
            step = min(step, max(mixing_h, age * _LEAST_STEP_OVER_AGE))
        if run.has_umbrella:
            short = clipped(age * 0.3, _FIRST_UMBRELLA_STEP_H, _UMBRELLA_STEP_H)
            near = min(load(cloud, state.PULSE_END + i) - hour, z - rise * (BASE_OVER_TOP - 0.15))
            step = by_sign(near, min(step, short), step)
        step = min(step * run.step_factor, to_ground_km * per_speed)
        step = at_least(min(step, run.until_h - hour), 1e-4)
        middle_z = z - 0.5 * sinking * step
        if run.vertical_km2h:
            sd = sqrt(step * (2.0 * run.vertical_km2h))
            jump = sd * _random(numbers, generator, _NORMAL)
            # The mean height of a Brownian bridge has a twelfth of the jump's variance.
            bridge = sd * 12**-0.5 * _random(numbers, generator, _NORMAL)
            middle_z = magnitude(middle_z + 0.5 * jump + bridge)
    store(cloud, STEP + i, step)
    store(cloud, state.JUMP + i, jump)
    store(cloud, state.MIDDLE_Z + i, middle_z)


@in_place
def _locate_midpoint(met: MetFields, cloud: Floats, i: int) -> None:
    half = 0.5 * load(cloud, STEP + i)
    x = load(cloud, X + i) + half * load(cloud, state.VELOCITY_X + i)
    y = load(cloud, Y + i) + half * load(cloud, state.VELOCITY_Y + i)
    lon, lat, east_x, east_y = on_sphere(met.vent, x, y)
    store(cloud, state.COLUMN + i, node_position(met.lon, lon))
    store(cloud, state.ROW + i, node_position(met.lat, lat))
    store(cloud, state.EAST_X + i, east_x)
    store(cloud, state.EAST_Y + i, east_y)


@in_place
def _sample_weather(met: MetFields, run: Transport, cloud: Floats, i: int, scratch: Floats) -> None:
    """The velocity and the fall speed at the step's midpoint."""
    time = column = row = all_of(0.0)
    if met.step_h:
        hour = load(cloud, HOUR + i) + 0.5 * load(cloud, STEP + i)
        time = (hour + run.start_h) * (1 / met.step_h)
        column, row = load(cloud, state.COLUMN + i), load(cloud, state.ROW + i)
    z = load(cloud, state.MIDDLE_Z + i)
    u, v, w, density, viscosity = weather_at(met, run.first_time, time, column, row, z, scratch)
    u, v = u * run.wind_cos + v * run.wind_sin, v * run.wind_cos - u * run.wind_sin
    if run.by_compass:
        east_x, east_y = load(cloud, state.EAST_X + i), load(cloud, state.EAST_Y + i)
        u, v = u * east_x - v * east_y, u * east_y + v * east_x
        u, v = map_velocity(met.vent, load(cloud, X + i), load(cloud, Y + i), u, v)
    drag = load(cloud, state.VISCOUS_DRAG + i), load(cloud, state.FORM_DRAG + i)
    fall = fall_speed_kmh(drag[0], drag[1], viscosity, density)
    store(cloud, state.VELOCITY_X + i, u)
    store(cloud, state.VELOCITY_Y + i, v)
    store(cloud, state.FALL + i, fall)
    store(cloud, state.SINKING + i, fall - w)


@in_place
def _time_in_umbrella(cloud: Floats, i: int) -> None:
    """The part of the step in the top quarter of the column, while its pulse lasts."""
    z, step, rise = load(cloud, Z + i), load(cloud, STEP + i), load(cloud, state.RISE + i)
    end_z = z - load(cloud, state.SINKING + i) * step + load(cloud, state.JUMP + i)
    low, high = min(z, end_z) - 1e-4, max(z, end_z)
    within = at_least(min(high, rise) - max(low, rise * BASE_OVER_TOP), 0.0) / (high - low)
    erupting_h = min(step, load(cloud, state.PULSE_END + i) - load(cloud, HOUR + i))
    store(cloud, state.INSIDE + i, within * at_least(erupting_h, 0.0))


@in_place
def _flow_outward(cloud: Floats, i: int, after: float) -> None:
    """Half a step of an umbrella's wind, which starts `after` this part of the step.

    Its speed dr/dt = (R² / 2rt) (1 + (r / R)³ / 3) is singular at the vent, but d(r²)/dt is not.
    """
    hour = load(cloud, HOUR + i) + (after + 0.25) * load(cloud, STEP + i)
    root = cube_root(hour - load(cloud, state.PULSE_START + i))
    per_hour = load(cloud, state.UMBRELLA_KM2 + i) * root  # R² / t, since R grows as t^(2/3)
    front_km2, x, y = per_hour * root * root * root, load(cloud, X + i), load(cloud, Y + i)
    radius_km2 = at_least(x * x + y * y, 1e-9)
    ratio = clipped(radius_km2 / front_km2, 0.0, 1.0)
    gain = 0.5 * load(cloud, state.INSIDE + i) * per_hour * (1.0 + ratio * sqrt(ratio) * (1 / 3))
    stretch = sqrt(1.0 + by_sign(1.0 - ratio, gain, all_of(0.0)) / radius_km2)
    store(cloud, X + i, x * stretch)
    store(cloud, Y + i, y * stretch)


@in_place
def _variance_km2(run: Transport, cloud: Floats, i: int, travelled: Lanes, hour: Lanes) -> Lanes:
    """What a particle carries, at this distance along its path and this hour."""
    age = hour - load(cloud, state.RELEASE_HOUR + i)
    variance = age * (2.0 * run.horizontal_km2h) - load(cloud, state.WALKED + i)
    if run.spreading:
        release_km, outflow = load(cloud, state.RELEASE_KM + i), 0.0 if run.has_umbrella else 1.0
        variance += run.spreading**2 * spreading_variance_km2(release_km, travelled, age, outflow)
    least = at_least(travelled * _LEAST_SD_OVER_DISTANCE, _LEAST_SD_KM)
    return max(variance, least * least)


@in_place
def _settle(
    run: Transport,
    cloud: Floats,
    i: int,
    numbers: Floats,
    generator: Ints,
    landings: Floats,
    landed: int,
) -> int:
    """Move vertically, and record what lands. Returns the number of landings.

    No diffusive flux crosses the ground, and ash settles through it. So a path is reflected there,
    and keeps the fraction exp(-vs L / K) of its mass, where L is how far the reflections have
    pushed it. L follows from the lowest point of the step's Brownian bridge.
    """
    z, step, mass = load(cloud, Z + i), load(cloud, STEP + i), load(cloud, MASS + i)
    end_z = z - load(cloud, state.SINKING + i) * step + load(cloud, state.JUMP + i)
    if run.vertical_km2h:
        spread = step * (4.0 * run.vertical_km2h) * _random(numbers, generator, _EXPONENTIAL)
        path_km = sqrt((end_z - z) * (end_z - z) + spread)  # down to the lowest point, and up again
        push = at_least(0.5 * (path_km - z - end_z), 0.0)
        top = load(cloud, state.RISE + i) * TOP_OVER_HEIGHT  # which reflects too, as in Ash3d
        end_z = min(end_z + push - at_least(0.5 * (z + end_z + path_km) - top, 0.0), top)
        # A step that mixes the whole depth has the push of a well-mixed column.
        is_mixed = step * (8.0 * run.vertical_km2h) - top * top
        push = by_sign(is_mixed, step * run.vertical_km2h / top, push)
        depth = run.vertical_km2h / load(cloud, state.FALL + i)
        kept = mass * exp(0.0 - push / depth)
        whole = by_sign(kept - mass * _random(numbers, generator, _UNIFORM), mass, all_of(0.0))
        kept = by_sign(kept - _LAST_OF_MASS * load(cloud, state.RELEASE_MASS + i), kept, whole)
        pushed = _random(numbers, generator, _UNIFORM) * min(push, 2.0 * depth)
        part = (z + pushed) / at_least(path_km, 1e-9)
    else:
        kept, part = by_sign(end_z, mass, 0.0 * mass), z / at_least(z - end_z, 1e-9)
    store(cloud, Z + i, at_least(end_z, 0.0))
    store(cloud, MASS + i, kept)
    down = mass - kept
    if largest(down) <= 0:
        return 0
    hours = step * clipped(part, 0.0, 1.0)
    u, v = load(cloud, state.VELOCITY_X + i), load(cloud, state.VELOCITY_Y + i)
    hour = load(cloud, HOUR + i) + hours
    travelled = load(cloud, state.TRAVELLED + i) + hours * sqrt(u * u + v * v)
    variance, row = _variance_km2(run, cloud, i, travelled, hour), landings.shape[1]
    store_where(landings, state.AT_X * row + landed, load(cloud, X + i) + hours * u, down)
    store_where(landings, state.AT_Y * row + landed, load(cloud, Y + i) + hours * v, down)
    store_where(landings, state.VARIANCE * row + landed, variance, down)
    store_where(landings, state.AT_HOUR * row + landed, hour, down)
    store_where(landings, state.FROM_KM * row + landed, load(cloud, state.RELEASE_KM + i), down)
    store_where(landings, state.OF_PHI * row + landed, load(cloud, state.PHI + i), down)
    return store_where(landings, state.LANDED * row + landed, down, down)


@in_place
def _advect(run: Transport, cloud: Floats, i: int) -> None:
    step = load(cloud, STEP + i)
    east, north = step * load(cloud, state.VELOCITY_X + i), step * load(cloud, state.VELOCITY_Y + i)
    store(cloud, X + i, load(cloud, X + i) + east)
    store(cloud, Y + i, load(cloud, Y + i) + north)
    travelled = load(cloud, state.TRAVELLED + i) + sqrt(east * east + north * north)
    store(cloud, state.TRAVELLED + i, travelled)
    if run.has_umbrella:
        _flow_outward(cloud, i, 0.5)
    store(cloud, HOUR + i, load(cloud, HOUR + i) + step)


@in_place
def _disperse_and_leave(
    met: MetFields,
    run: Transport,
    cloud: Floats,
    i: int,
    numbers: Floats,
    generator: Ints,
    lost: Floats,
) -> None:
    """Walk any variance that a Gaussian cannot carry, and end what is out of reach or time.

    A Gaussian stays one only where the wind is about uniform across it. That fails in an
    umbrella's outflow, and for a cloud as wide as weather systems.
    """
    x, y, hour = load(cloud, X + i), load(cloud, Y + i), load(cloud, HOUR + i)
    variance = _variance_km2(run, cloud, i, load(cloud, state.TRAVELLED + i), hour)
    excess = at_least(variance - _WIDEST_KM**2, 0.0) if met.step_h else all_of(0.0)
    if run.has_umbrella:
        excess += load(cloud, state.INSIDE + i) * (2.0 * run.horizontal_km2h)
    if largest(excess) > 0:
        store(cloud, X + i, x + sqrt(excess) * _random(numbers, generator, _NORMAL))
        store(cloud, Y + i, y + sqrt(excess) * _random(numbers, generator, _NORMAL))
        store(cloud, state.WALKED + i, load(cloud, state.WALKED + i) + excess)
    west, east, south, north = run.region_km
    outside = at_least(max(max(west - x, x - east), max(south - y, y - north)), 0.0)
    if met.step_h:
        outside = max(outside, beyond_km(met.lon, load(cloud, state.COLUMN + i)))
        outside = max(outside, beyond_km(met.lat, load(cloud, state.ROW + i)))
    has_left, is_late = outside * outside - _SDS_BEYOND_WEATHER**2 * variance, hour - run.until_h
    mass, none = load(cloud, MASS + i), all_of(0.0)
    if largest(max(has_left, is_late + 2e-4)) > 0:
        lost[OUTFLOW] += total(by_sign(has_left, mass, none))
        mass = by_sign(has_left, none, mass)
        lost[ALOFT] += total(by_sign(is_late + 2e-4, mass, none))
        store(cloud, MASS + i, by_sign(is_late + 2e-4, none, mass))


@in_place
def _drop_finished(cloud: Floats, count: int) -> int:
    """Close up the particles that have mass, once that frees a vector. Returns how many to step."""
    left = 0.0
    for i in range(0, count, WIDTH):
        left += total(by_sign(load(cloud, MASS + i), all_of(1.0), all_of(0.0)))
    if left > count - max(WIDTH, count // 4 // WIDTH * WIDTH):
        return count
    for i in range(0, count, WIDTH):  # in a row that has had its use for this step
        store(cloud, STEP + i, load(cloud, MASS + i))
    for row in range(0, STEP, BLOCK):
        kept = 0
        for i in range(0, count, WIDTH):
            kept += store_where(cloud, row + kept, load(cloud, row + i), load(cloud, STEP + i))
    filled = -(-int(left) // WIDTH) * WIDTH
    for i in range(int(left), filled):
        cloud[MASS + i] = 0
    return filled
