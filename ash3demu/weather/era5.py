"""ERA5 on pressure levels, in the netCDF layouts from before and after 2024."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.core.weather import Profile
from ash3demu.errors import InputError
from ash3demu.formats.netcdf import floats, users_dataset
from ash3demu.formats.times import TO_THE_MINUTE, axis_dates
from ash3demu.physics.atmosphere import standard_height_km
from ash3demu.weather.checks import NoProfile, WindFile, checked

if TYPE_CHECKING:
    import xarray as xr

_GRAVITY_MS2 = 9.80665
_AXES = (
    ("valid_time", "time"),
    ("pressure_level", "level"),
    ("latitude", "lat"),
    ("longitude", "lon"),
)
_SMALL_BOX_DEG = 3.0
_SLACK_DEG = 0.26

log = logging.getLogger(__name__)


def read(file: WindFile) -> list[Profile]:
    """A profile for each time, at the nearest grid point. Height is geopotential over gravity."""
    path = file.path
    with users_dataset(path) as data:
        time, level, lat, lon = (_axis(data, names, path) for names in _AXES)
        row, column = _nearest(np.ravel(data[lat]), np.ravel(data[lon]), file)
        if "u" not in data or "v" not in data:
            raise InputError(f"{path} lacks the wind components u and v.")
        here = data.isel({lat: row, lon: column}, missing_dims="ignore")
        field = {name: _history(here[name], time, level, path) for name in "uvzt" if name in data}
        pressure_hpa = floats(data[level]).ravel()
        if data[level].attrs.get("units") == "Pa":
            pressure_hpa /= 100
        times = [date.strftime(TO_THE_MINUTE) for date in axis_dates(data[time])]
    if "z" in field:
        height_km = field["z"] / _GRAVITY_MS2 / 1000
    else:
        log.warning("%s has no geopotential z, so heights are the standard atmosphere's.", path)
        height_km = np.broadcast_to(standard_height_km(pressure_hpa), field["u"].shape)
    columns = [height_km, field["u"], field["v"]]
    if "t" in field:
        columns += [np.broadcast_to(pressure_hpa, height_km.shape), field["t"] - 273.15]
    whole = np.asarray(np.isfinite(sum(columns)).all(axis=1))
    if not whole.any():
        raise NoProfile(f"{path} has missing values at every time.")
    if not whole.all():
        log.warning("%s: leaving out %d time(s) with missing values.", path, (~whole).sum())
    return [
        checked(f"{path}, {when}", file.naming(when, len(times)), list(values), when)
        for when, values, is_whole in zip(times, np.stack(columns, axis=1), whole, strict=True)
        if is_whole
    ]


def _axis(data: xr.Dataset, names: tuple[str, str], path: Path) -> str:
    for name in names:
        if name in data.variables:
            return name
    raise InputError(f"{path} is not ERA5 on pressure levels: it has no {' or '.join(names)}.")


def _history(column: xr.DataArray, time: str, level: str, path: Path) -> Floats:
    """One point's values, shaped (time, level)."""
    others = [name for name in column.dims if name not in (time, level)]
    for name in others:
        if column.sizes[name] > 1 and name != "expver":
            raise InputError(f"{path} has several values along `{name}`. Download just one.")
    # Recent times are in a second `expver`, and missing from the first.
    merged = column.copy(data=floats(column)).reduce(np.fmax.reduce, others)
    picked_out = [name for name in (time, level) if name not in column.dims]
    return merged.expand_dims(picked_out).transpose(time, level).to_numpy()


def _nearest(lats: Floats, lons: Floats, file: WindFile) -> tuple[int, int]:
    if file.lon_lat is None:
        if max(np.ptp(lats), np.ptp(np.unwrap(lons, period=360))) > _SMALL_BOX_DEG:
            raise InputError(
                f"{file.path} covers a wide area. Say where the volcano is: with `vent` in a "
                "config, or with --at LON,LAT."
            )
        row, column = len(lats) // 2, len(lons) // 2
        if len(lats) * len(lons) > 1:
            centre = f"{lons[column]:g},{lats[row]:g}"
            log.warning("%s: with no position given, using its centre, %s.", file.path, centre)
        return row, column
    lon, lat = file.lon_lat
    off_lat, off_lon = abs(lats - lat), abs((lons - lon + 180) % 360 - 180)
    slack = max(_SLACK_DEG, *(abs(np.diff(lats[:2])) / 2 + 1e-3))
    if max(off_lat.min(), off_lon.min()) > slack:
        raise InputError(
            f"{file.path} covers longitudes {lons[0]:g} to {lons[-1]:g} and latitudes "
            f"{lats.min():g} to {lats.max():g}, which leaves out {lon:g},{lat:g}."
        )
    return int(off_lat.argmin()), int(off_lon.argmin())
