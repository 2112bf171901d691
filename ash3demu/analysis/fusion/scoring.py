"""Cross-validation by site: each form, kriging and the raw field, on the same folds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ash3demu.analysis.fusion.forms import Downscaler
from ash3demu.analysis.fusion.problem import FusionProblem
from ash3demu.arrays import Floats, Ints
from ash3demu.parallel import in_parallel


def site_folds(problem: FusionProblem, folds: int, seed: int) -> Ints:
    """Deal the measurements into folds.

    All times of a site share a fold, and sites with a measured value are spread evenly.
    """
    measured = np.bincount(problem.site, problem.seen.bound == 0) > 0
    order = np.lexsort([np.random.default_rng(seed).random(len(measured)), measured])
    return np.asarray(np.argsort(order)[problem.site] % folds)


def held_out(
    problem: FusionProblem, forms: Mapping[str, list[Downscaler]], fold: Ints
) -> dict[str, Floats]:
    """Predict each fold from a fit to the others: by model, rows of value, lower and upper."""
    found = {name: np.empty((3, len(fold))) for name in forms}

    def one(task: tuple[str, int]) -> None:
        name, rows = task[0], fold == task[1]
        columns = problem.predict(problem.fit(forms[name], ~rows), problem.points.take(rows))
        found[name][:, rows] = [columns[key] for key in ("value", "lower", "upper")]

    in_parallel(one, [(name, k) for name in forms for k in np.unique(fold).tolist()])
    return {"raw": np.outer([1, np.nan, np.nan], problem.raw(problem.points)), **found}


def scores(problem: FusionProblem, predictions: Mapping[str, Floats]) -> pd.DataFrame:
    """A table of each model's errors over the measured values. Bounds are not scored."""
    exact, rows = problem.seen.bound == 0, []
    truth = problem.seen.value[exact]
    for name, found in predictions.items():
        value, lower, upper = found[:, exact]
        inside = ((lower <= truth) & (truth <= upper)).mean()
        rows.append(
            {
                "model": name,
                "rmse": np.sqrt(((value - truth) ** 2).mean()),
                "mae": abs(value - truth).mean(),
                "within_factor_2": (abs(value - 1.25 * truth) <= 0.75 * abs(truth)).mean(),
                "coverage": np.nan if name == "raw" else inside,
            }
        )
    table = pd.DataFrame(rows)
    return table.assign(rmse_over_raw=table["rmse"] / (table["rmse"][0] or np.nan))
