"""Error against the number of training runs, which says whether more runs would pay."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ash3demu.arrays import Bools, Ints, first_rows
from ash3demu.emulators.scores import score
from ash3demu.errors import InputError

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_MOST_FOLDS = 5


def learning_curve(
    held_out: Callable[[Ints, Bools], pd.DataFrame], fold: Ints, copies: Ints, seed: int
) -> list[dict[str, Any]]:
    """The scores of fits to an eighth, a quarter, a half and all of the training runs.

    Every run is scored at each size. `held_out` takes the folds and the runs to fit to. Runs with
    one number in `copies` are taken together. Otherwise the later sizes would only add copies of
    runs that were already there, and the curve would flatten.
    """
    fold, rows = fold % _MOST_FOLDS, []
    rank = np.random.default_rng(seed).permutation(len(fold))[first_rows(copies)][copies]
    for share in _SHARES:
        used = rank < share * len(fold)
        with suppress(InputError):  # too few runs for the method: its curve starts later
            found = score(held_out(fold, used))
            rows.append({**found, "runs": round(used.sum() * fold.max() / (fold.max() + 1))})
    return rows
