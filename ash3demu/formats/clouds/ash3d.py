"""The 3-D concentration in an Ash3d netCDF file, as the mass in each cell."""

from pathlib import Path

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.errors import InputError
from ash3demu.formats.ash3d_output import ash3d_cells, from_ash3d
from ash3demu.formats.clouds.airborne import MAX_PARTICLES, PROJECTION, AirborneAsh, Parcels
from ash3demu.formats.netcdf import floats, users_dataset
from ash3demu.formats.times import axis_dates, dated_times


def read_ash3d_cloud(path: Path) -> AirborneAsh:
    """Open an Ash3d run's cloud. A cell's mass is `ashcon`, in kg/km³, times its volume."""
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
        if not data["t"].size:
            raise InputError(f"{path} has no output times.")
        times = dated_times(axis_dates(data["t"]))
        heights, areas = floats(data["z"]), floats(data["area"])
        diameters = floats(data["gs_diameter"])[: data["ashcon"].shape[1]]
    sides, depths = _sides(km), _depths(heights)
    sizes = [f"{diameter:.5g}" for diameter in diameters]
    # Aggregates can have the diameter of another bin.
    sizes = [f"{s} (bin {i + 1})" if sizes.count(s) > 1 else s for i, s in enumerate(sizes)]

    def read(time: int, size: int) -> Parcels:
        with users_dataset(path) as data:
            mass = floats(data["ashcon"][time, size]) * areas * depths[:, None, None]
        if not np.isfinite(mass).all():
            raise InputError(f"{path}: some concentrations are missing or NaN, so the run failed.")
        layer, row, column = np.nonzero(mass > 0)
        centres = np.column_stack([km[row, column], heights[layer]])
        boxes = np.column_stack([sides[row, column], depths[layer]])
        return Parcels(centres, mass[layer, row, column], boxes)

    return AirborneAsh(frame, times, sizes, read, gridded=True)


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
