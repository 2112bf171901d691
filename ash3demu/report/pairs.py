"""Measurements against predictions."""

import numpy as np
from matplotlib.axes import Axes

from ash3demu.arrays import Floats, Ints
from ash3demu.report.figures import INTERVAL, POINT

_MARKERS = {0: ("o", "measured"), 1: (">", "lower bound"), -1: ("<", "upper bound")}


def draw_pairs(
    ax: Axes,
    observed: Floats,
    bound: Ints,
    predicted: Floats,
    interval: tuple[Floats, Floats] | None = None,
    *,
    colour: str = POINT,
    suffix: str = "",
) -> None:
    """Plot predicted against observed values, with arrowheads for bounds."""
    if interval:
        ax.vlines(observed, *interval, INTERVAL, linewidth=0.7, zorder=1)
    for side, (marker, label) in _MARKERS.items():
        if (rows := bound == side).any():
            size = np.clip(3000 / len(observed), 4, 20)
            style = {"marker": marker, "color": colour, "label": label + suffix}
            ax.scatter(observed[rows], predicted[rows], size, linewidths=0, zorder=2, **style)  # type: ignore[arg-type]


def frame_pairs(ax: Axes, values: Floats, log: bool) -> None:
    """Draw equal axes around the values, the line of agreement and, if `log`, factors of 2."""
    low, high = float(values.min()), float(values.max())
    ends = np.array(
        [low / 2, high * 2] if log else [1.1 * low - 0.1 * high, 1.1 * high - 0.1 * low]
    )
    scale = "log" if log else "linear"
    ax.set(xscale=scale, yscale=scale, xlim=ends, ylim=ends, aspect="equal")
    ax.plot(ends, ends, color="black", linewidth=0.8, zorder=0)
    for factor in (0.5, 2) if log else ():
        ax.plot(ends, ends * factor, color="black", linewidth=0.6, linestyle="--", zorder=0)
