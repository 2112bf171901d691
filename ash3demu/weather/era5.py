"""ERA5 on pressure levels, in the netCDF layouts from before and after 2024."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from netCDF4 import Dataset, num2date

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.netcdf import open_dataset
from ash3demu.physics.atmosphere import standard_height_km
from ash3demu.physics.wind import Profile
from ash3demu.weather.checks import NoProfile, Request, checked

_GRAVITY = 9.80665
_AXES = (
    ("valid_time", "time"),
    ("pressure_level", "level"),
    ("latitude", "lat"),
    ("longitude", "lon"),
)
_SMALL_BOX_DEG = 3.0
_SLACK_DEG = 0.26

log = logging.getLogger(__name__)


def recognises(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) in (b"\x89HDF", b"CDF\x01", b"CDF\x02", b"CDF\x05")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read(request: Request) -> list[Profile]:
    """A profile for each time, at the nearest grid point."""
    path = request.path
    try:
        with open_dataset(path) as data:
            time, level, lat, lon = axes = [_axis(data, names, path) for names in _AXES]
            j, i = _nearest(np.ravel(data[lat][:]), np.ravel(data[lon][:]), request)
            if not {"u", "v"} <= data.variables.keys():
                raise InputError(f"{path} lacks the wind components u and v.")
            present = [name for name in "uvzt" if name in data.variables]
            field = {name: _column(data[name], axes, j, i, path) for name in present}
            pressure = np.ravel(data[level][:]) / (
                100 if getattr(data[level], "units", "") == "Pa" else 1
            )
            dates = num2date(np.ravel(data[time][:]), data[time].units)
            times = [date.strftime("%Y-%m-%dT%H:%M") for date in np.asarray(dates)]
    except (OSError, RuntimeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged, or is not ERA5 netCDF: {error}") from error
    if "z" in field:
        height_km = field["z"] / _GRAVITY / 1000
    else:
        log.warning("%s has no geopotential z, so heights are the standard atmosphere's.", path)
        height_km = np.broadcast_to(standard_height_km(pressure), field["u"].shape)
    columns = [height_km, field["u"], field["v"]]
    if "t" in field:
        columns += [np.broadcast_to(pressure, height_km.shape), field["t"] - 273.15]
    whole = np.isfinite(sum(columns)).all(axis=1)
    if not whole.any():
        raise NoProfile(f"{path} has missing values at every time.")
    if not whole.all():
        log.warning("%s: leaving out %d time(s) with missing values.", path, (~whole).sum())
    return [
        checked(
            f"{path}, {times[n]}",
            request.naming(times[n], len(times)),
            [c[n] for c in columns],
            times[n],
        )
        for n in np.flatnonzero(whole)
    ]


def _axis(data: Dataset, names: tuple[str, str], path: Path) -> str:
    for name in names:
        if name in data.variables:
            return name
    raise InputError(f"{path} is not ERA5 on pressure levels: it has no {' or '.join(names)}.")


def _nearest(lats: Floats, lons: Floats, request: Request) -> tuple[int, int]:
    if request.lon_lat is None:
        if max(np.ptp(lats), np.ptp(np.unwrap(lons, period=360))) > _SMALL_BOX_DEG:
            raise InputError(
                f"{request.path} covers a wide area. Say where the volcano is: with `vent` in a "
                "config, or with --at LON,LAT."
            )
        j, i = len(lats) // 2, len(lons) // 2
        if len(lats) * len(lons) > 1:
            log.warning(
                "%s: with no position given, using its centre, %g,%g.",
                request.path,
                lons[i],
                lats[j],
            )
        return j, i
    lon, lat = request.lon_lat
    off_lat, off_lon = abs(lats - lat), abs((lons - lon + 180) % 360 - 180)
    slack = max(_SLACK_DEG, *(abs(np.diff(lats[:2])) / 2 + 1e-3))
    if max(off_lat.min(), off_lon.min()) > slack:
        raise InputError(
            f"{request.path} covers longitudes {lons[0]:g} to {lons[-1]:g} and latitudes "
            f"{lats.min():g} to {lats.max():g}, which leaves out {lon:g},{lat:g}."
        )
    return int(off_lat.argmin()), int(off_lon.argmin())


def _column(variable: Any, axes: list[str], j: int, i: int, path: Path) -> Floats:
    """Shaped (time, level). Recent times are in a second `expver`, and missing from the first."""
    at = {axes[2]: j, axes[3]: i}
    values = np.ma.filled(
        variable[tuple(at.get(d, slice(None)) for d in variable.dimensions)].astype(float), np.nan
    )
    left = [name for name in variable.dimensions if name not in at]
    for name in [name for name in left if name not in axes]:
        if values.shape[left.index(name)] > 1 and name != "expver":
            raise InputError(f"{path} has several values along `{name}`. Download just one.")
        values = np.fmax.reduce(values, axis=left.index(name))
        left.remove(name)
    for name in axes[:2]:  # one that was picked out has no dimension
        if name not in left:
            values, left = values[..., None], [*left, name]
    return np.asarray(values.transpose([left.index(name) for name in axes[:2]]))
