"""Draxler's rank of modelled against measured values: equation 1 of Crawford (2020)."""

import logging
from pathlib import Path

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.table import read_table, rows_named

# The second pair is that of an inversion's fit.csv.
_MEASURED, _MODELLED = ("measured", "observed_mm"), ("modelled", "modeled", "predicted_mm")

log = logging.getLogger(__name__)


def score_pairs(
    measured: Floats, modelled: Floats, threshold: float = 0.0
) -> dict[str, float | None]:
    """Draxler's rank of paired values, from 0 to 4, with its parts (Crawford 2020, equation 1).

        rank = R² + (1 - |FB| / 2) + FMS / 100 + (1 - KS / 100)

    R is Pearson's correlation, and FB = 2 (modelled - measured) / (modelled + measured), of the
    means. FMS is the % of pairs above 0 in both, of those above 0 in either. KS is the largest
    gap, in %, between the two cumulative distributions. A part that is undefined, such as R of a
    constant, is None, and so is the rank.
    """
    both = np.array([measured, modelled], float)
    both = np.where(both > threshold, both, 0.0)
    if not both.any():
        raise InputError(f"No value is above {threshold:g}, so there is nothing to score.")
    measured, modelled = both = both / both.max()
    r = float(np.corrcoef(both)[0, 1]) if np.ptp(both, axis=1).all() else None
    fb = float(2 * (modelled.mean() - measured.mean()) / (modelled.mean() + measured.mean()))
    fms = 100 * float(both.all(axis=0).sum() / both.any(axis=0).sum())

    def largest_gap(levels: Floats) -> float:
        below = [np.searchsorted(np.sort(values), levels) for values in both]
        return 100 * float(abs(below[0] - below[1]).max()) / len(measured)

    ks = largest_gap(measured[measured > 0]) if measured.any() else None
    rank = None if r is None or ks is None else r**2 + 1 - abs(fb) / 2 + fms / 100 + 1 - ks / 100
    parts = {"pairs": len(measured), "r": r, "fb": fb, "fms": fms, "ks": ks}
    return {**parts, "rank": rank, "ks_all": largest_gap(both.ravel())}


def score(pairs: str | Path, *, threshold: float = 0.0) -> dict[str, float | None]:
    """Rank a table's modelled values against its measured ones. Those up to `threshold` are 0."""
    if not 0 <= threshold < np.inf:
        raise InputError(f"The threshold must be 0 or more, not {threshold:g}.")
    table = read_table(Path(pairs), [*_MEASURED, *_MODELLED, "bound"])
    if "bound" in table and (bounds := np.isin(table.text("bound").tolist(), ["<", ">"])).any():
        log.warning("%s: leaving out the bounds, in %s.", pairs, rows_named(table.lines[bounds]))
        table = table.take(~bounds)
    columns = []
    for name in map(table.first_of, (_MEASURED, _MODELLED)):
        columns.append(table.numbers(name))
        table.require(name, columns[-1] >= 0, "is negative. Remove a row whose value is missing")
    found = score_pairs(columns[0], columns[1], threshold)
    if (found["r"] or 0) < 0:
        log.warning("R is negative. The rank squares it, and so flatters this model.")
    return found
