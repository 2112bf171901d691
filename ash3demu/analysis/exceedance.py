"""How often deposits exceed thresholds, in memory that does not grow with their number."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ash3demu.arrays import Floats, Ints, compiled

_Z95 = float(ndtri(0.975))
_LEAST_DECADE, _DECADES = -5, 12  # of the histogram, in mm or kg/m²
_LEAST = 10.0**_LEAST_DECADE
_HISTOGRAM_COUNTS = 15_000_000


class Tally:
    """For each place, how many scenarios exceed each threshold, and a histogram of their values."""

    def __init__(self, thresholds: Floats, places: int, ends: int = 1) -> None:
        self._thresholds, self.scenarios = thresholds, 0
        # A value counts once, at the highest threshold that it exceeds.
        self._counts = np.zeros((ends, len(thresholds), places), np.int32)
        bins = int(np.clip(_HISTOGRAM_COUNTS // places, 120, 2400))
        self._histogram = np.zeros((bins, places), np.int32)  # of the central values

    def add(self, values: Floats) -> None:
        """Count more scenarios, shaped (end, scenario, place). The central values come first."""
        for end, (counts, some) in enumerate(zip(self._counts, values, strict=True)):
            histogram = self._histogram if end == 0 else self._histogram[:0]
            _count(np.ascontiguousarray(some, float), self._thresholds, counts, histogram)
        self.scenarios += values.shape[1]

    @property
    def probability(self) -> Floats:
        """The share over each threshold, shaped (central, lower and upper; threshold; place)."""
        over = self._counts[:, ::-1].cumsum(axis=1, dtype=np.int32)[:, ::-1]
        return np.broadcast_to(over / self.scenarios, (3, *over.shape[1:]))

    def exceeded(self, probabilities: Floats) -> Floats:
        """The value that is exceeded with each probability, or 0 where that is under 1e-5."""
        return _quantiles(self._histogram, probabilities * self.scenarios)


@compiled
def _count(values: Floats, thresholds: Floats, counts: Ints, histogram: Ints) -> None:
    per_decade = len(histogram) / _DECADES
    for scenario in range(values.shape[0]):
        for place in range(values.shape[1]):
            value, over = values[scenario, place], 0
            while over < len(thresholds) and value > thresholds[over]:
                over += 1
            if over:
                counts[over - 1, place] += 1
            if value > _LEAST and len(histogram):
                position = int((np.log10(value) - _LEAST_DECADE) * per_decade)
                histogram[min(position, len(histogram) - 1), place] += 1


@compiled
def _quantiles(histogram: Ints, wanted_above: Floats) -> Floats:
    """Count down from the top bin. Within a bin, values are taken as even in their logarithm."""
    bins, places = histogram.shape
    out, above = np.zeros((len(wanted_above), places)), np.zeros(places)
    for position in range(bins - 1, -1, -1):
        for place in range(places):
            here = histogram[position, place]
            for i in range(len(wanted_above) if here else 0):
                if above[place] <= wanted_above[i] < above[place] + here:
                    within = 1 - (wanted_above[i] - above[place]) / here
                    out[i, place] = 10 ** (_LEAST_DECADE + (position + within) * _DECADES / bins)
            above[place] += here
    return out


def bands(curves: Floats, scenarios: int) -> pd.DataFrame:
    """A curve with its bands, from itself and from both ends of an emulator's intervals."""
    central, low, high = curves
    return pd.DataFrame(
        {
            "probability": central,
            "lower": wilson(low, scenarios, -1),
            "upper": wilson(high, scenarios, 1),
            "emulator_lower": low,
            "emulator_upper": high,
            "sampling_lower": wilson(central, scenarios, -1),
            "sampling_upper": wilson(central, scenarios, 1),
        }
    )


def wilson(share: Floats, n: int, side: int) -> Floats:
    """One end of Wilson's 95% interval for a proportion."""
    half = _Z95 * np.sqrt(share * (1 - share) / n + (_Z95 / 2 / n) ** 2)
    end = (share + _Z95**2 / 2 / n + side * half) / (1 + _Z95**2 / n)
    return np.asarray(np.clip(end, 0, share) if side < 0 else np.clip(end, share, 1))
