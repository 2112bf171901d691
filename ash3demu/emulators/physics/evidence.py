"""What the GP learns from: the simulator's deposit less the prior, over the prior's envelope."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.planning import simulated_classes
from ash3demu.core.grains import GrainClasses
from ash3demu.emulators.base import Training, TrainingMaps
from ash3demu.emulators.physics.prior import LIVE, Probes, Survey
from ash3demu.gp.sparse import Sums
from ash3demu.parallel import in_parallel

_ROWS = 200_000
_CELLS_PER_SIZE = 40
_NEAR_APPEAL = 20.0
# Powers of the envelope, between caring only for relative errors and only for millimetres.
_THICK_APPEAL, _THICK_WEIGHT = 0.55, 0.24
_MOST_RESIDUAL = 3.0
_LEAST_SHARE = 1e-3  # of an observation's envelope: a smaller term is left out of the fit


class Evidence(NamedTuple):
    """The observations that the correction is fitted to, and where each came from."""

    sums: Sums
    scenario: Ints  # of each observation
    place: Ints  # its cell or site
    phi: Floats  # of each row


def gather(training: Training) -> Evidence:
    """Sample cells of each unit run's map or, where there are no maps, take the sites' sums."""
    pieces = _from_maps(training, training.maps) if training.maps else _at_sites(training)
    x, share, counts, y, weight, *about = map(np.concatenate, zip(*pieces, strict=True))
    return Evidence(Sums(x, share, np.r_[0, counts.cumsum()], y, weight), *about)


def _at_sites(training: Training) -> list[tuple[Floats | Ints, ...]]:
    config, runs = training.config, len(training.scenarios)
    probes = Probes.of_points(config.map_grid, np.array(list(training.sites.values())))
    step = probes.scenarios_at_once(len(config.bins.sizes))

    def observe(start: int) -> tuple[Floats | Ints, ...]:
        rows = np.arange(start, min(start + step, runs))
        scenarios = training.scenarios.take(rows)
        survey = Survey(config, scenarios, simulated_classes(config, scenarios), probes.window)
        truth = training.per_km3[rows] / scenarios.mm_per_cell(config.grid.cell_km)[:, None]
        places = np.broadcast_to(np.arange(truth.shape[1]), truth.shape)
        return _observations(survey, probes, rows, places, truth)

    return in_parallel(observe, range(0, runs, step), counting="groups of runs")


def _from_maps(training: Training, maps: TrainingMaps) -> list[tuple[Floats | Ints, ...]]:
    config, grid = training.config, training.config.map_grid
    plan, grain = maps.plan, maps.plan.new.grain
    needed = np.isin(plan.part_run, training.runs)
    units, first = np.unique(plan.part_case[needed], return_index=True)
    scenario = np.searchsorted(training.runs, plan.part_run[needed][first])
    probes, sizes = Probes.of_cells(grid), 1 if grain is not None else len(config.bins.sizes)
    most = min(_CELLS_PER_SIZE * min(sizes, 4), grid.cells)
    each = int(np.clip(_ROWS // (sizes * len(units)), 2, most))
    # Cells near the sites and the vent are likelier, and the first site's own is always taken.
    sites_km = np.array(list(training.sites.values()))
    appeal = 1 + _NEAR_APPEAL * probes.nearness(np.vstack([sites_km, (0, 0)]))
    anchor = probes.nearness(sites_km[:1]).argmax()
    step = probes.scenarios_at_once(sizes)

    def observe(start: int) -> tuple[Floats | Ints, ...]:
        part = slice(start, start + step)
        scenarios = training.scenarios.take(scenario[part])
        if grain is None:
            # A run of all sizes together erupts 1 km³ of just those that are simulated.
            classes = simulated_classes(config, scenarios)
            classes.fraction[:] /= classes.fraction.sum(axis=1, keepdims=True)
        else:
            phi, density, shape = grain[units[part]].T[:, :, None]
            classes = GrainClasses(phi, density, shape, np.ones(phi.shape))
        survey = Survey(config, scenarios, classes, probes.window)
        size = survey.summed(survey.envelope)[:, probes.cells[:, 0]]
        # The shortest waits of a race between exponential clocks are a weighted sample.
        wait = np.random.default_rng(start).exponential(size=size.shape)
        wait /= size**_THICK_APPEAL * appeal * (size > LIVE) + 1e-30
        wait[:, anchor] = 0
        places = np.argpartition(wait, each - 1, axis=1)[:, :each]
        truth = np.take_along_axis(maps.case_shares(units[part]), places, axis=1)
        return _observations(survey, probes, scenario[part], places, truth)

    return in_parallel(observe, range(0, len(units), step), counting="groups of unit runs")


def _observations(
    survey: Survey, probes: Probes, scenario: Ints, places: Ints, truth: Floats
) -> tuple[Floats | Ints, ...]:
    """`places` and `truth` have a row for each of the survey's scenarios."""
    units = np.arange(len(survey.scenario))[:, None, None]
    cells, mix = probes.cells[places[survey.scenario]], probes.mix[places[survey.scenario]]
    terms = mix * survey.envelope[units, cells]
    size = survey.summed(terms.sum(axis=2))
    prior = survey.summed((mix * survey.prior[units, cells]).sum(axis=2))
    share = survey.fraction[:, None, None] * terms / size[survey.scenario, :, None]
    unit, column, corner = np.nonzero(
        (share > _LEAST_SHARE) & (survey.envelope[units, cells] > LIVE)
    )
    x = survey.describe(unit, cells[unit, column, corner]).astype(np.float32)
    observation = survey.scenario[unit] * places.shape[1] + column
    order = np.argsort(observation, kind="stable")
    kept, counts = np.unique(observation, return_counts=True)
    return (
        x[order],
        share[unit, column, corner][order],
        counts,
        np.minimum((truth - prior) / size, _MOST_RESIDUAL).ravel()[kept],
        size.ravel()[kept] ** _THICK_WEIGHT,
        scenario[kept // places.shape[1]],
        places.ravel()[kept],
        survey.classes.phi[survey.scenario, survey.bin][unit][order],
    )
