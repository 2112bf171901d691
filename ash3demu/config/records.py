"""Finds the files that `winds` or `weather` names, and picks the profiles to draw from."""

import logging
from collections.abc import Iterable
from glob import escape, glob
from pathlib import Path

import numpy as np

from ash3demu.config.config import Config
from ash3demu.config.rules import spans
from ash3demu.config.sections import Files, Winds
from ash3demu.core.gridded import label_hours
from ash3demu.core.weather import Profile
from ash3demu.errors import InputError

_FARTHEST_FROM_START_H = 12.0
log = logging.getLogger(__name__)


def vent_lon_lat(config: Config) -> tuple[float, float] | None:
    """Where to read a gridded file, if the config says."""
    return (config.place.lon, config.place.lat) if config.place else None


def matching_files(section: Files, key: str) -> dict[Path, str]:
    """The files that a section's patterns match, each with its name from the section's folder."""
    folder = Path(section.folder)
    files: dict[Path, str] = {}
    for pattern in section.files:
        if (folder / pattern).is_dir():
            pattern = str(Path(escape(pattern), "*"))
        plain = [pattern] if (folder / pattern).is_file() else []
        names = plain or sorted(glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        if not (names := [name for name in names if (folder / name).is_file()]):
            raise InputError(f"{key}: no file matches {folder / pattern}.")
        files |= {(folder / name).resolve(): name for name in names}
    return files


def read_record(config: Config, winds: Winds) -> list[Profile]:
    """The profiles in a config's files, of its months and its start."""
    from ash3demu.weather.providers import read_profiles

    profiles = read_profiles(
        matching_files(winds, "winds").items(), winds.format, vent_lon_lat(config)
    )
    return at_start(in_months(profiles, winds.months), config)


def at_start(profiles: list[Profile], config: Config) -> list[Profile]:
    """The profiles within the config's range of starts or, with none there, the nearest."""
    if not config.start:
        return profiles
    from ash3demu.formats.times import hours_since_1970

    hours = hours_since_1970([profile.time for profile in profiles], "winds")
    if np.isnan(hours).any():
        undated = profiles[int(np.isnan(hours).argmax())]
        raise InputError(
            f"inputs.start chooses a wind profile by its date, and {undated} has none."
        )
    first, last = label_hours(config.start)
    away_h = np.maximum(first - hours, hours - last)
    if away_h.min() <= 0 and first < last:
        return [profile for profile, away in zip(profiles, away_h, strict=True) if away <= 0]
    nearest = profiles[int(away_h.argmin())]
    if away_h.min() > _FARTHEST_FROM_START_H:
        raise InputError(f"No wind profile is near inputs.start. The nearest is at {nearest.time}.")
    log.info("The wind is that of %s, held steady.", nearest.time)
    return [nearest]


def read_winds(
    files: Iterable[str | Path],
    *,
    format: str | None = None,
    at: tuple[float, float] | None = None,
    months: Iterable[int] = (),
) -> list[Profile]:
    """The wind profiles in files. `at` is the longitude and latitude to read a gridded one at."""
    from ash3demu.weather.providers import read_profiles

    paths = list(dict.fromkeys(map(Path, files)))
    alike = len({path.name for path in paths}) < len(paths)
    named = ((path, str(path) if alike else path.name) for path in paths)
    return in_months(read_profiles(named, format, at), months)


def in_months(profiles: list[Profile], months: Iterable[int]) -> list[Profile]:
    """The profiles of these months, or all if there are none."""
    if not (wanted := sorted(months)):
        return profiles
    from ash3demu.formats.times import months_of

    month = months_of([profile.time for profile in profiles])
    if np.isnan(month).any():
        bad = profiles[int(np.isnan(month).argmax())]
        raise InputError(
            f"Months were asked for, and {bad} has no date with the year first. A table needs a "
            "`time` such as 2024-05-18, and a Tephra2 file a name such as wind_20240518.txt."
        )
    kept = [profile for profile, m in zip(profiles, month, strict=True) if m in wanted]
    if not kept:
        raise InputError(
            f"None of the {len(profiles):,} wind profiles is from the months {wanted}."
        )
    log.info("%d of %d wind profiles are from the months %s.", len(kept), len(profiles), wanted)
    return kept


def spanning(profiles: list[Profile], config: Config) -> list[Profile]:
    """The profiles that span the config's tallest column. It warns of the others."""
    ground, height = config.ground_km, config.highest_km
    fits = [bool(spans(one.bottom_km, one.top_km, ground, height)) for one in profiles]
    if not all(fits):
        short = profiles[fits.index(False)]
        why = (
            f"{fits.count(False):,} of {len(fits):,} wind profiles do not span the tallest column, "
            f"from the ground to {height:g} km. For one, {short} has wind from "
            f"{short.bottom_km:.3g} to {short.top_km:.3g} km."
        )
        if not any(fits):
            raise InputError(why)
        log.warning("%s They are left out.", why)
    return [profile for profile, fit in zip(profiles, fits, strict=True) if fit]
