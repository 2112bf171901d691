"""The US Standard Atmosphere 1976, and the air properties that Ash3d derives from it."""

from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats

# Geopotential height of each layer's base (km) and its temperature gradient (K/km).
_BASE_KM = (0.0, 11.0, 20.0, 32.0, 47.0, 51.0, 71.0, 86.0)
_GRADIENT = (-6.5, 0.0, 1.0, 2.8, 0.0, -2.8, -2.0)
_HYDROSTATIC_K_PER_KM = 34.1632  # g M / R


class Air(NamedTuple):
    """The state of dry air."""

    pressure_hpa: Floats
    temperature_c: Floats

    @property
    def _kelvin(self) -> Floats:
        return self.temperature_c + 273.0  # Ash3d's offset, not 273.15

    @property
    def density_kgm3(self) -> Floats:
        """P / (R T), with Ash3d's gas constant of 286.98 J/kg/K."""
        return 100.0 * self.pressure_hpa / (286.98 * self._kelvin)

    @property
    def viscosity_pas(self) -> Floats:
        """The dynamic viscosity in Pa s, by Sutherland's law."""
        return 1.8325e-5 * 416.16 / (self._kelvin + 120.0) * (self._kelvin / 296.16) ** 1.5


class Sounding(NamedTuple):
    """The wind and the air at some heights, which are the last axis."""

    u_ms: Floats  # eastward
    v_ms: Floats  # northward
    air: Air


def standard_air(height_km: Floats) -> Air:
    """Pressure and temperature at geopotential heights up to 86 km."""
    kelvin = np.full(np.shape(height_km), 288.15)
    pressure = np.full(np.shape(height_km), 1013.25)
    for base, top, gradient in zip(_BASE_KM, _BASE_KM[1:], _GRADIENT, strict=False):
        climb = np.clip(height_km, base or -np.inf, top) - base
        above = kelvin + gradient * climb
        if gradient == 0:
            pressure = pressure * np.exp(-_HYDROSTATIC_K_PER_KM * climb / kelvin)
        else:
            pressure = pressure * (kelvin / above) ** (_HYDROSTATIC_K_PER_KM / gradient)
        kelvin = above
    return Air(pressure, kelvin - 273.15)


def standard_height_km(pressure_hpa: Floats) -> Floats:
    """The height at which the standard atmosphere has this pressure."""
    heights = np.linspace(86, -1, 871)
    levels = np.log(standard_air(heights).pressure_hpa)
    return np.asarray(np.interp(np.log(np.maximum(pressure_hpa, 1e-9)), levels, heights))
