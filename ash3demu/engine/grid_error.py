"""A grid's discretisation error: its deposits beside the converged ones of the same equations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ash3demu.arrays import Floats, Ints
from ash3demu.config.config import Config, Sites
from ash3demu.config.thin_layers import lowest_level_km, thin_layer_warning
from ash3demu.core.grains import GrainTable
from ash3demu.core.inputs import AGGREGATES
from ash3demu.core.scenarios import Choice, Scenarios
from ash3demu.engine.execution import Workers, execute
from ash3demu.engine.results import SITE_THICKNESS, Request
from ash3demu.formats.numerals import two_figures

_COMPARED, _ENSEMBLE = 16, 300  # scenarios, and the ensemble whose precision they get: 3%
_COUNTED_MM = 0.1
_GOOD_ENOUGH, _QUANTILE = 1.25, 0.9  # a factor, and the share of the deposits to have within it
# The error falls about as this power of the cell's size, but only once cells resolve the plume: at
# about half its sd. Both were chosen on the set-ups of benchmarks/particles.py.
_ORDER, _RESOLVED_FACTOR, _CELL_OVER_SD = 1.1, 10.0, 0.5
_USUAL_WIND_MS, _NARROWEST, _FINE_LAYER_KM = 15.0, 0.02, 0.25


class GridError(NamedTuple):
    """Among the deposits over 0.1 mm by either solver. Errors are factors, of 1 or more."""

    scenarios: int
    cell_km: float
    layer_km: float
    median_factor: float
    high_factor: float  # that a tenth of them pass
    worst_site: str  # where the largest of all is
    worst_grid_mm: float
    worst_converged_mm: float
    needed_cell_km: float
    needed_layer_km: float
    thin_layers: str | None

    @property
    def matters(self) -> bool:
        """Whether a finer grid, or a thicker layer, is called for."""
        return self.high_factor > _GOOD_ENOUGH or bool(self.thin_layers)

    def lines(self) -> list[str]:
        """What to tell the user."""
        cell, layer, median, high = map(two_figures, self[1:5])
        text = (
            f"The grid's own error at the sites, with cells of {cell} km and layers of {layer} km, "
            f"is a factor of {median} at the median, and over {high} for a tenth of the deposits "
            f"({self.scenarios} scenarios, against the converged solution of Ash3d's equations)."
        )
        if self.high_factor > _GOOD_ENOUGH:
            grid_mm, converged_mm = (two_figures(round(mm, 3)) for mm in self[6:8])
            text += (
                f" It is worst at {self.worst_site}, where one scenario has {grid_mm} mm instead "
                f"of {converged_mm}. Cells of about {two_figures(self.needed_cell_km)} km and "
                f"layers of {two_figures(self.needed_layer_km)} km should bring nine in ten "
                "within 25%. That is an estimate, so check it on the finer grid."
            )
        return [text, *filter(None, [self.thin_layers])]


def compared_rows(scenarios: int) -> Ints:
    """Which of so many scenarios to compare."""
    return np.unique(np.linspace(0, scenarios - 1, _COMPARED).astype(int))


def grid_error(
    config: Config, scenarios: Scenarios, sites: Sites, at_sites_mm: Floats
) -> GridError | None:
    """From a grid's thickness at the sites. None if particles cannot follow the set-up, or if
    there is no ash to compare."""
    lacks_weather = config.weather and not scenarios.gridded
    if config.by_particles or config.template is not None or lacks_weather:
        return None
    # The equations have no finite deposit at a point source's own vent.
    distance_km = np.hypot(*np.transpose(list(sites.values())))
    if not (away := distance_km > 0).any():
        return None
    names, grid_mm = np.array(list(sites))[away], at_sites_mm[:, away]
    converged_mm = _converged_mm(config, scenarios, np.array(list(sites.values()), float)[away])
    if not (counted := np.maximum(grid_mm, converged_mm) > _COUNTED_MM).any():
        return None
    floor_mm = _COUNTED_MM / 10
    errors = np.where(
        counted, abs(np.log((grid_mm + floor_mm) / (converged_mm + floor_mm))), np.nan
    )
    median, high = np.nanquantile(errors, [0.5, _QUANTILE])
    row, site = np.unravel_index(np.nanargmax(errors), errors.shape)
    error = np.clip(high, np.log(_GOOD_ENOUGH), np.log(_RESOLVED_FACTOR))
    finer = float(np.log(_GOOD_ENOUGH) / error) ** (1 / _ORDER)
    cell_km = config.grid.cell_km * finer
    if high > np.log(_RESOLVED_FACTOR):
        nearest_km = distance_km[away][(errors >= high).any(axis=0)].min()
        cell_km = min(cell_km, _CELL_OVER_SD * _plume_sd_km(scenarios, nearest_km))
    least_layer_km = max(_FINE_LAYER_KM, lowest_level_km(config, scenarios))
    return GridError(
        scenarios=len(scenarios),
        cell_km=config.grid.cell_km,
        layer_km=config.grid.layer_km,
        median_factor=float(np.exp(median)),
        high_factor=float(np.exp(high)),
        worst_site=str(names[site]),
        worst_grid_mm=float(grid_mm[row, site]),
        worst_converged_mm=float(converged_mm[row, site]),
        needed_cell_km=cell_km,
        needed_layer_km=min(
            max(config.grid.layer_km * finer, least_layer_km), config.grid.layer_km
        ),
        thin_layers=thin_layer_warning(config, scenarios),
    )


def _plume_sd_km(scenarios: Scenarios, distance_km: float) -> float:
    """√(2 K t), for the time that a usual wind takes to go so far."""
    seconds = 1000 * distance_km / _USUAL_WIND_MS
    sd_km = np.sqrt(2 * np.median(scenarios["diffusivity_m2s"]) * seconds) / 1000
    return float(max(sd_km, _NARROWEST * distance_km))


def _converged_mm(config: Config, scenarios: Scenarios, sites_km: Floats) -> Floats:
    """By particles with no spreading, of the grid's own size classes."""
    from ash3demu.engine.particle_tasks import particle_tasks

    phi, density, shape, fraction = scenarios.grain_classes(config.bins.sizes)
    rows = np.stack([phi, fraction, density, shape], axis=-1)
    tables = Choice.of(GrainTable("bins", own[own[:, 1] > 0]) for own in rows)
    numbers = {name: values for name, values in scenarios.numbers.items() if name not in AGGREGATES}
    same = replace(scenarios, numbers=numbers | {"spreading": np.zeros(len(rows))}, tables=tables)
    request = Request(frozenset([SITE_THICKNESS]), sites_km, ensemble=_ENSEMBLE)
    found = np.empty((len(rows), len(sites_km)))
    for some in execute(particle_tasks(config, same, request), same, request, Workers()):
        found[some.rows] = some.arrays[SITE_THICKNESS]
    return found
