"""Ash3d tapers fall speed to zero below the weather's lowest level. Thin layers show that."""

import numpy as np

from ash3demu.config.config import Config
from ash3demu.core.gridded import Area
from ash3demu.core.inputs import START
from ash3demu.core.scenarios import Scenarios

_STARTS_LOOKED_AT = 8
_SLOWEST = 0.5  # of its true speed, below which ash leaves the lowest layer noticeably late


def lowest_level_km(config: Config, scenarios: Scenarios) -> float:
    """How far above the ground the weather's lowest level is over the vent, at most."""
    if not (weather := scenarios.gridded):
        return 0.0
    vent, lowest_km = Area(weather.lon, weather.lon, weather.lat, weather.lat), config.ground_km
    for start_h in np.unique(scenarios[START][:_STARTS_LOOKED_AT]).tolist():
        cut = weather._replace(start_h=start_h).cut(vent, 0.0, config.ground_km)
        lowest_km = max(lowest_km, cut.profile(0, weather.lon, weather.lat).bottom_km)
    return lowest_km - config.ground_km


def thin_layer_warning(config: Config, scenarios: Scenarios) -> str | None:
    """What is wrong, if the lowest layer's centre is far below the lowest level over the vent."""
    gap_km = lowest_level_km(config, scenarios)
    if config.grid.layer_km / 2 >= _SLOWEST * gap_km:
        return None
    return (
        f"Layers of {config.grid.layer_km:g} km hold ash aloft under this weather. Its lowest "
        f"level is {1000 * gap_km:.0f} m above the ground, and Ash3d slows the fall to zero below "
        f"that, so ash leaves the lowest layer at {config.grid.layer_km / 2 / gap_km:.0%} of its "
        f"speed. Use layers of {gap_km:.2g} km or more, or a vent.ground_m over "
        f"{1000 * (config.ground_km + gap_km):.0f}."
    )
