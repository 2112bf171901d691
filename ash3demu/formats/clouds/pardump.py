"""HYSPLIT's particle dump: big-endian Fortran records, each between two counts of its bytes.

A time has a header, and then three records for each particle: masses, position and identity.
"""

import logging
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ash3demu.errors import InputError
from ash3demu.formats.clouds.airborne import (
    HIGHEST_KM,
    MAX_PARTICLES,
    MAX_SIZES,
    MAX_TIMES,
    PROJECTION,
    AirborneAsh,
    of_particles,
)
from ash3demu.formats.frames import Frame, place_among
from ash3demu.formats.times import Times, dated_times

_HEADERS = (28, 24)  # bytes. Older versions wrote no minute.
_OTHER_WORDS = 17  # of a particle, besides its masses
# Where a word is among those. Longitude and height follow the latitude.
_LATITUDE, _DISTRIBUTION, _POLLUTANT = 3, 12, 13
_FIRST_YEAR = 1940  # of those that two digits can mean

log = logging.getLogger(__name__)


def is_pardump(start: bytes) -> bool:
    """Whether a file's first four bytes give the length of a PARDUMP's header."""
    return len(start) == 4 and int.from_bytes(start, "big") in _HEADERS


def _blocks(path: Path) -> Iterator[tuple[float, NDArray[Any]]]:
    """Each time, in hours since 1970, with a row of 4-byte words for each particle."""
    size, total = path.stat().st_size, 0
    with path.open("rb") as file:
        while (start := file.tell()) < size:
            short = InputError(f"{path} is truncated: it ends within the time at byte {start:,}.")
            damaged = InputError(f"{path} is damaged, or is no PARDUMP file: see byte {start:,}.")
            length = int.from_bytes(file.read(4), "big")
            if size - start < min(_HEADERS) + 8 or (
                length in _HEADERS and size - start < length + 8
            ):
                raise short
            if length not in _HEADERS:
                raise damaged
            count, masses, year, *rest, end = np.fromfile(file, ">i4", length // 4 + 1).tolist()
            if end != length or count < 0 or not 1 <= masses <= MAX_SIZES:
                raise damaged
            if count * 4 * (_OTHER_WORDS + masses) > size - file.tell():
                raise short
            if (total := total + count * masses) > MAX_PARTICLES:
                raise InputError(f"{path} has more than the limit of {MAX_PARTICLES:,} particles.")
            words = np.fromfile(file, ">i4", count * (_OTHER_WORDS + masses)).reshape(
                count, _OTHER_WORDS + masses
            )
            # Each of a particle's three records lies between two counts of its bytes.
            marks = words[:, [0, masses + 1, masses + 2, masses + 9, masses + 10, masses + 16]]
            if (marks != np.repeat([4 * masses, 24, 20], 2)).any():
                raise damaged
            try:
                year = year if year >= 100 else _FIRST_YEAR + (year - _FIRST_YEAR) % 100
                hours = dated_times([datetime(year, *rest)]).values[0]
            except ValueError:
                raise damaged from None
            yield hours, words


def read_pardump(path: Path) -> AirborneAsh:
    """Read the released particles of a PARDUMP. Each pollutant counts as a size."""
    hours: list[float] = []
    parts, puffs, unreleased = [], 0, 0
    for time, words in _blocks(path):
        if time in hours or len(hours) == MAX_TIMES:
            raise InputError(f"{path} has one time twice, or over {MAX_TIMES:,} times.")
        hours.append(time)
        reals, masses = words.view(">f4"), words.shape[1] - _OTHER_WORDS
        released = reals[:, masses + _LATITUDE : masses + _LATITUDE + 2].any(axis=1)
        unreleased += int((~released).sum())
        reals, words = reals[released], words[released]
        puffs += int(np.count_nonzero(words[:, masses + _DISTRIBUTION]))
        position = reals[:, masses + _LATITUDE : masses + _LATITUDE + 3]
        for k in range(masses):  # several masses on one particle are a pollutant each
            kind = words[:, masses + _POLLUTANT] if masses == 1 else np.full(len(words), k + 1)
            parts.append(
                np.column_stack([position, reals[:, 1 + k], kind, np.full(len(kind), time)])
            )
    rows = np.concatenate(parts).astype(float)
    if not len(rows):
        raise InputError(f"{path} has no particles that were released.")
    lat, lon, height_m, mass, kind, when = rows.T
    sound = (
        (abs(lat) <= 90) & (abs(lon) <= 360) & (abs(height_m) <= 1000 * HIGHEST_KM) & (mass >= 0)
    )
    if not (sound.all() and np.isfinite(mass).all()):
        raise InputError(f"{path} is damaged: a particle's position or mass is impossible.")
    log.warning("%s does not state its unit of mass. It is taken as kg; see --mass-factor.", path)
    if unreleased:
        log.info("%s: %d record(s) are of particles that were not yet released.", path, unreleased)
    if puffs:
        log.warning("%s: %d record(s) are of puffs. Their own width is not used.", path, puffs)
    place = place_among(lon, lat, projection=PROJECTION)
    km = np.column_stack([place.to_km(lon, lat), height_m.clip(0) / 1000])
    times, (kinds, size) = Times(np.sort(hours), True), np.unique(kind, return_inverse=True)
    group = np.searchsorted(times.values, when) * len(kinds) + size
    frame = Frame(place, known_origin=False)
    return of_particles(frame, times, [f"{kind:.0f}" for kind in kinds], km, mass, group)
