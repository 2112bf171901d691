"""An umbrella cloud: a gravity current that spreads from the top of a large eruption's column.

Ash3d adds its outward wind to the weather's, with the volume flux of Costa et al. (2013).
"""

import math

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.physics.lanes import Lanes, all_of, by_sign
from ash3demu.physics.sources import source_layer
from ash3demu.physics.sphere import Degrees

BASE_OVER_TOP = 0.75
_ENTRAINMENT, _SHAPE, _BUOYANCY_PER_S = 0.1, 0.2, 0.02  # k, λ and N
_TROPICS_DEG, _TROPICAL, _ELSEWHERE = 23.0, 430.0, 870.0  # the last two are C
_KM_NORTH, _KM_EAST = 111.0, 111.321  # in a degree, as Ash3d's umbrella has them
_FIRST_CELLS = 1.5  # the source itself fills this radius


def layers_of(rise_km: float, layer_km: float) -> tuple[int, int]:
    """The first layer of the umbrella, and the one after its last."""
    base, top = source_layer(np.array([BASE_OVER_TOP, 1.0]) * rise_km, layer_km).tolist()
    return base, top + 1


def radius_at_one_hour_km(rate_kgs: float, lat: float) -> float:
    """R = (3 λ N Q / 2π)^(1/3) t^(2/3), for Q = C √k M^(3/4) / N^(5/4) m³/s and M kg/s."""
    climate = _TROPICAL if abs(lat) < _TROPICS_DEG else _ELSEWHERE
    flux_m3s = climate * math.sqrt(_ENTRAINMENT) * rate_kgs**0.75 / _BUOYANCY_PER_S**1.25
    return math.cbrt(3 * _SHAPE * _BUOYANCY_PER_S * flux_m3s / (2 * math.pi) * 3600**2) / 1000


def least_radius_km(cells: Degrees) -> float:
    """The radius up to which there is no outward wind, on cells of this size."""
    width_km = cells.cell_lon * _KM_EAST * math.cos(math.radians(cells.lat))
    return _FIRST_CELLS * max(width_km, cells.cell_lat * _KM_NORTH)


def km_from(vent: Degrees, lon: Floats, lat: Floats) -> tuple[Floats, Floats]:
    """How far east and north of the vent each place is, shaped (lat, lon)."""
    east = np.outer(np.cos(np.radians((lat + vent.lat) / 2)), (lon - vent.lon) * _KM_EAST)
    return east, np.outer((lat - vent.lat) * _KM_NORTH, np.ones(len(lon)))


@compiled
def outward_per_h(r_km: Lanes, inverse_square: Lanes, radius_km: float, hours: float) -> Lanes:
    """The outward speed over r, given r and 1 / r². That speed is (R² / 2rt) (1 + (r / R)³ / 3)."""
    inside = inverse_square * (radius_km**2 / (2 * hours)) + r_km * (1 / (6 * hours * radius_km))
    return by_sign(radius_km - r_km, inside, all_of(0.0))
