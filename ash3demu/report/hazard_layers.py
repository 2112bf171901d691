"""An assessment's maps, as its figures and its GIS files both show them."""

import logging
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ash3demu.analysis.assessment import Hazard
from ash3demu.analysis.hazard_maps import ISOMASS, PERCENTILES, HazardMaps
from ash3demu.arrays import Floats
from ash3demu.formats.gis import write_contours, write_geotiff
from ash3demu.formats.zone_files import write_zones
from ash3demu.formats.zones import Legend
from ash3demu.physics.grid import Grid
from ash3demu.report.legends import amount_legend, arrival_legend, chance_legend, thickness_legend

_WITH_LINES = ("exceedance", "isomass")
GIS_FILES = [
    *(f"{name}.geojson" for name in _WITH_LINES),
    *(
        name + ending
        for name in (*_WITH_LINES, "within-years", "return-period", "arrival")
        for ending in (".tif", "-near-vent.tif", "-zones.geojson", "-zones.kmz")
    ),
]
_MOST_PIXELS, _NEAR_PIXELS = 100_000, 100  # the second on each side of the vent
_RARE_PERCENTS = (0.1, 1, 2, 5, 10, 25, 50, 90)

log = logging.getLogger(__name__)


class Layer(NamedTuple):
    """Maps of one kind, by title, with the classes in which they are shown."""

    fields: Mapping[str, Floats]
    legend: Legend
    per_value: float = 1.0  # of the legend's unit

    def shown(self, *titles: str) -> dict[str, Floats]:
        """These maps, or all, in the legend's unit."""
        return {title: self.per_value * self.fields[title] for title in titles or self.fields}


def layers(hazard: Hazard, maps: HazardMaps) -> dict[str, Layer]:
    """Each kind of map that it has, by the name of its files."""

    def titled(title: str, values: Floats, fields: Floats) -> dict[str, Floats]:
        return {title.format(value): field for value, field in zip(values, fields, strict=True)}

    levels = hazard.thresholds[:: -(-len(hazard.thresholds) // 12)].tolist()
    amounts = amount_legend(hazard.quantity, hazard.unit, levels)
    if hazard.quantity == "thickness":
        amounts = thickness_legend()
    over = f"over {{:g}} {hazard.unit}"
    found = {
        "exceedance": Layer(
            titled(over, hazard.thresholds, maps.exceedance[0]), chance_legend(), 100
        ),
        "isomass": Layer(titled("exceeded in {:.0%}", ISOMASS, maps.isomass), amounts),
    }
    if (annual := hazard.annual) and maps.returning is not None:
        chances = titled(over, hazard.thresholds, annual.chance(maps.exceedance[0], annual.years))
        legend = chance_legend(_RARE_PERCENTS, f"chance within {annual.years:,g} years")
        found["within-years"] = Layer(chances, legend, 100)
        often = titled("once in {:,g} years", annual.return_periods_yr, maps.returning)
        found["return-period"] = Layer(often, amounts)
    if maps.arrival_h is not None:
        times = titled("{:.0%} have arrived by", PERCENTILES, maps.arrival_h)
        found["arrival"] = Layer(times, arrival_legend(*maps.arrival_h))
    return found


def write_gis(hazard: Hazard, maps: HazardMaps, folder: Path, about: str) -> None:
    """Contours, polygons and GeoTIFF, each with the text `about`."""
    grid, place = maps.grid, hazard.population.config.place
    if place is None:
        log.warning("The config gives no position for the vent, so there is no GeoJSON or GeoTIFF.")
        return
    for name in _WITH_LINES:
        write_contours(folder / f"{name}.geojson", grid, place, _lines(hazard, maps, name, about))
    if not (has_tiff := find_spec("rasterio")):
        log.warning("For GeoTIFF too, install the `gis` extra, '.[gis]'.")
    for name, layer in layers(hazard, maps).items():
        legend = layer.legend
        write_zones(folder / f"{name}-zones.geojson", grid, place, layer.shown(), legend, about)
        if has_tiff:
            unit = f"in {legend.unit}" if layer.per_value == 1 else f"the {legend.quantity}, to 1"
            for ending, pixels in _rasters(grid).items():
                bands = {title: grid.resampled(one, pixels) for title, one in layer.fields.items()}
                path = folder / f"{name}{ending}.tif"
                write_geotiff(path, pixels, place, bands, f"{about} Values are {unit}.")


def _rasters(grid: Grid) -> dict[str, Grid]:
    """A GeoTIFF's pixels are equal, so cells that grow need two: by the endings of their names."""
    if not grid.growth:
        return {"": grid}
    ends = grid.from_vent(np.array(grid[1:5])).astype(int).tolist()
    equal = grid._replace(growth=0.0).spanning(*ends)
    near = equal.overlap(equal.spanning(0, 0, 0, 0).widened(_NEAR_PIXELS))
    return {"": equal.within_cells(_MOST_PIXELS), "-near-vent": near}


def _lines(
    hazard: Hazard, maps: HazardMaps, name: str, about: str
) -> Iterator[tuple[Floats, float, dict[str, Any]]]:
    logs = np.log(maps.isomass + 1e-6)  # a deposit thins exponentially between cells
    for chance, threshold in zip(maps.exceedance[0], hazard.thresholds, strict=True):
        for isomass, share in zip(logs, ISOMASS, strict=True):
            properties = {"threshold": threshold, "unit": hazard.unit, "probability": share}
            field, level = (isomass, np.log(threshold)) if name == "isomass" else (chance, share)
            yield field, level, {**properties, "note": about}
