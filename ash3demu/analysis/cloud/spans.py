"""Averaging over time."""

from typing import NamedTuple

import numpy as np

from ash3demu.errors import InputError
from ash3demu.formats.clouds.airborne import AirborneAsh, Parcels
from ash3demu.formats.times import Times


class Span(NamedTuple):
    """Some of a cloud's times, which are averaged into one."""

    shares: dict[int, float]  # of each of its times, by their index

    def each_time(self) -> "list[Span]":
        """Its times one by one, each with the same share as here."""
        return [Span({time: share}) for time, share in self.shares.items()]

    def points(self, source: AirborneAsh, size: int) -> Parcels:
        """One size's ash at all of its times together, each with its share of the mass."""
        parts = ((source.read(time, size), share) for time, share in self.shares.items())
        return Parcels.joined([one._replace(mass_kg=one.mass_kg * share) for one, share in parts])


def spans_of(source: AirborneAsh, length: float | None) -> tuple[list[Span], Times | None]:
    """Group a cloud's times into spans of a `length`, and give the first time of each.

    A time counts for as long as it is the nearest. With no length, each is a span of its own.
    """
    if length is None:
        return [Span({time: 1.0}) for time in range(source.moments)], source.times
    if not length > 0:
        raise InputError(f"The time to average over must be above 0, not {length:g}.")
    if source.times is None or source.moments < 2:
        raise InputError("There is only one time, so nothing to average.")
    times = source.times.values
    durations, which = np.gradient(times), np.floor((times - times[0]) / length + 1e-9)
    groups = np.split(np.arange(len(times)), np.flatnonzero(np.diff(which)) + 1)
    spans = [
        Span({time: durations[time] / durations[rows].sum() for time in rows.tolist()})
        for rows in groups
    ]
    return spans, source.times.take([rows[0] for rows in groups])
