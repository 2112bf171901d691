"""The mean of a few sparse GPs, with an error bar that is learned from their held-out errors.

Observations of one group are alike, so a member leaves whole groups out. A GP's own variance
would take them for independent and equally noisy, and be far too small in the difficult places.
"""

from dataclasses import dataclass, replace

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.gp.sparse import (
    Effort,
    SparseGP,
    Sums,
    condition,
    first_projection,
    search,
    spread_out,
)
from ash3demu.parallel import in_parallel

Shape = tuple[Floats, Floats, float]  # a GP's projection, centres and noise

MEMBERS = 4
_CENTRES, _ERROR_CENTRES = 450, 250
_NOISE, _ERROR_NOISE = 0.02, 1.0  # where the searches start
_LEAST_ERROR = 1e-3
_WILD = 3.0  # times the median miss
_ERROR_WITHIN = (2 * _LEAST_ERROR, 3.0)
_ALIKE = 5.0  # a group's errors go together, so each says less than the search supposes


@dataclass(frozen=True)
class Committee:
    """Sparse GPs whose mean is the prediction, and one more for the size of its error."""

    lowest: Floats  # of each input
    highest: Floats
    centre: Floats
    scale: Floats
    members: list[SparseGP]
    log_error: SparseGP
    typical_error: float
    signal: float  # the function's own size, which is the error where nothing is known
    spread_share: float = 1.0  # of the members' sd, which the error is never below

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean, and a typical error. Outside the inputs' span they fade to 0 and `signal`."""
        z, trust = _standardised(x, self.lowest, self.highest, self.centre, self.scale)
        votes = np.array([member(z) for member in self.members] or [np.zeros(len(x))])
        learned = np.clip(self.typical_error * np.exp(self.log_error(z)), *_ERROR_WITHIN)
        error = np.maximum(learned, self.spread_share * votes.std(axis=0))
        return trust * votes.mean(axis=0), np.hypot(error, (1 - trust) * self.signal)


@compiled
def _standardised(
    x: Floats, lowest: Floats, highest: Floats, centre: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Inputs held within their span and scaled, and a trust that falls from 1 as they leave it."""
    z, trust = np.empty(x.shape, np.float32), np.empty(len(x))
    per_scale, per_margin = 1 / scale, 1 / (0.25 * (highest - lowest) + 0.1)
    for row in range(len(x)):
        excess = 0.0
        for i in range(x.shape[1]):
            inside = min(max(x[row, i], lowest[i]), highest[i])
            z[row, i] = (inside - centre[i]) * per_scale[i]
            excess += ((x[row, i] - inside) * per_margin[i]) ** 2
        trust[row] = 1 / (1 + excess)
    return z, trust


def _robust(data: Sums, rough: SparseGP) -> Sums:
    """A few places where the function is wild would otherwise take all of the fit's attention."""
    miss = data.weight * abs(data.y - data.matrix() @ rough(data.x))
    return data._replace(weight=data.weight / np.hypot(1, miss / (_WILD * np.median(miss) + 1e-12)))


def fit_committee(
    data: Sums,
    fold: Ints,
    *,
    groups: int,
    learn_mean: bool = True,
) -> tuple[Committee, list[Committee]]:
    """Fit a member without each fold, and then the size of their errors on those folds.

    Also returns, for each fold, a committee of just the member that did not see it.
    """
    lowest, highest = data.x.min(axis=0).astype(float), data.x.max(axis=0).astype(float)
    centre, scale = data.x.mean(axis=0, dtype=float), np.maximum(data.x.std(0, dtype=float), 0.05)
    data, n = data._replace(x=((data.x - centre) / scale).astype(np.float32)), len(data.y)
    seen = [np.flatnonzero(fold != k) for k in range(MEMBERS)]
    first = first_projection(data.x.astype(float))
    # The effort grows with the data. A long search would also overfit a few observations.
    sample = round(np.clip(n / 8, 2000, 16_000) / np.sqrt(len(data.x) / n))
    steps, moving = int(np.clip(n / 100, 8, 200)), int(np.clip(n / 500, 60, 120))

    def fit_member(k: int) -> tuple[SparseGP, Shape, Floats]:
        some, effort = data.take(seen[k]), Effort(sample, steps, moving, _CENTRES)
        quick = Effort(sample, steps // 8 + 1, moving, moving + 1)
        rough = condition(some, *search(some, first, _NOISE, quick, seed=k))
        some = _robust(some, rough)
        shape = search(some, rough.projection, _NOISE, effort, seed=k)
        return condition(some, *shape), shape, some.weight

    fitted = in_parallel(fit_member, range(MEMBERS)) if learn_mean else []
    members = [member for member, _, _ in fitted]
    # To predict, each also learns from the fold that it left out, with the weights of the others.
    weight = np.zeros(n)
    for rows, (_, _, robust) in zip(seen, fitted, strict=False):
        weight[rows] += robust / (MEMBERS - 1)

    def complete(shape: Shape) -> SparseGP:
        projection, centres, noise = shape
        placed = spread_out(data.x @ projection, _CENTRES - moving, np.random.default_rng(0))
        centres = np.vstack([centres[:moving], placed])
        return condition(data._replace(weight=weight), projection, centres, noise)

    full = in_parallel(complete, [shape for _, shape, _ in fitted])
    miss = data.y.copy()
    for k, member in enumerate(members):
        some = data.take(np.flatnonzero(fold == k))
        miss[fold == k] -= some.matrix() @ member(some.x)

    logs = np.log(np.hypot(miss, _LEAST_ERROR))
    sizes = data._replace(y=logs - logs.mean())
    effort = Effort(sample, max(steps // 4, 10), 60, _ERROR_CENTRES)
    start = members[0].projection if members else first
    projection, centres, noise = search(sizes, start, _ERROR_NOISE, effort, seed=0)
    shape = projection, centres, noise * min(_ALIKE, n / groups)
    *without, log_error = in_parallel(
        lambda k: condition(sizes.take([*seen, np.arange(n)][k]), *shape), range(MEMBERS + 1)
    )
    typical = float(np.exp(logs.mean()))
    signal = float(np.hypot(np.median(abs(data.y)), typical))
    whole = Committee(lowest, highest, centre, scale, full, log_error, typical, signal)
    return whole, [
        replace(whole, members=members[k : k + 1], log_error=without[k]) for k in range(MEMBERS)
    ]
