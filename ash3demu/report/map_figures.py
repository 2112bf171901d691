"""Maps for people: classes in colour over coasts and towns, with the vent, sites and a scale."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from ash3demu.arrays import Floats
from ash3demu.config.config import Sites
from ash3demu.formats.charts import Chart, Raster
from ash3demu.formats.places import Place
from ash3demu.formats.zones import Legend, known_area, zones
from ash3demu.report.basemap import CREDIT, draw_earth, draw_scale
from ash3demu.report.figures import stamp
from ash3demu.report.labels import Labels
from ash3demu.report.legends import amount_legend

_SITES_IN_VIEW, _ALWAYS_IN_VIEW_KM = 3, 50.0
_MARK: dict[str, Any] = {"color": "black", "markeredgecolor": "white"}


def draw_maps(
    fields: Mapping[str, Floats],
    grid: Raster,
    sites: Sites,
    legend: Legend,
    *,
    place: Place | None = None,
    caption: str = "",
    measured: tuple[Floats, Floats] | None = None,
    vent: bool = True,
    other_vents: Sequence[Floats] = (),
    zoom: bool = False,
    within_km: float | None = None,
) -> Figure:
    """A map of each field, by its title, in a legend's classes (see `report.legends`).

    Any grid is drawn in km from the vent, as `sites` and the `measured` positions are given. With
    the vent's `place`, the maps have coasts, towns and a graticule. `caption` is stamped on the
    figure. With `zoom`, each closes in on what is coloured, the vent and the nearest sites.
    `within_km` shows that far around the vent instead.
    """
    chart = Chart.of(grid, place)
    drawn = [
        [_rings(chart, zone) for zone in zones(chart, field, legend.levels)]
        for field in fields.values()
    ]
    vents = np.vstack([np.zeros((int(vent), 2)), *other_vents])
    marks = np.vstack([vents, *([measured[0]] if measured else [])])
    rim = np.vstack(_rings(chart, known_area(chart, np.zeros((len(chart.y), len(chart.x))))))
    dots = np.reshape(list(sites.values()), (-1, 2))
    shown = [[ring for zone in panel for ring in zone] if zoom else [] for panel in drawn]
    if len(shown) == 2:  # a pair is there to be compared
        shown = [shown[0] + shown[1]] * 2
    shown = [[*rings, marks, _nearest(dots, rings)] if rings else [] for rings in shown]
    if within_km:
        shown = [[within_km * np.array([(-1.0, -1.0), (1.0, 1.0)])]] * len(drawn)
    everything = np.vstack([points for panel in shown for points in panel] or [rim])
    across, up = np.ptp(everything, axis=0)
    tall = float(np.clip(up / across, 0.6, 1.15 if len(fields) <= 4 else 0.85))  # to fit a page
    figure, axes = _panels(list(fields), tall)
    colours = ListedColormap(list(legend.colours)).with_extremes(under="white")
    classes = BoundaryNorm([*legend.levels, 1e30], len(legend.levels))
    hatched = False
    for ax, field, panel, points in zip(axes, fields.values(), drawn, shown, strict=True):
        low, high = _view(rim, np.vstack(points) if points else everything, tall)
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        for rings, colour in zip(panel, legend.colours, strict=True):
            _fill(ax, rings, color=colour, linewidth=0.2, zorder=1)
        hatched |= _hatch_outside(ax, chart, np.zeros(field.shape) if legend.nan_is_none else field)
        if chart.place:
            draw_earth(ax, chart.place)
        if measured:
            (x, y), size = measured[0].T, 24 if len(fields) == 1 else 14
            look: dict[str, Any] = {"edgecolors": "black", "linewidths": 0.5, "zorder": 4}
            ax.scatter(x, y, size, measured[1], cmap=colours, norm=classes, **look)
        ax.plot(*dots.T, "o", markersize=4.5, zorder=5, **_MARK)
        ax.plot(*vents.T, "^", markersize=8, zorder=7, **_MARK)
        ax.add_artist(Labels(ax, sites, chart.place, marks, draw_scale(ax)))
    _colour_bar(figure, axes, legend, ScalarMappable(classes, colours))
    if chart.place:
        note = "Hatched areas were not modelled. " if hatched else ""
        figure.supxlabel(note + CREDIT, fontsize=7, color="0.35")
    else:
        origin = " of the vent" if vent else ""
        figure.supxlabel(f"km east{origin}", fontsize=10)
        figure.supylabel(f"km north{origin}", fontsize=10)
    return stamp(figure, caption)


def map_panels(
    fields: Mapping[str, Floats],
    grid: Raster,
    sites: Sites,
    levels: Sequence[float],
    label: str,
    **options: Any,
) -> Figure:
    """`draw_maps` in plain classes, which start at `levels`. The `label` includes any unit."""
    return draw_maps(fields, grid, sites, amount_legend(label, "", levels), **options)


def _nearest(sites_km: Floats, rings: Sequence[Floats]) -> Floats:
    """A few sites for a view to hold, but none so far off that what is coloured would be lost."""
    far_km = np.hypot(*sites_km.T)
    rows = far_km.argsort()[:_SITES_IN_VIEW]
    limit_km = max(2 * np.ptp(np.vstack(rings), axis=0).max(), _ALWAYS_IN_VIEW_KM)
    return np.asarray(sites_km[rows[far_km[rows] < limit_km]])


def _in_km(chart: Chart, area: shapely.MultiPolygon) -> shapely.MultiPolygon:
    return shapely.transform(area, lambda points: np.asarray(chart.to_km(points), float))


def _rings(chart: Chart, area: shapely.MultiPolygon) -> list[Floats]:
    """An area's outlines in km from the vent. Holes wind against the rest, and so stay empty."""
    in_km = shapely.orient_polygons(_in_km(chart, area))
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(in_km))]


def _view(rim: Floats, points: Floats, tall: float) -> tuple[Floats, Floats]:
    """The corners of a view of some points, which keeps within the grid's rim where it can."""
    first, last = rim.min(axis=0), rim.max(axis=0)
    margin = 0.08 * np.ptp(points, axis=0).max() + 0.01 * (last - first).max()
    low = np.maximum(points.min(axis=0) - margin, first)
    high = np.minimum(points.max(axis=0) + margin, last)
    size = ((high - low) / (1, tall)).max() * np.array([1, tall])
    spare = last - first - size
    low = np.clip((low + high - size) / 2, first + spare.clip(max=0), first + spare.clip(min=0))
    return low, low + size


def _panels(titles: Sequence[str], tall: float) -> tuple[Figure, list[Axes]]:
    """At most two maps abreast, so that their names can be read on a printed page."""
    columns = min(len(titles), 2)
    rows, width = -(-len(titles) // columns), 6.0 if columns == 1 else 3.7
    size = (width + 0.55) * columns + 1.2, (width * tall + 0.6) * rows + 0.3
    figure = Figure(figsize=size, dpi=140, layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, fontsize=11, parse_math=False)
        ax.tick_params(labelsize=8, length=2)
    return figure, axes


def _fill(ax: Axes, rings: Sequence[Floats], **look: Any) -> None:
    path = Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
    ax.add_artist(PathPatch(path, in_layout=False, **look))


def _hatch_outside(ax: Axes, chart: Chart, field: Floats) -> bool:
    """Mark where nothing is known, which must not pass for no ash. Say if any is in view."""
    area = known_area(chart, field)
    known = _rings(chart, area)
    far = 2 * abs(np.vstack([*known, ax.get_xlim(), ax.get_ylim()])).max()
    clockwise = far * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)])
    look = {"facecolor": "#ffffff70", "edgecolor": "0.7", "linewidth": 0.6, "zorder": 1.5}
    _fill(ax, [clockwise, *known], hatch="///", **look)
    view = shapely.box(*ax.viewLim.shrunk(0.99, 0.99).anchored("C", ax.viewLim).extents)
    return not _in_km(chart, area).contains(view)


def _colour_bar(figure: Figure, axes: list[Axes], legend: Legend, scale: ScalarMappable) -> None:
    label = f"{legend.quantity} ({legend.unit})" if legend.unit else legend.quantity
    rows = -(-len(axes) // 2)
    bar = figure.colorbar(scale, ax=axes, shrink=0.9 / rows**0.7, aspect=18, pad=0.02)
    bar.minorticks_off()
    bar.set_label(label, parse_math=False)
    bar.set_ticks(list(legend.levels), labels=[f"{level:,g}" for level in legend.levels], size=8)
    for i, name in enumerate(legend.names):
        at = 1.5, (i + 0.5) / len(legend.names)
        bar.ax.text(*at, name, size=9, va="center", style="italic", transform=bar.ax.transAxes)
    if legend.names:
        bar.ax.yaxis.set_label_position("left")
