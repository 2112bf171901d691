"""Scenarios as tasks for the particle solver. Workers get the weather as arrays."""

from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config
from ash3demu.config.planning import by_pulse
from ash3demu.config.starts import MOST_AMPLE_H
from ash3demu.core.gridded import Area, FromRecord
from ash3demu.core.inputs import ALL_AMOUNTS, DENSITIES, PULSE_START, START
from ash3demu.core.scenarios import Scenarios
from ash3demu.core.weather import altered
from ash3demu.engine import results
from ash3demu.engine.execution import Call, Task
from ash3demu.engine.particle_outputs import outputs_of
from ash3demu.engine.results import Request
from ash3demu.physics.sources import TOP_OVER_HEIGHT
from ash3demu.physics.sphere import KM_PER_DEGREE, Degrees
from ash3demu.physics.timestep import MAX_SIMULATED_H
from ash3demu.physics.umbrella import radius_at_one_hour_km
from ash3demu.simulators.particles import met_fields, sources
from ash3demu.simulators.particles.met_fields import MetFields
from ash3demu.simulators.particles.solver import Precision, follow
from ash3demu.simulators.particles.state import Source, Transport

HORIZONTAL_DIFFUSIVITY_M2S = 500.0  # unless one is stated. There is then no vertical walk
_KM2H_PER_M2S = 3.6e-3
STEP_FACTORS = 0.5, 1.0  # with no spreading and with all of it: a narrow plume shows smaller errors

# Ash is followed this far beyond the map and the sites, since it may blow back.
_MARGIN_KM, _NEAR_MAP_KM = 1000.0, 150.0
FARTHEST_KM = 9000.0  # from the vent, beyond which its map distorts too much
_FASTEST_KMH, _SLOW_WIND_KMH = 300.0, 25.0
_SCENARIOS_PER_TASK, _CELLS_PER_TASK = 16, 1_000_000
_SHARED_WEATHER_VALUES = 20_000_000  # scenarios share weather up to about this size
_PROFILES_AT_ONCE = 256
# In a whole ensemble, and the range of powers of two for one scenario.
_FEWEST_PARTICLES, _MOST_PARTICLES = (2e6, (10, 13)), (2e7, (13, 17))

Region = tuple[float, float, float, float]  # west, east, south and north, in km from the vent


class Job(NamedTuple):
    """All that a worker needs."""

    met: MetFields
    sources: list[Source]
    runs: list[Transport]
    precision: Precision
    request: Request


def precision_for(request: Request, factor: int) -> Precision:
    """An error e in each of n deposits moves a chance by about √(e / 3n), so e may grow with n."""
    if common := request.common_particles:
        return Precision(0.0, request.least_mm, common, common, factor)
    tolerance = float(np.clip(request.ensemble * 1e-4, 0.02, 0.1))
    fewest, most = (
        2 ** int(np.clip(np.log2(in_all / request.ensemble), *powers))
        for in_all, powers in (_FEWEST_PARTICLES, _MOST_PARTICLES)
    )
    return Precision(tolerance, request.least_mm, fewest, most, factor)


def particle_tasks(config: Config, scenarios: Scenarios, request: Request) -> Iterator[Task]:
    """Scenarios that start close together share one reading of the weather."""
    region = region_around(request)
    precision = precision_for(request, config.particle_factor)
    size = _CELLS_PER_TASK // request.grid.cells if request.grid else _SCENARIOS_PER_TASK
    size = int(np.clip(size, 1, _SCENARIOS_PER_TASK))
    for rows, met in weather_groups(config, scenarios, region):
        some = scenarios.take(rows)
        own_sources, runs, erupted = prepared(config, some, met, region)
        if request.common_particles:
            runs = [run._replace(seed=config.seed) for run in runs]
        for first in range(0, len(rows), size):
            part = slice(first, first + size)
            job = Job(met, own_sources[part], runs[part], precision, request)
            yield Task(rows[part], partial(_arrays, job, erupted[part], config.follow_h))


def region_around(request: Request) -> Region:
    """Where particles are followed."""
    points = np.vstack([request.sites_km, (0, 0), *([request.grid.rim_km] if request.grid else [])])
    low, high = points.min(axis=0), points.max(axis=0)
    low, high = (
        np.clip(end, -FARTHEST_KM, FARTHEST_KM) for end in (low - _MARGIN_KM, high + _MARGIN_KM)
    )
    return float(low[0]), float(high[0]), float(low[1]), float(high[1])


def _hours_followed(config: Config, scenarios: Scenarios) -> Floats:
    """If the weather lasts."""
    if config.follow_h or not scenarios.gridded:
        return np.full(len(scenarios), config.follow_h or MAX_SIMULATED_H)
    return scenarios["duration_h"] + MOST_AMPLE_H


def weather_groups(
    config: Config, scenarios: Scenarios, region: Region
) -> Iterator[tuple[Ints, MetFields]]:
    """Some rows at a time, with their weather. Steady winds are a profile for each row."""
    top_km = TOP_OVER_HEIGHT * float(scenarios.rise_km.max())
    if not (weather := scenarios.gridded):
        heights_km = met_fields.profile_heights_km(top_km)
        for first in range(0, len(scenarios), _PROFILES_AT_ONCE):
            rows = np.arange(first, min(first + _PROFILES_AT_ONCE, len(scenarios)))
            yield (
                rows,
                met_fields.steady_fields(scenarios.take(rows).weather_at(heights_km), _lat(config)),
            )
        return
    order = np.argsort(scenarios[START], kind="stable")
    starts, hours = scenarios[START][order], float(_hours_followed(config, scenarios).max())
    area = _area(weather, np.clip(region, -_FASTEST_KMH * hours, _FASTEST_KMH * hours))
    first, sharing_h = 0, 0.0  # until the weather's size is known
    while first < len(order):
        start_h = float(starts[first])
        latest_h = start_h + min(sharing_h, weather.record.unbroken_h(start_h))
        end = int(np.searchsorted(starts, latest_h, side="right"))
        if len(far := np.flatnonzero(np.diff(starts[first:end]) > hours)):
            end = first + int(far[0]) + 1
        later = weather._replace(start_h=start_h)
        met = met_fields.gridded_fields(later, area, starts[end - 1] - start_h + hours, top_km)
        yield order[first:end], met
        first = end
        sharing_h = max(
            _SHARED_WEATHER_VALUES / met.values.size * met.times * met.step_h, hours / 2
        )


def _area(weather: FromRecord, region: Floats) -> Area:
    """The longitudes and latitudes that hold a region, as far as the weather goes."""
    x, y = np.meshgrid(*np.linspace(region[::2], region[1::2], 41).T)
    vent = Degrees(weather.lon, weather.lat, 1.0, 1.0)
    east, north = vent.to_cells(np.column_stack([x.ravel(), y.ravel()])).T
    south, north = weather.lat + north.min(), weather.lat + north.max()
    west, east = east.min(), east.max()
    for pole in (-90, 90):
        if region[2] <= (pole - weather.lat) * KM_PER_DEGREE <= region[3]:
            west, east, south, north = -180, 180, min(south, pole), max(north, pole)
    return weather.record.clipped(Area(weather.lon + west, weather.lon + east, south, north))


def prepared(
    config: Config, scenarios: Scenarios, met: MetFields, region: Region
) -> tuple[list[Source], list[Transport], Floats]:
    """Each one's source and transport, and the fraction of its mass that erupts in time."""
    count, until_h = len(scenarios), _hours_followed(config, scenarios)
    first_time, start_h = np.arange(count), np.zeros(count)
    changes: tuple[Floats, Floats] = np.zeros(count), np.ones(count)  # profiles have had theirs
    if scenarios.gridded:
        until_h = np.minimum(until_h, met.last_h - scenarios[START])
        first_time = (
            ((scenarios[START] - met.first_h) / met.step_h).astype(int).clip(0, met.times - 2)
        )
        start_h = scenarios[START] - met.first_h - first_time * met.step_h
        changes = scenarios.wind_changes
    wind_sin, wind_cos = altered(np.zeros(count), np.ones(count), *changes)
    pulses = _pulses(config, scenarios, until_h)
    reach_km = max(map(abs, region)) - _MARGIN_KM + _NEAR_MAP_KM
    in_reach_h = np.minimum(until_h, reach_km / _SLOW_WIND_KMH)
    sizes = sources.joined(sources.size_strata(scenarios, config.bins.span))
    columns = (
        first_time,
        start_h,
        until_h,
        wind_cos,
        wind_sin,
        _KM2H_PER_M2S * scenarios.or_default("diffusivity_m2s", HORIZONTAL_DIFFUSIVITY_M2S),
        _KM2H_PER_M2S * scenarios.or_default("diffusivity_m2s", 0.0),
        spreading := scenarios.or_default("spreading", 1.0),
        np.interp(spreading, (0, 1), STEP_FACTORS),
        pulses.umbrella_km.any(axis=1),
        # In degrees, Ash3d gives a steady wind one bearing everywhere, so its path is a rhumb line.
        bool(scenarios.gridded) | ((spreading == 0) & bool(config.map_grid.degrees)),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    seeds = _seeds(config, scenarios)
    runs = [Transport._make((*row, region, seed)) for row, seed in zip(rows, seeds, strict=True)]
    erupted = pulses.deposit_km3.sum(axis=1) / (scenarios["volume_km3"] * scenarios.bulking)
    return sources.sources_of(scenarios, sizes, pulses, in_reach_h), runs, erupted


def _lat(config: Config) -> float:
    return config.place.lat if config.place else 0.0


def _pulses(config: Config, scenarios: Scenarios, until_h: Floats) -> sources.Pulses:
    lat, each = _lat(config), []
    for alone in by_pulse(config, scenarios).values():
        start_h = alone.or_default(PULSE_START, 0.0)
        lasting_h = np.clip(until_h - start_h, 1e-9, alone["duration_h"])
        km3 = alone["volume_km3"] * alone.bulking * lasting_h / alone["duration_h"]
        umbrella_km = [rate and radius_at_one_hour_km(rate, lat) for rate in alone.umbrella_kgs]
        each.append([start_h, start_h + lasting_h, alone.rise_km, km3, np.array(umbrella_km)])
    return sources.Pulses(*np.transpose(each, (1, 2, 0)))


def _seeds(config: Config, scenarios: Scenarios) -> list[int]:
    """From the config's seed and each one's inputs, so that its place in a batch does not matter.

    The amount is left out, so that twice as much ash takes the same paths.
    """
    names = sorted(scenarios.numbers.keys() - {*ALL_AMOUNTS, *DENSITIES})
    values = np.column_stack([scenarios[name] for name in names]) + 0.0
    texts = (str(config.seed).encode() + row.tobytes() for row in values)
    return [int.from_bytes(blake2b(text, digest_size=7).digest()) for text in texts]


def _arrays(job: Job, erupted: Floats, follow_h: float | None, call: Call) -> dict[str, Floats]:
    found: dict[str, Floats] = call(_simulated, job)
    for name in (results.LANDED, results.OUTFLOW, results.ALOFT):
        found[name] = found[name] * erupted
    stops_short = np.array([run.until_h for run in job.runs]) < (follow_h or np.inf) - 1e-4
    found[results.CUT_SHORT] = found[results.ALOFT] * stops_short
    found[results.ALOFT] = found[results.ALOFT] * ~stops_short
    return found | {results.UNERUPTED: np.maximum(1 - erupted, 0)}


def _simulated(job: Job) -> dict[str, Floats]:
    """On any worker. The budget is of the mass that erupts in time."""
    each = [
        outputs_of(follow(job.met, source, run, job.precision), source, job.request)
        for source, run in zip(job.sources, job.runs, strict=True)
    ]
    return {name: np.array([one[name] for one in each]) for name in each[0]}
