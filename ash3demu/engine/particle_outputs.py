"""The named outputs of one scenario, from where its particles landed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ash3demu.arrays import Floats
from ash3demu.engine import results
from ash3demu.engine.results import Request
from ash3demu.physics.arrival import ARRIVED_MM, ENDED_SHARE
from ash3demu.simulators.particles import state
from ash3demu.simulators.particles.maps import thickness_on
from ash3demu.simulators.particles.sites import thickness_at
from ash3demu.simulators.particles.solver import Fallout
from ash3demu.simulators.particles.state import Source

_AT_SITES = results.SITE_THICKNESS, results.SITE_ARRIVAL, results.SITE_END
_ON_MAP = results.THICKNESS, results.ARRIVAL, results.END


def outputs_of(fallout: Fallout, source: Source, request: Request) -> dict[str, Any]:
    """Those that were asked for, with the budget of the source's mass and the sampling error."""
    landings, wanted = fallout.landings, request.outputs
    found = {
        # From the landings themselves, so that the budget's sum tests conservation.
        results.LANDED: landings[state.LANDED].sum(dtype=float) / source.deposit_mm_km2,
        results.OUTFLOW: fallout.outflow,
        results.ALOFT: fallout.aloft,
        results.PARTICLES: fallout.particles,
        results.SAMPLING_ERROR: fallout.sampling_error,
    }
    if wanted & {*_AT_SITES[1:], *_ON_MAP[1:]}:
        landings = landings.take(landings[state.AT_HOUR].argsort(), axis=1)
    found |= _deposit(partial(thickness_at, landings, request.sites_km), _AT_SITES, wanted)
    if request.grid:
        on_map = partial(thickness_on, landings, request.grid, request.least_mm)
        found |= _deposit(on_map, _ON_MAP, wanted)
    return found


def _deposit(
    summed: Callable[[Floats | None], Floats], names: tuple[str, str, str], wanted: frozenset[str]
) -> dict[str, Floats]:
    """`summed` gives the thickness, and the hour at which each place reaches a given one."""
    thickness, arrival, end = names
    mm, *hours = summed(np.array(ARRIVED_MM) if arrival in wanted else None)
    found = {thickness: mm}
    if arrival in wanted:
        found[arrival] = np.where(mm > ARRIVED_MM, hours[0], np.nan)
    if end in wanted:
        ended_h = summed(np.maximum(ENDED_SHARE * mm, ARRIVED_MM))[1]
        found[end] = np.where(mm > ARRIVED_MM, ended_h, np.nan)
    return found
