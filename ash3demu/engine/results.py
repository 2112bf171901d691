"""What is asked of a solver, and its answer as named arrays."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.physics.grid import Grid

# Outputs on the map, each shaped (scenario, cell). Times are hours from the start until 0.01 mm and
# until 95% of the deposit, and are NaN where 0.01 mm never lands.
THICKNESS, ARRIVAL, END = "thickness", "arrival_h", "end_h"
# The same at sites, shaped (scenario, site).
SITE_THICKNESS, SITE_ARRIVAL, SITE_END = (f"site_{name}" for name in (THICKNESS, ARRIVAL, END))
# An emulator adds the ends of its 95% interval, under a thickness's name with these endings.
BOUNDS = "_lower", "_upper"

# The mass budget comes unasked, as fractions of each scenario's mass. They add up to 1.
BUDGET = {
    "landed_fraction": "landed",
    "outflow_fraction": "blew out of the region that was simulated",
    "aloft_fraction": "was still aloft at follow_h",
    "cut_short_fraction": "was still aloft when the weather or the limit of time ended",
    "unerupted_fraction": "had yet to erupt at the end",
}
LANDED, OUTFLOW, ALOFT, CUT_SHORT, UNERUPTED = BUDGET
# Particles add their number, and the relative error that it leaves.
PARTICLES, SAMPLING_ERROR = "particles", "sampling_error"

LEAST_MM = 0.01  # the thinnest deposit of interest, unless an analysis has a thinner


class Request(NamedTuple):
    """The outputs that are wanted, and where."""

    outputs: frozenset[str]
    sites_km: Floats
    grid: Grid | None = None
    least_mm: float = LEAST_MM
    # How many scenarios are counted together in the end. The more, the less precise each need be.
    ensemble: int = 1
    # So many particles in each scenario, with common random numbers, make deposits vary smoothly.
    common_particles: int | None = None


class Results(NamedTuple):
    """Some scenarios' outputs. One that a source does not know is left out."""

    rows: Ints  # among the scenarios that were asked for
    arrays: Mapping[str, Floats]

    def with_bounds(self, name: str) -> Floats:
        """A thickness and any bounds of it, shaped (1 or 3, scenario, place)."""
        if name + BOUNDS[0] not in self.arrays:
            return self.arrays[name][None]
        return np.array([self.arrays[name + end] for end in ("", *BOUNDS)])
