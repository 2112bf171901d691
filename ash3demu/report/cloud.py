"""A cloud's density, comparison and tracks, as files and pictures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ash3demu.analysis.cloud.compare import Comparison
from ash3demu.analysis.cloud.density import CONCENTRATION, LEAST, LOAD, NOISE, Density
from ash3demu.analysis.cloud.file import Cloud
from ash3demu.analysis.cloud.track import track_cloud
from ash3demu.arrays import Floats
from ash3demu.formats.files import together
from ash3demu.formats.frames import Frame
from ash3demu.formats.guard import Output, beside, guard, map_or_table
from ash3demu.formats.kinds import Kind
from ash3demu.formats.maps import Axes2D, map_dataset, time_axis, variable, write_map_file
from ash3demu.formats.table import write_table
from ash3demu.formats.times import Times
from ash3demu.report.figures import POINT, TRUTH
from ash3demu.report.page import write_png

_VARIABLES = {
    CONCENTRATION: ("z y x", "kg km-3", "mean concentration of ash in the cell"),
    LOAD: ("y x", "kg km-2", "ash in the whole column"),
    NOISE: ("z y x", "kg km-3", "standard deviation of the count of particles"),
    LEAST: ("", "kg km-3", "concentration that one of the heaviest particles makes"),
}
_DOTS, _LEAST_RATIO = 3000, -5.0


def comparison_outputs(table: Path) -> list[Output]:
    """The files that `cloud compare` writes."""
    pictures = (Output(beside(table, name), Kind.OTHER) for name in ("scores.png", "map.png"))
    return [Output(table, Kind.TABLE), *pictures]


def track_outputs(table: Path) -> list[Output]:
    """The files that `cloud track` writes."""
    return [Output(table, Kind.TABLE), Output(beside(table, "paths.png"), Kind.OTHER)]


def write_density(density: Density, output: str | Path) -> None:
    """Write every cell of a cloud's grid: as netCDF if the name ends in .nc, or else as a table."""
    path = Path(output)
    wanted = map_or_table(path)
    with guard(wanted, made_from=density):
        if wanted.kind is Kind.MAP:
            write_map_file(path, _maps_by_time(density), along="time" if density.times else None)
        else:
            write_table(path, _tables_by_layer(density))


def _maps_by_time(density: Density) -> Iterator[xr.Dataset]:
    edges, grids = density.grids()
    x, y, z = edges.centres_km
    for time, grid in enumerate(grids):
        variables = time_axis(density.times.take([time]) if density.times else None)
        variables["z"] = variable("z", z, "km", "height above the ground", positive="up")
        for name, values in grid.items():
            axes, units, meaning = _VARIABLES[name]
            if density.times:
                axes, values = f"time {axes}", values[None]
            variables[name] = variable(axes, values.astype("f4"), units, meaning)
        yield map_dataset(Axes2D(x, y), density.frame.place, variables)


def _tables_by_layer(density: Density) -> Iterator[pd.DataFrame]:
    edges, grids = density.grids()
    x, y, z = edges.centres_km
    where = density.frame.columns(Axes2D(x, y).centres_km().reshape(-1, 2))
    labels = density.times.labels() if density.times else []
    for time, grid in enumerate(grids):
        when = {"time": labels[time]} if labels else {}
        filled = {name: np.broadcast_to(values, edges.shape) for name, values in grid.items()}
        for layer, height in enumerate(z):
            columns = {name: values[layer].ravel() for name, values in filled.items()}
            yield pd.DataFrame({**where, "z_km": height, **when, **columns})


def _elapsed(times: Times | None) -> tuple[Floats, str]:
    if times and times.dated:
        return times.values - times.values[0], f"hours after {times.labels()[0]}"
    return (times.values, "time") if times else (np.zeros(1), "")


def _origin(frame: Frame) -> str:
    return f" of {frame.place.lon:.2f}°E, {frame.place.lat:.2f}°N" if frame.place else ""


def write_comparison(found: Comparison, output: str | Path) -> list[Path]:
    """Write a comparison's scores as a table, with two pictures beside it."""
    table = Path(output)
    outputs = comparison_outputs(table)
    with guard(*outputs, made_from=found), together(outputs) as written:
        write_table(table, found.scores)
        write_png(beside(table, "scores.png"), _scores(found))
        write_png(beside(table, "map.png"), _parting(found))
    return written


def _scores(found: Comparison) -> Figure:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    ax = figure.add_subplot()
    when, label = _elapsed(found.times)
    for i, j in np.ndindex(2, 2):
        name, style = f"s{i + 1}{j + 1}", "o-" if i == j else "x--"
        about = f"{name}: fit {i + 1} on points {j + 1}"
        ax.plot(when, found.scores[name], style, color=(POINT, TRUTH)[j], label=about)
    ax.set(xlabel=label, ylabel="mean log density (per km³)")
    if found.scores[["s12", "s21"]].to_numpy().min() < -100:
        ax.set_yscale("symlog", linthresh=20)
    ax.set_title("1 is {}, and 2 is {}".format(*found.names), fontsize=9, parse_math=False)
    ax.legend(frameon=False, fontsize=8)
    return figure


def _parting(found: Comparison) -> Figure:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes = figure.subplots(2, 2, sharex="row", sharey="row", height_ratios=(2, 1))
    along = int(np.ptp(np.vstack([part.km for part in found.parting])[:, :2], axis=0).argmax())
    ways = [f"km {way}{_origin(found.frame)}" for way in ("east", "north")]
    for (plan, side), name, (km, ratio) in zip(axes.T, found.names, found.parting, strict=True):
        rows = np.argsort(-ratio)[:: len(ratio) // _DOTS]
        style = {"s": 4, "c": ratio[rows], "vmin": _LEAST_RATIO, "vmax": 0, "linewidths": 0}
        dots = plan.scatter(km[rows, 0], km[rows, 1], **style)
        side.scatter(km[rows, along], km[rows, 2], **style)
        plan.set(xlabel=ways[0], aspect="equal")
        plan.set_title(name, fontsize=10, parse_math=False)
        side.set(xlabel=ways[along])
    axes[0, 0].set_ylabel("km north")
    axes[1, 0].set_ylabel("height (km)")
    figure.colorbar(dots, ax=axes, label="ln(the other's density / its own)", extend="both")
    when = f", at {found.times.labels()[found.widest]}" if found.times else ""
    figure.suptitle(f"Dark ash is where the other has next to none{when}", fontsize=11)
    return figure


def write_tracks(cloud: Cloud, output: str | Path) -> list[Path]:
    """Write a cloud's components through time as a table, with a picture beside it."""
    table = Path(output)
    outputs = track_outputs(table)
    with guard(*outputs, made_from=cloud), together(outputs) as written:
        write_table(table, track_cloud(cloud))
        write_png(beside(table, "paths.png"), _paths(cloud))
    return written


def _paths(cloud: Cloud) -> Figure:
    table = track_cloud(cloud)
    elapsed, label = _elapsed(cloud.times)
    order = np.lexsort([cloud.track, cloud.time])
    x, y, _ = cloud.components.mean_km[order].T
    when = elapsed[cloud.time[order]]
    spread = np.sqrt(table["sd_east_km"] * table["sd_north_km"])
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = (
        (x, y, f"km east{_origin(cloud.frame)}", "km north"),
        (when, table["z_km"], label, "height (km)"),
        (when, table["mass_kg"], label, "mass (kg)"),
        (when, spread, label, "horizontal sd (km)"),
    )
    for ax, (across, up, x_label, y_label) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        for rows in table.groupby("component").indices.values():
            ax.plot(across[rows], np.asarray(up)[rows], color="0.7", linewidth=0.6, zorder=1)
        size = 4 + 60 * table["mass_kg"] / table["mass_kg"].max()
        dots = ax.scatter(across, up, size, when, linewidths=0, zorder=2)
        ax.set(xlabel=x_label, ylabel=y_label)
    figure.axes[0].set_aspect("equal", "datalim")
    if cloud.moments > 1:
        figure.colorbar(dots, ax=figure.axes, label=label, shrink=0.7)
    figure.suptitle("Each component's centre. A dot's area shows its mass", fontsize=11)
    return figure
