"""What a posterior says of each input, and the deposit that it predicts: at sites and as a map."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from emcee.autocorr import integrated_time
from scipy.special import ndtri
from scipy.stats import rankdata

from ash3demu.analysis.inversion.likelihood import on_log_scale
from ash3demu.analysis.inversion.target import Forward
from ash3demu.analysis.sources.base import DepositSource
from ash3demu.arrays import Bools, Floats
from ash3demu.config.sections import Range
from ash3demu.core.gridded import date_labels
from ash3demu.core.inputs import START
from ash3demu.core.scenarios import Scenarios
from ash3demu.formats.observations import BOUND_SIGNS, Observations
from ash3demu.physics.grid import Grid

LEVELS = {"median": 0.5, "lower_90": 0.05, "upper_90": 0.95, "lower_95": 0.025, "upper_95": 0.975}
_DIRECTIONS = ("wind_from_deg", "wind_turn_deg")
_PRIOR_SD = 12**-0.5  # of a prior quantile
_NEAR_SDS = 0.5
# Near a bound lie 14% of a flat posterior, 24% of one that peaks there, and 4% of one 2 sd off.
_PRESSING, _PRESSING_IF_FLAT = 0.12, 0.22
_MAPS, _MAP_VALUES = 64, 20_000_000
_NOISE_DRAWS = 32


def unwrapped(name: str, values: Floats, span: Range | None) -> Floats:
    """The draws, with a whole circle of directions cut opposite their mean and not at north."""
    if not (span and _circular(name, span)):
        return values
    centre = np.angle(np.exp(1j * np.radians(values)).mean(), deg=True)
    centre = (centre - span.low) % 360 + span.low
    return np.asarray((values - centre + 180) % 360 - 180 + centre)


def _circular(name: str, span: Range | None) -> bool:
    return name in _DIRECTIONS and span is not None and span.high - span.low >= 359


def _remark(values: Floats, span: Range, circular: bool) -> str:
    shares = (values - values.min()) / 360 if circular else span.share_below(values)
    flat, near = shares.std() > 0.85 * _PRIOR_SD, _NEAR_SDS * shares.std()
    ends = {"lower": (shares < near).mean(), "upper": (shares > 1 - near).mean()}
    end = max(ends, key=lambda name: ends[name])
    if not circular and ends[end] > (_PRESSING_IF_FLAT if flat else _PRESSING):
        return f"presses on its {end} bound"
    return "barely constrained" if flat else ""


def diagnose(values: Floats) -> tuple[float, float]:
    """The effective sample size and split R-hat of ranks, for values shaped (step, walker)."""
    if np.ptp(values) == 0:
        return float(values.size), 1.0
    scores = ndtri(rankdata(values).reshape(values.shape) / (values.size + 1))
    half = len(scores) // 2
    halves = np.hstack([scores[:half], scores[half : 2 * half]])
    within = halves.var(axis=0).mean()
    rhat = np.sqrt(1 + halves.mean(axis=0).var(ddof=1) / (within + 1e-12))
    # End to end, the walkers share one mean, so those that disagree lengthen the time.
    steps = integrated_time(scores.T.ravel(), tol=0)[0]
    return float(values.size / max(steps, 1)), float(rhat)


def summarise(draws: dict[str, Floats], priors: dict[str, Range]) -> pd.DataFrame:
    """A row for each quantity, from its values shaped (step, walker)."""
    rows = []
    for name, values in draws.items():
        span = priors.get(name)
        values = unwrapped(name, values, span)
        ess, rhat = diagnose(values)
        rows.append(
            {
                "input": name,
                **{key: np.quantile(values, level) for key, level in LEVELS.items()},
                "ess": round(ess),
                "rhat": rhat,
                "remark": _remark(values, span, _circular(name, span)) if span else "",
            }
        )
    return pd.DataFrame(rows)


def with_dates(posterior: pd.DataFrame, summary: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables, with any start as a date in UTC and not as hours since 1970."""
    if START not in posterior:
        return posterior, summary
    row, levels = summary["input"] == START, list(LEVELS)
    dated = summary.astype(dict.fromkeys(levels, object))
    dated.loc[row, levels] = date_labels(summary.loc[row, levels].to_numpy())
    return posterior.assign(**{START: date_labels(posterior[START].to_numpy())}), dated


class MedianMap(NamedTuple):
    """The deposit that the posterior predicts, on a map."""

    grid: Grid
    thickness_mm: Floats  # the posterior median of each cell
    density_kgm3: float


def _kgm2_per_mm(scenarios: Scenarios) -> float:
    return float(np.median(scenarios.kgm2_per_mm))


def fit_table(
    found: Observations,
    held: Bools,
    scenarios: Scenarios,
    forward: Forward,
    discrepancy_sd: Floats,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Each observation beside its prediction, as fit.csv has them.

    The interval is for a measurement, so it has the emulator's error and the discrepancy.
    """
    mean, sd = forward(scenarios)
    logs, variance = on_log_scale(mean, sd)
    variance += discrepancy_sd[:, None] ** 2 + found.log_variance
    noisy = logs + np.sqrt(variance) * rng.standard_normal((_NOISE_DRAWS, *logs.shape))
    lower, upper = np.exp(np.quantile(noisy, [0.025, 0.975], axis=(0, 1)))
    values = {"observed": found.value, "predicted": np.median(mean, axis=0)}
    values |= {"lower": lower, "upper": upper}
    per_mm = _kgm2_per_mm(scenarios)
    to_mm, to_kgm2 = (1 / per_mm, 1.0) if found.quantity == "load" else (1.0, per_mm)
    return pd.DataFrame(
        {
            "site": found.names.tolist(),
            "x_km": found.km[:, 0],
            "y_km": found.km[:, 1],
            "bound": BOUND_SIGNS[found.bound],
            **{f"{name}_mm": column * to_mm for name, column in values.items()},
            **{f"{name}_kgm2": column * to_kgm2 for name, column in values.items()},
            "held_out": held,
        }
    )


def median_map(source: DepositSource, scenarios: Scenarios, grid: Grid) -> MedianMap:
    """Each cell's median over the first few of the posterior's draws."""
    count = min(_MAPS, _MAP_VALUES // grid.cells)
    maps = source.maps(scenarios.take(slice(count)), grid)
    return MedianMap(grid, np.median(maps, axis=0), 1000 * _kgm2_per_mm(scenarios))
