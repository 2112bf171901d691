"""How well the predicted deposit agrees with the measured one, and whether that is well enough."""

import numpy as np
import pandas as pd

from ash3demu.formats.numerals import two_figures

# Normal errors with this sd, a factor of 2.7, leave half of the sites within a factor of 2.
_MOST_DISCREPANCY, _LEAST_WITHIN_2 = 1.0, 0.5
_FEWEST_JUDGED = 10  # fewer sites can miss by chance


def agreement(fit: pd.DataFrame) -> dict[str, float]:
    """The shares of sites within a factor of 2 and inside their interval, and its median width.

    A bound counts as missed only where the prediction is on its wrong side. The width is the
    upper end over the lower, at the measured sites if there are any.
    """
    observed, above, below = fit["observed_mm"], fit["bound"] == ">", fit["bound"] == "<"

    def holds(low: "pd.Series[float]", high: "pd.Series[float]") -> float:
        return float((((observed >= low) | above) & ((observed <= high) | below)).mean())

    widths, measured = fit["upper_mm"] / fit["lower_mm"], ~(above | below)
    return {
        "sites": len(fit),
        "within_factor_2": holds(fit["predicted_mm"] / 2, fit["predicted_mm"] * 2),
        "within_interval": holds(fit["lower_mm"], fit["upper_mm"]),
        "interval_factor": float((widths[measured] if measured.any() else widths).median()),
    }


def failure(fit: pd.DataFrame, discrepancy_sd: float) -> str | None:
    """A plain statement that the model cannot explain the deposit, unless it can.

    Bounds are left out, since sites with no ash are easy to get right.
    """
    reasons = []
    for held, rows in fit[fit["bound"] == ""].groupby("held_out"):
        share = agreement(rows)["within_factor_2"]
        if len(rows) >= _FEWEST_JUDGED and share < _LEAST_WITHIN_2:
            kind = "held-out" if held else "fitted"
            reasons.append(f"only {share:.0%} of the {kind} measurements are within a factor of 2")
    if discrepancy_sd > _MOST_DISCREPANCY:
        reasons.append(f"the typical miss is a factor of {two_figures(np.exp(discrepancy_sd))}")
    if not reasons:
        return None
    return (
        f"The model cannot explain this deposit: {'; '.join(reasons)}. Do not rely on the eruption "
        "that it infers, or on its map. Check the units, the positions and the wind, and widen "
        "the priors."
    )
