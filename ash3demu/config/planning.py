"""From scenarios to the cases that a simulator runs. Only what is linear is split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, first_rows, row_numbers
from ash3demu.config.config import Config
from ash3demu.config.domains import clear_of_walls
from ash3demu.config.starts import weather_needed
from ash3demu.core.case import Case, Densities, Domain
from ash3demu.core.eruption import Eruption, Grain, Pulse
from ash3demu.core.grains import GrainClasses
from ash3demu.core.inputs import DENSITIES, PULSE_START, WEIGHT_INPUTS
from ash3demu.core.own import LEAST_FOR_RULE_KM3, OwnRun
from ash3demu.core.plan import Cases, Plan
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.fines import LEAST_FRACTION, weights_on_map
from ash3demu.physics.grid import Grid
from ash3demu.waiting import counted

_SCENARIOS_AT_ONCE = 2000
# The most weather to cut at first, after the eruption. Sparse times cost less than a second run.
_FIRST_CUT_H, _FIRST_CUT_TIMES = 48.0, 16
_LONGER_CUT = 4  # times, for each further attempt


class Known(NamedTuple):
    """What a study has already: its scenarios, and the cases that they need."""

    scenarios: Scenarios
    cases: Cases


def by_pulse(config: Config, scenarios: Scenarios) -> dict[int, Scenarios]:
    """The scenarios as they would be with each pulse alone. Those after `follow_h` never erupt."""
    if not config.pulses or config.own_setup:  # whose pulses stay in one run, as they are written
        return {0: scenarios}
    table = config.pulses.table
    return {
        pulse: replace(scenarios, numbers=table.inputs_of(pulse, scenarios.numbers))
        for pulse in np.flatnonzero(table.start_h < (config.follow_h or np.inf)).tolist()
    }


def case_of(config: Config, scenarios: Scenarios, run: int, grains: Mapping[Grain, float]) -> Case:
    """The wind and column of a scenario of one pulse, with these grains, on the study's map."""

    def value(name: str) -> float:
        return float(scenarios[name][run])

    source = scenarios.sources[run] if scenarios.sources else scenarios.usual_source
    total = sum(grains.values())
    start_h = value(PULSE_START) if PULSE_START in scenarios.numbers else 0.0
    umbrella_kgs = None
    if source == "umbrella":
        umbrella_kgs = float(f"{scenarios.take(slice(run, run + 1)).umbrella_kgs[0]:.12g}")
    eruption = Eruption(
        ground_km=scenarios.ground_km,
        pulse=Pulse(value("duration_h"), value("height_km"), start_h),
        source=source,
        suzuki_a=value("suzuki_a") if source == "suzuki" else None,
        grains={grain: weight / total for grain, weight in grains.items()},
        umbrella_kgs=umbrella_kgs,
    )
    return Case(
        eruption=eruption,
        weather=own_run(config, scenarios, run) if config.own_setup else scenarios.weather_of(run),
        domain=Domain(config.map_grid, config.grid.layer_km),
        diffusivity_m2s=value("diffusivity_m2s"),
        densities=Densities(*map(value, DENSITIES)),
        max_step_h=config.grid.max_step_h,
        extras={name: value(name) for name in config.extras},
        follow_h=config.follow_h and config.follow_h - start_h,
    )


def own_run(config: Config, scenarios: Scenarios, run: int) -> OwnRun:
    """What a scenario gives the user's own control file."""
    assert config.own_setup
    inputs = {name: float(values[run]) for name, values in scenarios.numbers.items()}
    moving = {name: value for name, value in inputs.items() if name not in WEIGHT_INPUTS}
    if config.own_setup.linear:
        moving["unstopped"] = inputs["volume_km3"] <= LEAST_FOR_RULE_KM3
    else:
        moving = inputs
    if config.follow_h:
        inputs = {**inputs, "follow_h": config.follow_h}
    return OwnRun(inputs, repr(sorted(moving.items())), None, config.own_setup.arrival_times, {})


def _line_of(config: Config, grain: Grain) -> int:
    """A class's place in block 7 of the user's own control file."""
    return [(row[0], *row[2:]) for row in config.grains or ()].index(grain)


class Runnable(NamedTuple):
    """Cases that are ready for a simulator."""

    cases: list[Case]
    more_weather: bool  # whether the record may go on after the part that they carry


def cases_to_run(
    config: Config,
    scenarios: Scenarios,
    run: int,
    pulse: int,
    grains: Sequence[Grain | None],
    attempt: int = 0,
) -> Runnable:
    """One pulse's timed case for each of these classes, where None stands for all together.

    Each is on the stated extent, or else clear of its walls. In degrees they share one domain and
    one cut of the weather, which is longer at each attempt.
    """
    one, maps = by_pulse(config, scenarios.take(slice(run, run + 1)))[pulse], config.map_grid
    mixes = [
        {grain: 1.0} if grain else simulated_classes(config, one).in_scenario(0) for grain in grains
    ]
    whole = replace(case_of(config, one, 0, {}), timed=maps)
    if own := whole.own:
        lines = (grain and _line_of(config, grain) for grain in grains)
        runs = (own._replace(grain_line=line, files=one.files) for line in lines)
        return Runnable([replace(whole, weather=run) for run in runs], False)

    def on_domain(case: Case) -> Case:
        if config.grid.has_extent:
            return case
        return case.on(clear_of_walls(case, maps, config.farthest_grid))

    if not maps.degrees:
        return Runnable([on_domain(whole.of_grains(mix)) for mix in mixes], False)
    hours = whole.until_h
    if one.gridded and not config.follow_h:
        ample_h = weather_needed(config, one).ample_h[0]
        after_h = max(_FIRST_CUT_H, _FIRST_CUT_TIMES * one.gridded.record.step_h)
        hours = min(1.5 * ample_h, one["duration_h"][0] + after_h) * _LONGER_CUT**attempt
    shared = on_domain(whole).with_weather(hours)
    return Runnable(list(map(shared.of_grains, mixes)), hours <= shared.until_h < whole.until_h)


def simulated_classes(
    config: Config, scenarios: Scenarios, grid: Grid | None = None
) -> GrainClasses:
    """The classes, each with its weight in the deposit on a grid, or 0 if it is not run.

    A weight is the class's share of the mass, except that automatic bins leave out fine ash that
    misses the grid. That grid is by default the study's map.
    """
    sizes = config.bins.sizes
    classes = scenarios.grain_classes(sizes)
    weights = np.array(classes.fraction)
    # What fine ash does is foreseen only for a steady wind that is followed to the end.
    foreseen = not any(
        (config.bins.phi, config.map_grid.degrees, config.follow_h, config.own_setup)
    )
    starts = range(0, len(scenarios) if foreseen else 0, _SCENARIOS_AT_ONCE)
    for start in counted(starts, "groups of scenarios"):
        part = slice(start, start + _SCENARIOS_AT_ONCE)
        bins, column = (part, slice(len(sizes))), scenarios.take(part).column(config.grid.layer_km)
        fall_ms = column.fall_ms(
            classes.phi[bins].T, classes.density_kgm3[bins].T, classes.shape[bins].T
        )
        weights[bins] = weights_on_map(column, fall_ms, weights[bins], grid or config.map_grid)
    weights[weights < LEAST_FRACTION] = 0
    return classes._replace(fraction=weights)


def make_plan(config: Config, scenarios: Scenarios, known: Known | None = None) -> Plan:
    """The cases that the scenarios need. One with the same content as another is never repeated."""
    numbers = _Numbering(config)
    wanted, weight = _parts(config, scenarios)
    run = wanted.run
    known = known or Known(scenarios, wanted.take(slice(0)))
    before = len(known.cases.run)
    listed = [numbers.content(known.scenarios, known.cases), numbers.content(scenarios, wanted)]
    content = row_numbers(np.vstack(listed).T)
    origin = first_rows(content)[content[before:]]  # where each part's content is first listed
    new = np.unique(origin[origin >= before])
    case = np.where(origin < before, origin, before + np.searchsorted(new, origin))

    # A case's map is stored for the densities of the scenario that first needed it.
    bulking = np.r_[known.scenarios.bulking[known.cases.run], scenarios.bulking[run]]
    weight = weight * (bulking[before:] / bulking[origin])
    part = row_numbers([run, case])  # a table may list one class twice
    first = first_rows(part)
    weights = np.bincount(part, weight).astype(float)
    return Plan(wanted.take(new - before), run[first], case[first], weights)


def _parts(config: Config, scenarios: Scenarios) -> tuple[Cases, Floats]:
    """Every case of every scenario with its weight, in order of scenario and then of pulse."""
    found = []
    for pulse, some in by_pulse(config, scenarios).items():
        classes = simulated_classes(config, some)
        if config.bins.run == "together":
            run, grain, weight = np.arange(len(some)), None, classes.fraction.sum(axis=1)
        else:
            run, which = np.nonzero(classes.fraction)
            grain, weight = classes.grains(run, which), classes.fraction[run, which]
        share = config.pulses.table.shares[pulse] if config.pulses and not config.own_setup else 1.0
        found.append((run, np.full(len(run), pulse), grain, share * weight))
    runs, pulses, grains, weights = zip(*found, strict=True)
    cases = Cases(np.hstack(runs), np.hstack(pulses), None if grain is None else np.vstack(grains))
    order = np.argsort(cases.run, kind="stable")
    return cases.take(order), np.hstack(weights)[order]


def one_case_each(runs: int) -> Plan:
    """The plan of imported results, in which each scenario stands for itself."""
    every = np.arange(runs)
    return Plan(Cases(every, 0 * every, None), every, every, np.ones(runs))


class _Numbering:
    """Rows of numbers that are equal just where cases' keys are, without making every case."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._numbers: dict[bytes, int] = {}

    def content(self, scenarios: Scenarios, cases: Cases) -> Floats:
        found = np.empty((len(cases.run), 1 if cases.grain is None else 4))
        for pulse, some in by_pulse(self._config, scenarios).items():
            found[cases.pulse == pulse] = self._of_pulse(some, cases.take(cases.pulse == pulse))
        return found

    def _of_pulse(self, scenarios: Scenarios, cases: Cases) -> Floats:
        if cases.grain is None:
            classes = simulated_classes(self._config, scenarios)
            found = [self._of(scenarios, run, classes.in_scenario(run)) for run in cases.run]
            return np.array(found, float).reshape(-1, 1)
        # With the user's own control file, the amount may matter too, which only the key knows.
        transport: Ints = cases.run if self._config.own_setup else scenarios.transports()[cases.run]
        _, first, same = np.unique(transport, return_index=True, return_inverse=True)
        without_grains = np.array([self._of(scenarios, run, {}) for run in cases.run[first]])
        return np.column_stack([without_grains[same], cases.grain])

    def _of(self, scenarios: Scenarios, run: int, grains: Mapping[Grain, float]) -> int:
        key = case_of(self._config, scenarios, run, grains).key
        return self._numbers.setdefault(key, len(self._numbers))
