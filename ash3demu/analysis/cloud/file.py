"""A cloud's mixtures at every time and size, and the file that holds them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ash3demu.analysis.cloud.mixture import Mixture
from ash3demu.arrays import Ints
from ash3demu.errors import InputError
from ash3demu.formats.files import replacing
from ash3demu.formats.frames import Frame
from ash3demu.formats.guard import noting_inputs
from ash3demu.formats.maps import add_times
from ash3demu.formats.netcdf import is_netcdf, open_dataset, users_dataset
from ash3demu.formats.places import Place
from ash3demu.formats.seal import is_sealed, seal
from ash3demu.formats.times import Times
from ash3demu.version import __version__

FORMAT, FORMAT_VERSION = "ash3demu cloud", 2
_LOWER = np.tril_indices(3)


@dataclass(frozen=True)
class Cloud:
    frame: Frame
    times: Times | None
    sizes: list[str]
    components: Mixture
    time: Ints  # each component's index into `times`
    size: Ints
    track: Ints  # follows a component from time to time

    @property
    def moments(self) -> int:
        return len(self.times.values) if self.times else 1

    def at(self, time: int = 0, size: int | None = None) -> Mixture:
        """Of one size, or of all."""
        wanted = (self.time == time) & ((self.size == size) | (size is None))
        return self.components.take(np.flatnonzero(wanted))


def save_cloud(cloud: Cloud, path: Path) -> None:
    """Classic netCDF, whose header is a few hundred bytes where netCDF-4's is many thousand."""
    mass, mean, covariance = cloud.components
    frame = asdict(cloud.frame)
    columns = {
        "mass_kg": (mass, "f8", ()),
        "mean_km": (mean, "f4", ("axis",)),
        "factor_km": (np.linalg.cholesky(covariance)[:, *_LOWER], "f4", ("lower",)),
        "time_index": (cloud.time, "i2", ()),
        "size_index": (cloud.size, "i1", ()),
        "track": (cloud.track, "i4", ()),
    }
    with replacing(path) as partial:
        with open_dataset(partial, "w", classic=True) as data:
            about = {"format": FORMAT, "format_version": FORMAT_VERSION, "ash3demu": __version__}
            data.setncatts(about | {"frame": json.dumps(frame), "sizes": json.dumps(cloud.sizes)})
            for name, length in (("component", len(mass)), ("axis", 3), ("lower", 6)):
                data.createDimension(name, length)
            add_times(data, cloud.times)
            for name, (values, kind, axes) in columns.items():
                data.createVariable(name, kind, ("component", *axes))[:] = values
        seal(partial)


def is_cloud(path: Path) -> bool:
    if not (is_sealed(path) or is_netcdf(path)):
        return False
    with users_dataset(path) as data:
        return getattr(data, "format", "") == FORMAT


@noting_inputs
def load_cloud(source: str | Path) -> Cloud:
    if not is_cloud(path := Path(source)):
        raise InputError(f"{path} is not a file of mixtures. `cloud fit` writes those.")
    with users_dataset(path) as data:
        if data.format_version > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer ash3demu. Upgrade first.")
        data.set_auto_mask(False)
        # A classic file that is cut short reads as zeros. Format 1 ended in a mark, not a checksum.
        whole = data["complete"][:] == -1 if data.format_version == 1 else is_sealed(path)
        if not whole:
            raise InputError(f"{path} is truncated or damaged. Fit again.")
        frame, sizes = json.loads(data.frame), json.loads(data.sizes)
        times = (
            Times(data["time"][:], data["time"].units != "1") if "time" in data.variables else None
        )
        factor = np.zeros((len(data["track"]), 3, 3))
        factor[:, *_LOWER] = data["factor_km"][:]
        components = Mixture(
            data["mass_kg"][:], data["mean_km"][:].astype(float), factor @ factor.mT
        )
        indices = [data[name][:].astype(int) for name in ("time_index", "size_index", "track")]
    frame["place"] = frame["place"] and Place(**frame["place"])
    return Cloud(Frame(**frame), times, sizes, components, *indices)
