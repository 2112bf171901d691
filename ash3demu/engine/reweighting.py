"""Deposits at sites for many scenarios, from one set of particle paths for each wind profile.

A path depends only on the weather, the release height and the grain size. So the deposit from a
unit mass in each bin of height and size is worked out once. A scenario is then a weighted sum.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.config.config import Config
from ash3demu.core.inputs import (
    AGGREGATE_GRAINS,
    AGGREGATES,
    AMOUNTS,
    DENSITIES,
    GRAIN_INPUTS,
    WIND_FILE,
)
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine.particle_tasks import prepared, region_around, weather_groups
from ash3demu.engine.results import Request
from ash3demu.parallel import in_parallel
from ash3demu.physics.settling import drag_per_weight
from ash3demu.simulators.particles import sources, state
from ash3demu.simulators.particles.release import strata
from ash3demu.simulators.particles.sites import thickness_by_bin
from ash3demu.simulators.particles.solver import Precision, follow

_WEIGHTS_ONLY = {
    *AMOUNTS,
    *DENSITIES,
    *GRAIN_INPUTS,
    *AGGREGATES,
    "height_km",
    "suzuki_a",
    WIND_FILE,
}
_HEIGHT_BINS, _BINS_PER_PHI, _PARTICLES = 64, 4, 2**15
_NARROWEST_SD_PHI, _LEAST_SPREADING, _MOST_SUZUKI_A = 0.25, 0.5, 16.0  # that the bins resolve
_MOST_VALUES = 50_000_000


def can_reweight(config: Config, varied: Collection[str], prior: Scenarios, sites: int) -> bool:
    """Whether scenarios like these differ only in weights that the bins resolve."""
    free = set(_WEIGHTS_ONLY)
    if not (config.weather or config.follow_h):
        free.add("duration_h")
    spreads = [prior[name].min() for name in prior if name.endswith("_sd_phi")]
    profiles = len(prior.profiles.options) if prior.profiles else 1
    return (
        set(varied) <= free
        and config.source in ("line", "suzuki")
        and not (config.pulses or prior.tables or config.inputs.keys() & {*AGGREGATE_GRAINS})
        and "diffusivity_m2s" not in config.inputs  # whose walk ends at a top that the column sets
        and prior.or_default("spreading", 1.0).min() >= _LEAST_SPREADING
        and prior.or_default("suzuki_a", 1.0).max() <= _MOST_SUZUKI_A
        and min(spreads) >= _NARROWEST_SD_PHI
        and prior.rise_km.min() >= prior.rise_km.max() / 8
        and profiles * sites * _HEIGHT_BINS * len(_size_edges(config)) <= _MOST_VALUES
    )


def _size_edges(config: Config) -> Floats:
    first, last = config.bins.span
    return first + (np.arange((last - first) * _BINS_PER_PHI + 2) - 0.5) / _BINS_PER_PHI


class Reweighting:
    """Gives the thickness at a request's sites, for scenarios that `can_reweight` allows."""

    def __init__(self, config: Config, request: Request) -> None:
        self._config, self._request = config, request
        self._phi, self._rise_km = _size_edges(config), config.highest_km - config.ground_km
        self._responses: dict[str, Floats] = {}  # mm per km³, shaped (size and height, site)

    def __call__(self, scenarios: Scenarios) -> Floats:
        """In mm, shaped (scenario, site)."""
        winds = scenarios.profiles.names() if scenarios.profiles else np.full(len(scenarios), "")
        new = {wind: row for row, wind in enumerate(winds) if wind not in self._responses}
        examples = (scenarios.take(slice(row, row + 1)) for row in new.values())
        self._responses |= zip(
            new, in_parallel(self._response, examples) if new else (), strict=True
        )

        sizes = sources.joined(sources.size_strata(scenarios, self._config.bins.span))
        faces = np.linspace(0, self._rise_km, _HEIGHT_BINS + 1) / scenarios.rise_km[:, None]
        by_height = sources.mass_by_height(scenarios, faces).astype("f4")
        found = np.empty((len(scenarios), len(self._request.sites_km)))
        for row, wind in enumerate(winds):
            by_size = self._in_bins(*(values[row] for values in sizes[:3]))
            found[row] = np.outer(by_size, by_height[row]).ravel() @ self._responses[wind]
        return np.asarray(found * (scenarios["volume_km3"] * scenarios.bulking)[:, None])

    def _in_bins(self, low_phi: Floats, high_phi: Floats, mass: Floats) -> Floats:
        coarser = (self._phi[:, None] - low_phi) / np.maximum(high_phi - low_phi, 1e-9)
        return np.asarray(np.diff(coarser.clip(0, 1) @ mass), "f4")

    def _response(self, example: Scenarios) -> Floats:
        """From particles that are spread evenly over the highest column and over all sizes."""
        config, region = self._config, region_around(self._request)
        highest = replace(
            example, numbers={**example.numbers, "height_km": np.array([config.highest_km])}
        )
        ((_, met),) = weather_groups(config, highest, region)
        (source,), (run,), (erupted,) = prepared(config, highest, met, region)
        one, sizes = np.ones(1), len(self._phi) - 1
        drag = drag_per_weight(example["particle_density_kgm3"], example["shape_factor"])
        even = source._replace(
            sizes=strata(self._phi[:1], self._phi[-1:], one, one, *drag),
            heights=strata(0 * one, one, one, one),
            deposit_mm_km2=1e6 * float(erupted) * sizes * _HEIGHT_BINS,
        )
        precision = Precision(0.0, 1.0, _PARTICLES, _PARTICLES, config.particle_factor)
        landings = follow(met, even, run._replace(seed=config.seed), precision).landings
        size = (
            ((landings[state.OF_PHI] - self._phi[0]) * _BINS_PER_PHI).astype(int).clip(0, sizes - 1)
        )
        height = (landings[state.FROM_KM] * (_HEIGHT_BINS / self._rise_km)).astype(int)
        bins = size * _HEIGHT_BINS + height.clip(0, _HEIGHT_BINS - 1)
        return thickness_by_bin(landings, bins, sizes * _HEIGHT_BINS, self._request.sites_km)
