"""A model's field on cells: from one of our maps, an Ash3d file or a table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from netCDF4 import Dataset

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.ash3d_output import ash3d_cells, filled, from_ash3d
from ash3demu.formats.frames import Frame
from ash3demu.formats.header import Columns
from ash3demu.formats.maps import DENSITY
from ash3demu.formats.netcdf import is_netcdf, users_dataset
from ash3demu.formats.observations import read_located
from ash3demu.formats.places import Place
from ash3demu.formats.times import Times, read_times
from ash3demu.formats.units import DEPOSIT, Quantity, deposit_column, spellings

MAX_CELLS, MAX_VALUES = 1_000_000, 20_000_000


@dataclass(frozen=True)
class Field:
    frame: Frame
    km: Floats  # (cell, 2)
    values: Floats  # (time, cell)
    quantity: Quantity
    times: Times | None = None
    density_kgm3: float | None = None


def read_field(
    path: Path,
    *,
    columns: Columns = None,
    unit: str | None = None,
    run: int | None = None,
    crs: str | None = None,
) -> Field:
    if not is_netcdf(path):
        if run is not None:
            raise InputError(f"{path} is a table, so --run has no effect.")
        return _from_table(path, columns, unit, crs)
    if columns or unit:
        raise InputError(f"{path} is netCDF, so --field-columns and --field-unit have no effect.")
    with users_dataset(path) as data:
        if from_ash3d(data) and run is not None:
            raise InputError(f"{path} is one run of Ash3d, so --run has no effect.")
        found = _from_ash3d(data, path, crs) if from_ash3d(data) else _ours(data, path, run, crs)
    if not np.isfinite(found.values).all():
        raise InputError(f"{path}: this map has cells with no value, as when its run has failed.")
    return found


def _check_size(path: Path, cells: int, times: int = 1) -> None:
    if cells > MAX_CELLS or cells * times > MAX_VALUES:
        raise InputError(
            f"{path} is over the limit of {MAX_CELLS:,} cells, or of {MAX_VALUES:,} values."
        )


def _from_ash3d(data: Dataset, path: Path, crs: str | None) -> Field:
    if "tn" not in data.variables:  # written last: without it, the deposit is a stale snapshot
        raise InputError(f"{path} is from an Ash3d run that did not finish: it has no tn.")
    _check_size(path, int(data["depothickFin"].size))
    frame, km, areal_scale = ash3d_cells(data, path, crs)
    # Ash3d spreads a cell's mass over its area on the projection, and not on the ground.
    values = (np.maximum(filled(data["depothickFin"]), 0) * areal_scale).reshape(1, -1)
    density = getattr(data, "DepositDensity", None)
    return Field(frame, km.reshape(-1, 2), values, "thickness", None, density)


def _ours(data: Dataset, path: Path, run: int | None, crs: str | None) -> Field:
    quantity: Quantity = "load" if "load" in data.variables else "thickness"
    if quantity not in data.variables:
        raise InputError(
            f"{path} has no map of thickness or load. Use one from harvest, predict, invert or "
            "Ash3d."
        )
    maps = data[quantity]
    if (units := getattr(maps, "units", "none")) != {"load": "kg m-2", "thickness": "mm"}[quantity]:
        raise InputError(f"{path}: its {quantity} has the unit '{units}', which is unknown here.")
    if maps.dimensions[-2:] != ("y", "x") or getattr(data["x"], "units", "") != "km":
        raise InputError(f"{path}: its {quantity} is not on the axes y and x, in km.")
    runs = maps.shape[0] if maps.ndim > 2 else 1
    if (run is None and runs > 1) or not 0 <= (run or 0) < runs:
        raise InputError(f"{path} has {runs:,} map(s). Choose one with --run, from 0.")
    _check_size(path, int(maps.size) // runs)
    place = None
    if "crs" in data.variables:
        origin = (f"{name}_of_projection_origin" for name in ("longitude", "latitude"))
        lon, lat = (float(data["crs"].getncattr(name)) for name in origin)
        place = Place(lon, lat, crs or getattr(data, "survey_crs", None))
    km = np.stack(np.meshgrid(filled(data["x"]), filled(data["y"])), axis=-1).reshape(-1, 2)
    values = filled(maps, run or 0) if maps.ndim > 2 else filled(maps)
    density = float(filled(data[DENSITY]).ravel()[run or 0]) if DENSITY in data.variables else None
    return Field(Frame(place), km, values.reshape(1, -1), quantity, None, density)


def _from_table(path: Path, columns: Columns, unit: str | None, crs: str | None) -> Field:
    table = read_located(path, spellings(DEPOSIT), columns, "field-")
    name, (quantity, factor) = deposit_column(table, unit, "field-")
    table.report_unused()
    frame, times = Frame.of(table, crs), read_times(table)
    km = frame.locate(table)
    cell = pd.factorize(km.round(7) @ [1, 1j])[0]
    distinct, when = np.unique(times.values if times else 0 * cell, return_inverse=True)
    _check_size(path, cell.max() + 1, len(distinct))
    repeated = pd.Index(cell * len(distinct) + when).duplicated()
    table.require(name, ~repeated, "is a second value for its cell" + " and time" * bool(times))
    if lacking := (cell.max() + 1) * len(distinct) - len(table):
        raise InputError(f"{path} lacks {lacking:,} value(s): every time needs the same cells.")
    values = np.empty((len(distinct), cell.max() + 1))
    values[when, cell] = table.numbers(name) * factor
    centres = km[np.unique(cell, return_index=True)[1]]
    return Field(
        frame, centres, values, quantity, times and times._replace(values=distinct.astype(float))
    )
