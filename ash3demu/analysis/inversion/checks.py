"""The deposit that the posterior predicts: at the measured sites, and as a map."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ash3demu.analysis.inversion.likelihood import on_log_scale
from ash3demu.analysis.inversion.target import Forward
from ash3demu.analysis.sources.base import DepositSource
from ash3demu.arrays import Bools, Floats
from ash3demu.core.scenarios import Scenarios
from ash3demu.formats.observations import BOUND_SIGNS, Observations

_MAPS, _MAP_VALUES = 100, 20_000_000
_NOISE_DRAWS = 10


class MedianMap(NamedTuple):
    """The deposit that the posterior predicts, on the study's map."""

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
    variance += discrepancy_sd[:, None] ** 2 + np.log1p((found.error / found.value) ** 2)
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


def agreement(fit: pd.DataFrame) -> dict[str, float]:
    """The shares of sites within a factor of 2 of their prediction, and inside its interval.

    A bound counts as missed only where the prediction is on its wrong side.
    """
    observed, above, below = fit["observed_mm"], fit["bound"] == ">", fit["bound"] == "<"

    def holds(low: "pd.Series[float]", high: "pd.Series[float]") -> float:
        return float((((observed >= low) | above) & ((observed <= high) | below)).mean())

    return {
        "sites": len(fit),
        "within_factor_2": holds(fit["predicted_mm"] / 2, fit["predicted_mm"] * 2),
        "within_interval": holds(fit["lower_mm"], fit["upper_mm"]),
    }


def median_map(source: DepositSource, scenarios: Scenarios) -> MedianMap:
    """Each cell's median over the first few of the posterior's draws."""
    count = min(_MAPS, _MAP_VALUES // source.config.map_grid.cells)
    maps = source.maps(scenarios.take(slice(count)))
    return MedianMap(np.median(maps, axis=0), 1000 * _kgm2_per_mm(scenarios))
