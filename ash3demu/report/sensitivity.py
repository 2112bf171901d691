"""Sobol indices as a table, a picture and a page."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ash3demu.analysis.sensitivity import Sensitivity
from ash3demu.formats.files import together
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.table import write_table
from ash3demu.report.figures import INTERVAL, POINT, SITES_DRAWN, TRUTH, panel_grid
from ash3demu.report.page import population_facts, write_page, write_png

HEADINGS = ("Site", "Input", "First order", "95% interval", "Total", "95% interval")


def index_rows(found: Sensitivity) -> list[list[str]]:
    """Each site's and input's Sobol indices, as text under HEADINGS."""

    def shown(row: dict[Any, Any], order: str) -> list[str]:
        if np.isnan(row[order]):
            return ["-", "-"]
        return [
            f"{row[order]:z.2f}",
            f"{row[order + '_lower']:z.2f} to {row[order + '_upper']:z.2f}",
        ]

    return [
        [row["site"], row["input"], *shown(row, "first_order"), *shown(row, "total")]
        for row in found.indices.to_dict("records")
    ]


def sensitivity_outputs(folder: Path) -> list[Output]:
    """The files that `sensitivity` writes."""
    return [
        Output(folder / "sensitivity.csv", Kind.TABLE),
        Output(folder / "sensitivity.png", Kind.OTHER),
        Output(folder / "sensitivity.html", Kind.OTHER),
    ]


def write_sensitivity(found: Sensitivity, folder: str | Path) -> list[Path]:
    """Write Sobol indices to a folder as a table, a picture and a page, and return the files."""
    folder, figure = Path(folder), _figure(found)
    outputs = sensitivity_outputs(folder)
    with guard(*outputs, folder=folder, made_from=found), together(outputs) as written:
        write_table(folder / "sensitivity.csv", found.indices)
        write_png(folder / "sensitivity.png", figure)
        write_page(
            folder / "sensitivity.html",
            "sensitivity.html.j2",
            **population_facts(found.population),
            found=found,
            headings=HEADINGS,
            rows=index_rows(found),
            drawn=[("Sobol indices, with 95% bootstrap intervals.", figure)],
        )
    return written


def _figure(found: Sensitivity) -> Figure:
    names = list(found.population.source.sites)[:SITES_DRAWN]
    output = "log thickness" if found.log else "thickness"
    figure, axes = panel_grid(names, f"share of the variance of {output}", "")
    for ax, name in zip(axes, names, strict=True):
        rows = found.indices[found.indices["site"] == name]
        for order, shift, colour in (("total", 0.2, INTERVAL), ("first_order", -0.2, POINT)):
            at = np.arange(len(rows)) + shift
            ax.barh(at, rows[order], 0.38, color=colour, label=order.replace("_", " "))
            ax.hlines(at, rows[f"{order}_lower"], rows[f"{order}_upper"], TRUTH, linewidth=1)
        ax.set_yticks(range(len(rows)), rows["input"])
        ax.set(xlim=(0, 1.05), ylim=(len(rows) - 0.5, -0.5))
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        frameon=False,
        fontsize=8,
        ncols=2,
        loc="outside upper right",
    )
    return figure
