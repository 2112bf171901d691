"""Maps as xarray Datasets with units and coordinates, and as CF netCDF files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS

from ash3demu.arrays import Bools, Floats, Ints
from ash3demu.formats.charts import Axes2D as Axes2D
from ash3demu.formats.charts import Chart
from ash3demu.formats.charts import Raster as Raster
from ash3demu.formats.files import replacing
from ash3demu.formats.netcdf import write_dataset
from ash3demu.formats.places import Place
from ash3demu.formats.times import Times
from ash3demu.formats.units import CF_UNITS, Quantity
from ash3demu.physics.grid import Grid
from ash3demu.version import __version__

if TYPE_CHECKING:
    import xarray as xr

DENSITY = "deposit_density_kgm3"
_CELLS_AT_ONCE = 500_000
# The maps of a run besides its deposit, each with its unit, if that is its own, and its meaning.
Meanings = dict[str, tuple[str | None, str]]
ERROR: Meanings = {"sd": (None, "standard deviation of the emulator's error")}
TIMES: Meanings = {
    "arrival_h": ("h", "time from the start until the deposit is 0.01 mm thick"),
    "end_h": ("h", "time from the start until 95% of the deposit is down"),
}


class MapVariable(NamedTuple):
    """An array with its axes and attributes. One named after its only axis is a coordinate."""

    axes: Sequence[str]
    values: ArrayLike
    attributes: Mapping[str, str]


def variable(
    axes: str, values: ArrayLike, units: str | None, meaning: str, **others: str
) -> MapVariable:
    """Describe an array for a map file. `axes` has spaces between names, as in 'run y x'."""
    attributes = {"units": units} if units else {}
    return MapVariable(axes.split(), values, {**attributes, "long_name": meaning, **others})


def time_axis(times: Times | None) -> dict[str, MapVariable]:
    """The coordinate `time` by its name, or nothing if there are no times."""
    if times is None:
        return {}
    if not times.dated:  # mere numbers, which CF does not count as times
        return {"time": variable("time", times.values, "1", "time")}
    role = {"standard_name": "time", "axis": "T", "calendar": "standard"}
    return {"time": variable("time", times.values, "hours since 1970-01-01", "time", **role)}


def map_dataset(
    grid: Raster, place: Place | None, variables: Mapping[str, MapVariable], **attributes: Any
) -> xr.Dataset:
    """Put variables on the axes y and x, in km, with a CRS if their origin has a position.

    On a grid in degrees, those axes become lat and lon.
    """
    import xarray as xr

    chart, maker = Chart.of(grid, place), f"ash3demu {__version__}"
    place = chart.place
    about = {"Conventions": "CF-1.8", "title": "Volcanic ash", "history": f"Made by {maker}"}
    data = xr.Dataset(attrs={**about, "source": maker})
    data.update(_axes(chart))
    if place:
        data["crs"] = (), np.int32(0), _grid_mapping(chart)
        if place.crs:
            data.attrs["survey_crs"] = place.crs
    data.update(variables)
    if isinstance(grid, Grid) and grid.growth:
        meaning = "area of the cell, which grows with its distance from the vent"
        data["cell_area"] = variable(
            "y x", grid.areas_km2, "km2", meaning, standard_name="cell_area"
        )
    for layer in data.data_vars.values():
        if layer.dims[-2:] == ("y", "x"):
            one_map = (1,) * (layer.ndim - 2) + layer.shape[-2:]
            layer.encoding.update(dtype="f4", zlib=True, chunksizes=one_map, _FillValue=np.nan)
            if place:
                layer.attrs["grid_mapping"] = "crs"
    data.attrs.update(attributes)
    if place and chart.own_crs:
        data.attrs.update(vent_lon=place.lon, vent_lat=place.lat)
    return data.rename(y="lat", x="lon") if chart.in_degrees else data


def _grid_mapping(chart: Chart) -> dict[str, Any]:
    """The CRS in CF's terms, and as WKT 1: the GDAL of 2023 cannot invert our map from WKT 2."""
    assert chart.crs
    crs = chart.crs
    if chart.on_date_line:  # or GDAL seeks 179 W at -179, off a map that has it at 181
        middle = 180 if chart.x[-1] > 0 else -180
        crs = CRS.from_dict({"proj": "longlat", "datum": "WGS84", "lon_wrap": middle})
    return {**chart.crs.to_cf(), "crs_wkt": crs.to_wkt("WKT1_GDAL")}


def _axes(chart: Chart) -> dict[str, MapVariable]:
    axes = {}
    for axis, values, name, way in (
        ("y", chart.y, "latitude", "north"),
        ("x", chart.x, "longitude", "east"),
    ):
        units, meaning = f"degrees_{way}", name
        if not chart.in_degrees:
            name, units = f"projection_{axis}_coordinate", "km"
            origin = "the projection's origin" if chart.own_crs else "the vent, or other origin"
            meaning = f"distance {way} of {origin}"
        axes[axis] = variable(axis, values, units, meaning, standard_name=name, axis=axis.upper())
    return axes


def write_map_file(
    path: Path, maps: xr.Dataset | Iterator[xr.Dataset], along: str | None = None
) -> None:
    """Write maps as netCDF. Those too large for memory come in blocks, to join `along` an axis."""
    import xarray as xr

    with replacing(path) as partial:
        write_dataset(partial, [maps] if isinstance(maps, xr.Dataset) else maps, along)


def run_blocks(
    grid: Grid,
    place: Place | None,
    densities_kgm3: Floats,
    maps: Iterable[Sequence[Floats]],
    *,
    load: bool,
    others: Meanings,
    extrapolated: Bools | None = None,
    runs: Ints | None = None,
) -> Iterator[xr.Dataset]:
    """Each run's deposit and then its `others`, a few runs at a time. NaN is a missing value."""
    quantity: Quantity = "load" if load else "thickness"
    meanings = {quantity: (None, f"deposit {quantity}"), **others}
    numbers = np.arange(len(densities_kgm3)) if runs is None else runs
    remaining, done = iter(maps), 0
    while block := list(islice(remaining, max(1, _CELLS_AT_ONCE // grid.cells))):
        rows = slice(done, done + len(block))
        variables = {
            "run": variable("run", numbers[rows].astype("i4"), None, "scenario"),
            DENSITY: variable("run", densities_kgm3[rows], "kg m-3", "deposit density"),
        }
        if extrapolated is not None:
            flags = extrapolated[rows].astype("i1")
            variables["extrapolated"] = variable("run", flags, None, "beyond trained ranges")
        for name, layer in zip(meanings, np.swapaxes(block, 0, 1), strict=True):
            unit, meaning = meanings[name]
            values = layer.astype("f4")
            variables[name] = variable("run y x", values, unit or CF_UNITS[quantity], meaning)
        yield map_dataset(grid, place, variables)
        done = rows.stop


def joined(blocks: Iterable[xr.Dataset]) -> xr.Dataset:
    """The blocks of `run_blocks` as one Dataset in memory."""
    import xarray as xr

    return xr.concat(blocks, "run", data_vars="minimal", coords="minimal", compat="override")
