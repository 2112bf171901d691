"""How well a probability is known, from a limited number of draws and a short weather record.

Each band is Wilson's interval for an effective number of independent scenarios: p (1 - p) over the
estimated variance of p (Korn and Graubard's device for complex surveys).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.core.inputs import START
from ash3demu.core.scenarios import Scenarios
from ash3demu.formats.times import hours_since_1970

Columns = dict[str, Floats]  # of curves.csv, each shaped (threshold, site)

_Z95 = float(ndtri(0.975))
_GROUPS, _FEWEST_GROUPS = 16, 4  # of weeks or years, which count as independent weather
_WEEK_H, _YEAR_H, _FEWEST_YEARS = 168.0, 8766.0, 8
_SPELL_H = 48.0  # for which one kind of weather lasts


def wilson(share: Floats, n: Floats | float, side: int) -> Floats:
    """One end of Wilson's 95% interval for a proportion."""
    half = _Z95 * np.sqrt(share * (1 - share) / n + (_Z95 / 2 / n) ** 2)
    end = (share + _Z95**2 / 2 / n + side * half) / (1 + _Z95**2 / n)
    return np.asarray(np.clip(end, 0, share) if side < 0 else np.clip(end, share, 1))


def weather_hours(scenarios: Scenarios) -> Floats | None:
    """The hours since 1970 of each one's weather, if all have a date."""
    if START in scenarios.numbers:
        return scenarios[START]
    if not (profiles := scenarios.profiles) or not all(one.time for one in profiles.options):
        return None
    return hours_since_1970([one.time for one in profiles.options], "winds")[profiles.index]


def _months(hours: Floats) -> Ints:
    return np.asarray(hours.astype(int).astype("M8[h]").astype("M8[M]").astype(int) % 12)


class Spread:
    """Sums from which the variances of the sites' probabilities follow."""

    def __init__(self, thresholds: int, sites: int) -> None:
        self._scenarios = np.zeros((), int)
        # By week, by year and by month: how many draws there were, and how many were over.
        self._drawn = np.zeros((3, _GROUPS), int)
        self._over = np.zeros((3, _GROUPS, thresholds, sites), int)
        self._spells = np.zeros(0, int)

    def add(self, hours: Floats | None, over: Bools) -> None:
        """Some scenarios' `weather_hours`, and which are over: (scenario, threshold, site)."""
        self._scenarios += len(over)
        if hours is None:
            return
        weeks, years = ((hours // block).astype(int) % _GROUPS for block in (_WEEK_H, _YEAR_H))
        self._spells = np.union1d(self._spells, (hours // _SPELL_H).astype(int))
        for kind, groups in enumerate((weeks, years, _months(hours))):
            for group in np.unique(groups):
                self._drawn[kind, group] += (groups == group).sum()
                self._over[kind, group] += over[groups == group].sum(axis=0)

    @property
    def record_days(self) -> float:
        """About how much dated weather was drawn."""
        return len(self._spells) * _SPELL_H / 24

    @property
    def _blocks(self) -> tuple[Ints, Ints]:
        kind = int((self._drawn[1] > 0).sum() >= _FEWEST_YEARS)
        used = self._drawn[kind] > 0
        return self._drawn[kind, used], self._over[kind, used]

    @property
    def judges_record(self) -> bool:
        """Whether the weather is long enough to show how much it varies."""
        return len(self._blocks[0]) >= _FEWEST_GROUPS

    def bands(self, curves: Floats) -> Columns:
        """From the probability, and from that at both ends of an emulator's intervals."""
        p, low, high = curves
        n = n_all = np.full(p.shape, float(self._scenarios))
        variance = p * (1 - p) / n
        if self.judges_record:
            drawn, over = self._blocks
            groups, off = len(drawn), over - drawn[:, None, None] * p
            between = (off**2).sum(axis=0) / drawn.sum() ** 2 * groups / (groups - 1)
            between *= (stdtrit(groups - 1, 0.975) / _Z95) ** 2
            of_record = np.maximum(between - variance, 0)
            n_all = np.minimum(n, _effective(p, variance + of_record, len(self._spells)))
        return {
            "probability": p,
            "lower": wilson(low, n_all, -1),
            "upper": wilson(high, n_all, 1),
            "emulator_lower": low,
            "emulator_upper": high,
            "sampling_lower": wilson(p, n, -1),
            "sampling_upper": wilson(p, n, 1),
        }

    def in_season(self, months: Sequence[int]) -> Columns | None:
        """For an eruption in these months, if any was drawn. Each spell counts as one scenario."""
        rows = np.array(months) - 1
        if not (drawn := self._drawn[2, rows].sum()):
            return None
        p = self._over[2, rows].sum(axis=0) / drawn
        spells = np.isin(_months((self._spells + 0.5) * _SPELL_H), rows).sum()
        n = 1 / (1 / drawn + 1 / max(spells, 1))
        return {"probability": p, "lower": wilson(p, n, -1), "upper": wilson(p, n, 1)}


def _effective(p: Floats, variance: Floats, trials: int) -> Floats:
    """Effective sample size, (p(1 - p) + 1/n) / (var + 1/n²), which is n when p is 0 or 1."""
    return np.asarray((p * (1 - p) + 1 / trials) / (variance + 1 / trials**2))
