"""The horizontal spread of ash about its mean path, as the variance of a Gaussian."""

from ash3demu.physics.lane_functions import cube_root
from ash3demu.physics.lanes import Lanes, in_place

# These three were chosen on six deposits within 80 km of their vents, and are not from theory.
_COLUMN, _MEANDER, _OUTFLOW = 0.25, 0.2, 0.3
_OUTFLOW_H = 1000 / 3600
_LARGEST_EDDY_KM = 200.0  # beyond this distance, the variance grows only in proportion to it


@in_place
def spreading_variance_km2(
    release_km: Lanes, travelled_km: Lanes, age_h: Lanes, with_outflow: float
) -> Lanes:
    """σ² = (0.25 r)² + (0.2 d)² / (1 + d / 200 km) + (0.3 r (t / 1000 s)^(2/3))².

    The terms are the column's radius at the release height r above the vent, turbulence and
    meander over the distance d, and the cloud's gravitational outflow by the age t. `with_outflow`
    is 0 where the umbrella's own wind stands for the last, and otherwise 1.
    """
    column = _COLUMN * release_km
    meander = _MEANDER * travelled_km
    root = cube_root(age_h * (1 / _OUTFLOW_H))
    outflow = (_OUTFLOW * with_outflow) * release_km * root * root
    levelling = 1.0 + travelled_km * (1 / _LARGEST_EDDY_KM)
    return column * column + meander * meander / levelling + outflow * outflow
