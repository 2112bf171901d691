"""A posterior's histograms, and each pair of its inputs."""

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ash3demu.arrays import Floats
from ash3demu.report.figures import POINT, TRUTH
from ash3demu.report.map_figures import round_levels

_BINS = 24


def corner_plot(draws: Mapping[str, Floats], logarithmic: Collection[str]) -> Figure:
    """Draw each input's histogram, and below them a two-way histogram of each pair."""
    names, count = list(draws), len(draws)
    values = [np.log10(drawn) if name in logarithmic else drawn for name, drawn in draws.items()]
    edges = [np.histogram_bin_edges(drawn, _BINS) for drawn in values]
    side = max(1.35 * count + 0.8, 4)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots(count, count, squeeze=False)
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.remove()
            continue
        if row == column:
            ax.hist(values[row], edges[row], color=POINT)
            for level in np.quantile(values[row], [0.05, 0.5, 0.95]):
                ax.axvline(level, color=TRUTH, linewidth=0.8)
            ax.set(xlim=edges[row][[0, -1]], yticks=[])
        else:
            ax.hist2d(values[column], values[row], [edges[column], edges[row]], cmap="Blues")
        shown = {ax.xaxis: (column, row == count - 1), ax.yaxis: (row, column == 0 and row > 0)}
        for axis, (which, outer) in shown.items():
            axis.set_ticks([])
            if outer:
                axis.set_major_locator(MaxNLocator(3, min_n_ticks=2))
                if names[which] in logarithmic:
                    low, high = 10 ** edges[which][[0, -1]]
                    ticks = [t for t in round_levels(np.r_[low, high], 6) if low <= t <= high]
                    axis.set_ticks(np.log10(ticks), [f"{tick:.4g}" for tick in ticks])
                axis.set_label_text(names[which], fontsize=8, parse_math=False)
        ax.tick_params(labelsize=7)
        ax.tick_params("x", rotation=45)
    return figure
