"""Scenarios as tasks for the built-in grid solver. Their unit runs are those of a study."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.config.config import Config
from ash3demu.config.planning import by_pulse, cases_to_run, simulated_classes
from ash3demu.core.case import Case
from ash3demu.core.eruption import Grain
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine import results
from ash3demu.engine.execution import Call, Task
from ash3demu.engine.results import Request
from ash3demu.engine.unit_runs import UnitRun, run_unit
from ash3demu.physics.arrival import summed_times_h
from ash3demu.physics.grid import Corners, Grid
from ash3demu.physics.timestep import MAX_SIMULATED_H
from ash3demu.simulators.base import Deadline, RunFailed
from ash3demu.simulators.builtin.simulator import Builtin

_CELLS_AT_ONCE = 2_000_000
_MAP_TIMES, _SITE_TIMES = (results.ARRIVAL, results.END), (results.SITE_ARRIVAL, results.SITE_END)

Parts = list[tuple[float, UnitRun]]  # a scenario's unit runs, each with its fraction of the mass


def grid_tasks(config: Config, scenarios: Scenarios, request: Request) -> Iterator[Task]:
    """On the config's own map. Scenarios that differ only in amount and sizes share their runs."""
    transport = scenarios.transports()
    order = np.argsort(transport, kind="stable")
    most = max(_CELLS_AT_ONCE // request.grid.cells, 1) if request.grid else len(order)
    for group in np.split(order, np.flatnonzero(np.diff(transport[order])) + 1):
        for rows in np.split(group, range(most, len(group), most)):
            yield Task(rows, partial(_arrays, config, scenarios.take(rows), request))


def _arrays(config: Config, some: Scenarios, request: Request, call: Call) -> dict[str, Floats]:
    parts: list[Parts] = [[] for _ in range(len(some))]
    for pulse, alone in (pulses := by_pulse(config, some)).items():
        classes = simulated_classes(config, alone)
        weights = [classes.in_scenario(row) for row in range(len(some))]
        fraction = config.pulses.table.shares[pulse] if config.pulses else 1.0
        run = partial(_unit_runs, config, some, pulse, request, call)
        if config.bins.run == "together":
            for row, own in enumerate(weights):
                parts[row].append((fraction * sum(own.values()), run(row, [None])[None]))
            continue
        runs = run(0, list(dict.fromkeys(grain for own in weights for grain in own)))
        for own_parts, own in zip(parts, weights, strict=True):
            own_parts += ((fraction * weight, runs[grain]) for grain, weight in own.items())
    # A unit run has the densities of the scenario that it was made for.
    made_for = some.bulking if config.bins.run == "together" else some.bulking[0]
    km3 = some["volume_km3"] * some.bulking / made_for
    each = [_added_up(*pair, request) for pair in zip(parts, km3, strict=True)]
    found = {name: np.array([one[name] for one in each]) for name in each[0]}
    # Each unit run's own budget has been checked. Sizes that are not run blow past the map.
    if config.pulses:
        found[results.UNERUPTED] += 1 - config.pulses.table.shares[list(pulses)].sum()
    accounted = sum(found[name] for name in results.BUDGET if name != results.OUTFLOW)
    return found | {results.OUTFLOW: np.maximum(1 - accounted, 0)}


def _unit_runs(
    config: Config,
    some: Scenarios,
    pulse: int,
    request: Request,
    call: Call,
    row: int,
    grains: list[Grain | None],
) -> dict[Grain | None, UnitRun]:
    """As in `run`, a case that outlasts its weather subset is run again with a longer one."""
    maps, timed = config.map_grid, None
    sites = maps.corners(request.sites_km)
    if request.outputs & {*_MAP_TIMES}:
        timed = maps
    elif request.outputs & {*_SITE_TIMES}:
        x, y = (np.r_[0, cells.ravel()].tolist() for cells in sites[:2])
        timed = maps.spanning(min(x), max(x), min(y), max(y))
    found: dict[Grain | None, UnitRun] = {}
    is_open_ended = not (config.follow_h or maps.degrees)
    for attempt in count():
        cases, more_weather = cases_to_run(config, some, row, pulse, grains, attempt)
        if is_open_ended:  # a study would leave such a run unfinished, and here it must count
            cases = [replace(case, follow_h=MAX_SIMULATED_H) for case in cases]
        done = call(_simulated, [case.timed_on(timed) for case in cases], maps, sites)
        if isinstance(done, str):
            raise RunFailed(done)
        if is_open_ended:
            done = [run._replace(cut_short=bool(run.aloft)) for run in done]
        found |= zip(grains, done, strict=True)
        if not (more_weather and (grains := [one for one in grains if found[one].cut_short])):
            break
    return found


def _simulated(cases: list[Case], maps: Grid, sites: Corners) -> list[UnitRun] | str:
    """On any worker. A failure comes back as its reason, or Dask would take it for its own."""
    try:
        return [run_unit(Builtin(), case, Deadline.start(np.inf), maps, sites) for case in cases]
    except RunFailed as failure:
        return str(failure)


def _added_up(parts: Parts, km3: float, request: Request) -> dict[str, Floats]:
    weights, runs = np.array([weight for weight, _ in parts]), [run for _, run in parts]
    mm = np.reshape([run.at_sites_mm for run in runs], (-1, len(request.sites_km)))
    found = {results.SITE_THICKNESS: km3 * weights @ mm}
    if request.outputs & {*_SITE_TIMES}:
        growths = [run.growth_at_sites for run in runs if run.growth_at_sites]
        found |= zip(_SITE_TIMES, summed_times_h(km3 * weights[:, None] * mm, growths), strict=True)
    if request.grid:
        mm = np.reshape([run.deposit.thickness_mm for run in runs], (-1, request.grid.cells))
        mm = km3 * weights[:, None] * mm
        found[results.THICKNESS] = mm.sum(axis=0)
        if request.outputs & {*_MAP_TIMES}:
            growths = [run.growth_on_map for run in runs if run.growth_on_map]
            found |= zip(_MAP_TIMES, summed_times_h(mm, growths), strict=True)
    aloft = weights * [run.aloft or 0.0 for run in runs]
    cut_short = aloft @ [run.cut_short for run in runs]
    return found | {
        results.LANDED: weights @ [run.deposit.landed_km3 for run in runs],
        results.ALOFT: aloft.sum() - cut_short,
        results.CUT_SHORT: cut_short,
        results.UNERUPTED: weights @ [max(1 - run.deposit.erupted_km3, 0) for run in runs],
    }
