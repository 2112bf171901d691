"""Opens netCDF files, one thread at a time, because the C library is not thread-safe."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Literal

from netCDF4 import Dataset

from ash3demu.errors import InputError
from ash3demu.formats.files import first_bytes
from ash3demu.formats.guard import note_input
from ash3demu.formats.kinds import NETCDF_STARTS

_LOCK = RLock()


@contextmanager
def open_dataset(
    path: Path, mode: Literal["r", "w"] = "r", classic: bool = False
) -> Iterator[Dataset]:
    note_input(path)
    kind: Literal["NETCDF3_CLASSIC", "NETCDF4"] = "NETCDF3_CLASSIC" if classic else "NETCDF4"
    try:
        with _LOCK, Dataset(path, mode, format=kind) as data:
            yield data
    except (RuntimeError, PermissionError) as error:
        if mode == "r":
            raise
        # HDF5 does not pass on the system's reason, and calls any failure to create a refusal.
        raise OSError("the disk is full, or does not take the file") from error


def is_netcdf(path: Path) -> bool:
    return first_bytes(path) in NETCDF_STARTS


@contextmanager
def users_dataset(path: Path) -> Iterator[Dataset]:
    """Where the file is damaged or lacks a variable, that is the user's input at fault."""
    try:
        with open_dataset(path) as data:
            yield data
    except (OSError, RuntimeError, IndexError, AttributeError) as error:
        why = getattr(error, "strerror", error)
        raise InputError(
            f"{path} is not a whole netCDF file of the kind expected: {why}."
        ) from error
