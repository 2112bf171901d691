"""Cuts a large automatic map into nested zones, and chooses the cells for each.

On a flat grid each zone is twice as wide as the last. A size is followed on the config's own cells
through as many zones as that is quick for. Slow, fine ash then goes on in cells that double with
each zone. In degrees, the first zone is the study's map, and all sizes share each zone's cells.
"""

from dataclasses import replace

import numpy as np

from ash3demu.config.config import Config
from ash3demu.config.extent import cells_within, on_earth
from ash3demu.core.case import Case
from ash3demu.core.cutting import area_of
from ash3demu.physics.grid import Grid
from ash3demu.physics.timestep import LONGEST_STEP_H

MOST_CELLS_IN_DEGREES = 150_000  # in a zone beyond the study's map
_WIDEST_CELL_KM = 277.0  # that a config may have
_MARGIN = 0.1  # of a zone's longer side
_FIRST_ZONE_CELLS = 40  # on each side of the vent
_QUICK_CELL_STEPS = 1e8  # about a twentieth of a second
_NARROW_CELLS, _FOR_NARROW = 40, 4


def zones(study_map: Grid, grid: Grid) -> list[Grid]:
    """On the config's cells, from the innermost, which holds the study's map, out to the grid."""
    whole = study_map.spanning(*grid.covered_by(study_map.cell_km)[1:5])
    radius = _FIRST_ZONE_CELLS
    found: list[Grid] = []
    while not found or found[-1] != whole:
        square = whole.spanning(0, 0, 0, 0).widened(radius)
        found.append(square.joined(study_map).overlap(whole))
        radius *= 2
    if not study_map.degrees:
        return found
    widest = {_cell_factor(zone): zone for zone in found if zone.shape != study_map.shape}
    return [study_map, *widest.values()]


def _cell_factor(zone: Grid) -> int:
    return int(np.ceil(np.sqrt(zone.cells / MOST_CELLS_IN_DEGREES)))


def config_for(config: Config, zone: Grid) -> Config:
    """A config in degrees whose stated extent holds a zone, as far as the weather goes."""
    own_km = config.grid.cell_km
    factor = min(round(zone.cell_km / own_km) * _cell_factor(zone), _WIDEST_CELL_KM // own_km or 1)
    grid = zone.widened(int(_MARGIN * max(zone.shape)) + 2).covered_by(factor * own_km)
    limit = cells_within(grid, *area_of(config.farthest_grid)).overlap(on_earth(grid))
    area = area_of(grid.overlap(limit))
    size = "cell_deg" if config.grid.cell_deg else "cell_km"
    section = {
        size: factor * getattr(config.grid, size),
        "lon": area[:2],
        "lat": area[2:],
        **config.grid.model_dump(include={"layer_km", "max_step_h"}),
    }
    return config.changed(grid=section, sites={})


def flat_case(case: Case, windows: list[Grid], zone: int) -> tuple[Case, list[int]]:
    """The case on the domain and cells for this zone, and all the zones that it serves."""
    quick = [k for k, window in enumerate(windows) if k == 0 or _is_quick(case, window)]
    if zone in quick:
        window, served = windows[quick[-1]], quick
    else:
        cell_km = 2 ** abs(zone - quick[-1]) * case.grid.cell_km
        window, served = windows[zone].covered_by(cell_km), [zone]
        smooth_h = 0.25 * cell_km**2 / (3.6e-3 * case.diffusivity_m2s + 1e-9)
        case = replace(case, max_step_h=min(smooth_h, LONGEST_STEP_H))
    return case.on(case.clear_of_walls(window)), served


def _is_quick(case: Case, window: Grid) -> bool:
    """Whether a run over this window takes few cell updates, by the size of the slowest cloud."""
    column, top = case.column, int(case.column.top) + 1
    seconds = 1000 * column.layer_km / case.slowest_ms[:top]
    east, north = (
        wind[:top] * seconds / 1000 / window.cell_km for wind in (column.u_ms, column.v_ms)
    )
    drift = float(np.hypot(east, north).sum()) + 1e-9
    veer = float(abs(east * north.sum() - north * east.sum()).sum()) / drift
    on_window = min(1.0, max(-window.west, window.east, -window.south, window.north) / drift)
    time_s = float(seconds.sum()) * on_window
    spread = np.sqrt(2 * case.diffusivity_m2s * time_s) / 1000 / window.cell_km
    width = veer * on_window + 10 * spread
    cells = min((drift * on_window + width) * (width + 4), window.cells) * column.layers
    cell_steps = cells * len(case.eruption.grains) * 2 * time_s / 3600 / case.step_h
    # Larger cells would widen a narrow plume, so it is worth more time.
    return bool(cell_steps < _QUICK_CELL_STEPS * (_FOR_NARROW if width < _NARROW_CELLS else 1))
