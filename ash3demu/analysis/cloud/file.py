"""A cloud's mixtures at every time and size, and the file that holds them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from ash3demu.analysis.cloud.mixture import AshMixture
from ash3demu.arrays import Ints
from ash3demu.errors import InputError
from ash3demu.formats.files import replacing
from ash3demu.formats.frames import Frame
from ash3demu.formats.guard import noting_inputs
from ash3demu.formats.maps import time_axis
from ash3demu.formats.netcdf import floats, is_netcdf, users_dataset, write_dataset
from ash3demu.formats.places import Place
from ash3demu.formats.seal import is_sealed, seal
from ash3demu.formats.times import Times, count_times
from ash3demu.version import __version__

FORMAT, FORMAT_VERSION = "ash3demu cloud", 2
_LOWER = np.tril_indices(3)


@dataclass(frozen=True)
class Cloud:
    """The Gaussian components of a cloud, at all of its times and sizes."""

    frame: Frame
    times: Times | None
    sizes: list[str]
    components: AshMixture
    time: Ints  # each component's index into `times`
    size: Ints
    track: Ints  # follows a component from time to time

    @property
    def moments(self) -> int:
        """How many times it has: 1 if they are not stated."""
        return count_times(self.times)

    def at(self, time: int = 0, size: int | None = None) -> AshMixture:
        """The mixture at a time, of one size or of all. Both are given by their index."""
        wanted = (self.time == time) & ((self.size == size) | (size is None))
        return self.components.take(np.flatnonzero(wanted))


def save_cloud(cloud: Cloud, path: Path) -> None:
    """Write a cloud as classic netCDF, whose header is far smaller than netCDF-4's."""
    mass, mean, covariance = cloud.components
    factor = np.linalg.cholesky(covariance)[:, *_LOWER]
    data = xr.Dataset(
        {
            **time_axis(cloud.times),
            "mass_kg": ("component", mass),
            "mean_km": (("component", "axis"), mean.astype("f4")),
            "factor_km": (("component", "lower"), factor.astype("f4")),
            "time_index": ("component", cloud.time.astype("i2")),
            "size_index": ("component", cloud.size.astype("i1")),
            "track": ("component", cloud.track.astype("i4")),
        },
        attrs={
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "ash3demu": __version__,
            "frame": json.dumps(asdict(cloud.frame)),
            "sizes": json.dumps(cloud.sizes),
        },
    )
    with replacing(path) as partial:
        write_dataset(partial, [data], classic=True)
        seal(partial)


def is_cloud(path: Path) -> bool:
    """Whether a file holds mixtures that `cloud fit` wrote."""
    if not (is_sealed(path) or is_netcdf(path)):
        return False
    with users_dataset(path) as data:
        return data.attrs.get("format") == FORMAT


@noting_inputs
def load_cloud(source: str | Path) -> Cloud:
    """Read the mixtures that `cloud fit` wrote, in any released format."""
    if not is_cloud(path := Path(source)):
        raise InputError(f"{path} is not a file of mixtures. `cloud fit` writes those.")
    with users_dataset(path) as data:
        if data.format_version > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer ash3demu. Upgrade first.")
        # A classic file that is cut short reads as zeros. Format 1 ended in a mark, not a checksum.
        whole = data["complete"] == -1 if data.format_version == 1 else is_sealed(path)
        if not whole:
            raise InputError(f"{path} is truncated or damaged. Fit again.")
        frame, sizes = json.loads(data.attrs["frame"]), json.loads(data.attrs["sizes"])
        frame["place"] = frame["place"] and Place(**frame["place"])
        times = Times(floats(data["time"]), data["time"].units != "1") if "time" in data else None
        factor = np.zeros((data.sizes["component"], 3, 3))
        factor[:, *_LOWER] = data["factor_km"]
        components = AshMixture(
            floats(data["mass_kg"]), floats(data["mean_km"]), factor @ factor.mT
        )
        indices = [np.asarray(data[name], int) for name in ("time_index", "size_index", "track")]
    return Cloud(Frame(**frame), times, sizes, components, *indices)
