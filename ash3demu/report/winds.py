"""Wind roses by height."""

from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.projections.polar import PolarAxes
from matplotlib.ticker import MaxNLocator

from ash3demu.core.weather import Profile

_SECTORS, _PANELS = 16, 6
_SPEEDS_MS = (0, 5, 10, 20, 30, 50, np.inf)


def wind_roses(profiles: list[Profile]) -> Figure:
    """Draw a rose for each of six heights. Petals point to where the wind, and ash, goes."""
    ends = np.array([(profile.bottom_km, profile.top_km) for profile in profiles])
    top = min(float(np.median(ends[:, 1])), 30.0)
    heights = np.linspace(np.median(ends[:, 0]), top, 2 * _PANELS + 1)[1::2].round(1)
    winds = np.array([profile.at(heights)[:2] for profile in profiles])
    figure, width = Figure(figsize=(10, 7), layout="constrained"), 2 * np.pi / _SECTORS
    angles = np.arange(_SECTORS) * width
    for panel, height in enumerate(heights):
        u, v = winds[(ends[:, 0] <= height) & (height <= ends[:, 1]), :, panel].T
        sector = np.round(np.arctan2(u, v) / width) % _SECTORS
        counts = np.histogram2d(sector, np.hypot(u, v), [np.arange(_SECTORS + 1), _SPEEDS_MS])[0]
        shares, ax = 100 * counts / max(len(u), 1), figure.add_subplot(2, 3, panel + 1, polar=True)
        assert isinstance(ax, PolarAxes)
        for band, (low, high) in enumerate(pairwise(_SPEEDS_MS)):
            label = f"{low} to {high} m/s" if np.isfinite(high) else f"over {low} m/s"
            colour = colormaps["viridis"](band / (len(_SPEEDS_MS) - 2))
            below = shares[:, :band].sum(axis=1)
            ax.bar(angles, shares[:, band], 0.9 * width, below, color=colour, label=label)
        ax.set_theta_zero_location("N")
        ax.set_theta_direction(-1)
        ax.set_thetagrids([0, 90, 180, 270], ["N", "E", "S", "W"])
        ax.yaxis.set_major_locator(MaxNLocator(3))
        ax.yaxis.set_major_formatter("{x:g}%")
        ax.tick_params(labelsize=8)
        noun = "profile" if len(u) == 1 else "profiles"
        ax.set_title(f"{height:g} km, {len(u):,} {noun}", fontsize=10)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    figure.suptitle("Where the wind blows to, by height above sea level")
    return figure
