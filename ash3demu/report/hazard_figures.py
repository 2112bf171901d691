"""The figures of an assessment. Each carries a stamp that says what it is for."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ash3demu.analysis.assessment import Hazard
from ash3demu.analysis.classes import moved
from ash3demu.report.figures import INTERVAL, POINT, SITES_DRAWN, panel_grid, stamp
from ash3demu.report.hazard_layers import Layer, layers
from ash3demu.report.map_figures import draw_maps

Captioned = tuple[str, Figure]

_MAPS_DRAWN = 6
# Okabe and Ito's colours, with dashes, so that neither colour blindness nor a printer merges them.
_COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_DASHES = ("--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_LINES_DRAWN = 8


def maps_figure(
    hazard: Hazard, layer: Layer, about: str, *titles: str, within_km: float | None = None
) -> Figure:
    """Some of a layer's maps. By default, up to six that have something to show."""
    assert hazard.maps
    fields = layer.shown(*titles)
    if not titles:
        seen = [title for title, field in fields.items() if (field >= layer.legend.levels[0]).any()]
        seen = seen or list(fields)[:1]
        fields = {title: fields[title] for title in seen[:: -(-len(seen) // _MAPS_DRAWN)]}
    config, classes = hazard.population.config, hazard.annual.classes if hazard.annual else []
    return draw_maps(
        fields,
        hazard.maps.grid,
        hazard.population.sites,
        layer.legend,
        place=config.place,
        caption=about,
        other_vents=[moved(np.zeros((1, 2)), one.population.config, config) for one in classes],
        zoom=True,
        within_km=within_km,
    )


def _site_panels(hazard: Hazard, label: str, least: float) -> tuple[Figure, dict[str, Axes], str]:
    """With log axes, for the sites likeliest to get ash, and a sentence if that is not all."""
    chances = hazard.curves.groupby("site", sort=False)["probability"].sum()
    chosen = (
        chances[chances > 0].nlargest(SITES_DRAWN).index if chances.any() else chances.index[:1]
    )
    likeliest = [str(site) for site in chances.index if site in chosen]
    figure, axes = panel_grid(likeliest, f"{hazard.quantity} ({hazard.unit})", label)
    for ax in axes:
        ax.set(xscale="log", yscale="log", ylim=(least, 1.3))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set(major_formatter="{x:g}", minor_locator=NullLocator())  # which are slow to draw
        ax.grid(color="0.9", linewidth=0.5)
        ax.set_axisbelow(True)
    which = " These are the sites most at risk." if len(hazard.towns) > len(axes) else ""
    return figure, dict(zip(likeliest, axes, strict=True)), which


def _line(ax: Axes, hazard: Hazard, chance: object, number: int | None, label: str | None) -> None:
    seen = np.where(np.asarray(chance) > 0, np.asarray(chance), np.nan)
    if number is None:
        ax.plot(hazard.thresholds, seen, ".-", color=POINT, linewidth=1, label=label)
    elif number < _LINES_DRAWN:
        colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)]
        ax.plot(hazard.thresholds, seen, color=colour, linestyle=dashes, label=label)


def _with_legend(figure: Figure, about: str) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    legend = figure.legend(handles, labels, frameon=False, fontsize=8, loc="outside right center")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return stamp(figure, about)


def curves_figure(hazard: Hazard, about: str) -> Captioned:
    """For one eruption or, with classes, for a year."""
    annual, least = hazard.annual, min(0.5 / hazard.scenarios, 0.05)
    label, prefix = "probability of exceedance", ""
    if annual:
        label, prefix = f"annual {label}", "annual_"
        least = min(0.01 * min(one.rate_per_year for one in annual.classes), 0.01)
    figure, axes, which = _site_panels(hazard, label, least)
    for name, ax in axes.items():
        curve = hazard.curves[hazard.curves["site"] == name]
        bands = [(prefix, INTERVAL, "95% band")]
        if not annual and hazard.population.source.ends > 1:
            bands.append(("emulator_", "#e9a23b", "emulator error"))
        for ends, colour, meaning in bands:
            band = curve[f"{ends}lower"], curve[f"{ends}upper"]
            ax.fill_between(hazard.thresholds, *band, color=colour, linewidth=0, label=meaning)
        _line(ax, hazard, curve[f"{prefix}probability"], None, "all classes" if annual else None)
        for number, one in enumerate(annual.classes if annual else ()):
            assert annual
            own = annual.shares[
                (annual.shares["site"] == name) & (annual.shares["class"] == one.name)
            ]
            _line(ax, hazard, -np.expm1(-one.rate_per_year * own["probability"]), number, one.name)
        if annual:
            ax.set_ylim(top=min(3 * annual.rate_per_year, 1.3))
    caption = (
        "Hazard curves. A curve shows the spread of eruptions and winds. Its band shows how well "
        f"the curve itself is known. It ends where no scenario left so much.{which}"
    )
    if annual:
        caption += " The band stays high there, for what a class may do too seldom to be drawn."
    return caption, _with_legend(figure, about)


def seasons_figure(hazard: Hazard, about: str) -> Captioned:
    """A curve for an eruption in each season."""
    assert hazard.seasons is not None
    least = min(1 / hazard.scenarios, 0.05)
    figure, axes, which = _site_panels(hazard, "probability, given an eruption", least)
    for name, ax in axes.items():
        at_site = hazard.seasons[hazard.seasons["site"] == name]
        for number, (season, curve) in enumerate(at_site.groupby("season", sort=False)):
            _line(ax, hazard, curve["probability"], number, str(season))
    caption = f"The same for one eruption in each season. seasons.csv has the bands.{which}"
    return caption, _with_legend(figure, about)


def hazard_figures(hazard: Hazard, about: str) -> Iterator[Captioned]:
    """Any maps and the curves, each with its caption."""
    drawn = layers(hazard, hazard.maps) if hazard.maps else {}
    marks = "Triangles are vents, and dots are sites. Each map shows its own scale."
    given = " of any class" if hazard.annual else ""
    captions = {
        "within-years": f"The chance that a threshold is exceeded at least once. {marks}",
        "return-period": f"The {hazard.quantity} exceeded once in so many years, on average.",
        "exceedance": f"The probability that one eruption{given} exceeds a threshold. {marks}",
        "isomass": f"Isomass maps: the {hazard.quantity} exceeded in a given share of eruptions. "
        "No single eruption leaves such a deposit.",
    }
    for name, caption in captions.items():
        if name in drawn and not (hazard.annual and name == "isomass"):
            yield caption, maps_figure(hazard, drawn[name], about)
    yield curves_figure(hazard, about)
    if hazard.seasons is not None:
        yield seasons_figure(hazard, about)
