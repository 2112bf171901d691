"""Reads and writes netCDF files, one thread at a time, since the C library is not thread-safe."""

from __future__ import annotations

import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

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
_MOST_KEPT_OPEN = min(128, abs(resource.getrlimit(resource.RLIMIT_NOFILE)[0]) // 4 + 1)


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

    with _blaming(path), open_dataset(path) as file:
        yield xr.open_dataset(_store(file), decode_times=False, decode_timedelta=False, cache=False)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, LookupError, AttributeError, ValueError, OverflowError) as error:
        why = str(getattr(error, "strerror", error)).split(". ")[0].strip('"')
        raise InputError(
            f"{path} is damaged, or is not a whole netCDF file of the kind expected: {why}."
        ) from error


class Packing(NamedTuple):
    """How a variable's numbers are stored."""

    scale: float
    offset: float
    missing: list[Any]

    def decode(self, stored: Any, out: Floats, factor: float, offset: float) -> Floats:
        """Fill `out` with the values times a factor plus an offset, and NaN for missing ones."""
        with np.errstate(over="ignore"):  # a fill value may be too large
            np.multiply(stored, self.scale * factor, out=out, dtype=out.dtype)
        if shift := self.offset * factor + offset:
            out += shift
        for mark in self.missing:
            if (is_missing := stored == mark).any():
                out[is_missing] = np.nan
        return out


class KeptOpen:
    """A file that is read from again and again, without the library's slow masked arrays."""

    def __init__(self, path: Path, version: object) -> None:
        self.file, self.version = netCDF4.Dataset(path), version
        self._packings: dict[str, Packing] = {}

    def raw(self, name: str, index: tuple[Any, ...]) -> tuple[Any, Packing]:
        """Some of a variable's numbers as they are stored, and how to decode them."""
        variable = self.file.variables[name]
        if name not in self._packings:
            variable.set_auto_maskandscale(False)
            if self.file.data_model.startswith("NETCDF4"):
                variable.set_var_chunk_cache(0, 1)  # or each variable of each file keeps many MB
            given, kind = vars(variable), variable.dtype
            fill = given.get("_FillValue", netCDF4.default_fillvals[kind.str[1:]])
            marks = np.unique(np.r_[fill, given.get("missing_value", fill)].astype(kind))
            scale, offset = float(given.get("scale_factor", 1)), float(given.get("add_offset", 0))
            self._packings[name] = Packing(scale, offset, list(marks[~np.isnan(marks)]))
        return np.asarray(variable[index]), self._packings[name]


_kept: dict[Path, KeptOpen] = {}  # from the least recently used
os.register_at_fork(after_in_child=_kept.clear)  # or two processes would share a file's position


@contextmanager
def kept_open(path: Path, version: object) -> Iterator[KeptOpen]:
    """A user's file, which stays open for the next call with the same `version`."""
    with _LOCK, _blaming(path):
        kept = _kept.pop(path, None)  # so that a finalizer cannot close it while it is in use
        if kept and kept.version != version:
            kept.file.close()
        if not kept or kept.version != version:
            close_kept(list(_kept)[:-_MOST_KEPT_OPEN])
            kept = KeptOpen(path, version)
        try:
            yield kept
        finally:
            _kept[path] = kept


def close_kept(paths: Iterable[Path]) -> None:
    """Close any of these files that `kept_open` has open."""
    with _LOCK:
        for path in paths:
            if kept := _kept.pop(path, None):
                kept.file.close()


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
        for block in _made_unlocked(iter(blocks)):
            if not file.variables:
                for variable in block.variables.values():
                    variable.encoding.setdefault("_FillValue", None)
                block.dump_to_store(_store(file), unlimited_dims=[along] if along else [])
            elif along:
                end = len(file.dimensions[along])
                for name, variable in block.variables.items():
                    if along in variable.dims:
                        file[str(name)][end : end + len(variable)] = variable.values


def _made_unlocked(blocks: Iterator[xr.Dataset]) -> Iterator[xr.Dataset]:
    """Let other threads in while each block is made, since they may read weather for it."""
    while True:
        _LOCK.release()
        try:
            block = next(blocks, None)
        finally:
            _LOCK.acquire()
        if block is None:
            return
        yield block
