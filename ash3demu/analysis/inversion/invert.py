"""From a table of observations to the posterior of the eruption, and how well it fits."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from ash3demu.analysis.inversion.convergence import Progress, converged
from ash3demu.analysis.inversion.coordinates import Coordinates
from ash3demu.analysis.inversion.likelihood import Likelihood
from ash3demu.analysis.inversion.resuming import Checkpoint, fingerprint
from ash3demu.analysis.inversion.summary import MedianMap, fit_table, median_map, with_dates
from ash3demu.analysis.inversion.target import Forward, Target
from ash3demu.analysis.inversion.verdict import failure
from ash3demu.analysis.population import Population
from ash3demu.analysis.sources.base import DepositSource
from ash3demu.analysis.sources.choosing import Origin, open_source
from ash3demu.arrays import Bools, Floats
from ash3demu.config.config import MAX_SITES, Sites
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError
from ash3demu.formats.guard import noting_inputs
from ash3demu.formats.observations import Observations, TableOptions, read_observations
from ash3demu.formats.places import positions_km

MAX_STEPS = 1500
LEAST_MEASURED = 3
_DRAWS, _PREDICTED_DRAWS = 4000, 128
_SAME_SITE_KM = 0.002

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inversion:
    """The posterior of an eruption, and the deposit that it predicts."""

    population: Population
    observations: Observations
    seed: int
    posterior: pd.DataFrame  # a row for each draw
    summary: pd.DataFrame  # a row for each free input
    fit: pd.DataFrame  # a row for each observation
    deposit: MedianMap | None
    steps: int
    evaluations: int  # of the emulator
    extrapolated: float  # the share of draws outside its training ranges
    failure: str | None  # that the model cannot explain the deposit, and how badly
    warnings: list[str]

    def __repr__(self) -> str:
        lines = f"Inversion of {len(self.fit)} sites:", self.summary.to_string(index=False)
        return "\n".join([*lines, *filter(None, [self.failure]), *self.warnings])


@noting_inputs
def invert(
    emulator: Origin,
    observations: str | Path,
    *,
    inputs: str | Path | None = None,
    fix: Mapping[str, float | str] | None = None,
    hold_out: float | Sequence[bool] = 0.0,
    seed: int | None = None,
    max_steps: int = MAX_STEPS,
    maps: bool = True,
    using: str | None = None,
    allow_extrapolation: bool = False,
    checkpoint: str | Path | None = None,
    progress: Progress | None = None,
    **table: Any,
) -> Inversion:
    """Infer the eruption that left a measured deposit, with the config's ranges as priors.

    `emulator` may be a study or a config too. A config's deposits come from particles.
    `hold_out` is a share of the sites, or marks each. `table` are the `TableOptions`.
    The sampler's state is kept in any `checkpoint` file, and the same call resumes from it.
    It is yours to remove, once the result is safe.
    `progress` gets the numbers of trial eruptions that are done and that seem needed.
    """
    source = open_source(emulator, using, prefer_exact=False)
    population = Population.of(source, inputs, None).fixing(fix or {}).seeded(seed)
    config, rng = population.config, np.random.default_rng(population.config.seed)
    found = _read(source, Path(observations), TableOptions(**table))
    held = _held_out(hold_out, len(found), rng)
    if (measured := int((found.bound[~held] == 0).sum())) < LEAST_MEASURED:
        raise InputError(
            f"{found.path} leaves {measured} measured value(s) to fit, apart from zeros and "
            f"bounds. At least {LEAST_MEASURED} are needed."
        )
    used = found.take(~held)
    if source.simulates:  # an automatic map grows to hold the observations
        source = source.following(config, population.library).only_at(_as_sites(found))
    coordinates = Coordinates(config, population.library)
    if not coordinates.free:
        raise InputError("Every input is fixed, so there is nothing to infer. Use `predict`.")
    prior = coordinates.scenarios(coordinates.start(max(1000, coordinates.profiles), rng))
    population.admit(prior, allow_extrapolation)

    target = Target(coordinates, _forward(source, used, prior), Likelihood(used))
    priors = {name: span for name, span in config.inputs.items() if not span.fixed}
    with threadpool_limits(1):
        path = Path(checkpoint) if checkpoint else None
        kept = Checkpoint(path, fingerprint(population, used, target) if path else "", config.seed)
        draws, state = converged(target, priors, max_steps, kept, progress)
    rows = np.sort(rng.permutation(len(draws.table))[:_DRAWS])
    scenarios, posterior = draws.scenarios.take(rows), draws.table.iloc[rows].reset_index(drop=True)
    some = rng.permutation(len(rows))[:_PREDICTED_DRAWS]
    typical = scenarios.take(some)
    sds = posterior["discrepancy_sd"].to_numpy()[some]
    fit = fit_table(found, held, typical, _forward(source, found), sds, rng)
    outside = float(source.extrapolated(typical).mean())
    warnings = _warnings(draws.summary, outside)
    for warning in warnings:
        log.warning("%s", warning)
    deposit = None
    if maps and source.why_no_maps:
        log.warning("There is no map. %s", source.why_no_maps)
    elif maps:
        deposit = median_map(source, typical, source.map_around(found.km))
    posterior, summary = with_dates(posterior, draws.summary)
    return Inversion(
        population=population,
        observations=found,
        seed=config.seed,
        posterior=posterior,
        summary=summary,
        fit=fit,
        deposit=deposit,
        steps=state.steps,
        evaluations=state.evaluations,
        extrapolated=outside,
        failure=failure(fit, float(np.median(sds))),
        warnings=warnings,
    )


def _read(source: DepositSource, path: Path, options: TableOptions) -> Observations:
    config = source.config
    found = read_observations(path, lambda table: positions_km(table, config.place), options)
    if found.quantity == "value":
        raise InputError(f"{path}: the column value has no unit. Give --unit, such as mm or kg/m2.")
    if len(found) > MAX_SITES:
        raise InputError(f"{path} has more sites than the limit of {MAX_SITES:,}.")
    if not source.why_no_maps:
        inside = np.array([source.site_area.holds(x, y) for x, y in found.km])
        where = (
            "the grid" if source.simulates else "the emulator's grid"
        ) + f", {source.site_area}"
    else:
        apart = KDTree(list(source.sites.values())).query(found.km)[0]
        inside = np.asarray(apart) <= _SAME_SITE_KM
        where = "the sites that this emulator knows (a physics or field one knows its whole grid)"
    return found.within(inside, where, options.skip_outside)


def _held_out(hold_out: float | Sequence[bool], sites: int, rng: np.random.Generator) -> Bools:
    if not isinstance(hold_out, float | int):
        if len(hold_out) != sites:
            raise InputError(f"There are {sites} sites, and hold_out marks {len(hold_out)}.")
        return np.array(hold_out, bool)
    if not 0 <= hold_out < 1:
        raise InputError(f"The share to hold out must be from 0 to under 1, not {hold_out:g}.")
    return np.asarray(rng.permutation(sites) < np.ceil(hold_out * sites))


def _as_sites(found: Observations) -> Sites:
    return {str(i): (x, y) for i, (x, y) in enumerate(found.km.tolist())}


def _forward(source: DepositSource, found: Observations, prior: Scenarios | None = None) -> Forward:
    """Predicts what was measured, where it was measured. With a `prior`, it is for the sampler."""
    if not source.why_no_maps:
        source = source.with_sites(_as_sites(found))
    predict = source.at_sites if prior is None else source.predictor(prior)
    nearest = KDTree(list(source.sites.values())).query(found.km)[1]

    def forward(scenarios: Scenarios) -> tuple[Floats, Floats]:
        deposit = predict(scenarios)
        per_mm = scenarios.kgm2_per_mm[:, None] if found.quantity == "load" else 1.0
        return deposit.mean[:, nearest] * per_mm, deposit.sd[:, nearest] * per_mm

    return forward


def _warnings(summary: pd.DataFrame, extrapolated: float) -> list[str]:
    found = [
        f"{name} {remark}, so the prior cuts its interval short. Widen its range if that is "
        "plausible."
        for name, remark in zip(summary["input"], summary["remark"], strict=True)
        if remark.startswith("presses")
    ]
    if extrapolated:
        found.append(f"{extrapolated:.0%} of the posterior is outside the training ranges.")
    return found
