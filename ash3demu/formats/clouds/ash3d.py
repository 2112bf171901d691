"""The 3-D concentration in an Ash3d netCDF file, as the mass in each cell."""

from pathlib import Path

import numpy as np
from netCDF4 import Dataset, date2num, num2date

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.ash3d_output import ash3d_cells, filled, from_ash3d
from ash3demu.formats.clouds.source import MAX_PARTICLES, PROJECTION, Points, Source
from ash3demu.formats.netcdf import users_dataset
from ash3demu.formats.times import Times


def read_ash3d_cloud(path: Path) -> Source:
    with users_dataset(path) as data:
        if not from_ash3d(data) or "ashcon" not in data.variables:
            raise InputError(
                f"{path} has no 3-D concentration, ashcon. In block 4 of Ash3d's control file, "
                "ask for the consolidated output with 'yes 1'."
            )
        if "s" in data.variables:
            raise InputError(f"{path} has layers that follow the terrain, which are not supported.")
        if np.prod(data["ashcon"].shape[2:]) > MAX_PARTICLES:
            raise InputError(f"{path} has more than the limit of {MAX_PARTICLES:,} cells.")
        frame, km, _ = ash3d_cells(data, path, projection=PROJECTION)
        heights, areas, times = filled(data["z"]), filled(data["area"]), _times(data, path)
        diameters = filled(data["gs_diameter"])[: data["ashcon"].shape[1]]
    sides, depths = _sides(km), _depths(heights)
    sizes = [f"{diameter:.5g}" for diameter in diameters]
    # Aggregates can have the diameter of another bin.
    sizes = [f"{s} (bin {i + 1})" if sizes.count(s) > 1 else s for i, s in enumerate(sizes)]

    def read(time: int, size: int) -> Points:
        with users_dataset(path) as data:
            mass = filled(data["ashcon"], (time, size)) * areas * depths[:, None, None]
        if not np.isfinite(mass).all():
            raise InputError(f"{path}: some concentrations are missing or NaN, so the run failed.")
        k, j, i = np.nonzero(mass > 0)
        return Points(np.c_[km[j, i], heights[k]], mass[k, j, i], np.c_[sides[j, i], depths[k]])

    return Source(frame, times, sizes, read, gridded=True)


def _sides(km: Floats) -> Floats:
    """Each cell's east and north sides. A turned cell gets a box of its area and proportions."""
    steps = np.stack([np.gradient(km, axis=axis) for axis in (0, 1)], axis=-1)
    spans = np.linalg.norm(steps, axis=-1)
    return np.asarray(spans * np.sqrt(abs(np.linalg.det(steps)) / spans.prod(axis=-1))[..., None])


def _depths(centres: Floats) -> Floats:
    """Layers start at the ground, and may deepen upwards."""
    edges = [0.0]
    for centre in centres:
        edges.append(2 * centre - edges[-1])
    return np.diff(edges)


def _times(data: Dataset, path: Path) -> Times:
    if not len(data["t"]):
        raise InputError(f"{path} has no output times.")
    dates = num2date(filled(data["t"]), data["t"].units)
    seconds = np.asarray(date2num(dates, "seconds since 1970-01-01"), float)
    return Times(seconds.round() / 3600, True)
