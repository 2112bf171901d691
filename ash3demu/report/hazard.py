"""A hazard assessment's files: curves, maps for a GIS, and a page."""

import logging
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ash3demu.analysis.hazard import Hazard
from ash3demu.analysis.hazard_maps import ISOMASS, HazardMaps
from ash3demu.arrays import Floats
from ash3demu.formats.files import together
from ash3demu.formats.gis import write_contours, write_geotiff
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.maps import map_dataset, variable, write_map_file
from ash3demu.formats.table import write_table
from ash3demu.formats.units import CF_UNITS
from ash3demu.report.figures import INTERVAL, POINT, SITES_DRAWN, panel_grid
from ash3demu.report.map_figures import map_panels
from ash3demu.report.page import CONDITIONAL, population_facts, write_page

_GIS_FILES = [f"{name}.{kind}" for name in ("exceedance", "isomass") for kind in ("geojson", "tif")]
_PERCENTS = (1, 10, 25, 50, 75, 90)
_MAPS_DRAWN = 6
_BANDS = ("", INTERVAL, "with sampling error"), ("emulator_", "#e9a23b", "emulator error")

log = logging.getLogger(__name__)


def hazard_outputs(folder: Path) -> list[Output]:
    """Every file that an assessment may write in this folder."""
    return [
        Output(folder / "curves.csv", Kind.TABLE),
        Output(folder / "hazard.nc", Kind.MAP),
        *(Output(folder / name, Kind.OTHER) for name in _GIS_FILES),
        Output(folder / "report.html", Kind.HAZARD_PAGE),
    ]


def write_hazard(hazard: Hazard, folder: str | Path) -> list[Path]:
    """Write the files, and return them. Maps from an earlier assessment there are removed."""
    folder = Path(folder)
    outputs = hazard_outputs(folder)
    with guard(*outputs, folder=folder, made_from=hazard), together(outputs) as written:
        _write_files(hazard, folder)
    return written


def _write_files(hazard: Hazard, folder: Path) -> None:
    write_table(folder / "curves.csv", hazard.curves)
    if hazard.maps:
        _write_netcdf(hazard, hazard.maps, folder / "hazard.nc")
        _write_gis(hazard, hazard.maps, folder)
    sites = zip(hazard.population.source.sites, hazard.at_sites.T, strict=True)
    write_page(
        folder / "report.html",
        "hazard.html.j2",
        **population_facts(hazard.population),
        hazard=hazard,
        headings=["Site", *(f"{share:.0%}" for share in ISOMASS)],
        rows=[
            [name, *(f"{float(f'{value:.2g}'):,g}" for value in values)] for name, values in sites
        ],
        drawn=list(hazard_figures(hazard)),
    )


def _write_netcdf(hazard: Hazard, maps: HazardMaps, path: Path) -> None:
    config, units = hazard.population.config, CF_UNITS[hazard.quantity]
    exceeded = f"{hazard.quantity} that is exceeded with the probability"
    variables = {
        "threshold": variable("threshold", hazard.thresholds, units, hazard.quantity),
        "probability": variable("probability", ISOMASS, "1", "probability of exceedance"),
        "isomass": variable("probability y x", maps.isomass, units, exceeded),
    }
    for end, values in zip(("", "_lower", "_upper"), maps.exceedance, strict=True):
        meaning = "probability of exceeding the threshold"
        if end:
            meaning += f", by the {end[1:]} bounds of any emulator's intervals"
        variables[f"exceedance{end}"] = variable("threshold y x", values, "1", meaning)
    about = {
        "title": f"{config.name}: ash-fall hazard",
        "comment": CONDITIONAL,
        "source": " ".join(hazard.notes),
        "scenarios": hazard.scenarios,
        "extrapolated_scenarios": hazard.extrapolated,
    }
    write_map_file(path, map_dataset(maps.grid, config.place, variables, **about))


def _titles(hazard: Hazard, maps: HazardMaps) -> tuple[dict[str, Floats], dict[str, Floats]]:
    over = (f"over {threshold:g} {hazard.unit}" for threshold in hazard.thresholds)
    exceeded = (f"exceeded in {share:.0%}" for share in ISOMASS)
    return dict(zip(over, maps.exceedance[0], strict=True)), dict(
        zip(exceeded, maps.isomass, strict=True)
    )


def _write_gis(hazard: Hazard, maps: HazardMaps, folder: Path) -> None:
    grid, place = maps.grid, hazard.population.config.place
    if place is None:
        log.warning("The config gives no position for the vent, so there is no GeoJSON or GeoTIFF.")
        return

    def about(threshold: float, share: float) -> dict[str, Any]:
        return {
            "threshold": threshold,
            "unit": hazard.unit,
            "probability": share,
            "note": CONDITIONAL,
        }

    pairs = [(i, t, j, p) for i, t in enumerate(hazard.thresholds) for j, p in enumerate(ISOMASS)]
    logs = np.log(maps.isomass + 1e-6)  # a deposit thins exponentially between cells
    contours = {
        "exceedance": ((maps.exceedance[0, i], p, about(t, p)) for i, t, _, p in pairs),
        "isomass": ((logs[j], np.log(t), about(t, p)) for _, t, j, p in pairs),
    }
    for name, lines in contours.items():
        write_contours(folder / f"{name}.geojson", grid, place, lines)
    if not find_spec("rasterio"):
        log.warning("For GeoTIFF too, install the `gis` extra, '.[gis]'.")
        return
    for name, bands in zip(contours, _titles(hazard, maps), strict=True):
        unit = f" Values are in {hazard.unit}." if name == "isomass" else ""
        write_geotiff(folder / f"{name}.tif", grid, place, bands, CONDITIONAL + unit)


def hazard_figures(hazard: Hazard) -> Iterator[tuple[str, Figure]]:
    """The curves and any maps, each with its caption."""
    sites, quantity = hazard.population.source.sites, f"{hazard.quantity} ({hazard.unit})"
    names = list(sites)[:SITES_DRAWN]
    figure, axes = panel_grid(names, quantity, "probability of exceedance")
    for ax, name in zip(axes, names, strict=True):
        curve = hazard.curves[hazard.curves["site"] == name]
        for ends, colour, label in _BANDS[: min(hazard.population.source.ends, 2)]:
            band = curve[f"{ends}lower"], curve[f"{ends}upper"]
            ax.fill_between(hazard.thresholds, *band, color=colour, linewidth=0, label=label)
        ax.plot(hazard.thresholds, curve["probability"], ".-", color=POINT, linewidth=0.8)
        ax.set(xscale="log", ylim=(0, 1.02))
        ax.xaxis.set_major_formatter("{x:g}")
    axes[0].legend(frameon=False, fontsize=8)
    which = " These are the first sites." if len(sites) > len(names) else ""
    yield (
        "Hazard curves. A curve shows the spread of eruptions and winds. Its bands show how well "
        f"the curve itself is known.{which}",
        figure,
    )
    if hazard.maps:
        grid, (over, exceeded) = hazard.maps.grid, _titles(hazard, hazard.maps)
        shown = list(over)[:: int(np.ceil(len(over) / _MAPS_DRAWN))]
        percents = {title: 100 * over[title] for title in shown}
        yield (
            "The probability of exceeding a threshold. The triangle is the vent; dots are sites. "
            "Each map has its own scale.",
            map_panels(percents, grid, sites, _PERCENTS, "probability (%)", zoom=True),
        )
        levels = hazard.thresholds[:: -(-len(over) // 12)].tolist()
        yield (
            f"Isomass maps: the {hazard.quantity} exceeded in a given share of scenarios. "
            "No single eruption leaves such a deposit.",
            map_panels(exceeded, grid, sites, levels, quantity, zoom=True),
        )
