"""Which sizes a map needs, when the config does not state its bins.

Ash that falls slowly enough crosses the map as a passive cloud would, and lands only in proportion
to its fall speed. From that size on, all finer ones leave a deposit of the same shape. So the last
size that is run also stands for them, each weighted by how much less of it lands on the map.
"""

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.physics.column import Column
from ash3demu.physics.descent import Hops, hops, log_landing
from ash3demu.physics.grid import Grid
from ash3demu.physics.settling import at_floors
from ash3demu.physics.timestep import ALOFT_TOLERANCE, MAX_SIMULATED_H

LEAST_FRACTION = 1e-6  # of the mass, for a size to be run
_LEAST_LANDING = 1e-9  # of the mass, on the map

# benchmarks/defaults.py measures the error that these leave.
_MOST_UNLIKE = 0.25  # how far the last size's deposit may differ in shape from the next one's
_MOST_MISPLACED = 0.01  # that, times the finer sizes' share of what the last one stands for
_PER_DEPTH = 0.4  # the shape's change from falling as far as the air is mixed

_RATES_PER_CELL = np.geomspace(0.01, 3.0, 10)  # tried in Chernoff's bound
_STENCIL_CELLS = 3  # the scheme carries ash this much further than the wind does
_DOMAIN_OVER_MAP = 1.5  # ash must leave the whole domain for a run to end
_BOUND_SLACK = 8.0  # Chernoff's bound on the time aloft is at least this much too high


def weights_on_map(column: Column, fall_ms: Floats, fractions: Floats, grid: Grid) -> Floats:
    """Each bin's weight in the deposit on this grid, from its fraction of the mass.

    Both are shaped (scenario, bin), from coarse to fine, and `fall_ms` (bin, scenario, layer).
    """
    weights, edges = fractions.copy(), np.array([-grid.west, grid.east, -grid.south, grid.north])
    _fold_each(
        weights,
        column.layers,
        np.ascontiguousarray(column.u_ms),
        np.ascontiguousarray(column.v_ms),
        np.ascontiguousarray(at_floors(fall_ms)),
        np.ascontiguousarray(column.source),
        np.array(column.diffusivity_m2s),
        edges + 0.5,
        1000.0 * grid.cell_km,
        1000.0 * column.layer_km,
    )
    return weights


@compiled
def _fold_each(
    weights: Floats,
    layers: Ints,
    u_ms: Floats,
    v_ms: Floats,
    fall_ms: Floats,
    source: Floats,
    diffusivity_m2s: Floats,
    edges: Floats,
    cell_m: float,
    layer_m: float,
) -> None:
    for i in range(len(weights)):
        if weights[i].max() < LEAST_FRACTION:
            continue
        n, diffusivity, radius_m = layers[i], diffusivity_m2s[i], edges.max() * cell_m
        rates = [hops(fall_ms[size, i, :n], diffusivity, layer_m) for size in range(len(fall_ms))]
        u, v, shares = u_ms[i, :n], v_ms[i, :n], source[i, :n]
        first = 0
        while weights[i, first] < LEAST_FRACTION:
            first += 1
        last = _fold(
            weights[i], first, rates, shares, np.hypot(u, v), diffusivity, radius_m, layer_m
        )
        while last > first:
            bound = _most_landing(rates[last], shares, u, v, diffusivity, edges, cell_m)
            if weights[i, last] * bound > _LEAST_LANDING:
                break
            weights[i, last], last = 0.0, last - 1


@compiled
def _fold(
    weights: Floats,
    first: int,
    rates: list[Hops],
    source: Floats,
    wind_ms: Floats,
    diffusivity_m2s: float,
    radius_m: float,
    layer_m: float,
) -> int:
    """Choose the last size to run, move the finer ones' weights onto it, and return it.

    Ash is taken to leave the map at the rate |wind| / R + 4 K / R², for a map of radius R. Two
    sizes land in the same places if they land equally late, and if in that time t they fall much
    less than a layer, or than sqrt(2 K t).
    """
    leaving, nudge = wind_ms / radius_m + 4 * diffusivity_m2s / radius_m**2, 1e-9
    nudged = leaving + nudge
    landing, seconds = np.zeros(len(weights)), np.zeros(len(weights))
    for size in range(first, len(weights)):
        log_share = log_landing(rates[size], source, leaving)
        landing[size] = np.exp(log_share)
        seconds[size] = (log_share - log_landing(rates[size], source, nudged)) / nudge

    for last in range(first, len(weights) - 1):
        own, finer = weights[last] * landing[last], 0.0
        for size in range(last + 1, len(weights)):
            finer += weights[size] * landing[size]
        later = abs(np.log((seconds[last + 1] + 1) / (seconds[last] + 1)))
        fallen_m = rates[last].down[0] * layer_m * seconds[last]
        mixed_m = max(layer_m, np.sqrt(2 * diffusivity_m2s * abs(seconds[last])))
        unlike = max(later, _PER_DEPTH * fallen_m / mixed_m)
        alike = unlike < _MOST_UNLIKE and unlike * finer < _MOST_MISPLACED * (own + finer)
        domain_m = _DOMAIN_OVER_MAP * radius_m
        if alike or not _ends_in_time(rates[last + 1], source, wind_ms, diffusivity_m2s, domain_m):
            weights[last] += finer / landing[last]
            weights[last + 1 :] = 0
            return last
    return len(weights) - 1


@compiled
def _ends_in_time(
    rates: Hops, source: Floats, wind_ms: Floats, diffusivity_m2s: float, domain_m: float
) -> bool:
    """Whether the ash is down, or has blown out of the domain, by Ash3d's time limit T.

    For any s and k, P(t > T and X < D) <= E[exp(s t - k X)] exp(k D - s T).
    """
    limit_s = 3600 * MAX_SIMULATED_H
    for k_d in (0.0, 2.0, 5.0, 10.0):
        k = k_d / domain_m
        for e_folds in (k_d + 6, k_d + 9, k_d + 18):
            decay = k * wind_ms - k * k * diffusivity_m2s - e_folds / limit_s
            late = log_landing(rates, source, decay) + k_d - e_folds
            if late < np.log(_BOUND_SLACK * ALOFT_TOLERANCE):
                return True
    return False


@compiled
def _most_landing(
    rates: Hops,
    source: Floats,
    u_ms: Floats,
    v_ms: Floats,
    diffusivity_m2s: float,
    edges: Floats,
    cell_m: float,
) -> float:
    """Chernoff's bound on the share that lands inside the west, east, south and north edges."""
    log_share, decay = 0.0, np.empty(len(source))
    for side in range(4):
        wind, outwards = (u_ms if side < 2 else v_ms), (1 if side % 2 else -1)
        for per_cell in _RATES_PER_CELL:
            k = per_cell / cell_m
            for layer in range(len(decay)):
                decay[layer] = k * outwards * wind[layer] - k * k * diffusivity_m2s
            inside = log_landing(rates, source, decay) + per_cell * (edges[side] + _STENCIL_CELLS)
            log_share = min(log_share, inside)
    return float(np.exp(log_share))
