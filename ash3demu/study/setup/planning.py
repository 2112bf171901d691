"""From scenarios to the cases that a simulator runs. Only what is linear is split."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints, first_rows, row_numbers
from ash3demu.core.case import Case, Densities, Domain
from ash3demu.core.eruption import Eruption, Grain, Pulse
from ash3demu.core.grains import GrainClasses
from ash3demu.core.inputs import DENSITIES
from ash3demu.core.plan import Cases, Plan
from ash3demu.core.scenarios import Scenarios
from ash3demu.physics.fines import LEAST_FRACTION, weights_on_map
from ash3demu.physics.grid import Grid
from ash3demu.study.setup.config import Config

_SCENARIOS_AT_ONCE = 2000


class Known(NamedTuple):
    """What a study has already: its scenarios, and the cases that they need."""

    scenarios: Scenarios
    cases: Cases


def case_of(config: Config, scenarios: Scenarios, run: int, grains: Mapping[Grain, float]) -> Case:
    """One scenario's wind and column with these grains, on the study's map."""

    def value(name: str) -> float:
        return float(scenarios[name][run])

    source = scenarios.sources[run] if scenarios.sources else scenarios.usual_source
    total = sum(grains.values())
    eruption = Eruption(
        ground_km=scenarios.ground_km,
        pulse=Pulse(value("duration_h"), value("height_km")),
        source=source,
        suzuki_a=value("suzuki_a") if source == "suzuki" else None,
        grains={grain: weight / total for grain, weight in grains.items()},
    )
    return Case(
        eruption=eruption,
        weather=scenarios.weather_of(run),
        domain=Domain(config.map_grid, config.grid.layer_km),
        diffusivity_m2s=value("diffusivity_m2s"),
        densities=Densities(*map(value, DENSITIES)),
        max_step_h=config.grid.max_step_h,
        extras={name: value(name) for name in config.extras},
    )


def case_to_run(config: Config, scenarios: Scenarios, run: int, grain: Grain | None) -> Case:
    """The case of one class, or of all, on the stated extent or else clear of its walls."""
    if grain is None:
        grains = simulated_classes(config, scenarios.take(slice(run, run + 1))).in_scenario(0)
    else:
        grains = {grain: 1.0}
    case = case_of(config, scenarios, run, grains)
    return case if config.grid.x_km else case.on(case.clear_of_walls(config.map_grid))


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
    for start in range(0, len(scenarios) if config.bins.phi is None else 0, _SCENARIOS_AT_ONCE):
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
    classes, numbers = simulated_classes(config, scenarios), _Numbering(config)
    if config.bins.run == "together":
        run, grain, weight = np.arange(len(scenarios)), None, classes.fraction.sum(axis=1)
    else:
        run, which = np.nonzero(classes.fraction)
        grain, weight = classes.grains(run, which), classes.fraction[run, which]
    known = known or Known(scenarios, Cases(run[:0], None if grain is None else grain[:0]))
    before = len(known.cases.run)
    listed = [
        numbers.content(known.scenarios, known.cases),
        numbers.content(scenarios, Cases(run, grain)),
    ]
    content = row_numbers(np.vstack(listed).T)
    origin = first_rows(content)[content[before:]]  # where each part's content is first listed
    new = np.unique(origin[origin >= before])
    case = np.where(origin < before, origin, before + np.searchsorted(new, origin))

    # A case's map is stored for the densities of the scenario that first needed it.
    bulking = np.r_[known.scenarios.bulking[known.cases.run], scenarios.bulking[run]]
    weight = weight * (bulking[before:] / bulking[origin])
    part = row_numbers([run, case])  # a table may list one class twice
    first = first_rows(part)
    cases = Cases(run[new - before], None if grain is None else grain[new - before])
    return Plan(cases, run[first], case[first], np.bincount(part, weight).astype(float))


def one_case_each(runs: int) -> Plan:
    """The plan of imported results, in which each scenario stands for itself."""
    every = np.arange(runs)
    return Plan(Cases(every, None), every, every, np.ones(runs))


class _Numbering:
    """Rows of numbers that are equal just where cases' keys are, without making every case."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._numbers: dict[bytes, int] = {}

    def content(self, scenarios: Scenarios, cases: Cases) -> Floats:
        if cases.grain is None:
            classes = simulated_classes(self._config, scenarios)
            found = [self._of(scenarios, run, classes.in_scenario(run)) for run in cases.run]
            return np.array(found, float).reshape(-1, 1)
        transport: Ints = scenarios.transports()[cases.run]
        _, first, same = np.unique(transport, return_index=True, return_inverse=True)
        without_grains = np.array([self._of(scenarios, run, {}) for run in cases.run[first]])
        return np.column_stack([without_grains[same], cases.grain])

    def _of(self, scenarios: Scenarios, run: int, grains: Mapping[Grain, float]) -> int:
        key = case_of(self._config, scenarios, run, grains).key
        return self._numbers.setdefault(key, len(self._numbers))
