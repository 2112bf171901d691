"""What the solver knows of a scenario, and how it lays out particles and their landings.

Both are flat float32 arrays with a row for each property, so that `Lanes` can be loaded from them.
"""

from typing import NamedTuple

from ash3demu.arrays import Floats

BLOCK = 256  # particles that move together. They fit in a core's fastest cache

(
    X,  # km east of the vent
    Y,  # km north
    Z,  # km above the ground
    MASS,  # still airborne, as an importance weight
    HOUR,  # since the scenario's start
    RELEASE_HOUR,
    RELEASE_KM,  # above the ground
    RELEASE_MASS,
    PHI,
    TRAVELLED,  # km along its path
    WALKED,  # km² of its horizontal variance that random displacements have stood for
    VISCOUS_DRAG,  # see `fall_speed_kmh`
    FORM_DRAG,
    RISE,  # km, of its pulse's column
    UMBRELLA_KM2,  # R² of its pulse's umbrella at one hour
    PULSE_START,
    PULSE_END,
    VELOCITY_X,  # km/h, in the last step
    VELOCITY_Y,
    SINKING,  # km/h: the fall speed less the vertical wind
    # The rest last for one step only.
    STEP,  # hours
    JUMP,  # km, of the vertical random walk
    MIDDLE_Z,
    COLUMN,  # the middle of the step among the weather's nodes
    ROW,
    EAST_X,  # due east there, on the map
    EAST_Y,
    FALL,  # km/h
    INSIDE,  # hours of the step that are spent in an umbrella
    PARTICLE_SIZE,
) = range(0, 30 * BLOCK, BLOCK)

# A landing is some of a particle's mass, which settles as a Gaussian about a point.
LANDING_ROWS = 7
AT_X, AT_Y, VARIANCE, LANDED, AT_HOUR, FROM_KM, OF_PHI = range(LANDING_ROWS)


class Source(NamedTuple):
    """Three tables of strata, as `release.py` describes them."""

    sizes: Floats  # in phi, with the columns VISCOUS and FORM
    heights: Floats  # as fractions of the column's rise
    pulses: Floats  # in hours, with the columns PULSE_RISE and PULSE_UMBRELLA
    deposit_mm_km2: float  # the volume of all that erupts in time


class Transport(NamedTuple):
    """All else that a scenario's particles depend on, besides the `MetFields`."""

    first_time: int  # of the fields, at or before the start, or else which profile is its own
    start_h: float  # after that time
    until_h: float  # after the start
    wind_cos: float  # of the clockwise turn, times the factor
    wind_sin: float
    horizontal_km2h: float  # diffusivities
    vertical_km2h: float
    spreading: float
    step_factor: float  # scales every limit on the time step
    has_umbrella: bool
    by_compass: bool  # whether u and v are to the local east and north, or along the map's axes
    region_km: tuple[float, float, float, float]  # west, east, south and north, to follow it in
    seed: int
