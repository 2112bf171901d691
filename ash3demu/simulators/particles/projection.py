"""Particles move on the azimuthal equidistant map about the vent, on which sites are given too.

That map has no seam at the date line and no singularity at a pole. Only gridded weather and maps
in degrees need longitudes and latitudes.
"""

import math
from typing import NamedTuple

from ash3demu.physics.lane_functions import arctan2, at_least, sinc_and_cos
from ash3demu.physics.lanes import Lanes, in_place, sqrt
from ash3demu.physics.sphere import EARTH_RADIUS_KM

_EQUATOR_KM, _ECCENTRICITY_SQUARED = 6378.137, 6.69437999e-3  # WGS 84


class Projection(NamedTuple):
    """The vent's latitude, and the ellipsoid's curvature there."""

    sin_lat: float
    cos_lat: float
    radians_per_km_east: float
    radians_per_km_north: float


def projection_at(lat: float) -> Projection:
    """For a vent at this latitude."""
    sin, cos = math.sin(math.radians(lat)), math.cos(math.radians(lat))
    w = math.sqrt(1 - _ECCENTRICITY_SQUARED * sin**2)
    return Projection(sin, cos, w / _EQUATOR_KM, w**3 / _EQUATOR_KM / (1 - _ECCENTRICITY_SQUARED))


@in_place
def on_sphere(vent: Projection, x_km: Lanes, y_km: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Longitude east of the vent and latitude, in radians, and the map's x and y of due east."""
    a, b = x_km * vent.radians_per_km_east, y_km * vent.radians_per_km_north
    sinc, up = sinc_and_cos(a * a + b * b)
    east, north = a * sinc, b * sinc  # with `up`, the point's unit vector on the vent's axes
    meridian = up * vent.cos_lat - north * vent.sin_lat
    cos_lat = at_least(sqrt(meridian * meridian + east * east), 1e-6)
    lat = arctan2(north * vent.cos_lat + up * vent.sin_lat, cos_lat)
    # The local eastward vector, carried back to the vent along the great circle.
    tilt, scale = east * vent.cos_lat / (1.0 + up), 1.0 / cos_lat
    east_x, east_y = meridian + tilt * east, east * vent.sin_lat + tilt * north
    return arctan2(east, meridian), lat, east_x * scale, east_y * scale


@in_place
def map_velocity(
    vent: Projection, x_km: Lanes, y_km: Lanes, along_x: Lanes, along_y: Lanes
) -> tuple[Lanes, Lanes]:
    """A wind as a velocity on the map, which stretches circles about the vent by c / sin c.

    Weather models and Ash3d have a spherical Earth, whose degrees differ from WGS 84's by 0.5%.
    """
    along_x *= 1 / (EARTH_RADIUS_KM * vent.radians_per_km_east)
    along_y *= 1 / (EARTH_RADIUS_KM * vent.radians_per_km_north)
    a, b = x_km * vent.radians_per_km_east, y_km * vent.radians_per_km_north
    around = (a * along_y - b * along_x) * (1 / 6 + (a * a + b * b) * (7 / 360))
    return along_x - b * around, along_y + a * around
