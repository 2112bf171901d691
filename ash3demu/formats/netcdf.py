"""Reads and writes netCDF files, one thread at a time, since the C library is not thread-safe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Literal

import netCDF4
import numpy as np

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.files import first_bytes
from ash3demu.formats.guard import note_input
from ash3demu.formats.kinds import NETCDF_STARTS

if TYPE_CHECKING:  # xarray is imported on use, since running and predicting do without it
    import xarray as xr

_LOCK = RLock()
_NEVER_WRITTEN = netCDF4.default_fillvals["f8"]


def is_netcdf(path: Path) -> bool:
    """Whether the file starts as any version of netCDF does."""
    return first_bytes(path) in NETCDF_STARTS


@contextmanager
def open_dataset(
    path: Path, mode: Literal["r", "w"] = "r", classic: bool = False
) -> Iterator[netCDF4.Dataset]:
    """Open a file with the netCDF library itself, and keep other threads out until it closes."""
    note_input(path)
    kind: Literal["NETCDF3_CLASSIC", "NETCDF4"] = "NETCDF3_CLASSIC" if classic else "NETCDF4"
    try:
        with _LOCK, netCDF4.Dataset(path, mode, format=kind) as file:
            yield file
    except (RuntimeError, PermissionError) as error:
        if mode == "r":
            raise
        # HDF5 does not pass on the system's reason, and calls any failure to create a refusal.
        raise OSError("the disk is full, or does not take the file") from error


@contextmanager
def users_dataset(path: Path) -> Iterator[xr.Dataset]:
    """Open a user's file lazily. Damage, or a variable that it lacks, is an error of input."""
    import xarray as xr

    try:
        with open_dataset(path) as file:
            yield xr.open_dataset(
                _store(file), decode_times=False, decode_timedelta=False, cache=False
            )
    except (OSError, RuntimeError, LookupError, AttributeError, ValueError, OverflowError) as error:
        why = str(getattr(error, "strerror", error)).split(". ")[0].strip('"')
        raise InputError(
            f"{path} is damaged, or is not a whole netCDF file of the kind expected: {why}."
        ) from error


def _store(file: netCDF4.Dataset) -> xr.backends.NetCDF4DataStore:
    """Lend xarray a file that is open under our lock. Its own `to_netcdf` would import Dask."""
    from xarray.backends import NetCDF4DataStore

    return NetCDF4DataStore(file)  # type: ignore[no-untyped-call]


def floats(variable: xr.DataArray) -> Floats:
    """Load a variable, with NaN where a value is missing or was never written."""
    values = np.asarray(variable, float)
    return np.where(values == _NEVER_WRITTEN, np.nan, values)


def write_dataset(
    path: Path, blocks: Iterable[xr.Dataset], along: str | None = None, classic: bool = False
) -> None:
    """Write Datasets as one file, joined `along` their first axis, with one in memory at a time."""
    with open_dataset(path, "w", classic) as file:
        for block in blocks:
            if not file.variables:
                for variable in block.variables.values():
                    variable.encoding.setdefault("_FillValue", None)
                block.dump_to_store(_store(file), unlimited_dims=[along] if along else [])
            elif along:
                end = len(file.dimensions[along])
                for name, variable in block.variables.items():
                    if along in variable.dims:
                        file[str(name)][end : end + len(variable)] = variable.values
