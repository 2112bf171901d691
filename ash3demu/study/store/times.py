"""Stores when each unit run's ash landed, and adds that up into scenarios' arrival and end."""

import zlib

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.physics.arrival import SHARES, Growth, summed_times_h
from ash3demu.study.store import reading
from ash3demu.study.store.database import Database, is_current

_TIMES_OF = {"site_values": "site_times", "maps": "map_times"}

# The four cells around each of some points, as indices into a flat map, with their weights.
Corners = tuple[Ints, Floats]


def pack_growth(growth: Growth) -> bytes:
    """As compressed bytes: a count, the hours, and each mark's rise over the last place's."""
    rises = growth.marks.reshape(len(SHARES), -1).copy()
    rises[:, 1:] -= rises[:, :-1].copy()
    hours = growth.hours.astype("<f4").tobytes()
    return zlib.compress(bytes([len(growth.hours)]) + hours + rises.tobytes(), level=4)


def unpack_growth(packed: bytes) -> Growth:
    """What `pack_growth` was given, with a flat axis of places."""
    plain = zlib.decompress(packed)
    hours = np.frombuffer(plain, "<f4", plain[0], offset=1)
    rises = np.frombuffer(plain, np.uint8, offset=1 + hours.nbytes).reshape(len(SHARES), -1)
    return Growth(hours, rises.cumsum(axis=1, dtype=np.uint8))


def scenario_times(
    db: Database,
    table: str,
    width: int,
    runs: Ints,
    volume_km3: Floats,
    corners: Corners | None = None,
) -> Floats:
    """Finished scenarios' hours of arrival and end, shaped (scenario, 2, place), or NaN.

    The places are the `width` of `site_values` or `maps`, or points between a map's cells.
    """
    found = np.full((len(runs), 2, len(corners[0]) if corners else width), np.nan)
    if not is_current(db):
        return found
    thickness_of = reading.result_reader(db, table)
    times_of = reading.packed_reader(db, _TIMES_OF[table])
    for run, volume, out in zip(runs.tolist(), volume_km3, found, strict=True):
        parts = reading.weighted_units(db, run)
        packed = [times for unit, _ in parts if (times := times_of(unit))]
        if len(packed) < len(parts):
            continue
        growths = list(map(unpack_growth, packed))
        mm = np.array([volume * weight * thickness_of(unit) for unit, weight in parts], float)
        out[:] = summed_times_h(mm, growths, corners)
    return found
