"""An inversion as tables, a map, pictures and a page."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ash3demu.analysis.inversion.convergence import DISCREPANCY
from ash3demu.analysis.inversion.invert import Inversion
from ash3demu.analysis.inversion.summary import MedianMap, unwrapped
from ash3demu.analysis.inversion.verdict import agreement
from ash3demu.arrays import Floats
from ash3demu.core.gridded import date_labels, label_hours
from ash3demu.core.inputs import START, WIND_FILE
from ash3demu.formats.files import together
from ash3demu.formats.guard import Output, guard
from ash3demu.formats.kinds import Kind
from ash3demu.formats.maps import DENSITY, map_dataset, variable, write_map_file
from ash3demu.formats.numerals import two_figures
from ash3demu.formats.table import write_table
from ash3demu.formats.units import UNIT_NAMES
from ash3demu.report.figures import POINT, TRUTH, draw_pairs, frame_pairs, panel_grid
from ash3demu.report.legends import round_levels
from ash3demu.report.map_figures import map_panels
from ash3demu.report.page import population_facts, write_page, write_png

HEADINGS = ("Input", "Median", "90% interval", "ESS", "R-hat", "")
_TABLES, _PICTURES = ("posterior", "summary", "fit"), ("corner", "fit", "map")
_PROFILES_SHOWN = 10
_BINS = 24


def _text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"


def summary_rows(found: Inversion) -> list[list[str]]:
    """Each input's median, interval and convergence, as text under HEADINGS."""
    return [
        [
            row["input"],
            _text(row["median"]),
            f"{_text(row['lower_90'])} to {_text(row['upper_90'])}",
            f"{row['ess']:,}",
            f"{row['rhat']:.3f}",
            row["remark"],
        ]
        for row in found.summary.to_dict("records")
    ]


def profile_rows(found: Inversion) -> list[tuple[str, str]]:
    """The likeliest wind profiles with their probabilities, if the wind was inferred."""
    if WIND_FILE not in found.posterior:
        return []
    shares = found.posterior[WIND_FILE].map(str).value_counts(normalize=True)
    return [(str(name), f"{share:.1%}") for name, share in shares[:_PROFILES_SHOWN].items()]


def agreement_lines(found: Inversion) -> list[str]:
    """A sentence on how well the fitted sites agree, and one on any held-out sites."""
    lines = []
    for held, rows in found.fit.groupby("held_out"):
        shares = agreement(rows)
        lines.append(
            f"Of {len(rows):,} {'held-out' if held else 'fitted'} sites, "
            f"{shares['within_factor_2']:.0%} are within a factor of 2, and "
            f"{shares['within_interval']:.0%} inside their 95% interval, which spans a factor of "
            f"{two_figures(shares['interval_factor'])} at the median."
        )
    return lines


def inversion_outputs(folder: Path) -> list[Output]:
    """The files that `invert` may write."""
    return [
        *(Output(folder / f"{name}.csv", Kind.TABLE) for name in _TABLES),
        *(Output(folder / f"{name}.png", Kind.OTHER) for name in _PICTURES),
        Output(folder / "map.nc", Kind.MAP),
        Output(folder / "report.html", Kind.INVERSION_PAGE),
    ]


def write_inversion(found: Inversion, folder: str | Path) -> list[Path]:
    """Write an inversion's tables, map, pictures and page to a folder, and return the files."""
    folder = Path(folder)
    outputs = inversion_outputs(folder)
    with guard(*outputs, folder=folder, made_from=found), together(outputs) as written:
        for name in _TABLES:
            write_table(folder / f"{name}.csv", getattr(found, name))
        drawn = list(_figures(found))
        for name, (_, figure) in zip(_PICTURES, drawn, strict=False):
            write_png(folder / f"{name}.png", figure)
        if found.deposit:
            _write_map(found, found.deposit, folder / "map.nc")
        write_page(
            folder / "report.html",
            "inversion.html.j2",
            **population_facts(found.population),
            drawn_heading="The priors",
            found=found,
            headings=HEADINGS,
            rows=summary_rows(found),
            profiles=profile_rows(found),
            agreement=agreement_lines(found),
            drawn=drawn,
        )
    return written


def _write_map(found: Inversion, deposit: MedianMap, path: Path) -> None:
    config, meaning = found.population.config, "posterior median of the deposit thickness"
    variables = {
        DENSITY: variable("", float(deposit.density_kgm3), "kg m-3", "deposit density"),
        "thickness": variable("y x", deposit.thickness_mm, "mm", meaning),
    }
    write_map_file(path, map_dataset(deposit.grid, config.place, variables))


def _figures(found: Inversion) -> Iterator[tuple[str, Figure]]:
    config, seen = found.population.config, found.observations
    names = [name for name in found.summary["input"] if name in config.inputs]
    draws = {
        name: unwrapped(name, found.posterior[name].to_numpy(), config.inputs.get(name))
        for name in (*names, DISCREPANCY[0])
    }
    if START in found.posterior:
        hours = label_hours(found.posterior[START])
        midnight = 24 * (hours.min() // 24)
        draws = {f"start, h after\n{date_labels(midnight)}": hours - midnight, **draws}
    logarithmic = [name for name in names if config.inputs[name].log]
    yield (
        "The posterior. Lines mark each input's median and 90% interval.",
        _corner_plot(draws, logarithmic),
    )

    label = f"{seen.quantity} ({UNIT_NAMES[seen.quantity]})"
    ending = "kgm2" if seen.quantity == "load" else "mm"
    predicted, lower, upper = (
        found.fit[f"{name}_{ending}"].to_numpy() for name in ("predicted", "lower", "upper")
    )
    least = seen.value.min() / 10
    predicted, held = np.maximum(predicted, least), found.fit["held_out"].to_numpy()
    figure, (ax,) = panel_grid([""], f"observed {label}", f"predicted {label}")
    figure.set_size_inches(5.2, 5)
    for rows, colour, suffix in ((~held, POINT, ""), (held, TRUTH, ", held out")):
        if rows.any():
            observed, bound = seen.value[rows], seen.bound[rows]
            interval = lower[rows], upper[rows]
            draw_pairs(ax, observed, bound, predicted[rows], interval, colour=colour, suffix=suffix)
    frame_pairs(ax, np.r_[seen.value, predicted], log=True)
    ax.legend(frameon=False, fontsize=8, loc="lower right")
    yield (
        "Observed against predicted, with 95% intervals. The dashes are a factor of 2. Predictions "
        "under a tenth of the least observation are drawn at that level.",
        figure,
    )

    if found.deposit:
        per_mm = found.deposit.density_kgm3 / 1000 if seen.quantity == "load" else 1.0
        median = {"the median deposit": found.deposit.thickness_mm * per_mm}
        measured = seen.km, np.where(seen.bound < 0, 0, seen.value)
        levels = round_levels(seen.value)
        yield (
            "Each cell's median. Dots are the sites, coloured by what was observed; upper bounds "
            "are white.",
            map_panels(
                median, found.deposit.grid, {}, levels, label, measured=measured, place=config.place
            ),
        )


def _corner_plot(draws: Mapping[str, Floats], logarithmic: Collection[str]) -> Figure:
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
