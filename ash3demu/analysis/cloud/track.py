"""Each component's centre, mass and spread through time."""

from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import Geod
from scipy.special import erf

from ash3demu.analysis.cloud.file import Cloud, load_cloud
from ash3demu.arrays import Floats
from ash3demu.formats.places import Place


def _to_local(place: Place, km: Floats) -> Floats:
    """For each position, the matrix from steps on the map to true km east and north."""
    start, columns = place.to_degrees(km).T, []
    for step in np.eye(2):
        bearing, _, metres = Geod(ellps="WGS84").inv(*start, *place.to_degrees(km + step).T)
        columns.append(np.c_[np.sin(np.radians(bearing)), np.cos(np.radians(bearing))].T * metres)
    return np.asarray(np.transpose(columns, (2, 1, 0)) / 1000)


def track_cloud(cloud: Cloud | str | Path) -> pd.DataFrame:
    """A table of each component's mass, centre and spread in true km, at each time.

    Heights are after reflection in the ground, and so follow a folded normal. For a centre z and
    an sd s, its mean is h = s √(2/π) exp(-z² / 2s²) + z erf(z / s√2), and its variance
    z² + s² - h².
    """
    cloud = cloud if isinstance(cloud, Cloud) else load_cloud(cloud)
    (mass, mean, covariance), place = cloud.components, cloud.frame.place
    level = covariance[:, :2, :2]
    if place:
        local = _to_local(place, mean[:, :2])
        level = local @ level @ local.mT
    z, sd = mean[:, 2], np.sqrt(covariance[:, 2, 2])
    height = sd * np.sqrt(2 / np.pi) * np.exp(-((z / sd) ** 2) / 2) + z * erf(z / sd / np.sqrt(2))
    found = pd.DataFrame(
        {
            "size": np.array(cloud.sizes)[cloud.size],
            "component": cloud.track,
            "mass_kg": mass,
            **cloud.frame.columns(mean[:, :2]),
            "z_km": height,
            "sd_east_km": np.sqrt(level[:, 0, 0]),
            "sd_north_km": np.sqrt(level[:, 1, 1]),
            "sd_up_km": np.sqrt((z**2 + sd**2 - height**2).clip(0)),
        }
    )
    if cloud.times:
        found.insert(0, "time", np.array(cloud.times.labels())[cloud.time])
    return found.iloc[np.lexsort([cloud.track, cloud.time])].reset_index(drop=True)
