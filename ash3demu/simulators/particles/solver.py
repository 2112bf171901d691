"""Follows a scenario's particles, and doubles their number until the deposit is precise enough."""

import math
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import NO, YES, Floats, compiled
from ash3demu.physics.lanes import WIDTH, aligned_empty, aligned_zeros, in_place
from ash3demu.simulators.particles import state
from ash3demu.simulators.particles.interpolation import SCRATCH_SIZE
from ash3demu.simulators.particles.met_fields import MetFields
from ash3demu.simulators.particles.release import release
from ash3demu.simulators.particles.sites import add_at_points
from ash3demu.simulators.particles.state import BLOCK, LANDING_ROWS, Source, Transport
from ash3demu.simulators.particles.transport import ALOFT, OUTFLOW, advance, random_numbers

_MOST_LANDINGS = 2_000_000
_PROBES = 64


class Precision(NamedTuple):
    """How many particles a scenario gets."""

    tolerance: float  # the root-mean-square relative error of the deposit, where it matters
    least_mm: float  # the thinnest deposit that matters
    fewest: int  # particles, as a power of two
    most: int
    factor: int  # a power of two: so many times as many as those allow for


class Fallout(NamedTuple):
    """Where a scenario's ash landed, and the fractions of its mass that did not."""

    landings: Floats  # (LANDING_ROWS, landing), with LANDED in mm km²
    outflow: float
    aloft: float
    particles: int
    sampling_error: float  # as `Precision.tolerance`


def follow(met: MetFields, source: Source, run: Transport, precision: Precision) -> Fallout:
    """The result depends on nothing but the arguments."""
    # Too few narrow Gaussians can miss the probes, and then seem to agree.
    narrowness = 4 ** round(-math.log2(min(max(run.spreading, 0.25), 1.0)))
    precision = precision._replace(fewest=min(narrowness * precision.fewest, precision.most))
    shifts = np.random.default_rng(run.seed).random(4)
    return Fallout(*_follow(met, source, run, precision, shifts, random_numbers()))


@compiled
def _follow(
    met: MetFields,
    source: Source,
    run: Transport,
    precision: Precision,
    shifts: Floats,
    numbers: Floats,
) -> tuple[Floats, float, float, int, float]:
    cloud, scratch = aligned_zeros(state.PARTICLE_SIZE), aligned_zeros(SCRATCH_SIZE)
    landings, lost = np.empty((LANDING_ROWS, 16 * BLOCK), np.float32), np.zeros(2)
    generator, probes = np.empty(1, np.uint64), aligned_empty(4 * _PROBES)
    generator[0] = run.seed
    points, landed, weight, error, wanted = 0, 0, 0.0, 0.0, 0
    while not wanted or points < wanted:
        # The first lattice is taken whole. Each later one adds the points between the last's.
        stride, points = (2, 2 * points) if points else (1, max(precision.fewest // 2, BLOCK))
        before, earlier_weight = landed, weight
        for first in range(stride - 1, points, stride * BLOCK):
            weight += release(source, first, stride, points, shifts, cloud)
            count, is_first = BLOCK, YES
            while count:
                if landed + BLOCK + WIDTH > landings.shape[1]:
                    landings = _with_room(landings, landed, 2 * landings.shape[1])
                count, landed = advance(
                    met, run, cloud, count, scratch, numbers, generator, landings, landed, lost,
                    is_first,
                )  # fmt: skip
                is_first = NO
        if not wanted and stride == 1:
            _place_probes(landings, landed, probes)
        if not wanted:
            add_at_points(landings, before, landed, probes, _PROBES)
            scale = source.deposit_mm_km2 / precision.least_mm
            error = _compare_halves(probes, earlier_weight, weight, scale)
            is_precise = error <= precision.tolerance
            if stride == 2 and (is_precise or points >= precision.most or landed > _MOST_LANDINGS):
                wanted = points * precision.factor
    landings = _with_room(landings, landed, landed)
    for i in range(landed):
        landings[state.LANDED, i] *= source.deposit_mm_km2 / weight
    return landings, lost[OUTFLOW] / weight, lost[ALOFT] / weight, points, error


@compiled
def _with_room(landings: Floats, used: int, room: int) -> Floats:
    resized = np.empty((LANDING_ROWS, room), np.float32)
    for row in range(LANDING_ROWS):
        for i in range(used):
            resized[row, i] = landings[row, i]
    return resized


@in_place
def _place_probes(landings: Floats, landed: int, probes: Floats) -> None:
    """Points at which the error is watched: 1.5 sd from some of the first landings, all around."""
    for probe in range(_PROBES):
        x = y = 0.0
        if landed:
            i, angle = (2 * probe + 1) * landed // (2 * _PROBES), 2.4 * probe
            away_km = 1.5 * math.sqrt(landings[state.VARIANCE, i])
            x = landings[state.AT_X, i] + away_km * math.cos(angle)
            y = landings[state.AT_Y, i] + away_km * math.sin(angle)
        probes[probe], probes[_PROBES + probe] = x, y
        probes[2 * _PROBES + probe] = probes[3 * _PROBES + probe] = 0


@in_place
def _compare_halves(probes: Floats, earlier_weight: float, weight: float, scale: float) -> float:
    """The relative error of the whole, from the newest particles' deposit and the others'.

    The probes' rows are x, y, the sum over all particles, and that sum at the last call. `scale`
    turns a deposit of unit mass into multiples of the thinnest that matters.
    """
    squares, fourths = 1e-30, 0.0
    for probe in range(_PROBES):
        whole, earlier = probes[2 * _PROBES + probe], probes[3 * _PROBES + probe]
        if earlier_weight and whole / weight * scale > 0.5:
            square = (earlier / earlier_weight * weight / whole - 1) ** 2
            squares, fourths = squares + square, fourths + square**2
        probes[3 * _PROBES + probe] = whole
    # Probes gather where particles do. Weighting each by its variance makes the mean one over area,
    # and the 3 is a normal variable's kurtosis.
    return math.sqrt(fourths / squares / 3)
