"""When a site first has ash, and when its fall ends, for any amount and mix of grains.

The threshold is absolute, so a time cannot be scaled as a thickness can. What is kept of a unit run
is, for each place, when it had each of a few shares of its own final deposit. A scenario's growth
is then the weighted sum of those curves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ash3demu.arrays import Floats, Ints, compiled

ARRIVED_MM = 0.01  # as for Ash3d's own arrival time
ENDED_SHARE = 0.95

SHARES = np.array([1e-7, 1e-5, 1e-3, 0.008, 0.04, 0.2, 0.5, 0.8, ENDED_SHARE, 0.995])
_E_FOLDS = np.diff(np.log(SHARES))
_TAIL_E_FOLDS = np.diff(np.log(1 - SHARES))
_FRONT_SHARE = 0.01  # below this, a deposit grows much faster than in proportion to time
_FRONT_RATIO = 0.1  # so it does between two notes, if the first is under this part of the second
_MARKS_PER_NOTE = 4  # so that a mark fits in one byte
_LEAST_MM = 1e-7  # per km³: no eruption is large enough for less to count
_HALVINGS = 14
_VALUES_AT_ONCE = 2_000_000


class Growth(NamedTuple):
    """When each place of a unit run had each of SHARES of its deposit."""

    hours: Floats  # when the deposit was noted, from the scenario's start. It is empty at the first
    marks: NDArray[np.uint8]  # (share, place): positions along `hours`, in quarters of an interval

    def share_hours(self) -> Floats:
        """The hours themselves, shaped (place, share)."""
        every_mark = np.arange(256) / _MARKS_PER_NOTE
        return np.interp(every_mark, np.arange(len(self.hours)), self.hours)[self.marks.T]


def growth_marks(deposit: Floats, final_mm: Floats) -> NDArray[np.uint8]:
    """`Growth.marks`, from a deposit that is shaped (time, place) and was empty before."""
    marks = np.zeros((len(SHARES), len(final_mm)), np.uint8)
    _mark(np.ascontiguousarray(deposit, "f4"), np.flatnonzero(final_mm > _LEAST_MM), marks)
    return marks


def summed_times_h(
    each_mm: Floats, growths: Sequence[Growth], corners: tuple[Ints, Floats] | None = None
) -> Floats:
    """Rows of the hours of arrival and end, or NaN, for a sum of deposits shaped (part, place).

    `corners` are four places around each of some points, with their weights, to give those instead.
    """
    places = each_mm.shape[1]
    cells, weights = corners or (np.arange(places)[:, None], np.ones((places, 1)))
    found = np.full((2, len(cells)), -1.0)
    step = max(_VALUES_AT_ONCE // (len(growths) * len(SHARES) * cells.shape[1] + 1), 1)
    for start in range(0, len(cells) if growths else 0, step):
        some = slice(start, start + step)
        at, count = cells[some].ravel(), len(cells[some])
        hours = np.stack([g._replace(marks=g.marks[:, at]).share_hours() for g in growths], 1)
        mm = np.ascontiguousarray((each_mm[:, at] * weights[some].ravel()).T.reshape(count, -1))
        found[:, some] = arrival_and_end_h(mm, hours.reshape(count, -1, len(SHARES)))
    return np.where(found >= 0, found.round(3), np.nan)


@compiled
def _between(before: float, wanted: float, after: float) -> float:
    """How far between two values a third is. A front is taken to grow as time to the fourth."""
    if before < _FRONT_RATIO * after:
        before, wanted, after = np.sqrt(before), np.sqrt(wanted), np.sqrt(after)
        before, wanted, after = np.sqrt(before), np.sqrt(wanted), np.sqrt(after)
    return (wanted - before) / (after - before) if after > before else 0.0


@compiled
def _mark(deposit: Floats, places: NDArray[np.intp], marks: NDArray[np.uint8]) -> None:
    last = len(deposit) - 1
    for place in places:
        time, before = 0, 0.0
        for i, share in enumerate(SHARES):
            wanted = share * max(deposit[last, place], 0.0)
            while time < last and deposit[time, place] < wanted:
                before = max(deposit[time, place], 0.0)
                time += 1
            part = _between(before, wanted, deposit[time, place])
            marks[i, place] = int(_MARKS_PER_NOTE * (time + part) + 0.5)


@compiled
def _share_by(hour: float, share_hours: Floats) -> float:
    """The share of one part's deposit that is down by this hour."""
    if hour < share_hours[0]:
        return 0.0
    for i in range(1, len(SHARES)):
        if hour < share_hours[i]:
            part = (hour - share_hours[i - 1]) / (share_hours[i] - share_hours[i - 1])
            if SHARES[i] < _FRONT_SHARE:
                return float(SHARES[i - 1] * np.exp(part * _E_FOLDS[i - 1]))
            if SHARES[i] >= ENDED_SHARE:  # what has yet to land decays exponentially
                return float(1 - (1 - SHARES[i - 1]) * np.exp(part * _TAIL_E_FOLDS[i - 1]))
            return float(SHARES[i - 1] + part * (SHARES[i] - SHARES[i - 1]))
    return 1.0


@compiled
def arrival_and_end_h(thickness_mm: Floats, share_hours: Floats) -> Floats:
    """Each place's hours of arrival and end, as two rows. They are -1 where ash never arrives.

    The parts that add up to the deposit have `thickness_mm` shaped (place, part), and `share_hours`
    shaped (place, part, share).
    """
    found = np.full((2, len(thickness_mm)), -1.0)
    counted = np.empty(thickness_mm.shape[1], np.intp)
    for place in range(len(thickness_mm)):
        parts, hours = thickness_mm[place], share_hours[place]
        count, total, latest = 0, 0.0, 0.0
        for part in range(len(parts)):
            if parts[part] > 1e-3 * ARRIVED_MM / len(parts):
                counted[count] = part
                count, total, latest = count + 1, total + parts[part], max(latest, hours[part, -1])
        for row in range(2 if total > ARRIVED_MM else 0):
            wanted = max(ENDED_SHARE * total, ARRIVED_MM) if row else ARRIVED_MM
            early, late = 0.0, latest
            for _ in range(_HALVINGS):
                middle, down = (early + late) / 2, 0.0
                for part in counted[:count]:
                    down += parts[part] * _share_by(middle, hours[part])
                early, late = (middle, late) if down < wanted else (early, middle)
            found[row, place] = late
    return found
