"""Runs the sampler until its chain converges, and says how far there is to go."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ash3demu.analysis.inversion.resuming import Checkpoint
from ash3demu.analysis.inversion.sampling import CROWD, WALKERS, State, sample
from ash3demu.analysis.inversion.summary import diagnose, summarise
from ash3demu.analysis.inversion.target import Target
from ash3demu.config.sections import Range
from ash3demu.core.inputs import WIND_FILE
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import Ash3demuError

LEAST_ESS, MOST_RHAT = 400, 1.05
DISCREPANCY = ("discrepancy_sd", "discrepancy_shared", "discrepancy_range_km")
_FEWEST_STEPS, _USUAL_STEPS = 20, 55
_CHECKED_OFTEN = 100  # steps. A longer chain is checked after each block.

Progress = Callable[[int, int], None]

log = logging.getLogger(__name__)


class Draws(NamedTuple):
    """A chain's points, a step at a time."""

    scenarios: Scenarios
    table: pd.DataFrame  # the free quantities. A start is in hours since 1970
    summary: pd.DataFrame
    ess: float  # the least
    least_known: str  # the quantity that has it
    rhat: float  # the largest

    @property
    def shortfall(self) -> float:
        """How many times as long the chain must be. R-hat² - 1 falls as one over its length."""
        return max(LEAST_ESS / self.ess, (self.rhat**2 - 1) / (MOST_RHAT**2 - 1))

    def __str__(self) -> str:
        return (
            f"effective sample size {self.ess:.0f} (for {self.least_known}), R-hat {self.rhat:.3f}"
        )


def draws_of(target: Target, state: State, priors: dict[str, Range]) -> Draws:
    """The eruptions and discrepancies in a state's chain, and how well each quantity is known."""
    points, anchors = state.settled
    shape, free = points.shape[:2], target.coordinates.free
    points = points.reshape(-1, points.shape[2])
    fast = target.fast(points, anchors.reshape(-1, 2))
    scenarios = target.coordinates.scenarios(points, fast.log_amount)
    mass = scenarios["volume_km3"] * scenarios["magma_density_kgm3"] * 1e9
    totals = {
        "volume_km3": scenarios["volume_km3"],
        "mass_kg": scenarios.numbers.get("mass_kg", mass),
        "height_km": scenarios["height_km"],
    }
    numbers = {name: values for name, values in totals.items() if np.ptp(values) > 0}
    numbers |= {name: values for name, values in scenarios.numbers.items() if name in free}
    discrepancy = dict(zip(DISCREPANCY, fast.discrepancy.T, strict=True))
    summary = summarise({k: v.reshape(shape) for k, v in (numbers | discrepancy).items()}, priors)
    checks = dict(zip(summary["input"], summary[["ess", "rhat"]].to_numpy(), strict=True))
    winds = {}
    if WIND_FILE in free:
        kinds = points[:, 0].astype(int).reshape(shape)
        popular = np.argsort(np.argsort(np.bincount(kinds.ravel())))
        checks[WIND_FILE] = np.array(diagnose(popular[kinds].astype(float)))
        winds[WIND_FILE] = scenarios.records[WIND_FILE].names()
    worst, rhat = min(checks, key=lambda name: checks[name][0]), max(r for _, r in checks.values())
    table = pd.DataFrame({**numbers, **winds, **discrepancy})
    return Draws(scenarios, table, summary, checks[worst][0], worst, rhat)


def converged(
    target: Target,
    priors: dict[str, Range],
    max_steps: int,
    checkpoint: Checkpoint,
    progress: Progress | None,
) -> tuple[Draws, State]:
    """Sample until every quantity is known well enough, from wherever an earlier run stopped.

    `progress` gets the numbers of calls of the emulator that were made and that seem needed.
    """
    first, wanted_steps = checkpoint.load(), float(_USUAL_STEPS)
    for state in sample(target, first):
        if state.steps >= _FEWEST_STEPS and (state.whole or state.steps < _CHECKED_OFTEN):
            draws = draws_of(target, state, priors)
            if draws.shortfall <= 1:
                log.info("Converged in %s steps: %s.", f"{state.steps:,}", draws)
                return draws, state
            if state.steps >= max_steps:
                break
            wanted_steps = state.steps * draws.shortfall
        if state.whole:
            checkpoint.save(state)
        if progress:
            stages = 0 if state.warm else 1 + np.log2(1 / (state.heat or 0.1))
            left = stages * CROWD + WALKERS * max(min(wanted_steps, max_steps) - state.steps, 1)
            done = state.evaluations - first.evaluations
            progress(done, done + int(left))
    checkpoint.discard()
    raise Ash3demuError(
        f"The chain has not converged after {state.steps:,} steps: {draws}, where at least "
        f"{LEAST_ESS} and at most {MOST_RHAT} are needed. There is no result. Raise --max-steps, "
        "or --fix inputs that the deposit cannot tell apart."
    )
