"""Hazard curves and maps: given an eruption or, for classes of eruptions with rates, in a year."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ash3demu.analysis.assessment import Annual, Hazard, Tables
from ash3demu.analysis.classes import SEASONS, Inputs, read_inputs
from ash3demu.analysis.counting import Counts, Progress, Question, count
from ash3demu.analysis.draws import STREAM, Draws
from ash3demu.analysis.hazard_maps import about_map, count_with_maps, maps_of, most_cells
from ash3demu.analysis.mixing import MAP_BINS, MixedMaps, out_of_reach
from ash3demu.analysis.population import Population
from ash3demu.analysis.sources.choosing import Origin, open_source
from ash3demu.analysis.sources.shortfall import Caution
from ash3demu.arrays import Floats
from ash3demu.config.config import MAX_RUNS, SitesOrTable
from ash3demu.config.rules import unerupted
from ash3demu.engine.execution import Workers
from ash3demu.engine.grid_error import compared_rows
from ash3demu.errors import InputError, one_of
from ash3demu.formats.guard import noting_inputs
from ash3demu.study.execution.workers import workers_for

THRESHOLDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
MAX_THRESHOLDS = 200
YEARS = 50.0
RETURN_PERIODS_YR = (10, 100, 1000, 10_000)


@noting_inputs
def hazard(
    emulator: Origin,
    scenarios: int = 1000,
    *,
    inputs: Mapping[str, Any] | str | Path | None = None,
    seed: int | None = None,
    sites: SitesOrTable | None = None,
    quantity: str = "load",
    thresholds: Iterable[float] = THRESHOLDS,
    years: float | None = None,
    return_periods: Iterable[float] | None = None,
    maps: bool = True,
    using: str | None = None,
    allow_extrapolation: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    cluster: str | Path | None = None,
    resume_in: str | Path | None = None,
    progress: Progress | None = None,
) -> Hazard:
    """The chance of exceeding each threshold, at the sites and on a map.

    `emulator` may be a study or a config too. `thresholds` are in kg/m² for the quantity load, and
    in mm for thickness. A config is simulated with particles, and a study on its grid if
    possible, unless `using` says otherwise.
    Progress is saved in the folder `resume_in`, and a later call goes on from there.
    """
    question = asking(scenarios, quantity, thresholds, progress, resume_in)
    source = open_source(emulator, using, prefer_exact=True)
    population = Population.own(source, sites)
    given = read_inputs(population, inputs, using)
    if not given.classes and (years is not None or return_periods is not None):
        raise InputError("Years need eruption `classes` with their rates. Give them in --inputs.")
    periods = _levels(
        RETURN_PERIODS_YR if return_periods is None else return_periods, "return periods"
    )
    (span,) = _levels([YEARS if years is None else years], "years")

    def drawn(number: int, one: Population, workers: Workers) -> Draws:
        one = one.with_weather_known().seeded(seed)
        one = replace(one, source=(source := replace(one.source, workers=workers)))
        wanted = len(source.own_scenarios or range(scenarios))
        return Draws(one, wanted, STREAM + number)

    populations = [one.population for one in given.classes] or [given.population]
    with workers_for(source.config, jobs, scheduler, cluster) as workers:
        each = [drawn(number, one, workers) for number, one in enumerate(populations)]
        return assess(given, each, question, maps, allow_extrapolation, float(span), periods)


def asking(
    scenarios: int,
    quantity: str,
    thresholds: Iterable[float],
    progress: Progress | None,
    folder: str | Path | None = None,
) -> Question:
    """The user's options, checked."""
    if not 1 <= scenarios <= MAX_RUNS:
        raise InputError(f"Draw from 1 to the limit of {MAX_RUNS:,} scenarios, not {scenarios:,}.")
    return Question(
        one_of(quantity, ("load", "thickness"), "quantity"),
        _levels(thresholds, "thresholds"),
        progress or (lambda done, wanted: None),
        None if folder is None else Path(folder),
    )


def _levels(given: Iterable[float], what: str) -> Floats:
    levels = np.unique(np.array(list(given) if np.iterable(given) else given, float))
    if not (1 <= len(levels) <= MAX_THRESHOLDS and np.isfinite(levels).all() and levels[0] > 0):
        raise InputError(f"Give from 1 to {MAX_THRESHOLDS} {what}, all above 0.")
    return levels


def assess(
    given: Inputs,
    each: Sequence[Draws],
    question: Question,
    maps: bool = True,
    allow_extrapolation: bool = False,
    years: float = YEARS,
    periods_yr: Floats | None = None,
) -> Hazard:
    """Count the draws of each class, or of the one population, and add them up."""
    names, config = [one.name for one in given.classes], given.population.config
    extrapolated = sum(one.population.admit(one.sample, allow_extrapolation, True) for one in each)
    sources = [one.population.source for one in each]
    notes = list(dict.fromkeys(source.description for source in sources))
    if maps and (why_not := next(filter(None, (one.why_no_maps for one in sources)), None)):
        notes.append(f"There are curves and no maps. {why_not}")
        maps = False
    rates = np.array([one.rate_per_year for one in given.classes] or [1.0])
    weights, mixed, counted, abouts, beyond = rates / rates.sum(), None, [], [], []
    if names and maps:
        question = question._replace(map_bins=MAP_BINS)
        mixed = MixedMaps(config, most_cells(question, config.map_grid, 3))
    for number, (draws, weight) in enumerate(zip(each, weights, strict=True)):
        own = question._replace(progress=_part_of(question.progress, each, number))
        counts = count_with_maps(draws, own) if maps else count(draws, own, None)
        counted.append(counts)
        abouts.append(_notes(counts))
        beyond.append(out_of_reach(counts) if weight > weights.min() else np.array(False))
        if mixed:
            mixed.add(counts, weight)
    notes += (shared := [note for note in abouts[0] if all(note in about for about in abouts)])
    for name, about in zip(names, abouts, strict=False):
        notes += [type(note)(f"{name}: {note}") for note in about if note not in shared]

    tables, annual, found = Tables(counted, weights, beyond), None, maps_of(counted[0])
    seasons = tables.seasons(given.seasons)
    compared = set() if seasons is None else set(seasons["season"])
    if given.seasons != SEASONS and (lacking := [s for s in given.seasons if s not in compared]):
        notes.append(
            Caution(
                f"There are no curves for the season(s) {', '.join(lacking)}. That needs dated "
                "weather in two seasons or more, with scenarios of every class in each."
            )
        )
    if names:
        assert periods_yr is not None
        returning = 1 / (rates.sum() * periods_yr)  # the share of eruptions that come so often
        annual = Annual(
            given.classes, years, periods_yr, tables.exceeded(returning), tables.shares(names)
        )
        found = mixed.maps(returning) if mixed else None
        notes += [
            Caution(
                f'Class "{name}" erupts about {rate * periods_yr[too_long][0]:,.0f} times in '
                f"{periods_yr[too_long][0]:,g} years, but only {counts.scenarios:,} eruptions were "
                "simulated. Loads from this return period on may be too low. Raise -n."
            )
            for name, rate, counts in zip(names, rates, counted, strict=True)
            if (too_long := rate * periods_yr > counts.scenarios).any()
        ]
    return Hazard(
        population=given.population if names else each[0].population,
        scenarios=sum(one.scenarios for one in counted),
        any_aloft=any(one.shortfall.any_aloft for one in counted),
        seed=each[0].population.config.seed,
        extrapolated=extrapolated,
        notes=notes,
        quantity=question.quantity,
        thresholds=question.thresholds,
        curves=tables.curves(annual),
        towns=tables.towns(),
        seasons=seasons,
        at_sites=tables.exceeded(),
        maps=found,
        annual=annual,
    )


def _part_of(progress: Progress, each: Sequence[Draws], number: int) -> Progress:
    sizes = [draws.wanted for draws in each]
    return lambda done, _: progress(sum(sizes[:number]) + done, sum(sizes))


def _notes(counts: Counts) -> list[str]:
    draws, spread, config = counts.draws, counts.spread, counts.draws.population.config
    notes = [*draws.population.source.cautions]
    varies = config.weather or len(draws.population.library.drawn) > 1
    if spread.judges_record:
        notes.append(
            f"The bands allow for drawing on only {spread.record_days:,.0f} days of weather."
        )
    elif varies and not config.start:
        why = "is under four weeks" if spread.record_days else "has no dates"
        notes.append(
            Caution(
                f"The weather drawn {why}, so no band shows how it may differ from the climate."
            )
        )
    if (going_on := (to_come := unerupted(draws.sample, config)) > 1e-6).any():
        notes.append(
            Caution(
                f"In {100 * going_on.mean():.3g}% of the scenarios, the eruption goes on after "
                f"{config.follow_h:g} hours. Up to {to_come.max():.1%} of the ash has yet to erupt "
                "then, and is counted neither as deposit nor as aloft."
            )
        )
    return [
        *notes,
        *counts.shortfall.notes(config),
        *about_map(counts, config),
        *_about_grid(counts),
    ]


def _about_grid(counts: Counts) -> list[str]:
    """What a grid's cells cost at the sites."""
    population, first = counts.draws.population, counts.draws.batch(0)
    compared = first.take(compared_rows(len(first)))
    found = population.source.grid_error(compared, counts.compared_mm)
    return [(Caution if found.matters else str)(line) for line in found.lines()] if found else []
