"""Scenarios drawn from a config's distributions."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.config.config import Config
from ash3demu.config.library import Library, config_grains
from ash3demu.config.starts import (
    Need,
    report_starts,
    start_problem,
    starts_at,
    usable_starts,
    weather_needed,
)
from ash3demu.core.eruption import volume_from
from ash3demu.core.gridded import label_hours
from ash3demu.core.inputs import AMOUNTS, START, WIND_FILE
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.errors import InputError
from ash3demu.weather.record import Record

_CORNERS = 256


def varied_inputs(config: Config, library: Library) -> list[str]:
    """The inputs that vary, sorted so that the order of a config's lines changes no design."""
    names = [name for name, span in config.inputs.items() if not span.fixed]
    if len(library.drawn) > 1:
        names.append(WIND_FILE)
    if config.has_starts and fixed_start(config) is None:
        names.append(START)
    return sorted(names)


def fixed_start(config: Config) -> Floats | None:
    """The config's start under gridded weather in hours since 1970, if it gives just one."""
    if config.has_starts and config.start and len(set(config.start)) == 1:
        return label_hours(config.start[:1])
    return None


def with_amounts(config: Config, numbers: Mapping[str, Floats]) -> dict[str, Floats]:
    """The inputs, with the volume and all else that follows from them."""
    if config.pulses:
        return {**config.pulses.table.totals(numbers), **numbers}
    amount = next(name for name in AMOUNTS if name in numbers)
    return {"volume_km3": volume_from(amount, numbers), **numbers}


def scenarios_at(config: Config, library: Library, shares: Floats) -> Scenarios:
    """The scenarios at points in the unit cube, which has an axis for each varied input."""
    share = dict(zip(varied_inputs(config, library), shares.T, strict=True))
    scenarios = _undated(config, library, share, len(shares))
    if (spans_h := library.spans_h) is None and not (config.own_setup and config.start):
        return scenarios
    if (start := fixed_start(config)) is None:
        if spans_h is None:  # only Ash3d reads the weather of a user's own set-up
            usable = np.round(60 * label_hours(config.start or ())).astype(int)[None]
        else:
            usable = usable_starts(config, spans_h, most_weather_needed(config))
        start = starts_at(usable, share[START])
    numbers = {**scenarios.numbers, START: np.resize(start, len(shares))}
    return library.attached(config, replace(scenarios, numbers=numbers))


def _undated(config: Config, library: Library, share: dict[str, Floats], runs: int) -> Scenarios:
    numbers = {
        name: np.full(runs, span.low) if span.fixed else span.at(share[name])
        for name, span in config.inputs.items()
    }
    profiles = tables = None
    if drawn := library.drawn:
        which = np.minimum(share.get(WIND_FILE, np.zeros(runs)) * len(drawn), len(drawn) - 1)
        profiles = Choice(drawn, which.astype(int)).take(slice(None))
    if table := config_grains(config):
        tables = Choice([table], np.zeros(runs, int))
    return Scenarios(with_amounts(config, numbers), config.source, profiles=profiles, tables=tables)


def corner_scenarios(config: Config) -> Scenarios:
    """Scenarios with each input at one end of its range or the other, and with no weather."""
    rng = np.random.default_rng(0)
    corners = {name: rng.integers(2, size=_CORNERS).astype(float) for name in sorted(config.inputs)}
    return _undated(config, Library(), corners, _CORNERS)


def most_weather_needed(config: Config) -> Need:
    """What the config's most extreme eruptions need."""
    return weather_needed(config, corner_scenarios(config))


def check_drawn_starts(config: Config, record: Record, scenarios: Scenarios) -> None:
    """Refuse a fixed start that the weather cannot serve, or say where the starts came from."""
    if fixed_start(config) is None:
        report_starts(config, record.spans(), most_weather_needed(config))
    elif problem := start_problem(config, record, scenarios):
        raise InputError(f"inputs.start: {problem.message}.")


def latin_hypercube(
    config: Config, runs: int, seed: int, batch: int = 0, library: Library | None = None
) -> Scenarios:
    """A Latin hypercube of scenarios. Each batch has its own stream, so a seed never repeats."""
    library = library or Library.of(config)
    axes, rng = len(varied_inputs(config, library)), np.random.default_rng([seed, batch])
    # Not scipy.stats.qmc, which takes longer to import than most designs take to write.
    edges = np.linspace(0, 1, runs + 1)[:, None]
    shares = edges[:-1] + np.diff(edges, axis=0) * rng.random((runs, axes))
    for axis in range(axes):
        shares[:, axis] = shares[rng.permutation(runs), axis]
    return scenarios_at(config, library, shares)
