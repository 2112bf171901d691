"""A model's field on cells: from one of our maps, an Ash3d file, an ESRI grid or a table."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import CRS

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.ash3d_output import ash3d_cells, from_ash3d
from ash3demu.formats.charts import Chart
from ash3demu.formats.esri import is_esri_grid, read_esri_grid
from ash3demu.formats.frames import Frame
from ash3demu.formats.header import Columns
from ash3demu.formats.maps import DENSITY
from ash3demu.formats.netcdf import floats, is_netcdf, users_dataset
from ash3demu.formats.observations import read_located
from ash3demu.formats.places import WGS84, Place
from ash3demu.formats.times import Times, count_times, read_distinct_times
from ash3demu.formats.units import CF_UNITS, DEPOSIT, Quantity, deposit_column, spellings

MAX_CELLS, MAX_VALUES = 1_000_000, 20_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelField:
    """A model's values on its cells, at one or more times."""

    frame: Frame
    km: Floats  # (cell, 2)
    values: Floats  # (time, cell)
    quantity: Quantity
    times: Times | None = None
    density_kgm3: float | None = None
    chart: Chart | None = None  # of one of our own maps, whose cells are in rows from the south


def read_field(
    path: Path,
    *,
    columns: Columns = None,
    unit: str | None = None,
    run: int | None = None,
    crs: str | None = None,
) -> ModelField:
    """Read a field from netCDF, of which `run` picks a map, or from a table."""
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


def _from_ash3d(data: xr.Dataset, path: Path, crs: str | None) -> ModelField:
    if "tn" not in data.variables:  # written last: without it, the deposit is a stale snapshot
        raise InputError(f"{path} is from an Ash3d run that did not finish: it has no tn.")
    _check_size(path, int(data["depothickFin"].size))
    frame, km, areal_scale = ash3d_cells(data, path, crs)
    # Ash3d spreads a cell's mass over its area on the projection, and not on the ground.
    values = (np.maximum(floats(data["depothickFin"]), 0) * areal_scale).reshape(1, -1)
    density = data.attrs.get("DepositDensity")
    return ModelField(frame, km.reshape(-1, 2), values, "thickness", None, density)


def _ours(data: xr.Dataset, path: Path, run: int | None, crs: str | None) -> ModelField:
    quantity: Quantity = "load" if "load" in data else "thickness"
    if quantity not in data:
        raise InputError(
            f"{path} has no map of thickness or load. Use one from harvest, predict, invert or "
            "Ash3d."
        )
    maps = data[quantity]
    if (units := maps.attrs.get("units", "none")) != CF_UNITS[quantity]:
        raise InputError(f"{path}: its {quantity} has the unit '{units}', which is unknown here.")
    chart = _chart(data, maps, path, crs)
    runs = len(maps) if maps.ndim > 2 else 1
    if (run is None and runs > 1) or not 0 <= (run or 0) < runs:
        raise InputError(f"{path} has {runs:,} map(s). Choose one with --run, from 0.")
    _check_size(path, maps.size // runs)
    chosen = data.isel({maps.dims[0]: run or 0}) if maps.ndim > 2 else data
    km = chart.to_km(np.stack(np.meshgrid(chart.x, chart.y), axis=-1).reshape(-1, 2))
    density = floats(chosen[DENSITY]).item() if DENSITY in data else None
    values = floats(chosen[quantity]).reshape(1, -1)
    return ModelField(Frame(chart.place), km, values, quantity, None, density, chart)


def _chart(data: xr.Dataset, maps: xr.DataArray, path: Path, crs: str | None) -> Chart:
    """Where the cells of one of our own maps are."""
    y, x = (data[axis] for axis in maps.dims[-2:])
    kind = y.name, x.name, x.attrs.get("units")
    if kind not in (("y", "x", "km"), ("lat", "lon", "degrees_east")):
        raise InputError(
            f"{path}: its {maps.name} is not on the axes y and x, in km, or lat and lon."
        )
    place, own, survey = None, None, crs or data.attrs.get("survey_crs")
    if x.name == "lon" or "vent_lon" in data.attrs:
        place = Place(float(data.attrs["vent_lon"]), float(data.attrs["vent_lat"]), survey)
        own = CRS(WGS84) if x.name == "lon" else CRS(data["crs"].crs_wkt)
    elif "crs" in data:
        lon = float(data["crs"].longitude_of_projection_origin)
        place = Place(lon, float(data["crs"].latitude_of_projection_origin), survey)
    return Chart(floats(x), floats(y), place, own)


def _from_table(path: Path, columns: Columns, unit: str | None, crs: str | None) -> ModelField:
    if is_esri_grid(path):
        if columns:
            raise InputError(f"{path} is an ESRI grid, so --field-columns has no effect.")
        table, unit = read_esri_grid(path, MAX_CELLS), unit or "mm"
        log.info("%s: taking its values to be in %s. --field-unit changes that.", path, unit)
    else:
        table = read_located(path, [*spellings(DEPOSIT), "unit"], columns, "field-")
    table, name, quantity = deposit_column(table, unit, "field-")
    table.report_unused()
    frame = Frame.of(table, crs)
    times, when = read_distinct_times(table)
    km = frame.locate(table)
    cell = pd.factorize(km.round(7) @ [1, 1j])[0]
    moments, cells = count_times(times), cell.max() + 1
    _check_size(path, cells, moments)
    repeated = pd.Index(cell * moments + when).duplicated()
    its = "cell and time" if times else "cell"
    table.require(name, ~repeated, f"is a second value for its {its}")
    if lacking := cells * moments - len(table):
        raise InputError(f"{path} lacks {lacking:,} value(s): every time needs the same cells.")
    values = np.empty((moments, cells))
    values[when, cell] = table.numbers(name)
    return ModelField(frame, km[np.unique(cell, return_index=True)[1]], values, quantity, times)
