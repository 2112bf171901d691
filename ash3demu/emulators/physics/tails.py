"""Each size's deposit: the corrected series where that can be trusted, and the edges elsewhere.

The series and its correction are good to a share of the thick ash nearby, so beside a steep edge
they ripple, and far from it they are round-off. The edge solutions are rough, but only by a share
of their own value. Every weight here changes smoothly, so that predictions do too.
"""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.emulators.physics.prior import LIVE, Survey
from ash3demu.gp.committee import Committee

# Each pair is where a weight starts to change, and where it has changed in full.
_TRUSTED = (1e-5, 1e-4)  # share of the ash, by which the series stands clear of its own faults
_MATTERS = (3e-3, 1e-2)  # a size's share of what is trusted in a cell
_RIPPLE = (0.05, 0.15)  # the edge solution over the envelope: below this the series is all ripple
_TROUGH = (2.0, 5.0)  # the sheet over the corrected series: above this the series is in a trough
_THIN = (3e-5, 3e-4)  # share of the ash: in thicker cells the correction has learned the troughs
_UNSEEN = 3e-7  # share of the ash in a cell, which the series may have left out


class SizeShares(NamedTuple):
    """Shares of each unit run's ash, shaped (unit run, cell)."""

    mean: Floats
    series_error: Floats  # typical errors, of the part that each solution gives
    edge_error: Floats


def size_shares(survey: Survey, committee: Committee, cells: Ints) -> SizeShares:
    """Each class's deposit and its typical error in these cells of the survey's window."""
    mean, envelope = survey.prior[:, cells], survey.envelope[:, cells]
    doubt = _doubt(survey, cells)
    edge, edge_error = np.zeros((2, *mean.shape))
    unit, column = doubted = np.nonzero(doubt)
    edge[doubted], edge_error[doubted] = survey.edges(unit, cells[column])
    ripple = 1 - _ramp(edge / envelope, *_RIPPLE)

    error, live = envelope.copy(), (envelope > LIVE) & (doubt * ripple < 1)
    unit, column = corrected = np.nonzero(live)
    correction, relative_error = committee.predict(survey.describe(unit, cells[column]))
    mean[corrected] = np.maximum(mean[corrected] + envelope[corrected] * correction, 0)
    error[corrected] *= relative_error

    # Whichever errs less takes over. Errors have long tails, so the change is a quick one.
    edge_is_better = 1 / (1 + (edge_error / np.hypot(error, LIVE)) ** 4)
    # The saddlepoint errs on the high side, so it cannot show that the series is too low.
    trough = _ramp(edge / (mean + 1e-30), *_TROUGH) * (1 - _ramp(edge, *_THIN))
    trough *= survey.by_sheet[:, None]
    weight = doubt * np.maximum.reduce([edge_is_better, ripple, trough])
    mean = (1 - weight) * mean + weight * edge
    return SizeShares(mean, (1 - weight) * error, weight * edge_error)


def _doubt(survey: Survey, cells: Ints) -> Floats:
    """From 0 to 1. It is 0, which saves time, where the series is sound or its size is trifling."""
    trust = _ramp(survey.clearance(cells), *_TRUSTED)
    # A broad plume's thick ash is no ripple, and the saddlepoint is poor beside a column's foot.
    thick = _ramp(survey.prior[:, cells], *_THIN)
    trust = np.where(survey.by_sheet[:, None], trust, np.maximum(trust, thick))
    trusted = survey.summed(trust * survey.prior[:, cells])[survey.scenario]
    at_stake = survey.fraction[:, None] * (survey.envelope[:, cells] + _UNSEEN)
    return (1 - trust) * _ramp(at_stake / (trusted + 1e-30), *_MATTERS)


def _ramp(values: Floats, low: float, high: float) -> Floats:
    """0 up to `low` and 1 from `high`, and linear in the logarithm between them."""
    return np.asarray(np.log(np.clip(values, low, high) / low) / np.log(high / low))
