"""Terminal fall speed."""

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.physics.atmosphere import Air

GRAVITY_MS2 = 9.81


def fall_speed_ms(
    diameter_mm: Floats | float,
    density_kgm3: Floats | float,
    shape_factor: Floats | float,
    air: Air,
) -> Floats:
    """Wilson and Huang's terminal speed, without buoyancy, as in Ash3d. Arguments broadcast.

    v² = 4 g d density / (3 Cd air density), with Cd = 24 F^-0.828 / Re + 2 √(1.07 - F).
    """
    diameter_m = np.asarray(diameter_mm) / 1000.0
    quadratic = 2.0 * np.sqrt(1.07 - shape_factor) * air.density_kgm3
    linear = 24.0 * np.power(shape_factor, -0.828) * air.viscosity_pas / diameter_m
    weight = 4.0 / 3.0 * GRAVITY_MS2 * diameter_m * density_kgm3
    # This form of the root keeps its digits for fine grains, where the linear term dominates.
    return np.asarray(2.0 * weight / (linear + np.sqrt(linear**2 + 4.0 * quadratic * weight)))


def drag_per_weight(density_kgm3: Floats, shape_factor: Floats) -> tuple[Floats, Floats]:
    """A and B, with which the same speed solves A μ v / d² + B (air density) v² / d = 1.

    The diameter d is in mm, and all else is in SI units.
    """
    weight = 4.0 / 3.0 * GRAVITY_MS2 * density_kgm3
    return 24e6 * shape_factor**-0.828 / weight, 2e3 * np.sqrt(1.07 - shape_factor) / weight


def at_floors(fall_ms: Floats) -> Floats:
    """Fall speed at each layer's floor: the mean of its two sides. Layers are the last axis."""
    below = np.concatenate([fall_ms[..., :1], fall_ms[..., :-1]], axis=-1)
    return np.asarray((fall_ms + below) / 2)
