"""When an eruption can start, so that the weather lasts until its ash is down or gone.

These are estimates, made before any run. A run that still outlasts its weather is caught after.
"""

import logging
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config
from ash3demu.config.rules import Problem
from ash3demu.core.cutting import area_of
from ash3demu.core.gridded import date_labels, label_hours
from ash3demu.core.inputs import START
from ash3demu.core.scenarios import Scenarios
from ash3demu.errors import InputError
from ash3demu.physics.atmosphere import standard_air
from ash3demu.physics.settling import fall_speed_ms
from ash3demu.physics.sources import TOP_OVER_HEIGHT
from ash3demu.physics.timestep import ALOFT_TOLERANCE
from ash3demu.weather.record import Record

MOST_AMPLE_H = 96.0  # after the eruption
_NEAR_VENT_KM = 100.0
_TRIED_H = np.r_[np.geomspace(0.05, MOST_AMPLE_H, 80), 120, 144, 168]
_DRIFT_MS, _LIGHT_WIND_MS, _STRONG_WIND_MS = 0.8, 2.0, 40.0  # the first is of ash that circles
_LINGERS = 3 * ALOFT_TOLERANCE  # since most of the finest ash blows off the map
_ALWAYS_KEPT = 0.4  # of a stretch of starts with ample weather
_SCENARIOS_AT_ONCE = 2000
_CHECKED_AT_ONCE_H = 24.0
_ADVICE = "To take the deposit as it is after so many hours, set follow_h"

log = logging.getLogger(__name__)


class Need(NamedTuple):
    """How many hours of weather each scenario needs, from its start."""

    at_least_h: Floats  # with less, it is sure to be cut short
    ample_h: Floats
    safe_h: Floats  # even if its fine ash lingers over the map


def weather_needed(config: Config, scenarios: Scenarios) -> Need:
    """The eruption, and then the time for its ash to fall or else to blow across the map."""
    if config.follow_h:
        return Need(*np.full((3, len(scenarios)), config.follow_h))
    grid = config.map_grid
    across_km = grid.cell_km * max(-grid.west, grid.east, -grid.south, grid.north)
    lingering_h = across_km / 3.6 / _DRIFT_MS
    if config.by_particles:  # whose starts must not depend on where the map is drawn
        across_km, lingering_h = _NEAR_VENT_KM, MOST_AMPLE_H
    pieces = range(0, len(scenarios), _SCENARIOS_AT_ONCE)
    least_h, nearly_h, most_h = np.hstack(
        [_falling_h(config, scenarios.take(slice(i, i + _SCENARIOS_AT_ONCE))) for i in pieces]
    )
    duration_h, at_1_ms_h = scenarios["duration_h"], across_km / 3.6
    ample_h = np.minimum(most_h, min(at_1_ms_h / _LIGHT_WIND_MS, MOST_AMPLE_H))
    return Need(
        duration_h + np.minimum(least_h, min(at_1_ms_h / _STRONG_WIND_MS, MOST_AMPLE_H)),
        duration_h + ample_h,
        duration_h + np.maximum(ample_h, np.minimum(nearly_h, lingering_h)),
    )


def _falling_h(config: Config, scenarios: Scenarios) -> Floats:
    """The hours until 90% is down from mid-column, and until 99.7% and 99.9% are from the top.

    After falling for H / v, the last of a class lingers with the time scale min(4 K / v², H / v).
    """
    classes, rise_m = scenarios.grain_classes(config.bins.sizes), 1000 * scenarios.rise_km[:, None]
    air = standard_air(scenarios.ground_km + rise_m / 3000)
    density, shape = np.maximum(classes.density_kgm3, 1), np.maximum(classes.shape, 0.01)
    speed_ms = fall_speed_ms(np.exp2(-classes.phi), density, shape, air)
    fall_h = rise_m / speed_ms / 3600
    mixing_h = 4 * scenarios.or_default("diffusivity_m2s", 0.0)[:, None] / speed_ms**2 / 3600
    lingering_h = np.minimum(mixing_h, fall_h) + 0.1 * fall_h  # the layers smear the cloud too

    def when_under(share: float, aloft: Floats) -> Floats:
        total = (classes.fraction[..., None] * aloft).sum(axis=1)
        return np.asarray(_TRIED_H[(total[:, :-1] > share).sum(axis=1)])

    late = np.maximum(_TRIED_H - fall_h[..., None], 0) / lingering_h[..., None]
    quick = (fall_h[..., None] / 2 > _TRIED_H).astype(float)
    nearly_h, most_h = (when_under(share, np.exp(-late)) for share in (_LINGERS, ALOFT_TOLERANCE))
    return np.array([when_under(0.1, quick), nearly_h, most_h])


def _starts_followed_by(config: Config, spans_h: Floats, needed_h: float) -> Ints:
    assert config.weather
    spans = np.round(60 * spans_h).astype(int)
    starts: Ints = spans - (0, int(np.ceil(60 * needed_h - 1e-6)))
    if config.start:
        starts = _overlap(starts, np.round(60 * label_hours(config.start)).astype(int)[None])
    if config.weather.months:
        starts = _overlap(starts, _months(spans, config.weather.months))
    return starts[starts[:, 0] <= starts[:, 1]]


def usable_starts(config: Config, spans_h: Floats, need: Need) -> Ints:
    """Rows of the first and last minute since 1970 at which a drawn eruption may start.

    With no stated range they stop a safe time before the weather does, as far as it allows that.
    """
    assert config.weather
    needed_h = float(need.ample_h.max())
    if not len(starts := _starts_followed_by(config, spans_h, needed_h)):
        within = f" from {' to '.join(config.start)}" if config.start else ""
        if config.weather.months:
            within += f" in the months {list(config.weather.months)}"
        if not len(_starts_followed_by(config, spans_h, 0.0)):
            raise InputError(f"There is no weather{within}. {_described(spans_h)}")
        remedy = "Shorten follow_h" if config.follow_h else _ADVICE
        raise InputError(
            f"No start{within} leaves the {needed_h:.3g} h of unbroken weather that the ash may "
            f"need. {_described(spans_h)} {remedy}, or give more weather."
        )
    if not config.start:
        first, last = starts.T
        safe_until = 60 * (_ends_h(spans_h, first / 60) - need.safe_h.max()) + 1e-6
        starts[:, 1] = np.clip(safe_until, first + _ALWAYS_KEPT * (last - first), last)
    return starts


def _ends_h(spans_h: Floats, start_h: Floats) -> Floats:
    """When the unbroken weather ends, after each of these starts within it."""
    return np.asarray(spans_h[np.searchsorted(spans_h[:, 0], start_h + 1e-6) - 1, 1])


def _months(spans: Ints, months: tuple[int, ...]) -> Ints:
    """The first and last minute of each of these months, in every year of a record."""
    first, last = spans.ravel()[[0, -1]].astype("datetime64[m]").astype("datetime64[M]")
    every = np.arange(first, last + 1)
    chosen = every[np.isin(every.astype(int) % 12 + 1, months)]
    minutes: Ints = np.column_stack([chosen, chosen + 1]).astype("datetime64[m]").astype(int)
    minutes[:, 1] -= 1
    return minutes


def _overlap(spans: Ints, others: Ints) -> Ints:
    first = np.maximum(spans[:, None, 0], others[:, 0])
    last = np.minimum(spans[:, None, 1], others[:, 1])
    return np.column_stack([first[first <= last], last[first <= last]])


def starts_at(usable: Ints, shares: Floats) -> Floats:
    """The hours since 1970 below which these shares of the usable minutes lie."""
    ends = np.cumsum(usable[:, 1] - usable[:, 0] + 1)
    minute = np.minimum((shares * ends[-1]).astype(int), ends[-1] - 1)
    span = np.searchsorted(ends, minute, side="right")
    return np.asarray((usable[span, 1] - (ends[span] - 1 - minute)) / 60)


def report_starts(config: Config, spans_h: Floats, need: Need) -> None:
    """Say where the starts are drawn from, and warn if that is not all of the range asked for."""
    usable, needed_h = usable_starts(config, spans_h, need), need.ample_h.max()
    if not config.start:
        left_h = _ends_h(spans_h, usable[:, 1] / 60) - usable[:, 1] / 60
        needed_h = min(left_h.min(), need.safe_h.max())
    hours = float((usable[:, 1] - usable[:, 0]).sum()) / 60
    first, last = date_labels(usable.ravel()[[0, -1]] / 60)
    asked_h = float(np.ptp(label_hours(config.start))) if config.start else 0.0
    in_months = config.weather and config.weather.months
    log.log(
        logging.WARNING if hours < asked_h - 0.02 and not in_months else logging.INFO,
        "Starts are drawn from %s h between %s and %s: those with %.3g h of weather after them.",
        f"{hours:,.1f}",
        first,
        last,
        needed_h,
    )


def start_problem(config: Config, record: Record, scenarios: Scenarios) -> Problem | None:
    """The first start that is outside the weather, in a gap, or surely too late."""
    start, spans = scenarios[START], record.spans()
    span = np.searchsorted(spans[:, 0], start + 1e-6) - 1
    left_h = np.where(span < 0, -1, spans[span, 1] - start)
    needed_h = weather_needed(config, scenarios).at_least_h
    if not (short := left_h < needed_h - 1e-6).any():
        return None
    row = int(short.argmax())
    more_follows = span[row] < len(spans) - 1
    if left_h[row] < 0:
        why = f"is {'in a gap in' if span[row] >= 0 and more_follows else 'outside'} the weather"
    else:
        why = (
            f"is too late: {'a gap in the weather begins' if more_follows else 'the weather ends'} "
            f"{left_h[row]:.3g} h after it, and the run needs at least {needed_h[row]:.3g} h"
        )
        why += "" if config.follow_h else f". {_ADVICE}"
    return Problem(START, row, f"{date_labels(start[row])} {why}. {_described(spans)[:-1]}")


def _described(spans: Floats) -> str:
    first, last = date_labels(spans.ravel()[[0, -1]])
    gaps = ""
    if len(spans) > 1:
        gaps = f", with {len(spans) - 1:,} gap(s) and at most {np.ptp(spans, 1).max():g} h unbroken"
    return f"The weather runs from {first} to {last}{gaps}."


def check_weather(config: Config, record: Record, scenarios: Scenarios) -> None:
    """Read all the weather that the scenarios should need, once, so that faults show now."""
    start, column_km = scenarios[START], float(scenarios["height_km"].max())
    top_km = config.ground_km + TOP_OVER_HEIGHT * (column_km - config.ground_km)
    order, area = np.argsort(start), area_of(config.map_grid)
    ends = start + weather_needed(config, scenarios).ample_h
    ends, checked_to = np.minimum(ends, _ends_h(record.spans(), start)), -np.inf
    for first, last in zip(start[order].tolist(), ends[order].tolist(), strict=True):
        while (first := max(first, checked_to)) < last:
            hours = min(last - first, _CHECKED_AT_ONCE_H)
            cut = record.cut(area, first, hours, top_km, config.ground_km, column_km)
            checked_to = first + max(float(cut.hours[-1]), hours)
