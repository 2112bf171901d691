"""Dimensionless numbers that say what kind of plume a unit run makes.

Ash3d's limiter is blind to scale, so its effect depends on these and not on units, on the grain
size as such, or on the wind's direction beyond its angle to the grid.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.emulators.physics.steady.limiter import Paths, held_back
from ash3demu.emulators.physics.steady.steps import Step, mean_drift, residence

_BANDS = 4  # of height

Vector = tuple[float, float]  # cells east and north


class RunFeatures(NamedTuple):
    """The correction's inputs that hold for a whole unit run. Fitted files rely on their order.

    Lengths are in cells and times in steps. Each is squashed, by a logarithm or by arcsinh.
    """

    drift_lowest: float  # along the mean drift, in four bands of height
    drift_low: float
    drift_high: float
    drift_highest: float
    spread: float  # the standard deviation from sideways diffusion
    length_over_spread: float
    width_over_spread: float
    drift: float
    mixing_over_fall: float  # vertical diffusion's part in bringing the ash down
    fall_over_eruption: float  # their durations
    source_height: float
    slant_at_source: float  # cells of drift for each layer of fall
    slant_at_ground: float
    fall_courant: float
    wind_courant: float
    diffusion_number: float  # K dt / dx²
    source_depth: float  # its standard deviation, over its height
    diagonal: float  # 1 along a diagonal of the grid, and 0 along an axis
    turning: float  # the distance blown across the mean drift
    detour: float  # how much longer the path is than the drift
    drift_above_source: float
    ringing: float  # how much a long step overshoots


class Shifts(NamedTuple):
    """Ways in which the limiter may displace the deposit."""

    lag: Vector  # by what it holds back at the vent
    at_source: Vector  # along the slant of the fall there
    at_flanks: Vector  # and where the ash thins out with height
    low_down: Vector
    by_axis: Vector  # by up to one cell along each axis


class Plume(NamedTuple):
    """A unit run's plume, in cells. `east` and `north` make a unit vector along the mean drift."""

    east: float
    north: float
    drift: float
    length: float  # standard deviations
    width: float
    features: RunFeatures
    whole_paths: Paths
    last_paths: Paths  # over the last few cells before the ash lands
    shifts: Shifts


@compiled
def plume_of(step: Step) -> Plume:
    """Describe a unit run's plume by its drift, its spread and the numbers of its time step."""
    stay, layer = residence(step), np.arange(len(step.down)) + 0.5
    steps, height = stay.sum(), (step.source * layer).sum()
    drift_east, drift_north = mean_drift(step, stay)
    drift = np.hypot(drift_east, drift_north)
    east, north = (drift_east / drift, drift_north / drift) if drift > 1e-6 else (0.0, -1.0)
    along = (step.east * east + step.north * north) / step.down  # cells per layer fallen
    across = (step.north * east - step.east * north) / step.down
    fallen = stay * step.down
    # Variances. Ash lingers a random time in each layer, and starts from different heights.
    jitter = fallen * (2 * step.vertical / step.down + 0.1)
    spread = 2 * step.sideways * steps + 0.1
    length = spread + (jitter * along**2).sum() + _variance(np.cumsum(along), step.source)
    width = spread + (jitter * across**2).sum() + _variance(np.cumsum(across), step.source)
    speed = np.hypot(step.east, step.north)
    path = speed * stay
    middle = (fallen * layer).sum() / fallen.sum()

    in_band, above_source = np.zeros(_BANDS), 0.0
    for j in range(len(stay)):
        band = min(layer[j] / (2 * middle) * (_BANDS - 1), _BANDS - 1 - 1e-9)
        in_band[int(band)] += (1 - band % 1) * along[j] * fallen[j]
        in_band[int(band) + 1] += band % 1 * along[j] * fallen[j]
        if layer[j] > height + 0.1:
            above_source += path[j]
    features = RunFeatures(
        drift_lowest=np.arcsinh(in_band[0]),
        drift_low=np.arcsinh(in_band[1]),
        drift_high=np.arcsinh(in_band[2]),
        drift_highest=np.arcsinh(in_band[3]),
        spread=np.log(spread) / 2,
        length_over_spread=np.log(length / spread) / 2,
        width_over_spread=np.log(width / spread) / 2,
        drift=np.arcsinh(drift),
        mixing_over_fall=np.log(step.vertical * steps / height + 0.003),
        fall_over_eruption=np.log(steps / step.eruption),
        source_height=np.log(height),
        slant_at_source=np.arcsinh(3 * (step.source * speed / step.down).sum()),
        slant_at_ground=np.arcsinh(3 * speed[0] / step.down[0]),
        fall_courant=height / steps,
        wind_courant=(path * speed).sum() / (path.sum() + 0.1),
        diffusion_number=np.log(step.sideways + 0.003),
        source_depth=np.sqrt(_variance(layer, step.source)) / height,
        diagonal=4 * (east * north) ** 2,
        turning=np.arcsinh(np.abs(across * fallen).sum()),
        detour=np.arcsinh(path.sum() - drift),
        drift_above_source=np.arcsinh(above_source),
        ringing=max(step.sideways - 0.25, 0.0) ** 0.5,
    )
    whole, last = _paths(step, stay), _paths(step, stay * np.exp(-np.cumsum(path) / 2))
    shifts = _shifts(step, stay, int(middle), length)
    return Plume(east, north, drift, np.sqrt(length), np.sqrt(width), features, whole, last, shifts)


@compiled
def _paths(step: Step, stay: Floats) -> Paths:
    (east, west), (north, south) = _both_ways(step.east, stay), _both_ways(step.north, stay)
    return Paths(east, west, north, south)


@compiled
def _both_ways(courant: Floats, stay: Floats) -> tuple[float, float]:
    total = net = 0.0
    for j in range(len(stay)):
        moved = stay[j] * courant[j] * (1 - abs(courant[j]))
        total, net = total + abs(moved), net + moved
    return (total + net) / (2 + total), (total - net) / (2 + total)


@compiled
def _shifts(step: Step, stay: Floats, middle: int, variance: float) -> Shifts:
    flank, low = np.zeros(len(stay)), np.zeros(len(stay))
    for j in range(len(stay)):
        flank[j] = abs(stay[j] - (stay[j + 1] if j + 1 < len(stay) else 0.0))
    low[: max(middle // 2, 1)] = 1
    east, north = mean_drift(step, stay)
    return Shifts(
        lag=(4 * held_back(step, step.east).sum(), 4 * held_back(step, step.north).sum()),
        at_source=_slant(step, step.source, variance),
        at_flanks=_slant(step, flank, variance),
        low_down=_slant(step, low, variance),
        by_axis=(np.tanh(east), np.tanh(north)),
    )


@compiled
def _slant(step: Step, weights: Floats, variance: float) -> Vector:
    """The layers' mean drift per layer of fall, held below the deposit's standard deviation."""
    east, north = mean_drift(step, weights / (weights.sum() * step.down))
    excess = np.sqrt(1 + (east**2 + north**2) / variance)
    return east / excess, north / excess


@compiled
def _variance(values: Floats, shares: Floats) -> float:
    return float((shares * (values - (shares * values).sum()) ** 2).sum())
